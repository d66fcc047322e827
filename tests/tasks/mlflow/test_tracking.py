import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from burdencast.lib.errors import RunError
from burdencast.tasks.mlflow.tracking import get_studies_path, track_run
from burdencast.tasks.mlflow.ui_urls import STUDY_COLUMNS


def get_runs_by_name(client):
    experiment = client.get_experiment_by_name("trial")
    return {run.info.run_name: run for run in client.search_runs([experiment.experiment_id])}


def test_children_logged_from_threads_keep_their_own_values(mlflow_client):
    with track_run("trial", "parent") as run, ThreadPoolExecutor(4) as threads:
        list(
            threads.map(lambda n: run.create_child(f"child {n}", metrics={"marker": n}), range(12))
        )
    runs = get_runs_by_name(mlflow_client)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert runs.pop("parent").data.tags["code_version"].count("+") == 1
    assert {name: child.data.metrics for name, child in runs.items()} == {
        f"child {n}": {"marker": n} for n in range(12)
    }
    assert {child.data.tags["mlflow.parentRunId"] for child in runs.values()} == {run.id}


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError, "FAILED"), (KeyboardInterrupt, "KILLED")]
)
def test_an_error_ends_the_run_and_is_recorded_without_credentials(mlflow_client, error, status):
    with pytest.raises(error), track_run("trial", "run"):
        raise error("no answer from https://me:secret@host/a?key=secret")
    run = get_runs_by_name(mlflow_client)["run"]
    assert (run.info.status, run.data.tags["error"]) == (status, "no answer from https://host/a")


def test_a_run_that_is_still_running_is_not_closed_by_the_next(mlflow_client):
    with track_run("trial", "first"), track_run("trial", "second"):
        assert get_runs_by_name(mlflow_client)["first"].info.status == "RUNNING"


def test_a_deleted_experiment_is_named_with_the_remedy(mlflow_client):
    with track_run("trial", "first") as run:
        pass
    mlflow_client.delete_experiment(run.experiment_id)
    with pytest.raises(RunError, match="experiments restore"), track_run("trial", "second"):
        pass


def test_the_experiment_can_be_named_and_keeps_edited_tags(mlflow_client, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "Ann's team")
    page = get_studies_path()
    experiment = mlflow_client.get_experiment_by_name("Ann's team")
    assert page.startswith(f"#/experiments/{experiment.experiment_id}/runs?")
    assert "Each top-level run is a study" in experiment.tags["mlflow.note.content"]

    mlflow_client.set_experiment_tag(experiment.experiment_id, "mlflow.note.content", "Ours")
    view_tag = "mlflow.sharedViewState.studies"
    mlflow_client.set_experiment_tag(experiment.experiment_id, view_tag, "Our view")
    with track_run("burdencast", "study") as run:
        assert run.experiment_id == experiment.experiment_id
    assert mlflow_client.get_experiment(run.experiment_id).tags["mlflow.note.content"] == "Ours"
    assert mlflow_client.get_experiment(run.experiment_id).tags[view_tag] == "Our view"
    assert mlflow_client.get_experiment_by_name("burdencast") is None


def test_studies_view_replaces_an_old_one_and_lists_failed_studies_without_children(mlflow_client):
    experiment_id = mlflow_client.create_experiment("burdencast")
    old_state = json.dumps({"selectedColumns": STUDY_COLUMNS})
    old_view = json.dumps({"name": "Studies", "createdAt": 1, "state": old_state})
    mlflow_client.set_experiment_tag(experiment_id, "mlflow.sharedViewState.studies", old_view)
    with pytest.raises(ValueError), track_run("burdencast", "failed", {"flow": "study"}) as run:
        run.create_child("gru", tags={"kind": "model"})
        raise ValueError
    view = mlflow_client.get_experiment(experiment_id).tags["mlflow.sharedViewState.studies"]
    search_filter = json.loads(json.loads(view)["state"])["searchFilter"]
    runs = mlflow_client.search_runs([experiment_id], search_filter)
    assert [run.info.run_name for run in runs] == ["failed"]
