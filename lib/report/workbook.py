"""Render printed tables and data frames as an Excel workbook. Every string is stored as text."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from .page import Table, format_cells

CREATED = datetime(2000, 1, 1)  # fixed, so that the same tables give the same bytes
LABEL_WIDTH, CELL_WIDTH, DATA_WIDTH = 34, 28, 16  # characters


def render_workbook(
    tables: Sequence[Table], notes: Sequence[str], sheets: Mapping[str, pd.DataFrame], warning: str
) -> bytes:
    """Return a sheet "Table 1" with `warning`, `tables` and `notes`, followed by `sheets`."""
    buffer = io.BytesIO()
    with Workbook(buffer, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        book.set_properties({"created": CREATED})
        _write_printed_sheet(book, tables, notes, warning)
        header_style = book.add_format({"bold": True, "bottom": 1})
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            _write_row(sheet, 0, list(rows.columns), header_style)
            cells = rows.astype(object).where(rows.notna(), None)
            for index, row in enumerate(cells.to_numpy().tolist(), start=1):
                _write_row(sheet, index, row)
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, rows.shape[1] - 1, DATA_WIDTH)
    return buffer.getvalue()


def _write_printed_sheet(
    book: Workbook, tables: Sequence[Table], notes: Sequence[str], warning: str
) -> None:
    sheet = book.add_worksheet("Table 1")
    sheet.set_column(0, 0, LABEL_WIDTH)
    sheet.set_column(1, max(len(table.headers) for table in tables), CELL_WIDTH)
    sheet.freeze_panes(0, 1)
    bold, header = book.add_format({"bold": True}), book.add_format({"bold": True, "bottom": 1})
    group = book.add_format({"bold": True, "top": 1, "align": "center_across"})
    depths = {depth for table in tables for depth in table.indents}
    indented = {depth: book.add_format({"indent": depth}) for depth in depths}

    def iter_rows() -> Iterator[tuple[Sequence[str], Format | None, Format | None]]:
        """Yield each row's cells, the style of its first cell, and that of the others."""
        if warning:
            yield [warning], bold, bold
        for table in tables:
            groups = [[name] + [""] * (count - 1) for name, count in table.column_groups]
            yield [table.caption.removesuffix(".")], bold, bold
            yield [cell for cells in groups for cell in cells], group, group
            yield table.headers, header, header
            rows = format_cells(replace(table, max_rows=len(table.frame)))
            for index, row in enumerate(rows):
                yield row, indented[table.indents[index]] if table.indents else None, None
            yield [], None, None
        for note in notes:
            yield [note], None, None

    for index, (cells, first_style, style) in enumerate(iter_rows()):
        _write_row(sheet, index, cells, style)
        _write_row(sheet, index, cells[:1], first_style)


def _write_row(
    sheet: Worksheet, index: int, cells: Sequence[object], style: Format | None = None
) -> None:
    """`write` alone would turn text into a formula or a link."""
    for column, cell in enumerate(cells):
        write = sheet.write_string if isinstance(cell, str) and cell else sheet.write
        write(index, column, cell, style)
