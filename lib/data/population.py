"""Population by location, sex, age and year: the UN's table, or a user's.

population.npz is derived from: United Nations, Department of Economic and Social Affairs,
Population Division (2022). World Population Prospects 2022, Online Edition. Licensed under
CC BY 3.0 IGO. docs/totals.md says what was changed, and how to rebuild it.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
lazy from scipy.ndimage import gaussian_filter

from .ages import LIFETIME, AgeInterval, find_exact_tiling, parse_age_intervals, tile_ages
from .countries import GLOBAL, tokenize_name
from .locations import LocationLevel, parse_location, resolve_locations
from .sexes import BOTH, FEMALE, MALE

UN_POPULATION_PATH = Path(__file__).with_name("population.npz")
# The built-in table stores logarithms as integer multiples of this step, which compress well.
LOG_STEP = 0.002
FIVE_YEAR_AGES = [
    *(AgeInterval(age, age + 5) for age in range(0, 95, 5)),
    AgeInterval(95, math.inf),
]
MAX_AGE = 105  # the assumed end of the open-ended group, for a table that subdivides it
# The UN's sheets are rounded to ROUNDING_UNIT, which is too coarse below MIN_UNSMOOTHED_SIZE.
ROUNDING_UNIT, MIN_UNSMOOTHED_SIZE = 1000, 10_000

type EntryKey = tuple[str, str]  # a location's resolved name, and a sex


class StandardPopulation(NamedTuple):
    intervals: list[AgeInterval]
    weights: np.ndarray  # [interval], summing to 1


_PERCENT = np.array(
    [10.0418, 9.6582, 8.9936, 8.2891, 7.8012, 7.5914, 7.3217, 6.8281, 6.1474, 5.5113, 4.9131,
     4.3459, 3.6822, 2.9851, 2.2653, 1.5976, 1.0973, 0.6045, 0.2467, 0.0785]
)  # fmt: skip
GBD_STANDARD_POPULATION = StandardPopulation(FIVE_YEAR_AGES, _PERCENT / _PERCENT.sum())
"""GBD 2021's world standard population."""


class AgePopulation(NamedTuple):
    """The population of one location and sex."""

    intervals: list[AgeInterval]  # disjoint and youngest first; they may leave ages out
    first_year: int
    values: np.ndarray  # [interval, consecutive year], in persons
    row_indices: np.ndarray | None = None
    """[interval, year]: the row of `PopulationTable.rows`, or -1 for an interpolated value."""

    @property
    def years(self) -> range:
        return range(self.first_year, self.first_year + self.values.shape[1])


@dataclass(frozen=True, eq=False)
class PopulationTable:
    name: str
    last_estimate_year: int | None  # the last year that is not a projection, if that is known
    entries: dict[EntryKey, AgePopulation]
    rows: pd.DataFrame | None = None  # a user's file, for `until` and for error messages

    @classmethod
    def from_frame(cls, rows: pd.DataFrame) -> Self:
        """Build the table from the rows that `read_population` returns."""
        locations = resolve_locations(rows["location"].unique())
        age_ids, ages = pd.factorize(rows["age"])
        columns = age_ids, rows["year"].to_numpy(), rows["value"].to_numpy(float)
        groups = rows.groupby(["location", "sex"], observed=True).indices
        entries = {
            (locations[label].name, sex): entry
            for (label, sex), indices in groups.items()
            if (entry := _build_entry(list(ages), *columns, indices))
        }
        if (rows["value"] % ROUNDING_UNIT == 0).all() and (rows["value"] == 0).any():
            entries = {
                (name, sex): _smooth_rounded_values(entry, entries.get((GLOBAL, sex)))
                for (name, sex), entry in entries.items()
            }
        return cls(" and ".join(rows["source"].unique()), None, entries, rows)

    def until(self, year: int) -> Self:
        """Return a user's table without its rows after `year`, which then affect no value."""
        assert self.rows is not None
        return replace(self.from_frame(self.rows[self.rows["year"] <= year]), name=self.name)

    def find_population(self, location: str, sex: str) -> AgePopulation | None:
        """Return the sum of `find_entries`, or None if their ages or years differ."""
        entries = [self.entries[key] for key in self.find_entries(location, sex)]
        if len(entries) < 2:
            return entries[0] if entries else None
        if len({(*entry.intervals, entry.years) for entry in entries}) != 1:
            return None
        values = np.sum([entry.values for entry in entries], axis=0)
        return entries[0]._replace(values=values)

    def find_entries(self, location: str, sex: str) -> list[EntryKey]:
        """Return the location's own entry, or else both sexes', or else all member countries'."""
        resolved = parse_location(location)
        name = resolved.name
        if (
            resolved.level is LocationLevel.OTHER
            and self._subnational_names
            and name not in self._names
        ):
            name = self._subnational_names.get(_tokenize_unqualified(name), name)
        for sexes in [(sex,), *([(MALE, FEMALE)] if sex == BOTH else [])]:
            if all((name, part) in self.entries for part in sexes):
                return [(name, part) for part in sexes]
        members = [self.find_entries(x, sex) for x in sorted(resolved.countries - {name})]
        return [key for keys in members for key in keys] if all(members) else []

    @cached_property
    def _names(self) -> set[str]:
        return {name for name, _ in self.entries}

    @cached_property
    def _subnational_names(self) -> dict[frozenset[str], str]:
        """The names that may be subnational, by their tokens. A lone Georgia may be the state."""
        names = [x for x in sorted(self._names) if parse_location(x).level is LocationLevel.OTHER]
        names = sorted(self._names) if len(self._names) == 1 else names
        return {_tokenize_unqualified(name): name for name in names}


