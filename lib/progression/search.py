"""One grid search for the kernel model and its baselines: same folds, scaling, score and budget."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from ...configs.progression import Tuning
from .cohort import Cohort
from .encoding import ColumnEncoder
from .estimator import SmoothKernelRegressor, estimate_center_and_scale
from .kernel import estimate_sigma

BASELINE_MODELS = ("ridge", "svr", "kernel_ridge")
TUNED_MODELS = ("kernel", *BASELINE_MODELS)
PERMUTATION_COUNT = 3


@dataclass(frozen=True)
class PatientSplit:
    train: Cohort  # in random order, so that its first rows are a random sample
    test: Cohort

    def encode_features(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the training features [row, k], and the test features as a block per feature."""
        encoder = ColumnEncoder.fit(self.train.features)
        return encoder.encode_features(self.train.features), encoder.encode_blocks(
            self.test.features
        )


@dataclass(frozen=True)
class GridPoint:
    """A point of a model's grid, in units that do not depend on the row count."""

    model: str
    penalty: float
    width: float | None = None
    alpha: float | None = None
    epsilon: float | None = None

    def build_estimator(self, features: np.ndarray) -> BaseEstimator:
        if self.width is None:
            return Ridge(alpha=self.penalty)
        sigma = self.width * estimate_sigma(features)
        if self.alpha is not None:
            return SmoothKernelRegressor(sigma, self.alpha, self.penalty / (2 * len(features)))
        if self.epsilon is not None:
            return SVR(gamma=0.5 / sigma**2, C=1 / self.penalty, epsilon=self.epsilon)
        return KernelRidge(kernel="rbf", gamma=0.5 / sigma**2, alpha=self.penalty)

    def fit(self, features: np.ndarray, target: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the fitted function. Every model gets the same robust scaling of `target`."""
        center, scale = estimate_center_and_scale(target)
        with config_context(assume_finite=True, skip_parameter_validation=True):
            fitted = self.build_estimator(features).fit(features, (target - center) / scale)
        return lambda rows: center + scale * fitted.predict(rows)

    def predict(self, split: PatientSplit) -> np.ndarray:
        features, blocks = split.encode_features()
        return self.fit(features, split.train.target)(np.hstack(blocks))


def build_grid(model: str, tuning: Tuning) -> list[GridPoint]:
    """Return the candidates of `model`. One with fewer hyperparameters tries more penalties."""
    pairs = list(product(tuning.penalties, tuning.widths))
    if model == "kernel":
        return [GridPoint(model, p, w, alpha=a) for (p, w), a in product(pairs, tuning.alphas)]
    if model == "svr":
        return [GridPoint(model, p, w, epsilon=e) for (p, w), e in product(pairs, tuning.epsilons)]
    widths = tuning.widths if model == "kernel_ridge" else (None,)
    penalty_count = len(pairs) * len(tuning.alphas) // len(widths)
    penalties = np.geomspace(*tuning.least_squares_penalties, penalty_count).tolist()
    return [GridPoint(model, p, w) for p, w in product(penalties, widths)]


def tune_model(model: str, cohort: Cohort, tuning: Tuning) -> GridPoint:
    """Return the grid point of `model` with the lowest cross-validated MAE on `cohort`."""
    candidates = build_grid(model, tuning)
    errors = np.zeros(len(candidates))
    for fold in _make_folds(cohort, tuning):
        features, blocks = fold.encode_features()
        held_out = np.hstack(blocks)
        predictions = [c.fit(features, fold.train.target)(held_out) for c in candidates]
        errors += np.abs(np.array(predictions) - fold.test.target).sum(axis=1)
    return candidates[errors.argmin()]


def compute_importance(
    candidate: GridPoint, cohort: Cohort, tuning: Tuning, seed: int
) -> pd.Series:
    """Return each feature's increase in cross-validated MAE when permuted (Breiman, 2001)."""
    random = np.random.default_rng(seed)
    increases = []
    for fold in _make_folds(cohort, tuning):
        features, blocks = fold.encode_features()
        predict = candidate.fit(features, fold.train.target)
        baseline_mae = np.abs(predict(np.hstack(blocks)) - fold.test.target).mean()
        for _ in range(PERMUTATION_COUNT):
            shuffled = np.array([predict(rows) for rows in _permute_each_block(blocks, random)])
            increases.append(np.abs(shuffled - fold.test.target).mean(axis=1) - baseline_mae)
    return pd.Series(np.mean(increases, axis=0), index=cohort.features.columns)


def _permute_each_block(
    blocks: list[np.ndarray], random: np.random.Generator
) -> Iterator[np.ndarray]:
    for index, block in enumerate(blocks):
        yield np.hstack([*blocks[:index], random.permutation(block), *blocks[index + 1 :]])


def _make_folds(cohort: Cohort, tuning: Tuning) -> list[PatientSplit]:
    sample = cohort.take_rows(slice(tuning.max_rows))
    return [
        PatientSplit(*sample.split_by_patient(fold))
        for fold in np.array_split(sample.unique_patients, tuning.folds)
    ]
