"""`plot`: the report's figures one at a time, for a notebook."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from ...analysis.burden import BurdenAnalysis
from ...analysis.burden_table import FORECAST_COLUMNS
from ...analysis.changes import JoinpointTrends, decompose_counts
from ...analysis.estimates import BurdenEstimates
from ...data.table import KEYS
from ...errors import InputError
from ...readers import harmonize
from ..page import Chart, draw_chart
from . import ages, decomposition, joinpoints, maps, projection, subgroups
from .report_data import ReportData

REQUIRED_COLUMNS = [*KEYS, *FORECAST_COLUMNS, "interval_type"]
# Each kind's chart, and the remedy if the table cannot give it
KINDS: dict[str, tuple[Callable[[ReportData], Chart | None], str]] = {
    "forecast": (projection.build_overview_chart, ""),
    "places": (subgroups.build_locations_chart, subgroups.LOCATIONS_ADVICE),
    "map": (maps.build_chart, maps.MAP_ADVICE),
    "sexes": (subgroups.build_sexes_chart, subgroups.SEXES_ADVICE),
    "ages": (ages.build_chart, ages.AGES_ADVICE),
    "joinpoints": (joinpoints.build_chart, joinpoints.FIT_ADVICE),
    "decomposition": (decomposition.build_chart, decomposition.DECOMPOSITION_ADVICE),
}


def plot(
    table: pd.DataFrame, future: pd.DataFrame | None = None, *, kind: str = "forecast"
) -> Figure:
    """Return one of the report's figures as a Matplotlib figure.

    Args:
        table: What `read` returns. The series drawn are the first in the report's order, so pass
            fewer rows to draw others.
        future: What `forecast` returns, without draws. If None, only the history is drawn.
        kind: forecast, places, map, sexes, ages, joinpoints or decomposition.
    """
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}.")
    columns = getattr(future, "columns", [])
    if future is not None and (missing := [x for x in REQUIRED_COLUMNS if x not in columns]):
        raise InputError(
            "future must be what forecast() returns without draws, but it lacks the columns "
            f"{', '.join(missing)}. To choose a figure, pass kind=... by name."
        )
    if future is not None and "scenario" in columns and future["scenario"].nunique() > 1:
        raise InputError(
            f"future must hold one scenario, got {', '.join(future['scenario'].unique())}. "
            "Select the rows of one."
        )
    estimates = BurdenEstimates.from_tables(harmonize(table), future)
    analysis = BurdenAnalysis(
        estimates,
        trends=JoinpointTrends.from_estimates(estimates) if kind == "joinpoints" else None,
        decomposition=decompose_counts(estimates) if kind == "decomposition" else None,
    )
    data, (build_chart, remedy) = ReportData(analysis), KINDS[kind]
    if not (chart := build_chart(data)):
        raise InputError(f"This table cannot give a plot of kind {kind!r}. {remedy}")
    return draw_chart(chart, data.warning, data.credit)
