"""The burden by age: its profile, and which age groups bear its change."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...analysis.changes import AgeContributions
from ...analysis.estimates import SeriesSummary
from ...data.ages import parse_age_intervals, tile_ages
from ...data.panel import SeriesKey
from ...formatting import DASH, format_count, format_scaled_count, format_year_range
from .. import axes
from ..page import Block, Chart, Table
from ..series import format_topic, get_unit, join_labels
from ..style import BLACK, BLUE
from .fan_chart import BAND_OPACITY, LEVEL_BOUNDS, get_panel_title
from .report_data import ReportData
from .table_one import choose_count_unit
from .text_formatting import capitalize_sentence, describe_ages

MAX_PANELS = 4
AGES_ADVICE = (
    "To see the burden by age, download the five-year age groups (<5, 5-9, and so on to 95+) as "
    "well as All ages and Age-standardized."
)

# A headline series, and the keys of its age groups in one metric, youngest first
type AgeProfile = tuple[SeriesSummary, list[SeriesKey]]


def describe_main_ages(data: ReportData) -> list[str]:
    """Return the summary's sentences on the ages that bear the lead count's change."""
    sentences = []
    for result in _select_lead_contributions(data):
        if not result.main_ages:
            continue
        (ages, change), (start, end) = result.main_ages, result.period
        is_past, fraction = end <= result.series.last.year, change / result.change
        share = f"{fraction:.0%}" if fraction < 1.005 else "more than all"
        sentences.append(
            f"People {describe_ages(ages)} {'accounted' if is_past else 'account'} for {share} of "
            f"the {'' if is_past else 'projected '}{'rise' if change > 0 else 'fall'} from {start} "
            f"to {end} ({format_count(abs(change))} {'more' if change > 0 else 'fewer'})."
        )
    return sentences


def build_blocks(data: ReportData) -> list[Block]:
    """Return the table of the lead count by age group, if it has any."""
    if not (results := _select_lead_contributions(data)):
        return []
    lead = data.estimates.lead
    scale, unit = choose_count_unit(results[0].groups["final"].tolist())
    levels, changes = {}, {}
    for result in results:
        groups = result.groups.set_index("age").query("initial != 0 or final != 0")
        start, end = result.period
        for year, column in ((start, "initial"), (end, "final")):
            header = f"{year}, projected" if year > lead.last.year else str(year)
            counts = groups[column].map(partial(format_scaled_count, scale=scale))
            levels[join_labels("Number", unit), header] = counts
        group = f"Change, {format_year_range(result.period)}"
        counts = groups["change"].map(partial(format_scaled_count, scale=scale))
        changes[group, capitalize_sentence(unit or "number")] = counts
        changes[group, "% of the net change"] = (100 * groups["change"] / result.change).map(
            "{:z.1f}".format
        )
    frame = pd.DataFrame(levels | changes).fillna(DASH)
    frame = frame.loc[list(parse_age_intervals(frame.index))]
    frame.insert(0, ("", "Age"), frame.index)
    subject = join_labels(format_topic(lead.key, with_cause=True), get_panel_title(lead, "age")[0])
    return [Table(frame, f"{subject}: the change by age group. Unrounded in change_by_age.csv.")]


def build_table(data: ReportData) -> pd.DataFrame | None:
    """Return change_by_age.csv: a row per headline count, period and age group."""
    parts = [
        pd.DataFrame([result.series.key._replace(age=age) for age in result.groups["age"]])
        .assign(start=result.period.start, end=result.period.end)
        .join(result.groups.drop(columns="age"))
        for result in data.analysis.age_contributions
    ]
    return pd.concat(parts, ignore_index=True) if parts else None


def build_chart(data: ReportData) -> Chart | None:
    profiles: list[AgeProfile] = []
    for series in (row[0] for row in data.estimates.headlines[:MAX_PANELS]):
        labels = pd.DataFrame([series.key]).drop(columns=["metric", "age"])
        rows = data.catalog[data.catalog["metric"] != "Percent"].merge(labels)
        for metric, ages in rows.groupby("metric")["age"]:
            keys = [series.key._replace(metric=str(metric), age=age) for age in tile_ages(ages)]
            profiles += [(series, keys)] if len(keys) > 1 else []
    if not (profiles := profiles[:MAX_PANELS]):
        return None
    projected = (
        "" if data.estimates.forecast is None else ", and as projected with its 95% interval"
    )
    caption = f"The burden by age in the last year of estimates{projected}."
    draw = partial(_draw_profiles, data, profiles)
    return axes.create_journal_chart("ages", caption, draw, len(profiles), 2)


def _select_lead_contributions(data: ReportData) -> list[AgeContributions]:
    return [r for r in data.analysis.age_contributions if r.series is data.estimates.lead]


def _draw_profiles(data: ReportData, profiles: list[AgeProfile], figure: Figure) -> None:
    titles = [get_panel_title(series, without="age") for series, _ in profiles]
    panels = axes.create_panels(figure, titles, 2)
    for panel, (series, keys) in zip(panels, profiles, strict=True):
        start_ages = [i.start for i in parse_age_intervals(key.age for key in keys).values()]
        curves = [(data.history_lookup, series.last.year, ["value"], BLACK, "")]
        curves += [
            (data.forecast_lookup, projected.year, ["value", *LEVEL_BOUNDS], BLUE, ", projected")
            for projected in series.projections[-1:]
        ]
        for lookup, year, columns, colour, suffix in curves:
            by_year = [
                {row[0]: row[1:] for row in lookup.get_array(k, "year", *columns)} for k in keys
            ]
            values, *bounds = np.array(
                [rows.get(year, [np.nan] * len(columns)) for rows in by_year]
            ).T
            panel.plot(
                start_ages, values, color=colour, marker="o", ms=2.5, label=f"{year}{suffix}"
            )
            if bounds:
                lower, upper = bounds
                panel.fill_between(
                    start_ages,
                    lower,
                    upper,
                    color=BLUE,
                    alpha=BAND_OPACITY,
                    lw=0,
                    label="95% interval",
                )
        panel.set_xlabel("Age at the start of the group, years")
        unit = get_unit(keys[0])
        axes.format_value_axis(panel, f"rate {unit}" if unit.startswith("per ") else unit, True)
    axes.add_legend(figure, panels)
