"""Counts are rates times a population: the table's own, grown as the UN's or a user's grows."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import forecast
from burdencast.lib.data import population_forecast
from burdencast.lib.data.population import load_un_population


def get_un_pyramid(location, year):
    entry = load_un_population().find_population(location, "Both")
    return entry.values[:, year - entry.first_year]


def get_implied_population(export, result, age="All ages"):
    metrics = export.pivot_column(result, "metric", sex="Both", age=age)
    return (1e5 * metrics["Number"] / metrics["Rate"]).droplevel(["measure", "cause", "risk"])


@pytest.fixture(scope="module")
def china(export):
    return export.build_table(export.simulate_cells(["China"], trend=1e-5))


@pytest.mark.parametrize("ages", ["age == age", "age == 'All ages'"])
def test_population_has_un_growth_on_level_of_table(export, china, ages):
    result = forecast(china.query(ages), to=2050)
    actual = get_implied_population(export, result)["China", 2050]
    assert actual == pytest.approx(1.02 * get_un_pyramid("China", 2050).sum(), rel=1e-3)
    assert set(result.query("age == 'All ages'")["population"]) == {load_un_population().name}


@pytest.mark.parametrize(
    ("series", "tolerance"),
    [
        ("age == age", 0.03),
        ("age in ['All ages', 'Age-standardized']", 0.1),
        ("metric == 'Number'", 0.03),
    ],
)
def test_constant_rates_by_age_give_the_count_that_ageing_implies(export, china, series, tolerance):
    rates = china.query("metric == 'Rate' and sex == 'Both' and year == 2021").set_index("age")
    expected = (
        rates.loc[export.AGES, "value"].to_numpy() @ (1.02 * get_un_pyramid("China", 2050)) / 1e5
    )
    result = forecast(china.query(series), to=2050)
    (actual,) = result.query(
        "metric == 'Number' and sex == 'Both' and age == 'All ages' and year == 2050"
    )["value"]
    assert actual == pytest.approx(expected, rel=tolerance)


def test_unlisted_location_is_projected_from_own_cohorts(export, china):
    result = forecast(china.assign(location="Province"), to=2050)
    assert set(result.query("metric == 'Number'")["population"]) == {
        population_forecast.OWN_COHORTS
    }
    for age, group in (("50-54 years", 10), ("70-74 years", 14)):
        actual = get_implied_population(export, result, age)["Province", 2040]
        assert actual == pytest.approx(1.02 * get_un_pyramid("China", 2040)[group], rel=0.05)


def write_population_file(directory, years, location="China", **labels):
    values = 1e9 * 1.01 ** (np.array(years) - 2021.0)
    rows = pd.DataFrame({"location": location, "year": years, "value": values, **labels})
    rows.to_csv(directory / "mine.csv", index=False)
    return directory / "mine.csv"


def test_population_file_replaces_un(export, china, tmp_path):
    result = forecast(china, to=2050, population=write_population_file(tmp_path, range(2020, 2051)))
    expected = 1.02 * get_un_pyramid("China", 2021).sum() * 1.01**29
    assert get_implied_population(export, result)["China", 2050] == pytest.approx(
        expected, rel=1e-3
    )
    assert all("mine" in name for name in result.query("metric == 'Number'")["population"])


def test_backtest_withholds_population_file(china, tmp_path):
    file = write_population_file(tmp_path, range(1990, 2051))
    with pytest.warns(UserWarning, match="population file's later years"):
        with_file = forecast(china, to=2021, until=2014, population=file)
    pd.testing.assert_frame_equal(with_file, forecast(china, to=2021, until=2014))


def test_every_real_population_file_projects(export, shared_directory):
    table = export.build_table(export.simulate_cells(["China", "Viet Nam"], last=2019))
    for file in sorted((shared_directory / "data/population").iterdir()):
        result = forecast(table, to=2050, population=file)
        assert 1.1e9 < get_implied_population(export, result)["China", 2050] < 1.45e9, file
        assert result["population"].nunique() > 1, file


def test_inconsistent_number_and_rate_are_named_and_forecast_separately(export):
    table = export.build_table(export.simulate_cells(["Peru"], "ABC")).query(
        "age == 'All ages' and sex == 'Both'"
    )
    wrong = (table["cause"] == "B") & (table["metric"] == "Rate")
    with pytest.warns(UserWarning, match=r"contradict each other in \(Deaths, Number, B, Peru"):
        result = forecast(table.assign(value=table["value"].mask(wrong, table["value"] / 100)), 1)
    expected = forecast(table, 1)
    expected["value"] /= np.where(
        (expected["cause"] == "B") & (expected["metric"] == "Rate"), 100, 1
    )
    np.testing.assert_allclose(result["value"], expected["value"], rtol=0.005)


def test_a_countrys_2050_hardly_depends_on_the_other_countries(tools):
    locations = ["Chad", "Peru", "Fiji", "Mali", "Oman", "Iraq"]
    table = tools.make_table(
        dict(zip(locations, tools.simulate_growth(6, 32).values(), strict=True))
    )
    together = forecast(table, to=2050).query("year == 2050")["value"]
    alone = [
        forecast(table[table["location"] == p], to=2050)["value"].iloc[-1]
        for p in sorted(locations)
    ]
    np.testing.assert_allclose(together, alone, rtol=0.2)


def test_a_decline_among_younger_adults_reaches_the_ages_that_they_enter(export):
    cells = export.simulate_cells(["Peru"], trend=1e-5)
    younger = cells["age"].isin(export.AGES[:10])
    falling = cells.assign(
        count=cells["count"] * np.where(younger, 0.98 ** (cells["year"] - 1990), 1)
    )
    result = forecast(export.build_table(falling), to=2040)
    by_age = export.pivot_column(result, "age", metric="Rate", sex="Male")
    growth = np.log(by_age.iloc[-1] / by_age.iloc[0])
    assert growth["55-59 years"] < growth["75-79 years"] - 0.1


def test_unparsed_age_label_is_named(china):
    table = china.query("sex == 'Both' and age == '95+ years'").assign(age="Very old")
    with pytest.warns(UserWarning, match="Age labels not understood: 'Very old'"):
        assert set(forecast(table, 1)["population"]) == {"None"}


def test_input_without_ages_is_not_said_to_have_cohorts(tools):
    sizes = {"Deaths": 500, "Population": 1e6}
    table = pd.concat(
        tools.make_table({"Northshire": size * 1.01 ** np.arange(20)}, measure=measure)
        for measure, size in sizes.items()
    )
    assumptions = " ".join(forecast(table).attrs["assumptions"])
    assert "total population, with the world's age structure" in assumptions
    assert "own cohorts" not in assumptions
