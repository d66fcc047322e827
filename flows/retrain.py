"""Retraining: validate and study each new release, gate its forecaster, publish the champion."""

import logging
from dataclasses import replace

from prefect.states import Completed, Failed, State

from ..configs.retrain import GateThresholds, RetrainingSettings
from ..lib.data.table import KEYS
from ..lib.errors import RunError
from ..lib.forecasting.stored_options import StoredOptions
from ..lib.releases import gate
from ..lib.releases.gate import ModelMetadata
from ..lib.releases.inbox import scan_inbox
from ..lib.releases.release_store import Release, ReleaseStore
from ..lib.releases.retraining_result import ReleaseResult, RetrainingResult
from ..lib.releases.settings import load_retraining_settings
from ..lib.report.release.sections import (
    build_checks_table,
    build_release_sections,
    get_comparison_tables,
    summarize_comparison,
)
from ..lib.runtime.workspace import Workspace
from ..lib.study.results import Study
from ..tasks import retrain as stages
from ..tasks.decorators import flow, task
from ..tasks.fitting import FitRunner, open_fit_runner
from ..tasks.mlflow.forecaster import get_version_url, read_champion, record_decision
from ..tasks.mlflow.published import synchronize_published
from ..tasks.mlflow.tracking import track_run
from ..tasks.prefect_reporting import create_artifact, format_message, set_run_name
from .study import publish, report_study, run_stages

ALERT_STATE_NAMES = {"held_back": "HeldBack", "refused": "Refused"}
STORED_SETTINGS = {"to", "columns", "add", "where", "population"}

log = logging.getLogger("burdencast")
reevaluate_champion = task(run_stages, "refit the champion's settings")


@flow
def retrain(
    config: str | None = None,
    overrides: list[str] | None = None,
    where: list[str] | None = None,
    who: str | None = None,
    runner: str | None = None,
    force: bool = False,
    accept: str | None = None,
) -> State:
    """Study each new release in the workspace's inbox, and publish the champion's forecast.

    Args:
        config: The study's preset or YAML file. Default, here and below: retrain.yaml's.
        overrides: Settings of the study or of retraining to change, each as key=value.
        where: Series to keep, each as column=pattern, such as location=World Bank*.
        who: WHO's prevalence to validate on: a file, a URL, or "api".
        runner: Where to fit: "local", "dask" or a Dask scheduler's address.
        force: Study the newest release again, even if it is done.
        accept: The ID of a release that was held back, to accept its data. It is not studied again.
    """
    result = RetrainingResult()
    try:
        workspace = Workspace.open(create=False)
        settings = load_retraining_settings(
            workspace.root, config, overrides or (), where or (), who, runner
        )
        with scan_inbox(workspace, settings, force, accept) as result:
            set_run_name(result.format_run_name())
            _process_releases(workspace, settings, result)
    except Exception:
        set_run_name(result.format_run_name("failed"))
        raise
    set_run_name(result.format_run_name(result.alert))
    message = format_message(result.reason)
    vintages = [str(release.vintage) for release in result.new_releases]
    if result.alert:
        return Failed(name=ALERT_STATE_NAMES[result.alert], message=message, data=vintages)
    return Completed(message=message, data=vintages)


retrain.creates_workspace = False  # a missing one means a mistyped path or an unmounted disk


def _process_releases(
    workspace: Workspace, settings: RetrainingSettings, result: RetrainingResult
) -> None:
    """Process each pending release of `result`, and record the outcomes in it."""
    for release in result.pending_releases:
        try:
            if release.id in result.input_tables:
                _study_release(workspace, release, settings, result)
            else:
                _reconsider_release(ReleaseStore(workspace.root), release, settings.gate, result)
        except Exception as error:  # the release stays pending, and the others still proceed
            result.add_failure(release, error)
    try:
        result.published = synchronize_published(workspace)
    except RunError as error:
        result.errors.append(error)
    for waiting in result.waiting_results:
        create_artifact(waiting.outcome.replace("_", "-"), waiting.reason)


