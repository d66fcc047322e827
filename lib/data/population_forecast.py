"""The population behind each series, over its history and its forecast.

The history is the table's own where it implies one. The forecast applies a reference's growth to
it, age by age, because the levels of GBD and the UN differ. A location that no reference lists is
projected from its own cohorts.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..formatting import format_list
from .ages import AgeInterval, parse_age_intervals
from .cohorts import build_fraction_matrix, follow_reference, project_cohorts, rake_pyramids
from .countries import GLOBAL
from .hierarchy import Hierarchy
from .locations import LocationLevel, find_homonym_parents, parse_location
from .panel import Panel
from .population import PopulationTable, load_un_population
from .population_override import apply_future, apply_history
from .pyramids import Pyramids
from .sexes import BOTH, FEMALE, MALE
from .transforms import fill_gaps_geometrically
from .units import RATE_SCALE

OWN_COHORTS = "Projected from the input's own cohorts"
OWN_TOTAL = "Projected from the input's total population, with the world's age structure"
NO_POPULATION = "None: forecast as it stands"
# The UN's estimates after a backtest's origin are hindsight, and so is the start of its projection.
# A backtest therefore projects its own cohorts through HINDSIGHT_YEARS after the UN's last
# estimate, and converges to the UN's path over the next TRANSITION_YEARS.
HINDSIGHT_YEARS, TRANSITION_YEARS = 4, 10
# A table whose population differs from the UN's by more than this factor describes another one.
MAX_UN_RATIO = 2.5


@dataclass(frozen=True, eq=False)
class PopulationForecast:
    """A cell is a location, sex and age. Years run from the history's first to the last lead."""

    values: np.ndarray  # [cell, year], in persons
    is_implied: np.ndarray  # [cell]: the table implies its history
    is_known: np.ndarray  # [cell]: the table or a reference gives it; if not, it is constant
    is_overridden: np.ndarray  # [cell]: the user's table gives its future
    has_age_structure: np.ndarray  # [cell]: a reference gives its location's pyramid
    sources: np.ndarray  # [cell]: the name of the source of its future
    pyramids: np.ndarray  # [location and sex, five-year age, year]
    pyramid_indices: np.ndarray  # [cell]: its row of `pyramids`
    notes: list[str]

    @classmethod
    def from_cells(
        cls, cells: Panel, horizon: int, user_table: PopulationTable | None, is_backtest: bool
    ) -> Self:
        """Project `cells`, which have canonical keys, and NaN where no population is implied.

        `user_table` replaces the UN's growth where it has any. A backtest uses none of its years
        after the history, and none of the UN's estimates for them.
        """
        cells = replace(cells, values=np.where(cells.values > 0, cells.values, np.nan))
        is_implied, pyramid_indices = cells.value_counts > 0, cells.get_group_ids("age")
        intervals = parse_age_intervals({key.age for key in cells.keys})
        cell_intervals = [intervals[key.age] for key in cells.keys]
        age_ids = np.searchsorted(ages := sorted(intervals), cells.get_labels("age"))
        fractions = build_fraction_matrix([intervals[age] for age in ages])[age_ids]

        def sum_cells(values: np.ndarray) -> np.ndarray:
            """Map [pyramid, age, year] to [cell, year]."""
            sums = np.empty((len(cells), values.shape[-1]))
            for age_id in range(len(ages)):
                mask = age_ids == age_id
                sums[mask] = (fractions[mask.argmax()] @ values)[pyramid_indices[mask]]
            return sums

        pyramids = _load_reference(cells, pyramid_indices, horizon)
        np.logical_or.at(pyramids.is_required, pyramid_indices, fractions > 0)
        notes = _check_un_levels(
            pyramids, cells.values, sum_cells(pyramids.history), pyramid_indices
        )
        reference = pyramids.values.copy()
        _fit_history(pyramids, cells, cell_intervals, pyramid_indices)
        has_age_structure = pyramids.is_listed.copy()
        if user_table:
            user_table = user_table.until(cells.last_year) if is_backtest else user_table
            has_age_structure |= apply_history(pyramids, user_table)
        sources = _project_future(pyramids, reference, is_backtest)
        is_replaced = np.zeros(len(sources), bool)
        if user_table:
            is_replaced, user_notes = apply_future(pyramids, user_table, is_backtest)
            sources[is_replaced], notes = user_table.name, notes + user_notes
            has_age_structure |= is_replaced

        values = sum_cells(pyramids.values)
        padded = np.pad(cells.values, ((0, 0), (0, horizon)), constant_values=np.nan)
        values *= fill_gaps_geometrically(padded / values)
        is_known = is_implied | has_age_structure[pyramid_indices]
        values[~is_known] = RATE_SCALE
        implied = np.flatnonzero(is_implied)
        has_reference = (sources != OWN_COHORTS)[pyramid_indices[implied]]
        future = values[implied, -horizon:]
        values[implied, -horizon:] = _reconcile_cells(cells.take(implied), future, has_reference)
        has_age_groups = has_age_structure.copy()
        has_age_groups[pyramid_indices[is_implied & (fractions < 1).any(axis=1)]] = True
        sources[(sources == OWN_COHORTS) & ~has_age_groups] = OWN_TOTAL
        return cls(
            values,
            is_implied,
            is_known,
            is_replaced[pyramid_indices],
            has_age_structure[pyramid_indices],
            np.where(is_known, sources[pyramid_indices], NO_POPULATION),
            pyramids.values,
            pyramid_indices,
            notes,
        )


