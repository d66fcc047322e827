"""The totals that the summary leads with, where the table lacks them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..data.ages import ALL_AGES, is_all_ages, tile_ages
from ..data.countries import GLOBAL, list_gbd_countries
from ..data.table import KEYS
from ..data.totals import compute_totals
from ..formatting import format_list
from .locations import LocationTree
from .ordering import BOTH

VALUE_COLUMNS = [*KEYS, "year", "value"]


@dataclass(frozen=True, eq=False)
class SummaryTotals:
    names: list[str]  # of `compute_totals`: Both, All ages
    groups: dict[str, list[str]]  # the total over all locations, if one is added, and its parts
    history: pd.DataFrame  # the added series, in the table's columns

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Sum the counts of `table` over sexes, ages and disjoint locations, as `--add` does."""
        labels = {key: set(table[key].unique()) for key in ("sex", "age", "location")}
        names = []
        if BOTH not in labels["sex"] and len(labels["sex"]) > 1:
            names.append(BOTH)
        if not any(map(is_all_ages, labels["age"])) and len(tile_ages(labels["age"])) > 1:
            names.append(ALL_AGES)
        tree = LocationTree.from_labels(sorted(labels["location"]))
        parts = tree.find_partition()
        is_world = {tree.locations[label].name for label in parts} == set(list_gbd_countries())
        location = GLOBAL if is_world else f"All {len(parts)} locations"
        groups = {location: parts} if len(parts) > 1 else {}
        if not names and not groups:
            return cls(names, groups, table.iloc[:0])
        extended, _ = compute_totals(table, names, groups)
        is_total = ~extended[list(labels)].isin(labels).all(axis=1)
        return cls(names, groups, extended[is_total])

    @property
    def location(self) -> str:
        """The label of the total over all locations."""
        return next(iter(self.groups), GLOBAL)

    @property
    def keys(self) -> pd.DataFrame:
        return self.history[KEYS].drop_duplicates()

    @property
    def methods(self) -> list[str]:
        """The sentences that say which totals were added."""
        dimensions = [{BOTH: "the sexes", ALL_AGES: "the age groups"}[name] for name in self.names]
        dimensions += [
            f"the {len(parts)} locations ({name})" for name, parts in self.groups.items()
        ]
        return [f"For the summary, we summed the counts of {format_list(dimensions)}."]

    def sum_values(self, forecast: pd.DataFrame) -> pd.DataFrame:
        """Return the key, `year` and `value` of the totals, summed from `forecast`'s values."""
        rows = forecast[VALUE_COLUMNS]
        if len(self.history):
            rows = rows.assign(lower=np.nan, upper=np.nan, source="", release="")
            rows, _ = compute_totals(rows, self.names, self.groups)
        return rows[VALUE_COLUMNS].merge(self.keys)

    def rescale_forecast(self, own_forecast: pd.DataFrame, forecast: pd.DataFrame) -> pd.DataFrame:
        """Return the totals' rows of `own_forecast`, scaled to equal the sums of `forecast`.

        Only a projection that includes the totals gives their intervals, but its parts may differ
        a little from the published `forecast`.
        """
        sums = self.sum_values(forecast).rename(columns={"value": "sum"})
        rows = own_forecast.merge(sums, on=[*KEYS, "year"])
        factor = (rows.pop("sum") / rows["value"].where(rows["value"] != 0)).fillna(1)
        levels = rows.filter(regex=r"^(value|(trend_)?(lower|upper)_\d+)$").mul(factor, axis=0)
        changes = (100 + rows.filter(regex="^change")).mul(factor, axis=0) - 100
        return rows.assign(**levels, **changes)


def append_rows(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return `table` followed by `rows`, with the `attrs` of `table`."""
    if rows.empty:
        return table
    extended = pd.concat([table, rows], ignore_index=True)
    extended.attrs = table.attrs
    return extended
