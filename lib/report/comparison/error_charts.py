"""Charts of the errors in the test years: per series, as distributions, and against the actual."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from ...analysis.estimates import build_key_table
from ...data.table import KEYS
from ...study.leaderboard import PUBLISHED_MODEL
from ...study.paper import PAPER_MODELS
from .. import axes
from ..page import Chart
from ..series import join_labels
from ..style import BLACK, BLUE, GREY, VERMILION
from .line_styles import get_line_style
from .report_data import ComparisonReportData

MAX_SERIES = 12  # in the backtest chart
MAX_POINTS = 400  # per model in a scatter plot
DISTRIBUTION_TITLES = {
    "mase": "Scaled MAE (MASE)",
    "scaled_rmse": "Scaled RMSE",
    "residual": "Scaled residual",
}
REFERENCE_LINE: dict[str, Any] = {"color": "0.55", "linewidth": 0.7, "zorder": 1}


def build_backtest_chart(data: ComparisonReportData) -> Chart:
    """Chart each series' errors and, if values were removed, its history beside them."""
    leading_keys = build_key_table(row[-1] for row in data.burden.estimates.rows)[KEYS]
    series = pd.concat([data.scored_series.merge(leading_keys), data.scored_series])
    series = series.drop_duplicates(KEYS)
    plotted, settings = series.head(MAX_SERIES), data.study.settings
    with_history = bool(settings.missing)
    sentences = [
        "Each series' estimates and the forecasts of its test years, and beside them forecast "
        "minus actual."
        if with_history
        else "Forecast minus actual in the test years. A perfect forecast lies on the line at 0.",
        data.removal_note,
        "The models saw the crosses in place of the open circles." * with_history,
        f"These are the results of seed {settings.seed}." * (settings.seeds > 1),
        f"The first {MAX_SERIES} of {len(series):,} series." * (len(series) > MAX_SERIES),
    ]
    return Chart(
        "backtest",
        " ".join(filter(None, sentences)),
        partial(_draw_backtest, data, plotted, with_history),
        axes.get_grid_height(len(plotted) * (1 + with_history), 2.3),
    )


def build_distribution_charts(data: ComparisonReportData) -> list[Chart]:
    series_count, model_count = data.analysis.mase.shape
    return [
        Chart(
            "errors",
            f"Scaled errors over {series_count:,} series, best model first. Boxes hold the middle "
            "half, whiskers run from the 5th to the 95th percentile, and diamonds are means. A "
            "positive residual is a forecast that fell short.",
            partial(_draw_distributions, data),
            axes.get_list_height(model_count),
        ),
        Chart(
            "diagnostics",
            "Left: how the error grows with the years ahead. Middle: predicted against actual, as "
            "the change since the last training year. Right: relative error against the actual "
            f"value. A point is one series, year and seed; each model has at most {MAX_POINTS}.",
            partial(_draw_diagnostics, data),
        ),
    ]


def draw_errors(panel: Axes, errors: pd.DataFrame, models: list[str], unit: str) -> None:
    """Plot the column `error` against `year` for each of `models`."""
    panel.axhline(0, color=BLACK, linewidth=0.8, zorder=1)
    for model in models:
        if len(rows := errors[errors["model"] == model]):
            panel.plot(rows["year"], rows["error"], **get_line_style(model))
    axes.format_time_axes(panel, unit)


def _draw_backtest(
    data: ComparisonReportData, series: pd.DataFrame, with_history: bool, figure: Figure
) -> None:
    titles = []
    for row in series.itertuples():
        titles += [[join_labels(row.location), row.subject]]
        titles += [["Forecast minus actual"]] * with_history
    panels = axes.create_panels(figure, titles)
    remaining_panels = iter(panels)
    for index, row in enumerate(series.itertuples()):
        key = series.iloc[[index]][KEYS]
        errors = data.analysis.errors.merge(key)
        errors[errors.filter(regex="error$|^value$").columns] *= row.factor
        if with_history:
            _draw_history(next(remaining_panels), data, row, key, errors)
        panel = next(remaining_panels)
        published = errors[errors["model"] == PUBLISHED_MODEL]
        if len(published) and "lower_error" in published:
            bounds, label = ["lower_error", "upper_error"], "ensemble's 95% interval"
            axes.draw_band(panel, published, bounds, color=BLUE, alpha=0.14, label=label)
        draw_errors(panel, errors, data.plotted_models, f"Error, {row.unit}".rstrip(", "))
    axes.add_legend(figure, panels)


