"""Age-standardized rates, by the standard population that a table was itself standardized to."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from .ages import (
    ALL_AGES,
    LIFETIME,
    AgeGroup,
    AgeInterval,
    format_age_interval,
    parse_age_group,
    parse_age_intervals,
)
from .aggregation_plan import AgePlanner, Aggregation
from .implied_population import get_group_ids
from .population import GBD_STANDARD_POPULATION, compute_age_fractions
from .strata import (
    BOUND_LAYERS,
    RATE_LAYER,
    SUBJECT_COLUMNS,
    Block,
    NewStrata,
    Strata,
    combine_half_widths,
    fill_missing,
)

# Fitted weights are used if they reproduce the table's own rates within this median error.
MAX_FIT_ERROR = 0.002
# The prior standard deviation of a weight, relative to GBD 2021's.
WEIGHT_PRIOR_SCALE = 0.2


def add_standardized_rates(strata: Strata, requested: set[AgeInterval], notes: list[str]) -> Strata:
    """Return `strata` with rates standardized over each of `requested`, and append to `notes`.

    The added sexes and locations of a subject that has standardized rates get them in any case.
    Age groups that fall short of all ages give a label such as `25+ years, age-standardized`.
    """
    subject_ids = get_group_ids(strata.keys, SUBJECT_COLUMNS)
    is_inherited = np.isin(subject_ids, subject_ids[strata.is_standardized])
    is_inherited &= strata.keys["is_added"].to_numpy()
    if not (requested or is_inherited.any()):
        return strata
    planner, blocks = AgePlanner(strata), list(strata.iter_blocks("age"))
    fitted = _fit_table_weights(strata, [(block, planner.plan_total(block)) for block in blocks])
    weights = GBD_STANDARD_POPULATION.weights if fitted is None else fitted
    new = []
    for target, block in product(sorted(requested | {LIFETIME}), blocks):
        is_needed = strata.is_burden[block.indices] & (
            is_inherited[block.indices] | (target in requested)
        )
        block = block._replace(indices=block.indices[is_needed.any(axis=1)])
        if len(block.indices) and not (
            block.is_residual or _find_standardized_labels(block, target)
        ):
            plan = planner.plan_total(block, target)
            notes += plan.notes
            if plan.partitions:
                new.append(_standardize_block(strata, block, plan, weights, notes))
    if any(not np.isnan(added.layers).all() for added in new):
        name = "GBD 2021's world standard" if fitted is None else "the table's own standard"
        notes.append(f"Added rates are age-standardized to {name} population.")
    return strata.merge_strata("age", new)


def get_standard_weights(ages: Iterable[str]) -> np.ndarray:
    """Return the weight of each of the age groups `ages` in GBD 2021's standard, youngest first."""
    return _build_fractions(ages) @ GBD_STANDARD_POPULATION.weights


def fit_standard_weights(relative_rates: np.ndarray, prior: np.ndarray) -> np.ndarray | None:
    """Return weights near `prior` [age] that sum each row of `relative_rates` to 1, if any do.

    `relative_rates` is [case, age]: the rates by age over their standardized rate. This is a ridge
    regression, whose penalty is set by the residuals of least squares.
    """
    terms = relative_rates * prior
    if not len(terms):
        return None
    residuals = 1 - terms.sum(axis=1)
    noise = max(np.std(terms @ np.linalg.lstsq(terms, residuals)[0] - residuals), 1e-6)
    ridge = (noise / WEIGHT_PRIOR_SCALE) ** 2 * np.eye(terms.shape[1])
    factors = 1 + np.linalg.solve(terms.T @ terms + ridge, terms.T @ residuals)
    is_valid = np.median(np.abs(terms @ factors - 1)) <= MAX_FIT_ERROR and (factors > 0).all()
    return prior * factors if is_valid else None


def _standardize_block(
    strata: Strata, block: Block, plan: Aggregation, weights: np.ndarray, notes: list[str]
) -> NewStrata:
    """Average the rates of `plan`'s parts by `weights` [five-year age], and append to `notes`."""
    (interval,) = parse_age_intervals([plan.label]).values()
    label = format_age_interval(interval, is_standardized=True)
    if interval != LIFETIME:
        weights = weights / (compute_age_fractions(interval) @ weights)
    layers = np.full((len(block.indices), *strata.layers.shape[1:]), np.nan)
    for parts in (parts for parts in plan.partitions if len(parts) > 1 or plan.omits_ages):
        indices, fractions = block.get_indices(parts), _build_fractions(parts)
        terms = (fractions @ weights)[:, None] * strata.layers[indices, RATE_LAYER]
        rates = terms.sum(axis=1)
        is_new = np.isnan(layers[:, RATE_LAYER]) & ~np.isnan(rates)
        if is_new.any() and fractions.sum(axis=1).max() > 1:
            notes.append(
                "Some rates are standardized over age groups wider than GBD's five years, "
                "so they differ from GBD's own."
            )
        half_widths = strata.layers[indices, BOUND_LAYERS] * abs(terms)[:, :, None]
        sums = half_widths.sum(axis=1), (half_widths**2).sum(axis=1)
        fill_missing(layers[:, RATE_LAYER], rates)
        fill_missing(layers[:, BOUND_LAYERS], combine_half_widths(*sums, rates[:, None]))
    if np.isnan(layers[:, RATE_LAYER]).all(axis=1).any():
        notes.append(f"{label} is not added where an age has neither rate nor population.")
    if plan.optional_parts:
        notes.append(f"{label} leaves out the records of unknown age.")
    return NewStrata(label, block.indices[:, 0], layers)


def _find_standardized_labels(block: Block, interval: AgeInterval) -> list[str]:
    return [
        x for x in block.labels if parse_age_group(x) == AgeGroup(interval, is_standardized=True)
    ]


def _build_fractions(ages: Iterable[str]) -> np.ndarray:
    """Return [age group, five-year age]: the fraction of each five-year age in each group."""
    return np.array([compute_age_fractions(x) for x in parse_age_intervals(ages).values()])


def _fit_table_weights(strata: Strata, plans: list[tuple[Block, Aggregation]]) -> np.ndarray | None:
    """Return the weights that turn the table's rates by age into its standardized rates, if any."""
    equations = [np.empty((0, len(GBD_STANDARD_POPULATION.intervals)))]
    for block, plan in plans:
        labels = _find_standardized_labels(block, LIFETIME)
        if labels and plan.label == ALL_AGES and plan.partitions and (parts := plan.partitions[0]):
            standardized = strata.layers[block.get_indices(labels)[:, 0], RATE_LAYER]
            rates = strata.layers[block.get_indices(parts), RATE_LAYER].swapaxes(1, 2)
            is_valid = (standardized > 0) & ~np.isnan(rates).any(axis=2)
            equations.append(
                rates[is_valid] @ _build_fractions(parts) / standardized[is_valid][:, None]
            )
    return fit_standard_weights(np.concatenate(equations), GBD_STANDARD_POPULATION.weights)
