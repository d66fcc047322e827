"""Shocks and outliers do not set a trend, and a lasting change stays."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import forecast
from burdencast.lib.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def values(tools):
    """A smooth series for 1990-2023."""
    (values,) = tools.simulate_growth(1, 34).values()
    return values


@pytest.fixture(scope="module")
def project(tools):
    def project_series(values, first_year=1990, **options):
        table = tools.make_table({"A": values}, first_year)
        return forecast(table, to=2050, **options).set_index("year")

    return project_series


def scale_last_values(values, *factors):
    return values * np.r_[np.ones(len(values) - len(factors)), factors]


@pytest.mark.parametrize("factors", [(0.3, 0.025), (1.2, 1.3), (1, 1.5)])
def test_pandemic_shock_halves_each_year_and_may_last(project, values, factors):
    with pytest.warns(UserWarning, match="deviated sharply"):
        shocked = project(scale_last_values(values[:32], *factors))
    expected, factor = project(values[:30])["value"], factors[-1]
    ratios = shocked.drop(columns=shocked.select_dtypes(exclude=float)).div(expected, axis=0)
    remainder = factor**0.5 if factor > 1 else (1 + factor) / 2
    assert ratios.loc[2022, "value"] == pytest.approx(remainder, abs=0.03)
    assert ratios.loc[2050, "value"] == pytest.approx(1, abs=0.01)
    assert ratios.loc[2022, "lower_95"] < 1.01 * min(1, factor)
    assert ratios.loc[2022, "upper_95"] > 0.99 * max(1, factor)
    assert ratios.loc[2022, "upper_80"] - ratios.loc[2022, "lower_80"] > 0.5 * abs(factor - 1)


def test_excess_halves_in_logs(project, values):
    shocked = project(scale_last_values(values[:32], 1.5, 4))["value"]
    ratios = shocked / project(values[:30])["value"]
    np.testing.assert_allclose(ratios.loc[2022:2023], [2, 2**0.5], rtol=0.03)


@pytest.mark.parametrize("first_year", [1975, 1990])
def test_interval_widens_while_peers_end_in_shock(tools, first_year):
    series = tools.simulate_growth(4, 31)
    location, *peers = series
    shocked = series | {peer: scale_last_values(series[peer], 1.6) for peer in peers}
    widths = []
    for values_by_location in (series, shocked):
        result = forecast(tools.make_table(values_by_location, first_year), 1)
        row = result.set_index("location").loc[location]
        widths.append(np.log(row["upper_95"] / row["lower_95"]))
    assert 3 * widths[0] < widths[1] < 0.6


@pytest.mark.parametrize("year_count", [31, 32, 34])
def test_forecast_without_shock_does_not_depend_on_calendar(project, values, year_count):
    through_covid, earlier = project(values[:year_count]), project(values[:year_count], 1980)
    assert through_covid.attrs["notes"] == []
    columns = ["value", "lower_95", "upper_95"]
    np.testing.assert_allclose(through_covid[columns], earlier[columns][: len(through_covid)])


@pytest.mark.parametrize("factors", [(1.2, 1.6, 1.2, 1), (1, 2.3, 1.2, 0.99), (1.5, 3, 2, 1.25)])
def test_past_pandemic_shock_does_not_move_2050(project, values, factors):
    actual = project(scale_last_values(values, *factors)).loc[2050, "value"]
    assert actual == pytest.approx(project(values).loc[2050, "value"], rel=0.15)


@pytest.mark.parametrize(("first_year", "duration"), [(1990, 4), (1990, 3), (1980, 4), (1980, 2)])
def test_lasting_fall_stays_and_sets_no_trend(project, values, first_year, duration):
    fallen = project(scale_last_values(values, *[0.7] * duration), first_year)["value"]
    ratios = fallen / project(values, first_year)["value"]
    assert ratios.iloc[0] == pytest.approx(0.7, abs=0.01)
    assert ratios.between(0.6, 0.8).all()


@pytest.mark.parametrize("cases", [(5000, 9001), (5000.5, 9001.5, 3000.5, 683.5)])
def test_new_pandemic_cause_does_not_rise(project, cases):
    result = project(np.r_[np.zeros(30), cases])
    assert result["value"].iloc[0] < cases[-1]
    assert result["value"].is_monotonic_decreasing
    assert result["upper_95"].max() < 2 * max(cases)


def test_steep_rise_before_shock_never_speeds_up_again(project):
    history = 20 * np.exp(np.r_[np.full(17, -0.1), np.linspace(-0.07, 0.24, 13)].cumsum())
    result = project(np.r_[history, 0.35 * history[-1], 0.3 * history[-1]])["value"]
    assert result.max() < 5.01 * history.max()
    assert (np.diff(np.log(result), 2) < 1e-4).all()


def test_shock_is_decided_once_for_related_series(tools):
    """The women's fall alone is too small to be a shock."""
    trend = np.arange(32) + 0.2 * np.random.default_rng(0).standard_normal(32)
    female = 76 + 0.2 * trend - np.r_[np.zeros(30), 1.2, 1.5]
    male = 68 + 0.25 * trend - np.r_[np.zeros(30), 2, 3]
    labels = {"measure": "Life expectancy", "metric": "Years"}
    tables = [
        tools.make_table({"A": series}, sex=sex, **labels)
        for sex, series in {"Female": female, "Male": male, "Both": (female + male) / 2}.items()
    ]
    assert forecast(tables[0]).attrs["notes"] == []
    with pytest.warns(UserWarning, match="^3 series"):
        result = forecast(pd.concat(tables), to=2050).pivot(index="year", columns="sex")["value"]
    assert (result["Male"] + 3 < result["Both"]).all()
    assert (result["Both"] + 3 < result["Female"]).all()
    assert result.loc[2025, "Female"] > female[29]


