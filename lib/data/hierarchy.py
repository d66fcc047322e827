"""The hierarchy of a panel: which series are sums of which, as a summing matrix.

A bottom-level series is no sum of others. Only those are forecast, and every total is aggregated
from them, so a country's forecast does not depend on whether the table includes the world's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from .candidate_aggregations import (
    MAX_SAMPLE_COUNT,
    find_candidates,
    find_candidates_by_value,
    needs_search_by_value,
)
from .panel import Panel
from .transforms import compute_row_mean, saturate_values

DEMOGRAPHIC_DIMENSIONS = ("location", "sex", "age")
# A total with several sets of parts is summed along the first of these dimensions that has one.
DIMENSIONS = ("measure", "cause", "risk", *DEMOGRAPHIC_DIMENSIONS)
# Parts add up if their sum is within this relative error of the total, plus rounding, in all years.
TOLERANCE = 0.005
# The same for counts that were derived from rates with a population other than the source's.
APPROXIMATE_TOLERANCE = 0.25
MIN_RETAINED_GAP = 5e-4  # a larger relative gap in the last year is retained in the forecast
MAX_ITERATIONS = 100


class Relations(NamedTuple):
    """Several totals, each with its parts along one dimension."""

    dimension: str
    totals: np.ndarray  # [total]: series indices
    parts: sparse.csr_array  # [total, series]: 1 for each part
    adds_up: np.ndarray  # [total]: if False, the sum of the parts is only bounded by the total
    is_exact: np.ndarray  # [total]: adds up within TOLERANCE
    fractions: np.ndarray  # [total]: parts / total; the last year's if `adds_up`, else the maximum

    def get_scaled_parts(self, mask: np.ndarray) -> sparse.csr_array:
        """Return the rows of `parts` in `mask`, scaled so that they sum to their totals."""
        return sparse.diags_array(1 / self.fractions[mask]) @ self.parts[mask]


class Constraints(NamedTuple):
    """The two sides of linear constraints on the bottom level, each [constraint, bottom series]."""

    parts: sparse.csr_array
    totals: sparse.csr_array


@dataclass(frozen=True, eq=False)
class Hierarchy:
    bottom_indices: np.ndarray  # [bottom series]: series indices
    summing_matrix: sparse.csr_array  # [series, bottom series]
    equalities: Constraints  # parts = total, for a total with a second set of parts
    inequalities: Constraints  # parts <= total, for an incomplete set of parts
    knees: np.ndarray  # [inequality]: the fraction of the total above which the parts saturate
    relations: list[Relations]

    @classmethod
    def from_counts(
        cls, counts: Panel, is_additive: np.ndarray, is_approximate: np.ndarray
    ) -> Self:
        """Return the hierarchy of the candidate aggregations that the history confirms.

        Any series may add up over measures, causes and risks. `is_additive` [series] marks those
        that may over DEMOGRAPHIC_DIMENSIONS too, and `is_approximate` those that may only within
        APPROXIMATE_TOLERANCE.
        """
        relations = [
            relation
            for dimension in DIMENSIONS
            for relation in _find_relations(counts, dimension, is_additive, is_approximate)
        ]
        return cls.from_relations(relations, counts)

    @classmethod
    def from_unrelated(cls, counts: Panel) -> Self:
        """Return the hierarchy in which every series is at the bottom level."""
        return cls.from_relations([], counts)

    @classmethod
    def from_relations(cls, relations: list[Relations], counts: Panel) -> Self:
        bottom_indices, matrix = _build_summing_matrix(relations, counts)

        def build_constraints(
            parts: list[sparse.csr_array], totals: list[np.ndarray]
        ) -> Constraints:
            stacked = sparse.vstack([sparse.csr_array((0, len(counts))), *parts], "csr")
            return Constraints(
                stacked @ matrix, matrix[np.concatenate([np.empty(0, int), *totals])]
            )

        parts, totals = build_constraints(
            [relation.get_scaled_parts(relation.is_exact) for relation in relations],
            [relation.totals[relation.is_exact] for relation in relations],
        )
        # An equality whose two sides have the same bottom series holds by construction.
        parts, totals = _drop_shared_entries(parts, totals), _drop_shared_entries(totals, parts)
        is_active = (np.diff(parts.indptr) > 0) & (np.diff(totals.indptr) > 0)
        equalities = Constraints(parts[is_active], totals[is_active])

        parts, totals = build_constraints(
            [relation.parts[~relation.adds_up] for relation in relations],
            [relation.totals[~relation.adds_up] for relation in relations],
        )
        is_active = np.diff(_drop_shared_entries(parts, totals).indptr) > 0
        inequalities = Constraints(parts[is_active], totals[is_active])
        fractions = np.concatenate([np.empty(0), *(r.fractions[~r.adds_up] for r in relations)])
        knees = (1 + fractions[is_active]) / 2
        return cls(bottom_indices, matrix, equalities, inequalities, knees, relations)

    def aggregate_bottom(self, values: np.ndarray) -> np.ndarray:
        """Map `values` [bottom series, case] to [series, case], after enforcing the constraints."""
        return self.summing_matrix @ self._enforce_equalities(self._enforce_inequalities(values))

    @property
    def is_constrained(self) -> np.ndarray:
        """[series]: whether it is a total, or a part in a constraint."""
        is_constrained = np.ones(self.summing_matrix.shape[0], bool)
        uses = self.equalities.parts.sum(axis=0) + self.inequalities.parts.sum(axis=0)
        is_constrained[self.bottom_indices] = uses > 0
        return is_constrained

    def _enforce_inequalities(self, values: np.ndarray) -> np.ndarray:
        """Scale each bottom series by the smallest factor that any of its inequalities needs."""
        if not len(self.knees):
            return values
        parts, totals = (side @ values for side in self.inequalities)
        saturated = saturate_values(parts, self.knees[:, None] * totals, totals)
        factors = _compute_scale_factors(saturated, parts)
        by_series = self.inequalities.parts.tocsc()
        indices = np.flatnonzero(np.diff(by_series.indptr))
        values = values.copy()
        values[indices] *= np.minimum.reduceat(
            factors[by_series.indices], by_series.indptr[indices]
        )
        return values

    def _enforce_equalities(self, values: np.ndarray) -> np.ndarray:
        """Rake the parts to their totals."""
        parts, totals = self.equalities
        if not parts.shape[0]:
            return values
        weights = sparse.csr_array((parts > 0).T, dtype=float)
        weights = sparse.diags_array(1 / np.maximum(weights.sum(axis=1), 1)) @ weights
        for _ in range(MAX_ITERATIONS):
            gaps = np.log(_compute_scale_factors(totals @ values, parts @ values))
            values = values * np.exp(weights @ gaps)
            if abs(gaps).max() < 1e-6:
                break
        return values


def build_aggregation_matrix(part_indices: np.ndarray, series_count: int) -> sparse.csr_array:
    """Return [total, series], with 1 for each of `part_indices` [total, part] that is not -1."""
    total, part = np.nonzero(part_indices >= 0)
    entries = np.ones(len(total)), (total, part_indices[total, part])
    return sparse.csr_array(entries, shape=(len(part_indices), series_count))


def _build_summing_matrix(
    relations: Sequence[Relations], counts: Panel
) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the bottom level's series indices, and the matrix [series, bottom series]."""
    # A constant total, such as the 100% of all causes, stays at the bottom and bounds its parts.
    last_values = counts.values[:, -1:]
    is_constant = (counts.values == last_values).all(axis=1) & (last_values[:, 0] != 0)
    is_total = np.zeros(len(counts), bool)
    children = sparse.csr_array((len(counts), len(counts)))  # [total, part]
    for relation in relations:
        is_new = relation.adds_up & ~is_total[relation.totals] & ~is_constant[relation.totals]
        is_total[relation.totals[is_new]] = True
        selector = build_aggregation_matrix(relation.totals[is_new, None], len(counts))
        children += selector.T @ relation.get_scaled_parts(is_new)
    bottom_indices = np.flatnonzero(~is_total)
    matrix = level = build_aggregation_matrix(bottom_indices[:, None], len(counts)).T.tocsr()
    while (level := children @ level).nnz:
        matrix = matrix + level
    return bottom_indices, matrix


