"""The fitted ensemble, which projects any table and is stored as one file.

Registered models import `Forecaster` from this module, so its path must not change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from ..configs.projection import ProjectionSettings
from ..configs.study import Imputer, ModelName, Settings
from .data.panel import Panel
from .data.transforms import impute_panel
from .forecasting.calibration import calibrate_intervals
from .forecasting.folds import build_folds, impute_histories
from .forecasting.request import ForecastOptions
from .forecasting.stored_options import StoredOptions
from .models import storage
from .models.forecast import Forecast
from .models.interface import FittedModel, ModelSpec
from .projection.assumptions import describe_members
from .projection.base_forecasts import make_positive
from .projection.bottom_level import BottomLevelForecast, forecast_bottom_level
from .projection.model import ProjectionModel
from .projection.series_structure import SeriesStructure
from .runtime.files import write_atomically
lazy from .forecasting.jobs import Job, RunJobs, run_job_groups
lazy from .forecasting.tuning import (
    EnsembleWeights,
    fit_ensemble_weights,
    plan_trial_jobs,
    tune_model,
)


@dataclass(frozen=True, eq=False)
class Forecaster(ProjectionModel):
    """The model named `ensemble`. The names of its fields are stored keys.

    Attributes:
        members: The fitted models whose weighted mean is the base forecast.
        weights: The weight of each member. They sum to 1.
        stretch: The calibration factors [lead, coverage] of the interval half-widths.
        imputer: How gaps in a history are filled before the members read it.
        spread_index: The member whose relative interval widths are used; None averages them.
        options: The defaults of `forecast`, which retraining sets to what it published with.
        projection: The steps' settings. Only those that differ from the defaults are stored.
    """

    members: tuple[FittedModel, ...]
    weights: np.ndarray
    stretch: np.ndarray
    backtest_years: int
    imputer: Imputer
    seed: int = 0
    spread_index: int | None = None
    options: StoredOptions = field(default_factory=StoredOptions)
    projection: ProjectionSettings = field(default_factory=ProjectionSettings)

    @classmethod
    def from_members(
        cls, members: Iterable[FittedModel], ensemble: EnsembleWeights, settings: Settings
    ) -> Self:
        return cls(
            members=tuple(members),
            weights=ensemble.weights,
            stretch=ensemble.calibration_factors,
            backtest_years=settings.backtest_years,
            imputer=settings.imputer,
            seed=settings.seed,
            spread_index=ensemble.spread_index,
            projection=settings.projection,
        )

    def forecast(
        self, table: pd.DataFrame, horizon: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """Return what `burdencast.lib.forecast` does, without fitting again.

        `options` are the other keys of `ForecastOptions`. Unset ones come from `self.options`.
        """
        request_options = cast(ForecastOptions, options | {"horizon": horizon})
        request = self.options.build_request(table, request_options)
        return self.project(request).emit_warnings().to_table()

    def forecast_bottom_level(self, structure: SeriesStructure) -> BottomLevelForecast:
        return forecast_bottom_level(structure, self._predict_members, self.projection)

    def describe_method(
        self, structure: SeriesStructure, bottom_level: BottomLevelForecast
    ) -> list[str]:
        members = [str(member.spec.model) for member in self.members]
        return [*describe_members(members), *bottom_level.assumptions]

    def _predict_members(self, history: Panel, horizon: int) -> Forecast:
        """Return the members' calibrated weighted mean [series, lead]."""
        history = impute_panel(history, self.imputer)
        forecasts = [member.predict(history, horizon) for member in self.members]
        mean = Forecast.from_weighted_mean(forecasts, self.weights)
        if self.spread_index is not None:
            mean = _rescale_forecast(forecasts[self.spread_index], mean.median)
        return calibrate_intervals(mean, self.stretch, history)

    def save(self, path: Path) -> None:
        metadata = {
            "weights": self.weights.tolist(),
            "stretch": self.stretch.tolist(),
            "backtest_years": self.backtest_years,
            "imputer": self.imputer,
            "seed": self.seed,
            "spread_index": self.spread_index,
            "options": self.options.model_dump(mode="json"),
            "projection": self.projection.model_dump(mode="json", exclude_defaults=True),
        }
        models = [storage.StoredModel(member, {}) for member in self.members]
        write_atomically(Path(path), storage.serialize_models(models, metadata))

    @classmethod
    def load(cls, path: Path) -> Self:
        models, metadata = storage.deserialize_models(Path(path).read_bytes())
        metadata |= {name: np.array(metadata[name]) for name in ("weights", "stretch")}
        metadata["options"] = StoredOptions.model_validate(metadata.get("options", {}))
        metadata["projection"] = ProjectionSettings(**metadata.get("projection", {}))
        return cls(tuple(model.fitted for model in models), **metadata)


def fit_forecaster(history: Panel, settings: Settings, run_jobs: RunJobs) -> Forecaster:
    """Tune and weight `settings.members` by their backtests, and fit them to all of `history`.

    The default is the pretrained network alone. It needs no backtest and no training, so it is
    instant, and a series' forecast is independent of unrelated series.
    """
    members: tuple[ModelName, ...] = settings.members or ("pretrained",)
    fit_settings = settings.model_copy(update={"members": members})
    if members == ("pretrained",):
        history = history.take([int(history.value_counts.argmax())])
        fit_settings = fit_settings.model_copy(update={"backtest_years": 0})
    histories = impute_histories(make_positive(history)[0], fit_settings)
    folds = build_folds(histories, settings.scaling, horizon=1)
    trial_jobs = (plan_trial_jobs(model, folds, fit_settings) for model in members)
    trials = zip(members, run_job_groups(run_jobs, "backtest", trial_jobs), strict=True)
    tuned = {model: tune_model(model, results, folds, settings) for model, results in trials}
    specs = [member.specs[0] for member in tuned.values()]
    fitted = fit_members(specs, history, settings, run_jobs)
    return Forecaster.from_members(fitted, fit_ensemble_weights(tuned, folds), settings)


def fit_members(
    specs: Iterable[ModelSpec], history: Panel, settings: Settings, run_jobs: RunJobs
) -> list[FittedModel]:
    """Fit each of the pooled `specs` to all years of `history`, which may have gaps."""
    training = impute_panel(make_positive(history)[0], settings.imputer)
    fold = build_folds([training], settings.scaling, horizon=1).final
    jobs = [Job(spec, fold, settings.seed, keep_state=True, label="all years") for spec in specs]
    return [result.fitted for result in run_jobs("forecast", jobs)]


def _rescale_forecast(forecast: Forecast, median: np.ndarray) -> Forecast:
    """Scale every quantile so that the median is `median`. Where it is 0, only it moves."""
    is_positive = forecast.median > 0
    factors = np.divide(median, forecast.median, out=np.ones_like(median), where=is_positive)
    return forecast.map(lambda quantile: quantile * factors).replace_median(median)
