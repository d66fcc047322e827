"""A map of values by country, drawn with Matplotlib in the Equal Earth projection."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.path import Path

from ..data.shapes import load_country_shapes, load_disputed_borders, simplify_ring

CLASS_COUNT = 6
MISSING_COLOR = "0.82"
GRID_CELLS = 400  # across a map; vertices in the same cell are merged, which keeps the files small
WORLD_SPAN_DEGREES = 150  # countries that span more longitude are drawn on a world map
EQUAL_EARTH_COEFFICIENTS = [0, 1.340264, 0, -0.081106, 0, 0, 0, 0.000893, 0, 0.003796]


@dataclass(frozen=True, eq=False)
class BaseMap:
    """The projected shapes around some countries, for any number of panels."""

    paths: dict[str, Path]  # by ISO3 code
    markers: dict[str, np.ndarray]  # the position of each small country
    disputed_borders: list[np.ndarray]
    corners: np.ndarray  # [lower left, upper right] x [x, y]

    @classmethod
    def from_countries(cls, iso3_codes: Collection[str]) -> Self:
        shapes = load_country_shapes()
        outlines = [
            max(shapes[code].rings, key=lambda ring: np.ptp(ring, axis=0).prod())
            for code in iso3_codes
        ]
        points = np.concatenate([*outlines, [shapes[code].center for code in iso3_codes]])
        is_world = np.ptp(points[:, 0]) > WORLD_SPAN_DEGREES
        if is_world:
            points = np.array([[-180, 0], [180, 0], [0, -56], [0, 83]])
        meridian = (points[:, 0].min() + points[:, 0].max()) / 2
        projected = project_equal_earth(points, meridian)
        center = (projected.min(axis=0) + projected.max(axis=0)) / 2
        width = max(*np.ptp(projected, axis=0) * [1, 2.2], 0.2) * (1.01 if is_world else 1.1)
        corners = center + np.outer([-0.5, 0.5], [width, width / 2.2])
        paths = {}
        for code, shape in shapes.items():
            rings = (project_equal_earth(ring, meridian) for ring in shape.rings)
            visible = (ring for ring in rings if _overlaps_box(ring, corners))
            merged = (simplify_ring(ring, width / GRID_CELLS) for ring in visible)
            if parts := [Path(ring, closed=True) for ring in merged if len(ring) > 3]:
                paths[code] = Path.make_compound_path(*parts)
        markers = {
            code: project_equal_earth(np.array([shapes[code].center]), meridian)[0]
            for code in sorted(shapes, key=lambda code: code in iso3_codes)  # those are drawn last
            if shapes[code].is_small or (code in iso3_codes and code not in paths)
        }
        borders = [project_equal_earth(line, meridian) for line in load_disputed_borders()]
        return cls(paths, markers, borders, corners)

    def draw_values(self, panel: Axes, values: Mapping[str, float], scale: ScalarMappable) -> None:
        """Color each country by its entry in `values`. One without a finite value is gray."""

        def get_colors(codes: Collection[str]) -> np.ndarray:
            return scale.to_rgba(np.ma.masked_invalid([values.get(c, np.nan) for c in codes]))

        style: dict[str, Any] = {"edgecolors": "0.3", "linewidths": 0.15}
        colors = get_colors(self.paths)
        panel.add_collection(PathCollection(list(self.paths.values()), facecolors=colors, **style))
        borders = LineCollection(
            self.disputed_borders, colors="0.1", linewidths=0.3, linestyles=":"
        )
        panel.add_collection(borders)
        x, y = np.transpose(list(self.markers.values()))
        panel.scatter(x, y, 6, get_colors(self.markers), zorder=3, **style)
        panel.set(xlim=self.corners[:, 0], ylim=self.corners[:, 1], aspect="equal")
        panel.set_axis_off()


def create_color_scale(values: np.ndarray, is_diverging: bool) -> ScalarMappable:
    """Return quantile classes of `values`; if `is_diverging`, blue below 0 and red above."""
    values = values[np.isfinite(values)]
    quantiles = np.quantile(values if values.size else [0], np.linspace(0, 1, CLASS_COUNT + 1))
    low, high = quantiles[[0, -1]]
    inner = np.array([float(f"{value:.2g}") for value in quantiles[1:-1]])
    if is_diverging and low < 0 < high:
        inner = np.append(inner, 0) if abs(inner).argmin() in (0, len(inner) - 1) else inner
        inner[abs(inner).argmin()] = 0
    edges = np.array([low, *np.unique(inner[(low < inner) & (inner < high)]), high])
    edges[-1] = np.nextafter(high, np.inf)
    is_negative = (edges[1:] <= 0) & is_diverging
    blues = matplotlib.colormaps["Blues_r"](np.linspace(0.1, 0.9, is_negative.sum() + 2)[1:-1])
    reds = matplotlib.colormaps["OrRd" if is_diverging else "YlGnBu"]
    colors = np.vstack([blues, reds(np.linspace(0.12, 0.92, (~is_negative).sum()))])
    colormap = ListedColormap(colors).with_extremes(bad=MISSING_COLOR)
    return ScalarMappable(BoundaryNorm(edges, len(colors)), colormap)


def draw_color_bar(
    panel: Axes, scale: ScalarMappable, label: str, format_tick: Callable[[float], str]
) -> None:
    bar = panel.figure.colorbar(
        scale, cax=panel.inset_axes((0.08, -0.07, 0.84, 0.04)), orientation="horizontal"
    )
    assert isinstance(scale.norm, BoundaryNorm)
    edges = scale.norm.boundaries
    bar.set_ticks(edges, labels=[format_tick(edge) for edge in edges], size=6.5)
    bar.set_label(label, size=7.5)


def project_equal_earth(points: np.ndarray, meridian: float = 0) -> np.ndarray:
    """Project `points` [point, (longitude, latitude)] about `meridian`, all in degrees.

    Savric, Patterson and Jenny (2019). The result is [point, (x, y)], in Earth radii.
    """
    longitude, latitude = np.radians(points - [meridian, 0]).T
    theta = np.arcsin(np.sqrt(3) / 2 * np.sin(latitude))
    coefficients = np.array(EQUAL_EARTH_COEFFICIENTS)
    powers = np.vander(theta, len(coefficients), increasing=True)
    slope = powers[:, :-1] @ (coefficients * np.arange(len(coefficients)))[1:]
    return np.c_[2 / np.sqrt(3) * longitude * np.cos(theta) / slope, powers @ coefficients]


def _overlaps_box(ring: np.ndarray, corners: np.ndarray) -> bool:
    return bool((ring.max(axis=0) > corners[0]).all() and (ring.min(axis=0) < corners[1]).all())
