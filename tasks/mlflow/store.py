"""The MLflow store: the workspace's SQLite database, or what MLFLOW_TRACKING_URI names."""

import os
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from ...lib.errors import InputError, RunError
from ...lib.runtime.redaction import redact_secrets
from ...lib.runtime.workspace import Workspace, get_workspace_root
from .relocation import record_artifact_root, relocate_artifacts

DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
SERVER_SCHEMES = ("http://", "https://")


class ServerUnavailableError(RunError):
    """A request to the MLflow server failed after the retries of MLflow's client."""


def get_model_name() -> str:
    """Return the registered forecaster's name, from which the other models' names derive."""
    name = os.environ.get("BURDENCAST_MODEL_NAME") or "burdencast"
    if not re.fullmatch(r"\w[\w -]{0,199}", name):
        raise InputError(
            f"BURDENCAST_MODEL_NAME is {name!r}. Use up to 200 letters, digits, spaces, - and _."
        )
    return name


def get_tracking_uri() -> str:
    workspace = Workspace(get_workspace_root())
    return os.environ.get("MLFLOW_TRACKING_URI") or _format_sqlite_uri(workspace.mlflow_store)


def is_remote() -> bool:
    """Whether the store is a server, which has its own UI and decides where artifacts go."""
    return get_tracking_uri().startswith(SERVER_SCHEMES)


def get_artifact_root() -> str | None:
    """Return the artifact location for a new experiment, or None to let the server choose."""
    uri = get_tracking_uri()
    if not uri.startswith(DATABASE_SCHEMES):
        return None
    path, workspace = _parse_sqlite_path(uri), Workspace(get_workspace_root())
    if path == workspace.mlflow_store.resolve():
        return workspace.artifacts.as_uri()
    if configured_root := os.environ.get("MLFLOW_DEFAULT_ARTIFACT_ROOT"):
        return configured_root
    if path:
        return path.with_name(workspace.artifacts.name).as_uri()
    raise InputError(
        f"The database {redact_secrets(uri)} cannot hold models and reports. Set "
        "MLFLOW_DEFAULT_ARTIFACT_ROOT to a directory or bucket that all of its users can reach."
    )


def get_mlflow_client() -> MlflowClient:
    """Return a client of `get_tracking_uri()`, creating an SQLite database if it is missing."""
    registry_uri = os.environ.get("MLFLOW_REGISTRY_URI", "")
    return _connect_client(get_tracking_uri(), registry_uri, get_workspace_root())


@contextmanager
def explain_server_errors() -> Iterator[None]:
    """Convert a failed HTTP request of MLflow's client to `ServerUnavailableError`."""
    try:
        yield
    except MlflowException as error:
        if not isinstance(cause := error.__cause__ or error.__context__, OSError):
            raise
        raise ServerUnavailableError(
            f"Cannot reach the MLflow server at {redact_secrets(get_tracking_uri())} "
            f"({type(cause).__name__}). Check it and MLFLOW_TRACKING_URI, then run again: "
            "finished fits and output files are kept."
        ) from None


@cache
def _connect_client(uri: str, registry_uri: str, workspace_root: Path) -> MlflowClient:
    if any(address.startswith("databricks") for address in (uri, registry_uri)):
        raise InputError(
            "burdencast does not support Databricks' MLflow. Set MLFLOW_TRACKING_URI and "
            "MLFLOW_REGISTRY_URI to an MLflow server or a database, or unset them."
        )
    if registry_uri.startswith(SERVER_SCHEMES) and registry_uri.rstrip("/") != uri.rstrip("/"):
        raise InputError(
            f"MLFLOW_REGISTRY_URI is the server {redact_secrets(registry_uri)}, which cannot "
            f"register a model that is logged in {redact_secrets(uri)}. Unset it, or set "
            "MLFLOW_TRACKING_URI to the same server."
        )
    try:
        if not uri.startswith(DATABASE_SCHEMES):
            return _create_client(uri, registry_uri)
        workspace = Workspace.open(workspace_root)
        with workspace.acquire_lock("mlflow"):  # MLflow's first migrations must not overlap
            return _create_client(_prepare_database(uri, workspace), registry_uri)
    except ImportError as error:
        raise InputError(
            f"{redact_secrets(uri)} needs the database driver {error.name}, which is not "
            "installed. For PostgreSQL, install burdencast's `postgresql` extra and start the URI "
            "with postgresql+pg8000://."
        ) from None
    except (MlflowException, SQLAlchemyError, sqlite3.Error, ValueError) as error:
        raise RunError(
            f"Cannot use MLflow at {redact_secrets(uri)}. Check that store, and "
            "MLFLOW_TRACKING_URI if it is set. "
            f"({redact_secrets(str(error)).splitlines()[0][:300]})"
        ) from None


@explain_server_errors()
def _create_client(uri: str, registry_uri: str) -> MlflowClient:
    client = MlflowClient(uri, registry_uri or uri)
    client.search_experiments(max_results=1)  # fails now if the store is unusable
    return client


def _prepare_database(uri: str, workspace: Workspace) -> str:
    """Check, create or relocate the database at `uri`, and return the URI to connect to."""
    path = _parse_sqlite_path(uri)
    if path is None:  # MLflow would retry a wrong password for two minutes
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    elif not path.exists():
        _create_database(path)
    elif path == workspace.mlflow_store.resolve():
        return _format_sqlite_uri(relocate_artifacts(workspace))
    return uri


def _create_database(path: Path) -> None:
    """Create it under a temporary name: a kill during MLflow's migrations would corrupt it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=path.parent) as directory:
        draft_path = Path(directory) / path.name
        _create_client(_format_sqlite_uri(draft_path), "")
        record_artifact_root(draft_path, str(get_artifact_root()))
        draft_path.replace(path)


def _format_sqlite_uri(path: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()


def _parse_sqlite_path(uri: str) -> Path | None:
    url = sqlalchemy.make_url(uri)
    return Path(url.database or "").resolve() if url.get_backend_name() == "sqlite" else None
