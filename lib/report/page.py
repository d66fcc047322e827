"""A page of text, tables and charts, rendered as one self-contained HTML file.

Every string is treated as text: nothing in a label can become markup or mathematics.
"""

import base64
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from ..formatting import DASH, format_number
from .styled_figure import StyledFigure

IMAGE_FORMATS = ["pdf", "svg", "png"]
PAGE_WIDTH, JOURNAL_WIDTH, PHONE_WIDTH = 10.0, 7.2, 3.6  # of a chart, in inches

Format = str | Callable[[Any], str]  # a pattern such as "{:.0%}", or a function


@dataclass(frozen=True)
class Note:
    """A paragraph that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class LabeledParagraph:
    """A paragraph that opens with a few words in bold."""

    lead: str
    text: str


@dataclass(frozen=True)
class Link:
    """A paragraph that links to a file beside the page."""

    text: str
    path: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Fact:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Facts:
    """A row of headline figures."""

    facts: Sequence[Fact]


@dataclass(frozen=True)
class Table:
    """Floats are shown to three significant figures, or by their column's entry in `formats`.

    Columns named by pairs are grouped under the first name. Those of a named group hold
    "value (interval)", which is shown on two lines.
    """

    frame: pd.DataFrame
    caption: str
    formats: Mapping[str, Format] = field(default_factory=dict)
    collapsed: bool = False  # shown only when the reader opens it
    max_rows: int = 1000  # further rows are counted, not shown
    footnote: str = ""
    indents: Sequence[int] = ()  # each row's nesting depth, if the rows are nested
    bold_rows: Collection[int] = ()  # row indices

    @property
    def headers(self) -> list[str]:
        return [str(name) for name in self.frame.columns.get_level_values(-1)]

    @property
    def column_groups(self) -> list[tuple[str, int]]:
        """Each group's name and column count; empty if the columns are not grouped."""
        if self.frame.columns.nlevels == 1:
            return []
        names = self.frame.columns.get_level_values(0)
        return [(name, len(list(columns))) for name, columns in groupby(names)]

    @property
    def numeric_columns(self) -> list[bool]:
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]


@dataclass(frozen=True)
class Chart:
    """`draw` fills an empty figure of `height` inches, saved as figures/<name> in each format."""

    name: str
    caption: str
    draw: Callable[[Figure], object]
    height: float = 3.6
    warning: str = ""  # replaces the page's warning
    credit: str = ""  # follows the page's credit
    width: float = PAGE_WIDTH
    phone_height: float = 0  # if given, it is drawn again for phones; otherwise it scrolls there

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9_-]+", self.name):
            raise ValueError(f"Chart name must consist of a-z, 0-9, _ and -, got {self.name!r}.")


@dataclass(frozen=True)
class Thumbnail:
    """A thumbnail chart. Shapes map "band", "fan", "line" or "forecast" to points in [0, 1]."""

    title: str
    detail: str
    shapes: Mapping[str, Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Gallery:
    """Thumbnails drawn by the browser, for when there are too many series to chart."""

    thumbnails: Sequence[Thumbnail]
    caption: str


Block = str | LabeledParagraph | Link | Bullets | Note | Facts | Table | Chart | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # a string is a paragraph
    in_brief: bool = False  # if any section is, only those are printed by default


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    warning: str = ""  # a few words, such as "Simulated data", on the page and on every chart
    credit: str = ""  # one line under every chart

    @property
    def blocks(self) -> list[Block]:
        return [block for section in self.sections for block in section.blocks]


def render_page(page: Page) -> dict[str, bytes]:
    """Return the page's files by relative path: report.html, and its charts under figures/."""
    charts = [block for block in page.blocks if isinstance(block, Chart)]
    names = [chart.name for chart in charts]
    if len(set(names)) < len(names):
        raise ValueError(f"Chart names on a page must be unique, got {names}.")
    files = {
        f"figures/{chart.name}.{image_format}": image
        for chart in charts
        for image_format, image in render_images(chart, page.warning, page.credit).items()
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        page=page,
        images={name: files[f"figures/{name}.svg"] for name in names},
        phone_images={c.name: _render_phone_image(c, page) for c in charts if c.phone_height},
        encode_svg=lambda svg: f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}",
        format_cells=format_cells,
        format_points=lambda xy: " ".join(f"{400 * x:.0f},{160 - 160 * y:.0f}" for x, y in xy),
        get_block_type=lambda block: type(block).__name__,
    )
    return files | {"report.html": html.encode()}


def draw_chart(chart: Chart, warning: str = "", credit: str = "") -> StyledFigure:
    """Draw `chart`, with the page's `warning` and `credit` in its footer."""
    notices = chart.warning or warning, f"{credit} {chart.credit}".strip()
    return StyledFigure.from_drawing(chart.draw, chart.width, chart.height, *notices)


def render_images(chart: Chart, warning: str = "", credit: str = "") -> dict[str, bytes]:
    """Return `chart` as an image in each of `IMAGE_FORMATS`."""
    figure = draw_chart(chart, warning, credit)
    return {image_format: figure.to_bytes(image_format) for image_format in IMAGE_FORMATS}


def format_cells(table: Table) -> list[list[str]]:
    """Return the first `table.max_rows` rows as text. An undefined value is a dash."""
    columns = [
        [_format_cell(value, table.formats.get(name)) for value in column]
        for name, column in table.frame.head(table.max_rows).items()
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _format_cell(value: Any, pattern: Format | None) -> str:
    if pd.isna(value):
        return DASH
    if pattern:
        return pattern(value) if callable(pattern) else pattern.format(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return format_number(value) if isinstance(value, float) else str(value)


def _render_phone_image(chart: Chart, page: Page) -> bytes:
    stacked = replace(chart, width=PHONE_WIDTH, height=chart.phone_height)
    return draw_chart(stacked, page.warning, page.credit).to_bytes("svg")
