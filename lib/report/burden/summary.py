"""The summary in plain words: how large, how it changed, what to expect, why, and how sure."""

import math
from collections.abc import Sequence

from ...analysis.estimates import ProjectedEstimate, SeriesSummary, TableRow
from ...data.ages import is_age_standardized
from ...data.table import COVID_YEARS
from ...formatting import format_list, format_percent
from ..page import Block, Bullets, Fact, Facts, LabeledParagraph, Note
from . import ages, decomposition, focus, reliability
from .intervals import describe_intervals
from .report_data import ReportData
from .text_formatting import (
    ABBREVIATIONS,
    capitalize_sentence,
    describe_change,
    describe_location,
    describe_location_count,
    describe_metric,
    describe_population,
    describe_quantity,
    format_amount,
    format_amount_with_bounds,
    format_bounds,
    format_signed_percent,
    format_value,
)

MAX_OTHER_TOPICS = 3
MAX_NAMED_PARTS = 8  # up to this many parts of a total are all named; otherwise the largest three
MIN_COMPARED_LOCATIONS = 3
STANDARDIZATION = (
    "To compare years and locations fairly, rates are age-standardized: worked out as if the mix "
    "of ages were always the same."
)


def build_blocks(data: ReportData) -> list[Block]:
    """Summarize the first headline: its count and its rate, or whichever of them it has."""
    headline, *other_headlines = data.estimates.headlines
    paragraphs = {
        "How large the burden is": _describe_size(data, headline),
        "How it compares": focus.describe_rank(data),
        "How it has changed": _describe_history(data, headline),
        "What to expect": _describe_projection(data, headline),
        "Why": decomposition.describe_drivers(data),
        "At which ages": ages.describe_main_ages(data),
        "How far to trust it": reliability.describe_reliability(data),
    }
    blocks: list[Block] = [*_build_facts(data, headline), *map(Note, data.analysis.anomalies)]
    blocks += [LabeledParagraph(lead, " ".join(text)) for lead, text in paragraphs.items() if text]
    if others := [_describe_briefly(data, row[0]) for row in other_headlines[:MAX_OTHER_TOPICS]]:
        blocks += [LabeledParagraph("Other measures", ""), Bullets(others)]
    return blocks


def describe_scope(data: ReportData) -> list[Block]:
    """Say how to get the summary for another location, if there is one."""
    locations, location = data.estimates.locations, data.estimates.lead.key.location
    if data.focus or len(locations.parents) == 1:
        return []
    text = 'For a summary and a two-page brief on one location, run report with --focus "NAME".'
    if not all(
        locations.is_within(name, location) for name in locations.parents.keys() - {location}
    ):
        text = (
            f"This summary follows {describe_location(location, locations)}, the first location in "
            f"the tables, which have no total over all locations. {text}"
        )
    return [text]


def _build_facts(data: ReportData, headline: TableRow) -> list[Facts]:
    """Return one row of facts, or with several projected years, a row for each series."""
    rows: list[list[Fact]] = []
    for series in headline:
        label = describe_metric(series)
        if series is headline[0]:
            population = describe_population(series, data.estimates.locations)
            label = describe_quantity(series).removeprefix("the ") + population
        since = f"{format_signed_percent(series.change.value)} since {series.first.year}"
        has_change = series.first.year < series.last.year and not math.isnan(series.change.value)
        amount = format_amount(series, series.last.level.value)
        label = f"{capitalize_sentence(label)}, {series.last.year}"
        rows.append([Fact(label, amount, since if has_change else "")])
        for projected in series.projections:
            remarks = [format_bounds(series, projected.level)]
            remarks += ["beyond the years tested"] * projected.is_extrapolated
            label = f"Projected {describe_metric(series)}, {projected.year}"
            amount = format_amount(series, projected.level.value)
            rows[-1].append(Fact(label, amount, "; ".join(filter(None, remarks))))
    if len(data.estimates.years) > 1:
        return list(map(Facts, rows))
    return [Facts([fact for row in rows for fact in row])]


def _describe_size(data: ReportData, headline: TableRow) -> list[str]:
    lead, *rates = headline
    sentences = [
        f"In {lead.last.year}, {describe_quantity(lead)}"
        f"{describe_population(lead, data.estimates.locations)} was an estimated "
        f"{format_amount_with_bounds(lead, lead.last.level)}."
    ]
    sentences += _describe_parts(data, lead)
    if is_age_standardized(headline[-1].key.age):
        sentences.append(STANDARDIZATION)
    return sentences + [
        f"The {describe_metric(rate)} was {format_amount(rate, rate.last.level.value)}."
        for rate in rates
    ]


def _list_parts(data: ReportData, series: SeriesSummary) -> list[SeriesSummary]:
    """Return `series` in the locations within its own, at their most numerous level."""
    locations, variants = data.estimates.locations, data.estimates.find_variants(series, "location")
    levels = [
        [
            variants[label]
            for label in labels
            if label in variants
            and variants[label].last.year == series.last.year
            and locations.is_within(label, series.key.location)
        ]
        for labels in locations.group_by_level().values()
    ]
    return max(levels, key=len)


