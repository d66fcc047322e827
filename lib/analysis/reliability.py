"""Checks of the projection: a backtest, and a rerun without the COVID-19 years."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import pandas as pd

from ..data.table import COVID_YEARS, KEYS
from ..forecasting.request import ForecastRequest
from ..study.backtest import backtest_request
from .estimates import BurdenEstimates, build_key_table
from .totals import VALUE_COLUMNS, SummaryTotals

MIN_TEST_YEARS, MAX_TEST_YEARS = 3, 10
MIN_YEARS_BEFORE_COVID = 10


@dataclass(frozen=True, eq=False)
class BacktestSummary:
    """Forecasts from `origin`, scored up to `end`.

    The metrics leave out populations, which are easier to forecast than burdens.
    """

    rows: pd.DataFrame  # key, origin, year, value, actual, trend_lower_95, trend_upper_95
    origin: int
    end: int
    series_count: int
    coverage: float  # the fraction of later estimates inside the 95% trend interval
    lead_values: tuple[float, float] | None  # the lead series' forecast and estimate for `end`

    @classmethod
    def from_rows(
        cls, rows: pd.DataFrame, estimates: BurdenEstimates, totals: SummaryTotals
    ) -> Self | None:
        """Return None if `rows` has none of the tabulated measures."""
        scored = rows[rows["measure"].isin({series.key.measure for series in estimates.series})]
        if scored.empty:
            return None
        end = int(scored["year"].max())
        final = rows.loc[rows["year"] == end, VALUE_COLUMNS]
        lead = pd.concat([final, totals.sum_values(final)]).merge(build_key_table([estimates.lead]))
        lead = lead.merge(estimates.table, on=[*KEYS, "year"], suffixes=("", "_actual"))
        is_covered = scored["actual"].between(scored["trend_lower_95"], scored["trend_upper_95"])
        return cls(
            rows,
            int(scored["origin"].iloc[0]),
            end,
            len(scored[KEYS].drop_duplicates()),
            float(is_covered.mean()),
            next(zip(lead["value"], lead["value_actual"], strict=True), None),
        )


@dataclass(frozen=True, eq=False)
class CovidSensitivity:
    rows: pd.DataFrame  # key, year (the last projected), value, without_covid
    tabulated: pd.DataFrame  # those of the tabulated series, with the relative `difference`

    @classmethod
    def from_forecast(
        cls, rerun: pd.DataFrame, estimates: BurdenEstimates, totals: SummaryTotals
    ) -> Self | None:
        """Compare the forecast in `estimates` with `rerun`. Return None if they share no series."""
        assert estimates.forecast is not None
        final = rerun.loc[rerun["year"] == estimates.years[-1], VALUE_COLUMNS]
        final = pd.concat([final, totals.sum_values(final)])
        rows = estimates.forecast[VALUE_COLUMNS].merge(
            final.rename(columns={"value": "without_covid"})
        )
        tabulated = build_key_table(estimates.series).merge(rows)
        published = tabulated["value"].where(tabulated["value"] > 0)
        tabulated["difference"] = tabulated["without_covid"] / published - 1
        return cls(rows, tabulated) if len(tabulated) else None


def backtest_last_years(request: ForecastRequest) -> pd.DataFrame | None:
    """Backtest `request` on at most the last third of its years; None if that is too few."""
    horizon = min(MAX_TEST_YEARS, request.selected_table["year"].nunique() // 3)
    return backtest_request(request, horizon=horizon) if horizon >= MIN_TEST_YEARS else None


def project_without_covid(
    request: ForecastRequest, project: Callable[[ForecastRequest], pd.DataFrame]
) -> pd.DataFrame | None:
    """Rerun `request` without `COVID_YEARS`. Return None if it has none, or excludes years."""
    years = request.selected_table["year"]
    has_prior_years = years.min() <= COVID_YEARS[0] - MIN_YEARS_BEFORE_COVID
    if request.excluded_years or not has_prior_years or not years.isin(COVID_YEARS).any():
        return None
    return project(request.with_options(exclude_years=COVID_YEARS))
