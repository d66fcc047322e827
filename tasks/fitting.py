"""Fits as mapped Prefect tasks, which are cached, and retried if a worker process dies.

The tasks and their cache stay in the flow's process, and only the computation is sent to a worker.
So a worker needs neither the workspace's disk nor a route to the Prefect server.
"""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from prefect.futures import PrefectConcurrentFuture
from prefect.task_runners import ThreadPoolTaskRunner

from ..lib.errors import InputError, RunError
from ..lib.forecasting import jobs
from ..lib.forecasting.chunks import run_chunk
from ..lib.forecasting.jobs import Job, JobResult
from ..lib.runtime import cache
from ..lib.runtime.process_pool import ProcessPool
from ..lib.runtime.progress import report_progress
from ..lib.runtime.redaction import describe_error
from ..lib.runtime.workspace import Workspace
from ..lib.study.batching import batch_jobs, format_batch_names
from .caching import BytesSerializer, create_cached_task
from .dask_cluster import connect_cluster
from .decorators import RunInterrupted, quote
from .prefect_reporting import run_log

log = logging.getLogger("burdencast")
# The threads that run the tasks, and the function that computes a batch's serialized results.
type Backend = tuple[ThreadPoolTaskRunner, Callable[[list[Job]], bytes]]


class FitRunner:
    """Runs the jobs of any stage of a flow, as many at once as there are workers."""

    def __init__(self, stack: ExitStack, runner: str, worker_count: int) -> None:
        self.fit_counts = Counter[str]()  # by the name of the task's final state
        self._is_closed, self._cache = False, cache.Cache(Workspace.open().cache)
        stack.callback(self._cache.evict_entries)
        thread_stack = stack.enter_context(ExitStack())  # exits after the workers have ended
        pool = stack.enter_context(ProcessPool())
        threads: ThreadPoolTaskRunner = ThreadPoolTaskRunner(worker_count)
        thread_stack.enter_context(threads)
        self._isolated: Backend = threads, partial(pool.call_function, run_chunk, isolated=True)
        self._shared: Backend = threads, partial(pool.call_function, run_chunk)
        if runner != "local":
            cluster = stack.enter_context(connect_cluster(runner, worker_count))
            threads = thread_stack.enter_context(ThreadPoolTaskRunner(2 * cluster.thread_count))
            self._shared = threads, cluster.compute_batch
        stack.callback(setattr, self, "_is_closed", True)

    def __call__(self, stage: str, planned: list[Job], isolated: bool = False) -> list[JobResult]:
        """Return the results of `planned`, in order. `isolated` gives each task a new process."""
        if not planned:
            return []
        threads, compute_batch = self._isolated if isolated else self._shared

        def fit_batch(name: str, batch: list[Job]) -> bytes:
            try:
                return compute_batch(batch)
            finally:
                self._raise_if_closed()

        def compute_key(name: str, batch: list[Job]) -> str:
            return self._cache.touch_entry(jobs.compute_cache_key(batch), isolated)

        fit_task = create_cached_task(
            fit_batch, "fit", compute_key, BytesSerializer(), task_run_name="{name}"
        )
        batch_indices = batch_jobs(planned)
        batches = [[planned[index] for index in indices] for indices in batch_indices]
        names = format_batch_names(batches)
        futures: list[Any] = threads.map(fit_task, {"name": names, "batch": quote(batches)})
        self._wait_for_futures(stage, futures)
        contents = _collect_results(stage, names, futures)

        results: dict[int, JobResult] = {}
        counts = Counter[str]()
        for indices, content, future in zip(batch_indices, contents, futures, strict=True):
            results.update(zip(indices, jobs.deserialize_results(content), strict=True))
            counts[future.state.name] += len(indices)
        self.fit_counts += counts
        run_log.info("%s: %s", stage, _format_counts(counts))
        return [results[index] for index in range(len(planned))]

    def _wait_for_futures(self, stage: str, futures: list[PrefectConcurrentFuture]) -> None:
        pending = {future.wrapped_future for future in futures}
        with report_progress(stage, len(futures)) as set_completed:
            while pending := wait(pending, timeout=0.25).not_done:
                self._raise_if_closed()
                set_completed(len(futures) - len(pending))

    def _raise_if_closed(self) -> None:
        """Propagate Ctrl-C or a cancellation, which only the main thread receives, to the rest."""
        if self._is_closed:
            raise RunInterrupted


@contextmanager
def open_fit_runner(runner: str = "local", workers: int | None = None) -> Iterator[FitRunner]:
    """Use inside a flow. `runner` is "local", "dask" or a Dask scheduler's address."""
    with ExitStack() as stack:
        run_jobs = FitRunner(stack, runner, workers or os.process_cpu_count() or 1)
        yield run_jobs
    log.info("Fits: %s", _format_counts(run_jobs.fit_counts))


def _format_counts(counts: Counter[str]) -> str:
    return f"{counts.total() - counts['Cached']:,} computed, {counts['Cached']:,} cached"


def _collect_results(
    stage: str, names: list[str], futures: list[PrefectConcurrentFuture]
) -> list[Any]:
    """Return the results of finished `futures`, or raise an error that names the first failure."""
    outcomes = [future.result(raise_on_failure=False) for future in futures]
    failures = [
        pair for pair in zip(names, outcomes, strict=True) if not isinstance(pair[1], bytes)
    ]
    if not failures:
        return outcomes
    name, error = failures[0]
    if isinstance(error, InputError | RunInterrupted):
        raise error
    others = f", as did {len(failures) - 1} more" if len(failures) > 1 else ""
    raise RunError(
        f"The task {name!r} of {stage} failed{others}: {describe_error(error).rstrip('.')}. "
        "Finished fits are cached for the next run."
    ) from error
