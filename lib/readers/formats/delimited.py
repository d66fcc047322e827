"""Delimited text as a sheet: every row under the header, indexed by line number."""

import csv
import io
import re
from collections.abc import Callable
from statistics import median_high

import pandas as pd
import pyarrow as pa
import pyarrow.csv
lazy import clevercsv  # a registered model does not require it

from ...errors import InputError
from .. import limits
from ..sheet import DEFAULT_REMEDY, Sheet

type HeaderPredicate = Callable[[list[str]], bool]

MAX_HEADER_LINE, MAX_HEADER_BYTES = 100, 100_000  # the header must be within both
EXCEL_MAX_ROWS = 1_048_576
BLANK_CHARACTERS = " \t-\ufeff\x1a"
QUOTED_LINE = re.compile(r'"((?:[^"]|"")*)"')
NUMERIC_CELL = re.compile(r"[\d., -]*\d[\d., -]*")


def read_delimited(name: str, data: bytes, encoding: str, is_header: HeaderPredicate) -> Sheet:
    """Return the table under the first row that `is_header` accepts, else the first full row."""
    head = data[:MAX_HEADER_BYTES].decode(encoding, "ignore").replace("\0", "")
    lines = re.split(r"\r\n?|\n", head)[:MAX_HEADER_LINE]
    if all(map(QUOTED_LINE.fullmatch, filter(None, lines[:-1] or lines))):
        # A spreadsheet that opens a CSV file as one column saves each line as one quoted cell.
        lines = [line[1:-1].replace('""', '"') for line in lines]
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=list(",;\t|"))
    delimiter = (dialect and dialect.delimiter) or ","  # a single column has none
    header, header_line = _find_header(name, lines, delimiter, is_header)
    line_count = data.count(b"\n") or data.count(b"\r")
    limits.check_table_size(name, line_count, len(header))
    if line_count < header_line:
        raise InputError(f"{name} has no rows under its header.")
    cells, irregular_rows = _parse_rows(data, encoding, delimiter, header, header_line)
    last_line = header_line + len(cells) + len(irregular_rows)
    if not data[-4:].strip(b"\0").endswith((b"\n", b"\r")):
        line_count += 1
        _reject_truncated_row(name, last_line, irregular_rows.get(last_line, []), cells)
    if last_line == EXCEL_MAX_ROWS:
        raise InputError(
            f"{name} ends at a spreadsheet's last row, so it was cut. {DEFAULT_REMEDY}"
        )
    if (cells := _merge_irregular_rows(name, cells, irregular_rows, delimiter, header)).empty:
        raise InputError(f"{name} has no rows under its header.")
    title = "\n".join(lines[: header_line - 1])
    sheet = Sheet(name, cells.set_axis(header, axis=1), title, delimiter)
    if last_line < line_count:  # some cells contain line breaks
        for _, column in sheet.cells.items():
            multiline = column[column.str.contains("\n", regex=False)]
            spans_rows = multiline.str.count(re.escape(delimiter)) >= len(header) - 1
            problem = "runs over rows, from a quote that is not closed"
            sheet.raise_for_invalid_cells(spans_rows, multiline, problem)
    return sheet


def _find_header(
    name: str, lines: list[str], delimiter: str, is_header: HeaderPredicate
) -> tuple[list[str], int]:
    """Return the column names, and the number of the line on which they end."""
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
    rows = [([" ".join(cell.split()) for cell in row], reader.line_num) for row in reader]
    width = median_high([len(row) for row, _ in rows if any(row)] or [0])
    full_rows = [(row, line) for row, line in rows if 2 * sum(map(bool, row)) > width]
    if not full_rows:
        raise InputError(
            f"{name} is empty, or is not a table with a header. Download or save it again."
        )
    default = max(full_rows, key=lambda candidate: len(candidate[0]) >= width)
    return next((candidate for candidate in full_rows if is_header(candidate[0])), default)


def _parse_rows(
    data: bytes, encoding: str, delimiter: str, header: list[str], header_line: int
) -> tuple[pd.DataFrame, dict[int, list[str]]]:
    """Return the rows that have as many cells as `header`, and the others by line number."""
    names = [str(index) for index in range(len(header))]
    irregular_rows: dict[int, list[str]] = {}

    def collect_row(row: pa.csv.InvalidRow) -> str:
        irregular_rows[row.number] = _split_line(row.text, delimiter)
        return "skip"

    # Arrow numbers rows only when single-threaded, and reads only UTF-8 without a copy.
    read_options = pa.csv.ReadOptions(use_threads=False, skip_rows=header_line, column_names=names)
    read_options.encoding = encoding.replace("ascii", "utf-8")
    parse_options = pa.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=collect_row)
    parse_options.newlines_in_values, parse_options.ignore_empty_lines = True, False
    convert_options = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()))
    table = pa.csv.read_csv(pa.BufferReader(data), read_options, parse_options, convert_options)
    lines = pd.RangeIndex(len(table) + len(irregular_rows)) + header_line + 1
    return table.to_pandas().set_axis(lines.drop(list(irregular_rows))), irregular_rows


def _reject_truncated_row(name: str, line: int, row: list[str], cells: pd.DataFrame) -> None:
    """Raise InputError if `row`, which no newline ends, is the start of a row like `cells`."""
    if any(row) and len(row) < cells.shape[1]:
        is_prefix = row[0] and cells.iloc[:, 0].str.startswith(row[0]).any()
        if is_prefix or any(map(NUMERIC_CELL.fullmatch, row)):
            raise InputError(f"{name}, line {line}: the file is cut short. Download it again.")


def _merge_irregular_rows(
    name: str, cells: pd.DataFrame, rows: dict[int, list[str]], delimiter: str, header: list[str]
) -> pd.DataFrame:
    """Return `cells` with `rows` fitted to the header, without blank rows or repeated headers."""
    width, sparse = len(header), cells
    for column, title in zip(cells.columns[:0:-1], header[:0:-1], strict=True):
        sparse = sparse[sparse[column].str.strip(BLANK_CHARACTERS).isin(["", title])]
    if width > 1:  # a line that was quoted whole may be padded with empty cells
        rows = rows | dict(zip(sparse.index, sparse.to_numpy().tolist(), strict=True))
    if not rows:
        return cells
    fitted = {}
    for line, row in rows.items():
        row = _split_quoted_row(row, delimiter, header)
        if any(row[width:]):
            if any(map(NUMERIC_CELL.fullmatch, row)):
                raise InputError(
                    f"{name}, line {line}: {len(row)} cells under {width} column names. Text or a "
                    f"number that contains {delimiter!r} needs quotes. {DEFAULT_REMEDY}"
                )
            row = [delimiter.join(row)]  # a sentence, as in a footer
        row = (row + [""] * width)[:width]
        if any(c.strip(BLANK_CHARACTERS) not in ("", h) for c, h in zip(row, header, strict=True)):
            fitted[line] = row
    rest = pd.DataFrame(list(fitted.values()), list(fitted), cells.columns, dtype="str")
    return pd.concat([cells.drop(list(rows), errors="ignore"), rest]).sort_index()


def _split_quoted_row(row: list[str], delimiter: str, header: list[str]) -> list[str]:
    """Split `row` again if a spreadsheet saved all of it as its first cell."""
    width = max(count for count, title in enumerate(header, 1) if title)
    splits = [_split_line(row[0], mark) for mark in (",", delimiter) if row and not any(row[1:])]
    return next((c for c in splits if len(c) >= width and any(map(str.isdigit, c))), row)


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
