"""The steps that relate age groups: ageing, the total over ages, cohorts and smoothing."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..data.ages import LIFETIME, AgeGroup
from ..data.population import FIVE_YEAR_AGES, GBD_STANDARD_POPULATION
from ..data.transforms import compute_row_mean, interpolate_rows
from ..models.forecast import Forecast
from ..models.interface import MIN_TRAINING_YEARS
from .context import StepContext, iter_blocks, replace_values, scale_forecast, solve_penalized


def apply_ageing(forecast: Forecast, context: StepContext) -> Forecast:
    """Without age groups, blend a crude rate's growth into its standardized rate's plus ageing."""
    crude, standardized = (
        np.flatnonzero(context.is_smooth & [group == kind for group in context.age_groups])
        for kind in (AgeGroup(LIFETIME), AgeGroup(LIFETIME, is_standardized=True))
    )
    crude = crude[context.burdens.get_population_field("has_age_structure")[crude]]
    group_ids = context.age_curve_ids
    _, first, second = np.intersect1d(
        group_ids[crude], group_ids[standardized], return_indices=True
    )
    crude, standardized = crude[first], standardized[second]
    if not len(crude):
        return forecast
    growth = context.compute_growth(forecast)
    long_run = growth[standardized] + _estimate_ageing_growth(crude, standardized, context)
    weights = context.compute_short_run_weights(context.settings.recent_years)[crude]
    growth[crude] = weights * growth[crude] + (1 - weights) * long_run
    return context.replace_growth(forecast, growth)


def match_age_total(forecast: Forecast, context: StepContext) -> Forecast:
    """Scale the age groups so that their sum in a constant population follows its own forecast.

    The sum has less noise than any age group, so its trend is easier to forecast.
    """
    history, group_ids = context.history, context.age_curve_ids
    is_part = context.burdens.cell_indices >= 0
    is_part &= [group.interval != LIFETIME for group in context.age_groups]
    # An age group whose history ends earlier than the others' would cut the sum's short.
    min_lags = np.full(len(history), len(history.years))
    np.minimum.at(min_lags, group_ids[is_part], history.lags[is_part])
    is_part &= history.lags == min_lags[group_ids]
    rows = np.flatnonzero(is_part & (np.bincount(group_ids, is_part)[group_ids] > 1))
    if not len(rows):
        return forecast
    _, first, total_indices = np.unique(group_ids[rows], return_index=True, return_inverse=True)
    exposure = context.burdens.exposure[rows, len(history.years) - 1]
    weights = sparse.csr_array((exposure, (total_indices, np.arange(len(rows)))))

    counts = weights @ interpolate_rows(history.values[rows])
    counts[weights @ history.observed[rows] == 0] = np.nan
    totals = replace_values(history.take(rows[first]), counts)
    summed = weights @ forecast.median[rows]
    usable = np.flatnonzero((totals.value_counts >= MIN_TRAINING_YEARS) & (summed > 0).all(axis=1))
    ratios, factors = np.ones_like(summed), np.ones_like(forecast.median)
    if len(usable):
        ratios[usable] = context.predict_trend(totals.take(usable), context).median / summed[usable]
    factors[rows] = np.where((ratios > 0).all(axis=1, keepdims=True), ratios, 1)[total_indices]
    return scale_forecast(forecast, factors)


def add_cohort_effect(forecast: Forecast, context: StepContext) -> Forecast:
    """Let adults carry their recent trend into the older age groups that they will enter."""
    settings, growth = context.settings, context.compute_growth(forecast)
    past_growth = context.compute_past_growth(settings.cohort_trend_years)
    leads, limit = np.arange(2, context.horizon + 1), settings.max_cohort_effect
    for rows, ages in _iter_age_curves(context):
        youngest = np.minimum(ages, settings.cohort_min_age)[:, None]
        ages_at_origin = np.maximum(ages[:, None] - leads, youngest)
        weights = np.stack([np.interp(ages_at_origin, ages, unit) for unit in np.eye(len(ages))])
        difference = np.tensordot(past_growth[rows], weights, 1) - past_growth[rows][..., None]
        growth[rows] += difference.clip(-limit, limit) * settings.trend_damping**leads
    return context.replace_growth(forecast, growth)


def smooth_ages(forecast: Forecast, context: StepContext) -> Forecast:
    """Smooth cumulative growth across ages with Whittaker's penalty on second differences."""
    growth = context.compute_growth(forecast)
    strength = context.settings.age_penalty * context.pooling_strength
    for rows, ages in _iter_age_curves(context):
        differences = np.diff(np.eye(len(ages)), 2, axis=0)
        smoothed = solve_penalized(growth[rows].cumsum(-1), differences.T @ differences, strength)
        growth[rows] = np.diff(smoothed, prepend=0)
    return context.replace_growth(forecast, growth)


def _iter_age_curves(context: StepContext) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield row indices [curve, age group], youngest first, with each age group's first age.

    A curve consists of the smooth series that differ only in age, apart from any wide age group
    that contains another, and any that overlaps the one before it.
    """
    intervals = [None if group.is_standardized else group.interval for group in context.age_groups]
    bounds = np.array([interval or (np.nan, np.nan) for interval in intervals])
    rows = np.flatnonzero(context.is_smooth & np.isfinite(bounds[:, 0]))
    rows = rows[np.lexsort(bounds[rows].T)]
    for block in iter_blocks(context.age_curve_ids, rows):
        layouts, layout_indices = np.unique(bounds[block], axis=0, return_inverse=True)
        for index, layout in enumerate(layouts):
            disjoint = [0]
            for member in range(1, len(layout)):
                if layout[member, 0] >= layout[disjoint[-1], 1]:
                    disjoint.append(member)
            yield block[layout_indices.ravel() == index][:, disjoint], layout[disjoint, 0]


def _estimate_ageing_growth(
    crude: np.ndarray, standardized: np.ndarray, context: StepContext
) -> np.ndarray:
    """Return the growth [pair, horizon - 1] that a changing age structure adds to `crude`.

    The rate is taken to be exponential in age, with the slope, searched on a grid, that best
    reproduces the history of crude / standardized.
    """
    population, year_count = context.burdens.population, len(context.history.years)
    assert population is not None
    slopes = context.settings.ageing_max_slope * np.linspace(-1, 1, 161)
    risks = np.exp(slopes[:, None] * [ages.start for ages in FIVE_YEAR_AGES])
    risks /= risks @ GBD_STANDARD_POPULATION.weights[:, None]  # [slope, age]
    pyramid_indices = population.pyramid_indices[context.burdens.cell_indices[crude]]
    used, pyramid_indices = np.unique(pyramid_indices, return_inverse=True)
    fractions = population.pyramids[used] / population.pyramids[used].sum(axis=1, keepdims=True)
    log_ratios = np.log(risks @ fractions).swapaxes(0, 1)  # [slope, pyramid, year]
    actual = context.log_history[crude] - context.log_history[standardized]
    errors = [compute_row_mean((x[pyramid_indices, :year_count] - actual) ** 2) for x in log_ratios]
    growth = np.diff(log_ratios[np.argmin(errors, axis=0), pyramid_indices, year_count:])
    growth[np.isnan(actual).all(axis=1)] = 0
    return np.pad(growth, ((0, 0), (0, context.horizon - 1 - growth.shape[1])))
