"""Baseline models: naive, drift, last growth rate and damped trend."""

import numpy as np
from scipy.special import stdtrit

from ..data.panel import Panel
from ..data.transforms import Scaler, align_ends, compute_row_mean
from .forecast import QUANTILES, Forecast
from .interface import FittedModel, ModelSpec

# Holt's damped trend on logs, with fixed constants. The trend is a mean of past growth, with
# weights that decay by GROWTH_DECAY_FACTOR per year. DAMPING_FACTOR applies per future year.
GROWTH_DECAY_FACTOR = 0.6
DAMPING_FACTOR = 0.95


def fit(spec: ModelSpec, panel: Panel, scaler: Scaler, seed: int) -> FittedModel:
    return FittedModel(spec, scaler)


def predict(fitted: FittedModel, history: Panel, lead_count: int) -> Forecast:
    values = align_ends(history.values, history.lags)
    lead, last = np.arange(1, lead_count + 1), values[:, -1:]
    model = fitted.spec.model
    if model in ("naive", "drift"):
        slope = np.nan_to_num(compute_row_mean(np.diff(values)))[:, None] * (model == "drift")
        return add_prediction_intervals(last + slope * lead, history)

    scaler = Scaler.fit(history, "log")
    logs = scaler.apply(values)
    decay, damping = (GROWTH_DECAY_FACTOR, DAMPING_FACTOR) if model == "damped" else (0.0, 1.0)
    weights = decay ** np.arange(values.shape[1] - 1)[::-1]
    trend = np.nan_to_num(compute_row_mean(np.diff(logs), weights))[:, None]
    return add_prediction_intervals(
        scaler.invert(logs[:, -1:] + trend * np.cumsum(damping**lead)), history
    )


def add_prediction_intervals(median: np.ndarray, history: Panel) -> Forecast:
    """Return uncalibrated quantiles around the point forecast `median` [series, lead].

    The scale, in logs, is the RMS deviation of the last ten years' growth in `history` from the
    first forecast year's growth. It is multiplied by lead ** 0.8, because trend errors persist.
    """
    scaler = Scaler.fit(history, "log")
    logs = scaler.apply(align_ends(history.values, history.lags))
    floor = 0.01 * np.fmin.reduce(history.values, axis=1)[:, None]
    path = scaler.apply(np.maximum(median, floor))
    deviations = np.diff(logs)[:, -10:] - (path[:, :1] - logs[:, -1:])
    spread = np.sqrt(np.nan_to_num(compute_row_mean(deviations**2)))[:, None]
    t = stdtrit(np.clip(history.value_counts - 2, 1, 9)[:, None, None], QUANTILES)
    widths = (spread * np.arange(1, median.shape[1] + 1) ** 0.8)[..., None] * t
    return Forecast.from_quantiles(
        median[..., None] + scaler.invert(path[..., None] + widths) - scaler.invert(path)[..., None]
    )
