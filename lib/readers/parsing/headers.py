"""What the header of a value column states: its labels, or whose bound the column is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ...data import countries, labels
from ...data.ages import AGE_STANDARDIZED, AgeInterval, format_age_interval, parse_age_interval
from ...data.units import PERCENT_0_100

# Our World in Data's name for a GBD series. Its Percent runs to 100.
OWID_HEADER = re.compile(r"(.+) - Sex: (.+) - Age: (.+) \((Number|Rate|Percent)\)")
STANDARDIZED_PHRASE = r"\bage.(standardi[sz]ed|adjusted)"
# Dimension, label, and the phrase that implies it anywhere in a header.
LABEL_PHRASES = [
    ("metric", PERCENT_0_100, r"%|\bper ?cent(age)?\b"),
    ("metric", "Rate", r"\bper 100[, ]?(000|k)\b(?![, ]\d| live)"),
    ("age", AGE_STANDARDIZED, STANDARDIZED_PHRASE),
    ("sex", "Male", r"^(?!.*(female|women)).*\b(males?|men)\b"),
    ("sex", "Female", r"^(?!.*\b(males?|men)\b).*\b(females?|women)\b"),
]
RATE_QUALIFIERS = re.compile(rf"(?i)(\bcrude|{STANDARDIZED_PHRASE})[ _](?=rate$)")
FILLER_WORD = re.compile(r"(?i)|total|val|value|%|percentage")
AGE_RANGE_PHRASE = re.compile(r"\bage[sd] (\d+)(?: to |-)(\d+)")
BOUND_WORDS = {"lower": "lower|low|lcl|lci", "upper": "upper|high|ucl|uci"}
INTERVAL_WORDS = re.compile("950?|limit|bound|confidence|uncertainty|interval|ci|ui")


class EstimateColumns(NamedTuple):
    """A value column and the columns of its bounds."""

    header: str
    cells: dict[str, pd.Series]  # by "value", "lower" and "upper"


def parse_header_labels(header: str) -> dict[str, str]:
    """Return by dimension the labels in `Deaths`, `Male - Percentage` or `Crude Rate`.

    Text that is no known label becomes the measure, or the cause if there is a measure.
    """
    header = labels.clean_label(header)
    owid = OWID_HEADER.fullmatch(header)
    segments = " - ".join(owid.groups() if owid else [RATE_QUALIFIERS.sub("", header)]).split(" - ")
    parsed, unknown = _find_implied_labels(header), []
    for segment in segments:
        words = [segment] if _find_dimension(segment) else re.split("[ _]", segment)
        words = [word for word in words if not FILLER_WORD.fullmatch(word)]
        dimensions = list(filter(None, map(_find_dimension, words)))
        if len(set(dimensions)) < len(words):
            unknown.append(segment)
            continue
        for dimension, word in zip(dimensions, words, strict=True):
            parsed[dimension] = labels.normalize_label(dimension, word)
    if unknown:
        parsed["cause" if "measure" in parsed else "measure"] = " - ".join(unknown)
    return parsed | ({"metric": PERCENT_0_100} if parsed.get("metric") == "Percent" else {})


def match_bound_columns(
    columns: Sequence[pd.Series], value_columns: Sequence[pd.Series] = ()
) -> list[EstimateColumns]:
    """Pair each of `value_columns` (default: every non-bound) with its bounds in `columns`.

    A bound repeats the start of its value's header. If it repeats nothing, it belongs to the
    nearest value before it. So `Low income` and `Lower respiratory infections` are not bounds.
    """
    values = list(value_columns) or [column for column in columns if not _split_bound(column)[0]]
    estimates = [EstimateColumns(str(value.name), {"value": value}) for value in values]
    value_stems = [_split_bound(value)[1] for value in values]
    previous_index = 0
    for column in columns:
        bound, stem = _split_bound(column)
        if not bound:
            previous_index = next((i for i, v in enumerate(values) if v is column), previous_index)
        elif matches := [i for i, other in enumerate(value_stems) if other.startswith(stem)]:
            index = min(matches, key=lambda i: len(value_stems[i])) if stem else previous_index
            estimates[index].cells.setdefault(bound, column)
        elif not value_columns:
            estimates.append(EstimateColumns(str(column.name), {"value": column}))
    return estimates


def _find_implied_labels(header: str) -> dict[str, str]:
    implied = {key: label for key, label, text in LABEL_PHRASES if re.search(text, header, re.I)}
    if ages := AGE_RANGE_PHRASE.search(header):
        interval = AgeInterval(int(ages[1]), int(ages[2]) + 1)
        implied["age"] = format_age_interval(interval, "age" in implied)
    return implied


def _split_bound(column: pd.Series) -> tuple[str, str]:
    """Return "lower", "upper" or "" as the column's name states, and the rest of the name."""
    name = labels.normalize_key(str(column.name))
    bound = next((bound for bound, words in BOUND_WORDS.items() if re.search(words, name)), "")
    stem = re.sub(BOUND_WORDS[bound], "", name, count=1) if bound else name
    return bound, INTERVAL_WORDS.sub("", stem)


def _find_dimension(text: str) -> str | None:
    for dimension in ["measure", "metric", "sex", "age", "cause", "location"]:
        if labels.normalize_key(text) in labels.ENGLISH_LABELS[dimension]:
            return dimension
    if parse_age_interval(text):
        return "age"
    is_location = labels.parse_income_group(text) or countries.find_country_by_name(text)
    return "location" if is_location else None
