"""Prefect's and MLflow's servers as child processes, on loopback and behind a password."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from ..lib.errors import InputError, RunError
from ..lib.runtime.files import write_atomically
from ..lib.runtime.workspace import Workspace

STARTUP_TIMEOUT_SECONDS = 300
MLFLOW_USERNAME = "burdencast"  # Prefect asks for a password only
PROFILES_FILE_NAME = "profiles.toml"

PREFECT_SERVER_SETTINGS = {
    # One write per task state would fall far behind a mapped stage. The interval must be >= 1.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
    # Prefect's default lets any web page that the user opens call the API. Its own UI needs none.
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
    "PREFECT_SERVER_UI_API_URL": "/api",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
}
# A temporary server has no UI in which to add an automation or a block.
PREFECT_API_ONLY_SETTINGS = {
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
}


@dataclass(frozen=True)
class LocalServer:
    url: str
    health_url: str
    log_path: Path

    def wait_until_ready(self) -> None:
        """Block until the server answers. Its socket already listens, so one request suffices."""
        try:
            response = httpx.get(self.health_url, timeout=STARTUP_TIMEOUT_SECONDS, trust_env=False)
            response.raise_for_status()
        except httpx.HTTPError:
            lines = self.log_path.read_text("utf-8", "replace").strip().splitlines()
            cause = next((line for line in reversed(lines) if "Error: " in line), "no response")
            raise RunError(
                f"The local server at {self.url} did not start or has stopped ({cause.strip()}). "
                f"Check the free disk space, and see {self.log_path}."
            ) from None


def ensure_password(workspace: Workspace) -> str:
    """Return the password of the workspace's servers, generating it on first use."""
    path = workspace.root / "secret"
    with workspace.acquire_lock("secret"):
        if not (path.exists() and path.read_text("utf-8").strip()):
            write_atomically(path, secrets.token_hex(16).encode(), private=True)
    return path.read_text("utf-8").strip()


def start_prefect_server(
    workspace: Workspace, ui_port: int | None = None
) -> AbstractContextManager[LocalServer]:
    """Start Prefect on the workspace's database; given `ui_port`, with the UI and the scheduler."""
    workspace.prefect.mkdir(exist_ok=True)
    environment = PREFECT_SERVER_SETTINGS | {
        "PREFECT_HOME": str(workspace.prefect),
        "PREFECT_SERVER_API_AUTH_STRING": ensure_password(workspace),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.prefect / "ui"),
    }
    if ui_port is None:
        environment |= PREFECT_API_ONLY_SETTINGS
    kind = "prefect-api" if ui_port is None else "prefect"
    return _start_server(workspace, kind, ui_port or 0, "/api/health", environment)


def start_mlflow_server(
    workspace: Workspace, store_uri: str, port: int
) -> AbstractContextManager[LocalServer]:
    """Start `mlflow server`, with basic authentication, on the existing database `store_uri`."""
    environment = {
        "MLFLOW_BACKEND_STORE_URI": store_uri,
        "MLFLOW_REGISTRY_STORE_URI": os.environ.get("MLFLOW_REGISTRY_URI") or store_uri,
        "MLFLOW_DEFAULT_ARTIFACT_ROOT": workspace.artifacts.as_uri(),
        "MLFLOW_AUTH_ADMIN_USERNAME": MLFLOW_USERNAME,
        "MLFLOW_AUTH_ADMIN_PASSWORD": ensure_password(workspace),
        "MLFLOW_FLASK_SERVER_SECRET_KEY": secrets.token_hex(),
    }
    return _start_server(workspace, "mlflow", port, "/health", environment)


@contextmanager
def _start_server(
    workspace: Workspace, kind: str, port: int, health_path: str, environment: dict[str, str]
) -> Iterator[LocalServer]:
    """Start a server on loopback (port 0 takes a free one) without waiting for it.

    It does not inherit the caller's PREFECT_* variables, which could name another database.
    """
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    log_path, module = workspace.get_log_path(kind), f"{__package__}.server_process"
    with _open_listener(kind, port) as listener, log_path.open("wb") as log_file:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, kind, str(listener.fileno())],
            env=inherited | environment | {"BURDENCAST_HOME": str(workspace.root)},
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # after Ctrl-C it must still record how the run ended
        )
    try:
        yield LocalServer(url, url + health_path, log_path)
    finally:
        process.communicate(b"\n")


def _open_listener(kind: str, port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            f"Choose another with --{kind}-port."
        ) from None
