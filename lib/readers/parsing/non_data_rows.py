"""The one rule for rows that are not data: footers, subtotals, and rows of units or tags.

A row is not data if it lacks its year or a label, and it is either a total or holds no number.
Any other row that lacks one is kept, so that parsing rejects it with its line.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...formatting import format_list
from ..categorical import encode_column
from ..sheet import Sheet
from .citations import CITATION_PATTERN
from .numbers import is_numeric, normalize_cells
from .years import parse_header_year, parse_year_label

TOTAL_PATTERN = r"(?:.* )?(?:sub)?totals?:?|all years|合计|总计"
SAMPLE_ROWS = 200


def drop_non_data_rows(sheet: Sheet, year_column: pd.Series | None) -> Sheet:
    """Return `sheet` without such rows, and name them in its notes.

    Without `year_column`, a row has a year if it has a number in a column named by one.
    """
    cells = sheet.cells.set_axis(range(sheet.cells.shape[1]), axis=1)
    if year_column is None:
        is_year = [bool(parse_header_year(name).year) for name in sheet.cells]
        has_year = np.zeros(len(cells), bool)
        for _, column in cells.loc[:, is_year].items():
            has_year[~has_year] = column[~has_year].astype("str").str.contains(r"\d", na=False)
        is_total = normalize_cells(cells[0]).str.fullmatch(TOTAL_PATTERN) & has_year
        sheet.add_cell_note(is_total, sheet.cells.iloc[:, 0], "is read as a series of its own")
    elif year_column.dtype.kind in "iu" and not year_column.hasnans:
        return sheet
    else:
        has_year = encode_column(year_column, parse_year_label).build_mask(lambda y: y.year)
    # CDC WONDER marks a subtotal in its first column, and may give it a year.
    is_suspect = ~has_year | (cells[0] == "Total").to_numpy(bool, na_value=False)
    if is_suspect.all() or not is_suspect.any():
        return sheet
    # Both are indexed by line and column.
    sample = normalize_cells(cells[~is_suspect].head(SAMPLE_ROWS).astype("str").stack())
    suspects = normalize_cells(cells[is_suspect].astype("str").stack())
    holds_numbers = is_numeric(sample).groupby(level=1).any()
    holds_labels = (sample != "").groupby(level=1).all() & ~holds_numbers

    lacks_label = (suspects == "").unstack().loc[:, holds_labels].any(axis=1)
    has_number = is_numeric(suspects).unstack().loc[:, holds_numbers].any(axis=1)
    # Total is also a label, of both sexes for example, in a column whose data rows have it.
    says_total = suspects.str.fullmatch(TOTAL_PATTERN).unstack()
    is_total = (says_total & ~sample.str.fullmatch(TOTAL_PATTERN).groupby(level=1).any()).any(
        axis=1
    )
    dropped = (~has_year[is_suspect] | lacks_label) & (is_total | ~has_number)
    if not len(lines := dropped.index[dropped]):
        return sheet
    rows = cells.loc[lines].astype("str").fillna("").to_numpy()
    text = "\n".join(",".join(row).strip(",") for row in rows)
    if text.strip() and (is_total.any() or not CITATION_PATTERN.search(text)):
        first = f"{lines[0]} ({text.partition('\n')[0][:60]!r})"
        sheet.notes.append(
            f"{sheet.name}: totals, and rows with neither a year nor a value, are left out: "
            f"{sheet.unit}{'s' * (len(lines) > 1)} {format_list([first, *lines[1:]])}."
        )
    surrounding_text = f"{sheet.surrounding_text}\n{text}"
    return replace(sheet, cells=sheet.cells.drop(lines), surrounding_text=surrounding_text)


def drop_total_row(sheet: Sheet) -> Sheet:
    """Return a sheet that has no years without a last row of the word Total and numbers."""
    first_column, last_row = sheet.cells.iloc[:, 0], normalize_cells(sheet.cells.iloc[-1])
    filled = last_row[last_row != ""]
    is_total = filled[:1].str.fullmatch(TOTAL_PATTERN).any() and is_numeric(filled[1:]).all()
    if not is_total or first_column.iloc[:-1].eq(first_column.iloc[-1]).any():
        return sheet
    sheet.notes.append(f"{sheet.name}: the totals in {sheet.unit} {last_row.name} are left out.")
    return replace(sheet, cells=sheet.cells[:-1])
