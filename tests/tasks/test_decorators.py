import logging
import subprocess
import sys
from uuid import uuid4

import cloudpickle
import pandas as pd
import pytest
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.exceptions import Pause
from prefect.flow_engine import run_flow
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Completed, Failed, Pending, Running, Suspended

from burdencast.lib.errors import InputError, RunError
from burdencast.lib.runtime.processes import OWNER_LABEL, get_process_identifier
from burdencast.tasks.decorators import flow, task
from burdencast.tasks.prefect_reporting import create_artifact, set_run_name
from burdencast.tasks.run_recovery import ATTEMPT_LABEL

log = logging.getLogger("burdencast")


@pytest.mark.parametrize("package", ["flows", "tasks"])
def test_importing_a_package_disables_telemetry_first(package):
    code = f"""
import os, sys, burdencast.{package}
assert not {{"prefect", "mlflow"}} & set(sys.modules)
print(os.environ["DO_NOT_TRACK"], os.environ["MLFLOW_DISABLE_TELEMETRY"])
"""
    output = subprocess.check_output([sys.executable, "-c", code], env={"DO_NOT_TRACK": "0"})
    assert output == b"1 true\n"


@pytest.mark.parametrize("make_state", [Completed, Failed])
def test_returned_state_is_recorded_and_caller_gets_its_data(read_last_flow_run, make_state):
    @task(name="optional")
    def skip_stage():
        return Completed(name="Skipped", data=1)

    @flow
    def run_trial():
        set_run_name("first name")
        set_run_name("a trial")
        log.info("Ours")
        return make_state(name="HeldBack", message="Why", data=[skip_stage() + 1])

    assert run_trial() == [2]
    run = read_last_flow_run()
    assert (run.name, run.state.name, run.state.message) == ("a trial", "HeldBack", "Why")
    assert run.history == ["Pending", "Running", "HeldBack"]
    assert run.state.type == make_state().type
    assert run.states == {"optional": "Skipped"}
    assert run.log == ["Ours"]
    assert run_trial(return_state=True).name == "HeldBack"


def test_failure_is_logged_once_on_the_task_that_raised_it(read_last_flow_run, prefect_client):
    @task(name="inner")
    def raise_error():
        raise InputError("No such file.")

    @task(name="outer")
    def run_stage():
        task(lambda: None, "earlier")()
        raise_error()

    @flow
    def run_trial():
        run_stage()

    with pytest.raises(InputError):
        run_trial()
    run = read_last_flow_run()
    assert run.history == ["Pending", "Running", "Failed"]
    assert run.states == {"earlier": "Completed", "inner": "Failed", "outer": "Failed"}
    assert {task.run_count for task in run.tasks} == {1}
    assert run.log == [run.state.message] == ["No such file."]
    assert run.log_tasks == ["inner"]


def test_only_the_current_attempt_of_a_dead_process_is_marked_crashed(prefect_client):
    @flow
    def run_trial():
        pass

    with subprocess.Popen(["true"]) as process:
        dead_owner = f"{get_process_identifier().rpartition(':')[0]}:{process.pid}"

    def create_run(state, attempt_id=None):
        run = prefect_client.create_flow_run(run_trial, state=state)
        prefect_client.update_flow_run_labels(
            run.id, {OWNER_LABEL: dead_owner, ATTEMPT_LABEL: str(attempt_id or run.state.id)}
        )
        return run.id

    killed, restarted, queued = (
        create_run(Running()),
        create_run(Running(), uuid4()),
        create_run(Pending()),
    )
    run_trial()
    states = [prefect_client.read_flow_run(run).state_name for run in (killed, restarted, queued)]
    assert states == ["Crashed", "Running", "Pending"]


def test_task_created_as_its_run_is_suspended_is_cancelled_on_resume(
    prefect_client, read_flow_run, wait_until
):
    def suspend_run():
        """Prefect names a task run after creating it, and before starting it."""
        prefect_client.set_flow_run_state(run_id, Suspended())
        wait_until(FlowRunContext.get().flow_run_suspension_request.is_requested)
        return "interrupted"

    task_run_names = iter([suspend_run, "resumed"])

    @flow
    def run_trial():
        task(lambda: None, "stage", task_run_name=next(task_run_names))()

    def wait_for_states(expected):
        wait_until(
            lambda: sorted(read_flow_run(prefect_client, run_id).states.values()) == expected
        )

    deployment = prefect_client.create_deployment(prefect_client.create_flow(run_trial), "trial")
    run_id = prefect_client.create_flow_run_from_deployment(deployment, state=Pending()).id
    with pytest.raises(Pause):
        run_flow(run_trial, prefect_client.read_flow_run(run_id))
    wait_for_states(["Pending"])

    prefect_client.resume_flow_run(run_id)
    prefect_client.set_flow_run_state(run_id, Pending())
    run_flow(run_trial, prefect_client.read_flow_run(run_id))
    wait_for_states(["Cancelled", "Completed"])


