"""The sentence that a methods paragraph needs for each step that acted on a table."""

import numpy as np

from ..data.ages import ALL_AGES
from ..data.population_forecast import NO_POPULATION
from ..data.table import COVID_YEARS
from ..formatting import format_list
from ..models.interface import describe_model
from .base_forecasts import COUNT_MODEL
from .context import StepContext
from .draws import DRAW_COUNT
from .series_structure import SeriesStructure
from .trends import find_prevalence_rates

SIMULATOR_PRIORS = (
    "The simulated series taught the network that recent changes of trend fade and that declines "
    "slow down."
)
# Formatted with the settings' fields.
SENTENCES_BY_STEP = {
    "pool_regions": (
        "A country's growth was shrunk towards the mean of its GBD region, the more so the more "
        "uncertain its own forecast."
    ),
    "damp_growth": (
        "Growth passes gradually, halfway after {transition_years:g} years, to the series' trend "
        "over its whole history, which is at most {max_lasting_growth:.1%} a year and is "
        "multiplied by {trend_damping:g} each year. "
        "Curves that flatten show that assumption, not a finding."
    ),
    "fade_peers": "The same series in other locations informed about {peer_years:g} years.",
    "follow_count_trend": "An all-age count follows its own trend for about {recent_years} years.",
    "apply_ageing": (
        "Where only all-age and age-standardized figures were given, the effect of ageing assumes "
        "that the rate is exponential in age, with the slope that best reproduces the two."
    ),
    "match_age_total": (
        "Rates were forecast for each age group, and scaled to the forecast of their sum in a "
        "constant population."
    ),
    "add_cohort_effect": "Adults carry their recent trend into the age groups that they enter.",
    "pool_measures": "Measures of one cause that moved together share their long-run growth.",
    "pool_sexes": "Where the sexes moved together, they share their long-run growth.",
    "smooth_ages": "Growth was smoothed across neighbouring age groups.",
    "saturate_growth": "A rising rate levels off below {max_factor:g} times its highest value.",
    "interpolate_both_sexes": (
        "A figure for both sexes that is not a sum of counts is a weighted mean of the two."
    ),
}
PREVALENCE_CEILING = (
    "Prevalence is assumed to saturate at {prevalence_ceiling:.0%} of all ages and "
    "{age_group_prevalence_ceiling:.0%} of an age group, or at {ceiling_headroom:g} times its "
    "highest value if that is more. The cause's other measures slow down with it."
)
NO_AGEING = (
    "Where the input has neither ages nor an age-standardized rate, ageing is counted only as far "
    "as it shows in the past trend."
)
SMALL_COUNTS = (
    "Small or noisy counts were forecast by a dynamic Poisson model, as their expected value."
)
SHOCKS = (
    "A sharp deviation in 2020-2022 or in the last {recent_years} years does not set the trend. "
    "Unless a later year shows that it lasts, each year keeps {shock_decay:.0%} of it."
)


def describe_members(members: list[str]) -> list[str]:
    """Return the sentences on the base model, which is the mean of the models `members`."""
    names = format_list(map(describe_model, members), len(members))
    sentence = f"Trends were forecast by {names}, from each series' growth in logs."
    return [sentence, SIMULATOR_PRIORS] if {"pretrained", "fine_tuned"} & {*members} else [sentence]


def describe_assumptions(
    applied_steps: list[str], models: np.ndarray, context: StepContext
) -> list[str]:
    """Return the sentences for `applied_steps`, and for what else applies to this history."""
    history, disabled_steps = context.history, context.settings.disabled_steps
    is_shocked = any(mask.any() for mask in context.shocks.masks_by_note.values())
    conditions = {
        SMALL_COUNTS: COUNT_MODEL in models,
        SHOCKS: "remove_shocks" not in disabled_steps
        and (is_shocked or history.last_year >= COVID_YEARS.start),
        **{sentence: step in applied_steps for step, sentence in SENTENCES_BY_STEP.items()},
        PREVALENCE_CEILING: "saturate_growth" in applied_steps
        and find_prevalence_rates(history).any(),
        NO_AGEING: "apply_ageing" not in applied_steps
        and (history.get_labels("age")[context.burdens.cell_indices >= 0] == ALL_AGES).any(),
    }
    values = dict(context.settings)
    sentences = [sentence.format(**values) for sentence, applies in conditions.items() if applies]
    if disabled_steps:
        sentences.append(f"These steps were switched off: {', '.join(disabled_steps)}.")
    return sentences


def describe_structure(structure: SeriesStructure) -> list[str]:
    """Return the sentences on the population and on the totals."""
    sentences = []
    if sources := sorted(set(structure.burdens.sources) - {NO_POPULATION}):
        sentences.append(
            "Counts are rates times the population, which grows from its last known figures, age "
            f"by age. Its source: {'; '.join(sources)}. The intervals leave out its uncertainty."
        )
    relations = structure.hierarchy.relations
    if dimensions := dict.fromkeys(r.dimension for r in relations if r.adds_up.any()):
        sentences.append(
            f"Totals over {format_list(dimensions, 6)} are the sums of their parts, as in the "
            f"history. Their intervals come from {DRAW_COUNT} draws with correlated parts."
        )
    return sentences
