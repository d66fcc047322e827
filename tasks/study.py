"""The stages of a study. Those that fit models pass their jobs to a `FitRunner`."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from prefect.states import Completed

from ..configs.scenarios import load_scenarios
from ..configs.study import ModelName, Settings
from ..lib import readers
from ..lib.analysis.burden import ReportOptions
from ..lib.data.anomalies import detect_anomalies
from ..lib.data.panel import Panel
from ..lib.errors import InputError, RunError
from ..lib.forecaster import Forecaster
from ..lib.forecasting.folds import Folds, build_folds, describe_skipped_series
from ..lib.forecasting.request import ForecastRequest, load_request
from ..lib.readers.sdi_files import read_sdi
from ..lib.runtime.workspace import Workspace
from ..lib.study import perturbation, projections, tuned_models
from ..lib.study.assembly import assemble_study
from ..lib.study.batching import batch_series, format_series_name
from ..lib.study.cases import CaseResult
from ..lib.study.evaluation import Evaluation, score_cases
from ..lib.study.external_validation import validate_on_who
from ..lib.study.inputs import check_inputs_exist
from ..lib.study.results import ExternalValidation
from ..lib.study.robustness import evaluate_robustness
from ..lib.study.split import Split, split_by_year
from ..lib.study.training_records import measure_inference_memory
from ..lib.study.tuned_models import ResultsByModel, TunedModels
from . import prefect_reporting
from .decorators import quote, task
from .fitting import FitRunner

type PublishedForecast = tuple[Forecaster | None, pd.DataFrame | None]

log = logging.getLogger("burdencast")


@task(name="fetch")
def fetch_inputs(inputs: list[str]) -> list[Path]:
    """Return the local path of each input, downloading the URLs. The downloader retries."""
    check_inputs_exist(inputs)
    downloads = Workspace.open().downloads
    return [
        readers.download_file(source, downloads) if readers.is_url(source) else Path(source)
        for source in inputs
    ]


@task(name="fetch WHO")
def fetch_who_table(
    source: str, settings: Settings, encoding: str | None = None
) -> pd.DataFrame | str:
    """Return WHO's table, or the reason why its download failed: that must not fail the study."""
    try:
        return readers.read_who(source, Workspace.open().downloads, settings.who.base_url, encoding)
    except (InputError, RunError) as error:
        if source != "api" and not readers.is_url(source):
            raise
        return f"WHO's data could not be fetched. {error}"


@task(name="harmonize")
def harmonize_inputs(files: list[Path], **options: Any) -> ForecastRequest:
    """Load the request. `options` are the keyword arguments of `load_request`."""
    request = load_request(files, **options)
    for anomaly in detect_anomalies(request.selected_table):
        log.warning("%s", anomaly)
    return request


@task(name="read SDI")
def load_sdi_options(path: Path, request: ForecastRequest, encoding: str | None) -> ReportOptions:
    """Read the SDI file, and validate it against the selected locations before any fit."""
    return ReportOptions(sdi=read_sdi(path, encoding)).validate(request)


@task(name="read scenarios")
def add_scenarios(
    path: Path, request: ForecastRequest, settings: Settings, options: ReportOptions | None
) -> ReportOptions:
    """Return `options` with the scenarios in `path`, validated before any fit."""
    if "ensemble" not in settings.models:
        raise InputError(
            "scenarios needs a projection, but the setting models has no ensemble. Add it, or use "
            "`burdencast report`."
        )
    return replace(options or ReportOptions(), scenarios=load_scenarios(path)).validate(request)


@task(name="split")
def split_years(request: ForecastRequest, settings: Settings) -> Split:
    split = split_by_year(request.selected_table, settings)
    first, last = split.origin + 1, split.origin + split.horizon
    log.info(
        "%d series: training to %d, testing %d-%d", len(split.panel), split.origin, first, last
    )
    if split.sample:
        log.info("%s", split.sample)
    if len(split.skipped):
        log.warning("%s", describe_skipped_series(split.skipped))
    return split


