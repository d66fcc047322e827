"""Which of a table's locations partition a group, each population once, and what they lack."""

import math
from collections.abc import Iterable, Mapping, Sequence

from ..formatting import format_list
from . import iso_names
from .aggregation_plan import MAX_LISTED_NAMES, NEGLIGIBLE_FRACTION, Aggregation
from .candidate_aggregations import find_candidates_by_value
from .locations import Location, LocationLevel, parse_location, resolve_locations
from .population import load_un_population
from .provenance import parse_provenance
from .sexes import BOTH
from .strata import NUMBER_LAYER, Block, Strata

WEIGHT_YEAR = 2020  # the year whose populations say what fraction of a group a country is
GBD_PARTS_OF_CHINA = {"Hong Kong", "Macau"}  # other sources count them separately

# The smallest units of a location: its countries, or its own case-folded name if it has none.
type Units = frozenset[str]


class LocationPlanner:
    """Plans groups of locations, from countries or from any larger parts that fit inside them."""

    def __init__(
        self, built_in: Iterable[str], own_groups: Mapping[str, Iterable[str]], strata: Strata
    ) -> None:
        """`built_in` names regions and the like, and `own_groups` lists each group's members."""
        self.strata = strata
        self.locations = resolve_locations(strata.keys["location"].unique())
        # A member that is spelled as in the table means what it means there.
        in_table = {label.casefold(): location for label, location in self.locations.items()}
        resolved = resolve_locations({label for labels in own_groups.values() for label in labels})
        self.groups = {name: {parse_location(name)} for name in built_in} | {
            name: {in_table.get(label.casefold(), resolved[label]) for label in labels}
            for name, labels in own_groups.items()
        }
        self._plans: dict[tuple[tuple[str, ...], bool], list[Aggregation]] = {}

    def plan_totals(self, block: Block) -> list[Aggregation]:
        is_gbd = parse_provenance(block.subject.source, block.subject.release).is_gbd
        if (block.labels, is_gbd) not in self._plans:
            locations = {label: self.locations[label] for label in block.labels}
            parents = self._find_parents(block, is_gbd)
            self._plans[block.labels, is_gbd] = [
                _plan_group(name, members, locations, parents)
                for name, members in self.groups.items()
            ]
        return self._plans[block.labels, is_gbd]

    def describe_ungrouped_locations(self) -> str:
        """Return a note on the table's countries and other locations that are in no group."""
        grouped = {
            unit for members in self.groups.values() for x in members for unit in _get_units(x)
        }
        grouped |= {name.casefold() for name in self.groups}
        names = [
            label
            for label, location in self.locations.items()
            if location.level in (LocationLevel.COUNTRY, LocationLevel.OTHER)
            and not _get_units(location) <= grouped
        ]
        listed = format_list(names, MAX_LISTED_NAMES)
        return listed and f"In no group, and so in no total of locations: {listed}."

    def _find_parents(self, block: Block, is_gbd: bool) -> dict[Location, Units]:
        """Return the units that may contain each subnational member of a group.

        A sum in the table's values decides, or else the subdivisions of ISO 3166.
        """
        members = set().union(*self.groups.values())
        parents = {
            x: frozenset(["China"]) for x in members if is_gbd and x.name in GBD_PARTS_OF_CHINA
        }
        if subnational := {x for x in members if x.level is LocationLevel.OTHER}:
            parents |= {x: iso_names.find_parents(x.name) for x in subnational}
            values = self.strata.layers[block.indices.T, NUMBER_LAYER].reshape(
                len(block.labels), -1
            )
            for total, parts in find_candidates_by_value(block.labels, values):
                for part in subnational.intersection(self.locations[label] for label in parts):
                    parents[part] = _get_units(self.locations[total])
        return parents


def _plan_group(
    name: str,
    members: set[Location],
    locations: dict[str, Location],
    parents: dict[Location, Units],
) -> Aggregation:
    """Plan one group of `members` from the table's `locations`, by label."""
    required = frozenset().union(*map(_get_units, members))
    units = {label: _get_units(x) for label, x in locations.items() if _get_units(x) <= required}
    available = frozenset().union(*units.values())
    required -= {
        unit for x in members if parents.get(x, frozenset()) & available for unit in _get_units(x)
    }
    by_size = sorted(
        (label for label in units if units[label] <= required), key=lambda x: len(units[x])
    )
    # Regions and income groups intersect, so no single order always covers the most.
    by_income = sorted(by_size, key=lambda x: locations[x].level is not LocationLevel.INCOME_GROUP)
    covers = (_cover_units(required, order, units) for order in (by_size, by_size[::-1], by_income))
    parts, missing = min(covers, key=lambda cover: len(cover[1]))
    if not parts:
        note = "A group is not added if the table has none of its locations."
        return Aggregation(name, name, notes=[note])

    notes = _describe_overlaps(name, members, locations, parents, parts)
    if not missing:
        return Aggregation(name, name, [parts], notes)
    names = {unit: x.name for x in members if not x.countries for unit in _get_units(x)}
    listed = format_list(sorted(names.get(unit, unit) for unit in missing), MAX_LISTED_NAMES)
    if (
        _sum_population(missing)
        <= NEGLIGIBLE_FRACTION * _sum_population(required - missing)
        < math.inf
    ):
        note = f"{name} lacks {listed}: under {NEGLIGIBLE_FRACTION:.1%} of its population."
        return Aggregation(name, name, [parts], [*notes, note])
    if len(parts) == 1:
        return Aggregation(name, name, notes=[f"{name} is not added, as the table lacks {listed}."])
    noun = "locations" if names else "countries"
    label = f"{name} ({len(required - missing)} of {len(required)} {noun})"
    return Aggregation(name, label, [parts], [*notes, f"{label} lacks {listed}."])


def _describe_overlaps(
    name: str,
    members: set[Location],
    locations: dict[str, Location],
    parents: dict[Location, Units],
    parts: Sequence[str],
) -> list[str]:
    """Return notes on the members that lie within another part, or that may."""
    summed, notes = {locations[label] for label in parts}, []
    if skipped := [
        label
        for label, x in locations.items()
        if x in members and x not in summed and x.name != name
    ]:
        notes.append(
            f"{name} counts {format_list(skipped, MAX_LISTED_NAMES)} once, within its other parts."
        )
    unverified = [x for x in parts if locations[x] in parents and not parents[locations[x]]]
    if unverified and any(location.countries for location in summed):
        notes.append(
            f"{name} adds {format_list(unverified, MAX_LISTED_NAMES)} to whole countries. Remove "
            "any that lies within one of those, or it is counted twice."
        )
    return notes


def _cover_units(
    required: Units, labels: list[str], units: dict[str, Units]
) -> tuple[list[str], Units]:
    """Return the `labels` that overlap no earlier one, and the units that they leave uncovered."""
    parts, missing = [], set(required)
    for label in labels:
        if units[label] <= missing:
            parts.append(label)
            missing -= units[label]
    return parts, frozenset(missing)


def _get_units(location: Location) -> Units:
    return location.countries or frozenset([location.name.casefold()])


def _sum_population(units: Units) -> float:
    """Return the UN's population of `units`, or infinity unless it lists them all."""
    entries = [load_un_population().entries.get((unit, BOTH)) for unit in units]
    return math.fsum(
        x.values[:, x.years.index(WEIGHT_YEAR)].sum() if x else math.inf for x in entries
    )
