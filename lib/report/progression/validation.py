"""The files of an external validation. They hold summaries, and no patient's row."""

from functools import partial

from matplotlib.figure import Figure

from ...formatting import format_number
from ...progression.model import LEVELS, RESEARCH_ONLY
from ...progression.validation import MIN_GROUP_ROWS, Validation
from ...runtime.files import encode_csv
from ..page import Chart, Note, Page, Section, Table, render_page
from ..style import BLUE, GREY


def format_validation(validation: Validation) -> str:
    metrics = validation.metrics
    return (
        f"On the {metrics['rows']:,.0f} rows that have {validation.target!r}, the MAE is "
        f"{format_number(metrics['mae'])} and the mean error (prediction minus outcome) is "
        f"{format_number(metrics['mean_error'])}. The 80% and 95% intervals cover "
        f"{metrics['coverage_80']:.0%} and {metrics['coverage_95']:.0%}."
    )


def render_validation_files(validation: Validation) -> dict[str, bytes]:
    """Return the report and its tables by relative path."""
    calibration = Chart(
        "calibration",
        "Mean outcome, with its 95% interval, in quantile bins of the prediction. A calibrated "
        "model follows the dashed line, whose slope is 1. The fitted slope is "
        f"{format_number(validation.metrics['calibration_slope'])}.",
        partial(_draw_calibration, validation),
        height=3.2,
    )
    subgroups = Table(
        validation.subgroups,
        f"By each feature's labels or tertiles. Groups under {MIN_GROUP_ROWS} rows are not shown.",
        formats={f"coverage_{level}": "{:.0%}" for level in LEVELS},
    )
    notes = map(Note, [*validation.notes, RESEARCH_ONLY])
    page = Page(
        "External validation",
        f"Predictions of {validation.target!r} for {validation.source}",
        [
            Section("Summary", [format_validation(validation), *notes]),
            Section("Calibration", [calibration]),
            Section("Errors by subgroup", [subgroups]),
        ],
        credit=f"Data: {validation.source}",
    )
    tables = {
        "validation.csv": validation.metrics.to_frame().T,
        "subgroups.csv": validation.subgroups,
        "calibration.csv": validation.calibration,
    }
    return {name: encode_csv(table) for name, table in tables.items()} | render_page(page)


def _draw_calibration(validation: Validation, figure: Figure) -> None:
    bins, axes = validation.calibration, figure.subplots()
    margins = 1.96 * bins["observed_se"].fillna(0)
    axes.errorbar(bins["predicted"], bins["observed"], margins, fmt="o", color=BLUE)
    axes.axline((bins["predicted"].iloc[0],) * 2, slope=1, color=GREY, linestyle="--")
    axes.set(xlabel="Mean prediction", ylabel="Mean outcome")