def _load_reference(cells: Panel, pyramid_indices: np.ndarray, horizon: int) -> Pyramids:
    """Return the UN's pyramids, and the world's as the prior of a location that it lacks."""
    keys = [cells.keys[index] for index in np.unique(pyramid_indices, return_index=True)[1]]
    years = np.arange(cells.first_year, cells.last_year + horizon + 1)
    un = load_un_population()
    entries = {name: un.find_population(name, BOTH) for name in {key.location for key in keys}}
    world = un.entries[GLOBAL, BOTH]
    columns = np.clip(years - world.first_year, 0, len(world.years) - 1)
    values = np.tile(world.values[:, columns], (len(keys), 1, 1))
    for index, key in enumerate(keys):
        if entry := entries[key.location]:
            values[index] = entry.values[:, columns]
    values[[key.sex in (MALE, FEMALE) for key in keys]] /= 2
    return Pyramids(
        [(key.location, key.sex) for key in keys],
        years,
        cells.values.shape[1],
        values,
        is_listed=np.array([entries[key.location] is not None for key in keys]),
        is_observed=np.zeros(values.shape[:2], bool),
        is_required=np.zeros(values.shape[:2], bool),
    )


def _check_un_levels(
    pyramids: Pyramids, implied: np.ndarray, reference: np.ndarray, pyramid_indices: np.ndarray
) -> list[str]:
    """Return notes on the locations whose `implied` population [cell, year] is not the UN's.

    If the table's other locations show that such a one is subnational, it is marked as unlisted.
    """
    names, location_ids = np.unique(
        [location for location, _ in pyramids.keys], return_inverse=True
    )
    implied_sums, reference_sums = (
        np.bincount(location_ids[pyramid_indices], np.where(implied > 0, values, 0).sum(axis=1))
        for values in (implied, reference)
    )
    is_listed = np.bincount(location_ids, pyramids.is_listed) > 0
    ratios = {
        name: implied_sums[index] / reference_sums[index]
        for index, name in enumerate(names.tolist())
        if is_listed[index] and implied_sums[index]
    }
    outliers = [name for name, ratio in ratios.items() if abs(np.log(ratio)) > np.log(MAX_UN_RATIO)]
    if not outliers:
        return []
    country_count = sum(parse_location(x).level is LocationLevel.COUNTRY for x in names.tolist())
    is_subnational = (~is_listed).sum() > is_listed.sum() or (
        country_count == 1 and any(map(find_homonym_parents, outliers))
    )
    action = "its growth is the UN's nonetheless"
    if is_subnational:
        action = "it is taken to be a subnational location, and projected from its own cohorts"
        for index, (location, _) in enumerate(pyramids.keys):
            pyramids.is_listed[index] &= location not in outliers
    listed = format_list(f"{name} ({ratios[name]:.2g} times)" for name in outliers)
    return [
        f"The table's population is far from the UN's in {listed}; {action}. Check that rates "
        "are per 100,000, or give the future population in a file."
    ]


