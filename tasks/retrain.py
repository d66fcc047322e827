"""The Prefect tasks that retraining runs before and after a release's study."""

import pandas as pd

from ..configs.retrain import RetrainingSettings
from ..lib.forecasting.request import ForecastRequest
from ..lib.releases import gate, revisions, validation
from ..lib.releases.release_store import Release, ReleaseStore
from .decorators import task
from .mlflow.forecaster import register_forecaster


def _load_request(
    input_table: pd.DataFrame, settings: RetrainingSettings, default_horizon: int
) -> ForecastRequest:
    return ForecastRequest.from_table(
        input_table,
        add=settings.add,
        where=settings.where,
        to=settings.to,
        default_horizon=default_horizon,
        population=settings.population,
    )


def _compare_releases(
    store: ReleaseStore, previous: Release, request: ForecastRequest, forecast: pd.DataFrame | None
) -> revisions.ReleaseComparison:
    return revisions.compare_releases(
        store.read_table(previous), request.selected_table, store.read_forecast(previous), forecast
    )


load_request = task(_load_request, "load release")
validate_release = task(validation.validate_release, "check the data")
compare_releases = task(_compare_releases, "compare releases")
decide_promotion = task(gate.decide_promotion, "gate")
register_version = task(register_forecaster, "register")
