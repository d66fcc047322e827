"""The tables in an Excel or OpenDocument workbook."""

import csv
import io

lazy import python_calamine

from ...errors import InputError
from ...formatting import format_list
from .. import limits
from ..sheet import Sheet
from .delimited import MAX_HEADER_LINE, HeaderPredicate, read_delimited

type Rows = list[list[str]]


def read_workbook(
    name: str, data: bytes, is_header: HeaderPredicate, notes: list[str]
) -> list[Sheet]:
    """Return the worksheets that hold a table, and name the other non-empty ones in `notes`.

    If `is_header` accepts no row, those are the first non-empty worksheet and any that repeat
    most of its header.
    """
    try:
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    except python_calamine.CalamineError as error:
        raise InputError(f"{name} is damaged ({error}). Save it as CSV.") from None
    worksheets, unreadable = {}, []
    for title in workbook.sheet_names:
        try:
            if rows := _read_rows(workbook.get_sheet_by_name(title, load_merged_cells=False)):
                worksheets[title] = rows
        except (python_calamine.CalamineError, InputError) as error:
            unreadable.append(f"{title} ({error})")

    def read_tables(predicate: HeaderPredicate) -> dict[str, Sheet]:
        return {
            title: _parse_worksheet(f"{name} [{title}]", rows, predicate)
            for title, rows in worksheets.items()
            if any(map(predicate, rows[:MAX_HEADER_LINE]))
        }

    if not (tables := read_tables(is_header)):
        if unreadable or not worksheets:
            raise InputError(
                f"{name} has no readable table. Delete any cells far from the table, or save it "
                f"as CSV. Worksheets that cannot be read: {format_list(unreadable) or 'none'}."
            )
        title, rows = next(iter(worksheets.items()))
        first = _parse_worksheet(f"{name} [{title}]", rows, is_header)
        header = set(first.cells.columns) - {""}
        tables = read_tables(lambda row: 2 * len(header & set(row)) > len(header)) | {title: first}
    if skipped := [title for title in worksheets if title not in tables] + unreadable:
        notes.append(f"{name}: these worksheets are not read: {format_list(skipped)}.")
    return list(tables.values())


def _read_rows(worksheet: python_calamine.CalamineSheet) -> Rows:
    """Return the cells as text from A1, so that row numbers are the spreadsheet's."""
    last_row, last_column = worksheet.end or (0, 0)
    limits.check_limit("its range", last_row * last_column, limits.MAX_WORKSHEET_CELLS, "cells")
    return [
        [cell.value if isinstance(cell, python_calamine.CellError) else str(cell) for cell in row]
        for row in worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]


def _parse_worksheet(name: str, rows: Rows, is_header: HeaderPredicate) -> Sheet:
    """Parse the rows as CSV, so that a workbook gives the result of its exported text."""
    csv.writer(text := io.StringIO()).writerows(rows)
    return read_delimited(name, text.getvalue().encode(), "utf-8", is_header)
