"""`add_totals`: totals requested by name, by age range, or by a file that groups locations."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from ..data.labels import clean_label, normalize_key
from ..data.totals import TOTALS, compute_totals, parse_total
from ..errors import InputError
from .formats.file_formats import iter_sheets
from .frames import harmonize

log = logging.getLogger("burdencast")


def add_totals(
    table: pd.DataFrame, totals: str | Path | Iterable[str | Path], encoding: str | None = None
) -> pd.DataFrame:
    """Return `table` with more series. The order of `totals` does not matter.

    Args:
        table: A table as `read` returns it, or any data frame that `forecast` accepts.
        totals: Each is `Both`, `All ages`, `Age-standardized`, `Global`, `GBD regions`,
            `GBD super-regions`, `World Bank income groups`, `Rate`, an age range such as
            `20-79 years` or `20-79 years, age-standardized`, or the path of a file with the
            columns `location` and `group`.
        encoding: The text encoding of such files, if it is not detected correctly.

    What a total lacks is logged as a warning and appended to `attrs["notes"]`, unless it is there.
    `attrs["totals_methods"]` describes what was added.
    """
    names, notes = list[str](), list[str]()
    spellings: dict[str, str] = {}  # a group is named by its first spelling
    groups: dict[str, list[str]] = {}
    for total in [totals] if isinstance(totals, str | Path) else totals:
        if isinstance(total, str) and (name := parse_total(total)):
            names.append(name)
            continue
        for group, location in _read_groups(total, encoding, notes):
            groups.setdefault(spellings.setdefault(group.casefold(), group), []).append(location)
    if not (names or groups):
        return table
    result, total_notes = compute_totals(harmonize(table), names, groups)
    notes += total_notes
    for note in notes:
        if note not in table.attrs.get("notes", []):
            log.warning(note)
    added = {"notes": notes, "totals_methods": result.attrs["totals_methods"]}
    result.attrs = table.attrs | {
        key: list(dict.fromkeys([*table.attrs.get(key, []), *added[key]])) for key in added
    }
    return result


def _read_groups(
    path: str | Path, encoding: str | None, notes: list[str]
) -> Iterator[tuple[str, str]]:
    """Yield the group and the location of each row of a file, and append to `notes`."""
    if not Path(path).expanduser().is_file():
        raise InputError(
            f"{str(path)!r} is neither a total nor a file. Give one of {', '.join(TOTALS)}, an age "
            "range such as 20-79 years, or a CSV with the columns location and group."
        )
    for sheet in iter_sheets([path], _is_header, encoding, notes):
        if not _is_header(sheet.columns):
            raise InputError(
                f"{sheet.name} needs the columns location and group; "
                f"it has: {', '.join(sheet.cells.columns)[:300]}."
            )
        groups, locations = (
            sheet.require_column(x).map(clean_label) for x in ("group", "location")
        )
        remedy = "Name one, or remove the line."
        sheet.raise_for_invalid_cells(groups == "", locations, "has no group", remedy)
        sheet.raise_for_invalid_cells(locations == "", groups, "has no location", remedy)
        yield from zip(groups, locations, strict=True)


def _is_header(cells: list[str]) -> bool:
    return {"location", "group"} <= set(map(normalize_key, cells))
