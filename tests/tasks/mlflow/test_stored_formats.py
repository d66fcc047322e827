"""Today's code opens what the releases of each format stored; see stored_formats/build.py."""

import io
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow import MlflowClient

from burdencast import lib
from burdencast.cli.forecast import forecast
from burdencast.cli.progression import score_patients
from burdencast.configs.projection import STEP_NAMES, ProjectionSettings
from burdencast.flows.retrain import retrain
from burdencast.lib import read
from burdencast.lib.data.demo import write_release
from burdencast.lib.data.table import KEYS
from burdencast.lib.forecaster import Forecaster

STORED_FORMATS = Path(__file__).with_name("stored_formats")
LAST_NEAR_YEAR = 2026  # seven years on, where today's projection changes a forecast little
WITHOUT_BURDENCAST = """
import sys, mlflow, pandas
sys.modules["country_converter"] = None  # their requirement, which these labels do not call on
history, patients, out = sys.argv[1:]
model = mlflow.pyfunc.load_model("models:/burdencast@champion")
model.predict(pandas.read_csv(history), params={"horizon": 29}).to_csv(out + "/29.csv", index=False)
assert "/artifacts/code/" in sys.modules["burdencast.lib.forecaster"].__file__
model = mlflow.pyfunc.load_model("models:/burdencast-progression/1")
model.predict(pandas.read_csv(patients)).to_csv(out + "/scored.csv", index=False)
"""


@pytest.fixture(params=["format1", "format2"])
def recorded(request):
    """The directory of the inputs and outputs that a release recorded."""
    return STORED_FORMATS / request.param


@pytest.fixture
def store_uri(recorded, unpack_workspace, tmp_path, monkeypatch):
    """The URI of that release's MLflow store. Its workspace is BURDENCAST_HOME."""
    root = unpack_workspace(tmp_path / "old", format_name=recorded.name)
    monkeypatch.setenv("BURDENCAST_HOME", str(root))
    return f"sqlite:///{root}/mlflow.db"


