"""Anomalies within one table: jumps that suggest an error in the file, not a change in disease."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .panel import Panel, SeriesKey

# A series jumps if a year's log residual from its trend exceeds both MIN_JUMP and RESIDUAL_FACTOR
# times the RESIDUAL_QUANTILE of its absolute residuals.
MIN_JUMP = np.log(1.2)
RESIDUAL_FACTOR, RESIDUAL_QUANTILE = 4, 0.8
MIN_STEP_COUNT = 5
ZERO_RATIO = 0.25  # replaces the ratio of a fall to zero, which has no logarithm

# A jump of a stable cause is anomalous if it exceeds EXTREME_JUMP, or if COMMON_FRACTION of the
# series share it and it exceeds SINGLE_LOCATION_JUMP over the cube root of their location count.
# The root is the cube because neighbouring locations are correlated.
EXTREME_JUMP = np.log(8)
COMMON_FRACTION = 0.25
SINGLE_LOCATION_JUMP = np.log(1.8)

# Epidemics, wars and disasters make other causes jump, but not by one factor everywhere.
UNIFORM_FRACTION = 0.75
MAX_UNIFORM_SPREAD = 0.2  # the interquartile range of the jumps over their median
MIN_UNIFORM_LOCATION_COUNT = 4
MAX_SHOCK = np.log(50)
VOLATILE_CAUSE_PATTERN = re.compile(
    "all causes|(?<!non-)communicable|infect|covid|pandemic|pertussis|whooping|measles|influenza|"
    "diphtheria|mening|encephalitis|diarrh|cholera|tropical|malaria|dengue|fever|ebola|zika|"
    "nutrition|injur|violence|conflict|execution|forces|heat|drowning|poisoning",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Jump:
    """An anomalous change from the previous year, in one direction."""

    year: int
    factor: float  # value / trend, for the median series that jumps
    series_count: int
    total_series_count: int
    example: SeriesKey

    def __str__(self) -> str:
        counts = f"{self.series_count:,} of {self.total_series_count:,}"
        subject = (
            f"{counts} series (such as {self.example}) jump"
            if self.series_count > 1
            else f"{self.example} jumps"
        )
        size = f"{format_factor(self.factor)} what the trend leads to" if self.factor else "zero"
        return f"In {self.year}, {subject} to {size}.{format_unit_hint(self.factor)}"


def detect_anomalies(data: pd.DataFrame | Panel) -> list[str]:
    """Return a sentence for each anomalous jump in a table or panel, such as a halved last year."""
    panel = data if isinstance(data, Panel) else Panel.from_table(data)
    return [str(jump) for jump in detect_jumps(panel)]


def detect_jumps(panel: Panel) -> list[Jump]:
    """Return the anomalous jumps, earliest first. The reversal of a one-year outlier is omitted."""
    ratios, residuals, thresholds = _compute_residuals(panel.values, _get_event_counts(panel))
    is_valid = np.isfinite(residuals)
    directions = np.where(abs(residuals) > thresholds, np.sign(residuals), 0)
    if not directions.any():
        return []
    is_stable = is_stable_series(panel.keys)
    location_ids = pd.factorize(np.array([key.location for key in panel.keys], object))[0]
    jumps: dict[tuple[int, int], Jump] = {}
    for step in np.flatnonzero(directions.any(axis=0)):
        year, sizes = int(panel.years[step + 1]), abs(residuals[:, step])
        # A fall to zero is as extreme as any, unless the series is noisy enough to reach zero.
        sizes[(ratios[:, step] == 0) & (thresholds[:, step] < SINGLE_LOCATION_JUMP)] = EXTREME_JUMP
        for direction in (-1, 1):
            has_jump = directions[:, step] == direction
            indices = np.flatnonzero(
                _select_anomalous_jumps(has_jump, is_valid[:, step], sizes, is_stable, location_ids)
            )
            if len(indices) and (year - 1, -direction) not in jumps:
                median = indices[np.argsort(sizes[indices])[len(indices) // 2]]
                factor = float(np.exp(residuals[median, step])) if ratios[median, step] else 0.0
                valid_count = int(is_valid[:, step].sum())
                jumps[year, direction] = Jump(
                    year, factor, len(indices), valid_count, panel.keys[median]
                )
    return list(jumps.values())


def format_factor(factor: float) -> str:
    """Format a positive factor as "0.75 times" or "about 1,000 times"."""
    if abs(np.log(factor)) < EXTREME_JUMP:
        return f"{factor:.2g} times"
    return f"about {float(f'{factor:.1g}'):,g} times"


def format_unit_hint(factor: float) -> str:
    """Return a question to append if `factor` is large enough to be a change of unit."""
    return " Has the unit changed?" if factor and abs(np.log(factor)) >= EXTREME_JUMP else ""


def is_stable_series(keys: tuple[SeriesKey, ...]) -> np.ndarray:
    """Return whether each series is of a kind that no epidemic, war or disaster makes jump.

    A Percent is a fraction of all causes, so a shock to any other cause changes it.
    """
    volatile = set(filter(VOLATILE_CAUSE_PATTERN.search, {key.cause for key in keys}))
    return np.array([key.cause not in volatile and key.metric != "Percent" for key in keys])


def _get_event_counts(panel: Panel) -> np.ndarray:
    """Return the values [series, year], with each Rate replaced by its Number if there is one."""
    pair_ids, metrics = panel.get_group_ids("metric"), panel.get_labels("metric")
    number_indices = np.full(len(panel), -1)
    number_indices[pair_ids[metrics == "Number"]] = np.flatnonzero(metrics == "Number")
    has_number = (metrics == "Rate") & (number_indices[pair_ids] >= 0)
    return panel.values[np.where(has_number, number_indices[pair_ids], np.arange(len(panel)))]


def _compute_residuals(
    values: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each value's ratio to the previous one, its log minus the trend, and the threshold.

    All are [series, year from the second]. Across a gap, trend and threshold scale with its length.
    `counts` has the shape of `values`, and sets their Poisson noise.
    """
    columns = np.arange(values.shape[1])
    latest = np.maximum.accumulate(np.where(np.isfinite(values), columns, 0), axis=1)[:, :-1]
    before, after, gap = np.take_along_axis(values, latest, 1), values[:, 1:], columns[1:] - latest
    with np.errstate(divide="ignore", invalid="ignore"):
        # Ratios are meaningless for a series that can change sign.
        has_ratio = (before > 0) & ~(values < 0).any(axis=1, keepdims=True)
        ratios = np.where(has_ratio, after / before, np.nan)
        growth = np.log(np.where(ratios == 0, ZERO_RATIO, ratios)) / gap
        # The Poisson standard deviation of an integer count, in logs.
        before, after = np.take_along_axis(counts, latest, 1), counts[:, 1:]
        smaller = np.where(after > 0, np.minimum(before, after), before)
        poisson_noise = np.where((before == before.round()) & (smaller > 0), smaller**-0.5, 0)
    growth[np.isfinite(growth).sum(axis=1) < MIN_STEP_COUNT] = np.nan
    residuals = growth - _compute_row_quantile(growth, 0.5)
    noise = np.maximum(
        _compute_row_quantile(abs(residuals), RESIDUAL_QUANTILE) * gap, poisson_noise
    )
    return ratios, residuals * gap, np.maximum(RESIDUAL_FACTOR * noise, MIN_JUMP)


