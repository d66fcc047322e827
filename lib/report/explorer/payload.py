"""The data that the explorer's script reads, as JSON-compatible values."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.estimates import BurdenEstimates
from ...analysis.ordering import is_age_group
from ...data.countries import load_country_rows
from ...data.locations import Location
from ...data.shapes import CountryShape, load_country_shapes, load_disputed_borders, simplify_ring
from ...data.table import KEYS

MAX_SERIES = 50_000  # about 50 MB of page
MAX_CELL_DEGREES = 0.6  # a pixel of the world map; drawing time is linear in the vertices
BLOCK_KEYS = [name for name in KEYS if name != "location"]


def build_payload(estimates: BurdenEstimates, catalog: pd.DataFrame) -> dict[str, Any]:
    """Return the series of `catalog` in blocks: one series in all of its locations.

    A block's `values` are base 64 of little-endian float32 [location, (value, lower, upper), year],
    in the data's own unit. The page decodes only the block in view.
    """
    history, forecast = estimates.table, estimates.forecast
    last_year = int(history["year"].max())
    final_year = last_year if forecast is None else int(forecast["year"].max())
    years = range(int(history["year"].min()), final_year + 1)
    selected = _limit_series(catalog)
    keys = pd.MultiIndex.from_frame(selected[KEYS])
    values = np.full((len(keys), 3, len(years)), np.nan, "<f4")
    rows, indices = _match_rows(history, keys)
    values[indices, :, rows["year"] - years.start] = rows[["value", "lower", "upper"]].to_numpy(
        float
    )
    about = pd.DataFrame({"intervalType": "", "extrapolatedFrom": 0}, selected.index)
    if forecast is not None:
        rows, indices = _match_rows(forecast, keys)
        values[indices, :, rows["year"] - years.start] = rows[["value", "lower_95", "upper_95"]]
        about.loc[indices, "intervalType"] = rows["interval_type"].to_numpy()
        first_years = rows["year"].where(rows["extrapolation"]).groupby(indices).min().dropna()
        about.loc[first_years.index, "extrapolatedFrom"] = first_years.astype(int)

    location_indices, labels = pd.factorize(selected["location"])
    blocks = []
    for _, block in selected.groupby(BLOCK_KEYS, sort=False):
        first = block.iloc[0]
        blocks.append(
            first[[*BLOCK_KEYS, "topic", "unit", "factor"]].to_dict()
            | about.loc[block.index].to_dict("list")
            | {
                "locations": location_indices[block.index].tolist(),
                "values": base64.b64encode(values[block.index].tobytes()).decode(),
            }
        )
    locations = {label: estimates.locations.locations[label] for label in labels}

    spellings = {row["name"]: row["spellings"].split("|") for row in load_country_rows()}
    return {
        "firstYear": years.start,
        "lastYear": last_year,
        "finalYear": final_year,
        "defaultYear": estimates.years[0] if estimates.years else last_year,
        "defaultSeries": estimates.headlines[0][-1].key._asdict(),
        "omittedCount": len(catalog) - len(selected),
        "locations": [
            {
                "label": label,
                "names": [x.name, *spellings.get(x.name, [])],
                "iso3": x.iso3,
                "level": x.level,
            }
            for label, x in locations.items()
        ],
        "blocks": blocks,
        "map": _build_map(locations),
    }


def _limit_series(catalog: pd.DataFrame) -> pd.DataFrame:
    """Return at most `MAX_SERIES` rows of `catalog`, dropping single age groups first."""
    ages = catalog["age"]
    is_grouped = ages.map({age: is_age_group(age) for age in ages.unique()}).to_numpy()
    block_indices = catalog.groupby(BLOCK_KEYS, sort=False).ngroup().to_numpy()
    kept = np.sort(np.lexsort([block_indices, is_grouped])[:MAX_SERIES])
    return catalog.iloc[kept].reset_index(drop=True)


def _match_rows(table: pd.DataFrame, keys: pd.MultiIndex) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the rows of `table` whose series is in `keys`, and their indices in `keys`."""
    indices = keys.get_indexer(pd.MultiIndex.from_frame(table[KEYS]))
    return table[indices >= 0], indices[indices >= 0]


def _build_map(locations: Mapping[str, Location]) -> dict[str, Any] | None:
    """Return GeoJSON with clockwise outer rings, as Plotly needs; None for under two countries."""
    shapes = load_country_shapes()
    codes = {location.iso3 for location in locations.values()} & set(shapes)
    if len(codes) < 2:
        return None
    span = np.ptp([shapes[code].center for code in codes], axis=0).max()
    cell_degrees = MAX_CELL_DEGREES * (span + 1) / 360
    features = [
        {
            "type": "Feature",
            "id": code,
            "properties": {"name": shape.name, "center": shape.center, "small": shape.is_small},
            "geometry": {
                "type": "MultiPolygon",
                "coordinates": _simplify_polygons(
                    shape, cell_degrees if code in codes else MAX_CELL_DEGREES
                ),
            },
        }
        for code, shape in shapes.items()
    ]
    return {
        "countries": {"type": "FeatureCollection", "features": features},
        "disputedBorders": [line.tolist() for line in load_disputed_borders()],
    }


def _simplify_polygons(shape: CountryShape, cell_degrees: float) -> list[list[list[list[float]]]]:
    """Return clockwise polygons, without the islands under half a grid cell in area."""
    simplified = [[simplify_ring(ring, cell_degrees), *holes] for ring, *holes in shape.polygons]
    # An outer ring that simplification has reversed would fill the globe. Its area is negative.
    visible = [rings for rings in simplified if _compute_area(rings[0]) > cell_degrees**2 / 2]
    polygons = visible or [max(shape.polygons, key=lambda rings: _compute_area(rings[0]))]
    return [[ring[::-1].tolist() for ring in rings] for rings in polygons]


def _compute_area(ring: np.ndarray) -> float:
    """Return the signed area of a closed ring, which is positive if it runs anticlockwise."""
    x, y = ring.T
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2
