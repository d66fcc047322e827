"""SDMX-CSV with codes and labels, as Eurostat and the OECD export it."""

from dataclasses import replace

from ..sheet import Sheet

# These describe the data set. Each later column of codes is followed by a column of its labels.
STRUCTURE_COLUMNS = {"structure", "structureid", "structurename", "action"}


def merge_label_columns(sheet: Sheet) -> Sheet:
    """Return an SDMX sheet with one column per dimension, and any other sheet unchanged."""
    cells = sheet.cells.loc[:, [name not in STRUCTURE_COLUMNS for name in sheet.columns]]
    if (
        not (sheet.has_column("structurename") and sheet.has_column("obsvalue"))
        or cells.shape[1] % 2
    ):
        return sheet
    codes = cells.iloc[:, ::2]
    labels = cells.iloc[:, 1::2].set_axis(codes.columns, axis=1)
    has_labels = (labels.notna() & (labels != "")).any()
    return replace(sheet, cells=codes.assign(**labels.loc[:, has_labels]))
