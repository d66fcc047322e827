import io

import pandas as pd
import pytest
from click.testing import CliRunner
from mortality import simulate_deaths

from burdencast.cli.main import burdencast
from burdencast.lib import forecast, project_scenarios
from burdencast.lib.data.table import BANDS, IHME_CREDIT
from burdencast.lib.errors import InputError


@pytest.fixture
def run_forecast(tmp_path):
    """Runs the command on a table, in this process, and reads what it wrote."""

    def run_forecast(table, *options):
        table.to_csv(tmp_path / "data.csv", index=False)
        arguments = ["forecast", tmp_path / "data.csv", "--out", tmp_path / "future.csv", *options]
        CliRunner().invoke(burdencast, list(map(str, arguments)), catch_exceptions=False)
        return pd.read_csv(tmp_path / "future.csv")

    return run_forecast


def test_output_has_the_release_and_the_credit(run_forecast, make_table):
    result = run_forecast(make_table(), "--to", 2025)
    assert set(result["release"]) == {"GBD 2019"}
    assert set(result["credit"]) == {IHME_CREDIT}


def test_unused_setting_raises_with_the_equivalent_option(run_forecast, make_table):
    table = make_table()
    with pytest.raises(InputError, match=r"train_until has no effect .* --until YEAR"):
        run_forecast(table, "--horizon", 3, "--set", "train_until=2015")
    result = run_forecast(table, "--horizon", 3, "--until", 2015)
    expected = forecast(table, horizon=3, until=2015)
    assert result["year"].tolist() == expected["year"].tolist()
    assert result["value"].tolist() == pytest.approx(expected["value"].tolist())


def test_values_every_fifth_year_are_refused_for_that_cause(run_forecast, make_table):
    with pytest.raises(InputError, match="only every 5 years, and yearly values are needed"):
        run_forecast(make_table().query("year % 5 == 0"), "--horizon", 3)


def test_where_and_interval_type_give_the_rows_of_the_whole_forecast(run_forecast):
    options = ["--where", "location=Peru", "--where", "age=All ages", "--interval-type", "release"]
    result = run_forecast(simulate_deaths(), "--horizon", 3, *options)
    expected = forecast(simulate_deaths(), 3, interval_type="release")
    expected = expected.query("location == 'Peru' and age == 'All ages'").reset_index(drop=True)
    pd.testing.assert_frame_equal(result[BANDS], expected[BANDS])


def test_scenarios_are_written_as_project_scenarios_returns_them(run_forecast, tmp_path):
    path, table = tmp_path / "scenarios.yaml", simulate_deaths().query("location == 'Peru'")
    path.write_text("halt: {start_year: 2022, annual_change: 0}")
    result = run_forecast(table, "--horizon", 3, "--scenarios", path)
    columns = ["scenario", "value", "averted", "cumulative_averted_upper"]
    pd.testing.assert_frame_equal(
        result[columns], project_scenarios(table, path, horizon=3)[columns]
    )


@pytest.mark.parametrize("out", ["forecast.parquet", "forecast.json", "-"])
def test_each_output_format_holds_every_chunk(tmp_path, monkeypatch, make_table, out):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("burdencast.lib.projection.result.SERIES_PER_CHUNK", 1)
    table = pd.concat([make_table().assign(cause=cause) for cause in ("Stroke", "Asthma")])
    table.to_csv("data.csv", index=False)
    arguments = ["forecast", "data.csv", "--horizon", "2", "--out", out]
    stdout = CliRunner().invoke(burdencast, arguments, catch_exceptions=False).stdout
    if out == "-":
        result = pd.read_csv(io.StringIO(stdout))
    else:
        result = (pd.read_json if out.endswith(".json") else pd.read_parquet)(out)
    pd.testing.assert_frame_equal(result, forecast(table, 2), check_dtype=False)
