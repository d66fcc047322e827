"""`burdencast gc`."""

import os
import subprocess
import sys

import click

from ..lib.errors import InputError, RunError
lazy from ..lib.runtime.workspace import Workspace
lazy from ..tasks.mlflow.store import get_mlflow_client, get_tracking_uri


@click.command("gc")
def purge_deleted_runs() -> None:
    """Permanently remove the workspace's deleted MLflow runs, models and experiments."""
    if os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError(
            "`burdencast gc` purges only the workspace's own store, but MLFLOW_TRACKING_URI is "
            "set. Unset it, or run `mlflow gc` on that store."
        )
    workspace = Workspace.open(create=False)
    if not workspace.writable:
        raise InputError(f"Cannot purge the workspace {workspace.root}: it is read-only.")
    get_mlflow_client()  # in a copied workspace, this redirects the paths from the original's files
    options = ["--backend-store-uri", get_tracking_uri(), "--tracking-uri", get_tracking_uri()]
    if subprocess.run([sys.executable, "-P", "-m", "mlflow", "gc", *options]).returncode:
        raise RunError(f"`mlflow gc` failed on {workspace.mlflow_store}. Its error is above.")
