"""The section on premature mortality: the probability of dying between ages 30 and 70."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from ...analysis.policy import SDG_TARGET, PrematureMortality
from ...formatting import format_number
from ...policy.premature_mortality import KEYS_WITHOUT_AGE, SDG_TOTAL
from .. import axes
from ..page import Block, LabeledParagraph, Note, Section
from ..style import BLUE, VERMILION
from .fan_chart import draw_error_bars, draw_history
from .report_data import ReportData, ReportPart
from .targets import build_target_table, find_lead_index, format_probability, list_row_names
from .text_formatting import lowercase_label

METHOD = (
    "The probability of dying between ages 30 and 70 combines those of the eight five-year age "
    "groups, each 5m / (1 + 2.5m) for a death rate m, as WHO does for SDG indicator 3.4.1. Its "
    "intervals take the errors of the ages and causes as fully correlated, which makes them wide."
)


def build_part(data: ReportData) -> ReportPart:
    if (result := data.analysis.policy.premature_mortality) is None:
        return ReportPart()
    series = _order_series(data, result.forecast)
    lead = series.iloc[[find_lead_index(data, series)]]
    history, forecast = (
        lead.merge(t).sort_values("year") for t in (result.history, result.forecast)
    )
    last, final, (name,) = history.iloc[-1], forecast.iloc[-1], list_row_names(lead)
    value, lower, upper = map(format_number, final[["value", "lower_95", "upper_95"]])
    finding = (
        f"The probability of dying from {lowercase_label(last['cause'])} between ages 30 and 70"
        f"{name and f' ({name})'} was {format_number(last['value'])}% in {last['year']}, and is "
        f"projected at {value}% in {final['year']} (95% interval {lower}% to {upper}%)."
    )
    target_tables: list[Block] = []
    target_value = None
    all_years = _combine_years(series, result)
    tables = {"premature_mortality.csv": all_years}
    sheets = {"Premature mortality": _keep_reported_years(data, all_years)}
    if result.target is not None:
        rows = series.merge(result.target)
        tables["premature_mortality_target.csv"] = sheets["SDG 3.4"] = rows
        for row in lead.merge(rows).itertuples():
            target_value = row.target_value
            finding += (
                f" SDG 3.4 asks for a third less in {SDG_TARGET.target_year} than in "
                f"{SDG_TARGET.baseline_year}. The probability of such a fall is "
                f"{format_probability(row.probability)}."
            )
        quantity = "Premature mortality, %"
        target_tables.append(build_target_table(rows, list_row_names(rows), SDG_TARGET, quantity))
    draw = partial(_draw, history, forecast, [name, last["cause"]], target_value)
    caption = "The probability of dying between ages 30 and 70, with its 95% intervals."
    chart = axes.create_journal_chart("premature_mortality", caption, draw, 1, 1, 2.3)
    scope = " The SDG indicator itself covers four causes together." * bool(result.notes)
    return ReportPart(
        [
            Section(
                "Premature mortality", [finding, *map(Note, result.notes), chart, *target_tables]
            )
        ],
        summary=[LabeledParagraph("Premature mortality", finding + scope)],
        methods=[LabeledParagraph("Premature mortality", METHOD)],
        tables=tables,
        sheets=sheets,
    )


def _order_series(data: ReportData, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the keys of `rows` in the report's order, with the indicator's own total first."""
    labels = ["cause", "location", "sex"]
    order = data.catalog[labels].drop_duplicates()
    order = pd.concat([order.assign(cause=SDG_TOTAL), order]).drop_duplicates()
    return order.merge(rows[KEYS_WITHOUT_AGE].drop_duplicates())[KEYS_WITHOUT_AGE]


def _combine_years(series: pd.DataFrame, result: PrematureMortality) -> pd.DataFrame:
    forecast = result.forecast.rename(columns={"lower_95": "lower", "upper_95": "upper"})
    parts = [result.history.assign(projected=False), forecast.assign(projected=True)]
    return series.merge(pd.concat(parts)[list(parts[0])])


def _keep_reported_years(data: ReportData, rows: pd.DataFrame) -> pd.DataFrame:
    observed = rows.loc[~rows["projected"], "year"]
    years = [observed.min(), SDG_TARGET.baseline_year, observed.max(), SDG_TARGET.target_year]
    return rows[rows["year"].isin([*years, *data.estimates.years])]


def _draw(
    history: pd.DataFrame,
    forecast: pd.DataFrame,
    title: list[str],
    target_value: float | None,
    figure: Figure,
) -> None:
    (panel,) = axes.create_panels(figure, [title], 1)
    draw_history(panel, history)
    panel.plot("year", "value", data=forecast, color=BLUE, label="Projection")
    is_marked = forecast["year"].isin([SDG_TARGET.target_year, forecast["year"].max()])
    columns = ["year", "value", "lower_95", "upper_95"]
    draw_error_bars(panel, *forecast.loc[is_marked, columns].to_numpy().T)
    if target_value is not None:
        label = f"A third below {SDG_TARGET.baseline_year}"
        panel.plot(SDG_TARGET.target_year, target_value, "D", color=VERMILION, ms=4, label=label)
    axes.format_time_axes(panel, "probability, %", from_zero=True)
    axes.add_legend(figure, [panel])
