import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from burdencast.cli.main import burdencast
from burdencast.lib import switches
from burdencast.lib.errors import InputError, RunError
from burdencast.lib.runtime.workspace import Workspace
from burdencast.tasks.mlflow.forecaster import load_forecaster
from burdencast.tasks.mlflow.progression import load_model
from burdencast.tasks.mlflow.store import get_mlflow_client, get_tracking_uri
from burdencast.tasks.mlflow.tracking import track_run

CHAMPION = "models:/burdencast@champion"
# Root may write anywhere, unless it gives that up.
WITHOUT_ROOT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
LOAD_FROM_READ_ONLY = """
import os, sys, mlflow
from burdencast.lib.runtime.workspace import Workspace
from burdencast.tasks.mlflow.forecaster import load_forecaster
moved, in_place = sys.argv[1:]
for os.environ["BURDENCAST_HOME"] in (moved, in_place):
    assert not Workspace.open().writable
    assert load_forecaster("champion").members
mlflow.set_tracking_uri(f"sqlite:///{in_place}/mlflow.db")
mlflow.pyfunc.load_model("models:/burdencast@champion")
"""


@pytest.fixture
def use_workspace(monkeypatch):
    return lambda home: monkeypatch.setenv("BURDENCAST_HOME", str(home))


def test_a_restored_workspace_of_format_1_needs_nothing_at_its_old_path(
    unpack_workspace, record_retraining, load_pyfunc, tmp_path, use_workspace
):
    home = unpack_workspace(tmp_path / "restored", written_at=tmp_path / "gone")
    use_workspace(home)
    assert load_forecaster("champion").members
    assert load_model("1").target == "hba1c"
    assert load_pyfunc(f"sqlite:///{home}/mlflow.db", CHAMPION)
    old_run = get_mlflow_client().get_model_version("burdencast", "1").run_id
    assert "forecast.csv" in [file.path for file in get_mlflow_client().list_artifacts(old_run)]
    assert record_retraining().version == "2"
    assert not (tmp_path / "gone").exists()


