import numpy as np
import pandas as pd
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.data.table import KEYS
from burdencast.lib.releases.gate import (
    ModelMetadata,
    build_reevaluation_settings,
    decide_promotion,
    needs_champion_reevaluation,
    summarize_scores,
)
from burdencast.lib.releases.release_store import Release, Vintage
from burdencast.lib.releases.settings import load_retraining_settings

STRICT = ["naive_ratio=1", "drift_ratio=1.1", "coverage_95=0.8", "champion_ratio=1.05"]


def make_keys(locations):
    return pd.DataFrame(dict.fromkeys(KEYS, "x") | {"location": list(locations)})


def make_metadata(
    release="GBD 2019", last_year=2019, simulated=False, locations=("Chad", "Turkey"), overrides=()
):
    vintage = Vintage(release=release, last_year=last_year, simulated=simulated)
    return ModelMetadata(vintage, make_keys(locations), load_settings(overrides=overrides))


def make_scores(coverage=0.9, **mase):
    mase = {"ensemble": 1.0, "naive": 3.0, "drift": 1.0} | mase
    rows = [make_keys(["Chad", "Turkey"]).assign(model=m, mase=value) for m, value in mase.items()]
    return pd.concat(rows).assign(coverage_95=coverage)


@pytest.fixture
def run_gate(tmp_path):
    def decide(
        candidate=None, scores=None, champion=None, champion_scores=None, gate=STRICT, **fields
    ):
        overrides = [f"gate.{setting}" for setting in gate]
        thresholds = load_retraining_settings(tmp_path, overrides=overrides).gate
        candidate = candidate or make_metadata()
        release = Release(id="0" * 16, vintage=candidate.vintage, files={}, where=(), **fields)
        metrics = summarize_scores(make_scores() if scores is None else scores, champion_scores)
        return decide_promotion(release, candidate.series, metrics, champion, thresholds)

    return decide


def list_failures(decision):
    assert all(check.finding in decision.reason for check in decision.failed_checks)
    return [check.name for check in decision.failed_checks]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        (make_scores(ensemble=1.1, coverage=0.8), []),
        (make_scores(ensemble=1.101), ["MASE against drift"]),
        (make_scores(naive=1.0), ["MASE against naive"]),
        (make_scores(coverage=0.799), ["Coverage"]),
        (make_scores().drop(columns="coverage_95"), ["Coverage"]),
        (make_scores(ensemble=np.nan), ["MASE against naive", "MASE against drift"]),
        (make_scores(ensemble=[1.5, np.nan], drift=[1.0, 9.0]), ["MASE against drift"]),
    ],
)
def test_configured_thresholds_apply_exactly_even_to_the_first_model(run_gate, scores, expected):
    decision = run_gate(scores=scores)
    assert list_failures(decision) == expected
    assert decision.outcome == ("refused" if expected else "passed")


@pytest.mark.parametrize(
    ("location_count", "mase", "coverage", "expected"),
    [
        (1, 5.0, 0.0, []),
        (1, 40.0, 0.9, ["MASE against drift"]),
        (4, 2.0, 0.7, []),
        (4, 3.0, 0.5, ["MASE against drift", "Coverage"]),
        (200, 1.1, 0.8, []),
        (200, 1.15, 0.79, ["MASE against drift", "Coverage"]),
    ],
)
def test_default_thresholds_tighten_with_location_count(
    run_gate, location_count, mase, coverage, expected
):
    candidate = make_metadata(locations=map(str, range(location_count)))
    decision = run_gate(candidate, make_scores(coverage, ensemble=mase), gate=[])
    assert list_failures(decision) == expected


@pytest.mark.parametrize(
    ("candidate", "champion", "outcome"),
    [
        (make_metadata("GBD 2021", 2021), make_metadata(), "passed"),
        (make_metadata(), make_metadata(), "passed"),
        (make_metadata("GBD 2017", 2017), make_metadata(), "refused"),
        (make_metadata("GBD 2017", 2017, locations=["Chad"]), make_metadata(), "refused"),
        (make_metadata("GBD 2019", 2015), make_metadata("GBD 2021", 2015), "refused"),
        (make_metadata("GBD 2021", 2015), make_metadata(), "refused"),
        (make_metadata(), make_metadata("GBD 2021", 2015), "passed"),
        (make_metadata(), make_metadata("GBD 2026", 2019), "passed"),
        (make_metadata("unknown", 2017), make_metadata(), "refused"),
        (make_metadata("unknown", 2021), make_metadata(), "passed"),
        (make_metadata("GBD 2023", 2023, simulated=True), make_metadata(), "refused"),
        (make_metadata(locations=["Mali"]), make_metadata("GBD 2023", 2023, True), "passed"),
        (make_metadata(locations=["Chad", "Mali"]), make_metadata(), "held back"),
        (make_metadata(locations=["Chad", "Türkiye"]), make_metadata(), "passed"),
    ],
)
def test_candidate_must_be_as_recent_and_complete_as_the_champion(
    run_gate, candidate, champion, outcome
):
    assert run_gate(candidate, champion=champion).outcome == outcome


def test_lost_series_threshold_allows_missing_series(run_gate):
    candidate = make_metadata(locations=["Chad"])
    assert run_gate(candidate, champion=make_metadata(), gate=["lost_series=1"]).promoted


def test_changed_settings_must_be_within_5_percent_of_the_champions(run_gate):
    scores, champion = make_scores(ensemble=1.05), make_metadata()
    assert run_gate(None, scores, champion, make_scores(ensemble=1.0)).promoted
    decision = run_gate(None, scores, champion, make_scores(ensemble=0.99))
    assert list_failures(decision) == ["MASE against the champion's settings"]


def test_champion_settings_are_refitted_on_the_candidates_years():
    champion = make_metadata(overrides=["members=[drift]", "test_years=3"])
    candidate = make_metadata(overrides=["test_years=5"])
    assert needs_champion_reevaluation(candidate, champion)
    faster = make_metadata(overrides=["workers=1", "robustness.seeds=0"])
    assert not needs_champion_reevaluation(faster, make_metadata())
    without_lstm = make_metadata(overrides=["models=[ensemble, gru]"])
    assert needs_champion_reevaluation(candidate, without_lstm)
    assert build_reevaluation_settings(candidate, without_lstm).members == ("pretrained", "gru")
    settings = build_reevaluation_settings(candidate, champion)
    assert (settings.members, settings.test_years) == (("drift",), 5)


def test_acceptance_overrules_anomalies_but_no_other_check(run_gate):
    decision = run_gate(suspicions=("Halved.",))
    assert (decision.outcome, decision.reason) == ("held back", "The data is suspect. Halved.")
    assert decision.scores == {"mase": 1, "coverage_95": 0.9, "naive_mase": 3, "drift_mase": 1}

    accepted = {"suspicions": ("Halved.",), "accepted": "on Monday by root"}
    assert "accepted on Monday by root" in run_gate(**accepted).reason
    assert run_gate(**accepted).promoted
    assert run_gate(champion=make_metadata("GBD 2021", 2021), **accepted).outcome == "refused"
    assert run_gate(scores=make_scores(coverage=0.5), **accepted).outcome == "refused"
