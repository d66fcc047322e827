"""A dynamic Poisson model (West, Harrison and Migon, 1985), for small or noisy counts.

A network that reads growth in logs mistakes their noise for a trend. Here the level and the slope
follow random walks. Several volatilities are filtered side by side, and are averaged with weights
from their one-step-ahead likelihood.
"""

import numpy as np
from scipy.special import gammaln, softmax
lazy from scipy.stats import nbinom

from ..data.transforms import compute_row_mean, compute_row_median
from .forecast import MEDIAN_INDEX, QUANTILES, Forecast

# The standard deviation, in logs, of the initial slope and of a year's change in level: 0, then
# 2% to 32%. Each has half the prior weight of the one before.
VOLATILITIES = np.append(0, np.geomspace(0.02, 0.32, 5))[:, None]
SLOPE_VOLATILITY_RATIO = 0.1  # of a year's change in slope to a year's change in level
DAMPING_FACTOR = 0.95  # on the slope in each future year, and on the weight of each past year
NEW_SLOPE_DEVIATION = 0.007  # the standard deviation of a future slope that no history shows
MAX_LOG_VARIANCE = 1.5
MAX_POISSON_DISPERSION = 2.0  # integer counts with less variance over mean are taken as Poisson
STEPS_PER_DISPERSION = 25  # the resolution of the quantiles of values that are not integers

# The thresholds of `is_noisy`. Changes are medians over the recent years, relative to the level.
RECENT_YEARS = 15
MAX_SMALL_COUNT = 10
MIN_NOISE, MAX_AUTOCORRELATION = 0.04, -0.4
MAX_SMOOTH_CURVATURE = 0.4


