"""Detect anomalies in a new release, by itself and against a trusted reference release."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.anomalies import (
    Jump,
    detect_jumps,
    format_factor,
    format_unit_hint,
    is_stable_series,
)
from ..data.panel import Panel, SeriesKey
from ..data.table import KEYS
from .release_store import Release, ReleaseStore
from .revisions import align_location_names

MAX_EXAMPLES = 5
INDICATOR_KEYS = ["measure", "metric", "cause", "risk"]

# Limits on a revision, as absolute log ratios. Between real releases a whole indicator moves by
# up to a fifth, but one country can move eightfold. The limit on the median series falls with the
# cube root of the number of locations, since neighbours are revised together.
MAX_REVISION_ONE_LOCATION = np.log(9)
MAX_REVISION_MANY_LOCATIONS = np.log(1.8)
UNIT_CHANGE_REVISION = np.log(30)
# Large groups are revised much less than countries, so each counts as several locations.
LARGE_GROUP_PATTERN = re.compile("global|world|income|SDI", re.IGNORECASE)
LOCATIONS_PER_LARGE_GROUP = 10
# A single series must also exceed this multiple of its indicator's median revision, which leaves
# room for causes whose estimates are volatile everywhere.
OUTLIER_REVISION_MULTIPLE = 8
# A series below this fraction of the largest age or sex of its location is not judged by itself:
# real releases revise such values by any factor, and change the ages that a cause applies to.
MIN_RELATIVE_SIZE = 0.05
# Two downloads of one release may differ by this fraction, which covers rounding to three digits.
SAME_RELEASE_RTOL = 0.01
ROUNDING_DECIMALS = range(5)


def validate_release(store: ReleaseStore, release: Release, table: pd.DataFrame) -> Release:
    """Return `release` with the anomalies in `table`, against the nearest release in `store`."""
    reference = store.find_nearest_release(release)
    anomalies = detect_release_anomalies(
        table,
        store.read_table(reference) if reference else None,
        is_same_release=bool(reference and reference.vintage.is_same_release(release.vintage)),
    )
    return release.model_copy(update={"suspicions": tuple(anomalies)})


def detect_release_anomalies(
    table: pd.DataFrame, reference: pd.DataFrame | None = None, is_same_release: bool = False
) -> list[str]:
    """Return a sentence for each anomaly in `table`. One that `reference` shares is omitted.

    Args:
        table: The selected series of the new release.
        reference: The table of the nearest trusted release, if there is one.
        is_same_release: Whether `reference` is another download of the same release, with which
            `table` must then agree.
    """
    panel = Panel.from_table(table)
    if reference is None:
        return [*map(str, detect_jumps(panel)), *_detect_zero_locations(panel, set())]

    reference_panel = Panel.from_table(align_location_names(reference, table))
    known_jumps = detect_jumps(reference_panel)
    jumps = [jump for jump in detect_jumps(panel) if not _is_known_jump(jump, known_jumps)]
    anomalies = [str(jump) for jump in jumps]
    if not any(jump.year > reference_panel.last_year for jump in jumps):
        anomalies += _detect_last_year_drift(panel, reference_panel.last_year)
    anomalies += _detect_zero_locations(panel, set(reference_panel.keys))

    # Only a download of the same release must reach the reference's last year.
    last_year = max(panel.last_year, reference_panel.last_year if is_same_release else 0)
    keys = sorted(set(panel.keys) & set(reference_panel.keys))
    years = range(panel.first_year, last_year + 1)
    current, previous = (_align_values(p, keys, years) for p in (panel, reference_panel))
    if keys:
        anomalies += _detect_missing_values(current, previous, reference_panel.last_year)
        anomalies += _detect_contradictions(current, previous) if is_same_release else []
        anomalies += _detect_extreme_revisions(current, previous)
    return anomalies


def format_examples(examples: Sequence[object]) -> str:
    """Join the first MAX_EXAMPLES with semicolons, since series names contain commas."""
    omitted_count = len(examples) - MAX_EXAMPLES
    remainder = [f"and {omitted_count:,} more"] if omitted_count > 0 else []
    return "; ".join([*map(str, examples[:MAX_EXAMPLES]), *remainder])


def _align_values(panel: Panel, keys: list[SeriesKey], years: range) -> pd.DataFrame:
    """Return the values as [series, year], indexed by `keys` and `years`; NaN where absent."""
    row_indices = {key: index for index, key in enumerate(panel.keys)}
    values = panel.values[[row_indices[key] for key in keys]]
    index = pd.MultiIndex.from_tuples(keys, names=KEYS)
    return pd.DataFrame(values, index, panel.years).reindex(columns=years)


def _format_series(index: pd.Index) -> str:
    return format_examples([SeriesKey(*labels) for labels in index])


def _is_known_jump(jump: Jump, known_jumps: Sequence[Jump]) -> bool:
    return any(
        jump.year == known.year
        and (jump.factor > 1) == (known.factor > 1)
        and jump.series_count <= 2 * known.series_count
        for known in known_jumps
    )


def _detect_last_year_drift(panel: Panel, reference_year: int) -> list[str]:
    """Treat the years after `reference_year` as one step, in which a slow drift becomes a jump."""
    is_between = (reference_year < panel.years) & (panel.years < panel.last_year)
    if not is_between.any():
        return []
    jumps = detect_jumps(replace(panel, values=np.where(is_between, np.nan, panel.values)))
    prefix = f"The new last year is out of line with the years to {reference_year}."
    return [f"{prefix} {jump}" for jump in jumps if jump.year == panel.last_year]


def _detect_zero_locations(panel: Panel, known_keys: set[SeriesKey]) -> list[str]:
    """Find series outside `known_keys` that are always 0, though most locations' never are."""
    is_zero = ~np.nan_to_num(panel.values).any(axis=1)
    if is_zero.all():
        return ["Every value is 0."]
    keys = pd.DataFrame(panel.keys, columns=KEYS)
    keys = keys.assign(is_zero=is_zero, has_zero=(panel.values == 0).any(axis=1))
    is_empty = keys.groupby([*INDICATOR_KEYS, "location"])["is_zero"].transform("all")
    zero_fraction = keys.groupby([*INDICATOR_KEYS, "sex", "age"])["has_zero"].transform("mean")
    is_anomalous = is_empty & (zero_fraction <= 0.5) & is_stable_series(panel.keys)
    zero_keys = [panel.keys[index] for index in np.flatnonzero(is_anomalous)]
    zero_keys = [key for key in zero_keys if key not in known_keys]
    if not zero_keys:
        return []
    return [
        f"{len(zero_keys):,} series are 0 in every year, unlike those of most other locations: "
        f"{format_examples(zero_keys)}."
    ]


