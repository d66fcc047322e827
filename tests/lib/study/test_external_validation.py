"""The validation on WHO's and NCD-RisC's prevalence."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import forecast
from burdencast.lib.data.locations import parse_location
from burdencast.lib.data.panel import Panel
from burdencast.lib.data.population import PopulationTable, load_un_population
from burdencast.lib.study.external_validation import validate_on_who
from burdencast.lib.study.who_series import select_who_series

PREVALENCE = {"measure": "Prevalence", "metric": "Rate"}
STANDARDIZED_ADULTS = "18+ years, age-standardized"


@pytest.fixture(scope="module")
def who(tools):
    steady = 8000 * 1.02 ** np.arange(33)
    series = {"VNM": steady, "Global": steady, "FRA": steady}
    adults = tools.make_table(series, age="18+ years", source="WHO", **PREVALENCE)
    return pd.concat([adults, adults.assign(sex="Male", value=adults["value"] * 2)])


def make_gbd_table(tools, years=32):
    first, second = tools.simulate_growth(2, years).values()
    prevalence = tools.make_table({"Global": first}, **PREVALENCE)
    return pd.concat([prevalence, tools.make_table({"Viet Nam": second})])


def run_validation(tools, table, who, *overrides, paper=False):
    settings = tools.load_settings(
        "models=[ensemble, gru, arima, last_growth]", *overrides, paper=paper
    )
    split, tuned, cases, _ = tools.compare_models(table, settings)
    return validate_on_who(cases, tuned, split, who, "who.json", tools.run_serially)


def test_who_validation_scores_shared_locations_in_percentage_points(tools, who):
    external = run_validation(tools, make_gbd_table(tools), who)
    models = external.scores.groupby("location")["model"].agg(set).to_dict()
    pooled = {"ensemble", "gru", "last_growth"}
    assert models == {"Global": pooled | {"arima"}, "Viet Nam": pooled}
    assert external.left_out[["location", "model"]].to_numpy().tolist() == [["Viet Nam", "arima"]]

    rows = external.predictions.query("model == 'last_growth' and location == 'Global'")
    assert rows["year"].tolist() == list(range(2015, 2023))
    np.testing.assert_allclose(rows["actual"], 8 * 1.02 ** np.arange(25, 33))
    np.testing.assert_allclose(rows["value"], rows["actual"])
    known = external.levels.dropna().groupby("location").size().to_dict()
    assert known == {"Global": 32}


def test_who_forecasts_see_no_year_after_2014_from_either_source(tools, who):
    def inflate_later_years(table):
        return table.assign(value=table["value"].mask(table["year"] > 2014, table["value"] * 1.5))

    table = make_gbd_table(tools, years=34)  # the study's own training years run to 2016
    plain, changed = (
        run_validation(tools, table, who),
        run_validation(tools, inflate_later_years(table), inflate_later_years(who)),
    )
    pd.testing.assert_series_equal(plain.predictions["value"], changed.predictions["value"])
    assert (changed.scores["mae"] > plain.scores["mae"]).any()


def test_the_papers_networks_keep_gbds_scale_on_who(tools, who):
    external = run_validation(tools, make_gbd_table(tools), who, "members=[damped]", paper=True)
    gru = external.predictions.query("model == 'gru'")
    assert set(gru["location"]) == {"Global"}
    assert gru["value"].max() < 2  # GBD's level here is under 1 point; WHO's is over 13


def test_who_validation_returns_the_reason_for_skipping(tools, who):
    reason = run_validation(tools, tools.make_table(tools.simulate_growth(1)), who)
    assert "who.json has no series that shares a location" in reason


@pytest.mark.parametrize(
    "other_labels",
    [
        {"metric": "Number"},
        {"cause": "Stroke"},
        {"cause": "Diabetes mellitus type 1"},
        {"risk": "Blindness and vision loss"},
        {"age": "70+ years"},
        {"sex": "Female"},
    ],
)
def test_only_total_diabetes_prevalence_is_a_reference_series(tools, who, other_labels):
    table = tools.make_table(
        {"Global": tools.simulate_growth(1, 32)["Place 0"]}, **PREVALENCE | other_labels
    )
    external = run_validation(tools, table, who, "models=[arima, drift]")
    assert set(external.scores["model"]) == {"drift"}
    assert external.left_out["model"].tolist() == ["arima"]
    assert external.levels["gbd"].isna().all()


def test_standardized_gbd_rate_selects_the_standardized_who_series(tools, who):
    values = {"Global": tools.simulate_growth(1, 32)["Place 0"]}
    table = tools.make_table(values, age="Age-standardized", **PREVALENCE)
    both = pd.concat([who, who.assign(age="18+ years, age-standardized")])
    external = run_validation(tools, table, both, "models=[arima]")
    assert external.scores["age"].tolist() == ["18+ years, age-standardized"]
    assert set(external.levels["gbd_age"].dropna()) == {"Age-standardized"}


def test_who_validation_uses_the_scored_fits_without_retraining(tools, who):
    settings = tools.load_settings("models=[gru, arima]", "seeds=2", paper=True)
    split, tuned, cases, _ = tools.compare_models(make_gbd_table(tools), settings)
    planned = []

    def record_jobs(name, jobs):
        planned.extend(jobs)
        return tools.run_serially(name, jobs)

    external = validate_on_who(cases, tuned, split, who, "who.json", record_jobs)
    assert len(planned) == 2 * 2
    assert all(job.fitted for job in planned)
    errors = external.predictions.eval("error = abs(value - actual)")
    by_seed = errors.groupby(["model", "seed"])["error"].mean().groupby("model")
    scores = external.scores.set_index("model").sort_index()
    np.testing.assert_allclose(scores["mae"], by_seed.mean())
    np.testing.assert_allclose(scores["mae_sd"], by_seed.std())


def test_ensemble_on_who_is_the_published_projection(tools, who):
    # The projection takes this zigzag for noise, which the bare network does not.
    zigzag = who["value"] * (1 + 0.1 * (-1) ** who["year"])
    who = who.assign(value=zigzag).query("location == 'Global' and sex == 'Both'")
    overrides = "models=[ensemble, pretrained]", "members=[pretrained]"
    external = run_validation(tools, make_gbd_table(tools), who, *overrides)
    values = external.predictions.pivot(index="year", columns="model", values="value")
    np.testing.assert_allclose(1000 * values["ensemble"], forecast(who, 8, until=2014)["value"])
    assert not np.allclose(values["ensemble"], values["pretrained"], rtol=1e-5)


@pytest.fixture(scope="module")
def ncdrisc(tools):
    """The layout of NCD-RisC's file: countries only, by sex, age-standardized."""
    growth = 1.02 ** np.arange(33)
    countries = sorted(parse_location("South Asia").countries)
    series = {name: 1000 * (index + 1) * growth for index, name in enumerate(countries)}
    men = tools.make_table(series, sex="Male", age=STANDARDIZED_ADULTS, **PREVALENCE)
    return pd.concat([men, men.assign(sex="Female", value=3 * men["value"])])


