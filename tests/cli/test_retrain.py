import errno
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from burdencast.cli.retrain import retrain as retrain_command
from burdencast.flows.retrain import retrain
from burdencast.lib.errors import InputError, RunError
from burdencast.lib.releases.inbox import scan_inbox
from burdencast.lib.releases.settings import load_retraining_settings


def get_champion_version(client):
    return int(client.get_registered_model("burdencast").aliases["champion"])


def get_version_tags(client):
    return dict(sorted((int(v.version), v.tags) for v in client.search_model_versions()))


def read_published_version(workspace_root):
    return int(json.loads((workspace_root / "published/metadata.json").read_bytes())["version"])


def run_with_json(command, *arguments, code=0):
    """Run `retrain --json`, and parse its standard output, which must be one JSON object."""
    process = subprocess.run(
        [Path(sys.executable).with_name("burdencast"), "retrain", "--json", *arguments],
        env=os.environ | {"BURDENCAST_HOME": str(command.home)} | command.env,
        capture_output=True,
        text=True,
    )
    assert process.returncode == code, process.stderr
    return json.loads(process.stdout)


@pytest.fixture(scope="module")
def scenario(create_command, write_retraining_config, make_table):
    """One release and an idle check; then the next release, with two concurrent commands."""
    command = create_command()
    write_retraining_config(command.home, "members=[pretrained, damped]", to=2024)
    inbox = command.home / "inbox"
    make_table("GBD 2017", 2017, ["Chad", "Peru"]).to_csv(inbox / "2017.csv", index=False)
    first_result = run_with_json(command)
    idle_output = command("retrain", PYTHONPROFILEIMPORTTIME="1", PREFECT_API_URL=None)

    table = make_table("GBD 2019", 2019, ["Chad", "Mali", "Peru"], factor=1.08)
    table.assign(value=table["value"].round()).to_csv(inbox / "2019.csv", index=False)
    processes = [command.start("retrain") for _ in range(2)]
    concurrent_outputs = sorted(process.communicate(timeout=900)[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0], concurrent_outputs
    return SimpleNamespace(
        command=command,
        first_result=first_result,
        idle_output=idle_output,
        concurrent_outputs=concurrent_outputs,
        output_directory=max((command.home / "outputs").iterdir()),
        download=inbox / "2019.csv",
    )


def test_each_release_gets_one_study_and_one_version(scenario, find_study_runs):
    client = scenario.command.mlflow
    runs = find_study_runs(client)
    assert [(r.info.status, r.data.tags["gate"]) for r in runs] == [("FINISHED", "passed")] * 2
    versions = client.search_model_versions()
    assert {int(v.version): (v.tags["release"], v.run_id) for v in versions} == {
        1: ("GBD 2017", runs[0].info.run_id),
        2: ("GBD 2019", runs[1].info.run_id),
    }
    assert get_champion_version(client) == 2
    outputs = scenario.concurrent_outputs
    assert sum("Nothing new" in output for output in outputs) == 1
    assert not any(re.search("Traceback|Warning", output) for output in outputs)


def test_idle_check_imports_no_heavy_library_and_starts_no_server(scenario):
    imported = set(re.findall(r"\| +(\w+)$", scenario.idle_output, re.MULTILINE))
    assert "Nothing new" in scenario.idle_output
    assert "pandas" in imported
    assert not imported & {"torch", "prefect", "mlflow"}
    assert not list(scenario.command.home.glob("logs/prefect*"))


def test_json_reports_the_promotion(scenario):
    result = scenario.first_result
    (release,) = result["releases"]
    assert (result["outcome"], result["new_champion"]) == ("promoted", "1")
    assert (result["published"]["version"], result["published"]["data_id"]) == ("1", release["id"])
    assert (release["release"], release["files"]) == ("GBD 2017", ["2017.csv"])
    assert Path(release["out"], "report.html").exists()


def test_published_directory_holds_the_champions_files(scenario):
    published = scenario.command.home / "published"
    assert read_published_version(scenario.command.home) == 2
    for name in ("forecast.csv", "report.html", "forecast_changes.csv"):
        assert (published / name).read_bytes() == (scenario.output_directory / name).read_bytes()
    assert pd.read_csv(published / "forecast.csv")["year"].max() == 2024


def test_flow_run_is_named_after_its_release_and_links_the_results(
    scenario, prefect_client, read_flow_run
):
    query = {
        "flows": {"name": {"any_": ["retrain"]}},
        "flow_runs": {"name": {"like_": "from 2017.csv"}},
        "sort": "START_TIME_ASC",
    }
    run_id = prefect_client.request("POST", "/flow_runs/filter", json=query).json()[0]["id"]
    run = read_flow_run(prefect_client, run_id)
    assert run.name == "retrain: GBD 2017 (to 2017) from 2017.csv"
    assert set(run.artifacts) == {"verdict", "leaderboard", "revisions", "gate", "files", "mlflow"}
    assert run.state.message.startswith("Version 1, of GBD 2017 (to 2017), is now the champion.")


@pytest.mark.parametrize("is_unmounted", [False, True])
def test_missing_workspace_fails_and_is_not_created(create_command, is_unmounted):
    command = create_command(servers=False)
    if is_unmounted:
        command.home.mkdir()
    paths = list(command.home.parent.rglob("*"))
    result = run_with_json(command, code=2)
    assert (result["outcome"], str(command.home) in result["reason"]) == ("failed", True)
    assert list(command.home.parent.rglob("*")) == paths


def test_directory_with_an_inbox_is_a_workspace(create_command):
    command = create_command(servers=False)
    (command.home / "inbox").mkdir(parents=True)
    assert run_with_json(command)["outcome"] == "nothing_new"
    assert "no release with that ID" in run_with_json(command, "--accept", "abc", code=2)["reason"]


@pytest.mark.parametrize("option", ["--typo", "--accept"])
def test_usage_error_prints_json(option):
    invocation = CliRunner().invoke(retrain_command, ["--json", option])
    result = json.loads(invocation.stdout)
    assert (invocation.exit_code, result["outcome"]) == (2, "failed")
    assert option in result["reason"]


def test_outputs_report_revisions_and_forecast_changes(scenario):
    revisions = pd.read_csv(scenario.output_directory / "revisions.csv")
    assert len(revisions) == 2 * 28
    np.testing.assert_allclose(revisions["change"], 0.08, atol=0.001)
    errors = pd.read_csv(scenario.output_directory / "previous_forecast.csv")
    assert set(errors["year"]) == {2018, 2019}
    assert errors["growth_error"].abs().max() < 0.04 < errors["level_error"].abs().min()
    changes = pd.read_csv(scenario.output_directory / "forecast_changes.csv")
    assert set(changes["year"]) == set(range(2020, 2025))
    np.testing.assert_allclose(changes["change_from_revision"], 0.08, atol=0.001)
    report = (scenario.output_directory / "report.html").read_text()
    assert "the median value moved by 8.0%, up or down; 1 series added" in report
    assert "the previous forecast missed the new values by" in report
    assert "What this release did to the forecast" in report
    assert "becomes the champion" in report


def test_output_files_in_the_inbox_are_not_read_as_data(scenario, workspace):
    shutil.copytree(scenario.output_directory, workspace.inbox / "results")
    for name in ("forecast", "previous_forecast", "revisions", "forecast_changes"):
        shutil.copy(scenario.output_directory / f"{name}.csv", workspace.inbox / f"a {name}.csv")
    shutil.copy(scenario.download, workspace.inbox)
    settings = load_retraining_settings(workspace.root, overrides=["settle_seconds=0"])
    with scan_inbox(workspace, settings) as result:
        assert [list(release.files) for release in result.new_releases] == [["2019.csv"]]


def test_champion_returns_the_published_forecast(scenario, tmp_path):
    path = tmp_path / "forecast.csv"
    scenario.command("forecast", scenario.download, "--model", "champion", "--out", path)
    expected = pd.read_csv(scenario.command.home / "published/forecast.csv")
    pd.testing.assert_frame_equal(pd.read_csv(path), expected)


@pytest.fixture
def retrain_on(prefect_client, workspace, read_last_flow_run, monkeypatch):
    """Add a table to the inbox, run the flow in this process, and return its flow run.

    Rendering the report takes most of a small study's time, so only forecast.csv is logged.
    """

    def log_forecast(study, run, *_):
        run.client.log_text(run.id, study.forecast.to_csv(index=False), "forecast.csv")

    def run_flow(name, table, **parameters):
        table.to_csv(workspace.inbox / name, index=False)
        retrain(**parameters)
        return read_last_flow_run()

    monkeypatch.setattr("burdencast.flows.retrain.publish", log_forecast)
    monkeypatch.setattr("burdencast.cli.retrain.start_flow_services", nullcontext)
    monkeypatch.setattr("burdencast.cli.retrain.configure_console_logging", lambda: None)
    return run_flow


def test_older_release_and_worse_settings_are_refused(
    retrain_on, mlflow_client, workspace, write_retraining_config, make_table
):
    write_retraining_config(workspace.root, "members=[drift]", gate={"champion_ratio": 1.05})
    retrain_on("2019.csv", make_table("GBD 2019", 2019))
    run = retrain_on("late.csv", make_table("GBD 2017", 2017))
    assert (run.state.name, run.state.type) == ("Refused", "FAILED")
    assert run.name == "retrain refused: GBD 2017 (to 2017) from late.csv"
    retrain_on("2021.csv", make_table("GBD 2021", 2021), overrides=["members=[naive]"])

    _, older, worse = get_version_tags(mlflow_client).values()
    assert (older["gate"], worse["gate"]) == ("refused", "refused")
    assert get_champion_version(mlflow_client) == read_published_version(workspace.root) == 1
    assert "is older than the champion's GBD 2019" in older["gate_reason"]
    pattern = r"([\d.]+) for the champion's settings; it must be at most (\d+\.\d+)"
    champion_mase, max_mase = map(float, re.search(pattern, worse["gate_reason"]).groups())
    assert max_mase == pytest.approx(1.05 * champion_mase, abs=0.002)


def test_failure_reports_whether_the_champion_changed_and_the_release_stays_new(
    retrain_on, mlflow_client, workspace, write_retraining_config, make_table, monkeypatch
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_retraining_config(workspace.root)
    make_table().to_csv(workspace.inbox / "2019.csv", index=False)
    for target, champion_status, version in [
        ("flows.retrain.record_decision", "The champion has not changed.", None),
        ("flows.retrain.ReleaseStore.mark_completed", "became the champion all the same.", "2"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(f"burdencast.{target}", raise_disk_full)
            invocation = CliRunner().invoke(retrain_command, ["--json"])
        result = json.loads(invocation.stdout)
        assert isinstance(invocation.exception, RunError)
        assert result["reason"] == str(invocation.exception)
        assert result["reason"].endswith(champion_status)
        assert (result["outcome"], result["new_champion"]) == ("failed", version)
    assert get_champion_version(mlflow_client) == read_published_version(workspace.root) == 2
    assert retrain() == ["GBD 2019 (to 2019)"]
    assert retrain() == []


def test_published_follows_the_champion_through_hold_back_acceptance_and_rollback(
    retrain_on, mlflow_client, workspace, write_retraining_config, make_table, read_last_flow_run
):
    def read_published_forecast():
        return pd.read_csv(workspace.root / "published/forecast.csv")["value"]

    def run_idle_check():
        return json.loads(CliRunner().invoke(retrain_command, ["--json"]).stdout)

    write_retraining_config(workspace.root)
    retrain_on("good.csv", make_table("GBD 2017", 2017))
    first_forecast = read_published_forecast()

    run = retrain_on("thousands.csv", make_table(factor=0.001))
    assert (run.state.name, run.state.type) == ("HeldBack", "FAILED")
    assert run.name == "retrain held back: GBD 2019 (to 2019) from thousands.csv"
    assert "Has the unit changed?" in run.artifacts["held-back"]
    assert get_version_tags(mlflow_client)[2]["gate"] == "held back"
    assert retrain() == []
    assert (read_last_flow_run().name, read_published_version(workspace.root)) == (run.name, 1)

    retrain(accept=re.search(r"--accept (\w+)", run.state.message)[1])
    assert read_last_flow_run().state.name == "Completed"
    assert "but was accepted on 20" in get_version_tags(mlflow_client)[2]["gate_reason"]
    assert get_champion_version(mlflow_client) == read_published_version(workspace.root) == 2
    assert read_published_forecast().max() < 10

    mlflow_client.set_registered_model_alias("burdencast", "champion", "1")
    assert run_idle_check()["published"]["release"] == "GBD 2017"
    (workspace.root / "published/forecast.csv").unlink()
    run_idle_check()
    pd.testing.assert_series_equal(read_published_forecast(), first_forecast)
    mlflow_client.delete_registered_model_alias("burdencast", "champion")
    assert run_idle_check()["published"] is None
    assert not (workspace.root / "published/forecast.csv").exists()


def test_release_that_cannot_be_studied_does_not_block_the_next(
    retrain_on,
    mlflow_client,
    workspace,
    write_retraining_config,
    make_table,
    find_study_runs,
    read_last_flow_run,
):
    write_retraining_config(workspace.root)
    make_table("unknown").to_csv(workspace.inbox / "good.csv", index=False)
    with pytest.raises(InputError, match=r"^short\.csv: "):
        retrain_on("short.csv", make_table("GBD 2010", 1996))
    assert read_last_flow_run().name == "retrain failed: GBD 2010 (to 1996) from short.csv"
    assert [run.info.status for run in find_study_runs(mlflow_client)] == ["FAILED", "FINISHED"]
    champion_tags = get_version_tags(mlflow_client)[get_champion_version(mlflow_client)]
    assert champion_tags["release"] == "unknown"