def _fit_history(
    pyramids: Pyramids, cells: Panel, intervals: Sequence[AgeInterval], pyramid_indices: np.ndarray
) -> None:
    """Rake each pyramid's history to its cells. Those with the same ages are raked together."""
    by_pyramid = defaultdict[int, dict[AgeInterval, int]](dict)
    for index in np.flatnonzero(cells.value_counts):
        by_pyramid[pyramid_indices[index]][intervals[index]] = index
    by_ages = defaultdict(list)
    for pyramid, cell_by_age in by_pyramid.items():
        by_ages[tuple(sorted(cell_by_age))].append(pyramid)
    for ages, indices in by_ages.items():
        observed = cells.values[[[by_pyramid[index][age] for age in ages] for index in indices]]
        pyramids.history[indices] = rake_pyramids(pyramids.history[indices], ages, observed)
        pyramids.is_observed[indices] = build_fraction_matrix(ages).any(axis=0)


def _project_future(pyramids: Pyramids, reference: np.ndarray, is_backtest: bool) -> np.ndarray:
    """Fill in the future of `pyramids` from the UN's `reference`, and return each one's source."""
    un, future_years = load_un_population(), pyramids.years[pyramids.history_length :]
    un_weights = np.ones(len(future_years))
    if is_backtest and future_years[0] <= (last_estimate := un.last_estimate_year or 0):
        un_weights = ((future_years - last_estimate - HINDSIGHT_YEARS) / TRANSITION_YEARS).clip(
            0, 1
        )

    listed = pyramids.is_listed
    first_groups = np.where(listed, 0, pyramids.is_observed.argmax(axis=1))
    needs_cohorts = pyramids.has_level & (~listed | (un_weights.min() < 1))
    for first_group in np.unique(first_groups[needs_cohorts]):
        mask = needs_cohorts & (first_groups == first_group)
        pyramids.future[mask] = project_cohorts(
            pyramids.history[mask], len(future_years), first_group
        )
    un_path = follow_reference(pyramids.history[listed], reference[listed])
    pyramids.future[listed] = pyramids.future[listed] ** (1 - un_weights) * un_path**un_weights

    name = f"{OWN_COHORTS}, then {un.name}" if un_weights.any() else OWN_COHORTS
    return np.where(listed, un.name if un_weights.min() == 1 else name, OWN_COHORTS).astype(object)


def _reconcile_cells(cells: Panel, future: np.ndarray, has_reference: np.ndarray) -> np.ndarray:
    """Return `future` [cell, lead], adding up wherever the history of `cells` does.

    Totals are summed from their parts. Provinces that are projected from their own cohorts are
    first scaled to their country, if that `has_reference` [cell].
    """
    if len(cells) < 2:
        return future
    is_additive, future = np.ones(len(cells), bool), future.copy()
    hierarchy = Hierarchy.from_counts(cells, is_additive, is_approximate=~is_additive)
    for relation in hierarchy.relations:
        is_top_down = relation.adds_up & has_reference[relation.totals]
        is_top_down &= (relation.parts @ has_reference == 0) & (relation.dimension == "location")
        if is_top_down.any():
            sums = relation.get_scaled_parts(is_top_down) @ future
            log_factors = np.log(future[relation.totals[is_top_down]] / sums)
            future *= np.exp(relation.parts[is_top_down].T @ log_factors)
    return hierarchy.aggregate_bottom(future[hierarchy.bottom_indices])
