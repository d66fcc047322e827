"""Panels of one series' history and projection, and of several series overlaid."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...analysis.estimates import SeriesSummary
from ...data.ages import is_age_standardized
from .. import axes
from ..page import Chart
from ..series import (
    CHANGE_BOUNDS,
    TREND_BOUNDS,
    format_subgroup,
    format_topic,
    get_display_factor,
    get_unit,
    join_labels,
)
from ..style import BLACK, BLUE
from .intervals import ALLOWANCES
from .report_data import ReportData
from .text_formatting import describe_metric, format_value

LEVEL_BOUNDS = ["lower_95", "upper_95"]
BAND_OPACITY = 0.2
# Ratios to the highest estimate or projected value: a y axis that would end above the first is cut
# at the second, so that a wide interval does not flatten the history.
MAX_AXIS_RATIO, CUT_AXIS_RATIO = 2.2, 1.8


def build_fan_chart(
    data: ReportData, name: str, series: Sequence[SeriesSummary], subject: str
) -> Chart:
    """Return a chart with a panel for each of `series`, whose caption opens with `subject`."""
    caption = f"{subject}."
    if any(summary.last.level.lower < summary.last.level.upper for summary in series):
        caption += " Grey shading is the estimates' 95% uncertainty interval."
    if interval_type := data.interval_type:
        shading = "Blue shading is its 95% interval."
        if interval_type == "revised":
            shading = (
                "Blue shading is the 95% interval of its change from the last estimate. Bars are "
                "those of its value, whose starting level is uncertain too; an arrow gives the end "
                "of one that leaves the panel."
            )
        caption += (
            f" The projection is the median, dotted where it is further ahead than backtests "
            f"reach. {shading} The intervals allow for {ALLOWANCES[interval_type]}."
        )
    draw = partial(_draw_fans, data, series)
    row_height = 2.0 if len(series) > 1 else 2.3
    return axes.create_journal_chart(name, caption, draw, len(series), 2, row_height)


def get_panel_title(series: SeriesSummary, without: str = "") -> list[str]:
    """Return the title's lines, leaving out the dimension `without`: location, sex or age."""
    key, (sex, ages) = series.key, series.subgroup
    location = "" if without == "location" else key.location
    subgroup = format_subgroup("" if without == "sex" else sex, "" if without == "age" else ages)
    return [join_labels(location, subgroup), format_topic(key, with_cause=True)]


def get_axis_label(series: SeriesSummary) -> str:
    """Return such as "number" or "crude rate per 100,000"."""
    unit = get_unit(series.key)
    if series.is_count or describe_metric(series) in ("level", "value"):
        return unit
    if series.key.metric != "Rate" and not is_age_standardized(series.key.age):
        return unit
    return f"{describe_metric(series)}{' ' if unit.startswith('per ') else ', '}{unit}".strip(", ")


def draw_history(panel: Axes, history: pd.DataFrame, band: bool = True) -> None:
    """Draw the estimates, with their bounds if `band`. The line breaks where years are missing."""
    years = range(history["year"].min(), history["year"].max() + 1)
    rows = history.set_index("year").reindex(years)
    if band and rows["lower"].notna().any():
        panel.fill_between(years, rows["lower"], rows["upper"], color="0.85", linewidth=0)
    panel.plot(years, rows["value"], color=BLACK, marker="o", ms=1.6, lw=1, label="Estimate")


