"""Render a page's methods, tables and figure legends as a Word document, for a manuscript."""

import io
from collections.abc import Iterator, Sequence
from xml.sax.saxutils import escape

import docx
import numpy as np
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor

from ..formatting import replace_unprintable
from .page import Block, Bullets, Chart, LabeledParagraph, Note, Page, Table, format_cells

FONT = "Times New Roman"
A4_WIDTH, A4_HEIGHT = Mm(210), Mm(297)
TEXT_MARGIN, TABLE_MARGIN = Mm(25), Mm(15)
# Each style's font size, and the space after its paragraphs, in points
STYLE_SIZES = {
    "Normal": (11, 8),
    "Title": (16, 8),
    "Heading 1": (13, 6),
    "Caption": (10, 4),
    "Table Text": (8, 0),
    "Table Note": (8, 12),
}
MAX_COLUMN_CHARACTERS = 32
CHARACTER_TWIPS, CELL_MARGIN_TWIPS, INDENT_TWIPS = 105, 50, 130
RULE = 'w:val="single" w:sz="6" w:color="000000"'


def render_word_document(page: Page, methods: Sequence[Block]) -> bytes:
    """Return the paragraphs of `methods`, then the legends and tables of `page`, numbered alike."""
    document = _create_document(page)
    document.add_heading("Methods")
    for block in methods:
        _add_text(document, block)
    document.add_heading("Figure legends")
    charts = (block for block in page.blocks if isinstance(block, Chart))
    for number, chart in enumerate(charts, start=1):
        legend = f"{chart.caption} (figures/{chart.name}.pdf)"
        _add_text(document, LabeledParagraph(f"Figure {number}", legend))

    section = document.add_section()
    section.orientation = WD_ORIENT.LANDSCAPE
    section.page_width, section.page_height = A4_HEIGHT, A4_WIDTH
    section.left_margin = section.right_margin = TABLE_MARGIN
    section.top_margin = section.bottom_margin = Mm(20)
    document.add_heading("Tables")
    tables = (block for block in page.blocks if isinstance(block, Table))
    for number, table in enumerate(tables, start=1):
        _add_table(document, table, number)
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def _create_document(page: Page) -> Document:
    document = docx.Document()
    properties = document.core_properties
    properties.title = replace_unprintable(page.title)[:255]  # the format's limit
    properties.author = properties.comments = ""
    for name, (size, space_after) in STYLE_SIZES.items():
        if name not in document.styles:
            document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        style = document.styles[name]
        style.element.get_or_add_rPr().clear()  # the template's theme fonts would override FONT
        style.font.name, style.font.size, style.font.color.rgb = FONT, Pt(size), RGBColor(0, 0, 0)
        style.font.bold = name in ("Title", "Heading 1")
        style.paragraph_format.space_after = Pt(space_after)
        style.paragraph_format.line_spacing = 1.15 if name == "Normal" else 1
    document.styles["Caption"].paragraph_format.keep_with_next = True
    document.styles["Table Note"].paragraph_format.space_before = Pt(4)
    section = document.sections[0]
    section.page_width, section.page_height = A4_WIDTH, A4_HEIGHT
    section.left_margin = section.right_margin = TEXT_MARGIN
    section.header.paragraphs[0].add_run(page.warning).bold = True
    section.footer.paragraphs[0].add_run(page.credit).font.size = Pt(8)
    document.add_paragraph(replace_unprintable(page.title), "Title")
    _add_text(document, page.subtitle)
    return document


def _add_text(document: Document, block: Block, style: str | None = None) -> None:
    """Add `block` if it is text."""
    match block:
        case str(text) | Note(text):
            document.add_paragraph(replace_unprintable(text), style)
        case LabeledParagraph(lead, text):
            paragraph = document.add_paragraph(style=style)
            paragraph.add_run(replace_unprintable(f"{lead}. ")).bold = True
            paragraph.add_run(replace_unprintable(text))
        case Bullets(items):
            for item in items:
                _add_text(document, item, "List Bullet")


