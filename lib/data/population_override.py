"""Applying a user's population file to the pyramids of a forecast."""

from collections import defaultdict

import numpy as np

from ..formatting import format_list
from .cohorts import AGE_GROUP_YEARS, build_fraction_matrix, rake_pyramids
from .population import AgePopulation, PopulationTable
from .population_validation import validate_entry
from .pyramids import Pyramids
from .sexes import BOTH, FEMALE, MALE

# A file that starts within this many years of the origin supplies growth only. A later one cannot
# reveal how its source's level differs from the table's, so its values are taken as they are.
MAX_START_LAG_YEARS = 5


def apply_history(pyramids: Pyramids, table: PopulationTable) -> np.ndarray:
    """Take the history from `table` where neither the input nor the UN has one. Return where."""
    had_level = pyramids.has_level
    for index in np.flatnonzero(~had_level):
        location, sex = pyramids.keys[index]
        if (entry := _find_entry(table, location, sex)) is not None:
            observed = _align_years(entry, pyramids.years)
            if np.isfinite(observed).any():
                prior = pyramids.values[index]
                prior[:] = rake_pyramids(prior, entry.intervals, observed)
                pyramids.is_observed[index] = build_fraction_matrix(entry.intervals).any(axis=0)
    return pyramids.has_level & ~had_level


def apply_future(
    pyramids: Pyramids, table: PopulationTable, is_backtest: bool
) -> tuple[np.ndarray, list[str]]:
    """Give `pyramids` the growth of `table`. Return which it replaced, and notes on the rest.

    Raises:
        InputError: A value of `table` contradicts its neighbours or the input's own population.
    """
    is_replaced, has_level = np.zeros(len(pyramids.keys), bool), pyramids.has_level
    origin = pyramids.origin
    missing = defaultdict[str, dict[str, None]](dict)  # the locations that lack each thing
    for index, (location, sex) in enumerate(pyramids.keys):
        entry = _find_entry(table, location, sex)
        if entry is not None:
            validate_entry(table, entry, pyramids, index, _is_absolute(entry, origin))
        if entry is None or entry.years[-1] <= origin or not has_level[index]:
            missing["future figures"][location] = None
            continue
        is_replaced[index] = True
        is_covered = _apply_growth(pyramids.values[index], entry, pyramids.years, origin)
        if len(years := pyramids.years[pyramids.years > entry.years[-1]]):
            missing[f"figures for {_format_ranges(years)}"][location] = None
        if len(groups := np.flatnonzero(pyramids.is_required[index] & ~is_covered)):
            ages = (AGE_GROUP_YEARS * groups[:, None] + np.arange(AGE_GROUP_YEARS)).ravel()
            missing[f"figures for ages {_format_ranges(ages)}"][location] = None
    if is_backtest:
        return is_replaced, [
            f"With until={origin}, the population file's later years are not used."
        ]
    return is_replaced, [
        f"The population file has no {what} in {format_list(locations)}, so the built-in "
        "projection is used there. Add them to the file to use your own."
        for what, locations in missing.items()
    ]


def _find_entry(table: PopulationTable, location: str, sex: str) -> AgePopulation | None:
    """Return the population of `sex`, or else an equal share of that of both sexes."""
    if entry := table.find_population(location, sex):
        return entry
    entry = table.find_population(location, BOTH)
    return entry._replace(values=entry.values / 2) if entry and sex in (MALE, FEMALE) else entry


def _align_years(entry: AgePopulation, years: np.ndarray) -> np.ndarray:
    """Return the entry's values [interval, year] in `years`, with NaN where absent or 0."""
    values = entry.values[:, (years - entry.first_year).clip(0, len(entry.years) - 1)]
    return np.where(
        (years >= entry.first_year) & (years <= entry.years[-1]) & (values > 0), values, np.nan
    )


def _is_absolute(entry: AgePopulation, origin: int) -> bool:
    return entry.first_year > origin + MAX_START_LAG_YEARS or len(entry.years) == 1


def _apply_growth(
    pyramid: np.ndarray, entry: AgePopulation, years: np.ndarray, origin: int
) -> np.ndarray:
    """Update `pyramid` [age, year] in the ages that `entry` covers, and return a mask of those."""
    fractions, origin_index = build_fraction_matrix(entry.intervals), origin - years[0]
    observed = _align_years(entry, years)
    if _is_absolute(entry, origin):
        weights = (years - origin) / (entry.first_year - origin)
        start, end = fractions @ pyramid[:, [origin_index]], np.maximum(entry.values[:, :1], 1)
        is_between = (weights >= 0) & (weights < 1)
        observed[:, is_between] = start * (end / start) ** weights[is_between]
    is_covered = fractions.any(axis=0)
    raked = rake_pyramids(pyramid, entry.intervals, observed)[is_covered]
    # The file's proportions between ages are retained, so that a total grows as the file's does.
    pyramid[is_covered] = (
        raked * pyramid[is_covered, origin_index].sum() / raked[:, origin_index].sum()
    )
    return is_covered


def _format_ranges(numbers: np.ndarray) -> str:
    """Format ascending integers as ranges, such as "0-24 and 80-99"."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return format_list("-".join(map(str, dict.fromkeys([run[0], run[-1]]))) for run in runs)
