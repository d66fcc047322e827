"""Totals over sexes, ages and locations, and rates, added to a table on request."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from ..errors import InputError
from ..formatting import format_list
from . import countries
from .age_standardization import add_standardized_rates
from .ages import (
    AGE_STANDARDIZED,
    ALL_AGES,
    LIFETIME,
    AgeInterval,
    format_age_interval,
    parse_age_group,
    parse_age_intervals,
)
from .aggregation_plan import MAX_LISTED_NAMES, AgePlanner, Aggregation, plan_sex_total
from .labels import normalize_key
from .location_plan import LocationPlanner
from .sexes import BOTH, parse_sex
from .strata import (
    DEMOGRAPHIC_COLUMNS,
    DENOMINATOR_LAYER,
    METRICS,
    NUMBER_LAYER,
    PART_CORRELATION,
    PERCENT_LAYER,
    POPULATION_LAYER,
    RATE_LAYER,
    SUBJECT_COLUMNS,
    Block,
    NewStrata,
    Strata,
    is_summable,
    map_identities,
)
from .table import KEYS

INCOME_GROUPING = "World Bank income groups"
GROUPINGS = {
    "GBD regions": "region",
    "GBD super-regions": "super_region",
    INCOME_GROUPING: "income_group",
}
TOTALS = [BOTH, ALL_AGES, AGE_STANDARDIZED, countries.GLOBAL, *GROUPINGS, "Rate"]
TOTALS_BY_KEY = {normalize_key(name): name for name in TOTALS}


def parse_total(text: str) -> str | None:
    """Return the entry of TOTALS or the age range that `text` names, or None."""
    if name := TOTALS_BY_KEY.get(normalize_key(text)):
        return name
    interval, is_standardized, _ = parse_age_group(text)
    if interval:
        return format_age_interval(interval, is_standardized)
    return BOTH if parse_sex(text) == BOTH else None


def compute_totals(
    table: pd.DataFrame, totals: Iterable[str], own_groups: Mapping[str, Iterable[str]]
) -> tuple[pd.DataFrame, list[str]]:
    """Return `table` with more series, and notes on what they lack.

    Args:
        table: A harmonized table.
        totals: Results of `parse_total`.
        own_groups: The member locations of each further group.

    The result's `attrs["totals_methods"]` describes what was added, in sentences.
    """
    totals = set(totals)
    age_groups = sorted(group for name in totals if (group := parse_age_group(name)).interval)
    built_in = [*countries.get_country_groups(*(GROUPINGS[x] for x in GROUPINGS if x in totals))]
    built_in += [countries.GLOBAL] * (countries.GLOBAL in totals)
    original = strata = Strata.from_table(table)
    notes: list[str] = []
    # Ages come first, because sexes and locations need not have the same age groups.
    for interval, is_standardized, _ in age_groups:
        if interval and not is_standardized:
            strata = _add_age_total(strata, interval, notes)
    if BOTH in totals or built_in or own_groups:
        strata = _add_sums(strata, "age", AgePlanner(strata).plan_alignment, [], is_added=False)
    if BOTH in totals:
        by_sex = strata
        strata = _add_sums(strata, "sex", lambda block: [plan_sex_total(block, by_sex)], notes)
    if built_in or own_groups:
        planner = LocationPlanner(built_in, own_groups, strata)
        strata = _add_sums(strata, "location", planner.plan_totals, notes)
        notes.append(planner.describe_ungrouped_locations())
    if INCOME_GROUPING in totals:
        notes.append(
            f"Added income groups follow {countries.INCOME_CLASSIFICATION}. GBD's and WHO's own "
            "groups of the same names may follow another year's."
        )
    requested = {group.interval for group in age_groups if group.interval and group.is_standardized}
    strata = add_standardized_rates(strata, requested, notes)

    is_output = _select_output(strata, original, "Rate" in totals)
    added = pd.concat(strata.to_rows(metric, is_output[metric].to_numpy()) for metric in METRICS)
    notes += [*_describe_missing_denominators(strata, is_output), _describe_unsummable(table)]
    result = pd.concat([table, added]).sort_values([*KEYS, "year"], ignore_index=True)
    result.attrs["totals_methods"] = _describe_methods(totals, own_groups, added)
    return result, [note for note in dict.fromkeys(notes) if note]


def _add_age_total(strata: Strata, interval: AgeInterval, notes: list[str]) -> Strata:
    planner = AgePlanner(strata)
    strata = _add_sums(strata, "age", lambda block: [planner.plan_total(block, interval)], notes)
    ages = parse_age_intervals(strata.keys["age"].unique())
    if interval != LIFETIME and interval not in ages.values():
        raise InputError(
            f"Cannot add {format_age_interval(interval)}: no series has age groups that cover it "
            f"exactly. The table's age groups are {format_list(ages, 40) or 'not understood'}. "
            "Choose a range that starts and ends at their bounds."
        )
    return strata


def _add_sums(
    strata: Strata,
    dimension: str,
    plan_totals: Callable[[Block], list[Aggregation]],
    notes: list[str],
    is_added: bool = True,
) -> Strata:
    """Return `strata` with the planned sums along `dimension`, and append to `notes`."""
    plans = [(block, plan_totals(block)) for block in strata.iter_blocks(dimension)]
    totals = {plan.total for _, block_plans in plans for plan in block_plans}
    identities = map_identities(dimension, [*strata.keys[dimension].unique(), *totals])
    new = []
    for block, block_plans in plans:
        existing = {identities[label] for label in block.labels}
        is_count = ~strata.is_standardized[block.indices].all(axis=1)
        block = block._replace(indices=block.indices[is_count | (dimension == "age")])
        for plan in block_plans:
            plan_notes, exists = list(plan.notes), identities[plan.total] in existing
            if plan.partitions and not (exists and plan.label != plan.total):
                new.append(_sum_block(strata, block, plan, plan_notes))
            notes += plan_notes * (not exists and len(block.indices) > 0)
    return strata.merge_strata(dimension, new, is_added)


def _sum_block(strata: Strata, block: Block, plan: Aggregation, notes: list[str]) -> NewStrata:
    """Sum the parts of `plan`, and append a note on the sums or years that lack a count."""
    optional = block.get_indices(plan.optional_parts)
    layers = strata.sum_parts(block.get_indices(plan.partitions[0]), optional)
    for parts in plan.partitions[1:]:
        if (is_missing := np.isnan(layers[:, [NUMBER_LAYER]])).any():
            np.copyto(
                layers, strata.sum_parts(block.get_indices(parts), optional), where=is_missing
            )
    if plan.omits_ages:
        layers[:, [POPULATION_LAYER, DENOMINATOR_LAYER]] = np.nan

    has_sum = ~np.isnan(layers[:, NUMBER_LAYER])  # [sum, year]
    has_count = ~np.isnan(strata.layers[block.get_indices(plan.partitions[0]), NUMBER_LAYER])
    is_skipped = (has_count.any(axis=1) & ~has_sum)[:, None] & ~has_count  # [sum, part, year]
    if not (has_count.any(axis=(1, 2)) | has_sum.any(axis=1)).all():
        notes.append("Rates do not add. Download Number as well as Rate, or the population.")
    elif names := format_list(
        np.array(plan.partitions[0])[is_skipped.any(axis=(0, 2))], MAX_LISTED_NAMES
    ):
        notes.append(f"{plan.label} skips the years in which the table has no count for {names}.")
    keep = has_sum.any(axis=1)
    return NewStrata(plan.label, block.indices[keep, 0], layers[keep])


def _select_output(strata: Strata, original: Strata, adds_rates: bool) -> pd.DataFrame:
    """Return [stratum, metric]: which to add. A total gets the metrics that its subject has."""
    is_added = strata.keys["is_added"].to_numpy()
    is_output = strata.keys.groupby(SUBJECT_COLUMNS)[METRICS].transform("any").mul(is_added, axis=0)
    is_visible = is_added | (np.arange(len(is_added)) < len(original.keys))
    is_output["Rate"] |= is_visible & strata.is_burden & (strata.is_standardized | adds_rates)
    is_output["Rate"] &= ~strata.mark_residuals()
    return is_output & ~original.keys[METRICS].reindex(is_output.index, fill_value=False)


def _describe_missing_denominators(strata: Strata, is_output: pd.DataFrame) -> Iterator[str]:
    has_count = ~np.isnan(strata.layers[:, NUMBER_LAYER])
    for layer, denominator in [(RATE_LAYER, "population"), (PERCENT_LAYER, "denominator")]:
        metric = METRICS[layer]
        is_missing = is_output[metric] & (has_count & np.isnan(strata.layers[:, layer])).any(axis=1)
        cells = strata.keys.loc[is_missing, DEMOGRAPHIC_COLUMNS].drop_duplicates().to_numpy()
        if names := format_list(map(" / ".join, cells)):
            yield f"{metric} is not added where the table lacks a part's {denominator}: {names}."


def _describe_unsummable(table: pd.DataFrame) -> str:
    kinds = table[["measure", "metric"]].drop_duplicates()
    names = format_list(map(" / ".join, kinds[~is_summable(kinds)].to_numpy()), MAX_LISTED_NAMES)
    return names and f"No totals for {names}: only a count's Number, Rate and Percent have them."


def _describe_methods(
    totals: set[str], own_groups: Iterable[str], added: pd.DataFrame
) -> list[str]:
    """Return the sentences of a methods section on the `added` rows."""
    if added.empty:
        return []
    standardized = sorted(name for name in totals if parse_age_group(name).is_standardized)
    sums = [*sorted(totals - {"Rate", *standardized}), *own_groups]
    sentences = {
        f"We computed the totals that the source lacks ({format_list(sums, MAX_LISTED_NAMES)}) by "
        "summing its counts.": sums,
        f"Income groups follow {countries.INCOME_CLASSIFICATION} in all years.": INCOME_GROUPING
        in totals,
        "Rates that the source lacks are counts over its population.": (
            added["metric"] == "Rate"
        ).any(),
        "We age-standardized directly where the source gives no standardized rate.": standardized,
        "An added rate has the relative bounds of its count. The bounds of a total assume a "
        f"correlation of {PART_CORRELATION} between its parts.": added["lower"].notna().any(),
    }
    return [sentence for sentence, applies in sentences.items() if applies]
