"""Each step has a simulated case that passes with it and fails without it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from burdencast.configs.projection import STEP_NAMES
from burdencast.configs.study import load_settings
from burdencast.lib import forecast
from burdencast.lib.data.table import BANDS, KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.forecaster import Forecaster, fit_forecaster
from burdencast.lib.projection.context import solve_penalized

YEARS = np.arange(30)
ADULT_AGES = [f"{age}-{age + 4} years" for age in range(25, 85, 5)]


def build_table(column, values_by_label, first_year=1990, **labels):
    """Return a table of rates with one series for each label of `column`."""
    values = pd.DataFrame(values_by_label).rename_axis(index="year", columns=column)
    table = values.stack().rename("value").reset_index()
    labels = {"measure": "Deaths", "metric": "Rate", "cause": "Diabetes mellitus"} | labels
    labels.pop(column, None)
    return table.assign(year=table["year"] + first_year, **labels)


def project(table, column, overrides=(), value="value", **options):
    """Return the forecast to 2050 as [year, label of `column`]."""
    result = forecast(table, settings=load_settings(overrides=overrides), to=2050, **options)
    return result.pivot(index="year", columns=column, values=value)


def simulate_rates(growth, noise=0.002, seed=0, level=100):
    """Return rates with the yearly `growth`, plus a random walk with steps of size `noise`."""
    steps = growth + noise * np.random.default_rng(seed).standard_normal(len(YEARS))
    return level * np.exp(steps.cumsum())


def compute_growth(values):
    return np.log(values).diff().dropna()


def check_remove_shocks(project, export):
    rates = simulate_rates(0.01)
    table = build_table("location", {"A": np.r_[rates, 1.2 * rates[-1], 1.4 * rates[-1]]})
    expected = project(table.query("year < 2020"), "location").loc[2030:]
    np.testing.assert_allclose(project(table, "location").loc[2030:], expected, rtol=0.02)


def check_pool_regions(project, export):
    """The same noisy history grows faster among rising neighbours than among falling ones."""
    rates = dict.fromkeys(["France", "Ghana"], simulate_rates(0, noise=0.025))
    for seed, location in enumerate(["Spain", "Italy", "Austria", "Belgium"], 1):
        rates[location] = simulate_rates(0.015, seed=seed)
    for seed, location in enumerate(["Mali", "Togo", "Benin", "Senegal"], 5):
        rates[location] = simulate_rates(-0.015, seed=seed)
    values = project(build_table("location", rates), "location").loc[2035]
    assert values["France"] > 1.05 * values["Ghana"]


def check_damp_growth(project, export):
    """A recent acceleration gives way to the history's trend, without a step in growth."""
    rates = simulate_rates(np.r_[np.full(20, 0.01), np.linspace(0.01, 0.03, 10)], noise=0)
    growth = compute_growth(project(build_table("location", {"A": rates}), "location")["A"])
    expected = 0.01 * 0.99 ** np.arange(27, 32)  # the winsorized mean ignores the last years
    np.testing.assert_allclose(growth.loc[2046:], expected, rtol=0.15)
    assert growth.diff().loc[2025:].between(-0.003, 0.0005).all()


def check_fade_peers(project, export):
    """Falling peers change a rising series' first years, and not its long-run growth."""
    rates = {"A": simulate_rates(0.01, noise=0.02)}
    peers = {f"Peer {seed}": simulate_rates(-0.02, noise=0.02, seed=seed) for seed in range(1, 30)}
    alone, together = (
        compute_growth(project(build_table("location", series), "location")["A"])
        for series in (rates, rates | peers)
    )
    assert (alone - together).loc[:2025].mean() > 0.002
    np.testing.assert_allclose(together.loc[2045:], alone.loc[2045:], atol=3e-4)


def check_follow_count_trend(project, export):
    """A smooth count stays smooth, although the UN's population of Qatar falls from 2019."""
    counts = simulate_rates(0.03, noise=0)
    table = build_table("location", {"Qatar": counts}, metric="Number", age="All ages")
    values = project(table, "location").loc[:2022, "Qatar"]
    np.testing.assert_allclose(values, counts[-1] * np.exp(0.03 * np.arange(1, 4)), rtol=0.015)


