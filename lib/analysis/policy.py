"""The report's answers to policy questions: WHO's diabetes target, SDG 3.4 and scenarios."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from ...configs.scenarios import Scenario
from ..data.ages import is_age_standardized
from ..data.table import KEYS
from ..errors import InputError
from ..forecasting.request import ForecastRequest
from ..models.forecast import Forecast
from ..policy.premature_mortality import (
    DIABETES_CAUSES,
    KEYS_WITHOUT_AGE,
    convert_death_rates,
    describe_causes,
    select_death_rates,
)
from ..policy.scenarios import build_scenario_table
from ..policy.targets import (
    Target,
    compute_target_year_quantiles,
    evaluate_series,
    summarize_target,
)
from ..projection.result import Projection

HALT_THE_RISE = Target(change_percent=0, baseline_year=2010, target_year=2030)
SDG_TARGET = Target(change_percent=-100 / 3, baseline_year=2015, target_year=2030)
QUANTILE_COLUMNS = ["lower_95", "lower_80", "value", "upper_80", "upper_95"]


@dataclass(frozen=True, eq=False)
class PrematureMortality:
    """Tables as `compute_premature_mortality` and `evaluate_target` return them."""

    history: pd.DataFrame
    forecast: pd.DataFrame
    target: pd.DataFrame | None  # of `SDG_TARGET`, if the history and the forecast have its years
    notes: list[str]


@dataclass(frozen=True, eq=False)
class PolicyResults:
    """A result that the table cannot give, or that was not requested, is None."""

    halt_the_rise: pd.DataFrame | None = None  # as `evaluate_target` returns it
    premature_mortality: PrematureMortality | None = None
    scenarios: pd.DataFrame | None = None  # as `project_scenarios` returns it

    @classmethod
    def from_request(
        cls,
        request: ForecastRequest,
        project: Callable[[ForecastRequest], Projection],
        scenarios: Mapping[str, Scenario],
    ) -> Self:
        """`project` should be cached. It is called only if a result needs the projection."""
        get_projection = partial(project, request)
        return cls(
            _evaluate_halt_the_rise(request, get_projection),
            _analyze_premature_mortality(request, get_projection),
            build_scenario_table(get_projection(), scenarios) if scenarios else None,
        )


def _is_target_year_projected(target: Target, request: ForecastRequest) -> bool:
    return 0 < target.target_year - request.history.last_year <= request.horizon


def _get_selected_keys(request: ForecastRequest) -> pd.DataFrame:
    """Return the keys of the selected series without a risk, by their index in the history."""
    keys = request.history.to_key_table().iloc[request.selected_indices]
    return keys[keys["risk"] == "Total"]


def _evaluate_halt_the_rise(
    request: ForecastRequest, get_projection: Callable[[], Projection]
) -> pd.DataFrame | None:
    keys = _get_selected_keys(request).query("measure == 'Prevalence' and metric == 'Rate'")
    keys = keys[keys["cause"].isin(DIABETES_CAUSES)]
    indices = keys.index[[is_age_standardized(age) for age in keys["age"]]].to_numpy()
    if not len(indices) or not _is_target_year_projected(HALT_THE_RISE, request):
        return None
    rows = evaluate_series(get_projection(), HALT_THE_RISE, indices).dropna(subset="probability")
    return rows if len(rows) else None


def _analyze_premature_mortality(
    request: ForecastRequest, get_projection: Callable[[], Projection]
) -> PrematureMortality | None:
    try:
        rates = select_death_rates(request.selected_table.query("risk == 'Total'"))
        keys = _get_selected_keys(request).reset_index().merge(rates[KEYS].drop_duplicates())
        select_death_rates(keys.assign(year=0, value=0))  # the forecast has every age too
    except InputError:
        return None
    projection, indices = get_projection(), keys["index"].to_numpy()
    history = convert_death_rates(rates)
    forecast = convert_death_rates(select_death_rates(projection.build_table(indices)))
    target = None
    if _is_target_year_projected(SDG_TARGET, request):
        target = _evaluate_sdg_target(projection, indices, history)
    return PrematureMortality(history, forecast, target, describe_causes(history))


def _evaluate_sdg_target(
    projection: Projection, indices: np.ndarray, history: pd.DataFrame
) -> pd.DataFrame | None:
    """Evaluate the target on the quantiles of the death rates at `indices`, converted alike."""
    quantiles = compute_target_year_quantiles(projection, SDG_TARGET, indices)
    rates = projection.history.take(indices).to_key_table()
    rates = rates.assign(year=SDG_TARGET.target_year, **quantiles.bands)
    values = history[[*KEYS_WITHOUT_AGE, "year", "value"]].sort_values("year")
    baseline = values[values["year"] == SDG_TARGET.baseline_year].drop(columns="year")
    last = values.drop_duplicates(KEYS_WITHOUT_AGE, keep="last")
    rows = convert_death_rates(select_death_rates(rates))
    rows = rows.merge(baseline, on=KEYS_WITHOUT_AGE, suffixes=("", "_baseline"))
    rows = rows.merge(last, on=KEYS_WITHOUT_AGE, suffixes=("", "_last"))
    columns = summarize_target(
        SDG_TARGET,
        Forecast.from_quantiles(rows[QUANTILE_COLUMNS].to_numpy()),
        rows["value_baseline"].to_numpy(),
        rows["value_last"].to_numpy(),
        (rows["year"] - rows["year_last"]).to_numpy(),
    )
    return rows[KEYS_WITHOUT_AGE].assign(**columns) if len(rows) else None
