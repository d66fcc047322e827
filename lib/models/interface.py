"""The interface of every model: `fit` on a panel, then `predict` from any history."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ...configs.loading import SettingsGroup
from ...configs.study import (
    BASELINES,
    GRID_SEARCHED_MODELS,
    Candidate,
    FineTuning,
    ModelName,
    Scaling,
    Settings,
    Training,
)
from ..data.panel import Panel
from ..data.transforms import Scaler, align_ends, saturate_values
from .forecast import QUANTILES, Forecast

# Networks and ARIMA need this many values of a series; with fewer, FALLBACK_MODEL is used.
MIN_TRAINING_YEARS = 8
FALLBACK_MODEL: ModelName = "damped"
# The columns of `FittedModel.losses`, by epoch. The last three are NaN without a VAE.
LOSS_TERMS = ("train_loss", "validation_loss", "reconstruction_loss", "kl_divergence", "kl_weight")


class ModelFamily(NamedTuple):
    module: str  # relative to this package; defines `fit` and `predict`; imported on first use
    description: str
    pooled: bool = True  # one fit forecasts any series; otherwise there is one fit per series


NETWORK_MODULE = "neural.network"
MODELS: dict[ModelName, ModelFamily] = {
    "transformer_vae": ModelFamily(NETWORK_MODULE, "a Transformer with a variational autoencoder"),
    "transformer": ModelFamily(NETWORK_MODULE, "a Transformer"),
    "lstm": ModelFamily(NETWORK_MODULE, "an LSTM"),
    "gru": ModelFamily(NETWORK_MODULE, "a GRU"),
    "pretrained": ModelFamily(NETWORK_MODULE, "a network pretrained on simulated series"),
    "fine_tuned": ModelFamily(NETWORK_MODULE, "the pretrained network fine-tuned on the data"),
    "arima": ModelFamily("arima", "ARIMA", pooled=False),
    "naive": ModelFamily("baselines", "the last value"),
    "drift": ModelFamily("baselines", "linear drift"),
    "last_growth": ModelFamily("baselines", "the last growth rate"),
    "damped": ModelFamily("baselines", "a damped trend"),
}
# These forecast a whole table, where the models above forecast its series one by one.
PROJECTIONS = {
    "ensemble": "the published projection",
    "lee_carter": "the Lee-Carter model of rates by age",
    "constant_rates": "constant rates by age",
}


class ModelSpec(SettingsGroup):
    """A model with all its settings."""

    model: ModelName
    scaling: Scaling = "log"
    pooled: bool = True
    candidate: Candidate | None = None
    training: Training | None = None
    fine_tuning: FineTuning | None = None
    order: tuple[int, int, int] | None = None  # ARIMA's (p, d, q); None selects it in `fit`


class FitError(Exception):
    """The data cannot support the model. `fit` catches this and fits FALLBACK_MODEL instead."""


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A fitted model as plain data. `spec` includes the selected ARIMA order or epoch count."""

    spec: ModelSpec
    scaler: Scaler
    state: dict[str, np.ndarray] = field(default_factory=dict)
    note: str = ""
    losses: np.ndarray = field(default_factory=lambda: np.empty((0, len(LOSS_TERMS))))
    inputs: tuple[str, ...] = ()  # the names of a network's inputs, in the order of its weights

    def predict(self, history: Panel, horizon: int) -> Forecast:
        """Forecast the `horizon` years after `history`, in the data's units, without ceilings.

        The result is [series, horizon]. A series whose last years are missing is forecast from its
        last value, with longer leads. A series with no values gets NaN.
        """
        forecast = Forecast.from_quantiles(np.full((len(history), horizon, len(QUANTILES)), np.nan))
        min_count = 1 if self.spec.model in BASELINES else MIN_TRAINING_YEARS
        fallback = FittedModel(ModelSpec(model=FALLBACK_MODEL), self.scaler)
        counts = history.value_counts
        for model, is_selected in (
            (self, counts >= min_count),
            (fallback, (counts > 0) & (counts < min_count)),
        ):
            if is_selected.any():
                forecast[is_selected] = model._predict_horizon(
                    history.take(np.flatnonzero(is_selected)), horizon
                )
        return forecast.map(lambda values: np.maximum(values, 0))

    def get_scaler(self, history: Panel) -> Scaler:
        """Return the training scaler of a per-series level model, else one fit to `history`."""
        keeps_scaler = self.spec.scaling == "minmax" and not self.spec.pooled
        return self.scaler if keeps_scaler else Scaler.fit(history, self.spec.scaling)

    def _predict_horizon(self, history: Panel, horizon: int) -> Forecast:
        lead_indices = history.lags[:, None] + np.arange(horizon)
        forecast: Forecast = _import_model_module(self.spec.model).predict(
            self, history, int(lead_indices.max()) + 1
        )
        # After three years at 0, only the upper bounds may be positive.
        is_extinct = (align_ends(history.values, history.lags)[:, -3:] == 0).all(axis=1)
        for quantile in (forecast.lower_95, forecast.lower_80, forecast.median):
            quantile[is_extinct] = 0
        return forecast.map(lambda quantile: np.take_along_axis(quantile, lead_indices, axis=1))


