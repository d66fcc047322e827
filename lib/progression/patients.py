"""Reading and validation of a cohort: a row per visit, a numeric target, and features."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
lazy from sklearn.datasets import load_diabetes

from ..errors import InputError
from ..formatting import format_list
from ..readers import get_display_name, read_cells
from . import identifiers
from .cohort import Cohort
from .encoding import MAX_CATEGORIES, MIN_CATEGORY_ROWS, normalize_labels, parse_numbers
from .missing_codes import mask_missing_codes

MIN_PATIENTS = 60
MAX_ROWS = 200_000
MAX_FEATURES = 100
MAX_LISTED_LINES = 5

BUNDLED_SOURCE = "scikit-learn's diabetes data (Efron, Hastie, Johnstone and Tibshirani, 2004)"
BUNDLED_FEATURES = {
    "age": "age in years",
    "sex": "sex",
    "bmi": "body mass index",
    "bp": "average blood pressure",
    "s1": "total serum cholesterol",
    "s2": "low-density lipoproteins",
    "s3": "high-density lipoproteins",
    "s4": "total cholesterol / HDL",
    "s5": "possibly log of serum triglycerides",
    "s6": "blood sugar",
}


def read_cohort(
    path: str | Path | None,
    target: str | None,
    ignore: Sequence[str],
    group: str | None = None,
    encoding: str | None = None,
) -> Cohort:
    """Read the file at `path`, or the 442 bundled patients if it is None. See `parse_cohort`."""
    if path is None:
        if target:
            raise InputError(f"--target {target!r} names a column of a file: give the file too.")
        cells = load_diabetes(as_frame=True, scaled=False).frame
        cells = cells.rename(columns={"target": "progression"})
        return parse_cohort(cells, "progression", BUNDLED_SOURCE, ignore, group)
    cells = read_cells(
        path,
        keep_text=lambda name: name in (*ignore, group) or identifiers.has_identifier_name(name),
        encoding=encoding,
    )
    cohort = parse_cohort(cells, target, get_display_name(path), ignore, group)
    return replace(cohort, reading_notes=tuple(cells.attrs.get("notes", ())))


def parse_cohort(
    cells: pd.DataFrame,
    target: str | None,
    source: str,
    ignore: Sequence[str] = (),
    group: str | None = None,
) -> Cohort:
    """Validate `cells`, select the features and assign each row to a patient.

    Args:
        cells: A row per visit, indexed by file line.
        target: The numeric column to predict.
        source: The table's name, for messages.
        ignore: Columns that must not be features.
        group: The column that identifies patients. By default identifiers are detected.
    """
    target = _check_column_names(cells, target, [*ignore, *filter(None, [group])], source)
    outcome, target_codes, notes = mask_missing_codes(parse_numbers(cells[target]))
    if len(lines := cells.index[outcome.isna()]):
        listed = format_list(lines, MAX_LISTED_LINES)
        notes.append(f"Rows left out because {target!r} is empty: {len(lines):,} (line {listed}).")
    outcome = outcome.dropna()
    cells = cells.loc[outcome.index].drop(columns=target)
    excluded = [name for name in cells if name in (*ignore, group)]
    _check_size(cells.drop(columns=excluded), outcome, source)
    columns = pd.DataFrame(
        {name: _parse_column(column, name in excluded) for name, column in cells.items()}
    )

    identifier_names = _find_identifiers(columns, excluded, group)
    features, missing_codes = {}, {target: target_codes}
    for name, column in columns.drop(columns=list(ignore)).items():
        is_identifier = name in (*identifier_names, group)
        if reason := _get_exclusion_reason(column, outcome, is_identifier):
            notes.append(f"Column {name!r} is left out: {reason}.")
            continue
        if column.dtype.kind == "f":
            column, missing_codes[name], code_notes = mask_missing_codes(column)
            notes += code_notes
        features[name] = column
    if not features:
        raise InputError(" ".join([f"{source} has no column to predict from.", *notes]))

    table = pd.DataFrame(features)
    keys = cells[[group]] if group else columns[identifier_names]
    patient_indices, duplicates, patient_notes = _assign_patients(table, outcome, keys, source)
    return Cohort(
        features=table,
        target=outcome.to_numpy(),
        patient_indices=patient_indices,
        target_name=target,
        source=source,
        duplicates=duplicates,
        missing_codes={name: codes for name, codes in missing_codes.items() if codes},
        notes=(*notes, *patient_notes),
    )


def _check_column_names(
    cells: pd.DataFrame, target: str | None, others: list[str], source: str
) -> str:
    """Return `target`, if it and `others` are distinct columns of `cells`."""
    accepted = f"Columns of {source}: {format_list(cells.columns, 30)}."
    if target is None:
        raise InputError(f"Name the column to predict with --target. {accepted}")
    if unknown := [name for name in (target, *others) if name not in cells]:
        raise InputError(f"No column is named {format_list(map(repr, unknown))}. {accepted}")
    if target in others:
        raise InputError(f"--target {target!r} cannot also be --ignore or --group. {accepted}")
    return target


def _check_size(cells: pd.DataFrame, outcome: pd.Series, source: str) -> None:
    row_count, column_count = cells.shape
    if not MIN_PATIENTS <= row_count <= MAX_ROWS:
        remedy = "Add patients" if row_count < MIN_PATIENTS else "Give a random sample"
        raise InputError(
            f"{source} has {row_count:,} rows with a target; the model takes "
            f"{MIN_PATIENTS} to {MAX_ROWS:,}. {remedy}."
        )
    if column_count > MAX_FEATURES:
        raise InputError(
            f"{source} has {column_count:,} features; the limit is {MAX_FEATURES}. "
            "Remove some, or leave them out with --ignore."
        )
    if outcome.nunique() < 3:
        raise InputError(
            f"Column {outcome.name!r} has fewer than 3 distinct values. "
            "This is a regression model: choose a measured quantity with --target."
        )


def _parse_column(column: pd.Series, is_excluded: bool) -> pd.Series:
    """Return `column` as floats or normalized text. An excluded column raises no error."""
    if not is_excluded:
        return parse_numbers(column) if column.dtype.kind in "iuf" else normalize_labels(column)
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    return numbers if numbers.count() == column.count() else normalize_labels(column)


def _find_identifiers(columns: pd.DataFrame, excluded: list[str], group: str | None) -> list[str]:
    """Return the columns that identify patients or rows.

    An `excluded` column with few distinct values is not returned, which overrides the detection.
    """
    names = [
        name
        for name, column in columns.items()
        if identifiers.has_identifier_name(name) or identifiers.has_serial_numbers(column)
    ]
    features = columns.drop(columns=[*excluded, *names])
    key = identifiers.find_visit_key(columns, features)
    if key is not None and key not in names:
        is_grouped = group or any(columns[name].dropna().duplicated().any() for name in names)
        if identifiers.could_be_identifier(columns[key]):
            names.append(key)
        elif not is_grouped and key not in excluded:
            raise InputError(
                f"Rows with the same {key!r} are alike in most other columns, as one patient's "
                "visits are, but no column identifies the patients. Name one with --group COLUMN. "
                "If every row is a different patient, give --group a column of row numbers."
            )
    return [n for n in names if n not in excluded or columns[n].nunique() >= MIN_PATIENTS]


def _get_exclusion_reason(column: pd.Series, outcome: pd.Series, is_identifier: bool) -> str:
    """Return why `column` cannot be a feature, or "" if it can."""
    if is_identifier:
        return "it identifies patients or rows"
    counts = column.value_counts()
    if len(counts) + column.isna().any() < 2:
        return "it is the same for everyone"
    if column.dtype.kind == "f":
        return "it is a copy of the target" if column.equals(outcome) else ""
    frequent = counts[counts >= MIN_CATEGORY_ROWS].head(MAX_CATEGORIES)
    is_sparse = frequent.sum() <= counts.sum() / 2
    return "its text differs for most patients, as names and dates do" if is_sparse else ""


def _assign_patients(
    features: pd.DataFrame, outcome: pd.Series, keys: pd.DataFrame, source: str
) -> tuple[np.ndarray, pd.DataFrame, list[str]]:
    """Join the rows that are duplicates, or that share a value in any column of `keys`.

    Returns:
        `Cohort.patient_indices`, `Cohort.duplicates`, and notes on both.
    """
    rows, lines = pd.Series(np.arange(len(features)), features.index), features.index.to_numpy()
    has_visits = any(key.dropna().duplicated().any() for _, key in keys.items())
    originals = _find_originals(features, outcome, has_visits)
    duplicates = pd.DataFrame({"line": lines, "copy_of": lines[originals]}).query("line != copy_of")
    links, notes = [originals], []
    for name, key in keys.items():
        first_visits = rows.groupby(key).transform("first").fillna(rows).to_numpy(int)
        links.append(first_visits)
        if (count := len(np.unique(first_visits))) < len(rows):
            notes.append(
                f"By {name!r}, the {len(rows):,} rows are visits of {count:,} patients. A "
                "patient's visits stay in one split, and intervals are calibrated by patient."
            )
    if len(duplicates):
        pairs = (f"line {line} repeats line {first}" for line, first in duplicates.to_numpy())
        notes.append(
            f"Duplicate rows: {len(duplicates):,} ({format_list(pairs, MAX_LISTED_LINES)}). They "
            "stay in one split, and copies.csv lists them all."
        )
    edges = np.tile(rows, len(links)), np.concatenate(links)
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(len(rows), len(rows)))
    patient_count, patient_indices = connected_components(graph, directed=False)
    if patient_count < MIN_PATIENTS:
        raise InputError(
            f"{source} has {patient_count} different patients; the model takes at least "
            f"{MIN_PATIENTS}. {' '.join(notes)} Add patients, or --ignore a column that does not "
            "identify them."
        )
    return patient_indices, duplicates, notes


def _find_originals(features: pd.DataFrame, outcome: pd.Series, has_visits: bool) -> np.ndarray:
    """Return for each row the index of the first row that agrees with it beyond chance."""
    rows = pd.Series(np.arange(len(features)), features.index)
    combination_count = math.prod(features.nunique(dropna=False).tolist())
    if combination_count * outcome.nunique() <= len(rows):  # different patients must agree
        return rows.to_numpy()
    compared = [column for _, column in features.items()]
    if has_visits or combination_count <= len(rows) ** 2:  # features alone can agree by chance
        compared.append(outcome)
    return rows.groupby(compared, sort=False, dropna=False).transform("first").to_numpy()
