"""The report's results by SDI: the burden of each quintile, and the indices of inequality."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ..data.table import KEYS
from ..data.units import is_count
from .inequality import compute_indices, describe_unweighted_locations, rank_rates
from .sdi import GROUP_KEYS, QUINTILES, SdiRanking, build_weighted_rates


@dataclass(frozen=True, eq=False)
class SdiBurden:
    ranking: SdiRanking
    quintiles: pd.DataFrame  # the key (`location` is the quintile), year, value, is_projected, ...
    ranked_rates: pd.DataFrame  # as `rank_rates` returns them
    inequality: pd.DataFrame  # as `compute_inequality` returns it; empty without rates
    notes: Sequence[str]

    @classmethod
    def from_tables(
        cls, table: pd.DataFrame, forecast: pd.DataFrame | None, sdi: pd.DataFrame
    ) -> Self:
        """Group the history `table` and its `forecast` by `sdi`, as `read_sdi` returns it."""
        ranking = SdiRanking.from_tables(table, sdi)
        rows = ranking.select_rows(table)
        rates = build_weighted_rates(rows)
        ranked = rank_rates(rates, ranking)
        totals = [_aggregate_quintiles(rows, rates, ranking).assign(is_projected=False)]
        if forecast is not None and len(projected := ranking.select_rows(forecast)):
            future = _aggregate_quintiles(projected, build_weighted_rates(projected), ranking)
            totals.append(future.assign(is_projected=True))
        quintiles = pd.concat(totals).sort_values([*GROUP_KEYS, "location", "year"])
        # A year that lacks one of a quintile's locations would look like a change.
        by_series = quintiles.groupby([*GROUP_KEYS, "location"])["location_count"]
        is_complete = quintiles["location_count"] == by_series.transform("max")
        quintiles["location"] = np.array(QUINTILES)[quintiles["location"]]
        notes = [*ranking.notes, *describe_unweighted_locations(rates)]
        if not is_complete.all():
            notes.append(
                "A quintile has no value in a year for which one of its locations has none."
            )
        quintiles = quintiles[is_complete].reset_index(drop=True)
        return cls(ranking, quintiles, ranked, compute_indices(ranked), notes)


def _aggregate_quintiles(
    rows: pd.DataFrame, rates: pd.DataFrame, ranking: SdiRanking
) -> pd.DataFrame:
    """Sum the counts in `rows`, and average `rates` by population. `location` is the quintile."""
    measures = [measure for measure in rows["measure"].unique() if is_count(measure, "Number")]
    counts = rows[(rows["metric"] == "Number") & rows["measure"].isin(measures)]
    parts = pd.concat([counts.assign(population=1.0), rates.dropna(subset="population")])
    parts = parts.assign(
        location=parts["location"].map(ranking.quintiles),
        value=parts["value"] * parts["population"],
    )
    totals = parts.groupby([*KEYS, "year"], as_index=False).agg(
        value=("value", "sum"), weight=("population", "sum"), location_count=("value", "size")
    )
    totals["value"] /= totals.pop("weight").where(totals["metric"] == "Rate", 1)
    return totals
