"""Tables of what each model was trained on, how it was selected, and what it cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...configs.study import BASELINES, ModelName, Settings
from ..data.panel import Panel
from ..data.table import KEYS
from ..data.transforms import compute_row_mean
from ..forecasting.folds import Fold
from ..forecasting.jobs import JobResult, RunJobs
from ..models.interface import FALLBACK_MODEL, LOSS_TERMS, MIN_TRAINING_YEARS, is_pooled
from .cases import CaseResult
from .split import Split
from .tuned_models import ResultsByModel, TunedModels

ALL_SERIES = "all"  # in the `series` column, for a pooled fit
UNUSED_HYPERPARAMETERS = {
    "transformer": {"latent"},
    "lstm": {"heads", "latent"},
    "gru": {"heads", "latent"},
}
TRIAL_COLUMNS = ["model", "series", "candidate", "settings", "epochs", "validation_mae", "chosen"]
COST_COLUMNS = ["train_seconds", "predict_seconds", "peak_mb", "train_mb", "predict_mb"]


def count_samples(split: Split, first: CaseResult) -> pd.DataFrame:
    """Return `Study.samples`. Every seed removes as many values as `first` does."""
    training_count = split.training.value_counts
    return split.panel.to_key_table().assign(
        train_values=training_count,
        removed_values=training_count - first.split.training.value_counts,
        test_values=np.isfinite(split.actual).sum(axis=1),
    )


def build_imputation_table(
    split: Split, cases: Sequence[CaseResult], settings: Settings
) -> pd.DataFrame:
    """Return `Study.imputed`: the training years in which the models saw no real value."""
    training, parts = split.training, []
    for result in cases:
        if result.case.perturbation == settings.removal:
            imputed = result.fold.training
            rows = training.to_long_table(
                training.years, actual=training.values, value=imputed.values
            )
            rows = rows[~imputed.observed.ravel()].dropna(subset=["actual", "value"], how="all")
            parts.append(rows.assign(seed=result.case.seed))
    return pd.concat(parts, ignore_index=True)


def build_trial_tables(tuned: TunedModels, training: Panel) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Study.trials` and `Study.losses`."""
    trials, losses = [], []
    for model, tuned_model in tuned.tuned.items():
        for candidate, (spec, results, errors) in enumerate(tuned_model.trials):
            if not (hyperparameters := spec.candidate or spec.fine_tuning):
                continue
            as_json = hyperparameters.model_dump_json(exclude=UNUSED_HYPERPARAMETERS.get(model))
            for index, result in enumerate(results):
                fitted, series = result.fitted, _get_series_name(result, training, index)
                error = float(compute_row_mean(errors) if spec.pooled else errors[index])
                is_chosen = bool(tuned_model.chosen_trial_indices[index] == candidate)
                epochs = fitted.spec.training.epochs if fitted.spec.training else len(fitted.losses)
                trials.append((model, series, candidate, as_json, epochs, error, is_chosen))
                if is_chosen:
                    losses += [(model, series, e, *row) for e, row in enumerate(fitted.losses, 1)]
    return (
        pd.DataFrame(trials, columns=TRIAL_COLUMNS),
        pd.DataFrame(losses, columns=["model", "series", "epoch", *LOSS_TERMS]),
    )


def build_arima_tables(
    results: ResultsByModel, training: Panel
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `Study.adf_tests` and `Study.arima_orders`, without the fits that fell back."""
    tests, orders = [], []
    for key, result in zip(training.keys, results.get("arima", []), strict=False):
        state, order = result.fitted.state, result.fitted.spec.order
        if order:
            tests += [(*key, int(d), *test) for d, *test in state["adf_tests"]]
            for *candidate, aic in state["aics"]:
                orders.append((*key, *map(int, candidate), aic, tuple(candidate) == order))
    return (
        pd.DataFrame(tests, columns=[*KEYS, "d", "statistic", "p_value"]),
        pd.DataFrame(orders, columns=[*KEYS, "p", "d", "q", "aic", "chosen"]),
    )


def build_notes_table(tuned: TunedModels, results: ResultsByModel, training: Panel) -> pd.DataFrame:
    """Return `Study.notes`."""
    rows: list[tuple[str, str, str]] = []
    if tuned.ensemble:
        weights = zip(tuned.settings.study_members, tuned.ensemble.weights, strict=True)
        rows.append(("ensemble", ALL_SERIES, ", ".join(f"{m} {w:.0%}" for m, w in weights)))
    short_indices = np.flatnonzero(training.value_counts < MIN_TRAINING_YEARS)
    fallback_note = f"fell back to {FALLBACK_MODEL}: fewer than {MIN_TRAINING_YEARS} years"
    for model, fits in results.items():
        for index, fit in enumerate(fits):
            if fit.fitted.note:
                rows.append((model, _get_series_name(fit, training, index), fit.fitted.note))
        if is_pooled(model, tuned.settings) and model not in BASELINES:
            rows += [(model, str(training.keys[index]), fallback_note) for index in short_indices]
    return pd.DataFrame(rows, columns=["model", "series", "note"])


def measure_inference_memory(
    results: ResultsByModel, tuned: TunedModels, fold: Fold, run_isolated: RunJobs
) -> dict[ModelName, float]:
    """Return the megabytes that a forecast takes from each model's first fit in `results`.

    `run_isolated` must use fresh processes: after training, the memory is already allocated.
    """
    megabytes = {}
    for model, jobs in tuned.plan_jobs(fold, tuned.settings.seed, "inference", False).items():
        job = replace(jobs[0], fitted=results[model][0].fitted)
        megabytes[model] = run_isolated(f"inference memory of {model}", [job])[0].peak_mb
    return megabytes


def build_efficiency_table(
    results: ResultsByModel, inference_mb: dict[ModelName, float], settings: Settings
) -> pd.DataFrame:
    """Return `Study.efficiency`. The ensemble's costs are those of its members."""
    rows = []
    for name in settings.models:
        models = settings.study_members if name == "ensemble" else [name]
        fits = [fit for model in models for fit in results[model]]
        seconds = sum(f.train_seconds for f in fits), sum(f.predict_seconds for f in fits)
        megabytes = max(fit.peak_mb for fit in fits), max(inference_mb[m] for m in models)
        rows.append((name, *seconds, max(megabytes), *megabytes))
    return pd.DataFrame(rows, columns=["model", *COST_COLUMNS])


def _get_series_name(result: JobResult, training: Panel, index: int) -> str:
    """Return the key of the series at `index` for a per-series fit, and ALL_SERIES otherwise.

    A per-series fit that fell back has a pooled spec, but a scaler of one series.
    """
    fitted = result.fitted
    is_per_series = not fitted.spec.pooled or len(fitted.scaler.span) < len(training)
    return str(training.keys[index]) if is_per_series else ALL_SERIES
