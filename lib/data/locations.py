"""Locations as types, resolved from a label, a GBD ID and the table's other locations."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, lru_cache

from . import countries, iso_names
from .countries import GLOBAL
from .labels import INCOME_GROUPS, clean_label, normalize_key, normalize_label


class LocationLevel(StrEnum):
    GLOBAL = "global"
    SUPER_REGION = "super_region"
    REGION = "region"
    INCOME_GROUP = "income_group"
    SDI_GROUP = "sdi_group"
    COUNTRY = "country"
    OTHER = "other"  # a subnational location, or a group whose members are not known


@dataclass(frozen=True)
class Location:
    name: str
    """The identity across spellings and files."""
    level: LocationLevel
    countries: frozenset[str] = frozenset()
    """The names of a group's member countries, or a country's own name."""
    iso3: str = ""
    region: str = ""
    super_region: str = ""


SDI_GROUPS = {
    44634: "High-middle SDI",
    44635: "High SDI",
    44636: "Low-middle SDI",
    44637: "Low SDI",
    44639: "Middle SDI",
}
GROUPS_BY_GBD_ID = {
    1: GLOBAL,
    4: "Southeast Asia, East Asia, and Oceania",
    5: "East Asia",
    9: "Southeast Asia",
    21: "Oceania",
    31: "Central Europe, Eastern Europe, and Central Asia",
    32: "Central Asia",
    42: "Central Europe",
    56: "Eastern Europe",
    64: "High-income",
    65: "High-income Asia Pacific",
    70: "Australasia",
    73: "Western Europe",
    96: "Southern Latin America",
    100: "High-income North America",
    103: "Latin America and Caribbean",
    104: "Caribbean",
    120: "Andean Latin America",
    124: "Central Latin America",
    134: "Tropical Latin America",
    # Two super-regions consist of one region of the same name, which has an ID of its own.
    **dict.fromkeys([137, 138], "North Africa and Middle East"),
    **dict.fromkeys([158, 159], "South Asia"),
    166: "Sub-Saharan Africa",
    167: "Central Sub-Saharan Africa",
    174: "Eastern Sub-Saharan Africa",
    192: "Southern Sub-Saharan Africa",
    199: "Western Sub-Saharan Africa",
    **SDI_GROUPS,
    **INCOME_GROUPS,
}
# The readers append the ID to a name that another ID has taken.
ID_LABEL_PATTERN = re.compile(r"(?P<name>.+) \(location (?P<id>\d+)\)")


def resolve_locations(labels: Iterable[str]) -> dict[str, Location]:
    """Resolve each of a table's location labels, with the others as context.

    A country's name that is also a subdivision's, such as Georgia or Niger, means the subdivision
    if the table has more of its sibling subdivisions than other countries. Two-letter codes are
    countries if they cannot all be the subdivisions of one.
    """
    locations = {label: parse_location(label) for label in labels}
    others = [label for label, x in locations.items() if x.level is LocationLevel.OTHER]
    if by_code := iso_names.find_countries_by_alpha_2(others):
        return locations | {code: parse_location(name) for code, name in by_code.items()}
    country_names = {x.name for x in locations.values() if x.level is LocationLevel.COUNTRY}
    if not (others and country_names):
        return locations
    sibling_counts = Counter(parent for label in others for parent in iso_names.find_parents(label))
    # Beside `Georgia (US state)`, plain `Georgia` is the country.
    qualified = {label.partition(" (")[0] for label in others}
    for label, location in locations.items():
        for parent in sorted(find_homonym_parents(label)) if label not in qualified else ():
            if sibling_counts[parent] > len(country_names - {location.name, parent}):
                # The first is the label of GBD's ID 533, which must have the same identity.
                qualifier = "US state" if parent == "United States" else f"subdivision of {parent}"
                locations[label] = Location(f"{location.name} ({qualifier})", LocationLevel.OTHER)
    return locations


@lru_cache(maxsize=100_000)
def parse_location(label: str) -> Location:
    """Resolve one label without context: a name in any language, an ISO3 code or a GBD ID."""
    label, known = normalize_label("location", clean_label(label)), _index_known_locations()
    if match := ID_LABEL_PATTERN.fullmatch(label):
        name = find_name_by_gbd_id(int(match["id"]))
        # A user's own ID can equal one of GBD's, so the name must agree with it.
        name = name if normalize_location(match["name"]) == name else None
    elif (key := normalize_key(label)) in known:
        return known[key]
    else:
        name = countries.find_country_by_name(label) or iso_names.find_country_by_translation(label)
    return known[normalize_key(name)] if name else Location(label, LocationLevel.OTHER)


def normalize_location(label: str) -> str:
    """Return one name for a location across files: `VNM` and `Viet Nam` give the same."""
    return parse_location(label).name


def find_name_by_gbd_id(location_id: int) -> str | None:
    """Return the name of the country or group with this GBD ID; None for any other ID."""
    return GROUPS_BY_GBD_ID.get(location_id) or countries.find_country_by_gbd_id(location_id)


def is_subnational_id(location_id: int, name: str) -> bool:
    """Return whether a GBD ID shows that a country's `name` means a subdivision, as Niger State."""
    is_country_name = not find_name_by_gbd_id(location_id) and countries.find_country_by_name(name)
    return bool(is_country_name and find_homonym_parents(name))


def find_homonym_parents(label: str) -> frozenset[str]:
    """Return the countries that have a subdivision named like the country that `label` names.

    A territory such as Puerto Rico is no homonym: it is that subdivision. Nor is a country's
    English name beside its own subdivisions, where it is the national total.
    """
    location = parse_location(label)
    if location.level is not LocationLevel.COUNTRY or iso_names.is_territory(location.iso3):
        return frozenset()
    is_english = label.casefold() == location.name.casefold()
    return iso_names.find_parents(label) - ({location.name} if is_english else set())


@cache
def _index_known_locations() -> dict[str, Location]:
    """Return the groups and countries by `normalize_key` of their name."""
    members = countries.get_all_groups()
    locations = [Location(name, LocationLevel.SDI_GROUP) for name in SDI_GROUPS.values()]
    locations.append(world := Location(GLOBAL, LocationLevel.GLOBAL, frozenset(members[GLOBAL])))
    for level in (LocationLevel.SUPER_REGION, LocationLevel.REGION, LocationLevel.INCOME_GROUP):
        for name in countries.get_country_groups(level):
            locations.append(Location(name, level, frozenset(members[name])))
    names = {row["iso3"]: row["name"] for row in countries.load_country_rows()}
    for row in countries.load_country_rows():
        groups = (row[column] for column in ("iso3", "region", "super_region"))
        parts = frozenset(
            names[code] for code in countries.UNIONS.get(row["iso3"], row["iso3"]).split()
        )
        locations.append(Location(row["name"], LocationLevel.COUNTRY, parts, *groups))
    return {normalize_key(x.name): x for x in locations} | {"world": world}
