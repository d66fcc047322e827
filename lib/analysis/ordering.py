"""The order in which a report lists series."""

import pandas as pd

from ..data import labels
from ..data.ages import LIFETIME, format_age_interval, parse_age_group, parse_age_interval
from ..data.implied_population import POPULATION
from ..data.table import KEYS
from .locations import LocationTree

INCOME_GROUPS = list(labels.INCOME_GROUPS.values())
SDI_GROUPS = ["High SDI", "High-middle SDI", "Middle SDI", "Low-middle SDI", "Low SDI"]
FIRST_LOCATIONS = ["Global", *SDI_GROUPS, *INCOME_GROUPS]
FIRST_CAUSES = ["Diabetes mellitus", "Diabetes mellitus type 2", "Diabetes mellitus type 1"]
FIRST_MEASURES = ["Prevalence", "Deaths", "Incidence", "DALYs", "YLLs", "YLDs"]
BOTH = "Both"


def order_series(table: pd.DataFrame, locations: LocationTree) -> pd.DataFrame:
    """Return the key of each series: diabetes first, totals before parts, large before small."""
    series = table.groupby(KEYS, as_index=False)["value"].max()
    intervals = {age: parse_age_interval(age) for age in series["age"].unique()}
    start_ages = {age: interval.start if interval else 0 for age, interval in intervals.items()}
    is_population = series["measure"] == POPULATION
    sizes = series["value"].where(~is_population).groupby(series["location"]).max()
    by_size = sizes.sort_values(ascending=False, kind="stable").index.to_series()
    by_rank = by_size.sort_values(key=rank_locations, kind="stable")
    sort_keys = pd.DataFrame(
        {
            "is_population": is_population,
            "is_age_group": series["age"].map({age: is_age_group(age) for age in intervals}),
            "is_one_sex": series["sex"] != BOTH,
            "is_one_risk": series["risk"] != "Total",
            "is_percent": series["metric"] == "Percent",
            "cause": _rank_labels(series["cause"], [*FIRST_CAUSES, "All causes"]),
            "cause_size": -series.groupby("cause")["value"].transform("max"),
            "measure": _rank_labels(series["measure"], FIRST_MEASURES),
            "subject": series.groupby(["measure", "cause", "risk", "metric", "sex"]).ngroup(),
            "start_age": series["age"].map(start_ages),
            "age": series["age"],
            "location": _rank_labels(series["location"], locations.sort_depth_first(by_rank)),
        }
    )
    return series.loc[sort_keys.sort_values(list(sort_keys)).index, KEYS].reset_index(drop=True)


def rank_locations(locations: pd.Series) -> pd.Series:
    """Rank Global first, then the SDI and income groups from high to low, then the others."""
    return _rank_labels(locations, FIRST_LOCATIONS)


def is_age_group(age: str) -> bool:
    """Return whether `age` is neither all ages nor a standardized rate."""
    group = parse_age_group(age)
    return group.interval != LIFETIME and not group.is_standardized


def get_age_range_label(age: str) -> str:
    """Return the "18+ years" of "18+ years, age-standardized", or "" for all ages."""
    group = parse_age_group(age)
    if group.interval == LIFETIME:
        return ""
    return format_age_interval(group.interval) if group.interval and group.is_standardized else age


def _rank_labels(labels: pd.Series, first: list[str]) -> pd.Series:
    return labels.map({label: rank for rank, label in enumerate(first)}).fillna(len(first))
