"""Imputation, scaling and row statistics. Each uses all years given, so cut the panel first."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...configs.study import Imputer, Scaling
from .panel import Panel

# A series whose minimum is at most NEAR_ZERO times its maximum is shifted up by OFFSET
# times its mean before taking logs. Both are relative, so units do not matter.
NEAR_ZERO = 1e-3
OFFSET = 0.05


@dataclass(frozen=True, eq=False)
class Scaler:
    """`(value + shift) / span` for each series, then its logarithm if `log`."""

    log: bool
    shift: np.ndarray
    span: np.ndarray

    @classmethod
    def fit(cls, panel: Panel, scaling: Scaling) -> Self:
        low = np.fmin.reduce(panel.values, axis=1, initial=np.inf)
        high = np.fmax.reduce(panel.values, axis=1, initial=0)
        if scaling == "minmax":
            return cls(False, -low, np.where(high > low, high - low, 1.0))
        span = np.where(high > 0, compute_row_mean(panel.values), 1.0)
        return cls(True, np.where(low <= NEAR_ZERO * high, OFFSET * span, 0.0), span)

    def take(self, indices: np.ndarray) -> Self:
        return replace(self, shift=self.shift[indices], span=self.span[indices])

    def apply(self, values: np.ndarray) -> np.ndarray:
        scaled = ((values.T + self.shift) / self.span).T
        return np.log(scaled) if self.log else scaled

    def invert(self, scaled: np.ndarray) -> np.ndarray:
        unlogged = np.exp(np.minimum(scaled, 50)) if self.log else scaled
        values = unlogged.T * self.span - self.shift
        return np.where(abs(values) < 1e-12 * abs(self.shift), 0, values).T  # remove rounding error


def impute_panel(panel: Panel, imputer: Imputer) -> Panel:
    """Fill gaps with the series' mean, or else by interpolating its logarithm.

    Interpolation fills only between two values: it never invents a series' first or last years.
    The mean also fills the last years, as the burden paper's `SimpleImputer` does.
    """
    gaps = np.isnan(panel.values)
    if not gaps.any():
        return panel
    if imputer == "mean":
        has_started = (~gaps).cumsum(axis=1) > 0
        filled = np.where(has_started, compute_row_mean(panel.values)[:, None], np.nan)
    else:
        scaler = Scaler.fit(panel, "log")
        filled = np.maximum(scaler.invert(interpolate_rows(scaler.apply(panel.values))), 0)
    return replace(panel, values=np.where(gaps, filled, panel.values))


def compute_mase_scale(history: Panel) -> np.ndarray:
    """Return each series' mean absolute annual change, across gaps too; NaN if it is constant."""
    scale = compute_row_mean(abs(np.diff(impute_panel(history, "interpolate").values)))
    return np.where(scale > 1e-12 * compute_row_mean(history.values), scale, np.nan)


def interpolate_rows(values: np.ndarray) -> np.ndarray:
    """Interpolate the NaN of `values` [row, year] linearly. Leading and trailing NaN remain."""
    is_known, year = np.isfinite(values), np.arange(values.shape[1])
    before = np.maximum.accumulate(np.where(is_known, year, 0), axis=1)
    after = np.minimum.accumulate(np.where(is_known, year, year[-1])[:, ::-1], axis=1)[:, ::-1]
    start, end = np.take_along_axis(values, before, 1), np.take_along_axis(values, after, 1)
    return start + (end - start) * (year - before) / np.maximum(after - before, 1)


def fill_gaps_geometrically(values: np.ndarray) -> np.ndarray:
    """Fill the NaN in positive `values` [..., year]: geometrically inside, constant at the ends.

    A row without any value is filled with 1.
    """
    if not np.isnan(values).any():
        return values
    logs = interpolate_rows(np.log(values.reshape(-1, values.shape[-1])))
    is_known = np.isfinite(logs)
    first, last = is_known.argmax(axis=1), logs.shape[1] - 1 - is_known[:, ::-1].argmax(axis=1)
    columns = np.arange(logs.shape[1]).clip(first[:, None], last[:, None])
    return np.exp(np.nan_to_num(np.take_along_axis(logs, columns, axis=1))).reshape(values.shape)


def align_ends(values: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Shift each row right by its lag, so that its last value is in the last column."""
    columns = np.arange(values.shape[1]) - lags[:, None]
    return np.take_along_axis(values, columns, axis=1)


def saturate_values(values: np.ndarray, knee: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Keep `values` up to `knee`, and map the excess smoothly into the range below `ceiling`."""
    headroom = np.maximum(ceiling - knee, 1e-12)
    return np.minimum(values, knee) + headroom * np.tanh(np.maximum(values - knee, 0) / headroom)


def compute_row_mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the weighted mean over the last axis, ignoring NaN; NaN for a row without values."""
    is_known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return (np.where(is_known, values, 0) * weights).sum(-1) / (is_known * weights).sum(-1)


def compute_row_median(values: np.ndarray) -> np.ndarray:
    """Return the median over the last axis, ignoring NaN. `np.nanmedian` is slow on short rows."""
    count = np.isfinite(values).sum(axis=-1, keepdims=True)
    middle = np.concatenate([count - 1, count], axis=-1) // 2
    return np.take_along_axis(np.sort(values), middle, axis=-1).mean(axis=-1)
