"""Which labels may be the parts of which. `Hierarchy` keeps those that the history confirms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from .ages import LIFETIME, iter_age_tilings, parse_age_group, parse_age_intervals
from .labels import ALL_CAUSES
from .locations import Location, LocationLevel, parse_location
from .sexes import BOTH, FEMALE, MALE, OTHER_SEX, parse_sex

# A cause's name usually starts with its parent's. These are the exceptions.
PARENT_CAUSES = {
    "Diabetes mellitus": "Diabetes and kidney diseases",
    "Chronic kidney disease": "Diabetes and kidney diseases",
}
# The levels whose locations partition a group, in order of preference.
PART_LEVELS = {
    LocationLevel.GLOBAL: (
        LocationLevel.COUNTRY,
        LocationLevel.REGION,
        LocationLevel.SUPER_REGION,
        LocationLevel.INCOME_GROUP,
        LocationLevel.SDI_GROUP,
    ),
    LocationLevel.SUPER_REGION: (LocationLevel.COUNTRY, LocationLevel.REGION),
    LocationLevel.REGION: (LocationLevel.COUNTRY,),
    LocationLevel.INCOME_GROUP: (LocationLevel.COUNTRY,),
}
# The search by value tries the largest labels as totals, on a sample of the history.
MAX_SEARCHED_TOTALS, MAX_SEARCHED_PARTS, MAX_SAMPLE_COUNT = 40, 400, 600
SEARCH_TOLERANCE = 2e-4


class CandidateAggregation(NamedTuple):
    total: str
    parts: tuple[str, ...]


def find_candidates(dimension: str, labels: Sequence[str]) -> Iterator[CandidateAggregation]:
    """Yield the aggregations that `labels` of one key column imply. A part may be absent."""
    match dimension:
        case "sex":
            yield from _find_sex_candidates(labels)
        case "measure":
            yield CandidateAggregation("DALYs", ("YLDs", "YLLs"))
        case "risk":
            yield from (CandidateAggregation("Total", (x,)) for x in labels if x != "Total")
        case "cause":
            yield from _find_cause_candidates(labels)
        case "age":
            yield from _find_age_candidates(labels)
        case "location":
            yield from _find_location_candidates(labels)


def needs_search_by_value(dimension: str, labels: Sequence[str]) -> bool:
    """Return whether `labels` can contain a total that their names do not reveal."""
    if dimension == "location":
        return any(parse_location(label).level is LocationLevel.OTHER for label in labels)
    return dimension == "cause"


def find_candidates_by_value(
    labels: Sequence[str], values: np.ndarray
) -> Iterator[CandidateAggregation]:
    """Yield the labels that are the sum of several others, such as a country and its states.

    `values` is [label, sample], with NaN where a label has no value.
    """
    values = values[:, :: 1 + values.shape[1] // MAX_SAMPLE_COUNT]
    filled = np.nan_to_num(values)
    by_size = np.argsort(filled.sum(axis=1), kind="stable")
    is_total = np.zeros(len(labels), bool)
    for rank in range(max(2, len(labels) - MAX_SEARCHED_TOTALS), len(labels)):
        total, smaller = by_size[rank], by_size[:rank]
        is_positive = values[total] > 0
        pool = smaller[~is_total[smaller]]
        fractions = filled[pool][:, is_positive] / values[total, is_positive]
        is_smaller = (fractions < 1 + SEARCH_TOLERANCE).all(axis=1) & fractions.any(axis=1)
        parts = pool[is_smaller][_select_unit_sum(fractions[is_smaller])]
        if len(parts) > 1:
            is_total[total] = True
            yield CandidateAggregation(labels[total], tuple(labels[part] for part in parts))


def _select_unit_sum(fractions: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of `fractions` [label, sample] that sum to 1 in every sample."""
    label_count, sample_count = fractions.shape
    mask = np.ones(label_count, bool)
    if 1 < label_count <= min(MAX_SEARCHED_PARTS, sample_count) and fractions.sum(0).min() > 1:
        mask = nnls(fractions.T, np.ones(sample_count), maxiter=100 * label_count)[0] > 0.5
    return mask & (abs(fractions[mask].sum(axis=0) - 1) < SEARCH_TOLERANCE).all()


def _find_cause_candidates(labels: Sequence[str]) -> Iterator[CandidateAggregation]:
    for parent in labels:
        children = tuple(
            label
            for label in labels
            if label.startswith(f"{parent} ") or PARENT_CAUSES.get(label) == parent
        )
        if children:
            yield CandidateAggregation(parent, children)
    causes = tuple(label for label in labels if label != ALL_CAUSES)
    yield CandidateAggregation(ALL_CAUSES, causes)
    yield from (CandidateAggregation(ALL_CAUSES, (cause,)) for cause in causes)


def _find_sex_candidates(labels: Sequence[str]) -> Iterator[CandidateAggregation]:
    if others := [label for label in labels if parse_sex(label) == OTHER_SEX]:
        yield CandidateAggregation(BOTH, (FEMALE, MALE, *others))
    yield CandidateAggregation(BOTH, (FEMALE, MALE))


def _find_age_candidates(labels: Sequence[str]) -> Iterator[CandidateAggregation]:
    unknown = [label for label in labels if parse_age_group(label).is_unknown]
    for total, interval in parse_age_intervals(labels).items():
        for tiling in iter_age_tilings(labels, interval):
            if unknown and interval == LIFETIME:
                yield CandidateAggregation(total, (*tiling, *unknown))
            yield CandidateAggregation(total, tiling)


def _find_location_candidates(labels: Sequence[str]) -> Iterator[CandidateAggregation]:
    """Yield each group of countries with its members at each finer level."""
    locations = {label: parse_location(label) for label in labels}
    # A location under two labels, such as a region with two IDs, is a part only once.
    unique = {location: label for label, location in reversed(locations.items())}
    for label, total in locations.items():
        for level in PART_LEVELS.get(total.level, ()):
            parts = tuple(
                part_label
                for part, part_label in unique.items()
                if _has_level(part, level) and part.countries < total.countries
            )
            yield CandidateAggregation(label, parts)


def _has_level(location: Location, level: LocationLevel) -> bool:
    """Only GBD's countries are parts. A super-region of one region has both levels."""
    if level is LocationLevel.SUPER_REGION and location.level is LocationLevel.REGION:
        return parse_location(min(location.countries)).super_region == location.name
    return location.level is level and (level is not LocationLevel.COUNTRY or bool(location.region))
