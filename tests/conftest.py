import atexit
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings
lazy from mlflow import MlflowClient
lazy from prefect import get_client
lazy from prefect.logging.handlers import APILogHandler
lazy from prefect.settings import temporary_settings

from burdencast.lib.runtime.workspace import Workspace
from burdencast.lib.switches import disable_telemetry
from burdencast.tasks.local_servers import ensure_password, start_prefect_server
lazy from burdencast.tasks.mlflow.store import get_mlflow_client
lazy from burdencast.tasks.run_recovery import wait_for_task_states

pytest_plugins = ["retraining", "patients", "series", "servers", "studies"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Before any test imports Prefect or MLflow: no telemetry, and none of the developer's own state.
for name in [name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_"))]:
    del os.environ[name]
disable_telemetry()
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
SESSION_HOME = tempfile.mkdtemp(prefix="burdencast-tests-")
atexit.register(shutil.rmtree, SESSION_HOME, ignore_errors=True)
os.environ["BURDENCAST_HOME"] = SESSION_HOME
os.environ["PREFECT_HOME"] = str(Workspace.open().prefect)
os.environ["PREFECT_PROFILES_PATH"] = str(Workspace.open().prefect / "profiles.toml")
os.environ["PREFECT_API_AUTH_STRING"] = ensure_password(Workspace.open())  # of `prefect_api`
# On a loaded machine, a healthy server can take longer than the default timeouts.
os.environ["PREFECT_API_REQUEST_TIMEOUT"] = os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = "120"


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of real GBD and WHO files, which may not be redistributed with the project."""
    directory = Path(__file__).resolve().parents[2] / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("real GBD and WHO files are not beside the checkout")
    return directory


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty workspace, as BURDENCAST_HOME."""
    monkeypatch.setenv("BURDENCAST_HOME", str(tmp_path / "workspace"))
    return Workspace.open()


@pytest.fixture(scope="session")
def prefect_api():
    """The API URL of a real Prefect server on loopback, shared by the session."""
    with start_prefect_server(Workspace(Path(SESSION_HOME))) as server:
        server.wait_until_ready()
        with (
            closing(sqlite3.connect(Path(SESSION_HOME, "prefect", "prefect.db"))) as database,
            closing(sqlite3.connect(Path(SESSION_HOME, "prefect.db"))) as copy,
        ):
            database.backup(copy)
        yield f"{server.url}/api"
        APILogHandler().flush()


@pytest.fixture(scope="session")
def empty_prefect_database(prefect_api):
    """A copy of the session's Prefect database from before its first run."""
    return Path(SESSION_HOME, "prefect.db")


@pytest.fixture(scope="session")
def empty_mlflow_store(tmp_path_factory):
    """An MLflow store to copy, which saves each test the seconds that creating one takes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BURDENCAST_HOME", str(tmp_path_factory.mktemp("store")))
        get_mlflow_client()
        return Workspace.open().mlflow_store


@pytest.fixture
def mlflow_client(workspace, empty_mlflow_store):
    """An MLflow client of `workspace`."""
    shutil.copy(empty_mlflow_store, workspace.mlflow_store)
    return get_mlflow_client()


@pytest.fixture
def prefect_client(workspace, mlflow_client, prefect_api):
    """A client of the session's Prefect server, which also records the flows that a test calls."""
    with temporary_settings({"api.url": prefect_api}), get_client(sync_client=True) as client:
        yield client


@pytest.fixture(scope="session")
def read_flow_run():
    """Read what Prefect's page of a flow run shows, given a client and the run's ID.

    `history` is every state of the run, in order, and `states` each task's last one.
    """

    def read_page(client, run_id):
        def search_records(kind, **query):
            return client.request("POST", f"/{kind}/filter", json=query).json()

        run, own = client.read_flow_run(run_id), {"any_": [str(run_id)]}
        history = sorted(client.read_flow_run_states(run_id), key=lambda state: state.timestamp)
        tasks = [SimpleNamespace(**t) for t in search_records("task_runs", flow_runs={"id": own})]
        task_names = {task.id: task.name for task in tasks}
        records = search_records("logs", logs={"flow_run_id": own})
        artifacts = search_records("artifacts", flow_runs={"id": own})
        return SimpleNamespace(
            name=run.name,
            state=run.state,
            history=[state.name for state in history],
            tasks=tasks,
            states={task.name: task.state_name for task in tasks},
            log=[record["message"] for record in records],
            log_tasks=[task_names.get(record["task_run_id"]) for record in records],
            artifacts={artifact["key"]: artifact["data"] for artifact in artifacts},
        )

    return read_page


@pytest.fixture
def read_last_flow_run(prefect_client, prefect_api, read_flow_run, wait_until):
    """Read the page of the flow run that was created last, once its tasks have finished."""

    def read_page():
        APILogHandler().flush()
        wait_for_task_states(prefect_api, os.environ["PREFECT_API_AUTH_STRING"])
        (run,) = prefect_client.read_flow_runs(sort="EXPECTED_START_TIME_DESC", limit=1)

        def read_final_page():
            page = read_flow_run(prefect_client, run.id)
            return {"Pending", "Running"}.isdisjoint(page.states.values()) and page

        return wait_until(read_final_page, 60)

    return read_page


@pytest.fixture(scope="session")
def request_as_other_user():
    """Make (method, URL) requests with no password, and return their status codes.

    Where the tests run as root, a real second user makes them.
    """
    script = """
import httpx, json, os, sys
client = httpx.Client(trust_env=False, timeout=120)
requests = json.loads(sys.argv[1])
client.get(requests[0][1])  # imports what is needed while Python's own files can be read
if os.getuid() == 0:
    os.setuid(65534)
print([client.request(*request, json={}).status_code for request in requests])
"""
    return lambda *requests: json.loads(
        subprocess.check_output([sys.executable, "-c", script, json.dumps(requests)])
    )


@dataclass
class Command:
    """Runs `burdencast` in a subprocess, in a workspace of its own."""

    home: Path
    env: dict

    def __call__(self, *arguments, code=0, **env):
        """Run to the end, and check the exit code and that no traceback was printed."""
        process = self.start(*arguments, **env)
        try:
            output, _ = process.communicate(timeout=900)
        finally:
            process.kill()
        assert process.returncode == code, output
        assert "Traceback" not in output, output
        return output

    def start(self, *arguments, **env):
        """Start without waiting. A variable given as None is unset."""
        environment = os.environ | {"BURDENCAST_HOME": str(self.home), "PREFECT_HOME": None}
        return subprocess.Popen(
            [Path(sys.executable).with_name("burdencast"), *map(str, arguments)],
            env={k: v for k, v in (environment | self.env | env).items() if v is not None},
            cwd=self.home.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    @property
    def mlflow(self):
        uri = f"sqlite:///{self.home / 'mlflow.db'}"
        return MlflowClient(uri, uri)


@pytest.fixture(scope="session")
def create_command(tmp_path_factory, request):
    """Make a `Command` on the session's Prefect server; with `servers=False`, with no workspace."""

    def make_command(servers=True):
        home = tmp_path_factory.mktemp("command") / "work space"
        if not servers:
            return Command(home, {})
        Workspace.open(home)
        shutil.copy(request.getfixturevalue("empty_mlflow_store"), home / "mlflow.db")
        return Command(home, {"PREFECT_API_URL": request.getfixturevalue("prefect_api")})

    return make_command


@pytest.fixture
def command(create_command):
    return create_command()


@pytest.fixture(scope="session")
def create_standalone_command(create_command, empty_prefect_database):
    """Make a `Command` that starts its own servers, on databases that need no migration."""

    def make_command():
        home = create_command().home
        (home / "prefect").mkdir()
        shutil.copy(empty_prefect_database, home / "prefect")
        return Command(home, {})

    return make_command
