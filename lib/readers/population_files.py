"""Population files: the UN's, IHME's forecasts, GBD exports, and any layout that data may have."""

import re
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from ..data.ages import parse_age_group
from ..data.implied_population import CELL_COLUMNS, POPULATION
from ..data.locations import resolve_locations
from ..data.population import load_un_population
from ..data.sexes import parse_sex
from ..data.table import UNKNOWN_RELEASE
from ..data.units import PERCENT_0_100
from ..errors import InputError
from ..formatting import format_list
from .api import attach_notes, is_annual_header
from .categorical import repeat_value
from .formats.file_formats import iter_sheets
from .inputs.urls import get_display_name
from .layouts import sdmx, un_wpp
from .layouts.annual_tables import read_annual_table
from .layouts.column_mapping import drop_columns, find_year_column
from .layouts.unmapped_columns import SCENARIO_COLUMNS
from .merge import (
    DEFAULT_LABELS,
    UNSPECIFIED,
    RowBatch,
    filter_rows,
    format_origin,
    sort_and_deduplicate,
)
from .parsing.label_resolution import resolve_labels
from .parsing.non_data_rows import drop_non_data_rows
from .sheet import Sheet

MAIN_SCENARIO_PATTERN = re.compile(r"(?i)reference|0|past|estimates|medium( variant)?")
# In order of preference, for a file with several measures.
MEASURE_PATTERNS = [POPULATION, UNSPECIFIED, r"(?i).*(popul|\bpop\b|people|persons|inhabitants).*"]
RATIO_METRICS = {"Rate", "Percent", PERCENT_0_100}


