"""The uncertainty of a series' estimates, which is added to that of its trend.

Each GBD release re-estimates the past. A revision has two independent parts, in logs. The level
moves every year alike, so it cancels in a change. The trend revision is a random walk over the
years, so it grows with the square root of the years that a change spans.
`scripts/fit_revision.py` fits both, and stores them in revision.json.
"""

import json
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ..data.implied_population import POPULATION
from ..data.labels import ALL_CAUSES
from ..data.locations import resolve_locations
from ..data.panel import Panel
from ..data.provenance import parse_provenance
from ..data.table import KEYS
from ..forecasting.request import IntervalType
from ..models.forecast import NORMAL_80_TO_95_RATIO, Forecast

REVISION_SPREAD_PATH = Path(__file__).with_name("revision.json")
# The spread was fitted to single causes. Much of their revision moves burden between causes, so
# broader totals get these fractions of it. They are not fitted: each is about the ratio of GBD's
# own bounds for that total to its bounds for a single cause.
BROAD_TOTAL_FRACTIONS = {
    POPULATION: 0.2,
    ALL_CAUSES: 0.35,
    "Non-communicable diseases": 0.5,
    "Communicable, maternal, neonatal, and nutritional diseases": 0.7,
    "Injuries": 0.7,
}
MAX_SOURCE_HALF_WIDTH = np.log(100)  # a source's bound at 0 would be infinitely far in logs
INTERVAL_DESCRIPTIONS: dict[IntervalType, str] = {
    "revised": (
        "The intervals say where later GBD releases are likely to put the value. They add to the "
        "trend's uncertainty how much past releases revised each location's level and trend, and "
        "are never narrower than the source's own bounds for the last year. A revision of the "
        "level moves the past too, so the interval of a change allows only for revised trends."
    ),
    "release": (
        "The intervals add the source's own bounds for the last year to the trend's uncertainty, "
        "and do not allow for revisions in later releases. The interval of a change is the "
        "trend's alone, since an error in the level moves the past too."
    ),
    "trend": "The intervals are the trend's alone: they take the last estimate as exact.",
}


class RevisionSpread(BaseModel, frozen=True):
    """Half-widths, in logs, of the intervals that hold 95% of revisions.

    Attributes:
        level_half_widths: Of the level, by country and by group of countries.
        default_level_half_width: Of the level, in any other location.
        trend_half_width: Of a change over one year, where the level has the default half-width.
        trend_exponent: The trend's half-width scales with the level's to this power.
        level_ratio_80: The level's 80% half-width over its 95% half-width.
        trend_ratio_80: The same for the trend.
    """

    level_half_widths: dict[str, float]
    default_level_half_width: float
    trend_half_width: float
    trend_exponent: float
    level_ratio_80: float
    trend_ratio_80: float

    def get_half_widths(self, locations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the level's and the trend's half-width for each of a table's `locations`."""
        codes, labels = pd.factorize(locations)
        default = self.default_level_half_width
        names = [location.name for location in resolve_locations(labels).values()]
        level = np.array([self.level_half_widths.get(name, default) for name in names])[codes]
        return level, self.trend_half_width * (level / default) ** self.trend_exponent


@cache
def load_revision_spread() -> RevisionSpread:
    return RevisionSpread(**json.loads(REVISION_SPREAD_PATH.read_bytes()))


@dataclass(frozen=True, eq=False)
class LastEstimates:
    """Each series' last observed row, and the errors that `interval_type` allows for.

    Attributes:
        interval_type: The type that applies: the requested one, or the next narrower if the
            table is not GBD's or has no bounds.
        level_error: The half-widths [series, 1] of the level, in logs, by bound.
        trend_error: The half-widths [series, 1] of the revision of a change over one year.
    """

    interval_type: IntervalType
    year: np.ndarray
    value: np.ndarray
    source: np.ndarray
    release: np.ndarray
    credit: np.ndarray
    level_error: Forecast
    trend_error: Forecast

    @classmethod
    def from_table(cls, table: pd.DataFrame, history: Panel, interval_type: IntervalType) -> Self:
        """Look up the last value of each series of `history` in `table`."""
        years = history.first_year + history.last_value_indices
        keys = history.to_key_table().assign(year=years)
        rows = keys.merge(table[table["year"].isin(set(years))], "left", [*KEYS, "year"])
        source, release = (rows[name].fillna("").to_numpy(object) for name in ("source", "release"))
        provenances = list(map(parse_provenance, source, release, strict=True))

        is_revised = np.array([provenance.is_gbd for provenance in provenances])
        is_revised &= interval_type == "revised"
        spread = load_revision_spread()
        fraction = is_revised * _get_revised_fractions(history)
        level, trend = fraction * spread.get_half_widths(history.get_labels("location"))
        source_error = _compute_source_half_widths(rows) * (interval_type != "trend")
        lower_95, upper_95 = np.maximum(level, source_error)
        lower_80, upper_80 = np.maximum(
            spread.level_ratio_80 * level, NORMAL_80_TO_95_RATIO * source_error
        )
        trend_80, zeros = spread.trend_ratio_80 * trend, np.zeros(len(history))
        return cls(
            "revised" if is_revised.any() else "release" if source_error.any() else "trend",
            years,
            history.values[np.arange(len(history)), history.last_value_indices],
            source,
            release,
            np.array([provenance.credit for provenance in provenances], object),
            Forecast(lower_95, lower_80, zeros, upper_80, upper_95)[:, None],
            Forecast(trend, trend_80, zeros, trend_80, trend)[:, None],
        )

    def take(self, indices: np.ndarray) -> Self:
        arrays = [field.name for field in fields(self) if field.name != "interval_type"]
        return replace(self, **{name: getattr(self, name)[indices] for name in arrays})

    def add_trend_error(
        self, trend: Forecast, years: np.ndarray | int, baseline_year: int | None = None
    ) -> Forecast:
        """Widen `trend` [series, year] by the revision of its change up to `years`.

        The change is from `baseline_year`, or else from the last estimate. Dividing the result by
        that year's value gives the quantiles of the change.
        """
        start = self.year[:, None] if baseline_year is None else baseline_year
        scale = np.sqrt(years - start)
        return trend.widen_intervals(self.trend_error.map(lambda width: width * scale))

    def add_level_error(self, forecast: Forecast) -> Forecast:
        """Widen `forecast` [series, year] by the error of the level."""
        return forecast.widen_intervals(self.level_error)


def _get_revised_fractions(history: Panel) -> np.ndarray:
    """Return the fraction of its location's revision that each series gets."""
    fractions = BROAD_TOTAL_FRACTIONS
    return np.array(
        [
            fractions.get(key.measure, fractions.get(key.cause, 1) if key.risk == "Total" else 1)
            for key in history.keys
        ]
    )


def _compute_source_half_widths(rows: pd.DataFrame) -> np.ndarray:
    """Return [(lower, upper), row]: the log distance from `value` to each bound, or 0 if none."""
    value, lower, upper = (rows[name].to_numpy(float) for name in ("value", "lower", "upper"))
    with np.errstate(all="ignore"):
        below = -np.log(np.maximum(1 - (value - lower) / abs(value), 0))
        above = np.log1p((upper - value) / abs(value))
    return np.nan_to_num([below, above]).clip(0, MAX_SOURCE_HALF_WIDTH)
