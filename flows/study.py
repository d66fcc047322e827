"""The study: compare the models on held-out years, measure their robustness, and forecast."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from prefect.futures import PrefectFuture, wait

from ..configs.study import Settings, load_settings
from ..lib.data.table import UNKNOWN_RELEASE
from ..lib.forecasting.request import ForecastRequest, IntervalType
from ..lib.formatting import format_list
from ..lib.readers import get_display_name, get_release
from ..lib.report.comparison.summary import LEADERBOARD_COLUMNS
from ..lib.runtime.output_directory import resolve_output_directory
from ..lib.runtime.runners import check_runner
from ..lib.runtime.workspace import Workspace
from ..lib.study.leaderboard import build_study_leaderboard
from ..lib.study.results import Study, StudyOutcome
from ..lib.study.summary import summarize_study
from ..tasks import prefect_reporting
from ..tasks import study as stages
from ..tasks.decorators import flow, quote, task
from ..tasks.fitting import FitRunner, open_fit_runner
from ..tasks.mlflow import publish as publishing
from ..tasks.mlflow.tracking import Run, track_run

LEADERBOARD_SCORES = (
    "mase",
    "mase_sd",
    "complete_mase",
    "gain_over_drift",
    "mape",
    "coverage_80",
    "coverage_95",
)

publish = task(publishing.publish, "publish")


@flow
def study(
    inputs: list[str],
    who: str | None = None,
    config: str = "default",
    overrides: list[str] | None = None,
    where: list[str] | None = None,
    release: str | None = None,
    out: Path | None = None,
    runner: str = "local",
    columns: dict[str, str] | None = None,
    add: list[str] | None = None,
    until: int | None = None,
    to: int | None = None,
    population: Path | None = None,
    exclude_years: list[int] | None = None,
    sdi: Path | None = None,
    encoding: str | None = None,
    interval_type: IntervalType | None = None,
    scenarios: Path | None = None,
) -> StudyOutcome:
    """Compare the models on a GBD download, and forecast it.

    Args:
        inputs: GBD files, zips, directories or download URLs.
        who: WHO's prevalence to validate on: a file, a URL, or "api".
        config: A preset (default, paper, thorough) or a YAML file of settings.
        overrides: Settings to change, each as key=value.
        where: Series to keep, each as column=pattern, such as location=World Bank*.
        release: The release, such as "GBD 2021", if the files lack it.
        out: Directory for the output files; by default a new one in the workspace.
        runner: Where to fit: "local", "dask" or a Dask scheduler's address.
        columns: What columns hold, where their names do not say, such as Percentage: value.
        add: Totals to add, such as "Both", "All ages" or "World Bank income groups".
        until: Use no data after this year.
        to: Forecast up to this year; by default as far as the setting `horizon`.
        population: A file of UN WPP, IHME's forecast or GBD, in place of the built-in UN figures.
        exclude_years: Years to leave out of the forecast's history, such as 2020 and 2021.
        sdi: IHME's Socio-demographic Index, to report burden by its quintiles, and inequality.
        encoding: The encoding of text files that are not Unicode, such as cp1250 or gbk.
        interval_type: What the intervals allow for: revised (the default), release or trend.
        scenarios: A YAML file of scenarios to project, with the burden that each averts.
    """
    names = [get_display_name(source) for source in inputs]
    prefect_reporting.set_run_name(f"study of {format_list(names, 2) or 'nothing'}")
    settings = load_settings(config, overrides or [])
    check_runner(runner)
    out = out and resolve_output_directory(out, "study")
    request = stages.harmonize_inputs(
        stages.fetch_inputs(inputs),
        release=release,
        columns=columns,
        encoding=encoding,
        to=to,
        default_horizon=settings.horizon,
        until=until,
        exclude_years=exclude_years,
        population=population,
        add=add,
        where=where,
        interval_type=interval_type,
    )
    report_options = stages.load_sdi_options(sdi, quote(request), encoding) if sdi else None
    if scenarios:
        report_options = stages.add_scenarios(scenarios, quote(request), settings, report_options)
    release, preset = get_release(request.selected_table), Path(config).stem
    data_name = format_list(names, 2)
    details = preset if release == UNKNOWN_RELEASE else f"{release}, {preset}"
    prefect_reporting.set_run_name(f"study of {data_name}: {details}")
    run_name = f"{data_name if release == UNKNOWN_RELEASE else release}, {preset}"
    with (
        track_run("burdencast", run_name, {"flow": "study"}) as run,
        open_fit_runner(runner, settings.workers) as run_jobs,
    ):
        result = run_stages(request, names, settings, who, run_jobs, encoding)
        out = out or Workspace.open().create_output_directory("study")
        publish(result, run, out, report_options=report_options)
    return report_study(result, run, out)


def run_stages(
    request: ForecastRequest,
    names: Sequence[str],
    settings: Settings,
    who: str | None,
    run_jobs: FitRunner,
    who_encoding: str | None = None,
) -> Study:
    """Run every stage between loading `request` and writing the results. Call it inside a flow.

    `names` are the inputs' display names, and `who` is the source of WHO's data, if any.
    """
    who_table = stages.fetch_who_table(who, settings, who_encoding) if who else None
    split = stages.split_years(request, settings)
    histories = stages.remove_and_impute(split, settings)
    folds = stages.scale_histories(histories, settings, split.horizon)
    tuned = stages.run_grid_search(folds, settings, run_jobs)
    fits, inference_mb = stages.fit_models(tuned, quote(folds), run_jobs)
    cases = stages.project_test_years(fits, quote(tuned), quote(split), quote(request), run_jobs)
    evaluation = stages.evaluate_models(cases, quote(split), settings)

    # These run concurrently, but after the fits, whose timings need an otherwise idle machine.
    context = quote(tuned), quote(split), quote(request), run_jobs
    futures: list[PrefectFuture] = [
        stages.project_all_years.submit(tuned, quote(split), request, run_jobs),
        stages.run_who_validation.submit(cases, who, who_table, *context),
        stages.measure_robustness.submit(cases, *context),
    ]
    wait(futures)
    projection, external, robustness = (future.result() for future in futures)
    return stages.gather_results(
        evaluation,
        projection,
        external,
        robustness,
        inference_mb,
        request=quote(request),
        input_names=names,
        split=quote(split),
        tuned=quote(tuned),
        cases=quote(cases),
    )


def report_study(study: Study, run: Run, out: Path) -> StudyOutcome:
    """Put the verdict, the leaderboard, the files and the link to MLflow on the run's page."""
    leaderboard = build_study_leaderboard(study)
    columns = {
        LEADERBOARD_COLUMNS[name][0]: leaderboard[name]
        .dropna()
        .map(LEADERBOARD_COLUMNS[name][1].format)
        for name in LEADERBOARD_SCORES
        if name in leaderboard and leaderboard[name].notna().any()
    }
    table = pd.DataFrame({"Model": leaderboard["model"]} | columns).fillna("")
    outcome = StudyOutcome(out, run.ui_instructions, summarize_study(study), table)
    prefect_reporting.create_artifact(
        "leaderboard", f"Mean scores on the test years, best first. {study.sample}", table
    )
    prefect_reporting.report_results(outcome.verdict, out, run.url)
    return outcome
