"""A sheet's years, values and bounds as the numeric columns of a row batch."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..categorical import Categorical, concat_columns, repeat_value
from ..merge import RowBatch
from ..sheet import Sheet
from .headers import EstimateColumns
from .numbers import parse_numbers
from .years import YearStatus, parse_header_year, parse_years

NUMERIC_COLUMNS = ["value", "lower", "upper"]
# Above this fraction of rows with lower > upper, the columns are taken to be mixed up.
MAX_SWAPPED_FRACTION = 0.05


def read_estimates(
    sheet: Sheet, year_column: pd.Series | None, estimates: Sequence[EstimateColumns]
) -> RowBatch:
    """Return the sheet's rows once per estimate. Without `year_column`, headers are the years."""
    row_count = len(sheet.cells)
    if year_column is None:
        labels = [parse_header_year(estimate.header) for estimate in estimates]
        years = Categorical(np.repeat(range(len(labels)), row_count), labels)
        for estimate, (_, status) in zip(estimates, labels, strict=True):
            if status:
                sheet.notes.append(f"{sheet.name}: the column {estimate.header!r} {status}.")
    else:
        years = concat_columns([parse_years(sheet, year_column)] * len(estimates))
    columns = {
        f"{name} {index}": column
        for index, estimate in enumerate(estimates)
        for name, column in estimate.cells.items()
    }
    parsed = {name: column.to_numpy() for name, column in parse_numbers(sheet, columns).items()}
    missing = np.full(row_count, np.nan)
    numbers = {  # [estimate, row]
        name: np.array([parsed.get(f"{name} {index}", missing) for index in range(len(estimates))])
        for name in NUMERIC_COLUMNS
    }
    for estimate, swapped in zip(estimates, numbers["lower"] > numbers["upper"], strict=True):
        if swapped.sum() > MAX_SWAPPED_FRACTION * row_count:
            problem = "is above the upper bound, as in many rows: columns or marks are mixed up"
            sheet.raise_for_invalid_cells(swapped, estimate.cells["lower"], problem)
    batch: RowBatch = {name: values.ravel() for name, values in numbers.items()}
    batch["value"][years.build_mask(lambda label: label.status is YearStatus.PARTIAL)] = np.nan
    return batch | {
        "year": years.map(lambda label: label.year).to_numpy(),
        "line": np.tile(sheet.cells.index.to_numpy(), len(estimates)),
        "origin": repeat_value(f"{sheet.name}, {sheet.unit}", len(years.codes)),
    }
