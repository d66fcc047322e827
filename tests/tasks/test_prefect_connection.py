"""The Prefect server that a flow uses when it is called from Python."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

CALL_FLOWS = """
from burdencast.flows.retrain import retrain
from burdencast.flows.study import study
for call in (retrain, lambda: study(["missing.csv"])):
    try:
        call()
    except ValueError as error:
        print("ERROR", error, flush=True)
input()
"""
PRINT_URL = "from burdencast.tasks.prefect_connection import find_api_url; print(find_api_url())"


@pytest.fixture
def environment(tmp_path):
    """The environment of a user who has configured no Prefect server."""
    inherited = {name: text for name, text in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | {"HOME": str(tmp_path), "BURDENCAST_HOME": str(tmp_path / "workspace")}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".env", "PREFECT_API_URL={}"),
        ("pyproject.toml", '[tool.prefect]\napi.url = "{}"'),
    ],
)
def test_configuration_file_selects_the_server(tmp_path, environment, closed_port, name, content):
    api_url = f"http://127.0.0.1:{closed_port}/api"
    (tmp_path / name).write_text(content.format(api_url))
    command = [sys.executable, "-c", PRINT_URL]
    assert (
        subprocess.check_output(command, cwd=tmp_path, env=environment).decode() == api_url + "\n"
    )


def test_temporary_server_is_private_and_touches_only_the_workspace(
    tmp_path, environment, request_as_other_user, wait_for_exit
):
    database_url = f"sqlite+aiosqlite:///{tmp_path}/team.db"
    (tmp_path / "prefect.toml").write_text(f'server.database.connection_url = "{database_url}"')
    environment["PREFECT_API_DATABASE_CONNECTION_URL"] = database_url
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen(
        [sys.executable, "-c", CALL_FLOWS], cwd=tmp_path, env=environment, **pipes
    ) as process:
        errors = (line for line in process.stdout if line.startswith("ERROR"))
        assert "There is no workspace" in next(errors)
        assert f"looked for {tmp_path / 'missing.csv'}" in next(errors)
        (server,) = process.children()
        (address,) = {c.laddr for c in server.net_connections() if c.status == "LISTEN"}
        assert address.ip == "127.0.0.1"
        api_url = f"http://127.0.0.1:{address.port}/api"
        requests = [("POST", f"{api_url}/{path}/filter") for path in ("flow_runs", "logs")]
        assert request_as_other_user(*requests) == [401, 401]
        process.communicate("\n")
    wait_for_exit([server])

    assert not (tmp_path / "team.db").exists()
    with closing(sqlite3.connect(tmp_path / "workspace" / "prefect" / "prefect.db")) as database:
        flow_states = database.execute("SELECT name FROM flow_run_state ORDER BY timestamp")
        assert [name for (name,) in flow_states] == ["Pending", "Running", "Failed"]
        task_logs = database.execute(
            "SELECT task_run.name, state_name, message LIKE '%looked for%' FROM task_run "
            "LEFT JOIN log ON log.task_run_id = task_run.id"
        )
        assert task_logs.fetchall() == [("fetch", "Failed", True)]
