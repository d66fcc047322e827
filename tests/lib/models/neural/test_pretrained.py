"""The shipped network keeps its accuracy, and its weights keep to their inputs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from burdencast.lib.data.transforms import Scaler, compute_mase_scale
from burdencast.lib.errors import InputError
from burdencast.lib.models.interface import ModelSpec, fit
from burdencast.lib.models.neural import growth, network
from burdencast.lib.models.neural.features import SLOPE_FEATURES, SUMMARY_FEATURES
from burdencast.lib.models.neural.simulator import simulate_series
from burdencast.lib.study.scores import compute_interval_scores, compute_point_scores

# Scores over `damped`'s, as geometric means over simulated series: a regression check, not a
# claim of accuracy. Each limit is about 1% above what the shipped weights give.
LIMITS = {"mase": 0.669, "msis": 0.679}


@pytest.fixture(scope="module")
def panel(tools):
    series = simulate_series(groups=150, size=8, rng=np.random.default_rng(2024))
    panel = tools.make_panel(
        {f"{row:04}": np.exp(logs[:37]) for row, logs in enumerate(series.values)}
    )
    causes = map(str, series.groups)
    keys = tuple(key._replace(cause=cause) for key, cause in zip(panel.keys, causes, strict=True))
    return replace(panel, keys=keys)


def fit_model(model, panel):
    return fit(ModelSpec(model=model), panel, Scaler.fit(panel, "log"), seed=0)


def meets_score_limits(model, panel):
    origin = panel.last_year - 7
    history, actual = panel.until(origin), panel.get_values_after(origin, 7)

    def compute_scores(model):
        forecast, scale = model.predict(history, 7), compute_mase_scale(history)
        return compute_point_scores(actual, forecast.median, scale) | compute_interval_scores(
            actual, forecast, scale
        )

    model_scores, baseline_scores = (
        compute_scores(model),
        compute_scores(fit_model("damped", history)),
    )
    ratios = {
        name: np.exp(np.log(model_scores[name] / baseline_scores[name]).mean()) for name in LIMITS
    }
    return all(ratios[name] <= limit for name, limit in LIMITS.items())


def test_shipped_network_meets_the_score_limits(panel):
    assert meets_score_limits(fit_model("pretrained", panel), panel)


def test_untrained_weights_exceed_the_score_limits(panel):
    model = fit_model("pretrained", panel)
    untrained = network.build_network(model.spec, torch.Generator()).state_dict()
    state = {name: weights.numpy() for name, weights in untrained.items()}
    assert not meets_score_limits(replace(model, state=state), panel)


@pytest.mark.parametrize(
    ("field", "names", "pair"),
    [
        ("summary", SUMMARY_FEATURES, ("roughness", "spread")),
        ("slopes", SLOPE_FEATURES, ("last growth", "last turn")),
    ],
)
def test_swapped_features_exceed_the_score_limits(panel, monkeypatch, field, names, pair):
    first, second = map(names.index, pair)
    build = growth.build_growth_windows

    def build_swapped_windows(*arguments):
        windows = build(*arguments)
        columns = getattr(windows, field)
        columns[:, [first, second]] = columns[:, [second, first]]
        return windows

    monkeypatch.setattr(growth, "build_growth_windows", build_swapped_windows)
    assert not meets_score_limits(fit_model("pretrained", panel), panel)


def test_feature_name_mismatch_raises(panel):
    model = fit_model("pretrained", panel)
    first, second, *rest = model.inputs
    with pytest.raises(InputError, match=f"trained on the input '{second}'"):
        replace(model, inputs=(second, first, *rest)).predict(panel, 1)
