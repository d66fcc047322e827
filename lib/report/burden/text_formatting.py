"""Series, their values and their locations as phrases of a sentence."""

import math
import re
from collections.abc import Sequence

from ...analysis.estimates import Interval, SeriesSummary
from ...analysis.locations import LocationTree
from ...analysis.ordering import BOTH
from ...data import units
from ...data.ages import (
    AgeInterval,
    format_age_interval,
    is_age_standardized,
    is_all_ages,
    parse_age_interval,
)
from ...data.countries import GLOBAL
from ...data.iso_names import is_territory
from ...data.locations import LocationLevel
from ...formatting import format_count, format_list, format_number, format_percent
from ..series import UNSPECIFIED, get_display_factor, get_unit

ALL_CAUSES = "All causes"
EXTRAPOLATION_MARK = "\N{DAGGER}"
# What a measure counts, and the preposition before its cause
MEASURE_NOUNS = {
    "Prevalence": ("people living", "with"),
    "Incidence": ("new cases", "of"),
    "Deaths": ("deaths", "from"),
    "DALYs": ("healthy years of life lost", "to"),
    "YLLs": ("years of life lost through early death", "from"),
    "YLDs": ("years lived with disability", "from"),
}
METRIC_NOUNS = {"Rate": "rate", "Percent": "share", UNSPECIFIED: "value"}
ABBREVIATIONS = {
    "DALYs": "disability-adjusted life years: years lost to early death or lived in poor health",
    "YLLs": "years of life lost through early death",
    "YLDs": "years lived with disability",
}
LEVEL_NOUNS = {  # singular and plural
    LocationLevel.SDI_GROUP: ("SDI group", "SDI groups"),
    LocationLevel.INCOME_GROUP: ("income group", "income groups"),
    LocationLevel.SUPER_REGION: ("super-region", "super-regions"),
    LocationLevel.REGION: ("region", "regions"),
    LocationLevel.COUNTRY: ("country", "countries"),
    LocationLevel.OTHER: ("location", "locations"),
}
PROPER_NOUN_PATTERN = re.compile(
    r"\w+'s|\w[A-Z]|Chagas|Hodgkin|Burkitt|Down |Ebola|Zika|Guinea|African|Klinefelter|Turner"
)
DEFINITE_ARTICLE_PATTERN = re.compile(
    r"^United |Republic$|^(?:\w+ )?Republic of|^Democratic|^Philippines|^Netherlands|^Bahamas"
    r"|^Gambia|^Maldives|^Comoros|^Russian Federation|Islands$|^Caribbean"
)


def lowercase_label(label: str) -> str:
    """Lowercase the first letter, unless `label` starts with a proper noun or an abbreviation."""
    return label if PROPER_NOUN_PATTERN.match(label) else label[:1].lower() + label[1:]


