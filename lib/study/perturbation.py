"""Perturbations of the training data: missing values, noise and a trend shift."""

from dataclasses import replace
from zlib import crc32

import numpy as np

from ...configs.study import Perturbation, Settings
from ..data.panel import Panel, SeriesKey
from ..forecasting.folds import MIN_VALUE_COUNT, impute_histories

TREND_SHIFT_YEARS = 3  # a trend shift starts this many years before the origin


def perturb_panel(panel: Panel, origin: int, perturbation: Perturbation, seed: int) -> Panel:
    """Perturb the years up to `origin`. Only a trend shift continues into later years.

    A series' result depends on `seed`, its key and its own values, and on no other series.
    Removal leaves at least MIN_VALUE_COUNT values.
    """
    condition, level = perturbation.condition, perturbation.level
    if not level:
        return panel
    if condition == "trend_shift":
        years_since_shift = np.maximum(panel.years - (origin - TREND_SHIFT_YEARS), 0)
        return replace(panel, values=panel.values * (1 + level) ** years_since_shift)

    values, is_training = panel.values.copy(), panel.years <= origin
    for key, series in zip(panel.keys, values, strict=True):
        rng, indices = _create_rng(key, seed), np.flatnonzero(np.isfinite(series) & is_training)
        count = max(0, min(round(level * len(indices)), len(indices) - MIN_VALUE_COUNT))
        if condition == "noise":
            series[indices] *= rng.lognormal(0, level, len(indices))
        elif condition == "missing_block":
            start = rng.integers(len(indices) - count + 1)
            series[indices[start : start + count]] = np.nan
        else:
            series[rng.permutation(indices)[:count]] = np.nan
    return replace(panel, values=values, observed=np.isfinite(values))


def remove_and_impute(training: Panel, settings: Settings) -> list[Panel]:
    """Remove `settings.missing` of the values, and return the imputed history at each origin."""
    perturbed = perturb_panel(training, training.last_year, settings.removal, settings.seed)
    return impute_histories(perturbed, settings)


def _create_rng(key: SeriesKey, seed: int) -> np.random.Generator:
    """Seed a generator by `key` without its metric.

    A count and its rate are one estimate, so they lose the same years and get the same noise.
    """
    labels = [label for name, label in key._asdict().items() if name != "metric"]
    return np.random.default_rng([seed, crc32("\n".join(labels).encode())])
