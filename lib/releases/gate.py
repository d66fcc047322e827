"""The gate: decide whether a candidate forecaster becomes the champion."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan

import pandas as pd

from ...configs.retrain import GateThresholds
from ...configs.study import Settings
from ..data.panel import SeriesKey
from ..data.table import KEYS
from ..study.leaderboard import PUBLISHED_MODEL, build_leaderboard
from .decision import DATA_CHECK, RELEASE_CHECK, SERIES_CHECK, Check, Decision
from .release_store import Release, Vintage
from .revisions import find_missing_series
from .validation import format_examples

# Settings that change what a study reports or how fast it runs, but not the fitted forecaster.
# `models` affects that only through `study_members`.
REPORTING_SETTINGS = {
    "workers",
    "models",
    "robustness",
    "who",
    "train_until",
    "test_years",
    "sample",
    "seeds",
    "horizon",
}
# The default thresholds for a table of many locations.
DEFAULT_MASE_RATIOS = {"naive_ratio": 1.0, "drift_ratio": 1.1, "champion_ratio": 1.05}
DEFAULT_COVERAGE_95 = 0.8
# A location's errors in the test years are close to a single random draw, and a baseline can be
# almost exact in it by chance. With n locations the default ratios are multiplied by the n-th
# root of this factor, and the default coverage by 1 - 1/n, so no one location decides the gate.
SINGLE_LOCATION_TOLERANCE = 30


@dataclass(frozen=True)
class ModelMetadata:
    """What the gate needs to know of a forecaster."""

    vintage: Vintage
    series: pd.DataFrame  # the KEYS of the series that it forecasts
    settings: Settings


def needs_champion_reevaluation(candidate: ModelMetadata, champion: ModelMetadata | None) -> bool:
    """Return whether the champion's settings must be scored on the candidate's test years."""
    if champion is None or not _is_comparable(candidate.vintage, champion):
        return False
    return _get_model_settings(candidate.settings) != _get_model_settings(champion.settings)


def build_reevaluation_settings(candidate: ModelMetadata, champion: ModelMetadata) -> Settings:
    """Return the champion's settings with the candidate's test years, for the ensemble alone."""
    shared = {name: value for name, value in candidate.settings if name in REPORTING_SETTINGS}
    no_robustness = candidate.settings.robustness.model_copy(update={"seeds": 0})
    ensemble = {"models": (PUBLISHED_MODEL,), "members": champion.settings.study_members}
    return champion.settings.model_copy(update=shared | ensemble | {"robustness": no_robustness})


def summarize_scores(
    scores: pd.DataFrame, champion_scores: pd.DataFrame | None = None
) -> dict[str, float]:
    """Reduce a study's `scores` to the metrics that the gate compares; undefined ones are omitted.

    `coverage_95` is that of the trend intervals, because a backtest sees no revision. With the
    `champion_scores` of a re-evaluation, `paired_mase` and `champion_mase` are the candidate's and
    the champion's means over the series that both scored.
    """
    leaderboard = build_leaderboard(scores).set_index("model")
    leaderboard = leaderboard.reindex(columns=["mase", "coverage_95"])
    metrics = leaderboard.loc[PUBLISHED_MODEL].to_dict()
    metrics |= {f"{model}_mase": leaderboard.at[model, "mase"] for model in ("naive", "drift")}
    if champion_scores is not None:
        paired = pd.concat(map(_get_series_mase, (scores, champion_scores)), axis="columns")
        metrics["paired_mase"], metrics["champion_mase"] = paired.dropna().mean()
    return {name: float(value) for name, value in metrics.items() if pd.notna(value)}


def decide_promotion(
    release: Release,
    series: pd.DataFrame,
    metrics: Mapping[str, float],
    champion: ModelMetadata | None,
    thresholds: GateThresholds,
) -> Decision:
    """Run every check of the gate on a candidate. An undefined metric fails its check.

    Args:
        release: The candidate's release, with its anomalies and any acceptance.
        series: The KEYS of the series that the candidate forecasts.
        metrics: The result of `summarize_scores`, or the `scores` of an earlier decision.
        champion: The current champion, if there is one.
        thresholds: The limits. Those that are None take a default for the number of locations.
    """
    is_data_trusted = not release.suspicions or bool(release.accepted)
    checks = [Check(DATA_CHECK, is_data_trusted, release.data_finding)]
    if champion and _is_comparable(release.vintage, champion):
        checks += [
            _check_vintage(release.vintage, champion.vintage),
            _check_series(release, series, champion.series, thresholds.lost_series),
        ]

    limits = _resolve_thresholds(thresholds, series["location"].nunique())
    mase = metrics.get("mase", nan)
    checks += [
        _check_mase("naive", mase, metrics.get("naive_mase", nan), limits, "naive_ratio"),
        _check_mase("drift", mase, metrics.get("drift_mase", nan), limits, "drift_ratio"),
        _check_coverage(metrics.get("coverage_95", nan), limits["coverage_95"]),
    ]
    if "champion_mase" in metrics:
        paired = metrics.get("paired_mase", mase), metrics["champion_mase"]
        checks.append(_check_mase("the champion's settings", *paired, limits, "champion_ratio"))
    return Decision(checks, dict(metrics))


def _resolve_thresholds(thresholds: GateThresholds, location_count: int) -> dict[str, float]:
    """Return each score's threshold: the configured one, else the default for `location_count`."""
    tolerance = SINGLE_LOCATION_TOLERANCE ** (1 / location_count)
    defaults = {name: ratio * tolerance for name, ratio in DEFAULT_MASE_RATIOS.items()}
    defaults["coverage_95"] = DEFAULT_COVERAGE_95 * (1 - 1 / location_count)
    return defaults | thresholds.model_dump(exclude_none=True)


