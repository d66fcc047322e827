"""The section on each model's errors in the test years: its tables, and its charts in order."""

import pandas as pd

from ...data.table import KEYS
from ...formatting import format_count, format_number
from ..page import Block, Section, Table
from . import error_charts, significance
from .report_data import MAX_EXPANDED_ROWS, ComparisonReportData

SCORE_NAMES = {"mae": "Mean absolute error (MAE)", "rmse": "Root mean squared error (RMSE)"}


def build_section(data: ComparisonReportData) -> Section:
    study = data.study
    blocks: list[Block] = [error_charts.build_backtest_chart(data)]
    blocks += [_build_score_table(data, score) for score in SCORE_NAMES]
    if study.settings.missing:
        blocks += [_build_score_table(data, score, is_complete=True) for score in SCORE_NAMES]
    if data.analysis.best_model:
        blocks += [_build_mase_table(data), *error_charts.build_distribution_charts(data)]
        blocks += significance.build_blocks(data)
    if len(study.skipped):
        skipped = data.add_series_names(study.skipped)[["name", "reason"]]
        caption = f"{len(skipped):,} series were not scored. All are in skipped.csv."
        frame = skipped.set_axis(["Series", "Reason"], axis="columns")
        blocks.append(Table(frame, caption, collapsed=True))
    return Section("Accuracy", blocks)


def _build_score_table(data: ComparisonReportData, score: str, is_complete: bool = False) -> Table:
    """Tabulate `score`, "mae" or "rmse", by series and model, optionally on complete data."""
    settings, rows = data.study.settings, data.add_series_names(data.study.scores)
    column = f"complete_{score}" if is_complete else score
    cells = (rows[column] * rows["factor"]).astype(float).map(_format_error)
    caption = f"{SCORE_NAMES[score]} by measure and location, in each series' own unit"
    if is_complete:
        caption += ", with no training value removed"
    if settings.seeds > 1:
        caption += f": the mean over {settings.seeds} seeds"
    if f"{column}_sd" in rows:
        deviations = rows[f"{column}_sd"] * rows["factor"]
        has_spread = deviations > 1e-9 * rows[column]
        cells += (" (" + deviations.map(_format_error) + ")").where(has_spread, "")
        caption += ", and its standard deviation in brackets"
    frame = _pivot_by_model(data, rows.assign(cell=cells), "cell")
    frame.columns = pd.MultiIndex.from_tuples(
        [("", "Series"), *((score.upper(), model.replace("_", " ")) for model in data.models)]
    )
    caption = f"{caption}. {'' if is_complete else data.removal_note}".strip()
    return Table(frame, caption, collapsed=is_complete or len(frame) > MAX_EXPANDED_ROWS)


def _format_error(value: float) -> str:
    """Return three significant figures, such as "0.0412", "1,530" or "32.4 million"."""
    return format_count(value) if value >= 1000 else format_number(value)


def _build_mase_table(data: ComparisonReportData) -> Table:
    return Table(
        _pivot_by_model(data, data.study.scores, "mase"),
        "MASE of every series. A dash is undefined. scores.csv adds MAPE.",
        dict.fromkeys(data.models, "{:.2f}"),
        collapsed=True,
    )


def _pivot_by_model(data: ComparisonReportData, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the columns "Series" and `data.models`, filled from `column`."""
    by_model = rows.pivot(index=KEYS, columns="model", values=column).reset_index()
    frame = data.add_series_names(by_model)[["name", *data.models]]
    return frame.rename(columns={"name": "Series"})
