"""The maps of the lead topic's level and change, past and projected."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from statistics import mode
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ...analysis.estimates import SeriesSummary
from ...data.shapes import MAP_NOTICE, load_country_shapes
from ...formatting import format_count, format_list, format_number, wrap_label
from .. import axes
from ..choropleth import BaseMap, create_color_scale, draw_color_bar
from ..page import Chart, Section
from ..series import format_subgroup, format_topic, get_display_factor, join_labels
from .fan_chart import get_axis_label
from .report_data import ReportData, ReportPart
from .text_formatting import format_signed_percent

MIN_COUNTRIES = 3
MAP_ADVICE = f"A map needs the same series for at least {MIN_COUNTRIES} countries."


class MapPanel(NamedTuple):
    title: str
    values: Mapping[str, float]  # by ISO3 code
    is_change: bool


def build_part(data: ReportData) -> ReportPart:
    chart = build_chart(data)
    return ReportPart([Section("Maps", [chart])] if chart else [])


def build_chart(data: ReportData) -> Chart | None:
    """Return the maps of the first headline series, rates first, that enough countries have."""
    estimates, shapes = data.estimates, load_country_shapes()
    for series in (series for row in estimates.headlines for series in reversed(row)):
        variants = estimates.find_variants(series, "location")
        codes = {label: estimates.locations.locations[label].iso3 for label in variants}
        countries = {code: variants[label] for label, code in codes.items() if code in shapes}
        if len(countries) >= MIN_COUNTRIES:
            break
    else:
        return None
    panels, key = _build_panels(countries, get_display_factor(series.key)), series.key
    subject = join_labels(format_topic(key, with_cause=True), format_subgroup(key.sex, key.age))
    caption = (
        f"{subject}, by country. The classes are quantiles, and the maps of the level share "
        "theirs. Small countries are dots. Grey: no value. Dotted borders are disputed."
    )
    if unmapped := [label for label, code in codes.items() if code and code not in shapes]:
        caption += f" Not drawn, for lack of a shape: {format_list(unmapped)}."
    if any(point.is_extrapolated for c in countries.values() for point in c.projections[:1]):
        caption += " The projected year is an extrapolation."
    format_level = _format_compact_count if series.is_count else format_number
    draw = partial(
        _draw_maps,
        panels,
        join_labels(
            format_topic(key, with_cause=True),
            format_subgroup(*series.subgroup),
            get_axis_label(series),
        ),
        format_level,
    )
    chart = axes.create_journal_chart("map", f"{caption} {MAP_NOTICE}", draw, len(panels), 2)
    height = 0.2 + 1.12 * len(panels)
    return replace(chart, credit=MAP_NOTICE, height=height, phone_height=0.4 + 2.4 * len(panels))


def _build_panels(countries: Mapping[str, SeriesSummary], factor: float) -> list[MapPanel]:
    """Return the level and the change in the last estimated year, then in the first reported one.

    A country whose years differ from most countries' has no value in the panels concerned.
    """
    first_year, last_year = mode((c.first.year, c.last.year) for c in countries.values())
    current = {code: c for code, c in countries.items() if c.last.year == last_year}
    levels = {code: factor * c.last.level.value for code, c in current.items()}
    changes = {code: c.change.value for code, c in current.items() if c.first.year == first_year}
    panels = [
        MapPanel(f"Level in {last_year}", levels, False),
        MapPanel(f"Change from {first_year} to {last_year}", changes, True),
    ]
    if projected := {code: c.projections[0] for code, c in current.items() if c.projections}:
        year = next(iter(projected.values())).year
        levels = {code: factor * point.level.value for code, point in projected.items()}
        changes = {code: point.change.value for code, point in projected.items()}
        panels += [
            MapPanel(f"Projected level in {year}", levels, False),
            MapPanel(f"Projected change from {last_year} to {year}", changes, True),
        ]
    return panels


def _draw_maps(
    panels: list[MapPanel], level_label: str, format_level: Callable[[float], str], figure: Figure
) -> None:
    base_map = BaseMap.from_countries(panels[0].values)
    levels = [value for panel in panels if not panel.is_change for value in panel.values.values()]
    subplots = axes.create_panels(figure, [[panel.title] for panel in panels], across=2)
    for panel, subplot in zip(panels, subplots, strict=True):
        values = list(panel.values.values()) if panel.is_change else levels
        scale = create_color_scale(np.array(values), panel.is_change)
        base_map.draw_values(subplot, panel.values, scale)
        if panel.is_change:
            draw_color_bar(subplot, scale, "Change", format_signed_percent)
        else:
            draw_color_bar(subplot, scale, wrap_label(level_label, 60, 2), format_level)


def _format_compact_count(count: float) -> str:
    return format_count(count).replace(" ", "\n")