def check_apply_ageing(project, export):
    """Without age groups, constant rates by age still give the count of an ageing population."""
    cells = export.simulate_cells(["Iran"], trend=0)
    table = export.build_table(cells).query("sex == 'Both'")
    totals = table[table["age"].isin(["All ages", "Age-standardized"])]
    expected = forecast(table, to=2050, model="constant_rates")
    expected = expected.query("year == 2050 and age == 'All ages' and metric == 'Number'")
    actual = project(totals, ["age", "metric"]).loc[2050, ("All ages", "Number")]
    assert actual == pytest.approx(expected["value"].item(), rel=0.08)


def check_match_age_total(project, export):
    """Age groups whose noise cancels in their sum follow the sum's smooth trend."""
    total = simulate_rates(np.r_[np.zeros(20), np.linspace(0, 0.03, 10)], noise=0)
    share = 0.5 + 0.01 * np.random.default_rng(0).standard_normal(len(YEARS))
    rates = {"<1 year": total * share, "1-4 years": total * (1 - share)}
    summed = project(build_table("age", rates), "age").sum(axis=1)
    expected = project(build_table("location", {"A": total}), "location")["A"]
    np.testing.assert_allclose(summed.loc[:2030], expected.loc[:2030], rtol=0.005)


def check_add_cohort_effect(project, export):
    """A rise among those under 50 reaches the ages that they enter, and not the oldest."""
    rates = {age: simulate_rates(0.02 * (age < "50"), seed=1) for age in ADULT_AGES}
    values = project(build_table("age", rates), "age")
    change = np.log(values.loc[2040] / values.loc[2020])
    assert change["60-64 years"] - change["80-84 years"] > 0.1


def check_pooling(column, labels, project, export):
    """Two series with a stable ratio keep it, although their last years differ."""
    first = simulate_rates(0.02)
    second = first / 10 * np.r_[np.ones(len(YEARS) - 3), 1.004, 1.012, 1.024]
    values = project(build_table(column, dict(zip(labels, (first, second), strict=True))), column)
    assert 0.097 < values.loc[2050, labels[1]] / values.loc[2050, labels[0]] < 0.106


def check_smooth_ages(project, export):
    rates = {
        age: simulate_rates(0.01, noise=0.01, seed=index, level=1)
        for index, age in enumerate(ADULT_AGES)
    }
    rates = {age: 1.5**index * v / v[-1] for index, (age, v) in enumerate(rates.items())}
    logs = np.log(project(build_table("age", rates), "age").loc[2050, ADULT_AGES])
    assert abs(np.diff(logs, 2)).max() < 0.03


def check_saturate_growth(project, export):
    """Prevalence levels off below its ceiling, and its YLDs do so with it."""
    prevalence = simulate_rates(0.05, level=5000)
    table = build_table("measure", {"Prevalence": prevalence, "YLDs": prevalence / 15})
    values = project(table, "measure")
    assert 35_000 < values.loc[2050, "Prevalence"] < 40_000
    np.testing.assert_allclose(values["YLDs"], values["Prevalence"] / 15, rtol=1e-3)


def check_adjust_bounds(project, export):
    """A smooth trend may stall or speed up: 2050's interval allows for most of its change."""
    rates = simulate_rates(0.015, noise=0)
    result = project(build_table("location", {"A": rates}), "location", value=BANDS).loc[2050]
    median, lower, upper = np.log([result[name, "A"] for name in ("value", "lower_95", "upper_95")])
    assert min(median - lower, upper - median) > 0.7 * (median - np.log(rates[-1]))


def check_interpolate_both_sexes(project, export):
    female, male = simulate_rates(0.004, level=70), simulate_rates(-0.002, seed=1, level=68)
    rates = {"Female": female, "Male": male, "Both": 0.52 * female + 0.48 * male}
    values = project(build_table("sex", rates, measure="Life expectancy", metric="Years"), "sex")
    np.testing.assert_allclose(values["Both"], 0.52 * values["Female"] + 0.48 * values["Male"])


