"""The default ensemble of a study learns from the data; that of `forecast` does not."""

import numpy as np
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.api import fit_model
from burdencast.lib.data.panel import Panel
from burdencast.lib.errors import InputError
from burdencast.lib.forecaster import Forecaster
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.study.projections import project_all_years


@pytest.fixture(scope="module")
def publish_ensemble(tools):
    """Return the published forecaster of a small study of `table`, and the stages that fitted."""
    settings = tools.load_settings("models=[ensemble, fine_tuned, gru]")

    def run_study(table):
        stages = []

        def run_jobs(stage, jobs):
            stages.extend((stage, job.spec.model) for job in jobs)
            return tools.run_serially(stage, jobs)

        split, tuned, _, _ = tools.compare_models(table, settings, run_jobs)
        request = ForecastRequest.from_table(table)
        return project_all_years(tuned, split, request, run_jobs)[0], stages

    return run_study


@pytest.fixture(scope="module")
def table(tools):
    return tools.make_table(tools.simulate_growth())


@pytest.fixture(scope="module")
def published(publish_ensemble, table):
    return publish_ensemble(table)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"pretrained", "fine_tuned", "transformer_vae", "lstm", "gru"}),
        (["models=[ensemble, gru, drift]"], {"pretrained", "gru"}),
        (["training.pooled=false"], {"pretrained", "fine_tuned"}),
        (["members=[damped, lstm]"], {"damped", "lstm"}),
    ],
)
def test_study_members_default_to_the_listed_networks(overrides, expected):
    assert set(load_settings(overrides=overrides).study_members) == expected


def test_per_series_network_cannot_be_a_member():
    with pytest.raises(InputError, match=r"gru needs training\.pooled=true"):
        load_settings(overrides=["members=[gru]", "training.pooled=false"])


def test_forecast_uses_only_the_pretrained_network_unless_members_are_given(tools, table):
    for overrides, expected in [([], ["pretrained"]), (["members=[gru, naive]"], ["gru", "naive"])]:
        forecaster = fit_model("ensemble", Panel.from_table(table), tools.load_settings(*overrides))
        assert [member.spec.model for member in forecaster.members] == expected


def test_ensemble_adds_one_fit_per_member_to_the_study(published):
    stages = [stage for stage, model in published[1] if model == "gru"]
    assert stages == ["grid search", "fit", "forecast"]


def test_test_years_train_the_published_members_but_do_not_weight_them(
    publish_ensemble, published, table
):
    forecaster = published[0]
    revised = table.assign(value=table["value"] * 1.03 ** (table["year"] - 2012).clip(0))
    other, _ = publish_ensemble(revised)
    np.testing.assert_array_equal(other.weights, forecaster.weights)
    assert not np.allclose(other.forecast(table)["value"], forecaster.forecast(table)["value"])


def test_reloaded_ensemble_is_the_weighted_median_with_the_pretrained_spread(
    published, table, tmp_path
):
    published[0].save(tmp_path / "model")
    forecaster, history = Forecaster.load(tmp_path / "model"), Panel.from_table(table)
    members = [member.predict(history, 5) for member in forecaster.members]
    ensemble = forecaster._predict_members(history, 5)
    expected = np.average([member.median for member in members], 0, forecaster.weights)
    np.testing.assert_allclose(ensemble.median, expected)
    assert not np.allclose(expected, members[0].median)
    np.testing.assert_allclose(
        ensemble.upper_95 / ensemble.median, members[0].upper_95 / members[0].median
    )
