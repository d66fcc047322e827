"""MLflow's model registry. Models are stored as code and data, never as pickles."""

import json
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import pyfunc
from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModelOutput, Metric
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature

from ...lib.errors import RunError
from ...lib.runtime.fingerprints import ROOT, compute_code_version, read_package_files
from ...lib.runtime.output_directory import write_files
from ...lib.runtime.redaction import redact_secrets
from ...lib.runtime.workspace import Workspace
from .store import explain_server_errors, get_mlflow_client, get_tracking_uri
from .tracking import Run, redact_values
from .ui_urls import DESCRIPTION_TAG

# What every model imports in order to predict. Never burdencast itself: it is on no package index,
# so that name could install a stranger's package.
COMMON_LIBRARIES = ["mlflow", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml", "scipy"]
BUNDLED_PACKAGES = ("configs/", "lib/")  # stored with a model, so that it runs without burdencast
MAX_DESCRIPTION_LENGTH = 5000  # of a version, in MLflow's database


@dataclass(frozen=True)
class ModelPackage:
    """A model as MLflow stores it."""

    artifacts: Mapping[str, Path]
    signature: ModelSignature
    example: pd.DataFrame  # stored with the model, so it must be synthetic
    libraries: Sequence[str]  # besides COMMON_LIBRARIES

    def save_model(self, directory: Path) -> None:
        files = read_package_files(ROOT)
        code = {name: files[name] for name in files if name.startswith(BUNDLED_PACKAGES)}
        # A package index has 2.13.0, but not the local version 2.13.0+cpu.
        libraries = sorted([*COMMON_LIBRARIES, *self.libraries])
        pins = [f"{name}=={installed_version(name).partition('+')[0]}" for name in libraries]
        import_path = list(sys.path)
        try:
            with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
                write_files(Path(scratch, "burdencast"), code)
                pyfunc.save_model(
                    str(directory),
                    python_model=str(Path(__file__).with_name("pyfunc_model.py")),
                    artifacts={key: str(path) for key, path in self.artifacts.items()},
                    code_paths=[str(Path(scratch, "burdencast"))],
                    signature=self.signature,
                    input_example=self.example,
                    pip_requirements=pins,
                )
        finally:
            sys.path[:] = import_path  # save_model adds the copy of the code


@explain_server_errors()
def register_version(
    run: Run,
    name: str,
    model_description: str,
    package: ModelPackage,
    description: str,
    tags: Mapping[str, Any],
) -> str:
    """Add a version with `description` and `tags` to the model `name`, and return its number.

    The version and its logged model show the metrics and parameters that `run` has so far.
    """
    client, tags = run.client, redact_values(tags) | {"code_version": compute_code_version()}
    model_id = log_model(run, name, package, tags)
    with Workspace.open().acquire_lock("registry"), _export_tracking_uri():
        if not (get_registered_model(name) or client.create_registered_model(name)).description:
            client.update_registered_model(name, model_description)
        version = client.create_model_version(
            name, f"models:/{model_id}", run.id, tags, model_id=model_id
        )
    link = json.dumps([{"name": name, "version": version.version}])
    client.set_logged_model_tags(model_id, {"mlflow.modelVersions": link})
    annotate_version(version, description, {})
    return str(version.version)


def annotate_version(version: ModelVersion, description: str, tags: Mapping[str, str]) -> None:
    """Set the description and tags of `version` and of its logged model."""
    client, tags = get_mlflow_client(), redact_values(tags)
    description = redact_secrets(description)[:MAX_DESCRIPTION_LENGTH]
    client.update_model_version(version.name, version.version, description)
    for key, value in tags.items():
        client.set_model_version_tag(version.name, version.version, key, value)
    client.set_logged_model_tags(_get_model_id(version), tags | {DESCRIPTION_TAG: description})


def delete_version(version: ModelVersion) -> None:
    """Delete `version` and its logged model, unless it has an alias."""
    client = get_mlflow_client()
    if not client.get_model_version(version.name, version.version).aliases:
        client.delete_model_version(version.name, version.version)
        client.delete_logged_model(_get_model_id(version))


def get_registered_model(name: str) -> RegisteredModel | None:
    return next(iter(get_mlflow_client().search_registered_models(f"name = '{name}'")), None)


def list_versions(name: str) -> list[ModelVersion]:
    versions = get_mlflow_client().search_model_versions(f"name = '{name}'")
    return sorted(versions, key=lambda version: int(version.version))


@explain_server_errors()
def find_version(name: str, alias_or_version: str) -> ModelVersion | None:
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        Workspace.open(create=False)
    model = get_registered_model(name)
    number = str(model.aliases.get(alias_or_version, alias_or_version)) if model else None
    return {str(version.version): version for version in list_versions(name)}.get(number or "")


@contextmanager
def download_version_artifacts(version: ModelVersion) -> Iterator[Path]:
    """Yield a temporary copy of the artifacts that were registered with `version`."""
    uri = get_mlflow_client().get_model_version_download_uri(version.name, version.version)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            directory = download_artifacts(
                f"{uri}/artifacts", dst_path=scratch, tracking_uri=get_tracking_uri()
            )
        except MlflowException, OSError:
            raise RunError(
                f"Cannot read version {version.version} of {version.name} from "
                f"{redact_secrets(uri)}. Check that its files exist, and that you may read them."
            ) from None
        yield Path(directory)


def log_model(run: Run, name: str, package: ModelPackage, tags: Mapping[str, str]) -> str:
    """Log `package` as an output of `run`, with the run's metrics. Return the model's ID."""
    client, record = run.client, run.client.get_run(run.id)
    with tempfile.TemporaryDirectory() as scratch:
        package.save_model(Path(scratch, "model"))
        model_id = client.create_logged_model(
            run.experiment_id, name, run.id, dict(tags), record.data.params
        ).model_id
        client.log_model_artifacts(model_id, str(Path(scratch, "model")))
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(model_id, step=0)])

    now, origin = int(time.time() * 1000), {"model_id": model_id}
    for source in record.inputs.dataset_inputs if record.inputs else ():
        origin |= {"dataset_name": source.dataset.name, "dataset_digest": source.dataset.digest}
    metrics = [Metric(key, value, now, 0, **origin) for key, value in record.data.metrics.items()]
    client.log_batch(run.id, metrics=metrics)
    return model_id


def _get_model_id(version: ModelVersion) -> str:
    """Parse its source: models:/<id>, or in format 1 the directory models/<id>/artifacts."""
    return str(version.source).removesuffix("/artifacts").rpartition("/")[2]


@contextmanager
def _export_tracking_uri() -> Iterator[None]:
    """A database registry looks a logged model up in MLFLOW_TRACKING_URI, not in the client's."""
    was_set = os.environ.get("MLFLOW_TRACKING_URI")
    os.environ["MLFLOW_TRACKING_URI"] = get_tracking_uri()
    try:
        yield
    finally:
        if not was_set:
            del os.environ["MLFLOW_TRACKING_URI"]
