from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.multitest import multipletests

from burdencast.lib.data.table import KEYS
from burdencast.lib.study.evaluation import average_over_seeds
from burdencast.lib.study.leaderboard import build_leaderboard
from burdencast.lib.study.significance import (
    compute_min_p_value,
    run_anova,
    run_paired_tests,
    run_significance_tests,
    run_tukey_tests,
)
from burdencast.lib.study.summary import summarize_study

NAN = float("nan")


def make_scores(**mase):
    rows = pd.DataFrame(mase).melt(var_name="model", value_name="mase", ignore_index=False)
    return rows.assign(**dict.fromkeys(KEYS, "x")).assign(location=rows.index.astype(str))


@pytest.fixture(scope="module")
def study(make_study):
    return make_study(source="GBD")


@pytest.fixture
def errors():
    rng = np.random.default_rng(1)
    difficulty = rng.lognormal(size=(15, 1))
    return pd.DataFrame(difficulty + rng.normal([1, 1.1, 1.3, 3], 0.2, (15, 4)), columns=[*"abcd"])


def test_models_are_ranked_by_mean_mase_with_their_gain_over_drift():
    leaderboard = build_leaderboard(make_scores(drift=[2, 6], gru=[3, 3], naive=[2, 10])).set_index(
        "model"
    )
    assert list(leaderboard.index) == ["gru", "drift", "naive"]
    assert list(leaderboard["gain_over_drift"]) == [0.25, 0, -0.5]
    assert list(leaderboard["wins"]) == [1, 1, 1]


def test_models_are_compared_only_on_series_that_all_have_scored():
    rows = make_scores(drift=[1, 50, NAN], arima=[2, NAN, NAN])
    for given in (rows, rows[rows["mase"].notna() | (rows["model"] == "drift")]):
        leaderboard = build_leaderboard(given)
        assert leaderboard[["model", "mase", "series", "undefined"]].to_numpy().tolist() == [
            ["drift", 1, 1, 1],
            ["arima", 2, 1, 2],
        ]


def test_unscored_model_is_last_and_excludes_no_series():
    leaderboard = build_leaderboard(make_scores(arima=[NAN, NAN], gru=[1, 3]))
    assert leaderboard["model"].tolist() == ["gru", "arima"]
    assert leaderboard["mase"].iloc[0] == 2
    assert leaderboard["gain_over_drift"].isna().all()


@pytest.mark.parametrize(
    ("mase", "expected", "absent"),
    [
        (
            {"ensemble": np.arange(1, 13), "drift": 2 * np.arange(1, 13)},
            ["is ensemble", "50% below drift", "in 12 of the series", "p < 0.001"],
            ["chance", "still"],
        ),
        (
            {"ensemble": [3, 3], "drift": [1, 2]},
            ["drift (a baseline)", "No model beats drift", "still the ensemble's (MASE 3.00)"],
            ["below"],
        ),
        ({"ensemble": [1, 2, 4], "drift": [3, 1, 4]}, ["could be chance"], []),
        (
            {"ensemble": [1.1] * 29 + [1], "drift": [1] * 29 + [100]},
            ["in 1 of the series, which could be chance"],
            [],
        ),
        ({"ensemble": [1], "drift": [2]}, ["one series cannot show"], ["p ="]),
        ({"ensemble": [1, NAN], "gru": [1, NAN]}, ["tied with gru", "1 more had no"], ["drift"]),
        ({"ensemble": [NAN], "drift": [NAN]}, ["No model is ranked"], ["best"]),
    ],
)
def test_summary_claims_no_more_than_the_scores_show(study, mase, expected, absent):
    text = summarize_study(replace(study, scores=make_scores(**mase)))
    assert all(phrase in text for phrase in expected), text
    assert not any(phrase in text for phrase in [*absent, "simulated"]), text


@pytest.mark.parametrize(("coverage", "is_warned"), [(0.7, True), (0.94, False)])
def test_summary_warns_of_low_coverage(study, coverage, is_warned):
    text = summarize_study(replace(study, scores=study.scores.assign(coverage_95=coverage)))
    assert f"held {coverage:.0%}" in text
    assert ("too narrow" in text) == is_warned


