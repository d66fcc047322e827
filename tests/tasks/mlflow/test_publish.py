import json
from dataclasses import replace

import pandas as pd
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.analysis.burden import analyze_study
from burdencast.lib.analysis.comparison import analyze_comparison
from burdencast.lib.data.table import UNNAMED_SOURCE, compute_table_digest
from burdencast.lib.report.comparison.report_data import ComparisonReportData
from burdencast.lib.report.comparison.run_records import (
    build_study_record,
    flatten_settings,
    format_run_description,
)
from burdencast.tasks.decorators import flow
from burdencast.tasks.mlflow import publish as publishing
from burdencast.tasks.mlflow.publish import publish
from burdencast.tasks.mlflow.tracking import track_run


def build_report_data(study):
    return ComparisonReportData(study, analyze_comparison(study), analyze_study(study))


def get_child_runs(client, run):
    children = client.search_runs(
        [run.info.experiment_id], f"tags.mlflow.parentRunId = '{run.info.run_id}'"
    )
    return {child.info.run_name.removesuffix(" (simulated)"): child for child in children}


def get_metric_history(client, run, name):
    return {point.step: point.value for point in client.get_metric_history(run.info.run_id, name)}


def test_report_is_cached_until_any_of_its_inputs_changes(
    make_study, read_last_flow_run, tmp_path, monkeypatch
):
    def build_files(data, sections, tables, remarks):
        return {"report.html": f"{data.study.scores['mase'].sum()} {remarks}".encode()}

    def publish_report(study, remarks=()):
        data = build_report_data(study)
        files = flow(lambda: publishing.write_report(data, tmp_path / "out", (), None, remarks))()
        assert files == build_files(data, (), None, remarks)
        assert (tmp_path / "out" / "report.html").read_bytes() == files["report.html"]
        return read_last_flow_run().states["render"]

    monkeypatch.setattr(publishing, "build_study_files", build_files)
    study = make_study(["Global"], ["Deaths"], models=["drift", "naive"])
    rescored = replace(study, scores=study.scores.assign(mase=study.scores["mase"] + 1e-9))
    assert [publish_report(study), publish_report(study)] == ["Completed", "Cached"]
    assert [publish_report(rescored), publish_report(study, ["A remark."])] == ["Completed"] * 2
    monkeypatch.setattr(publishing, "MAX_CACHED_BYTES", 1)
    assert [publish_report(study, ["Large."]) for _ in range(2)] == ["Completed"] * 2


def test_a_study_is_written_and_logged_as_a_tree_of_runs(
    make_study, prefect_client, mlflow_client, tmp_path
):
    models = ["gru", "ensemble", "drift"]
    study = make_study(["Global", "<5 (a, b) 100%"], ["Deaths"], models=models)
    out = tmp_path / "out"
    out.mkdir()
    (out / "private.txt").write_text("mine")

    @flow
    def publish_study():
        with track_run("studies", "demo") as run:
            publish(study, run, out, extra_tables={"revisions.csv": pd.DataFrame({"a": [1]})})
        return run.id

    parent = mlflow_client.get_run(publish_study())
    board = pd.read_csv(out / "leaderboard.csv").set_index("model")
    assert (parent.data.tags["best_model"], parent.data.tags["scores_of"]) == ("gru", "ensemble")
    assert parent.data.metrics["mase"] == pytest.approx(board.at["ensemble", "mase"])
    assert parent.data.metrics["best_mase"] == pytest.approx(board["mase"].min())
    assert "The best model on" in parent.data.tags["mlflow.note.content"]
    expected = {
        "training.window": str(study.settings.training.window),
        "data.input": study.inputs[0],
        "data.release": "GBD 2021",
        "data.digest": compute_table_digest(study.table),
        "data.train_values": "50",
        "data.test_values": "14",
    }
    assert expected.items() <= parent.data.params.items()
    assert parent.inputs.dataset_inputs[0].dataset.name == "Simulated GBD 2021"

    logged = {file.path for file in mlflow_client.list_artifacts(parent.info.run_id)}
    assert logged == {path.name for path in out.glob("[!.]*")} - {"private.txt"}
    assert {"report.html", "figures", "revisions.csv"} <= logged

    runs = get_child_runs(mlflow_client, parent)
    assert set(runs) == {*models, "by series"}
    for model in models:
        assert runs[model].data.metrics["mase"] == pytest.approx(board.at[model, "mase"])
    assert get_metric_history(mlflow_client, runs["gru"], "trial_validation_mae") == {
        0: 3,
        1: 2,
        2: 3,
    }
    assert get_metric_history(mlflow_client, runs["gru"], "validation_loss") == {
        n: 2 / n for n in range(1, 21)
    }
    assert runs["gru"].data.params["layers"] == "2"
    assert runs["gru"].data.tags["study"] == "demo (simulated)"

    by_series = get_child_runs(mlflow_client, runs["by series"]).values()
    drift = study.scores.query("model == 'drift'").set_index("location")["mae"].to_dict()
    assert {run.data.tags["location"]: run.data.metrics["mae/drift"] for run in by_series} == drift
    experiment = mlflow_client.get_experiment(parent.info.experiment_id)
    view = json.loads(
        json.loads(experiment.tags[f"mlflow.sharedViewState.{parent.info.run_id}"])["state"]
    )
    shown = mlflow_client.search_runs(
        [experiment.experiment_id], view["searchFilter"], order_by=[view["orderByKey"]]
    )
    assert [run.data.params["model"] for run in shown] == list(board.index)
    ranked = mlflow_client.search_runs([parent.info.experiment_id], order_by=["metrics.mase"])
    assert {run.data.tags["kind"] for run in ranked[:4]} == {"study", "model"}
    for run in ranked:
        assert run.info.status == "FINISHED"
        assert run.info.run_name.endswith("(simulated)")
        assert run.data.tags["simulated"] == "true"


def test_networks_trained_per_series_have_their_curves_in_that_series_run(make_study):
    study = make_study(["A", "B"], ["Deaths"], config="paper", source="GBD")
    in_b = study.losses["series"].str.contains(", B, ")
    study = replace(study, losses=study.losses.assign(train_loss=in_b.astype(float)))
    record = build_study_record(build_report_data(study), "paper")
    assert (record.name, record.tags["simulated"]) == ("paper", "false")
    assert record.tags["who_simulated"] == "true"
    runs = record.children[-1].children
    assert {run.tags["location"]: run.curves["train_loss/gru"].mean() for run in runs} == {
        "A": 0,
        "B": 1,
    }


def test_a_study_of_an_unnamed_release_is_named_after_its_file(make_study):
    study = make_study(["A"], source=UNNAMED_SOURCE)
    study = replace(study, table=study.table.assign(release="unknown"), inputs=("clinic.csv",))
    assert (
        build_study_record(build_report_data(study), "unknown, default").name
        == "clinic.csv, default"
    )


def test_large_study_has_no_per_series_runs(make_study):
    study = make_study([str(n) for n in range(30)], models=["gru", "drift"], source="GBD")
    assert [run.name for run in build_study_record(build_report_data(study), "x").children] == [
        "gru",
        "drift",
    ]


def test_a_file_name_stays_text_in_the_description(make_study):
    study = replace(make_study(["A"]), inputs=("a`\n\n# [link](x) <b>.csv",))
    assert "from `a' # [link](x) <b>.csv`." in format_run_description(build_report_data(study))


def test_logged_settings_hold_no_credentials():
    settings = load_settings("default", ["who.base_url=http://me:secret@127.0.0.1/api?key=secret"])
    assert flatten_settings(settings)["who.base_url"] == "http://127.0.0.1/api"
