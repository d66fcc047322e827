"""Recognizing burdencast's own output files, which are never read as data."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...data.labels import normalize_key
from ...data.table import KEYS
from ...errors import InputError
from ...runtime.output_directory import list_outputs
from ..sheet import Sheet

# Sets of columns that only an output has.
FORECAST_SIGNATURES = [{"lower80", "lower95"}, {"extrapolation"}, {"draw", *KEYS}]
RESULT_SIGNATURES = [
    {"model", "actual"},
    {"model", "mase"},
    {"model", "mae"},
    {"firstvalue", "lastvalue"},
    {"previous", "current", "change"},
    {"reason", *KEYS},
    {"aapc", *KEYS},
    {"slopeindex", "concentrationindex"},
]
MAX_HEADER_BYTES = 10_000


def reject_output_sheet(sheet: Sheet) -> None:
    """Raise InputError if `sheet` has the columns of an output."""
    if kind := _classify_columns(sheet.columns):
        raise _build_error(sheet.name, kind)


def reject_output_file(path: Path) -> None:
    """Raise InputError if the manifest of its directory lists `path`."""
    if path in list_outputs(path.parent):
        raise _build_error(path.name, _classify_columns(_read_header(path)) or "a result")


def find_output_files(root: Path, files: Iterable[Path]) -> set[Path]:
    """Return the `files` below `root` that a run wrote, or that are in a nested workspace."""
    files = list(files)
    directories = {parent for path in files for parent in path.parents}
    directories = {directory for directory in directories if directory.is_relative_to(root)}
    listed = {path for directory in directories for path in list_outputs(directory)}
    workspaces = [path for path in directories - {root} if (path / "workspace.json").is_file()]
    return {
        path
        for path in files
        if path in listed
        or any(map(path.is_relative_to, workspaces))
        or _classify_columns(_read_header(path))
    }


def _read_header(path: Path) -> list[str]:
    if path.suffix.lower() == ".csv":
        with suppress(OSError), path.open("rb") as file:
            line = file.readline(MAX_HEADER_BYTES).decode(errors="ignore")
            return list(map(normalize_key, re.split("[,;\t]", line)))
    return []


def _classify_columns(columns: Iterable[str]) -> str | None:
    names = set(columns)
    if any(signature <= names for signature in FORECAST_SIGNATURES):
        return "a forecast"
    return "a result" if any(signature <= names for signature in RESULT_SIGNATURES) else None


def _build_error(name: str, kind: str) -> InputError:
    return InputError(
        f"{name} is {kind} that burdencast wrote, and not data. "
        "Pass the download or table that it was made from."
    )
