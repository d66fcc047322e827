"""How the tabulated series changed: joinpoint trends, drivers, and the age groups affected."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.ages import AgeInterval, get_age_extent, has_age_gap, parse_age_interval, tile_ages
from ..data.implied_population import POPULATION
from ..data.panel import SeriesKey
from ..trend_analysis.decomposition import (
    KEYS_WITHOUT_AGE,
    decompose_by_age,
    decompose_by_standardized_rate,
    select_years,
)
from ..trend_analysis.joinpoint import JoinpointFit, build_segment_table, fit_joinpoints
from .estimates import BurdenEstimates, Interval, SeriesSummary, build_key_table

MAX_JOINPOINT_SERIES = 1000


class Period(NamedTuple):
    start: int
    end: int


class Segment(NamedTuple):
    start: int
    end: int
    apc: Interval  # the annual percentage change


@dataclass(frozen=True, eq=False)
class JoinpointTrends:
    """Joinpoint regressions of each table row's rate, or of its count if it has no rate."""

    fits: dict[tuple[str, ...], JoinpointFit | None]  # by key; None where none can be fitted
    segments: pd.DataFrame  # as `trends` returns them, in the tables' order

    @classmethod
    def from_estimates(cls, estimates: BurdenEstimates) -> Self:
        """Fit the headlines, then the other rows up to `MAX_JOINPOINT_SERIES`."""
        keys = build_key_table(row[-1] for row in [*estimates.headlines, *estimates.rows])
        history = estimates.table.merge(keys.drop_duplicates().head(MAX_JOINPOINT_SERIES))
        fits = fit_joinpoints(history)
        ordered_keys = keys.iloc[len(estimates.headlines) :]
        return cls(fits, ordered_keys.merge(build_segment_table(history, fits)))

    def get_segments(self, key: SeriesKey) -> list[Segment]:
        """Return the series' segments, earliest first; none if it was not fitted."""
        rows = self.segments.merge(pd.DataFrame([key])).dropna(subset="apc")
        return [
            Segment(row.start, row.end, Interval(row.apc, row.apc_lower, row.apc_upper))
            for row in rows.itertuples()
        ]


@dataclass(frozen=True, eq=False)
class AgeContributions:
    """The change in one count over one period, by age group."""

    series: SeriesSummary
    period: Period
    change: float  # of `series`, which may include ages that have no group in the table
    groups: pd.DataFrame  # youngest first: age, initial, final, change
    # The fewest adjacent groups that make up over half of `change`, if any do, and their change
    main_ages: tuple[AgeInterval, float] | None


def get_periods(series: SeriesSummary) -> list[Period]:
    """Return the period of the history, then one from its end to each reported year."""
    pairs = [(series.first, series.last), *((series.last, end) for end in series.projections)]
    return [Period(start.year, end.year) for start, end in pairs if start.year < end.year]


def decompose_counts(estimates: BurdenEstimates) -> pd.DataFrame | None:
    """Decompose each tabulated count over the lead series' periods, in the tables' order.

    Returns `decompose`'s columns with `start`, `end` and `approximate` (made without age groups),
    or None if no count can be decomposed.
    """
    periods = get_periods(estimates.lead)
    if not periods:
        return None
    values = _select_period_ends(estimates, periods)
    parts = [
        method(values, start, end).assign(
            start=start, end=end, approximate=method is not decompose_by_age
        )
        for start, end in periods
        for method in (decompose_by_age, decompose_by_standardized_rate)
    ]
    effects = pd.concat(parts).drop_duplicates([*KEYS_WITHOUT_AGE, "start", "end"])
    effects = build_key_table(estimates.series)[KEYS_WITHOUT_AGE].drop_duplicates().merge(effects)
    return effects if len(effects) else None


def compute_age_contributions(estimates: BurdenEstimates) -> list[AgeContributions]:
    """Split the change in each headline count by age group, for each of its periods."""
    contributions = []
    for series in (row[0] for row in estimates.headlines if row[0].is_count):
        periods, age_range = get_periods(series), parse_age_interval(series.key.age)
        if not (periods and age_range):
            continue
        values = _select_period_ends(estimates, periods)
        values = values.merge(build_key_table([series])[KEYS_WITHOUT_AGE])
        counts = values.pivot(index="age", columns="year", values="value")
        for period in periods:
            ends = counts.reindex(columns=list(period)).dropna()
            ends = ends.loc[list(tile_ages(ends.index, age_range))]
            ends = ends.set_axis(["initial", "final"], axis=1)
            groups = ends.assign(change=ends["final"] - ends["initial"]).reset_index()
            change = counts.at[series.key.age, period.end] - counts.at[series.key.age, period.start]
            if len(groups) > 1 and change:
                main_ages = _find_main_ages(groups, change)
                contributions.append(AgeContributions(series, period, change, groups, main_ages))
    return contributions


def find_population_change(estimates: BurdenEstimates) -> float | None:
    """Return the percent change in the lead series' population over its history, if given."""
    lead = estimates.lead
    labels = lead.key._replace(measure=POPULATION, metric="Number")._asdict()
    labels |= {"first_year": lead.first.year, "last_year": lead.last.year}
    rows = estimates.burden_table.merge(pd.DataFrame([labels]).drop(columns=["cause", "risk"]))
    return next(iter(rows["change"].dropna()), None) if lead.key.measure != POPULATION else None


def _select_period_ends(estimates: BurdenEstimates, periods: list[Period]) -> pd.DataFrame:
    tables = [rows for rows in (estimates.table, estimates.forecast) if rows is not None]
    return select_years(tables, [year for period in periods for year in period])


def _find_main_ages(groups: pd.DataFrame, change: float) -> tuple[AgeInterval, float] | None:
    """Return the shortest run of `groups` with over half of `change`, and the run's own change."""
    fractions = np.concatenate([[0], groups["change"].cumsum() / change])
    runs = [
        (end - start, -fraction, start, end)
        for start, end in combinations(range(len(fractions)), 2)
        if (fraction := fractions[end] - fractions[start]) > 0.5
        and not has_age_gap(groups["age"].iloc[start:end])
    ]
    if not runs:
        return None
    main_groups = groups.iloc[slice(*min(runs)[2:])]
    return get_age_extent(main_groups["age"]), float(main_groups["change"].sum())
