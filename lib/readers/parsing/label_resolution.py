"""Resolving the IDs and names of all input files together, to one label for each entity."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...data import labels
from ...data.ages import parse_age_interval
from ...data.locations import find_name_by_gbd_id, is_subnational_id
from ...data.table import KEYS
from ...errors import InputError
from ..categorical import Categorical
from ..merge import UNSPECIFIED, RowBatch

DOWNLOAD_REMEDY = "Download it again in English, or with both IDs and names."


class IdAndName(NamedTuple):
    id: int | None
    name: str


def get_canonical_label(dimension: str, entry: IdAndName) -> str:
    return labels.LABELS_BY_ID[dimension].get(entry.id or 0) or labels.normalize_label(
        dimension, entry.name
    )


@dataclass(frozen=True)
class UnresolvedTable:
    """A file's values, with its dimensions still as the file's IDs and names."""

    name: str
    rows: RowBatch
    dimensions: dict[str, Categorical[IdAndName]]
    from_gbd: bool

    @cached_property
    def has_ids(self) -> bool:
        return any(entry.id for column in self.dimensions.values() for entry in column.categories)

    @cached_property
    def is_translated(self) -> bool:
        """GBD's exports follow the language of its site, which the labels of the sexes reveal."""
        names = {entry.name for entry in self.dimensions["sex"].categories} - {"", UNSPECIFIED}
        is_english = any(labels.normalize_key(x) in labels.ENGLISH_LABELS["sex"] for x in names)
        return self.from_gbd and bool(names) and not is_english


def resolve_labels(tables: Sequence[UnresolvedTable]) -> list[RowBatch]:
    """Return the rows of each of `tables`, with their key columns."""
    _validate_languages(tables)
    resolved = {name: _resolve_dimension(name, tables) for name in [*KEYS, "population"]}
    batches = []
    for table in tables:
        keys = {name: x.map(resolved[name].__getitem__) for name, x in table.dimensions.items()}
        keys["location"] = keys["location"].zip_with(keys.pop("population")).map(_qualify_location)
        batches.append(table.rows | keys)
    return batches


def _resolve_dimension(dimension: str, tables: Sequence[UnresolvedTable]) -> dict[IdAndName, str]:
    row_counts: Counter[IdAndName] = Counter()
    english: dict[int, str] = {}
    translated: dict[int, str] = {}
    for table in tables:
        column = table.dimensions[dimension]
        for entry, count in zip(column.categories, np.bincount(column.codes).tolist(), strict=True):
            row_counts[entry] += count
            if entry.id and entry.name:
                names = translated if table.is_translated else english
                names[entry.id] = min(names.get(entry.id, entry.name), entry.name, key=_rank_name)
    by_id = _label_ids(
        dimension, {entry.id for entry in row_counts if entry.id}, english, translated
    )
    by_name = {x: labels.normalize_label(dimension, x.name) for x in row_counts if not x.id}
    if dimension == "location" and not any(table.from_gbd for table in tables):
        by_name |= _resolve_income_groups(by_name)
    resolved = {entry: by_id[entry.id] if entry.id else by_name[entry] for entry in row_counts}
    spellings: dict[str, str] = {}  # the most frequent of each label's spellings
    for entry, _ in row_counts.most_common():
        spellings.setdefault(_fold_spelling(resolved[entry]), resolved[entry])
    return {entry: spellings[_fold_spelling(label)] for entry, label in resolved.items()}


def _fold_spelling(label: str) -> str:
    """Return a key that ignores letter case, full-width letters and a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def _rank_name(name: str) -> tuple[int, bool, str]:
    """Order one ID's names independently of file order: France before French Republic."""
    return len(name), name.isupper() or name.islower(), name


def _label_ids(
    dimension: str, ids: set[int], english: dict[int, str], translated: dict[int, str]
) -> dict[int, str]:
    """Label each of `ids`. Its number is appended if a lower ID, or a country, has its name."""
    by_id: dict[int, str] = {}
    used = set()
    for number in sorted(ids):
        label = _find_label(dimension, number, english.get(number)) or translated.get(number)
        # `age 44` would be parsed as 44 years.
        fallback = f"age ID {number}" if dimension == "age" else f"{dimension} {number}"
        label = labels.normalize_label(dimension, label or fallback)
        is_homonym = dimension == "location" and is_subnational_id(number, label)
        by_id[number] = (
            f"{label} ({dimension} {number})" if is_homonym or label.casefold() in used else label
        )
        used.add(label.casefold())
    return by_id


def _find_label(dimension: str, number: int, name: str | None) -> str | None:
    """Return GBD's label for the ID `number`, unless its English `name` shows it is the user's."""
    label = labels.LABELS_BY_ID[dimension].get(number)
    if dimension == "location":
        # ID 1 is Global, or a user's first location.
        return (name if number == 1 else label) or name or find_name_by_gbd_id(number)
    if dimension == "age" and label and name:
        interval = parse_age_interval(name)
        return name if interval and interval != parse_age_interval(label) else label
    return label or name


def _resolve_income_groups(locations: dict[IdAndName, str]) -> dict[IdAndName, str]:
    """Beside `Low-income` in a user's table, `High-income` is no GBD super-region."""
    groups = {
        entry: group
        for entry in locations
        if (group := labels.parse_income_group(entry.name))
        and labels.normalize_key(entry.name) != labels.normalize_key(group)
    }
    return groups if len(groups) > 1 else {}


def _validate_languages(tables: Sequence[UnresolvedTable]) -> None:
    """Raise InputError for a file without IDs whose series cannot be matched by name."""
    without_ids = [table for table in tables if not table.has_ids]
    translated = [table for table in without_ids if table.is_translated]
    for table in translated:
        for dimension in ["measure", "metric", "sex"]:
            for entry in table.dimensions[dimension].categories:
                if labels.normalize_key(entry.name) not in labels.MULTILINGUAL_LABELS[dimension]:
                    raise InputError(
                        f"{table.name} has no IDs, and its {dimension} {entry.name!r} is not "
                        f"an English label. {DOWNLOAD_REMEDY}"
                    )
    for table in without_ids[:1] + translated[:1]:
        for other in tables:
            if other.from_gbd and _describe_language(other) != _describe_language(table):
                raise InputError(
                    f"{table.name} has no IDs, so its series cannot be matched with those of "
                    f"{other.name}, which are {_describe_language(other)}. {DOWNLOAD_REMEDY}"
                )


def _describe_language(table: UnresolvedTable) -> str:
    if not any(entry.name for entry in table.dimensions["location"].categories):
        return "only numbered"
    return "in another language" if table.is_translated else "in English"


def _qualify_location(pair: tuple[str, str]) -> str:
    location, population_group = pair
    return (
        location
        if population_group == labels.ALL_POPULATION
        else f"{location} ({population_group})"
    )
