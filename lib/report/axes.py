"""Panel grids, axes and legends that the charts share. Sizes are in inches."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from string import ascii_uppercase
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..formatting import get_magnitude, wrap_label
from .page import JOURNAL_WIDTH, PHONE_WIDTH, Chart

TITLE_CHARACTERS_PER_INCH = 15
LEGEND_CHARACTERS_PER_INCH = 15
LEGEND_HANDLE_CHARACTERS = 7  # the width of an entry's handle and margins
TICK_STEPS = [1, 2, 5, 10]


def get_grid_shape(count: int, across: int = 4) -> tuple[int, int]:
    """Return the rows and columns for `count` panels, with at most `across` in a row."""
    row_count = math.ceil(count / across)
    return row_count, math.ceil(count / row_count)


def get_grid_height(count: int, row: float = 2.1, across: int = 4) -> float:
    """Return the figure height for `count` panels of height `row`; wide panels get 40% more."""
    row_count, column_count = get_grid_shape(count, across)
    return 0.6 + row_count * row * (1.4 if column_count <= across / 2 else 1)


def get_list_height(count: int) -> float:
    """Return the figure height for a chart of `count` labelled rows."""
    return 0.95 + 0.22 * count


def create_journal_chart(
    name: str,
    caption: str,
    draw: Callable[[Figure], object],
    count: int,
    across: int,
    row: float = 2.15,
) -> Chart:
    """Return a chart of `count` panels, each `row` high, as wide as a journal's two columns."""
    height = get_grid_height(count, row, across)
    return Chart(name, caption, draw, height, width=JOURNAL_WIDTH, phone_height=1 + count * row)


def create_panels(figure: Figure, titles: Sequence[Sequence[str]], across: int = 4) -> list[Axes]:
    """Add a lettered panel for each title, a list of lines. At phone width they are stacked."""
    width = figure.get_figwidth()
    row_count, column_count = get_grid_shape(len(titles), across if width > PHONE_WIDTH else 1)
    line_width = int(TITLE_CHARACTERS_PER_INCH * (width / column_count - 0.5))
    panels = []
    for index, title in enumerate(titles):
        panel = figure.add_subplot(row_count, column_count, index + 1)
        text = "\n".join(wrap_label(line, line_width, 3) for line in title if line)
        heading = panel.set_title(text, size=8)
        if 1 < len(titles) <= len(ascii_uppercase):
            panel.annotate(
                ascii_uppercase[index],
                (0, 1) if text else (0, 1.1),
                (-5, 1),
                xycoords=heading if text else "axes fraction",
                textcoords="offset points",
                ha="right",
                va="top",
                size=9.5,
                weight="bold",
            )
        panels.append(panel)
    return panels


def create_integer_locator(max_intervals: int) -> MaxNLocator:
    return MaxNLocator(max_intervals, integer=True, steps=TICK_STEPS, min_n_ticks=1)


def format_time_axes(panel: Axes, unit: str, from_zero: bool = False) -> None:
    """Label a panel of values by year. Call it after drawing the lines."""
    width = panel.bbox.width / panel.figure.dpi
    panel.xaxis.set_major_locator(create_integer_locator(7 if width > 2.4 else 5))
    panel.set_xlabel("Year")
    format_value_axis(panel, unit, from_zero)


def format_value_axis(panel: Axes, unit: str, from_zero: bool = False) -> None:
    """Give the y ticks equal decimals and one scale, which the label names after `unit`."""
    if from_zero and panel.dataLim.ymin >= 0:
        panel.set_ylim(0, 1.05 * panel.dataLim.ymax or 1)
    scale, scale_name = get_magnitude(max(map(abs, panel.get_ylim())))
    locator = MaxNLocator(5, steps=TICK_STEPS, min_n_ticks=3)
    first, second, *_ = locator.tick_values(*panel.get_ylim())
    decimals = max(-math.floor(math.log10(1.01 * (second - first) / scale)), 0)
    panel.yaxis.set_major_locator(locator)
    panel.yaxis.set_major_formatter(lambda value, _: f"{value / scale:z,.{decimals}f}")
    label = ", ".join(filter(None, [unit or "value", scale_name and f"{scale_name}s"]))
    lines = re.split(r" (?=per )", label[0].upper() + label[1:], maxsplit=1)
    panel.set_ylabel("\n".join(wrap_label(line, 24) for line in lines))
    panel.grid(axis="y")
    panel.set_axisbelow(True)


def draw_band(
    panel: Axes, rows: pd.DataFrame, bounds: list[str], along: str = "year", **style: Any
) -> None:
    """Shade between the two columns `bounds` of `rows`, against the column `along`."""
    panel.fill_between(rows[along], rows[bounds[0]], rows[bounds[1]], linewidth=0, **style)


def set_row_labels(panel: Axes, names: list[str], labelled: bool = True) -> None:
    """Make the y axis a striped list of `names`, top down. Unless `labelled`, omit the text."""
    ticks = range(len(names)) if labelled else range(0)
    panel.set_yticks(ticks, names[: len(ticks)], size=8.5)
    panel.tick_params(axis="y", length=0)
    panel.set_ylim(len(names) - 0.5, -0.5)
    for index in range(0, len(names), 2):
        panel.axhspan(index - 0.5, index + 0.5, color="0.96", linewidth=0, zorder=0)
    panel.xaxis.set_major_locator(MaxNLocator(5, steps=TICK_STEPS))


def add_legend(figure: Figure, axes: Iterable[Axes]) -> None:
    """Add one legend above all panels, with each label of `axes` once."""
    entries: dict[str, Artist] = {}
    for panel in axes:
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    labels = [wrap_label(label, 36, 2) for label in entries]
    widths = sorted(max(map(len, label.split("\n"))) + LEGEND_HANDLE_CHARACTERS for label in labels)
    capacity = LEGEND_CHARACTERS_PER_INCH * figure.get_figwidth()
    max_columns = max(sum(total <= capacity for total in accumulate(reversed(widths))), 1)
    _, column_count = get_grid_shape(len(entries), max_columns)
    figure.legend(
        entries.values(), labels, loc="outside upper center", ncols=column_count, fontsize=8
    )
