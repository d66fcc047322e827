"""A study's projections: scored from the training years, then published from all years."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..api import fit_model
from ..data.ages import select_finest_ages
from ..data.implied_population import POPULATION
from ..data.panel import Panel
from ..forecaster import Forecaster
from ..forecasting.jobs import RunJobs
from ..forecasting.request import ForecastRequest
from ..models.forecast import Forecast
from ..projection.comparison_models import BASELINE_PROJECTIONS
from ..projection.intervals import compute_trend_intervals
from ..projection.model import ProjectionModel
from ..projection.result import Projection
from ..projection.series_structure import SeriesStructure
from .cases import Case, CaseResult, fit_cases, prepare_case
from .split import Split
from .tuned_models import ResultsByModel, TunedModels

MIN_AGE_GROUP_COUNT = 3  # for `BASELINE_PROJECTIONS` to be scored too


def project_all_years(
    tuned: TunedModels, split: Split, request: ForecastRequest, run_jobs: RunJobs
) -> tuple[Forecaster, Projection]:
    """Project every series that can be forecast, whether or not it was scored.

    The ensemble is the one that was scored: the same members, settings and weights, trained on the
    same series. Only its training years now include the test years.
    """
    compared_keys = set(split.panel.keys)
    indices = np.flatnonzero([key in compared_keys for key in request.history.keys])
    history = request.history.take(indices if len(indices) else request.selected_indices)
    forecaster = tuned.refit_forecaster(history, run_jobs)
    return forecaster, forecaster.project(request)


def project_test_years(
    first_results: ResultsByModel,
    tuned: TunedModels,
    split: Split,
    request: ForecastRequest,
    run_jobs: RunJobs,
) -> list[CaseResult]:
    """Return the cases that the leaderboard scores, with their forecasts.

    There is one per seed, the first of which has `first_results`. If the settings remove training
    values, a case on complete data follows for each seed.
    """
    settings = tuned.settings
    perturbations = dict.fromkeys([settings.removal, settings.no_perturbation])
    first, *others = (Case(p, seed) for p in perturbations for seed in settings.score_seeds)
    results = [replace(prepare_case(first, split, tuned), results=first_results)]
    results += fit_cases("further seeds", others, split, tuned, run_jobs, results)
    return forecast_cases(results, tuned, request, is_leaderboard=True)


def forecast_cases(
    results: Sequence[CaseResult],
    tuned: TunedModels,
    request: ForecastRequest,
    is_leaderboard: bool = False,
) -> list[CaseResult]:
    """Return `results` with the forecasts of every model.

    The ensemble projects all of `request`, cut at the origin and perturbed as the compared series
    are. Only if `is_leaderboard` do totals get bounds, which need draws, and a table with enough
    age groups `BASELINE_PROJECTIONS`.
    """
    forecasts = [tuned.build_forecasts(result.results, result.fold.training) for result in results]
    if tuned.ensemble and results:
        split = results[0].split
        backtest = request.with_options(
            until=split.origin, horizon=split.horizon, exclude_years=None
        )
        ages = select_finest_ages(set(backtest.history.get_labels("age")))
        has_ages = is_leaderboard and len(ages) >= MIN_AGE_GROUP_COUNT
        baselines = {
            name: fit_model(name, backtest.history, tuned.settings)
            for name in (BASELINE_PROJECTIONS if has_ages else ())
        }
        for result, by_model in zip(results, forecasts, strict=True):
            forecaster = tuned.build_forecaster(result.results)
            ensemble = replace(forecaster, imputer=result.case.perturbation.imputer)
            models = {"ensemble": ensemble} | baselines
            by_model |= _project_case(result, backtest, models, with_bounds=is_leaderboard)
    return [replace(r, forecasts=f) for r, f in zip(results, forecasts, strict=True)]


def _project_case(
    result: CaseResult,
    backtest: ForecastRequest,
    models: dict[str, ProjectionModel],
    with_bounds: bool,
) -> dict[str, Forecast]:
    """Return each model's trend quantiles [series of `result.split`, lead]."""
    history = result.case.perturb_panel(backtest.history, result.split.origin)
    index_by_key = {key: index for index, key in enumerate(history.keys)}
    # A total that only the later years make possible has no forecast.
    indices = np.array([index_by_key.get(key, -1) for key in result.split.panel.keys])
    # A count and its rate are perturbed alike, which holds only if their population is not.
    is_denominator = history.get_labels("measure") == POPULATION
    is_denominator[indices[indices >= 0]] = False
    values = np.where(is_denominator[:, None], backtest.history.values, history.values)
    history = replace(history, values=values, observed=np.isfinite(values))
    if result.case.perturbation.imputer == "vae":
        history = _insert_values(history, indices, result.fold.training)
    structure = SeriesStructure.from_request(backtest.with_history(history))
    bounded_indices = indices[(indices >= 0) & with_bounds]
    return {
        name: compute_trend_intervals(
            structure, model.forecast_bottom_level(structure), model.seed, bounded_indices
        ).map(partial(_take_rows, indices))
        for name, model in models.items()
    }


def _take_rows(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `values[indices]`, with NaN for an index of -1."""
    return np.where(indices[:, None] < 0, np.nan, values[indices])


def _insert_values(history: Panel, indices: np.ndarray, imputed: Panel) -> Panel:
    """Write the series of `imputed` to the rows `indices` of `history`. Both end in one year."""
    values, is_present = history.values.copy(), indices >= 0
    year_count = min(values.shape[1], imputed.values.shape[1])
    values[indices[is_present], -year_count:] = imputed.values[is_present, -year_count:]
    return replace(history, values=values, observed=np.isfinite(values))
