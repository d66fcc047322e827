"""`burdencast study` and `burdencast forecast`, run as users run them."""

import re
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from burdencast.configs.study import load_settings
from burdencast.flows.study import study
from burdencast.lib import forecast, read
from burdencast.lib.data.demo import write_release
from burdencast.lib.data.table import BANDS, KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.readers.inputs import download
from burdencast.lib.runtime.output_directory import list_outputs
from burdencast.tasks.study import fetch_who_table

TINY = Path(__file__).parents[1] / "tiny.yaml"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return write_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def finished_study(create_command, release):
    """A finished study: its command, its arguments, its output directory and its console output."""
    command = create_command()
    gbd, who = release
    arguments = "study", gbd, "--who", who, "--config", TINY, "--where", "measure=Prevalence"
    out = command.home.parent / "out"
    return command, arguments, out, command(*arguments, "--out", out)


def test_a_study_writes_its_files_and_prints_their_directory(finished_study):
    *_, out, output = finished_study
    models = set(load_settings().models)
    for name, rows in {"scores": 4, "predictions": 4 * 7, "external": 4, "efficiency": 1}.items():
        table = pd.read_csv(out / f"{name}.csv")
        assert table["model"].value_counts().to_dict() == dict.fromkeys(models, rows), name
    assert set(pd.read_csv(out / "robustness.csv")["condition"]) == {"clean", "missing"}
    assert output.index("Fits:") < output.index("MASE") < output.index(str(out))
    assert "simulated" in output


def test_scores_follow_from_the_predictions_and_the_input(finished_study, release):
    out = finished_study[2]
    table = read(release[0])
    past = table[table["year"] <= 2014].groupby(KEYS)["value"]
    scale = past.agg(lambda values: values.diff().abs().mean()).rename("yearly")
    rows = pd.read_csv(out / "predictions.csv").join(scale, on=KEYS)
    rows = rows.merge(table[[*KEYS, "year", "value"]], on=[*KEYS, "year"], suffixes=("", "_input"))
    np.testing.assert_allclose(rows["actual"], rows["value_input"])

    rows["scaled"] = (rows["actual"] - rows["value"]).abs() / rows["yearly"]
    scores = pd.read_csv(out / "scores.csv").set_index([*KEYS, "model"]).sort_index()
    np.testing.assert_allclose(scores["mase"], rows.groupby([*KEYS, "model"])["scaled"].mean())


def test_command_equals_python_and_the_study_also_learns(finished_study, release, tmp_path):
    command, _, out, _ = finished_study
    selection = "--config", TINY, "--where", "measure=Prevalence"
    command("forecast", release[0], *selection, "--to", 2024, "--out", tmp_path / "future.csv")
    expected = forecast(read(release[0]), 3, load_settings(str(TINY)), where="measure=Prevalence")
    expected = expected[[*KEYS, "year", *BANDS]]
    written, published = map(pd.read_csv, (tmp_path / "future.csv", out / "forecast.csv"))
    pd.testing.assert_frame_equal(written[list(expected)], expected, rtol=1e-12)
    pd.testing.assert_frame_equal(published[list(expected)], expected, rtol=0.05)
    assert not np.allclose(published["value"], expected["value"], rtol=1e-6)
    assert set(written["source"]) == set(published["source"]) == {"Simulated GBD"}


def test_identical_rerun_reuses_the_fits_and_the_report(
    finished_study, read_last_flow_run, tmp_path
):
    command, arguments, out, _ = finished_study
    assert "Fits: 0 computed" in command(*arguments, "--out", tmp_path / "again")
    assert read_last_flow_run().states["render"] == "Cached"
    first, second = (
        {path.relative_to(root): path.read_bytes() for path in list_outputs(root)}
        for root in (out, tmp_path / "again")
    )
    assert first == second


def test_a_rerun_refits_nothing_and_survives_a_who_outage(finished_study, tmp_path):
    command, arguments, out, _ = finished_study
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        who = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        output = command(*arguments, "--who", who, "--out", tmp_path)
    assert "Skipping the WHO validation" in output
    assert "could not be fetched" in (tmp_path / "report.html").read_text()
    assert re.search(r"^Fits: 0 computed, \d\d+ cached$", output, re.MULTILINE)
    assert (tmp_path / "scores.csv").read_bytes() == (out / "scores.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["study", "nowhere.csv"], "nowhere.csv"),
        (["study", "GBD", "--set", "sed=1"], "Choices: seed"),
        (["study", "GBD", "--who", "nowhere.json"], "nowhere.json"),
        (["forecast", "GBD", "--out", "f.csv"], "either --horizon N or --to YEAR"),
        (["forecast", "GBD", "--to", 2030, "--config", "paper", "--out", "f.csv"], "no ensemble"),
        (["forecast", "GBD", "--to", 2020, "--out", "f.csv"], "2021"),
    ],
)
def test_bad_input_exits_2_before_any_server_starts(create_command, release, arguments, message):
    command = create_command(servers=False)
    assert message in command(*[release[0] if a == "GBD" else a for a in arguments], code=2)
    assert not command.home.exists()


@pytest.mark.parametrize(
    ("parameters", "message", "failed_task"),
    [
        ({"where": ["location=Atlantis"]}, "World Bank High Income", "harmonize"),
        ({"to": 2020}, "2021", "harmonize"),
        ({"until": 1980}, "1990", "harmonize"),
        ({"sdi": "nowhere.csv"}, "nowhere.csv", "read SDI"),
        ({"scenarios": "nowhere.yaml"}, "nowhere.yaml", "read scenarios"),
        ({"encoding": "latin-0"}, "latin-0", "harmonize"),
        ({"overrides": ["train_until=2030"]}, "1990-2021", "split"),
    ],
)
def test_bad_input_fails_the_task_that_detects_it_before_any_fit(
    read_last_flow_run, release, parameters, message, failed_task
):
    with pytest.raises(InputError, match=message):
        study([str(release[0])], **parameters)
    page = read_last_flow_run()
    assert [name for name, state in page.states.items() if state != "Completed"] == [failed_task]
    assert page.log_tasks[page.log.index(page.state.message)] == failed_task
    assert "grid search" not in page.states


def test_outage_of_the_default_who_api_gives_a_reason_and_no_error(workspace, monkeypatch):
    monkeypatch.setattr(download, "MAX_ATTEMPTS", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        override = f"who.base_url=http://127.0.0.1:{closed.getsockname()[1]}/api"
        reason = fetch_who_table.fn("api", load_settings("default", [override]))
    assert "could not be fetched" in reason
