"""The constants of the projection's steps. `docs/methods.md` has the formula that uses each."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt

from .loading import SettingsGroup

StepName = Literal[
    "remove_shocks",
    "pool_regions",
    "damp_growth",
    "fade_peers",
    "follow_count_trend",
    "apply_ageing",
    "match_age_total",
    "add_cohort_effect",
    "pool_measures",
    "pool_sexes",
    "smooth_ages",
    "saturate_growth",
    "adjust_bounds",
    "interpolate_both_sexes",
]
STEP_NAMES: tuple[StepName, ...] = get_args(StepName)

Proportion = Annotated[float, Field(gt=0, le=1)]
Factor = Annotated[float, Field(gt=1)]


class ProjectionSettings(SettingsGroup):
    """Growth and sizes are in natural logs, so 0.02 is about 2%."""

    disabled_steps: tuple[StepName, ...] = ()
    """Steps to skip, for an ablation."""

    # Windows of the history, in years.
    recent_years: Annotated[int, Field(ge=3, le=7)] = 5
    trend_years: Annotated[int, Field(ge=10, le=40)] = 15
    winsorizing_factor: PositiveFloat = 4
    """A mean over past years clips deviations at this multiple of their median magnitude."""

    # remove_shocks. A score is a deviation over the series' typical change in growth.
    pandemic_min_size: PositiveFloat = 0.02
    pandemic_min_score: PositiveFloat = 4
    pandemic_outlier_factor: Factor = 1000
    jump_min_size: PositiveFloat = 0.15
    jump_min_score: PositiveFloat = 12
    shock_decay: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The fraction of a transient shock that remains after a year."""
    shock_spread_score: PositiveFloat = 30
    """The 95% half-width added if a series and all its peers end in a shock, as a score."""
    shock_max_spread: PositiveFloat = 0.3

    # pool_regions
    region_prior_scale: PositiveFloat = 7
    """The prior variance of a country's growth, over the variance of its region's forecasts."""

    # damp_growth
    transition_years: PositiveFloat = 15
    """The lead at which the base forecast and the long-run trend have equal weight."""
    transition_power: PositiveFloat = 5
    trend_damping: Proportion = 0.99
    max_lasting_growth: PositiveFloat = 0.03
    """The fastest yearly rise of a long-run trend."""

    # fade_peers
    peer_years: PositiveFloat = 11
    """The lead at which the growth with and without other locations has equal weight."""

    # apply_ageing
    ageing_max_slope: PositiveFloat = 0.2

    # add_cohort_effect
    cohort_trend_years: PositiveInt = 10
    cohort_min_age: PositiveInt = 25
    max_cohort_effect: PositiveFloat = 0.03
    """The largest change that this step makes to yearly growth."""

    # pool_measures, pool_sexes and smooth_ages
    pooling_power: PositiveFloat = 3
    age_penalty: PositiveFloat = 3

    # saturate_growth
    prevalence_ceiling: Proportion = 0.4
    """The highest median prevalence in all ages, crude or standardized, as a fraction."""
    age_group_prevalence_ceiling: Proportion = 0.5
    """The same in any other age group, such as adults."""
    ceiling_headroom: Factor = 1.25
    """No ceiling is below this multiple of the series' highest value."""
    max_factor: Factor = 5
    """The ceiling of any rate over its highest value, and the size of an outlier."""
    saturation_power: PositiveFloat = 2

    # adjust_bounds
    long_run_error: PositiveFloat = 0.75
    """The 95% half-width added in the long run, as a fraction of the projected change."""

    # interpolate_both_sexes
    min_sex_weight: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    # Population series
    population_error: PositiveFloat = 0.004
    """The standard deviation per year of lead, which sets their intervals."""
