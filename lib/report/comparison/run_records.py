"""A study as a tree of MLflow runs, in plain data."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ....configs.study import Settings
from ...data.panel import SeriesKey
from ...data.table import KEYS, UNKNOWN_RELEASE, compute_table_digest
from ...formatting import format_list, format_year_range
from ...runtime.redaction import redact_secrets
from ...study.leaderboard import PUBLISHED_MODEL
from ..page import Table, format_cells
from . import cost, external_validation, summary
from .report_data import ComparisonReportData

MAX_SERIES_RUNS = 24  # with more, a run for each would bury the models
SIMULATED = "Simulated"
SERIES_SCORES = ["mae", "rmse", "mape", "mase", "msis", "coverage_80", "coverage_95"]


@dataclass(frozen=True)
class RunRecord:
    name: str
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    tags: Mapping[str, str] = field(default_factory=dict)
    curves: Mapping[str, pd.Series] = field(default_factory=dict)  # values indexed by step
    children: list[RunRecord] = field(default_factory=list)


def build_study_record(data: ComparisonReportData, name: str) -> RunRecord:
    """Return the study's run, with a child per model and, up to MAX_SERIES_RUNS, per series.

    Its metrics are those of the published model, or else of the best, because a registered version
    shows its run's metrics as its own.
    """
    study = data.study
    scores = _collect_model_scores(data)
    scored_model = data.analysis.best_model if study.forecast is None else PUBLISHED_MODEL
    tags = _build_tags(data, "study")
    tags |= {"best_model": data.analysis.best_model or "none", "scores_of": scored_model or "none"}
    if study.forecast is not None:
        tags["published_model"] = PUBLISHED_MODEL
    children = [_build_model_record(data, model, scores[model]) for model in data.models]
    if len(study.scores[KEYS].drop_duplicates()) <= MAX_SERIES_RUNS:
        group = _format_run_name(data, "by series")
        children.append(
            RunRecord(group, tags=_build_tags(data, "group"), children=_build_series_records(data))
        )
    params = flatten_settings(study.settings) | _collect_data_params(data)
    metrics = scores[scored_model] if scored_model else {}
    if data.analysis.best_model:
        metrics = metrics | {"best_mase": scores[data.analysis.best_model]["mase"]}
    if not data.burden.release:
        name = name.replace(UNKNOWN_RELEASE, data.burden.data_name, 1)
    return RunRecord(_format_run_name(data, name), params, metrics, tags, children=children)


def format_run_description(data: ComparisonReportData, links: str = "") -> str:
    """Return the summary, the data and the leaderboard in Markdown, after `links`."""
    study = data.study
    source = (
        f"Data: {_format_code_span(data.burden.data_name)}, {data.series_count:,} series, "
        f"{format_year_range(study.table['year'])}, "
        f"from {format_list(map(_format_code_span, study.inputs))}."
    )
    paragraphs = [
        f"{links} {data.analysis.summary}",
        source,
        _format_code_block(summary.build_leaderboard_table(data)),
    ]
    if data.is_who_simulated:
        warning = external_validation.SIMULATED_WARNING
        paragraphs.append(f"{warning}: the `who_` scores say nothing about real accuracy.")
    return "\n\n".join([*paragraphs, f"{data.burden.credit} {data.who_credit}"]).strip()


def flatten_settings(settings: Settings) -> dict[str, str]:
    """Return the settings by the dotted names that `--set` takes, with secrets redacted."""

    def iter_leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from iter_leaves(f"{name}.{key}" if name else key, inner)
        else:
            yield name, redact_secrets(value if isinstance(value, str) else json.dumps(value))

    grids = settings.model_dump(mode="json", include={"grids"}, exclude_defaults=True)
    return dict(iter_leaves("", settings.model_dump(mode="json") | grids))


def _collect_data_params(data: ComparisonReportData) -> dict[str, Any]:
    study = data.study
    trained = study.table[study.table["year"] <= study.origin]
    params = {
        "input": format_list(study.inputs, 10),
        "source": format_list(data.burden.sources),
        "release": data.burden.release or "unknown",
        "digest": compute_table_digest(study.table),
        "series": data.series_count,
        "skipped_series": len(study.skipped),
        "train_years": format_year_range(trained["year"]),
        "test_years": format_year_range(study.predictions["year"]),
        "train_values": len(trained),
        "test_values": int(study.samples["test_values"].sum()),
        "who_input": data.external.input if data.external else "none",
    }
    return {f"data.{name}": value for name, value in params.items()}


def _collect_model_scores(data: ComparisonReportData) -> dict[str, dict[str, float]]:
    study = data.study
    parts = [data.analysis.leaderboard.set_index("model"), study.efficiency.set_index("model")]
    if data.analysis.who:
        parts.append(data.analysis.who.by_model.add_prefix("who_"))
    perturbed = data.analysis.robustness.query("condition != 'clean'")
    if len(perturbed):
        # A run table has room for one column per condition, so its levels are averaged.
        increase = perturbed.groupby(["model", "condition"])["residual_increase"].mean()
        parts.append(increase.unstack().add_prefix("residual_increase_"))
    scores = pd.concat(parts, axis=1)
    return {model: scores.loc[model].dropna().to_dict() for model in data.models}


def _build_model_record(
    data: ComparisonReportData, model: str, scores: dict[str, float]
) -> RunRecord:
    study = data.study
    params: dict[str, Any] = {"model": model}
    loss_curves, trials = data.analysis.loss_curves, data.analysis.trials
    curves = dict(loss_curves.loc[model].items()) if model in loss_curves.index else {}
    trials = trials[trials["model"] == model]
    if len(trials):
        params |= {f"trial.{row.candidate}": row.settings for row in trials.itertuples()}
        curves["trial_validation_mae"] = trials.set_index("candidate")["validation_mae"]
        if trials["chosen"].gt(0).sum() == 1:
            params |= json.loads(trials.at[trials["chosen"].idxmax(), "settings"])
    if model == PUBLISHED_MODEL:
        params["members"] = ", ".join(study.settings.study_members)
    tags = _build_tags(data, "model")
    return RunRecord(_format_run_name(data, model), params, scores, tags, curves)


def _build_series_records(data: ComparisonReportData) -> list[RunRecord]:
    """Return a run per series. Metrics are named <score>/<model>, so model rankings omit them."""
    scored = data.burden.catalog.merge(data.study.scores, on=KEYS)
    present = [name for name in SERIES_SCORES if name in scored]
    records = []
    for (*labels, name), rows in scored.groupby([*KEYS, "name"], sort=False):
        key = SeriesKey(*labels)
        scores = rows.set_index("model")[present].stack().dropna()
        metrics = {f"{score}/{model}": value for (model, score), value in scores.items()}
        tags = _build_tags(data, "series") | key._asdict()
        curves = _collect_series_curves(data, str(key))
        records.append(RunRecord(_format_run_name(data, name), {}, metrics, tags, curves))
    return records


def _collect_series_curves(data: ComparisonReportData, series: str) -> dict[str, pd.Series]:
    """Return the losses and trials of the networks that were trained on `series` alone."""
    losses, trials = data.study.losses, data.study.trials
    curves: dict[str, pd.Series] = {}
    for model, rows in losses[losses["series"] == series].groupby("model"):
        curves |= {
            f"{loss}/{model}": rows.set_index("epoch")[loss] for loss in cost.FORECAST_LOSSES
        }
    for model, rows in trials[trials["series"] == series].groupby("model"):
        curves[f"trial_validation_mae/{model}"] = rows.set_index("candidate")["validation_mae"]
    return curves


def _build_tags(data: ComparisonReportData, kind: str) -> dict[str, str]:
    tags = {"kind": kind, "simulated": str(data.burden.simulated).lower()}
    return tags | ({"who_simulated": "true"} if data.is_who_simulated else {})


def _format_run_name(data: ComparisonReportData, name: str) -> str:
    needs_label = data.burden.simulated and SIMULATED.lower() not in name.lower()
    return name[:200] + (f" ({SIMULATED.lower()})" if needs_label else "")


def _format_code_span(label: str) -> str:
    """Return `label` as a Markdown code span, inside which nothing is markup."""
    return "`{}`".format(" ".join(label[:200].replace("`", "'").replace("\\", "/").split()))


def _format_code_block(table: Table) -> str:
    """Return `table` as a code block: MLflow renders Markdown tables without column padding."""
    rows = pd.DataFrame(format_cells(table), columns=table.frame.columns)
    shown = rows.filter(
        ["Model", "MASE", "MASE on complete data", "Gain over drift", "MAPE, %", "95% coverage"]
    )
    text = shown.to_string(index=False, col_space={name: len(name) + 3 for name in shown})
    return f"```\n{text}\n```"
