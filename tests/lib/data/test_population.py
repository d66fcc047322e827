import numpy as np
import pandas as pd
import pytest
from rebuild_population import rebuild_population

from burdencast.lib.data import countries
from burdencast.lib.data.ages import AgeInterval
from burdencast.lib.data.population import UN_POPULATION_PATH, PopulationTable, load_un_population


def get_un_total(location, year):
    population = load_un_population().find_population(location, "Both")
    return population.values[:, population.years.index(year)].sum()


def make_population_table(*rows):
    frame = pd.DataFrame(rows, columns=["location", "sex", "age", "year", "value"])
    return PopulationTable.from_frame(frame.assign(source="mine.csv"))


def test_built_in_table_is_positive_for_all_ages_and_locations():
    un = load_un_population()
    for name in [
        *countries.list_gbd_countries(),
        *countries.get_all_groups(),
        "World",
        "low income",
        "VNM",
    ]:
        population = un.find_population(name, "Both")
        assert population.years == range(1980, 2101) and (population.values > 0).all()
    assert (
        un.find_population("Peru", "Male") is None and un.find_population("England", "Both") is None
    )
    assert (un.name, un.last_estimate_year) == ("UN World Population Prospects 2022", 2021)


def test_the_built_in_table_gives_the_uns_published_figures():
    assert get_un_total("Global", 2050) == pytest.approx(9_709e6, rel=1e-3)
    assert get_un_total("China", 2050) == pytest.approx(1_313e6, rel=1e-3)
    assert get_un_total("Niue", 2021) == pytest.approx(1_940, rel=0.3)
    regions = sum(get_un_total(region, 2050) for region in countries.get_country_groups("region"))
    assert regions == pytest.approx(9_709e6, rel=2e-3)


def test_rebuilding_gives_the_built_in_table(shared_directory, tmp_path):
    rebuild_population(
        shared_directory / "data/population/WPP2022_by_age_both_sexes.zip", tmp_path / "new.npz"
    )
    with np.load(tmp_path / "new.npz") as new, np.load(UN_POPULATION_PATH) as old:
        assert all(np.array_equal(new[name], old[name]) for name in old)
    for row in pd.read_csv(shared_directory / "yardstick/projection/countries.csv").itertuples():
        assert get_un_total(row.iso3, 2050) == pytest.approx(1000 * row.un_2050, rel=1e-3, abs=4000)


def test_both_is_the_sum_of_the_finest_ages_interpolated_in_logs():
    rows = [
        ("Viet Nam", sex, age, year, value)
        for sex in ("Male", "Female")
        for age in ("All ages", "20+ years", "<20 years", "15-49 years")
        for year, value in [(2030, 4e6), (2020, 1e6)]
    ]
    population = make_population_table(*rows).find_population("VNM", "Both")
    assert population.intervals == [AgeInterval(0, 20), AgeInterval(20, np.inf)]
    assert population.years == range(2020, 2031)
    assert population.values[:, 5] == pytest.approx([4e6, 4e6])


def test_incomplete_sexes_or_members_give_no_total():
    table = make_population_table(("Australia", "Female", "All ages", 2020, 13e6))
    assert table.find_population("Australia", "Female").values.round() == 13e6
    assert (
        table.find_population("Australia", "Both") is None
        and table.find_population("Australasia", "Female") is None
    )


def test_small_location_rounded_to_thousands_is_smoothed():
    world, large = (
        load_un_population().find_population(name, "Both") for name in ("Global", "Thailand")
    )
    true = large.values / 700
    rows = [
        (name, "Both", f"{interval.start}-{interval.start + 4}", year, values[age, step].round(-3))
        for name, values in [("Global", world.values), ("Small", true)]
        for age, interval in enumerate(world.intervals)
        for step, year in enumerate(world.years)
    ]
    smoothed = make_population_table(*rows).find_population("Small", "Both").values
    assert (smoothed > 0).all() and np.abs(smoothed - true.round(-3)).max() <= 500.001
    assert (
        np.abs(np.log(smoothed / true)).mean()
        < np.abs(np.log1p(true.round(-3)) - np.log(true)).mean() / 3
    )
