"""Joinpoint regression as NCI's program does it: a piecewise log-linear trend.

Kim et al., Statistics in Medicine 19:335 (2000); Clegg et al., Statistics in Medicine 28:3670
(2009) for the AAPC; Kim et al., Journal of Applied Statistics 50:1992 (2023) for the weighted BIC.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..data.table import KEYS
from ..errors import InputError
from ..readers import harmonize
from .eapc import compute_eapc
from .joinpoint_search import MIN_SEGMENT_STEPS, search_joinpoints

MAX_JOINPOINTS = 9
STANDARD_ERRORS_PER_INTERVAL = 3.92  # in a 95% interval
YEARS_PER_JOINPOINT = 5  # NCI's rule for how many a series can support
MIN_SQUARED_ERROR = 1e-18  # a mean squared error below this is rounding
SEGMENT_COLUMNS = [
    "start",
    "end",
    "apc",
    "apc_lower",
    "apc_upper",
    "aapc",
    "aapc_lower",
    "aapc_upper",
]


def trends(
    table: pd.DataFrame, max_joinpoints: int = 5, *, joinpoints: int | None = None
) -> pd.DataFrame:
    """Joinpoint regression of every series, with a row per series and segment.

    Columns: the key, the segment's `start`, `end` and `apc`, and the series' `aapc`, `eapc` and
    number of `joinpoints`. Changes are in percent a year, each with a `_lower` and an `_upper`
    95% bound. The weighted BIC chooses the number of joinpoints, unless `joinpoints` fixes it.
    A series with a value of zero or less, or with too few years, has one row of empty changes.
    """
    for name, count in {"max_joinpoints": max_joinpoints, "joinpoints": joinpoints or 0}.items():
        if not isinstance(count, int | np.integer) or not 0 <= count <= MAX_JOINPOINTS:
            raise InputError(
                f"{name} must be an integer from 0 to {MAX_JOINPOINTS}, got {count!r}."
            )
    table = harmonize(table)
    return build_segment_table(table, fit_joinpoints(table, max_joinpoints, joinpoints))


@dataclass(frozen=True, eq=False)
class JoinpointFit:
    """A continuous piecewise linear fit to `log_values`. All arrays but the knots are [year]."""

    years: np.ndarray
    log_values: np.ndarray
    weights: np.ndarray
    knot_indices: np.ndarray  # in `years`: the first year, each joinpoint and the last

    @classmethod
    def fit(cls, rows: np.ndarray, max_count: int, fixed_count: int | None) -> Self | None:
        """Fit `rows` of year, value, lower and upper, sorted by year.

        The fit has `fixed_count` joinpoints, or if that is None, the best number up to `max_count`.
        Returns None if a value is not positive or there are too few years.
        """
        years, values, lower, upper = rows.T
        if len(years) < MIN_SEGMENT_STEPS * ((fixed_count or 0) + 1) or (values <= 0).any():
            return None
        errors = (upper - lower) / STANDARD_ERRORS_PER_INTERVAL / values  # of the logarithms
        weights = errors**-2.0 if (errors > 0).all() else np.ones(len(years))
        log_values, weights = np.log(values), weights / weights.mean()
        max_count = (
            min(max_count, (len(years) - 2) // YEARS_PER_JOINPOINT)
            if fixed_count is None
            else fixed_count
        )
        fits = [
            cls(years, log_values, weights, knots)
            for knots in search_joinpoints(years, log_values, weights, max_count)
        ]
        return min(fits, key=cls.compute_weighted_bic) if fixed_count is None else fits[-1]

    @property
    def joinpoint_count(self) -> int:
        return len(self.knot_indices) - 2

    @property
    def knot_years(self) -> np.ndarray:
        """The first year, the joinpoints and the last year."""
        return self.years[self.knot_indices]

    @cached_property
    def knot_log_values(self) -> np.ndarray:
        """The fitted logarithms at `knot_years`."""
        fractions = [
            np.interp(self.years, self.knot_years, unit_vector)
            for unit_vector in np.eye(len(self.knot_indices))
        ]
        weighted = self.weights * fractions
        return np.linalg.solve(weighted @ np.transpose(fractions), weighted @ self.log_values)

    def compute_weighted_bic(self) -> float:
        """Return the BIC where a joinpoint counts as 2 parameters plus the largest partial R²."""
        residuals = self.log_values - np.interp(self.years, self.knot_years, self.knot_log_values)
        error = max(np.mean(self.weights * residuals**2), MIN_SQUARED_ERROR)
        max_partial_r2 = max(map(self._compute_partial_r2, range(self.joinpoint_count)), default=0)
        parameters = (2 + max_partial_r2) * self.joinpoint_count + 2
        return np.log(error) + parameters * np.log(len(self.years)) / len(self.years)

    def compute_segments(self) -> np.ndarray:
        """Return an array [segment, SEGMENT_COLUMNS], with changes in percent a year.

        As in NCI's program, the slopes' variances come from separate lines through each segment
        without the joinpoint years, with one pooled error variance.
        """
        lengths = np.diff(self.knot_years)
        slopes, fractions = np.diff(self.knot_log_values) / lengths, lengths / lengths.sum()
        edges = [-1, *self.knot_indices[1:-1], len(self.years)]
        segments = [slice(before + 1, after) for before, after in pairwise(edges)]
        degrees_of_freedom = len(self.years) - self.joinpoint_count - 2 * len(segments)
        error = (
            sum(
                (self._compute_residuals(self.log_values, segment) ** 2).sum()
                for segment in segments
            )
            / degrees_of_freedom
        )
        variances = error / np.array(
            [(self._center_values(self.years, segment) ** 2).sum() for segment in segments]
        )
        t_quantile = stdtrit(degrees_of_freedom, 0.975)
        apc = _to_percent_interval(slopes, t_quantile * np.sqrt(variances))
        quantile = ndtri(0.975) if self.joinpoint_count else t_quantile
        aapc = _to_percent_interval(
            fractions @ slopes, quantile * np.sqrt(fractions**2 @ variances)
        )
        starts, ends = self.knot_years[:-1], self.knot_years[1:]
        return np.column_stack(np.broadcast_arrays(starts, ends, *apc, *aapc))

    def _compute_partial_r2(self, joinpoint: int) -> float:
        """Return the fraction of a line's error over two segments that their joinpoint explains."""
        before, knot, after = self.knot_indices[joinpoint : joinpoint + 3]
        segment = slice(before + 1 if joinpoint else 0, after + 1)
        log_values = self._compute_residuals(self.log_values, segment)
        hinge = self._compute_residuals(np.maximum(self.years - self.years[knot], 0), segment)
        return (log_values @ hinge) ** 2 / max(
            (log_values @ log_values) * (hinge @ hinge), MIN_SQUARED_ERROR
        )

    def _center_values(self, values: np.ndarray, segment: slice) -> np.ndarray:
        """Center `values` in `segment` and multiply them by the square root of the weights."""
        weights = self.weights[segment]
        return np.sqrt(weights) * (values[segment] - weights @ values[segment] / weights.sum())

    def _compute_residuals(self, values: np.ndarray, segment: slice) -> np.ndarray:
        """Return the weighted residuals of `values` from one line through `segment`."""
        x, y = self._center_values(self.years, segment), self._center_values(values, segment)
        return y - x * (x @ y) / (x @ x)


