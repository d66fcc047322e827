"""The section on what drives the change in a count: population growth, ageing and rates."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...analysis.estimates import TOPIC
from ...data.ages import is_all_ages
from ...formatting import (
    format_count,
    format_list,
    format_scaled_count,
    format_year_range,
    wrap_label,
)
from ...trend_analysis.decomposition import DOWNLOAD_ADVICE, KEYS_WITHOUT_AGE
from .. import axes
from ..page import PHONE_WIDTH, Block, Chart, LabeledParagraph, Note, Section, Table
from ..series import format_subgroup, join_labels
from ..style import BLACK, BLUE, GREEN, ORANGE
from .report_data import ReportData, ReportPart
from .subgroups import select_compared_locations
from .table_one import choose_count_unit
from .text_formatting import describe_change

TITLE = "What drives the change"
MAX_BARS, MAX_PANELS_ACROSS = 10, 3
DRIVER_STYLES = {
    "population": ("Population growth", BLUE),
    "ageing": ("Ageing", ORANGE),
    "rates": ("Rates", GREEN),
}
# Each driver where it adds to a count, and where it subtracts from it
DRIVER_PHRASES = {
    "population": ("population growth", "population decline"),
    "ageing": ("the changing mix of ages",) * 2,
    "rates": ("higher rates at each age", "lower rates at each age"),
}
DECOMPOSITION_ADVICE = (
    f"To split the change in a count into population growth, ageing and rates, {DOWNLOAD_ADVICE}."
)
METHOD = (
    "Change in counts was split into population growth, ageing and age-specific rates by Das "
    "Gupta's method (Standardization and Decomposition of Rates, US Bureau of the Census, 1993), "
    "which averages each factor's effect over every order in which the three could change."
)
APPROXIMATION = (
    "Without age groups the split is approximate: the age-standardized rate stands for the rates, "
    "and the crude rate's ratio to it for ageing."
)


def build_part(data: ReportData) -> ReportPart:
    effects = data.analysis.decomposition
    if effects is None:
        return ReportPart([Section(TITLE, [Note(DECOMPOSITION_ADVICE)])])
    blocks: list[Block] = [
        "A count changes when there are more or fewer people, when more of them are of the ages "
        "most affected, and when the rate at each age changes. The three parts add up to the "
        "whole change.",
        *filter(None, [build_chart(data)]),
        _build_table(_add_names(data, effects)),
    ]
    method = METHOD
    if effects["approximate"].any():
        blocks.append(Note(f"{APPROXIMATION} For the exact split, {DOWNLOAD_ADVICE}."))
        method += f" {APPROXIMATION}"
    if labels := sorted(set(effects["extrapolated_ages"]) - {""}):
        extrapolation = (
            f"Ages without cases ({format_list(labels)}) imply no population, so theirs was "
            "extrapolated log-linearly from the next three age groups."
        )
        blocks.append(Note(f"{extrapolation} For the exact split, download All ages too."))
        method += f" {extrapolation}"
    return ReportPart(
        [Section(TITLE, blocks)],
        methods=[LabeledParagraph("Decomposition", method)],
        tables={"decomposition.csv": effects},
        sheets={"Decomposition": effects},
    )


def describe_drivers(data: ReportData) -> list[str]:
    """Return the summary's sentences on why the lead count changed."""
    lead, effects = data.estimates.lead, data.analysis.decomposition
    if not lead.is_count or lead.first.year == lead.last.year:
        return []
    if effects is not None:
        effects = effects.merge(pd.DataFrame([lead.key])[KEYS_WITHOUT_AGE])
    if effects is None or effects.empty:
        change = data.analysis.population_change
        period = f"From {lead.first.year} to {lead.last.year}"
        return [
            *([] if change is None else [f"{period}, the population {describe_change(change)}."]),
            "This data cannot tell how much of the change comes from ageing, and how much from "
            "higher or lower rates at each age.",
        ]
    sentences = []
    for row in effects.itertuples():
        parts = [
            f"{phrases[size < 0]} {'took away' if size < 0 else 'added'} {format_count(abs(size))}"
            for name, phrases in DRIVER_PHRASES.items()
            for size in [getattr(row, name)]
        ]
        opening = "From" if row.end <= lead.last.year else "In the projection from"
        is_whole = is_all_ages(row.ages) and is_all_ages(lead.key.age)
        ages = "" if is_whole else f" ({row.ages.lower()})"
        sentences.append(f"{opening} {row.start} to {row.end}{ages}, {format_list(parts)}.")
    if effects["approximate"].any():
        sentences.append("This split is approximate, because the data has no age groups.")
    elif (effects["extrapolated_ages"] != "").any():
        sentences.append(
            "This split is approximate, because the data implies no number of children."
        )
    return sentences


