"""The `paper` preset on small networks: its seeds, its records and its trained networks."""

import numpy as np
import pandas as pd
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.study.leaderboard import build_study_leaderboard
from burdencast.lib.study.trained_network import TrainedNetwork

SMALL = [
    "training={epochs: 3, kl_epochs: 1}",
    "grids={transformer_vae: [{width: [8], heads: [2]}], lstm: [{width: [4, 8]}]}",
    "models=[transformer_vae, lstm, arima, drift]",
    "seeds=2",
    "robustness={seeds: 2, noise: []}",
]


@pytest.fixture(scope="module")
def table(tools):
    return tools.make_table(tools.simulate_growth(2, years=32))


@pytest.fixture(scope="module")
def study(tools, table):
    return tools.run_study(table, load_settings("paper", SMALL))


def test_scores_of_a_series_do_not_depend_on_the_other_series(tools, table, study):
    settings = load_settings("paper", [*SMALL, "robustness.seeds=0"])
    alone = tools.run_study(table.query("location == 'Place 1'"), settings).scores
    expected = study.scores.query("location == 'Place 1'").reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, expected, check_exact=True)


def test_scores_are_means_over_seeds_with_their_spread(study):
    errors = study.predictions.eval("error = abs(actual - value) / scale")
    by_seed = errors.groupby(["model", "location", "seed"])["error"].mean()
    scores = study.scores.set_index(["model", "location"]).sort_index()
    np.testing.assert_allclose(scores["mase"], by_seed.groupby(["model", "location"]).mean())
    np.testing.assert_allclose(scores["mase_sd"], by_seed.groupby(["model", "location"]).std())
    leaderboard = build_study_leaderboard(study).set_index("model").sort_index()
    expected = by_seed.groupby(["model", "seed"]).mean().groupby("model").agg(["min", "max", "std"])
    np.testing.assert_allclose(
        leaderboard[["mase_min", "mase_max", "mase_sd"]], expected, atol=1e-5
    )


def test_complete_data_scores_equal_those_of_a_study_without_removal(tools, table, study):
    overrides = "models=[arima, drift]", "missing=0", "robustness.seeds=0"
    complete = tools.run_study(table, load_settings("paper", overrides)).scores
    both = complete.merge(study.scores, on=[*KEYS, "model"], suffixes=("", "_removed"))
    assert len(both) == 4
    np.testing.assert_allclose(both["complete_mase"], both["mase"])
    assert (both["mase_removed"] != both["mase"]).any()


def test_robustness_has_the_leaderboards_scores_and_a_trend_shift(study):
    means = study.robustness.pivot_table("mase", "model", "condition")
    leaderboard = build_study_leaderboard(study).set_index("model").sort_index()
    np.testing.assert_allclose(means[["missing", "clean"]], leaderboard[["mase", "complete_mase"]])
    assert (means["trend_shift"] != means["clean"]).all()


def test_removed_years_are_counted_and_exported(table, study):
    counts = study.samples[["train_values", "removed_values", "test_values"]]
    assert counts.to_numpy().tolist() == [[25, 5, 7]] * 2
    years_by_case = study.imputed.groupby(["location", "seed"])["year"].agg(tuple)
    assert years_by_case.nunique() == 4
    for (location, seed), years in years_by_case.items():
        values = table[table["location"] == location].set_index("year")["value"].loc[:2014]
        rows = study.imputed.set_index(["location", "seed"]).sort_index().loc[location, seed]
        np.testing.assert_allclose(rows["actual"], values[list(years)])
        np.testing.assert_allclose(rows["value"], values.drop(list(years)).mean())


def test_arima_tables_have_the_adf_tests_and_the_lowest_aic(study):
    chosen = study.arima_orders.query("chosen").set_index("location")
    assert chosen["aic"].equals(study.arima_orders.groupby("location")["aic"].min())
    assert chosen["d"].equals(study.adf_tests.groupby("location")["d"].max())
    assert study.adf_tests["p_value"].between(0, 1).all()


def test_saved_network_reproduces_the_scored_forecast(table, study, tmp_path):
    assert list(study.networks) == ["transformer_vae", "lstm"]
    study.networks["lstm"].save(tmp_path / "lstm")
    network = TrainedNetwork.load(tmp_path / "lstm")
    removed = study.imputed.query("seed == 0")[[*KEYS, "year"]].assign(is_removed=True)
    history = table.merge(removed, how="left").query("is_removed.isna()")[table.columns]
    forecast = network.forecast(history, until=2014, horizon=7)
    expected = study.predictions.query("model == 'lstm' and seed == 0")
    np.testing.assert_allclose(forecast["value"], expected["value"])

    renamed = table.replace({"location": {"Place 0": "Elsewhere"}})
    (skipped,) = network.forecast(renamed).attrs["skipped"]
    assert skipped["location"] == "Elsewhere"
    with pytest.raises(InputError, match="no network was trained on this series"):
        network.forecast(renamed.query("location == 'Elsewhere'"))
