"""Imputing, scaling, scores and calibration, against independent references."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler

from burdencast.lib.data.transforms import (
    Scaler,
    compute_mase_scale,
    impute_panel,
    interpolate_rows,
)
from burdencast.lib.forecasting.calibration import calibrate_intervals, fit_calibration_factors
from burdencast.lib.models.forecast import QUANTILES, Forecast
from burdencast.lib.study.scores import compute_interval_scores, compute_point_scores

NAN = np.nan


@given(st.lists(st.one_of(st.just(NAN), st.floats(-100, 100)), min_size=1, max_size=12))
def test_interpolation_is_pandas_inside_the_ends(values):
    expected = pd.Series(values).interpolate(limit_area="inside")
    np.testing.assert_allclose(interpolate_rows(np.array([values]))[0], expected, atol=1e-9)


def test_gaps_are_filled_in_logs_and_ends_are_never_invented(tools):
    panel = impute_panel(
        tools.make_panel({"A": [NAN, 10, NAN, 40, NAN], "B": [1.0] * 5}), "interpolate"
    )
    np.testing.assert_allclose(panel.values[0], [NAN, 10, 20, 40, NAN])
    assert panel.observed[0].tolist() == [False, True, False, True, False]


def test_the_papers_imputer_and_scaler_are_scikit_learns(tools):
    panel = tools.make_panel({"A": [3, NAN, 8, 1, NAN], "B": [5.0] * 5})
    filled = impute_panel(panel, "mean")
    np.testing.assert_allclose(filled.values.T, SimpleImputer().fit_transform(panel.values.T))
    later = np.array([[20.0, -3], [5, 6]])
    expected = MinMaxScaler().fit(filled.values.T).transform(later.T).T
    np.testing.assert_allclose(Scaler.fit(filled, "minmax").apply(later), expected)


@pytest.mark.parametrize("scaling", ["log", "minmax"])
def test_scaling_inverts_even_with_zeros(tools, scaling):
    panel = tools.make_panel({"A": [0.0, 2, 5], "B": [0.0, 0, 0], "C": [1e9, 2e9, 3e9]})
    scaler = Scaler.fit(panel, scaling)
    np.testing.assert_allclose(scaler.invert(scaler.apply(panel.values)), panel.values, atol=1e-12)


def test_point_scores_are_scikit_learns():
    actual, value = np.array([[10, 20, NAN, 40]]), np.array([[12.0, 17, 99, 41]])
    pair = [10, 20, 40], [12, 17, 41]
    assert {
        name: s.item() for name, s in compute_point_scores(actual, value, np.array([4])).items()
    } == {
        "mae": pytest.approx(metrics.mean_absolute_error(*pair)),
        "rmse": pytest.approx(metrics.root_mean_squared_error(*pair)),
        "mape": pytest.approx(100 * metrics.mean_absolute_percentage_error(*pair)),
        "mase": pytest.approx(0.5),
    }


def test_undefined_scores_are_empty(tools):
    scale = compute_mase_scale(tools.make_panel({"A": [1.0, 3, 2], "B": [5, NAN, 5]}))
    np.testing.assert_equal(scale, [1.5, NAN])
    scores = compute_point_scores(np.array([[0.0, 1], [5, 6]]), np.ones((2, 2)), scale)
    assert np.isnan(scores["mape"]).tolist() == [True, False]
    assert np.isnan(scores["mase"]).tolist() == [False, True]


def test_interval_scores_by_hand():
    quantiles = Forecast.from_quantiles(np.broadcast_to([0.0, 2, 5, 8, 10], (1, 4, 5)))
    scores = compute_interval_scores(np.array([[5, 9, 12, NAN]]), quantiles, np.array([2.0]))
    assert scores["coverage_80"] == pytest.approx(1 / 3)
    assert scores["coverage_95"] == pytest.approx(2 / 3)
    assert scores["msis"] == pytest.approx((10 + 10 + 10 + 40 * 2) / 3 / 2)


@pytest.mark.parametrize("truth", [1.0, 5.0])
def test_calibration_restores_coverage_at_each_lead(tools, truth):
    rng, lead = np.random.default_rng(0), np.arange(1, 6)
    claimed = np.broadcast_to(1000 + np.sqrt(lead)[:, None] * norm.ppf(QUANTILES), (4, 2000, 5, 5))
    past, future = 1000 + truth * np.sqrt(lead) ** (1 + (truth > 1)) * rng.standard_normal(
        (2, 4, 2000, 5)
    )
    history = tools.make_panel({"A": np.ones(10)}).take([0] * 2000)
    claimed = Forecast.from_quantiles(claimed)
    quantiles = calibrate_intervals(
        claimed[0], fit_calibration_factors(claimed, past), history
    ).quantiles
    for (low, high), nominal in (((1, 3), 0.8), ((0, 4), 0.95)):
        inside = (quantiles[low] <= future) & (future <= quantiles[high])
        np.testing.assert_allclose(inside.mean(axis=(0, 1)), nominal, atol=0.03)


def test_a_stretched_lower_bound_stays_above_zero(tools):
    wide = Forecast.from_quantiles(np.array([[[25.0, 50, 100, 200, 400]]]))
    stretched = calibrate_intervals(
        wide, np.array([[2.0, 2.0]]), tools.make_panel({"A": np.ones(10)})
    )
    np.testing.assert_allclose(stretched[0, 0].quantiles, [6.25, 25, 100, 300, 700])
