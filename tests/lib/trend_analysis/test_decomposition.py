from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import decompose, forecast, read
from burdencast.lib.errors import InputError
from burdencast.lib.trend_analysis.decomposition import decompose_by_standardized_rate

EFFECTS = ["population", "ageing", "rates"]
TOTALS = ["All ages", "Age-standardized"]


def decompose_by_permutation(table, start, end, total_population=None):
    """Each factor's effect, averaged over the six orders in which the three can change."""
    factors = {}
    for year in (start, end):
        ages = table[table["year"] == year].pivot(index="age", columns="metric", values="value")
        people = ages["Number"] / ages["Rate"]
        size = (
            people["All ages"] if total_population else people.drop(TOTALS, errors="ignore").sum()
        )
        groups = ages.index.difference(TOTALS)
        factors[year] = [size, people[groups] / size, ages["Rate"][groups]]
    effects = np.zeros(3)
    for order in permutations(range(3)):
        now = list(factors[start])
        for factor in order:
            before = (now[0] * now[1] * now[2]).sum()
            now[factor] = factors[end][factor]
            effects[factor] += ((now[0] * now[1] * now[2]).sum() - before) / 6
    return effects


@pytest.fixture
def peru(table_by_age):
    return table_by_age.query("location == 'Peru' and sex == 'Both'")


def get_total(table, year):
    return table.query("age == 'All ages' and metric == 'Number' and year == @year").value.item()


def test_effects_match_reference_formula_and_sum_to_change(table_by_age, peru):
    result = decompose(table_by_age, 1990, 2021).set_index(["location", "sex"])
    assert len(result) == 6
    row = result.loc["Peru", "Both"]
    assert row[EFFECTS].tolist() == pytest.approx(decompose_by_permutation(peru, 1990, 2021))
    assert row["change"] == pytest.approx(get_total(peru, 2021) - get_total(peru, 1990))
    assert row["population"] > 0 > row["rates"]
    assert row["ages"] == "All ages"


def test_real_counts_match_reference_formula(shared_directory):
    table = read(shared_directory / "data/gbd/gbd2019_breast_cancer_by_age.zip")
    result = decompose(table, 1990, 2019).set_index(["measure", "location", "sex"])
    assert len(result) == 24
    for key, rows in table.groupby(["measure", "location", "sex"]):
        row = result.loc[key]
        expected = decompose_by_permutation(rows, 1990, 2019, total_population=True)
        assert row[EFFECTS].tolist() == pytest.approx(expected, abs=1e-4 * row["initial"])
        assert row["change"] == pytest.approx(
            get_total(rows, 2019) - get_total(rows, 1990), rel=1e-4
        )


def test_some_ages_alone_are_decomposed_within_those_ages(peru):
    older = peru[~peru["age"].isin(["<20 years", "20-49 years"])]
    (row,) = decompose(older, 1990, 2021)[[*EFFECTS, "ages"]].to_numpy().tolist()
    assert row[:3] == pytest.approx(decompose_by_permutation(older, 1990, 2021))
    assert row[3] == "50+ years"
    holed = peru[peru["age"] != "50-69 years"]
    assert decompose(holed, 1990, 2021)["ages"].item() == "Some of 0+ years"


def test_age_without_cases_counts_in_population(peru):
    table = peru.assign(value=peru["value"].where(peru["age"] != "<20 years", 0))
    (row,) = decompose(table, 1990, 2021)[EFFECTS].to_numpy()
    assert row == pytest.approx(decompose_by_permutation(table, 1990, 2021, total_population=True))


def build_five_year_table(first_affected_age):
    """Return a table without All ages, and the same with it, whose young ages have no deaths."""
    rows = pd.DataFrame({"start": range(0, 90, 5)}).merge(
        pd.DataFrame({"year": [2010, 2021]}), "cross"
    )
    rows["age"] = [f"{x}-{x + 4} years" if x < 85 else "85+ years" for x in rows["start"]]
    steepness = rows["year"].map({2010: 0.02, 2021: 0.015})
    rows["people"] = 1e5 * np.exp(-steepness * rows["start"] - (rows["start"] / 70) ** 4)
    rows["Number"] = (
        rows["people"] * 1e-5 * 1.08 ** rows["start"] * (rows["start"] >= first_affected_age)
    )
    totals = rows.groupby("year", as_index=False)[["people", "Number"]].sum().assign(age="All ages")
    rows = pd.concat([rows, totals]).eval("Rate = 1e5 * Number / people")
    table = rows.melt(["age", "year"], ["Number", "Rate"], "metric").assign(measure="Deaths")
    return table.query("age != 'All ages'"), table


def test_children_without_cases_are_extrapolated_and_named():
    table, with_total = build_five_year_table(15)
    (row,), (exact,) = (decompose(rows, 2010, 2021).itertuples() for rows in (table, with_total))
    assert (row.ages, row.extrapolated_ages, exact.extrapolated_ages) == (
        "All ages",
        "<15 years",
        "",
    )
    assert (row.population, row.ageing) == pytest.approx((exact.population, exact.ageing), rel=0.02)


def test_adults_without_cases_are_left_out_of_the_population():
    table, _ = build_five_year_table(40)
    result = decompose(table, 2010, 2021)
    assert result[["ages", "extrapolated_ages"]].to_numpy().tolist() == [["40+ years", ""]]
    expected = decompose_by_permutation(table[table["value"] > 0], 2010, 2021)
    assert result[EFFECTS].to_numpy()[0] == pytest.approx(expected)


def test_age_without_people_in_one_year_is_decomposed():
    rows = pd.DataFrame({"age": ["<80 years", "80+ years"] * 2, "year": [2010, 2010, 2021, 2021]})
    rows = rows.assign(Population=[1000, 0, 1000, 100], Deaths=[10, 0, 10, 20])
    table = rows.melt(["age", "year"], var_name="measure").assign(metric="Number")
    (row,) = decompose(table, 2010, 2021).itertuples()
    assert (row.rates, row.change) == pytest.approx((0, 20))


def test_overlapping_ages_are_counted_once(peru):
    extra = peru[peru["age"] == "70+ years"]
    table = pd.concat([peru, extra.assign(age="55+ years"), extra.assign(age="10-14 years")])
    expected = decompose(peru, 1990, 2021)[EFFECTS]
    pd.testing.assert_frame_equal(decompose(table, 1990, 2021)[EFFECTS], expected)


def test_a_future_year_is_forecast(peru):
    (change,) = decompose(peru, 2021, 2030)["change"]
    expected = get_total(forecast(peru, to=2030), 2030) - get_total(peru, 2021)
    assert change == pytest.approx(expected, rel=1e-3)


def test_standardized_approximation_is_close_when_ages_share_a_trend(peru):
    approximate = decompose_by_standardized_rate(peru[peru["age"].isin(TOTALS)], 1990, 2021)
    exact = decompose(peru, 1990, 2021)
    assert approximate[EFFECTS].to_numpy() == pytest.approx(exact[EFFECTS].to_numpy())


@pytest.mark.parametrize(
    ("rows", "years", "message"),
    [
        ("age == 'All ages'", (1990, 2021), "download the five-year age groups"),
        ("metric == 'Number'", (1990, 2021), "both metrics"),
        ("year > 0", (2021, 1990), "start < end"),
        ("year > 0", (1980, 2021), "start must be >= 1990"),
    ],
)
def test_invalid_decomposition_raises_with_remedy(peru, rows, years, message):
    with pytest.raises(InputError, match=message):
        decompose(peru.query(rows), *years)
