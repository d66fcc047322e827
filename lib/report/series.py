"""Series' display names and units, and lookup of their rows."""

from operator import attrgetter
from typing import Protocol

import numpy as np
import pandas as pd

from ..analysis.ordering import BOTH, get_age_range_label
from ..data import units
from ..data.ages import AGE_STANDARDIZED, is_age_standardized
from ..data.implied_population import POPULATION
from ..data.table import BANDS, KEYS

UNSPECIFIED = "Unspecified"
TREND_BOUNDS = ["trend_lower_95", "trend_upper_95"]
CHANGE_BOUNDS = ["change_lower_95", "change_upper_95"]
VALUE_COLUMNS = [*BANDS, *TREND_BOUNDS, "lower", "upper", "actual"]

get_series_key = attrgetter(*KEYS)


class Keyed(Protocol):
    """A `SeriesKey`, or a row with the key's columns."""

    @property
    def measure(self) -> str: ...
    @property
    def metric(self) -> str: ...
    @property
    def cause(self) -> str: ...
    @property
    def location(self) -> str: ...
    @property
    def sex(self) -> str: ...
    @property
    def age(self) -> str: ...
    @property
    def risk(self) -> str: ...


def build_catalog(keys: pd.DataFrame) -> pd.DataFrame:
    """Return the key columns of `keys`, a row per series, with each series' display names.

    `topic` is the measure, with the cause and risk where they tell series apart; `subject` adds the
    sex and age, and `name` the `unit` and location. `factor` is `get_display_factor`.
    """
    series = keys[KEYS].reset_index(drop=True)
    with_cause = series.loc[series["measure"] != POPULATION, "cause"].nunique() > 1
    return series.join(pd.DataFrame([_build_names(row, with_cause) for row in series.itertuples()]))


class SeriesLookup:
    """A table's rows by series, sorted by year, with values in the display unit."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.row_indices = rows.groupby(KEYS).indices
        self.columns = {
            name: rows[name].to_numpy(float if name in VALUE_COLUMNS else None)
            for name in rows
            if name in (*VALUE_COLUMNS, *CHANGE_BOUNDS, "year", "extrapolation")
        }

    def __getitem__(self, series: Keyed) -> pd.DataFrame:
        return pd.DataFrame({name: self.get_array(series, name)[:, 0] for name in self.columns})

    def get_array(self, series: Keyed, *names: str) -> np.ndarray:
        """Return the columns `names` as [year, name], which is much faster than a data frame."""
        indices = self.row_indices.get(get_series_key(series), np.array([], int))
        indices = indices[self.columns["year"][indices].argsort()]
        factor = get_display_factor(series)
        columns = [(self.columns[name][indices], name in VALUE_COLUMNS) for name in names]
        return np.column_stack([x * factor if is_value else x for x, is_value in columns])


def get_display_factor(series: Keyed) -> float:
    """Return the factor from the data's unit to the one shown: GBD's Percent is a fraction."""
    return 100.0 if series.metric == "Percent" else 1.0


def get_unit(series: Keyed) -> str:
    return units.get_unit(series.measure, series.metric, series.risk)


def format_topic(series: Keyed, with_cause: bool) -> str:
    measure = "Value" if series.measure == UNSPECIFIED else series.measure
    risk = units.format_rei_phrase(series.risk, series.measure)
    return join_labels(measure, series.cause if with_cause else "", risk)


def format_subgroup(sex: str, age: str) -> str:
    """Return such as "Female, age-standardized", or "" for both sexes and all ages."""
    standardized = AGE_STANDARDIZED.lower() if is_age_standardized(age) else ""
    return join_labels("" if sex == BOTH else sex, get_age_range_label(age), standardized)


def join_labels(*labels: str) -> str:
    """Join with commas the labels that are neither empty nor `UNSPECIFIED`."""
    return ", ".join(label for label in labels if label and label != UNSPECIFIED)


def _build_names(series: Keyed, with_cause: bool) -> dict[str, str | float]:
    topic, unit = format_topic(series, with_cause), get_unit(series)
    subject = join_labels(topic, format_subgroup(series.sex, series.age))
    name = join_labels(f"{subject} ({unit})" if unit else subject, series.location)
    factor = get_display_factor(series)
    return {"topic": topic, "unit": unit, "subject": subject, "name": name, "factor": factor}
