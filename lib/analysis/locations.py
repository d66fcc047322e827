"""The nesting of a table's locations."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from ..data.countries import GLOBAL, get_country_groups, list_gbd_countries
from ..data.iso_names import are_disjoint_subdivisions, find_parents
from ..data.locations import Location, LocationLevel, resolve_locations

LEVEL_ORDER = [
    LocationLevel.GLOBAL,
    LocationLevel.SDI_GROUP,
    LocationLevel.INCOME_GROUP,
    LocationLevel.SUPER_REGION,
    LocationLevel.REGION,
    LocationLevel.COUNTRY,
    LocationLevel.OTHER,
]


@dataclass(frozen=True)
class LocationTree:
    """Each label's location, and its parent: the smallest location of the table that contains it.

    Income and SDI groups cut across the regions, so they are never parents.
    """

    locations: Mapping[str, Location]
    parents: Mapping[str, str | None]

    @classmethod
    def from_labels(cls, labels: Iterable[str], total: str = GLOBAL) -> Self:
        """Nest `labels`. If `total` is among them, it contains all the others."""
        locations = resolve_locations(labels)
        if total in locations and total != GLOBAL:
            locations[total] = Location(total, LocationLevel.GLOBAL)
        containers = [
            (label, location)
            for level in (LocationLevel.REGION, LocationLevel.SUPER_REGION, LocationLevel.GLOBAL)
            for label, location in locations.items()
            if location.level is level
        ]
        parents = {
            label: next((name for name, other in containers if _contains(other, location)), None)
            for label, location in locations.items()
        }
        return cls(locations, parents | _find_subdivision_parents(locations))

    def get_level(self, label: str) -> LocationLevel:
        return self.locations[label].level

    def get_depth(self, label: str) -> int:
        parent = self.parents[label]
        return 0 if parent is None else 1 + self.get_depth(parent)

    def is_within(self, label: str, ancestor: str) -> bool:
        parent = self.parents[label]
        return parent is not None and (parent == ancestor or self.is_within(parent, ancestor))

    def group_by_level(self) -> dict[LocationLevel, list[str]]:
        """Return the labels of each level that has any, the widest level first."""
        labels = sorted(self.locations, key=lambda label: LEVEL_ORDER.index(self.get_level(label)))
        return {level: list(group) for level, group in groupby(labels, self.get_level)}

    def find_partition(self) -> list[str]:
        """Return disjoint locations that cover all the others, or [] if none are known to."""
        roots = [label for label, parent in self.parents.items() if parent is None]
        income_groups = [x for x in roots if self.get_level(x) is LocationLevel.INCOME_GROUP]
        if len(income_groups) == len(get_country_groups("income_group")):
            return income_groups
        if all(self.get_level(label) is LocationLevel.OTHER for label in roots):
            return roots if are_disjoint_subdivisions(roots) else []
        # Only GBD's countries and groups are known not to overlap, unlike Russia and the USSR.
        members = [self.locations[label].countries & set(list_gbd_countries()) for label in roots]
        is_disjoint = sum(map(len, members)) == len(frozenset().union(*members))
        return roots if all(members) and is_disjoint else []

    def sort_depth_first(self, labels: Iterable[str]) -> list[str]:
        """Put each location after its parent. Siblings go by level, then in the given order."""
        children = defaultdict(list)
        # Nothing says whether a location of unknown level lies above or below a country.
        ranks = {level: rank for rank, level in enumerate(LEVEL_ORDER)}
        ranks[LocationLevel.OTHER] = ranks[LocationLevel.COUNTRY]
        for label in sorted(labels, key=lambda label: ranks[self.get_level(label)]):
            children[self.parents[label]].append(label)

        def iter_descendants(parent: str | None) -> Iterator[str]:
            for child in children[parent]:
                yield child
                yield from iter_descendants(child)

        return list(iter_descendants(None))


def _find_subdivision_parents(locations: Mapping[str, Location]) -> dict[str, str]:
    """Return the country of each subdivision, by label, where the table has that country.

    GBD spells some subdivisions its own way. So if most belong to the only country, all do.
    """
    countries = {
        x.name: label for label, x in locations.items() if x.level is LocationLevel.COUNTRY
    }
    others = [label for label, x in locations.items() if x.level is LocationLevel.OTHER]
    parents = {
        label: countries[min(names)]
        for label in (others if countries else [])
        if len(names := find_parents(label) & countries.keys()) == 1
    }
    if len(countries) == 1 and 2 * len(parents) > len(others):
        return dict.fromkeys(others, *countries.values())
    return parents


def _contains(container: Location, location: Location) -> bool:
    if LEVEL_ORDER.index(container.level) >= LEVEL_ORDER.index(location.level):
        return False
    is_subset = bool(location.countries) and location.countries <= container.countries
    return is_subset or container.level is LocationLevel.GLOBAL
