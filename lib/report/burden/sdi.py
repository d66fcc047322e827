"""The section on burden by Socio-demographic Index (SDI): its quintiles, and inequality."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...analysis.inequality import NO_RATES
from ...analysis.ordering import BOTH
from ...analysis.sdi import GROUP_KEYS, QUINTILES
from ...analysis.sdi_burden import SdiBurden
from ...data.ages import LIFETIME, is_age_standardized, parse_age_group
from ...data.implied_population import POPULATION
from ...data.panel import SeriesKey
from ...formatting import (
    format_count,
    format_interval,
    format_list,
    format_number,
    format_year_range,
)
from .. import axes
from ..page import Block, Chart, LabeledParagraph, Note, Section, Table
from ..series import format_subgroup, format_topic, get_unit, join_labels
from ..style import BLACK, BLUE, GREEN, ORANGE, PURPLE, SKY, VERMILION
from .report_data import ReportData, ReportPart

TITLE = "Burden by socio-demographic index"
QUINTILE_COLOURS = dict(zip(QUINTILES, [VERMILION, ORANGE, GREEN, SKY, PURPLE], strict=True))
MAX_CHARTED_SERIES, MAX_TABULATED_SERIES = 3, 12
INTRODUCTION = (
    "The Socio-demographic Index (SDI) combines income, schooling and fertility. The slope index "
    "is the difference in the rate between the people at the highest and at the lowest SDI. The "
    "concentration index is that gradient relative to the mean rate, from \N{MINUS SIGN}1 to 1. "
    "Both are negative where the burden is heavier at low SDI."
)
METHOD = (
    "Locations were assigned to quintiles by their SDI in {year}, with cutoffs at {cutoffs}. A "
    "quintile's count is the sum of its locations', and its rate their mean weighted by "
    "population, so it may differ from GBD's SDI regions, which also assign provinces. For "
    "inequality, locations were ranked by each year's SDI at the midpoint of their cumulative "
    "share of the population. The slope index is the slope of the population-weighted "
    "least-squares line of the rate on that rank, with robust (HC1) 95% bounds, and the "
    "concentration index is twice their weighted covariance over the mean rate. The bounds "
    "reflect the scatter of locations around the line, not the uncertainty of their estimates. "
    "Populations are the data's own where it implies them, and otherwise the UN's."
)

type SeriesNames = dict[SeriesKey, str]  # the keys have no location


def build_part(data: ReportData) -> ReportPart:
    if (burden := data.analysis.sdi_burden) is None:
        return ReportPart()
    years = data.estimates.table["year"].max(), *data.estimates.years
    counts, rates = (_select_series(data, burden, metric) for metric in ("Number", "Rate"))
    compared = {
        key: name for key, name in rates.items() if len(_filter_rows(burden.inequality, key))
    }
    blocks: list[Block] = [INTRODUCTION, *map(Note, burden.notes)]
    if rates or counts:
        blocks += [_build_quintile_chart(burden, rates or counts)]
        blocks += [_build_quintile_table(burden, counts | rates, years)]
    tables, summary = {"sdi_quintiles.csv": burden.quintiles}, list[Block]()
    if compared:
        blocks += [_build_inequality_chart(burden, compared)]
        blocks += [_build_inequality_table(burden, compared)]
        tables["inequality.csv"] = burden.inequality
        summary.append(_describe_inequality(burden, *next(iter(compared.items()))))
    else:
        blocks.append(Note(NO_RATES))
    cutoffs = format_list(f"{cutoff:.3f}" for cutoff in burden.ranking.cutoffs)
    return ReportPart(
        [Section(TITLE, blocks)],
        summary,
        [LabeledParagraph("SDI and inequality", METHOD.format(year=years[0], cutoffs=cutoffs))],
        tables=tables,
    )


def _select_series(data: ReportData, burden: SdiBurden, metric: str) -> SeriesNames:
    """Return each topic's most inclusive series of `metric`, age-standardized if there is one."""
    rows = burden.quintiles
    rows = rows[(rows["metric"] == metric) & (rows["measure"] != POPULATION)]
    keys = [
        SeriesKey(location="", **row)
        for row in rows[GROUP_KEYS].drop_duplicates().to_dict("records")
    ]

    def get_priority(key: SeriesKey) -> tuple[float, bool, bool]:
        ages = parse_age_group(key.age).interval or LIFETIME
        return ages.width, key.sex == BOTH, is_age_standardized(key.age)

    with_cause, names = len({key.cause for key in keys}) > 1, {}
    for topic in dict.fromkeys(series.topic for series in data.estimates.series):
        if candidates := [key for key in keys if (key.measure, key.cause, key.risk) == topic]:
            key = max(candidates, key=get_priority)
            names[key] = join_labels(
                format_topic(key, with_cause), format_subgroup(key.sex, key.age)
            )
    return dict(list(names.items())[:MAX_TABULATED_SERIES])


