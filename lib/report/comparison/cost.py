"""The section on how the models were selected and trained, and what they cost."""

import json
from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...data.table import KEYS
from ...formatting import DASH, format_number, format_p_value
from ...study.paper import PAPER_HYPERPARAMETERS
from .. import axes
from ..page import Block, Chart, Section, Table
from ..style import BLUE, GREEN, ORANGE, PURPLE
from .report_data import MAX_EXPANDED_ROWS, ComparisonReportData

COST_TITLES = {
    "train_seconds": "Training, seconds",
    "predict_seconds": "Inference, seconds",
    "train_mb": "Training memory, MB",
    "predict_mb": "Inference memory, MB",
}
FORECAST_LOSSES = {"train_loss": ("Training", BLUE), "validation_loss": ("Validation", ORANGE)}
VAE_LOSSES = {
    "reconstruction_loss": ("Reconstruction", GREEN),
    "kl_divergence": ("KL divergence", PURPLE),
}
HYPERPARAMETER_HEADERS = {
    "model": "Model",
    "source": "Settings of",
    "layers": "Layers",
    "width": "Width",
    "heads": "Heads",
    "latent": "Latent size",
    "dropout": "Dropout",
    "learning_rate": "Learning rate",
    "batch_size": "Batch size",
    "epochs": "Epochs",
}


def build_section(data: ComparisonReportData) -> Section:
    study = data.study
    blocks: list[Block] = []
    if len(study.trials):
        blocks += [_build_hyperparameter_table(data), _build_trial_table(data)]
    if len(study.losses):
        blocks.append(_build_loss_chart(data))
    if len(study.arima_orders):
        blocks += [_build_arima_table(data), _build_aic_table(data)]
    costs = data.sort_by_rank(study.efficiency)
    caption = (
        "Cost of each model's fit to the training years and of its forecast, with that model "
        "running alone, and without the grid search. Times are summed over the series. Memory is "
        "the growth of a fresh process during one fit or one forecast, beyond its libraries."
        + " The ensemble's costs are those of its members."
        * ("ensemble" in data.models)
    )
    blocks.append(
        Chart("cost", caption, partial(_draw_costs, costs), axes.get_list_height(len(costs)))
    )
    if len(study.notes):
        notes = data.sort_by_rank(study.notes)[["model", "series", "note"]]
        caption = "Notes from fitting: ARIMA's orders, every fallback, the ensemble's weights."
        blocks.append(Table(notes.rename(columns=str.capitalize), caption, collapsed=True))
    return Section("Training and cost", blocks)


def _build_hyperparameter_table(data: ComparisonReportData) -> Table:
    rows = []
    for row in data.sort_by_rank(data.analysis.hyperparameters).to_dict("records"):
        frequency = f", for {row['chosen']} of {row['fits']} series" if row["fits"] > 1 else ""
        rows.append(row | {"source": f"this study{frequency}"})
        if paper := PAPER_HYPERPARAMETERS.get(row["model"]):
            rows.append({"model": row["model"], "source": "the paper"} | paper)
    frame = pd.DataFrame(rows).filter(list(HYPERPARAMETER_HEADERS))
    frame = frame.rename(columns=HYPERPARAMETER_HEADERS)
    return Table(
        frame,
        "Tuned settings, beside the paper's. Where each series has its own network, they are those "
        "chosen most often, with the median of the epochs that early stopping kept.",
        dict.fromkeys(frame.columns[2:], "{:g}"),
    )


def _build_trial_table(data: ComparisonReportData) -> Table:
    trials = data.sort_by_rank(data.analysis.trials)
    settings = [
        ", ".join(f"{name} {value}" for name, value in json.loads(text).items())
        for text in trials["settings"]
    ]
    headers = ["Model", "Candidate", "Settings", "Validation MAE", "Epochs", "Times chosen"]
    return Table(
        trials.assign(settings=settings).set_axis(headers, axis="columns"),
        "The grid search, scored on validation years inside the training years, and averaged where "
        "each series has its own network. Every trial is in trials.csv.",
        {"Epochs": "{:.0f}"},
        collapsed=True,
    )


