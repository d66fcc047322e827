"""The directory in which Prefect keeps finished fits and reports, which a rerun reuses."""

import base64
import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CHECKSUM_BYTES = 32
ENTRY_PATTERN = re.compile(r"burdencast-fit-[0-9a-f]{64}(-alone)?")


class CorruptEntryError(ValueError):
    """An entry whose content does not match its checksum."""


@dataclass(frozen=True)
class Cache:
    directory: Path
    limit_bytes: int = 2 * 1024**3

    def touch_entry(self, key: str, isolated: bool = False) -> str:
        """Mark the entry of the fit with hash `key` as recently used, and return its file name."""
        name = f"burdencast-fit-{key}" + "-alone" * isolated
        with suppress(FileNotFoundError):
            os.utime(self.directory / name)
        return name

    def evict_entries(self) -> None:
        """Delete the least recently used entries until the rest fit in `limit_bytes`."""
        entries = []
        for path in self.directory.glob("*"):
            with suppress(FileNotFoundError):  # another command is using the cache too
                if ENTRY_PATTERN.fullmatch(path.name):
                    entries.append((path.stat(), path))
        total_bytes = 0
        for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total_bytes += stat.st_size
            if total_bytes > self.limit_bytes:
                path.unlink(missing_ok=True)


def encode_with_checksum(content: bytes) -> bytes:
    """Return the SHA-256 of `content` followed by `content`, in base 64."""
    return base64.b64encode(hashlib.sha256(content).digest() + content)


def decode_with_checksum(encoded: bytes) -> bytes:
    """Invert `encode_with_checksum`. Raise `CorruptEntryError` if the checksum differs."""
    with suppress(ValueError):
        stored = base64.b64decode(encoded)
        checksum, content = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            return content
    raise CorruptEntryError("A cache entry does not match its checksum.")
