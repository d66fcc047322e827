"""Sequences of changes to the inbox, and the champion and the alert after each."""

import pytest

from burdencast.lib.errors import InputError

LOCATIONS = ["Chad", "Mali", "Peru"]


@pytest.fixture
def table(add_file, run_check, make_table):
    """The table of the champion, which is in the inbox as good.csv."""
    table = make_table(locations=LOCATIONS)
    add_file("good.csv", table)
    run_check()
    return table


def scale_values(table, factor):
    return table.assign(value=table["value"] * factor)


@pytest.mark.parametrize(
    ("name", "change", "finding"),
    [
        ("again.csv", lambda table: scale_values(table, 2), "does not revise itself"),
        ("good.csv", lambda table: scale_values(table, 2), "does not revise itself"),
        ("good.csv", lambda table: table.sample(frac=0.7, random_state=0), "file truncated?"),
        ("good.csv", lambda table: table.head(85), "file truncated?"),
        ("good.csv", lambda table: table.head(60), "lacks 1 of the champion's series"),
    ],
)
def test_changed_copy_of_a_release_is_held_back_until_it_is_corrected(
    table, add_file, run_check, name, change, finding
):
    add_file(name, change(table))
    run_check()
    assert finding in run_check.result.reason
    assert run_check.result.to_json()["outcome"] == "held_back"
    assert (run_check(), run_check.list_waiting()) == ([], [("held_back", name)])
    add_file(name, table)
    assert (run_check(), run_check.list_waiting()) == ([], [])


def test_rounded_copy_of_a_release_is_promoted(table, add_file, run_check):
    add_file("rounded.csv", table.assign(value=table["value"].round()))
    run_check()
    assert run_check.champion_files == ["rounded.csv"]


@pytest.mark.parametrize("correction", ["add the correct file again", "remove the wrong file"])
def test_correcting_the_inbox_restores_the_champion(table, add_file, run_check, correction):
    wrong_path = add_file("wrong.csv", scale_values(table, 2))
    (release,) = run_check()
    run_check(accept=release.id)
    assert (run_check.champion_files, run_check.list_waiting()) == (["wrong.csv"], [])
    if correction.startswith("add"):
        add_file("good again.csv", table)
    else:
        wrong_path.unlink()
    assert run_check() == []
    assert run_check.champion_files == ["good.csv"]
    assert run_check.result.to_json()["outcome"] == "promoted"
    run_check()
    assert run_check.result.pending_releases == []


def test_emptying_the_inbox_keeps_the_champion(workspace, table, add_file, run_check, make_table):
    add_file("new.csv", make_table("GBD 2021", 2021, LOCATIONS))
    run_check()
    for name in ("new.csv", "good.csv"):
        (workspace.inbox / name).unlink()
        run_check()
        assert (run_check.champion_files, run_check.list_waiting()) == (["new.csv"], [])


def test_remaining_files_are_new_once_a_suspect_file_is_removed(add_file, run_check, make_table):
    add_file("good.csv", make_table())
    suspect_path = add_file("suspect.csv", make_table(locations=["Mali"], factor=0))
    run_check()
    assert (run_check(), run_check.champion_files) == ([], None)
    assert [outcome for outcome, *_ in run_check.list_waiting()] == ["held_back"]
    suspect_path.unlink()
    run_check()
    assert (run_check.champion_files, run_check.list_waiting()) == (["good.csv"], [])


@pytest.mark.parametrize("second_release", [("GBD 2021", 2021), ("GBD 2023", 2023)])
def test_first_held_back_release_still_waits_after_a_second_is_removed(
    table, add_file, run_check, make_table, second_release
):
    add_file("first.csv", make_table("GBD 2021", 2021, LOCATIONS, factor=1000))
    run_check()
    second_path = add_file("second.csv", make_table(*second_release, LOCATIONS, factor=100))
    run_check()
    second_path.unlink()
    assert (run_check(), run_check.list_waiting()) == ([], [("held_back", "first.csv")])
    add_file("correct.csv", make_table(*second_release, LOCATIONS))
    run_check()
    assert (run_check.champion_files, run_check.list_waiting()) == (["correct.csv"], [])


def test_refusal_alerts_until_its_threshold_is_changed(add_file, run_check, make_table):
    add_file("a.csv", make_table())
    for _ in range(2):
        run_check("gate.coverage_95=0.95")
        assert run_check.list_waiting() == [("refused", "a.csv")]
        assert run_check.result.format_run_name(run_check.result.alert) == (
            "retrain refused: GBD 2019 (to 2019) from a.csv"
        )
    assert run_check.result.pending_releases == []
    assert run_check("gate.coverage_95=0.9") == []
    assert (run_check.champion_files, run_check.list_waiting()) == (["a.csv"], [])


def test_acceptance_is_advised_only_if_it_would_promote(table, add_file, run_check, make_table):
    run_check.metrics["mase"] = 99
    add_file("suspect.csv", make_table("GBD 2021", 2021, LOCATIONS, factor=1000))
    (release,) = run_check()
    assert "--accept" not in run_check.result.reason
    assert "would not promote it, as it also fails: MASE against naive" in run_check.result.reason

    relaxed = ["gate.naive_ratio=100", "gate.drift_ratio=100"]
    run_check(*relaxed)
    assert f"--accept {release.id}" in run_check.result.reason
    run_check(*relaxed, accept=release.id)
    assert run_check.champion_files == ["suspect.csv"]


def test_release_with_fewer_series_can_be_accepted(table, add_file, run_check, make_table):
    with pytest.raises(InputError, match="no release with that ID is held back"):
        run_check(accept=run_check.store.list_completed()[0].id)
    add_file("fewer.csv", make_table("GBD 2021", 2021, ["Chad", "Peru"]))
    (release,) = run_check()
    assert (run_check.list_waiting(), run_check.champion_files) == (
        [("held_back", "fewer.csv")],
        ["good.csv"],
    )
    assert "Mali" in run_check.result.reason
    run_check(accept=release.id)
    assert (run_check.list_waiting(), run_check.champion_files) == ([], ["fewer.csv"])


@pytest.mark.parametrize("release", [("GBD 2019", 2019), ("GBD 2021", 2021)])
def test_release_named_after_its_download_year_blocks_no_real_release(
    add_file, run_check, make_table, release
):
    add_file("misnamed.csv", make_table("GBD 2026", 2019, factor=1.05))
    run_check()
    add_file("real.csv", make_table(*release))
    run_check()
    assert (run_check.champion_files, run_check.list_waiting()) == (["real.csv"], [])
