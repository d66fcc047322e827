"""Atomic file writes, and CSV encoding."""

import fcntl
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TEMPORARY_FILE_PATTERN = re.compile(r"\..*\.[0-9a-f]{32}\.partial")
GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO
FORMULA_PATTERN = r"^([=+\-@\t\r])"
QUOTING_PATTERN = r'(?s)^(.*[",\r\n].*)$'
CSV_BATCH_ROWS = 50_000
CSV_THREAD_COUNT = 2


def write_csv(
    path: Path, table: pd.DataFrame | Iterable[pd.DataFrame], private: bool = False
) -> None:
    """Atomically write `table`, or its parts in order, to `path` in batches of rows."""
    remove_stale_temporary_files(path.resolve().parent)
    with open_atomically(path, private) as file:
        file.writelines(_iter_csv_batches([table] if isinstance(table, pd.DataFrame) else table))


def write_atomically(path: Path, content: bytes, private: bool = False) -> None:
    with open_atomically(path, private) as file:
        file.write(content)


@contextmanager
def open_atomically(path: Path, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` unless the block raises.

    A symlink is followed, and an existing file's owner and mode are preserved. If `private`, only
    the owner has access.
    """
    if path.exists() and not path.is_file():  # a pipe, or a symlink to a device
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex}.partial")
    existed = path.exists()
    mode = 0o600 if private or existed else 0o666
    try:
        with os.fdopen(
            os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb"
        ) as file:
            with suppress(OSError):  # some network mounts have no locks
                fcntl.flock(file, fcntl.LOCK_EX)  # marks the file as in use, so not stale
            yield file
            file.flush()
            if existed:
                copy_permissions(path, temporary, private)
                os.fsync(file.fileno())  # or a power cut could lose both versions
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def copy_permissions(old: Path, new: Path, private: bool) -> None:
    """Copy the owner, group, mode and ACL of `old` to `new`, never widening access."""
    old_stat = old.stat()
    for owner, group in ((-1, old_stat.st_gid), (old_stat.st_uid, -1)):
        with suppress(OSError):  # only root may change the owner
            os.chown(new, owner, group)
    if private or new.stat().st_gid != old_stat.st_gid:
        new.chmod(old_stat.st_mode & ~GROUP_AND_OTHER_PERMISSIONS)
    else:
        shutil.copystat(old, new)
        os.utime(new)


def remove_stale_temporary_files(directory: Path) -> None:
    """Delete the temporary files in `directory` whose writer has terminated."""
    for path in directory.glob(".*.partial"):
        if TEMPORARY_FILE_PATTERN.fullmatch(path.name) and path.is_file():
            with suppress(OSError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def encode_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as CSV. Text that a spreadsheet would evaluate gains an apostrophe."""
    return b"".join(_iter_csv_batches([table]))


def _iter_csv_batches(tables: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Encode batches in threads, while the next table is computed: Arrow releases the GIL."""
    with ThreadPoolExecutor(CSV_THREAD_COUNT) as threads:
        yield from threads.map(_encode_rows, _split_tables(tables), buffersize=2 * CSV_THREAD_COUNT)


def _split_tables(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield the header as a table of one row, then the rows of `tables` in batches."""
    for index, table in enumerate(tables):
        if index == 0:
            yield pd.DataFrame([list(table.columns)])
        for start in range(0, len(table), CSV_BATCH_ROWS):
            yield table.iloc[start : start + CSV_BATCH_ROWS]


def _encode_rows(rows: pd.DataFrame) -> bytes:
    """Arrow's own writer would quote all text, which line tools such as `cut` do not undo."""
    columns = [_encode_cells(column) for _, column in rows.items()]
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    return text[0].as_buffer().to_pybytes() + b"\n"


def _encode_cells(column: pd.Series) -> pa.Array:
    """Return `column` as CSV cells, null where missing. Numbers round-trip exactly."""
    if column.dtype.kind in "iuf":
        return pa.array(column).cast(pa.string())
    codes, labels = pd.factorize(column.astype("string") if column.dtype == object else column)
    text = pa.array(np.asarray(labels.astype("string"), dtype=object), pa.string())
    text = pc.replace_substring_regex(text, FORMULA_PATTERN, r"'\1")
    text = pc.replace_substring_regex(
        pc.replace_substring(text, '"', '""'), QUOTING_PATTERN, r'"\1"'
    )
    return text.take(pa.array(codes, mask=codes < 0))