def _find_relations(
    counts: Panel, dimension: str, is_additive: np.ndarray, is_approximate: np.ndarray
) -> Iterator[Relations]:
    """Yield the candidate aggregations along `dimension`, where the history confirms them."""
    indices = np.flatnonzero(is_additive | (dimension not in DEMOGRAPHIC_DIMENSIONS))
    labels, label_ids = np.unique(counts.get_labels(dimension)[indices], return_inverse=True)
    if len(labels) < 2:
        return
    group_ids = np.unique(counts.get_group_ids(dimension)[indices], return_inverse=True)[1]
    grid = np.full((len(labels), group_ids.max() + 1), -1)  # [label, group]: series index
    grid[label_ids, group_ids] = indices

    # Merged downloads can have different age groups, so each set of them is tiled separately.
    masks = np.unique(grid.T >= 0, axis=0) if dimension == "age" else [slice(None)]
    candidates = [x for mask in masks for x in find_candidates(dimension, labels[mask].tolist())]
    if needs_search_by_value(dimension, labels.tolist()):
        sample = grid[:, :: 1 + grid.shape[1] // MAX_SAMPLE_COUNT]
        values = np.where(sample[..., None] >= 0, counts.values[sample], np.nan)
        candidates += find_candidates_by_value(labels.tolist(), values.reshape(len(labels), -1))

    grid_rows = dict(zip(labels.tolist(), grid, strict=True))
    is_approximate = is_approximate & (dimension in ("sex", "age"))
    for total, parts in dict.fromkeys(candidates):
        if total in grid_rows and (rows := [grid_rows[x] for x in parts if x in grid_rows]):
            part_indices = np.transpose(rows)
            is_present = (grid_rows[total] >= 0) & (part_indices >= 0).any(axis=1)
            totals = grid_rows[total][is_present]
            matrix = build_aggregation_matrix(part_indices[is_present], len(counts))
            yield _confirm_relations(counts, dimension, totals, matrix, is_approximate[totals])


def _confirm_relations(
    counts: Panel,
    dimension: str,
    totals: np.ndarray,
    parts: sparse.csr_array,
    is_approximate: np.ndarray,
) -> Relations:
    """Keep the `totals` that their `parts` [total, series] add up to, or never exceed."""
    total, summed = counts.values[totals], parts @ counts.values
    is_known = np.isfinite(total + summed)
    rounding = np.where((np.nan_to_num(total) % 1 == 0).all(axis=1), 0.5, 0)
    rounding *= 1 + parts.sum(axis=1) ** 0.5
    gaps = np.where(is_known, abs(summed - total) - rounding[:, None], 0)
    sizes = abs(np.nan_to_num(total))
    # Rounding explains one year's gap, but not a gap of the same sign in every year.
    is_unbiased = abs(compute_row_mean(summed - total)) <= 10 * TOLERANCE * compute_row_mean(sizes)
    is_exact = (gaps <= TOLERANCE * sizes).all(axis=1) & is_unbiased
    adds_up = is_exact | is_approximate & (gaps <= APPROXIMATE_TOLERANCE * sizes).all(axis=1)

    fractions = np.where(is_known, _compute_scale_factors(summed, total), np.nan)
    last = fractions[np.arange(len(totals)), -1 - is_known[:, ::-1].argmax(axis=1)]
    is_negligible = abs(last - 1) < MIN_RETAINED_GAP + rounding / (sizes.max(axis=1) + 1e-9)
    last = np.where(is_negligible, 1, last)
    last = np.where(is_exact, np.clip(last, 1 - TOLERANCE, 1 + TOLERANCE), last)
    is_bounded = ~((summed > total) | (summed < 0)).any(axis=1)
    highest = np.fmax.reduce(np.where(summed > 0, fractions, 0), axis=1)
    keep = is_known.any(axis=1) & (adds_up | is_bounded)
    fractions = np.where(adds_up, last, highest)[keep]
    return Relations(dimension, totals[keep], parts[keep], adds_up[keep], is_exact[keep], fractions)


def _compute_scale_factors(targets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return `targets / values`, and 1 where no positive factor maps one to the other."""
    return np.divide(targets, values, out=np.ones_like(targets), where=(targets > 0) & (values > 0))


def _drop_shared_entries(matrix: sparse.csr_array, other: sparse.csr_array) -> sparse.csr_array:
    """Return `matrix` without the entries that are positive in `other`."""
    remainder = matrix - matrix.multiply(other > 0)
    remainder.eliminate_zeros()
    return remainder