def _filter_rows(rows: pd.DataFrame, key: SeriesKey) -> pd.DataFrame:
    return rows[np.all([rows[name] == getattr(key, name) for name in GROUP_KEYS], axis=0)]


def _describe_inequality(burden: SdiBurden, key: SeriesKey, name: str) -> LabeledParagraph:
    rows = _filter_rows(burden.inequality, key)
    first, last = rows.iloc[0], rows.iloc[-1]
    if last["slope_index_lower"] <= 0 <= last["slope_index_upper"]:
        finding = "showed no clear gradient with SDI"
    else:
        finding = f"was higher at {'high' if last['slope_index'] > 0 else 'low'} SDI"
    value, lower, upper = (format_number(last[f"slope_index{x}"]) for x in ("", "_lower", "_upper"))
    earlier = f", against {format_number(first['slope_index'])} in {first['year']}"
    kind = "rate" if is_age_standardized(key.age) else "crude rate"
    caveat = "" if is_age_standardized(key.age) else " Crude rates also reflect the mix of ages."
    return LabeledParagraph(
        "Inequality",
        f"Across {last['location_count']} locations in {last['year']}, the {kind} ({name}) "
        f"{finding}: the slope index was {value} {get_unit(key)} (95% interval {lower} to "
        f"{upper}){earlier * (len(rows) > 1)}.{caveat}",
    )


def _build_quintile_table(burden: SdiBurden, names: SeriesNames, years: tuple[int, ...]) -> Table:
    records, first_year = [], burden.quintiles["year"].min()
    for key, name in names.items():
        format_value = format_count if key.metric == "Number" else format_number
        for quintile, rows in _filter_rows(burden.quintiles, key).groupby("location", sort=False):
            values = rows.set_index("year")["value"].reindex(dict.fromkeys([first_year, *years]))
            records.append(
                {"Series": f"{name} ({get_unit(key)})", "Quintile": quintile}
                | {"Locations": rows["location_count"].iloc[0]}
                | {str(year): format_value(value) for year, value in values.items()}
            )
    projected = (
        f" Years after {years[0]} are projected, without intervals." if len(years) > 1 else ""
    )
    caption = f"Burden by SDI quintile.{projected} Every series and year is in sdi_quintiles.csv."
    return Table(pd.DataFrame(records), caption)


def _build_inequality_table(burden: SdiBurden, names: SeriesNames) -> Table:
    def format_index(row: pd.Series, column: str) -> str:
        return format_interval(row[column], row[f"{column}_lower"], row[f"{column}_upper"], 3)

    records = [
        {
            "Rate": f"{name} ({get_unit(key)})",
            "Year": str(row["year"]),
            "Slope index": format_index(row, "slope_index"),
            "Concentration index": format_index(row, "concentration_index"),
        }
        for key, name in names.items()
        for _, row in _filter_rows(burden.inequality, key)
        .iloc[[0, -1]]
        .drop_duplicates()
        .iterrows()
    ]
    caption = "Inequality by SDI, with 95% intervals. Every rate and year is in inequality.csv."
    return Table(pd.DataFrame(records), caption)


