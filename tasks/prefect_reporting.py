"""A flow run's page in the Prefect UI: its name, its log and its artifacts."""

import logging
import re
import traceback
from collections.abc import Callable
from pathlib import Path

import httpx
import pandas as pd
from coolname.data import config as run_name_grammar
from prefect import get_client
from prefect.artifacts import create_link_artifact, create_markdown_artifact
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run

from ..lib.errors import InputError, RunError
from ..lib.runtime.redaction import describe_error, redact_secrets
from .mlflow.ui_urls import escape_markdown

PARAMETER_BY_OPTION = {"set": "overrides", "column": "columns"}  # where the two names differ
RENAMED_LABEL = "burdencast.renamed"  # on a run whose name came from `set_run_name`

log = logging.getLogger("burdencast")
run_log = logging.getLogger("burdencast.run")  # reaches the run's page, but not the console
_own_run_ids: set[str] = set()
_disconnected_run_ids: set[str] = set()


def get_flow_run() -> FlowRun:
    """Return the current flow run, as it was when this attempt started."""
    context = FlowRunContext.get()
    assert context and context.flow_run, "must be called inside a flow"
    return context.flow_run


def set_run_name(name: str) -> None:
    """Rename the current flow run, unless the user has named it."""
    run = get_flow_run()
    if run.labels.get(RENAMED_LABEL) or _is_generated_name(run.name):
        with get_client(sync_client=True) as client:
            try_request(client.update_flow_run_labels, run.id, {RENAMED_LABEL: True})
            try_request(client.set_flow_run_name, run.id, redact_secrets(name))


def create_artifact(key: str, text: str, table: pd.DataFrame | None = None) -> None:
    """Add an artifact of plain `text`, followed by `table`. `key` is lower case, with dashes."""
    markdown = description = escape_markdown(format_message(text))
    if table is not None:
        header, *rows = (
            f"| {' | '.join(escape_markdown(format_message(str(cell))) for cell in row)} |"
            for row in [table.columns, *table.to_numpy()]
        )
        markdown += "\n\n" + "\n".join([header, "|---" * table.shape[1] + "|", *rows])
    try_request(create_markdown_artifact, markdown, key, description)


def report_results(verdict: str, output_directory: Path, mlflow_url: str) -> None:
    """Add the verdict, the output files and the MLflow URL as artifacts and as a log entry."""
    create_artifact("verdict", verdict)
    directory = output_directory.resolve()
    names = sorted(path.name for path in directory.glob("[!.]*"))
    create_artifact("files", str(directory), pd.DataFrame({"File": names}))
    label = "Open this run in MLflow"
    try_request(create_link_artifact, mlflow_url, label, "mlflow", f"[{label}]({mlflow_url})")
    run_log.info("%s\nFiles: %s\nMLflow: %s", verdict, directory, mlflow_url)


def log_failure(error: Exception) -> None:
    """Log `error` once, on the innermost task that it fails; with a traceback if unexpected."""
    if not vars(error).get("is_logged"):
        vars(error)["is_logged"] = True
        is_expected = isinstance(error, InputError | RunError)
        run_log.error(
            "%s",
            describe_error(error) if is_expected else "".join(traceback.format_exception(error)),
        )


def format_message(text: str) -> str:
    """Redact `text`, and in a deployment's run replace each --option by its form field."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id and context.flow):
        return redact_secrets(text)
    parameters = context.flow.parameters.properties

    def replace_option(option: re.Match[str]) -> str:
        name = PARAMETER_BY_OPTION.get(option[1], option[1].replace("-", "_"))
        return f"`{name}`" if name in parameters else option[0]

    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)", replace_option, redact_secrets(text))


def try_request(request: Callable[..., object], *arguments: object) -> None:
    """Call Prefect's API for bookkeeping that must not fail the run. Its client does the retries.

    After a connection error, the run's later requests are skipped: each would wait as long.
    """
    if flow_run.id in _disconnected_run_ids:
        return
    try:
        request(*arguments)
    except httpx.HTTPError as error:
        if isinstance(error, httpx.TransportError):
            _disconnected_run_ids.add(flow_run.id)
        log.warning(
            "A request to the Prefect server failed (%s). The run continues, but its record "
            "in Prefect is incomplete.",
            redact_secrets(describe_error(error)),
        )


def _is_generated_name(name: str) -> bool:
    """Whether `name` is like Prefect's random "adjective-animal". The run has no flag for that."""
    rules: list = list(run_name_grammar.values())
    vocabulary = {word for rule in rules for word in rule.get("words", ())}
    return name.count("-") == 1 and vocabulary.issuperset(name.split("-"))


class RunLogHandler(APILogHandler):
    """Sends burdencast's log records, redacted, to the current run's page."""

    def filter(self, record: logging.LogRecord) -> bool:
        return FlowRunContext.get() is not None

    def format(self, record: logging.LogRecord) -> str:
        return format_message(super().format(record))


def _is_from_other_flow(record: logging.LogRecord) -> bool:
    """Drop Prefect's own records on our runs: they repeat each state, with errors unredacted."""
    context = FlowRunContext.get()
    if context and context.flow_run and type(context.flow).__module__.startswith(__package__):
        _own_run_ids.add(str(context.flow_run.id))  # its last records follow its context's end
    return getattr(record, "flow_run_id", None) not in _own_run_ids


run_log.propagate = False
log.setLevel(log.level or logging.INFO)
for _logger in (log, run_log):
    _logger.addHandler(RunLogHandler())
for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_is_from_other_flow)
