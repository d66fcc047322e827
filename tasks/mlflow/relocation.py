"""Rewrites the absolute artifact paths in a workspace's MLflow database after a move.

MLflow has no API that changes them, so this module, and no other, runs SQL on its tables.
"""

import atexit
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ...lib.runtime.workspace import Workspace

LOCK_TIMEOUT_SECONDS = 60
PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
# The workspace's earlier artifact directories, according to the experiments created in it.
FORMER_ROOTS_QUERY = """
    SELECT DISTINCT rtrim(artifact_location, '/0') AS root FROM experiments
    WHERE (experiment_id = 0 OR name IN ('burdencast', 'burdencast-progression'))
    AND root LIKE 'file://%/artifacts' AND root != ?
"""


def record_artifact_root(path: Path, root_uri: str) -> None:
    """Point the default experiment of the new database `path` at `root_uri`, not at ./mlruns."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE experiments SET artifact_location = ? || '/0'", [root_uri])


def relocate_artifacts(workspace: Workspace) -> Path:
    """Return the workspace's database, with its paths leading to the workspace's current root.

    For a read-only workspace that has moved, the result is a temporary copy.
    """
    path, root = workspace.mlflow_store, workspace.artifacts.as_uri()
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as database:
        former_roots = [former for (former,) in database.execute(FORMER_ROOTS_QUERY, [root])]
    if former_roots and not workspace.writable:
        directory = tempfile.mkdtemp(prefix="burdencast-")
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        path = shutil.copyfile(path, Path(directory) / path.name)
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as database, database:
        for table, column in PATH_COLUMNS:
            database.executemany(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column} || '/', :old || '/') = 1",
                [{"old": former, "new": root} for former in former_roots],
            )
    return path
