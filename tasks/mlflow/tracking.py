"""MLflow runs, always addressed by ID: MLflow's "active run" is invisible to other threads."""

import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
lazy from prefect.runtime import flow_run  # loading a registered model does not need Prefect

from ...lib.errors import RunError
from ...lib.runtime.fingerprints import compute_code_version
from ...lib.runtime.output_directory import Files, write_files
from ...lib.runtime.processes import OWNER_LABEL, get_process_identifier, is_terminated
from ...lib.runtime.redaction import redact_secrets
from ...lib.runtime.workspace import Workspace
from . import store, ui_urls

DEFAULT_UI_URL = "http://127.0.0.1:5000"
MAX_ERROR_LENGTH = 2000
log = logging.getLogger("burdencast")
type Values = Mapping[str, Any] | None


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    experiment_id: str
    id: str

    @property
    def url(self) -> str:
        return build_ui_url(ui_urls.build_run_path(self.experiment_id, self.id))

    @property
    def ui_instructions(self) -> str:
        """The URL, preceded by how to start the UI if it is not running."""
        return self.url if _find_ui_url() else f"run `burdencast serve`, then open {self.url}"

    @property
    def report_link(self) -> str:
        """A Markdown link to report.html, for use inside the MLflow UI."""
        return f"[Report]({ui_urls.build_report_path(self.experiment_id, self.id)})"

    @property
    def study_links(self) -> str:
        """`report_link`, and a link to a study's models with their scores."""
        ranking_path = ui_urls.build_ranking_path(self.experiment_id, self.id)
        return f"{self.report_link} · [Models by rank]({ranking_path}) ·"

    def log_batch(self, params: Values = None, metrics: Values = None, tags: Values = None) -> None:
        """Log in one request. URLs lose their credentials, and a metric of None is omitted."""
        self.client.log_batch(
            self.id,
            metrics=[_make_metric(k, v) for k, v in (metrics or {}).items() if v is not None],
            params=[Param(*item) for item in redact_values(params).items()],
            tags=[RunTag(*item) for item in redact_values(tags).items()],
        )

    def log_curves(self, curves: Mapping[str, Mapping[int, float]]) -> None:
        """Log each metric name's values by step."""
        points = [
            _make_metric(name, value, int(step))
            for name, curve in curves.items()
            for step, value in curve.items()
        ]
        self.client.log_batch(self.id, metrics=points)

    def log_files(self, files: Files) -> None:
        """Log `files` as artifacts. The output directory may also hold the user's own files."""
        with tempfile.TemporaryDirectory() as directory:
            write_files(Path(directory), files)
            self.client.log_artifacts(self.id, directory)

    def set_description(self, markdown: str) -> None:
        self.client.set_tag(self.id, ui_urls.DESCRIPTION_TAG, redact_secrets(markdown))

    def create_child(
        self, name: str, params: Values = None, metrics: Values = None, tags: Values = None
    ) -> Run:
        """Create a finished run under this one. It still accepts curves and children."""
        tags = {**(tags or {}), "mlflow.parentRunId": self.id}
        with _open_run(self.client, self.experiment_id, name, tags) as child:
            child.log_batch(params, metrics)
        return child


@contextmanager
def track_run(experiment: str, name: str, tags: Values = None) -> Iterator[Run]:
    """Open a run that ends FINISHED, FAILED on an error, or KILLED if interrupted.

    It belongs to `experiment`, unless MLFLOW_EXPERIMENT_NAME names another.
    """
    store.get_model_name()  # validates the name before the work that ends in registration
    client = store.get_mlflow_client()
    with store.explain_server_errors():
        experiment_id = _ensure_experiment(client, experiment)
        _close_abandoned_runs(client, experiment_id)
        origin = {"code_version": compute_code_version(), "prefect_flow_run": flow_run.id or "none"}
        with _open_run(client, experiment_id, name, {**origin, **(tags or {})}) as run:
            yield run


def get_studies_path() -> str:
    """Return the URL path of the view Studies, creating its experiment if necessary."""
    experiment_id = _ensure_experiment(store.get_mlflow_client(), ui_urls.STUDY_EXPERIMENT)
    return ui_urls.build_studies_path(experiment_id)


def build_ui_url(path: str) -> str:
    """Return the URL of `path` in the MLflow UI, which `burdencast serve` starts for a database."""
    return f"{_find_ui_url() or DEFAULT_UI_URL}/{path}"


def redact_values(values: Values) -> dict[str, str]:
    return {key: redact_secrets(str(value)) for key, value in (values or {}).items()}


def _find_ui_url() -> str | None:
    if store.is_remote():
        return redact_secrets(store.get_tracking_uri()).rstrip("/")
    return Workspace.open().read_server_urls().get("mlflow")


def _ensure_experiment(client: MlflowClient, default_name: str) -> str:
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or default_name
    with Workspace.open().acquire_lock("mlflow"):
        experiment = client.get_experiment_by_name(name) or client.get_experiment(
            client.create_experiment(name, store.get_artifact_root())
        )
    if experiment.lifecycle_stage == "deleted":
        raise RunError(
            f"The MLflow experiment {name!r} was deleted, and its name cannot be reused. Restore "
            f"it (`mlflow experiments restore -x {experiment.experiment_id}`), purge it "
            "(`burdencast gc`), or set MLFLOW_EXPERIMENT_NAME to another."
        )
    for key, value in ui_urls.build_experiment_tags(default_name, experiment).items():
        client.set_experiment_tag(experiment.experiment_id, key, value)
    return experiment.experiment_id


@contextmanager
def _open_run(
    client: MlflowClient, experiment_id: str, name: str, tags: dict[str, Any]
) -> Iterator[Run]:
    tags = redact_values(tags) | {OWNER_LABEL: get_process_identifier()}
    run_id = client.create_run(experiment_id, run_name=redact_secrets(name), tags=tags).info.run_id
    try:
        with store.explain_server_errors():
            yield Run(client, experiment_id, run_id)
    except store.ServerUnavailableError:
        raise  # closing the run would time out again; the next run closes it
    except BaseException as error:
        with suppress(Exception):  # the store may be what failed
            client.set_terminated(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
            client.set_tag(run_id, "error", redact_secrets(str(error))[:MAX_ERROR_LENGTH])
        raise
    client.set_terminated(run_id)


def _close_abandoned_runs(client: MlflowClient, experiment_id: str) -> None:
    for run in client.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
        if is_terminated(run.data.tags.get(OWNER_LABEL, ""), run.info.start_time / 1000):
            client.set_terminated(run.info.run_id, "KILLED")
            log.info("Closed the MLflow run %r, whose process had ended.", run.info.run_name)


def _make_metric(key: str, value: float, step: int = 0) -> Metric:
    return Metric(key, float(value), int(time.time() * 1000), step)
