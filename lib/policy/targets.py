"""The probability that a series meets a target, given as a change from a baseline year."""

import math
import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Unpack

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ...configs.study import MAX_HORIZON_YEARS, Settings
from ..api import project_request
from ..data.panel import Panel
from ..data.table import KEYS
from ..errors import InputError
from ..forecasting.request import ForecastOptions, ForecastRequest, is_integer
from ..formatting import format_list
from ..models.forecast import QUANTILES, Forecast
from ..projection.intervals import saturate_upper_bounds
from ..projection.result import Projection, compute_percent_change


@dataclass(frozen=True)
class Target:
    """The value in `target_year` is at most `change_percent` above that of `baseline_year`."""

    change_percent: float
    baseline_year: int
    target_year: int

    def validate(self, request: ForecastRequest) -> None:
        """Raise an `InputError` unless the target can be evaluated on `request`."""
        change, last_year = self.change_percent, request.history.last_year
        if (
            isinstance(change, bool)
            or not isinstance(change, Real)
            or not -100 <= change < math.inf
        ):
            raise InputError(f"change_percent must be a number >= -100, got {change!r}.")
        years = request.selected_table["year"].unique()
        if not is_integer(self.baseline_year) or self.baseline_year not in years:
            raise InputError(
                f"baseline_year must be a year that the table has, from {years.min()} to "
                f"{years.max()}, got {self.baseline_year!r}."
            )
        if not is_integer(self.target_year) or not (
            last_year < self.target_year <= last_year + MAX_HORIZON_YEARS
        ):
            raise InputError(
                f"target_year must be a year from {last_year + 1} to "
                f"{last_year + MAX_HORIZON_YEARS} (the data ends in {last_year}), "
                f"got {self.target_year!r}."
            )


def evaluate_target(
    table: pd.DataFrame,
    change_percent: float,
    baseline_year: int,
    target_year: int,
    *,
    settings: Settings | None = None,
    **options: Unpack[ForecastOptions],
) -> pd.DataFrame:
    """Return each series' probability of being at most `change_percent` above its baseline.

    Args:
        table: The result of `read`, or any data frame with the columns `year` and `value`.
        change_percent: The target's change, such as 0 for no rise or -33.3 for a third less.
        baseline_year: A year of the table, from which the change is measured.
        target_year: A year after the table's last.
        options: `interval_type`, `where`, `add`, `until`, `exclude_years` and `population`, as in
            `forecast`.

    Returns:
        A row per series: the key; `baseline_value`, `target_value` and `projected_value`;
        `projected_change` since the baseline, with its 95% bounds `projected_change_lower` and
        `projected_change_upper`; `projected_annual_change` and `required_annual_change` from the
        last estimate to `target_year`; and `probability`, from 0 to 1. Changes are in percent.
    """
    if "to" in options or "horizon" in options:
        raise TypeError("evaluate_target takes target_year in place of to and horizon.")
    target = Target(change_percent, baseline_year, target_year)
    request = ForecastRequest.from_table(table, **options)
    target.validate(request)
    projection = project_request(request.with_options(to=target_year), settings).emit_warnings()
    result = projection.attach_metadata(
        evaluate_series(projection, target, request.selected_indices)
    )
    if len(missing := result[result["baseline_value"].isna()]):
        names = format_list(map(" / ".join, missing[KEYS].to_numpy()), 3)
        result.attrs["notes"].append(
            note := f"No value in {baseline_year}, so no probability: {names}."
        )
        warnings.warn(note, stacklevel=2)
    return result


def evaluate_series(projection: Projection, target: Target, indices: np.ndarray) -> pd.DataFrame:
    """Return the rows of `evaluate_target` for the selected series at `indices`."""
    history, estimates = projection.history.take(indices), projection.last_estimates.take(indices)
    baseline = get_values_in_year(projection.request.table, history, target.baseline_year)
    quantiles = compute_target_year_quantiles(projection, target, indices)
    years_left = target.target_year - estimates.year
    return history.to_key_table().assign(
        **summarize_target(target, quantiles, baseline, estimates.value, years_left)
    )


def compute_target_year_quantiles(
    projection: Projection, target: Target, indices: np.ndarray
) -> Forecast:
    """Return the quantiles [series] in the target year, on the level of the baseline's estimate.

    An error in the level moves the baseline with the forecast, so it is left out.
    """
    column = [target.target_year - projection.years[0]]
    trend, estimates = projection.trend[indices][:, column], projection.last_estimates.take(indices)
    widened = estimates.add_trend_error(trend, target.target_year, target.baseline_year)
    return saturate_upper_bounds(widened, trend, projection.ceilings[indices][:, column])[:, 0]


def summarize_target(
    target: Target,
    quantiles: Forecast,
    baseline: np.ndarray,
    last_value: np.ndarray,
    years_left: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the result columns of `evaluate_target`. Every array is [series]."""
    target_value = baseline + abs(baseline) * target.change_percent / 100

    def compute_annual_change(end: np.ndarray) -> np.ndarray:
        ratio = 1 + compute_percent_change(last_value, end) / 100
        return 100 * (np.where(ratio >= 0, ratio, np.nan) ** (1 / years_left) - 1)

    return {
        "baseline_value": baseline,
        "target_value": target_value,
        "projected_value": quantiles.median,
        "projected_change": compute_percent_change(baseline, quantiles.median),
        "projected_change_lower": compute_percent_change(baseline, quantiles.lower_95),
        "projected_change_upper": compute_percent_change(baseline, quantiles.upper_95),
        "projected_annual_change": compute_annual_change(quantiles.median),
        "required_annual_change": compute_annual_change(target_value),
        "probability": compute_cumulative_probability(quantiles, target_value),
    }


def compute_cumulative_probability(forecast: Forecast, threshold: np.ndarray) -> np.ndarray:
    """Return P(value <= `threshold`) [series], from the five quantiles of `forecast` [series].

    The normal score is piecewise linear in the logarithm of the value, or in the value itself if
    a quantile is not positive. So a threshold at `upper_95` has the probability 0.975.
    """
    quantiles, scores = np.array(forecast.quantiles), ndtri(QUANTILES)
    with np.errstate(all="ignore"):
        is_positive = quantiles[0] > 0
        x = np.where(is_positive, np.log(np.maximum(threshold, 0)), threshold)
        knots = np.where(is_positive, np.log(quantiles), quantiles)
        # The position in each segment; a segment without width is a step.
        positions = np.where(x == knots[1:], 1, (x - knots[:-1]) / np.diff(knots, axis=0))
    positions[1:] = np.maximum(positions[1:], 0)
    positions[:-1] = np.minimum(positions[:-1], 1)
    probability = ndtr(scores[0] + np.diff(scores) @ positions)
    return np.where((knots[0] == knots[-1]) & (x == knots[0]), 1, probability)


def get_values_in_year(table: pd.DataFrame, panel: Panel, year: int) -> np.ndarray:
    """Return the value in `table` of each series of `panel` in `year`; NaN if it has none."""
    rows = panel.to_key_table().merge(table[table["year"] == year], "left", KEYS)
    return rows["value"].to_numpy(float)
