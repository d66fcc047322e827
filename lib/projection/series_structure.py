"""How every series of a table follows from the rates of the bottom level."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from ..data.age_standardization import fit_standard_weights, get_standard_weights
from ..data.ages import AGE_STANDARDIZED, tile_ages
from ..data.hierarchy import TOLERANCE, Hierarchy
from ..data.labels import ALL_CAUSES
from ..data.panel import Panel
from ..data.population_forecast import NO_POPULATION
from ..data.transforms import compute_row_median
from ..forecasting.request import ForecastRequest
from .rates_and_counts import Burdens

# A standardized rate is derived if its age groups reproduce it within this error in every year.
MAX_STANDARDIZATION_ERROR = 0.2


@dataclass(frozen=True, eq=False)
class SeriesStructure:
    burdens: Burdens
    derived: DerivedSeries
    additive_indices: np.ndarray  # the burdens that are not derived
    hierarchy: Hierarchy  # over those burdens

    @classmethod
    def from_request(cls, request: ForecastRequest, related: bool = True) -> Self:
        """Unless `related`, every series is at the bottom level and has no population."""
        burdens = Burdens.from_request(request, related)
        indices = np.arange(len(burdens.rates))
        if not related:
            derived = DerivedSeries.create_empty(burdens)
            return cls(burdens, derived, indices, Hierarchy.from_unrelated(burdens.rates))
        derived = DerivedSeries.from_burdens(burdens)
        indices = np.setdiff1d(indices, derived.row_indices)
        additive = burdens.take(indices)
        hierarchy = Hierarchy.from_counts(
            additive.counts,
            is_additive=additive.has_number | additive.get_population_field("is_known"),
            is_approximate=~additive.has_number & ~additive.get_population_field("is_implied"),
        )
        # A total without a population of its own rests on that of its parts.
        bottom_sources = additive.sources[hierarchy.bottom_indices]
        for source in sorted(set(bottom_sources) - {NO_POPULATION}):
            has_part = hierarchy.summing_matrix @ (bottom_sources == source) > 0
            burdens.sources[indices[has_part & (additive.sources == NO_POPULATION)]] = source
        return cls(burdens, derived, indices, hierarchy)

    @property
    def bottom_indices(self) -> np.ndarray:
        """[bottom series]: burden indices."""
        return self.additive_indices[self.hierarchy.bottom_indices]

    @property
    def is_constrained(self) -> np.ndarray:
        """[burden]: whether it depends on the forecasts of other burdens."""
        is_constrained = np.ones(len(self.burdens.rates), bool)
        is_constrained[self.additive_indices] = self.hierarchy.is_constrained
        return is_constrained

    def aggregate_rates(self, bottom_rates: np.ndarray, lead: int) -> np.ndarray:
        """Map the rates of one `lead` (from 1) from [bottom series, case] to [burden, case]."""
        exposure = self.burdens.future_exposure[:, [lead - 1]]
        rates = np.zeros((len(exposure), bottom_rates.shape[1]))
        counts = self.hierarchy.aggregate_bottom(bottom_rates * exposure[self.bottom_indices])
        rates[self.additive_indices] = counts / exposure[self.additive_indices]
        self.derived.fill_rates(rates)
        return rates

    def aggregate_medians(self, bottom_rates: np.ndarray) -> np.ndarray:
        """Map rates from [bottom series, lead] to [burden, lead]."""
        by_lead = enumerate(bottom_rates.T, 1)
        return np.hstack([self.aggregate_rates(rates[:, None], lead) for lead, rates in by_lead])

    def to_series(self, rates: np.ndarray) -> np.ndarray:
        """Map `rates` [burden, lead, ...] to [series, lead, ...], each in its own metric."""
        burdens = self.burdens
        exposure = burdens.future_exposure[burdens.burden_indices]
        scale = np.where(burdens.is_number[:, None], exposure, 1)
        return (rates[burdens.burden_indices].T * scale.T).T


@dataclass(frozen=True, eq=False)
class DerivedSeries:
    """Series that follow from others without being their sum: standardized rates and percents."""

    standardized_indices: np.ndarray  # burden indices
    weights: sparse.csr_array  # [standardized rate, burden]
    percent_indices: np.ndarray  # [3, percent]: itself, its numerator and its denominator

    @classmethod
    def from_burdens(cls, burdens: Burdens) -> Self:
        return cls(*_find_standardized_rates(burdens.rates), _find_percentages(burdens.rates))

    @classmethod
    def create_empty(cls, burdens: Burdens) -> Self:
        weights = sparse.csr_array((0, len(burdens.rates)))
        return cls(np.empty(0, int), weights, np.empty((3, 0), int))

    @property
    def row_indices(self) -> np.ndarray:
        return np.concatenate([self.standardized_indices, self.percent_indices[0]])

    def fill_rates(self, rates: np.ndarray) -> None:
        """Compute the derived rows of `rates` [burden, case] from the others, in place."""
        rates[self.standardized_indices] = self.weights @ rates
        numerators, denominators = rates[self.percent_indices[1:]]
        rates[self.percent_indices[0]] = numerators / np.where(denominators, denominators, np.inf)


def _find_standardized_rates(rates: Panel) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the standardized rates that their age groups reproduce, and the weights that do."""
    by_group: dict[int, dict[str, int]] = {}  # the burden index of each age label
    for index, (group, key) in enumerate(zip(rates.get_group_ids("age"), rates.keys, strict=True)):
        if key.metric == "Rate":
            by_group.setdefault(group, {})[key.age] = index
    by_ages: dict[tuple[str, ...], list[dict[str, int]]] = {}
    for indices in by_group.values():
        if AGE_STANDARDIZED in indices:
            by_ages.setdefault(tuple(indices), []).append(indices)

    derived, matrices = [np.empty(0, int)], [sparse.csr_array((0, len(rates)))]
    for labels, groups in by_ages.items():
        ages = tile_ages(labels)
        if len(ages) < 3:
            continue
        totals = np.array([indices[AGE_STANDARDIZED] for indices in groups])
        parts = np.array([[indices[age] for age in ages] for indices in groups])
        standardized = np.where(rates.values[totals] > 0, rates.values[totals], np.nan)
        relative = rates.values[parts].swapaxes(1, 2) / standardized[..., None]
        weights = get_standard_weights(ages)
        fitted = fit_standard_weights(relative[np.isfinite(relative).all(axis=2)], weights)
        weights = weights if fitted is None else fitted
        ratios = relative @ weights
        is_derived = ~(abs(ratios - 1) > MAX_STANDARDIZATION_ERROR).any(axis=1)
        last = compute_row_median(ratios[:, -3:])
        entries = (weights / np.where(abs(last - 1) > TOLERANCE / 10, last, 1)[:, None])[is_derived]
        coordinates = np.arange(len(entries)).repeat(len(ages)), parts[is_derived].ravel()
        derived.append(totals[is_derived])
        matrices.append(
            sparse.csr_array((entries.ravel(), coordinates), (len(entries), len(rates)))
        )
    return np.concatenate(derived), sparse.vstack(matrices, "csr")


def _find_percentages(rates: Panel) -> np.ndarray:
    """A Percent's denominator is all causes, or for a risk, the total of its cause."""
    indices = {key: index for index, key in enumerate(rates.keys)}
    triples = []
    for index, key in enumerate(rates.keys):
        if key.metric == "Percent":
            part = key._replace(metric="Rate")
            total = (
                part._replace(cause=ALL_CAUSES)
                if key.risk == "Total"
                else part._replace(risk="Total")
            )
            if part in indices and total in indices:
                triples.append((index, indices[part], indices[total]))
    candidates = np.array(triples, int).reshape(-1, 3).T
    fraction, numerator, denominator = rates.values[candidates]
    is_violated = abs(fraction * denominator - numerator) > 4 * TOLERANCE * abs(numerator)
    return candidates[:, ~is_violated.any(axis=1)]
