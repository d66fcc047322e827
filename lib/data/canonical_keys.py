"""Series keys with one label for each meaning, so that no result depends on a spelling."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .ages import UNKNOWN_AGE, format_age_interval, parse_age_group
from .labels import clean_label, normalize_label
from .locations import resolve_locations
from .panel import SeriesKey
from .sexes import parse_sex
from .table import KEYS


def map_canonical_labels(dimension: str, labels: Iterable[str]) -> dict[str, str]:
    """Return the canonical label of each of a table's `labels` in one key column."""
    match dimension:
        case "location":
            return {label: location.name for label, location in resolve_locations(labels).items()}
        case "age":
            return {label: _canonicalize_age(label) for label in labels}
        case "sex":
            return {label: parse_sex(label) or label for label in labels}
    return {label: normalize_label(dimension, clean_label(label)) for label in labels}


def canonicalize_keys(keys: Sequence[SeriesKey]) -> list[SeriesKey]:
    """Return `keys` with canonical labels.

    Series that differ only in spelling, such as Japan and Japon, stay distinct: all but the one
    nearest to the canonical key retain the labels in which they differ from it.
    """
    columns = [
        map(map_canonical_labels(dimension, set(labels)).__getitem__, labels)
        for dimension, labels in zip(KEYS, zip(*keys, strict=True), strict=True)
    ]
    canonical = list(map(SeriesKey, *columns, strict=True))
    if len(set(canonical)) == len(keys):
        return canonical
    indices_by_key = defaultdict(list)
    for index, key in enumerate(canonical):
        indices_by_key[key].append(index)
    for key, indices in indices_by_key.items():
        nearest = max(
            indices, key=lambda index: sum(map(str.__eq__, keys[index], key, strict=True))
        )
        for index in indices:
            labels = zip(keys[index], keys[nearest], key, strict=True)
            canonical[index] = SeriesKey(
                *(new if own == other else own for own, other, new in labels)
            )
    return canonical


def _canonicalize_age(label: str) -> str:
    interval, is_standardized, is_unknown = parse_age_group(label)
    # Bounds within the first year have no exact label in years.
    if interval is None or any(0 < bound < 1 for bound in interval):
        return UNKNOWN_AGE if is_unknown else label
    return format_age_interval(interval, is_standardized)
