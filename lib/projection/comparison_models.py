"""The models that `forecast(model=)` offers for comparison with the ensemble."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from ...configs.study import Imputer, ModelName, Settings
from ..data.panel import Panel
from ..data.transforms import Scaler, align_ends, compute_row_mean, impute_panel
from ..forecasting.calibration import calibrate_intervals
from ..forecasting.folds import build_folds, impute_histories
from ..forecasting.jobs import RunJobs, plan_jobs
from ..forecasting.tuning import plan_trial_jobs, tune_model
from ..models.baselines import add_prediction_intervals
from ..models.forecast import Forecast
from ..models.interface import FittedModel, apply_ceilings, describe_model
from .base_forecasts import make_positive
from .bottom_level import BottomLevelForecast, get_labelled_rates
from .model import ProjectionModel
from .series_structure import SeriesStructure

BASELINE_PROJECTIONS = ("lee_carter", "constant_rates")


@dataclass(frozen=True, eq=False)
class ComparisonModel(ProjectionModel):
    name: str
    backtest_years: int
    seed: int

    def describe_method(
        self, structure: SeriesStructure, bottom_level: BottomLevelForecast
    ) -> list[str]:
        return [f"The forecast is by {describe_model(self.name)}."]


class BaselineProjection(ComparisonModel):
    """One of `BASELINE_PROJECTIONS`, with the ensemble's populations and totals."""

    def forecast_bottom_level(self, structure: SeriesStructure) -> BottomLevelForecast:
        """Continue each bottom-level rate from its last value, with the model's drift."""
        rates = get_labelled_rates(structure.burdens.take(structure.bottom_indices))
        positive, invert_transform = make_positive(rates)
        history = impute_panel(positive, "interpolate")
        scaler = Scaler.fit(history, "log")
        logs = scaler.apply(history.values)
        drift = np.zeros(len(history))
        if self.name == "lee_carter":
            drift = _fit_lee_carter(history, logs)
        leads = history.lags[:, None] + 1 + np.arange(structure.burdens.future_exposure.shape[1])
        median = scaler.invert(align_ends(logs, history.lags)[:, -1:] + drift[:, None] * leads)
        forecast = add_prediction_intervals(median, history).map(lambda quantile: quantile.clip(0))
        forecast = apply_ceilings(invert_transform(forecast), rates)
        models = np.full(len(rates), self.name)
        return BottomLevelForecast(structure.bottom_indices, forecast, models)


@dataclass(frozen=True, eq=False)
class SeriesModel(ComparisonModel):
    """One of `MODELS`, which forecasts each series without a population or totals.

    Attributes:
        fits: One fit if the model is pooled. Otherwise one per training series, and the model
            forecasts only those series, in the same order.
        calibration_factors: The factors [lead, coverage] of the interval half-widths.
    """

    fits: tuple[FittedModel, ...]
    calibration_factors: np.ndarray
    imputer: Imputer
    relates_series: ClassVar[bool] = False

    @classmethod
    def fit(cls, name: ModelName, history: Panel, settings: Settings, run_jobs: RunJobs) -> Self:
        """Tune, fit and calibrate the model on `history`, as a study does."""
        histories = impute_histories(make_positive(history)[0], settings)
        folds = build_folds(histories, settings.scaling, horizon=1)
        trials = run_jobs("backtest", plan_trial_jobs(name, folds, settings))
        tuned = tune_model(name, trials, folds, settings)
        jobs = plan_jobs(tuned.specs, folds.final, settings.seed, keep_state=True)
        fits = tuple(result.fitted for result in run_jobs("fit", jobs))
        factors = tuned.calibration_factors
        return cls(name, settings.backtest_years, settings.seed, fits, factors, settings.imputer)

    def forecast_bottom_level(self, structure: SeriesStructure) -> BottomLevelForecast:
        rates, horizon = structure.burdens.rates, structure.burdens.future_exposure.shape[1]
        positive, restore_sign = make_positive(rates)
        history = impute_panel(positive, self.imputer)
        indices = np.arange(len(history))
        forecasts = [
            fit.predict(history.take(fit_indices), horizon)
            for fit, fit_indices in zip(self.fits, np.split(indices, len(self.fits)), strict=True)
        ]
        forecast = Forecast.combine(np.concatenate, forecasts)
        forecast = restore_sign(calibrate_intervals(forecast, self.calibration_factors, history))
        models = np.broadcast_to([fit.spec.model for fit in self.fits], len(history))
        return BottomLevelForecast(indices, apply_ceilings(forecast, rates), models)


def _fit_lee_carter(history: Panel, logs: np.ndarray) -> np.ndarray:
    """Return each series' drift: its loading times the drift of the first principal component.

    The component is that of `logs` [series, year] over the series that differ only in age.
    """
    centred = np.nan_to_num(logs - compute_row_mean(logs)[:, None])
    drift = np.zeros(len(history))
    for rows in pd.Series(drift).groupby(history.get_group_ids("age")).indices.values():
        years = np.flatnonzero(np.isfinite(logs[rows]).all(axis=0))
        if len(years) > 1:
            loadings, scales, index = np.linalg.svd(centred[rows][:, years], full_matrices=False)
            drift[rows] = loadings[:, 0] * scales[0] * (index[0, -1] - index[0, 0]) / np.ptp(years)
    return drift
