"""A table as arrays that can be summed over sexes, ages or locations.

A stratum is a series' key without its metric. Each carries its own denominators, so the rate or
percentage of a sum of strata refers to exactly the population that was summed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .ages import is_age_standardized, parse_age_group
from .canonical_keys import map_canonical_labels
from .hierarchy import build_aggregation_matrix
from .implied_population import CELL_COLUMNS, POPULATION, compute_implied_population, get_group_ids
from .sexes import OTHER_SEX, parse_sex
from .table import COLUMNS
from .transforms import fill_gaps_geometrically
from .units import RATE_SCALE, is_count

METRICS = ["Number", "Rate", "Percent"]
LAYER_COUNT = 7
NUMBER_LAYER, RATE_LAYER, PERCENT_LAYER = range(3)
POPULATION_LAYER, DENOMINATOR_LAYER = 3, 4  # of the rate, and of the percentage
BOUND_LAYERS = slice(5, 7)  # the distances to the lower and upper bound, relative to the value
# The assumed correlation between the errors of a total's parts. GBD's own totals imply 0.67 to 0.75
# over countries, and 0.40 to 0.62 over ages.
PART_CORRELATION = 0.7


class Subject(NamedTuple):
    """What is counted, and by whom. Strata of different subjects are never summed."""

    measure: str
    cause: str
    risk: str
    source: str
    release: str


SUBJECT_COLUMNS = list(Subject._fields)
DEMOGRAPHIC_COLUMNS = ["location", "sex", "age"]
STRATUM_COLUMNS = [*SUBJECT_COLUMNS, *DEMOGRAPHIC_COLUMNS]


class Block(NamedTuple):
    """The strata of one subject that have the same set of labels along one dimension."""

    subject: Subject
    labels: tuple[str, ...]
    indices: np.ndarray  # [combination of the other labels, label]: stratum indices
    is_residual: bool
    """Its strata count records of unknown age or sex, so an absent row means a count of 0."""

    def get_indices(self, labels: Iterable[str]) -> np.ndarray:
        return self.indices[:, [self.labels.index(label) for label in labels]]


class NewStrata(NamedTuple):
    label: str  # along the dimension that was aggregated
    template_indices: np.ndarray  # [stratum]: an existing stratum that has its other labels
    layers: np.ndarray


@dataclass(frozen=True, eq=False)
class Strata:
    keys: pd.DataFrame  # STRATUM_COLUMNS, whether the table has each of METRICS, and `is_added`
    years: np.ndarray
    layers: np.ndarray  # [stratum, layer, year], NaN where unknown

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        table = table[is_summable(table)]
        stratum = get_group_ids(table, STRATUM_COLUMNS)
        years, year = np.unique(table["year"], return_inverse=True)
        first_rows = np.unique(stratum, return_index=True)[1]
        keys = table[STRATUM_COLUMNS].iloc[first_rows].reset_index(drop=True)
        layers = np.full((len(keys), LAYER_COUNT, len(years)), np.nan)
        metric = pd.Index(METRICS).get_indexer(table["metric"])
        layers[stratum, metric, year] = values = table["value"].to_numpy()
        keys[METRICS] = ~np.isnan(layers[:, : len(METRICS)]).all(axis=2)

        distances = abs(table[["lower", "upper"]].to_numpy() - values[:, None])
        relative = distances / np.where(values, abs(values), np.inf)[:, None]
        for layer in (RATE_LAYER, NUMBER_LAYER):  # a count's bounds take precedence
            mask = (metric == layer) & ~np.isnan(relative).any(axis=1)
            layers[stratum[mask], BOUND_LAYERS, year[mask]] = relative[mask]

        population = compute_implied_population(table).set_index(CELL_COLUMNS)["value"]
        cells = pd.MultiIndex.from_frame(keys[DEMOGRAPHIC_COLUMNS])
        layers[:, POPULATION_LAYER] = population.unstack("year").reindex(cells, columns=years)
        numbers, rates = layers[:, NUMBER_LAYER], layers[:, RATE_LAYER]
        # A year without a case implies no population, but the years around it do.
        populations = layers[:, POPULATION_LAYER]
        is_gap = (numbers == 0) & (rates == 0) & np.isnan(populations)
        is_gap &= (populations > 0).any(axis=1, keepdims=True)
        if is_gap.any():
            filled = fill_gaps_geometrically(np.where(populations > 0, populations, np.nan))
            np.copyto(populations, filled, where=is_gap)
        fill_missing(
            numbers, np.where(rates == 0, 0, rates * layers[:, POPULATION_LAYER] / RATE_SCALE)
        )
        layers[:, DENOMINATOR_LAYER] = _divide_or_nan(numbers, layers[:, PERCENT_LAYER])
        return cls(keys.assign(is_added=False), years, _fill_ratios(layers))

    def iter_blocks(self, dimension: str) -> Iterator[Block]:
        if self.keys.empty:
            return
        group_ids = get_group_ids(self.keys, [x for x in STRATUM_COLUMNS if x != dimension])
        label_ids, labels = pd.factorize(self.keys[dimension])
        grid = np.full((group_ids.max() + 1, len(labels)), -1)
        grid[group_ids, label_ids] = np.arange(len(self.keys))
        subjects = self.keys[SUBJECT_COLUMNS].to_numpy()[grid.max(axis=1)]
        is_residual = self.mark_residuals(ignored=dimension)[grid.max(axis=1)].tolist()
        by_block: dict[tuple[Subject, bool, bytes], list[int]] = {}
        for group, (subject, is_present) in enumerate(zip(subjects, grid >= 0, strict=True)):
            key = Subject(*subject), is_residual[group], is_present.tobytes()
            by_block.setdefault(key, []).append(group)
        for (subject, residual, _), groups in by_block.items():
            is_present = grid[groups[0]] >= 0
            yield Block(subject, tuple(labels[is_present]), grid[groups][:, is_present], residual)

    def sum_parts(self, required: np.ndarray, optional: np.ndarray) -> np.ndarray:
        """Return the layers of the sums of the strata `required` and `optional` [sum, part].

        A sum is NaN in a year that a required part lacks. An optional part counts as 0 there.
        """
        terms = self._additive_terms
        sums = build_aggregation_matrix(required, len(terms)) @ terms.reshape(len(terms), -1)
        sums = sums.reshape(len(required), *terms.shape[1:])
        if optional.size:
            sums += np.nansum(terms[optional], axis=1)
        if not required.size:
            sums[np.isnan(terms[optional]).all(axis=1)] = np.nan
        layers = np.full((len(sums), *self.layers.shape[1:]), np.nan)
        layers[:, [NUMBER_LAYER, POPULATION_LAYER, DENOMINATOR_LAYER]] = sums[:, :3]
        layers[:, BOUND_LAYERS] = combine_half_widths(sums[:, 3:5], sums[:, 5:], sums[:, :1])
        return layers

    def merge_strata(self, dimension: str, new: list[NewStrata], is_added: bool = True) -> Self:
        """Return these strata with the `new` ones. An existing one has only its gaps filled.

        Unless `is_added`, the new strata serve as parts of later sums, and are not output.
        """
        if not new:
            return self
        existing = list(self.keys[dimension].unique())
        identities = map_identities(dimension, [*existing, *(strata.label for strata in new)])
        spellings = {identities[label]: label for label in reversed(existing)}
        labels = [spellings.get(identities[strata.label], strata.label) for strata in new]
        keys = self.keys.iloc[np.concatenate([strata.template_indices for strata in new])]
        labels_by_row = np.repeat(labels, [len(strata.layers) for strata in new])
        keys = keys.assign(**{dimension: labels_by_row}, is_added=False)
        keys = pd.concat([self.keys, keys], ignore_index=True)
        indices = get_group_ids(keys, STRATUM_COLUMNS)[len(self.keys) :]
        keys = keys.drop_duplicates(STRATUM_COLUMNS, ignore_index=True)
        keys.loc[indices, "is_added"] |= is_added

        layers = np.full((len(keys), *self.layers.shape[1:]), np.nan)
        layers[indices] = np.concatenate([strata.layers for strata in new])
        np.copyto(layers[: len(self.keys)], self.layers, where=~np.isnan(self.layers))
        # Another subject may give the population that the parts of this one lack.
        if dimension != "location":
            cell_ids = get_group_ids(keys, DEMOGRAPHIC_COLUMNS)
            by_cell = pd.DataFrame(layers[:, POPULATION_LAYER]).groupby(cell_ids)
            fill_missing(layers[:, POPULATION_LAYER], by_cell.transform("first").to_numpy())
        return type(self)(keys, self.years, _fill_ratios(layers))

    def to_rows(self, metric: str, mask: np.ndarray) -> pd.DataFrame:
        """Return one metric of the strata in `mask` as table rows. A Percent has no bounds."""
        layer = METRICS.index(metric)
        stratum, year = np.nonzero(~np.isnan(self.layers[:, layer]) & mask[:, None])
        values = self.layers[stratum, layer, year]
        scale = np.nan if layer == PERCENT_LAYER else abs(values)
        below, above = self.layers[stratum, BOUND_LAYERS, year].T
        return self.keys.iloc[stratum].assign(
            metric=metric,
            year=self.years[year],
            value=values,
            lower=values - below * scale,
            upper=values + above * scale,
        )[COLUMNS]

    def mark_residuals(self, ignored: str = "") -> np.ndarray:
        """Return whether each stratum's age or sex is unknown, apart from the `ignored` column."""
        ages = [x for x in self.keys["age"].unique() if parse_age_group(x).is_unknown]
        sexes = [x for x in self.keys["sex"].unique() if parse_sex(x) == OTHER_SEX]
        mask = np.zeros(len(self.keys), bool)
        for column, labels in {"age": ages, "sex": sexes}.items():
            # In a table without this breakdown, the one label is a default, not a residual.
            if column != ignored and len(labels) < self.keys[column].nunique():
                mask |= self.keys[column].isin(labels).to_numpy()
        return mask

    @cached_property
    def is_burden(self) -> np.ndarray:
        return (self.keys["measure"] != POPULATION).to_numpy()

    @cached_property
    def is_standardized(self) -> np.ndarray:
        ages = self.keys["age"]
        return ages.isin(list(filter(is_age_standardized, ages.unique()))).to_numpy()

    @cached_property
    def _additive_terms(self) -> np.ndarray:
        """[stratum, term, year]: the count, its denominators, its half-widths, their squares."""
        counts = self.layers[:, [NUMBER_LAYER, POPULATION_LAYER, DENOMINATOR_LAYER]]
        half_widths = self.layers[:, BOUND_LAYERS] * abs(counts[:, :1])
        return np.concatenate([counts, half_widths, half_widths**2], axis=1)