def build_chart(data: ReportData) -> Chart | None:
    """Chart the headline location's counts, followed by those of the compared locations."""
    if data.analysis.decomposition is None:
        return None
    rows = _add_names(data, data.analysis.decomposition).query("initial > 0")
    if rows.empty:
        return None
    locations = dict.fromkeys([data.estimates.lead.key.location, *select_compared_locations(data)])
    location_ranks = rows["location"].map({label: rank for rank, label in enumerate(locations)})
    order = [location_ranks.fillna(len(locations)), pd.factorize(rows["sex"])[0]]
    names = rows["name"].iloc[np.lexsort(order)].unique().tolist()
    omitted = f" The first {MAX_BARS} of {len(names):,} counts." if len(names) > MAX_BARS else ""
    caption = f"What each driver adds to the count or takes from it, and the net change.{omitted}"
    names = names[:MAX_BARS]
    rows = rows[rows["name"].isin(names)]
    period_count = rows.groupby(["start", "end"]).ngroups
    across, height = min(period_count, MAX_PANELS_ACROSS), 1.1 + 0.36 * len(names)
    causes = rows["cause"].unique()
    draw = partial(_draw, rows, names, causes[0] if len(causes) == 1 else "", across)
    return axes.create_journal_chart("decomposition", caption, draw, period_count, across, height)


def _add_names(data: ReportData, effects: pd.DataFrame) -> pd.DataFrame:
    rows = effects.merge(data.catalog.drop_duplicates(TOPIC)[[*TOPIC, "topic"]], on=TOPIC)
    names = [
        join_labels(row.topic, format_subgroup(row.sex, row.ages), row.location)
        for row in rows.itertuples()
    ]
    return rows.assign(name=names)


def _draw(rows: pd.DataFrame, names: list[str], cause: str, across: int, figure: Figure) -> None:
    periods = dict(list(rows.groupby(["start", "end"])))
    titles = [[join_labels(cause), format_year_range(years)] for years in periods]
    panels = axes.create_panels(figure, titles, across)
    is_stacked = figure.get_figwidth() <= PHONE_WIDTH
    column_count = 1 if is_stacked else axes.get_grid_shape(len(panels), across)[1]
    labels = [wrap_label(name, 24 if is_stacked else 34, 3) for name in names]
    for index, (panel, ((start, _), counts)) in enumerate(
        zip(panels, periods.items(), strict=True)
    ):
        counts = counts.set_index("name").reindex(names)
        percents = 100 * counts[[*DRIVER_STYLES, "change"]].div(counts["initial"], axis=0)
        positions, positive, negative = (
            range(len(names)),
            np.zeros(len(names)),
            np.zeros(len(names)),
        )
        for column, (label, colour) in DRIVER_STYLES.items():
            widths = percents[column].fillna(0).to_numpy()
            left = np.where(widths > 0, positive, negative)
            panel.barh(positions, widths, 0.6, left, color=colour, label=label)
            positive, negative = positive + widths.clip(min=0), negative + widths.clip(max=0)
        panel.plot(
            percents["change"], positions, "D", color=BLACK, mec="w", ms=5, label="Net change"
        )
        panel.axvline(0, color="0.3", linewidth=0.7)
        panel.use_sticky_edges = False
        axes.set_row_labels(panel, labels, labelled=index % column_count == 0)
        panel.tick_params(axis="y", labelsize=7.5)
        panel.set_xlabel(f"% of the count in {start}")
    axes.add_legend(figure, panels)


def _build_table(rows: pd.DataFrame) -> Table:
    scale, unit = choose_count_unit(rows["change"].tolist())
    columns = {("", "Count"): rows["name"].tolist()}
    columns["", "Period"] = [format_year_range([row.start, row.end]) for row in rows.itertuples()]
    headers = {name: header for name, (header, _) in DRIVER_STYLES.items()} | {
        "change": "All three"
    }
    for name, header in headers.items():
        columns[join_labels("Change in the count", unit, "due to"), header] = [
            format_scaled_count(size, scale)
            + (f" ({size / initial:+z,.1%})" if initial > 0 else "")
            for size, initial in zip(rows[name], rows["initial"], strict=True)
        ]
    caption = (
        "The change in each count, with its size as a share of the count at the start. Unrounded "
        "in decomposition.csv."
    )
    return Table(pd.DataFrame(columns), caption)
