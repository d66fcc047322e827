"""The split, the grid search and the ensemble's weights."""

from dataclasses import replace

import numpy as np
import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.forecasting import tuning
from burdencast.lib.forecasting.folds import build_folds, impute_histories
from burdencast.lib.study.split import split_by_year


def test_split_skips_series_that_cannot_be_scored(tools):
    series = tools.simulate_growth(1) | {"untested": np.ones(23), "new": [np.nan] * 21 + [1.0] * 9}
    split = split_by_year(tools.make_table(series), tools.load_settings())
    assert (split.origin, split.horizon, len(split.panel)) == (2012, 7, 1)
    assert split.skipped["reason"].str[:12].tolist() == ["too short: 2", "has no value"]
    assert (
        split_by_year(tools.make_table(series), tools.load_settings("train_until=2014")).horizon
        == 5
    )
    with pytest.raises(InputError, match="covers 1990-2019, so training up to 2019"):
        split_by_year(tools.make_table(series), tools.load_settings("train_until=2019"))


def test_a_backtest_history_is_imputed_without_its_future(tools):
    values = np.arange(1.0, 21)
    values[15] = np.nan
    first, second, *_ = impute_histories(tools.make_panel({"A": values}), tools.load_settings())
    assert np.isnan(first.values[0, 15])
    assert second.values[0, 15] == pytest.approx(np.sqrt(15 * 17))


def tune_on_fixed_forecasts(tools, settings, offsets):
    """Tune on trial forecasts that equal the actual values plus `offsets` [candidate, series]."""
    panel = tools.make_panel({name: np.arange(100.0, 130) for name in "ABC"})
    folds = build_folds(impute_histories(panel, settings), settings.scaling, 1)
    results = tools.run_serially("", tuning.plan_trial_jobs("transformer_vae", folds, settings))
    truth = np.array([[h.values[0, -1] + np.arange(1, 5)] for h in folds.backtest.histories])
    shape = 4, -1, 4, 5
    values = truth + np.array(offsets)[:, None, :, None]
    values = values[..., None] + np.array([-2, -1, 0, 1, 2])
    if not settings.training.pooled:
        values = values.swapaxes(1, 2).reshape(len(results), *shape)
    fixed_results = [
        replace(result, values=np.moveaxis(v, -1, 0))
        for result, v in zip(results, values, strict=True)
    ]
    return tuning.tune_model("transformer_vae", fixed_results, folds, settings), folds, truth


def test_grid_search_selects_by_validation_error_and_calibrates_on_held_out_selections(tools):
    tuned, _, truth = tune_on_fixed_forecasts(tools, tools.load_settings(), [[9, 1, 1], [0, 3, 3]])
    assert [spec.candidate.latent for spec in tuned.specs] == [4]
    assert tuned.specs[0].training.validation_years == 0
    # Series A alone made the second candidate win, so its errors come from the first.
    np.testing.assert_allclose((tuned.held_out.median - truth)[0, :, 0], [9, 3, 3])


@pytest.mark.parametrize("paper", [False, True])
def test_diverged_candidate_cannot_win_with_its_fallback_score(tools, paper):
    grid = "grids.gru=[{width: [8], learning_rate: [1.0e+30, 1.0e-9]}]"
    settings = tools.load_settings("models=[gru]", grid, paper=paper)
    _, tuned_models, *_ = tools.compare_models(tools.make_table(tools.simulate_growth(2)), settings)
    diverged, _ = tuned_models.tuned["gru"].trials
    assert all("diverged" in result.fitted.note for result in diverged.results)
    assert {spec.candidate.learning_rate for spec in tuned_models.tuned["gru"].specs} == {1e-9}


def test_per_series_networks_select_their_candidates_independently(tools):
    tuned, *_ = tune_on_fixed_forecasts(
        tools, tools.load_settings(paper=True), [[9, 1, 1], [0, 3, 3]]
    )
    assert [spec.candidate.latent for spec in tuned.specs] == [4, 2, 2]


def test_the_ensemble_favours_the_member_with_lower_backtest_errors(tools):
    good, folds, _ = tune_on_fixed_forecasts(tools, tools.load_settings(), [[1, 1, 1]] * 2)
    bad = replace(good, held_out=good.held_out.map(lambda values: values + 2))
    weights = tuning.fit_ensemble_weights({"drift": good, "naive": bad}, folds).weights
    assert weights.sum() == pytest.approx(1)
    assert weights[0] > 0.9


def test_grid_searched_networks_share_the_prior_weight_of_one_member(tools):
    tuned, folds, _ = tune_on_fixed_forecasts(tools, tools.load_settings(), [[1, 1, 1]] * 2)
    members = dict.fromkeys(["lstm", "gru", "pretrained", "fine_tuned"], tuned)
    ensemble = tuning.fit_ensemble_weights(members, folds)
    np.testing.assert_allclose(ensemble.weights, [1 / 8, 1 / 8, 1 / 2, 1 / 4])
    assert ensemble.spread_index == 2
