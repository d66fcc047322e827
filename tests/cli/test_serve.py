"""The deployments on real servers: under `serve`, and under a worker, as engineers start them."""

import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from mlflow import MlflowClient
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.states import AwaitingRetry, Cancelling, Scheduled, Suspended

from burdencast.lib.runtime.processes import OWNER_LABEL

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
FREE_PORTS = ["--prefect-port", 0, "--mlflow-port", 0]
UNFINISHED = {"Pending", "Running"}
STUDY = {
    "config": str(ROOT / "tests" / "tiny.yaml"),
    "overrides": ["models=[arima, drift]", "robustness.seeds=0", "intervals=false"],
}


def find_runs(prefect, flow, *states):
    query = {
        "flows": {"name": {"any_": [flow]}},
        "flow_runs": {"state": {"type": {"any_": list(states)}}},
    }
    return prefect.request("POST", "/flow_runs/filter", json=query).json()


def stop_schedules(prefect):
    for deployment in prefect.read_deployments():
        for schedule in deployment.schedules:
            prefect.delete_deployment_schedule(deployment.id, schedule.id)


@pytest.fixture(scope="module")
def served(
    create_standalone_command, write_retraining_config, make_table, wait_until, wait_for_exit
):
    """`serve` once its schedule has retrained on a release. It must stop cleanly at the end."""
    command = create_standalone_command()
    write_retraining_config(command.home)
    data = command.home / "inbox" / "2019.csv"
    make_table().to_csv(data, index=False)
    hour = (time.gmtime().tm_hour + 12) % 24
    process = command.start("serve", *FREE_PORTS, "--cron", f"7 {hour} * * *")
    try:
        lines = []
        while not lines or "Ctrl-C" not in lines[-1]:
            lines.append(process.stdout.readline())
            assert lines[-1], lines
        printed = dict(re.findall(r"^([\w ]+): +(.+)", "".join(lines), re.MULTILINE))
        api, password = printed["Prefect UI"] + "/api", printed["Password"]
        with SyncPrefectClient(api, auth_string=password) as prefect:
            deployments = prefect.read_deployments()
            # Exactly one scheduled run is brought forward, however slow the machine is.
            run, *_ = wait_until(lambda: find_runs(prefect, "retrain", "SCHEDULED"))
            assert f"T{hour:02}:07:00" in run["expected_start_time"]
            prefect.set_flow_run_state(run["id"], Scheduled(), force=True)
            wait_until(lambda: find_runs(prefect, "retrain", "COMPLETED", "FAILED", "CRASHED"), 900)
            yield SimpleNamespace(
                command=command,
                process=process,
                data=str(data),
                printed=printed,
                prefect=prefect,
                deployments=deployments,
                mlflow=printed["MLflow UI"].partition("/#")[0],
                login=(printed["User"].split()[0], password),
                env=os.environ | {"PREFECT_API_URL": api, "PREFECT_API_AUTH_STRING": password},
            )
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        assert (process.communicate(timeout=300)[0], process.returncode) == ("Stopped.\n", 0)
        wait_for_exit(children)
        assert not (command.home / "serve.json").exists()
    finally:
        process.kill()


@pytest.fixture(scope="module")
def start_run(served):
    """Start a deployment's run as its form does, and return the run's ID."""

    def create_run(deployment_name, variables=None, name=None, **parameters):
        return served.prefect.create_flow_run_from_deployment(
            served.prefect.read_deployment_by_name(deployment_name).id,
            name=name,
            parameters=parameters,
            job_variables=variables and {"env": variables},
        ).id

    return create_run


