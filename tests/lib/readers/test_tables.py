"""Labels, callers' frames, selection and the simulated release."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from burdencast.lib.data.demo import write_release
from burdencast.lib.data.labels import normalize_label
from burdencast.lib.data.locations import normalize_location
from burdencast.lib.data.provenance import is_simulated
from burdencast.lib.data.selection import select_series
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.readers import harmonize, read, read_who


@pytest.mark.parametrize(
    "spellings",
    [
        ["World Bank High Income", "High-income economies", "high income"],
        ["World Bank Upper Middle Income", "Upper-middle-income", "UPPER MIDDLE INCOME"],
        ["Viet Nam", "VNM", "Vietnam", "Socialist Republic of Viet Nam"],
        ["Turkey", "Türkiye", "TUR"],
        ["Taiwan (Province of China)", "Taiwan", "TWN"],
        ["French Republic", "France", "FRA"],
        ["Cote d'Ivoire", "Côte d'Ivoire", "CIV"],
        ["Global", "World"],
    ],
)
def test_spellings_normalize_to_one_location(spellings):
    assert len(set(map(normalize_location, spellings))) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("High-income", "World Bank High Income"),
        ("Commonwealth High Income", "World Bank High Income"),
        ("High-income North America", "World Bank High Income"),
        ("Georgia (US state)", "GEO"),
        ("New Mexico", "MEX"),
        ("Indiana", "IND"),
        ("India (Rural)", "IND"),
        ("England", "GBR"),
        ("Western Sub-Saharan Africa", "ESH"),
        ("Southern Africa", "ZAF"),
        ("Congo", "COD"),
        ("Republic of Korea", "PRK"),
    ],
)
def test_different_locations_stay_distinct(one, other):
    assert normalize_location(one) != normalize_location(other)


def test_high_income_is_a_group_only_beside_the_other_groups(write_file):
    def locations(other):
        return set(
            read(write_file(f"location,year,value\nHigh-income,1990,1\n{other},1990,2"))["location"]
        )

    assert locations("Low-income") == {"World Bank High Income", "World Bank Low Income"}
    assert locations("South Asia") == {"High-income", "South Asia"}


def test_ages_get_their_current_labels():
    old = ["Under 5", "5 to 9", "80 plus", "All Ages", "1-5 months", "<1 year", "<70 years"]
    new = ["<5 years", "5-9 years", "80+ years", "All ages", "1-5 months", "<1 year", "<70 years"]
    assert [normalize_label("age", label) for label in old] == new


@pytest.mark.parametrize("kind", ["str", "category", object])
def test_harmonize_keeps_labels_and_drops_gaps(kind):
    frame = pd.DataFrame(
        {
            "location": pd.Series(["afg ", "AFG", "AFG", "AFG", "Low income"], dtype=kind),
            "year": [1990.0, 1991, 1990, 1992, 1990],
            "value": pd.array([1, 2, -3, None, 4], dtype="Int64"),
        }
    ).set_axis([7] * 5)
    before = frame.copy()
    table = harmonize(frame)
    rows = [["AFG", 1990, -3], ["AFG", 1991, 2], ["Low income", 1990, 4], ["afg ", 1990, 1]]
    assert table[["location", "year", "value"]].to_numpy().tolist() == rows
    assert_frame_equal(frame, before)
    assert_frame_equal(harmonize(table), table)


def test_harmonize_gives_the_table_of_a_file(expected_table):
    assert_frame_equal(
        harmonize(pd.concat([expected_table[::-1], expected_table[:3]])), expected_table
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"year": 1990}, r"Two values .* 1990: 1.0 \(.*row 0\) and 2.0 \(.*row 1\)"),
        ({"release": ["GBD 2019", "GBD 2021"]}, "mixes releases"),
        ({"value": [1, np.inf]}, "row 1: value 'inf' is not a finite"),
        ({"value": ["1", "two"]}, "row 1: value 'two' is not a number"),
        ({"value": np.nan}, "no rows with a value"),
        ({"year": [1990, 1990.5]}, "row 1: year '1990.5' is not a year"),
        ({"year": [1990, None]}, "row 1: .* not a year"),
        ({"year": pd.to_datetime(["1990-01", "1990-02"])}, "rows 0 and 1: two dates in 1990"),
        ({"metric": "Percent"}, "row 1: value '2.0' is not a share"),
    ],
)
def test_harmonize_rejects(change, message):
    with pytest.raises(InputError, match=message):
        harmonize(pd.DataFrame({"year": [1990, 1991], "value": [1.0, 2.0]}).assign(**change))


@pytest.mark.parametrize(
    ("where", "series"),
    [
        ([], 4),
        (["location=world bank*"], 2),
        (['Location = "*BANK*"', "measure=deaths"], 1),
        (["measure=Deaths", "measure=DALYs"], 4),
        (["cause=[a?] (b)"], 4),
    ],
)
def test_select(where, series, expected_table):
    table = expected_table.assign(cause="[a?] (b)")
    assert len(select_series(table, where)[KEYS].drop_duplicates()) == series


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (["country=Peru"], "measure, metric, cause, location"),
        (["location"], "column=pattern"),
        (["measure=D[ae]*"], "choices are: DALYs; Deaths"),
        (["measure=Deaths", "measure=Death"], "No series has measure=Death\\."),
        (["measure=DALYs", "location=World*"], "They leave location: Côte d'Ivoire"),
    ],
)
def test_select_lists_the_choices(where, message, expected_table):
    table = expected_table[
        (expected_table["measure"] == "Deaths") | (expected_table["location"] < "W")
    ]
    with pytest.raises(InputError, match=message):
        select_series(table, where)


def test_simulated_release_is_the_same_for_a_seed(tmp_path):
    one, same, other = (
        [path.read_bytes() for path in write_release(tmp_path / str(n), seed)]
        for n, seed in enumerate([1, 1, 2])
    )
    assert one == same
    assert one[0] != other[0] and one[1] != other[1]


def test_simulated_release_stays_labelled_and_pairs_with_who(tmp_path, write_file):
    archive, response = write_release(tmp_path)
    with zipfile.ZipFile(archive) as members:
        gbd = read(write_file(members.read(members.namelist()[0]), "real.csv"))
    who = read_who(write_file(response.read_bytes(), "real.json"))
    assert is_simulated(gbd) and is_simulated(who)
    assert (len(gbd), len(who)) == (3 * 4 * 32, 4 * 33)
    assert (gbd["lower"] < gbd["value"]).all() and (gbd["value"] < gbd["upper"]).all()
    pairs = gbd.merge(who, on=["measure", "metric", "cause", "location", "year"])
    assert len(pairs) == 4 * 32
    assert (pairs["value_y"] / pairs["value_x"]).between(1.6, 2.4).all()


def test_later_simulated_release_revises_the_same_past(tmp_path):
    old = read(write_release(tmp_path, year=2019)[0])
    new = read(write_release(tmp_path, year=2023, revision=1.08, locations=6)[0])
    pairs = old.merge(new, on=[*KEYS, "year"])
    assert (len(pairs), len(new), set(new["release"])) == (len(old), 3 * 6 * 34, {"GBD 2023"})
    np.testing.assert_allclose(pairs["value_y"] / pairs["value_x"], 1.08)
