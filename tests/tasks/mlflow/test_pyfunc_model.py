"""The registered models as MLflow loads and serves them."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server
from packaging.utils import canonicalize_name

from burdencast.lib.errors import InputError
from burdencast.lib.progression.model import ProgressionModel
from burdencast.lib.runtime.fingerprints import ROOT, get_dependency_versions, read_package_files
from burdencast.lib.runtime.workspace import Workspace
from burdencast.tasks.mlflow import progression, ui_urls
from burdencast.tasks.mlflow.store import get_mlflow_client, get_tracking_uri
from burdencast.tasks.mlflow.tracking import track_run

RECORDED = Path(__file__).with_name("stored_formats") / "format1"
FORECASTER, PROGRESSION = "models:/burdencast@champion", "models:/burdencast-progression/1"
# Prints the modules that the model's own copy of the code imports in order to predict.
IN_A_FRESH_PROCESS = """
import builtins, os, sys, mlflow, pandas
used, plain_import = set(), builtins.__import__
def noting(name, globals=None, locals=None, fromlist=(), level=0):
    if not level and str((globals or {}).get("__name__")).startswith("burdencast"):
        used.add(name.partition(".")[0])
    return plain_import(name, globals, locals, fromlist, level)
builtins.__import__ = noting
mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.read_csv(sys.argv[2]))
assert "/artifacts/code/" in sys.modules["burdencast.lib.errors"].__file__
assert os.environ["MLFLOW_DISABLE_TELEMETRY"] == "true"
print(*used)
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory, empty_mlflow_store, record_retraining, unpack_workspace):
    """The URI of a store with both models."""
    old = unpack_workspace(tmp_path_factory.mktemp("old"))
    patients = ProgressionModel.load(next(old.rglob("model.json")).read_bytes())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BURDENCAST_HOME", str(tmp_path_factory.mktemp("served")))
        shutil.copy(empty_mlflow_store, Workspace.open().mlflow_store)
        record_retraining()
        with track_run(ui_urls.PROGRESSION_EXPERIMENT, "progression") as run:
            progression.register_model(patients, run)
        assert (
            "hba1c"
            in get_mlflow_client()
            .get_model_version(progression.get_progression_model_name(), "1")
            .description
        )
        return get_tracking_uri()


@pytest.fixture
def post(registry, load_pyfunc):
    """Sends rows to MLflow's scoring server. Gives the status, and the answer as strict JSON."""

    def send(model_uri, table, **params):
        server = TestClient(scoring_server.init(load_pyfunc(registry, model_uri)))
        rows = json.loads(table.to_json(orient="records"))
        answer = server.post("/invocations", json={"dataframe_records": rows, "params": params})
        return answer.status_code, json.loads(answer.text, parse_constant=pytest.fail)

    return send


def history(country, first):
    years = range(first, 2020)
    values = [1000 + 17 * (year - 2000) for year in years]
    return pd.DataFrame({"country": country, "year": map(float, years), "value": values})


def test_the_forecaster_gets_every_column_and_answers_as_it_does_in_python(
    registry, load_pyfunc, forecaster
):
    model, table = load_pyfunc(registry, FORECASTER), pd.read_csv(RECORDED / "history.csv")
    table["source"] = "GBD"  # with the release and the bounds, this sets the published interval
    future = model.predict(table, params={"horizon": 12})
    pd.testing.assert_frame_equal(future, forecaster.forecast(table, 12))
    assert (future["upper_95"] > future["trend_upper_95"]).all()
    options = {"to": 2030, "until": 2018, "exclude_years": [2016, 2017]}
    options |= {"interval_type": "trend", "where": [f"location={table['location'][0]}"]}
    future = model.predict(table, params=options)
    pd.testing.assert_frame_equal(future, forecaster.forecast(table, **options))
    with pytest.raises(InputError, match="horizon"):
        model.predict(table, params={"horizon": -1})


@pytest.mark.filterwarnings("ignore:1 series left out")
def test_a_series_that_is_left_out_has_a_row_with_the_reason(post):
    table = pd.concat([history("Peru", 2000), history("Chad", 2018)])
    status, answer = post(FORECASTER, table, horizon=2)
    *peru, chad = answer["predictions"]
    assert status == 200
    assert [(row["location"], row["year"]) for row in peru] == [("Peru", 2020), ("Peru", 2021)]
    assert peru[0]["value"] == pytest.approx(1340, rel=0.01)
    assert (chad["location"], chad["year"], chad["value"]) == ("Chad", None, None)
    assert chad["model"].startswith("left out: too short")


def test_bad_input_is_refused_with_our_message(post):
    status, answer = post(FORECASTER, history("Chad", 2018))
    assert (status, "too short" in answer["message"]) == (400, True)
    status, answer = post(PROGRESSION, pd.DataFrame({"bmi": [30]}))
    assert (status, "needs the column 'age'" in answer["message"]) == (400, True)


def test_every_patient_gets_a_row(post):
    patients = pd.DataFrame({"BMI": [29.4, None, None], "age": [44, 50, None]})
    _, answer = post(PROGRESSION, patients.assign(smoker=["current", None, None]))
    whole, partial, empty = answer["predictions"]
    assert whole["prediction"] == pytest.approx(pd.read_csv(RECORDED / "scored.csv").prediction[0])
    assert partial["prediction"] > 0
    assert empty["prediction"] is None
    assert "age is missing" in empty["caution"]


@pytest.mark.parametrize(
    ("model_uri", "data"), [(FORECASTER, "history.csv"), (PROGRESSION, "patients.csv")]
)
def test_a_model_runs_on_its_own_code_and_requires_just_what_that_imports(
    registry, load_pyfunc, tmp_path, model_uri, data
):
    environment = {
        "MLFLOW_TRACKING_URI": registry,
        "MLFLOW_ALLOW_PICKLE_DESERIALIZATION": "false",
        "DO_NOT_TRACK": "1",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    command = [sys.executable, "-c", IN_A_FRESH_PROCESS, model_uri, RECORDED / data]
    modules = subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()
    providers = packages_distributions()
    used = {canonicalize_name(name) for module in modules for name in providers.get(module, [])}

    load_pyfunc(registry, model_uri)
    folder = Path(next(path for path in sys.path if path.endswith("/artifacts/code"))).parent
    pins = (folder / "requirements.txt").read_text().split()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", pin) for pin in pins)
    assert {pin.partition("==")[0] for pin in pins} == used & set(get_dependency_versions()) | {
        "mlflow"
    }
    shipped = {name for name in read_package_files(ROOT) if name.startswith(("lib/", "configs/"))}
    assert set(read_package_files(folder / "code" / "burdencast")) == shipped
    assert not list(folder.rglob("*.pkl"))
