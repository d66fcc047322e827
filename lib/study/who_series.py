"""Selects the WHO series to validate on, and the GBD series that corresponds to each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.ages import LIFETIME, is_age_standardized, parse_age_group
from ..data.locations import Location, LocationLevel, resolve_locations
from ..data.panel import Panel, SeriesKey
from ..data.population import PopulationTable, load_un_population
from ..forecasting.folds import get_exclusion_reasons

TOTAL_PREVALENCE = ("Prevalence", "Rate", "Diabetes mellitus", "Total")
MAX_ADULT_START_AGE = 30  # an open-ended age group that starts by this age counts as adults
MIN_GROUP_COVERAGE = 0.9  # of a group's adults, in the member countries that have a series
SEXES = ("Male", "Female")


class WhoSeries(NamedTuple):
    panel: Panel  # at most one series per location, under the study's label for it
    notes: list[str]  # how the series that the input lacks were derived


def select_who_series(
    who: Panel, gbd: Panel, origin: int, population: PopulationTable | None = None
) -> WhoSeries:
    """Select a series of `who` with years on both sides of `origin` for each location of `gbd`.

    Totals of both sexes and of groups of countries are derived where `who` lacks them, weighted by
    the adults in `population`, or else the UN's. The preference is for a series with a reference
    series, one standardized as that is, both sexes and, as in the burden paper, crude prevalence.
    """
    if not who.first_year <= origin < who.last_year:
        return WhoSeries(who.take([]), [])
    gbd_locations = resolve_locations({key.location for key in gbd.keys})
    who_locations = resolve_locations({key.location for key in who.keys})
    totals = _Totals(who.years, [table for table in (population, load_un_population()) if table])
    for key, values in zip(who.keys, who.values, strict=True):
        totals.series[key._replace(location=who_locations[key.location].name)] = values
    totals.add_both_sexes()
    totals.add_groups(gbd_locations.values())

    labels = {location.name: label for label, location in sorted(gbd_locations.items())}
    keys = [key for key in totals.series if key.location in labels]
    values = np.array([totals.series[key] for key in keys]).reshape(-1, len(who.years))
    labelled_keys = tuple(key._replace(location=labels[key.location]) for key in keys)
    shared = replace(who, keys=labelled_keys, values=values, observed=np.isfinite(values))

    references = match_reference_series(shared, gbd)

    def rank_series(index: int) -> tuple[bool, bool, bool, str]:
        key, reference = shared.keys[index], references.get(index)
        is_unlike = reference is None or not _have_same_standardization(key, gbd.keys[reference])
        return reference is None, key.sex != "Both", is_unlike, key.age

    is_tested = np.isfinite(shared.get_values_after(origin, who.last_year - origin)).any(axis=1)
    reasons = get_exclusion_reasons(shared.until(origin))
    selected: dict[str, int] = {}
    for index in sorted(range(len(shared)), key=rank_series):
        if is_tested[index] and not reasons[index]:
            selected.setdefault(keys[index].location, index)
    notes = (note for index in selected.values() for note in totals.notes[keys[index]])
    return WhoSeries(shared.take(list(selected.values())), list(dict.fromkeys(notes)))


def match_reference_series(who: Panel, gbd: Panel) -> dict[int, int]:
    """Map each index of `who` to that of GBD's total diabetes prevalence for its location and sex.

    The reference is a rate of adults or of all ages. One that is standardized as WHO's series is
    comes first, and then one of adults. Series without a reference are omitted.
    """
    candidates = defaultdict(list)
    for index, key in enumerate(gbd.keys):
        ages = parse_age_group(key.age).interval
        is_total = ages and ages.end == LIFETIME.end and ages.start <= MAX_ADULT_START_AGE
        if is_total and (key.measure, key.metric, key.cause, key.risk) == TOTAL_PREVALENCE:
            candidates[key.location, key.sex].append((ages != LIFETIME, index))
    references = {}
    for who_index, key in enumerate(who.keys):
        ranked = [
            (_have_same_standardization(key, gbd.keys[index]), is_adults, index)
            for is_adults, index in candidates[key.location, key.sex]
        ]
        if ranked:
            references[who_index] = max(ranked)[-1]
    return references


def _have_same_standardization(first: SeriesKey, second: SeriesKey) -> bool:
    return is_age_standardized(first.age) == is_age_standardized(second.age)


class _Totals:
    """WHO's series [year] by key, to which population-weighted means are added."""

    def __init__(self, years: np.ndarray, populations: list[PopulationTable]) -> None:
        self.years, self.populations = years, populations
        self.series: dict[SeriesKey, np.ndarray] = {}
        self.notes: dict[SeriesKey, list[str]] = defaultdict(list)

    def add_both_sexes(self) -> None:
        for total in dict.fromkeys(key._replace(sex="Both") for key in self.series):
            parts = [total._replace(sex=sex) for sex in SEXES]
            if total in self.series or not all(part in self.series for part in parts):
                continue
            weights = np.array([self._count_adults(part) for part in parts])
            method = "weighted by adults"
            if not weights.all():
                weights, method = np.ones_like(weights), "as no population by sex was given"
            self._add_mean(total, parts, weights)
            self.notes[total].append(f"Both sexes is the mean of men and women, {method}.")

    def add_groups(self, locations: Iterable[Location]) -> None:
        templates = dict.fromkeys(key._replace(location="") for key in self.series)
        for group in locations:
            if group.level is LocationLevel.COUNTRY or not group.countries:
                continue
            for total in (key._replace(location=group.name) for key in templates):
                members = [total._replace(location=name) for name in sorted(group.countries)]
                is_present = np.array([member in self.series for member in members])
                if total in self.series or not is_present.any():
                    continue
                adults = np.array([self._count_adults(m._replace(sex="Both")) for m in members])
                parts = [member for member in members if member in self.series]
                self._add_mean(total, parts, adults[is_present], adults.sum(axis=0))
                self.notes[total] += [
                    *(note for part in parts for note in self.notes[part]),
                    "A group is the mean of its countries, weighted by adults.",
                ]

    def _add_mean(
        self,
        total: SeriesKey,
        parts: list[SeriesKey],
        weights: np.ndarray,
        total_weight: np.ndarray | None = None,
    ) -> None:
        """Add the mean under `weights` [part, year], in the years with MIN_GROUP_COVERAGE."""
        values = np.array([self.series[part] for part in parts])
        required = MIN_GROUP_COVERAGE * (weights.sum(0) if total_weight is None else total_weight)
        covered = (np.isfinite(values) * weights).sum(axis=0)
        covered = np.where(covered > required, covered, np.nan)
        self.series[total] = np.nansum(values * weights, axis=0) / covered

    def _count_adults(self, key: SeriesKey) -> np.ndarray:
        """Return the population [year] of the key's location, sex and ages; 0 if it is unknown."""
        ages = parse_age_group(key.age).interval or LIFETIME
        for table in self.populations:
            if population := table.find_population(key.location, key.sex):
                starts, widths = np.array([(i.start, i.width) for i in population.intervals]).T
                overlaps = np.minimum(starts + widths, ages.end) - np.maximum(starts, ages.start)
                fractions = np.maximum(overlaps, 0) / widths
                return np.interp(self.years, population.years, fractions @ population.values)
        return np.zeros(len(self.years))
