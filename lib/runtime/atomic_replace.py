"""Atomic replacement of several files in a directory: a crash leaves all old or all new.

Only one name can be changed atomically. So each file first becomes a symlink that resolves, through
one shared symlink, to its old content. Retargeting the shared symlink commits all the new content,
and the symlinks are then replaced by their targets. After a crash, the next run does that step.
"""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SWAP_DIRECTORY = ".burdencast-swap"


@contextmanager
def open_staging_directory(directory: Path) -> Iterator[Path]:
    """Lock `directory`, and yield the directory in which to stage files for `swap_files`."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network mounts have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        _resolve_symlinks(directory)
        try:
            yield directory / SWAP_DIRECTORY / "new"
        finally:
            _resolve_symlinks(directory)
    finally:
        os.close(descriptor)


def supports_symlinks(directory: Path) -> bool:
    """Return whether the file system has symlinks, which FAT and some network shares lack."""
    try:
        (directory / SWAP_DIRECTORY / "probe").symlink_to("new")
    except OSError:
        return False
    return True


def swap_files(directory: Path, names: Collection[str]) -> None:
    """Atomically replace each of `names` by its staged file, or remove it if none is staged."""
    old, new, current = (directory / SWAP_DIRECTORY / part for part in ("old", "new", "shown"))
    _set_symlink(directory, current, old)
    for name in names:
        path = directory / name
        if path.exists():
            (old / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                (old / name).hardlink_to(path)
            except OSError:  # it is another user's
                shutil.copy2(path, old / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        _set_symlink(directory, path, current / name)
    _set_symlink(directory, current, new)


def _resolve_symlinks(directory: Path) -> None:
    """Replace the symlinks of a complete or interrupted swap by their targets."""
    if not (directory / SWAP_DIRECTORY).exists():
        return
    versions = (directory / SWAP_DIRECTORY / "old", directory / SWAP_DIRECTORY / "new")
    for name in {path.relative_to(version) for version in versions for path in version.rglob("*")}:
        path = directory / name
        if path.is_symlink() and SWAP_DIRECTORY in path.readlink().parts:
            if path.exists():
                (directory / SWAP_DIRECTORY / "shown" / name).replace(path)
            else:
                path.unlink()
    shutil.rmtree(directory / SWAP_DIRECTORY)


def _set_symlink(directory: Path, symlink: Path, target: Path) -> None:
    temporary = directory / SWAP_DIRECTORY / "link"
    temporary.symlink_to(os.path.relpath(target, symlink.parent))
    temporary.replace(symlink)