@pytest.fixture(scope="module")
def wait_for_run(served, read_flow_run, wait_until, wait_for_exit):
    """Wait until a run and its process have ended, and return its page."""

    def is_finished(run):
        time.sleep(0.5)
        return served.prefect.read_flow_run(run).state.is_final()

    def read_final_page(run):
        page = read_flow_run(served.prefect, run)
        return UNFINISHED.isdisjoint(task.state_name for task in page.tasks) and page

    def wait_for_page(run):
        wait_until(lambda: is_finished(run), 900)
        owner = served.prefect.read_flow_run(run).labels[OWNER_LABEL]
        with suppress(psutil.NoSuchProcess):  # its last logs and task states go out as it exits
            wait_for_exit([psutil.Process(int(owner.rpartition(":")[2]))])
        time.sleep(1.5)  # the server stores task states once a second
        return wait_until(lambda: read_final_page(run))

    return wait_for_page


def assert_page_links_to_results(served, page):
    assert page.state.is_completed(), page.state.message
    out = Path(page.artifacts["files"].partition("\n")[0].replace("\\", ""))
    assert out.is_relative_to(served.command.home)
    run = re.search(rf"\({served.mlflow}/#/experiments/\d+/runs/(\w+)", page.artifacts["mlflow"])[1]
    report = httpx.get(
        f"{served.mlflow}/get-artifact?path=report.html&run_uuid={run}", auth=served.login
    )
    assert report.content == (out / "report.html").read_bytes()
    assert page.artifacts["verdict"]
    assert not [line for line in page.log if re.search("hook|Finished in state|Traceback", line)]


def test_the_schedule_retrains_and_the_page_shows_the_gates_decision(
    served, wait_for_run, monkeypatch
):
    runs = find_runs(served.prefect, "retrain", "COMPLETED")
    assert all(run["auto_scheduled"] for run in runs)
    (studied,) = [run for run in runs if "GBD 2019" in run["name"]]
    page = wait_for_run(studied["id"])
    assert_page_links_to_results(served, page)
    assert "champion" in page.artifacts["gate"]

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", served.login[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", served.login[1])
    mlflow = MlflowClient(served.mlflow, served.mlflow)
    champion = mlflow.get_model_version_by_alias("burdencast", "champion")
    assert champion.run_id in page.artifacts["mlflow"]


def test_every_flow_is_deployed_with_typed_and_described_parameters(served):
    flows = {deployment.entrypoint.rpartition(".")[2] for deployment in served.deployments}
    assert flows == {"study", "retrain", "progression"}
    for deployment in served.deployments:
        for parameter in deployment.parameter_openapi_schema["properties"].values():
            assert parameter["description"]
            assert "type" in parameter or "anyOf" in parameter


def test_the_printed_command_starts_a_run_and_an_error_names_the_field(served, wait_for_run):
    line = served.printed["Start a run"].replace("retrain/", "study/")
    parameters = f"""--param 'inputs=["{served.data}"]' --param who='{served.data}'"""
    env = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    printed = subprocess.check_output(f"{line} {parameters}", shell=True, env=env, text=True)
    page = wait_for_run(re.search(r"UUID: (\S+)", printed)[1])
    assert page.state.is_failed()
    assert "`who`" in page.state.message
    assert page.log == [page.state.message]
    assert page.log_tasks == ["fetch WHO"]


