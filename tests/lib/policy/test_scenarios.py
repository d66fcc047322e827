import numpy as np
import pandas as pd
import pytest
from mortality import AGES, ANNUAL_GROWTH, simulate_deaths

from burdencast.lib import forecast, project_scenarios
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.projection.draws import DRAW_COUNT

SCENARIOS = """
halt the rise: {start_year: 2025, annual_change: 0}
a third less: {start_year: 2025, change_percent: -33.3, baseline_year: 2015, target_year: 2030}
like the best: {start_year: 2021, percentile: 0}
too late: {start_year: 2041, annual_change: -5}
"""
HALT = {"halt": {"start_year": 2025, "annual_change": 0}}
ORDERED_BOUNDS = ["lower_95", "lower_80", "value", "upper_80", "upper_95"]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenarios") / "scenarios.yaml"
    path.write_text(SCENARIOS)
    return project_scenarios(simulate_deaths(), path, to=2040)


def pivot_years(table, query, column="value"):
    return table.query(query).pivot(index=KEYS, columns="year", values=column)


def test_reference_is_the_forecast_and_comes_first(result):
    expected = forecast(simulate_deaths(), to=2040)
    pd.testing.assert_frame_equal(result.head(len(expected))[list(expected)], expected)
    assert result["scenario"].unique().tolist()[:2] == ["reference", "halt the rise"]
    assert "no estimate of a policy's effect" in result.attrs["assumptions"][-1]
    assert (np.diff(result[ORDERED_BOUNDS]) >= 0).all()


def test_each_kind_sets_the_age_specific_rates(result):
    by_age = "metric == 'Rate' and sex != 'Both' and age not in ['All ages', 'Age-standardized']"
    history = pivot_years(simulate_deaths(), by_age)
    reference, halt, third, best = (
        pivot_years(result[result["scenario"] == name], by_age)
        for name in result["scenario"].unique()[:4]
    )
    pd.testing.assert_frame_equal(halt.loc[:, :2025], reference.loc[:, :2025])
    np.testing.assert_allclose(halt[2040], reference[2025])
    np.testing.assert_allclose(third[2027], 0.6 * reference[2025] + 0.4 * 0.667 * history[2015])
    np.testing.assert_allclose(third[[2030, 2040]], 0.667 * history[[2015, 2015]])
    growth = np.log(best[2040] / history[2021]) / 19
    np.testing.assert_allclose(growth, min(ANNUAL_GROWTH.values()), atol=5e-4)


@pytest.mark.parametrize("column", ["value", "averted", "cumulative_averted"])
def test_counts_add_up_over_ages_and_sexes(result, column):
    counts = result[result["metric"] == "Number"]
    for dimension, total, parts in [("age", "All ages", AGES), ("sex", "Both", ["Female", "Male"])]:
        index = [key for key in ["scenario", *KEYS, "year"] if key != dimension]
        wide = counts.pivot(index=index, columns=dimension, values=column)
        np.testing.assert_allclose(wide[parts].sum(axis=1), wide[total], atol=1e-6)


def test_averted_is_the_difference_from_the_reference(result):
    reference = pivot_years(result, "scenario == 'reference' and metric == 'Number'")
    query = "scenario == 'a third less' and metric == 'Number'"
    averted = pivot_years(result, query, "averted")
    pd.testing.assert_frame_equal(averted, reference - pivot_years(result, query))
    np.testing.assert_allclose(
        pivot_years(result, query, "cumulative_averted"), averted.cumsum(axis=1)
    )
    assert result.query("metric == 'Rate'").filter(like="averted").isna().all(axis=None)


def test_nothing_is_averted_up_to_the_start_year(result):
    unchanged = "scenario == 'too late' or scenario == 'halt the rise' and year <= 2025"
    averted = result.query(f"metric == 'Number' and ({unchanged})").filter(like="averted")
    assert averted.shape[1] == 6
    assert (averted == 0).all(axis=None)