def _describe_parts(data: ReportData, lead: SeriesSummary) -> list[str]:
    parts = _list_parts(data, lead)
    if not (lead.is_count and parts):
        return []
    parts = sorted(parts, key=lambda part: -part.last.level.value)
    amounts = [
        f"{format_value(part, part.last.level.value)} in "
        f"{describe_location(part.key.location, data.estimates.locations)}"
        for part in (parts if len(parts) <= MAX_NAMED_PARTS else parts[:3])
    ]
    return [f"That includes {format_list(amounts, MAX_NAMED_PARTS)}."]


def _describe_briefly(data: ReportData, series: SeriesSummary) -> str:
    alias = f" ({series.key.measure})" if series.key.measure in ABBREVIATIONS else ""
    text = (
        f"{capitalize_sentence(describe_quantity(series))}{alias}"
        f"{describe_population(series, data.estimates.locations)} was "
        f"{format_amount(series, series.last.level.value)} in {series.last.year}."
    )
    if series.projections:
        text += f" It is projected {_describe_projected_values(series, series.projections)}."
    return text


def _describe_history(data: ReportData, headline: TableRow) -> list[str]:
    sentences, previous_opening = [], ""
    for series in (series for series in headline if series.first.year < series.last.year):
        opening, change = (
            f"From {series.first.year} to {series.last.year}, the",
            series.change.value,
        )
        sentences.append(
            f"{'The' if opening == previous_opening else opening} {describe_metric(series)} "
            f"{'went' if math.isnan(change) else describe_change(change) + ','} from "
            f"{format_value(series, series.first.level.value)} to "
            f"{format_amount(series, series.last.level.value)}."
        )
        previous_opening = opening
    series, trends = headline[-1], data.analysis.trends
    if trends and len(segments := trends.get_segments(series.key)) > 1:
        last = segments[-1]
        trend = f"{describe_change(last.apc.value, 'risen', 'fallen')} a year"
        trend = "shown no clear trend" if last.apc.lower < 0 < last.apc.upper else trend
        is_disturbed = last.start + 1 in COVID_YEARS or last.start in COVID_YEARS
        caveat = ", a period that includes COVID-19," if is_disturbed else ""
        sentences.append(f"Since {last.start}{caveat} it has {trend}.")
    return sentences + _describe_changes_by_location(data, series)


def _describe_changes_by_location(data: ReportData, series: SeriesSummary) -> list[str]:
    parts = _list_parts(data, series)
    changes = {
        part.key.location: part.change.value
        for part in parts
        if part.first.year == series.first.year and not math.isnan(part.change.value)
    }
    if len(changes) < MIN_COMPARED_LOCATIONS:
        return []
    sentences: list[str] = []
    for verb, sign in (("rose", 1), ("fell", -1)):
        if names := [name for name, change in changes.items() if sign * change > 0]:
            largest = max(names, key=lambda name: sign * changes[name])
            sentences.append(
                f"{'It' if sentences else 'Over the whole period it'} {verb} in "
                f"{'all' if len(names) == len(changes) else f'{len(names):,} of the'} "
                f"{describe_location_count(list(changes), data.estimates.locations)}, "
                f"{'most in ' if len(names) > 1 else ''}"
                f"{describe_location(largest, data.estimates.locations)} "
                f"({format_percent(changes[largest])})."
            )
    return sentences


def _describe_projection(data: ReportData, headline: TableRow) -> list[str]:
    lead, *rates = headline
    sentences = []
    for index, projected in enumerate(lead.projections):
        change, level = projected.change.value, format_amount_with_bounds(lead, projected.level)
        movement = "be" if math.isnan(change) else f"{describe_change(change, 'rise', 'fall')}, to"
        since = f", compared with {lead.last.year}," if index else ""
        sentences.append(
            f"By {projected.year}{since} the {describe_metric(lead)} is projected to {movement} "
            f"{level}."
        )
    sentences += [
        f"The {describe_metric(rate)} is projected "
        f"{_describe_projected_values(rate, rate.projections)}."
        for rate in rates
        if rate.projections
    ]
    return sentences and [*sentences, describe_intervals(data.interval_type)]


def _describe_projected_values(
    series: SeriesSummary, projections: Sequence[ProjectedEstimate]
) -> str:
    """Return such as "to be 5.1 million in 2030 (+12%) and 7.3 million in 2050 (+60%)"."""
    values = [
        f"{format_amount(series, projected.level.value)} in {projected.year}"
        + (
            ""
            if math.isnan(change := projected.change.value)
            else f" ({format_signed_percent(change)})"
        )
        for projected in projections
    ]
    return f"to be {format_list(values, len(values))}"
