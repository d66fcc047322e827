"""A Dask cluster for the fits: a local one, or the one at a scheduler's address."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any

lazy from dask import config as dask_config
lazy from distributed import Client, LocalCluster

from ..lib.errors import RunError
from ..lib.forecasting import jobs
from ..lib.forecasting.chunks import run_remote_chunk
from ..lib.runtime.runners import check_runner

CONNECT_TIMEOUT_SECONDS = 20
WORKER_TIMEOUT_SECONDS = 120
# Dask's HTTP routes have no authentication.
NO_HTTP_ROUTES: dict[str, Any] = {
    f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")
}
LOCAL_CLUSTER_OPTIONS: dict[str, Any] = {
    "threads_per_worker": 1,
    "processes": True,
    "host": "127.0.0.1",
    "security": True,  # TLS, with a certificate that only this process and its workers hold
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}
log = logging.getLogger("burdencast")


class ClusterError(RunError):
    def __init__(self, runner: str, cause: str) -> None:
        super().__init__(
            f"Cannot use the Dask cluster {runner!r}: {cause}. Start it, or use --runner local."
        )


class Cluster:
    def __init__(self, client: Client, runner: str) -> None:
        self._client, self._runner = client, runner
        self._failure_cause = ""  # once set, later batches fail without waiting again
        self._wait_for_worker()
        thread_counts: dict[str, int] = client.nthreads()
        self.thread_count = sum(thread_counts.values())
        log.info("Fitting on %d Dask workers", len(thread_counts))

    def compute_batch(self, batch: list[jobs.Job]) -> bytes:
        """Run `batch` on a worker. Dask reruns it if that worker dies, but has no timeout."""
        if self._failure_cause:
            raise ClusterError(self._runner, self._failure_cause)
        key = jobs.compute_cache_key(batch)
        try:
            future = self._client.submit(run_remote_chunk, batch, key, pure=False)
            while not future.done():
                try:
                    future.exception(timeout=CONNECT_TIMEOUT_SECONDS)
                except TimeoutError:
                    self._wait_for_worker()
            if (fit_error := future.exception()) is None:
                return future.result()
        except CancelledError, OSError:
            self._failure_cause = "the connection to its scheduler was lost"
            raise ClusterError(self._runner, self._failure_cause) from None
        raise fit_error

    def _wait_for_worker(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            self._failure_cause = f"it has had no worker for {WORKER_TIMEOUT_SECONDS} seconds"
            raise ClusterError(self._runner, self._failure_cause) from None


@contextmanager
def connect_cluster(runner: str, worker_count: int) -> Iterator[Cluster]:
    """Connect to the scheduler at `runner`, or for "dask" to `worker_count` new local workers."""
    check_runner(runner)
    with dask_config.set(NO_HTTP_ROUTES), ExitStack() as stack:
        target: Any = runner
        if runner == "dask":
            local_cluster = LocalCluster(n_workers=worker_count, **LOCAL_CLUSTER_OPTIONS)
            target = stack.enter_context(local_cluster)
        try:
            client = Client(target, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except OSError:
            raise ClusterError(runner, "its scheduler does not answer") from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        yield Cluster(stack.enter_context(client), runner)
