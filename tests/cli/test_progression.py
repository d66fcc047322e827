import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
lazy from mlflow import pyfunc

from burdencast.cli.main import burdencast
from burdencast.flows.progression import progression
from burdencast.lib.errors import InputError
from burdencast.lib.runtime.output_directory import list_outputs

MARKUP_NAME = "=<b>bmi</b> $x^$"


@pytest.fixture(scope="module")
def trained(create_command, simulate, quick):
    """One real run, on a file that lies in the output directory."""
    command = create_command()
    out = command.home.parent / "out"
    out.mkdir()
    cells = simulate(150).rename(columns={"bmi": MARKUP_NAME})
    cells.insert(0, "patient_id", [f"PRIVATE{i:04}" for i in range(150)])
    cells.to_csv(out / "clinic.csv", index=False)
    settings = ["--group", "patient_id"] + [
        word for setting in quick for word in ("--set", setting)
    ]
    output = command(
        "progression", out / "clinic.csv", "--target", "hba1c", "--out", out, *settings
    )
    return SimpleNamespace(command=command, out=out, output=output, cells=cells)


@pytest.fixture
def score(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("BURDENCAST_HOME", str(trained.command.home))

    def run_score(cells, model="1", out="scored.csv"):
        cells.to_csv(tmp_path / "new.csv", index=False)
        arguments = ["score", tmp_path / "new.csv", "--model", model, "--out", tmp_path / out]
        CliRunner().invoke(burdencast, list(map(str, arguments)), catch_exceptions=False)
        return pd.read_csv(tmp_path / out, dtype={"patient_id": str})

    return run_score


def test_the_files_follow_the_contract(trained):
    scores = pd.read_csv(trained.out / "scores.csv")
    assert list(scores)[:4] == ["model", "features", "relative_error", "mae"]
    full = scores[scores.features == "all"].set_index("model")
    assert set(full.index) == {"kernel", "adam", "sgd", "newton", "ridge", "svr", "kernel_ridge"}
    assert 0 < full.relative_error["kernel"] < 0.6
    assert scores.features.iloc[-1] == f"'{MARKUP_NAME}+smoker"
    importance = pd.read_csv(trained.out / "importance.csv")
    timings = pd.read_csv(trained.out / "timings.csv").head(3)
    assert set(timings.solver) == {"adam", "sgd", "newton"} and (timings.seconds > 0).all()
    columns = pd.read_csv(trained.out / "columns.csv").set_index("column")
    assert columns["mean"]["age"] == pytest.approx(trained.cells.age.mean())
    assert importance.feature.tolist() == [f"'{MARKUP_NAME}", "smoker", "age"]


def test_the_results_and_the_scores_are_for_their_owner_alone(trained, score, tmp_path):
    score(trained.cells)
    written = [*list_outputs(trained.out), tmp_path / "scored.csv"]
    assert len(written) > 6 and {path.stat().st_mode & 0o777 for path in written} == {0o600}


def test_every_patient_gets_a_row_even_a_last_one_that_is_mostly_empty(trained, score):
    cells = trained.cells.rename(columns=str.upper)
    cells.iloc[-1, 1:] = None
    assert score(cells).PATIENT_ID.tolist() == cells.PATIENT_ID.tolist()


def test_the_report_says_what_was_left_out_and_keeps_names_as_text(trained):
    page = (trained.out / "report.html").read_text()
    assert "not a medical device" in page
    assert "patient_id" in page and "patient_id" in trained.output
    assert "&lt;b&gt;bmi" in page and "<b>bmi" not in page


def test_mlflow_has_the_scores_but_no_identifier_and_no_pickle(trained):
    mlflow = trained.command.mlflow
    experiment = mlflow.get_experiment_by_name("burdencast-progression")
    runs = {run.info.run_name: run for run in mlflow.search_runs([experiment.experiment_id])}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    scores = pd.read_csv(trained.out / "scores.csv").query("features == 'all'")
    for model, mae in zip(scores.model, scores.mae, strict=True):
        assert runs[model].data.metrics["mae"] == pytest.approx(mae)
    assert len(mlflow.get_metric_history(runs["adam"].info.run_id, "cost")) == 30
    files = [path for path in trained.command.home.rglob("*") if path.is_file()]
    assert {"report.html", "model.json"} <= {path.name for path in files}
    assert not [path for path in files if path.suffix in (".pkl", ".pickle", ".joblib")]
    assert not [path for path in files if b"private0" in path.read_bytes().lower()]


def test_new_patients_are_scored_alike_by_the_command_and_by_mlflow(
    trained, score, simulate, monkeypatch, tmp_path
):
    new = simulate(200, seed=1).rename(columns={"bmi": MARKUP_NAME})
    new["patient_id"] = [f"{i:05}" for i in range(200)]
    scored = score(new, re.search(r"--model (\d+)", trained.output)[1])
    assert scored.patient_id.equals(new.patient_id)
    assert 0.85 < new.hba1c.between(scored.lower_95, scored.upper_95).mean() <= 1
    assert (scored.lower_95 < scored.lower_80).all() and (scored.upper_80 < scored.upper_95).all()
    assert np.corrcoef(scored.prediction, new.hba1c)[0, 1] > 0.9
    validation = pd.read_csv(tmp_path / "scored-validation/validation.csv")
    assert validation.mae[0] == pytest.approx((scored.prediction - new.hba1c).abs().mean())
    assert len(score(new.assign(hba1c="pending"), out="other.csv")) == 200

    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    monkeypatch.setattr("sys.path", sys.path.copy())
    source = trained.command.mlflow.get_model_version_download_uri("burdencast-progression", "1")
    served = pyfunc.load_model(source).predict(new)
    assert served.prediction.to_numpy() == pytest.approx(scored.prediction)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda c: c.drop(columns="age"), {}, "needs the column 'age'"),
        (lambda c: c.assign(age="old"), {}, "'age' must hold numbers"),
        (lambda c: c.assign(prediction=1), {}, "already has the column prediction"),
        (lambda c: c, {"model": "7"}, r"Versions: 1 \(predicts hba1c\)"),
        (lambda c: c, {"out": "new.csv"}, "also an input"),
    ],
)
def test_bad_scoring_input_writes_nothing(trained, score, tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        score(change(trained.cells), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "paper.sigma=0"], "paper.sigma"),
        (["--set", "splits.count=3"], "Unknown setting"),
    ],
)
def test_bad_settings_are_refused_before_a_server_starts(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BURDENCAST_HOME", "home")
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(burdencast, ["progression", *arguments], catch_exceptions=False)
    assert not Path("home").exists()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"data": "clinic.csv"}, "--target.*hba1c"),
        ({"target": "hba1c"}, "give the file too"),
        ({"ignore": ["weight"]}, "No column is named 'weight'"),
    ],
)
def test_bad_data_fails_the_task_that_reads_it(
    cohort, tmp_path, monkeypatch, read_last_flow_run, parameters, message
):
    monkeypatch.chdir(tmp_path)
    cohort.to_csv("clinic.csv", index=False)
    with pytest.raises(InputError, match=message):
        progression(**parameters)
    assert read_last_flow_run().states == {"read": "Failed"}
