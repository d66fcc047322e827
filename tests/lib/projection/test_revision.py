"""What each interval type adds to the trend's uncertainty, for values, changes and draws."""

import fit_revision
import numpy as np
import pandas as pd
import pytest
from mortality import simulate_deaths

from burdencast.lib import forecast
from burdencast.lib.data import countries
from burdencast.lib.projection.revision import load_revision_spread

STEADY = 1000 * 1.02 ** np.arange(30)
TREND_BOUNDS = ["trend_lower_95", "trend_upper_95"]


def get_half_widths(table):
    return np.log(table["upper_95"] / table["value"])


def test_table_from_another_source_has_only_the_trend_interval(tools):
    result = forecast(tools.make_table(tools.simulate_growth(1), source="Ministry (not GBD)"))
    np.testing.assert_array_equal(result[["lower_95", "upper_95"]], result[TREND_BOUNDS])
    assert set(result["credit"]) == {""}
    assert set(result["interval_type"]) == {"trend"}


@pytest.mark.parametrize("labels", [{"source": "GBD"}, {"release": "GBD 2019"}])
def test_gbd_series_get_the_revisions_of_their_location(tools, labels):
    locations = ["Norway", "Chad", "Global", "Some province"]
    table = tools.make_table(dict.fromkeys(locations, STEADY), **labels)
    result = forecast(table, 4).query("year == 2023").set_index("location").loc[locations]
    spread = load_revision_spread()
    default = spread.default_level_half_width
    level = np.array([spread.level_half_widths.get(name, default) for name in locations])
    revised_trend = 2 * spread.trend_half_width * (level / default) ** spread.trend_exponent
    change = np.hypot(np.log(result["trend_upper_95"] / result["value"]), revised_trend)
    np.testing.assert_allclose(get_half_widths(result), np.hypot(level, change))
    np.testing.assert_allclose(result["change"], 100 * (result["value"] / STEADY[-1] - 1))
    upper_ratio = (100 + result["change_upper_95"]) / (100 + result["change"])
    np.testing.assert_allclose(np.log(upper_ratio), change)
    assert level[0] < level[1] / 2
    assert result["credit"].str.contains("Institute for Health Metrics").all()


def test_interval_types_share_the_median_and_are_nested(tools):
    table = tools.make_table({"Chad": STEADY}, source="GBD")
    table = table.assign(lower=0.9 * table["value"], upper=1.1 * table["value"])
    trend, release, revised = (
        forecast(table, interval_type=name) for name in ("trend", "release", "revised")
    )
    assert trend["value"].equals(revised["value"])
    np.testing.assert_array_equal(trend[["lower_95", "upper_95"]], revised[TREND_BOUNDS])
    expected = np.hypot(get_half_widths(trend), np.log(1.1))
    np.testing.assert_allclose(get_half_widths(release), expected)
    assert (release["upper_95"] < revised["upper_95"]).all()
    assert release["change_upper_95"].equals(trend["change_upper_95"])
    assert release.attrs["interval_type"] == "release"
    with pytest.warns(UserWarning, match="no lower and upper bounds"):
        forecast(table.drop(columns=["lower", "upper"]), interval_type="release")


@pytest.mark.parametrize("source", ["GBD", "User"])
def test_interval_is_never_narrower_than_the_source_bounds(tools, source):
    table = tools.make_table({"Norway": STEADY}, source=source)
    result = forecast(table.assign(lower=0.3 * table["value"], upper=2 * table["value"]), 5)
    assert (result["lower_95"] <= 0.3 * result["value"]).all()
    assert (result["upper_95"] >= 2 * result["value"]).all()
    assert result["upper_95"].iloc[0] < 2.02 * result["value"].iloc[0]


def test_all_causes_and_populations_are_revised_less_than_one_cause(tools):
    labels = [{"cause": "Stroke"}, {"cause": "All causes"}, {"measure": "Population"}]
    tables = [tools.make_table({"Chad": STEADY}, source="GBD", **label) for label in labels]
    stroke, all_causes, population = (get_half_widths(forecast(table, 1))[0] for table in tables)
    assert population < all_causes < stroke / 2


def test_revised_fraction_stays_below_its_ceiling(tools):
    table = tools.make_table({"Chad": np.linspace(0.5, 0.8, 30)}, metric="Percent", source="GBD")
    result = forecast(table, to=2050)
    assert (result["trend_upper_95"] <= result["upper_95"]).all()
    assert result["upper_95"].max() < 1
    assert result["change_upper_95"].max() < 25
    assert forecast(table, to=2050, draws=200)["value"].max() <= 1


@pytest.mark.parametrize("interval_type", ["revised", "release", "trend"])
def test_draws_reproduce_the_intervals_of_values_and_of_changes(interval_type):
    table = simulate_deaths().query("age == '70+ years' and metric == 'Rate' and sex == 'Male'")
    options = {"to": 2031, "interval_type": interval_type, "where": "location=Peru"}
    (expected,) = forecast(table, **options).query("year == 2031").itertuples()
    draws = forecast(table, draws=4000, **options).query("year == 2031")
    bounds = [expected.lower_95, expected.lower_80, expected.upper_80, expected.upper_95]
    levels = [0.025, 0.1, 0.9, 0.975]
    assert draws["value"].quantile(levels).tolist() == pytest.approx(bounds, rel=0.04)
    last_value = table.query("location == 'Peru' and year == 2021")["value"].item()
    changes = 100 * (draws["value"] / (draws["history_factor"] * last_value) - 1)
    bounds = [expected.change_lower_95, expected.change_upper_95]
    assert changes.quantile([0.025, 0.975]).tolist() == pytest.approx(
        bounds, abs=0.03 * np.ptp(bounds)
    )


def test_fit_recovers_simulated_revisions_of_level_and_trend():
    rng, regions = np.random.default_rng(0), countries.get_country_groups("region")
    deviations = {"Western Europe": 0.05, "Western Sub-Saharan Africa": 0.3}

    def simulate_release(release, level_deviation):
        log_revision = rng.normal(0, level_deviation) + np.zeros(20)
        log_revision[18:] += rng.normal(0, 0.03, 2).cumsum()
        values = STEADY[:20] * np.exp(log_revision * (release == 2019))
        return dict(zip(map(str, range(2000, release + 1)), values, strict=False))

    rows = [
        {"location": country, "cause": cause, "release": release}
        | simulate_release(release, deviation)
        for region, deviation in deviations.items()
        for country in regions[region]
        for cause in "ABCDEF"
        for release in (2017, 2019)
    ]
    labels = {"measure": "Deaths", "metric": "Rate", "sex": "Both", "age": "All ages"}
    errors = fit_revision.compute_revision_errors(pd.DataFrame(rows).assign(**labels))
    spread = fit_revision.fit_revision_spread(errors)
    for region, deviation in deviations.items():
        level, trend = spread.get_half_widths(np.array(regions[region]))
        assert level.mean() == pytest.approx(1.96 * deviation, rel=0.3)
        assert trend.mean() == pytest.approx(1.96 * 0.03, rel=0.3)
