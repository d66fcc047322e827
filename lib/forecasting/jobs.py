"""One fit and its forecasts as a pure function of plain data, so that it can run anywhere."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..models import storage
from ..models.forecast import Forecast
from ..models.interface import FittedModel, ModelSpec, fit
from ..runtime.fingerprints import compute_code_version, compute_fingerprint
from ..runtime.memory import PeakMemory
from .folds import Fold
lazy from ..models.neural.network import reconstruct_gaps


@dataclass(frozen=True, eq=False)
class Job:
    spec: ModelSpec
    fold: Fold
    seed: int
    keep_state: bool = False  # return the weights too, which only a stored model needs
    reconstruct: bool = False  # fill the training data's gaps instead of forecasting
    fitted: FittedModel | None = None  # forecast with this model instead of fitting `spec`
    label: str = field(default="", compare=False)  # distinguishes similar jobs in a task's name


@dataclass(frozen=True, eq=False)
class JobResult:
    fitted: FittedModel
    values: np.ndarray  # [quantile, history, series, year], or the reconstruction [series, year]
    train_seconds: float
    predict_seconds: float
    peak_mb: float  # the process's growth during the fit, or the forecast of `Job.fitted`


# Runs named jobs and returns their results in order, in threads or as Prefect tasks.
RunJobs = Callable[[str, list[Job]], list[JobResult]]


def run_job(job: Job) -> JobResult:
    fold = job.fold
    with PeakMemory() as fit_memory:
        started = time.perf_counter()
        fitted = job.fitted or fit(job.spec, fold.training, fold.scaler, job.seed)
        train_seconds = time.perf_counter() - started
    with PeakMemory() as predict_memory:
        started = time.perf_counter()
        if job.reconstruct:
            values = reconstruct_gaps(fitted, fold.training)
        else:
            forecasts = [fitted.predict(history, fold.horizon) for history in fold.histories]
            values = np.stack([forecast.quantiles for forecast in forecasts], axis=1)
        predict_seconds = time.perf_counter() - started
    peak_mb = (predict_memory if job.fitted else fit_memory).megabytes
    fitted = fitted if job.keep_state else replace(fitted, state={})
    return JobResult(fitted, values, train_seconds, predict_seconds, peak_mb)


def plan_jobs(specs: Sequence[ModelSpec], fold: Fold, seed: int, **options: Any) -> list[Job]:
    """Return one job for a pooled model, or else one per series of `fold`.

    `specs` has one spec per series, or a single one for all. `options` are fields of `Job`.
    """
    if specs[0].pooled:
        return [Job(specs[0], fold, seed, **options)]
    indices = range(len(fold.training))
    return [
        Job(specs[index % len(specs)], fold.select_series(index), seed, **options)
        for index in indices
    ]


def gather_forecasts(results: Sequence[JobResult]) -> Forecast:
    """Concatenate the results of `plan_jobs` into one forecast [history, series, year]."""
    return Forecast(*np.concatenate([result.values for result in results], axis=2))


def run_job_groups(
    run_jobs: RunJobs, name: str, groups: Iterable[list[Job]]
) -> list[list[JobResult]]:
    """Run all `groups` of jobs in one call, and return the results in the same grouping."""
    groups = list(groups)
    results = iter(run_jobs(name, [job for group in groups for job in group]))
    return [[next(results) for _ in group] for group in groups]


def compute_cache_key(jobs: Sequence[Job]) -> str:
    """Hash everything that the results of `jobs` depend on: data, settings and code."""
    return compute_fingerprint([compute_code_version(), jobs])


def serialize_results(results: Sequence[JobResult]) -> bytes:
    models = [
        storage.StoredModel(
            result.fitted,
            {
                "values": result.values,
                "cost": np.array([result.train_seconds, result.predict_seconds, result.peak_mb]),
            },
        )
        for result in results
    ]
    return storage.serialize_models(models, {})


def deserialize_results(content: bytes) -> list[JobResult]:
    models, _ = storage.deserialize_models(content)
    return [
        JobResult(fitted, arrays["values"], *arrays["cost"].tolist()) for fitted, arrays in models
    ]
