"""Pyramids, as arrays [..., five-year age group, year]: raking them, and projecting cohorts."""

from collections.abc import Sequence

import numpy as np

from .ages import AgeInterval
from .population import FIVE_YEAR_AGES, compute_age_fractions
from .transforms import fill_gaps_geometrically

AGE_GROUP_YEARS = 5
AGE_GROUP_COUNT = len(FIVE_YEAR_AGES)
# Raking alternates with smoothing of the log factors across ages, and then continues without.
SMOOTHED_ITERATIONS, FINAL_ITERATIONS = 15, 5
FIRST_OLD_AGE = 50  # from this age, cohorts change mainly by death, and before it by migration
RATIO_YEARS = 3  # cohort-change ratios are the geometric mean of this many consecutive years
TREND_YEARS = 10  # the span of the trends in survival and in the youngest age group
BLEND_YEARS = 8  # the lead at which the cohorts' total and the last growth's have equal weight
# The fraction of each trend that remains after one year.
ENTRANT_DAMPING, MIGRATION_DAMPING, SURVIVAL_DAMPING = 0.9, 0.95, 0.95
# The ratio of a table's population to the UN's: the span and the annual damping of its trend, and
# the fraction of it that belongs to a cohort, not to an age. Chosen on GBD 2019 in 32 countries.
DRIFT_YEARS, DRIFT_DAMPING, COHORT_FRACTION = 5, 0.85, 0.25

_DIFFERENCES = np.diff(np.eye(AGE_GROUP_COUNT), axis=0)
WHITTAKER_SMOOTHER = np.linalg.inv(np.eye(AGE_GROUP_COUNT) + _DIFFERENCES.T @ _DIFFERENCES)


def build_fraction_matrix(intervals: Sequence[AgeInterval]) -> np.ndarray:
    """Return [interval, five-year age group]: the fraction of each group in each interval."""
    return np.array([compute_age_fractions(interval) for interval in intervals])


def rake_pyramids(
    prior: np.ndarray, intervals: Sequence[AgeInterval], observed: np.ndarray
) -> np.ndarray:
    """Scale `prior` [..., 20, year] to the populations `observed` [..., interval, year].

    The intervals may be of any width, overlap or leave gaps. The factors are smooth across ages,
    so an age that no interval covers takes the level of its neighbours, never that of `prior`.
    Missing years of `observed` (NaN) are interpolated relative to `prior`.
    """
    fractions = build_fraction_matrix(intervals)
    expected = fractions @ prior
    observed = expected * fill_gaps_geometrically(observed / expected)
    combinations = _subtract_nested_intervals(intervals)
    fractions, observed = combinations @ fractions, combinations @ observed
    observed[observed <= 0] = np.nan  # a remainder that is smaller than the rounding error
    totals = np.nansum(observed, axis=-2, keepdims=True)
    pyramids = prior * totals / (fractions @ prior).sum(axis=-2, keepdims=True)
    if len(fractions) == 1:
        return pyramids

    covered = np.flatnonzero(fractions.sum(axis=0) > 1e-9)
    weights = (fractions[:, covered] / fractions[:, covered].sum(axis=0)).T
    ages = np.arange(AGE_GROUP_COUNT)
    interpolator = np.transpose([np.interp(ages, covered, row) for row in np.eye(len(covered))])
    log_factors = np.zeros_like(pyramids)
    for iteration in range(SMOOTHED_ITERATIONS + FINAL_ITERATIONS):
        if iteration < SMOOTHED_ITERATIONS:
            log_factors = WHITTAKER_SMOOTHER @ log_factors
        ratios = np.nan_to_num(observed / (fractions @ (pyramids * np.exp(log_factors))), nan=1)
        log_factors = interpolator @ (log_factors[..., covered, :] + np.log(weights @ ratios))
    return pyramids * np.exp(log_factors)


