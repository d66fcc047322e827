"""Compute every result of the burden report from one `ForecastRequest`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import pandas as pd

from ...configs.scenarios import Scenario
from ...configs.study import load_settings
from ..api import project_request
from ..data.anomalies import detect_anomalies
from ..data.table import KEYS
from ..errors import InputError
from ..forecasting.request import ForecastRequest
from ..policy.scenarios import validate_scenarios
from ..projection.result import Projection
from ..study.leaderboard import PUBLISHED_MODEL
from ..study.results import Study
from .changes import (
    AgeContributions,
    JoinpointTrends,
    compute_age_contributions,
    decompose_counts,
    find_population_change,
)
from .estimates import BurdenEstimates
from .focus import FocusComparison, resolve_focus
from .policy import PolicyResults
from .reliability import (
    BacktestSummary,
    CovidSensitivity,
    backtest_last_years,
    project_without_covid,
)
from .sdi import SdiRanking
from .sdi_burden import SdiBurden
from .totals import SummaryTotals, append_rows

type Projector = Callable[[ForecastRequest], Projection]


@dataclass(frozen=True)
class ReportOptions:
    years: Sequence[int] = ()  # projected years to report, besides the last
    focus: str | None = None  # the location that the summary and the figures are about
    scenarios: Mapping[str, Scenario] = field(default_factory=dict)  # by name
    sdi: pd.DataFrame | None = None  # as `read_sdi` returns it

    def validate(self, request: ForecastRequest) -> ReportOptions:
        """Return these options with `focus` as the table spells it, or raise `InputError`."""
        first = request.history.last_year + 1
        projected = range(first, first + request.horizon)
        if outside := [year for year in self.years if year not in projected]:
            raise InputError(
                f"--year must be a projected year, {projected[0]} to {projected[-1]}, "
                f"got {outside[0]}."
            )
        validate_scenarios(self.scenarios, request)
        if self.sdi is not None:
            SdiRanking.from_tables(request.selected_table, self.sdi)
        if self.focus is None:
            return self
        locations = request.selected_table["location"].unique().tolist()
        return replace(self, focus=resolve_focus(self.focus, locations))


@dataclass(frozen=True, eq=False)
class BurdenAnalysis:
    """The report's results. One that the input cannot give is None or empty."""

    estimates: BurdenEstimates  # of the selected series, and of `totals`
    options: ReportOptions = field(default_factory=ReportOptions)
    published_forecast: pd.DataFrame | None = None  # as `forecast` returns it, without `totals`
    totals: SummaryTotals | None = None
    added_keys: pd.DataFrame | None = None  # of the series that `add` or `totals` computed
    anomalies: Sequence[str] = ()
    trends: JoinpointTrends | None = None
    decomposition: pd.DataFrame | None = None
    population_change: float | None = None  # of the lead series over its history, in percent
    age_contributions: Sequence[AgeContributions] = ()
    focus_comparison: FocusComparison | None = None
    backtest: BacktestSummary | None = None
    covid_sensitivity: CovidSensitivity | None = None
    policy: PolicyResults = field(default_factory=PolicyResults)
    sdi_burden: SdiBurden | None = None

    @property
    def selected_table(self) -> pd.DataFrame:
        """The history without `totals`."""
        table = self.estimates.table
        return table.iloc[: len(table) - len(self.totals.history)] if self.totals else table


def analyze_request(
    request: ForecastRequest, options: ReportOptions | None = None
) -> BurdenAnalysis:
    """Project `request` with the default settings, backtest it, and analyse the result."""
    options, settings = (options or ReportOptions()).validate(request), load_settings()

    projection = project_request(request, settings)

    def project(variant: ForecastRequest) -> Projection:
        return projection if variant is request else project_request(variant, settings)

    forecast = projection.emit_warnings().to_table()
    backtest = _run_optional(lambda: backtest_last_years(request))
    return analyze_forecast(request, forecast, project, backtest, options)


def analyze_study(study: Study, options: ReportOptions | None = None) -> BurdenAnalysis:
    """Analyse a study's data and forecast. Its test years serve as the backtest."""
    backtest = None
    if "lower_95" in study.predictions:  # the intervals of a study's tests are trend intervals
        rows = study.predictions[study.predictions["model"] == PUBLISHED_MODEL]
        rows = rows.rename(columns={"lower_95": "trend_lower_95", "upper_95": "trend_upper_95"})
        backtest = rows.dropna(subset="actual").assign(origin=study.origin)
    request = study.request or ForecastRequest.from_table(study.table)
    project = study.forecaster.project if study.forecaster else None
    return analyze_forecast(request, study.forecast, project, backtest, options or ReportOptions())


def analyze_forecast(
    request: ForecastRequest,
    forecast: pd.DataFrame | None,
    project: Projector | None,
    backtest: pd.DataFrame | None,
    options: ReportOptions,
) -> BurdenAnalysis:
    """Analyse the history of `request` and its `forecast`, which a study may lack.

    Args:
        project: Projects a variant of `request` with the model that made `forecast`.
        backtest: Forecasts from one origin, in the columns of `BacktestSummary.rows`.
        options: As `ReportOptions.validate` returns them.
    """
    totals = SummaryTotals.from_table(request.selected_table)
    table = append_rows(request.selected_table, totals.history)
    extended_forecast, covid_forecast, policy = forecast, None, PolicyResults()
    if forecast is not None and project is not None:
        get_projection = cache(project)
        policy_request = request
        if len(totals.history):
            with_totals = ForecastRequest.from_table(
                table, **request.options | {"add": None, "where": None}
            )
            rows = totals.rescale_forecast(get_projection(with_totals).to_table(), forecast)
            extended_forecast = append_rows(forecast, rows)
            # `with_totals` lacks the unselected series, on which the selected ones depend.
            policy_request = request if request.options.get("where") else with_totals
        policy = PolicyResults.from_request(policy_request, get_projection, options.scenarios)
        covid_forecast = _run_optional(
            lambda: project_without_covid(request, lambda variant: project(variant).to_table())
        )
    estimates = BurdenEstimates.from_tables(
        table, extended_forecast, options.years, options.focus, totals.location
    )
    return BurdenAnalysis(
        estimates,
        options,
        forecast,
        totals,
        added_keys=_find_added_keys(table, request.input_table),
        anomalies=detect_anomalies(request.selected_table),
        policy=policy,
        sdi_burden=None
        if options.sdi is None
        else SdiBurden.from_tables(request.selected_table, forecast, options.sdi),
        trends=JoinpointTrends.from_estimates(estimates),
        decomposition=decompose_counts(estimates),
        population_change=find_population_change(estimates),
        age_contributions=compute_age_contributions(estimates),
        focus_comparison=FocusComparison.from_estimates(estimates) if options.focus else None,
        backtest=(
            None if backtest is None else BacktestSummary.from_rows(backtest, estimates, totals)
        ),
        covid_sensitivity=(
            None
            if covid_forecast is None
            else CovidSensitivity.from_forecast(covid_forecast, estimates, totals)
        ),
    )


def _find_added_keys(table: pd.DataFrame, input_table: pd.DataFrame) -> pd.DataFrame:
    keys, input_keys = (rows[KEYS].drop_duplicates() for rows in (table, input_table))
    return keys.merge(input_keys, "left_anti")


def _run_optional(run: Callable[[], pd.DataFrame | None]) -> pd.DataFrame | None:
    """Run a forecast from fewer years, without its warnings. Return None if too few are left."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            return run()
        except InputError:
            return None
