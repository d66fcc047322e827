"""Seeded properties: a forecast depends on what a table means, not on how it is written."""

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import add_totals, forecast
from burdencast.lib.data.table import BANDS, KEYS

AGE_STYLES = [
    ("{first}-{last} yrs", "{first} years and over"),
    ("YEARS{first}-{last}", "YEARS{first}PLUS"),
    ("[{first},{end})", "[{first},Inf)"),
    ("De {first} a {last} años", "{first} y más"),
]
SPELLINGS = {
    "Japan": ["Japon", "日本", "JPN"],
    "Germany": ["Allemagne", "GERMANY", "Deutschland"],
    "Male": ["males", "M", "Men"],
    "Female": ["Women", "F", "Mujeres"],
    "Both": ["Persons", "both sexes", "T"],
    "All ages": ["all", "All Ages"],
    "Age-standardized": ["age standardised", "Age-adjusted"],
    "Deaths": ["deaths", "Décès"],
    "Number": ["number"],
    "Rate": ["RATE"],
}


@pytest.fixture(scope="module")
def table(export):
    """Two countries and a province, with sexes, ages, and totals over both."""
    table = export.build_table(export.simulate_cells(["Japan", "Germany", "Peru"]))
    return table.replace({"location": {"Peru": "Highlands"}}).query("year >= 2005")


@pytest.fixture(scope="module")
def expected(table):
    return forecast_bands(table)


def forecast_bands(table):
    return forecast(table, to=2040).set_index([*KEYS, "year"])[BANDS]


@pytest.mark.parametrize("seed", range(2))
def test_forecast_is_invariant_to_row_order(table, expected, seed):
    pd.testing.assert_frame_equal(forecast_bands(table.sample(frac=1, random_state=seed)), expected)


@pytest.mark.parametrize("seed", range(3))
def test_forecast_is_invariant_to_label_spelling(export, table, expected, seed):
    rng = np.random.default_rng(seed)
    spellings = {label: str(rng.choice(choices)) for label, choices in SPELLINGS.items()}
    for index, age in enumerate(export.AGES):
        style = AGE_STYLES[rng.integers(len(AGE_STYLES))][age == export.AGES[-1]]
        spellings[age] = style.format(first=5 * index, last=5 * index + 4, end=5 * index + 5)
    result = forecast_bands(table.replace(spellings))
    result = result.rename(index={spelling: label for label, spelling in spellings.items()})
    pd.testing.assert_frame_equal(result.sort_index(), expected.sort_index())


@pytest.mark.parametrize("seed", range(3))
def test_forecast_is_invariant_to_redundant_age_groups(table, expected, seed):
    rng = np.random.default_rng(seed)
    bounds = [sorted(5 * rng.choice(10, 2, replace=False) * 2) for _ in range(3)]
    ranges = [f"{start}-{end - 1}" for start, end in bounds] + [f"{5 * rng.integers(1, 18)}+"]
    extended = add_totals(table, ranges)
    assert extended["age"].nunique() > table["age"].nunique() + 1
    np.testing.assert_allclose(forecast_bands(extended).loc[expected.index], expected, rtol=1e-6)


def test_state_named_like_country_is_forecast_like_identical_states(table):
    state = table.query("location == 'Highlands' and sex == 'Both'")
    states = pd.concat(state.assign(location=name) for name in ("Georgia", "Ohio", "Texas"))
    values = forecast_bands(states)["value"].unstack("location")
    np.testing.assert_allclose(values["Georgia"], values["Ohio"], rtol=1e-5)


def test_one_country_under_several_names_gets_equal_forecasts(table):
    japan = table.query("location == 'Japan' and sex == 'Both' and age == 'All ages'")
    values = forecast_bands(pd.concat(japan.assign(location=x) for x in ("Japan", "Japon", "日本")))
    values = values["value"].unstack("location")
    np.testing.assert_allclose(values.min(axis=1), values.max(axis=1), rtol=1e-5)
