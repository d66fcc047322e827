"""Checks of a user's population file for wrong units and typos, against the input's own."""

import numpy as np

from ..errors import InputError
from .cohorts import build_fraction_matrix
from .population import AgePopulation, PopulationTable
from .pyramids import Pyramids
from .sexes import BOTH

# A value is rejected if it differs from the table's, or from the file's previous one, by more than
# a factor of MAX_RATIO x exp(MAX_ANNUAL_DRIFT x the years between them). Sources differ by up to 2.
MAX_RATIO, MAX_ANNUAL_DRIFT = 3, 0.02
MIN_CHECKED_SIZE = 100  # persons; a smaller group can change by any factor
MAX_CHECKED_LEVEL_AGE = 80  # sources disagree on the size of older groups by large factors
UN_PERCENT_TOTAL = 100_000  # the sum over ages of the UN's percentages, if read as thousands


def validate_entry(
    table: PopulationTable, entry: AgePopulation, pyramids: Pyramids, index: int, is_absolute: bool
) -> None:
    """Raise InputError that names the line of an implausible value in `entry`.

    Args:
        table: The user's file.
        entry: Its population for the location and sex of `pyramids.keys[index]`.
        pyramids: The built-in projection, fitted to the input.
        index: The pyramid to compare with.
        is_absolute: Whether the file's level will be used, and not only its growth.
    """
    location, sex = pyramids.keys[index]
    fractions = build_fraction_matrix(entry.intervals)
    columns = (np.array(entry.years) - pyramids.years[0]).clip(0, len(pyramids.years) - 1)
    pyramid = pyramids.values[index][:, columns]
    expected = fractions @ pyramid  # [interval, year of the entry]
    for key in table.find_entries(location, sex) or table.find_entries(location, BOTH):
        _validate_changes(table, table.entries[key], expected)

    # Without a population of its own, the input may cover any part of the UN's.
    totals = entry.values.sum(axis=0)
    is_percent = len(totals) > 1 and np.allclose(totals, UN_PERCENT_TOTAL, rtol=0.01)
    is_known = pyramids.is_observed[index] | (
        pyramids.is_listed[index] and (is_percent or is_absolute)
    )
    column = int(np.clip(pyramids.origin - entry.first_year, 0, len(entry.years) - 1))
    is_compared = fractions @ (is_known * pyramid[:, column]) > expected[:, column] / 2
    is_compared &= [interval.start < MAX_CHECKED_LEVEL_AGE for interval in entry.intervals]
    value, implied = entry.values[is_compared, column].sum(), expected[is_compared, column].sum()
    limit = _compute_max_log_ratio(abs(entry.years[column] - pyramids.origin))
    if abs(np.log1p(value) - np.log1p(implied)) > limit and max(value, implied) >= MIN_CHECKED_SIZE:
        row = _describe_row(table, entry, int(is_compared.argmax()), column)
        raise InputError(
            f"{row} contradicts the input: in {entry.years[column]}, the file has {value:,.0f} "
            f"persons in {location} ({sex}), and the input implies about {implied:,.0f} of the "
            "same ages. Give the input's population in persons, not in thousands or percent."
        )


def _validate_changes(table: PopulationTable, entry: AgePopulation, expected: np.ndarray) -> None:
    """Raise InputError if a row differs implausibly from the previous row of its age group.

    A change is plausible if it is small, or near that of `expected` [interval, year].
    """
    assert entry.row_indices is not None
    for age, row_indices in enumerate(entry.row_indices):
        columns = np.flatnonzero(row_indices >= 0)
        values = entry.values[age, columns]
        logs = np.log1p(values)
        residuals = logs - np.log(expected[age, columns])
        changes = np.minimum(abs(np.diff(logs)), abs(np.diff(residuals)))
        is_invalid = changes > _compute_max_log_ratio(np.diff(columns))
        is_invalid &= np.maximum(values[:-1], values[1:]) >= MIN_CHECKED_SIZE
        if is_invalid.any():
            pair = is_invalid.argmax() + np.arange(2)
            # Of the two rows, blame the one further from the input and from the file's other rows.
            others = np.delete(residuals, pair)
            centre = np.median([*others, 0]) if len(others) > 1 else 0
            valid, invalid = columns[pair[abs(residuals[pair] - centre).argsort()]]
            raise InputError(
                f"{_describe_row(table, entry, age, invalid)} is implausible beside "
                f"{_describe_row(table, entry, age, valid)}. Correct the value, and give every row "
                "in persons."
            )


def _compute_max_log_ratio(year_count: np.ndarray | int) -> np.ndarray:
    return np.log(MAX_RATIO) + MAX_ANNUAL_DRIFT * year_count


def _describe_row(table: PopulationTable, entry: AgePopulation, age: int, column: int) -> str:
    """Return the file's line and content for the given value of `entry` nearest to `column`."""
    assert table.rows is not None and entry.row_indices is not None
    columns = np.flatnonzero(entry.row_indices[age] >= 0)
    row = table.rows.iloc[entry.row_indices[age, columns[abs(columns - column).argmin()]]]
    labels = ", ".join(str(row[name]) for name in ("location", "sex", "age", "year"))
    return f"{row.get('origin', table.name)} ({labels}: {row['value']:,.0f})"
