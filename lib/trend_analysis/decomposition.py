"""Das Gupta's decomposition of a count's change into population growth, ageing and rates.

Das Gupta, Standardization and Decomposition of Rates: A User's Manual, US Bureau of the Census
(1993). A count is the sum over ages of population x the age's share of it x the age's rate.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.ages import (
    AGE_STANDARDIZED,
    ALL_AGES,
    LIFETIME,
    format_age_interval,
    get_age_extent,
    has_age_gap,
    is_all_ages,
    parse_age_intervals,
    tile_ages,
)
from ..data.implied_population import CELL_COLUMNS, POPULATION, compute_implied_population
from ..data.table import KEYS
from ..data.units import is_count
from ..errors import InputError
from ..readers import harmonize
lazy from ..api import forecast

KEYS_WITHOUT_AGE = [key for key in KEYS if key != "age"]
EFFECTS = ["population", "ageing", "rates"]
AMOUNT_COLUMNS = [*EFFECTS, "change", "initial"]
DOWNLOAD_ADVICE = "download the five-year age groups, with both metrics, Number and Rate"
NEGLIGIBLE_FRACTION = 0.01  # of a count
MAX_EXTRAPOLATED_AGE = 20
EXTRAPOLATION_GROUP_COUNT = 3


def decompose(
    table: pd.DataFrame, start: int, end: int, *, population: str | Path | None = None
) -> pd.DataFrame:
    """Split each count's change from `start` to `end` into population growth, ageing and rates.

    A row per count that has ages: the key without `age`; `population`, `ageing`, `rates` and their
    sum `change`, in the count's own unit; the `initial` count; the `ages` that it covers; and
    the `extrapolated_ages`, if any, whose population the table does not imply.
    Years past the table's last are forecast, with `population` as in `forecast`.
    """
    table = harmonize(table)
    first_year, last_year = table["year"].min(), table["year"].max()
    if not all(isinstance(year, int | np.integer) for year in (start, end)) or start >= end:
        raise InputError(
            f"start and end must be integer years with start < end, got {start!r} and {end!r}."
        )
    if start < first_year:
        raise InputError(f"start must be >= {first_year} (the table's first year), got {start}.")
    tables = [table]
    if end > last_year:
        tables.append(forecast(table, to=end, population=population))
    effects = decompose_by_age(select_years(tables, [start, end]), start, end)
    if effects.empty:
        raise InputError(
            f"No count has age groups and their population in both {start} and {end}. "
            f"To decompose it, {DOWNLOAD_ADVICE}."
        )
    return effects


def select_years(tables: list[pd.DataFrame], years: list[int]) -> pd.DataFrame:
    """Return the key, `year` and `value` in `years`, each from the first of `tables` with it."""
    rows = pd.concat(t.loc[t["year"].isin(years), [*KEYS, "year", "value"]] for t in tables)
    return rows.drop_duplicates([*KEYS, "year"], ignore_index=True)


def decompose_by_age(table: pd.DataFrame, start: int, end: int) -> pd.DataFrame:
    """The exact decomposition, for the counts whose ages have a known population.

    Where the ages make up the count of all ages, the population is everyone, including those too
    young to have the disease. Otherwise it is the people of the ages that `ages` names. Children
    without cases have no population on record; `extrapolated_ages` names any that were filled in.
    """
    counts, population = _get_counts_and_population(table, start, end)
    count_values, population_values = counts.to_numpy(), population.to_numpy()
    indices_by_group: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for index, (group, age) in enumerate(
        zip(counts.index.droplevel("age"), counts.index.get_level_values("age"), strict=True)
    ):
        indices_by_group[group][age] = index
    records = []
    for group, indices in indices_by_group.items():
        ages = tile_ages(indices)
        tiled = [indices[age] for age in ages]
        age_counts, people = count_values[tiled], population_values[tiled]
        is_known = np.isfinite(people).all(axis=1)
        tolerance = NEGLIGIBLE_FRACTION * np.abs(age_counts).sum(axis=0)
        unexplained = np.abs(age_counts[~is_known]).sum(axis=0)
        if len(ages) < 2 or not is_known.any() or (unexplained > tolerance).any():
            continue
        total = next((index for age, index in indices.items() if is_all_ages(age)), None)
        if (
            total is not None
            and np.isfinite(population_values[total]).all()
            and (np.abs(age_counts.sum(axis=0) - count_values[total]) <= tolerance).all()
        ):
            size, covered_ages, extrapolated = population_values[total], ALL_AGES, []
        else:
            people = _extrapolate_youngest_ages(people, ages)
            included = np.flatnonzero(np.isfinite(people).all(axis=1))
            size = people[included].sum(axis=0)
            covered_ages = _format_covered_ages(ages[included[0] : included[-1] + 1])
            extrapolated = [ages[index] for index in included if not is_known[index]]
        # The share of an age that lacks a year's population is taken not to change.
        share = _fill_from_other_year(people / size, 1)
        effects = _compute_effects(age_counts, np.broadcast_to(size, share.shape), share).sum(
            axis=0
        )
        extrapolated_ages = _format_covered_ages(extrapolated) if extrapolated else ""
        records.append((*group, *effects, covered_ages, extrapolated_ages))
    return _build_result(records)


def decompose_by_standardized_rate(table: pd.DataFrame, start: int, end: int) -> pd.DataFrame:
    """An approximation without ages: the age-standardized rate stands for the rates, and the crude
    rate's ratio to it for the mix of ages."""
    counts, population_by_age = (
        _select_age(rows, ALL_AGES) for rows in _get_counts_and_population(table, start, end)
    )
    rates = table[(table["metric"] == "Rate") & (table["age"] == AGE_STANDARDIZED)]
    standardized = _select_age(
        _pivot_years(rates.assign(metric="Number"), start, end), AGE_STANDARDIZED
    )
    age_structure = counts / population_by_age / standardized.reindex(counts.index)
    is_usable = (np.isfinite(age_structure) & (age_structure > 0)).all(axis=1)
    factors = (rows[is_usable].to_numpy() for rows in (counts, population_by_age, age_structure))
    groups = counts.index[is_usable]
    return _build_result(
        [(*x, *y, ALL_AGES, "") for x, y in zip(groups, _compute_effects(*factors), strict=True)]
    )


