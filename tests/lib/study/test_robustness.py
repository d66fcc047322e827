"""The perturbations, and the ablation that refits every model under them."""

import numpy as np
import pandas as pd
import pytest

from burdencast.configs.study import Perturbation
from burdencast.lib.data.panel import Panel
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.study.perturbation import perturb_panel
from burdencast.lib.study.robustness import evaluate_robustness

RANDOM_CONDITIONS = ["missing", "missing_block", "noise"]


def perturb_until_2009(panel, condition, seed=0):
    perturbation = Perturbation(condition=condition, level=0.2, imputer="mean")
    return perturb_panel(panel, 2009, perturbation, seed)


@pytest.mark.parametrize("condition", RANDOM_CONDITIONS)
def test_perturbation_changes_only_the_training_years(tools, condition):
    panel = tools.make_panel(tools.simulate_growth(50))
    perturbed = perturb_until_2009(panel, condition)
    np.testing.assert_array_equal(perturbed.values[:, 20:], panel.values[:, 20:])
    ratios = np.log(perturbed.values / panel.values)[:, :20]
    if condition == "noise":
        assert ratios.std() == pytest.approx(0.2, rel=0.1)
    else:
        gaps = np.nonzero(np.isnan(ratios))[1].reshape(50, 4)
        assert (np.diff(gaps) == 1).all() == (condition == "missing_block")
        assert len(np.unique(gaps, axis=0)) > 10


@pytest.mark.parametrize("condition", RANDOM_CONDITIONS)
def test_perturbation_depends_on_the_seed_and_on_no_other_series(tools, condition):
    series = tools.simulate_growth(3)
    alone = tools.make_table({"Place 2": series.pop("Place 2")})
    others = tools.make_table(series, first_year=1985)
    panel = Panel.from_table(pd.concat([others, alone, alone.assign(metric="Rate")]))
    expected = perturb_until_2009(Panel.from_table(alone), condition).values
    values = perturb_until_2009(panel, condition).values[-2:, 5:]
    np.testing.assert_array_equal(values, expected.repeat(2, axis=0))
    other_seed = perturb_until_2009(Panel.from_table(alone), condition, seed=1).values
    assert not np.array_equal(other_seed, expected, equal_nan=True)


def test_trend_shift_starts_three_years_before_the_origin(tools):
    shift = Perturbation(condition="trend_shift", level=0.1, imputer="mean")
    perturbed = perturb_panel(tools.make_panel({"A": np.ones(7)}), 1994, shift, seed=0)
    np.testing.assert_allclose(perturbed.values[0], [1, 1, 1.1, 1.21, 1.331, 1.4641, 1.61051])


def test_ablation_compares_each_condition_with_the_clean_fit_of_its_seed(tools):
    settings = tools.load_settings(
        "models=[ensemble, transformer_vae, arima, drift]",
        "robustness={seeds: 2, imputers: [mean, interpolate, vae], trend_shift: [0.05]}",
    )
    table = tools.make_table(tools.simulate_growth(3))
    split, tuned, cases, forecasts = tools.compare_models(table, settings)
    planned = []

    def record_jobs(name, jobs):
        planned.extend(jobs)
        return tools.run_serially(name, jobs)

    rows = evaluate_robustness(cases, tuned, split, ForecastRequest.from_table(table), record_jobs)
    assert len(rows) == 5 * 4 * 2
    arima_jobs = [job for job in planned if job.spec.model == "arima"]
    assert all(job.spec.order for job in arima_jobs)
    assert len(arima_jobs) == 3 * (3 * 2 + 1)  # a fit that no seed changes runs once

    residuals = (split.actual - forecasts["drift"].median) / split.scale[:, None]
    drift = rows.query("model == 'drift'").groupby(["condition", "imputer"]).mean(numeric_only=True)
    clean = drift.loc["clean"].iloc[0]
    assert clean["mase"] == pytest.approx(abs(residuals).mean())
    assert clean["residual_spread"] == pytest.approx(residuals.std())
    np.testing.assert_allclose(drift["residual_increase"], drift["mase"] / clean["mase"])
    assert drift.loc["trend_shift", "residual_increase"].item() > 2
    for model in ("arima", "ensemble"):
        by_imputer = rows.query("model == @model and condition == 'missing'").groupby("imputer")
        increase = by_imputer["residual_increase"].mean()
        assert increase["mean"] > max(increase["interpolate"], increase["vae"]), model
        assert increase["interpolate"] != increase["vae"]


def test_trend_shift_keeps_the_population_behind_a_shifted_rate(tools):
    """The ensemble is scored alike with `Population` rows and with the rates alone."""
    settings = tools.load_settings(
        "models=[ensemble]", "robustness={seeds: 1, missing: [], trend_shift: [0.05]}"
    )
    rates = tools.make_table(tools.simulate_growth(2), metric="Rate")
    counts = rates.assign(metric="Number", value=10 * rates["value"])
    population = counts.assign(measure="Population", cause="Unspecified", value=1e6)
    split, tuned, cases, _ = tools.compare_models(rates, settings)
    errors = []
    for table in (rates, pd.concat([rates, counts, population], ignore_index=True)):
        request = ForecastRequest.from_table(table)
        rows = evaluate_robustness(cases, tuned, split, request, tools.run_serially)
        errors.append(rows.query("condition == 'trend_shift'")["mase"].item())
    assert errors[1] == pytest.approx(errors[0], rel=0.1)