@task(name="remove and impute")
def remove_and_impute(split: Split, settings: Settings) -> list[Panel]:
    return perturbation.remove_and_impute(split.training, settings)


@task(name="scale")
def scale_histories(histories: list[Panel], settings: Settings, horizon: int) -> Folds:
    return build_folds(histories, settings.scaling, horizon)


run_grid_search = task(tuned_models.run_grid_search, "grid search")


@task(name="fit")
def fit_models(
    tuned: TunedModels, folds: Folds, run_jobs: FitRunner
) -> tuple[ResultsByModel, dict[ModelName, float]]:
    """Fit one model at a time in isolated processes, which measures each model's cost.

    Returns the fits, and the megabytes that a forecast from each takes.
    """
    run_isolated = partial(run_jobs, isolated=True)
    jobs_by_model = tuned.plan_jobs(folds.final, tuned.settings.seed)
    fits = {model: run_isolated(f"fit {model}", jobs) for model, jobs in jobs_by_model.items()}
    return fits, measure_inference_memory(fits, tuned, folds.final, run_isolated)


project_test_years = task(projections.project_test_years, "project the test years")


@task(name="evaluate")
def evaluate_models(cases: list[CaseResult], split: Split, settings: Settings) -> Evaluation:
    """Score every model on the test years, in one mapped task per batch of series."""

    @task(name="score", task_run_name="evaluate: {name}")
    def score_batch(name: str, indices: np.ndarray) -> Evaluation:
        return score_cases(cases, split, indices, settings)

    keys = split.panel.keys
    batches = batch_series(keys)
    names = [format_series_name([keys[index] for index in batch]) for batch in batches]
    return Evaluation.from_batches(score_batch.map(names, quote(batches)).result())


@task(name="WHO validation")
def run_who_validation(
    cases: list[CaseResult],
    who: str | None,
    who_table: pd.DataFrame | str | None,
    tuned: TunedModels,
    split: Split,
    request: ForecastRequest,
    run_jobs: FitRunner,
) -> ExternalValidation | str:
    """Return the validation on `who_table`, or the reason why it was skipped."""
    if not who:
        reason = "No WHO input was given (--who)."
        return skip_stage("the WHO validation", reason, reason)
    if isinstance(who_table, pd.DataFrame):
        name = readers.get_display_name(who)
        result = validate_on_who(cases, tuned, split, who_table, name, run_jobs, request.population)
    else:
        result = str(who_table)
    if isinstance(result, str):
        return skip_stage("the WHO validation", result, result, logging.WARNING)
    return result


@task(name="robustness")
def measure_robustness(
    cases: list[CaseResult],
    tuned: TunedModels,
    split: Split,
    request: ForecastRequest,
    run_jobs: FitRunner,
) -> pd.DataFrame:
    scores = evaluate_robustness(cases, tuned, split, request, run_jobs)
    return scores if len(scores) else skip_stage("robustness", "The settings ask for none.", scores)


@task(name="projection")
def project_all_years(
    tuned: TunedModels, split: Split, request: ForecastRequest, run_jobs: FitRunner
) -> PublishedForecast:
    """Forecast from all years of every forecastable series, not only of those that were scored."""
    if not tuned.ensemble:
        return skip_stage("the projection", "The settings have no ensemble.", (None, None))
    forecaster, projection = projections.project_all_years(tuned, split, request, run_jobs)
    for message in projection.messages:
        log.warning("%s", message)
    return forecaster, projection.to_table()


gather_results = task(assemble_study, "gather")


def skip_stage(stage: str, reason: str, result: Any, level: int = logging.INFO) -> Any:
    """Log `reason`, and return the state Skipped, from which the task's caller gets `result`."""
    log.log(level, "Skipping %s. %s", stage, reason)
    return Completed(name="Skipped", message=prefect_reporting.format_message(reason), data=result)
