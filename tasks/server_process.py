"""A Prefect or MLflow server on an inherited socket, until standard input is readable or closed.

The parent holds the other end of that pipe, so even `kill -9` of the parent leaves no server.
"""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import uvicorn
lazy from prefect.server.api.server import create_app

from ..lib.runtime.gc_settings import raise_gc_threshold
from ..lib.runtime.workspace import Workspace

SHUTDOWN_TIMEOUT_SECONDS = 20
MLFLOW_AUTH_CONFIG = """[mlflow]
default_permission = NO_PERMISSIONS
database_uri = sqlite:///{}
auth_cache_ttl_seconds = 3600
"""


class PrefectServer(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        with Workspace.open().acquire_lock("server-start"):  # migrations must not overlap
            await super().startup(sockets)


def run_prefect(listener: socket.socket, api_only: bool) -> None:
    raise_gc_threshold()
    os.chdir(Workspace.open().prefect)  # Prefect reads prefect.toml and .env from the directory
    config = uvicorn.Config(
        create_app(ephemeral=api_only, final=True),
        log_level="warning",
        timeout_graceful_shutdown=3,
        timeout_keep_alive=120,
    )
    PrefectServer(config).run([listener])


def run_mlflow(listener: socket.socket) -> None:
    """Run `mlflow server`. Its user is created at each start, so that a new password applies."""
    with tempfile.TemporaryDirectory(prefix="burdencast-login-") as directory:
        config_path = Path(directory, "auth.ini")
        config_path.write_text(MLFLOW_AUTH_CONFIG.format(Path(directory, "users.db")), "utf-8")
        options = ["--app-name=basic-auth", "--workers=1", "--no-serve-artifacts"]
        # Of the open files, MLflow passes only the standard streams on to uvicorn.
        options.append("--uvicorn-opts=--fd=0 --no-access-log --timeout-graceful-shutdown=3")
        subprocess.run(
            [sys.executable, "-P", "-m", "mlflow", "server", *options],
            env=os.environ | {"MLFLOW_AUTH_CONFIG_PATH": str(config_path)},
            stdin=listener.fileno(),
        )


def stop_with_parent() -> None:
    """Wait for the parent's signal or exit, then terminate this process group."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep(SHUTDOWN_TIMEOUT_SECONDS)
    os.killpg(0, signal.SIGKILL)


def run_server(kind: str, socket_descriptor: str) -> None:
    listener = socket.socket(fileno=int(socket_descriptor))
    # uvicorn calls this after its own shutdown. MLflow's child process gets the signal itself.
    signal.signal(signal.SIGTERM, lambda *_: None if kind == "mlflow" else os._exit(0))
    threading.Thread(target=stop_with_parent, daemon=True).start()
    if kind == "mlflow":
        run_mlflow(listener)
    else:
        run_prefect(listener, api_only=kind == "prefect-api")


if __name__ == "__main__":
    run_server(*sys.argv[1:])
