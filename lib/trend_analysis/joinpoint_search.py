"""Search the observed years for the joinpoints of a continuous piecewise linear fit.

Given the joinpoints so far, the least weighted squared error up to the latest one is a quadratic
in the fitted value there, and appending a segment maps one quadratic to the next. So a candidate
costs a few operations, not a regression.
"""

from typing import NamedTuple, Self

import numpy as np

# The minimum steps from one joinpoint to the next, and from either end. They are the defaults of
# NCI's Joinpoint program: two observations between joinpoints, and two beyond the outer ones.
MIN_SEGMENT_STEPS, MIN_END_STEPS = 3, 2
# The search is exhaustive while candidates x observations stays below MAX_EXTENSIONS, as it does
# for five joinpoints in 50 years. Beyond that it is a beam search.
MAX_EXTENSIONS = 5_000_000
BEAM_WIDTH = 12  # candidates that are kept for each latest joinpoint
ROUNDING_MARGIN = 1e-9  # relative to the sum of squares


class Candidates(NamedTuple):
    """Partial fits. Up to a common term, the error of each is `square` h² - 2 `linear` h +
    `constant`, where h is the fitted value at its latest knot."""

    knots: np.ndarray  # [candidate, knot]: indices of observations, starting with 0
    square: np.ndarray
    linear: np.ndarray
    constant: np.ndarray

    @property
    def min_errors(self) -> np.ndarray:
        return self.constant - self.linear**2 / self.square

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(*(array[indices] for array in self))

    def append_segment(self, ends: np.ndarray, sums: np.ndarray) -> Self:
        """Extend each candidate to its index in `ends`, minimizing over the value at the start."""
        start_start, start_end, end_end, start_y, end_y = sums[:, self.knots[:, -1], ends]
        square, linear = self.square + start_start, self.linear + start_y
        return type(self)(
            np.column_stack([self.knots, ends]),
            end_end - start_end**2 / square,
            end_y - start_end * linear / square,
            self.constant - linear**2 / square,
        )


def search_joinpoints(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, max_count: int
) -> list[np.ndarray]:
    """Return the knots of the best weighted least-squares fit with 0 to `max_count` joinpoints.

    Each item has the indices in `x` of the first observation, each joinpoint and the last.
    """
    y = y - np.interp(x, x[[0, -1]], y[[0, -1]])  # the same fit, with less rounding error
    sums, last_index = _compute_segment_sums(x, y, weight), len(x) - 1
    candidates = Candidates(np.zeros((1, 1), np.int16), weight[:1], weight[:1] * y[:1], np.zeros(1))
    best_knots = [np.array([0, last_index])]
    # With this many observations every fit has room for one more joinpoint, which cannot raise
    # its error. So a candidate whose error so far exceeds the best complete fit's can be dropped.
    can_bound = len(x) >= (2 * MIN_SEGMENT_STEPS - 1) * max_count + 2
    remaining_squares = (weight * y**2).sum() * (1 + ROUNDING_MARGIN) - (weight * y**2).cumsum()
    for count in range(max_count):
        if len(candidates.knots) * len(x) > MAX_EXTENSIONS:
            candidates = _prune_candidates(candidates)
        earliest = candidates.knots[:, -1] + (MIN_SEGMENT_STEPS if count else MIN_END_STEPS)
        indices, ends = np.nonzero(np.arange(len(x) - MIN_END_STEPS) >= earliest[:, None])
        candidates = candidates.take(indices).append_segment(ends.astype(np.int16), sums)
        complete = candidates.append_segment(np.full(len(ends), last_index, np.int16), sums)
        errors = complete.min_errors
        best_knots.append(complete.knots[errors.argmin()].astype(int))
        if can_bound and count < max_count - 1:
            bounds = errors.min() + remaining_squares[ends]
            candidates = candidates.take(np.flatnonzero(candidates.min_errors <= bounds))
    return best_knots


def _compute_segment_sums(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return [5, start, end]: the weighted sums of ss, se, ee, sy and ey over (start, end].

    s and e are an observation's interpolation weights on the fitted values at start and at end.
    """
    distance = np.maximum(x - x[:, None], 0)  # [start, observation]
    after = weight * (distance > 0)
    length = np.where(distance > 0, distance, 1)
    end = (after * distance).cumsum(axis=1) / length
    end_end = (after * distance**2).cumsum(axis=1) / length**2
    end_y = (after * distance * y).cumsum(axis=1) / length
    start_start = after.cumsum(axis=1) - 2 * end + end_end
    start_y = (after * y).cumsum(axis=1) - end_y
    return np.stack([start_start, end - end_end, end_end, start_y, end_y])


def _prune_candidates(candidates: Candidates) -> Candidates:
    """Keep the `BEAM_WIDTH` candidates with the least error for each latest joinpoint."""
    latest = candidates.knots[:, -1]
    order = np.lexsort([candidates.min_errors, latest])
    rank = np.arange(len(order)) - np.searchsorted(latest[order], latest[order])
    return candidates.take(order[rank < BEAM_WIDTH])
