"""A simulator of annual health estimates, used only to train networks, never to score them.

Log growth is a long-run rate plus slow and fast autoregressive fluctuations. Some series also have
five-yearly knots, an epidemic curve, level shifts, transient shocks or missing values. Series of a
group have correlated parameters and a common factor. The constants are in `simulator_priors.py`.
"""

import numpy as np

from ...data.transforms import interpolate_rows
from . import simulator_priors as priors
from .features import build_growth_windows
from .windows import MAX_LEAD, ScaledSeries, Windows

YEARS = 48
BURN_IN = 20
# Years of the simulated calendar in which the priors' rates apply unmodified.
DECAY_REFERENCE_YEAR, MIDDLE_YEAR = 10, 15
GROUP_SIZES = (1, 2, 4, 8, 24, 64)


def simulate_windows(count: int, rng: np.random.Generator) -> Windows:
    """Return about `count` windows, four per simulated series, with targets at all leads."""
    parts = []
    batches = len(GROUP_SIZES) * max(1, count // 40_000)
    for size in np.resize(GROUP_SIZES, batches):
        groups = max(1, count // (4 * batches * size))
        series = simulate_series(groups, size, rng)
        row_indices = np.arange(groups * size).repeat(4)
        end_indices = rng.integers(4, YEARS - MAX_LEAD, len(row_indices))
        observed = series.observed[row_indices, end_indices]
        parts.append(build_growth_windows(series, row_indices[observed], end_indices[observed]))
    return Windows.from_parts(parts)


def simulate_series(groups: int, size: int, rng: np.random.Generator) -> ScaledSeries:
    """Simulate `groups` groups of `size` series. Values are logarithms, [groups * size, YEARS]."""
    sampler = _GroupSampler(groups, size, rng)
    is_smooth, shape = sampler.is_smooth, sampler.process_shape
    uniform, log_uniform = sampler.sample_uniform, sampler.sample_log_uniform

    volatility = log_uniform(*priors.VOLATILITY_RANGE)
    volatility = volatility * np.exp(priors.VOLATILITY_LOG_SD * rng.normal(size=volatility.shape))
    is_volatile = sampler.sample_mask(priors.VOLATILE_FRACTION)
    volatility *= np.where(is_volatile, log_uniform(*priors.VOLATILE_FACTOR_RANGE), 1)
    smooth_noise = log_uniform(*priors.SMOOTH_NOISE_RANGE)
    noise = volatility * np.where(is_smooth, smooth_noise, log_uniform(*priors.NOISE_RANGE))
    is_noisy = sampler.sample_mask(priors.NOISY_FRACTION)
    noise *= np.where(is_noisy, log_uniform(*priors.NOISY_FACTOR_RANGE), 1)

    def sample_noise(ar_range: tuple[float, float]) -> np.ndarray:
        return noise * uniform(0, 1) * sampler.sample_process(1, uniform(*ar_range))

    growth = _simulate_long_run_growth(sampler) + volatility * _simulate_fluctuations(sampler)
    growth += _simulate_epidemics(sampler)
    growth += sample_noise(priors.GROWTH_NOISE_AR_RANGE)
    has_breaks = sampler.sample_mask(priors.BREAK_FRACTION) & ~is_smooth
    is_break = has_breaks & (rng.random(shape) < priors.BREAK_PROBABILITY)
    growth += is_break * priors.BREAK_SCALE * volatility * rng.standard_t(3, shape)

    logs = growth.cumsum(axis=-1) + ~is_smooth * _simulate_shocks(sampler, volatility)
    logs += sample_noise(priors.LEVEL_NOISE_AR_RANGE)
    uniform_draws, has_gaps = rng.random(shape), sampler.sample_mask(priors.INCOMPLETE_FRACTION)
    observed = uniform_draws >= has_gaps * uniform(*priors.MISSING_PROBABILITY_RANGE)
    observed[..., [BURN_IN, -1]] = True

    logs, observed = (array[..., BURN_IN:].reshape(-1, YEARS) for array in (logs, observed))
    filled = interpolate_rows(np.where(observed, logs, np.nan))
    return ScaledSeries(filled, observed, np.arange(groups).repeat(size))


class _GroupSampler:
    """Samples parameters [group, series, 1] and processes [group, series, year].

    Samples are correlated within a group.
    """

    def __init__(self, groups: int, size: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.year = np.arange(-BURN_IN, YEARS)
        self.group_shape, self.series_shape = (groups, 1, 1), (groups, size, 1)
        self.common_shape = groups, 1, len(self.year)
        self.process_shape = groups, size, len(self.year)
        self.common_variance = priors.MAX_COMMON_VARIANCE * rng.random(self.group_shape) ** 2
        self.is_smooth = self.sample_mask(priors.SMOOTH_FRACTION, priors.SMOOTH_CONCENTRATION)

    def sample_uniform(self, low: float, high: float) -> np.ndarray:
        """Sample from [low, high] as a random mixture of a group's and a series' uniform draw."""
        weight, group_draw = self.rng.random(self.group_shape), self.rng.random(self.group_shape)
        fraction = (1 - weight) * group_draw + weight * self.rng.random(self.series_shape)
        return low + (high - low) * fraction

    def sample_log_uniform(self, low: float, high: float) -> np.ndarray:
        return np.exp(self.sample_uniform(np.log(low), np.log(high)))

    def sample_mask(self, fraction: float, concentration: float = 1.2) -> np.ndarray:
        """Select `fraction` of all series. A lower `concentration` makes a group more uniform."""
        alpha, beta = fraction * concentration, (1 - fraction) * concentration
        group_fraction = self.rng.beta(alpha, beta, self.group_shape)
        return self.rng.random(self.series_shape) < group_fraction

    def sample_process(
        self, common_weight: np.ndarray | float, *ar_coefficients: np.ndarray
    ) -> np.ndarray:
        """Pass heavy-tailed shocks through one AR(1) filter per coefficient; variance is near 1."""
        rng, shape = self.rng, self.process_shape
        df = self.sample_log_uniform(*priors.DEGREES_OF_FREEDOM_RANGE)
        individual = rng.standard_t(df, shape) * np.sqrt((df - 1.5) / df)

        persistence = np.full(self.series_shape, priors.STOCHASTIC_VOLATILITY_AR)
        log_volatility = _apply_ar_filter(rng.standard_normal(shape), persistence)
        log_volatility *= self.sample_uniform(*priors.STOCHASTIC_VOLATILITY_RANGE)
        smooth_trend = self.sample_uniform(*priors.SMOOTH_VOLATILITY_TREND_RANGE)
        trend = self.sample_uniform(*priors.VOLATILITY_TREND_RANGE)
        log_volatility += np.where(self.is_smooth, smooth_trend, trend) * (self.year - MIDDLE_YEAR)

        common = rng.standard_normal(self.common_shape)
        common = common * rng.uniform(*priors.COMMON_LOADING_RANGE, self.series_shape)
        common_variance = self.common_variance * common_weight
        values = np.sqrt(1 - common_variance) * individual * np.exp(log_volatility)
        values += np.sqrt(common_variance) * common

        impulse_response = np.broadcast_to(self.year == -BURN_IN, shape)
        for ar_coefficient in ar_coefficients:
            values = _apply_ar_filter(values, ar_coefficient)
            impulse_response = _apply_ar_filter(impulse_response, ar_coefficient)
        return values / np.linalg.norm(impulse_response, axis=-1, keepdims=True)


def _simulate_long_run_growth(sampler: _GroupSampler) -> np.ndarray:
    """Return group plus individual growth rates, with decaying declines and an upward drift."""
    rng, year = sampler.rng, sampler.year
    within_group_sd = rng.uniform(*priors.WITHIN_GROUP_RATE_SD_RANGE, sampler.group_shape)
    deviations = within_group_sd * rng.standard_t(5, sampler.series_shape)
    rate = rng.normal(priors.RATE_MEAN, priors.RATE_SD, sampler.group_shape) + deviations
    decay_rate = sampler.sample_uniform(*priors.DECLINE_DECAY_RANGE)
    decay = np.exp(-decay_rate * (year - DECAY_REFERENCE_YEAR))
    return np.where(rate < 0, rate * decay, rate) + priors.UPWARD_DRIFT * (year - MIDDLE_YEAR)


def _simulate_fluctuations(sampler: _GroupSampler) -> np.ndarray:
    """Return slow, fast, cyclical and five-yearly growth, in units of the volatility."""
    uniform, log_uniform = sampler.sample_uniform, sampler.sample_log_uniform
    is_smooth = sampler.is_smooth
    slow = uniform(*priors.SLOW_SCALE_RANGE) * sampler.sample_process(
        np.where(is_smooth, priors.SMOOTH_SLOW_COMMON_WEIGHT, priors.SLOW_COMMON_WEIGHT),
        uniform(*priors.SLOW_AR_RANGE),
        np.where(
            is_smooth,
            uniform(*priors.SMOOTH_SLOW_SECOND_AR_RANGE),
            uniform(*priors.SLOW_SECOND_AR_RANGE),
        ),
        uniform(*priors.SMOOTH_SLOW_THIRD_AR_RANGE) * is_smooth,
    )
    fast = uniform(*priors.FAST_SCALE_RANGE) * sampler.sample_process(
        priors.FAST_COMMON_WEIGHT,
        uniform(*priors.FAST_AR_RANGE),
        np.where(
            is_smooth,
            uniform(*priors.SMOOTH_FAST_SECOND_AR_RANGE),
            uniform(*priors.FAST_SECOND_AR_RANGE),
        ),
        uniform(*priors.SMOOTH_FAST_THIRD_AR_RANGE) * is_smooth,
    )
    cycle = sampler.sample_process(1, *(uniform(*bounds) for bounds in priors.CYCLE_AR_RANGES))
    cycle_scale = sampler.sample_mask(priors.CYCLE_FRACTION) * uniform(*priors.CYCLE_SCALE_RANGE)
    cycle_growth = cycle_scale * np.diff(cycle, prepend=0)

    phase = (sampler.year + sampler.rng.integers(0, 5, sampler.group_shape)) % 5
    knots = np.broadcast_to(np.maximum(sampler.year + BURN_IN - phase, 0), sampler.process_shape)
    process = sampler.sample_process(priors.KNOT_COMMON_WEIGHT, uniform(*priors.KNOT_AR_RANGE))
    profile = 1 + uniform(0, 1) * np.array(priors.KNOT_SPLINE_PROFILE)[phase]
    knot_scale = sampler.sample_mask(priors.KNOT_FRACTION) * log_uniform(*priors.KNOT_SCALE_RANGE)
    knot_growth = knot_scale * np.take_along_axis(process, knots, axis=-1) * profile

    transient_factor = np.where(is_smooth, log_uniform(*priors.SMOOTH_TRANSIENT_FACTOR_RANGE), 1)
    return slow + (fast + cycle_growth) * transient_factor + knot_growth


def _simulate_epidemics(sampler: _GroupSampler) -> np.ndarray:
    """Return logistic growth followed by a decaying decline; negated in a quarter of cases."""
    years_since_peak = sampler.year - sampler.sample_uniform(*priors.EPIDEMIC_PEAK_YEAR_RANGE)
    transition_years = sampler.sample_uniform(*priors.EPIDEMIC_TRANSITION_YEARS_RANGE)
    rise = (1 + priors.EPIDEMIC_DECLINE_RATIO) / (1 + np.exp(years_since_peak / transition_years))
    decay_years = np.maximum(sampler.year - priors.EPIDEMIC_PEAK_YEAR_RANGE[1], 0)
    decline = priors.EPIDEMIC_DECLINE_RATIO * np.exp(-decay_years / priors.EPIDEMIC_DECAY_YEARS)
    sign = sampler.rng.choice([1, 1, 1, -1], sampler.series_shape)
    is_epidemic = sampler.sample_mask(priors.EPIDEMIC_FRACTION)
    scale = sampler.sample_uniform(*priors.EPIDEMIC_GROWTH_RANGE)
    return is_epidemic * sign * scale * (rise - decline)


def _simulate_shocks(sampler: _GroupSampler, volatility: np.ndarray) -> np.ndarray:
    """Return transient jumps in the log level. In some groups all series share the years."""
    rng, shape = sampler.rng, sampler.process_shape
    is_common = rng.random(sampler.group_shape) < priors.COMMON_SHOCK_FRACTION
    uniform_draws = np.where(is_common, rng.random(sampler.common_shape), rng.random(shape))
    has_shocks = sampler.sample_mask(priors.SHOCK_FRACTION)
    probability = sampler.sample_log_uniform(*priors.SHOCK_PROBABILITY_RANGE)
    is_shock = has_shocks & (uniform_draws < probability)
    scale = sampler.sample_log_uniform(*priors.SHOCK_SCALE_RANGE)
    jumps = is_shock * volatility * scale * rng.exponential(1, shape)
    ar_coefficient = sampler.sample_uniform(*priors.SHOCK_AR_RANGE)
    return np.minimum(_apply_ar_filter(jumps, ar_coefficient), priors.MAX_SHOCK)


def _apply_ar_filter(shocks: np.ndarray, ar_coefficient: np.ndarray) -> np.ndarray:
    """Filter `shocks` along the last axis with `ar_coefficient` [group, series, 1]."""
    values = np.moveaxis(shocks, -1, 0).astype(float, order="C")
    for year in range(1, len(values)):
        values[year] += ar_coefficient[..., 0] * values[year - 1]
    return np.moveaxis(values, 0, -1)
