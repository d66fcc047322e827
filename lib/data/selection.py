"""Selecting series by conditions of the form `column=pattern`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from ..errors import InputError
from . import countries
from .canonical_keys import map_canonical_labels
from .locations import LocationLevel, parse_location, resolve_locations
from .table import KEYS

SELECTABLE_COLUMNS = [*KEYS, "region", "source", "release"]
MAX_LISTED_CHOICES = 20

type Conditions = str | Iterable[str] | Mapping[str, str | Iterable[str]]


def select_series(table: pd.DataFrame, where: Conditions) -> pd.DataFrame:
    """Return the rows that match `where`: `column=pattern` strings, or a mapping.

    A pattern matches in any letter case, with `*` as the only wildcard, or else as another
    spelling of a label. `region` matches the countries of a region, super-region or income group.
    Patterns on one column are alternatives, and those on different columns all apply.

    Raises:
        InputError: A pattern matches nothing, even if another on its column does.
    """
    mask = np.ones(len(table), bool)
    for name, patterns in _parse_conditions(where).items():
        column = table["location" if name == "region" else name]
        labels = list(column.unique())
        matches = [label for pattern in patterns for label in _match_labels(name, pattern, labels)]
        narrowed = mask & column.isin(matches).to_numpy()
        if not narrowed.any():
            raise InputError(
                f"No series matches {name}={' or '.join(patterns)} together with the conditions "
                f"before it. They leave {column.name}: {_format_choices(column[mask].unique())}."
            )
        mask = narrowed
    return table[mask].reset_index(drop=True)


def _parse_conditions(where: Conditions) -> dict[str, list[str]]:
    """Return the patterns of each column."""
    if isinstance(where, Mapping):
        where = [
            f"{column}={pattern}"
            for column, patterns in where.items()
            for pattern in (patterns if pd.api.types.is_list_like(patterns) else [patterns])
        ]
    patterns = defaultdict(list)
    for condition in [where] if isinstance(where, str) else where:
        column, separator, pattern = str(condition).partition("=")
        column = column.strip().lower()
        if not separator or column not in SELECTABLE_COLUMNS:
            raise InputError(
                f"Cannot select by {condition!r}. Write column=pattern, "
                f"with one of these columns: {', '.join(SELECTABLE_COLUMNS)}."
            )
        patterns[column].append(re.sub(r"""^(["'])(.*)\1$""", r"\2", pattern.strip()))
    return dict(patterns)


def _match_labels(column: str, pattern: str, labels: list[str]) -> list[str]:
    if column == "region":
        return _match_member_countries(pattern, labels)
    matches = _match_pattern(pattern, labels)
    is_country = column == "location" and parse_location(pattern).level is LocationLevel.COUNTRY
    if column in KEYS and "*" not in pattern and (is_country or not matches):
        canonical = map_canonical_labels(column, [*labels, pattern])
        matches += [x for x in labels if canonical[x].casefold() == canonical[pattern].casefold()]
    if not matches:
        raise InputError(
            f"No series has {column}={pattern}. The choices are: {_format_choices(labels)}."
        )
    return matches


def _match_member_countries(pattern: str, labels: list[str]) -> list[str]:
    """Return the `labels` that are countries of the groups that `pattern` names."""
    groups = countries.get_all_groups()
    names = _match_pattern(pattern, groups) or {parse_location(pattern).name} & groups.keys()
    members = {country for name in names for country in groups[name]}
    locations = resolve_locations(labels)
    present = {x.name for x in locations.values() if x.level is LocationLevel.COUNTRY}
    if not members & present:
        choices = [name for name in groups if present.intersection(groups[name])]
        raise InputError(
            f"No series has region={pattern}. The regions of the table's countries are: "
            f"{_format_choices(choices, len(groups)) or 'none'}."
        )
    return [label for label, location in locations.items() if location.name in members]


def _match_pattern(pattern: str, labels: Iterable[str]) -> list[str]:
    escaped = re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold())
    return [label for label in labels if fnmatchcase(label.casefold(), escaped)]


def _format_choices(labels: Iterable[str], limit: int = MAX_LISTED_CHOICES) -> str:
    """Join `labels` with semicolons, because they may contain commas."""
    ordered = sorted(labels)
    remainder = f"; and {len(ordered) - limit:,} more" if len(ordered) > limit else ""
    return "; ".join(ordered[:limit]) + remainder
