import stat

import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.runtime.output_directory import list_outputs, replace_outputs
from burdencast.lib.runtime.workspace import Workspace


@pytest.mark.parametrize("marker", ['{"format": 2}', "not JSON", "[]"])
def test_a_workspace_of_another_format_is_rejected_and_left_alone(workspace, marker):
    (workspace.root / "workspace.json").write_text(marker)
    with pytest.raises(InputError, match="reads format 1"):
        Workspace.open()
    assert (workspace.root / "workspace.json").read_text() == marker


def test_outputs_made_in_the_same_second_get_their_own_directories(workspace):
    assert len({workspace.create_output_directory("study") for _ in range(5)}) == 5


def test_addresses_are_known_only_while_served(workspace):
    with workspace.publish_server_urls({"prefect": "http://127.0.0.1:1/api"}):
        assert workspace.read_server_urls() == {"prefect": "http://127.0.0.1:1/api"}
    assert workspace.read_server_urls() == {}


def test_outputs_past_the_limit_are_evicted_oldest_first_but_not_the_users_files(
    workspace, monkeypatch
):
    monkeypatch.setattr("burdencast.lib.runtime.workspace.OUTPUTS_LIMIT_BYTES", 450)
    outputs = workspace.root / "outputs"
    runs = [outputs / f"2025010{day}-030000-retrain-abcdefgh" for day in range(1, 5)]
    for directory in [*runs, outputs / "1-paper"]:
        replace_outputs(directory, {"scores.csv": b"1" * 100, "figures/a.png": b"1" * 100})
    (runs[1] / "scores.csv").write_text("edited")
    (runs[1] / "notes.txt").write_text("mine")
    workspace.create_output_directory("retrain")
    assert not runs[0].exists()
    assert {path.name for path in runs[1].iterdir()} == {"scores.csv", "notes.txt"}
    assert [len(list_outputs(directory)) for directory in (*runs[2:], outputs / "1-paper")] == [
        2,
        2,
        2,
    ]

    monkeypatch.setattr("burdencast.lib.runtime.workspace.OUTPUTS_LIMIT_BYTES", 1)
    workspace.create_output_directory("retrain")
    assert not runs[2].exists() and len(list_outputs(runs[3])) == 2


def test_a_missing_or_unmounted_workspace_is_not_created_implicitly(tmp_path):
    (tmp_path / "mount point").mkdir()
    for name in ("mistyped", "mount point"):
        with pytest.raises(InputError, match="no workspace at"):
            Workspace.open(tmp_path / name, create=False)
    assert [path.name for path in tmp_path.rglob("*")] == ["mount point"]
    (tmp_path / "mount point/inbox").mkdir()
    assert Workspace.open(tmp_path / "mount point", create=False).inbox.is_dir()


def test_a_directory_of_the_users_own_files_is_adopted_only_when_asked(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "cache").mkdir()
    tmp_path.chmod(0o755)
    with pytest.raises(InputError, match=r"already holds cache\..*workspace\.json"):
        Workspace.open(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2 and stat.S_IMODE(tmp_path.stat().st_mode) == 0o755
    (tmp_path / "workspace.json").touch()
    Workspace.open(tmp_path)
    assert (tmp_path / "workspace.json").read_text() == '{"format": 1}'


def test_a_directory_with_the_sticky_bit_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(InputError, match="shared with other users"):
        Workspace.open(tmp_path)
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777 and not any(tmp_path.iterdir())


def test_another_user_cannot_read_a_workspace_of_version_0_1_once_it_is_opened(
    public_directory, run_as_nobody
):
    (public_directory / "workspace.json").write_text('{"format": 1}')
    (public_directory / "mlflow.db").write_text("patients")
    assert run_as_nobody((public_directory / "mlflow.db").read_text) == "patients"
    Workspace.open(public_directory)
    with pytest.raises(PermissionError):
        run_as_nobody((public_directory / "mlflow.db").read_text)
    with pytest.raises(InputError, match="another user's"):
        run_as_nobody(lambda: Workspace.open(public_directory))


def test_a_read_only_workspace_opens_and_locks_without_writing(public_directory, run_as_nobody):
    (public_directory / "workspace.json").write_text('{"format": 1}')

    def use_workspace():
        workspace = Workspace.open(public_directory, create=False)
        with workspace.acquire_lock("mlflow"):
            return workspace.writable

    assert run_as_nobody(use_workspace) is False
    assert [path.name for path in public_directory.iterdir()] == ["workspace.json"]
