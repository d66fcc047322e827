"""A simulated release in GBD's and WHO's own file layouts. None of its numbers is an estimate."""

import io
import itertools
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..runtime.files import write_atomically
from .demo_ages import AGES, METRICS, SEXES, disaggregate_rates

FIRST_YEAR = 1990
# Constant, so that releases of one seed agree on their shared years.
YEAR_COUNT = 60
# GBD's ID and label, WHO's code
INCOME_GROUPS = [
    (44575, "World Bank High Income", "WB_HI"),
    (44576, "World Bank Upper Middle Income", "WB_UMI"),
    (44577, "World Bank Lower Middle Income", "WB_LMI"),
    (44578, "World Bank Low Income", "WB_LI"),
]
# GBD's ID and label, a typical rate per 100,000 in the first year, typical yearly growth
MEASURES = [
    (1, "Deaths", 14.0, 0.012),
    (2, "DALYs (Disability-Adjusted Life Years)", 520.0, 0.018),
    (5, "Prevalence", 2600.0, 0.027),
]
PREVALENCE_INDEX = 2
# GBD splits a large download into files of about this size.
ROWS_PER_FILE = 500_000
CITATION = """GBD Results tool:
Simulated by burdencast in the layout of a download. These are not IHME's estimates.
Do not cite these numbers.
Simulated stand-in for the Global Burden of Disease Study {year} (GBD {year}) Results.
"""


def write_release(
    directory: Path | str,
    seed: int = 0,
    year: int = 2021,
    revision: float = 1.0,
    locations: int = 4,
    ages: bool = False,
) -> tuple[Path, Path]:
    """Write a GBD zip and a WHO API response, and return their paths.

    The zip holds diabetes death, DALY and prevalence rates from 1990 to `year`, multiplied by
    `revision`, for the four income groups and then synthetic locations. WHO's prevalence covers the
    income groups for one year more, at about twice the level. Every row says that it is simulated.

    That is 3 series a location. With `ages` it is 333: the same rates, broken down by sex and age,
    as Number and Rate, with Age-standardized.
    """
    if not FIRST_YEAR <= year < FIRST_YEAR + YEAR_COUNT - 1:
        raise ValueError(
            f"year must be from {FIRST_YEAR} to {FIRST_YEAR + YEAR_COUNT - 2}, got {year}."
        )
    rates = np.stack(
        [_simulate_rates(np.random.default_rng([seed, location])) for location in range(locations)]
    )
    years = year - FIRST_YEAR + 1
    download = f"SIMULATED-GBD_{year}_DATA-{seed:08x}"
    values = (revision * rates[..., :years])[:, :, None, None, None]
    if ages:
        values = np.stack(
            [disaggregate_rates(rate[:, 0, 0, 0], seed, n) for n, rate in enumerate(values)]
        )
    locations_per_file = max(1, ROWS_PER_FILE // values[0].size)
    members = itertools.chain(
        (
            (
                f"{download}-{part}.csv",
                _format_gbd_csv(values[first : first + locations_per_file], first),
            )
            for part, first in enumerate(range(0, locations, locations_per_file), 1)
        ),
        [("citation.txt", CITATION.format(year=year).encode())],
    )
    gbd, who = (
        Path(directory) / f"{download}-1.zip",
        Path(directory) / "simulated_who_prevalence.json",
    )
    write_atomically(gbd, _build_zip(members))
    write_atomically(who, _format_who_json(rates[:, PREVALENCE_INDEX, : years + 1], seed))
    return gbd, who


def _simulate_rates(rng: np.random.Generator) -> np.ndarray:
    """Return one location's rates [measure, year], with AR(1) growth correlated across measures."""
    _, _, level, growth = (np.array(column) for column in zip(*MEASURES, strict=True))
    shocks = rng.normal(0, 0.002, (len(MEASURES), YEAR_COUNT)) + rng.normal(0, 0.002, YEAR_COUNT)
    drift = np.array(
        [np.convolve(row, 0.8 ** np.arange(YEAR_COUNT))[:YEAR_COUNT] for row in shocks]
    )
    steps = growth[:, None] * rng.uniform(0.5, 1.3) + drift
    noise = rng.normal(0, 0.0015, steps.shape)
    return level[:, None] * rng.uniform(0.65, 1.5) * np.exp(steps.cumsum(axis=1) + noise)


def _format_gbd_csv(values: np.ndarray, first_location: int) -> bytes:
    """Format `values` [location, measure, sex, age, metric, year] as CSV, omitting NaN."""
    is_present = ~np.isnan(values)
    location, measure, sex, age, metric, step = np.nonzero(is_present)
    locations = [group[:2] for group in INCOME_GROUPS]
    numbers = range(len(locations), first_location + len(values))
    locations += [(900_000 + n, f"Simulated place {n + 1}") for n in numbers]
    columns = {
        **_build_label_columns("measure", [row[:2] for row in MEASURES], measure),
        **_build_label_columns("location", locations[first_location:], location),
        **_build_label_columns("sex", SEXES, sex),
        **_build_label_columns("age", AGES, age),
        **_build_label_columns("cause", [(587, "Diabetes mellitus")], 0 * step),
        **_build_label_columns("metric", METRICS, metric),
        "year": FIRST_YEAR + step,
        "val": _round_to_ten_digits(values[is_present]),
        "upper": _round_to_ten_digits(1.09 * values[is_present]),
        "lower": _round_to_ten_digits(0.92 * values[is_present]),
        "source": pa.repeat("Simulated GBD", len(step)),
    }
    text = io.BytesIO()
    options = pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(pa.table(columns), text, options)
    return text.getvalue()


def _round_to_ten_digits(values: np.ndarray) -> np.ndarray:
    scale = 10 ** (9 - np.floor(np.log10(values)))
    return np.rint(values * scale) / scale


def _build_label_columns(
    name: str, codes: list[tuple[int, str]], rows: np.ndarray
) -> dict[str, pa.Array]:
    ids, names = zip(*codes, strict=True)
    return {f"{name}_id": pa.array(ids).take(rows), f"{name}_name": pa.array(names).take(rows)}


def _build_zip(members: Iterable[tuple[str, bytes]]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members:
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _format_who_json(prevalence: np.ndarray, seed: int) -> bytes:
    rng = np.random.default_rng([seed, 0, 1])
    rows: list[dict[str, object]] = []
    for (_, _, code), rates in zip(INCOME_GROUPS, prevalence, strict=False):
        ratio = rng.uniform(1.8, 2.2) * np.exp(rng.normal(0, 0.003, YEAR_COUNT).cumsum())
        for step, percent in enumerate((rates * ratio[: len(rates)] / 1000).tolist()):
            low, high = 0.88 * percent, 1.13 * percent
            rows.append(
                {
                    "Id": len(rows) + 1,
                    "IndicatorCode": "NCD_DIABETES_PREVALENCE_CRUDE",
                    "SpatialDimType": "WORLDBANKINCOMEGROUP",
                    "SpatialDim": code,
                    "TimeDimType": "YEAR",
                    "TimeDim": FIRST_YEAR + step,
                    "Dim1Type": "SEX",
                    "Dim1": "SEX_BTSX",
                    "Dim2Type": "AGEGROUP",
                    "Dim2": "AGEGROUP_YEARS18-PLUS",
                    "Value": f"{percent:.1f} [{low:.1f}-{high:.1f}]",
                    "NumericValue": round(percent, 6),
                    "Low": round(low, 6),
                    "High": round(high, 6),
                    "Comments": "Simulated by burdencast; not WHO's estimate",
                }
            )
    return json.dumps({"@odata.count": len(rows), "value": rows}).encode()
