"""Age groups as numeric intervals, and the tiling of an interval by a table's age groups."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from .age_labels import MAX_LABEL_AGE, normalize_age_text, parse_age_bounds

ALL_AGES = "All ages"
AGE_STANDARDIZED = "Age-standardized"
UNKNOWN_AGE = "Unknown"
STANDARDIZED_PATTERN = re.compile(
    r"(?:(?P<ages>.+?)[ ,(]+)??"
    r"(?:(?:age[ -]?)?standardi[sz]ed|age[ -]?adjusted|asr|normalise selon l'age|年龄标准化)"
    r"(?: rate)?(?:\)| \(.+\))?"
)
# The labels of records whose age or sex was not recorded.
UNKNOWN_PATTERN = re.compile(
    r"(?:(?:age|sex) )?"
    r"(?:unknown|unk|unspecified|missing|ns|not (?:stated|known|specified|reported))"
    r"(?: age| sex)?|desconocid[oa]|no especificad[oa]|ignorad[oa]|inconnu|unbekannt|不詳|不详"
)


class AgeInterval(NamedTuple):
    """The half-open interval [start, end) of exact ages in years; `end` may be infinite."""

    start: float
    end: float

    def contains(self, other: AgeInterval) -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: AgeInterval) -> bool:
        return self.start < other.end and other.start < self.end

    @property
    def width(self) -> float:
        """The length in years, finite for an open-ended interval too."""
        return min(self.end, MAX_LABEL_AGE + 1) - self.start


LIFETIME = AgeInterval(0, math.inf)


class AgeGroup(NamedTuple):
    """The meaning of an age label. A label that is not understood has every default."""

    interval: AgeInterval | None = None
    is_standardized: bool = False
    """The series is a weighted mean of the rates in `interval`, so it has no population."""
    is_unknown: bool = False
    """The series counts records without an age, which belong to the total of all ages only."""


@lru_cache(maxsize=100_000)
def parse_age_group(label: str) -> AgeGroup:
    """Parse any usual spelling: `5-9 years`, `YEARS5-9`, `[5,10)`, `18+, age-standardized`."""
    text = normalize_age_text(label)
    if UNKNOWN_PATTERN.fullmatch(text):
        return AgeGroup(is_unknown=True)
    standardized = STANDARDIZED_PATTERN.fullmatch(text)
    bounds = parse_age_bounds((standardized["ages"] or "all ages") if standardized else text)
    return AgeGroup(AgeInterval(*bounds) if bounds else None, bool(standardized))


def parse_age_interval(label: str) -> AgeInterval | None:
    """Return the ages of the population behind `label`; None if standardized or not understood."""
    group = parse_age_group(label)
    return None if group.is_standardized else group.interval


def parse_age_intervals(labels: Iterable[str]) -> dict[str, AgeInterval]:
    """Return the interval of each label that has one, youngest first."""
    pairs = ((interval, label) for label in labels if (interval := parse_age_interval(label)))
    return {label: interval for interval, label in sorted(pairs)}


def is_age_standardized(label: str) -> bool:
    """Return True for `Age-standardized` and for labels such as `25+ years, age-standardized`."""
    return parse_age_group(label).is_standardized


def is_all_ages(label: str) -> bool:
    return parse_age_interval(label) == LIFETIME


def format_age_interval(interval: AgeInterval, is_standardized: bool = False) -> str:
    """Return the label in GBD's style, such as `<5 years`, `20-79 years` or `All ages`."""
    start, end = interval
    if interval == LIFETIME:
        return AGE_STANDARDIZED if is_standardized else ALL_AGES
    if start % 1 or (end < math.inf and end % 1):
        first, last = round(365 * start), 365 * end
        text = f"{first}+ days" if end == math.inf else f"{first}-{round(last) - 1} days"
    elif end == math.inf:
        text = f"{start:g}+ years"
    elif start == 0:
        text = "<1 year" if end == 1 else f"<{end:g} years"
    elif end == start + 1:
        text = "1 year" if start == 1 else f"{start:g} years"
    else:
        text = f"{start:g}-{end - 1:g} years"
    return f"{text}, age-standardized" if is_standardized else text


def get_age_extent(labels: Iterable[str]) -> AgeInterval:
    """Return the smallest interval that contains `labels`, of which at least one must have one."""
    starts, ends = zip(*parse_age_intervals(labels).values(), strict=True)
    return AgeInterval(min(starts), max(ends))


def select_finest_ages(labels: Iterable[str]) -> list[str]:
    """Return the age groups that contain no other of `labels`, youngest first. They may overlap."""
    intervals = parse_age_intervals(labels)
    return [
        label
        for label, interval in intervals.items()
        if not any(interval != other and interval.contains(other) for other in intervals.values())
    ]


def tile_ages(labels: Iterable[str], within: AgeInterval = LIFETIME) -> tuple[str, ...]:
    """Return the disjoint age groups that cover the most of `within`, youngest first.

    Only groups that are proper subsets of `within` take part. Of tilings with equal coverage, the
    one with the most groups is returned. This is weighted interval scheduling.
    """
    return _tile_ages(frozenset(labels), within)


@lru_cache(maxsize=10_000)
def _tile_ages(labels: frozenset[str], within: AgeInterval) -> tuple[str, ...]:
    # The best (covered years, group count, groups) among the tilings that end at each age.
    best: dict[float, tuple[float, int, tuple[str, ...]]] = {within.start: (0, 0, ())}
    for label, interval in parse_age_intervals(labels).items():
        if interval != within and within.contains(interval):
            years, count, groups = max(
                tiles for end, tiles in best.items() if end <= interval.start
            )
            tiles = round(years + interval.width, 6), count + 1, (*groups, label)
            best[interval.end] = max(best.get(interval.end, tiles), tiles)
    return max(best.values())[2]


def iter_age_tilings(labels: Iterable[str], within: AgeInterval) -> Iterator[tuple[str, ...]]:
    """Yield `tile_ages`, then the best tiling through each group that no earlier one resolves.

    A tiling resolves a group if both of the group's bounds are among its own.
    """
    intervals = {
        label: interval
        for label, interval in parse_age_intervals(labels).items()
        if interval != within and within.contains(interval)
    }
    tiling = tile_ages(intervals, within)
    unresolved = sorted(intervals, key=lambda label: intervals[label].width)
    while tiling:
        yield tiling
        bounds = {bound for label in tiling for bound in intervals[label]}
        unresolved = [label for label in unresolved if not bounds.issuperset(intervals[label])]
        disjoint = [
            label
            for required in unresolved[:1]
            for label, interval in intervals.items()
            if label == required or not interval.overlaps(intervals[required])
        ]
        tiling = tile_ages(disjoint, within)


def has_age_gap(tiling: Iterable[str]) -> bool:
    """Return whether any age between the groups of `tiling` is in none of them."""
    intervals = parse_age_intervals(tiling).values()
    return any(younger.end < older.start for younger, older in pairwise(intervals))


def find_exact_tiling(labels: Iterable[str], interval: AgeInterval) -> tuple[str, ...]:
    """Return the finest groups that partition `interval`, or its own label, or else ()."""
    intervals = parse_age_intervals(labels)
    tiling = tile_ages(intervals, interval)
    if tiling and get_age_extent(tiling) == interval and not has_age_gap(tiling):
        return tiling
    return tuple(label for label, other in intervals.items() if other == interval)[:1]
