"""The section on trends and their turning points, by joinpoint regression."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...analysis.changes import JoinpointTrends
from ...analysis.estimates import SeriesSummary
from ...data.panel import SeriesKey
from ...formatting import format_interval, format_year_range
from ...trend_analysis.joinpoint import STANDARD_ERRORS_PER_INTERVAL
from .. import axes
from ..page import Block, Chart, LabeledParagraph, Note, Section, Table
from ..series import get_display_factor, get_series_key
from ..style import GREY, PALETTE
from .fan_chart import get_axis_label, get_panel_title
from .report_data import ReportData, ReportPart
from .subgroups import select_compared_locations

TITLE = "Trends and turning points"
MAX_PANELS = 4
FIT_ADVICE = (
    "Joinpoint regression needs a series of at least three years, with all values above zero."
)
EAPC_METHOD = (
    "The estimated annual percentage change (EAPC) is 100 (exp(b) - 1), where b is the "
    "least-squares slope of the log value on year."
)
JOINPOINT_METHOD = (
    "Joinpoint regression fitted connected log-linear segments with up to five joinpoints, placed "
    "by grid search with at least two observations between them and at either end, and chose their "
    "number by the weighted Bayesian information criterion (Kim et al., J Appl Stat "
    "2023;50:1992-2013). {weights} The average annual percentage change (AAPC) is the mean of the "
    "segments' slopes, weighted by their lengths."
)
INVERSE_VARIANCE = (
    "years were weighted by their inverse variance, with standard errors taken as the width of the "
    f"95% uncertainty interval over {STANDARD_ERRORS_PER_INTERVAL}"
)
CONFIDENCE_METHOD = (
    "Confidence intervals are parametric. They assume independent years, so for smoothed estimates "
    "they are too narrow."
)


def build_part(data: ReportData) -> ReportPart:
    trends, chart = data.analysis.trends, build_chart(data)
    blocks: list[Block] = [Note(FIT_ADVICE)]
    methods = [EAPC_METHOD, CONFIDENCE_METHOD]
    if trends and chart:
        blocks = _build_blocks(data, trends, chart)
        methods.insert(1, JOINPOINT_METHOD.format(weights=_describe_weights(trends)))
    return ReportPart(
        [Section(TITLE, blocks)],
        methods=[LabeledParagraph("Trends", " ".join(methods))],
        tables={"trends.csv": trends.segments} if trends else {},
        sheets={"Joinpoints": trends.segments} if trends else {},
    )


def build_chart(data: ReportData) -> Chart | None:
    """Chart the headlines' fits, followed by those of the compared locations."""
    if not (trends := data.analysis.trends):
        return None
    estimates = data.estimates
    variants = estimates.find_variants(estimates.headlines[0][-1], "location")
    candidates = [
        *(row[-1] for row in estimates.headlines),
        *(variants[label] for label in select_compared_locations(data) if label in variants),
    ]
    if not any(trends.fits.get(series.key) for series in candidates):
        candidates = [row[-1] for row in estimates.rows]
    series = list({s.key: s for s in candidates if trends.fits.get(s.key)}.values())[:MAX_PANELS]
    if not series:
        return None
    caption = (
        "Estimates (points) and joinpoint fits (lines), with each segment's annual percentage "
        "change. An asterisk marks one whose 95% confidence interval excludes zero."
    )
    draw = partial(_draw, trends, series)
    return axes.create_journal_chart("joinpoints", caption, draw, len(series), 2, row=2.9)


def _build_blocks(data: ReportData, trends: JoinpointTrends, chart: Chart) -> list[Block]:
    blocks: list[Block] = [
        "Joinpoint regression finds the years in which a trend turned. Between two turns, the "
        "annual percentage change (APC) is steady. The average annual percentage change (AAPC) "
        "sums up the whole period.",
        chart,
        _build_table(data, trends),
    ]
    if unfitted_count := sum(fit is None for fit in trends.fits.values()):
        blocks.append(f"{FIT_ADVICE} That leaves out {unfitted_count:,} series.")
    if len(trends.fits) < len(data.estimates.rows):
        blocks.append(
            f"Only {len(trends.fits):,} of the tables' {len(data.estimates.rows):,} rows were "
            "fitted. Choose others with --where, or fit them all with trends() in Python."
        )
    return blocks


def _describe_weights(trends: JoinpointTrends) -> str:
    is_weighted = [np.ptp(fit.weights) > 0 for fit in trends.fits.values() if fit]
    if not any(is_weighted):
        return "Years had equal weights."
    if all(is_weighted):
        return f"In each series, {INVERSE_VARIANCE}."
    return (
        f"In {sum(is_weighted):,} of the {len(is_weighted):,} series, {INVERSE_VARIANCE}. In the "
        "others, years had equal weights."
    )


def _draw(trends: JoinpointTrends, series: list[SeriesSummary], figure: Figure) -> None:
    panels = axes.create_panels(figure, list(map(get_panel_title, series)), 2)
    for panel, summary in zip(panels, series, strict=True):
        fit, factor = trends.fits[summary.key], get_display_factor(summary.key)
        assert fit
        panel.plot(fit.years, factor * np.exp(fit.log_values), "o", color=GREY, ms=2.5)
        for colour, (start, end, apc) in zip(
            PALETTE, trends.get_segments(summary.key), strict=False
        ):
            years = np.arange(start, end + 1)
            fitted = factor * np.exp(np.interp(years, fit.knot_years, fit.knot_log_values))
            mark = "*" if apc.lower * apc.upper > 0 else ""
            label = f"{format_year_range([start, end])}: {apc.value:+z.2f}%{mark}"
            panel.plot(years, fitted, color=colour, label=label)
        axes.format_time_axes(panel, get_axis_label(summary))
        panel.legend(loc="upper center", bbox_to_anchor=(0.45, -0.28), ncols=2, fontsize=7.5)


def _build_table(data: ReportData, trends: JoinpointTrends) -> Table:
    format_change = partial(format_interval, pattern="z.2f")
    records: dict[tuple[str, ...], dict[tuple[str, str], str]] = defaultdict(dict)
    for row in trends.segments.dropna(subset="apc").itertuples():
        cells = records[get_series_key(row)]
        cells["", "Series"] = data.names[SeriesKey(*get_series_key(row))]
        cells["AAPC, %", "Whole period"] = format_change(row.aapc, row.aapc_lower, row.aapc_upper)
        period = format_year_range([row.start, row.end])
        change = format_change(row.apc, row.apc_lower, row.apc_upper)
        cells["APC, %", f"Segment {len(cells) - 1}"] = f"{period}: {change}"
    frame = pd.DataFrame(list(records.values())).fillna("")
    return Table(
        frame.set_axis(pd.MultiIndex.from_tuples(frame.columns), axis=1),
        "Average and segment trends, in percent a year, with 95% confidence intervals. Unrounded "
        "in trends.csv.",
    )
