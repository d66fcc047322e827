"""Detection of numbers, such as 999, that stand for an unknown value."""

import re

import numpy as np
import pandas as pd

CODE_PATTERN = re.compile(r"-?(9+[6-9]|88+|77+)(\.9+)?|-[1-9]")
MIN_DISTINCT_VALUES = 10
MAX_CODE_COUNT = 3  # at each end of a column's range, as with 997, 998 and 999


def mask_missing_codes(column: pd.Series) -> tuple[pd.Series, list[float], list[str]]:
    """Replace the conventional codes for "unknown" in a numeric `column` with NaN.

    A value is suspect if it repeats and a gap wider than the interquartile range of the distinct
    values separates it from the rest. A suspect value that is no conventional code, such as 0, is
    kept, and only named.

    Returns:
        The masked column, the codes that were masked, and a note on each suspect value.
    """
    counts = column.value_counts().sort_index()
    codes, notes = [], []
    for value in _find_isolated_extremes(counts.index.to_numpy()):
        is_code = CODE_PATTERN.fullmatch(f"{value:.10g}") is not None
        if counts[value] == 1 and not (is_code and abs(value) > 900):
            continue
        note = (
            f"Column {column.name!r} has {value:.10g}, far from its other values, in "
            f"{counts[value]:,} of its rows (first in line {column.eq(value).idxmax()})."
        )
        if is_code:
            codes.append(float(value))
            notes.append(f"{note} It is read as a code for an unknown value.")
        else:
            notes.append(f"{note} It is used as a measurement: empty it if it means unknown.")
    return column.mask(column.isin(codes)), codes, notes


def _find_isolated_extremes(values: np.ndarray) -> np.ndarray:
    """Return the lowest and highest of the sorted, distinct `values` that lie beyond a wide gap."""
    if len(values) < MIN_DISTINCT_VALUES:
        return values[:0]
    q1, q3 = np.quantile(values, [0.25, 0.75], method="nearest")
    gaps = np.flatnonzero(np.diff(values) > q3 - q1) + 1  # the index after each wide gap
    low = gaps[gaps <= MAX_CODE_COUNT].max(initial=0)
    high = gaps[gaps >= len(values) - MAX_CODE_COUNT].min(initial=len(values))
    return np.concatenate([values[:low], values[high:]])
