"""The steps that relate the measures and the sexes of one cause."""

import numpy as np

from ..data.transforms import compute_row_mean
from ..models.forecast import Forecast
from .context import StepContext, iter_blocks, scale_forecast, solve_penalized


def pool_measures(forecast: Forecast, context: StepContext) -> Forecast:
    return _pool_growth(forecast, context, "measure")


def pool_sexes(forecast: Forecast, context: StepContext) -> Forecast:
    return _pool_growth(forecast, context, "sex")


def interpolate_both_sexes(forecast: Forecast, context: StepContext) -> Forecast:
    """Make a series for both sexes a weighted mean of the female and the male series.

    This acts where no counts make it their sum, as for life expectancy, if such a mean reproduces
    its last years. The weight is fitted to them by least squares.
    """
    history, settings = context.burdens.rates, context.settings
    group_ids, sexes = history.get_group_ids("sex"), history.get_labels("sex")
    rows = np.full((3, len(history)), -1)
    for index, sex in enumerate(("Both", "Female", "Male")):
        rows[index, group_ids[sexes == sex]] = np.flatnonzero(sexes == sex)
    rows = rows[:, (rows >= 0).all(axis=0) & ~(history.values[rows] < 0).any(axis=(0, 2))]
    both, female, male = history.values[rows, -settings.recent_years :]
    offset, span = both - male + 0 * female, female - male + 0 * both  # NaN in the same years
    products, squares = compute_row_mean(offset * span), compute_row_mean(span**2)
    weights = np.divide(products, squares, out=np.full_like(squares, 0.5), where=squares > 0)
    weights = weights.clip(settings.min_sex_weight, 1 - settings.min_sex_weight)[:, None]
    errors = compute_row_mean(abs(offset - weights * span))
    is_mean = errors <= settings.jump_min_size * compute_row_mean(both)

    both, female, male = forecast.median[rows[:, is_mean]]
    median = male + weights[is_mean] * (female - male)
    factors = np.ones_like(forecast.median)
    factors[rows[0, is_mean]] = np.divide(median, both, out=np.ones_like(both), where=both > 0)
    return scale_forecast(forecast, factors)


def _pool_growth(forecast: Forecast, context: StepContext, dimension: str) -> Forecast:
    """Penalize differences in growth between series that differ only in `dimension`.

    The penalty between two series is c / (1 - c), where c is the concordance of their past growth:
    1 if it was identical, and 0 if it was unrelated or opposite.
    """
    settings, growth, logs = context.settings, context.compute_growth(forecast), context.log_history
    span = settings.recent_years
    changes = (logs[:, span:] - logs[:, :-span])[:, -settings.trend_years :]
    group_ids = context.history.get_group_ids(dimension)
    for rows in iter_blocks(group_ids, np.flatnonzero(context.is_smooth)):
        first, second = changes[rows][:, :, None], changes[rows][:, None]
        products = np.nan_to_num(compute_row_mean(2 * first * second)).clip(0)
        # The floor keeps the system well conditioned when two series are identical.
        distances = np.fmax(compute_row_mean((first - second) ** 2), 1e-6 * products)
        weights = np.divide(products, distances, out=0 * products, where=products > 0)
        laplacian = np.eye(rows.shape[1]) * weights.sum(axis=2, keepdims=True) - weights
        penalty = laplacian / (2 * rows.shape[1])
        growth[rows] = solve_penalized(growth[rows], penalty, context.pooling_strength)
    return context.replace_growth(forecast, growth)