@pytest.fixture
def blocked_download(served):
    """A URL of the served data, whose responses wait until `release` is set."""
    download = SimpleNamespace(requested=threading.Event(), release=threading.Event())

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            download.requested.set()
            download.release.wait(300)
            super().do_GET()

    handler = partial(Handler, directory=Path(served.data).parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        download.url = f"http://127.0.0.1:{server.server_port}/2019.csv"
        yield download
        download.release.set()
        server.shutdown()


def test_cancel_retry_pause_and_resume_record_true_states_and_keep_a_typed_name(
    served, start_run, wait_for_run, read_flow_run, wait_until, wait_for_exit, blocked_download
):
    prefect = served.prefect
    infinite = ["models=[gru]", "training.epochs=1000000", "training.patience=1000000"]
    parameters = STUDY | {"inputs": [served.data], "overrides": infinite}
    run = start_run("study/burdencast", name="nightly-check", **parameters)

    def find_run_process():
        owner = prefect.read_flow_run(run).labels[OWNER_LABEL]
        return psutil.Process(int(owner.rpartition(":")[2]))

    wait_until(lambda: any(name.startswith("gru") for name in read_flow_run(prefect, run).states))
    process = find_run_process()
    prefect.set_flow_run_state(run, Cancelling())
    page = wait_for_run(run)
    wait_for_exit([process])
    assert set(page.states.values()) == {"Completed", "Cancelled"}
    assert not [line for line in page.log if "died" in line]

    # The retry comes long after the first start.
    with closing(sqlite3.connect(served.command.home / "prefect/prefect.db", timeout=60)) as db, db:
        db.execute("UPDATE flow_run SET start_time = ? WHERE id = ?", ("2020-01-01", str(run)))
    prefect.update_flow_run(run, parameters=STUDY | {"inputs": [blocked_download.url]})
    prefect.set_flow_run_state(run, AwaitingRetry())
    assert blocked_download.requested.wait(300)
    assert prefect.read_flow_run(run).state_name == "Running"

    process = find_run_process()
    prefect.set_flow_run_state(run, Suspended())
    blocked_download.release.set()
    wait_for_exit([process])
    assert prefect.read_flow_run(run).state_name == "Suspended"
    wait_until(lambda: "Running" not in read_flow_run(prefect, run).states.values())

    prefect.resume_flow_run(run)
    page = wait_for_run(run)
    assert_page_links_to_results(served, page)
    assert page.name == "nightly-check"
    assert [name for name in page.history if name not in ("Late", "Submitting")] == [
        *("Scheduled", "Pending", "Running", "Cancelling", "Cancelled"),
        *("AwaitingRetry", "Pending", "Running", "Suspended"),
        *("Resuming", "Pending", "Running", "Completed"),
    ]
    assert {task.state_type for task in page.tasks} == {"COMPLETED", "CANCELLED"}


@pytest.fixture(scope="module")
def worker(served, tmp_path_factory, wait_for_exit):
    """A process worker with no BURDENCAST_HOME, after `prefect deploy` of prefect.yaml."""
    directory = tmp_path_factory.mktemp("deploy")
    shutil.copy(ROOT / "prefect.yaml", directory)
    env = {name: value for name, value in served.env.items() if name != "BURDENCAST_HOME"}
    served.prefect.create_work_pool(WorkPoolCreate(name="burdencast", type="process"))
    options = {"cwd": directory, "env": env | {"PREFECT_WORKER_QUERY_SECONDS": "1"}}
    subprocess.run([BIN / "prefect", "--no-prompt", "deploy", "--all"], check=True, **options)
    stop_schedules(served.prefect)
    with psutil.Popen(
        [BIN / "prefect", "worker", "start", "-p", "burdencast"], **options
    ) as process:
        yield {"BURDENCAST_HOME": str(served.command.home)}
        processes = [process, *process.children(recursive=True)]
        process.kill()
        wait_for_exit(processes)


def get_linked_tasks(page, name, parents=False):
    """Return the tasks with an edge to the task `name`, or with `parents` those containing it."""
    names = {task.id: task.name for task in page.tasks}
    (inputs,) = [task.task_inputs for task in page.tasks if task.name == name]
    links = (links for key, links in inputs.items() if (key == "__parents__") == parents)
    return {names[task["id"]] for tasks in links for task in tasks}


@pytest.fixture(scope="module")
def worker_pages(served, worker, start_run, wait_for_run, quick):
    """The pages of one run of each of the worker's deployments, by flow."""
    runs = {
        "study": start_run(
            "study/compare-models", worker, inputs=[served.data + "\n"], out="", **STUDY
        ),
        "retrain": start_run("retrain/new-releases", worker, force=True),
        "progression": start_run("progression/patient-model", worker, overrides=list(quick)),
    }
    return {name: wait_for_run(run) for name, run in runs.items()}


def test_a_worker_runs_each_deployment_and_keeps_its_results(served, worker_pages):
    for page in worker_pages.values():
        assert_page_links_to_results(served, page)
        assert page.history[page.history.index("Running") :] == ["Running", "Completed"]
    assert "Cached" in worker_pages["retrain"].states.values()


def test_study_page_shows_its_stages_and_leaderboard(worker_pages):
    page = worker_pages["study"]
    assert page.name == "study of 2019.csv: GBD 2019, tiny"
    assert re.search(r"\| arima \| \d", page.artifacts["leaderboard"])
    chain = ["fetch", "harmonize", "split", "remove and impute", "scale", "grid search", "fit"]
    chain += ["project the test years", "evaluate"]
    for before, after in pairwise(chain):
        assert get_linked_tasks(page, after) == {before}
    assert "gather" in get_linked_tasks(page, "publish")
    assert get_linked_tasks(page, "arima: Deaths, Peru", parents=True) == {"fit"}
    assert get_linked_tasks(page, "evaluate: Deaths, Chad", parents=True) == {"evaluate"}
    for stage in ("WHO validation", "robustness", "projection"):
        assert page.states[stage] == "Skipped"


def test_progression_page_has_a_leaderboard_and_an_edge_to_every_task(worker_pages):
    page = worker_pages["progression"]
    assert "version 1" in page.artifacts["model"]
    assert re.search(r"\| kernel \| all \| \d", page.artifacts["leaderboard"])
    assert [name for name in page.states if not get_linked_tasks(page, name)] == ["read"]
    stages = {"compare", "reproduce", "stress", "measure coverage", "fit final"}
    assert get_linked_tasks(page, "gather") == stages


def test_a_worker_refuses_to_leave_results_in_its_temporary_directory(
    served, worker, start_run, wait_for_run
):
    without_home = start_run("study/compare-models", inputs=[served.data])
    relative = start_run("study/compare-models", worker, inputs=[served.data], out="results")
    assert "Set BURDENCAST_HOME to an absolute path" in wait_for_run(without_home).state.message
    assert wait_for_run(relative).state.message.startswith("`out` would be lost")


def test_both_uis_answer_on_loopback_only(served):
    for url in (served.printed["Prefect UI"], served.mlflow):
        page = httpx.get(
            url, headers={"Accept": "text/html"}, follow_redirects=True, auth=served.login
        )
        assert "<script" in page.text
    processes = psutil.Process(served.process.pid).children(recursive=True)
    listening = {c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"}
    assert [address.ip for address in listening] == ["127.0.0.1"] * 2


def test_another_user_gets_nothing_from_either_server(served, request_as_other_user):
    api, study = served.env["PREFECT_API_URL"], served.deployments[0].id
    processes = psutil.Process(served.process.pid).children(recursive=True)
    statuses = request_as_other_user(
        ("POST", f"{api}/flow_runs/filter"),
        ("POST", f"{api}/deployments/{study}/create_flow_run"),
        ("GET", f"{served.mlflow}/api/2.0/mlflow/registered-models/search"),
        ("GET", f"{served.mlflow}/get-artifact?path=report.html&run_uuid=0"),
        ("GET", f"{served.mlflow}/api/2.0/mlflow-artifacts/artifacts"),
    )
    assert statuses == [401] * 5
    assert not [p for p in processes if served.login[1] in " ".join(p.cmdline())]
    assert (served.command.home / "secret").stat().st_mode & 0o077 == 0


def test_prefect_does_not_answer_to_other_web_pages(served):
    health = f"{served.env['PREFECT_API_URL']}/health"
    response = httpx.get(health, headers={"Origin": "http://site.invalid"}, timeout=60)
    assert "access-control-allow-origin" not in response.headers


def test_other_commands_use_the_running_servers(served):
    output = served.command("retrain", "--force", "--set", "test_years=40", code=2)
    assert "Starting a local" not in output
    assert len(find_runs(served.prefect, "retrain", "FAILED")) == 1
    assert "already served" in served.command("serve", *FREE_PORTS, code=2)


def test_a_port_in_use_is_named(create_command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        output = create_command(servers=False)("serve", "--prefect-port", port, code=2)
    assert f"port {port}" in output
    assert "--prefect-port" in output
