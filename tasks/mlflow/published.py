"""Synchronize `<workspace>/published` with the registry's champion alias."""

import logging
import tempfile
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from ...lib.errors import RunError
from ...lib.releases.published import PublishedDirectory, PublishedMetadata
from ...lib.runtime.output_directory import Files
from ...lib.runtime.workspace import Workspace
from . import registry
from .forecaster import CHAMPION
from .store import get_mlflow_client, get_model_name

log = logging.getLogger("burdencast")


def synchronize_published(workspace: Workspace) -> PublishedMetadata | None:
    """Publish the files of the champion's run unless they already are, and return their metadata.

    If the registered model has lost its alias, the files are removed. If the registry has no such
    model at all, which a mistyped name or address also causes, they are kept.
    """
    directory, name = PublishedDirectory(workspace), get_model_name()
    get_mlflow_client()  # connecting may write to the database, so it precedes the signature
    registry_signature = directory.get_registry_signature()
    if champion := registry.find_version(name, CHAMPION):
        metadata = _build_metadata(champion)
        if metadata != directory.read_metadata() or directory.has_changed_files():
            directory.replace_files(metadata, _download_run_files(champion))
            log.info("Published version %s in %s", metadata.version, directory.path)
    elif directory.read_metadata() and registry.get_registered_model(name):
        directory.remove_files()
        log.warning("%s has no %s alias, so nothing is published now.", name, CHAMPION)
    directory.record_synchronization(registry_signature)
    return directory.read_metadata()


def _build_metadata(version: ModelVersion) -> PublishedMetadata:
    identity = {"model": version.name, "version": str(version.version), "run_id": version.run_id}
    return PublishedMetadata.model_validate(version.tags | identity)


def _download_run_files(version: ModelVersion) -> Files:
    """Return the artifacts of the run that registered `version`, by relative path."""
    error = RunError(
        f"Cannot publish version {version.version} of {version.name}: the forecast.csv of its run "
        f"{version.run_id} cannot be read. Restore the run's artifacts, move the {CHAMPION} alias, "
        "or retrain with --force. The published files have not changed."
    )
    with tempfile.TemporaryDirectory() as directory:
        try:
            root = Path(get_mlflow_client().download_artifacts(str(version.run_id), "", directory))
        except (MlflowException, OSError) as cause:
            raise error from cause
        if not (root / "forecast.csv").is_file():
            raise error
        paths = (path for path in root.rglob("*") if path.is_file())
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
