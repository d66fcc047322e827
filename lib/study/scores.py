"""Error metrics per series, from arrays [series, year] with NaN where there is no actual value.

A metric that is undefined for a series is NaN.
"""

import numpy as np

from ..data.transforms import compute_row_mean
from ..models.forecast import Forecast

MISS_PENALTY = 2 / 0.05  # per unit outside a 95% interval, in the interval score


def compute_point_scores(
    actual: np.ndarray, value: np.ndarray, scale: np.ndarray
) -> dict[str, np.ndarray]:
    """Return MAE, RMSE, MAPE in percent, and MASE, which is MAE over `scale` [series]."""
    error = abs(actual - value)
    percent = 100 * compute_row_mean(error / np.where(actual > 0, actual, np.nan))
    return {
        "mae": compute_row_mean(error),
        "rmse": np.sqrt(compute_row_mean(error**2)),
        "mape": np.where((actual == 0).any(axis=1), np.nan, percent),
        "mase": compute_row_mean(error) / scale,
    }


def compute_interval_scores(
    actual: np.ndarray, forecast: Forecast, scale: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the fraction of years inside each interval, and the scaled 95% interval score."""
    lower_95, lower_80, _, upper_80, upper_95 = forecast.quantiles
    miss_80 = compute_interval_miss(actual, lower_80, upper_80)
    miss_95 = compute_interval_miss(actual, lower_95, upper_95)
    return {
        "coverage_80": 1 - compute_row_mean(np.sign(miss_80)),
        "coverage_95": 1 - compute_row_mean(np.sign(miss_95)),
        "msis": compute_row_mean(upper_95 - lower_95 + MISS_PENALTY * miss_95) / scale,
    }


def compute_interval_miss(actual: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the distance from `actual` to the interval: 0 inside it."""
    return np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