def test_both_sexes_and_groups_are_derived_from_countries_by_sex(tools, ncdrisc):
    series = dict(zip(["India", "South Asia"], tools.simulate_growth(2, 32).values(), strict=True))
    table = tools.make_table(series, **PREVALENCE)
    external = run_validation(tools, table, ncdrisc, "models=[arima]")
    assert external.scores[["location", "sex", "age"]].to_numpy().tolist() == [
        ["India", "Both", STANDARDIZED_ADULTS],
        ["South Asia", "Both", STANDARDIZED_ADULTS],
    ]
    assert set(external.levels["gbd_age"].dropna()) == {"All ages"}
    assert "weighted by adults" in " ".join(external.notes)

    countries = ncdrisc.query("year == 2020").groupby("location")["value"].mean()
    adults = []
    for name in countries.index:
        population = load_un_population().find_population(name, "Both")
        by_age = population.values[:, 2020 - population.first_year]
        adults.append(0.4 * by_age[3] + by_age[4:].sum())
    actual = external.predictions.query("year == 2020").set_index("location")["actual"]
    assert actual["India"] == pytest.approx(countries["India"] / 1000)
    assert actual["South Asia"] == pytest.approx(np.average(countries, weights=adults) / 1000)


def test_sexes_are_weighted_by_a_population_file(tools, ncdrisc):
    rows = [
        ("India", sex, "20+ years", year, value, "census")
        for sex, value in [("Male", 3e8 + 1), ("Female", 1e8)]
        for year in (1990, 2022)
    ]
    frame = pd.DataFrame(rows, columns=["location", "sex", "age", "year", "value", "source"])
    gbd, who = tools.make_panel({"India": np.ones(30)}), Panel.from_table(ncdrisc)
    selected = select_who_series(who, gbd, 2014, PopulationTable.from_frame(frame))
    men = ncdrisc.query("location == 'India' and sex == 'Male'")["value"]
    np.testing.assert_allclose(selected.panel.values[0], 1.5 * men)


def test_group_without_its_largest_country_is_not_derived(tools, ncdrisc):
    gbd = tools.make_panel({"South Asia": np.ones(30)})
    for missing_country, count in [("Bhutan", 1), ("India", 0)]:
        who = Panel.from_table(ncdrisc[ncdrisc["location"] != missing_country])
        assert len(select_who_series(who, gbd, 2014).panel) == count
