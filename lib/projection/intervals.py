"""The trend quantiles of every series, from those of the bottom level."""

import numpy as np

from ..data.transforms import saturate_values
from ..models.forecast import QUANTILES, Forecast
from ..runtime.progress import track_progress
from .base_forecasts import COUNT_MODEL
from .bottom_level import BottomLevelForecast
from .draws import DRAW_COUNT, CorrelatedErrors
from .series_structure import SeriesStructure


def compute_trend_intervals(
    structure: SeriesStructure, bottom_level: BottomLevelForecast, seed: int, selected: np.ndarray
) -> Forecast:
    """Return quantiles [series, lead]. Quantiles do not add, so those of totals come from draws.

    A total whose series index is not in `selected` gets its median, and NaN bounds.
    """
    median = structure.aggregate_medians(bottom_level.rates.median)
    rates = Forecast.from_quantiles(np.full((*median.shape, len(QUANTILES)), np.nan))
    is_constrained = structure.is_constrained
    is_free = ~is_constrained[bottom_level.row_indices]
    rates[bottom_level.row_indices[is_free]] = bottom_level.rates[is_free]
    rates.median[is_constrained] = median[is_constrained]

    drawn = np.unique(structure.burdens.burden_indices[selected])
    drawn = drawn[is_constrained[drawn]]
    if len(drawn):
        errors = draw_errors(structure, bottom_level, DRAW_COUNT, seed)
        for index in track_progress("Drawing the years of totals", range(median.shape[1])):
            lead = index + 1
            draws = errors.compute_values(
                errors.get_trend_errors(lead), bottom_level.rates[:, index]
            )
            quantiles = compute_quantiles(structure.aggregate_rates(draws, lead)[drawn], QUANTILES)
            rates[drawn, index] = Forecast(*quantiles).replace_median(median[drawn, index])
    return rates.map(structure.to_series)


def draw_errors(
    structure: SeriesStructure, bottom_level: BottomLevelForecast, count: int, seed: int
) -> CorrelatedErrors:
    """Draw `count` standard normal errors for each bottom-level series."""
    history = structure.burdens.rates.take(bottom_level.row_indices)
    return CorrelatedErrors.from_history(history, bottom_level.models == COUNT_MODEL, count, seed)


def compute_quantiles(draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return [level, series] from `draws` [series, draw]. Sorting is faster than `np.quantile`."""
    ordered = draws.astype(np.float32)  # ample for a bound, and sorted twice as fast
    ordered.sort(axis=1)
    ranks = (levels * draws.shape[1]).round().astype(int)
    return (ordered[:, ranks - 1] + ordered[:, ranks]).T / 2


def saturate_upper_bounds(widened: Forecast, trend: Forecast, ceilings: np.ndarray) -> Forecast:
    """Keep the upper bounds of `widened` below `ceilings`, and not below those of `trend`.

    All are [series, lead]. An infinite ceiling has no effect.
    """
    is_bounded = np.isfinite(ceilings)
    ceiling = ceilings[is_bounded] * (1 - 1e-9)
    bounds = [bound.copy() for bound in widened.quantiles[-2:]]
    for bound, trend_bound in zip(bounds, trend.quantiles[-2:], strict=True):
        knee = np.maximum(trend_bound[is_bounded], (trend.median[is_bounded] + ceiling) / 2)
        bound[is_bounded] = saturate_values(bound[is_bounded], knee, ceiling)
    return Forecast(*widened.quantiles[:-2], *bounds).replace_median(widened.median)
