"""`forecast`: load a request, fit a model to its history, and project it."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd

from ..configs.study import Settings, load_settings
from .data.panel import Panel
from .data.selection import Conditions
from .errors import InputError
from .forecaster import fit_forecaster
from .forecasting.jobs import Job, JobResult, RunJobs, run_job
from .forecasting.request import ForecastRequest, PopulationInput, TotalsInput
from .models.interface import MODELS, PROJECTIONS
from .projection.comparison_models import BASELINE_PROJECTIONS, BaselineProjection, SeriesModel
from .projection.model import ProjectionModel
from .projection.result import Projection


def forecast(
    table: pd.DataFrame,
    horizon: int | None = None,
    settings: Settings | None = None,
    *,
    to: int | None = None,
    population: PopulationInput = None,
    model: str = "ensemble",
    draws: int | None = None,
    until: int | None = None,
    exclude_years: Iterable[int] | None = None,
    add: TotalsInput = None,
    where: Conditions | None = None,
    interval_type: str = "revised",
) -> pd.DataFrame:
    """Forecast every series of a table. Totals that hold in the history hold in the result.

    Args:
        table: The result of `read`, or any data frame with the columns `year` and `value`.
        horizon: The number of years after the table's last; 7 unless this or `to` is given.
        to: The last year to forecast.
        population: A file of future populations, in place of the built-in UN figures.
        model: Any model of a study, for comparison. Those that forecast series one by one, such
            as "arima", use no population and impose no totals.
        draws: Return this many sample paths instead, as the key, `year`, `draw`, `value` and
            `history_factor`, by which the path's revision multiplies the past.
        until: Use nothing after this year, and forecast from the next.
        exclude_years: The first and the last year of a range to treat as gaps.
        add: Totals to add after the cut at `until`, as in `add_totals`.
        where: Conditions on the series to return, as in `read`. They change no value.
        interval_type: What the intervals and the draws allow for, beside the trend: "revised"
            (later GBD releases), "release" (the source's own bounds) or "trend" (nothing else).

    Returns:
        The key, `year`, `value` (the median), `lower_80` to `upper_95`, the trend interval
        (`trend_lower_95`, `trend_upper_95`), `model`, `extrapolation`, `population`, `source`,
        `release`, `credit`, `interval_type`, and the `change` since the last estimate in percent
        (`change_lower_95`, `change_upper_95`). `attrs` holds the `skipped` series and the `notes`
        on the data, both of which are also emitted as warnings, and the `assumptions`.
    """
    request = ForecastRequest.from_table(
        table,
        horizon=horizon,
        to=to,
        population=population,
        until=until,
        exclude_years=exclude_years,
        add=add,
        where=where,
        interval_type=interval_type,
    )
    projection = project_request(request, settings, model).emit_warnings()
    return projection.to_table() if draws is None else projection.sample_draws(draws)


def project_request(
    request: ForecastRequest, settings: Settings | None = None, model: str = "ensemble"
) -> Projection:
    """Fit `model` to the history of `request` in this process, and project the request."""
    return fit_model(model, request.history, settings or load_settings()).project(request)


def fit_model(
    name: str, history: Panel, settings: Settings, run_jobs: RunJobs | None = None
) -> ProjectionModel:
    """Fit any model of `PROJECTIONS` or `MODELS` to `history`, which may have gaps.

    `run_jobs` executes the fits; by default a thread pool of `settings.workers` does.
    """
    run_jobs = run_jobs or partial(_run_jobs_in_threads, settings.workers)
    if name == "ensemble":
        if name not in settings.models:
            raise InputError(
                f"The setting models has no ensemble, which a forecast needs: got "
                f"{', '.join(settings.models)}. Use the default settings."
            )
        return fit_forecaster(history, settings, run_jobs)
    if name in BASELINE_PROJECTIONS:
        return BaselineProjection(name, settings.backtest_years, settings.seed)
    for model in MODELS:
        if model == name:
            return SeriesModel.fit(model, history, settings, run_jobs)
    raise InputError(f"model must be one of {', '.join([*PROJECTIONS, *MODELS])}, got {name!r}.")


def _run_jobs_in_threads(worker_count: int | None, name: str, jobs: list[Job]) -> list[JobResult]:
    with ThreadPoolExecutor(worker_count or os.process_cpu_count()) as pool:
        return list(pool.map(run_job, jobs))
