"""The simulated release's sexes, ages and populations. None of its numbers is an estimate."""

import numpy as np

from .population import GBD_STANDARD_POPULATION
from .units import RATE_SCALE

# GBD's IDs and labels. The first of each list is the only one in a release without ages.
SEXES = [(3, "Both"), (1, "Male"), (2, "Female")]
METRICS = [(3, "Rate"), (1, "Number")]
AGES = [
    (22, "All ages"),
    (27, "Age-standardized"),
    (1, "<5 years"),
    *((5 + age // 5, f"{age}-{age + 4} years") for age in range(5, 80, 5)),
    (21, "80+ years"),
]
START_AGES = np.arange(0, 85, 5)
MIDPOINT_AGES = np.array([*(START_AGES[:-1] + 2.5), 86])
YEARS_OF_AGE = np.arange(100)
# By income group, from high to low, in the first year: the population in millions, the annual
# growth of births, and the age to which about a third of a cohort survives.
DEMOGRAPHY = [(1000.0, 0.006, 83), (2100, 0.008, 76), (1900, 0.014, 69), (300, 0.026, 62)]
# By measure: how fast the rate rises with each year of age, and the age at which it levels off.
AGE_PATTERNS = np.array([(0.09, 95), (0.075, 62), (0.085, 52)])
SEX_RATIOS = np.array([1.06, 0.94])


def disaggregate_rates(crude: np.ndarray, seed: int, location_index: int) -> np.ndarray:
    """Split `crude` [measure, year] into [measure, sex, age, metric, year], preserving totals."""
    rng = np.random.default_rng([seed, location_index, 2])
    steps = np.arange(crude.shape[1])
    population = _simulate_population(rng, location_index, steps)  # sex x age x year

    slope, plateau = AGE_PATTERNS.T[..., None] * rng.uniform(0.95, 1.05)
    by_age = 1 / (1 + np.exp(slope * (plateau - MIDPOINT_AGES)))  # measure x age
    # Rates grow faster among the young.
    drift = np.exp(rng.uniform(0, 2e-4) * np.outer(55 - MIDPOINT_AGES, steps))  # age x year
    counts = by_age[:, None, :, None] * SEX_RATIOS[:, None, None] * drift * population
    counts *= (crude / RATE_SCALE * population.sum(axis=(0, 1)) / counts.sum(axis=(1, 2)))[
        :, None, None
    ]

    counts, population = _prepend_totals(counts), _prepend_totals(population)
    rates = RATE_SCALE * counts / population
    standardized = (
        np.add.reduceat(GBD_STANDARD_POPULATION.weights, START_AGES // 5) @ rates[:, :, 1:]
    )
    rates = np.insert(rates, 1, standardized, axis=2)
    return np.stack([rates, np.insert(counts, 1, np.nan, axis=2)], axis=3)


def _simulate_population(
    rng: np.random.Generator, location_index: int, steps: np.ndarray
) -> np.ndarray:
    """Return [sex, age, year]: an ageing population, with slowing births and longer lives."""
    millions, growth, lifespan = DEMOGRAPHY[location_index % len(DEMOGRAPHY)]
    if location_index >= len(DEMOGRAPHY):
        millions = rng.lognormal(2, 1)
    birth_years = steps - YEARS_OF_AGE[:, None]  # age x year, counted from the first year
    births = np.exp(
        growth * rng.uniform(0.9, 1.1) * birth_years - 1e-4 * (birth_years + 30).clip(0) ** 2 / 2
    )
    lifespans = lifespan + np.array([-2.5, 2.5])[:, None, None] + 0.2 * steps
    population = births * np.exp(-((YEARS_OF_AGE[:, None] / lifespans) ** 6))
    return (
        np.add.reduceat(population, START_AGES, axis=1) * 1e6 * millions / population[..., 0].sum()
    )


def _prepend_totals(values: np.ndarray) -> np.ndarray:
    """Return `values` [..., sex, age, year] with Both and All ages at index 0."""
    for axis in (-3, -2):
        values = np.concatenate([values.sum(axis=axis, keepdims=True), values], axis=axis)
    return values
