"""The brief on one location: its projection, its rank and its neighbours."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from ...analysis.estimates import TableRow
from ...analysis.focus import FocusComparison
from ...formatting import DASH, format_list, format_ordinal, format_year_range
from .. import axes
from ..page import Block, Chart, LabeledParagraph, Section, Table
from ..series import format_topic, get_display_factor, join_labels
from ..style import GREY, PALETTE
from .fan_chart import build_fan_chart, draw_overlay, get_axis_label
from .report_data import ReportData, ReportPart
from .table_one import choose_count_unit, format_change, format_group_header, format_level
from .text_formatting import (
    EXTRAPOLATION_MARK,
    capitalize_sentence,
    describe_location,
    describe_location_count,
    describe_metric,
    format_amount,
)

NAMED_NEIGHBOUR_COUNT = 3


def build_part(data: ReportData) -> ReportPart:
    if not data.focus:
        return ReportPart()
    location = describe_location(data.focus, data.estimates.locations)
    subject = f"Estimates and projections for {location}"
    blocks: list[Block] = [build_fan_chart(data, "focus", data.estimates.headlines[0], subject)]
    title, tables = f"{capitalize_sentence(location)} over time", {}
    if comparison := data.analysis.focus_comparison:
        title = f"{capitalize_sentence(location)} and its neighbours"
        blocks += [_build_chart(data, comparison), _build_table(data, comparison)]
        ranks = comparison.ranks.rename_axis("location").reset_index()
        ranks = ranks.melt("location", var_name="year", value_name="rank").dropna()
        keys = pd.DataFrame([series.key for series in comparison.peers.values()])
        tables["ranks.csv"] = keys.merge(ranks)
    source = f"{data.data_name}, projected by burdencast. The methods are in the whole report."
    blocks.append(LabeledParagraph("Data", f"{source} {data.credit}".strip()))
    return ReportPart([Section(title, blocks, in_brief=True)], tables=tables)


def describe_rank(data: ReportData) -> list[str]:
    """Return the summary's sentences on the focus location among its peers."""
    if not (comparison := data.analysis.focus_comparison):
        return []
    series, locations = comparison.series, data.estimates.locations
    ranks = comparison.ranks.loc[series.key.location].dropna()
    projected = [f"{format_ordinal(ranks[p.year])} in {p.year}" for p in series.projections]
    neighbours = [
        f"{format_amount(row[-1], row[-1].last.level.value)} in "
        f"{describe_location(row[-1].key.location, locations)}"
        for row in comparison.neighbours[:NAMED_NEIGHBOUR_COUNT]
    ]
    sentences = [
        f"By {describe_metric(series)}, {describe_location(series.key.location, locations)} ranked "
        f"{format_ordinal(ranks[series.last.year])} of {_describe_peers(data, comparison)} in "
        f"{series.last.year}, counting from the highest"
        + (
            f", and is projected to rank {format_list(projected, len(projected))}."
            if projected
            else "."
        ),
        f"Among its neighbours, it was {format_list(neighbours)}.",
    ]
    if series.is_count:
        sentences.append("Numbers mostly reflect population size: to rank by rate, use --add Rate.")
    return sentences


def _describe_peers(data: ReportData, comparison: FocusComparison) -> str:
    return describe_location_count(list(comparison.peers), data.estimates.locations)


def _describe_neighbours(comparison: FocusComparison) -> str:
    if len(comparison.neighbours) == len(comparison.peers) - 1:
        return "the others in the data"
    return f"the nearest in the data {'on the map' if comparison.is_geographic else 'by rank'}"


def _build_table(data: ReportData, comparison: FocusComparison) -> Table:
    rows: list[TableRow] = [data.estimates.headlines[0], *comparison.neighbours]
    ranks, last_year = comparison.ranks, comparison.series.last.year
    rows.sort(key=lambda row: ranks.at[row[0].key.location, last_year])
    scale, unit = choose_count_unit([row[0].last.level.value for row in rows if row[0].is_count])
    records = []
    for row in rows:
        location, ranked = row[0].key.location, row[-1]
        record = {
            ("", "Location"): location,
            ("", f"Rank, {last_year}"): str(ranks.at[location, last_year]),
        }
        for series in row:
            group = format_group_header(series, unit)
            record[group, str(series.last.year)] = format_level(series, series.last.level, scale)
            for projected in series.projections[-1:]:
                mark = EXTRAPOLATION_MARK if projected.is_extrapolated else ""
                level = format_level(series, projected.level, scale)
                record[group, f"{projected.year}, projected"] = level + mark
        for projected in ranked.projections[-1:]:
            period = format_year_range([last_year, projected.year])
            record[group, f"Change, %, {period}"] = format_change(projected.change, decimals=0)
        records.append(record)
    frame = pd.DataFrame(records).fillna(DASH)
    topic = join_labels(format_topic(comparison.series.key, with_cause=True))
    return Table(
        frame.set_axis(pd.MultiIndex.from_tuples(frame.columns), axis=1),
        f"{topic}: {data.focus} and its neighbours, which are {_describe_neighbours(comparison)}.",
        footnote=(
            f"Rank is by {describe_metric(comparison.series)} among "
            f"{_describe_peers(data, comparison)}, from the highest, and ignores uncertainty. "
            f"Brackets hold 95% intervals. {EXTRAPOLATION_MARK}\N{NO-BREAK SPACE}Further ahead "
            "than backtests reach."
        ),
        bold_rows={index for index, row in enumerate(rows) if row[0].key.location == data.focus},
    )


def _build_chart(data: ReportData, comparison: FocusComparison) -> Chart:
    caption = (
        f"{data.focus} and its neighbours: over time, dashed where projected, and among "
        f"{_describe_peers(data, comparison)} in {comparison.series.last.year}."
    )
    return axes.create_journal_chart(
        "neighbours", caption, partial(_draw, data, comparison), 2, 2, 2.1
    )


def _draw(data: ReportData, comparison: FocusComparison, figure: Figure) -> None:
    series, year = comparison.series, comparison.series.last.year
    shown = {s.key.location: s for s in (series, *(row[-1] for row in comparison.neighbours))}
    colours = dict(zip(shown, PALETTE, strict=False))
    topic = format_topic(series.key, with_cause=True)
    over_time, by_rank = axes.create_panels(figure, [[topic], [f"{topic}, {year}"]], 2)
    draw_overlay(data, over_time, shown, colours)
    factor, ranks = get_display_factor(series.key), comparison.ranks[year]
    values = pd.Series({name: factor * s.last.level.value for name, s in comparison.peers.items()})
    by_rank.plot(ranks, values[ranks.index], "o", color=GREY, ms=2, mew=0)
    for label, colour in reversed(colours.items()):
        size = 8 if label == data.focus else 5.5
        by_rank.plot(ranks[label], values[label], "o", color=colour, mec="white", mew=0.5, ms=size)
    by_rank.xaxis.set_major_locator(axes.create_integer_locator(6))
    by_rank.set_xlabel("Rank")
    axes.format_value_axis(by_rank, get_axis_label(series), from_zero=True)
    axes.add_legend(figure, [over_time])
