"""Cells as numbers. Arrow converts them, once the file's decimal separator is determined."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from ..sheet import Sheet

# Values that exist but are not published, as in CDC WONDER's exports.
WITHHELD_VALUE_MARKERS = ["suppressed", "unreliable"]
MISSING_VALUE_MARKERS = [
    *("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\u2013", "\u2014", ".", "..", "..."),
    *("?", ":", "no data", "missing", "not applicable", "not available", *WITHHELD_VALUE_MARKERS),
]
# Digit groups before the last may have two digits, as in India's 12,34,567.
DECIMAL_POINT_NUMBER = (
    r"[+-]?(?:(?:[1-9]\d{0,2}(?:[, ']\d{2,3})*[, ']\d{3}|\d+)(?:[.]\d*)?|[.]\d+)(?:e[+-]?\d+)?"
).replace(r"\d", "[0-9]")
DECIMAL_COMMA_NUMBER = DECIMAL_POINT_NUMBER.replace("[.]", ",").replace("[, ']", "[. ']")
INTEGER_PATTERN = re.compile(r"[\s\"]*(\d{1,2}[,.\s']\d{3}|-?\d+)(?:[.,]0+)?[\s\"]*")
# Typographic minus, apostrophe and decimal point; and WONDER's flag on a published rate.
REPLACEMENTS = {"\u2212": "-", "\u2019": "'", "\u00b7": ".", " (unreliable)": ""}


def normalize_cells(cells: pd.Series) -> pd.Series:
    """Return `cells` as lower-case plain text, with "" for every missing-value marker."""
    text = cells.astype("str").fillna("").str.normalize("NFKC").str.strip(' \t"').str.lower()
    for old, new in REPLACEMENTS.items():
        text = text.str.replace(old, new)
    return text.mask(text.isin(MISSING_VALUE_MARKERS), "")


def is_numeric(cells: pd.Series) -> pd.Series:
    pattern = f"(?:{DECIMAL_POINT_NUMBER}|{DECIMAL_COMMA_NUMBER})"
    return normalize_cells(cells).str.fullmatch(pattern)


def parse_numbers(sheet: Sheet, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """Return `columns` of `sheet` as floats, NaN where missing. They share a decimal separator."""
    try:
        plain = _normalize_numbers(sheet, columns) if sheet.delimiter == ";" else columns.values()
        numbers = [_cast_to_float(column) for column in plain]
    except pa.ArrowInvalid:
        numbers = [_cast_to_float(column) for column in _normalize_numbers(sheet, columns)]
    for column, values in zip(columns.values(), numbers, strict=True):
        sheet.raise_for_invalid_cells(np.isinf(values), column, "is not a finite number")
    return pd.DataFrame(dict(zip(columns, numbers, strict=True)), sheet.cells.index, copy=False)


def parse_integer(cell: str) -> float:
    """Parse a year or an ID, which spreadsheets also write as 44575.0 or 44,575; else NaN."""
    match = INTEGER_PATTERN.fullmatch(cell)
    return float(re.sub(r"[^\d-]", "", match[1])) if match else np.nan


def _cast_to_float(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "iuf":
        return cells.to_numpy("float64", na_value=np.nan)
    text = pa.array(cells.astype("str").replace("", None))
    return text.cast("float64").to_numpy(zero_copy_only=False)


def _normalize_numbers(sheet: Sheet, columns: Mapping[str, pd.Series]) -> list[pd.Series]:
    """Return `columns` as text with decimal points and without thousands separators."""
    texts = [normalize_cells(column) for column in columns.values()]
    point_masks, comma_masks = (
        [text.str.fullmatch(f"({pattern})?") for text in texts]
        for pattern in (DECIMAL_POINT_NUMBER, DECIMAL_COMMA_NUMBER)
    )
    comma_margin = np.sum(comma_masks) - np.sum(point_masks)
    # In a tie, three digits follow every separator, and only the delimiter's convention decides.
    has_decimal_comma = comma_margin > 0 or (comma_margin == 0 and sheet.delimiter == ";")
    thousands, decimal = (". '", ",") if has_decimal_comma else (", '", ".")
    for column, text, point, comma in zip(
        columns.values(), texts, point_masks, comma_masks, strict=True
    ):
        sheet.raise_for_invalid_cells(~(point | comma), column, "is not a number")
        inconsistent = ~(comma if has_decimal_comma else point)
        sheet.raise_for_invalid_cells(inconsistent, column, "lacks the others' decimal mark")
        if comma_margin == 0 and sheet.delimiter != ",":
            sheet.raise_for_invalid_cells(
                text.str.contains(thousands[0], regex=False),
                column,
                "could have a decimal mark or a thousands separator",
                "Save the file as comma-separated, with decimal points and no thousands marks.",
            )
        missing = column[text == ""].astype("str")
        withheld = missing.str.strip().str.lower().isin(WITHHELD_VALUE_MARKERS)
        sheet.add_cell_note(withheld, missing, "is a withheld value, and is read as a gap")
    return [
        text.str.replace(f"[{thousands}]", "", regex=True).str.replace(decimal, ".")
        for text in texts
    ]
