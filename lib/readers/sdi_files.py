"""IHME's Socio-demographic Index (SDI) by location and year."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.countries import find_country_by_gbd_id
from ..data.labels import normalize_key
from ..errors import InputError
from .api import attach_notes, convert_input_frame, is_annual_header
from .formats.file_formats import iter_sheets
from .layouts.annual_tables import read_annual_table
from .layouts.column_mapping import find_year_column
from .merge import UNSPECIFIED, format_origin
from .parsing.label_resolution import IdAndName, resolve_labels
from .parsing.non_data_rows import drop_non_data_rows
from .parsing.years import MIN_YEAR, parse_header_year
from .sheet import Sheet

UNDATED = MIN_YEAR  # the year of an index whose table has none


def read_sdi(source: str | Path | pd.DataFrame, encoding: str | None = None) -> pd.DataFrame:
    """Read a file or data frame of any annual layout as `location`, `year` and `sdi`, 0 to 1.

    A `location_id` is IHME's. In a table without IDs, the first of two locations with one name is
    kept, because IHME lists the country Georgia before the state.
    """
    notes: list[str] = []
    if isinstance(source, pd.DataFrame):
        sheets = [convert_input_frame(source, notes)]
    elif isinstance(source, str | Path):
        sheets = list(iter_sheets([source], is_annual_header, encoding, notes))
    else:
        raise InputError(f"sdi must be a path or a DataFrame, got {type(source).__name__}.")
    rows = pd.concat(map(_read_sheet, sheets), ignore_index=True).drop_duplicates()
    if (is_repeated := rows.duplicated(["location", "year"])).any():
        location = rows.loc[is_repeated, "location"].iloc[0]
        notes.append(
            f"Where the SDI has two values for a name, as for {location}, the first is used."
        )
    return attach_notes(rows[~is_repeated].reset_index(drop=True), [], notes)


def _read_sheet(sheet: Sheet) -> pd.DataFrame:
    sheet = _normalize_columns(sheet)
    sheet = drop_non_data_rows(sheet, find_year_column(sheet, {}))
    roles = {"sdi": "value"} if sheet.has_column("sdi") else {}
    # Columns that are not used, such as the covariate's name, need no note.
    table = read_annual_table(replace(sheet, notes=[]), roles, is_history=False)
    # A country's ID outranks its name, which a saved copy may have garbled.
    table.dimensions["location"] = table.dimensions["location"].map(
        lambda entry: IdAndName(entry.id, find_country_by_gbd_id(entry.id or 0) or entry.name)
    )
    (batch,) = resolve_labels([table])
    if (
        set(batch["location"].categories) == {UNSPECIFIED}
        or len(set(batch["measure"].categories)) > 1
    ):
        raise InputError(
            f"{sheet.name} is not a table of SDI; it has: {', '.join(sheet.cells.columns)[:300]}. "
            "Pass IHME's SDI file, or a table with the columns location, year and sdi."
        )
    for index in np.flatnonzero((batch["value"] < 0) | (batch["value"] > 1))[:1]:
        raise InputError(
            f"{format_origin(batch, index)}: an SDI must be from 0 to 1, got "
            f"{batch['value'][index]:g}. Divide it by 100 if it is out of 100."
        )
    rows = {
        "location": batch["location"].to_strings(),
        "year": batch["year"],
        "sdi": batch["value"],
    }
    return pd.DataFrame(rows).dropna()


def _normalize_columns(sheet: Sheet) -> Sheet:
    """Give the columns the names of IHME's covariate files, and add a year if there is none."""
    names = {n: "location_name" for n in sheet.cells if normalize_key(n) == "locationnamesdi"}
    if (year := find_year_column(sheet, {})) is not None:
        names[year.name] = "year_id"
    cells = sheet.cells.rename(columns=names)
    if year is None and not any(parse_header_year(name).year for name in cells):
        cells = cells.assign(year_id=UNDATED)
    return replace(sheet, cells=cells)