def _detect_missing_values(
    current: pd.DataFrame, previous: pd.DataFrame, reference_year: int
) -> list[str]:
    """Find values that `previous` has and `current` lacks.

    A series that reached `reference_year`, the reference's last, must have the later years too.
    """
    is_expected = previous.notna()
    if reference_year in previous:
        for year in current.columns[(current.columns > reference_year) & current.notna().any()]:
            is_expected[year] = is_expected[reference_year]
    is_missing = is_expected & current.isna()
    incomplete = current.index[is_missing.any(axis="columns")]
    if incomplete.empty:
        return []
    years = current.columns[is_missing.any()]
    return [
        f"{is_missing.sum(axis=None):,} values between {years[0]} and {years[-1]} are missing from "
        f"{len(incomplete):,} series: {_format_series(incomplete)}. Is the file truncated?"
    ]


def _detect_contradictions(current: pd.DataFrame, previous: pd.DataFrame) -> list[str]:
    """Find values that differ between two downloads of one release by more than rounding."""
    differs = (current - previous).abs() > SAME_RELEASE_RTOL * previous.abs()
    for decimals in ROUNDING_DECIMALS:
        for rounded in (current, previous):
            is_rounded = ((rounded == rounded.round(decimals)) | rounded.isna()).all(axis=None)
            if is_rounded:
                differs &= (current - previous).abs() > 0.5 * 10.0**-decimals
    changed = current.index[differs.any(axis="columns")]
    if changed.empty:
        return []
    return [
        f"A release does not revise itself, but {differs.sum(axis=None):,} values differ from its "
        f"earlier download, in {len(changed):,} series: {_format_series(changed)}."
    ]


def _detect_extreme_revisions(current: pd.DataFrame, previous: pd.DataFrame) -> list[str]:
    """Find series that were zeroed, and series or groups revised beyond any real release."""
    current, previous = current.where(previous.notna()), previous.where(current.notna())
    size = np.fmax(current.abs().mean(axis="columns"), previous.abs().mean(axis="columns"))
    largest_size = size.groupby([*INDICATOR_KEYS, "location"]).transform("max")
    is_material = size >= MIN_RELATIVE_SIZE * largest_size

    ratios = current / previous.where(previous != 0)
    # Mostly 0 now, and never 0 before: small counts that are 0 by chance do not qualify.
    is_zeroed = (ratios.median(axis="columns") == 0) & (previous != 0).all(axis="columns")
    zeroed = current.index[is_zeroed & is_material]
    anomalies = []
    if len(zeroed):
        anomalies.append(f"{len(zeroed):,} series are revised to 0: {_format_series(zeroed)}.")

    revisions = np.log(ratios.where(ratios > 0)).median(axis="columns").dropna()
    if revisions.empty:
        return anomalies
    extreme = revisions[_is_extreme_revision(revisions.abs(), is_material[revisions.index])]
    if len(extreme):
        factors = np.exp(extreme.sort_values(key=abs, ascending=False))
        examples = [
            f"{SeriesKey(*labels)} is {format_factor(factor)} what it was"
            for labels, factor in factors.items()
        ]
        anomalies.append(
            f"{len(extreme):,} of {len(current):,} series are revised far more than GBD revises "
            f"them: {format_examples(examples)}.{format_unit_hint(factors.iloc[len(factors) // 2])}"
        )
    return anomalies


def _is_extreme_revision(sizes: pd.Series, is_material: pd.Series) -> pd.Series:
    """Flag the series whose absolute log revision in `sizes` is extreme, alone or in a group.

    Each measure and metric is a group, because it may come from a separate download.
    """
    is_extreme = sizes.groupby(["measure", "metric"]).transform(
        lambda group: group.median() >= _get_median_limit(group.index.unique("location"))
    )
    for level in ("location", "cause"):
        is_extreme |= sizes.groupby(level).transform("median") >= UNIT_CHANGE_REVISION
    outlier_limit = OUTLIER_REVISION_MULTIPLE * sizes.groupby(INDICATOR_KEYS).transform("median")
    return is_extreme | is_material & (sizes >= outlier_limit.clip(MAX_REVISION_ONE_LOCATION))


def _get_median_limit(locations: pd.Index) -> float:
    """Return the limit on the median absolute log revision of a group with these `locations`."""
    location_count = sum(
        LOCATIONS_PER_LARGE_GROUP if LARGE_GROUP_PATTERN.search(name) else 1 for name in locations
    )
    return max(MAX_REVISION_ONE_LOCATION / np.cbrt(location_count), MAX_REVISION_MANY_LOCATIONS)
