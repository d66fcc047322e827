"""burden.csv: each series' first and last estimate, trend and projections."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..data.table import KEYS
from ..trend_analysis.eapc import compute_eapc

ESTIMATE_COLUMNS = ["year", "value", "lower", "upper"]
# The forecast's columns, and their names here after the prefix
FORECAST_COLUMNS = {
    "year": "year",
    "value": "value",
    "lower_95": "lower",
    "upper_95": "upper",
    "trend_lower_95": "trend_lower",
    "trend_upper_95": "trend_upper",
    "extrapolation": "extrapolation",
    "change": "change",
    "change_lower_95": "change_lower",
    "change_upper_95": "change_upper",
}


def build_burden_table(
    table: pd.DataFrame, forecast: pd.DataFrame | None, years: Sequence[int] = ()
) -> pd.DataFrame:
    """Return a row per series of `table`, in the data's own units.

    `first_` and `last_` each have year, value, lower and upper. `change` (first to last) and `eapc`
    are in percent. Each of the projected `years`, which ascend, has `FORECAST_COLUMNS` under the
    prefix that `get_forecast_prefixes` gives it.
    """
    ends = [_select_end(table, "idxmin", "first"), _select_end(table, "idxmax", "last")]
    burden = pd.concat([*ends, compute_eapc(table, KEYS)], axis=1)
    burden = burden.assign(**_compute_past_change(burden))
    if forecast is not None:
        for year, prefix in reversed(get_forecast_prefixes(years).items()):
            rows = forecast[forecast["year"] == year].set_index(KEYS)[list(FORECAST_COLUMNS)]
            burden = burden.join(rows.rename(columns=FORECAST_COLUMNS).add_prefix(prefix))
    year_columns = [name for name in burden if name.endswith("_year")]
    return burden.astype(dict.fromkeys(year_columns, "Int64")).reset_index()


def get_forecast_prefixes(years: Sequence[int]) -> dict[int, str]:
    """Return "forecast_" for the last of `years`, and such as "forecast_2030_" for the others."""
    return {year: "forecast_" if year == years[-1] else f"forecast_{year}_" for year in years}


def _select_end(table: pd.DataFrame, aggregation: str, prefix: str) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    rows = table.loc[table.groupby(KEYS)["year"].agg(aggregation)].set_index(KEYS)
    return rows[ESTIMATE_COLUMNS].add_prefix(f"{prefix}_")


def _compute_past_change(burden: pd.DataFrame) -> dict[str, pd.Series]:
    """A download lacks the correlation of the two years' errors, so they are taken as independent.

    That makes the interval wider than the source's own would be.
    """
    values = burden.filter(regex="_(value|lower|upper)$").astype(float)
    positive = values.where(values > 0)
    logs = np.log(positive)
    first, last = logs["first_value"], logs["last_value"]
    lower_width = np.hypot(last - logs["last_lower"], logs["first_upper"] - first)
    upper_width = np.hypot(logs["last_upper"] - last, first - logs["first_lower"])
    return {
        "change": 100 * (values["last_value"] / positive["first_value"] - 1),
        "change_lower": 100 * np.expm1(last - first - lower_width),
        "change_upper": 100 * np.expm1(last - first + upper_width),
    }