def _compute_effects(counts: np.ndarray, size: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return [row, AMOUNT_COLUMNS] by Das Gupta's formula. Each argument is [row, (start, end)]."""
    people = size * share
    # An age without people in one year has no rate then, so its rate is taken not to change.
    rates = _fill_from_other_year(counts / np.where(people > 0, people, np.nan), 0)
    factors = [size.T, share.T, rates.T]
    effects = []
    for index in range(len(EFFECTS)):
        factor, second, third = factors[index:] + factors[:index]
        weight = (second * third).sum(axis=0) / 3 + (second * third[::-1]).sum(axis=0) / 6
        effects.append((factor[1] - factor[0]) * weight)
    return np.column_stack([*effects, sum(effects), counts[:, 0]])


def _fill_from_other_year(values: np.ndarray, default: float) -> np.ndarray:
    """Replace each NaN in `values` [row, (start, end)] by the other year's value, or `default`."""
    return np.nan_to_num(np.where(np.isnan(values), values[:, ::-1], values), nan=default)


def _build_result(records: list[tuple[str | float, ...]]) -> pd.DataFrame:
    columns = [*KEYS_WITHOUT_AGE, *AMOUNT_COLUMNS, "ages", "extrapolated_ages"]
    types = {name: float if name in AMOUNT_COLUMNS else "str" for name in columns}
    result = pd.DataFrame(records, columns=columns).astype(types)
    return result.sort_values(KEYS_WITHOUT_AGE, ignore_index=True)


def _get_counts_and_population(
    table: pd.DataFrame, start: int, end: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both as [series, (start, end)], for counts with both years. Unknown is NaN."""
    measures = [name for name in table["measure"].unique() if is_count(name, "Number")]
    is_burden = table["measure"].isin(set(measures) - {POPULATION})
    rows = table[is_burden & (table["metric"] == "Number")]
    rows = rows.merge(
        compute_implied_population(table).rename(columns={"value": "population"}),
        "left",
        CELL_COLUMNS,
    )
    counts = _pivot_years(rows, start, end).dropna()
    return counts, _pivot_years(rows, start, end, "population").loc[counts.index]


def _pivot_years(rows: pd.DataFrame, start: int, end: int, column: str = "value") -> pd.DataFrame:
    wide = rows.pivot(index=KEYS, columns="year", values=column)
    return wide.reindex(columns=[start, end]).astype(float)


def _select_age(rows: pd.DataFrame, age: str) -> pd.DataFrame:
    return rows[rows.index.get_level_values("age") == age].droplevel("age")


def _extrapolate_youngest_ages(population: np.ndarray, ages: tuple[str, ...]) -> np.ndarray:
    """Fill in the children's leading NaN rows of `population` [age, year], if there are any.

    People per year of age are taken as log-linear in age, as in the next three groups. With the
    UN's ages under 15 hidden, that gave the countries' growth over 1990-2021 with a median error of
    4% and no bias; the growth of ages 15+ alone was 12% too high.
    """
    starts, ends = np.array(list(parse_age_intervals(ages).values())).T
    missing_count = int(np.isnan(population).all(axis=1).cumprod().sum())
    fitted = slice(missing_count, missing_count + EXTRAPOLATION_GROUP_COUNT)
    widths, midpoints = (ends - starts)[:, None], (starts + ends) / 2
    densities = population[fitted] / widths[fitted]
    if (
        not missing_count
        or ends[missing_count - 1] > MAX_EXTRAPOLATED_AGE
        or (densities > 0).all(axis=1).sum() < EXTRAPOLATION_GROUP_COUNT
    ):
        return population
    slope, intercept = np.polyfit(midpoints[fitted], np.log(densities), 1)
    children = np.exp(intercept + np.outer(midpoints[:missing_count], slope))
    return np.vstack([children * widths[:missing_count], population[missing_count:]])


def _format_covered_ages(ages: Sequence[str]) -> str:
    """Return the range of the disjoint groups `ages`, such as "50+ years"."""
    extent = get_age_extent(ages)
    if has_age_gap(ages):
        return f"Some of {'0+ years' if extent == LIFETIME else format_age_interval(extent)}"
    return format_age_interval(extent)
