"""A study scores the projection that it publishes, on a sample of a large table."""

import numpy as np
import pytest

from burdencast.lib import forecast, read
from burdencast.lib.data.demo import write_release
from burdencast.lib.data.panel import Panel
from burdencast.lib.data.table import KEYS
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.study.perturbation import perturb_panel
from burdencast.lib.study.projections import project_all_years
from burdencast.lib.study.split import split_by_year


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return read(write_release(tmp_path_factory.mktemp("release"), locations=2, ages=True)[0])


@pytest.fixture(scope="module")
def settings(tools):
    return tools.load_settings("sample=40")


def test_the_sample_is_seeded_stated_and_has_the_broadest_totals(tools, table, settings):
    split = split_by_year(table, settings)
    assert "40 of the 666 series" in split.sample
    assert split.panel.keys == split_by_year(table.assign(value=1.0), settings).panel.keys
    assert (
        split.panel.keys
        != split_by_year(table, tools.load_settings("sample=40", "seed=1")).panel.keys
    )
    broad = split.panel.to_key_table().query(
        "sex == 'Both' and age in ['All ages', 'Age-standardized']"
    )
    assert len(broad) >= 10
    assert split_by_year(table, tools.load_settings("sample=666")).sample == ""


def test_scored_projections_equal_forecasts_from_the_training_years(tools, table):
    settings = tools.load_settings("sample=40", "models=[ensemble]")
    split, _, _, forecasts = tools.compare_models(table, settings)
    assert list(forecasts) == ["ensemble", "lee_carter", "constant_rates"]
    for model, scored in forecasts.items():
        expected = forecast(table, 7, settings, model=model, until=split.origin)
        expected = split.panel.to_key_table().merge(expected, on=KEYS)
        np.testing.assert_allclose(scored.median.ravel(), expected["value"])
        np.testing.assert_allclose(scored.upper_95.ravel(), expected["trend_upper_95"])


def test_ensemble_is_the_published_projection_in_every_table(tools, table):
    table = table.query("measure == 'Deaths' and sex == 'Both'")
    settings = tools.load_settings("sample=10", "models=[ensemble]", "missing=0.2")
    study = tools.run_study(table, settings)
    removed = table.merge(study.imputed[[*KEYS, "year"]])
    assert len(removed) == 10 * 5

    # The series outside the sample lose years too, so the whole table is perturbed here.
    panel = perturb_panel(Panel.from_table(table), study.origin, settings.removal, settings.seed)
    kept = panel.to_long_table(panel.years, value=panel.values).dropna()
    expected = forecast(table.merge(kept), 7, settings, until=study.origin)
    scored = study.predictions.query("model == 'ensemble'").merge(expected, on=[*KEYS, "year"])
    assert len(scored) == 10 * 7
    np.testing.assert_allclose(scored["value_x"], scored["value_y"])

    means = study.scores.query("model == 'ensemble'")[["complete_mase", "mase"]].mean()
    assert study.robustness["condition"].tolist() == ["clean", "missing"]
    np.testing.assert_allclose(study.robustness["mase"], means)


def test_published_projection_covers_every_series_as_forecast_does(tools, table):
    settings = tools.load_settings("sample=40", "models=[ensemble]")
    split, tuned, _, _ = tools.compare_models(table, settings)
    request = ForecastRequest.from_table(table, to=2050)
    forecaster, projection = project_all_years(tuned, split, request, tools.run_serially)
    expected = forecast(table, None, settings, to=2050)
    assert projection.to_table().equals(expected)
    assert forecaster.forecast(table, to=2050).equals(expected)


def test_table_without_ages_has_no_baseline_projections(tools):
    table, settings = (
        tools.make_table(tools.simulate_growth(2)),
        tools.load_settings("models=[ensemble]"),
    )
    assert list(tools.compare_models(table, settings)[-1]) == ["ensemble"]


def test_backtest_of_a_request_does_not_repeat_its_warnings(tools, caplog):
    table = tools.make_table({"Peru": np.arange(100.0, 130), "Atlantis": np.arange(50.0, 80)})
    request = ForecastRequest.from_table(table, add="World Bank income groups")
    assert caplog.messages
    caplog.clear()
    assert request.with_options(until=2010).notes == request.notes
    assert not caplog.messages
