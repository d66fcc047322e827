"""Commands against Prefect and MLflow servers that a team runs outside the workspace."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from prefect.client.orchestration import SyncPrefectClient

from burdencast.tasks.local_servers import PREFECT_API_ONLY_SETTINGS
from burdencast.tasks.mlflow.forecaster import load_forecaster

BIN = Path(sys.executable).parent
TEAM_PASSWORD = "team:opensesame"


@pytest.fixture
def team_servers(tmp_path, empty_mlflow_store, empty_prefect_database, wait_until, wait_for_exit):
    """`prefect server` and `mlflow server` as a team starts them, away from the workspace."""
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        prefect, mlflow = (str(listener.getsockname()[1]) for listener in (one, two))
    commands = [
        [BIN / "prefect", "server", "start", "--no-ui", "--port", prefect],
        [BIN / "mlflow", "server", "--workers", "1", "--port", mlflow],
    ]
    shutil.copy(empty_mlflow_store, tmp_path / "mlflow.db")
    shutil.copy(empty_prefect_database, tmp_path)
    env = os.environ | PREFECT_API_ONLY_SETTINGS | {"PREFECT_HOME": str(tmp_path)}
    env["PREFECT_SERVER_API_AUTH_STRING"] = TEAM_PASSWORD
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = [
        psutil.Popen([*command, "--host", "127.0.0.1"], cwd=tmp_path, env=env, **quiet)
        for command in commands
    ]

    def is_responding(url):
        assert all(process.poll() is None for process in started)
        with suppress(httpx.HTTPError):
            return httpx.get(url).is_success

    try:
        wait_until(lambda: is_responding(f"http://127.0.0.1:{prefect}/api/health"))
        wait_until(lambda: is_responding(f"http://127.0.0.1:{mlflow}/health"))
        yield SimpleNamespace(prefect=f"http://127.0.0.1:{prefect}", mlflow=f"127.0.0.1:{mlflow}")
    finally:
        processes = [
            child for parent in started for child in (parent, *parent.children(recursive=True))
        ]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for_exit(processes)


def test_a_teams_servers_named_in_a_profile_get_the_runs_but_no_credentials(
    team_servers,
    create_command,
    write_retraining_config,
    make_table,
    closed_port,
    tmp_path,
    tmp_path_factory,
    monkeypatch,
    read_flow_run,
    wait_until,
):
    command = create_command(servers=False)
    write_retraining_config(
        command.home, who=f"http://me:hunter2@127.0.0.1:{closed_port}/who.json?key=hunter2"
    )
    make_table().to_csv(command.home / "inbox" / "2019.csv", index=False)
    mlflow = f"http://me:hunter2@{team_servers.mlflow}"
    api, user = f"{team_servers.prefect}/api", tmp_path_factory.mktemp("user")
    (user / ".prefect").mkdir()
    (user / ".prefect" / "profiles.toml").write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{api}"\n'
        f'PREFECT_API_AUTH_STRING = "{TEAM_PASSWORD}"'
    )
    unset = dict.fromkeys(["PREFECT_PROFILES_PATH", "PREFECT_API_AUTH_STRING"])
    output = command("retrain", HOME=str(user), MLFLOW_TRACKING_URI=mlflow, **unset)
    assert f"MLflow: http://{team_servers.mlflow}/#/" in output
    assert not (command.home / "mlflow.db").exists()
    with SyncPrefectClient(api, auth_string=TEAM_PASSWORD) as prefect:
        (run,) = prefect.read_flow_runs()
        assert run.state.is_completed()
        wait_until(
            lambda: {t.state_type for t in read_flow_run(prefect, run.id).tasks} == {"COMPLETED"}
        )

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow)
    assert load_forecaster("champion").members
    (command.home / "retrain.yaml").unlink()
    files = [path for directory in (tmp_path, command.home) for path in directory.rglob("*")]
    assert "hunter2" not in output
    assert [path for path in files if path.is_file() and b"hunter2" in path.read_bytes()] == []
