import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from burdencast.lib.trend_analysis.eapc import compute_eapc


def test_eapc_agrees_with_a_log_linear_regression_across_gaps():
    years = np.array([1990, 1991, 1995, 2000, 2010, 2011, 2021])
    values = 50 * np.exp(0.02 * (years - 1990) + np.random.default_rng(0).normal(0, 0.05, 7))
    fit = sm.OLS(np.log(values), sm.add_constant(years)).fit()
    result = compute_eapc(pd.DataFrame({"name": "a", "year": years, "value": values}), ["name"])
    expected = 100 * np.expm1([fit.params[1], *fit.conf_int()[1]])
    assert result.loc["a"].to_numpy() == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[1.0, 0, 2, 3], [1.0, 2], [1.0]])
def test_eapc_is_undefined_with_a_zero_or_too_few_years(values):
    table = pd.DataFrame({"name": "a", "year": range(len(values)), "value": values})
    assert compute_eapc(table, ["name"]).loc["a"].isna().all()