def fit(spec: ModelSpec, panel: Panel, scaler: Scaler, seed: int) -> FittedModel:
    """Fit `spec` to an imputed `panel`, which has one series unless `spec.pooled`."""
    if scaler.log != (spec.scaling == "log"):
        scaler = Scaler.fit(panel, spec.scaling)
    try:
        if spec.model not in BASELINES and panel.value_counts.max() < MIN_TRAINING_YEARS:
            raise FitError(f"fewer than {MIN_TRAINING_YEARS} years")
        return _import_model_module(spec.model).fit(spec, panel, scaler, seed)
    except FitError as reason:
        fitted = fit(ModelSpec(model=FALLBACK_MODEL), panel, scaler, seed)
        return replace(fitted, note=f"fell back to {FALLBACK_MODEL}: {reason}")


def list_candidate_specs(model: ModelName, settings: Settings) -> list[ModelSpec]:
    """Return the grid search candidates of `model`: a single spec if it has no grid."""
    pooled = is_pooled(model, settings)
    if model == "fine_tuned":
        return [ModelSpec(model=model, fine_tuning=settings.fine_tuning)]
    if model not in GRID_SEARCHED_MODELS:
        return [
            ModelSpec(model=model, scaling="log" if pooled else settings.scaling, pooled=pooled)
        ]
    spec = ModelSpec(
        model=model, scaling=settings.scaling, pooled=pooled, training=settings.training
    )
    grids = next(grids for name, grids in settings.grids.items() if name == model)
    points = dict.fromkeys(point for grid in grids for point in grid.list_candidates())
    return [spec.model_copy(update={"candidate": point}) for point in points]


def is_pooled(model: ModelName, settings: Settings) -> bool:
    return settings.training.pooled if model in GRID_SEARCHED_MODELS else MODELS[model].pooled


def describe_model(model: str) -> str:
    """Return a noun phrase that describes `model` in a methods paragraph."""
    descriptions: dict[str, str] = {name: family.description for name, family in MODELS.items()}
    return (descriptions | PROJECTIONS)[model]


def apply_ceilings(forecast: Forecast, history: Panel) -> Forecast:
    """Saturate `forecast` below `history.ceilings`, such as 1 for a proportion.

    Saturation starts halfway from a series' highest value to its ceiling. Apply this once, last.
    """
    ceilings = history.ceilings
    rows = np.isfinite(ceilings)
    ceiling = ceilings[rows, None]
    knee = (np.fmax.reduce(history.values[rows], axis=1, initial=0)[:, None] + ceiling) / 2

    def saturate_quantile(quantile: np.ndarray) -> np.ndarray:
        quantile = quantile.copy()
        quantile[rows] = np.minimum(
            saturate_values(quantile[rows], knee, ceiling), ceiling * (1 - 1e-9)
        )
        return quantile

    return forecast.map(saturate_quantile)


def _import_model_module(model: ModelName) -> ModuleType:
    return import_module(f".{MODELS[model].module}", __package__)
