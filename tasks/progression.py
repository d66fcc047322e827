"""The stages of the progression flow, and what they log to MLflow."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..lib.progression import experiments, model
from ..lib.progression.cohort import Cohort
from ..lib.progression.experiments import Experiments
from ..lib.progression.patients import read_cohort
from ..lib.report.progression import document
from ..lib.runtime.output_directory import replace_outputs
from .decorators import task
from .mlflow import progression as progression_registry
from .mlflow.store import explain_server_errors
from .mlflow.tracking import Run

log = logging.getLogger("burdencast")


@task(name="read")
def read_patients(
    data: Path | None,
    target: str | None,
    ignore: Sequence[str],
    group: str | None,
    encoding: str | None,
) -> Cohort:
    cohort = read_cohort(data, target, ignore, group, encoding)
    for note in cohort.notes:
        log.warning("%s", note)
    return cohort


split_patients = task(experiments.make_splits, "split")
compare_models = task(experiments.compare_models, "compare")
reproduce_paper = task(experiments.reproduce_paper, "reproduce")
measure_robustness = task(experiments.measure_robustness, "stress")
measure_coverage = task(experiments.measure_coverage, "measure coverage")
fit_final_model = task(model.fit_final_model, "fit final")
register_model = task(progression_registry.register_model, "register")


@task(name="gather")
def gather_results(*fields: object) -> Experiments:
    """Build `Experiments` from its fields, in order, which gives each stage an edge to here."""
    return Experiments(*fields)  # type: ignore[arg-type]


@task(name="publish")
@explain_server_errors()
def publish_results(results: Experiments, run: Run, output_directory: Path) -> None:
    """Write the files, then log them and the scores, with a child run per model, under `run`."""
    files = document.render_output_files(results)
    replace_outputs(output_directory, files, "progression", private=True)
    run.log_files(files)
    summary = document.format_summary(results)
    run.set_description(f"{run.report_link} · {summary}\n\n{model.RESEARCH_ONLY}")
    scores = results.summarize_scores().set_index(["model", "features"])
    coverage = results.summarize_coverage()["coverage"].add_prefix("coverage_")
    run.log_batch(metrics=scores.loc["kernel", "all"].to_dict() | coverage.to_dict())
    for (name, features), row in scores.iterrows():
        run_name = name if features == "all" else f"{name}, two features"
        child = run.create_child(run_name, {"model": name, "features": features}, row.to_dict())
        if features == "all":
            _log_curves(results, name, child)


def _log_curves(results: Experiments, name: str, child: Run) -> None:
    if name in results.reproduction.costs:
        child.log_curves({"cost": dict(enumerate(results.reproduction.costs[name], 1))})
    corruption = results.summarize_corruption()
    if name in corruption:
        errors = corruption[name].items()
        child.log_batch(metrics={f"mae_corrupted_{fraction:g}": mae for fraction, mae in errors})
