"""The key labels of an annual table's rows, from its label columns and its value headers."""

import re

import numpy as np
import pandas as pd

from ...data import labels
from ...data.implied_population import POPULATION
from ...errors import InputError
from ..categorical import Categorical, concat_columns, encode_column, repeat_value
from ..merge import DEFAULT_LABELS, UNSPECIFIED
from ..parsing.headers import parse_header_labels
from ..parsing.label_resolution import IdAndName, get_canonical_label
from ..parsing.numbers import MISSING_VALUE_MARKERS, parse_integer
from ..sheet import Sheet
from .column_mapping import COLUMN_STEMS, Layout

# What a spreadsheet makes of a label: a date, a number, an error, or mis-encoded letters.
DAMAGED_LABEL_PATTERN = re.compile(
    r"(?i)^(\d+[-/ ][a-z]{3}|[a-z]{3}[-/ ]\d+|[\d/:. -]+|#\w+.)$|[?\ufffd]|(?-i:Ã)"
)
NON_COUNT_PATTERN = re.compile(r"(?i)(?<![a-z])(rates?|ratio|per|mean|median|index|share)(?![a-z])")
# CDC WONDER's footer states the denominator of its rates.
RATE_BASE_PATTERN = re.compile(r"Rates Per: ([\d,]+)")

type Dimensions = dict[str, Categorical[IdAndName]]  # by role; the rows once per estimate


def read_dimensions(sheet: Sheet, layout: Layout, from_gbd: bool) -> Dimensions:
    defaults = DEFAULT_LABELS | {"population": labels.ALL_POPULATION}
    if from_gbd:
        defaults |= {"sex": UNSPECIFIED, "age": UNSPECIFIED}
    header_labels = _parse_headers(sheet, layout)
    dimensions = {}
    for role in COLUMN_STEMS:
        default = IdAndName(None, defaults[role])
        column = _read_label_column(sheet, layout.ids.get(role), layout.labels.get(role), default)
        if len(header_labels) == 1 and column.categories != [default]:
            dimensions[role] = column
        else:
            blocks = [_apply_header(header, role, column, default) for header in header_labels]
            dimensions[role] = concat_columns(blocks)
    return dimensions


def infer_count_metric(sheet: Sheet, dimensions: Dimensions, values: np.ndarray) -> Dimensions:
    """Give the metric Number to a Population, and to the integer measures beside it.

    Only rows without a metric change. `values` has the value of each row.
    """
    measures = dimensions["measure"].map(lambda entry: get_canonical_label("measure", entry))
    if POPULATION not in measures.categories:
        return dimensions
    pairs = measures.zip_with(dimensions["metric"])
    fractional_counts = np.bincount(pairs.codes, values % 1 > 0)
    metrics = []
    for (measure, metric), fractional_count in zip(
        pairs.categories, fractional_counts, strict=True
    ):
        if metric.name == UNSPECIFIED and not NON_COUNT_PATTERN.search(measure):
            if measure == POPULATION or not fractional_count:
                metric = IdAndName(None, "Number")
            else:
                sheet.notes.append(
                    f"{sheet.name}: {measure} has no metric and is not whole numbers, so "
                    "Population is not used for it. State Number or Rate in a metric column, or "
                    "in its header, as in 'Deaths - Number'."
                )
        metrics.append(metric)
    return dimensions | {"metric": Categorical(pairs.codes, metrics)}


def _parse_headers(sheet: Sheet, layout: Layout) -> list[dict[str, str]]:
    """Return, for each estimate, the labels by role that its header states."""
    if layout.year is None:
        return [{} for _ in layout.estimates]
    headers = [parse_header_labels(estimate.header) for estimate in layout.estimates]
    measures = {header["measure"] for header in headers if "measure" in header} - {POPULATION}
    burdens = {m for m in measures if labels.normalize_key(m) in labels.ENGLISH_LABELS["measure"]}
    rate_base = RATE_BASE_PATTERN.search(sheet.surrounding_text)
    seen: dict[str, pd.Series] = {}
    for header, estimate in zip(headers, layout.estimates, strict=True):
        if header.get("metric") == "Rate":
            if len(only := burdens or measures) == 1:  # "Crude Rate" beside "Deaths"
                header.setdefault("measure", *only)
            if rate_base and rate_base[1] != "100,000":
                header["metric"] = f"Rate per {rate_base[1]}"
        column = estimate.cells["value"]
        other = seen.setdefault(str(sorted(header.items())).casefold(), column)
        if other is not column and ((other != column) & (other != "") & (column != "")).any():
            raise InputError(
                f"{sheet.name}: the columns {other.name!r} and {column.name!r} name the same "
                "series, since letter case and words such as Total are ignored. Rename one."
            )
    return headers


def _apply_header(
    header: dict[str, str], role: str, column: Categorical[IdAndName], default: IdAndName
) -> Categorical[IdAndName]:
    """Return one estimate's labels in `role`: those of `column`, qualified by its `header`."""
    label = header.get(role)
    if header.get("measure") == POPULATION and role in ("measure", "metric", "cause", "risk"):
        return repeat_value(IdAndName(None, label or default.name), len(column.codes))
    if label is None:
        return column
    return column.map(lambda e: IdAndName(None, label if e == default else f"{e.name} ({label})"))


def _read_label_column(
    sheet: Sheet, ids: pd.Series | None, names: pd.Series | None, default: IdAndName
) -> Categorical[IdAndName]:
    row_count, column = len(sheet.cells), names if ids is None else ids
    if column is None:
        return repeat_value(default, row_count)
    texts = (
        repeat_value("", row_count) if names is None else encode_column(names, labels.clean_label)
    )
    if ids is None:
        entries = texts.map(lambda text: IdAndName(None, text))
    else:
        numbers = encode_column(ids, _parse_id)
        sheet.raise_for_invalid_cells(numbers.build_mask(np.isnan), ids, "is not a whole number")
        entries = numbers.zip_with(texts).map(lambda pair: _build_entry(int(pair[0]), pair[1]))
    # Rows of total burden have no risk where files with and without one were concatenated.
    is_risk = default.name == DEFAULT_LABELS["risk"]
    blanks = [IdAndName(None, ""), *[IdAndName(None, "NA")] * is_risk]
    is_blank = entries.build_mask(blanks.__contains__)
    if not (is_risk or is_blank.all()):
        sheet.raise_for_invalid_cells(is_blank, column, "is empty, though other rows have one")
    return entries.map(lambda entry: default if entry in blanks else entry)


def _parse_id(cell: str) -> float:
    return 0 if cell.strip().lower() in MISSING_VALUE_MARKERS else parse_integer(cell)


def _build_entry(number: int, name: str) -> IdAndName:
    return IdAndName(number or None, "" if number and DAMAGED_LABEL_PATTERN.search(name) else name)
