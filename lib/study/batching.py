"""Divides work among tasks: by measure and location, in at most MAX_BATCHES batches."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from ...configs.study import BASELINES
from ..data.panel import SeriesKey
from ..forecasting.jobs import Job

MAX_BATCHES = 24


def batch_series(keys: Sequence[SeriesKey]) -> list[np.ndarray]:
    """Return batches of indices into `keys`. A measure and location is never divided."""
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key.measure, key.location].append(index)
    rows = list(groups.values())
    parts = np.array_split(np.arange(len(rows)), min(len(rows), MAX_BATCHES))
    return [np.concatenate([rows[group] for group in part]) for part in parts]


def batch_jobs(jobs: Sequence[Job]) -> list[list[int]]:
    """Return batches of indices into `jobs`, longest first to balance the workers' loads.

    Each pooled network is a batch. Per-series fits follow by model and `batch_series`, and the
    baselines are the last batch.
    """
    batches, baselines, per_series = [], [], defaultdict(list)
    for index, job in enumerate(jobs):
        if job.spec.model in BASELINES:
            baselines.append(index)
        elif job.spec.pooled:
            batches.append([index])
        else:
            per_series[job.spec.model].append(index)
    for indices in per_series.values():
        keys = [jobs[index].fold.training.keys[0] for index in indices]
        batches += [[indices[row] for row in rows] for rows in batch_series(keys)]
    return batches + [baselines] * bool(baselines)


def format_series_name(keys: Sequence[SeriesKey]) -> str:
    """Return "Deaths, Peru", or for several "Deaths, Chad to Deaths, Peru (34 series)"."""
    first, *others = dict.fromkeys(f"{key.measure}, {key.location}" for key in keys)
    count = len(set(keys))
    return first + (f" to {others[-1]}" if others else "") + f" ({count:,} series)" * (count > 1)


def format_batch_names(batches: Sequence[Sequence[Job]]) -> list[str]:
    """Return a task name for each of `batches`: its models and series, numbered if not unique."""
    names = [_format_batch_name(batch) for batch in batches]
    totals, occurrences = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        occurrences[name] += 1
        if totals[name] > 1:
            names[index] = f"{name} ({occurrences[name]} of {totals[name]})"
    return names


def _format_batch_name(batch: Sequence[Job]) -> str:
    label, *others = {job.label for job in batch}
    common_label = [label] if label and not others else []
    models = ", ".join([*dict.fromkeys(job.spec.model for job in batch), *common_label])
    if batch[0].spec.pooled:
        return f"{models}: all series"
    return f"{models}: {format_series_name([job.fold.training.keys[0] for job in batch])}"
