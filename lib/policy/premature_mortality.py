"""The probability of dying between exact ages 30 and 70, as in SDG indicator 3.4.1."""

import warnings

import numpy as np
import pandas as pd

from ..data.ages import AgeInterval, format_age_interval, parse_age_intervals
from ..data.table import KEYS
from ..data.units import PERCENT_0_100, RATE_SCALE
from ..errors import InputError
from ..formatting import format_list
from ..readers import harmonize
from ..readers.location_groups import add_totals

MEASURE = "Premature mortality"
AGE_GROUP_YEARS = 5
AGE_GROUPS = [AgeInterval(age, age + AGE_GROUP_YEARS) for age in range(30, 70, AGE_GROUP_YEARS)]
KEYS_WITHOUT_AGE = [key for key in KEYS if key != "age"]
# GBD's causes that come closest to the indicator's four groups of ICD-10 codes.
SDG_CAUSES = [
    "Cardiovascular diseases",
    "Neoplasms",
    "Diabetes mellitus",
    "Chronic respiratory diseases",
]
DIABETES_CAUSES = ["Diabetes mellitus", "Diabetes mellitus type 2", "Diabetes"]
SDG_TOTAL = "Cardiovascular diseases, cancer, diabetes and chronic respiratory diseases"
VALUE_COLUMNS = [
    *("value", "lower", "upper", "lower_80", "upper_80", "lower_95", "upper_95"),
    *("trend_lower_95", "trend_upper_95"),
]
PATH_COLUMNS = ["scenario", "draw"]  # further keys of a forecast's rows
LABEL_COLUMNS = ["source", "release"]


def compute_premature_mortality(table: pd.DataFrame) -> pd.DataFrame:
    """Return the probability of dying between ages 30 and 70, in percent.

    Each five-year group's probability is 5m / (1 + 2.5m), where m is its death rate per person.

    Args:
        table: Death rates of the five-year groups from 30 to 69, or counts and their population:
            a history, or a result of `forecast` or `project_scenarios`.

    Returns:
        The key without `age`, `year`, `value`, and the bounds, `scenario`, `draw`, `source` and
        `release` that `table` has. Bounds assume that the ages' errors are fully correlated. If the
        table has the four causes of SDG 3.4.1, their total is added as a further cause. Otherwise a
        warning and `attrs["notes"]` say that the result is not that indicator.
    """
    is_forecast = {*KEYS, "year", "value"} <= set(table) and bool({"lower_95", "draw"} & set(table))
    if not is_forecast:
        table = harmonize(table)
        deaths = table[table["measure"].isin(["Deaths", "Population"])]
        if set(deaths.loc[deaths["measure"] == "Deaths", "metric"]) == {"Number"}:
            table = add_totals(deaths, "Rate")
    rates = select_death_rates(table)
    result = convert_death_rates(rates)
    notes = [*_describe_incomplete_rows(table, rates), *describe_causes(result)]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    result.attrs = {"notes": notes}
    return result


