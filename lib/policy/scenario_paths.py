"""A scenario's bottom-level rates, as a linear function of the reference in its start year.

With r the reference's rate and L the factor by which a revision moves the level, every kind is

    rate(t) = r(t)                                           for t <= start_year
    rate(t) = growth(t) r(start_year) + offset(t) L          for t >  start_year

so the same two arrays give a scenario's median and each of its draws.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...configs.scenarios import AnnualChangeScenario, PercentileScenario, Scenario, TargetScenario
from ..data.ages import AGE_STANDARDIZED, is_age_standardized, is_all_ages
from ..data.implied_population import POPULATION
from ..data.locations import LocationLevel, resolve_locations
from ..data.panel import Panel
from ..data.transforms import compute_row_mean
from ..errors import InputError
from ..forecasting.request import ForecastRequest
from ..formatting import format_list
from ..projection.result import Projection

MIN_PERCENTILE_LOCATION_COUNT = 3


@dataclass(frozen=True, eq=False)
class ScenarioPath:
    """Arrays are [bottom series, lead], from lead 0: the last year of the history.

    Attributes:
        start_lead: The last lead on the reference.
        is_affected: [bottom series]. The others stay on the reference throughout.
        start_weight: [lead]: how much of the start year's uncertainty remains, from 1 to 0.
    """

    start_lead: int
    is_affected: np.ndarray
    growth: np.ndarray
    offset: np.ndarray
    start_weight: np.ndarray
    median: np.ndarray
    notes: list[str]

    @classmethod
    def from_scenario(cls, name: str, scenario: Scenario, projection: Projection) -> Self:
        history = projection.structure.burdens.rates.take(projection.bottom_level.row_indices)
        reference = get_reference_medians(projection)
        leads = np.arange(reference.shape[1])
        start_lead = min(scenario.start_year - history.last_year, leads[-1])
        elapsed = np.maximum(leads - start_lead, 0)
        # A crude rate follows its standardized rate, times the reference's effect of ageing.
        drivers = _find_drivers(history, reference)
        ageing = _divide(reference, reference[drivers])

        if isinstance(scenario, TargetScenario):
            start_weight = 1 - np.minimum(elapsed / (scenario.target_year - scenario.start_year), 1)
            baseline = history.values[:, [scenario.baseline_year - history.first_year]]
            target = baseline + abs(baseline) * scenario.change_percent / 100
            growth, offset = start_weight, (1 - start_weight) * target[drivers]
            reason = f"have no value in {scenario.baseline_year}"
        else:
            annual_factors = _get_annual_factors(scenario, history)[drivers, None]
            start_weight, offset = np.ones(len(leads)), np.zeros_like(reference)
            growth = annual_factors**elapsed
            reason = f"are in fewer than {MIN_PERCENTILE_LOCATION_COUNT} countries"
        growth, offset = growth * ageing / ageing[:, [start_lead]], offset * ageing
        median = growth * reference[:, [start_lead]] + offset

        ceilings = projection.rate_ceilings[projection.bottom_level.row_indices, None]
        cap = _divide(np.minimum(median, ceilings), median)
        is_burden = history.get_labels("measure") != POPULATION
        is_defined = np.isfinite(median).all(axis=1)
        is_affected = is_burden & is_defined
        is_changed = is_affected[:, None] & (elapsed > 0)
        notes = []
        if len(skipped := np.flatnonzero(is_burden & ~is_defined & reference.any(axis=1))):
            names = format_list((f"({history.keys[index]})" for index in skipped), 3)
            notes.append(f"Scenario {name!r} leaves rates unchanged that {reason}: {names}.")
        growth, offset = (np.where(is_changed, cap * array, 0) for array in (growth, offset))
        median = np.where(is_changed, cap * median, reference)
        return cls(start_lead, is_affected, growth, offset, start_weight, median, notes)


def validate_scenario(name: str, scenario: Scenario, request: ForecastRequest) -> None:
    """Raise an `InputError` if `scenario` needs years or locations that `request` lacks."""
    history, prefix = request.history, f"Scenario {name!r}:"
    if scenario.start_year < history.last_year:
        raise InputError(
            f"{prefix} start_year must be {history.last_year} (the table's last year) or later, "
            f"got {scenario.start_year}."
        )
    if isinstance(scenario, TargetScenario):
        years = history.years[np.isfinite(history.values).any(axis=0)]
        if scenario.baseline_year not in years:
            raise InputError(
                f"{prefix} baseline_year must be a year that the table has, from {years[0]} to "
                f"{years[-1]}, and not an excluded one, got {scenario.baseline_year}."
            )
        if scenario.target_year <= scenario.start_year:
            raise InputError(
                f"{prefix} target_year must be later than start_year ({scenario.start_year}), "
                f"got {scenario.target_year}."
            )
    if isinstance(scenario, PercentileScenario):
        count = len(set(history.get_labels("location")[_is_comparable_location(history)]))
        if count < MIN_PERCENTILE_LOCATION_COUNT:
            raise InputError(
                f"{prefix} percentile needs at least {MIN_PERCENTILE_LOCATION_COUNT} countries or "
                f"subnational locations, and the table has {count}. Download more and select the "
                "output with where, or use annual_change."
            )


def get_reference_medians(projection: Projection) -> np.ndarray:
    """Return the rates [bottom series, lead], with each last estimate at lead 0."""
    rates, indices = projection.structure.burdens.rates, projection.bottom_level.row_indices
    last_values = rates.values[indices, rates.last_value_indices[indices]]
    return np.column_stack([last_values, projection.bottom_level.rates.median])


def has_crude_rates(projection: Projection) -> bool:
    """Whether a scenario acts on an all-age series, for lack of ages and a standardized rate."""
    history = projection.structure.burdens.rates.take(projection.bottom_level.row_indices)
    drivers = _find_drivers(history, get_reference_medians(projection))
    keys = (history.keys[index] for index in np.unique(drivers))
    return any(
        is_all_ages(key.age) and key.measure != POPULATION and key.metric in ("Number", "Rate")
        for key in keys
    )


def _find_drivers(history: Panel, reference: np.ndarray) -> np.ndarray:
    """Return for each series the index of its standardized rate if it is all-age, else its own."""
    is_positive = (reference > 0).all(axis=1)
    standardized = {
        key._replace(age=AGE_STANDARDIZED): index
        for index, key in enumerate(history.keys)
        if is_age_standardized(key.age) and is_positive[index]
    }
    return np.array(
        [
            standardized.get(key._replace(metric="Rate", age=AGE_STANDARDIZED), index)
            if is_all_ages(key.age) and is_positive[index] and key.metric in ("Number", "Rate")
            else index
            for index, key in enumerate(history.keys)
        ]
    )


def _get_annual_factors(scenario: Scenario, history: Panel) -> np.ndarray:
    """Return each series' factor per year; NaN if too few locations give its percentile."""
    if isinstance(scenario, AnnualChangeScenario):
        return np.full(len(history), 1 + scenario.annual_change / 100)
    assert isinstance(scenario, PercentileScenario)
    logs = np.log(np.where(history.values > 0, history.values, np.nan))
    years = np.where(np.isnan(logs), np.nan, history.years)
    years -= compute_row_mean(years)[:, None]
    variance = compute_row_mean(years**2)
    slopes = compute_row_mean(years * logs) / np.where(variance > 0, variance, np.nan)
    groups = pd.Series(slopes).where(_is_comparable_location(history))
    groups = groups.groupby(history.get_group_ids("location"))
    percentiles = groups.transform("quantile", scenario.percentile / 100)
    return np.exp(
        percentiles.where(groups.transform("count") >= MIN_PERCENTILE_LOCATION_COUNT)
    ).to_numpy()


def _is_comparable_location(history: Panel) -> np.ndarray:
    """[series]: whether it is of a country, or in a table with too few, of no known group."""
    codes, labels = pd.factorize(history.get_labels("location"))
    levels = np.array([location.level for location in resolve_locations(labels).values()])
    is_country = levels == LocationLevel.COUNTRY
    has_countries = is_country.sum() >= MIN_PERCENTILE_LOCATION_COUNT
    return (is_country if has_countries else is_country | (levels == LocationLevel.OTHER))[codes]


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, and 1 where `denominator` is 0."""
    return np.divide(numerator, denominator, np.ones_like(numerator), where=denominator != 0)