def _is_comparable(vintage: Vintage, champion: ModelMetadata) -> bool:
    """Return False for real data against a champion that was fitted to simulated data."""
    return vintage.simulated or not champion.vintage.simulated


def _get_model_settings(settings: Settings) -> dict[str, object]:
    return settings.model_dump(exclude=REPORTING_SETTINGS) | {"members": settings.study_members}


def _get_series_mase(scores: pd.DataFrame) -> pd.Series:
    return scores[scores["model"] == PUBLISHED_MODEL].set_index(KEYS)["mase"]


def _check_mase(
    baseline: str,
    candidate_mase: float,
    baseline_mase: float,
    limits: Mapping[str, float],
    setting: str,
) -> Check:
    """Compare with `limits[setting]` times `baseline_mase`. A tie passes, except against naive."""
    name = f"MASE against {baseline}"
    if pd.isna(candidate_mase) or pd.isna(baseline_mase):
        return Check(name, False, f"No series has a MASE to compare with that of {baseline}.")
    max_mase, is_strict = limits[setting] * baseline_mase, baseline == "naive"
    return Check(
        name,
        candidate_mase < max_mase if is_strict else candidate_mase <= max_mase,
        f"MASE is {candidate_mase:.3f}, and {baseline_mase:.3f} for {baseline}; it must be "
        f"{'below' if is_strict else 'at most'} {max_mase:.3f} (gate.{setting}).",
    )


def _check_coverage(coverage: float, min_coverage: float) -> Check:
    if pd.isna(coverage):
        return Check("Coverage", False, "The forecaster has no 95% intervals.")
    return Check(
        "Coverage",
        coverage >= min_coverage,
        f"The 95% trend intervals covered {coverage:.1%} of the test values; the minimum is "
        f"{min_coverage:.0%} (gate.coverage_95).",
    )


def _check_vintage(candidate: Vintage, champion: Vintage) -> Check:
    if candidate.simulated and not champion.simulated:
        finding = f"Simulated data never replaces the champion's {champion}."
        return Check(RELEASE_CHECK, False, finding)
    is_older = candidate.is_older_than(champion)
    return Check(
        RELEASE_CHECK,
        not is_older,
        f"The data, {candidate}, is {'' if is_older else 'not '}older than the champion's "
        f"{champion}.",
    )


def _check_series(
    release: Release, series: pd.DataFrame, champion_series: pd.DataFrame, max_missing: int
) -> Check:
    missing = find_missing_series(champion_series, series)
    if missing.empty:
        finding = f"It has all {len(champion_series):,} of the champion's series."
        return Check(SERIES_CHECK, True, finding)
    examples = format_examples([SeriesKey(*labels) for labels in missing.to_numpy()])
    acceptance = f", and the release was accepted {release.accepted}" if release.accepted else ""
    return Check(
        SERIES_CHECK,
        len(missing) <= max_missing or bool(release.accepted),
        f"It lacks {len(missing):,} of the champion's series ({examples}); gate.lost_series "
        f"allows {max_missing:,}{acceptance}.",
    )