def draw_error_bars(
    panel: Axes, years: ArrayLike, values: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> None:
    """Draw the intervals of projected values, where a band would jump at the first year."""
    style: dict[str, Any] = {"fmt": "o", "color": BLUE, "ms": 3, "elinewidth": 0.9, "capsize": 2.5}
    errors = np.abs([values - lower, upper - values])
    panel.errorbar(years, values, errors, label="95% interval of the value", **style)


def draw_overlay(
    data: ReportData,
    panel: Axes,
    series: Mapping[str, SeriesSummary],
    colours: Mapping[str, str],
    with_bands: bool = False,
) -> None:
    """Draw a line for each of `series`, by label, dashed where it is projected."""
    for label, summary in series.items():
        history, colour = data.history_lookup[summary.key], colours[label]
        width = 2.4 if label == data.focus else 1.3
        # A legend omits labels that start with an underscore.
        panel.plot("year", "value", data=history, color=colour, lw=width, label=f" {label}")
        if summary.projections:
            fan = build_fan(data, summary)
            panel.plot("year", "value", data=fan, color=colour, lw=width, ls="--", label="_dashed")
            if with_bands:
                axes.draw_band(panel, fan, ["lower", "upper"], color=colour, alpha=0.15)
    axes.format_time_axes(panel, get_axis_label(next(iter(series.values()))), from_zero=True)


def build_fan(data: ReportData, series: SeriesSummary) -> pd.DataFrame:
    """Return year, value, lower, upper and extrapolation from the last estimate on."""
    columns = ["year", "value", "lower", "upper", "extrapolation"]
    return pd.DataFrame(get_fan_array(data, series), columns=columns)


def get_fan_array(data: ReportData, series: SeriesSummary) -> np.ndarray:
    """Return `build_fan` as [year, column].

    The band continues the last estimate's. A revised level would jump at the first projected year,
    so that band is of the change from the last estimate instead.
    """
    last = np.multiply(series.last.level, get_display_factor(series.key))
    rows = data.forecast_lookup.get_array(
        series.key, "year", "value", *LEVEL_BOUNDS, "extrapolation", *CHANGE_BOUNDS, *TREND_BOUNDS
    ).astype(float)
    if data.interval_type == "revised":
        rows[:, 2:4] = last[0] * (1 + rows[:, 5:7] / 100) if last[0] > 0 else rows[:, 7:9]
    if data.interval_type != "release" or np.isnan(last).any():
        last[1:] = last[0]
    return np.vstack([[series.last.year, *last, False], rows[:, :5]])


def _draw_fans(data: ReportData, series: Sequence[SeriesSummary], figure: Figure) -> None:
    panels = axes.create_panels(figure, list(map(get_panel_title, series)), 2)
    for panel, summary in zip(panels, series, strict=True):
        history = data.history_lookup[summary.key]
        draw_history(panel, history)
        if summary.projections:
            _draw_fan(data, panel, summary, history)
        elif data.estimates.forecast is not None:
            panel.text(0.98, 0.03, "no forecast", ha="right", size=8, transform=panel.transAxes)
        has_limits = not panel.get_autoscaley_on()
        axes.format_time_axes(panel, get_axis_label(summary), from_zero=not has_limits)
    axes.add_legend(figure, panels)


def _draw_fan(data: ReportData, panel: Axes, series: SeriesSummary, history: pd.DataFrame) -> None:
    fan, is_revised = build_fan(data, series), data.interval_type == "revised"
    tested_count = len(fan) - int(fan["extrapolation"].sum())
    panel.plot("year", "value", data=fan.iloc[:tested_count], color=BLUE, label="Projection")
    untested = fan.iloc[tested_count - 1 :]
    panel.plot("year", "value", data=untested, color=BLUE, ls=":", label="_untested")
    label = "95% interval of the change" if is_revised else "95% interval"
    axes.draw_band(panel, fan, ["lower", "upper"], color=BLUE, alpha=BAND_OPACITY, label=label)
    factor = get_display_factor(series.key)
    if is_revised:
        years = [projected.year for projected in series.projections]
        draw_error_bars(panel, years, *factor * np.array([p.level for p in series.projections]).T)
    highest = max(history["value"].max(), fan["value"].max())
    if panel.dataLim.ymin >= 0 and panel.dataLim.ymax > MAX_AXIS_RATIO * highest > 0:
        top = CUT_AXIS_RATIO * highest
        panel.set_ylim(0, top)
        final = series.projections[-1]
        if factor * final.level.upper > top:
            text = f"\N{UPWARDS ARROW} {format_value(series, final.level.upper)}"
            panel.annotate(
                text,
                (final.year, top),
                (-3, -2),
                textcoords="offset points",
                ha="right",
                va="top",
                size=7,
                color=BLUE,
            )