def _draw_history(
    panel: Axes, data: ComparisonReportData, series: Any, key: pd.DataFrame, errors: pd.DataFrame
) -> None:
    """Plot the estimates of the catalog row `series`, its imputed years and its forecasts."""
    study = data.study
    history = study.table.merge(key).sort_values("year")
    history = history[history["year"] <= errors["year"].max()]
    imputed = study.imputed.merge(key.assign(seed=study.settings.seed))
    label = f"Removed ({study.settings.missing:.0%} of training values)"
    panel.axvline(study.origin + 0.5, color="0.75", linewidth=0.7)
    panel.plot(history["year"], history["value"] * series.factor, color=BLACK, label="Estimate")
    years, removed = imputed["year"], imputed["actual"] * series.factor
    panel.vlines(years, removed, imputed["value"] * series.factor, color=GREY, linewidth=0.5)
    panel.plot(years, removed, "o", color=BLACK, markerfacecolor="white", ms=3.5, label=label)
    panel.plot(years, imputed["value"] * series.factor, "x", color=BLACK, ms=4, label="Imputed")
    for model in data.plotted_models:
        rows = errors[errors["model"] == model]
        (line,) = panel.plot(rows["year"], rows["value"], **get_line_style(model))
        line.set_marker("")
    axes.format_time_axes(panel, series.unit)


def _draw_distributions(data: ComparisonReportData, figure: Figure) -> None:
    models = [model for model in data.models if model in data.analysis.mase]
    panels, rows = figure.subplots(1, len(DISTRIBUTION_TITLES)), np.arange(len(models))
    for panel, (score, title) in zip(panels, DISTRIBUTION_TITLES.items(), strict=True):
        statistics = data.analysis.error_distributions.loc[score].reindex(models)
        low, first, median, third, high, mean = statistics.to_numpy().T
        panel.hlines(rows, low, high, color="0.35", linewidth=0.8)
        panel.hlines(rows, first, third, color="#9CC8E2", linewidth=9)
        panel.vlines(median, rows - 0.29, rows + 0.29, color="0.1", linewidth=1.2)
        panel.plot(mean, rows, "D", color=VERMILION, ms=3.5)
        axes.set_row_labels(panel, models, labelled=panel is panels[0])
        panel.axvline(0, **REFERENCE_LINE)
        panel.set_xlabel(title)


def _draw_diagnostics(data: ComparisonReportData, figure: Figure) -> None:
    by_lead, agreement, relative = figure.subplots(1, 3)
    analysis = data.analysis
    for model in data.plotted_models:
        if model in analysis.error_by_lead:
            by_lead.plot(analysis.error_by_lead[model], **get_line_style(model))
    by_lead.set(xlabel="Years ahead", ylabel="Mean scaled error", ylim=(0, None))
    by_lead.xaxis.set_major_locator(axes.create_integer_locator(8))

    rows = analysis.residuals.dropna(subset=["relative_error", "actual_change"])
    featured = [m for m in data.plotted_models if m in (data.plotted_models[0], *PAPER_MODELS)]
    for model in reversed(featured):
        points = rows[rows["model"] == model]
        points = points.iloc[:: len(points) // MAX_POINTS + 1]
        style = get_line_style(model) | {"linestyle": "", "alpha": 0.6, "markersize": 2.2}
        agreement.plot(points["actual_change"], points["forecast_change"], **style)
        relative.plot(points["actual"], points["relative_error"], **style)
    agreement.axline((0, 0), slope=1, **REFERENCE_LINE)
    agreement.set(xlabel="Actual change, %", ylabel="Predicted change, %")
    relative.axhline(0, **REFERENCE_LINE)
    relative.set(xlabel="Actual value, in its own unit", ylabel="Relative error, %")
    if len(rows) and rows["actual"].max() > 100 * rows["actual"].min():
        relative.set_xscale("log")
        relative.xaxis.get_major_locator().set_params(numticks=5)
        relative.xaxis.set_minor_locator(NullLocator())
    else:
        relative.locator_params(axis="x", nbins=4)
    relative.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.add_legend(figure, [by_lead])