def fit_joinpoints(
    table: pd.DataFrame, max_count: int = 5, fixed_count: int | None = None
) -> dict[tuple[str, ...], JoinpointFit | None]:
    """Fit every series of `table` as `JoinpointFit.fit` does, and return the fits by key."""
    table = table.dropna(subset="value").sort_values("year")
    rows = table[["year", "value", "lower", "upper"]].to_numpy(float)
    series_indices = sorted(table.groupby(KEYS).indices.items())
    return {
        key: JoinpointFit.fit(rows[row_indices], max_count, fixed_count)
        for key, row_indices in series_indices
    }


def build_segment_table(
    table: pd.DataFrame, fits: dict[tuple[str, ...], JoinpointFit | None]
) -> pd.DataFrame:
    """Return the table of `trends` from the `fits` to `table`."""
    empty = np.full((1, len(SEGMENT_COLUMNS)), np.nan)
    rows = [
        (*key, *segment, fit.joinpoint_count if fit else None)
        for key, fit in fits.items()
        for segment in (fit.compute_segments() if fit else empty)
    ]
    segments = pd.DataFrame(rows, columns=[*KEYS, *SEGMENT_COLUMNS, "joinpoints"])
    segments = segments.astype(dict.fromkeys(["start", "end", "joinpoints"], "Int64"))
    return segments.join(compute_eapc(table.dropna(subset="value"), KEYS), on=KEYS)


def _to_percent_interval(slope: np.ndarray, margin: np.ndarray) -> np.ndarray:
    return 100 * np.expm1([slope, slope - margin, slope + margin])
