"""Single projections from real GBD downloads that a reader would check."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import add_totals, forecast, read

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def read_download(shared_directory):
    return lambda name: read(shared_directory / "data/gbd" / name)


@pytest.fixture(scope="module")
def countries(read_download):
    return read_download("gbd2021_diabetes_countries.zip")


@pytest.fixture(scope="module")
def country_forecast(countries):
    return forecast(add_totals(countries, ["Rate"]), to=2050)


def test_prevalence_stays_below_ceiling_and_population(country_forecast):
    numbers = country_forecast.query("metric == 'Number' and year == 2050")
    values = numbers.pivot(index="location", columns="measure", values=["value", "upper_95"])
    population = values["value", "Population"]
    assert (values["value", "Prevalence"] < 0.4 * population).all()
    assert (values["upper_95", "Prevalence"] <= population).all()


def test_growth_is_continuous(country_forecast):
    rates = country_forecast.query("metric == 'Rate' and measure != 'Population' and year > 2024")
    logs = np.log(rates.pivot(index=["measure", "location"], columns="year", values="value"))
    assert abs(np.diff(logs, 2)).max() < 0.01


def test_guyana_is_stable_across_origins(countries):
    query = "location == 'Guyana' and measure == 'Prevalence' and year == 2050"
    cases = [
        forecast(countries, to=2050, until=y).query(query)["value"].item()
        for y in (2017, 2019, 2021)
    ]
    assert max(cases) < 1.3 * min(cases)


def test_indian_measures_move_together(read_download):
    result = forecast(read_download("gbd2023_diabetes_india.csv"), to=2050)
    values = result.pivot(index="year", columns="measure", values="value")
    ratios = (values.loc[2050] / values.loc[2024])[["Prevalence", "YLDs", "Incidence"]]
    assert ratios.max() < 1.05 * ratios.min()


def test_malaysian_pandemic_deaths_do_not_set_trend(read_download):
    table = read_download("gbd2023_southeast_asia.zip").query("measure == 'Deaths'")
    result = forecast(table, to=2050).query("location == 'Malaysia' and year == 2050")
    result = result.query("cause.str.startswith('Communicable') and age == 'Age-standardized'")
    assert 85 < result.query("metric == 'Rate'")["value"].item() < 125


def test_breast_cancer_age_curves_stay_smooth(read_download):
    table = read_download("gbd2019_breast_cancer_by_age.zip").query("measure == 'Deaths'")
    rates = pd.concat([table.query("year == 2019"), forecast(table, to=2050).query("year == 2050")])
    rates = rates.query("metric == 'Rate'").pivot(index=["year", "location", "sex"], columns="age")
    logs = np.log(rates["value"][[f"{age}-{age + 4} years" for age in range(40, 90, 5)]])
    roughness = (logs.diff(axis=1).diff(axis=1) ** 2).mean(axis=1) ** 0.5
    assert (roughness[2050] < 1.3 * roughness[2019]).all()


def test_pertussis_returns_to_earlier_trend(read_download):
    table = read_download("IHME-GBD_2021_DATA-23cc29d9-1.zip").query("metric == 'Rate'")
    shocked, earlier = (
        forecast(table, to=2050, until=year).query("year == 2050")["value"].to_numpy()
        for year in (2021, 2019)
    )
    assert np.quantile(abs(np.log(shocked[earlier > 0] / earlier[earlier > 0])), 0.95) < np.log(1.3)


def test_diabetes_deaths_by_age_stay_ordered_and_rarely_turn(shared_directory):
    deaths, population = (
        pd.read_csv(shared_directory / f"yardstick/projection/age_{name}.csv.gz")
        .melt(labels, var_name="year")
        .astype({"year": int})
        for name, labels in {
            "deaths": ["cause", "location", "age"],
            "population": ["location", "age"],
        }.items()
    )
    deaths = deaths.query("cause == 'Diabetes mellitus'").assign(measure="Deaths")
    table = pd.concat([deaths, population.assign(measure="Population", cause="Diabetes mellitus")])
    table = add_totals(table.assign(metric="Number"), ["Rate", "Age-standardized"])
    result = forecast(table, to=2050).query("measure == 'Deaths' and metric == 'Rate'")
    logs = np.log(
        result.pivot(index=["age", "location"], columns="year", values="value").clip(1e-9)
    )

    china = logs.xs("China", level="location")[2050]
    assert np.diff(china[[f"{age}-{age + 4} years" for age in range(40, 65, 5)]]).min() > 0.2
    standardized = logs.loc["Age-standardized"]
    rebounds = standardized[[2018, 2050]].min(axis=1) - standardized.min(axis=1)
    assert (rebounds > 0.02).sum() <= 1
