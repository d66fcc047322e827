import numpy as np
import pytest
from mortality import simulate_deaths
from scipy.stats import lognorm, norm

from burdencast.lib import evaluate_target, forecast
from burdencast.lib.errors import InputError
from burdencast.lib.models.forecast import QUANTILES, Forecast
from burdencast.lib.policy.targets import compute_cumulative_probability


@pytest.fixture(scope="module")
def table():
    return simulate_deaths().query("age == 'Age-standardized' and sex == 'Both'")


@pytest.mark.parametrize("distribution", [lognorm(0.4, scale=50), norm(-1, 3)])
def test_probability_matches_the_distribution_behind_the_quantiles(distribution):
    expected = np.array([0.001, 0.025, 0.3, 0.5, 0.85, 0.999])
    quantiles = Forecast.from_quantiles(np.tile(distribution.ppf(QUANTILES), (len(expected), 1)))
    actual = compute_cumulative_probability(quantiles, distribution.ppf(expected))
    np.testing.assert_allclose(actual, expected)


def test_forecast_without_spread_has_probability_zero_or_one():
    quantiles = Forecast.from_quantiles(np.repeat([[0.0], [0], [7], [7], [7], [7]], 5, axis=1))
    actual = compute_cumulative_probability(quantiles, np.array([0, 1, 0, 6, 7, 8]))
    assert actual.tolist() == [1, 1, 0, 0, 1, 1]


def test_changes_match_their_definitions(table):
    result = evaluate_target(table, -20, 2010, 2030).set_index("location")
    history = table.pivot(index="location", columns="year", values="value")
    projected = forecast(table, to=2030).query("year == 2030").set_index("location")["value"]
    np.testing.assert_allclose(result["projected_change"], 100 * (projected / history[2010] - 1))
    ends = {"projected_annual_change": projected, "required_annual_change": 0.8 * history[2010]}
    for column, end in ends.items():
        np.testing.assert_allclose(history[2021] * (1 + result[column] / 100) ** 9, end)
    assert result["probability"].sort_values().index.tolist() == ["Peru", "Chile", "Ecuador"]


def test_probability_agrees_with_the_interval_of_the_change(table):
    row = forecast(table, to=2030).query("year == 2030 and location == 'Peru'").iloc[0]
    result = evaluate_target(table, row["change_upper_95"], 2021, 2030, where="location=Peru")
    assert result["probability"].item() == pytest.approx(0.975)


def test_error_in_the_level_moves_the_baseline_too(table):
    uncertain = table.assign(lower=table["value"] / 3, upper=3 * table["value"])
    for interval_type in ("revised", "release"):
        narrow, wide = (
            evaluate_target(rows, 0, 2010, 2030, interval_type=interval_type)["probability"]
            for rows in (table, uncertain)
        )
        assert narrow.equals(wide)
    trend = evaluate_target(table, 0, 2010, 2030, interval_type="trend")["probability"]
    assert trend.equals(narrow)
    assert (
        abs(evaluate_target(table, 0, 2010, 2030)["probability"] - 0.5) < abs(trend - 0.5)
    ).all()


def test_series_without_the_baseline_year_is_named(table):
    with pytest.warns(UserWarning, match="No value in 2010, so no probability: .*Peru"):
        result = evaluate_target(table.query("location != 'Peru' or year != 2010"), 0, 2010, 2030)
    assert result.loc[result["probability"].isna(), "location"].tolist() == ["Peru"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("0%", 2010, 2030), "change_percent must be a number >= -100, got '0%'"),
        ((np.nan, 2010, 2030), "change_percent must be"),
        ((0, 1990, 2030), "baseline_year must be .* from 2000 to 2021, got 1990"),
        ((0, 2010, 2020), "target_year must be a year from 2022 to 2081"),
    ],
)
def test_invalid_target_is_named_with_the_accepted_values(table, arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate_target(table, *arguments)