def test_averted_bounds_match_paired_draws_of_the_forecast(result):
    where = ["location=Peru", "sex=Male"]
    draws = forecast(simulate_deaths(), to=2040, draws=DRAW_COUNT, where=where)
    draws = draws[draws["age"].isin(AGES)].astype({"metric": str})
    paths = draws.pivot(index=["age", "draw"], columns=["metric", "year"], values="value")
    rates, counts = paths["Rate"], paths["Number"]
    averted = (counts * (1 - rates.rdiv(rates[2025], axis=0))).loc[:, 2026:].groupby("draw").sum()
    row = result.query(
        "scenario == 'halt the rise' and location == 'Peru' and sex == 'Male' "
        "and age == 'All ages' and metric == 'Number' and year == 2040"
    ).iloc[0]
    for name, values in {
        "averted": averted[2040],
        "cumulative_averted": averted.sum(axis=1),
    }.items():
        expected = np.quantile(values, [0.025, 0.975], method="hazen")
        actual = row[[f"{name}_lower", f"{name}_upper"]].to_numpy(float)
        np.testing.assert_allclose(actual, expected, atol=1e-3 * np.ptp(expected))


def test_without_age_groups_the_count_keeps_the_effect_of_ageing():
    totals = simulate_deaths().query("sex == 'Both' and age in ['All ages', 'Age-standardized']")
    table = project_scenarios(totals, HALT, to=2040).query("year == 2040")
    ratios = table.pivot(index=["location", "metric", "age"], columns="scenario", values="value")
    ratios = (ratios["halt"] / ratios["reference"]).unstack("location")
    np.testing.assert_allclose(ratios, ratios.iloc[[0, 0, 0]])
    assert ratios["Peru"].iloc[0] < 0.95
    with pytest.warns(UserWarning, match="also replace the effect of ageing"):
        project_scenarios(totals[totals["age"] == "All ages"], HALT)


def test_where_changes_no_value(result):
    scenarios = {"like the best": {"start_year": np.int64(2021), "percentile": 0}}
    selected = project_scenarios(simulate_deaths(), scenarios, to=2040, where="location=Peru")
    expected = result.query("location == 'Peru' and scenario in ['reference', 'like the best']")
    pd.testing.assert_frame_equal(selected, expected.reset_index(drop=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must map 1 to 20 names"),
        ("a: [", "is not valid YAML"),
        ("start_year: 2025\nannual_change: 0", "'start_year' must be a mapping"),
        ("a: {start_year: 2025}", "one of the keys annual_change, change_percent, percentile"),
        ("a: {start_year: 2025, annual_change: 0, percentile: 5}", "exactly one"),
        ("a: {start: 2025, annual_change: 0}", "start_year is missing.* 'start' is unknown"),
        (
            "a: {start_year: 2025, annual_change: -2%}",
            "annual_change is '-2%', and must be a number",
        ),
        ("a: {start_year: 2025, percentile: 115}", "percentile is 115, .* from 0 to 100"),
        ("a: {start_year: 2025, percentile: 15}", "needs at least 3 countries"),
        ("a: {start_year: 2010, annual_change: 0}", r"start_year must be 2021 .* got 2010"),
        ("reference: {start_year: 2025, annual_change: 0}", "cannot be named 'reference'"),
        ("a: {start_year: 2025, annual_change: 0}\n" * 2, "the key 'a' twice"),
        (
            "a: {start_year: 2025, change_percent: -5, baseline_year: 1990, target_year: 2030}",
            "baseline_year must be .* from 2000 to 2021",
        ),
        (
            "a: {start_year: 2025, change_percent: -5, baseline_year: 2015, target_year: 2025}",
            "target_year must be later than start_year",
        ),
    ],
)
def test_invalid_file_is_named_with_the_key_and_the_accepted_values(tmp_path, text, message):
    (tmp_path / "scenarios.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        project_scenarios(simulate_deaths().head(22), tmp_path / "scenarios.yaml")
