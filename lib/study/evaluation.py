"""Scores on the test years, per seed and as means over the seeds."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...configs.study import Settings
from ..data.table import KEYS
from .cases import CaseResult
from .scores import compute_interval_scores, compute_point_scores
from .split import Split

SEED_COLUMNS = ["missing", "seed"]
SPREAD_SCORES = ["mae", "rmse", "mase"]  # which get a standard deviation and a complete-data value


class Evaluation(NamedTuple):
    seed_scores: pd.DataFrame
    predictions: pd.DataFrame

    @classmethod
    def from_batches(cls, batches: Sequence[Self]) -> Self:
        return cls(*(pd.concat(parts, ignore_index=True) for parts in zip(*batches, strict=True)))


def score_cases(
    cases: Sequence[CaseResult], split: Split, indices: np.ndarray, settings: Settings
) -> Evaluation:
    """Score the forecasts of `cases` for the series at `indices` of `split`."""
    split = split.select_series(indices)
    actual, scale, keys = split.actual, split.scale, split.panel.to_key_table()
    scores, predictions = [], []
    for result in cases:
        perturbation, seed = result.case
        for model, all_series in result.forecasts.items():
            forecast = all_series[indices]
            metrics = compute_point_scores(actual, forecast.median, scale)
            if settings.intervals:
                metrics |= compute_interval_scores(actual, forecast, scale)
            scores.append(
                keys.assign(model=model, missing=perturbation.level, seed=seed, **metrics)
            )
            if perturbation == settings.removal:
                bands = forecast.bands if settings.intervals else {"value": forecast.median}
                rows = split.panel.to_long_table(
                    split.test_years, actual=actual, **bands, scale=scale[:, None]
                )
                rows.insert(len(KEYS), "model", model)
                predictions.append(rows.dropna(subset="actual").assign(seed=seed))
    return Evaluation(
        pd.concat(scores, ignore_index=True), pd.concat(predictions, ignore_index=True)
    )


def average_over_seeds(seed_scores: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return `Study.scores`: a row per series and model."""

    def group_scores(missing: float) -> pd.api.typing.DataFrameGroupBy:
        rows = seed_scores[seed_scores["missing"] == missing]
        return rows.drop(columns=SEED_COLUMNS).groupby([*KEYS, "model"], sort=False)

    scored = group_scores(settings.missing)
    parts = [scored.mean()]
    if settings.seeds > 1:
        parts.append(scored[SPREAD_SCORES].std().add_suffix("_sd"))
    if settings.missing:
        parts.append(group_scores(0)[SPREAD_SCORES].mean().add_prefix("complete_"))
    return pd.concat(parts, axis="columns").reset_index()
