"""Column types for a sheet of unknown layout, such as a table of patients."""

import re
from collections.abc import Callable

import pandas as pd

from ...data.labels import clean_label
from ...errors import InputError
from ..categorical import encode_column
from ..sheet import Sheet
from .numbers import is_numeric, normalize_cells, parse_numbers

# In text, "None" or "-" may be a category, so fewer markers count as missing than among numbers.
MISSING_TEXT_MARKERS = ["", "na", "n/a", "#n/a", "nan", "null", "?"]
# A column with more distinct numbers than this holds measurements, not codes such as 1, 2, 3a, 3b.
MAX_NUMERIC_CODES = 10
UNIT_PATTERN = re.compile(r"^[$€£¥]\s*|(?<=\d)(?:\s*[%$€£¥]|\s+[^\W\d][^\s\d]*\d?)$")


def infer_column_types(sheet: Sheet, keep_text: Callable[[str], bool]) -> pd.DataFrame:
    """Return the cells with measurements as floats, except where `keep_text` accepts the name.

    Columns that have neither a name nor a value are dropped.
    """
    if is_numeric(pd.Series(sheet.cells.columns)).mean() > 0.5:
        raise InputError(f"{sheet.name} starts with numbers. Put column names in its first row.")
    text_columns, numeric_columns = {}, {}
    for index, (header, column) in enumerate(sheet.cells.astype("str").fillna("").items()):
        if (name := clean_label(header) or f"Unnamed: {index}") in text_columns:
            raise InputError(f"{sheet.name} has two columns named {name}. Keep one.")
        if header or (column != "").any():
            labels = pd.Series(encode_column(column, clean_label).to_strings(), column.index)
            text_columns[name] = labels.mask(labels.str.lower().isin(MISSING_TEXT_MARKERS))
            if not keep_text(name) and (numbers := _extract_measurements(column)) is not None:
                numeric_columns[name] = numbers
    return pd.DataFrame(text_columns | dict(parse_numbers(sheet, numeric_columns).items()))


def _extract_measurements(column: pd.Series) -> pd.Series | None:
    """Return the cells without a unit that all of them have, or None if they are not numbers."""
    filled = column[normalize_cells(column) != ""].str.strip()
    unit = UNIT_PATTERN.search(filled.iloc[0]) if len(filled) else None
    if unit and filled.str.contains(unit[0], regex=False).all():
        column = column.str.replace(unit[0], "")
    numeric = is_numeric(column[filled.index])
    is_mostly_numeric = numeric.mean() > 0.5 and filled[numeric].nunique() > MAX_NUMERIC_CODES
    return column if numeric.any() and (numeric.all() or is_mostly_numeric) else None
