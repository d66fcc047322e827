"""The last stage of a study: its files, and its runs in MLflow."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from mlflow.entities import Dataset, DatasetInput, InputTag
from prefect.transactions import get_transaction

from ...lib.analysis.burden import ReportOptions, analyze_study
from ...lib.analysis.comparison import analyze_comparison
from ...lib.data.table import compute_table_digest
from ...lib.report.comparison.outputs import build_study_files
from ...lib.report.comparison.report_data import ComparisonReportData
from ...lib.report.comparison.run_records import (
    RunRecord,
    build_study_record,
    format_run_description,
)
from ...lib.report.page import Section
from ...lib.runtime.cache import Cache
from ...lib.runtime.fingerprints import compute_code_version, compute_fingerprint
from ...lib.runtime.output_directory import Files, replace_outputs
from ...lib.runtime.redaction import redact_secrets
from ...lib.runtime.workspace import Workspace
from ...lib.study.results import Study
from ..caching import FilesSerializer, create_cached_task
from ..decorators import task
from . import ui_urls
from .networks import log_network
from .store import explain_server_errors
from .tracking import Run

MAX_CACHED_BYTES = 50_000_000  # a larger report would evict many fits from the cache

analyze_scores = task(analyze_comparison, "analyze the scores")
analyze_burden = task(analyze_study, "analyze the burden")


def publish(
    study: Study,
    run: Run,
    out: Path,
    extra_sections: Sequence[Section] = (),
    extra_tables: Mapping[str, pd.DataFrame] | None = None,
    remarks: Sequence[str] = (),
    report_options: ReportOptions | None = None,
) -> None:
    """Write the study's files to `out`, then log them and its scores under `run`.

    Call it from a flow. `extra_sections`, `extra_tables` and `remarks` add to the report, as in
    `build_study_files`. The files come first, so an MLflow outage does not lose them.
    """
    data = ComparisonReportData(study, analyze_scores(study), analyze_burden(study, report_options))
    files = write_report(data, out, extra_sections, extra_tables, remarks)
    log_to_mlflow(data, run, files)


@task(name="write report")
def write_report(
    data: ComparisonReportData,
    out: Path,
    extra_sections: Sequence[Section],
    extra_tables: Mapping[str, pd.DataFrame] | None,
    remarks: Sequence[str],
) -> Files:
    render = create_cached_task(_render_report, "render", _compute_report_key, FilesSerializer())
    files = render(data, extra_sections, extra_tables, remarks)
    replace_outputs(Path(out), files)
    return files


def _render_report(data: ComparisonReportData, sections: Sequence[Section], *extras: Any) -> Files:
    files = build_study_files(data, sections, *extras)
    byte_count = sum(map(sys.getsizeof, files.values()))
    if (transaction := get_transaction()) and byte_count > MAX_CACHED_BYTES:
        transaction.write_on_commit = False
    return files


def _compute_report_key(
    data: ComparisonReportData, sections: Sequence[Section], **extras: Any
) -> str | None:
    """Hash all that the report derives from. Return None with `sections`, which hold closures."""
    if sections:
        return None
    inputs = data.study, data.burden_analysis.options, extras  # these determine the analyses
    key = compute_fingerprint([compute_code_version(), joblib.hash(inputs, "sha1")])
    return Cache(Workspace.open().cache).touch_entry(key)


@task(name="log to mlflow")
@explain_server_errors()
def log_to_mlflow(data: ComparisonReportData, run: Run, files: Files) -> None:
    run_info = run.client.get_run(run.id).info
    record = build_study_record(data, run_info.run_name or "study")
    run.client.update_run(run.id, name=redact_secrets(record.name))
    run.log_batch(record.params, record.metrics, record.tags)
    run.set_description(format_run_description(data, run.study_links))
    _log_dataset(run, data)
    run.log_files(files)
    # Sorting the run table undoes its nesting, so every run names its study.
    _log_children(run, record, {"study": record.name}, data.study)
    view = ui_urls.build_leaderboard_view(redact_secrets(record.name), run.id, run_info.start_time)
    run.client.set_experiment_tag(run.experiment_id, *view)


def _log_dataset(run: Run, data: ComparisonReportData) -> None:
    """Fill the Dataset column of MLflow's run table."""
    study = data.study
    dataset = Dataset(
        name=data.burden.data_name[:200],
        digest=compute_table_digest(study.table)[:8],
        source_type="local",
        source=json.dumps({"uri": redact_secrets(study.inputs[0])}),
        profile=json.dumps({"num_rows": len(study.table)}),
    )
    context = InputTag("mlflow.data.context", "training")
    run.client.log_inputs(run.id, [DatasetInput(dataset, [context])])


def _log_children(run: Run, record: RunRecord, tags: dict[str, str], study: Study) -> None:
    # The UI lists the newest run first, so the best model goes in last.
    for child_record in reversed(record.children):
        child = run.create_child(
            child_record.name,
            child_record.params,
            child_record.metrics,
            {**child_record.tags, **tags},
        )
        child.log_curves({name: curve.dropna() for name, curve in child_record.curves.items()})
        if (model := child_record.params.get("model")) in study.networks:
            log_network(child, model, study.networks[model], study.origin)
        _log_children(child, child_record, tags, study)