CHECKS_BY_STEP = {
    "remove_shocks": check_remove_shocks,
    "pool_regions": check_pool_regions,
    "damp_growth": check_damp_growth,
    "fade_peers": check_fade_peers,
    "follow_count_trend": check_follow_count_trend,
    "apply_ageing": check_apply_ageing,
    "match_age_total": check_match_age_total,
    "add_cohort_effect": check_add_cohort_effect,
    "pool_measures": partial(check_pooling, "measure", ("Prevalence", "YLDs")),
    "pool_sexes": partial(check_pooling, "sex", ("Female", "Male")),
    "smooth_ages": check_smooth_ages,
    "saturate_growth": check_saturate_growth,
    "adjust_bounds": check_adjust_bounds,
    "interpolate_both_sexes": check_interpolate_both_sexes,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("step", STEP_NAMES)
def test_step_check_fails_only_when_step_is_disabled(step, export):
    CHECKS_BY_STEP[step](project, export)
    without_step = partial(project, overrides=[f"projection.disabled_steps=[{step}]"])
    with pytest.raises(AssertionError):
        CHECKS_BY_STEP[step](without_step, export)


def test_solve_penalized_matches_linear_system():
    values = np.random.default_rng(0).standard_normal((3, 6, 2))
    differences, strength = np.diff(np.eye(6), 2, axis=0), np.array([0.1, 30])
    penalty = differences.T @ differences
    expected = [
        np.linalg.solve(np.eye(6) + strength[lead] * penalty, values[..., lead].T)
        for lead in (0, 1)
    ]
    np.testing.assert_allclose(solve_penalized(values, penalty, strength).T, expected)


def test_trend_against_recent_direction_causes_no_turn():
    rates = simulate_rates(np.r_[np.full(20, 0.04), np.linspace(0.03, -0.03, 10)], noise=0)
    growth = compute_growth(project(build_table("location", {"A": rates}), "location")["A"])
    assert growth.max() < 0.001


def test_brief_slowdown_does_not_cancel_long_run_trend():
    rates = simulate_rates(np.r_[np.full(28, 0.03), 0.02, 0.012], noise=0)
    growth = compute_growth(project(build_table("location", {"A": rates}), "location")["A"])
    assert growth.loc[2040:].min() > 0.017


def test_series_for_both_sexes_that_is_no_mean_keeps_its_level():
    rates = {"Female": simulate_rates(0.03), "Male": simulate_rates(0, level=0.1)}
    values = project(build_table("sex", rates | {"Both": simulate_rates(0, level=2)}), "sex")
    assert values["Both"].between(1.8, 2.4).all()


def test_measures_with_opposite_trends_stay_apart():
    rates = {"Prevalence": simulate_rates(0.015), "Deaths": simulate_rates(-0.02, seed=1)}
    growth = compute_growth(project(build_table("measure", rates), "measure"))
    assert (growth["Prevalence"] > 0.004).all()
    assert (growth["Deaths"] < -0.004).all()


@pytest.mark.parametrize(
    ("age", "setting", "last_value", "expected"),
    [
        ("All ages", "prevalence_ceiling=0.3", 20_000, 30_000),
        ("18+ years", "prevalence_ceiling=0.3", 30_000, 50_000),
        ("18+ years", "age_group_prevalence_ceiling=0.4", 30_000, 40_000),
        ("All ages", "prevalence_ceiling=0.1", 48_000, 60_000),
    ],
)
def test_prevalence_approaches_ceiling_above_history(age, setting, last_value, expected):
    rates = {"A": last_value * 1.05 ** (YEARS - YEARS[-1])}
    table = build_table("location", rates, measure="Prevalence", age=age)
    result = forecast(table, settings=load_settings(overrides=[f"projection.{setting}"]), to=2050)
    assert 0.9 * expected < result["value"].max() < expected
    assert result["upper_95"].max() < 100_000
    assert any("saturate at" in sentence for sentence in result.attrs["assumptions"])


def test_case_count_without_population_has_no_prevalence_ceiling():
    counts = {"Atlantis": 60_000 * 1.03 ** (YEARS - YEARS[-1])}
    table = build_table("location", counts, measure="Prevalence", metric="Number")
    assert project(table, "location").loc[2050, "Atlantis"] > 110_000


def test_ceiling_given_in_percent_raises_input_error():
    with pytest.raises(InputError, match=r"projection\.prevalence_ceiling.*not 40"):
        load_settings(overrides=["projection.prevalence_ceiling=40"])


def test_stored_forecaster_keeps_projection_settings(tools, tmp_path):
    settings = load_settings(overrides=["projection.prevalence_ceiling=0.3"])
    panel = tools.make_panel(tools.simulate_growth(1))
    fit_forecaster(panel, settings, tools.run_serially).save(tmp_path / "model")
    assert Forecaster.load(tmp_path / "model").projection == settings.projection


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_future_population_changes_counts_and_no_age_specific_rate(export, tmp_path):
    cells = export.simulate_cells(["Peru"])
    last = cells.query("year == 2021")[["location", "sex", "age", "people"]]
    results = []
    for factor in (1, 1.01):
        years = [
            last.assign(year=2021 + lead, value=last["people"] * factor**lead) for lead in range(30)
        ]
        pd.concat(years).drop(columns="people").to_csv(tmp_path / "population.csv", index=False)
        result = forecast(
            export.build_table(cells), to=2050, population=tmp_path / "population.csv"
        )
        results.append(result.query("year == 2050").set_index(KEYS)["value"].unstack("metric"))
    ratios = results[1] / results[0]
    np.testing.assert_allclose(ratios["Rate"], 1)
    np.testing.assert_allclose(ratios["Number"].dropna(), 1.01**29)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_all_age_rate_follows_count_trend_and_not_future_population(tmp_path):
    population, counts = 1e6 * 1.01**YEARS, simulate_rates(np.linspace(0, 0.04, len(YEARS)))
    values = {"Number": counts, "Rate": 1e5 * counts / population}
    table = build_table("metric", values, location="Atlantis", age="All ages")
    future = pd.DataFrame({"location": "Atlantis", "year": range(2019, 2051)})
    future.assign(value=1e6 * 0.97**future.index).to_csv(tmp_path / "population.csv", index=False)
    result = project(table, "metric")
    shrinking = project(table, "metric", population=tmp_path / "population.csv")
    np.testing.assert_allclose(shrinking["Rate"], result["Rate"])
    expected = project(table.query("metric == 'Number'"), "metric")["Number"]
    np.testing.assert_allclose(result.loc[:2021, "Number"], expected.loc[:2021], rtol=5e-4)


def test_forecast_does_not_depend_on_horizon(export):
    table = export.build_table(export.simulate_cells(["Peru"])).query("sex == 'Male'")
    first_year = forecast(table, 1)
    expected = forecast(table, to=2050).query("year == 2022")
    np.testing.assert_allclose(first_year[BANDS], expected[BANDS], rtol=1e-6)


def test_assumptions_name_only_steps_that_acted(export):
    def get_text(table):
        return " ".join(forecast(table, to=2050).attrs["assumptions"])

    by_age = get_text(export.build_table(export.simulate_cells(["Peru"])))
    single = get_text(build_table("location", {"A": simulate_rates(0.01)}))
    for phrase in ("neighbouring age groups", "Adults carry", "sexes moved together"):
        assert phrase in by_age
        assert phrase not in single
    assert "halfway after 15 years" in single


def test_a_steep_rise_in_a_short_history_does_not_last():
    table = build_table("location", {"A": simulate_rates(0.07)[:14]}, first_year=2010)
    overrides = ["projection.disabled_steps=[saturate_growth]"]
    growth = compute_growth(project(table, "location", overrides)["A"])
    assert growth.loc[2025] > 0.05
    assert 0.02 < growth.loc[2050] < 0.03