def test_a_workspace_works_at_any_path_and_can_be_moved_twice(
    record_retraining, load_pyfunc, tmp_path, tmp_path_factory, use_workspace, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    home = tmp_path / "a%20b?mode=ro #1"
    use_workspace(home)
    run = record_retraining().run
    for name in (home.name, "Ann's 100%", "plain"):
        home = home.rename(tmp_path / name)
        use_workspace(home)
        assert load_forecaster("champion").members
        # MLflow cannot load a model in place if its path holds "%20".
        assert load_pyfunc(get_tracking_uri(), CHAMPION, dst_path=tmp_path_factory.mktemp("copy"))
        assert [file.path for file in get_mlflow_client().list_artifacts(run.id)] == ["report.html"]
        assert list(tmp_path.iterdir()) == [home]


@pytest.mark.skipif(
    bool(WITHOUT_ROOT_OVERRIDE) and not shutil.which("setpriv"), reason="root writes"
)
def test_a_read_only_workspace_gives_its_champion_wherever_it_is(unpack_workspace, tmp_path):
    moved = unpack_workspace(tmp_path / "moved", written_at=tmp_path / "gone")
    in_place = unpack_workspace(tmp_path / "in place")
    subprocess.run(["chmod", "-R", "a-w", moved, in_place], check=True)
    command = [*WITHOUT_ROOT_OVERRIDE, sys.executable, "-c", LOAD_FROM_READ_ONLY, moved, in_place]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_loading_a_model_creates_no_workspace(tmp_path, use_workspace):
    use_workspace(tmp_path / "mistyped")
    with pytest.raises(InputError, match="no workspace"):
        load_forecaster("champion")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def postgresql(monkeypatch, tmp_path):
    """The URI of a PostgreSQL server of the test's own, on loopback."""
    pytest.importorskip("pg8000")
    if not shutil.which("pg_ctl"):
        pytest.skip("PostgreSQL is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        if user:
            shutil.chown(directory, user)

        def run_pg_ctl(*arguments):
            command = ["pg_ctl", "--silent", "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True)

        run_pg_ctl("initdb", "-o", "--username=team --auth=trust --no-sync")
        run_pg_ctl("start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {directory}")
        monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", str(tmp_path / "team" / "artifacts"))
        yield f"postgresql+pg8000://team@127.0.0.1:{port}/postgres"
        run_pg_ctl("stop", "-m", "immediate")


@pytest.fixture
def sqlite(tmp_path, empty_mlflow_store):
    (tmp_path / "team").mkdir()
    return f"sqlite:///{shutil.copy(empty_mlflow_store, tmp_path / 'team' / 'team.db')}"


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_team_database_outlives_its_first_users_workspace(
    database, request, record_retraining, load_pyfunc, tmp_path, use_workspace, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", request.getfixturevalue(database))
    use_workspace(tmp_path / "first")
    record_retraining()
    shutil.rmtree(Workspace.open().root)
    use_workspace(tmp_path / "second")
    assert load_forecaster("champion").members
    assert record_retraining().version == "2"
    assert load_pyfunc(get_tracking_uri(), CHAMPION)
    assert len(list(tmp_path.glob("team/artifacts/models/*"))) == 2
    assert not Path(tmp_path / "first").exists()


def test_a_database_server_needs_an_artifact_root(workspace, postgresql, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgresql)
    monkeypatch.delenv("MLFLOW_DEFAULT_ARTIFACT_ROOT")
    with pytest.raises(InputError, match="MLFLOW_DEFAULT_ARTIFACT_ROOT"), track_run("a", "run"):
        pass


@pytest.mark.parametrize(
    ("uri", "error", "message"),
    [
        (
            "http://me:hunter22@127.0.0.1:{}",
            RunError,
            "Cannot reach the MLflow server at http://127.0.0.1:",
        ),
        ("postgresql+psycopg2://me:hunter22@127.0.0.1:{}/db", InputError, "driver psycopg2"),
        ("postgresql+none://me:hunter22@127.0.0.1:{}/db", RunError, "postgresql.none"),
        ("databricks", InputError, "does not support Databricks"),
        ("databricks://profile", InputError, "does not support Databricks"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(
    uri, error, message, workspace, monkeypatch, closed_port
):
    monkeypatch.setitem(sys.modules, "psycopg2", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(closed_port))
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(error, match=message) as raised:
        get_mlflow_client()
    assert "hunter22" not in str(raised.value)


def test_silent_server_is_reported_after_one_layer_of_retries(
    workspace, monkeypatch, silent_port, start_proxy
):
    """The timeout is scaled down. With the defaults, the same attempts take under a minute."""
    attempt_count = 1 + int(switches.DEFAULTS["MLFLOW_HTTP_REQUEST_MAX_RETRIES"])
    assert attempt_count * int(switches.DEFAULTS["MLFLOW_HTTP_REQUEST_TIMEOUT"]) <= 45
    proxy = start_proxy(f"http://127.0.0.1:{silent_port}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.url)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    with pytest.raises(
        RunError, match=f"Cannot reach the MLflow server at {proxy.url} .*run again"
    ):
        get_mlflow_client()
    assert len(proxy.requests) == attempt_count


def test_second_registry_server_is_refused_before_the_run(workspace, monkeypatch, closed_port):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{closed_port}")
    with pytest.raises(InputError, match="MLFLOW_REGISTRY_URI is the server"), track_run("a", "b"):
        pytest.fail("the run started")


def test_second_registry_database_gets_the_versions(
    mlflow_client, sqlite, record_retraining, monkeypatch
):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", sqlite)
    record_retraining()
    assert load_forecaster("champion").members
    assert not mlflow_client.search_registered_models()


def test_gc_in_a_copied_workspace_spares_the_original(tmp_path, use_workspace, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "custom")
    use_workspace(tmp_path / "original")
    for name in ("kept", "deleted"):
        with track_run("burdencast", name) as run:
            run.log_files({f"{name}.txt": b"text"})
    run.client.delete_run(run.id)
    use_workspace(shutil.copytree(tmp_path / "original", tmp_path / "copy"))

    assert CliRunner().invoke(burdencast, ["gc"], catch_exceptions=False).exit_code == 0
    remaining = {(path.parts[0], path.stem) for path in Path().rglob("*.txt")}
    assert remaining == {("original", "kept"), ("original", "deleted"), ("copy", "kept")}
    assert {path.name for path in tmp_path.iterdir()} == {"original", "copy"}
