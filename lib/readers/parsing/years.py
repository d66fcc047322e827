"""Years from cells and headers, and the detection of a mistyped year."""

import re
from datetime import date
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.labels import clean_label
from ..categorical import Categorical, encode_column
from ..sheet import Sheet
from .numbers import parse_integer

MIN_YEAR, MAX_YEAR = 1000, 2999
# As a column name: 1990, R's X1990, FAO's Y1990, the World Bank's 1990 [YR1990].
HEADER_PATTERN = re.compile(
    r"(?i)(?:x|y|yr|year)?[ _]?(?P<label>(?:1[5-9]|2[01])\d\d(?!\d).*?)(?: \[YR\d{4}\])?"
)
DATE_PATTERN = re.compile(
    r"(?i)(?=.*\b\d{4}\b)(\d{4}-\d\d|\w+[-/. ]+\w+[-/., ]+\w+\b.*|[a-z]+[- ]\d{4})"
)
ANNOTATED_YEAR = re.compile(r"(\d{4})(?!\d)[年년]?[\s,(\[]*(.*?)[)\]]?")
PROVISIONAL_MARK = re.compile(
    r"(?i)[*†‡]+|[a-epr]|\d|prov(\.|isional)?|preliminary|revised|final|est(\.|imated?)?"
)
PARTIAL_MARK = re.compile(r"(?i)\b(partial|incomplete|ytd|to date)\b")
DECADE = 10


class YearStatus(StrEnum):
    """How a year label is read. The value completes a note that names the cell."""

    PLAIN = ""
    PROVISIONAL = "is read as that year, though its mark may mean that the value will change"
    SPLIT = "spans two calendar years, and is read as the first"
    PARTIAL = "is a partial year, and is left out so that it sets no trend"


class YearLabel(NamedTuple):
    year: int  # 0 if the label is not a year
    status: YearStatus = YearStatus.PLAIN


def parse_year_label(cell: str) -> YearLabel:
    """Parse `1990`, `1990.0`, `2019*`, `2019 (provisional)`, `2019/20` or a date."""
    year, text = parse_integer(cell), clean_label(cell)
    if np.isnan(year) and (annotated := ANNOTATED_YEAR.fullmatch(text)):
        first, mark = int(annotated[1]), annotated[2]
        if not mark:
            year = first
        elif PARTIAL_MARK.search(mark):
            return YearLabel(first, YearStatus.PARTIAL)
        elif PROVISIONAL_MARK.fullmatch(mark):
            return YearLabel(first, YearStatus.PROVISIONAL)
        elif re.fullmatch(rf"[-/\u2013] ?({first + 1}|{(first + 1) % 100:02})", mark):
            return YearLabel(first, YearStatus.SPLIT)
    if np.isnan(year) and DATE_PATTERN.fullmatch(text):
        year = pd.to_datetime([text], errors="coerce", format="mixed").year[0]
    return YearLabel(int(year) if MIN_YEAR <= year <= MAX_YEAR else 0)


def parse_header_year(header: str) -> YearLabel:
    match = HEADER_PATTERN.fullmatch(header.strip())
    return parse_year_label(match["label"]) if match else YearLabel(0)


def is_year_header(cells: list[str]) -> bool:
    """Return whether a row has three or more years in order, as a row of values rarely does."""
    steps = np.diff([year for year, _ in map(parse_header_year, cells) if year])
    return len(steps) > 1 and bool(all(steps > 0) or all(steps < 0))


def parse_years(sheet: Sheet, column: pd.Series) -> Categorical[YearLabel]:
    """Parse the year column of `sheet`, with a note for each status other than plain."""
    labels = encode_column(column, parse_year_label)
    invalid = labels.build_mask(lambda label: not label.year)
    sheet.raise_for_invalid_cells(invalid, column, "is not a year such as 1990")
    statuses = labels.map(lambda label: label.status)
    for status in filter(None, dict.fromkeys(statuses.categories)):
        sheet.add_cell_note(statuses.build_mask(status.__eq__), column, status)
    return labels


def find_mistyped_year(series_ids: np.ndarray, years: np.ndarray) -> tuple[int, int | None] | None:
    """Return the row index of a mistyped first or last year, and the year likely meant.

    The year must be isolated from all others, or occur in one series only. It is then mistyped if
    it is one typo from the only year that its series lacks. An isolated last year is mistyped too
    if it has not ended yet, or if only one of several series has it in place of such a year.
    """
    counts = np.bincount(years)
    distinct = np.flatnonzero(counts)
    if len(distinct) < 4:
        return None
    step = int(np.median(np.diff(distinct)))
    for year, neighbour in [distinct[[-1, -2]], distinct[[0, 1]]]:
        is_isolated, is_unique = abs(year - neighbour) > 2 * step, counts[year] == 1 < counts.max()
        if not (is_isolated or is_unique):
            continue
        row_index = int(np.argmax(years == year))
        own_years = np.unique(years[(series_ids == series_ids[row_index]) & (years != year)])
        missing: set[int] = set()
        if len(own_years) > 2:
            missing = {*range(own_years[0], own_years[-1], step)}
            missing |= {*np.flatnonzero(2 * counts > counts.max()).tolist()}
            missing -= {year, *own_years.tolist()}
        candidates = sorted(missing) if len(missing) == 1 else []
        if len(own_years) > 2 and not missing and step == 1 and abs(year - neighbour) > DECADE:
            candidates = [int(own_years[-1] + 1), int(own_years[0] - 1)]
        if typos := [candidate for candidate in candidates if _is_typo(year, candidate)]:
            return row_index, typos[0]
        if is_isolated and year > neighbour:
            if is_unique and len(missing) == 1:
                return row_index, candidates[0]
            if year >= date.today().year:
                return row_index, None
    return None


def _is_typo(typed: int, intended: int) -> bool:
    """Return whether one digit is wrong, or two are transposed."""
    wrong_count = sum(a != b for a, b in zip(str(typed), str(intended), strict=False))
    return wrong_count == 1 or (wrong_count == 2 and sorted(str(typed)) == sorted(str(intended)))