def capitalize_sentence(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def describe_quantity(series: SeriesSummary) -> str:
    """Return such as "the number of deaths from diabetes mellitus"."""
    key = series.key
    cause = "" if key.cause == UNSPECIFIED else lowercase_label(key.cause)
    risk = units.format_rei_phrase(key.risk, key.measure)
    if risk and units.classify_rei(key.risk) != "etiology":  # a genus keeps its capital
        risk = risk.removesuffix(key.risk) + lowercase_label(key.risk)
    measure = lowercase_label(key.measure)
    noun, preposition = MEASURE_NOUNS.get(key.measure, (measure, "for"))
    subject = f"{describe_metric(series)} {'for' if key.metric == UNSPECIFIED else 'of'} {noun}"
    if key.measure == UNSPECIFIED:
        subject = describe_metric(series)
    elif key.measure in units.NON_COUNT_MEASURES:
        subject = measure
    elif key.measure == "Prevalence":
        if key.cause == ALL_CAUSES:
            cause = "any disease or injury"
        if not (series.is_count and cause):
            is_rate = not series.is_count and key.metric != "Percent"
            qualifier = describe_metric(series).rpartition(" ")[0]
            subject = f"{describe_metric(series)} of existing cases"
            subject, preposition = f"{qualifier} prevalence".strip() if is_rate else subject, "of"
    return " ".join(filter(None, ["the", subject, cause and f"{preposition} {cause}", risk]))


def describe_metric(series: SeriesSummary) -> str:
    """Return such as "number", "crude rate" or "age-standardized rate"."""
    if series.is_count:
        return "number"
    noun = METRIC_NOUNS.get(series.key.metric, "level")
    if is_age_standardized(series.key.age):
        return f"age-standardized {noun}"
    is_crude = units.is_rate(series.key.measure, series.key.metric) and is_all_ages(series.key.age)
    return f"crude {noun}" if is_crude else noun


def describe_population(series: SeriesSummary, locations: LocationTree) -> str:
    """Return such as " among females in China", with a leading space, or "" if nothing is known."""
    sex, ages = series.subgroup
    people = {"Female": "females", "Male": "males", BOTH: "", UNSPECIFIED: ""}.get(
        sex, f"people of sex {sex}"
    )
    if interval := parse_age_interval(ages):
        people = f"{people or 'people'} {describe_ages(interval)}"
    elif ages not in ("", UNSPECIFIED):
        people = f"{people or 'people'} in the age group {ages}"
    location = series.key.location
    where = {GLOBAL: "worldwide", UNSPECIFIED: ""}.get(location)
    where = f"in {describe_location(location, locations)}" if where is None else where
    return "".join(f" {part}" for part in (people and f"among {people}", where) if part)


def describe_ages(interval: AgeInterval) -> str:
    """Return such as "aged 20-79 years", "aged under 5 years" or "aged 65 years and over"."""
    label = format_age_interval(interval)
    if interval.end == math.inf:
        return f"aged {label.replace('+', '')} and over" if interval.start else "of all ages"
    return f"aged {label.replace('<', 'under ')}"


def describe_location_count(labels: Sequence[str], locations: LocationTree) -> str:
    """Return such as "21 regions", for `labels` of one level."""
    singular, plural = LEVEL_NOUNS[locations.get_level(labels[0])]
    codes = (locations.locations[label].iso3 for label in labels)
    if any(code and is_territory(code) for code in codes):
        singular, plural = "territory", "countries and territories"
    return f"{len(labels):,} {singular if len(labels) == 1 else plural}"


def describe_location(label: str, locations: LocationTree) -> str:
    """Return `label` as it stands in a sentence, such as "the Philippines"."""
    level = locations.get_level(label)
    if level is LocationLevel.GLOBAL:
        return "the world" if label == GLOBAL else f"{lowercase_label(label)} together"
    if level in (LocationLevel.INCOME_GROUP, LocationLevel.SDI_GROUP):
        return f"the {label} group"
    return f"the {label}" if DEFINITE_ARTICLE_PATTERN.search(label) else label


def describe_all_locations(locations: LocationTree) -> str:
    """Return such as "the world, 21 regions and 204 countries", or one or two locations' names."""
    if len(locations.parents) <= 2:
        labels = locations.sort_depth_first(locations.parents)
        return format_list(describe_location(x, locations) for x in labels if x != UNSPECIFIED)
    groups = locations.group_by_level()
    phrases = ["the world"] if groups.pop(LocationLevel.GLOBAL, None) else []
    phrases += [describe_location_count(labels, locations) for labels in groups.values()]
    if LocationLevel.OTHER in groups and len(phrases) > 1:
        phrases[-1] = phrases[-1].replace(" ", " other ")
    return format_list(phrases, len(phrases))


def format_value(series: SeriesSummary, value: float) -> str:
    """Format `value`, in the data's own unit, to three significant figures and without a unit."""
    if series.is_count:
        return format_count(value)
    return format_number(float(f"{value * get_display_factor(series.key):.3g}"))


def format_amount(series: SeriesSummary, value: float) -> str:
    """Return `format_value` followed by the unit."""
    text, unit = format_value(series, value), get_unit(series.key)
    if series.is_count or not unit:
        return text
    if "," in unit and not unit.startswith("per "):
        return f"{text} ({unit})"
    return text + ("" if unit.startswith("%") else " ") + unit


def format_bounds(series: SeriesSummary, level: Interval) -> str:
    """Return such as "95% interval 5.1 to 7.3", or "" without bounds."""
    if not level.lower < level.upper:
        return ""
    return (
        f"95% interval {format_value(series, level.lower)} to {format_value(series, level.upper)}"
    )


def format_amount_with_bounds(series: SeriesSummary, level: Interval) -> str:
    bounds = format_bounds(series, level)
    return format_amount(series, level.value) + (bounds and f" ({bounds})")


def describe_change(change: float, increase: str = "rose", decrease: str = "fell") -> str:
    """Return such as "rose by 12%", for a `change` in percent."""
    return f"{increase if change >= 0 else decrease} by {format_percent(change)}"


def format_signed_percent(change: float) -> str:
    if math.isnan(change):
        return format_number(change)
    return ("+" if change >= 0 else "\N{MINUS SIGN}") + format_percent(change)
