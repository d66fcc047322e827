"""The series that the report tabulates, with their values in the reported years."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..data import countries, units
from ..data.ages import is_age_standardized
from ..data.implied_population import POPULATION
from ..data.panel import SeriesKey
from ..data.table import KEYS
from .burden_table import build_burden_table, get_forecast_prefixes
from .locations import LocationTree
from .ordering import BOTH, get_age_range_label, is_age_group, order_series

TOPIC = ["measure", "cause", "risk"]
TABLE_ROW = [*TOPIC, "location", "sex", "age_range"]


class Interval(NamedTuple):
    """A value and its 95% bounds. Each is NaN where it is undefined."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Estimate:
    year: int
    level: Interval


@dataclass(frozen=True)
class ProjectedEstimate(Estimate):
    change: Interval  # percent since the last estimate, of the same interval type as `level`
    is_extrapolated: bool


@dataclass(frozen=True)
class SeriesSummary:
    """One series of the burden tables. Levels are in the data's own unit, changes in percent."""

    key: SeriesKey
    first: Estimate
    last: Estimate
    change: Interval
    eapc: Interval
    projections: tuple[ProjectedEstimate, ...]  # by year; empty if the series has no forecast

    @classmethod
    def from_record(cls, record: Mapping[str, Any], years: Sequence[int]) -> Self:
        """Convert a row of `build_burden_table`, made for the same `years`."""

        def get_interval(value: str, bounds: str) -> Interval:
            return Interval(record[value], record[f"{bounds}lower"], record[f"{bounds}upper"])

        projections = tuple(
            ProjectedEstimate(
                year,
                get_interval(f"{prefix}value", prefix),
                get_interval(f"{prefix}change", f"{prefix}change_"),
                bool(record[f"{prefix}extrapolation"]),
            )
            for year, prefix in get_forecast_prefixes(years).items()
            if pd.notna(record[f"{prefix}value"])
        )
        return cls(
            SeriesKey(*(record[name] for name in KEYS)),
            Estimate(record["first_year"], get_interval("first_value", "first_")),
            Estimate(record["last_year"], get_interval("last_value", "last_")),
            get_interval("change", "change_"),
            get_interval("eapc", "eapc_"),
            projections,
        )

    @property
    def is_count(self) -> bool:
        return units.is_count(self.key.measure, self.key.metric)

    @property
    def topic(self) -> tuple[str, str, str]:
        return self.key.measure, self.key.cause, self.key.risk

    @property
    def subgroup(self) -> tuple[str, str]:
        """The sex and the age range, which is "" for all ages."""
        return self.key.sex, get_age_range_label(self.key.age)


# One topic in one location and subgroup: its count, its preferred rate, or both in that order
type TableRow = list[SeriesSummary]


@dataclass(frozen=True, eq=False)
class BurdenEstimates:
    table: pd.DataFrame
    forecast: pd.DataFrame | None
    years: tuple[int, ...]  # the projected years that are reported, ascending
    locations: LocationTree
    burden_table: pd.DataFrame  # every series, in the report's order
    rows: list[TableRow]  # by topic, then location
    headlines: list[TableRow]  # a row per topic, for the location that the summary is about

    @classmethod
    def from_tables(
        cls,
        table: pd.DataFrame,
        forecast: pd.DataFrame | None = None,
        years: Iterable[int] = (),
        focus: str | None = None,
        total_location: str = countries.GLOBAL,
    ) -> Self:
        """Summarize `table` and its `forecast`, for `years` and the forecast's last year.

        The headlines are about the location `focus`, or else about the first in the order.
        """
        years = () if forecast is None else tuple(sorted({*years, int(forecast["year"].max())}))
        locations = LocationTree.from_labels(table["location"].unique(), total_location)
        burden_table = order_series(table, locations).merge(
            build_burden_table(table, forecast, years), on=KEYS
        )
        grouped: dict[tuple[str, ...], TableRow] = defaultdict(list)
        for record in _select_tabulated(burden_table, focus).to_dict("records"):
            row_key = tuple(record[name] for name in TABLE_ROW)
            grouped[row_key].append(SeriesSummary.from_record(record, years))
        rows = list(grouped.values())
        headlines = _select_headlines(rows, focus or rows[0][0].key.location)
        return cls(table, forecast, years, locations, burden_table, rows, headlines)

    @property
    def series(self) -> list[SeriesSummary]:
        return [series for row in self.rows for series in row]

    @property
    def lead(self) -> SeriesSummary:
        """The series that the summary opens with."""
        return self.headlines[0][0]

    @property
    def missing_value_count(self) -> int:
        """The years without a value between each series' first and last year, summed."""
        lengths = self.burden_table["last_year"] - self.burden_table["first_year"] + 1
        return int(lengths.sum()) - len(self.table)

    def find_variants(self, series: SeriesSummary, dimension: str) -> dict[str, SeriesSummary]:
        """Return the tabulated series that differ from `series` only in `dimension`, by label."""
        own_label = {dimension: getattr(series.key, dimension)}
        return {
            getattr(other.key, dimension): other
            for other in self.series
            if other.key._replace(**own_label) == series.key
        }


def build_key_table(series: Iterable[SeriesSummary]) -> pd.DataFrame:
    return pd.DataFrame([summary.key for summary in series], columns=KEYS, dtype="str")


def _select_tabulated(burden_table: pd.DataFrame, focus: str | None) -> pd.DataFrame:
    """Select each topic's count and preferred rate. Age groups appear only without a total.

    Populations appear only if the table, or the location `focus`, has nothing else.
    """
    series = burden_table
    is_burden = series["measure"] != POPULATION
    if is_burden[series["location"] == focus if focus else slice(None)].any():
        series = series[is_burden]
    is_grouped = series["age"].map(is_age_group)
    series = series.assign(
        is_rate=[not units.is_count(*kind) for kind in series[["measure", "metric"]].to_numpy()],
        age_range=series["age"].map(get_age_range_label),
        kind=series["metric"] + "|" + series["age"].where(~is_grouped, ""),
    )
    by_preference = series.assign(
        is_grouped=is_grouped,
        is_other_metric=series["metric"] != "Rate",
        is_crude=~series["age"].map(is_age_standardized),
    ).sort_values(["is_grouped", "is_other_metric", "is_crude"], kind="stable")
    preferred = by_preference.groupby([*TOPIC, "location", "is_rate"])["kind"].transform("first")
    series = series[series["kind"] == preferred.sort_index()]
    order = [series.groupby(by, sort=False).ngroup() for by in (TABLE_ROW, "location", TOPIC)]
    return series.iloc[np.lexsort([series["is_rate"], *order])]


def _select_headlines(rows: list[TableRow], location: str) -> list[TableRow]:
    """Select each topic's most inclusive row at `location`, or the largest of equal ones."""

    def get_priority(row: TableRow) -> tuple[bool, bool, bool, float]:
        sex, age_range = row[0].subgroup
        return not age_range, sex == BOTH, row[0].is_count, abs(row[0].last.level.value)

    by_topic = defaultdict(list)
    for row in rows:
        if row[0].key.location == location:
            by_topic[row[0].topic].append(row)
    return [max(candidates, key=get_priority) for candidates in by_topic.values()]
