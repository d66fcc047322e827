"""Draws that are correlated across years and between series, as their errors are.

Each series' error is a weighted sum of factors that it shares with others of its kind. A factor's
draws follow from the seed and its labels alone, so they do not depend on what else is in the table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
from scipy.special import ndtri

from ..data.locations import resolve_locations
from ..data.panel import Panel
from ..data.table import KEYS
from ..data.transforms import saturate_values
from ..models.forecast import QUANTILES, Forecast
from .revision import LastEstimates

# The fraction of an error's variance that series share if they have the same labels in these.
# The trend's factors have equal fractions.
TREND_FACTOR_LABELS = (
    ("cause",),
    ("cause", "region"),
    ("location",),
    *(("cause", "location", dimension) for dimension in ("sex", "measure", "age")),
    ("cause", "location", "age", "sex", "measure", "risk"),
)
TREND_FACTORS = dict.fromkeys(TREND_FACTOR_LABELS, 1 / len(TREND_FACTOR_LABELS))
# Most of a level's error is common to its cause and location. Three factors share the rest equally.
LOCAL_LEVEL_FRACTION = 0.7
LEVEL_FACTORS = {("cause", "location"): LOCAL_LEVEL_FRACTION} | dict.fromkeys(
    [*TREND_FACTOR_LABELS[:2], TREND_FACTOR_LABELS[-1]], (1 - LOCAL_LEVEL_FRACTION) / 3
)
DRAW_COUNT = 400  # for the interval of a total
LEAD_ROTATION = 0.4  # errors at leads a and b have the correlation cos(LEAD_ROTATION log(a / b))
POOL_SIZE = 4093  # the sets of draws that factors select from; prime, so that hashes spread evenly
PERMUTATION_COUNT = 64  # whose square is at least POOL_SIZE
NORMAL_SCORES = ndtri(QUANTILES).astype(np.float32)


@dataclass(frozen=True, eq=False)
class CorrelatedErrors:
    """Standard normal errors, [series, draw]."""

    early: np.ndarray  # of the trend, in the first year
    late: np.ndarray  # the part of later years' that is independent of it
    level: np.ndarray  # of the starting level
    noise_offsets: np.ndarray  # [series]: the pool index of a noisy series' yearly errors, or -1
    pool: np.ndarray

    @classmethod
    def from_history(cls, history: Panel, is_noisy: np.ndarray, count: int, seed: int) -> Self:
        """Draw `count` errors for each series. One that `is_noisy` has independent years."""
        # Each set holds the same evenly spaced quantiles, which stabilizes the bounds of totals.
        normal_quantiles = ndtri((np.arange(count) + 0.5) / count).astype(np.float32)
        # Composing each pair of a few permutations gives many sets at little cost.
        first, second = np.random.default_rng(seed).random((2, PERMUTATION_COUNT, count)).argsort()
        pool = normal_quantiles[first].take(second, axis=1).reshape(-1, count)[:POOL_SIZE]
        codes = _encode_labels(history)

        def combine_factors(name: str, factors: dict[tuple[str, ...], float]) -> np.ndarray:
            errors = np.zeros((len(history), count), np.float32)
            for labels, fraction in factors.items():
                errors += np.float32(fraction**0.5) * pool[_hash_labels(name, labels, codes)]
            # Replace the sums by the quantiles of equal rank, so that each series has all of them.
            np.put_along_axis(errors, errors.argsort(axis=1), normal_quantiles, axis=1)
            return errors

        noise_offsets = np.where(is_noisy, _hash_labels("noise", tuple(codes), codes), -1)
        early, late = (combine_factors(name, TREND_FACTORS) for name in ("early", "late"))
        return cls(early, late, combine_factors("level", LEVEL_FACTORS), noise_offsets, pool)

    def get_trend_errors(self, lead: int) -> np.ndarray:
        angle = np.float32(LEAD_ROTATION * np.log(lead))
        errors = np.cos(angle) * self.early + np.sin(angle) * self.late
        is_noisy = self.noise_offsets >= 0
        errors[is_noisy] = self.pool[(self.noise_offsets[is_noisy] + lead) % POOL_SIZE]
        return errors

    def compute_values(self, errors: np.ndarray, forecast: Forecast) -> np.ndarray:
        """Map `errors` [series, draw] to values, given one year's `forecast` [series]."""
        values = forecast.median[:, None] + interpolate_quantiles(errors, forecast)
        lower_bound = forecast.lower_95[:, None]  # the linear tail must not cross 0
        np.maximum(values, np.where(lower_bound >= 0, lower_bound / 4, -np.inf), out=values)
        is_noisy = self.noise_offsets >= 0
        values[is_noisy] = _sample_gamma(errors[is_noisy], forecast[is_noisy])
        return values


