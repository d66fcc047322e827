"""The experiments. Each runs on the same random splits and scores held-out patients only."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from ...configs.progression import Paper, ProgressionSettings
from .cohort import Cohort
from .estimator import SmoothKernelRegressor
from .model import LEVELS, ProgressionModel, fit_calibrated_model
from .patients import BUNDLED_SOURCE
from .search import TUNED_MODELS, PatientSplit, compute_importance, tune_model

PAPER_PAIR = ["bmi", "s3"]
PAPER_TRAINING_ROWS = 360
NEAR_MINIMUM = 0.05  # the relative excess cost of the stricter objective in `time_solvers`
# The paper's sigma is for columns of norm 1 over 442 patients; ours have deviation 1.
PAPER_COLUMN_SCALE = np.sqrt(442)


@dataclass(frozen=True)
class Comparison:
    scores: pd.DataFrame  # a row per split and model, with the chosen settings
    importance: pd.DataFrame  # split x feature, from that split's training rows


@dataclass(frozen=True)
class Reproduction:
    scores: pd.DataFrame  # a row per split, solver and set of features
    costs: dict[str, list[float]]  # solver -> cost by step, on the first split
    actual: np.ndarray  # the first split's held-out targets
    predictions: dict[tuple[str, str], np.ndarray]  # (solver, features) -> predictions of those
    timings: pd.DataFrame  # split, objective, solver, passes, seconds; NaN if it was not reached


@dataclass(frozen=True)
class Experiments:
    cohort: Cohort
    settings: ProgressionSettings
    splits: list[PatientSplit]
    comparison: Comparison
    reproduction: Reproduction
    corruption: pd.DataFrame
    coverage: pd.DataFrame
    model: ProgressionModel

    def get_split_scores(self) -> pd.DataFrame:
        return pd.concat([self.comparison.scores, self.reproduction.scores], ignore_index=True)

    def summarize_scores(self) -> pd.DataFrame:
        """Return each model's mean scores over the splits, and their standard deviations."""
        groups = self.get_split_scores().groupby(["model", "features"], sort=False)
        return groups.agg(
            relative_error=("relative_error", "mean"),
            mae=("mae", "mean"),
            relative_error_sd=("relative_error", "std"),
            mae_sd=("mae", "std"),
            splits=("mae", "size"),
        ).reset_index()

    def summarize_importance(self) -> pd.DataFrame:
        importances = self.comparison.importance
        table = pd.DataFrame({"importance": importances.mean(), "importance_sd": importances.std()})
        return table.sort_values("importance", ascending=False).reset_index(names="feature")

    def summarize_corruption(self) -> pd.DataFrame:
        """Return the mean MAE by corrupted fraction (rows) and model (columns)."""
        return self.corruption.pivot_table("mae", "share", "model")[list(TUNED_MODELS)]

    def summarize_reproduction(self) -> pd.DataFrame:
        """Return the means of `reproduction.scores`, indexed by model and features."""
        scores = self.reproduction.scores.drop(columns="split")
        return scores.groupby(["model", "features"], sort=False).mean()

    def summarize_timings(self) -> pd.DataFrame:
        """Return each solver's median passes and seconds to each objective, over the splits."""
        return (
            self.reproduction.timings.groupby(["objective", "solver"], sort=False)
            .agg(
                splits_reached=("passes", "count"),
                passes=("passes", "median"),
                seconds=("seconds", "median"),
            )
            .reset_index()
        )

    def summarize_coverage(self) -> pd.DataFrame:
        return self.coverage.groupby("level").agg(
            coverage=("coverage", "mean"), coverage_sd=("coverage", "std"), width=("width", "mean")
        )


def make_splits(cohort: Cohort, settings: ProgressionSettings) -> list[PatientSplit]:
    """Return random splits of `cohort` by patient, with at most `max_rows` rows on each side."""
    plan = settings.splits
    repeats = plan.large_cohort_repeats if len(cohort) > plan.large_cohort else plan.repeats
    training_count = min(round(plan.training_share * len(cohort.unique_patients)), plan.max_rows)
    random = np.random.default_rng(settings.seed)
    shuffles = (cohort.shuffle_rows(random) for _ in range(repeats))
    sides = (
        shuffle.split_by_patient(shuffle.unique_patients[training_count:]) for shuffle in shuffles
    )
    rows = slice(plan.max_rows)
    return [PatientSplit(train.take_rows(rows), test.take_rows(rows)) for train, test in sides]


def compute_errors(predicted: np.ndarray, actual: np.ndarray, center: float) -> dict[str, float]:
    """Return the MAE and the paper's relative error |f - y| / |y - center|."""
    target_norm = float(np.linalg.norm(actual - center)) or np.nan
    return {
        "relative_error": float(np.linalg.norm(predicted - actual) / target_norm),
        "mae": float(np.abs(predicted - actual).mean()),
    }


def compare_models(splits: list[PatientSplit], settings: ProgressionSettings) -> Comparison:
    """Tune the kernel model and the baselines on each split's training rows, and score them."""
    rows, importances = [], []
    for split_index, split in enumerate(splits):
        best = {model: tune_model(model, split.train, settings.tuning) for model in TUNED_MODELS}
        for model, candidate in best.items():
            scores = compute_errors(
                candidate.predict(split), split.test.target, split.train.target.mean()
            )
            label = {"split": split_index, "model": model, "features": "all"}
            rows.append(label | scores | asdict(candidate))
        importances.append(
            compute_importance(best["kernel"], split.train, settings.tuning, settings.seed)
        )
    return Comparison(pd.DataFrame(rows), pd.DataFrame(importances))