def compute_age_fractions(interval: AgeInterval) -> np.ndarray:
    """Return the fraction of each of FIVE_YEAR_AGES that lies in `interval`."""
    starts, ends = np.minimum(FIVE_YEAR_AGES, MAX_AGE).T
    overlap = np.minimum(ends, interval.end) - np.maximum(starts, min(interval.start, MAX_AGE - 1))
    return np.maximum(overlap, 0) / (ends - starts)


@cache
def load_un_population() -> PopulationTable:
    """Return the built-in table: both sexes together, by five-year age, for each country."""
    with np.load(UN_POPULATION_PATH) as stored:
        values = np.exp(LOG_STEP * stored["yearly_steps"].cumsum(axis=-1))  # [location, age, year]
        values.setflags(write=False)
        first_year = int(stored["first_year"])
        entries = {
            (name, BOTH): AgePopulation(FIVE_YEAR_AGES, first_year, pyramid)
            for name, pyramid in zip(stored["places"].tolist(), values, strict=True)
        }
        return PopulationTable(str(stored["name"]), int(stored["last_estimate"]), entries)


def _tokenize_unqualified(name: str) -> frozenset[str]:
    """Return the tokens of `name` without a qualifier such as `(US state)`."""
    return tokenize_name(name.partition(" (")[0])


def _build_entry(
    ages: list[str], age_ids: np.ndarray, years: np.ndarray, values: np.ndarray, indices: np.ndarray
) -> AgePopulation | None:
    """Return the finest ages of the rows `indices`, over their common years, interpolated in logs.

    All ages are preferred to finer groups that leave some out.
    """
    indices = indices[years[indices].argsort(kind="stable")]
    intervals = parse_age_intervals(ages[age_id] for age_id in np.unique(age_ids[indices]))
    tiling = find_exact_tiling(intervals, LIFETIME) or tile_ages(intervals)
    by_age = [indices[age_ids[indices] == ages.index(label)] for label in tiling]
    first = max((years[rows[0]] for rows in by_age), default=math.inf)
    last = min((years[rows[-1]] for rows in by_age), default=0)
    if first > last:
        return None
    all_years = np.arange(first, last + 1)
    logs = [np.interp(all_years, years[rows], np.log1p(values[rows])) for rows in by_age]
    row_indices = np.full((len(tiling), len(all_years)), -1, np.int32)
    for by_year, rows in zip(row_indices, by_age, strict=True):
        rows = rows[(first <= years[rows]) & (years[rows] <= last)]
        by_year[years[rows] - first] = rows
    return AgePopulation([intervals[x] for x in tiling], int(first), np.expm1(logs), row_indices)


def _smooth_rounded_values(entry: AgePopulation, world: AgePopulation | None) -> AgePopulation:
    """Replace small age groups by a smooth fraction of the world's that rounds to the same."""
    rounded = entry.values.round()
    shape = np.ones_like(rounded)
    if world and (world.intervals, world.years) == (entry.intervals, entry.years):
        shape = np.maximum(world.values, 1)
    margin = np.where(rounded < MIN_UNSMOOTHED_SIZE, ROUNDING_UNIT / 2, 0)
    lower, upper = np.maximum(rounded - margin, 0.01), rounded + margin
    # An age group that rounds to 0 starts from the fraction of the next younger one.
    values = np.maximum(rounded, 0.15 * ROUNDING_UNIT)
    for age in range(1, len(values)):
        inherited = np.minimum(values[age - 1] * shape[age] / shape[age - 1], 0.4 * ROUNDING_UNIT)
        values[age] = np.where(rounded[age] > 0, rounded[age], inherited)
    for _ in range(10):
        log_fractions = gaussian_filter(np.log(values / shape), sigma=(0.3, 2), mode="nearest")
        values = np.clip(shape * np.exp(log_fractions), lower, upper)
    return entry._replace(values=values)
