import functools
import os
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from burdencast.lib.errors import InputError, RunError
from burdencast.lib.readers.inputs import download
from burdencast.lib.releases.settings import load_retraining_settings

PART_NAME = "IHME-GBD_2019_DATA-{}-{}.csv"


@pytest.fixture(autouse=True)
def capture_info_logs(caplog):
    caplog.set_level("INFO", "burdencast")


def test_only_new_content_is_a_new_release(add_file, run_check, make_table):
    assert run_check() == []
    path = add_file("a.csv", make_table())
    assert [release.vintage.release for release in run_check()] == ["GBD 2019"]
    assert run_check() == run_check() == []
    path.rename(path.with_name("b.csv")).touch()
    add_file("shuffled.csv", make_table().sample(frac=1, random_state=0))
    add_file("unlabelled.csv", make_table().drop(columns="release"))
    assert run_check() == []


def test_a_release_is_new_until_its_study_succeeds(add_file, run_check, make_table):
    add_file("a.csv", make_table())
    assert run_check(complete=False) == run_check() != []
    assert run_check() == []


def test_releases_come_oldest_first_and_force_repeats_the_newest(add_file, run_check, make_table):
    add_file("a.csv", make_table("GBD 2021", 2021))
    add_file("b.csv", make_table("GBD 2017", 2017))
    assert [release.vintage.release for release in run_check()] == ["GBD 2017", "GBD 2021"]
    assert [release.vintage.release for release in run_check(force=True)] == ["GBD 2021"]


def test_download_parts_are_merged(add_file, run_check, make_table):
    table = make_table()
    add_file(PART_NAME.format("0123abcd", 1), table.iloc[::2])
    add_file(PART_NAME.format("0123abcd", 2), table.iloc[1::2])
    other = add_file("more locations.csv", make_table(locations=["Mali"]))
    (release,) = run_check()
    assert len(release.files) == 3
    expected = make_table(locations=["Chad", "Mali", "Peru"])
    pd.testing.assert_frame_equal(run_check.store.read_table(release), expected)
    other.unlink()
    assert run_check() == []


def test_a_release_keeps_its_downloads_citations(workspace, run_check, make_table):
    citation = "Global Burden of Disease Study 2019 (GBD 2019) Results. Seattle: IHME, 2020."
    for location in ("Chad", "Peru"):
        with zipfile.ZipFile(workspace.inbox / f"{location}.zip", "w") as archive:
            archive.writestr("data.csv", make_table(locations=[location]).to_csv(index=False))
            archive.writestr("citation.txt", f"{citation} {location}")
    (release,) = run_check()
    assert len(run_check.store.read_table(release).attrs["citations"]) == 2


@pytest.mark.parametrize("second", ["missing", "damaged"])
def test_a_download_with_a_bad_part_is_not_studied(
    workspace, add_file, run_check, make_table, second
):
    add_file(PART_NAME.format("0123abcd", 1), make_table(locations=["Chad"]))
    add_file(PART_NAME.format("0123abcd", 3), make_table(locations=["Peru"]))
    if second == "damaged":
        (workspace.inbox / PART_NAME.format("0123abcd", 2)).write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match="left out"):
        run_check()
    assert run_check.result.new_releases == []


def test_bad_file_fails_every_check_until_it_is_removed(workspace, add_file, run_check, make_table):
    (workspace.inbox / "broken.zip").write_bytes(b"PK\x03\x04 truncated")
    add_file("good.csv", make_table())
    for expected_files in ([["good.csv"]], []):
        with pytest.raises(InputError, match=r"broken\.zip was left out"):
            run_check()
        assert [list(r.files) for r in run_check.result.new_releases] == expected_files
        assert run_check.result.format_run_name("failed") == "retrain failed: broken.zip"
    (workspace.inbox / "broken.zip").unlink()
    assert run_check() == []


@pytest.mark.parametrize("name", ["first.csv", "a correction.csv"])
def test_a_corrected_download_supersedes_the_older_file(add_file, run_check, make_table, name):
    first = add_file("first.csv", make_table(locations=["Chad", "Mali", "Peru"]))
    run_check()
    corrected = make_table(factor=1.01)
    os.utime(add_file(name, corrected), (0, 0))  # arrival decides, not the file's date
    (release,) = run_check()
    assert release.notes == (
        f"{name} supersedes the earlier download first.csv: they differ in 60 values.",
    )
    pd.testing.assert_frame_equal(run_check.store.read_table(release), corrected)
    first.touch()
    assert run_check() == []


def test_simulated_and_who_files_are_never_joined_to_a_release(add_file, run_check, make_table):
    add_file("real.csv", make_table())
    add_file("demo.csv", make_table(locations=["Mali"], source="Simulated GBD"))
    add_file("who.csv", make_table("unknown", locations=["Fiji"], source="WHO"))
    assert [list(release.files) for release in run_check()] == [["demo.csv"], ["real.csv"]]


def test_only_the_selected_series_make_a_release_new(add_file, run_check, make_table):
    add_file("a.csv", make_table())
    (release,) = run_check("where=[location=Chad]")
    assert set(run_check.store.read_table(release)["location"]) == {"Chad"}
    add_file("b.csv", make_table(locations=["Mali"]))
    assert run_check("where=[location=Chad]") == []
    with pytest.raises(InputError, match="Chad; Mali; Peru"):
        run_check("where=[location=Atlantis]")


