"""`<workspace>/published`: the champion's files, at a path that other programs can rely on."""

import os
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..runtime.files import write_atomically
from ..runtime.output_directory import Files, remove_outputs, replace_outputs
from ..runtime.workspace import Workspace
from .file_stability import get_file_signature

METADATA_FILE = "metadata.json"
SERVER_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI")


class PublishedMetadata(BaseModel, frozen=True):
    """The content of METADATA_FILE."""

    model: str  # the name of the registered model
    version: str
    release: str
    last_year: int
    simulated: bool
    data_id: str | None = None  # format 1 did not record it
    run_id: str  # of the MLflow run that wrote the files


class PublishedDirectory:
    """The directory, and a record of the last time that it was compared with the registry.

    The record lets a check with nothing new skip the import of MLflow, which takes seconds.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.root / "published"
        self._database = workspace.mlflow_store
        self._record_path = workspace.root / "releases" / "published.txt"

    def read_metadata(self) -> PublishedMetadata | None:
        """Return None if nothing is published."""
        with suppress(OSError, ValidationError):
            return PublishedMetadata.model_validate_json((self.path / METADATA_FILE).read_bytes())
        return None

    def replace_files(self, metadata: PublishedMetadata, files: Files) -> None:
        """Replace the published files with `files` and `metadata`, all in one atomic step."""
        metadata_json = f"{metadata.model_dump_json(indent=2)}\n".encode()
        replace_outputs(self.path, {**files, METADATA_FILE: metadata_json})

    def remove_files(self) -> None:
        remove_outputs(self.path)

    def get_registry_signature(self) -> str:
        """Return text that changes whenever an alias in the workspace's own registry may have."""
        paths = [self._database, self._database.with_name(f"{self._database.name}-wal")]
        return repr([os.environ.get("BURDENCAST_MODEL_NAME"), *map(get_file_signature, paths)])

    def record_synchronization(self, registry_signature: str) -> None:
        """Record that the files match the registry as it was at `registry_signature`."""
        content = f"{registry_signature}\n{self._get_files_signature()}"
        write_atomically(self._record_path, content.encode())

    def has_changed_files(self) -> bool:
        """Return whether a file was changed or deleted since `record_synchronization`."""
        return self._read_record()[1:] != [self._get_files_signature()]

    def needs_synchronization(self) -> bool:
        """Return whether the files may differ from the champion's. Always True for a server."""
        if any(os.environ.get(name) for name in SERVER_VARIABLES):
            return True
        has_changed_registry = self._read_record()[:1] != [self.get_registry_signature()]
        return self._database.exists() and (has_changed_registry or self.has_changed_files())

    def _read_record(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self._record_path.read_text("utf-8").split("\n")
        return []

    def _get_files_signature(self) -> str:
        paths: list[Path] = sorted(self.path.rglob("*"))
        return repr([get_file_signature(path) for path in paths])
