"""Any model of a study forecasts a table, for comparison."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

from burdencast.lib import forecast
from burdencast.lib.models.interface import MODELS


@pytest.fixture(scope="module")
def table(export):
    return export.build_table(export.simulate_cells(["Peru"]))


def get_rates_by_age(export, table):
    by_age = export.pivot_column(table, "age", metric="Rate", sex="Male")
    return by_age[export.AGES].to_numpy()


def test_constant_rates_repeat_last_year(export, table):
    result = forecast(table, 5, model="constant_rates")
    np.testing.assert_allclose(
        get_rates_by_age(export, result), np.tile(get_rates_by_age(export, table)[-1], (5, 1))
    )


def test_lee_carter_follows_the_first_principal_component(export, table):
    logs = np.log(get_rates_by_age(export, table))
    component = PCA(1).fit(logs)
    index = component.transform(logs)[:, 0]
    expected = logs[-1] + 5 * np.diff(index).mean() * component.components_[0]
    result = forecast(table, 5, model="lee_carter")
    np.testing.assert_allclose(np.log(get_rates_by_age(export, result)[-1]), expected, atol=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_single_model_matches_study_forecast(tools, model):
    table, settings = (
        tools.make_table(tools.simulate_growth(2)),
        tools.load_settings(f"models=[{model}]"),
    )
    *_, scored = tools.compare_models(table, settings)
    result = forecast(table, 7, settings, model=model, until=2012)
    assert set(result["model"]) == {model}
    np.testing.assert_allclose(result["value"], scored[model].median.ravel())
    np.testing.assert_allclose(result["trend_upper_95"], scored[model].upper_95.ravel())
