"""Whatever adds up in a history adds up in its forecast, and in every draw."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import forecast
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError

YEARS = np.arange(30)
OTHER_STANDARD = np.linspace(3, 0.1, 20) / np.linspace(3, 0.1, 20).sum()


@pytest.fixture(scope="module")
def table(export):
    cells = export.simulate_cells(
        ["Australia", "New Zealand"], ["Type X", "Type Y"], 2019, first_age=3
    )
    cells = export.add_total(cells, "cause", "A parent with another name")
    return export.build_table(export.add_total(cells, "location", "Australasia"), OTHER_STANDARD)


@pytest.fixture(scope="module")
def future(table):
    return forecast(table, to=2050)


@pytest.fixture(scope="module")
def draws(table):
    return forecast(table, horizon=2, draws=20).astype(dict.fromkeys(KEYS, "str"))


@pytest.mark.parametrize("result", ["future", "draws"])
@pytest.mark.parametrize(
    ("column", "total"),
    [
        ("sex", "Both"),
        ("age", "All ages"),
        ("cause", "A parent with another name"),
        ("location", "Australasia"),
    ],
)
def test_counts_add_up(export, request, result, column, total):
    parts = export.pivot_column(request.getfixturevalue(result), column, metric="Number")
    np.testing.assert_allclose(parts.pop(total), parts.sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("result", ["future", "draws"])
def test_standardized_rates_keep_the_tables_own_standard(export, request, result):
    rates = export.pivot_column(request.getfixturevalue(result), "age", metric="Rate")
    expected = rates[export.AGES[3:]] @ OTHER_STANDARD[3:]
    np.testing.assert_allclose(rates["Age-standardized"], expected, rtol=1e-3)


def test_causes_imply_one_population_and_it_adds_up(export, future):
    metrics = export.pivot_column(future, "metric").dropna()
    population = (metrics["Number"] / metrics["Rate"]).unstack("cause")
    np.testing.assert_allclose(population.max(axis=1), population.min(axis=1), rtol=1e-9)
    locations = population["Type X"].unstack("location")
    np.testing.assert_allclose(locations.pop("Australasia"), locations.sum(axis=1), rtol=1e-6)


def test_asking_for_totals_changes_no_part(table, future):
    parts = table.query("location != 'Australasia' and sex != 'Both' and cause == 'Type X'")
    alone = forecast(parts, to=2050)
    both = alone.merge(future, on=[*KEYS, "year"])
    assert len(both) == len(alone)
    np.testing.assert_allclose(both["value_x"], both["value_y"], rtol=2e-3)


def test_a_totals_interval_is_narrower_than_its_parts_but_not_as_if_they_were_independent(
    export, future
):
    future = future.assign(width=future["upper_95"] - future["lower_95"]).query("year == 2030")
    widths = export.pivot_column(
        future, "age", "width", metric="Number", sex="Male", cause="Type X"
    )
    total = widths.pop("All ages")
    assert (total < 0.95 * widths.sum(axis=1)).all()
    assert (total > 1.3 * np.sqrt((widths**2).sum(axis=1))).all()


def test_draws_are_seeded_spread_as_the_intervals_and_hold_together_over_years(table, tools):
    selected = table.query("cause == 'Type X' and sex == 'Male' and metric == 'Number'")
    selected = selected.assign(release="GBD 2019")
    paths = forecast(selected, horizon=10, draws=1000)
    assert paths.equals(forecast(selected, horizon=10, draws=1000))
    other = forecast(selected, 10, tools.load_settings("seed=1"), draws=1000)
    assert not np.allclose(other["value"], paths["value"])

    quantiles = paths.groupby([*KEYS, "year"])["value"].quantile([0.025, 0.5, 0.975]).unstack()
    bounds = forecast(selected, horizon=10)[["lower_95", "value", "upper_95"]].to_numpy()
    assert (abs(quantiles.to_numpy() - bounds) < 0.15 * np.ptp(bounds, axis=1, keepdims=True)).all()
    one = paths.query("age == 'All ages' and location == 'Australia'")
    assert one.pivot(index="draw", columns="year", values="value").corr().loc[2028, 2029] > 0.95


@pytest.mark.parametrize("count", [0, 2.5, True, 10**9])
def test_a_bad_number_of_draws_is_refused(tools, count):
    with pytest.raises(InputError, match="Ask for 1 to"):
        forecast(tools.make_table(tools.simulate_growth(1)), draws=count)


def make_series(tools, values, **labels):
    return tools.make_table({labels.pop("location", "Here"): values}, **labels)


def test_a_total_with_two_sets_of_parts_keeps_both(tools, export):
    a, b, c, d = tools.simulate_growth(4).values()
    table = pd.concat(
        [
            make_series(tools, a + b + c + d, measure="DALYs"),
            make_series(tools, a + b, measure="YLLs"),
            make_series(tools, c + d, measure="YLDs"),
            make_series(tools, a + c, measure="DALYs", sex="Male"),
            make_series(tools, b + d, measure="DALYs", sex="Female"),
        ]
    )
    value = forecast(table, to=2050).pivot(index="year", columns=["measure", "sex"], values="value")
    total = value["DALYs", "Both"]
    np.testing.assert_allclose(value["YLLs", "Both"] + value["YLDs", "Both"], total, rtol=1e-5)
    np.testing.assert_allclose(value["DALYs", "Male"] + value["DALYs", "Female"], total, rtol=1e-5)


@pytest.mark.parametrize(
    "part",
    [
        {"cause": "Diabetes mellitus type 2"},
        {"sex": "Male"},
        {"risk": "Smoking"},
        {"age": "70+ years"},
    ],
)
def test_a_part_stays_within_its_total_when_the_rest_is_missing(tools, part):
    total = 1000 * 1.01**YEARS
    table = pd.concat([make_series(tools, total), make_series(tools, 300 * 1.05**YEARS, **part)])
    ((column, label),) = part.items()
    for future in forecast(table, to=2050), forecast(table, to=2050, draws=10):
        inside = (future[column] == label).to_numpy()
        share = future["value"].to_numpy()[inside] / future["value"].to_numpy()[~inside]
        assert share.max() <= 1 + 1e-9
        assert np.median(share) > 0.9


def test_an_identity_that_the_history_breaks_is_not_imposed(tools):
    male, female, _ = tools.simulate_growth(3).values()
    both = make_series(tools, 0.8 * (male + female))
    sexes = [make_series(tools, male, sex="Male"), make_series(tools, female, sex="Female")]
    together = forecast(pd.concat([both, *sexes]), to=2050).query("sex == 'Both'")
    np.testing.assert_allclose(together["value"], forecast(both, to=2050)["value"], rtol=0.05)


def test_states_add_up_to_their_country_beside_other_countries(tools, export):
    *states, other = tools.simulate_growth(4).values()
    locations = dict(zip(["North", "South", "West"], states, strict=True))
    table = tools.make_table(locations | {"India": sum(states), "Nepal": other})
    value = export.pivot_column(forecast(table, to=2050), "location", metric="Number")
    np.testing.assert_allclose(value["India"], value[list(locations)].sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("with_counts", [True, False])
def test_shares_of_all_causes_still_make_100_percent(tools, export, with_counts):
    causes = {"Injuries": 100 * 0.98**YEARS, "Others": 200 * 1.03**YEARS}
    causes["All causes"] = sum(causes.values())
    parts = [
        make_series(tools, values / causes["All causes"], cause=cause, metric="Percent")
        for cause, values in causes.items()
    ]
    parts += [
        make_series(tools, values, cause=cause) for cause, values in causes.items()
    ] * with_counts
    future = forecast(pd.concat(parts), to=2050)
    shares = export.pivot_column(future, "cause", metric="Percent")
    np.testing.assert_allclose(shares["Injuries"] + shares["Others"], 1, rtol=1e-5)
    if with_counts:
        counts = export.pivot_column(future, "cause", metric="Number")
        np.testing.assert_allclose(shares["Injuries"], counts["Injuries"] / counts["All causes"])


@pytest.mark.parametrize(
    ("ages", "message"),
    [
        (["15-49 years", "40-69 years"], "15-49 years and 40-69 years overlap"),
        (["20-24 years", "30-34 years"], "a gap between 20-24 years and 30-34 years"),
    ],
)
def test_ages_that_overlap_or_have_gaps_are_named_and_still_forecast(tools, ages, message):
    table = pd.concat([make_series(tools, 100 * 1.02**YEARS, age=age) for age in ages])
    with pytest.warns(UserWarning, match=message):
        assert set(forecast(table)["age"]) == set(ages)


@pytest.mark.parametrize(
    ("column", "total", "parts"),
    [
        ("age", "All ages", ["<65", "65+", "Not stated"]),
        ("sex", "Both", ["Male", "Female", "Other"]),
    ],
)
def test_total_includes_unknown_age_or_sex(tools, export, column, total, parts):
    values = dict(zip(parts, tools.simulate_growth(3).values(), strict=True))
    values[total] = sum(values.values())
    table = pd.concat(make_series(tools, values[label], **{column: label}) for label in values)
    result = export.pivot_column(forecast(table, to=2050), column, metric="Number")
    np.testing.assert_allclose(result.pop(total), result.sum(axis=1), rtol=1e-6)
