"""Scale a model's interval half-widths, lead by lead, so that they cover its backtest errors."""

import numpy as np

from ..data.panel import Panel
from ..models.forecast import Forecast
from ..models.interface import MIN_TRAINING_YEARS

COVERAGES = np.array([0.8, 0.95])
LOG_FACTOR_NOISE = 0.3  # the standard deviation of a log factor between decades
PRIOR_SERIES_COUNT = 8  # the weight of the uncalibrated widths, in backtested series


def fit_calibration_factors(backtest: Forecast, actual: np.ndarray) -> np.ndarray:
    """Return factors [lead, coverage] from `backtest` and `actual`, both [origin, series, lead].

    A factor is the conformal quantile of errors over interval half-widths, pooled over series
    and origins. Long leads have few errors, so the factors are smoothed by a line in logs. The
    errors all come from the same few years, so a factor within sampling noise is shrunk
    towards 1, as is one from few series.
    """
    lower, median, upper = _stack_bounds(backtest)
    error = actual[..., None] - median
    width = np.where(error > 0, upper, lower) - median
    ratios = abs(error) / np.where(abs(width) > 1e-9 * median, abs(width), np.nan)

    is_scored = np.isfinite(ratios).all(axis=-1)
    error_counts = is_scored.sum(axis=(0, 1))
    leads = np.flatnonzero(error_counts)
    if not len(leads):
        return np.ones((actual.shape[2], 2))
    raw_factors = [
        _compute_conformal_quantiles(ratios[:, :, lead][is_scored[:, :, lead]]) for lead in leads
    ]
    coefficients = np.polynomial.polynomial.polyfit(
        np.log(leads + 1),
        np.log(np.clip(raw_factors, 0.2, 20)),
        min(1, len(leads) - 1),
        w=error_counts[leads] ** 0.5,
    )
    log_factors = np.polynomial.polynomial.polyval(
        np.log(np.arange(len(error_counts)) + 1), coefficients
    ).T
    series_count = is_scored.any(axis=(0, 2)).sum()
    shrinkage = (
        log_factors**2
        / (log_factors**2 + LOG_FACTOR_NOISE**2)
        * series_count
        / (series_count + PRIOR_SERIES_COUNT)
    )
    return np.exp(log_factors * shrinkage)


def calibrate_intervals(
    forecast: Forecast, factors_by_lead: np.ndarray, history: Panel
) -> Forecast:
    """Scale the half-widths of `forecast` [series, lead] by `factors_by_lead` [lead, coverage].

    Later leads reuse the last factors. Series of `history` with fewer than `MIN_TRAINING_YEARS`
    values keep their widths. The intervals are nested, and never narrow as the lead grows.
    """
    factors = factors_by_lead[
        np.minimum(np.arange(forecast.median.shape[1]), len(factors_by_lead) - 1)
    ]
    factors = np.where((history.value_counts >= MIN_TRAINING_YEARS)[:, None, None], factors, 1)
    lower, median, upper = _stack_bounds(forecast)
    # Lower bounds are scaled in logs, so that they stay positive at long leads.
    lower_ratio = lower / np.where(median > 0, median, 1)
    lower_widths = np.maximum.accumulate(median * (1 - lower_ratio**factors), axis=-1)
    width = np.maximum.accumulate(lower_widths + (upper - median) * factors, axis=1)
    upper_widths = np.maximum.accumulate(np.maximum(width - lower_widths, 0), axis=-1)
    return Forecast.from_quantiles(
        np.concatenate([median - lower_widths[..., ::-1], median, median + upper_widths], -1)
    )


def _stack_bounds(forecast: Forecast) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lower bounds, the median and the upper bounds, with COVERAGES as their last axis."""
    lower = np.stack([forecast.lower_80, forecast.lower_95], axis=-1)
    upper = np.stack([forecast.upper_80, forecast.upper_95], axis=-1)
    return lower, forecast.median[..., None], upper


def _compute_conformal_quantiles(ratios: np.ndarray) -> np.ndarray:
    """Return the quantile of `ratios` [error, coverage] at each coverage, corrected for size."""
    levels = np.minimum(COVERAGES * (1 + 1 / len(ratios)), 1)
    return np.quantile(ratios, levels, axis=0).diagonal()
