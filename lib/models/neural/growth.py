"""The growth representation: networks that map log growth to quantiles at all leads at once."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view

from ...data.panel import Panel
from ...data.transforms import Scaler, compute_row_median
from ..forecast import MEDIAN_INDEX, Forecast
from ..interface import FitError
from .architectures import GrowthHead, Network
from .features import SLOPE_FEATURES, SUMMARY_FEATURES, build_growth_windows
from .simulator import simulate_windows
from .windows import MAX_LEAD, ScaledSeries, TrainingSet, Windows

# The simulated windows' total sampling weight, in real windows; at least a quarter of their count.
SIMULATED_WINDOW_WEIGHT = 700
MIN_SPIKE_LIMIT = 0.15  # in logs; raised to 5 times the median absolute yearly growth
MAX_WINDOWS = 12_000  # larger panels are subsampled; training draws about this many windows
DAMPING_FACTOR = 0.92  # of yearly growth, per year beyond MAX_LEAD


@dataclass(frozen=True)
class GrowthRepresentation:
    mixes_summary: bool  # whether the head, not the encoder, takes the summary features
    inputs: ClassVar[tuple[str, ...]] = (*SUMMARY_FEATURES, *SLOPE_FEATURES)
    anneals_learning_rate: ClassVar[bool] = True

    def build_head(self, width: int) -> GrowthHead:
        return GrowthHead(width, self.mixes_summary)

    def scale_series(self, panel: Panel, scaler: Scaler) -> ScaledSeries:
        """Return the log values of `panel`. Series that differ only in location are peers."""
        logs = _clip_spikes(scaler.apply(panel.values))
        return ScaledSeries(logs, panel.observed, panel.get_peer_ids())

    def build_windows(
        self, series: ScaledSeries, row_indices: np.ndarray, end_indices: np.ndarray
    ) -> Windows:
        return build_growth_windows(series, row_indices, end_indices)

    def build_real_windows(
        self, series: ScaledSeries, rng: np.random.Generator, first_end: int = 0
    ) -> Windows:
        """Build the windows that end on an observed year, at column `first_end` or later.

        A window needs four observations and a later target. It never ends on an interpolated year,
        whose value contains the next observation.
        """
        observed_counts = series.observed.cumsum(axis=1)
        has_changed = (
            np.nan_to_num(abs(np.diff(series.values, prepend=np.nan))).cumsum(axis=1) > 1e-4
        )
        usable = (
            series.observed
            & (observed_counts >= 4)
            & (observed_counts < observed_counts[:, -1:])
            & has_changed
        )
        usable[:, :first_end] = False
        row_indices, end_indices = np.nonzero(usable)
        if not len(row_indices):
            raise FitError("no changing values to train on")
        sample = rng.permutation(len(row_indices))[:MAX_WINDOWS]
        return build_growth_windows(series, row_indices[sample], end_indices[sample])

    def build_training_set(self, series: ScaledSeries, rng: np.random.Generator) -> TrainingSet:
        """Combine real windows, those of the time-reversed negated series, and simulated ones."""
        reversed_series = ScaledSeries(
            -series.values[:, ::-1], series.observed[:, ::-1], series.groups
        )
        real, reverse = (
            self.build_real_windows(series, rng),
            self.build_real_windows(reversed_series, rng),
        )
        simulated = _get_simulated_windows()

        windows = Windows.from_parts([real, reverse, simulated])
        sampling_weights = torch.ones(len(windows.history))
        sampling_weights[-len(simulated.history) :] = max(
            SIMULATED_WINDOW_WEIGHT, len(real.history) / 4
        ) / len(simulated.history)
        return TrainingSet(windows, sampling_weights, len(real.history))

    def predict_quantiles(
        self, network: Network, history: Panel, scaler: Scaler, lead_count: int
    ) -> Forecast:
        series, row_indices = self.scale_series(history, scaler), np.arange(len(history))
        windows = build_growth_windows(series, row_indices, history.last_value_indices)
        growth = (network(windows) * windows.unit[..., None]).numpy().astype(float)
        last = series.values[row_indices, history.last_value_indices, None, None]
        return Forecast.from_quantiles(
            scaler.invert(last + _extrapolate_growth(growth, lead_count))
        )

    def decode_history(self, history: torch.Tensor, windows: Windows) -> torch.Tensor:
        """Convert network inputs [window, year] back to yearly log growth."""
        return history.sinh() * windows.unit / 2

    def integrate_history(self, yearly: np.ndarray) -> np.ndarray:
        """Convert yearly log growth [series, year] to log levels, up to a constant."""
        return np.nan_to_num(yearly).cumsum(axis=1)


def _extrapolate_growth(growth: np.ndarray, lead_count: int) -> np.ndarray:
    """Extend cumulative `growth` [series, MAX_LEAD, quantile] to `lead_count` leads.

    The median's slope is damped, and the intervals widen as the lead to the power 0.8.
    """
    extra_leads = np.arange(1, lead_count - MAX_LEAD + 1)[:, None]
    last, median = growth[:, -1:], growth[..., [MEDIAN_INDEX]]
    trend = (median[:, -1:] - median[:, -4:-3]) / 3
    path = median[:, -1:] + trend * np.cumsum(DAMPING_FACTOR**extra_leads, axis=0)
    spread = (last - median[:, -1:]) * (1 + extra_leads / MAX_LEAD) ** 0.8
    return np.concatenate([growth, path + spread], axis=1)[:, :lead_count]


def _clip_spikes(logs: np.ndarray) -> np.ndarray:
    """Clip `logs` [series, year] to a band around their five-year running median.

    This shrinks transient shocks of one or two years, which would dominate the growth features. A
    trend, a level shift and the last value are unchanged.
    """
    filled = pd.DataFrame(logs.T).ffill().bfill().to_numpy().T
    neighborhoods = sliding_window_view(np.pad(filled, ((0, 0), (2, 2)), mode="edge"), 5, axis=1)
    median = np.sort(neighborhoods)[..., 2]
    limit = np.maximum(MIN_SPIKE_LIMIT, 5 * np.nan_to_num(compute_row_median(abs(np.diff(logs)))))[
        :, None
    ]
    return np.clip(logs, median - limit, median + limit)


@cache
def _get_simulated_windows() -> Windows:
    return simulate_windows(4000, np.random.default_rng(1))
