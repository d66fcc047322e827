import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from burdencast.lib.data import countries
from burdencast.lib.data.demo import write_release
from burdencast.lib.data.implied_population import compute_implied_population
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.readers import read
from burdencast.lib.readers.location_groups import add_totals

AGE_TOTALS = ["All ages", "Age-standardized"]
FIVE_YEARS = ["<5 years", *(f"{a}-{a + 4} years" for a in range(5, 95, 5)), "95+ years"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return read(write_release(tmp_path_factory.mktemp("release"), year=1993, ages=True)[0])


def get_values(table):
    return table.set_index([*KEYS, "year"])["value"].sort_index()


def make_counts(dimension, by_label, **labels):
    rows = {dimension: list(by_label), "value": list(by_label.values()), "year": 2000}
    return pd.DataFrame({"measure": "Deaths", "metric": "Number", "cause": "A"} | rows | labels)


def get_values_by(table, dimension, query="measure == 'Deaths' and metric == 'Number'"):
    return table.query(query).set_index(dimension)["value"].to_dict()


def join_notes(table):
    return " ".join(table.attrs["notes"])


@pytest.mark.parametrize("order", [1, -1])
def test_sex_and_age_totals_reproduce_release_with_bounds(release, order):
    parts = release.query("sex != 'Both' and age not in @AGE_TOTALS")
    table = add_totals(parts, ["Both", *AGE_TOTALS][::order])
    assert_series_equal(get_values(table), get_values(release), rtol=1e-7)
    assert (table["lower"] / table["value"]).between(0.9199, 0.94).all()  # the parts' is 0.92


def test_simulated_release_by_age_has_same_crude_rates(release, tmp_path):
    plain = read(write_release(tmp_path, year=1993)[0])
    headline = release.query("metric == 'Rate' and sex == 'Both' and age == 'All ages'")
    assert_series_equal(get_values(headline), get_values(plain))
    population = (
        compute_implied_population(release)
        .query("sex == 'Both'")
        .set_index(["age", "location", "year"])
    )
    old = (population["value"]["80+ years"] / population["value"]["All ages"]).unstack()
    assert (np.diff(old) > 0).all()


def test_existing_series_are_unchanged(release):
    altered = release.assign(value=release["value"].mask(release["sex"] == "Both", 1.0))
    assert_frame_equal(add_totals(altered, ["both", "all ages", "age standardised"]), altered)


def test_group_rate_is_summed_count_over_summed_population():
    deaths = make_counts("location", {"Nepal": 10, "India": 50})
    population = make_counts("location", {"Nepal": 1e5, "India": 2e5}, measure="Population")
    table = add_totals(pd.concat([deaths, population]), ["Rate", "World Bank income groups"])
    group = "World Bank Lower Middle Income (2 of 47 countries)"
    assert get_values_by(table, "location", "metric == 'Rate'") == {
        "Nepal": 10,
        "India": 25,
        group: 20,
    }
    assert "lacks Angola, Bangladesh" in join_notes(table)


def test_percent_is_summed_count_over_summed_denominator():
    shares = make_counts("sex", {"Male": 0.1, "Female": 0.5}, metric="Percent")
    table = add_totals(pd.concat([make_counts("sex", {"Male": 10, "Female": 30}), shares]), "Both")
    assert get_values_by(table, "sex", "metric == 'Percent'")["Both"] == pytest.approx(40 / 160)


@pytest.mark.parametrize(
    ("labels", "note"),
    [
        ({"metric": "Rate"}, "Rates do not add"),
        ({"measure": "Life expectancy", "metric": "Years"}, "No totals for Life expectancy"),
        ({"year": [2000, 2001]}, "no count for Male and Female"),
        ({"source": ["GBD", "WHO"]}, "lacks Male"),
    ],
)
def test_unsummable_series_are_named(labels, note, caplog):
    table = add_totals(make_counts("sex", {"Male": 1, "Female": 2}, **labels), "Both")
    assert len(table) == 2 and note in join_notes(table) and note in caplog.text


@pytest.mark.parametrize(
    ("ages", "added", "note"),
    [
        ({"<20 years": 4, "5-9 years": 1, "20+ years": 8, "70+ years": 2}, {"All ages": 12}, ""),
        ({"<5 years": 1, "<20 years": 3, "5-19 years": 2, "20+ years": 4}, {"All ages": 7}, ""),
        ({"25-49 years": 1, "50+ years": 2}, {"25+ years": 3}, "lacks ages <25 years"),
        ({"<5 years": 1, "5-14 years": 2}, {"<15 years": 3}, "lacks ages 15+ years"),
        ({"10-14 years": 0, "15+ years": 2}, {"All ages": 2}, "no cases at ages <10 years"),
        ({"<5 years": 1, "10+ years": 2}, {}, "have a gap"),
        ({"<20 years": 1, "15+ years": 2}, {}, "overlap"),
    ],
)
def test_age_total_counts_each_age_once_and_labels_partial_sums(ages, added, note):
    table = add_totals(make_counts("age", ages), "All ages")
    assert get_values_by(table, "age") == ages | added and note in join_notes(table)


def test_omitted_ages_have_population_but_no_cases_if_another_measure_is_zero_there():
    every = make_counts("age", dict.fromkeys(FIVE_YEARS, 1.0))
    zeros = every.assign(cause="Late", measure="Incidence", value=1.0 * (every.index >= 8))
    table = pd.concat([every, every[8:].assign(cause="Late"), zeros])
    table = add_totals(pd.concat([table, table.assign(metric="Rate")]), AGE_TOTALS)
    late = get_values_by(
        table, "age", "cause == 'Late' and measure == 'Deaths' and metric == 'Rate'"
    )
    assert late["All ages"] == pytest.approx(12 / 20)
    assert late["Age-standardized"] == pytest.approx(0.33475, abs=1e-4)  # the standard's 40+


def test_merged_download_of_older_ages_is_not_labelled_all_ages():
    incidence = make_counts("age", {"0-59": 5, "60-79": 2, "80+": 1}, measure="Incidence")
    table = add_totals(
        pd.concat([incidence, make_counts("age", {"60-79": 3, "80+": 4})]), "All ages"
    )
    assert get_values_by(table, "age") == {"60-79": 3, "80+": 4, "60+ years": 7}


def test_neither_population_nor_other_age_groups_vouch_for_missing_ages():
    every = make_counts("age", dict.fromkeys(FIVE_YEARS, 1.0))
    others = [every.assign(measure="Population"), make_counts("age", {"<5 years": 1}, cause="B")]
    table = add_totals(pd.concat([every[5:], *others]), [*AGE_TOTALS, "Rate"])
    rates = get_values_by(table, "age", "metric == 'Rate'")
    assert rates["25+ years, age-standardized"] == pytest.approx(1e5) == rates["25+ years"]
    assert not set(AGE_TOTALS) & set(rates)


def test_standard_population_is_fitted_to_table():
    rng = np.random.default_rng(0)
    weights, rates = np.linspace(9, 1, 20) / 100, rng.uniform(1, 100, (40, 20))
    wide = pd.DataFrame(rates, columns=FIVE_YEARS).assign(**{AGE_TOTALS[1]: rates @ weights})
    full = wide.rename_axis(index="location", columns="age").stack().rename("value").reset_index()
    table = add_totals(full[:-1].assign(measure="Deaths", metric="Rate", year=2000), AGE_TOTALS[1])
    added = get_values_by(table, "location", "age == 'Age-standardized'")["39"]
    assert added == pytest.approx(full["value"].iloc[-1], rel=1e-4)


def test_nested_locations_are_counted_once():
    locations = dict.fromkeys(countries.list_gbd_countries(), 1) | {
        "England": 1,
        "Hong Kong": 1,
        "Oceania": 18,
    }
    table = add_totals(
        make_counts("location", locations), ["Global", "GBD regions", "GBD super-regions"]
    )
    totals = get_values_by(table, "location")
    assert (totals["Global"], totals["South Asia"], totals["High-income"]) == (204, 5, 36)
    assert len(totals) == len(locations) + 1 + 20 + 5
    assert "England and Hong Kong" in join_notes(table)


@pytest.mark.parametrize(
    ("locations", "added"),
    [
        (list(countries.get_country_groups("region")), {"Global": 21}),
        ([c for c in countries.list_gbd_countries() if c != "Niue"], {"Global": 203}),
        (
            [c for c in countries.list_gbd_countries() if c != "Peru"],
            {"Global (203 of 204 countries)": 203},
        ),
        (["World", "Peru", "Chad"], {}),
        (["Peru"], {}),
    ],
)
def test_partial_global_is_labelled_with_country_count(locations, added):
    counts = dict.fromkeys(locations, 1)
    assert (
        get_values_by(add_totals(make_counts("location", counts), "Global"), "location")
        == counts | added
    )


def test_own_groups_get_every_metric(release, tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("Location;Group\nLow income;Poorer\nlower-middle-income;Poorer\n")
    table = get_values(add_totals(release, [path]))
    assert table.xs("Poorer", level="location").size == len(release) / 4
    deaths = table["Deaths", "Number"].unstack("location")
    assert np.allclose(deaths["Poorer"], deaths.filter(like="Bank Low").sum(axis=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "neither a total nor a file"),
        ("country,region\nPeru,A\n", "needs the columns location and group"),
        ("location,group\nPeru,\nChad,A\n", "line 2.*has no group"),
        ("location,group\nChad,A\nPeru,\n", "line 3.*has no group"),
    ],
)
def test_invalid_totals_raise_input_error(release, tmp_path, text, message):
    if text:
        (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        add_totals(release, [str(tmp_path / "groups.csv")])


def test_own_group_names_missing_locations(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("location,group\nChad,A\nAtlantis,A\nPER,A\n")
    table = add_totals(make_counts("location", {"Chad": 1, "Peru": 2}), path)
    assert get_values_by(table, "location")[
        "A (2 of 3 locations)"
    ] == 3 and "Atlantis" in join_notes(table)


def test_implied_population_is_stated_or_median_of_precise_pairs():
    def make_pair(cause, number, rate):
        return make_counts("metric", {"Number": number, "Rate": rate}, cause=cause)

    rows = [
        make_pair("A", 200, 20),
        make_pair("B", 300, 30),
        make_pair("C", 500, 40),
        make_pair("D", 0, 0),
    ]
    rows += [make_pair(cause, 0.14, 0.01) for cause in "EFG"]
    table = pd.concat(rows).assign(location="X", sex="Both", age="All ages", risk="Total")
    assert compute_implied_population(table)["value"].tolist() == [1e6]
    stated = table[:1].assign(measure="Population", value=7)
    assert compute_implied_population(pd.concat([table, stated]))["value"].tolist() == [7]


def test_gbds_own_totals_are_reproduced(shared_directory):
    table = read(shared_directory / "data/gbd/gbd2019_breast_cancer_by_age.zip").query(
        "metric != 'Percent'"
    )
    both = add_totals(table.query("sex != 'Both'"), "Both")
    assert_series_equal(get_values(both), get_values(table), rtol=1e-5)
    ages = get_values(add_totals(table.query("age != 'All ages'"), "All ages"))
    assert_series_equal(ages[:, "Number"], get_values(table)[:, "Number"], rtol=1e-8)


def test_unknown_age_and_sex_count_in_totals_of_everyone():
    ages = {"<20 years": 1, "20-79 years": 2, "80+ years": 4}
    table = pd.concat(
        [
            make_counts("age", ages | {"Not stated": 8}, sex="Male"),
            make_counts("age", ages, sex="Female"),
            make_counts("age", {"80+ years": 16}, sex="Unknown"),
            make_counts("age", dict.fromkeys(ages, 100), sex="Both", measure="Population"),
        ]
    )
    table = add_totals(table, ["All ages", "Both", "20+", "Rate"])
    both = get_values_by(table.query("sex == 'Both'"), "age")
    assert (both["All ages"], both["80+ years"], both["20+ years"]) == (38, 24, 28)
    assert get_values_by(table, "age", "metric == 'Rate'")["All ages"] == pytest.approx(38e5 / 300)
    assert "20+ years leaves out the records of age Not stated" in join_notes(table)


def test_year_without_unknown_age_row_keeps_its_total():
    ages = {"<20 years": 1, "20+ years": 2}
    table = pd.concat(
        [make_counts("age", ages | {"Unknown": 4}), make_counts("age", ages, year=2001)]
    )
    totals = add_totals(table, "All ages").query("age == 'All ages'")
    assert totals["value"].tolist() == [7, 3]


def test_unparsed_age_label_is_named():
    table = add_totals(make_counts("age", {"<20": 1, "20+": 2, "Elderly": 1}), "All ages")
    assert "not understood: 'Elderly'" in join_notes(table)


def test_sexes_with_different_oldest_age_groups_are_summed():
    female = make_counts("age", {"<85": 1, "85-94": 2, "95+": 4}, sex="Female")
    male = make_counts("age", {"<85": 8, "85+": 16}, sex="Male")
    table = add_totals(pd.concat([female, male]), ["Both", "All ages"])
    assert get_values_by(table.query("sex == 'Both'"), "age") == {
        "<85": 9,
        "85+": 22,
        "All ages": 31,
    }
    assert "85+" not in join_notes(table) and "85+" not in set(
        table.query("sex == 'Female'")["age"]
    )


def test_age_groups_that_change_between_years_are_summed():
    early = make_counts("age", {"<85": 1, "85+": 2})
    late = make_counts("age", {"<85": 4, "85-94": 8, "95+": 16}, year=2001)
    table = add_totals(pd.concat([early, late]), "All ages")
    assert table.query("age == 'All ages'")["value"].tolist() == [3, 28] and not join_notes(table)


def test_any_tiled_age_range_is_added_or_standardized():
    deaths = make_counts("age", dict(zip(FIVE_YEARS, np.arange(20.0), strict=True)))
    table = pd.concat([deaths, deaths.assign(measure="Population", value=1e5)])
    table = add_totals(table, ["20 to 79", "20-29 years, age-standardized", "Rate"])
    assert get_values_by(table, "age")["20-79 years"] == sum(range(4, 16))
    rates = get_values_by(table, "age", "metric == 'Rate'")
    assert rates["20-79 years"] == pytest.approx(9.5)
    expected = np.average([4, 5], weights=[7.8012, 7.5914])
    assert rates["20-29 years, age-standardized"] == pytest.approx(expected)
    with pytest.raises(InputError, match=r"Cannot add 18-64 years.*15-19 years, 20-24 years"):
        add_totals(table, "18-64 years")


def test_age_group_without_population_keeps_crude_rate():
    deaths = make_counts("age", {"<85": 52, "85+": 0})
    population = make_counts("age", {"<85": 11_261, "85+": 0}, measure="Population")
    table = add_totals(pd.concat([deaths, population]), ["Rate", "All ages"])
    assert get_values_by(table, "age", "metric == 'Rate'")["All ages"] == pytest.approx(
        52e5 / 11_261
    )


def test_population_rows_match_any_spelling():
    deaths = make_counts("location", {"Viet Nam": 10}, age="5-9")
    population = make_counts("location", {"Vietnam": 1e5}, measure="Population", age="5 to 9")
    table = add_totals(pd.concat([deaths, population]), "Rate")
    assert get_values_by(table, "location", "metric == 'Rate'") == {"Viet Nam": 10}


def test_bounds_of_sum_assume_correlated_parts_and_rate_inherits_them():
    deaths = make_counts("sex", {"Male": 100, "Female": 200}, lower=[70, 160], upper=[160, 280])
    population = make_counts("sex", {"Male": 1e5, "Female": 1e5}, measure="Population")
    table = add_totals(pd.concat([deaths, population]), ["Both", "Rate"])
    both = table.query("sex == 'Both' and measure == 'Deaths'")[["lower", "upper"]].to_numpy()
    below = np.sqrt(30**2 + 40**2 + 2 * 0.7 * 30 * 40)
    np.testing.assert_allclose(both, np.outer([1, 0.5], [300 - below, 300 + 2 * below]))
    assert table.query("measure == 'Population'")["lower"].isna().all()
    assert "correlation of 0.7" in " ".join(table.attrs["totals_methods"])


@pytest.mark.parametrize(
    ("counts", "members", "expected", "note"),
    [
        ({"India": 10, "Kerala": 1, "Nepal": 2}, None, 12, "counts Kerala once"),
        ({"USSR": 10, "Russia": 6, "Poland": 2}, None, 12, "counts Russia once"),
        (
            {"Land": 7, "Coast": 3, "Hills": 4, "Isle": 1},
            ["Land", "Coast", "Isle"],
            8,
            "Coast once",
        ),
        ({"Peru": 10, "Upland": 3}, None, 13, "adds Upland to whole countries"),
        ({"Kerala": 1, "Bihar": 2, "Nepal": 4}, None, 7, ""),
    ],
)
def test_own_group_counts_nested_members_once(tmp_path, counts, members, expected, note):
    groups = pd.DataFrame({"location": members or list(counts), "group": "Area"})
    groups.loc[1:, "group"] = "AREA"
    groups.to_csv(tmp_path / "groups.csv", index=False)
    # Each location has its own trend, but for a total of others.
    later = {name: value + (len(name) if name != "Land" else 10) for name, value in counts.items()}
    rows = [make_counts("location", counts), make_counts("location", later, year=2001)]
    rows.append(make_counts("location", counts | {"Isle": 3} if members else counts, year=2002))
    table = add_totals(pd.concat(rows), tmp_path / "groups.csv")
    assert get_values_by(table.query("year == 2000"), "location") == counts | {"Area": expected}
    assert note in join_notes(table) and bool(note) == bool(join_notes(table))


def test_us_state_of_georgia_is_not_counted_as_a_country():
    table = add_totals(
        make_counts("location", {"Georgia": 1, "Ohio": 2, "Texas": 4, "Peru": 8}), "Global"
    )
    assert len(table) == 4 and "locations: Georgia, Ohio and Texas" in join_notes(table)


def test_income_groups_follow_july_2026_and_name_the_list():
    counts = {"Costa Rica": 1, "Japan": 2, "Viet Nam": 4, "Jordan": 8, "Togo": 16, "Venezuela": 32}
    table = add_totals(make_counts("location", counts), "World Bank income groups")
    totals = table[~table["location"].isin(counts)]
    assert dict(zip(totals["location"].str.split().str[2], totals["value"], strict=True)) == {
        "High": 3,
        "Upper": 12,
        "Lower": 48,
    }
    assert "July 2026" in join_notes(table) and "July 2026" in " ".join(
        table.attrs["totals_methods"]
    )


def test_population_of_year_without_cases_is_interpolated():
    years = {"year": [2000, 2001, 2002], "measure": "Deaths"}
    values = {
        ("<20", "Number"): [1, 0, 4],
        ("<20", "Rate"): [1, 0, 1],
        ("20+", "Number"): [6] * 3,
        ("20+", "Rate"): [6] * 3,
    }
    rows = [
        pd.DataFrame(years | {"age": a, "metric": m, "value": v}) for (a, m), v in values.items()
    ]
    rates = add_totals(pd.concat(rows), "All ages").query("age == 'All ages' and metric == 'Rate'")
    assert rates["value"].tolist() == pytest.approx([7 / 2, 6 / 3, 10 / 5])