def _study_release(
    workspace: Workspace, release: Release, settings: RetrainingSettings, result: RetrainingResult
) -> None:
    store, study_settings = ReleaseStore(workspace.root), settings.load_study_settings()
    log.info("Studying %s: %s", release.vintage, ", ".join(release.files))
    for note in release.notes:
        log.info("%s", note)
    request = stages.load_request(result.input_tables[release.id], settings, study_settings.horizon)
    release = stages.validate_release(store, release, request.selected_table)

    tags = {"flow": "retrain"} | ({"supersedes": " ".join(release.notes)} if release.notes else {})
    with track_run("burdencast", f"retrain: {release.vintage.release}", tags) as run:
        with open_fit_runner(settings.runner, study_settings.workers) as run_fits:
            study = run_stages(request, list(release.files), study_settings, settings.who, run_fits)
            release, candidate = _apply_gate(release, study, settings.gate, run_fits)

        previous = store.find_previous_release(release)
        comparison, remarks = None, []
        if previous:
            comparison = stages.compare_releases(store, previous, request, study.forecast)
            remarks = summarize_comparison(previous, comparison)
        output_directory = workspace.create_output_directory("retrain")
        publish(
            study,
            run,
            output_directory,
            build_release_sections(release, previous, comparison),
            get_comparison_tables(comparison),
            [release.data_finding, *remarks] if release.suspicions else remarks,
        )
        log.info("%s", " ".join([report_study(study, run, output_directory).verdict, *remarks]))
        create_artifact("revisions", " ".join(remarks) or "There is no earlier release to compare.")

        if study.forecaster and candidate and release.decision:
            metrics = release.decision.scores | (comparison.metrics if comparison else {})
            options = StoredOptions.from_paths(
                horizon=study_settings.horizon, **settings.model_dump(include=STORED_SETTINGS)
            )
            forecaster = replace(study.forecaster, options=options)
            version = stages.register_version(run, release, candidate, forecaster, metrics, remarks)
            release = release.model_copy(update={"version": version})
        _record_result(ReleaseResult.from_release(release, output_directory, run.url), result)
    store.mark_completed(release, study.forecast)
    log.info("Files:  %s\nMLflow: %s", output_directory, run.ui_instructions)


def _apply_gate(
    release: Release, study: Study, thresholds: GateThresholds, run_fits: FitRunner
) -> tuple[Release, ModelMetadata | None]:
    """Return `release` with the gate's decision, and the candidate; None without an ensemble."""
    if study.forecast is None or study.request is None:
        return release, None
    series = study.forecast[KEYS].drop_duplicates()
    candidate, champion = ModelMetadata(release.vintage, series, study.settings), read_champion()
    champion_scores = None
    if champion and gate.needs_champion_reevaluation(candidate, champion):
        log.info("The settings have changed: refitting the champion's on the same years")
        settings = gate.build_reevaluation_settings(candidate, champion)
        champion_scores = reevaluate_champion(
            study.request, study.inputs, settings, None, run_fits
        ).scores
    metrics = gate.summarize_scores(study.scores, champion_scores)
    decision = stages.decide_promotion(release, series, metrics, champion, thresholds)
    update = {"decision": decision, "thresholds": thresholds, "version": None}
    return release.model_copy(update=update), candidate


def _reconsider_release(
    store: ReleaseStore, release: Release, thresholds: GateThresholds, result: RetrainingResult
) -> None:
    """Decide again on the stored scores of `release`, against the current champion."""
    forecast = store.read_forecast(release)
    if release.decision and forecast is not None:
        series, metrics = forecast[KEYS].drop_duplicates(), release.decision.scores
        decision = stages.decide_promotion(release, series, metrics, read_champion(), thresholds)
        release = release.model_copy(update={"decision": decision, "thresholds": thresholds})
    mlflow_url = get_version_url(release.version) if release.version else None
    _record_result(ReleaseResult.from_release(release, mlflow_url=mlflow_url), result)
    store.mark_completed(release)


def _record_result(release_result: ReleaseResult, result: RetrainingResult) -> None:
    """Not a task, so that `result` has any change of champion even if Prefect's server fails."""
    release, decision = release_result.release, release_result.release.decision
    if release.version and decision:
        record_decision(release.version, release, decision)
    result.add_result(release_result)
    log.log(logging.WARNING if release.needs_action else logging.INFO, "%s", release_result.reason)
    checks = build_checks_table(decision) if decision else None
    create_artifact("gate", release_result.reason, checks)
