"""`burdencast.lib.forecast` on the series that users bring."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from burdencast.lib import forecast, read
from burdencast.lib.data.table import BANDS, KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.forecaster import Forecaster, fit_forecaster

NAN = np.nan
ORDERED_BOUNDS = ["lower_95", "lower_80", "value", "upper_80", "upper_95"]


def assert_ordered_bounds(result):
    bands = result[ORDERED_BOUNDS].to_numpy()
    assert np.isfinite(bands).all()
    assert (bands >= 0).all()
    assert (np.diff(bands) >= 0).all()


@pytest.fixture(scope="module")
def edge_cases(tools):
    steady = 100 * 1.02 ** np.arange(32)
    return tools.simulate_growth(4, 32) | {
        "constant": np.full(32, 7.0),
        "zeros": np.zeros(32),
        "dies out": np.maximum(40 - 2.0 * np.arange(32), 0),
        "disaster": np.where(np.arange(32) == 25, 50 * steady, steady),
        "gaps": np.where(np.arange(32) % 3 == 2, NAN, steady),
        "starts late": np.where(np.arange(32) < 15, NAN, steady),
        "ends early": steady[:-3],
        "short": np.where(np.arange(32) < 26, NAN, steady),
    }


@pytest.fixture(scope="module")
def to_2050(tools, edge_cases):
    return forecast(tools.make_table(edge_cases), horizon=29)


@pytest.fixture(scope="module")
def forecaster(tools):
    return fit_forecaster(
        tools.make_panel(tools.simulate_growth(5)), tools.load_settings(), tools.run_serially
    )


def test_edge_cases_get_ordered_bounds_to_2050(edge_cases, to_2050):
    assert_ordered_bounds(to_2050)
    assert list(to_2050) == [
        *(*KEYS, "year", *BANDS, "trend_lower_95", "trend_upper_95", "model", "extrapolation"),
        *("population", "source", "release", "credit", "interval_type"),
        *("change", "change_lower_95", "change_upper_95"),
    ]
    years = to_2050.groupby("location")["year"].agg(list).to_dict()
    assert years == {name: list(range(2022, 2051)) for name in edge_cases}


def test_edge_cases_get_expected_values(to_2050):
    value = to_2050.pivot(index="year", columns="location", values="value")
    np.testing.assert_allclose(value["constant"], 7)
    assert (value[["zeros", "dies out"]] == 0).all(axis=None)
    for name in ("disaster", "gaps", "starts late", "ends early", "short"):
        assert value.loc[2022, name] == pytest.approx(100 * 1.02**32, rel=0.03), name


@pytest.mark.parametrize("years", [[12], [27], [28, 29]])
def test_past_spike_keeps_the_trend(tools, forecaster, years):
    (baseline,) = tools.simulate_growth(1, 32).values()
    shocked = np.where(np.isin(np.arange(32), years), 50 * baseline, baseline)
    before, after = (
        forecaster.forecast(tools.make_table({"A": v}), 7) for v in (baseline, shocked)
    )
    np.testing.assert_allclose(after["value"], before["value"], rtol=0.1)
    assert (after["upper_95"] < 2 * before["upper_95"]).all()


def test_growth_fades_and_intervals_widen(to_2050):
    for _, rows in to_2050[to_2050["location"].str.startswith("Place")].groupby("location"):
        growth = np.diff(np.log(rows["value"]))
        assert (np.diff(abs(growth[14:])) < 0).all()
        assert (np.diff(rows["upper_95"] - rows["lower_95"]) > 0).all()
        assert (np.diff(rows["upper_80"] - rows["lower_80"]) > 0).all()


def test_the_model_used_and_extrapolation_are_marked(to_2050):
    models = to_2050.groupby("model")["location"].unique()
    assert list(models["damped"]) == ["short"]
    first = to_2050[to_2050["extrapolation"]].groupby("location")["year"].min()
    assert first[["Place 0", "ends early", "short"]].tolist() == [2032, 2029, 2022]


def test_units_row_order_and_horizon_change_nothing(tools, edge_cases, to_2050):
    table = tools.make_table({name: 1000 * values for name, values in edge_cases.items()})
    result = forecast(table.sample(frac=1, random_state=0), horizon=5)
    expected = to_2050[to_2050["year"] <= 2026]
    np.testing.assert_allclose(result[BANDS], 1000 * expected[BANDS], rtol=1e-4, atol=1e-6)


def test_one_series_with_only_years_and_values():
    table = pd.DataFrame({"year": range(2000, 2020), "value": np.linspace(100, 195, 20)})
    result = forecast(table, horizon=3)
    assert_ordered_bounds(result)
    np.testing.assert_allclose(result["value"], [200, 205, 210], rtol=0.01)


@pytest.mark.parametrize(
    ("labels", "ceiling"),
    [({"metric": "Percent"}, 1), ({"measure": "Prevalence", "metric": "Rate"}, 100_000)],
)
def test_shares_and_prevalence_stay_below_their_ceiling(tools, forecaster, labels, ceiling):
    series = {"fast": ceiling * np.geomspace(0.05, 0.9, 25), "full": np.full(25, ceiling)}
    result = forecaster.forecast(tools.make_table(series, **labels), 30)
    assert_ordered_bounds(result)
    assert 0.99 * ceiling < result["upper_95"].max() < ceiling


def test_unusable_series_are_named_and_the_rest_run(tools, forecaster):
    years = np.arange(30)
    series = tools.simulate_growth(1) | {
        "few": np.where(years > 26, 5.0, NAN),
        "fifths": np.where(years % 5 == 4, 5.0, NAN),
        "old": np.ones(12),
        "protective": -np.ones(30),
    }
    with pytest.warns(UserWarning, match=r"4 series left out(.|\n)*few, Both, All ages: too short"):
        result = forecaster.forecast(tools.make_table(series), 2)
    assert set(result["location"]) == {"Place 0"}
    reasons = {row["location"]: row["reason"][:10] for row in result.attrs["skipped"]}
    assert reasons == {
        "few": "too short:",
        "fifths": "too sparse",
        "old": "ends in 20",
        "protective": "has negati",
    }
    with pytest.raises(InputError, match=r"No series can be forecast(.|\n)*too sparse"):
        forecast(tools.make_table({"fifths": series["fifths"]}))


@pytest.mark.parametrize("horizon", [0, -1, 61, 2.5, "7"])
def test_invalid_horizon_raises(tools, horizon):
    with pytest.raises(InputError, match="horizon must be 1 to 60"):
        forecast(tools.make_table(tools.simulate_growth(1)), horizon)


@given(st.lists(st.one_of(st.just(0.0), st.floats(1e-6, 1e9)), min_size=5, max_size=40))
def test_any_series_gets_finite_ordered_bands(tools, forecaster, values):
    assert_ordered_bounds(forecaster.forecast(tools.make_table({"A": values}), 30))


def test_a_saved_forecaster_gives_the_same_table(tools, forecaster, tmp_path):
    table = tools.make_table(tools.simulate_growth(3, seed=9))
    forecaster.save(tmp_path / "model")
    reloaded = Forecaster.load(tmp_path / "model")
    pd.testing.assert_frame_equal(reloaded.forecast(table, 12), forecaster.forecast(table, 12))


def test_a_real_export_with_zeros_and_ragged_starts(shared_directory):
    table = read(shared_directory / "data/gbd/IHME-GBD_2021_DATA-23cc29d9-1.zip")
    result = forecast(table, horizon=29)
    assert_ordered_bounds(result)
    assert len(result) == 192 * 29


def test_a_real_export_of_seven_scattered_years_is_refused(shared_directory):
    with pytest.raises(InputError, match="too sparse: 7 of its 28 years"):
        forecast(read(shared_directory / "data/gbd/gbd2017_seven_years.csv"))
