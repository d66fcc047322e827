"""A table's series as burdens: a Number and its Rate are one burden, related by a population."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..data.age_problems import describe_age_problems, describe_unparsed_ages
from ..data.canonical_keys import canonicalize_keys
from ..data.implied_population import ImpliedPopulation
from ..data.panel import Panel, SeriesKey
from ..data.population_forecast import NO_POPULATION, PopulationForecast
from ..data.units import RATE_SCALE
from ..forecasting.request import ForecastRequest


@dataclass(frozen=True, eq=False)
class Burdens:
    """A series without a population, such as a percentage, is both its rate and its count.

    The keys of `rates` and `counts` are canonical and sorted, whatever the table's spelling.
    """

    rates: Panel
    counts: Panel
    has_number: np.ndarray  # [burden]: the table gives its count
    exposure: np.ndarray  # [burden, year]: count / rate, over the history and the forecast
    cell_indices: np.ndarray  # [burden]: its cell in `population`, or -1
    sources: np.ndarray  # [burden]: the name of the source of its future population
    population: PopulationForecast | None
    burden_indices: np.ndarray  # [series]: its burden
    is_number: np.ndarray  # [series]: it is its burden's count, not its rate
    input_keys: tuple[SeriesKey, ...]  # [burden]: its first series' key, as the table spells it
    notes: list[str]

    @classmethod
    def from_request(cls, request: ForecastRequest, related: bool) -> Self:
        """Pair each Number with its Rate. Unless `related`, every series is a burden of its own."""
        history, year_count = request.history, request.history.values.shape[1]
        canonical_keys = canonicalize_keys(history.keys)
        order = np.array(sorted(range(len(history)), key=canonical_keys.__getitem__))
        as_given = history.take(order)
        panel = replace(as_given, keys=tuple(canonical_keys[index] for index in order))
        implied = ImpliedPopulation.from_panel(panel, related)
        is_unpaired = (implied.cell_indices < 0) | implied.is_inconsistent
        pair_ids = np.where(is_unpaired, -1 - np.arange(len(panel)), panel.get_group_ids("metric"))
        burden_indices = pd.factorize(pair_ids)[0]
        first_series = np.unique(burden_indices, return_index=True)[1]
        pairs = [(panel.keys[index], is_unpaired[index]) for index in first_series.tolist()]
        keys, count_keys = (
            tuple(key if keep else SeriesKey(key.measure, metric, *key[2:]) for key, keep in pairs)
            for metric in ("Rate", "Number")
        )

        cell_indices, population = implied.cell_indices[first_series], None
        exposure = np.ones((len(keys), year_count + request.horizon))
        sources = np.full(len(keys), NO_POPULATION, object)
        notes = implied.describe_inconsistencies(as_given) + describe_unparsed_ages(history)
        if len(implied.cells):
            population = PopulationForecast.from_cells(
                implied.cells, request.horizon, request.population, request.is_backtest
            )
            has_cell = cell_indices >= 0
            exposure[has_cell] = population.values[cell_indices[has_cell]] / RATE_SCALE
            sources[has_cell] = population.sources[cell_indices[has_cell]]
            notes += population.notes + describe_age_problems(as_given)

        values = np.full((2, len(keys), year_count), np.nan)
        values[implied.is_number.astype(int), burden_indices] = panel.values
        rates, counts = values
        has_number = np.isfinite(counts).any(axis=1)
        np.copyto(rates, counts / exposure[:, :year_count], where=np.isnan(rates))
        np.copyto(counts, rates * exposure[:, :year_count], where=np.isnan(counts))
        rate_panel = Panel(keys, panel.first_year, rates, np.isfinite(rates))
        return cls(
            rate_panel,
            replace(rate_panel, keys=count_keys, values=counts),
            has_number,
            exposure,
            cell_indices,
            sources,
            population,
            burden_indices[order.argsort()],
            implied.is_number[order.argsort()],
            as_given.take(first_series).keys,
            notes,
        )

    def take(self, indices: np.ndarray) -> Self:
        """Return the burdens at `indices`. The fields indexed by series no longer apply."""
        return replace(
            self,
            rates=self.rates.take(indices),
            counts=self.counts.take(indices),
            has_number=self.has_number[indices],
            exposure=self.exposure[indices],
            cell_indices=self.cell_indices[indices],
            sources=self.sources[indices],
            input_keys=tuple(self.input_keys[index] for index in indices),
        )

    @property
    def future_exposure(self) -> np.ndarray:
        return self.exposure[:, self.rates.values.shape[1] :]

    def format_name(self, index: int) -> str:
        """Return a burden's name for messages: that of its count, if the table gives one."""
        return str(self.input_keys[index])

    def get_population_field(self, name: str) -> np.ndarray:
        """Return the boolean field `name` of `population` by burden; False if it has no cell."""
        has_cell = self.cell_indices >= 0
        if not self.population:
            return has_cell
        return has_cell & getattr(self.population, name)[self.cell_indices]
