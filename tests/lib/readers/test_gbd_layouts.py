"""GBD's layouts and the table's own."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from burdencast.lib.errors import InputError
from burdencast.lib.readers import read
from burdencast.lib.runtime.files import encode_csv

COMPARE = (
    "Population,Location,Year,Age,Sex,Cause of death or injury,Measure,Value,"
    "Lower bound,Upper bound\nAll Population,Peru,2020,All ages,Both,Stroke,{},0.125,0.1,0.2\n\n{}"
)
CITATION = '"IHME. GBD {} Data Visualization. Global Burden of Disease (GBD) Study 2023. WA, 2025."'


def select_columns(gbd_export, kept, dropped):
    columns = [name for name in gbd_export if not name.endswith(dropped)]
    return gbd_export[columns].rename(columns=lambda name: name.removesuffix(kept))


def keep_names(gbd_export):
    return select_columns(gbd_export, "_name", "_id")


def keep_ids(gbd_export):
    return select_columns(gbd_export, "_id", "_name")


def translate_to_french(gbd_export):
    return gbd_export.assign(
        measure_name=gbd_export["measure_id"].map({1: "Décès", 2: "AVCI"}),
        location_name=gbd_export["location_id"].map({44575: "Revenu élevé", 205: "Côte d'Ivoire"}),
        sex_name="Les deux",
        age_name="Tous âges",
        cause_name="Diabète sucré",
        metric_name="Taux",
    )


def add_population_group(gbd_export):
    return gbd_export.assign(population_group_id=1, population_group_name="All Population")


def convert_to_on_screen(gbd_export):
    frame = keep_names(add_population_group(gbd_export)).rename(columns={"val": "value"})
    for name in ["value", "upper", "lower"]:
        frame[name] = frame[name].map("{:,.2f}".format)
    return frame.rename(columns=lambda name: name.replace("_", " ").title())


@pytest.mark.parametrize(
    "layout",
    [
        pd.DataFrame,
        keep_names,
        keep_ids,
        translate_to_french,
        add_population_group,
        convert_to_on_screen,
    ],
)
def test_every_layout_gives_the_same_table(layout, gbd_export, expected_table, write_file):
    assert_frame_equal(read(write_file(layout(gbd_export))), expected_table)


def test_unknown_ids_keep_their_number(gbd_export, write_file):
    table = read(
        write_file(keep_ids(gbd_export.assign(cause_id=999).replace({"location_id": {205: 4841}})))
    )
    assert set(table["cause"]) == {"cause 999"}
    assert set(table["location"]) == {"location 4841", "World Bank High Income"}


@pytest.mark.parametrize("other", [translate_to_french, keep_ids])
def test_english_names_label_the_same_ids_in_other_files(other, gbd_export, write_file):
    gbd_export = gbd_export.assign(cause_id=494, cause_name="Stroke")
    english = write_file(gbd_export[gbd_export["year"] < 1994])
    assert_frame_equal(
        read(write_file(other(gbd_export), "other.csv"), english),
        read(write_file(gbd_export, "a.csv")),
    )


@pytest.mark.parametrize("other", [translate_to_french, keep_ids])
def test_series_that_cannot_be_matched_are_rejected(other, gbd_export, write_file):
    with pytest.raises(InputError, match="has no IDs, so its series cannot be matched"):
        read(write_file(keep_names(gbd_export)), write_file(other(gbd_export), "other.csv"))


def test_translated_names_without_ids_are_read_only_when_known(
    gbd_export, expected_table, write_file
):
    chinese = keep_names(gbd_export).assign(
        measure=gbd_export["measure_id"].map({1: "死亡", 2: "伤残调整生命年"}),
        sex="合计",
        age="全部",
        metric="率",
    )
    assert_frame_equal(
        read(write_file(chinese.to_csv(index=False).encode("gbk", "ignore")))[
            ["measure", "metric", "sex", "age", "value"]
        ],
        expected_table[["measure", "metric", "sex", "age", "value"]],
    )
    with pytest.raises(InputError, match="'AVCI' is not an English label"):
        read(write_file(keep_names(translate_to_french(gbd_export))))


def test_ids_that_share_a_name_stay_apart(gbd_export, write_file):
    shared_name = gbd_export.assign(location_name="South Asia")
    shared_name["location_id"] = gbd_export["location_id"].map({44575: 159, 205: 158})
    assert set(read(write_file(shared_name))["location"]) == {
        "South Asia",
        "South Asia (location 159)",
    }
    with pytest.raises(InputError, match="download IDs as well as names"):
        read(write_file(keep_names(shared_name)))


def test_state_of_georgia_is_never_the_country(gbd_export, write_file):
    state = gbd_export[gbd_export["location_id"] == 205].assign(
        location_id=533, location_name="Georgia"
    )
    assert set(read(write_file(state))["location"]) == {"Georgia (US state)"}


def test_population_group_qualifies_the_location(gbd_export, write_file):
    group = gbd_export.assign(population_group_id=7, population_group_name="Rural")
    table = read(write_file(add_population_group(gbd_export)), write_file(group, "group.csv"))
    assert len(table) == 2 * len(gbd_export)
    assert "Côte d'Ivoire (Rural)" in set(table["location"])


def test_attributable_burden_stays_apart_and_may_be_negative(gbd_export, write_file):
    risk = gbd_export.assign(rei_id=102, rei_name="Alcohol use", val=-5.0, lower=-9.0, upper=1.0)
    table = read(write_file(pd.concat([gbd_export, risk])))
    assert table.groupby("risk")["value"].min().to_dict() == {"Alcohol use": -5, "Total": 1005}


@pytest.mark.parametrize(
    ("cell", "measure", "metric"),
    [
        ('"DALYs per 100,000"', "DALYs", "Rate"),
        ('"Prevalent cases per 100,000"', "Prevalence", "Rate"),
        ("New cases", "Incidence", "Number"),
        ("Percent of total deaths", "Deaths", "Percent"),
    ],
)
def test_gbd_compare(cell, measure, metric, write_file):
    table = read(write_file(COMPARE.format(cell, CITATION.format("Compare"))))
    actual = table[["measure", "metric", "location", "value", "release"]].to_numpy().tolist()
    assert actual == [[measure, metric, "Peru", 0.125, "GBD 2023"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (COMPARE.format("DALY rank", ""), "ranks and changes"),
        (COMPARE.format("DALYs % change", ""), "ranks and changes"),
        (COMPARE.format("DALYs", CITATION.format("Foresight")), "IHME's own forecasts"),
        ("measure,year_start,year_end,val\nDeaths,1990,2019,0.1\n", "change between two years"),
        ("<!DOCTYPE html><html>Sign in</html>", "web page"),
    ],
)
def test_non_annual_exports_are_rejected(text, cause, write_file):
    with pytest.raises(InputError, match=cause):
        read(write_file(text))


@pytest.mark.parametrize("cells", [("0.0625", "0.005"), ("6.25", "0.5"), ("6.25%", "0.5%")])
def test_percent_is_a_share_and_rates_are_untouched(cells, write_file):
    rows = [f"Prevalence,Percent,{1990 + n},{cell}" for n, cell in enumerate(cells)]
    text = "\n".join(["measure,metric,year,val", *rows, "Prevalence,Rate,1990,6000"])
    assert read(write_file(text))["value"].tolist() == [0.0625, 0.005, 6000]


def test_rounded_percent_of_unknown_scale_is_rejected(gbd_export, write_file):
    small = gbd_export.assign(metric_name="Percent", val=0.5, lower=0.4, upper=0.6)
    with pytest.raises(InputError, match="out of 1 or out of 100"):
        read(write_file(convert_to_on_screen(small)))


def test_only_year_and_value_are_required(write_file):
    table = read(write_file("year,value\n1991,2\n1990,1\n1992,\n"))
    assert table[["year", "value"]].to_numpy().tolist() == [[1990, 1], [1991, 2]]
    assert set(table["source"]) == {"User"}


def test_users_own_labels_and_scale_are_kept(expected_table, write_file):
    user_table = expected_table.drop(columns=["source", "release"]).assign(
        sex="F", metric="per clinic"
    )
    assert_frame_equal(
        read(write_file(user_table)), user_table.assign(source="User", release="unknown")
    )


@pytest.mark.parametrize("release", ["GBD 2021", "unknown"])
def test_our_own_csv_reads_back(release, expected_table, write_file):
    gbd = expected_table.assign(
        cause="=1+1", risk='-a, "b"', release=release, value=expected_table["value"] / 7
    )
    who = expected_table.assign(
        measure=expected_table["measure"] + " too", location="NA", source="WHO"
    )[:6]
    table = pd.concat([gbd, who]).sort_values(["measure", "location", "year"], ignore_index=True)
    name = "gbd2021_and_who.csv" if release != "unknown" else "table.csv"
    assert_frame_equal(read(write_file(encode_csv(table), name)), table, check_exact=True)


@pytest.mark.parametrize("value_column", ["val", "value"])
def test_percent_scale_is_announced_and_a_row_on_the_other_is_rejected(value_column, write_file):
    def write_percentages(*values):
        rows = (f"Deaths,Percent,{1990 + index},{value}" for index, value in enumerate(values))
        return write_file("\n".join([f"measure,metric,year,{value_column}", *rows]))

    with pytest.raises(InputError, match=r"line 4: .* '1.33' is a Percent out of 100"):
        read(write_percentages(0.0127, 0.013, 1.33, 0.0136))
    by_location = f"metric,location,year,{value_column}\nPercent,A,1990,0.02\nPercent,B,1990,1.3\n"
    with pytest.raises(InputError, match=r"line 3: .* '1.3' is a Percent out of 100"):
        read(write_file(by_location))
    (note,) = read(write_percentages(0.97, 0.99, 1.02)).attrs["notes"]
    assert "line 4" in note and "out of 100" in note
