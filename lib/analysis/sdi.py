"""A table's locations with their Socio-demographic Index (SDI), population and SDI quintile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..data.ages import LIFETIME, AgeInterval, format_age_interval, parse_age_group
from ..data.implied_population import CELL_COLUMNS, POPULATION, compute_implied_population
from ..data.locations import LocationLevel, resolve_locations
from ..data.population import compute_age_fractions, load_un_population
from ..data.table import KEYS
from ..data.units import RATE_SCALE, is_count
from ..errors import InputError
from ..formatting import format_list, format_year_range
from ..readers.sdi_files import UNDATED

GROUP_KEYS = [key for key in KEYS if key != "location"]
QUINTILES = ["Low SDI", "Low-middle SDI", "Middle SDI", "High-middle SDI", "High SDI"]
MIN_LOCATIONS = 3  # a line through fewer leaves no residual for its bounds
MIN_CUTOFF_POPULATION = 1_000_000  # smaller countries do not count towards the quintiles' cutoffs


@dataclass(frozen=True, eq=False)
class SdiRanking:
    """The locations of a table that are compared: its countries, or else its subnational units."""

    values: pd.DataFrame  # [the table's location label, the table's year]: SDI
    cutoffs: np.ndarray  # [4]: the least SDI of each quintile but the first, in the last year
    notes: Sequence[str]

    @classmethod
    def from_tables(cls, table: pd.DataFrame, sdi: pd.DataFrame) -> Self:
        """Match the harmonized `table` with `sdi`, as `read_sdi` returns it."""
        years = np.sort(table["year"].unique())
        sdi_locations = resolve_locations(sdi["location"].unique())
        names = sdi["location"].map({label: x.name for label, x in sdi_locations.items()})
        by_name = sdi.groupby([names, "year"])["sdi"].first().unstack()
        all_years = by_name.columns.union(years)
        by_name = by_name.reindex(columns=all_years).interpolate("index", axis=1).bfill(axis=1)
        locations = resolve_locations(table["location"].unique())
        for level in (LocationLevel.COUNTRY, LocationLevel.OTHER):
            units = {label: x.name for label, x in locations.items() if x.level is level}
            matched = {label: name for label, name in units.items() if name in by_name.index}
            if len(matched) >= MIN_LOCATIONS:
                break
        else:
            raise InputError(
                f"A comparison by SDI needs at least {MIN_LOCATIONS} countries, or subnational "
                f"locations, that are in the SDI table; the data has {format_list(locations)}. "
                "Download countries, and do not filter them out with --where."
            )
        notes = []
        if unmatched := sorted(units.keys() - matched.keys()):
            notes.append(f"Left out for lack of an SDI: {format_list(unmatched)}.")
        missing_years = np.setdiff1d(years, sdi["year"])
        if len(missing_years) and sdi["year"].max() != UNDATED:
            notes.append(
                f"The SDI table lacks years in {format_year_range(missing_years)}. They are "
                "interpolated, or take the nearest year's SDI."
            )
        values = by_name.loc[list(matched.values()), years].set_axis(list(matched))
        reference = values[years[-1]]
        if level is LocationLevel.COUNTRY:
            large = [
                name
                for name in {x.name for x in sdi_locations.values() if x.level is level}
                if _get_un_population(name, LIFETIME, years[-1:])[0] >= MIN_CUTOFF_POPULATION
            ]
            reference = by_name.loc[large, years[-1]] if len(large) >= len(QUINTILES) else reference
        return cls(values, np.quantile(reference, [0.2, 0.4, 0.6, 0.8]), notes)

    @property
    def quintiles(self) -> pd.Series:
        """Each location's index in `QUINTILES`, by its SDI in the table's last year."""
        last = self.values.iloc[:, -1]
        return pd.Series(np.searchsorted(self.cutoffs, last, side="right"), last.index)

    def select_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the key, `year` and `value` of the ranked locations' rows."""
        return table.loc[table["location"].isin(self.values.index), [*KEYS, "year", "value"]]


def build_weighted_rates(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rates in `rows` (key, `year`, `value`) with a `population`, NaN if unknown.

    A count without a rate gives one if `rows` imply its population. The population of a rate is
    the one that `rows` imply, or else the UN's. An age-standardized rate has that of its age range.
    """
    implied = compute_implied_population(rows).rename(columns={"value": "population"})
    rates = rows[rows["metric"] == "Rate"]
    measures = [m for m in rows["measure"].unique() if is_count(m, "Number") and m != POPULATION]
    counts = rows[(rows["metric"] == "Number") & rows["measure"].isin(measures)]
    derived = counts.assign(metric="Rate").merge(implied, on=CELL_COLUMNS)
    derived = derived.merge(rates[KEYS].drop_duplicates(), how="left_anti", on=KEYS)
    derived["value"] *= RATE_SCALE / derived.pop("population")
    rates = pd.concat([rates, derived], ignore_index=True)

    def label_ages(ages: pd.Series) -> pd.Series:
        intervals = {age: parse_age_group(age).interval or LIFETIME for age in ages.unique()}
        return ages.map({age: format_age_interval(x) for age, x in intervals.items()}).astype("str")

    implied = implied.assign(age=label_ages(implied["age"])).drop_duplicates(CELL_COLUMNS)
    cells = rates[CELL_COLUMNS].assign(age=label_ages(rates["age"]))
    population = cells.merge(implied, how="left", on=CELL_COLUMNS)["population"].to_numpy(copy=True)
    for (location, sex, age), group in cells[np.isnan(population)].groupby(CELL_COLUMNS[:-1]):
        interval, years = parse_age_group(age).interval or LIFETIME, group["year"].to_numpy()
        fraction = 0.5 if sex in ("Male", "Female") else 1  # the built-in table has no sexes
        population[group.index] = fraction * _get_un_population(location, interval, years)
    return rates.assign(population=population)


def _get_un_population(location: str, ages: AgeInterval, years: np.ndarray) -> np.ndarray:
    if (population := load_un_population().find_population(location, "Both")) is None:
        return np.full(len(years), np.nan)
    return np.interp(years, population.years, compute_age_fractions(ages) @ population.values)