def _add_table(document: Document, table: Table, number: int) -> None:
    _add_text(document, LabeledParagraph(f"Table {number}", table.caption), "Caption")
    # Built as XML, since python-docx takes about a millisecond for each cell.
    document.element.body.sectPr.addprevious(parse_xml("".join(_iter_table_xml(table))))
    note = table.footnote
    if len(table.frame) > table.max_rows:
        note = f"The first {table.max_rows:,} of {len(table.frame):,} rows are shown. {note}"
    _add_text(document, note, "Table Note")


def _iter_table_xml(table: Table) -> Iterator[str]:
    """Yield a table with three horizontal rules, whose header repeats on each page."""
    # A value and its interval take a line each, as on the page.
    in_group = [bool(name) for name, count in table.column_groups for _ in range(count)]
    rows = [
        [
            cell.replace(" (", "\n(", 1) if in_group and in_group[index] else cell
            for index, cell in enumerate(row)
        ]
        for row in ([*map(replace_unprintable, row)] for row in format_cells(table))
    ]
    widths = _compute_column_widths(table.headers, rows)
    yield (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f"<w:tblBorders><w:top {RULE}/><w:bottom {RULE}/></w:tblBorders>"
        '<w:tblLayout w:type="fixed"/><w:tblCellMar><w:top w:w="25" w:type="dxa"/>'
        f'<w:left w:w="{CELL_MARGIN_TWIPS}" w:type="dxa"/><w:bottom w:w="25" w:type="dxa"/>'
        f'<w:right w:w="{CELL_MARGIN_TWIPS}" w:type="dxa"/></w:tblCellMar></w:tblPr><w:tblGrid>'
    )
    yield from (f'<w:gridCol w:w="{width}"/>' for width in widths)
    yield "</w:tblGrid>"
    for headers in filter(None, [table.column_groups, [(name, 1) for name in table.headers]]):
        yield "<w:tr><w:trPr><w:cantSplit/><w:tblHeader/></w:trPr>"
        for name, count in headers:
            border = f"<w:tcBorders><w:bottom {RULE}/></w:tcBorders>" if name else ""
            properties = f'<w:tcPr><w:gridSpan w:val="{count}"/>{border}</w:tcPr>'
            yield _format_cell_xml(replace_unprintable(name), True, "<w:keepNext/>", properties)
        yield "</w:tr>"
    for index, row in enumerate(rows):
        indent = f'<w:ind w:left="{INDENT_TWIPS * table.indents[index]}"/>' if table.indents else ""
        yield "<w:tr><w:trPr><w:cantSplit/></w:trPr>"
        for column, cell in enumerate(row):
            yield _format_cell_xml(cell, index in table.bold_rows, "" if column else indent)
        yield "</w:tr>"
    yield "</w:tbl>"


def _format_cell_xml(text: str, is_bold: bool, paragraph_xml: str, cell_xml: str = "") -> str:
    lines = "<w:br/>".join(f"<w:t>{escape(line)}</w:t>" for line in text.split("\n"))
    return (
        f'<w:tc>{cell_xml}<w:p><w:pPr><w:pStyle w:val="TableText"/>{paragraph_xml}</w:pPr>'
        f"<w:r>{'<w:rPr><w:b/></w:rPr>' if is_bold else ''}{lines}</w:r></w:p></w:tc>"
    )


def _compute_column_widths(headers: list[str], rows: list[list[str]]) -> list[int]:
    """Divide the page's width, in twips: each column gets its longest word, then part of the rest.

    The rest goes in proportion to what the column's longest line needs beyond that word.
    """
    word_widths, line_widths = [], []
    for header, *cells in zip(headers, *rows, strict=True):
        lines = {*header.split(), *(line for cell in cells for line in cell.split("\n")), ""}
        word_widths.append(max(len(word) for line in lines for word in line.split(" ")))
        line_widths.append(max(map(len, lines)))
    minimum, preferred = (
        CHARACTER_TWIPS * np.minimum(widths, MAX_COLUMN_CHARACTERS) + 2 * CELL_MARGIN_TWIPS
        for widths in (word_widths, line_widths)
    )
    page_width = A4_HEIGHT.twips - 2 * TABLE_MARGIN.twips
    fraction = (page_width - minimum.sum()) / max((preferred - minimum).sum(), 1)
    widths = minimum + np.clip(fraction, 0, 1) * (preferred - minimum)
    return (widths * page_width / widths.sum()).astype(int).tolist()