def select_death_rates(table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of death rates at ages 30-69, of each series and year that has all eight."""
    rates = _select_age_groups(table)
    if rates.empty and not (table["measure"].eq("Deaths") & table["metric"].eq("Rate")).any():
        available = table[["measure", "metric"]].drop_duplicates().to_numpy()
        raise InputError(
            "Premature mortality needs the measure Deaths with the metric Rate, and the table has "
            f"{format_list(map(' / '.join, available), 8)}. Download death rates by five-year age "
            'group, or forecast counts and their population with add=["Rate"]. If the values are '
            "deaths per 100,000, name that measure and metric in columns."
        )
    complete = rates[_count_ages(rates) == len(AGE_GROUPS)]
    if complete.empty:
        present = set(parse_age_intervals(rates["age"].unique()).values())
        missing = [format_age_interval(ages) for ages in AGE_GROUPS if ages not in present]
        raise InputError(
            "Premature mortality needs a death rate for each five-year age group from 30-34 to "
            f"65-69 years, and the table lacks {format_list(missing, 8) or 'some in every year'}. "
            'Download those ages, or sum finer ones with add_totals(table, ["30-34 years", ...]).'
        )
    return complete


def convert_death_rates(rates: pd.DataFrame) -> pd.DataFrame:
    """Convert the result of `select_death_rates` to the table of `compute_premature_mortality`."""
    keys = _list_row_keys(rates)
    columns = [name for name in VALUE_COLUMNS if name in rates]
    labels = [name for name in LABEL_COLUMNS if name in rates]
    rates = rates[[*keys, "age", *columns, *labels]].astype(dict.fromkeys(KEYS, "str"))
    aggregation = dict.fromkeys(labels, "first")

    def sum_rows(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        groups = rows.groupby(by, sort=False)
        sums = groups[columns].sum(skipna=False)
        return sums.join(groups.agg(aggregation)).reset_index() if labels else sums.reset_index()

    parts = rates[rates["cause"].isin(SDG_CAUSES)].assign(cause=SDG_TOTAL)
    is_complete = parts.groupby([*keys, "age"])["value"].transform("size") == len(SDG_CAUSES)
    if is_complete.any() and SDG_TOTAL not in set(rates["cause"]):
        rates = pd.concat([rates, sum_rows(parts[is_complete], [*keys, "age"])], ignore_index=True)

    per_person = rates[columns] / RATE_SCALE
    probability = AGE_GROUP_YEARS * per_person / (1 + AGE_GROUP_YEARS / 2 * per_person)
    with np.errstate(divide="ignore"):
        rates[columns] = np.log1p(-probability.clip(upper=1))
    result = sum_rows(rates, keys)
    result[columns] = -100 * np.expm1(result[columns]) + 0.0  # the sum turns -0.0 into 0.0
    return result.assign(measure=MEASURE, metric=PERCENT_0_100)


def describe_causes(result: pd.DataFrame) -> list[str]:
    """Return a note if `result` lacks the total of the four causes of SDG 3.4.1."""
    causes = sorted(result["cause"].unique())
    if SDG_TOTAL in causes:
        return []
    is_part = set(causes) <= set(SDG_CAUSES)
    subject = format_list(causes)
    if set(causes) <= set(DIABETES_CAUSES):
        scope = "This is only diabetes' part of premature mortality"
    else:
        scope = f"This is {'only the part' if is_part else 'the probability'} for {subject}"
    return [
        f"{scope}, and not SDG indicator 3.4.1, which covers {SDG_TOTAL.lower()} together. "
        f"For that, download the causes {format_list(SDG_CAUSES)}."
    ]


def _select_age_groups(table: pd.DataFrame) -> pd.DataFrame:
    intervals = parse_age_intervals(table["age"].unique())
    ages = [label for label, interval in intervals.items() if interval in AGE_GROUPS]
    is_death_rate = table["measure"].eq("Deaths") & table["metric"].eq("Rate")
    return table[is_death_rate & table["age"].isin(ages) & table["value"].notna()]


def _list_row_keys(table: pd.DataFrame) -> list[str]:
    return [*(name for name in PATH_COLUMNS if name in table), *KEYS_WITHOUT_AGE, "year"]


def _count_ages(rates: pd.DataFrame) -> pd.Series:
    return rates.groupby(_list_row_keys(rates))["value"].transform("size")


def _describe_incomplete_rows(table: pd.DataFrame, complete: pd.DataFrame) -> list[str]:
    rates = _select_age_groups(table)
    if len(rates) == len(complete):
        return []
    rows = rates.loc[_count_ages(rates) != len(AGE_GROUPS), ["cause", "location", "sex", "year"]]
    names = format_list((" / ".join(map(str, row)) for row in rows.drop_duplicates().to_numpy()), 3)
    return [f"Left out, for lack of a death rate in each age group from 30 to 69 years: {names}."]