def test_columns_are_named_and_totals_added_before_series_are_chosen(
    workspace, add_file, run_check, make_table
):
    table = make_table()
    add_file("a.csv", table.rename(columns={"value": "Lost"}))
    (workspace.root / "groups.csv").write_text("location,group\nChad,Ours\nPeru,Ours\n")
    assert len(run_check("columns={Lost: value}")) == 1
    (release,) = run_check("columns={Lost: value}", "add=[groups.csv]", "where=[location=Ours]")
    totals = table.groupby("year")["value"].sum()
    assert list(run_check.store.read_table(release)["value"]) == pytest.approx(list(totals))
    assert len(run_check("columns={Lost: value}", "add=[groups.csv]")) == 1


def test_input_files_are_not_modified(workspace, add_file, run_check, make_table):
    path = add_file("a.csv", make_table())
    before = (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ctime_ns)
    run_check()
    assert (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_ctime_ns) == before
    assert list(workspace.inbox.iterdir()) == [path]


def test_store_deletes_only_its_own_files(workspace, add_file, run_check, make_table):
    path = add_file("a.csv", make_table())
    (unfinished,) = run_check(complete=False)
    directory = workspace.root / "releases"
    names = [f"{unfinished.id}/notes.txt", f"{'a' * 16}/table.parquet", "mine/release.json"]
    for name in names:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text("mine")
    path.unlink()
    assert run_check() == []
    assert set(directory.glob("*/*")) == {directory / name for name in names}


def test_scan_waits_for_a_copy_in_progress(workspace, run_check, make_table, caplog, wait_until):
    lines = make_table().to_csv(index=False).splitlines(keepends=True)
    file = (workspace.inbox / "slow.csv").open("w")
    file.writelines(lines[:31])
    file.flush()

    def finish_copy():
        with file:
            wait_until(lambda: "finished copying" in caplog.text)
            file.writelines(lines[31:])

    threading.Thread(target=finish_copy).start()
    (release,) = run_check("settle_seconds=1")
    assert len(run_check.store.read_table(release)) == 60


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says how a file was opened")
def test_stalled_copy_delays_only_its_own_download(add_file, run_check, make_table, caplog):
    add_file("other.csv", make_table("GBD 2017", 2017))
    add_file(PART_NAME.format("0123abcd", 1), make_table(locations=["Chad"]))
    with add_file(PART_NAME.format("0123abcd", 2), make_table(locations=["Peru"])).open("a"):
        assert [list(release.files) for release in run_check("wait_seconds=0")] == [["other.csv"]]
        assert run_check("wait_seconds=0") == []
    assert "still being written" in caplog.text
    assert [len(release.files) for release in run_check()] == [2]


@pytest.fixture
def file_server(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_url_is_new_when_its_content_changes(
    workspace, tmp_path, file_server, run_check, make_table, caplog
):
    links = f"links=['http://me:secret@{file_server}/gbd.csv?key=secret']"
    make_table().to_csv(tmp_path / "gbd.csv", index=False)
    assert len(run_check(links)) == 1
    assert run_check(links) == []
    make_table("GBD 2021", 2021).to_csv(tmp_path / "gbd.csv", index=False)
    assert [release.vintage.release for release in run_check(links)] == ["GBD 2021"]
    stored = [path.read_bytes() for path in workspace.root.rglob("*") if path.is_file()]
    assert "secret" not in caplog.text
    assert not any(b"secret" in content for content in stored)


def test_failed_url_raises_after_the_inbox_is_processed(
    add_file, run_check, make_table, closed_port, monkeypatch
):
    monkeypatch.setattr(download, "MAX_ATTEMPTS", 1)
    add_file("a.csv", make_table())
    with pytest.raises(RunError, match=f"http://127.0.0.1:{closed_port}/gbd.zip failed"):
        run_check(f"links=['http://me:secret@127.0.0.1:{closed_port}/gbd.zip']")
    assert len(run_check.result.new_releases) == 1


def test_settings_come_from_the_workspace_and_then_the_command(workspace):
    (workspace.root / "quick.yaml").write_text("seed: 3\nmodels: [ensemble]")
    (workspace.root / "retrain.yaml").write_text("config: quick.yaml\ngate: {lost_series: 2}")
    retraining = load_retraining_settings(
        workspace.root, overrides=["gate.drift_ratio=2", "horizon=3"]
    )
    settings = retraining.load_study_settings()
    assert (retraining.gate.lost_series, retraining.gate.drift_ratio) == (2, 2)
    assert (settings.seed, settings.horizon) == (3, 3)
    assert settings.models == ("ensemble", "naive", "drift")
    both = load_retraining_settings(workspace.root, overrides=["who.origin=2010", "who=api"])
    assert (both.load_study_settings().who.origin, both.who) == (2010, "api")
    with pytest.raises(InputError, match="Choices: naive_ratio"):
        load_retraining_settings(workspace.root, overrides=["gate.typo=1"])
