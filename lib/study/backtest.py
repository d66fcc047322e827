"""Forecasts from past origins, scored against the table's later years."""

from collections.abc import Iterable

import pandas as pd

from ...configs.study import Settings
from ..api import project_request
from ..data.panel import Panel
from ..data.selection import Conditions
from ..data.table import KEYS
from ..data.transforms import compute_mase_scale
from ..errors import InputError
from ..forecasting.request import DEFAULT_HORIZON, ForecastRequest, PopulationInput
from .scores import MISS_PENALTY, compute_interval_miss

FORECAST_COLUMNS = ["model", "year", "value", "trend_lower_95", "trend_upper_95"]


def backtest(
    table: pd.DataFrame,
    origins: int | Iterable[int] | None = None,
    horizon: int | None = None,
    *,
    model: str = "ensemble",
    settings: Settings | None = None,
    population: PopulationInput = None,
    where: Conditions | None = None,
) -> pd.DataFrame:
    """Forecast from each origin with only the years up to it, and score the later years.

    Args:
        table: As for `forecast`, as are `model`, `settings`, `population` and `where`.
        origins: The last year of each history. By default `horizon`, or else 7, years before the
            table's last.
        horizon: The most years after an origin to score; by default all.

    Returns:
        A row per series, origin and year: the key, `origin`, `lead`, `model`, `year`, `value`, the
        trend interval, `actual`, `percent_error` (positive if the forecast was too high),
        `scaled_error` (its mean is the MASE), `covered` (by the trend interval) and
        `interval_score` (its mean is the MSIS).
    """
    request = ForecastRequest.from_table(table, population=population, where=where)
    return backtest_request(request, origins, horizon, model=model, settings=settings)


def backtest_request(
    request: ForecastRequest,
    origins: int | Iterable[int] | None = None,
    horizon: int | None = None,
    *,
    model: str = "ensemble",
    settings: Settings | None = None,
) -> pd.DataFrame:
    """As `backtest`, keeping the options of `request`, such as `add`, `where` and `population`."""
    table = request.selected_table
    first_year, last_year = int(table["year"].min()), int(table["year"].max())
    if horizon is not None and horizon < 1:
        raise InputError(f"horizon must be at least 1 year, got {horizon!r}.")
    origins = last_year - (horizon or DEFAULT_HORIZON) if origins is None else origins
    years = sorted(set(origins)) if isinstance(origins, Iterable) else [origins]
    if not years or any(year not in range(first_year, last_year) for year in years):
        raise InputError(
            f"origins must be years from {first_year} to {last_year - 1} (the table ends in "
            f"{last_year}), got {years}."
        )
    panel, parts = Panel.from_table(table), []
    for origin in map(int, years):
        end = min(origin + horizon, last_year) if horizon else last_year
        projection = project_request(request.with_options(until=origin, to=end), settings, model)
        forecast = projection.emit_warnings().to_table()
        forecast.attrs = {}
        scales = panel.to_key_table().assign(scale=compute_mase_scale(panel.until(origin)))
        parts.append(forecast[[*KEYS, *FORECAST_COLUMNS]].merge(scales).assign(origin=origin))
    actual = table[[*KEYS, "year", "value"]].rename(columns={"value": "actual"})
    return _add_scores(pd.concat(parts).merge(actual, on=[*KEYS, "year"]))


def _add_scores(rows: pd.DataFrame) -> pd.DataFrame:
    actual, lower, upper = rows["actual"], rows["trend_lower_95"], rows["trend_upper_95"]
    error, miss = rows["value"] - actual, compute_interval_miss(actual, lower, upper)
    rows = rows.assign(lead=rows["year"] - rows["origin"])
    return rows[[*KEYS, "origin", "lead", *FORECAST_COLUMNS, "actual"]].assign(
        percent_error=100 * error / actual.abs().where(actual != 0),
        scaled_error=error.abs() / rows["scale"],
        covered=miss == 0,
        interval_score=(upper - lower + MISS_PENALTY * miss) / rows["scale"],
    )
