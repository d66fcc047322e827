"""Distinguish a complete file from one that is still being copied."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

log = logging.getLogger("burdencast")
POLL_SECONDS = 0.5
type FileSignature = tuple[int, int, int]  # mtime and ctime in nanoseconds, size in bytes


def get_file_signature(path: Path) -> FileSignature | None:
    """Return the signature of `path`, or None if it does not exist."""
    with suppress(FileNotFoundError):
        status = path.stat()
        return (status.st_mtime_ns, status.st_ctime_ns, status.st_size)
    return None


def wait_for_stable_files(
    list_files: Callable[[], list[Path]], settle_seconds: float, timeout_seconds: float
) -> dict[Path, FileSignature | None]:
    """Poll `list_files` until no file has changed for `settle_seconds` or is open for writing.

    Stable files wait for unstable ones, which may be parts of the same release.

    Returns:
        The signature of each file; None for one that is still unstable after `timeout_seconds`.
    """
    start_time = time.monotonic()
    unchanged_since: dict[tuple[Path, FileSignature], float] = {}
    is_wait_logged = False
    while True:
        signatures = {path: value for path in list_files() if (value := get_file_signature(path))}
        now = time.monotonic()
        for path, signature in signatures.items():
            # A copy can preserve the original's mtime, but not its ctime.
            is_first_poll = now <= start_time + POLL_SECONDS
            age_seconds = max(time.time() - signature[1] / 1e9, 0) if is_first_poll else 0
            unchanged_since.setdefault((path, signature), now - age_seconds)
        unstable = [
            path
            for path, signature in signatures.items()
            if now - unchanged_since[path, signature] < settle_seconds
        ] or _find_files_open_for_writing(list(signatures))
        if not unstable:
            return dict(signatures)
        if now - start_time >= max(timeout_seconds, settle_seconds + POLL_SECONDS):
            unstable += _find_files_open_for_writing(list(signatures))
            for path in sorted(set(unstable)):
                log.warning("%s is still being written, so it waits for the next check.", path.name)
            return {path: None if path in unstable else value for path, value in signatures.items()}
        if not is_wait_logged:
            log.info("Making sure that %s has finished copying", unstable[0].name)
            is_wait_logged = True
        time.sleep(POLL_SECONDS)


def _find_files_open_for_writing(paths: list[Path]) -> list[Path]:
    """Return the `paths` that any process has open for writing, as a stalled copy does.

    psutil reports the mode on Linux only; elsewhere the result is empty.
    """
    open_paths = set()
    for process in psutil.process_iter(["open_files"]) if paths else ():
        files = process.info["open_files"] or ()
        open_paths |= {file.path for file in files if getattr(file, "mode", "r") != "r"}
    return [path for path in paths if str(path.resolve()) in open_paths]
