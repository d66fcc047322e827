"""The output of every model: five quantiles and optional draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

QUANTILES = np.array([0.025, 0.1, 0.5, 0.9, 0.975])
MEDIAN_INDEX = 2  # in QUANTILES
NORMAL_80_TO_95_RATIO = 0.654  # of a normal distribution's interval widths


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each quantile is [series, year]. A backtest has a leading axis of origins."""

    lower_95: np.ndarray
    lower_80: np.ndarray
    median: np.ndarray
    upper_80: np.ndarray
    upper_95: np.ndarray
    draws: np.ndarray | None = None  # [series, year, draw]

    @classmethod
    def from_quantiles(cls, quantiles: np.ndarray, draws: np.ndarray | None = None) -> Self:
        """Build a forecast from `quantiles` [..., len(QUANTILES)]."""
        lower_95, lower_80, median, upper_80, upper_95 = np.moveaxis(quantiles, -1, 0)
        return cls(lower_95, lower_80, median, upper_80, upper_95, draws)

    @classmethod
    def combine(cls, function: Callable[[Any], np.ndarray], forecasts: Sequence[Forecast]) -> Self:
        """Apply `function`, such as `np.stack`, to the arrays of `forecasts`, per quantile."""
        arrays = zip(*(forecast.quantiles for forecast in forecasts), strict=True)
        return cls(*map(function, arrays))

    @classmethod
    def from_weighted_mean(cls, forecasts: Sequence[Forecast], weights: np.ndarray) -> Self:
        return cls.combine(lambda arrays: np.tensordot(weights, arrays, 1), forecasts)

    @property
    def quantiles(self) -> tuple[np.ndarray, ...]:
        return self.lower_95, self.lower_80, self.median, self.upper_80, self.upper_95

    @property
    def bands(self) -> dict[str, np.ndarray]:
        """The quantiles by output column name."""
        return {
            "value": self.median,
            "lower_80": self.lower_80,
            "upper_80": self.upper_80,
            "lower_95": self.lower_95,
            "upper_95": self.upper_95,
        }

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Apply a monotonic `function` to each quantile. The draws are dropped."""
        return type(self)(*map(function, self.quantiles))

    def replace_median(self, median: np.ndarray) -> Self:
        """Return a copy with `median`, clipping the bounds so that the quantiles stay ordered."""
        lower = np.minimum(self.lower_80, median)
        upper = np.maximum(self.upper_80, median)
        return type(self)(
            np.minimum(self.lower_95, lower), lower, median, upper, np.maximum(self.upper_95, upper)
        )

    def widen_intervals(self, half_width: Forecast) -> Self:
        """Add an independent error in quadrature; `half_width` is its size per bound in logs."""
        median = self.median

        def widen_bound(bound: np.ndarray, width: np.ndarray, side: int) -> np.ndarray:
            width = np.broadcast_to(width, bound.shape)
            with np.errstate(all="ignore"):
                widened = median * np.exp(side * np.sqrt(np.log(bound / median) ** 2 + width**2))
            # A bound at or across 0 has no logarithm.
            if (is_linear := (bound <= 0) | (median <= 0)).any():
                start, center = bound[is_linear], median[is_linear]
                added = center * np.expm1(side * width[is_linear])
                linear = center + side * np.hypot(start - center, added)
                widened[is_linear] = np.where(start == 0, np.maximum(linear, 0), linear)
            return np.where(width == 0, bound, widened)

        lower_95 = widen_bound(self.lower_95, half_width.lower_95, -1)
        lower_80 = widen_bound(self.lower_80, half_width.lower_80, -1)
        upper_80 = widen_bound(self.upper_80, half_width.upper_80, 1)
        upper_95 = widen_bound(self.upper_95, half_width.upper_95, 1)
        return type(self)(lower_95, lower_80, median, upper_80, upper_95).replace_median(median)

    def add_normal_error(self, down: np.ndarray, up: np.ndarray) -> Self:
        """Widen the intervals by an error whose 95% half-widths, in logs, are `down` and `up`."""
        ratio = NORMAL_80_TO_95_RATIO
        return self.widen_intervals(Forecast(down, ratio * down, 0 * up, ratio * up, up))

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda quantile: quantile[index])

    def __setitem__(self, index: Any, other: Forecast) -> None:
        for target, source in zip(self.quantiles, other.quantiles, strict=True):
            target[index] = source