def _build_arima_table(data: ComparisonReportData) -> Table:
    orders, tests = data.study.arima_orders, data.study.adf_tests
    chosen = orders[orders["chosen"]]
    frame = chosen[KEYS].assign(Order=_format_orders(chosen), AIC=chosen["aic"])
    adf_headers = []
    for d, rows in tests.groupby("d"):
        cells = [
            DASH if pd.isna(p_value) else f"{statistic:.2f} ({format_p_value(p_value)})"
            for statistic, p_value in zip(rows["statistic"], rows["p_value"], strict=True)
        ]
        adf_headers.append(f"ADF, d = {d}")
        frame = frame.merge(rows[KEYS].assign(**{adf_headers[-1]: cells}), on=KEYS, how="left")
    frame = data.add_series_names(frame)[["name", *adf_headers, "Order", "AIC"]]
    caption = (
        "ARIMA's selection: the augmented Dickey-Fuller (ADF) statistic after d differences, and "
        "the order (p, d, q) with the lowest AIC. Differencing stops once a unit root is rejected "
        "at 5%, but a series with a clear trend is always differenced."
    )
    if (settings := data.study.settings).missing:
        caption += f" The series are as imputed with seed {settings.seed}."
    frame = frame.rename(columns={"name": "Series"})
    return Table(frame, caption, {"AIC": "{:.1f}"}, collapsed=len(frame) > MAX_EXPANDED_ROWS)


def _build_aic_table(data: ComparisonReportData) -> Table:
    orders = data.study.arima_orders
    orders = orders.assign(order=[f"p={p}, q={q}" for p, q in orders[["p", "q"]].to_numpy()])
    aics = orders.pivot(index=KEYS, columns="order", values="aic")
    frame = data.add_series_names(aics.reset_index())[["name", *aics.columns]]
    return Table(
        frame.rename(columns={"name": "Series"}),
        "The AIC of each ARIMA candidate at the selected d. Each series is rescaled, so compare "
        "only within a row. A dash did not converge, or needs more years.",
        dict.fromkeys(aics.columns, "{:.1f}"),
        collapsed=True,
    )


def _format_orders(orders: pd.DataFrame) -> list[str]:
    return [f"({p}, {d}, {q})" for p, d, q in orders[["p", "d", "q"]].to_numpy()]


def _build_loss_chart(data: ComparisonReportData) -> Chart:
    curves = data.analysis.loss_curves
    panels = []
    for model in (model for model in data.models if model in curves.index):
        panels.append((f"{model}: forecast loss", curves.loc[model], FORECAST_LOSSES))
        if curves.loc[model, "kl_weight"].notna().any():
            panels.append((f"{model}: the VAE's terms", curves.loc[model], VAE_LOSSES))
    caption = "Loss by epoch in the grid trials that were chosen."
    if curves["kl_weight"].notna().any():
        caption += " KL annealing is shaded; early stopping applies only after it."
    if data.study.losses["series"].nunique() > 1:
        caption += " Lines are medians over the series, while at least half were still training."
    return Chart(
        "losses", caption, partial(_draw_losses, panels), axes.get_grid_height(len(panels))
    )


def _draw_losses(
    contents: list[tuple[str, pd.DataFrame, dict[str, tuple[str, str]]]], figure: Figure
) -> None:
    panels = axes.create_panels(figure, [[title] for title, _, _ in contents])
    for panel, (_, curves, styles) in zip(panels, contents, strict=True):
        for column, (label, color) in styles.items():
            panel.plot(curves[column], color=color, label=label, marker="o" * (len(curves) == 1))
        if curves["kl_weight"].notna().any():
            end = curves["kl_weight"].idxmax()
            panel.axvspan(1, end, color="0.93", linewidth=0, zorder=0, label="KL annealing")
        losses = curves[list(styles)].stack().dropna()
        if len(losses) and 0 < 10 * losses.min() < losses.max():
            panel.set_yscale("log")
            panel.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
            panel.yaxis.set_major_formatter("{x:g}")
            panel.yaxis.set_minor_formatter(NullFormatter())
        else:
            panel.locator_params(axis="y", nbins=4)
        panel.set(xlabel="Epoch", ylabel="Loss")
        panel.xaxis.set_major_locator(axes.create_integer_locator(5))
    axes.add_legend(figure, panels)


def _draw_costs(costs: pd.DataFrame, figure: Figure) -> None:
    panels = figure.subplots(1, len(COST_TITLES))
    for panel, (column, title) in zip(panels, COST_TITLES.items(), strict=True):
        amounts = costs[column].astype(float)
        bars = panel.barh(range(len(costs)), amounts.fillna(0), height=0.62, color=BLUE)
        panel.bar_label(bars, [format_number(amount, 2) for amount in amounts], padding=3, size=8)
        axes.set_row_labels(panel, costs["model"].tolist(), labelled=panel is panels[0])
        panel.set(title=title, xticks=[], xlim=(0, 1.35 * amounts.fillna(0).max() or 1))
        panel.spines["bottom"].set_visible(False)
