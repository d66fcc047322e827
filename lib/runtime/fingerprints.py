"""Hashes of the code and of values, for cache keys."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import requires, version
from pathlib import Path

import numpy as np
from packaging.requirements import Requirement
from pydantic import BaseModel

ROOT = Path(__file__).parents[2]
PACKAGES = ("cli", "configs", "flows", "lib", "tasks")


@cache
def compute_code_version() -> str:
    """Return the package's version, and a hash of its files and of its dependencies' versions."""
    content = compute_fingerprint([read_package_files(ROOT), get_dependency_versions()])
    return f"{version('burdencast')}+{content[:12]}"


def read_package_files(root: Path) -> dict[str, bytes]:
    """Return the content of every file of the package, by its path relative to `root`."""
    paths = (path.relative_to(root) for name in PACKAGES for path in (root / name).rglob("*"))
    return {
        path.as_posix(): (root / path).read_bytes()
        for path in sorted(paths)
        if (root / path).is_file() and not any(p.startswith((".", "__pyc")) for p in path.parts)
    }


def get_dependency_versions() -> dict[str, str]:
    """Return the installed version of each library that burdencast requires."""
    required = map(Requirement, requires("burdencast") or ())
    return {library.name: version(library.name) for library in required if not library.marker}


def compute_fingerprint(value: object) -> str:
    """Return a hash of every field of `value` that is stable across processes."""
    digest = hashlib.sha256()
    for chunk in _serialize_value(value):
        digest.update(len(chunk).to_bytes(8) + chunk)
    return digest.hexdigest()


def _serialize_value(value: object) -> Iterator[bytes]:
    match value:
        case bytes():
            yield value
        case str() | int() | float() | None | np.generic():
            yield repr(value).encode()
        case np.ndarray():
            yield f"{value.dtype}{value.shape}".encode()
            # NaN has many bit patterns.
            yield np.where(value == value, value, np.nan).tobytes()
        case BaseModel():
            yield value.model_dump_json().encode()
        case dict():
            yield from _serialize_value(list(value.items()))
        case tuple() if all(isinstance(item, str) for item in value):
            yield repr(value).encode()
        case list() | tuple():
            yield f"{len(value)} items".encode()
            for item in value:
                yield from _serialize_value(item)
        case _ if is_dataclass(value):
            yield from _serialize_value(
                {f.name: getattr(value, f.name) for f in fields(value) if f.compare}
            )
        case _:
            raise TypeError(f"Cannot fingerprint a {type(value).__name__}")
