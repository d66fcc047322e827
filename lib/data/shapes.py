"""Country shapes from Natural Earth 1:50m (public domain), simplified to 7 km for drawing."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
lazy from scipy.spatial import KDTree

COUNTRIES_PATH = Path(__file__).with_name("world_countries.geojson")
DISPUTED_BORDERS_PATH = Path(__file__).with_name("disputed_borders.geojson")
MAP_NOTICE = "Shapes: Natural Earth. The borders imply no view on the status of any territory."
EARTH_RADIUS_KM = 6371


@dataclass(frozen=True, eq=False)
class CountryShape:
    """All points are (longitude, latitude), in degrees."""

    name: str
    polygons: list[list[np.ndarray]]  # rings [point, 2]: the outer one anticlockwise, then holes
    center: tuple[float, float]
    is_small: bool  # needs a marker to be visible on a world map

    @property
    def rings(self) -> list[np.ndarray]:
        return [ring for polygon in self.polygons for ring in polygon]


@cache
def load_country_shapes() -> dict[str, CountryShape]:
    """Return the shapes by ISO3 code."""
    shapes = {}
    for feature in json.loads(COUNTRIES_PATH.read_bytes())["features"]:
        geometry, properties = feature["geometry"], feature["properties"]
        coordinates = geometry["coordinates"]
        polygons = [coordinates] if geometry["type"] == "Polygon" else coordinates
        shapes[properties["iso3"]] = CountryShape(
            properties["name"],
            [[np.array(ring, float) for ring in polygon] for polygon in polygons],
            (properties["lon"], properties["lat"]),
            properties["small"],
        )
    return shapes


@cache
def load_disputed_borders() -> list[np.ndarray]:
    """Return lines [point, 2] of longitude and latitude, which GBD's maps draw dashed."""
    features = json.loads(DISPUTED_BORDERS_PATH.read_bytes())["features"]
    return [np.array(feature["geometry"]["coordinates"], float) for feature in features]


def compute_border_distances(iso3: str) -> dict[str, float]:
    """Return the kilometers from `iso3` to each country by ISO3 code: 0 for a shared border.

    The result is empty if `iso3` has no shape.
    """
    shapes = load_country_shapes()
    if iso3 not in shapes:
        return {}
    tree = KDTree(_to_unit_vectors(shapes[iso3]))
    chords = {code: tree.query(_to_unit_vectors(shape))[0].min() for code, shape in shapes.items()}
    return {code: 2 * EARTH_RADIUS_KM * np.arcsin(chord / 2) for code, chord in chords.items()}


def simplify_ring(ring: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the closed `ring` without the vertices that are in their predecessor's grid cell."""
    is_kept = np.diff(ring // cell_size, axis=0, prepend=np.nan).any(axis=1)
    is_kept[-1] = True
    return ring[is_kept]


def _to_unit_vectors(shape: CountryShape) -> np.ndarray:
    longitude, latitude = np.radians(np.concatenate(shape.rings)).T
    radius = np.cos(latitude)
    return np.c_[radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