def read_population(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    """Read a file, archive or directory of populations.

    Returns `location`, `sex`, `age`, `year`, `value` in persons, `source`, and `origin` such as
    "people.csv, line 3". Of several scenarios, the UN's medium variant or IHME's reference is kept.
    """
    name, notes = get_display_name(path), list[str]()
    sheets = list(iter_sheets([path], is_annual_header, encoding, notes))
    sheets = [sdmx.merge_label_columns(sheet) for sheet in sheets]
    un_editions = [un_wpp.is_un_wpp(sheet) and un_wpp.get_edition_name(sheet) for sheet in sheets]
    sheets = [un_wpp.convert_un_sheet(s) if un_wpp.is_un_wpp(s) else s for s in sheets]
    sheets = [drop_non_data_rows(sheet, find_year_column(sheet, {})) for sheet in sheets]
    sheets, suffix = _select_scenario(name, sheets)
    pairs = [pair for pair in zip(sheets, un_editions, strict=True) if len(pair[0].cells)]
    tables = [
        read_annual_table(drop_columns(sheet, SCENARIO_COLUMNS), {}, is_history=False)
        for sheet, _ in pairs
    ]
    batches = []
    for batch, (sheet, un_edition) in zip(resolve_labels(tables), pairs, strict=True):
        source = un_edition or _describe_source(sheet, batch["release"].get_value(0))
        batch = _select_population_rows(sheet, batch)
        if un_edition or _is_in_thousands(sheet, batch):
            batch["value"] = un_wpp.UN_UNIT * batch["value"]
        constants = {key: DEFAULT_LABELS[key] for key in ("measure", "metric", "cause", "risk")}
        constants |= {"source": source + suffix, "release": UNKNOWN_RELEASE}
        batches.append(
            batch | {k: repeat_value(v, len(batch["year"])) for k, v in constants.items()}
        )
    locations = resolve_locations({x for batch in batches for x in batch["location"].categories})
    first_spellings: dict[str, str] = {}
    for batch in batches:
        batch["location"] = batch["location"].map(
            lambda label: first_spellings.setdefault(locations[label].name, label)
        )
    rows = sort_and_deduplicate(batches, is_history=False)
    columns = {key: rows[key] for key in [*CELL_COLUMNS, "value", "source", "origin"]}
    table = pd.DataFrame(
        {key: x if isinstance(x, np.ndarray) else x.to_strings() for key, x in columns.items()}
    )
    table["origin"] += " " + pd.Series(rows["line"], dtype="int64[pyarrow]").astype("str")
    return attach_notes(table, [], notes)


def _select_scenario(name: str, sheets: list[Sheet]) -> tuple[list[Sheet], str]:
    """Return the rows of the main scenario, or of the only one with " (its name)"."""
    columns = [sheet.get_column(*SCENARIO_COLUMNS) for sheet in sheets]
    labels = list({label: None for c in columns if c is not None for label in c.unique()})
    if main := [label for label in labels if MAIN_SCENARIO_PATTERN.fullmatch(str(label).strip())]:
        return [
            sheet if column is None else replace(sheet, cells=sheet.cells[column.isin(main)])
            for sheet, column in zip(sheets, columns, strict=True)
        ], ""
    if len(labels) > 1:
        raise InputError(f"{name} holds several scenarios: {format_list(labels, 10)}. Keep one.")
    return sheets, "".join(f" ({label})" for label in labels)


def _describe_source(sheet: Sheet, release: str) -> str:
    if sheet.has_column("scenarioname"):
        return "IHME's population forecast"
    return PurePath(sheet.name).name if release == UNKNOWN_RELEASE else f"{release} population"


def _select_population_rows(sheet: Sheet, batch: RowBatch) -> RowBatch:
    """Return the rows that count people, and raise InputError for invalid labels or values."""
    measures = sorted(set(batch["measure"].categories))
    matches = ([m for m in measures if re.fullmatch(pattern, m)] for pattern in MEASURE_PATTERNS)
    selected = next(filter(None, matches), [])
    keep = batch["measure"].build_mask(selected.__contains__)
    keep &= ~batch["metric"].build_mask(RATIO_METRICS.__contains__)
    if not keep.any() or set(batch["location"].categories) == {UNSPECIFIED}:
        raise InputError(
            f"{sheet.name} is not a population table: it holds {format_list(measures)} in the "
            f"columns {', '.join(sheet.cells.columns)[:300]}. Pass a file of the UN's or IHME's, "
            "or a table with the columns location, year and value, and optionally sex and age."
        )
    if others := [measure for measure in measures if measure not in selected]:
        sheet.notes.append(f"{sheet.name}: these are not populations: {format_list(others)}.")
    batch["sex"] = batch["sex"].map(
        lambda sex: "Both" if sex == UNSPECIFIED else parse_sex(sex) or sex
    )
    batch["age"] = batch["age"].map(lambda age: "All ages" if age == UNSPECIFIED else age)
    keep &= ~batch["age"].build_mask(lambda age: parse_age_group(age).is_standardized)
    has_no_age = batch["age"].build_mask(lambda age: parse_age_group(age).is_unknown)
    for index in np.flatnonzero(keep & has_no_age & (batch["value"] > 0))[:1]:
        sheet.notes.append(f"{format_origin(batch, index)}: people of unknown age are left out.")
    batch = filter_rows(batch, keep & ~has_no_age)
    problems = {
        "sex": (
            ~batch["sex"].build_mask({"Male", "Female", "Both"}.__contains__),
            "is not a sex. Write Male, Female or Both",
        ),
        "age": (
            ~batch["age"].build_mask(lambda age: parse_age_group(age).interval),
            "is not an age group. Write ages as 0-4, 5-9 or 95+",
        ),
        "value": (batch["value"] < 0, "is a negative population. Correct it"),
    }
    for key, (invalid, problem) in problems.items():
        for index in np.flatnonzero(invalid)[:1]:
            cell = batch[key][index] if key == "value" else repr(batch[key].get_value(index))
            raise InputError(f"{format_origin(batch, index)}: {key} {cell} {problem}.")
    return batch


def _is_in_thousands(sheet: Sheet, batch: RowBatch) -> bool:
    """Recognize the layout of the UN's R packages, by its columns and by the countries' sizes."""
    if not sheet.has_column("countrycode") or find_year_column(sheet, {}) is not None:
        return False
    largest = pd.Series(batch["value"]).groupby(batch["location"].to_strings()).max()
    ratios = [
        population.values.sum(axis=0).max() / max(value, 1e-9)
        for location, value in largest.items()
        if (population := load_un_population().find_population(location, "Both"))
    ]
    if not ratios or min(ratios) < un_wpp.UN_UNIT / 2:
        return False
    sheet.notes.append(
        f"{sheet.name} is in thousands, as the UN's are, and is multiplied by 1,000."
    )
    return True
