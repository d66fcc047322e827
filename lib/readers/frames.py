"""A caller's DataFrame as the harmonized table."""

import pandas as pd

from ..data import labels
from ..data.table import COLUMNS, KEYS
from ..data.units import PERCENT_0_100
from ..errors import InputError
from .api import attach_notes, convert_input_frame, read
from .categorical import Categorical, encode_column, repeat_value
from .inputs.output_detection import reject_output_sheet
from .layouts import gbd
from .layouts.column_mapping import find_layout, use_ids_as_labels
from .layouts.unmapped_columns import reject_projections, validate_unmapped_columns
from .merge import DEFAULT_LABELS, build_table, sort_and_deduplicate
from .parsing.estimates import read_estimates
from .parsing.non_data_rows import drop_non_data_rows
from .parsing.percentages import MAX_FRACTION

COLUMN_DTYPES = [
    "str" if name in DEFAULT_LABELS else "int64" if name == "year" else "float64"
    for name in COLUMNS
]


def harmonize(frame: pd.DataFrame) -> pd.DataFrame:
    """Validate a frame with `year`, `value` and any of the table's other columns.

    Labels under the table's own column names, or under `country`, are not changed, so that a
    forecast can be merged back on them. Missing label columns get defaults, and rows with an empty
    value are gaps. A frame in another layout, such as GBD's, is read as its file would be.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"table must be a DataFrame, got {type(frame).__name__}. Use read() on files."
        )
    sheet = convert_input_frame(frame, notes=[])
    if not {"year", "value"} <= set(sheet.cells) or gbd.is_gbd(sheet):
        return read(frame)
    reject_output_sheet(sheet)
    sheet = drop_non_data_rows(sheet, sheet.require_column("year"))
    layout = use_ids_as_labels(find_layout(sheet, {}))
    if "population" in layout.labels:
        return read(frame)
    columns = {role: encode_column(column, str) for role, column in layout.labels.items()}
    batch = read_estimates(sheet, layout.year, layout.estimates)
    for role, default in DEFAULT_LABELS.items():
        if role in columns:
            batch[role] = _normalize_labels(role, str(layout.labels[role].name), columns[role])
        else:
            batch[role] = repeat_value(default, len(sheet.cells))
    sheet.raise_for_invalid_cells(
        batch["metric"].build_mask("Percent".__eq__) & (batch["value"] > MAX_FRACTION),
        sheet.require_column("value"),
        "is not a share from 0 to 1, which the metric Percent is",
        f"Divide such values by 100, or call their metric {PERCENT_0_100!r}.",
    )
    reject_projections(sheet, layout)
    validate_unmapped_columns(sheet, layout, {key: batch[key] for key in KEYS}, batch)
    rows = sort_and_deduplicate([batch])
    is_unchanged = rows is batch and all(all(column.categories) for column in columns.values())
    if is_unchanged and list(sheet.cells) == COLUMNS and list(sheet.cells.dtypes) == COLUMN_DTYPES:
        return sheet.cells.reset_index(drop=True)
    return attach_notes(build_table(rows), [frame], sheet.notes)


def _normalize_labels(role: str, column_name: str, column: Categorical[str]) -> Categorical[str]:
    if role in KEYS and column_name not in (role, "country"):
        column = column.map(lambda label: labels.normalize_label(role, labels.clean_label(label)))
    return column.map(lambda label: label or DEFAULT_LABELS[role])
