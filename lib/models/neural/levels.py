"""The level representation of the burden paper: min-max scaled levels, one step ahead."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from ...data.panel import Panel
from ...data.transforms import Scaler
from ..baselines import add_prediction_intervals
from ..forecast import Forecast
from ..interface import FitError
from .architectures import LevelHead, Network
from .windows import ScaledSeries, TrainingSet, Windows, slice_windows


@dataclass(frozen=True)
class LevelRepresentation:
    length: int  # years in a window
    inputs: ClassVar[tuple[str, ...]] = ()
    anneals_learning_rate: ClassVar[bool] = False

    def build_head(self, width: int) -> LevelHead:
        return LevelHead(width)

    def scale_series(self, panel: Panel, scaler: Scaler) -> ScaledSeries:
        return ScaledSeries(scaler.apply(panel.values), panel.observed, np.arange(len(panel)))

    def build_windows(
        self, series: ScaledSeries, row_indices: np.ndarray, end_indices: np.ndarray
    ) -> Windows:
        """Build one window per (row, end) pair, left-padded with the series' first value."""
        history = slice_windows(series.values, row_indices, end_indices, 1 - self.length, 1)
        first = np.take_along_axis(history, np.isfinite(history).argmax(axis=1)[:, None], axis=1)
        empty, ones = np.empty((len(row_indices), 0)), np.ones((len(row_indices), 1))
        return Windows.from_arrays(
            history=np.where(np.isnan(history), first, history),
            observed_mask=slice_windows(
                series.observed, row_indices, end_indices, 1 - self.length, 1
            )
            == 1,
            target=slice_windows(series.values, row_indices, end_indices, 1, 2),
            weight=ones,
            summary=empty,
            slopes=empty,
            spread=ones,
            unit=ones,
        )

    def build_real_windows(
        self, series: ScaledSeries, rng: np.random.Generator, first_end: int = 1
    ) -> Windows:
        """Build a window for each year from column `first_end` that has a next value."""
        known = np.isfinite(series.values)
        row_indices, end_indices = np.nonzero(known[:, :-1] & known[:, 1:])
        is_selected = end_indices >= first_end
        if not is_selected.any():
            raise FitError("no years to train on")
        return self.build_windows(series, row_indices[is_selected], end_indices[is_selected])

    def build_training_set(self, series: ScaledSeries, rng: np.random.Generator) -> TrainingSet:
        return TrainingSet(self.build_real_windows(series, rng))

    def predict_quantiles(
        self, network: Network, panel: Panel, scaler: Scaler, lead_count: int
    ) -> Forecast:
        """Forecast recursively: each prediction is appended to the window of the next."""
        windows = self.build_windows(
            self.scale_series(panel, scaler), np.arange(len(panel)), panel.last_value_indices
        )
        for _ in range(lead_count):
            step = network(windows)
            history = torch.cat([windows.history, step], 1)
            windows = windows._replace(
                history=history, observed_mask=torch.cat([windows.observed_mask, step * 0 + 1], 1)
            )
        return add_prediction_intervals(
            scaler.invert(windows.history[:, self.length :].numpy().astype(float)), panel
        )

    def decode_history(self, history: torch.Tensor, windows: Windows) -> torch.Tensor:
        return history

    def integrate_history(self, yearly: np.ndarray) -> np.ndarray:
        return yearly
