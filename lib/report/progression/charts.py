"""The progression report's charts. Each function draws on an empty figure."""

import textwrap
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ...progression.experiments import Experiments
from ...progression.objective import compute_smoothed_loss
from ...progression.patients import BUNDLED_SOURCE
from ...progression.search import TUNED_MODELS
from ..style import BLACK, BLUE, GREY, PALETTE

MAX_CHART_FEATURES = 15
MODEL_COLORS = dict(zip(TUNED_MODELS, PALETTE, strict=False))


def draw_comparison(experiments: Experiments, figure: Figure) -> None:
    mae = experiments.comparison.scores.pivot_table("mae", "split", "model")[list(TUNED_MODELS)]
    views = {
        "Held-out MAE": mae,
        "Minus the kernel model's on the same split": mae.sub(mae["kernel"], axis=0),
    }
    for axes, (title, table) in zip(figure.subplots(1, 2, sharey=True), views.items(), strict=True):
        for row, model in enumerate(TUNED_MODELS):
            axes.plot(
                table[model], np.full(len(table), row), "o", color=MODEL_COLORS[model], alpha=0.5
            )
        axes.plot(table.mean(), range(len(TUNED_MODELS)), "|", color=BLACK, markersize=20, mew=2)
        axes.set(title=title, ylim=(len(TUNED_MODELS) - 0.5, -0.5))
        axes.set_yticks(range(len(TUNED_MODELS)), TUNED_MODELS)


def draw_corruption(experiments: Experiments, figure: Figure) -> None:
    mae = experiments.summarize_corruption()
    views = {"All models": TUNED_MODELS, "The two with an absolute loss": ("kernel", "svr")}
    for axes, (title, models) in zip(figure.subplots(1, 2), views.items(), strict=True):
        for model in models:
            axes.plot(mae[model], "o-", color=MODEL_COLORS[model], label=model)
        axes.set(title=title, xlabel="Training targets corrupted", ylabel="Held-out MAE")
        axes.set_xticks(mae.index)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend()


def draw_importance(experiments: Experiments, figure: Figure) -> None:
    table = experiments.summarize_importance().head(MAX_CHART_FEATURES)
    axes = figure.subplots()
    rows = range(len(table))
    axes.barh(rows, table["importance"], xerr=table["importance_sd"].fillna(0), ecolor=GREY)
    axes.set_yticks(rows, _wrap_labels(table["feature"]))
    axes.invert_yaxis()
    axes.set_xlabel("Rise in MAE when the feature is shuffled")


def draw_correlation(experiments: Experiments, figure: Figure) -> None:
    cohort = experiments.cohort
    numeric = cohort.features.select_dtypes("number")
    leading = [name for name in experiments.summarize_importance()["feature"] if name in numeric][
        :MAX_CHART_FEATURES
    ]
    table = numeric[[name for name in numeric if name in leading]].copy()
    table[cohort.target_name] = cohort.target
    matrix = table.corr().to_numpy()
    axes = figure.subplots()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(matrix):
        text, color = f"{value:.2f}", "white" if abs(value) > 0.6 else BLACK
        axes.text(column, row, text, ha="center", va="center", color=color, in_layout=False)
    axes.set_xticks(range(len(matrix)), _wrap_labels(table), rotation=30, ha="right")
    axes.set_yticks(range(len(matrix)), _wrap_labels(table))
    figure.colorbar(image, label="Pearson correlation")


def draw_cost_curves(experiments: Experiments, figure: Figure) -> None:
    curves = experiments.reproduction.costs
    axes = figure.subplots()
    for solver in ("adam", "sgd"):
        axes.plot(range(1, len(curves[solver]) + 1), curves[solver], label=solver)
    label = f"minimum (newton, {len(curves['newton'])} steps)"
    axes.axhline(curves["newton"][-1], color=GREY, linestyle="--", label=label)
    axes.set(xlabel="Passes over the training rows", ylabel="Cost")
    axes.legend()


def draw_predictions(experiments: Experiments, figure: Figure, pairs: bool = False) -> None:
    """Draw predicted against actual values. A user's patients are binned, for privacy."""
    actual = experiments.reproduction.actual
    panels = {
        f"{solver}, {features}": values
        for (solver, features), values in experiments.reproduction.predictions.items()
        if solver != "newton" and (features != "all") == pairs
    }
    grid = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    edges = np.histogram_bin_edges(np.concatenate([actual, *panels.values()]), 15)
    for axes, (title, values) in zip(grid, panels.items(), strict=True):
        if experiments.cohort.source == BUNDLED_SOURCE:
            axes.plot(actual, values, "o", color=BLUE, alpha=0.6, markersize=4)
        else:
            image = axes.hist2d(actual, values, edges, cmap="Blues", rasterized=True)[-1]
            figure.colorbar(image, label="Patients")
        axes.plot(edges[[0, -1]], edges[[0, -1]], color=GREY, linestyle="--")
        axes.set(title=_wrap_labels([title], 55)[0], xlabel="Real", ylabel="Predicted")


def draw_loss_function(figure: Figure) -> None:
    residual = np.linspace(-2, 2, 201)
    axes = figure.subplots()
    for alpha in (1, 2, 5, 10, 50):
        axes.plot(residual, compute_smoothed_loss(residual, alpha), label=f"alpha = {alpha}")
    axes.plot(residual, np.abs(residual), color=BLACK, linestyle=":", label="absolute loss")
    axes.set(xlabel="Residual", ylabel="Loss")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def _wrap_labels(names: Iterable[str], width: int = 28) -> list[str]:
    return [textwrap.fill(name, width, max_lines=2, placeholder="...") for name in names]
