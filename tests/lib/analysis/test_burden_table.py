import numpy as np
import pandas as pd
import pytest

from burdencast.lib.analysis.burden_table import build_burden_table


def test_each_estimate_keeps_its_own_year_and_bounds(make_study):
    study = make_study(locations=["A", "B"], measures=["Deaths"])
    table = study.table.query("location == 'A' or year > 1999").sample(frac=1, random_state=0)
    table.loc[table["year"] == 2021, ["lower", "upper"]] = np.nan
    forecast = study.forecast.query("location == 'A'")
    burden = build_burden_table(table, forecast, [2031]).set_index("location")
    assert burden["first_year"].tolist() == [1990, 2000]
    assert (
        burden.at["B", "first_lower"]
        == table.query("location == 'B' and year == 2000").lower.item()
    )
    assert burden["last_lower"].isna().all()
    assert burden.at["A", "forecast_upper"] == forecast.query("year == 2031")["upper_95"].item()
    assert burden.at["A", "forecast_extrapolation"]
    assert pd.isna(burden.at["B", "forecast_value"])


def test_changes_and_their_intervals(make_study):
    study = make_study(locations=["A"], measures=["Deaths"])
    table = study.table.query("year in (1990, 2021)").assign(value=[100.0, 150])
    table = table.assign(lower=table["value"] / 1.1, upper=table["value"] * 1.1)
    forecast = study.forecast.assign(change=100.0, change_lower_95=50.0, change_upper_95=200.0)
    (row,) = build_burden_table(table, forecast, [2031]).itertuples()
    spread = 1.1 ** (2**0.5)
    past = [50, 150 / spread - 100, 150 * spread - 100]
    assert [row.change, row.change_lower, row.change_upper] == pytest.approx(past)
    future = [row.forecast_change, row.forecast_change_lower, row.forecast_change_upper]
    assert future == pytest.approx([100, 50, 200])
