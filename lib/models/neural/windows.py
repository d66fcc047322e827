"""Sliding windows over series: the inputs and targets of a network."""

from typing import NamedTuple, Self

import numpy as np
import torch

WINDOW_YEARS = 24  # years of log growth in a window
MAX_LEAD = 15  # years that a network on growth forecasts in one pass


class Windows(NamedTuple):
    """A batch of windows, one per row. Growth is divided by the window's `unit`."""

    history: torch.Tensor  # [window, year]: levels, or arcsinh of growth; 0 in padding
    observed_mask: torch.Tensor  # [window, year]: 0 where `history` is padded or imputed
    target: torch.Tensor  # [window, lead]: the next level, or cumulative growth; NaN if unknown
    weight: torch.Tensor  # [window, 1]: converts an error in `target` to a scaled error
    summary: torch.Tensor  # [window, SUMMARY_FEATURES]: mean growth, roughness, peer statistics
    slopes: torch.Tensor  # [window, SLOPE_FEATURES]: slope estimates that the head combines
    spread: torch.Tensor  # [window, 1]: mean absolute deviation of growth
    unit: torch.Tensor  # [window, 1]: typical absolute log growth

    @classmethod
    def from_arrays(cls, **arrays: np.ndarray) -> Self:
        return cls(**{name: torch.from_numpy(a.astype(np.float32)) for name, a in arrays.items()})

    @classmethod
    def from_parts(cls, parts: list[Self]) -> Self:
        return cls(*(torch.cat(fields) for fields in zip(*parts, strict=True)))

    def take_rows(self, row_indices: torch.Tensor) -> Self:
        return type(self)(*(field[row_indices] for field in self))


class ScaledSeries(NamedTuple):
    """Scaled `values` and their `observed` mask, both [series, year]."""

    values: np.ndarray
    observed: np.ndarray
    groups: np.ndarray  # [series]: group index; series with the same index are peers


class TrainingSet(NamedTuple):
    """The training windows of a network and their sampling weights."""

    windows: Windows
    sampling_weights: torch.Tensor | None = None  # [window]; None samples uniformly
    real_count: int = 0  # the number of windows that are neither reversed nor simulated


def slice_windows(
    values: np.ndarray, row_indices: np.ndarray, end_indices: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """Return `values[row, end + start : end + stop]` for each (row, end) pair.

    The result is [window, stop - start], with NaN for years outside `values` [series, year].
    """
    padded = np.pad(
        values.astype(float), ((0, 0), (WINDOW_YEARS, MAX_LEAD)), constant_values=np.nan
    )
    return padded[
        row_indices[:, None], end_indices[:, None] + np.arange(start, stop) + WINDOW_YEARS
    ]
