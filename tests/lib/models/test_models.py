"""Each model against an independent reference."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pretrain import pretrain_network
from sklearn.metrics import mean_pinball_loss
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.stattools import adfuller

from burdencast.configs.study import NETWORKS, Candidate, load_settings
from burdencast.lib.data.transforms import Scaler, impute_panel
from burdencast.lib.models import arima
from burdencast.lib.models.forecast import QUANTILES
from burdencast.lib.models.interface import LOSS_TERMS, ModelSpec, fit, list_candidate_specs
from burdencast.lib.models.neural import architectures, network, training
from burdencast.lib.models.neural.features import build_growth_windows
from burdencast.lib.models.neural.levels import LevelRepresentation
from burdencast.lib.models.neural.simulator import simulate_series, simulate_windows
from burdencast.lib.models.neural.windows import ScaledSeries, TrainingSet


def fit_spec(spec, panel):
    return fit(spec, panel, Scaler.fit(panel, spec.scaling), 0)


def predict_median(spec, panel, horizon):
    return fit_spec(spec, panel).predict(panel, horizon).median[0]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("naive", [200, 200]),
        ("drift", [200 + 100 / 3, 200 + 200 / 3]),
        ("last_growth", [250, 312.5]),
    ],
)
def test_baselines_match_their_formulas(tools, model, expected):
    panel = tools.make_panel({"A": [100.0, 120, 160, 200]})
    np.testing.assert_allclose(predict_median(ModelSpec(model=model), panel, 2), expected)


def test_the_damped_trend_shrinks_steady_growth(tools):
    panel = tools.make_panel({"A": 100 * np.exp(0.1 * np.arange(6))})
    growth = np.diff(
        np.log([panel.values[0, -1], *predict_median(ModelSpec(model="damped"), panel, 3)])
    )
    np.testing.assert_allclose(growth, [0.095, 0.09025, 0.0857375])


def test_missing_final_years_increase_the_lead(tools):
    panel = tools.make_panel({"A": [10.0, 20, 30], "B": [1.0, 1, 1, 1, 1]})
    np.testing.assert_allclose(predict_median(ModelSpec(model="drift"), panel, 2), [60, 70])


def test_arima_keeps_the_drift_of_a_line(tools):
    values = 100 + 5 * np.arange(32) + np.random.default_rng(0).normal(0, 0.3, 32)
    spec = ModelSpec(model="arima", scaling="minmax", pooled=False)
    np.testing.assert_allclose(
        np.diff(predict_median(spec, tools.make_panel({"A": values}), 10)), 5, atol=0.5
    )


def test_arima_agrees_with_statsmodels_on_the_raw_series(tools):
    (values,) = tools.simulate_growth(1, seed=3).values()
    panel = tools.make_panel({"A": values})
    model = fit_spec(
        ModelSpec(model="arima", scaling="minmax", pooled=False, order=(1, 1, 0)), panel
    )
    with warnings.catch_warnings(action="ignore"):
        reference = ARIMA(values, order=(1, 1, 0), trend="t").fit().get_forecast(5)
    forecast = model.predict(panel, 5)[0]
    np.testing.assert_allclose(forecast.median, reference.predicted_mean, rtol=2e-3)
    np.testing.assert_allclose(
        [forecast.lower_95, forecast.upper_95], reference.conf_int(0.05).T, rtol=5e-3
    )


@pytest.mark.parametrize("d", [0, 1, 2])
def test_adf_test_selects_the_integration_order(d):
    series = np.random.default_rng(1).standard_normal(200)
    for _ in range(d):
        series = series.cumsum()
    assert arima.select_difference_order(series)[0] == d


def test_arima_records_statsmodels_adf_tests_and_the_aic_of_each_candidate(tools):
    (values,) = tools.simulate_growth(1).values()
    spec = ModelSpec(model="arima", scaling="minmax", pooled=False)
    model = fit_spec(spec, tools.make_panel({"A": values}))
    tests, aics = model.state["adf_tests"], model.state["aics"]
    assert tests[:, 0].tolist() == list(range(model.spec.order[1] + 1))
    for d, statistic, p_value in tests:
        expected = adfuller(np.diff(values, int(d)), maxlag=2, result_object=True)
        assert (statistic, p_value) == pytest.approx((expected.statistic, expected.pvalue))
    assert tuple(aics[aics[:, 3].argmin(), :3]) == model.spec.order


@pytest.mark.filterwarnings("error")
def test_arima_emits_no_warning_from_concurrent_threads(tools):
    panel = tools.make_panel(tools.simulate_growth(4, years=10))
    spec = ModelSpec(model="arima", pooled=False)
    with ThreadPoolExecutor(4) as pool:
        medians = list(pool.map(lambda row: predict_median(spec, panel.take([row]), 3), range(4)))
    assert np.isfinite(medians).all()


def test_arima_records_its_fallbacks(tools, monkeypatch):
    spec = ModelSpec(model="arima", pooled=False)
    constant = tools.make_panel({"A": np.full(20, 7.0)})
    assert fit_spec(spec, constant).note == "fell back to damped: its yearly change never varies"

    estimates = arima._estimate_orders
    monkeypatch.setattr(
        arima, "_estimate_orders", lambda s, o: estimates(s, o) * (o == [(0, 1, 0)])
    )
    fixed_order = spec.model_copy(update={"order": (2, 1, 2)})
    note = fit_spec(fixed_order, tools.make_panel(tools.simulate_growth(1))).note
    assert note == "ARIMA(0, 1, 0), because no candidate converged"


@pytest.mark.parametrize("model", NETWORKS)
def test_networks_on_growth_extrapolate_beyond_the_training_maximum(tools, model):
    line = np.linspace(100, 260, 33)
    spec = list_candidate_specs(model, tools.load_settings())[0]
    np.testing.assert_allclose(
        predict_median(spec, tools.make_panel({"A": line[:-5]}), 5), line[-5:], rtol=0.04
    )


@pytest.mark.parametrize("model", ["transformer_vae", "lstm", "gru"])
def test_networks_on_levels_learn_a_cycle(tools, model):
    cycle = 100 + 20 * np.sin(np.arange(44) * np.pi / 3)
    shape = load_settings("paper", ["training.epochs=150", "training.validation_years=0"]).training
    candidate = Candidate(width=16, learning_rate=0.01, batch_size=64)
    spec = ModelSpec(
        model=model, scaling="minmax", pooled=False, candidate=candidate, training=shape
    )
    np.testing.assert_allclose(
        predict_median(spec, tools.make_panel({"A": cycle[:-4]}), 4), cycle[-4:], atol=6
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_papers_final_settings_are_candidates(preset):
    def is_searched(model, **expected):
        points = [
            spec.candidate.model_dump()
            for spec in list_candidate_specs(model, load_settings(preset))
        ]
        return len(points) > 1 and any(expected.items() <= point.items() for point in points)

    assert is_searched("transformer_vae", layers=4, heads=8, dropout=0.1, learning_rate=0.001)
    for model in ("lstm", "gru"):
        assert is_searched(
            model, layers=2, width=128, dropout=0.2, learning_rate=5e-4, batch_size=32
        )


@pytest.mark.parametrize("is_centered", [False, True])
def test_vae_ignores_masked_values_and_matches_torch_kl_divergence(is_centered):
    vae = architectures.TransformerVAE(4, Candidate(), torch.Generator(), is_centered).eval()
    history, observed_mask = torch.tensor([[1.0, 2, 3, 4]]), torch.tensor([[1.0, 0, 1, 1]])
    reconstruction, kl = vae.reconstruct_window(history, observed_mask)
    assert torch.equal(
        reconstruction, vae.reconstruct_window(history + 50 * (1 - observed_mask), observed_mask)[0]
    )

    centered = history - is_centered * (1 + 3 + 4) / 3
    mean, log_variance = vae.encode(torch.cat([centered * observed_mask, observed_mask], 1)).chunk(
        2, 1
    )
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(
        normal(mean, (log_variance / 2).exp()), normal(0, 1)
    )
    torch.testing.assert_close(kl, expected.sum())


def test_the_vae_fills_gaps_between_their_neighbours(tools):
    (values,) = tools.simulate_growth(1).values()
    gapped = np.where(np.isin(np.arange(30), [9, 10, 20]), np.nan, values)
    panel = impute_panel(tools.make_panel({"A": gapped}), "interpolate")
    model = fit_spec(list_candidate_specs("transformer_vae", tools.load_settings())[0], panel)
    (filled,) = network.reconstruct_gaps(model, panel)
    np.testing.assert_array_equal(filled[panel.observed[0]], values[panel.observed[0]])
    np.testing.assert_allclose(filled, values, rtol=0.03)
    assert not np.allclose(filled, panel.values[0], rtol=1e-6)


def test_the_growth_loss_is_the_pinball_loss():
    head = architectures.GrowthHead(4, with_summary=False)
    head.loss_weights = torch.ones_like(head.loss_weights)
    windows = simulate_windows(200, np.random.default_rng(0))
    windows = windows._replace(target=windows.target.nan_to_num(), weight=windows.weight * 0 + 1)
    forecast = head(
        torch.randn(len(windows.history), 4, generator=torch.Generator()), windows
    ).detach()
    expected = sum(
        mean_pinball_loss(windows.target, forecast[..., i], alpha=q)
        for i, q in enumerate(QUANTILES)
    )
    assert head.compute_loss(forecast, windows).item() == pytest.approx(expected, rel=1e-4)
    assert (forecast.diff(dim=-1) >= 0).all()


def build_small_network(tools):
    panel = tools.make_panel(tools.simulate_growth(1))
    representation = LevelRepresentation(8)
    training_set = representation.build_training_set(
        representation.scale_series(panel, Scaler.fit(panel, "minmax")), None
    )
    spec = list_candidate_specs("gru", tools.load_settings(paper=True))[0]
    return network.build_network(spec, torch.Generator()), training_set


@pytest.mark.parametrize("min_epochs", [1, 10])
def test_early_stopping_restores_the_best_epoch(tools, min_epochs):
    net, training_set = build_small_network(tools)
    adversarial = training_set.windows._replace(target=training_set.windows.target * 0 - 5)
    schedule = training.Schedule(
        100, None, 100, 0.01, anneal=False, patience=3, min_epochs=min_epochs
    )
    losses, epoch_count = training.train_network(
        net, TrainingSet(training_set.windows), schedule, torch.Generator(), adversarial
    )
    eligible = losses[min_epochs - 1 :, 1]
    assert len(losses) - 3 == epoch_count == eligible.argmin() + min_epochs < 97
    assert net.compute_loss(adversarial, 0)[1][0].item() == pytest.approx(eligible.min())


@pytest.mark.parametrize("epochs", [1, 6, 20])
def test_kl_annealing_completes_before_early_stopping(tools, epochs):
    settings = tools.load_settings(f"training={{epochs: {epochs}, patience: 1}}", paper=True)
    spec = list_candidate_specs("transformer_vae", settings)[0]
    # The validation years jump, so that their loss rises as the network learns the others.
    panel = tools.make_panel({"A": [*np.linspace(10, 20, 17), 0, 0, 0]})
    trial = fit_spec(spec, panel)
    assert trial.spec.training.epochs > min(settings.training.kl_epochs, epochs - 1)
    for model in (trial, fit_spec(trial.spec, panel)):
        kl_weights = model.losses[: model.spec.training.epochs, LOSS_TERMS.index("kl_weight")]
        assert kl_weights[-1] == settings.training.kl_weight
        assert (np.diff(kl_weights) >= 0).all()


def test_papers_transformer_vae_converges_in_its_100_epochs(tools):
    settings = load_settings("paper", ["training.validation_years=0"])
    panel = tools.make_panel({"A": 100 * 1.03 ** np.arange(25)})
    losses = fit_spec(list_candidate_specs("transformer_vae", settings)[0], panel).losses
    loss_of_predicting_the_mean = Scaler.fit(panel, "minmax").apply(panel.values).var()
    assert losses[-10:, 0].mean() < 0.1 * loss_of_predicting_the_mean


def test_window_features_do_not_leak_later_years_through_peers():
    series = simulate_series(30, 6, np.random.default_rng(0))
    rows = np.flatnonzero(series.observed[:, 20])
    ends = np.full(len(rows), 20)
    later = (np.arange(series.values.shape[1]) > 20) | ~series.observed[:, [20]] & ~series.observed
    changed = ScaledSeries(series.values + later, series.observed, series.groups)
    before, after = (
        build_growth_windows(series, rows, ends),
        build_growth_windows(changed, rows, ends),
    )
    for name in before._fields:
        assert torch.equal(getattr(before, name), getattr(after, name)) == (name != "target"), name


def test_pretraining_writes_weights_that_the_model_loads(tools, tmp_path, monkeypatch):
    losses = pretrain_network(tmp_path / "weights", window_count=5000, epochs=3)
    assert losses[-1] < losses[0]
    monkeypatch.setattr(network, "PRETRAINED_WEIGHTS_PATH", tmp_path / "weights")
    spec = list_candidate_specs("pretrained", tools.load_settings())[0]
    assert np.isfinite(predict_median(spec, tools.make_panel(tools.simulate_growth(1)), 3)).all()
