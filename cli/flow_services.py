"""The process setup that a command needs before it calls a flow."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..lib.runtime.workspace import Workspace
from ..tasks.local_servers import PROFILES_FILE_NAME
from .console import configure_console_logging, summarize_errors
lazy from ..tasks.mlflow.store import get_mlflow_client
lazy from ..tasks.prefect_connection import find_api_url, start_temporary_server

USER_PROFILES_PATH = Path("~/.prefect", PROFILES_FILE_NAME)


@contextmanager
def start_flow_services() -> Iterator[None]:
    """Start a Prefect server if none is configured, and open MLflow's store meanwhile.

    First use the lazily imported flow inside the block: Prefect reads the environment on import.
    """
    with summarize_errors(prepare_workspace()):
        if not find_api_url():
            start_temporary_server()
        get_mlflow_client()
        yield


def prepare_workspace() -> Workspace:
    """Open the workspace, and configure the environment and logging of this process for it."""
    workspace = Workspace.open()
    configure_console_logging()
    workspace.prefect.mkdir(exist_ok=True)
    os.environ["BURDENCAST_HOME"] = str(workspace.root)
    has_workspace_profiles = (workspace.prefect / PROFILES_FILE_NAME).exists()
    if has_workspace_profiles or not USER_PROFILES_PATH.expanduser().exists():
        os.environ.setdefault("PREFECT_HOME", str(workspace.prefect))
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_DEBUG_LEVEL", "CRITICAL")
    logging.raiseExceptions = False  # or Prefect prints each log record that it could not send
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    return workspace
