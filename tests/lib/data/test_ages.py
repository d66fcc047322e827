import itertools
import math

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import read
from burdencast.lib.data.ages import (
    LIFETIME,
    AgeGroup,
    AgeInterval,
    find_exact_tiling,
    format_age_interval,
    parse_age_group,
    parse_age_interval,
    tile_ages,
)

SPELLINGS = {
    (5, 10): "5-9|5 to 9 years|YEARS5-9|[5,10)|(4, 9]|5-9 años|De 5 a 9 años|5 à 9 ans|5-9岁|05_09"
    "|Y5T9|Age 5\N{EN DASH}9|5 bis unter 10 Jahre|5-9 yrs.|09-May|05-Sep",
    (10, 15): "Oct-14|14-Oct|Y10-14",
    (85, math.inf): "85+|85 years and over|85 or older|85 plus|YEARS85PLUS|Y_GE85|>=85|≥85|>84"
    "|over 85|[85,Inf)|85 y más años|85 ans et plus|85岁及以上",
    (0, 1): "0|<1 year|Under 1|less than 1 year|Y_LT1|Menor de 1 año|0-11 months|0-364 days",
    (1, 2): "1 year|12-23 months",
    LIFETIME: "All ages|ALL AGES|Total|0+",
}


@pytest.mark.parametrize(("interval", "labels"), SPELLINGS.items())
def test_spellings_parse_to_interval(interval, labels):
    labels = [*labels.split("|"), format_age_interval(AgeInterval(*interval))]
    assert {label: parse_age_interval(label) for label in labels} == dict.fromkeys(labels, interval)


@pytest.mark.parametrize(
    "label", ["Adults", "2010", "9-5", "5 10", "5.5", "age ID 44", "12-Jun", "not standardized", ""]
)
def test_other_text_has_no_interval(label):
    assert parse_age_group(label).interval is None


def test_standardized_and_unknown_ages_have_no_population():
    assert parse_age_group("Age standardised") == AgeGroup(LIFETIME, is_standardized=True)
    assert parse_age_group("18+ years, age-adjusted") == AgeGroup((18, math.inf), True)
    assert parse_age_group("Not Stated") == AgeGroup(is_unknown=True)
    assert parse_age_interval("Age-standardized") is None


def test_tiling_matches_exhaustive_search():
    rng = np.random.default_rng(0)
    for _ in range(60):
        bounds = [sorted(5 * rng.choice(9, 2, replace=False)) for _ in range(7)]
        ages = {f"{start}-{end - 1}": set(range(start, end)) for start, end in bounds}
        scores = [
            (len(years), size)
            for size in range(len(ages) + 1)
            for groups in itertools.combinations(ages.values(), size)
            if len(years := set().union(*groups)) == sum(map(len, groups))
        ]
        tiling = [ages[label] for label in tile_ages(ages)]
        assert sum(map(len, tiling)) == len(set().union(*tiling))
        assert (sum(map(len, tiling)), len(tiling)) == max(scores)


def read_age_ids(ids, **columns):
    others = {f"{name}_id": 1 for name in ("measure", "metric", "location", "sex")}
    return list(
        read(pd.DataFrame({"age_id": ids, "year": 2000, "val": 1.0} | others | columns))["age"]
    )


@pytest.mark.parametrize(
    ("ids", "interval"),
    [
        ([2, 3, 388, 389, 238, 34], (0, 5)),
        ([42, 4, 5], (0, 5)),
        ([158, 284, 285], (0, 90)),
        ([16, 286], (55, 90)),
        ([17, 287], (60, 90)),
        ([18, 288], (65, 90)),
        ([289, 235], (75, math.inf)),
    ],
)
def test_gbd_age_ids_without_names_tile_their_range(ids, interval):
    assert len(find_exact_tiling(read_age_ids(ids), AgeInterval(*interval))) == len(ids)


def test_unknown_or_own_age_id_is_not_misread():
    assert parse_age_interval(read_age_ids([44])[0]) is None
    names = ["20-39 years", "40-59 years"]
    assert read_age_ids([2, 3], age_name=names) == names
