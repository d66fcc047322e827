"""Run the steps that forecast the bottom-level rates, from which every other series follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from ...configs.projection import ProjectionSettings
from ..data.implied_population import POPULATION
from ..data.panel import Panel
from ..data.units import RATE_SCALE
from ..models.forecast import QUANTILES, Forecast
from ..models.interface import apply_ceilings
from . import ages, pooling, trends
from .assumptions import describe_assumptions
from .base_forecasts import COUNT_MODEL, find_omitted_zeros, make_positive, predict_base_forecasts
from .context import Predict, Shocks, StepContext
from .rates_and_counts import Burdens
from .series_structure import SeriesStructure
from .shocks import remove_shocks, restore_shocks

type Step = Callable[[Forecast, StepContext], Forecast]

TREND_STEPS: tuple[Step, ...] = (trends.pool_regions, trends.damp_growth, trends.fade_peers)
STEPS: tuple[Step, ...] = (
    *TREND_STEPS,
    trends.follow_count_trend,
    ages.apply_ageing,
    ages.match_age_total,
    ages.add_cohort_effect,
    pooling.pool_measures,
    pooling.pool_sexes,
    ages.smooth_ages,
    trends.saturate_growth,
    trends.adjust_bounds,
    restore_shocks,
    pooling.interpolate_both_sexes,
)


@dataclass(frozen=True, eq=False)
class BottomLevelForecast:
    row_indices: np.ndarray  # [series]: its row among the burdens
    rates: Forecast  # [series, lead]
    models: np.ndarray  # [series]: the name of its base model
    masks_by_note: dict[str, np.ndarray] = field(default_factory=dict)  # [series] each
    assumptions: list[str] = field(default_factory=list)


def forecast_bottom_level(
    structure: SeriesStructure, predict: Predict, settings: ProjectionSettings
) -> BottomLevelForecast:
    """Forecast the rates of `structure.bottom_indices`, with `predict` as the base model."""
    burdens = structure.burdens.take(structure.bottom_indices)
    rates, horizon = get_labelled_rates(burdens), burdens.future_exposure.shape[1]
    history, invert_transform = make_positive(rates)
    # `damp_growth` reads the medium term, so a shorter horizon is extended and then cut again.
    padding = max(settings.trend_years - horizon, 0)
    exposure = np.pad(burdens.exposure, ((0, 0), (0, padding)), "edge")
    past_exposure = exposure[:, : len(history.years)]

    has_counts = burdens.has_number | burdens.get_population_field("is_known")
    shocks = Shocks(history, history, {})
    if "remove_shocks" not in settings.disabled_steps:
        shocks = remove_shocks(history, has_counts / past_exposure[:, -1], settings)
    adjusted = shocks.adjusted_history
    # Unchanged counts are not recomputed, so that integers stay exact.
    is_unchanged = adjusted.values == rates.values
    counts = np.where(is_unchanged, burdens.counts.values, adjusted.values * past_exposure)
    base, isolated, models = predict_base_forecasts(adjusted, counts, exposure, predict)
    changes_sign = (rates.values < 0).any(axis=1) & (rates.values > 0).any(axis=1)
    is_smooth = _find_smooth_series(base, isolated, models) & ~changes_sign
    trend = partial(_predict_trend, predict=predict)
    context = StepContext(shocks, is_smooth, isolated, horizon + padding, settings, burdens, trend)
    forecast, applied_steps = _run_steps(STEPS, base, context)

    forecast = invert_transform(forecast[:, :horizon])
    # A population's rate is constant, so only its interval is needed.
    is_population = (rates.get_labels("measure") == POPULATION) & (burdens.cell_indices >= 0)
    errors = settings.population_error * np.arange(1, horizon + 1)[:, None] * ndtri(QUANTILES)
    forecast[is_population] = Forecast.from_quantiles(RATE_SCALE * np.exp(errors))
    masks = shocks.masks_by_note | find_omitted_zeros(burdens.counts)
    masks = {note: mask & ~is_population for note, mask in masks.items()}
    assumptions = describe_assumptions(applied_steps, models[~is_population], context)
    forecast = apply_ceilings(forecast, rates)
    return BottomLevelForecast(structure.bottom_indices, forecast, models, masks, assumptions)


def get_labelled_rates(burdens: Burdens) -> Panel:
    """Return `burdens.rates`, with the metric Number for a count that has no population."""
    is_count = burdens.has_number & ~burdens.get_population_field("is_known")
    is_count &= burdens.cell_indices >= 0
    pairs = zip(burdens.rates.keys, is_count, strict=True)
    keys = tuple(key._replace(metric="Number") if flag else key for key, flag in pairs)
    return replace(burdens.rates, keys=keys)


def _run_steps(
    steps: Sequence[Step], forecast: Forecast, context: StepContext
) -> tuple[Forecast, list[str]]:
    """Return the forecast after the enabled steps, and the names of those that moved a median."""
    applied_steps = []
    for step in steps:
        if step.__name__ not in context.settings.disabled_steps:
            previous, forecast = forecast, step(forecast, context)
            if not np.allclose(forecast.median, previous.median, rtol=1e-9, atol=0):
                applied_steps.append(step.__name__)
    return forecast, applied_steps


def _predict_trend(counts: Panel, context: StepContext, predict: Predict) -> Forecast:
    """Run the base model and `TREND_STEPS` on `counts`, which are of a constant population."""
    exposure = np.ones((len(counts), len(counts.years) + context.horizon))
    base, isolated, models = predict_base_forecasts(counts, counts.values, exposure, predict)
    shocks, is_smooth = Shocks(counts, counts, {}), _find_smooth_series(base, isolated, models)
    context = replace(context, shocks=shocks, is_smooth=is_smooth, isolated=isolated)
    return _run_steps(TREND_STEPS, base, context)[0]


def _find_smooth_series(base: Forecast, isolated: Forecast, models: np.ndarray) -> np.ndarray:
    return (models != COUNT_MODEL) & (np.minimum(base.median, isolated.median) > 0).all(axis=1)