def reproduce_paper(
    splits: list[PatientSplit], importances: pd.DataFrame, settings: ProgressionSettings
) -> Reproduction:
    """Run each solver on all features, and Adam on pairs of them, with the paper's settings.

    `importances` is `Comparison.importance`.
    """
    names = list(importances.columns)
    top_pairs = [
        sorted(row.nlargest(2).index, key=names.index) for _, row in importances.iterrows()
    ]
    top_label = " or ".join(pair for pair, _ in Counter(map("+".join, top_pairs)).most_common())
    rows, timings, predictions = [], [], {}
    costs: dict[str, list[float]] = {}
    for split_index, (split, top_pair) in enumerate(zip(splits, top_pairs, strict=True)):
        trials = {(solver, "all"): names for solver in ("adam", "sgd", "newton")}
        if split.train.source == BUNDLED_SOURCE and set(PAPER_PAIR) <= set(names):
            trials["adam", "+".join(PAPER_PAIR)] = PAPER_PAIR
        if len(names) > 2:
            trials["adam", top_label] = top_pair
        fits: dict[str, SmoothKernelRegressor] = {}
        for (solver, label), columns in trials.items():
            estimator = _build_paper_estimator(solver, settings.paper, settings.seed)
            predicted, scores = _run_paper_trial(estimator, split, columns)
            rows.append({"split": split_index, "model": solver, "features": label} | scores)
            fits.setdefault(solver, estimator)
            if split_index == 0:
                predictions[solver, label] = predicted
                costs.setdefault(solver, estimator.cost_curve_)
        timings += [{"split": split_index} | row for row in time_solvers(fits)]
    actual = splits[0].test.target
    return Reproduction(pd.DataFrame(rows), costs, actual, predictions, pd.DataFrame(timings))


def time_solvers(fits: dict[str, SmoothKernelRegressor]) -> list[dict[str, object]]:
    """Return the passes and seconds that each of `fits`, by solver, took to reach the same cost."""
    lowest_costs = [min(fit.cost_curve_) for fit in fits.values()]
    objectives = {
        "the lowest cost that all reach": max(lowest_costs),
        f"within {NEAR_MINIMUM:.0%} of the minimum": (1 + NEAR_MINIMUM) * min(lowest_costs),
    }
    rows: list[dict[str, object]] = []
    for (objective, cost), (solver, fit) in product(objectives.items(), fits.items()):
        steps = np.flatnonzero(np.array(fit.cost_curve_) <= cost)
        passes, seconds = (steps[0] + 1, fit.time_curve_[steps[0]]) if steps.size else [np.nan] * 2
        rows.append(
            {"objective": objective, "solver": solver, "passes": passes, "seconds": seconds}
        )
    return rows


def _build_paper_estimator(solver: str, paper: Paper, seed: int) -> SmoothKernelRegressor:
    return SmoothKernelRegressor(
        paper.sigma * PAPER_COLUMN_SCALE,
        paper.alpha,
        paper.regularization,
        solver,
        scale_target=False,
        max_exact_rows=PAPER_TRAINING_ROWS,
        n_components=PAPER_TRAINING_ROWS,
        max_iter=1000 if solver == "newton" else paper.steps,
        random_state=seed,
    )


def _run_paper_trial(
    estimator: SmoothKernelRegressor, split: PatientSplit, columns: list[str]
) -> tuple[np.ndarray, dict[str, float]]:
    train = replace(split.train, features=split.train.features[columns])
    features, blocks = PatientSplit(train, split.test).encode_features()
    center = train.target.mean()
    estimator.fit(features, train.target - center)
    predicted = center + estimator.predict(np.hstack(blocks))
    training = compute_errors(center + estimator.predict(features), train.target, center)
    return predicted, compute_errors(predicted, split.test.target, center) | {
        "training_relative_error": training["relative_error"],
        "cost": estimator.cost_curve_[-1],
    }


def corrupt_targets(cohort: Cohort, fraction: float, size: float, seed: list[int]) -> Cohort:
    """Return `cohort` with a random `fraction` of targets raised by `size` standard deviations."""
    rows = np.random.default_rng(seed).permutation(len(cohort))[: round(fraction * len(cohort))]
    target = cohort.target.copy()
    target[rows] += size * cohort.target.std()
    return replace(cohort, target=target)


def measure_robustness(
    splits: list[PatientSplit], clean_scores: pd.DataFrame, settings: ProgressionSettings
) -> pd.DataFrame:
    """Return the test MAE by fraction of corrupted training targets, which tuning sees too."""
    plan = settings.corruption
    rows = clean_scores[clean_scores["split"] < plan.repeats].assign(share=0.0).to_dict("records")
    for split_index, split in enumerate(splits[: plan.repeats]):
        for fraction in sorted(set(plan.shares)):
            train = corrupt_targets(
                split.train, fraction, plan.size, [settings.seed, split_index, 1]
            )
            for model in TUNED_MODELS:
                predicted = tune_model(model, train, settings.tuning).predict(
                    PatientSplit(train, split.test)
                )
                mae = np.abs(predicted - split.test.target).mean()
                rows.append({"share": fraction, "split": split_index, "model": model, "mae": mae})
    return pd.DataFrame(rows, columns=["share", "split", "model", "mae"])


def measure_coverage(splits: list[PatientSplit], settings: ProgressionSettings) -> pd.DataFrame:
    """Build the registered model's intervals on each split's training rows, and test them."""
    rows = []
    for split_index, split in enumerate(splits):
        model = fit_calibrated_model(split.train, settings.tuning, settings.model.calibration_share)
        absolute_errors = np.abs(model.predict_values(split.test.features) - split.test.target)
        for level in LEVELS:
            radius = model.radii[level]
            coverage = (absolute_errors <= radius).mean()
            rows.append(
                {"level": level, "split": split_index, "coverage": coverage, "width": 2 * radius}
            )
    return pd.DataFrame(rows)