def test_anova_agrees_with_statsmodels(errors):
    expected = anova_lm(ols("value ~ variable", errors.melt()).fit()).iloc[0]
    result = run_anova(errors).iloc[0]
    assert [result["statistic"], result["p_value"]] == pytest.approx(
        [expected["F"], expected["PR(>F)"]]
    )


def test_tukey_agrees_with_scipy(errors):
    expected, pairs = stats.tukey_hsd(*errors.to_numpy().T), np.triu_indices(4, 1)
    result = run_tukey_tests(errors)
    assert result["p_value"].to_numpy() == pytest.approx(expected.pvalue[pairs])
    assert result["difference"].to_numpy() == pytest.approx(expected.statistic[pairs])


def test_paired_test_matches_scipy_and_has_more_power_than_tukey(errors):
    raw = [stats.wilcoxon(errors[model], errors["c"]).pvalue for model in "abd"]
    result = run_paired_tests(errors, "c")
    assert result["p_value"].to_numpy() == pytest.approx(multipletests(raw, method="holm")[1])
    tukey = run_tukey_tests(errors).set_index(["model", "against"])
    assert result["p_value"].iloc[0] < 0.05 < tukey.at[("a", "c"), "p_value"]


def test_a_pair_has_one_p_value_whichever_is_the_reference(errors):
    apart = [run_paired_tests(errors, name).set_index("model")["p_value"] for name in "ac"]
    assert apart[0]["c"] != apart[1]["a"]
    together = run_paired_tests(errors, "a", "c").set_index(["model", "against"])["p_value"]
    assert together["a", "c"] == together["c", "a"] == max(apart[0]["c"], apart[1]["a"])


def test_min_p_value_is_that_of_a_model_better_in_every_series(errors):
    few = errors.head(6)
    assert run_paired_tests(few, "d")["p_value"].min() == pytest.approx(
        compute_min_p_value(*few.shape)
    )


@pytest.mark.filterwarnings("error")
def test_identical_models_and_single_series_are_not_significant(errors):
    same = run_significance_tests(pd.DataFrame({"a": [0.0, 0, 0], "b": [0.0, 0, 0]}), ["a"])
    assert same["test"].tolist() == ["anova", "tukey", "wilcoxon"]
    assert not (same["p_value"] < 1).any()
    assert run_significance_tests(errors.head(1), ["a"]).empty


def test_summary_names_models_that_fell_back(make_study):
    study = make_study(["A"], ["Deaths"], who=None)
    assert "the fallback" not in summarize_study(study)
    notes = study.notes.assign(note="fell back to damped: fewer than 8 years")
    assert "scores of arima are damped's" in summarize_study(replace(study, notes=notes))


def test_papers_models_are_tested_first_without_the_baselines(errors):
    errors = errors.set_axis(["gru", "lstm", "arima", "last_growth"], axis="columns")
    tests = run_significance_tests(errors, ["gru"])
    paper, everything = tests.query("test == 'anova'").itertuples()
    assert (paper.Index, paper.family, everything.family) == (0, "paper", "all")
    assert paper.p_value == pytest.approx(stats.f_oneway(*errors.to_numpy().T[:3]).pvalue)
    assert everything.p_value < 0.001 < 0.05 < paper.p_value


def test_summary_states_the_removal_and_how_many_seeds_agree(make_study):
    study = make_study(["A"], ["Deaths"], config="paper", models=["gru", "drift"], who=None)
    mase = {("gru", 0): 1, ("gru", 1): 1, ("gru", 2): 9}
    rows = study.seed_scores
    values = [mase.get((row.model, row.seed), 3 if row.missing else 8) for row in rows.itertuples()]
    rows = rows.assign(mase=values).query("seed < 3")
    settings = study.settings.model_copy(update={"seeds": 3})
    scores = average_over_seeds(rows, settings)
    text = summarize_study(replace(study, settings=settings, seed_scores=rows, scores=scores))
    for phrase in (
        "With 20% of the training values removed, the best model",
        "No model beats drift on average. It is the best with 1 of the 3 seeds; gru won the rest.",
        "On complete data the best is gru (MASE 3.67)",
    ):
        assert phrase in text
