import hashlib
import json
import os
import signal
import stat
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.runtime import atomic_replace, output_directory
from burdencast.lib.runtime.output_directory import (
    MANIFEST_FILE,
    list_outputs,
    replace_outputs,
    resolve_output_directory,
)


def read_files(root):
    files = [path for path in root.rglob("*") if path.is_file() and path.name != MANIFEST_FILE]
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}


def test_a_rerun_removes_the_last_runs_files_and_only_those(tmp_path):
    replace_outputs(tmp_path, {"scores.csv": b"1", "forecast.csv": b"1", "figures/who.png": b"1"})
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    replace_outputs(tmp_path, {"scores.csv": b"2"})
    assert read_files(tmp_path) == {"scores.csv": b"2", "figures/mine.png": b"mine"}


def test_the_users_own_and_edited_files_are_kept_under_another_name(tmp_path, caplog):
    (tmp_path / "scores.csv").write_bytes(b"mine")
    replace_outputs(tmp_path, {"scores.csv": b"1", "forecast.csv": b"1"})
    (tmp_path / "scores.csv").write_bytes(b"edited")
    (tmp_path / "forecast.csv").write_bytes(b"edited too")
    replace_outputs(tmp_path, {"scores.csv": b"2"})
    assert read_files(tmp_path) == {
        "scores.csv": b"2",
        "scores.kept-1.csv": b"mine",
        "scores.kept-2.csv": b"edited",
        "forecast.kept-1.csv": b"edited too",
    }
    assert "forecast.kept-1.csv" in caplog.text


def test_a_failed_write_leaves_the_last_run_intact(tmp_path, monkeypatch):
    old = {"scores.csv": b"1", "report.html": b"1"}
    replace_outputs(tmp_path, old)
    write = output_directory.write_atomically

    def write_until_full(path, *content):
        if path.name == "report.html":
            raise OSError("No space left on device")
        write(path, *content)

    monkeypatch.setattr(output_directory, "write_atomically", write_until_full)
    with pytest.raises(OSError, match="No space"):
        replace_outputs(tmp_path, {"scores.csv": b"2", "report.html": b"2"})
    assert read_files(tmp_path) == old


@pytest.mark.parametrize(
    "manifest", ["{", "[1]", json.dumps({"../mine.csv": hashlib.sha256(b"mine").hexdigest()})]
)
def test_a_corrupt_manifest_deletes_no_file(tmp_path, manifest):
    (tmp_path / "mine.csv").write_bytes(b"mine")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / MANIFEST_FILE).write_text(manifest)
    replace_outputs(tmp_path / "out", {"scores.csv": b"1"})
    assert read_files(tmp_path) == {"mine.csv": b"mine", "out/scores.csv": b"1"}


@pytest.mark.parametrize("released", [False, True], ids=["this version", "version 0.1"])
def test_a_study_and_a_progression_share_a_directory(tmp_path, released):
    study = {"leaderboard.csv": b"study", "report.html": b"study", "forecast.csv": b"study"}
    replace_outputs(tmp_path, study, "study")
    if released:
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in study.items()}
        (tmp_path / MANIFEST_FILE).write_text(json.dumps(digests))
    for run in (b"1", b"2"):
        used = replace_outputs(tmp_path, {"report.html": run}, "progression")
        assert used == resolve_output_directory(tmp_path, "progression") == tmp_path / "progression"
        assert read_files(tmp_path) == study | {"progression/report.html": run}
    replace_outputs(tmp_path, {"report.html": b"again"}, "study")
    assert read_files(tmp_path) == {"report.html": b"again", "progression/report.html": b"2"}


def test_a_directory_that_cannot_be_made_is_rejected_beforehand(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "unmounted").symlink_to("nowhere")
    for name in ("file", "unmounted"):
        with pytest.raises(InputError, match=f"{name} is not. Choose"):
            resolve_output_directory(tmp_path / name / "results", "study")


@pytest.mark.parametrize("links", [True, False], ids=["usual disk", "disk without links"])
def test_a_rerun_keeps_modes_and_the_users_symlinks(tmp_path, monkeypatch, links):
    monkeypatch.setattr(atomic_replace, "supports_symlinks", lambda _: links)
    out, published = tmp_path / "out", tmp_path / "published.csv"
    replace_outputs(out, {"forecast.csv": b"1", "scores.csv": b"1", "stale.csv": b"1"})
    (out / "forecast.csv").rename(published)
    (out / "forecast.csv").symlink_to(published)
    (out / "scores.csv").chmod(0o640)
    replace_outputs(out, {"forecast.csv": pd.DataFrame({"a": [2]}), "scores.csv": b"2"})
    assert published.read_bytes() == b"a\n2\n" and (out / "forecast.csv").is_symlink()
    assert stat.S_IMODE((out / "scores.csv").stat().st_mode) == 0o640
    assert set(out.iterdir()) - {out / MANIFEST_FILE} == list_outputs(out)


def run_until_killed(step, work):
    """Run `work` in a process that gets kill -9 at its `step`-th change of a name on disk."""
    if not (child := os.fork()):
        steps = count()

        def wrap_with_kill(change):
            def run(*arguments, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return change(*arguments, **options)

            return run

        try:
            for name in ("replace", "rename", "link", "symlink", "unlink", "rmdir"):
                setattr(os, name, wrap_with_kill(getattr(os, name)))
            work()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_step_leaves_the_old_results_or_the_new(tmp_path):
    old = {"both.csv": b"1", "figures/both.png": b"1", "old.csv": b"1"}
    new = {"both.csv": b"2", "figures/both.png": b"2", "new.csv": b"2"}
    seen = []
    for step in count():
        out = tmp_path / str(step)
        replace_outputs(out, old)
        if not run_until_killed(step, lambda out=out: replace_outputs(out, new)):
            break
        seen.append({n: (out / n).read_bytes() for n in old | new if (out / n).exists()})
        replace_outputs(out, {"both.csv": b"3"})
        left = {path.relative_to(out) for path in out.rglob("*")}
        assert left == {Path(MANIFEST_FILE), Path("both.csv"), Path("figures")}
    assert seen == [old] * seen.count(old) + [new] * seen.count(new)
    assert old in seen and new in seen
