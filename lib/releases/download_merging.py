"""Merge a release's downloads into one table. A later download may supersede an earlier one."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ...configs.retrain import RetrainingSettings
from ..data.provenance import is_simulated
from ..data.selection import select_series
from ..data.table import KEYS, compute_table_digest
from ..readers import get_release, read
from ..readers.inputs.input_files import PART_PATTERN
from ..readers.location_groups import add_totals
from ..readers.merge import VALUE_RTOL
from .release_store import Release, Vintage


@dataclass(frozen=True)
class Download:
    """One file, or the numbered parts of one of IHME's downloads."""

    files: dict[str, str]  # file name -> SHA-256 of its bytes
    table: pd.DataFrame

    @property
    def name(self) -> str:
        return ", ".join(self.files)


@dataclass(frozen=True)
class MergedRelease:
    release: Release
    input_table: pd.DataFrame  # the downloads as read
    selected_table: pd.DataFrame  # after the settings `add` and `where`


def group_by_download(paths: Iterable[Path]) -> list[list[Path]]:
    """Group the numbered parts of each download. IHME spreads rows over them in no order."""
    groups: dict[object, list[Path]] = {}
    name_counts: Counter[str] = Counter()
    for path in paths:
        # A second copy is in another directory, or was saved by a browser as "...-1 (1).zip".
        name_counts[path.name] += 1
        match = PART_PATTERN.search(path.name)
        key = (match[1], path.name[match.end(2) :], name_counts[path.name]) if match else path
        groups.setdefault(key, []).append(path)
    return list(groups.values())


def merge_downloads(downloads: list[Download], settings: RetrainingSettings) -> MergedRelease:
    """Merge one release's `downloads`, which are in order of arrival.

    A download that a later one contradicts is omitted whole, so that two estimates never mix.
    """
    current_downloads, notes = [], []
    for index, download in enumerate(downloads):
        for later in reversed(downloads[index + 1 :]):
            if value_count := count_differing_values(download.table, later.table):
                notes.append(format_supersession_note(later.name, download.name, value_count))
                break
        else:
            current_downloads.append(download)
    tables = [download.table for download in current_downloads]
    input_table = read(tables) if len(tables) > 1 else tables[0]
    table = select_series(add_totals(input_table, settings.add), settings.where)
    vintage = Vintage(
        release=get_release(table), last_year=table["year"].max(), simulated=is_simulated(table)
    )
    release = Release(
        id=hash_table(table),
        vintage=vintage,
        files={name: digest for d in current_downloads for name, digest in d.files.items()},
        where=settings.where,
        add=settings.add,
        columns=settings.columns,
        notes=tuple(notes),
    )
    return MergedRelease(release, input_table, table)


def count_differing_values(first: pd.DataFrame, second: pd.DataFrame) -> int:
    """Count the series and years that both tables have, with different values."""
    columns = [*KEYS, "year", "value"]
    shared = first[columns].merge(second[columns], on=[*KEYS, "year"])
    return int((~np.isclose(shared["value_x"], shared["value_y"], rtol=VALUE_RTOL, atol=0)).sum())


def format_supersession_note(new_name: str, old_name: str, value_count: int) -> str:
    return (
        f"{new_name} supersedes the earlier download {old_name}: they differ in "
        f"{value_count:,} values."
    )


def hash_table(table: pd.DataFrame) -> str:
    return hash_values(compute_table_digest(table), is_simulated(table))


def hash_values(*values: object) -> str:
    """Return 16 hexadecimal digits that identify the `repr` of `values`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