def _build_quintile_chart(burden: SdiBurden, names: SeriesNames) -> Chart:
    names = dict(list(names.items())[:MAX_CHARTED_SERIES])
    caption = "Burden by SDI quintile."
    caption += " Dashed lines are projections." if burden.quintiles["is_projected"].any() else ""
    draw = partial(_draw_quintiles, burden, names)
    return axes.create_journal_chart("sdi_quintiles", caption, draw, len(names), MAX_CHARTED_SERIES)


def _draw_quintiles(burden: SdiBurden, names: SeriesNames, figure: Figure) -> None:
    panels = axes.create_panels(figure, [[name] for name in names.values()], MAX_CHARTED_SERIES)
    for panel, key in zip(panels, names, strict=True):
        for quintile, rows in _filter_rows(burden.quintiles, key).groupby("location", sort=False):
            history, colour = rows[~rows["is_projected"]], QUINTILE_COLOURS[quintile]
            future = rows.iloc[max(len(history) - 1, 0) :]
            panel.plot(history["year"], history["value"], color=colour, label=quintile)
            panel.plot(future["year"], future["value"], "--", color=colour)
        axes.format_time_axes(panel, get_unit(key), from_zero=True)
    axes.add_legend(figure, panels)


def _build_inequality_chart(burden: SdiBurden, names: SeriesNames) -> Chart:
    names = dict(list(names.items())[:MAX_CHARTED_SERIES])
    years = format_year_range(burden.inequality["year"])
    caption = (
        f"Inequality by SDI, in the first and the last year of {years}. In each pair of panels, "
        "the first shows each location's rate against its SDI rank, with an area in proportion to "
        "its population, and the lines whose slopes are the slope index. The second shows the "
        "concentration curves: above the diagonal, the burden is concentrated at low SDI."
    )
    draw = partial(_draw_inequality, burden, names)
    return axes.create_journal_chart("inequality", caption, draw, 2 * len(names), 2)


def _draw_inequality(burden: SdiBurden, names: SeriesNames, figure: Figure) -> None:
    titles = [[name, kind] for name in names.values() for kind in ("Slope", "Concentration")]
    panels = axes.create_panels(figure, titles, 2)
    for scatter, curve, key in zip(panels[::2], panels[1::2], names, strict=True):
        slopes = _filter_rows(burden.inequality, key).set_index("year")["slope_index"]
        ranked = _filter_rows(burden.ranked_rates, key)
        for year, colour in {slopes.index[0]: ORANGE, slopes.index[-1]: BLUE}.items():
            _draw_year(scatter, curve, ranked[ranked["year"] == year], slopes[year], colour)
        curve.plot([0, 1], [0, 1], color=BLACK, linewidth=0.7, zorder=1)
        curve.set(xlim=(0, 1), ylim=(0, 1), ylabel="Cumulative share\nof the burden")
        curve.set_xlabel("Cumulative share of people, by SDI")
        scatter.set(xlim=(-0.02, 1.02), xlabel="SDI rank, from lowest to highest")
        axes.format_value_axis(scatter, get_unit(key), from_zero=True)
    axes.add_legend(figure, panels)


def _draw_year(scatter: Axes, curve: Axes, rows: pd.DataFrame, slope: float, colour: str) -> None:
    weights, burdens = rows["weight"], rows["weight"] * rows["value"]
    scatter.scatter(rows["rank"], rows["value"], 3 + 800 * weights, colour, alpha=0.4, linewidth=0)
    line = burdens.sum() + slope * np.array([-0.5, 0.5])
    scatter.plot([0, 1], line, color=colour, label=str(rows["year"].iloc[0]))
    if burdens.sum() > 0:
        curve.plot([0, *weights.cumsum()], [0, *burdens.cumsum() / burdens.sum()], color=colour)
