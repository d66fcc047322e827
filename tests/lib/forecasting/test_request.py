"""The request applies `until` first and `where` last, for every entry point."""

import numpy as np
import pandas as pd
import pytest
from mortality import simulate_deaths

from burdencast.configs.study import load_settings
from burdencast.lib import forecast
from burdencast.lib.api import fit_model, project_request
from burdencast.lib.data.panel import Panel
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.forecasting.request import ForecastRequest, load_request

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def unfiltered():
    return forecast(simulate_deaths(), to=2040)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("age=All ages", "age == 'All ages'"),
        (["location=Peru", "metric=Number"], "location == 'Peru' and metric == 'Number'"),
        (["sex=Male", "age=30-34 years"], "sex == 'Male' and age == '30-34 years'"),
    ],
)
def test_where_filters_the_output_and_changes_no_value(unfiltered, where, query):
    expected = unfiltered.query(query).reset_index(drop=True)
    pd.testing.assert_frame_equal(forecast(simulate_deaths(), to=2040, where=where), expected)


def test_where_filters_the_draws_and_changes_none():
    draws = forecast(simulate_deaths(), 2, draws=5).query("age == 'All ages'")
    selected = forecast(simulate_deaths(), 2, draws=5, where="age=All ages")
    np.testing.assert_array_equal(selected["value"], draws["value"])


def test_only_selected_series_are_reported_as_skipped(tools):
    table = tools.make_table(tools.simulate_growth(1) | {"Short": np.ones(3)})
    assert ForecastRequest.from_table(table).skipped["location"].tolist() == ["Short"]
    assert ForecastRequest.from_table(table, where="location=Place 0").skipped.empty
    with pytest.raises(InputError, match=r"No series can be forecast(.|\n)*Short"):
        ForecastRequest.from_table(table, where="location=Short")


def test_years_after_until_affect_no_total():
    parts = simulate_deaths().query("sex == 'Male' and age not in ['All ages', 'Age-standardized']")
    is_later = parts["year"] > 2015
    changed = parts.assign(value=parts["value"].mask(is_later, 3 * parts["value"]))
    later_age = parts[is_later & (parts["age"] == "70+ years")].assign(age="80+ years")
    later_location = parts[is_later & (parts["location"] == "Peru")].assign(location="Colombia")
    changed = pd.concat([changed, later_age, later_location])
    options = {"until": 2015, "horizon": 3, "add": ["All ages", "GBD regions"]}
    expected = forecast(parts[~is_later], **options)
    assert "All ages" in set(expected["age"])
    pd.testing.assert_frame_equal(forecast(changed, **options), expected)


def test_derived_requests_keep_the_other_options(tmp_path):
    path, population_path = tmp_path / "deaths.csv", tmp_path / "population.csv"
    table = simulate_deaths().query("location == 'Peru' and sex == 'Both' and age == 'All ages'")
    table.to_csv(path, index=False)
    last = table[table["year"] == 2021].set_index("metric")["value"]
    years = np.arange(2021, 2031)
    population = 1e5 * last["Number"] / last["Rate"] * 1.04 ** (years - 2021)
    frame = pd.DataFrame({"location": "Peru", "age": "All ages", "year": years})
    frame.assign(value=population).to_csv(population_path, index=False)

    request = load_request([path], to=2030, population=population_path, interval_type="trend")
    rerun = project_request(request.with_options(exclude_years=(2020, 2021))).to_table()
    values = rerun[rerun["year"] == 2030].set_index("metric")["value"]
    assert rerun.attrs["interval_type"] == "trend"
    assert 1e5 * values["Number"] / values["Rate"] == pytest.approx(population[-1], rel=0.06)

    backtest = request.with_options(until=2015, horizon=2)
    assert (backtest.history.last_year, backtest.horizon) == (2015, 2)
    assert backtest.is_backtest and not request.is_backtest


@pytest.mark.parametrize("model", ["ensemble", "lee_carter", "drift", "arima"])
def test_predict_matches_forecast_for_every_kind_of_model(model):
    table = simulate_deaths().query("location == 'Peru' and age == 'All ages' and sex != 'Both'")
    history = Panel.from_table(table[table["metric"] == "Rate"].head(22))
    settings = load_settings(overrides=["backtest_years=1"])
    predicted = fit_model(model, history, settings).predict(history, 3)
    rows = table.merge(history.to_key_table(), on=KEYS)
    expected = forecast(rows, 3, settings, model=model, until=2021)
    np.testing.assert_allclose(predicted.median.ravel(), expected["value"])
    np.testing.assert_allclose(predicted.upper_95.ravel(), expected["trend_upper_95"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"until": 1999}, r"until must be an integer >= 2000 .* got 1999"),
        ({"to": 2021}, r"to must be a year from 2022 to 2081 .* got 2021"),
        ({"to": 2030, "horizon": 3}, "not both"),
        ({"exclude_years": "2020"}, "exclude_years must be .* got '2020'"),
        ({"interval_type": "wide"}, "one of revised, release, trend, got 'wide'"),
        ({"model": "oracle"}, "model must be one of ensemble, .* got 'oracle'"),
        ({"draws": 0}, "draws must be an integer, got 0. Ask for 1 to"),
    ],
)
def test_invalid_option_is_named_with_the_accepted_values(options, message):
    with pytest.raises(InputError, match=message):
        forecast(simulate_deaths().head(22), **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("location", "is_noted"), [("Place 0", True), ("Place 1", False)])
def test_shock_notes_name_only_the_selected_locations(tools, location, is_noted):
    series = tools.simulate_growth(2, years=32)
    series["Place 0"][-2:] *= 1.5
    result = forecast(tools.make_table(series), 2, where=f"location={location}")
    assert any("deviated sharply" in note for note in result.attrs["notes"]) == is_noted
