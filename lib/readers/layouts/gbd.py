"""IHME's layouts: the GBD Results Tool, its on-screen table and GBD Compare."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.table import KEYS
from ...errors import InputError
from ..categorical import encode_column
from ..merge import RowBatch
from ..parsing.numbers import parse_integer
from ..sheet import Sheet
from .column_mapping import ID_COLUMNS, Layout

# GBD Compare puts the measure and the metric in one cell, such as "DALYs per 100,000".
COMPARE_MEASURE_PATTERN = re.compile(
    r"(?P<percent>(?:percent|%) of (?:total )?)?"
    r"(?P<measure>deaths|dalys|ylds|ylls|prevalent cases|new cases)(?P<rate> per 100[, ]?000)?",
    re.IGNORECASE,
)
COMPARE_MEASURES = {"prevalent cases": "Prevalence", "new cases": "Incidence"}
ANNUAL_LEVELS_REMEDY = (
    "Download yearly values from the GBD Results Tool, with 'Annual rate of change' off."
)


def is_gbd(sheet: Sheet) -> bool:
    """Return whether the column names are IHME's, so that the IDs in them are too."""
    has_ids = sheet.has_column("locationid", "sexid", "ageid", "agegroupid", "causeid", "reiid")
    return (
        sheet.has_column("measureid")
        or (sheet.has_column("val") and sheet.has_column("measure", "metric", "metricname"))
        or (sheet.has_column("measurename") and sheet.has_column("val", "metricname", "causename"))
        or (has_ids and sheet.has_column("val", "yearid", "measurename"))
        or all(map(sheet.has_column, ["locationid", "locationname", "sexid"]))
        or _is_compare_export(sheet)
        or _is_on_screen_export(sheet)
    )


def validate_annual_levels(sheet: Sheet) -> None:
    """Raise InputError for an export of changes between years, or of GBD Foresight."""
    start, end = sheet.get_column("yearstart"), sheet.get_column("yearend")
    has_ranges = start is not None and end is not None and (start != end).any()
    if has_ranges and not sheet.has_column("year", "yearid"):
        raise InputError(
            f"{sheet.name} holds the change between two years (year_start, year_end), "
            f"not annual levels. {ANNUAL_LEVELS_REMEDY}"
        )
    if "gbd foresight" in sheet.surrounding_text.lower():
        raise InputError(
            f"{sheet.name} is from GBD Foresight: it holds ranks or IHME's own forecasts, "
            f"not estimates for past years. {ANNUAL_LEVELS_REMEDY}"
        )


def adjust_layout(sheet: Sheet, layout: Layout) -> Layout:
    """Handle an IDs-only export, whose ID columns lack the suffix, and GBD Compare's measure."""
    measure = layout.labels.get("measure")
    if measure is None:
        return layout
    if not (layout.ids or any(np.isnan(parse_integer(str(cell))) for cell in measure.iloc[:100])):
        ids = {role: column for role, column in layout.labels.items() if role in ID_COLUMNS}
        names = {role: column for role, column in layout.labels.items() if role not in ids}
        return replace(layout, labels=names, ids=ids)
    if _is_compare_export(sheet):
        group = sheet.get_columns({"population": ["population"]})
        unmapped = [c for c in layout.unmapped if c.name not in [g.name for g in group.values()]]
        names = group | layout.labels | _split_compare_measure(sheet, measure)
        return replace(layout, labels=names, unmapped=unmapped)
    return layout


def validate_bounds(sheet: Sheet, batch: RowBatch, cells: pd.Series) -> None:
    """Raise InputError for a row with one bound. `cells` has the text of the batch's values."""
    no_lower, no_upper = np.isnan(batch["lower"]), np.isnan(batch["upper"])
    if not (no_lower.all() or no_upper.all()):
        problem = "has only one bound, so a cell was lost"
        sheet.raise_for_invalid_cells(no_lower != no_upper, cells, problem)


def reject_rounded_percent(sheet: Sheet, cells: pd.Series, fractions: np.ndarray) -> None:
    """Raise InputError for an on-screen export whose Percent values could be on either scale.

    `fractions` has those values, all at most 1, and NaN in the other rows.
    """
    values = fractions[~np.isnan(fractions)]
    if not sheet.has_column("val") and values.any() and (values == values.round(2)).all():
        problem = "is a Percent that could be out of 1 or out of 100"
        remedy = "Use the CSV from the Download button instead."
        sheet.raise_for_invalid_cells(~np.isnan(fractions), cells, problem, remedy)


def _is_on_screen_export(sheet: Sheet) -> bool:
    """It has the harmonized table's columns, but capitalized or with a population group."""
    if not all(map(sheet.has_column, [*KEYS[:6], "upper", "lower"])):
        return False
    is_capitalized = "Upper" in sheet.cells and not sheet.has_column("risk")
    is_harmonized = sheet.has_column("source", "release")
    return not is_harmonized and (sheet.has_column("populationgroup") or is_capitalized)


def _is_compare_export(sheet: Sheet) -> bool:
    has_compare_names = sheet.has_column("causeofdeathorinjury", "lowerbound")
    return has_compare_names and sheet.has_column("measure") and not sheet.has_column("metric")


def _split_compare_measure(sheet: Sheet, column: pd.Series) -> dict[str, pd.Series]:
    matches = encode_column(
        column, lambda cell: COMPARE_MEASURE_PATTERN.fullmatch(" ".join(cell.split()))
    )
    problem = "is not a yearly number, rate or share (ranks and changes cannot be forecast)"
    sheet.raise_for_invalid_cells(~matches.build_mask(bool), column, problem, ANNUAL_LEVELS_REMEDY)
    groups = matches.map(lambda match: match.groupdict() if match else {})
    measures = groups.map(lambda g: COMPARE_MEASURES.get(g["measure"].lower(), g["measure"]))
    metrics = groups.map(lambda g: "Percent" if g["percent"] else "Rate" if g["rate"] else "Number")
    return {
        "measure": pd.Series(measures.to_strings(), column.index),
        "metric": pd.Series(metrics.to_strings(), column.index),
    }
