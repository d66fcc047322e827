"""Merging row batches from any number of files into the table, without splicing releases."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..data.provenance import parse_provenance
from ..data.table import COLUMNS, KEYS, UNKNOWN_RELEASE, UNNAMED_SOURCE
from ..errors import InputError
from . import limits
from .categorical import Categorical, compute_series_ids, concat_columns
from .parsing.years import MAX_YEAR, find_mistyped_year

# The table's columns, as `Categorical` for text and as arrays for numbers. The further columns
# `origin` ("data.csv, line") and `line` identify each row in error messages.
type RowBatch = dict[str, Any]

UNSPECIFIED = "Unspecified"
DEFAULT_LABELS = dict.fromkeys(KEYS, UNSPECIFIED) | {
    "sex": "Both",
    "age": "All ages",
    "risk": "Total",
    "source": UNNAMED_SOURCE,
    "release": UNKNOWN_RELEASE,
}
# A spreadsheet keeps about nine digits, so a re-saved copy of a value differs by this much.
VALUE_RTOL = 1e-8


def merge_batches(batches: Sequence[RowBatch]) -> pd.DataFrame:
    return build_table(sort_and_deduplicate(batches))


def sort_and_deduplicate(batches: Sequence[RowBatch], is_history: bool = True) -> RowBatch:
    """Return the rows that have a value, sorted by key and year, each once.

    If `is_history`, a mistyped year is rejected. A single batch that needs no change is returned
    itself.
    """
    rows = batches[0] if len(batches) == 1 else _concat_batches(batches)
    has_value = ~np.isnan(rows["value"])
    if not has_value.any():
        raise InputError("The input has no rows with a value.")
    series_ids = compute_series_ids([rows[key] for key in KEYS])
    if is_history:
        _reject_mistyped_year(rows, series_ids, has_value)
    rows, series_ids = filter_rows(rows, has_value), series_ids[has_value]
    _reject_mixed_releases(rows)
    sort_keys = series_ids * (MAX_YEAR + 1) + rows["year"]
    if not (np.diff(sort_keys) > 0).all():
        order = np.lexsort((np.isnan(rows["lower"]), sort_keys))
        rows, series_ids, sort_keys = _take_rows(rows, order), series_ids[order], sort_keys[order]
    same_series, is_duplicate = np.diff(series_ids) == 0, np.diff(sort_keys) == 0
    series_count = len(series_ids) - same_series.sum()
    limits.check_limit("The input", series_count, limits.MAX_SERIES, "series")
    _reject_conflicting_duplicates(rows, is_duplicate)
    _reject_spliced_series(rows, same_series)
    return filter_rows(rows, np.r_[True, ~is_duplicate])


def build_table(rows: RowBatch) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: rows[name].to_strings() if name in DEFAULT_LABELS else rows[name]
            for name in COLUMNS
        }
    )


def get_release(table: pd.DataFrame) -> str:
    """Return the release of the table's rows other than WHO's and NCD-RisC's."""
    pairs = table[["source", "release"]].drop_duplicates().itertuples(index=False)
    releases = (
        release
        for source, release in pairs
        if release != UNKNOWN_RELEASE and not parse_provenance(source).is_observed
    )
    return next(releases, UNKNOWN_RELEASE)


def filter_rows(rows: RowBatch, keep: np.ndarray) -> RowBatch:
    return rows if keep.all() else _take_rows(rows, np.flatnonzero(keep))


def format_origin(rows: RowBatch, index: int) -> str:
    return f"{rows['origin'].get_value(index)} {rows['line'][index]}"


def _concat_batches(batches: Sequence[RowBatch]) -> RowBatch:
    columns = {name: [batch[name] for batch in batches] for name in batches[0]}
    return {
        name: concat_columns(blocks) if isinstance(blocks[0], Categorical) else np.concat(blocks)
        for name, blocks in columns.items()
    }


def _take_rows(rows: RowBatch, indices: np.ndarray) -> RowBatch:
    return {name: column.take(indices) for name, column in rows.items()}


def _reject_mixed_releases(rows: RowBatch) -> None:
    if len(set(rows["release"].categories)) == 1:
        return
    pairs = rows["source"].zip_with(rows["release"])
    first_indices: dict[str, int] = {}
    for code, (source, release) in enumerate(pairs.categories):
        provenance = parse_provenance(source)
        if not provenance.is_observed and (release != UNKNOWN_RELEASE or provenance.is_gbd):
            first_indices.setdefault(release, int(np.argmax(pairs.codes == code)))
        if len(first_indices) > 2:
            break
    if len(first_indices) > 1:
        releases = (f"{name} ({format_origin(rows, i)})" for name, i in first_indices.items())
        remedy = "Pass one release at a time."
        if len(first_indices) == 2 and UNKNOWN_RELEASE in first_indices:
            remedy = "If they are all of one release, name it with --release."
        raise InputError(
            f"The input mixes releases: {'; '.join(releases)}. Each release re-estimates past "
            f"years, so they cannot be joined. {remedy}"
        )


def _reject_conflicting_duplicates(rows: RowBatch, is_duplicate: np.ndarray) -> None:
    """`is_duplicate` [row - 1] marks the rows that have the key and year of the next."""
    indices, values = np.flatnonzero(is_duplicate), rows["value"]
    conflicts = indices[~np.isclose(values[indices], values[indices + 1], rtol=VALUE_RTOL, atol=0)]
    for index in conflicts[:1]:
        one, other = (f"{values[i]} ({format_origin(rows, i)})" for i in (index, index + 1))
        raise InputError(
            f"Two values for {_format_series(rows, index)} in {rows['year'][index]}: {one} and "
            f"{other}; {len(conflicts):,} such in all. Remove the wrong one. "
            "If they are different releases, pass one at a time; if different series, tell them "
            f"apart in one of {', '.join(KEYS)} "
            "(from GBD, download IDs as well as names; otherwise see --column)."
        )


def _reject_spliced_series(rows: RowBatch, same_series: np.ndarray) -> None:
    release = rows["release"]
    for index in np.flatnonzero(same_series & (np.diff(release.compute_ranks()) != 0))[:1]:
        one, other = (
            f"{release.get_value(i)} ({format_origin(rows, i)})" for i in (index, index + 1)
        )
        raise InputError(
            f"{_format_series(rows, index)} mixes releases: {one} and {other}. "
            "Take each series from one release."
        )


def _reject_mistyped_year(rows: RowBatch, series_ids: np.ndarray, has_value: np.ndarray) -> None:
    index, intended = find_mistyped_year(series_ids, rows["year"]) or (None, None)
    if index is None or not has_value[index]:
        return
    year = rows["year"][index]
    count = (rows["year"] == year).sum()
    others = f" (and {count - 1:,} more)" if count > 1 else ""
    cause = (
        f"{_format_series(rows, index)} lacks {intended}. Correct the year; or if {year} is right, "
        f"add a row for {intended} with an empty value."
        if intended
        else "has not yet ended. Correct the year, or remove the row."
    )
    raise InputError(
        f"{format_origin(rows, index)}{others}: the year {year} stands apart from all others, "
        f"and {cause}"
    )


def _format_series(rows: RowBatch, index: int) -> str:
    labels = (rows[key].get_value(index) for key in KEYS)
    return " / ".join(label for label in labels if label != UNSPECIFIED)
