"""Keeps Prefect's records correct when a process is killed or a server is about to stop."""

import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.runtime import task_run
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Crashed, State

from ..lib.runtime.processes import OWNER_LABEL, get_process_identifier, is_terminated

SERVE_PROCESS_VARIABLE = "BURDENCAST_SERVED_BY"  # set by `serve` for the runs that it starts
# The ID of the Running state for which OWNER_LABEL was set. A resumed run keeps its `run_count`.
ATTEMPT_LABEL = "burdencast.attempt"
PENDING = {"type": {"any_": ["PENDING"]}}
RUNNING = {"type": {"any_": ["RUNNING"]}}
UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING"]}}
FINISHED = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
KILLED_MESSAGE = "Its process was killed."
NOT_STARTED_MESSAGE = "The run was stopped or paused before this task started."
STATE_TIMEOUT_SECONDS = 25

_task_run_ids_by_server: dict[str | None, set[str]] = defaultdict(set)


def claim_flow_run(run: FlowRun) -> None:
    """Label `run` with this process, and mark the runs of killed processes Crashed.

    Earlier attempts' tasks are closed too. Prefect leaves a task Pending if the run is suspended
    between the task's creation and its start.
    """
    crashed: State = Crashed(message=KILLED_MESSAGE)
    with get_client(sync_client=True) as client:
        labels: dict = {OWNER_LABEL: get_process_identifier(), ATTEMPT_LABEL: _get_attempt_id(run)}
        client.update_flow_run_labels(run.id, labels)
        if OWNER_LABEL in run.labels:
            _close_task_runs(client, run.id, PENDING, Cancelled(message=NOT_STARTED_MESSAGE))
            _close_task_runs(client, run.id, RUNNING, crashed)
        for other in client.read_flow_runs(flow_run_filter=FlowRunFilter(state=RUNNING)):
            if _is_abandoned(other):
                _close_task_runs(client, other.id, UNFINISHED, crashed)
                client.set_flow_run_state(other.id, crashed, force=True)


def exit_with_serve() -> None:
    """End this process when the `serve` that started it ends, even by `kill -9`."""

    def watch_process(owner: str, since: float) -> None:
        while not is_terminated(owner, since):
            time.sleep(1)
        os._exit(1)

    if owner := os.environ.get(SERVE_PROCESS_VARIABLE):
        threading.Thread(target=watch_process, args=(owner, time.time()), daemon=True).start()


def record_task_start() -> None:
    if task_run.id:
        _task_run_ids_by_server[get_current_settings().api.url].add(task_run.id)


def wait_for_task_states(api_url: str, password: str) -> None:
    """Wait until a local server has stored the final state of this process's task runs.

    Task states travel as background events, and a server that stops loses those still queued.
    """
    task_run_ids = list(_task_run_ids_by_server.pop(api_url, ()))
    query = {"task_runs": {"id": {"any_": task_run_ids}, "state": FINISHED}}
    deadline = time.monotonic() + STATE_TIMEOUT_SECONDS
    with suppress(httpx.HTTPError), SyncPrefectClient(api_url, auth_string=password) as client:
        while task_run_ids and time.monotonic() < deadline:
            if client.request("POST", "/task_runs/count", json=query).json() >= len(task_run_ids):
                break
            time.sleep(0.1)


def _get_attempt_id(run: FlowRun) -> str:
    return str(run.state and run.state.id)


def _is_abandoned(run: FlowRun) -> bool:
    """Whether the process of the current attempt is dead. A restarted run has an older label."""
    attempt_id = _get_attempt_id(run)
    if run.state is None or run.labels.get(ATTEMPT_LABEL, attempt_id) != attempt_id:
        return False
    return is_terminated(str(run.labels.get(OWNER_LABEL)), run.state.timestamp.timestamp())


def _close_task_runs(
    client: SyncPrefectClient, flow_run_id: UUID, state_filter: dict, final_state: State
) -> None:
    for task in client.read_task_runs(
        flow_run_filter=FlowRunFilter(id={"any_": [flow_run_id]}),
        task_run_filter=TaskRunFilter(state=state_filter),
    ):
        client.set_task_run_state(task.id, final_state.model_copy(deep=True), force=True)
