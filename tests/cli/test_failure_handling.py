import os
import re
import resource
import shutil
import signal
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest

from burdencast.flows.study import study
from burdencast.lib.runtime.workspace import Workspace
from burdencast.tasks.local_servers import MLFLOW_USERNAME, ensure_password, start_mlflow_server

TINY = Path(__file__).parents[1] / "tiny.yaml"
SETTINGS = ["models=[ensemble, gru]", "robustness.seeds=0", "workers=1"]
OPTIONS = ["--config", TINY, *(part for text in SETTINGS for part in ("--set", text))]


@pytest.fixture
def data(tmp_path, make_table):
    make_table().to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def read_prefect_states(command, table):
    with closing(sqlite3.connect(command.home / "prefect" / "prefect.db")) as database:
        return [
            row[0] for row in database.execute(f"SELECT state_type FROM {table} ORDER BY created")
        ]


def test_after_kill_9_nothing_is_left_running_and_a_rerun_resumes(
    create_standalone_command,
    prefect_client,
    data,
    tmp_path,
    wait_until,
    wait_for_exit,
    find_study_runs,
):
    command = create_standalone_command()
    with command.start("study", data, *OPTIONS, "--out", tmp_path / "resumed") as killed:
        wait_until(lambda: any(command.home.glob("cache/burdencast-*")))
        children = psutil.Process(killed.pid).children(recursive=True)
        killed.kill()
        assert len(children) >= 3, "a server, the fork server and a worker"
        wait_for_exit(children)
    assert [run.info.status for run in find_study_runs(command.mlflow)] == ["RUNNING"]

    output = command("study", data, *OPTIONS, "--out", tmp_path / "resumed")
    assert re.search(r"Fits: \d+ computed, [1-9]\d* cached", output)
    assert "INFO" not in output
    assert [run.info.status for run in find_study_runs(command.mlflow)] == ["KILLED", "FINISHED"]
    assert read_prefect_states(command, "flow_run") == ["CRASHED", "COMPLETED"]
    assert set(read_prefect_states(command, "task_run")) <= {"COMPLETED", "CRASHED"}
    assert "Traceback" not in (command.home / "logs" / "prefect-api.log").read_text()

    study([str(data)], config=str(TINY), overrides=SETTINGS, out=tmp_path / "uninterrupted")
    for name in ("scores.csv", "predictions.csv", "forecast.csv"):
        resumed, uninterrupted = (
            (tmp_path / run / name).read_bytes() for run in ("resumed", "uninterrupted")
        )
        assert resumed == uninterrupted


@pytest.mark.parametrize(
    ("stop", "code", "state"), [(signal.SIGINT, 130, "Cancelled"), (signal.SIGTERM, 143, "Crashed")]
)
def test_a_stopped_study_closes_its_runs(
    command, data, wait_for_exit, find_study_runs, read_last_flow_run, wait_until, stop, code, state
):
    infinite_training = ["--set", "training.epochs=1000000", "--set", "training.patience=1000000"]
    with command.start(
        "study", data, *OPTIONS, *infinite_training, "--set", "models=[gru]"
    ) as process:
        parent = psutil.Process(process.pid)
        wait_until(lambda: any(child.children() for child in parent.children()))  # a worker
        children = parent.children(recursive=True)
        process.send_signal(stop)
        output = process.stdout.read()
    wait_for_exit(children)
    assert process.returncode == code
    assert not re.search("Traceback|Warning|died", output), output
    assert [run.info.status for run in find_study_runs(command.mlflow)] == ["KILLED"]
    page = read_last_flow_run()
    assert page.history == ["Pending", "Running", state]
    assert set(page.states.values()) == {"Completed", "Cancelled"}


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_ends_in_one_message_and_keeps_earlier_results(
    command, prefect_client, data, tmp_path
):
    out = tmp_path / "out"
    options = [*OPTIONS, "--set", "models=[drift]", "--out", out]
    study([str(data)], config=str(TINY), overrides=[*SETTINGS, "models=[drift]"], out=out)
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    with command.start("study", data, *options, "--set", "test_years=5") as process:
        next(line for line in process.stdout if "training to" in line)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        output = process.stdout.read()
    assert process.returncode == 1
    assert re.search(r"^Error: The disk is full.*\n\Z", output, re.MULTILINE), output
    assert "Traceback" not in output
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before


def test_temporary_server_needs_a_password_and_its_death_loses_no_result(
    create_standalone_command, data, request_as_other_user, tmp_path
):
    command = create_standalone_command()
    options = [*OPTIONS, "--set", "models=[drift]", "--out", tmp_path / "out"]
    with command.start("study", data, *options, PREFECT_CLIENT_MAX_RETRIES="0") as process:
        next(line for line in process.stdout if "training to" in line)
        process.send_signal(signal.SIGSTOP)
        try:
            children = psutil.Process(process.pid).children()
            server = next(child for child in children if "prefect-api" in child.cmdline())
            (port,) = {c.laddr.port for c in server.net_connections() if c.status == "LISTEN"}
            api = f"http://127.0.0.1:{port}/api"
            statuses = request_as_other_user(
                ("POST", f"{api}/logs/filter"), ("POST", f"{api}/flows/")
            )
            server.kill()
        finally:
            process.send_signal(signal.SIGCONT)
        output = process.stdout.read()
    assert statuses == [401, 401]
    assert process.returncode == 0, output
    assert "Warning: A request to the Prefect server failed" in output
    assert "Run again" not in output
    assert (tmp_path / "out" / "report.html").exists()


def test_dead_mlflow_server_fails_its_task_and_leaks_no_password(
    command, data, read_last_flow_run, empty_mlflow_store, tmp_path
):
    store = Workspace.open(tmp_path / "team")
    shutil.copy(empty_mlflow_store, store.mlflow_store)
    with ExitStack() as stack:
        server = stack.enter_context(
            start_mlflow_server(store, f"sqlite:///{store.mlflow_store}", 0)
        )
        server.wait_until_ready()
        env = {
            "MLFLOW_TRACKING_URI": server.url.replace(
                "//", f"//{MLFLOW_USERNAME}:{ensure_password(store)}@"
            ),
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        }
        with command.start("study", data, *OPTIONS, "--set", "models=[drift]", **env) as process:
            next(line for line in process.stdout if "training to" in line)
            process.send_signal(signal.SIGSTOP)
            stack.close()
            process.send_signal(signal.SIGCONT)
            output = process.stdout.read()
    assert process.returncode == 1, output
    page = read_last_flow_run()
    assert page.state.message.startswith(f"Cannot reach the MLflow server at {server.url} ")
    assert page.log_tasks[page.log.index(page.state.message)] == "log to mlflow"
    assert list(command.home.glob("outputs/*/report.html"))
    assert ensure_password(store) not in output
    directories = Path(os.environ["PREFECT_HOME"]), command.home
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    assert [path for path in files if ensure_password(store).encode() in path.read_bytes()] == []


def test_unreachable_server_from_prefect_toml_ends_in_one_message(
    command, write_retraining_config, make_table, closed_port
):
    write_retraining_config(command.home)
    make_table().to_csv(command.home / "inbox" / "2019.csv", index=False)
    api_url = f"http://me:secret@127.0.0.1:{closed_port}/api"
    (command.home.parent / "prefect.toml").write_text(f'api.url = "{api_url}"')
    output = command("retrain", code=1, PREFECT_API_URL=None)
    message, champion = output.splitlines()
    assert champion == "The champion has not changed."
    assert f"Cannot reach the Prefect server at http://127.0.0.1:{closed_port}/api" in message
    assert "secret" not in (command.home / "logs" / "last-error.log").read_text()
