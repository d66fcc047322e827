import json
import signal
import subprocess
import sys

from burdencast.lib.releases.published import PublishedDirectory, PublishedMetadata

# Publishes version 1, then version 2 in a child that gets SIGKILL at its n-th rename, for each n.
# After each child it prints the exit code, what a reader sees, and whether the next check syncs.
KILL_SCRIPT = """
import itertools, json, os, signal
from burdencast.lib.releases.published import PublishedDirectory, PublishedMetadata
from burdencast.lib.runtime.workspace import Workspace

def publish_version(version):
    metadata = PublishedMetadata(
        model="m", version=version, release="", last_year=0, simulated=False, data_id="", run_id=""
    )
    directory.replace_files(metadata, dict.fromkeys(NAMES, version.encode()))
    directory.record_synchronization(directory.get_registry_signature())

def replace_or_die(*paths, replace=os.replace, counter=itertools.count()):
    if next(counter) == kill_index:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(*paths)

NAMES = ("forecast.csv", "report.html")
workspace = Workspace.open()
directory = PublishedDirectory(workspace)
for kill_index in itertools.count():
    publish_version("1")
    workspace.mlflow_store.write_text("alias moved" * kill_index)
    if not (child := os.fork()):
        os.replace = replace_or_die
        publish_version("2")
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    contents = [(directory.path / name).read_text() for name in NAMES]
    versions = {directory.read_metadata().version, *contents}
    print(json.dumps([code, sorted(versions), directory.needs_synchronization()]))
    if code >= 0:
        break
"""


def test_kill_at_any_step_leaves_one_whole_version_and_is_repaired_by_the_next_check(workspace):
    output = subprocess.check_output([sys.executable, "-u", "-c", KILL_SCRIPT], text=True)
    *killed, completed = map(json.loads, output.splitlines())
    assert completed == [0, ["2"], False]
    assert {(code, *versions, is_stale) for code, versions, is_stale in killed} == {
        (-signal.SIGKILL, "1", True),
        (-signal.SIGKILL, "2", True),
    }


def test_registry_is_consulted_only_if_it_or_the_files_may_have_changed(workspace, monkeypatch):
    directory = PublishedDirectory(workspace)
    assert not directory.needs_synchronization()
    metadata = PublishedMetadata(
        model="m", version="1", release="", last_year=0, simulated=False, data_id="", run_id=""
    )
    workspace.mlflow_store.touch()
    directory.replace_files(metadata, {"forecast.csv": b"year,value"})
    for change in (
        lambda: workspace.mlflow_store.write_text("alias moved"),
        (directory.path / "forecast.csv").unlink,
        lambda: monkeypatch.setenv("BURDENCAST_MODEL_NAME", "other"),
        lambda: monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000"),
    ):
        directory.record_synchronization(directory.get_registry_signature())
        assert not directory.needs_synchronization()
        change()
        assert directory.needs_synchronization()
