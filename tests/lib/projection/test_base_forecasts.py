"""Small and noisy counts, negative burdens, and ceilings."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

from burdencast.lib import forecast


@pytest.mark.parametrize("unit", [1, 0.037])
def test_first_case_in_last_year_sets_no_trend(tools, unit):
    result = forecast(tools.make_table({"A": unit * np.r_[np.zeros(31), 1]}), 10)
    assert result["value"].between(0, 2 * unit).all()
    assert result["upper_95"].between(0.1 * unit, 30 * unit).all()


@pytest.mark.parametrize("mean", [0.5, 1.5, 20, 200])
def test_poisson_counts_get_their_mean_and_interval(tools, mean):
    counts = np.random.default_rng(1).poisson(mean, (100, 42)).astype(float)
    table = tools.make_table({f"{row:03}": values for row, values in enumerate(counts)})
    result = forecast(table, horizon=10, until=2021)
    actual = counts[:, 32:].ravel()
    assert abs(result["value"] - actual).mean() < 1.1 * abs(mean - actual).mean()
    assert ((result["lower_95"] <= actual) & (actual <= result["upper_95"])).mean() > 0.93
    widths = result["upper_95"] - result["lower_95"]
    assert widths.quantile(0.9) <= 2 * np.ptp(poisson.interval(0.95, mean))


def test_small_counts_follow_their_trend(tools):
    means = 5 * 1.05 ** np.arange(40)
    counts = np.random.default_rng(2).poisson(means, (60, 40)).astype(float)
    result = forecast(tools.make_table({f"{r:03}": v for r, v in enumerate(counts)}), 5, until=2019)
    assert result.query("year == 2024")["value"].median() == pytest.approx(means[34], rel=0.12)


def test_small_counts_by_age_sum_to_historical_mean(tools):
    counts = np.random.default_rng(3).poisson(0.4, (16, 30)).astype(float)
    ages = {f"{5 * row}-{5 * row + 4} years": values for row, values in enumerate(counts)}
    ages["All ages"] = counts.sum(axis=0)
    table = pd.concat(tools.make_table({"A": values}, age=age) for age, values in ages.items())
    total = forecast(table, 1).query("age == 'All ages'").iloc[0]
    assert total["value"] == pytest.approx(counts.sum(axis=0).mean(), rel=0.15)
    assert 0 <= total["lower_95"] < 4 < 10 < total["upper_95"] < 17


def test_small_smooth_estimates_use_base_model(tools):
    (values,) = tools.simulate_growth(1).values()
    assert set(forecast(tools.make_table({"A": values / 1000}))["model"]) == {"ensemble"}


@pytest.mark.parametrize(
    ("values", "expected"),
    [(-0.155 + 0.02 * np.arange(32), 0.485), (-100 * 1.02 ** np.arange(32), -100 * 1.02**32)],
)
@pytest.mark.parametrize("model", ["ensemble", "drift"])
def test_attributable_burden_may_be_negative(tools, values, expected, model):
    table = tools.make_table({"Norway": values}, metric="Rate", risk="Alcohol use", source="GBD")
    result = forecast(table, to=2050, model=model)
    assert result["value"].iloc[0] == pytest.approx(expected, rel=0.01)
    assert (np.diff(result[["lower_95", "lower_80", "value", "upper_80", "upper_95"]]) > 0).all()


@pytest.mark.parametrize(
    ("labels", "ceiling"),
    [
        ({"measure": "Summary exposure value", "metric": "Rate"}, 100),
        ({"measure": "Probability of death", "metric": "Probability of death"}, 1),
        ({"metric": "Percent (0-100)"}, 100),
    ],
)
def test_bounds_stay_below_unit_ceiling(tools, labels, ceiling):
    table = tools.make_table({"Chad": ceiling * np.linspace(0.3, 0.9, 30)}, **labels)
    assert 0.95 * ceiling < forecast(table, to=2050)["upper_95"].max() < ceiling


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("year_count", [3, 5, 12])
def test_series_that_starts_abruptly_continues_at_its_level(tools, year_count):
    counts = np.r_[np.zeros(30 - year_count), 1500.5 * 0.99 ** np.arange(year_count)]
    result = forecast(tools.make_table({"A": counts}), 10)
    assert result["value"].between(1000, 1500).all()


def test_noisy_rate_with_one_zero_has_bounds_like_its_history(tools):
    rates = np.array([0, 8.8, 16.9, 19.2, 17.5, 22.3, 4.1, 4.7, 5.2, 9.6, 14.2])
    result = forecast(tools.make_table({"District": rates}, 2009, metric="Rate"), to=2050)
    assert result["value"].between(7, 14).all()
    assert result["upper_95"].between(18, 60).all()


def test_counts_with_omitted_zero_rows_stay_small_and_warn(tools):
    counts = np.array([2, 0, 1, 1, 0, 1, 1, 2, 1, 0, 1, 0, 2, 1, 1, 0, 1, 2])
    table = tools.make_table({"District": np.where(counts > 0, counts, np.nan)}, 2002)
    with pytest.warns(UserWarning, match="add a row with the value 0"):
        result = forecast(table, to=2050)
    assert result["value"].between(0.8, 1.5).all()
    assert (result["lower_95"] == 0).all()
    assert result["upper_95"].between(3, 6).all()


def test_upper_bound_of_volatile_series_is_limited(tools):
    rates = 100 * np.exp(np.sin(np.arange(30) / 2))
    result = forecast(tools.make_table({"A": rates}, metric="Rate"), to=2070)
    assert (result["upper_95"] <= 5.1 * np.maximum(rates.max(), result["value"])).all()
