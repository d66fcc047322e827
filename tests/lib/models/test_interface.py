"""The interface that every model implements, under the default and the paper's protocol."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors.numpy import load

from burdencast.configs.study import GRID_SEARCHED_MODELS, NETWORKS
from burdencast.lib.data.transforms import Scaler
from burdencast.lib.errors import InputError
from burdencast.lib.forecasting import jobs
from burdencast.lib.forecasting.folds import Fold
from burdencast.lib.models import storage
from burdencast.lib.models.interface import MODELS, fit, list_candidate_specs


@pytest.fixture(scope="module", params=["default", "paper"])
def settings(request, tools):
    models = f"models=[ensemble, {', '.join(MODELS)}]"
    return tools.load_settings(
        models, "members=[fine_tuned, damped]", paper=request.param == "paper"
    )


@pytest.fixture(scope="module")
def table(tools):
    series = tools.simulate_growth(2)
    series["Place 1"][[5, 22]] = np.nan  # the second gap is the last training year
    return tools.make_table(series)


@pytest.fixture(scope="module")
def forecasts(tools, table, settings):
    quantiles = forecast_test_years(tools, table, settings)
    assert set(quantiles) == {"ensemble", *MODELS}
    assert all(np.isfinite(q).all() for q in quantiles.values())
    return quantiles


def forecast_test_years(tools, *arguments):
    return {
        model: future.quantiles for model, future in tools.compare_models(*arguments)[-1].items()
    }


def fit_first_candidate(panel, model, settings, seed=0):
    spec = list_candidate_specs(model, settings)[0]
    return fit(spec, panel, Scaler.fit(panel, settings.scaling), seed)


def test_results_do_not_depend_on_the_worker_count(tools, table, settings, forecasts):
    def run_in_threads(name, planned):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(jobs.run_job, pickle.loads(pickle.dumps(planned))))

    torch.manual_seed(123)
    state = torch.random.get_rng_state()
    np.testing.assert_equal(forecast_test_years(tools, table, settings, run_in_threads), forecasts)
    assert torch.equal(torch.random.get_rng_state(), state)


@pytest.mark.parametrize("model", [*GRID_SEARCHED_MODELS, "fine_tuned"])
def test_another_seed_gives_another_network(tools, settings, model):
    panel = tools.make_panel(tools.simulate_growth(1))
    first, second = (
        fit_first_candidate(panel, model, settings, seed).predict(panel, 3) for seed in (0, 1)
    )
    assert not np.array_equal(first.median, second.median)


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_reloads_to_the_same_forecast(tools, settings, model):
    panel = tools.make_panel(tools.simulate_growth(1))
    fitted = fit_first_candidate(panel, model, settings)
    content = storage.serialize_models([storage.StoredModel(fitted, {})], {})

    assert json.loads(load(content)["header"].tobytes())["models"][0]["spec"]["model"] == model
    ((reloaded, _),), _ = storage.deserialize_models(content)
    np.testing.assert_array_equal(
        reloaded.predict(panel, 20).quantiles, fitted.predict(panel, 20).quantiles
    )


@pytest.mark.parametrize("model", MODELS)
def test_forecast_is_scale_equivariant(tools, settings, model):
    (values,) = tools.simulate_growth(1).values()
    medians = []
    for unit in (1e-4, 1, 1e7):
        panel = tools.make_panel({"A": values * unit})
        medians.append(fit_first_candidate(panel, model, settings).predict(panel, 7).median / unit)
    np.testing.assert_allclose(medians[0], medians[1], rtol=1e-4)
    np.testing.assert_allclose(medians[2], medians[1], rtol=1e-4)


@pytest.mark.parametrize("model", [*NETWORKS, "arima"])
def test_short_series_uses_the_fallback_model_with_a_note(tools, settings, model):
    panel = tools.make_panel({"A": [10.0, 11, 12.5, 13, 14.5]})
    fitted = fit_first_candidate(panel, model, settings)
    assert fitted.note == "fell back to damped: fewer than 8 years"
    expected = fit_first_candidate(panel, "damped", settings).predict(panel, 3)
    np.testing.assert_array_equal(fitted.predict(panel, 3).quantiles, expected.quantiles)


def test_cache_key_depends_on_data_settings_and_seed(tools):
    settings, series = tools.load_settings(), tools.simulate_growth(2)

    def compute_key(series=series, model="gru", seed=0):
        fold = Fold.from_training(tools.make_panel(series), "log", 3)
        return jobs.compute_cache_key(
            jobs.plan_jobs(list_candidate_specs(model, settings), fold, seed)
        )

    swapped = series | {"Place 0": series["Place 0"][::-1]}
    assert compute_key() == compute_key(dict(reversed(series.items())))
    assert (
        len({compute_key(), compute_key(swapped), compute_key(model="lstm"), compute_key(seed=1)})
        == 4
    )


def test_truncated_file_or_newer_format_raises(monkeypatch):
    with pytest.raises(InputError, match="truncated or is not a burdencast model"):
        storage.deserialize_models(storage.serialize_models([], {})[:-5])
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT_VERSION", 99)
        newer = storage.serialize_models([], {})
    with pytest.raises(InputError, match="Upgrade burdencast"):
        storage.deserialize_models(newer)