def is_summable(table: pd.DataFrame) -> pd.Series:
    """Return whether each row is a count, or the rate or percentage of one."""
    measures = [name for name in table["measure"].unique() if is_count(name, "Number")]
    return table["measure"].isin(measures) & table["metric"].isin(METRICS)


def map_identities(dimension: str, labels: Iterable[str]) -> dict[str, str]:
    """Return for each label a key that all its spellings share."""
    return {label: x.casefold() for label, x in map_canonical_labels(dimension, labels).items()}


def combine_half_widths(sums: np.ndarray, square_sums: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Return a total's relative half-width, from the sums of its parts' and of their squares."""
    variance = PART_CORRELATION * sums**2 + (1 - PART_CORRELATION) * square_sums
    return np.sqrt(variance) / np.where(total, abs(total), np.inf)


def fill_missing(values: np.ndarray, fallback: np.ndarray) -> None:
    np.copyto(values, fallback, where=np.isnan(values))


def _fill_ratios(layers: np.ndarray) -> np.ndarray:
    """Fill in the rates and percentages that follow from the counts, in place."""
    numbers = layers[:, NUMBER_LAYER]
    for layer, denominator, scale in [
        (RATE_LAYER, POPULATION_LAYER, RATE_SCALE),
        (PERCENT_LAYER, DENOMINATOR_LAYER, 1),
    ]:
        ratios = scale * _divide_or_nan(numbers, layers[:, denominator])
        fill_missing(layers[:, layer], np.where(numbers == 0, 0, ratios))
    return layers


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, np.nan, denominator)
