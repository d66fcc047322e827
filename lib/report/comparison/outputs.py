"""Every file that a study writes: the burden report, followed by the model comparison."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...formatting import format_list
from ...runtime.output_directory import Files
from ..burden.document import render_burden_report
from ..burden.report_data import ReportPart
from ..page import LabeledParagraph, Section
from . import accuracy, cost, external_validation, methods, robustness, summary
from .report_data import ComparisonReportData

SECTION_MODULES = (summary, accuracy, external_validation, robustness, cost, methods)


def build_study_files(
    data: ComparisonReportData,
    extra_sections: Sequence[Section] = (),
    extra_tables: Mapping[str, pd.DataFrame] | None = None,
    remarks: Sequence[str] = (),
) -> Files:
    """Return the tables, the figures and report.html, by relative path.

    `remarks` are sentences for the summary on what happened since the last release.
    """
    changes = [LabeledParagraph("Since the last release", " ".join(remarks))] if remarks else []
    comparison = LabeledParagraph("How other methods compare", summary.format_plain_summary(data))
    part = ReportPart(
        summary=[*changes, comparison],
        appendices=[*extra_sections, *(module.build_section(data) for module in SECTION_MODULES)],
        tables=_collect_tables(data) | dict(extra_tables or {}),
    )
    return render_burden_report(data.burden, [part])


def _collect_tables(data: ComparisonReportData) -> dict[str, pd.DataFrame]:
    """Return the CSV files by name. A stage that did not run has none."""
    study, external = data.study, data.external
    tables = {
        "leaderboard.csv": data.analysis.leaderboard,
        "scores.csv": study.scores,
        "predictions.csv": study.predictions,
        "samples.csv": study.samples,
        "significance.csv": data.analysis.significance,
        "efficiency.csv": study.efficiency,
        "trials.csv": study.trials,
        "losses.csv": study.losses,
        "notes.csv": study.notes,
        "skipped.csv": study.skipped,
    }
    optional_tables = {
        "imputed.csv": study.imputed,
        "adf_tests.csv": study.adf_tests,
        "arima_orders.csv": study.arima_orders,
        "robustness.csv": study.robustness,
    }
    tables |= {name: table for name, table in optional_tables.items() if len(table)}
    if len(study.seed_scores) > len(study.scores):
        tables["seed_scores.csv"] = study.seed_scores
    if external is not None:
        sources = [*data.burden.sources, external.source]
        is_simulated = data.burden.simulated or data.is_who_simulated
        label = {"source": format_list(sources, len(sources))} if is_simulated else {}
        tables["external.csv"] = external.scores.assign(**label)
        tables["external_predictions.csv"] = external.predictions.assign(**label)
    return tables
