import numpy as np
import pytest

from burdencast.lib import backtest
from burdencast.lib.errors import InputError


def test_scores_follow_their_formulas(tools):
    values = 100.0 + 2 * np.arange(20)
    rows = backtest(tools.make_table({"A": values}), [2003, 2005], 3, model="naive")
    assert rows[["origin", "lead"]].to_numpy().tolist() == [
        [origin, lead] for origin in (2003, 2005) for lead in (1, 2, 3)
    ]
    assert rows["actual"].tolist() == values[rows["year"] - 1990].tolist()
    assert rows["value"].tolist() == pytest.approx(values[rows["origin"] - 1990])
    assert rows["scaled_error"].tolist() == pytest.approx(rows["lead"].tolist())
    assert rows["percent_error"].iloc[0] == pytest.approx(-100 * 2 / 128)
    lower, upper = rows["trend_lower_95"], rows["trend_upper_95"]
    assert rows["covered"].equals(rows["actual"].between(lower, upper))
    penalty = 40 * (rows["actual"] - upper).clip(lower=0)
    assert rows["interval_score"].tolist() == pytest.approx(list((upper - lower + penalty) / 2))


def test_scored_years_do_not_affect_the_forecast(table_by_age):
    table = table_by_age.query("location == 'Peru' and sex == 'Both'")
    changed = table.assign(value=table["value"].where(table["year"] <= 2014, 1.05 * table["value"]))
    before, after = backtest(table), backtest(changed)
    assert set(before["origin"]) == {2014}
    columns = ["value", "trend_lower_95", "trend_upper_95"]
    assert before[columns].equals(after[columns])
    assert (before["actual"] < after["actual"]).all()


@pytest.mark.parametrize("origins", [2019, [2000, 1980], []])
def test_origin_outside_the_table_raises(tools, origins):
    with pytest.raises(InputError, match="from 1990 to 2018"):
        backtest(tools.make_table(tools.simulate_growth(1)), origins)