def _select_anomalous_jumps(
    has_jump: np.ndarray,
    is_valid: np.ndarray,
    sizes: np.ndarray,
    is_stable: np.ndarray,
    location_ids: np.ndarray,
) -> np.ndarray:
    """Return which of one year's jumps in one direction are anomalous. Each array is [series]."""
    if has_jump.any() and has_jump.sum() >= UNIFORM_FRACTION * is_valid.sum():
        lower, median, upper = np.quantile(sizes[has_jump], [0.25, 0.5, 0.75])
        is_widespread = len(np.unique(location_ids[has_jump])) >= MIN_UNIFORM_LOCATION_COUNT
        if (is_widespread or median >= MAX_SHOCK) and upper - lower <= MAX_UNIFORM_SPREAD * median:
            return has_jump
    has_jump = has_jump & is_stable
    if has_jump.any() and has_jump.sum() >= COMMON_FRACTION * (is_valid & is_stable).sum():
        threshold = SINGLE_LOCATION_JUMP / np.cbrt(len(np.unique(location_ids[has_jump])))
        if np.median(sizes[has_jump]) >= threshold:
            return has_jump
    return has_jump & (sizes >= EXTREME_JUMP)


def _compute_row_quantile(values: np.ndarray, quantile: float) -> np.ndarray:
    """Return [series, 1], ignoring NaN. `np.nanquantile` loops over rows, so it is much slower."""
    ranks = (quantile * (np.isfinite(values).sum(axis=1, keepdims=True) - 1)).astype(int)
    return np.take_along_axis(np.sort(values, axis=1), ranks, 1) if values.size else values
