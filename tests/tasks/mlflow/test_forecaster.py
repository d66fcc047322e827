import re
import sqlite3
from dataclasses import replace

import pytest

from burdencast.lib.errors import InputError, RunError
from burdencast.lib.releases.decision import DATA_CHECK, Check
from burdencast.tasks.mlflow.forecaster import load_forecaster, read_champion, record_decision
from burdencast.tasks.mlflow.tracking import track_run

DESCRIPTION_TAG = "mlflow.note.content"


def get_logged_model(client, version):
    return client.get_logged_model(version.source.removeprefix("models:/"))


def test_a_version_shows_the_scores_data_revisions_and_decision_of_its_model(
    mlflow_client, record_retraining
):
    retraining = record_retraining()
    version = mlflow_client.get_model_version_by_alias("burdencast", "champion")
    run, logged = mlflow_client.get_run(version.run_id), get_logged_model(mlflow_client, version)

    assert run.data.metrics["best_mase"] < retraining.decision.scores["mase"]
    expected = retraining.decision.scores | {"median_absolute_revision": 0.08}
    assert expected.items() <= run.data.metrics.items()
    assert expected.items() <= {metric.key: metric.value for metric in logged.metrics}.items()
    assert {metric.dataset_name for metric in logged.metrics} == {"Simulated GBD 2021"}
    assert logged.params["data.release"] == version.tags["release"] == "GBD 2021"
    assert logged.tags["mlflow.modelVersions"] == '[{"name": "burdencast", "version": 1}]'
    for description in (
        version.description,
        logged.tags[DESCRIPTION_TAG],
        run.data.tags[DESCRIPTION_TAG],
    ):
        assert re.match("Gate: passed. .* became the champion", description)
    assert "The median value moved by 8%." in version.description
    assert re.fullmatch(r"(\w+ \d+%(, )?)+", version.tags["members"])
    assert "Members and weights: " in version.description
    assert "The best model on" in run.data.tags[DESCRIPTION_TAG]
    assert "champion" in mlflow_client.get_registered_model("burdencast").description


def test_rerun_deletes_the_version_of_a_killed_run(mlflow_client, record_retraining):
    with pytest.raises(KeyboardInterrupt):
        record_retraining(dies=True)
    with pytest.raises(InputError, match=r"Choices: 1\. No version has passed the gate"):
        load_forecaster("champion")
    retraining = record_retraining()
    (version,) = mlflow_client.search_model_versions()
    (logged,) = mlflow_client.search_logged_models([retraining.run.experiment_id])
    assert version.run_id == logged.source_run_id == retraining.run.id
    assert mlflow_client.get_run(version.run_id).info.status == "FINISHED"


def test_each_version_stores_its_own_weights(
    mlflow_client, record_retraining, forecaster, monkeypatch
):
    """The same data and settings give other weights after `make weights`."""
    record_retraining()
    weights = forecaster.weights.copy()
    monkeypatch.setitem(vars(forecaster), "weights", weights / 2)
    record_retraining()
    assert load_forecaster("champion").weights == pytest.approx(weights / 2)
    assert load_forecaster("1").weights == pytest.approx(weights)
    with pytest.raises(InputError, match="Choices: champion, 1, 2"):
        load_forecaster("3")


def test_a_later_decision_replaces_the_earlier_one_of_the_same_data(
    mlflow_client, record_retraining
):
    retraining = record_retraining()
    held_back = replace(
        retraining.decision, checks=[Check(DATA_CHECK, False, "Half of [it](x) is <b>gone.")]
    )
    record_decision("1", retraining.release, held_back)
    version, run = (
        mlflow_client.get_model_version("burdencast", "1"),
        mlflow_client.get_run(retraining.run.id),
    )
    assert version.tags["gate"] == run.data.tags["gate"] == "held back"
    for description in (version.description, run.data.tags[DESCRIPTION_TAG]):
        assert description.count("Gate:") == 1
        assert r"Half of \[it\](x) is \<b\>gone." in description
    assert "The median value moved" in version.description
    with pytest.raises(RunError, match="no version 1"):
        record_decision(
            "1", retraining.release.model_copy(update={"id": "other"}), retraining.decision
        )


def test_model_name_comes_from_the_environment(mlflow_client, record_retraining, monkeypatch):
    monkeypatch.setenv("BURDENCAST_MODEL_NAME", "diabetes rates")
    record_retraining()
    assert [model.name for model in mlflow_client.search_registered_models()] == ["diabetes rates"]
    assert read_champion().vintage.release == "GBD 2021"
    monkeypatch.setenv("BURDENCAST_MODEL_NAME", "")
    with pytest.raises(InputError, match="burdencast retrain"):
        load_forecaster("champion")
    monkeypatch.setenv("BURDENCAST_MODEL_NAME", "it's/ours")
    with pytest.raises(InputError, match="BURDENCAST_MODEL_NAME"), track_run("trial", "run"):
        pytest.fail("the work was started")


def test_credentials_are_redacted_from_the_store(mlflow_client, workspace, record_retraining):
    url = "https://me:hunter22@files.example.org/gbd.zip?signature=hunter22"
    retraining = record_retraining(file=url, remarks=[f"Compared with {url}"])
    refusal = replace(retraining.decision, checks=[Check("Release", False, f"{url} is older.")])
    record_decision("1", retraining.release, refusal)
    with pytest.raises(OSError), track_run("burdencast", url, {"input": url}) as run:
        run.set_description(url)
        raise OSError(url)
    records = "\n".join(sqlite3.connect(workspace.mlflow_store).iterdump())
    assert "files.example.org/gbd.zip" in records
    assert "hunter22" not in records
