"""The unit and upper bound of a series, and the kind of its `risk` label."""

import math
import re
from functools import cache

from .labels import normalize_label

RATE_SCALE = 100_000.0
# GBD's Percent is a fraction of 1. This is the metric of a user's percentages, from 0 to 100.
PERCENT_0_100 = "Percent (0-100)"
MAX_LIFESPAN_YEARS = 125.0

# Measures that count no people, events or years: their unit and ceiling, whatever the metric.
NON_COUNT_MEASURES = {
    "Maternal mortality ratio": ("per 100,000 live births", math.inf),
    "Life expectancy": ("years", MAX_LIFESPAN_YEARS),
    "HALE": ("years", MAX_LIFESPAN_YEARS),
    "Probability of death": ("probability, 0 to 1", 1.0),
    "Summary exposure value": ("index, 0 to 100", 100.0),
    "Fertility": ("births per woman", math.inf),
}
METRICS = {
    "Number": ("number", math.inf),
    "Rate": ("per 100,000", math.inf),
    "Percent": ("%", 1.0),
    PERCENT_0_100: ("%", 100.0),
    "Years": ("years", math.inf),
    "Probability of death": NON_COUNT_MEASURES["Probability of death"],
    "Unspecified": ("", math.inf),
}
BURDEN_MEASURES = {"Deaths", "DALYs", "YLDs", "YLLs", "Prevalence", "Incidence"}

# GBD's `rei` column holds risks and three other things: their names, and their IDs.
NON_RISK_KINDS = {
    "etiology": (
        r"cholera|salmonella|shigella|\bcoli\b|campylobacter|entamoeba|cryptospor"
        r"|virus|aeromonas|clostridi|influenza|coccus|coccal|klebsiella|pseudomonas|acinetobacter"
        r"|enterobacter|legionella|listeria|mycoplasma|chlamydia|neisseria|pathogen|polymicrobial"
        r"|bacter|bacill|\bviral|fung(?:us|i|al)|candida|aspergill|pneumocystis|cryptococc|parasit"
        r"|protozo|giardia|cyclospora|plasmodium|toxoplasm|treponema|vibrio|yersinia|serratia"
        r"|proteus|providencia|burkholderia|stenotrophomonas|ha?emophilus|[a-z]{4}ella\b"
        r"|\bspp\b|\bspecies\b|etiolog",
        {171, *range(173, 191), 386},
    ),
    "injury": (
        r"^(?:(?:head|spinal|minor|other) )?injuries|\binjury|amputation|burns|fracture|\btbi\b"
        r"|spinal cord|tendon|foreign body|wound|contusion|dislocation|drowning|asphyxiation"
        r"|poisoning|hemorrhage|^effect of different|^complications following",
        {*range(250, 305), 362},
    ),
    "impairment": (
        r"^impairments|anemia|epilepsy|guillain|hearing loss|heart failure|infertility|blindness"
        r"|intellectual disability|pelvic inflammatory|vision (?:loss|impairment)|presbyopia",
        {*range(191, 201), *range(205, 237), 379},
    ),
}
PHRASES = {"risk": "attributable to", "etiology": "due to", "injury": "with", "impairment": "with"}


def get_unit(measure: str, metric: str, risk: str = "Total") -> str:
    """Return the unit's label, or "" if unknown. A `Percent` is shown multiplied by 100."""
    if metric == "Percent" and measure in BURDEN_MEASURES:
        denominators = {"total": "all causes", "risk": "this cause", "etiology": "this cause"}
        denominator = denominators.get(classify_rei(risk))
        return f"% of {denominator}" if denominator else "%"
    return _get_unit_and_ceiling(measure, metric)[0]


@cache
def get_ceiling(measure: str, metric: str) -> float:
    """Return the upper bound of a value in the table's unit, or infinity if it has none."""
    return (
        RATE_SCALE
        if (measure, metric) == ("Prevalence", "Rate")
        else _get_unit_and_ceiling(measure, metric)[1]
    )


def is_count(measure: str, metric: str) -> bool:
    """Return whether values add up across ages, sexes and locations."""
    return metric == "Number" and normalize_label("measure", measure) not in NON_COUNT_MEASURES


def is_rate(measure: str, metric: str) -> bool:
    """Return whether values are a count per 100,000 population."""
    return metric == "Rate" and normalize_label("measure", measure) not in NON_COUNT_MEASURES


def classify_rei(risk: str) -> str:
    """Classify a label of the `risk` column as total, risk, etiology, injury or impairment."""
    if risk == "Total":
        return "total"
    numbered = re.fullmatch(r"risk (\d+)", risk)
    for kind, (names, ids) in NON_RISK_KINDS.items():
        if int(numbered[1]) in ids if numbered else re.search(names, risk, re.IGNORECASE):
            return kind
    return "risk"


def format_rei_phrase(risk: str, measure: str = "") -> str:
    """Return a phrase such as "attributable to Smoking" or "with Blindness", or "" for Total."""
    if risk == "Total":
        return ""
    exposure = normalize_label("measure", measure) == "Summary exposure value"
    return f"{'for' if exposure else PHRASES[classify_rei(risk)]} {risk}"


def _get_unit_and_ceiling(measure: str, metric: str) -> tuple[str, float]:
    by_measure = (
        None
        if metric in ("Percent", PERCENT_0_100)
        else NON_COUNT_MEASURES.get(normalize_label("measure", measure))
    )
    return by_measure or METRICS.get(metric, (metric, math.inf))
