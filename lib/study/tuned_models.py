"""The models of a study after the grid search: the jobs that fit them, and their forecasts."""

from dataclasses import dataclass, replace
from typing import Self

from ...configs.study import ModelName, Settings
from ..data.panel import Panel
from ..forecaster import Forecaster, fit_members
from ..forecasting.calibration import calibrate_intervals
from ..forecasting.folds import Fold, Folds
from ..forecasting.jobs import Job, JobResult, RunJobs, gather_forecasts, plan_jobs, run_job_groups
from ..forecasting.tuning import (
    EnsembleWeights,
    TunedModel,
    fit_ensemble_weights,
    plan_trial_jobs,
    tune_model,
)
from ..models.forecast import Forecast
from ..models.interface import apply_ceilings

type ResultsByModel = dict[ModelName, list[JobResult]]


@dataclass(frozen=True, eq=False)
class TunedModels:
    settings: Settings
    tuned: dict[ModelName, TunedModel]
    ensemble: EnsembleWeights | None  # None if `settings.models` has no ensemble
    last_year: int  # the last year that the grid search saw

    def plan_jobs(
        self, fold: Fold, seed: int, label: str = "", keep_state: bool = True
    ) -> dict[ModelName, list[Job]]:
        """Return each model's jobs on `fold`. The ensemble's members always keep their state."""
        members = self.settings.study_members if self.ensemble else ()
        return {
            model: plan_jobs(
                tuned.specs, fold, seed, label=label, keep_state=keep_state or model in members
            )
            for model, tuned in self.tuned.items()
        }

    def build_forecasts(self, results: ResultsByModel, history: Panel) -> dict[str, Forecast]:
        """Return the calibrated forecast [series, lead] of each listed model in `results`."""
        forecasts: dict[str, Forecast] = {}
        for model in self.settings.models:
            if model != "ensemble" and model in results:
                factors = self.tuned[model].calibration_factors
                forecast = calibrate_intervals(
                    gather_forecasts(results[model])[0], factors, history
                )
                forecasts[model] = apply_ceilings(forecast, history)
        return forecasts

    def build_forecaster(self, results: ResultsByModel) -> Forecaster:
        """Return the published model, with the members in `results`.

        Every score of `ensemble` comes from such a forecaster's whole projection.
        """
        assert self.ensemble
        members = [results[model][0].fitted for model in self.settings.study_members]
        return Forecaster.from_members(members, self.ensemble, self.settings)

    def refit_forecaster(self, history: Panel, run_jobs: RunJobs) -> Forecaster:
        """Return the published model, with its tuned members fitted again to all of `history`."""
        assert self.ensemble
        specs = [self.tuned[model].specs[0] for model in self.settings.study_members]
        members = fit_members(specs, history, self.settings, run_jobs)
        return Forecaster.from_members(members, self.ensemble, self.settings)

    def fix_arima_orders(self, results: ResultsByModel) -> Self:
        """Return a copy whose ARIMA specs have the orders in `results`, which saves the search."""
        if "arima" not in results:
            return self
        arima = self.tuned["arima"]
        specs = [result.fitted.spec for result in results["arima"]]
        specs = [spec if spec.order else arima.specs[0] for spec in specs]
        return replace(self, tuned=self.tuned | {"arima": replace(arima, specs=specs)})


def run_grid_search(folds: Folds, settings: Settings, run_jobs: RunJobs) -> TunedModels:
    """Backtest every candidate of every model inside the training years, and select the best."""
    models = settings.single_models
    job_groups = (plan_trial_jobs(model, folds, settings) for model in models)
    results = run_job_groups(run_jobs, "grid search", job_groups)
    tuned = {
        model: tune_model(model, trials, folds, settings)
        for model, trials in zip(models, results, strict=True)
    }
    ensemble = None
    if "ensemble" in settings.models:
        ensemble = fit_ensemble_weights({m: tuned[m] for m in settings.study_members}, folds)
    return TunedModels(settings, tuned, ensemble, folds.final.training.last_year)
