"""Columns without a role. They are named in a note, or rejected if they qualify the rows."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from ...data.ages import parse_age_interval
from ...data.labels import clean_label, normalize_key
from ...data.table import KEYS
from ...errors import InputError
from ..categorical import Categorical, compute_series_ids, encode_column
from ..merge import VALUE_RTOL, RowBatch
from ..parsing.numbers import is_numeric, normalize_cells
from ..sheet import Sheet
from .column_mapping import Layout, format_column_option

SCENARIO_COLUMNS = ["scenarioname", "scenario", "scenarioid", "variant"]
PROJECTION_PATTERN = re.compile(r"(?i)(forecast(s|ed)?|project(ed|ions?)|predict(ed|ions?))( \w+)?")
TRUE_FLAG_PATTERN = re.compile(r"(?i)1(\.0)?|true|yes|y|x|forecast|projected")
# Columns whose labels may change from year to year without changing what the series is.
ANNOTATION_PATTERN = re.compile(r"(?i)note|comment|remark|flag|status|symbol|quality|code$|id$")
MAX_QUALIFIER_CATEGORIES = 5


def add_unmapped_columns_note(sheet: Sheet, columns: Iterable[pd.Series]) -> None:
    """Name those of `columns` that are not empty."""
    filled = [column for column in columns if (column.notna() & (column != "")).any()]
    if names := [clean_label(str(column.name)) or "one with no name" for column in filled]:
        sheet.notes.append(f"{sheet.name}: these columns are not used: {'; '.join(names)}.")


def validate_unmapped_columns(
    sheet: Sheet, layout: Layout, dimensions: Mapping[str, Categorical], batch: RowBatch
) -> None:
    """Raise InputError if an unmapped column distinguishes series, and otherwise add a note.

    `dimensions` and `batch` hold the sheet's rows once per estimate.
    """
    has_dates = layout.year is not None and layout.year.nunique() > len(pd.unique(batch["year"]))
    if layout.unmapped or has_dates:
        series_ids = compute_series_ids([column.map(str) for column in dimensions.values()])
        rows = pd.DataFrame({"series": series_ids, "year": batch["year"], "value": batch["value"]})
        rows = rows.set_axis(rows.index % len(sheet.cells)).dropna()
        _reject_distinguishing_column(sheet, layout, rows)
        for column in layout.unmapped:
            _reject_changing_qualifier(sheet, layout, column, rows)
    add_unmapped_columns_note(sheet, layout.unmapped)


def reject_projections(sheet: Sheet, layout: Layout) -> None:
    """Raise InputError if a header, a scenario column or a flag marks values as projected."""
    for header in filter(PROJECTION_PATTERN.search, (e.header for e in layout.estimates)):
        raise InputError(
            f"{sheet.name}: the column {header} holds projections and not history. "
            f'Leave it out with --column "{header}=ignore", or rename it.'
        )
    source_columns = [c for c in layout.labels.values() if normalize_key(str(c.name)) == "source"]
    for column in [*layout.unmapped, *source_columns]:
        ignore_option = format_column_option(column, "ignore")
        if normalize_key(str(column.name)) in SCENARIO_COLUMNS:
            raise InputError(
                f"{sheet.name} has a {column.name} column, so it holds projections and not "
                "history. Pass a population forecast to --population. "
                f"If every row is history, pass {ignore_option}."
            )
        is_flag = PROJECTION_PATTERN.search(str(column.name))
        if is_flag or column.dtype.kind not in "iuf":
            pattern = TRUE_FLAG_PATTERN if is_flag else PROJECTION_PATTERN
            sheet.raise_for_invalid_cells(
                encode_column(column, str.strip).build_mask(pattern.fullmatch),
                column,
                "marks a projection, which is not history",
                f"Remove such rows, or pass {ignore_option} to use them.",
            )


def _reject_distinguishing_column(sheet: Sheet, layout: Layout, rows: pd.DataFrame) -> None:
    """Name the column, if there is one, that tells apart two values of one series and year."""
    repeated = rows[rows.duplicated(["series", "year"], keep=False)]
    first = repeated.groupby(["series", "year"])["value"].transform("first")
    conflicts = repeated[~np.isclose(repeated["value"], first, rtol=VALUE_RTOL, atol=0)]
    if conflicts.empty:
        return
    series_id, year, _ = conflicts.iloc[0]
    same_key = (repeated["series"] == series_id) & (repeated["year"] == year)
    pair = [repeated.index[same_key][0], conflicts.index[0]]
    origin = f"{sheet.name}, {sheet.unit}s {' and '.join(map(str, sheet.cells.index[pair]))}"
    if layout.year is not None and layout.year.iloc[pair].nunique() > 1:
        raise InputError(f"{origin}: two dates in {year:.0f}. Give one value for each year.")
    differing = [
        c for c in layout.unmapped if c.name and normalize_cells(c.iloc[pair]).nunique() > 1
    ]
    # A column with a distinct value in most rows is a measurement, not a label.
    if differing and 2 * (column := min(differing, key=pd.Series.nunique)).nunique() <= len(column):
        one, other = map(str, column.iloc[pair])
        raise InputError(
            f"{origin}: two values for {year:.0f}, which differ in {column.name} ({one!r} and "
            f"{other!r}). {_suggest_role(layout, column)}"
        )


def _reject_changing_qualifier(
    sheet: Sheet, layout: Layout, column: pd.Series, rows: pd.DataFrame
) -> None:
    """Raise InputError if `column` has a few categories and changes within a series."""
    is_annotation = ANNOTATION_PATTERN.search(str(column.name))
    if is_annotation or not 1 < column.nunique() <= MAX_QUALIFIER_CATEGORIES:
        return
    encoded = encode_column(column, normalize_key)
    if "" in encoded.categories or is_numeric(pd.Series(encoded.categories)).any():
        return
    ranks = pd.Series(encoded.compute_ranks()[rows.index])
    sheet.raise_for_invalid_cells(
        ranks != ranks.groupby(rows["series"].to_numpy()).transform("first"),
        column.iloc[rows.index],
        "differs from other rows of its series, which may be no single series",
        f"{_suggest_role(layout, column)} Or pass {format_column_option(column, 'ignore')}.",
    )


def _suggest_role(layout: Layout, column: pd.Series) -> str:
    """Advise a role that the column's name or cells indicate, or else one that is free."""
    words = re.findall("[a-z]+", str(column.name).lower())
    roles = [key for key in KEYS if key in words]
    if np.mean([bool(parse_age_interval(str(cell))) for cell in column.unique()[:100]]) > 0.5:
        roles.append("age")
    roles += [key for key in ["location", "measure", "cause"] if key not in layout.labels]
    option = format_column_option(column, [*roles, "location"][0])
    return (
        f"Say what it holds, such as {option}. "
        f"The roles are {', '.join(KEYS)}; columns given the same role are joined."
    )
