"""The patient-level model: its comparison, the paper's experiment, and its registration."""

import logging
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from ..configs.progression import load_settings
from ..lib.report.progression.document import format_summary
from ..lib.runtime.output_directory import resolve_output_directory
from ..lib.runtime.workspace import Workspace
from ..tasks import progression as stages
from ..tasks.decorators import flow, quote
from ..tasks.mlflow.progression import get_progression_model_name
from ..tasks.mlflow.tracking import track_run
from ..tasks.mlflow.ui_urls import PROGRESSION_EXPERIMENT
from ..tasks.prefect_reporting import create_artifact, report_results, set_run_name

LEADERBOARD_COLUMNS = {
    "model": "Model",
    "features": "Features",
    "mae": "MAE",
    "relative_error": "Relative error",
}
log = logging.getLogger("burdencast")


@flow
def progression(
    data: Path | None = None,
    target: str | None = None,
    ignore: list[str] | None = None,
    config: str = "default",
    overrides: list[str] | None = None,
    out: Path | None = None,
    encoding: str | None = None,
    group: str | None = None,
) -> dict[str, str]:
    """Predict a patient's disease progression by kernel regression, and register the model.

    Args:
        data: A table with a row per patient or visit. Default: scikit-learn's 442 patients.
        target: The numeric column of `data` to predict.
        ignore: Columns not to predict from, such as identifiers and later measurements.
        config: A YAML file of the settings that differ from the defaults.
        overrides: Settings to change, each as key=value, such as splits.repeats=20.
        out: Directory for the output files. Default: a new one in the workspace.
        encoding: The encoding of `data`, such as cp1250 or gbk, if it is not Unicode.
        group: The column that identifies a patient's visits. Default: it is detected.
    """
    set_run_name(f"progression of {data.name if data else 'the built-in patients'}")
    settings = load_settings(config, overrides or ())
    out = out and resolve_output_directory(out, "progression")
    cohort = stages.read_patients(data, target, ignore or (), group, encoding)
    splits = stages.split_patients(cohort, settings)
    tags = {
        "data": cohort.source,
        "data_sha256": cohort.compute_digest(),
        "patients": len(cohort.unique_patients),
    }

    with (
        track_run(PROGRESSION_EXPERIMENT, f"progression: {cohort.target_name}", tags) as run,
        threadpool_limits(1),  # on thousands of small fits, BLAS threads only wait for each other
    ):
        run.log_batch(params=pd.json_normalize(settings.model_dump()).to_dict("records")[0])
        log.info("Tuning the kernel model and its baselines on %d splits", len(splits))
        comparison = stages.compare_models(splits, settings)
        log.info("Reproducing the paper's experiment")
        reproduction = stages.reproduce_paper(splits, comparison.importance, settings)
        log.info("Corrupting training targets")
        corruption = stages.measure_robustness(splits, comparison.scores, settings)
        log.info("Measuring interval coverage and fitting the final model")
        coverage = stages.measure_coverage(splits, settings)
        model = stages.fit_final_model(cohort, settings)
        results = stages.gather_results(
            quote(cohort),
            settings,
            quote(splits),
            comparison,
            reproduction,
            corruption,
            coverage,
            model,
        )
        out = out or Workspace.open().create_output_directory("progression")
        stages.publish_results(results, run, out)
        version = stages.register_model(model, run)

    leaderboard = results.summarize_scores().sort_values("mae")[list(LEADERBOARD_COLUMNS)]
    table = leaderboard.round(3).rename(columns=LEADERBOARD_COLUMNS)
    create_artifact("leaderboard", "Mean scores on the held-out patients, best first.", table)
    create_artifact("model", f"Registered as version {version} of {get_progression_model_name()}.")
    verdict = format_summary(results)
    report_results(verdict, out, run.url)
    return {
        "verdict": verdict,
        "report": str(out / "report.html"),
        "version": version,
        "mlflow": run.ui_instructions,
    }
