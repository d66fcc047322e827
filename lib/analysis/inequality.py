"""The slope index and the concentration index of inequality between locations, by SDI."""

from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from ..errors import InputError
from ..formatting import format_list
from ..readers import harmonize
from ..readers.api import attach_notes
from ..readers.sdi_files import read_sdi
from .sdi import GROUP_KEYS, MIN_LOCATIONS, SdiRanking, build_weighted_rates

Z_95 = NormalDist().inv_cdf(0.975)
NO_RATES = (
    f"Inequality needs rates for at least {MIN_LOCATIONS} locations of known population. Download "
    "the metric Rate too, or the measure Population."
)


def compute_inequality(table: pd.DataFrame, sdi: pd.DataFrame | str | Path) -> pd.DataFrame:
    """Return the inequality of each rate between the table's countries, for each year.

    Countries are ranked by that year's SDI and weighted by population.

    Args:
        table: A table that `read` returns, or any data frame that `forecast` accepts.
        sdi: IHME's SDI file, or a file or data frame with `location`, `year` and `sdi`.

    Returns:
        The key without `location`, `year`, and `location_count`; `slope_index`, the fitted rate at
        the highest rank minus that at the lowest; and `concentration_index`, from -1 to 1. Both
        are negative where the burden is higher at low SDI, and have 95% bounds in `*_lower` and
        `*_upper`. What was left out is logged, and listed in `attrs["notes"]`.
    """
    table = harmonize(table)
    ranking = SdiRanking.from_tables(table, read_sdi(sdi))
    rates = build_weighted_rates(ranking.select_rows(table))
    indices = compute_indices(rank_rates(rates, ranking))
    if indices.empty:
        raise InputError(NO_RATES)
    return attach_notes(indices, [], [*ranking.notes, *describe_unweighted_locations(rates)])


def rank_rates(rates: pd.DataFrame, ranking: SdiRanking) -> pd.DataFrame:
    """Add `sdi`, `weight` and `rank` to `build_weighted_rates`, sorted by series, year and SDI.

    Within a series and year, `weight` is the fraction of the population, and `rank` the midpoint of
    its cumulative sum. Locations of equal SDI share a rank.
    """
    sdi = ranking.values.stack().rename_axis(["location", "year"]).reset_index(name="sdi")
    rows = rates[rates["population"] > 0].merge(sdi, on=["location", "year"])
    rows = rows.sort_values([*GROUP_KEYS, "year", "sdi"], ignore_index=True)
    group_ids = rows.groupby([*GROUP_KEYS, "year"], sort=False).ngroup()
    weight = rows["population"] / rows["population"].groupby(group_ids).transform("sum")
    ties = [group_ids, rows["sdi"]]
    tie_ends = weight.groupby(group_ids).cumsum().groupby(ties).transform("last")
    return rows.assign(weight=weight, rank=tie_ends - weight.groupby(ties).transform("sum") / 2)


def compute_indices(ranked: pd.DataFrame) -> pd.DataFrame:
    """Return the columns of `compute_inequality` from the rows of `rank_rates`.

    With weights w, x = rank - 1/2, S = sum(w x^2) and the mean m = sum(w y), the slope of the
    weighted least-squares line is b = sum(w x y) / S, and the concentration index is 2 S b / m.
    The slope's variance is the sandwich estimate HC1; the index's is the regression's usual one.
    """
    groups = ranked.groupby([*GROUP_KEYS, "year"], sort=False)
    group_ids, result = groups.ngroup().to_numpy(), groups.size().reset_index(name="location_count")
    weight, value, x = (ranked["weight"], ranked["value"], ranked["rank"] - 0.5)

    def sum_groups(terms: pd.Series) -> np.ndarray:
        return np.bincount(group_ids, terms, len(result))

    count, mean, spread = (
        result.pop("location_count"),
        sum_groups(weight * value),
        sum_groups(weight * x**2),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = sum_groups(weight * x * value) / spread
        residual = value - mean[group_ids] - slope[group_ids] * x
        robust_error = (
            np.sqrt(sum_groups((weight * x * residual) ** 2) * count / (count - 2)) / spread
        )
        usual_error = np.sqrt(sum_groups(weight * residual**2) / (count - 2) / spread)
        # The concentration index has no meaning unless the mean is positive.
        factor = np.where(mean > 0, 2 * spread / mean, np.nan)
    for name, estimate, error in [
        ("slope_index", slope, robust_error),
        ("concentration_index", factor * slope, factor * usual_error),
    ]:
        result[name] = estimate
        result[f"{name}_lower"] = estimate - Z_95 * error
        result[f"{name}_upper"] = estimate + Z_95 * error
    is_ranked = (count >= MIN_LOCATIONS) & (groups["sdi"].nunique().to_numpy() > 1)
    return result.assign(location_count=count)[is_ranked].reset_index(drop=True)


def describe_unweighted_locations(rates: pd.DataFrame) -> list[str]:
    locations = sorted(rates.loc[rates["population"].isna(), "location"].unique())
    return [f"Left out for lack of a population: {format_list(locations)}."] if locations else []