def is_noisy(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `counts` [series, year] that this model should forecast.

    They are small integers, rise from 0, change wildly, or reverse their changes as noise does.
    """
    counts = _close_gaps(counts)
    recent, changes = counts[:, -RECENT_YEARS:], np.diff(counts)
    level, is_rise = compute_row_median(recent), np.diff(recent) > 0
    is_small = _is_integer(counts) & (level < MAX_SMALL_COUNT) & is_rise.any(axis=1)
    is_intermittent = (is_rise & (recent[:, :-1] == 0)).any(axis=1)
    is_volatile = compute_row_median(abs(np.diff(recent, 2))) > MAX_SMOOTH_CURVATURE * level

    # The changes of white noise have an autocorrelation of -0.5, and those of a random walk 0.
    residuals = changes - compute_row_median(changes)[:, None]
    size = compute_row_median(abs(residuals))[:, None]
    clipped = residuals.clip(-3 * size, 3 * size)
    covariance = compute_row_mean(clipped[:, 1:] * clipped[:, :-1])
    is_noise = covariance < MAX_AUTOCORRELATION * compute_row_mean(clipped**2)
    is_noise &= compute_row_median(abs(residuals[:, -RECENT_YEARS:])) > MIN_NOISE * level
    # Integers that vary no more than Poisson counts need only a negative autocorrelation.
    dispersion = _estimate_dispersion(counts)
    is_poisson = _is_integer(counts) & (dispersion < MAX_POISSON_DISPERSION) & (covariance < 0)
    is_poisson &= dispersion > MIN_NOISE**2 * level
    is_selected = is_small | is_intermittent | is_volatile | is_noise | is_poisson
    return is_selected & ~(counts < 0).any(axis=1)


def predict(counts: np.ndarray, exposure: np.ndarray) -> Forecast:
    """Forecast the years that `exposure` has after those of `counts`; both are [series, year].

    The expected count takes the median's place, because medians of 0 would not add up to a total.
    """
    is_integer = _is_integer(counts)[:, None]
    dispersion = _estimate_dispersion(counts)[:, None]
    dispersion = np.where(is_integer & (dispersion < MAX_POISSON_DISPERSION), 1, dispersion)
    relative_exposure = exposure / exposure[:, [counts.shape[1] - 1]]
    mean, log_variance = _run_filter(counts / dispersion, relative_exposure)

    step = np.where(is_integer, 1, dispersion / STEPS_PER_DISPERSION)
    mean = mean * dispersion / step
    probability = 1 / (dispersion / step + mean * np.expm1(log_variance) + 1e-9)
    size = mean * probability / (1 - probability)
    quantiles = nbinom.ppf(QUANTILES, size[..., None], probability[..., None])
    quantiles[..., MEDIAN_INDEX] = mean
    forecast = Forecast.from_quantiles(quantiles * step[..., None])
    return forecast.replace_median(forecast.median)


def _run_filter(counts: np.ndarray, exposure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the expected future counts [series, lead], and the variance of their logs."""
    year_count, value_counts = counts.shape[1], np.isfinite(counts).cumsum(axis=1)
    first_rates = np.where(
        value_counts <= RECENT_YEARS // 2, counts / exposure[:, :year_count], np.nan
    )
    zeros = np.zeros((len(VOLATILITIES), len(counts)))  # the state is [volatility, series]
    level, slope = zeros + np.log(compute_row_mean(first_rates) + 0.1), zeros
    level_variance, covariance, slope_variance = zeros + 1, zeros, zeros + VOLATILITIES**2
    log_weight = zeros - np.log(2) * np.arange(len(VOLATILITIES))[:, None]
    predictions = []
    for year in range(exposure.shape[1]):
        has_started = value_counts[:, min(year, year_count - 1)] > 0
        damping = DAMPING_FACTOR if year >= year_count else 1.0
        level, slope = level + has_started * slope, damping * slope
        level_variance += has_started * (2 * covariance + slope_variance + VOLATILITIES**2)
        covariance = damping * (covariance + has_started * slope_variance)
        slope_noise = has_started * (SLOPE_VOLATILITY_RATIO * VOLATILITIES) ** 2
        slope_variance = damping**2 * slope_variance + slope_noise
        if year >= year_count:
            predictions.append((level + np.log(exposure[:, year]), level_variance.copy()))
            continue
        # The rate's gamma distribution is updated exactly, and the state follows it linearly.
        is_observed, count = np.isfinite(counts[:, year]), np.nan_to_num(counts[:, year])
        shape = 1 / level_variance
        odds = np.exp(level) * exposure[:, year] / shape
        log_likelihood = gammaln(shape + count) - gammaln(shape) + count * np.log(odds)
        log_weight = log_weight + is_observed * (log_likelihood - (shape + count) * np.log1p(odds))
        shift = is_observed * (np.log1p(count / shape) - np.log1p(odds))
        reduction, gain = is_observed * count / (shape + count), covariance / level_variance
        level, slope = level + shift, slope + gain * shift
        slope_variance = slope_variance - gain * covariance * reduction
        level_variance, covariance = level_variance * (1 - reduction), covariance * (1 - reduction)
    logs, variances = np.stack(predictions, axis=-1)  # each [volatility, series, lead]
    weights = softmax(log_weight, axis=0)[..., None]
    mean_log = (weights * logs).sum(axis=0)
    variance = (weights * (variances + (logs - mean_log) ** 2)).sum(axis=0)
    variance += (NEW_SLOPE_DEVIATION * np.arange(1, variance.shape[1] + 1)) ** 2
    return np.exp(mean_log), np.minimum(variance, MAX_LOG_VARIANCE)


def _estimate_dispersion(counts: np.ndarray) -> np.ndarray:
    """Return variance over mean, which is 1 for Poisson counts. Differencing removes a trend."""
    counts = _close_gaps(counts)
    changes = np.diff(counts)
    weights = DAMPING_FACTOR ** np.arange(changes.shape[1])[::-1]
    variance = compute_row_mean((changes - compute_row_mean(changes)[:, None]) ** 2, weights) / 2
    mean = compute_row_mean(counts[:, 1:], weights)
    return np.maximum(variance / np.where(mean > 0, mean, np.inf), 1e-12)


def _close_gaps(values: np.ndarray) -> np.ndarray:
    """Move each row's NaN to its start, keeping the order of its values."""
    return np.take_along_axis(values, np.isfinite(values).argsort(axis=1, kind="stable"), axis=1)


def _is_integer(values: np.ndarray) -> np.ndarray:
    return (np.nan_to_num(values) % 1 == 0).all(axis=1)