@pytest.fixture
def prefect_proxy(prefect_client, prefect_api, start_proxy):
    proxy = start_proxy(prefect_api)
    with temporary_settings({"api.url": proxy.url}):
        yield proxy
    EventsWorker.drain_all(timeout=60)  # its connection may lead through the proxy


@pytest.mark.parametrize("status", [429, 502])
def test_work_finishes_when_prefect_rejects_every_request(prefect_proxy, status, caplog):
    @flow
    def run_trial():
        prefect_proxy.fault = "^(POST|PATCH) ", status
        set_run_name("a trial")
        create_artifact("note", "text")
        return task(lambda: "registered", "register")()

    assert run_trial() == "registered"
    assert any(str(status) in message and "continues" in message for message in caplog.messages)
    assert "did not record this run's final state" in caplog.text


def test_rejected_artifact_leaves_the_states_true_and_nothing_polls(
    prefect_proxy, read_last_flow_run
):
    @flow
    def run_trial():
        prefect_proxy.fault = "/artifacts", 429
        create_artifact("lost", "text")
        prefect_proxy.fault = None
        create_artifact("stored", "text")
        task(lambda: None, "register")()

    run_trial()
    assert prefect_proxy.requests.count("POST /api/artifacts/") == 4 + 1  # the client's 3 retries
    assert not [request for request in prefect_proxy.requests if "task_runs" in request]
    run = read_last_flow_run()
    assert run.history == ["Pending", "Running", "Completed"]
    assert list(run.artifacts) == ["stored"]


def test_silent_prefect_server_is_reported(workspace, silent_port):
    api_url = f"http://127.0.0.1:{silent_port}/api"
    settings = {"api.url": api_url, "api.request_timeout": 0.2, "client.max_retries": 0}
    with temporary_settings(settings), pytest.raises(RunError, match=f"{api_url} .ReadTimeout"):
        flow(lambda: None)()


def test_no_credential_is_recorded_even_inside_an_exception(read_last_flow_run):
    url = "https://me:hunter2@files.invalid/a.zip?key=hunter2"

    @task(name="download")
    def download_file(url):
        log.warning("Fetching %s", url)
        raise RuntimeError("It failed") from OSError(f"No response from {url}")

    @flow
    def run_trial(urls: list[str]):
        set_run_name(urls[0])
        create_artifact("note", urls[0])
        with pytest.raises(RuntimeError):
            download_file(urls[0])
        return task(lambda name: {}[name], "look up")(urls[0])

    with pytest.raises(KeyError):
        run_trial([url])
    assert "files.invalid/a.zip" in read_last_flow_run().state.message
    files = [path for path in get_current_settings().home.rglob("*") if path.is_file()]
    assert any(b"files.invalid/a.zip" in path.read_bytes() for path in files)
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []


def test_flow_survives_the_pickling_that_flow_serve_does(prefect_client):
    assert cloudpickle.loads(cloudpickle.dumps(flow(lambda: 1)))() == 1


def test_whitespace_and_empty_form_fields_are_dropped(prefect_client):
    @flow
    def run_trial(inputs: list[str], who: str | None = None, config: str = "default"):
        return inputs, who, config

    assert run_trial(["a.csv\n", ""], " ", "") == (["a.csv"], None, "default")


def test_artifact_text_is_escaped(read_last_flow_run):
    @flow
    def run_trial():
        create_artifact("note", "<b>x</b>", pd.DataFrame({"a|b": ["[c](d)\ne"]}))

    run_trial()
    assert read_last_flow_run().artifacts["note"].splitlines() == [
        r"\<b\>x\</b\>",
        "",
        r"| a\|b |",
        "|---|",
        r"| \[c\](d) e |",
    ]
