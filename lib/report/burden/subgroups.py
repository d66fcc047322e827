"""The section that compares locations, sexes and ages."""

from collections.abc import Mapping
from functools import partial

from matplotlib.figure import Figure

from ...analysis.estimates import SeriesSummary
from ...data.locations import LocationLevel
from .. import axes
from ..page import Block, Chart, Note, Section
from ..style import BLUE, PALETTE, VERMILION
from . import ages
from .fan_chart import draw_overlay, get_panel_title
from .report_data import ReportData, ReportPart

MAX_PANELS = 4
SEX_COLOURS = {"Female": VERMILION, "Male": BLUE}
LOCATIONS_ADVICE = "To compare locations, download more than one."
SEXES_ADVICE = "To compare the sexes, download Male and Female as well as Both."


def build_part(data: ReportData) -> ReportPart:
    charts = {
        LOCATIONS_ADVICE: build_locations_chart(data),
        SEXES_ADVICE: build_sexes_chart(data),
        ages.AGES_ADVICE: ages.build_chart(data),
    }
    blocks: list[Block] = [*filter(None, charts.values()), *ages.build_blocks(data)]
    if advice := [text for text, chart in charts.items() if not chart]:
        blocks.append(Note(" ".join(advice)))
    table = ages.build_table(data)
    return ReportPart(
        [Section("Locations, sexes and ages", blocks)],
        tables={} if table is None else {"change_by_age.csv": table},
        sheets={} if table is None else {"Change by age": table},
    )


def select_compared_locations(data: ReportData) -> list[str]:
    """Return the focus and its neighbours, or else the locations from the widest level down.

    A total is left out where there are others to compare, since its count dwarfs theirs.
    """
    if comparison := data.analysis.focus_comparison:
        neighbours = [row[0].key.location for row in comparison.neighbours]
        return [comparison.series.key.location, *neighbours]
    locations = data.estimates.locations
    labels = list(dict.fromkeys(series.key.location for series in data.estimates.series))
    parts = [label for label in labels if locations.get_level(label) is not LocationLevel.GLOBAL]
    ordered = sorted(parts if len(parts) > 1 else labels, key=locations.get_depth)
    if len(ordered) > 2 and locations.get_depth(ordered[0]) < locations.get_depth(ordered[1]):
        del ordered[0]  # the one region that contains the others
    return list(dict.fromkeys([*filter(None, [data.focus]), *ordered]))


def build_locations_chart(data: ReportData) -> Chart | None:
    labels = select_compared_locations(data)
    colours = dict(zip(labels, PALETTE, strict=False))
    omitted = f" The first {len(colours)} of {len(labels):,}." if len(labels) > len(colours) else ""
    caption = f"Locations compared.{omitted}{_describe_dashes(data)}"
    return _build_overlay_chart(data, "places", caption, "location", colours, row_height=2.4)


def build_sexes_chart(data: ReportData) -> Chart | None:
    caption = f"The sexes compared.{_describe_dashes(data, ', and shaded as in the fan charts')}"
    return _build_overlay_chart(data, "sexes", caption, "sex", SEX_COLOURS, row_height=2.15)


def _describe_dashes(data: ReportData, shading: str = "") -> str:
    return "" if data.estimates.forecast is None else f" Projections are dashed{shading}."


def _build_overlay_chart(
    data: ReportData,
    name: str,
    caption: str,
    dimension: str,
    colours: Mapping[str, str],
    row_height: float,
) -> Chart | None:
    """Return a panel for each headline series that has variants among the labels of `colours`."""
    groups = []
    for series in (series for row in data.estimates.headlines for series in row):
        variants = data.estimates.find_variants(series, dimension)
        if len(group := {label: variants[label] for label in colours if label in variants}) > 1:
            groups.append(group)
        if len(groups) == MAX_PANELS:
            break
    if not groups:
        return None
    draw = partial(_draw_overlays, data, groups, dimension, colours)
    return axes.create_journal_chart(name, caption, draw, len(groups), 2, row_height)


def _draw_overlays(
    data: ReportData,
    groups: list[dict[str, SeriesSummary]],
    dimension: str,
    colours: Mapping[str, str],
    figure: Figure,
) -> None:
    titles = [get_panel_title(next(iter(group.values())), without=dimension) for group in groups]
    panels = axes.create_panels(figure, titles, 2)
    for panel, group in zip(panels, groups, strict=True):
        draw_overlay(data, panel, group, colours, with_bands=dimension == "sex")
    axes.add_legend(figure, panels)
