"""Prefect's `flow` and `task` as this project uses them.

An error or an interruption becomes a state with a redacted message, and then reaches the caller
as it was raised. A function may return a state, such as `Completed(name="Skipped", data=value)`:
Prefect records that state, and the caller gets `value`.
"""

import logging
import os
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from functools import partial, wraps
from pathlib import Path
from typing import Any, cast, overload

import httpx
from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.exceptions import Pause, TerminationSignal
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Failed, State
from prefect.task_runners import ThreadPoolTaskRunner
from prefect.transactions import CommitMode, Transaction, get_transaction
from prefect.utilities import annotations
from prefect.utilities.collections import visit_collection

from ..configs.loading import SettingsGroup
from ..lib.errors import InputError
from ..lib.runtime.redaction import describe_error, redact_secrets
from . import prefect_reporting, run_recovery
from .prefect_connection import connect_prefect, explain_prefect_error

STAGE_THREAD_COUNT = 4  # for concurrent stages; fits have their own threads

log = logging.getLogger("burdencast")
# What the flow's function returned or raised, for a caller in the same process.
_outcomes: ContextVar[list[Any]] = ContextVar("outcomes")


class RunInterrupted(BaseException):
    """Ctrl-C inside a flow. A KeyboardInterrupt in a state would end Prefect's event loop."""


class PipelineFlow[**P, R](Flow[P, R]):
    creates_workspace = True  # if False, a temporary server needs an existing workspace

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters to record, without the credentials in URLs."""
        return visit_collection(
            super().serialize_parameters(parameters),
            lambda value: redact_secrets(value) if isinstance(value, str) else value,
            return_data=True,
        )

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Strip whitespace from the form's fields, and give an emptied field its default."""
        stripped = {name: _strip_whitespace(value) for name, value in parameters.items()}
        return super().validate_parameters({k: v for k, v in stripped.items() if v != ""})

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run the flow. Its result is returned even if Prefect fails to record the final state."""
        return_state = keywords.pop("return_state", False)
        outcomes: list[Any] = []
        is_subflow = FlowRunContext.get() is not None  # recorded by its parent's server
        connection = nullcontext() if is_subflow else connect_prefect(self.creates_workspace)
        with connection, _outcomes.set(outcomes):
            try:
                state = super().__call__(*arguments, return_state=True, **keywords)
                if return_state or not outcomes:
                    return state if return_state else state.result()
            except httpx.HTTPError as error:
                if return_state or not outcomes:
                    raise explain_prefect_error(error) from error
                log.warning("The Prefect server did not record this run's final state.")
        if isinstance(outcome := outcomes[-1], BaseException):
            raise KeyboardInterrupt if isinstance(outcome, RunInterrupted) else outcome
        return outcome


class StageTask[**P, R](Task[P, R]):
    """A task whose positional arguments are its edges in the graph, and are passed unvisited."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = super().__call__(*map(_annotate_argument, arguments), **keywords)
        return result.result() if isinstance(result, State) else result

    def submit(self, *arguments: Any, **keywords: Any) -> Any:
        return super().submit(*map(_annotate_argument, arguments), **keywords)


def flow[**P, R](function: Callable[P, R]) -> PipelineFlow[P, R]:
    @wraps(function)
    def run_flow(*arguments: P.args, **keywords: P.kwargs) -> Any:
        outcome: Any
        try:
            run_recovery.exit_with_serve()
            run = prefect_reporting.get_flow_run()
            prefect_reporting.try_request(run_recovery.claim_flow_run, run)
            _check_worker_paths()
            outcome = function(*arguments, **keywords)
        except KeyboardInterrupt, RunInterrupted:
            outcome = Cancelled(message="Stopped with Ctrl-C.", data=RunInterrupted())
        except Exception as error:
            outcome = _report_failure(error)
        _record_outcome(outcome)
        return outcome

    return PipelineFlow(
        run_flow,
        task_runner=ThreadPoolTaskRunner(max_workers=STAGE_THREAD_COUNT),
        persist_result=False,
        result_serializer="json",  # Prefect stores a run's error regardless; never as a pickle
    )


@overload
def task[**P, R](function: Callable[P, R], name: str, **options: Any) -> Task[P, R]: ...
@overload
def task[**P, R](*, name: str, **options: Any) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Any = None, name: str = "", **options: Any) -> Any:
    """Make an uncached task called `name`. `options` go to Prefect's `Task`."""
    if function is None:
        return partial(task, name=name, **options)

    @wraps(function)
    def run_task(*arguments: Any, **keywords: Any) -> Any:
        run_recovery.record_task_start()
        # By default, the tasks that this one starts would be cached only when it ends, and all be
        # marked RolledBack if one fails. Committed eagerly and detached, each keeps its own state.
        transaction = get_transaction() or Transaction()
        transaction.commit_mode = CommitMode.EAGER
        try:
            return function(*arguments, **keywords)
        except KeyboardInterrupt, RunInterrupted:
            state: State = Cancelled(message="The run was stopped.", data=RunInterrupted())
        except (TerminationSignal, Pause) as signal:
            state = Cancelled(message="The run was stopped or paused.", data=signal)
        except Exception as error:
            state = _report_failure(error)
        finally:
            transaction.children.clear()
        transaction.write_on_commit = False  # or the error would be cached as the result
        return state

    defaults: dict = {"task_run_name": name, "cache_policy": NO_CACHE, "persist_result": False}
    return StageTask(run_task, name=name, **defaults | options)


def quote[R](value: R) -> R:
    """Pass `value` to a task without an edge from the task that returned it."""
    return cast(R, annotations.quote(value))


def _record_outcome(outcome: Any) -> None:
    """Not inline: `Flow.serve` pickles a flow's closure, and a ContextVar cannot be pickled."""
    _outcomes.get([]).append(outcome.data if isinstance(outcome, State) else outcome)


def _report_failure(error: Exception) -> State:
    prefect_reporting.log_failure(error)
    return Failed(message=prefect_reporting.format_message(describe_error(error)), data=error)


def _annotate_argument(argument: Any) -> Any:
    """Keep Prefect from searching `argument` for futures, which takes seconds in a large panel."""
    if isinstance(argument, SettingsGroup):  # results contain the settings, but do not produce them
        return quote(argument)
    is_annotated = isinstance(argument, annotations.BaseAnnotation)
    return argument if is_annotated else annotations.opaque(argument)


def _strip_whitespace(value: Any) -> Any:
    if isinstance(value, list):
        return [item for item in map(_strip_whitespace, value) if item != ""]
    return value.strip() if isinstance(value, str) else value


def _check_worker_paths() -> None:
    """Require absolute paths under a Prefect worker, which deletes a run's working directory."""
    if not deployment.id or run_recovery.SERVE_PROCESS_VARIABLE in os.environ:
        return
    if not Path(os.environ.get("BURDENCAST_HOME", "")).expanduser().is_absolute():
        raise InputError(
            "The results would be lost with the worker's temporary directory. Set BURDENCAST_HOME "
            "to an absolute path, in the worker's environment or the deployment's job variables."
        )
    if not Path(flow_run.parameters.get("out") or "/").is_absolute():
        raise InputError(
            "--out would be lost with the worker's temporary directory. Give an absolute path, or "
            "leave it empty for a new directory in the workspace."
        )
