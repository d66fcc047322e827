"""The section on scenarios: their definitions, their paths, and the burden that each averts."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from ....configs.scenarios import (
    REFERENCE,
    AnnualChangeScenario,
    PercentileScenario,
    Scenario,
    TargetScenario,
)
from ...analysis.estimates import SeriesSummary, build_key_table
from ...data.panel import SeriesKey
from ...data.table import KEYS
from ...formatting import DASH, format_count
from ...policy.scenarios import SCENARIO_CAVEAT
from .. import axes
from ..page import Block, Bullets, LabeledParagraph, Note, Section, Table
from ..series import get_display_factor
from ..style import PALETTE
from .fan_chart import draw_history, get_axis_label, get_panel_title
from .report_data import ReportData, ReportPart
from .text_formatting import describe_population, describe_quantity, format_value

MAX_SHOWN_SERIES = 6
METHOD = (
    "Each scenario sets the age-specific rates after its start year; counts and totals follow from "
    "them and the reference's population. The burden averted is the reference minus the scenario, "
    "and its interval comes from draws that the two share up to the start year."
)
AVERTED_FOOTNOTE = (
    "A negative figure means that the reference is lower than the scenario. For prevalence, the "
    "cumulative figure is in person-years."
)


def build_part(data: ReportData) -> ReportPart:
    if (rows := data.analysis.policy.scenarios) is None:
        return ReportPart()
    reported = rows[rows["year"].isin(data.estimates.years)]
    shown = _select_series(data, reported)
    definitions = [
        f"{name}: {describe_scenario(scenario)}"
        for name, scenario in data.analysis.options.scenarios.items()
    ]
    blocks: list[Block] = [Note(SCENARIO_CAVEAT), Bullets(definitions)]
    blocks += map(Note, rows.attrs["scenario_notes"])
    summary = []
    if shown:
        draw = partial(_draw, data, shown, build_key_table(shown).merge(rows))
        caption = "The median projection under the reference and under each scenario."
        blocks.append(axes.create_journal_chart("scenarios", caption, draw, len(shown), 2))
        blocks.append(_build_table(data, shown, reported))
        if shown[0].is_count:
            summary = [LabeledParagraph("Scenarios", _describe_averted(data, shown[0], reported))]
    return ReportPart(
        [Section("Scenarios", blocks)],
        summary=summary,
        methods=[LabeledParagraph("Scenarios", f"{METHOD} {SCENARIO_CAVEAT}")],
        tables={"scenarios.csv": rows},
        sheets={"Scenarios": build_key_table(data.estimates.series).merge(reported)[list(rows)]},
    )


def describe_scenario(scenario: Scenario) -> str:
    opening = f"after {scenario.start_year}, the rate at each age"
    match scenario:
        case AnnualChangeScenario(annual_change=0):
            return f"{opening} stays as it is."
        case AnnualChangeScenario(annual_change=change):
            return f"{opening} {'rises' if change > 0 else 'falls'} by {abs(change):g}% a year."
        case PercentileScenario(percentile=percentile):
            return (
                f"{opening} changes each year at percentile {percentile:g} of the locations' past "
                "annual change in that rate."
            )
        case TargetScenario(change_percent=change):
            offset = f"{abs(change):g}% {'above' if change > 0 else 'below'} " if change else ""
            return (
                f"{opening} moves in a straight line to {offset}that of {scenario.baseline_year} "
                f"by {scenario.target_year}, and stays there."
            )
    raise TypeError(f"Unknown kind of scenario: {scenario!r}.")


def _select_series(data: ReportData, rows: pd.DataFrame) -> list[SeriesSummary]:
    """Return the headline series that have scenarios, or else the first tabulated ones that do."""
    available = set(map(SeriesKey._make, rows[KEYS].to_numpy()))
    headlines = [series for row in data.estimates.headlines for series in row]
    for candidates in (headlines, data.estimates.series):
        if series := [summary for summary in candidates if summary.key in available]:
            return series[:MAX_SHOWN_SERIES]
    return []


def _describe_averted(data: ReportData, series: SeriesSummary, rows: pd.DataFrame) -> str:
    year = data.estimates.years[-1]
    rows = build_key_table([series]).merge(rows[(rows["year"] == year)])
    subject = describe_quantity(series) + describe_population(series, data.estimates.locations)
    differences = [
        f"{format_count(abs(row.averted))} {'lower' if row.averted >= 0 else 'higher'} under "
        f"\N{LEFT DOUBLE QUOTATION MARK}{row.scenario}\N{RIGHT DOUBLE QUOTATION MARK}"
        for row in rows[rows["scenario"] != REFERENCE].itertuples()
    ]
    return (
        f"Compared with the projection for {year}, {subject} is {'; '.join(differences)}. "
        f"{SCENARIO_CAVEAT}"
    )


def _build_table(data: ReportData, shown: Sequence[SeriesSummary], rows: pd.DataFrame) -> Table:
    def format_cell(series: SeriesSummary, *interval: float) -> str:
        value, lower, upper = (format_value(series, number) for number in interval)
        bounds = f"({lower} to {upper})".replace(" ", "\N{NO-BREAK SPACE}")
        return f"{value} {bounds}" if lower != upper else value

    cells = []
    for series in shown:
        own_rows = build_key_table([series]).merge(rows).sort_values("year", kind="stable")
        for row in own_rows.to_dict("records"):
            averted = [
                format_cell(series, row[name], row[f"{name}_lower"], row[f"{name}_upper"])
                if pd.notna(row[name]) and row["scenario"] != REFERENCE
                else DASH
                for name in ("averted", "cumulative_averted")
            ]
            value = format_cell(series, row["value"], row["lower_95"], row["upper_95"])
            cells.append(
                [data.names[series.key], str(row["year"]), row["scenario"], value, *averted]
            )
    headers = [
        ("", "Series"),
        ("", "Year"),
        ("", "Scenario"),
        ("Projection (95% interval)", "Value"),
    ]
    headers += [("Averted (95% interval)", name) for name in ("In that year", "Up to that year")]
    frame = pd.DataFrame(cells, columns=pd.MultiIndex.from_tuples(headers))
    frame["", "Series"] = frame["", "Series"].mask(frame["", "Series"].duplicated(), "")
    caption = "The projection under each scenario. scenarios.csv has every series and year."
    return Table(frame, caption, footnote=AVERTED_FOOTNOTE)


def _draw(
    data: ReportData, shown: Sequence[SeriesSummary], rows: pd.DataFrame, figure: Figure
) -> None:
    panels = axes.create_panels(figure, list(map(get_panel_title, shown)), 2)
    for panel, series in zip(panels, shown, strict=True):
        draw_history(panel, data.history_lookup[series.key], band=False)
        paths = build_key_table([series]).merge(rows).groupby("scenario", sort=False)
        for (name, path), colour in zip(paths, cycle(PALETTE), strict=False):
            values = get_display_factor(series.key) * path["value"]
            style = {"zorder": 3} if name == REFERENCE else {"ls": "--"}
            # A legend omits labels that start with an underscore.
            panel.plot(path["year"], values, color=colour, label=f" {name}", **style)
        axes.format_time_axes(panel, get_axis_label(series), from_zero=True)
    axes.add_legend(figure, panels)