def invoke_command(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def assert_table_matches(actual, path):
    expected = pd.read_csv(path)
    inputs = ["source", *pd.read_csv(path.with_name("patients.csv"))]
    outputs = expected.columns.drop(inputs, errors="ignore")
    actual = pd.read_csv(io.StringIO(actual[outputs].to_csv(index=False)))
    pd.testing.assert_frame_equal(actual, expected[outputs], check_dtype=False)


def assert_forecast_matches(actual, path):
    expected = pd.read_csv(path).set_index([*KEYS, "year"])
    actual = actual.set_index([*KEYS, "year"])
    assert sorted(actual.index) == sorted(expected.index)
    assert (actual["lower_95"] < actual["value"]).all()
    assert (actual["value"] < actual["upper_95"]).all()
    near = expected.query(f"year <= {LAST_NEAR_YEAR}")["value"]
    assert actual.loc[near.index, "value"].to_numpy() == pytest.approx(near, rel=0.05)


def load_forecaster(unpack_workspace, directory, format_name):
    root = unpack_workspace(directory, format_name=format_name)
    return Forecaster.load(next(root.rglob("forecaster.safetensors")))


def test_format_1_weights_give_their_recorded_forecast_without_the_projections_steps(
    unpack_workspace, tmp_path
):
    stored = load_forecaster(unpack_workspace, tmp_path, "format1")
    stored = replace(stored, projection=ProjectionSettings(disabled_steps=STEP_NAMES))
    actual = stored.forecast(read(STORED_FORMATS / "format1/history.csv"), 7)
    expected = pd.read_csv(STORED_FORMATS / "format1/forecast_7.csv")
    actual, expected = (x.sort_values([*KEYS, "year"])["value"] for x in (actual, expected))
    assert actual.to_numpy() == pytest.approx(expected, rel=1e-5)


def test_format_2_weights_run_through_todays_projection(unpack_workspace, tmp_path):
    """They are the pretrained network's, which is also the default."""
    table = read(STORED_FORMATS / "format2/history.csv")
    actual = load_forecaster(unpack_workspace, tmp_path, "format2").forecast(table, 29)
    pd.testing.assert_frame_equal(actual, lib.forecast(table, 29))


@pytest.mark.parametrize("horizon", [7, 29])
def test_the_forecast_command_runs_the_old_champion(recorded, store_uri, tmp_path, horizon):
    out = tmp_path / "forecast.csv"
    invoke_command(
        forecast,
        recorded / "history.csv",
        "--model",
        "champion",
        "--horizon",
        horizon,
        "--out",
        out,
    )
    assert_forecast_matches(pd.read_csv(out), recorded / f"forecast_{horizon}.csv")


def test_the_score_command_runs_the_old_progression_model(recorded, store_uri, tmp_path):
    invoke_command(
        score_patients, recorded / "patients.csv", "--model", 1, "--out", tmp_path / "scored.csv"
    )
    assert_table_matches(pd.read_csv(tmp_path / "scored.csv"), recorded / "scored.csv")


def test_the_old_models_scripts_run_on_the_installed_code(recorded, store_uri, load_pyfunc):
    """As in the manual, burdencast is imported first, and so hides the model's copy of it."""
    model = load_pyfunc(store_uri, "models:/burdencast@champion")
    actual = model.predict(read(recorded / "history.csv"), params={"horizon": 7})
    assert_forecast_matches(actual, recorded / "forecast_7.csv")
    assert "/artifacts/code/" not in sys.modules["burdencast.lib.forecaster"].__file__
    model = load_pyfunc(store_uri, "models:/burdencast-progression/1")
    assert_table_matches(
        model.predict(pd.read_csv(recorded / "patients.csv")), recorded / "scored.csv"
    )


def test_the_old_models_run_their_own_code_where_burdencast_is_not_imported(
    recorded, store_uri, tmp_path
):
    command = [
        sys.executable,
        "-c",
        WITHOUT_BURDENCAST,
        recorded / "history.csv",
        recorded / "patients.csv",
        tmp_path,
    ]
    subprocess.run(
        command, env=os.environ | {"MLFLOW_TRACKING_URI": store_uri}, cwd=tmp_path, check=True
    )
    assert_table_matches(pd.read_csv(tmp_path / "29.csv"), recorded / "forecast_29.csv")
    assert_table_matches(pd.read_csv(tmp_path / "scored.csv"), recorded / "scored.csv")


def test_the_next_release_is_compared_with_the_old_one_and_its_champion(
    prefect_client, recorded, store_uri, tmp_path, no_figures
):
    assert retrain() == []
    published = tmp_path / "old" / "published"
    assert '"version": "1"' in (published / "metadata.json").read_text()
    stored_forecast = next((tmp_path / "old" / "artifacts").rglob("forecast.csv"))
    assert (published / "forecast.csv").read_bytes() == stored_forecast.read_bytes()
    release, _ = write_release(tmp_path, year=2021, revision=1.05, locations=2)
    release.rename(tmp_path / "old" / "inbox" / release.name)
    assert retrain() == ["simulated GBD 2021 (to 2021)"]

    champion = MlflowClient(store_uri, store_uri).get_model_version_by_alias(
        "burdencast", "champion"
    )
    assert int(champion.version) == 2
    assert "all 6 of the champion's series" in champion.tags["gate_reason"]
    out = next((tmp_path / "old" / "outputs").iterdir())
    assert pd.read_csv(out / "revisions.csv")["change"].to_numpy() == pytest.approx(0.05)
    previous = pd.read_csv(out / "previous_forecast.csv")
    expected = pd.read_csv(recorded / "forecast_7.csv").query("year <= 2021")
    assert sorted(previous["value"]) == pytest.approx(sorted(expected["value"]))
