"""The population that a table implies: its Population rows, or else Number / Rate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ..formatting import format_list
from .ages import parse_age_interval
from .canonical_keys import canonicalize_keys
from .panel import Panel
from .transforms import compute_row_median
from .units import RATE_SCALE, is_count, is_rate

POPULATION = "Population"
CELL_COLUMNS = ["location", "sex", "age", "year"]
# A Number and its Rate are inconsistent if their population differs from that of the cell's other
# burdens by more than MAX_DISAGREEMENT in logs, or changes by a factor of MAX_JUMP in one year.
MAX_DISAGREEMENT, MAX_JUMP = 0.05, 2.5
# A pair with a larger relative rounding error is used only for a cell that has no better one.
MAX_ROUNDING_ERROR = 0.05
MAX_SMALL_POPULATION = 100


@dataclass(frozen=True, eq=False)
class ImpliedPopulation:
    cells: Panel  # the persons of each location, sex and age; NaN where the table implies none
    cell_indices: np.ndarray  # [series]: its row of `cells`; -1 unless it is a count or a rate
    is_number: np.ndarray  # [series]: it is a count
    is_inconsistent: np.ndarray  # [series]: it and its Number or Rate cannot both be right

    @classmethod
    def from_panel(cls, panel: Panel, has_population: bool = True) -> Self:
        """Take a cell's Population row, or else the median of Number / Rate over its burdens.

        If `has_population` is False, no series is assigned a cell.
        """
        kinds = {key[:2] for key in panel.keys}
        numbers, rates = ({kind for kind in kinds if test(*kind)} for test in (is_count, is_rate))
        is_number = has_population & np.array([key[:2] in numbers for key in panel.keys])
        has_cell = is_number | has_population & np.array([key[:2] in rates for key in panel.keys])
        has_cell &= np.array([parse_age_interval(key.age) is not None for key in panel.keys])

        cell_indices, indices = np.full(len(panel), -1), np.flatnonzero(has_cell)
        group_ids = panel.get_group_ids("measure", "metric", "cause", "risk")[indices]
        _, first, cell_indices[indices] = np.unique(
            group_ids, return_index=True, return_inverse=True
        )
        values, is_inconsistent = _estimate_population(panel, cell_indices, is_number & has_cell)
        labels = {"measure": POPULATION, "metric": "Number", "cause": "", "risk": ""}
        keys = tuple(panel.keys[index]._replace(**labels) for index in indices[first])
        cells = Panel(keys, panel.first_year, values, np.isfinite(values))
        return cls(cells, cell_indices, is_number, is_inconsistent)

    def describe_inconsistencies(self, panel: Panel) -> list[str]:
        """Return a note that names the inconsistent counts of `panel`, if it has any."""
        indices = np.flatnonzero(self.is_inconsistent & self.is_number)
        names = format_list((f"({panel.keys[index]})" for index in indices), 3)
        note = (
            f"Number and Rate contradict each other in {names}: the population that they imply "
            "jumps, or differs from that of the other measures. Each is forecast separately. Check "
            "that both come from one release, and that the rates are per 100,000."
        )
        return [note] if names else []


def compute_implied_population(table: pd.DataFrame) -> pd.DataFrame:
    """Return the `value`, in persons, of each `location`, `sex`, `age` and `year` that has one."""
    if table.empty:
        return table[[*CELL_COLUMNS, "value"]]
    panel = Panel.from_table(table)
    implied = ImpliedPopulation.from_panel(
        replace(panel, keys=tuple(canonicalize_keys(panel.keys)))
    )
    # Each spelling of a cell gets its own rows.
    indices = np.flatnonzero(implied.cell_indices >= 0)
    spelling_ids = panel.get_group_ids("measure", "metric", "cause", "risk")[indices]
    indices = indices[np.unique(spelling_ids, return_index=True)[1]]
    values = implied.cells.values[implied.cell_indices[indices]]
    rows = panel.take(indices).to_long_table(panel.years, value=values)
    return rows[[*CELL_COLUMNS, "value"]].dropna(ignore_index=True)


def get_group_ids(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Return an ID from 0 for each row, shared by the rows with equal values in `columns`."""
    return table.groupby(columns, observed=True, sort=False, dropna=False).ngroup().to_numpy()


def _estimate_population(
    panel: Panel, cell_indices: np.ndarray, is_number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the population [cell, year], and whether each series is inconsistent with it."""
    pair_ids = panel.get_group_ids("metric")
    has_rate, rate_by_pair = (cell_indices >= 0) & ~is_number, np.full(len(panel), -1)
    rate_by_pair[pair_ids[has_rate]] = np.flatnonzero(has_rate)
    numbers = np.flatnonzero(is_number)
    rates, cells = rate_by_pair[pair_ids[numbers]], cell_indices[numbers]
    is_stated = panel.get_labels("measure")[numbers] == POPULATION
    with np.errstate(all="ignore"):
        quotients = RATE_SCALE * panel.values[numbers] / panel.values[rates]
        rounding = _estimate_rounding(panel.values) / abs(panel.values)
    implied = np.where(rates[:, None] >= 0, quotients, 0)
    implied[is_stated] = stated = panel.values[numbers[is_stated]]
    implied[~np.isfinite(implied) | (implied <= 0)] = np.nan
    # A single wrong value, such as a last year typed as 0, is an outlier and no inconsistency.
    implied[abs(np.log(implied / _compute_rolling_median(implied))) > np.log(MAX_JUMP)] = np.nan
    errors = np.where(is_stated[:, None], 0, rounding[numbers] + rounding[rates])
    precise = np.where(errors < MAX_ROUNDING_ERROR, implied, np.nan)
    is_erratic = (abs(np.diff(np.log(precise))) > np.log(MAX_JUMP)).any(axis=1)

    def compute_medians(values: np.ndarray, mask: np.ndarray) -> pd.DataFrame:
        medians = pd.DataFrame(values[mask]).groupby(cells[mask]).quantile(0.5, "lower")
        return medians.reindex(range(cell_indices.max(initial=-1) + 1))

    # A small stated population is exact even if it jumps or is 0, as a town's oldest group may be.
    is_small = np.maximum(stated, _compute_rolling_median(stated)) < MAX_SMALL_POPULATION
    implied[is_stated] = np.where(is_small & (stated >= 0), stated, implied[is_stated])
    population = (
        compute_medians(implied, is_stated)
        .fillna(compute_medians(precise, ~is_erratic))
        .fillna(compute_medians(np.where(errors <= 1, implied, np.nan), ~is_erratic))
        .to_numpy()
    )
    with np.errstate(divide="ignore"):
        disagreement = compute_row_median(abs(np.log(precise / population[cells])))
    inconsistent = numbers[(is_erratic | (disagreement > MAX_DISAGREEMENT)) & ~is_stated]
    return population, np.isin(pair_ids, pair_ids[inconsistent]) & (cell_indices >= 0)


def _compute_rolling_median(values: np.ndarray) -> np.ndarray:
    """Return the centred five-year median of `values` [series, year], ignoring NaN."""
    padded = np.pad(values, ((0, 0), (2, 2)), constant_values=np.nan)
    return compute_row_median(np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1))


def _estimate_rounding(values: np.ndarray) -> np.ndarray:
    """Return [series, 1]: half the last digit of a series with at most two decimals, or else 0."""
    filled = np.nan_to_num(values)
    is_rounded = [(filled.round(decimals) == filled).all(axis=1) for decimals in range(3)]
    return np.select(is_rounded, [0.5, 0.05, 0.005], 0)[:, None]
