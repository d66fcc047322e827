"""The population behind a forecast, for any location and any selection of age groups."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from burdencast.lib.data import population_forecast
from burdencast.lib.data.ages import format_age_interval, parse_age_interval
from burdencast.lib.data.cohorts import extrapolate_population, project_cohorts
from burdencast.lib.data.countries import list_gbd_countries
from burdencast.lib.data.panel import Panel, SeriesKey
from burdencast.lib.data.population import (
    FIVE_YEAR_AGES,
    PopulationTable,
    compute_age_fractions,
    load_un_population,
)
from burdencast.lib.data.population_forecast import (
    NO_POPULATION,
    OWN_COHORTS,
    OWN_TOTAL,
    PopulationForecast,
)
from burdencast.lib.errors import InputError
from burdencast.lib.readers.population_files import read_population

AGES = [format_age_interval(interval) for interval in FIVE_YEAR_AGES]
UN = load_un_population()


def get_un_values(country, ages, years):
    """Return [age, year]."""
    fractions = np.array([compute_age_fractions(parse_age_interval(age)) for age in ages])
    return fractions @ UN.find_population(country, "Both").values[:, np.array(years) - 1980]


def make_cells(country="Peru", ages=("All ages",), location=None, scale=1.0, last_year=2021):
    values = scale * get_un_values(country, ages, range(2000, last_year + 1))
    keys = [SeriesKey("Population", "Number", "", location or country, "Both", x, "") for x in ages]
    return Panel(tuple(keys), 2000, values, np.isfinite(values))


def project_to_2050(cells, user_table=None, is_backtest=False):
    with warnings.catch_warnings(action="error"):
        return PopulationForecast.from_cells(cells, 2050 - cells.last_year, user_table, is_backtest)


@pytest.fixture
def load_rows(tmp_path):
    def write_and_load(values, location="Peru", **labels):
        rows = pd.DataFrame({"location": location, "year": list(values), "value": values.values()})
        rows.assign(**labels).to_csv(tmp_path / "mine.csv", index=False)
        return PopulationTable.from_frame(read_population(tmp_path / "mine.csv"))

    return write_and_load


@pytest.mark.parametrize(
    ("ages", "max_mean_error"),
    [
        (AGES, 0.1),
        (AGES[4:], 0.15),
        (["<1 year", "12-23 months", "2-4 years", *AGES[1:]], 0.1),
        ([*AGES[3:17], "85+ years", "All ages"], 0.1),
        (["<70 years", "55+ years"], 0.15),
        (["<20 years", "20-54 years", "55+ years", "<70 years"], 0.1),
        (["18-44", "45-64", "65+"], 0.15),
    ],
)
def test_unlisted_locations_approximate_un_projection_with_any_ages(ages, max_mean_error):
    """Every third country of GBD is disguised as a province a hundredth of its size."""
    countries = list_gbd_countries()[::3]
    panels = [make_cells(x, ages, f"Province {i}", scale=0.01) for i, x in enumerate(countries)]
    values = np.concatenate([panel.values for panel in panels])
    keys = tuple(key for panel in panels for key in panel.keys)
    result = project_to_2050(Panel(keys, 2000, values, np.isfinite(values)))
    assert set(result.sources) == {OWN_COHORTS}
    projected = result.values[:, -1].reshape(len(countries), -1)
    expected = 0.01 * np.array([get_un_values(x, ages, [2050])[:, 0] for x in countries])
    errors = abs(np.log(projected.sum(axis=1) / expected.sum(axis=1)))
    assert errors.mean() < max_mean_error and errors.max() < np.log(2.5)
    is_old = [parse_age_interval(age).start >= 55 for age in ages]
    errors = abs(np.log(projected[:, is_old].sum(axis=1) / expected[:, is_old].sum(axis=1)))
    assert errors.mean() < 0.25


def test_young_ages_without_implied_population_do_not_affect_adults():
    cells = make_cells("Iran", AGES, "Province", scale=0.01)
    cells.values[:3] = np.nan
    adults = project_to_2050(cells.take(range(3, 20)))
    np.testing.assert_allclose(project_to_2050(cells).values[3:], adults.values)


def test_provinces_add_up_to_un_projection_of_their_country():
    ages = ["<20 years", "20-54 years", "55+ years", "All ages"]
    north, country = make_cells("Nepal", ages, "North"), make_cells("India", ages)
    south = make_cells("India", ages, "South")
    values = np.concatenate([country.values, north.values, south.values - north.values])
    cells = Panel(country.keys + north.keys + south.keys, 2000, values, np.isfinite(values))
    india, *provinces = project_to_2050(cells).values.reshape(3, len(ages), -1)
    np.testing.assert_allclose(india, get_un_values("India", ages, range(2000, 2051)))
    np.testing.assert_allclose(sum(provinces), india)


def test_file_of_all_ages_is_accepted_for_table_of_old_ages(load_rows):
    cells = make_cells("Japan", ["65+ years"], "Province", scale=0.01)
    assert not project_to_2050(cells, load_rows({2021: 1.2e6, 2050: 1e6}, "Province")).notes


def test_stationary_population_is_constant():
    pyramid = np.exp(-((np.arange(20) / 15) ** 4))
    pyramid[:10] = 1
    history = np.repeat(pyramid[:, None], 20, axis=1)
    np.testing.assert_allclose(project_cohorts(history, 30)[:, -1], pyramid, rtol=1e-9)


def test_past_emigration_of_the_old_does_not_compound_as_survival_gains():
    history = get_un_values("Qatar", AGES, range(2000, 2022))
    future = project_cohorts(history, 29)
    assert future[10:, -1].sum() < 2 * history[4:, -1].sum()


@pytest.mark.parametrize("country", ["United Arab Emirates", "Syria"])
def test_earlier_release_follows_un_at_once(country):
    result = project_to_2050(make_cells(country, last_year=2015))
    np.testing.assert_allclose(
        result.values, get_un_values(country, ["All ages"], range(2000, 2051))
    )
    assert set(result.sources) == {UN.name}


def test_drift_of_one_age_from_un_continues_within_un_total():
    cells = make_cells(ages=AGES)
    cells.values[-1] *= 1.02 ** np.arange(-21, 1)
    ratios = project_to_2050(cells).values / get_un_values("Peru", AGES, range(2000, 2051))
    assert ratios[-1, [22, -1]] == pytest.approx([1.02**0.85, 1.02 ** (0.85 / 0.15)], rel=2e-3)
    assert (ratios[:-1, -1] < 1).all()


def test_backtest_withholds_un_estimates_then_converges_to_projection(monkeypatch):
    cells = make_cells("China", AGES, last_year=2012)
    before = project_to_2050(cells, is_backtest=True)
    assert before.values[:, -1].sum() == pytest.approx(1313e6, rel=1e-3)
    assert abs(np.diff(np.log(before.values.sum(axis=0)))).max() < 0.012
    factors = np.where(np.arange(1980, 2101) > 2012, 2, 1)
    entries = {
        key: entry._replace(values=entry.values * factors) for key, entry in UN.entries.items()
    }
    monkeypatch.setattr(
        population_forecast, "load_un_population", lambda: replace(UN, entries=entries)
    )
    after = project_to_2050(cells, is_backtest=True)
    np.testing.assert_array_equal(after.values[:, :26], before.values[:, :26])


def test_backtest_withholds_later_rows_of_population_file(load_rows):
    cells = make_cells(location="Province", last_year=2015)
    cells.values[:] = np.nan
    first, second = (
        project_to_2050(cells, load_rows({2000: 1e6, 2010: 1.1e6, 2020: later}, "Province"), True)
        for later in (1.2e6, 2e6)
    )
    np.testing.assert_array_equal(first.values, second.values)
    assert "until=2015" in first.notes[0]
    assert first.values[0, 10] == pytest.approx(1.1e6)


def test_population_far_from_un_is_named_and_homonym_is_subnational():
    state = project_to_2050(make_cells("Georgia", scale=2.9))
    assert set(state.sources) == {OWN_TOTAL} and "Georgia (2.9 times)" in state.notes[0]
    sample = project_to_2050(make_cells("Peru", scale=0.01))
    assert set(sample.sources) == {UN.name} and "Peru (0.01 times)" in sample.notes[0]
    assert not project_to_2050(make_cells("Georgia")).notes


def test_file_supplies_growth_on_level_of_table(load_rows):
    cells = make_cells(ages=AGES)
    result = project_to_2050(cells, load_rows({2020: 4e7, 2060: 4e7 * 1.01**40}))
    assert result.values[:, -1].sum() == pytest.approx(
        cells.values[:, -1].sum() * 1.01**29, rel=1e-3
    )
    assert set(result.sources) == {"mine.csv"} and not result.notes


@pytest.mark.parametrize("year", [2050, 2060])
def test_file_with_one_distant_year_is_interpolated_from_table(load_rows, year):
    cells = make_cells()
    start, result = cells.values[0, -1], project_to_2050(cells, load_rows({year: 8e7}))
    expected = start * (8e7 / start) ** (np.arange(30) / (year - 2021))
    np.testing.assert_allclose(result.values[0, 21:], expected)


def test_file_of_past_years_gives_population_to_counts_of_unlisted_location(load_rows):
    cells = make_cells(location="Georgia (US state)")
    cells.values[:] = np.nan
    assert set(project_to_2050(cells).sources) == {NO_POPULATION}
    result = project_to_2050(cells, load_rows({2000: 1e6, 2021: 1.2e6}, "Georgia"))
    assert result.values[0, 21] == pytest.approx(1.2e6) and 1.2e6 < result.values[0, -1] < 1.6e6


@pytest.mark.parametrize(
    ("values", "line"),
    [
        ({2021: 34e6, 2030: 37e3, 2050: 42e3}, 3),
        ({2021: 34e6, 2030: 0, 2050: 42e6}, 3),
        ({2021: 34e6, 2030: 37e7, 2050: 42e6}, 3),
        ({2021: 34e5, 2030: 37e6, 2050: 42e6}, 2),
        ({2021: 34e6, 2050: 42e7}, 3),
        ({2021: 34e6, 2050: 42e5}, 3),
        ({2021: 34e3, 2050: 42e3}, 2),
        ({2050: 42e7}, 2),
    ],
)
def test_wrong_unit_or_typo_raises_with_line(load_rows, values, line):
    with pytest.raises(InputError, match=rf"^mine.csv, line {line} \(Peru"):
        project_to_2050(make_cells(), load_rows(values))


@pytest.mark.parametrize("has_population", [True, False])
def test_un_percentage_file_is_rejected(tmp_path, has_population):
    values = get_un_values("Niger", AGES, [2021, 2050])
    percent = pd.DataFrame(100 * values / values.sum(axis=0), AGES, [2021, 2050])
    rows = percent.rename_axis(index="AgeGrp", columns="Time").stack().reset_index(name="PopTotal")
    rows = rows.assign(LocID=562, Location="Niger", Variant="Medium")
    rows = rows.assign(PopMale=rows["PopTotal"], PopFemale=rows["PopTotal"])
    rows.to_csv(path := tmp_path / "WPP2024_Percentage_Medium.csv", index=False)
    cells = make_cells("Niger", scale=1 if has_population else np.nan)
    with pytest.raises(InputError, match=r"line 2 .* contradicts the input"):
        project_to_2050(cells, PopulationTable.from_frame(read_population(path)))


@pytest.mark.parametrize(
    ("last_year", "labels", "message"),
    [
        (2050, {"location": "Chile"}, "no future figures in Peru"),
        (2040, {}, "no figures for 2041-2050 in Peru"),
        (2050, {"age": "25+ years"}, "no figures for ages 0-24 in Peru"),
    ],
)
def test_gaps_in_file_are_named_and_filled(load_rows, last_year, labels, message):
    result = project_to_2050(
        make_cells(ages=AGES), load_rows({2020: 3e7, last_year: 4e7}, **labels)
    )
    assert message in result.notes[0] and np.isfinite(result.values).all()


def test_own_cohorts_start_with_last_growth_after_migration_changes():
    growth = np.r_[np.full(20, 0.02), -0.01, -0.04, -0.07, -0.08]
    history = np.exp(growth.cumsum() - 0.1 * np.arange(20)[:, None])
    totals = project_cohorts(history, 1).sum(axis=0)
    assert np.log(totals[0] / history[:, -1].sum()) == pytest.approx(-0.08, abs=0.001)


@pytest.mark.parametrize("years_since_break", [1, 2, 3])
def test_extrapolate_population_ignores_census_break(years_since_break):
    history = 1.01 ** np.arange(10)
    history[-years_since_break:] *= 1.05
    assert extrapolate_population(history, 1)[0] == pytest.approx(1.01 * history[-1])