@dataclass(frozen=True, eq=False)
class PathSampler:
    """A path is a draw of the trend and its revision, times a draw of the level.

    Attributes:
        rates: The quantiles [bottom series, lead], given the level.
        level_factors: The factor [bottom series, draw] on the history and the forecast alike.
        ceilings: The upper limit [bottom series] of each rate; infinite if it has none.
    """

    errors: CorrelatedErrors
    rates: Forecast
    level_factors: np.ndarray
    ceilings: np.ndarray

    @classmethod
    def from_trend(
        cls,
        trend: Forecast,
        years: np.ndarray,
        last_estimates: LastEstimates,
        errors: CorrelatedErrors,
        ceilings: np.ndarray,
    ) -> Self:
        """All arguments describe the bottom level. `trend` is [bottom series, year]."""
        widths = last_estimates.level_error[:, 0]
        log_quantiles = Forecast(-widths.lower_95, -widths.lower_80, *widths.quantiles[2:])
        level_factors = np.exp(interpolate_quantiles(errors.level, log_quantiles))
        return cls(errors, last_estimates.add_trend_error(trend, years), level_factors, ceilings)

    def sample_rates(self, lead: int) -> np.ndarray:
        """Return the rates [bottom series, draw] at `lead`, which counts from 1."""
        quantiles = self.rates[:, lead - 1]
        rates = self.errors.compute_values(self.errors.get_trend_errors(lead), quantiles)
        rates *= self.level_factors
        knees = (quantiles.median + self.ceilings) / 2
        rows = np.flatnonzero(rates.max(axis=1) > knees)
        ceilings = self.ceilings[rows, None]
        rates[rows] = np.minimum(
            saturate_values(rates[rows], knees[rows, None], ceilings), ceilings
        )
        return rates


def interpolate_quantiles(errors: np.ndarray, forecast: Forecast) -> np.ndarray:
    """Return the deviations from the median, piecewise linear in `errors` [series, draw]."""
    quantiles = np.array(forecast.quantiles)[..., None]
    # Single precision is ample for a deviation, and twice as fast.
    slopes = (np.diff(quantiles, axis=0) / np.diff(NORMAL_SCORES)[:, None, None]).astype(np.float32)
    # The line through the median's lower segment, plus a hinge at each inner quantile.
    lowest, lower, upper, highest = slopes
    deviations = lower * errors
    for clip, knot, slope_change in (
        (np.minimum, NORMAL_SCORES[1], lowest - lower),
        (np.maximum, NORMAL_SCORES[2], upper - lower),
        (np.maximum, NORMAL_SCORES[3], highest - upper),
    ):
        hinge = clip(errors, knot)
        hinge -= knot
        hinge *= slope_change
        deviations += hinge
    return deviations


def _sample_gamma(errors: np.ndarray, forecast: Forecast) -> np.ndarray:
    """Map `errors` to a gamma distribution, which keeps the expected value of a small count."""
    mean = np.maximum(forecast.median[:, None], 1e-300)
    deviation = (forecast.upper_95 - forecast.lower_95)[:, None] / (2 * NORMAL_SCORES[-1])
    # Wilson and Hilferty: its cube root is close to normal.
    spread = np.minimum(deviation / (3 * mean), 0.7)
    return mean * np.maximum(1 - spread**2 + errors * spread, 0) ** 3


def _encode_labels(history: Panel) -> dict[str, np.ndarray]:
    """Return a checksum [series] of the labels in each dimension that a factor may use."""
    locations = resolve_locations(set(history.get_labels("location").tolist()))

    def encode_dimension(dimension: str, name: Callable[[str], str] = str) -> np.ndarray:
        labels, label_indices = np.unique(history.get_labels(dimension), return_inverse=True)
        return np.array([crc32(name(label).encode()) for label in labels], np.int64)[label_indices]

    codes = {dimension: encode_dimension(dimension) for dimension in KEYS if dimension != "metric"}
    codes["region"] = encode_dimension("location", lambda label: locations[label].region or label)
    codes["location"] = encode_dimension("location", lambda label: locations[label].name)
    return codes


def _hash_labels(name: str, labels: tuple[str, ...], codes: dict[str, np.ndarray]) -> np.ndarray:
    hashes = np.full(len(codes["cause"]), crc32(repr((name, labels)).encode()), np.int64)
    for label in labels:
        hashes = (hashes * 1_000_003 + codes[label]) % (2**31 - 1)
    return hashes % POOL_SIZE
