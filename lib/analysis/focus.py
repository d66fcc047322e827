"""One location among its peers: its rank and its neighbours."""

import difflib
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import pandas as pd

from ..data.locations import Location, LocationLevel, normalize_location, resolve_locations
from ..data.shapes import compute_border_distances
from ..errors import InputError
from ..formatting import format_list
from .estimates import BurdenEstimates, SeriesSummary, TableRow

MAX_NEIGHBOURS = 6


@dataclass(frozen=True, eq=False)
class FocusComparison:
    """The lead topic's rate, or else its count, in every location at the focus location's level."""

    series: SeriesSummary
    peers: Mapping[str, SeriesSummary]  # by location, including the focus
    # location x year: the last estimate's and each reported year's rank; 1 is the highest value
    ranks: pd.DataFrame
    neighbours: list[TableRow]  # nearest first
    is_geographic: bool  # the neighbours are nearest on the map, not in rank

    @classmethod
    def from_estimates(cls, estimates: BurdenEstimates) -> Self | None:
        """Compare the headline location with its peers. Return None if it has none."""
        series = estimates.headlines[0][-1]
        location = series.key.location
        variants = estimates.find_variants(series, "location")
        peers = {
            name: variants[name]
            for name in estimates.locations.group_by_level()[
                estimates.locations.get_level(location)
            ]
            if name in variants and variants[name].last.year == series.last.year
        }
        if len(peers) < 2:
            return None
        values = {
            name: {point.year: point.level.value for point in (peer.last, *peer.projections)}
            for name, peer in peers.items()
        }
        ranks = pd.DataFrame.from_dict(values, "index").rank(method="min", ascending=False)
        last_ranks = ranks[series.last.year]
        others = (last_ranks - last_ranks[location]).abs().drop(location).sort_values(kind="stable")
        names, is_geographic = others.index.tolist(), False
        if estimates.locations.get_level(location) is LocationLevel.COUNTRY:
            names = _sort_by_distance(location, names, estimates.locations.locations)
            is_geographic = True
        rows = {row[-1].key: row for row in estimates.rows}
        neighbours = [rows[peers[name].key] for name in names[:MAX_NEIGHBOURS]]
        return cls(series, peers, ranks.astype("Int64"), neighbours, is_geographic)


def resolve_focus(focus: str, locations: Collection[str]) -> str:
    """Return the one of `locations` that `focus` names, in any case or by another country name."""
    identity = normalize_location(focus)
    matches = [
        *(name for name in locations if name == focus),
        *(name for name in locations if name.casefold() == focus.strip().casefold()),
        *(name for name, other in resolve_locations(locations).items() if other.name == identity),
    ]
    if not matches:
        similar = difflib.get_close_matches(focus, locations) or sorted(locations)
        raise InputError(
            f"--focus must be a location of the selected data, such as {format_list(similar, 6)}, "
            f"got {focus!r}. For a region or a group of countries, also give --add."
        )
    return matches[0]


def _sort_by_distance(
    focus: str, labels: list[str], locations: Mapping[str, Location]
) -> list[str]:
    """Sort by the distance between borders. Among adjoining countries, the region's come first."""
    own = locations[focus]
    distances = compute_border_distances(own.iso3)
    return sorted(
        labels,
        key=lambda label: (
            distances.get(locations[label].iso3, math.inf),
            locations[label].region != own.region,
        ),
    )
