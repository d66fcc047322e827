"""Table 1 as journals print it: a nested row per location, with the count beside the rate."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median, mode

import pandas as pd

from ...analysis.estimates import Interval, SeriesSummary, TableRow, build_key_table
from ...analysis.ordering import BOTH, is_age_group
from ...data.ages import is_age_standardized
from ...data.table import KEYS
from ...formatting import DASH, format_interval, format_scaled_count, format_year_range
from ..page import Block, Note, Section, Table
from ..series import format_subgroup, format_topic, get_display_factor, get_unit, join_labels
from .intervals import describe_intervals
from .report_data import ReportData, ReportPart
from .text_formatting import (
    ABBREVIATIONS,
    EXTRAPOLATION_MARK,
    capitalize_sentence,
    describe_metric,
)

MAX_EXPANDED_TOPICS, MAX_SHOWN_TOPICS = 2, 12  # on the page; the workbook has them all
LOCATION_COLUMN = ("", "Location")

type Cells = dict[tuple[str, str], str]  # by column group and header


def build_part(data: ReportData) -> ReportPart:
    tables, estimates = build_tables(data, MAX_SHOWN_TOPICS), data.estimates
    hidden_count = len({series.topic for series in estimates.series}) - len(tables)
    blocks: list[Block] = [
        *tables,
        f"table1.xlsx holds these tables{f', with {hidden_count:,} more' if hidden_count else ''}. "
        f"burden.csv has the unrounded figures of all {len(estimates.burden_table):,} series, a "
        "series being the yearly figures of one measure in one population.",
        *map(Note, _describe_missing_input(data)),
    ]
    return ReportPart(
        sections=[Section("The burden in numbers", blocks)],
        tables={"burden.csv": estimates.burden_table},
        sheets={
            "Unrounded": build_key_table(estimates.series).merge(estimates.burden_table, on=KEYS)
        },
    )


def build_tables(data: ReportData, max_count: int | None = None) -> list[Table]:
    """Return a table for each of the first `max_count` topics."""
    topics = [list(rows) for _, rows in groupby(data.estimates.rows, lambda row: row[0].topic)]
    return [_build_table(data, rows, index) for index, rows in enumerate(topics[:max_count])]


def list_footnotes(data: ReportData) -> list[str]:
    series, notes = data.estimates.series, ["Brackets hold 95% intervals."]
    if any(summary.last.level.lower < summary.last.level.upper for summary in series):
        notes.append(
            "For past years they come from the source's uncertainty intervals. For past change "
            "they treat the two years' errors as independent, which makes them wide."
        )
    if data.estimates.forecast is not None:
        notes.append(
            f"{describe_intervals(data.interval_type)} That holds for projected values and "
            "changes alike."
        )
    notes.append(
        "EAPC is the estimated annual percentage change over the past years, with its 95% "
        "confidence interval."
    )
    measures = {summary.key.measure for summary in series}
    notes += [f"{name} are {words}." for name, words in ABBREVIATIONS.items() if name in measures]
    if any(projected.is_extrapolated for summary in series for projected in summary.projections):
        notes.append(
            f"{EXTRAPOLATION_MARK}\N{NO-BREAK SPACE}Extrapolated: further ahead than backtests "
            "reach."
        )
    return notes


def choose_count_unit(counts: Sequence[float]) -> tuple[float, str]:
    """Return the one scale in which a column prints `counts`, and its name."""
    sizes = [abs(count) for count in counts] or [0]
    if median(sizes) >= 1e6 and min(sizes) >= 1e5:
        return 1e6, "millions"
    return (1e3, "thousands") if max(sizes) >= 1e6 else (1, "")


def format_group_header(series: SeriesSummary, count_unit: str) -> str:
    unit = count_unit if series.is_count else get_unit(series.key)
    return capitalize_sentence(join_labels(describe_metric(series), unit))


def format_level(series: SeriesSummary, level: Interval, count_scale: float) -> str:
    """Return "value (lower to upper)", for a count in units of `count_scale`."""
    if series.is_count:
        value, lower, upper = (format_scaled_count(count, count_scale) for count in level)
        return value if math.isnan(level.lower + level.upper) else f"{value} ({lower} to {upper})"
    factor = get_display_factor(series.key)
    shown = Interval(*(factor * value for value in level))
    return _allow_wrapping(format_interval(*shown, figures=3))


def format_change(change: Interval, decimals: int = 1) -> str:
    return _allow_wrapping(format_interval(*change, pattern=f"z,.{decimals}f"))


def _build_table(data: ReportData, rows: list[TableRow], index: int) -> Table:
    members = [series for row in rows for series in row]
    usual_years = mode(s.first.year for s in members), mode(s.last.year for s in members)
    count_scale, count_unit = choose_count_unit([s.last.level.value for s in members if s.is_count])
    has_rates = not all(series.is_count for series in members)
    has_sexes = len({series.key.sex for series in members}) > 1
    records: list[Cells] = []
    group_columns: dict[str, list[tuple[str, str]]] = {}
    first_subgroups: dict[str, tuple[str, str]] = {}  # by location
    indents = []
    for row in rows:
        location, (sex, ages) = row[0].key.location, row[0].subgroup
        label = join_labels(location, sex if has_sexes and sex != BOTH else "", ages)
        records.append({LOCATION_COLUMN: label or "All"})
        first_subgroup = first_subgroups.setdefault(location, (sex, ages))
        is_part = first_subgroup != (sex, ages) and first_subgroup in ((BOTH, ""), (sex, ""))
        # A sex or an age group is indented beyond the locations that follow it.
        indents.append(data.estimates.locations.get_depth(location) + 2 * is_part)
        for series in row:
            group = format_group_header(series, count_unit)
            cells = _iter_cells(series, *usual_years, count_scale, series.is_count != has_rates)
            named = {(group, header): cell for header, cell in cells}
            records[-1] |= named
            group_columns[group] = max(group_columns.get(group, []), list(named), key=len)
    groups = sorted(group_columns, key=lambda group: not group.startswith("Number"))
    columns = [LOCATION_COLUMN, *(column for group in groups for column in group_columns[group])]
    body = [[record.get(column, DASH) for column in columns] for record in records]
    key = members[0].key
    sex = "" if has_sexes else format_subgroup(key.sex, "")
    return Table(
        pd.DataFrame(body, columns=pd.MultiIndex.from_tuples(columns)),
        f"{join_labels(format_topic(key, with_cause=True), sex)}.",
        collapsed=index >= MAX_EXPANDED_TOPICS,
        footnote="" if index else " ".join(list_footnotes(data)),
        indents=indents,
        bold_rows={i for i, row in enumerate(rows) if row[0].key.location == data.focus},
    )


def _iter_cells(
    series: SeriesSummary, first_year: int, last_year: int, count_scale: float, with_eapc: bool
) -> Iterator[tuple[str, str]]:
    """Yield headers and cells. A cell names its years where they are not its column's."""
    for estimate, year in ((series.first, first_year), (series.last, last_year)):
        suffix = f" in {estimate.year}" if estimate.year != year else ""
        yield str(year), format_level(series, estimate.level, count_scale) + suffix
    for projected in series.projections:
        mark = EXTRAPOLATION_MARK if projected.is_extrapolated else ""
        yield (
            f"{projected.year}, projected",
            format_level(series, projected.level, count_scale) + mark,
        )
    own_years = series.first.year, series.last.year
    suffix = f" in {format_year_range(own_years)}" if own_years != (first_year, last_year) else ""
    period = format_year_range([first_year, last_year])
    yield f"Change, %, {period}", format_change(series.change) + suffix
    for projected in series.projections[-1:]:
        suffix = f" from {series.last.year}" if series.last.year != last_year else ""
        period = format_year_range([last_year, projected.year])
        yield f"Change, %, {period}", format_change(projected.change) + suffix
    if with_eapc:
        yield "EAPC, % a year", format_change(series.eapc, decimals=2)


def _allow_wrapping(cell: str) -> str:
    return cell.replace("\N{NO-BREAK SPACE}", " ")


def _describe_missing_input(data: ReportData) -> list[str]:
    series, ages, notes = data.estimates.series, data.catalog["age"].unique(), []
    if not any(summary.is_count for summary in series):
        notes.append("The input has no counts. To get them, download the metric Number too.")
    if not any(map(is_age_standardized, ages)):
        option = ', or run with --add "Age-standardized"' if any(map(is_age_group, ages)) else ""
        notes.append(
            "The input has no age-standardized rates, which compare locations and years fairly. To "
            f"get them, download the metric Rate with the age Age-standardized{option}."
        )
    if len({summary.key.age for summary in series if is_age_group(summary.key.age)}) > 1:
        notes.append(
            "Where there is no total over ages, each age group has a row. To get the total, "
            "download the age All ages too."
        )
    return notes