def project_cohorts(pyramids: np.ndarray, horizon: int, first_group: int = 0) -> np.ndarray:
    """Return the `horizon` years after `pyramids`, by Hamilton and Perry's cohort-change ratios.

    Each group is the next younger one five years earlier, times their recent ratio. The part of a
    ratio that is migration decays. Survival improves at its damped recent pace, up to 1.
    The groups up to index `first_group`, the youngest that was observed, follow its damped trend.
    In the first years, the total is scaled to `extrapolate_population`.
    """
    first_group = min(first_group, AGE_GROUP_COUNT - 3)
    logs = np.log(pyramids[..., first_group:, :])
    # A short history is extended backwards along its own trend.
    missing_count = max(TREND_YEARS + AGE_GROUP_YEARS + RATIO_YEARS - logs.shape[-1], 0)
    trend = (logs[..., -1:] - logs[..., :1]) / max(logs.shape[-1] - 1, 1)
    logs = np.concatenate([logs[..., :1] - trend * np.arange(missing_count, 0, -1), logs], axis=-1)
    by_year = list(np.moveaxis(np.exp(logs), -1, 0))

    def compute_log_ratios(last: int) -> np.ndarray:
        years = range(last, last - RATIO_YEARS, -1)
        ratios = [by_year[t][..., 1:] / _shift_cohorts(by_year[t - AGE_GROUP_YEARS]) for t in years]
        return np.log(ratios).mean(axis=0)

    ratios = compute_log_ratios(-1)
    is_old = AGE_GROUP_YEARS * np.arange(first_group + 1, AGE_GROUP_COUNT) >= FIRST_OLD_AGE
    migration = np.where(is_old, np.maximum(ratios, 0), ratios)
    survival = ratios - migration
    gains = np.maximum(ratios - compute_log_ratios(-1 - TREND_YEARS), 0) / TREND_YEARS
    entrant_growth = (logs[..., :1, -1] - logs[..., :1, -1 - TREND_YEARS]) / TREND_YEARS
    for lead in range(1, horizon + 1):
        survival = np.minimum(survival + gains * SURVIVAL_DAMPING**lead, 0)
        change = np.exp(survival + migration * MIGRATION_DAMPING**lead)
        entrants = by_year[-1][..., :1] * np.exp(entrant_growth * ENTRANT_DAMPING**lead)
        older = _shift_cohorts(by_year[-AGE_GROUP_YEARS]) * change
        by_year.append(np.concatenate([entrants, older], axis=-1))
    future = np.stack(by_year[-horizon:], axis=-1)
    # Five-year ratios repeat the growth of five years earlier, so on their own they make the first
    # year jump wherever migration has changed since.
    totals = extrapolate_population(np.exp(logs).sum(axis=-2, keepdims=True), horizon)
    weights = 1 / (1 + (np.arange(1, horizon + 1) / BLEND_YEARS) ** 3)
    future *= (totals / future.sum(axis=-2, keepdims=True)) ** weights
    growth = future[..., :1, :] / pyramids[..., [first_group], -1:]
    return np.concatenate([pyramids[..., :first_group, -1:] * growth, future], axis=-2)


def follow_reference(history: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the future of `history` [pyramid, age, year], from a `reference` over both periods.

    The total is the reference's, age by age at the history's last level. Within it, the log ratio
    of history to reference continues its damped trend, and part of it moves with the cohorts.
    Rates were estimated on the history's population, so their trend reflects that drift.
    """
    length = history.shape[-1]
    log_ratios = np.log(
        history[..., -1 - DRIFT_YEARS :] / reference[..., :length][..., -1 - DRIFT_YEARS :]
    )
    last, leads = log_ratios[..., -1], np.arange(1, reference.shape[-1] - length + 1)
    future = reference[..., length:] * np.exp(last[..., None])
    if np.allclose(log_ratios, log_ratios[:, :1]):  # as for a table of all ages only
        return future
    drift = (last - log_ratios[..., 0]) / max(log_ratios.shape[-1] - 1, 1)
    changes = drift[..., None] * np.cumsum(DRIFT_DAMPING**leads)
    ages = np.arange(AGE_GROUP_COUNT)
    earlier_ages = ages[:, None] - leads / AGE_GROUP_YEARS  # [age, lead], at the origin
    shifter = np.array([np.interp(earlier_ages, ages, row) for row in np.eye(AGE_GROUP_COUNT)])
    changes += COHORT_FRACTION * (np.tensordot(last, shifter, 1) - last[..., None])
    adjusted = future * np.exp(changes)
    return adjusted * future.sum(axis=-2, keepdims=True) / adjusted.sum(axis=-2, keepdims=True)


def extrapolate_population(history: np.ndarray, horizon: int) -> np.ndarray:
    """Return the `horizon` years after `history` [..., year], at its damped last growth."""
    earlier, previous, last = np.split(np.diff(np.log(history[..., -4:])), 3, axis=-1)
    # Growth changes by no more than it did a year before, so a census break is not extrapolated.
    growth = previous + np.clip(last - previous, -abs(previous - earlier), abs(previous - earlier))
    return history[..., -1:] * np.exp(growth * np.cumsum(MIGRATION_DAMPING ** np.arange(horizon)))


def _subtract_nested_intervals(intervals: Sequence[AgeInterval]) -> np.ndarray:
    """Return coefficients [remainder, interval] that remove from each interval the narrower ones.

    All ages beside the adults' groups becomes the children. An interval that only repeats others
    leaves no remainder, so it has no effect on the raking.
    """
    starts = sorted({bound for interval in intervals for bound in interval})
    remainders: list[tuple[set[float], np.ndarray]] = []  # the segments' starts, the coefficients
    for index in sorted(range(len(intervals)), key=lambda i: (intervals[i].width, intervals[i])):
        segments = {
            start for start in starts if intervals[index].start <= start < intervals[index].end
        }
        coefficients = np.eye(len(intervals))[index]
        for nested_segments, nested_coefficients in remainders:
            if nested_segments <= segments:
                segments, coefficients = (
                    segments - nested_segments,
                    coefficients - nested_coefficients,
                )
        if segments:
            remainders.append((segments, coefficients))
    return np.array([coefficients for _, coefficients in remainders])


def _shift_cohorts(population: np.ndarray) -> np.ndarray:
    """Map [..., age] to those who will be in each group but the first five years later."""
    open_ended = population[..., -2:].sum(axis=-1, keepdims=True)
    return np.concatenate([population[..., :-2], open_ended], axis=-1)
