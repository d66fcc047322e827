"""An output directory: it holds one run's files, and the user's own files are never deleted."""

import hashlib
import itertools
import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from ..errors import InputError
from . import atomic_replace
from .files import copy_permissions, write_atomically, write_csv

MANIFEST_FILE = ".burdencast-files.json"
Files = Mapping[str, bytes | pd.DataFrame]  # by relative path; a table is written as CSV

log = logging.getLogger("burdencast")


class Manifest(BaseModel):
    """The files that the last run wrote to a directory."""

    kind: str  # such as "study" or "progression"
    digests: dict[str, str]  # by relative path

    @classmethod
    def from_directory(cls, directory: Path) -> Manifest | None:
        try:
            stored = json.loads((directory / MANIFEST_FILE).read_bytes())
            if "digests" not in stored:  # version 0.1 stored the digests alone
                kind = "study" if "leaderboard.csv" in stored else "progression"
                stored = {"kind": kind, "digests": stored}
            manifest = cls.model_validate(stored)
        except OSError, TypeError, ValueError:
            return None
        paths = map(Path, manifest.digests)
        return (
            manifest if all(p.name and not p.root and ".." not in p.parts for p in paths) else None
        )

    def matches_file(self, directory: Path, name: str) -> bool:
        """Return whether `directory / name` exists with its recorded digest."""
        path = directory / name
        return (
            name in self.digests and path.is_file() and _compute_digest(path) == self.digests[name]
        )


def resolve_output_directory(out: Path, kind: str) -> Path:
    """Return `out`, or `out / kind` if `out` holds the outputs of another kind of run."""
    check_writable(out)
    previous = Manifest.from_directory(out)
    if previous and previous.kind != kind and list_outputs(out):
        return resolve_output_directory(out / kind, kind)
    return out


def check_writable(directory: Path | None) -> None:
    """Raise `InputError` if `directory` can be neither written nor created."""
    if directory:
        nearest = next(p for p in (directory, *directory.absolute().parents) if os.path.lexists(p))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(
                f"--out must be a directory that you can write to, but {nearest} is not. Choose "
                "another."
            )


def replace_outputs(out: Path, files: Files, kind: str = "study", private: bool = False) -> Path:
    """Atomically replace the last run's outputs by `files`, and return their directory.

    A file that was edited since that run, or that is the user's and has an output's name, is
    renamed to <name>.kept-N.<suffix>. `private` files have no group or other permissions.
    """
    directory = resolve_output_directory(out, kind)
    directory.mkdir(parents=True, exist_ok=True)
    with atomic_replace.open_staging_directory(directory) as staging:
        _replace_files(directory, staging, files, kind, private)
    return directory


def write_files(directory: Path, files: Files, private: bool = False) -> None:
    for name, content in files.items():
        if isinstance(content, bytes):
            write_atomically(directory / name, content, private)
        else:
            write_csv(directory / name, content, private)


def list_outputs(directory: Path) -> set[Path]:
    """Return the files in `directory` that its last run wrote, including edited ones."""
    manifest = Manifest.from_directory(directory)
    names = manifest.digests if manifest else {}
    return {directory / name for name in names if (directory / name).is_file()}


def remove_outputs(directory: Path) -> None:
    """Delete the last run's unmodified outputs, and the directories that become empty."""
    if manifest := Manifest.from_directory(directory):
        names = [name for name in manifest.digests if _has_no_symlink(directory, name)]
        for name in names:
            if manifest.matches_file(directory, name):
                (directory / name).unlink()
        (directory / MANIFEST_FILE).unlink()
        for parent in sorted(
            {directory, *((directory / name).parent for name in names)}, reverse=True
        ):
            with suppress(OSError):  # it is not empty
                parent.rmdir()


def _replace_files(directory: Path, staging: Path, files: Files, kind: str, private: bool) -> None:
    # All files are staged before any is replaced, so a full disk loses nothing.
    for name, content in files.items():
        replaces = (directory / name).is_file()
        write_files(staging, {name: content}, private or replaces)
        if replaces:
            copy_permissions(directory / name, staging / name, private)
    manifest = Manifest(
        kind=kind, digests={name: _compute_digest(staging / name) for name in files}
    )
    files = {**files, MANIFEST_FILE: manifest.model_dump_json(indent=1).encode()}
    write_files(staging, {MANIFEST_FILE: files[MANIFEST_FILE]})

    previous = Manifest.from_directory(directory) or Manifest(kind=kind, digests={})
    stale = [
        name for name in previous.digests if name not in files and _has_no_symlink(directory, name)
    ]
    for name in (*manifest.digests, *stale):
        if (directory / name).exists() and not previous.matches_file(directory, name):
            _back_up_file(directory / name)

    swappable = [name for name in (*files, *stale) if _has_no_symlink(directory, name)]
    swapped = swappable if atomic_replace.supports_symlinks(directory) else []
    if swapped:
        atomic_replace.swap_files(directory, swapped)
    # Files behind a user's symlink, and all on a file system without symlinks, go one by one.
    write_files(directory, {name: files[name] for name in files if name not in swapped}, private)
    for name in set(stale) - set(swapped):
        (directory / name).unlink(missing_ok=True)


def _has_no_symlink(directory: Path, name: str) -> bool:
    """Return whether no component of `name` is a symlink."""
    root = directory.resolve()
    return (root / name).resolve() == root / name


def _back_up_file(path: Path) -> None:
    names = (path.with_suffix(f".kept-{n}{path.suffix}") for n in itertools.count(1))
    backup = path.rename(next(name for name in names if not os.path.lexists(name)))
    log.warning(
        "%s is not an unmodified output of burdencast, so it is kept as %s", path, backup.name
    )


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
