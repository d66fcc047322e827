import itertools

import numpy as np
import pandas as pd
import pytest

from burdencast.lib.readers import read
from burdencast.lib.releases.validation import detect_release_anomalies

INCOME_GROUPS = ["High income", "Upper middle income", "Lower middle income", "Low income"]
COUNTRIES = ["Chad", "Fiji", "Iraq", "Laos", "Mali", "Oman", "Peru", "Togo"]


def scale_values(table, factor):
    return table.assign(value=table["value"] * factor)


@pytest.mark.parametrize(
    ("locations", "factor", "expected"),
    [
        (["Chad"], 3, None),
        (["Chad"], 0.001, "is about 0.001 times what it was. Has the unit changed?"),
        (INCOME_GROUPS, 1.3, None),
        (INCOME_GROUPS, 2, "4 of 4 series are revised far more than GBD revises them"),
        (INCOME_GROUPS, 0.5, "is 0.5 times what it was."),
    ],
)
def test_revision_limit_depends_on_the_locations(make_table, locations, factor, expected):
    table = make_table(locations=locations, factor=factor)
    anomalies = detect_release_anomalies(table, make_table(last_year=2017, locations=locations))
    assert [expected in anomaly for anomaly in anomalies] == ([True] if expected else [])


def test_one_measure_or_location_in_another_unit_is_an_anomaly(make_table):
    deaths = make_table(locations=["Chad", "Mali", "Peru"])
    table = pd.concat([deaths.assign(measure=name) for name in ("Deaths", "DALYs", "YLDs")])
    assert detect_release_anomalies(table, table) == []
    for is_scaled in (table["measure"] == "DALYs", table["location"] == "Mali"):
        (anomaly,) = detect_release_anomalies(scale_values(table, 1 + 99 * is_scaled), table)
        assert anomaly.startswith("3 of 9 series")


def test_zeroed_and_multiplied_series_are_named(make_table):
    reference = make_table(locations=COUNTRIES)
    factors = reference["location"].map({"Fiji": 0, "Laos": 0, "Mali": 20}).fillna(1)
    table = scale_values(reference, factors)
    zeroed, multiplied = detect_release_anomalies(table, reference)
    assert [name for name in COUNTRIES if name in zeroed] == ["Fiji", "Laos"]
    assert [name for name in COUNTRIES if name in multiplied] == ["Mali"]
    assert "about 20 times" in multiplied

    (zero,) = detect_release_anomalies(table)
    assert [name for name in COUNTRIES if name in zero] == ["Fiji", "Laos"]
    assert detect_release_anomalies(table, table) == []
    assert detect_release_anomalies(scale_values(table, 0)) == ["Every value is 0."]


def test_large_revisions_of_minor_ages_and_volatile_causes_are_not_anomalies(make_table):
    adults = make_table(locations=COUNTRIES).assign(age="55+ years")
    children = scale_values(adults.assign(age="<5 years"), 1e-4)
    reference = pd.concat([adults, children])
    for factor in (0, 20):
        revised = scale_values(children, np.where(children["location"] == "Mali", factor, 1))
        assert detect_release_anomalies(pd.concat([adults, revised]), reference) == []
    factors = dict(zip(COUNTRIES, [12, 1.6, 0.6, 1.7, 0.5, 1.5, 0.7, 1], strict=True))
    assert (
        detect_release_anomalies(scale_values(adults, adults["location"].map(factors)), adults)
        == []
    )


@pytest.mark.parametrize(
    ("query", "is_anomaly"),
    [
        ("year >= 2000", False),
        ("location != 'Peru' or year != 2005", True),
        ("location != 'Peru' or year <= 2019", True),
    ],
)
def test_missing_values_are_anomalies_but_a_later_first_year_is_not(make_table, query, is_anomaly):
    anomalies = detect_release_anomalies(make_table(last_year=2021).query(query), make_table())
    assert ["Peru" in anomaly and "missing" in anomaly for anomaly in anomalies] == [
        True
    ] * is_anomaly


def test_gradual_drift_in_the_new_years_is_an_anomaly(make_table):
    table, reference = make_table(last_year=2023), make_table()
    drifting = scale_values(table, 0.85 ** (table["year"] - 2019).clip(0))
    assert detect_release_anomalies(drifting) == detect_release_anomalies(table, reference) == []
    (anomaly,) = detect_release_anomalies(drifting, reference)
    assert "out of line with the years to 2019. In 2023, 2 of 2" in anomaly


def test_jump_that_the_reference_shares_is_not_reported(make_table):
    table = make_table(last_year=2021)
    stepped = scale_values(table, 1 + (table["year"] >= 2019))
    assert len(detect_release_anomalies(stepped, make_table(last_year=2017))) == 1
    assert detect_release_anomalies(stepped, stepped.query("year <= 2019")) == []


def test_reference_with_no_shared_series_or_only_zeros_gives_no_anomaly(make_table):
    assert detect_release_anomalies(make_table(locations=["Mali"]), make_table()) == []
    assert detect_release_anomalies(make_table(), make_table(factor=0)) == []


def test_every_pair_of_real_releases_passes(shared_directory):
    old, new = (read(path) for path in sorted((shared_directory / "data/releases").iterdir()))
    assert detect_release_anomalies(new, old) == []
    wide = pd.read_csv(shared_directory / "yardstick/projection/releases.csv.gz")
    labels = [name for name in wide if not name.isdigit()]
    rows = wide.melt(labels, var_name="year").dropna().astype({"year": int}).assign(risk="Total")
    for (_, old), (_, new) in itertools.combinations(rows.groupby("release"), 2):
        assert detect_release_anomalies(new, old) == []