def test_lasting_change_of_related_series_does_not_rescale_small_counts(tools, values):
    counts = np.resize([1.0, 0, 0, 2, 0, 1, 0, 0, 0, 3], len(values))
    fallen = scale_last_values(values, *[0.5] * 4)
    tables = [tools.make_table({"A": counts}), tools.make_table({"A": fallen}, measure="Incidence")]
    result = forecast(pd.concat(tables)).query("measure == 'Deaths'")
    assert result["value"].between(0.3, 1.5).all()


def test_jump_in_last_year_widens_interval_without_moving_2050(project, values):
    with pytest.warns(UserWarning, match="jumped in their last years"):
        jumped = project(scale_last_values(values[:28], 1.5))
    expected = project(values[:27])
    assert jumped.loc[2050, "value"] == pytest.approx(expected.loc[2050, "value"], rel=1e-3)
    assert jumped.loc[2020, "upper_95"] > 1.5 * expected.loc[2020, "value"]
    assert jumped.loc[2050, "upper_95"] > 1.02 * expected.loc[2050, "upper_95"]


@pytest.mark.parametrize("year_count", [30, 32])
@pytest.mark.parametrize("last_value", [0, 1e12])
def test_outlier_is_named_and_treated_as_missing(tools, year_count, last_value):
    series = tools.simulate_growth(4, year_count)
    location = next(iter(series))

    def build_table(value):
        return tools.make_table(series | {location: np.r_[series[location][:-1], value]})

    with pytest.warns(UserWarning, match=f"suspect value.*{location}"):
        result = forecast(build_table(last_value), 10)
    columns = ["value", "lower_95", "upper_95"]
    np.testing.assert_allclose(result[columns], forecast(build_table(np.nan), 10)[columns])


def test_short_series_ignores_longer_unrelated_series(tools, values):
    short = tools.make_table({"A": scale_last_values(values[-12:], 1.4, 1, 1, 1, 1)}, 2008)
    longer = tools.make_table({"B": values[:30]}, cause="Stroke")
    beside = forecast(pd.concat([short, longer]), 10).query("location == 'A'")
    pd.testing.assert_frame_equal(beside, forecast(short, 10), rtol=1e-5)


def test_until_and_exclude_years_omit_those_years(project, values):
    changed, expected = scale_last_values(values[:32], 1.01, 1.005), project(values[:30])
    np.testing.assert_allclose(project(changed, until=2019)["value"], expected["value"])
    excluded = project(changed, exclude_years=(2020, 2022))
    np.testing.assert_allclose(excluded["value"], expected.loc[2022:, "value"], rtol=0.01)
    assert any("2020\N{EN DASH}2021" in sentence for sentence in excluded.attrs["assumptions"])


def test_unknown_model_raises_input_error(project, values):
    with pytest.raises(InputError, match="ensemble, lee_carter"):
        project(values, model="prophet")
