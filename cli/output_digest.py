"""Recognizing a command's own --out file by a digest, stored in a hidden file beside it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from ..lib.runtime.files import write_atomically


def is_unchanged_output(path: Path, command: str) -> bool:
    """Return whether `command` wrote the file `path`, and nothing has changed it since."""
    with suppress(OSError):
        return _get_digest_path(path).read_bytes() == _compute_digest(path, command)
    return False


@contextmanager
def record_output(path: Path, command: str) -> Iterator[None]:
    """Store the digest of `path` if the block, which writes it, ends without an exception."""
    yield
    if path.is_file():  # not a pipe or a device
        write_atomically(_get_digest_path(path), _compute_digest(path, command))


def _get_digest_path(path: Path) -> Path:
    target = path.resolve()
    return target.with_name(f".{target.name[-50:]}.burdencast")


def _compute_digest(path: Path, command: str) -> bytes:
    with path.open("rb") as file:
        return f"{command} {hashlib.file_digest(file, 'sha256').hexdigest()}\n".encode()
