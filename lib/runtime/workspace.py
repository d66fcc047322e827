"""The directory that holds all state: runs, models, the inbox and the cache of fits."""

import json
import logging
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from ..formatting import format_list
from .files import GROUP_AND_OTHER_PERMISSIONS, write_atomically
from .output_directory import list_outputs, remove_outputs
from .processes import get_process_identifier, is_terminated

FORMAT = 1
MARKER_FILE = "workspace.json"
INITIAL_FILES = {"inbox", "retrain.yaml"}
OUTPUT_NAME_PATTERN = re.compile(r"\d{8}-\d{6}-[a-z]+-\w{8}")
OUTPUTS_LIMIT_BYTES = 2 * 1024**3
log = logging.getLogger("burdencast")


def get_workspace_root() -> Path:
    return Path(os.environ.get("BURDENCAST_HOME") or "workspace").expanduser().resolve()


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def open(cls, root: Path | None = None, create: bool = True) -> Workspace:
        """Open and make private the workspace at `root`, BURDENCAST_HOME or ./workspace.

        Unless `create`, the directory must be a workspace, or hold an inbox or its settings.
        """
        workspace = cls(root.resolve() if root else get_workspace_root())
        workspace._check_root(create)
        workspace.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        workspace._restrict_permissions()
        workspace._check_format()
        if workspace.writable:
            workspace.inbox.mkdir(exist_ok=True)
        return workspace

    @property
    def writable(self) -> bool:
        """A read-only workspace, such as a mounted backup, still serves its models."""
        return os.access(self.root, os.W_OK)

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def mlflow_store(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def prefect(self) -> Path:
        return self.root / "prefect"

    def get_log_path(self, name: str) -> Path:
        (self.root / "logs").mkdir(exist_ok=True)
        return self.root / "logs" / f"{name}.log"

    def create_output_directory(self, kind: str) -> Path:
        """Create a directory such as outputs/20250131-140500-study-x7f2k9ab."""
        outputs = self.root / "outputs"
        outputs.mkdir(exist_ok=True)
        with self.acquire_lock("outputs"):
            _evict_old_outputs(outputs)
        started = time.strftime("%Y%m%d-%H%M%S")
        return Path(tempfile.mkdtemp(prefix=f"{started}-{kind}-", dir=outputs))

    @contextmanager
    def acquire_lock(self, name: str, wait_message: str | None = None) -> Iterator[None]:
        """Hold the interprocess lock `name`. Log `wait_message` if another process has it."""
        if not self.writable:
            yield
            return
        lock = FileLock(self.root / "locks" / f"{name}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if wait_message:
                log.info(wait_message)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def read_server_urls(self) -> dict[str, str]:
        """Return the URLs of a running `burdencast serve` by server, or {} if none runs."""
        try:
            record = json.loads((self.root / "serve.json").read_bytes())
        except FileNotFoundError:
            return {}
        return {} if is_terminated(record["owner"], record["since"]) else record["addresses"]

    @contextmanager
    def publish_server_urls(self, addresses: dict[str, str]) -> Iterator[None]:
        """Make `addresses` available to `read_server_urls` during the block."""
        record = {"owner": get_process_identifier(), "since": time.time(), "addresses": addresses}
        write_atomically(self.root / "serve.json", json.dumps(record).encode())
        try:
            yield
        finally:
            (self.root / "serve.json").unlink(missing_ok=True)

    def _check_root(self, create: bool) -> None:
        if self.root.is_file():
            raise InputError(f"{self.root} is a file. Set BURDENCAST_HOME to a directory.")
        if self.root.exists() and not os.access(self.root, os.R_OK | os.X_OK):
            raise InputError(
                f"{self.root} is another user's. Set BURDENCAST_HOME to a directory of your own."
            )
        names = {path.name for path in self.root.glob("[!.]*")} - {"lost+found"}
        if (self.root / MARKER_FILE).exists():
            return
        if unknown_names := sorted(names - INITIAL_FILES):
            raise InputError(
                f"{self.root} is not a workspace, and already holds {format_list(unknown_names)}. "
                f"Set BURDENCAST_HOME to a new directory. To use this one anyway, which closes it "
                f"to other users, create the empty file {self.root / MARKER_FILE}."
            )
        if not create and not names:
            raise InputError(
                f"There is no workspace at {self.root}. Check BURDENCAST_HOME, and that its disk "
                f"is mounted. To start a workspace there, create the directory {self.inbox}."
            )

    def _restrict_permissions(self) -> None:
        """Remove group and other permissions from the root, which protects all its files."""
        mode = self.root.stat().st_mode
        if not mode & GROUP_AND_OTHER_PERMISSIONS:
            return
        if not mode & stat.S_ISVTX:  # the sticky bit marks a shared directory, such as /tmp
            with suppress(OSError):
                self.root.chmod(mode & ~GROUP_AND_OTHER_PERMISSIONS)
                return
        if self.writable:
            raise InputError(
                f"A workspace must be private, and {self.root} is shared with other users. "
                "Make yourself its only owner, or set BURDENCAST_HOME to a new directory inside it."
            )

    def _check_format(self) -> None:
        marker = self.root / MARKER_FILE
        if not marker.exists() or not marker.stat().st_size:
            write_atomically(marker, json.dumps({"format": FORMAT}).encode())
        try:
            stored_format = json.loads(marker.read_bytes())["format"]
        except ValueError, LookupError, TypeError:
            stored_format = "unknown"
        if stored_format != FORMAT:
            raise InputError(
                f"The workspace {self.root} has format {stored_format}, and this version of "
                f"burdencast reads format {FORMAT}. Use the version that wrote it, or set "
                "BURDENCAST_HOME to another directory."
            )


def _evict_old_outputs(outputs: Path) -> None:
    """Delete the oldest runs' files until the rest fit the limit, but never the newest."""
    total_bytes = 0
    for directory in sorted(outputs.iterdir(), reverse=True):
        if OUTPUT_NAME_PATTERN.fullmatch(directory.name) and not directory.is_symlink():
            size = sum(path.stat().st_size for path in list_outputs(directory))
            if total_bytes and total_bytes + size > OUTPUTS_LIMIT_BYTES:
                remove_outputs(directory)
            total_bytes += size
