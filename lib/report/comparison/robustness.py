"""The section on retraining with perturbed history: missing values, noise and a trend shift."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...formatting import format_quantity
from ...study.perturbation import TREND_SHIFT_YEARS
from .. import axes
from ..page import Block, Chart, Note, Section, Table
from ..style import BLUE, GREEN, VERMILION
from .report_data import ComparisonReportData
from .summary import format_seed_ranges

TITLE = "Robustness"
CONDITION_NAMES = {
    "clean": "None",
    "missing": "{:.3g}% missing at random",
    "missing_block": "{:.3g}% missing in blocks",
    "noise": "{:.3g}% noise",
    "trend_shift": "{:+.3g}% a year change of trend",
}
CAPTIONS = {
    ("clean",): "Scores with no perturbation, which the next tables are relative to. The residual "
    "spread is the standard deviation of the scaled residuals: the lower, the more stable.",
    ("missing", "missing_block"): "Robustness to incomplete data.",
    ("noise",): "Stability under noise in the training years.",
    ("trend_shift",): f"Stability under a change of trend, which starts {TREND_SHIFT_YEARS} years "
    "before training ends and continues through the test years.",
}
IMPUTER_STYLES = {
    "interpolate": ("interpolated", BLUE, "o"),
    "mean": ("mean imputed", VERMILION, "s"),
    "vae": ("VAE imputed", GREEN, "^"),
}
SCORE_HEADERS = {
    "mase": "MASE",
    "residual_increase": "Residual increase",
    "residual_spread": "Residual spread",
}
PANELS_PER_ROW = 3


def build_section(data: ComparisonReportData) -> Section:
    if data.analysis.robustness.empty:
        return Section(TITLE, [Note("This stage was skipped: the settings ask for none of it.")])
    rows = _add_labels(data.sort_by_rank(data.analysis.robustness))
    seed_count, settings = rows["seeds"].max(), data.study.settings
    introduction = (
        "Each model was trained again on a perturbed copy of the complete training years. The "
        "residual increase is the sum of absolute scaled errors with the perturbation over the sum "
        "without it, so 1 means no loss, and the accuracy drop is that rise in percent. A poor "
        "model has little to lose: read both with the MASE."
    )
    if seed_count > 1:
        introduction += f" Scores are means over {seed_count} seeds, with their range in brackets."
    if seed_count != settings.seeds:
        introduction += f" The leaderboard is of {format_quantity(settings.seeds, 'seed')}."
    blocks: list[Block] = [introduction]
    perturbed = rows[rows["condition"] != "clean"].dropna(subset="residual_increase")
    if len(perturbed):
        row_count, _ = axes.get_grid_shape(perturbed["title"].nunique(), PANELS_PER_ROW)
        height = row_count * axes.get_list_height(perturbed["model"].nunique())
        caption = f"Residual increase: the mean, and the range over seeds ({seed_count} in all)."
        blocks.append(Chart("robustness", caption, partial(_draw_increases, perturbed), height))
    for conditions, caption in CAPTIONS.items():
        if len(selected := rows[rows["condition"].isin(conditions)]):
            blocks.append(_build_table(selected, caption))
    return Section(TITLE, blocks)


def _add_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort by perturbation, and add its `title`, and its `label`, which names any imputer too."""
    order = rows["condition"].map(list(CONDITION_NAMES).index)
    rows = rows.assign(order=order).sort_values(["order", "level", "imputer"], kind="stable")
    levels = zip(rows["condition"], 100 * rows["level"], strict=True)
    rows = rows.assign(title=[CONDITION_NAMES[name].format(level) for name, level in levels])
    imputed = rows["title"] + ", " + rows["imputer"].map(lambda name: IMPUTER_STYLES[name][0])
    return rows.assign(label=imputed.where(rows["condition"].str.match("missing"), rows["title"]))


def _draw_increases(rows: pd.DataFrame, figure: Figure) -> None:
    models = rows["model"].unique().tolist()
    groups = dict(list(rows.groupby("title", sort=False)))
    panels = axes.create_panels(figure, [[title] for title in groups], PANELS_PER_ROW)
    _, column_count = axes.get_grid_shape(len(panels), PANELS_PER_ROW)
    for index, (panel, group) in enumerate(zip(panels, groups.values(), strict=True)):
        panel.axvline(1, color="0.55", linewidth=0.7)
        by_imputer = group.groupby("imputer")
        for offset, (imputer, scores) in enumerate(by_imputer):
            label, color, marker = IMPUTER_STYLES[imputer]
            scores = scores.set_index("model").reindex(models)
            heights = np.arange(len(models)) + 0.28 * (offset - (len(by_imputer) - 1) / 2)
            low, high = scores["residual_increase_min"], scores["residual_increase_max"]
            panel.hlines(heights, low, high, color=color, alpha=0.6, linewidth=1.5)
            means = scores["residual_increase"]
            panel.plot(means, heights, marker, color=color, ms=3.5, label=f"Gaps {label}")
        axes.set_row_labels(panel, models, labelled=index % column_count == 0)
        # A minimum width keeps an increase of a thousandth from looking large.
        left, right = panel.get_xlim()
        panel.set(xlim=(min(left, 0.9), max(right, 1.3)), xlabel="Residual increase")
        if right > 20:  # one fragile baseline would hide the differences between the others
            panel.set_xscale("log")
            panel.set_xlim(min(0.9 * group["residual_increase_min"].min(), 0.9), 1.2 * right)
            panel.xaxis.set_major_formatter("{x:g}")
    axes.add_legend(figure, panels)


def _build_table(rows: pd.DataFrame, caption: str) -> Table:
    """The model is the first column, which stays in view when a narrow screen scrolls."""
    frame = pd.DataFrame({"Model": rows["model"], "Perturbation": rows["label"]})
    for score, header in SCORE_HEADERS.items():
        frame[header] = format_seed_ranges(rows, score)
    frame["Accuracy drop"] = rows["accuracy_drop"]
    if (rows["condition"] == "clean").all():
        frame = frame[["Model", "MASE", "Residual spread"]]
    return Table(frame, caption, {"Accuracy drop": "{:+z,.0%}"})
