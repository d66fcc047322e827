"""How far to trust the projection: its backtest, and the effect of the COVID-19 years."""

import pandas as pd

from ...analysis.estimates import SeriesSummary
from ...analysis.reliability import BacktestSummary
from ...data.panel import SeriesKey
from ...data.table import COVID_YEARS, KEYS
from ...formatting import format_quantity, format_year_range
from ...study.summary import MIN_COVERAGE
from ..page import Block, Table
from .report_data import ReportData
from .text_formatting import format_amount, format_value

MAX_EXPANDED_ROWS = 8
LIMITS = (
    "The projection rests on past trends and on the assumptions under Methods. It cannot foresee a "
    "new treatment, policy or epidemic."
)


def describe_reliability(data: ReportData) -> list[str]:
    """Return the summary's sentences on the lead series, or none if it has no projection."""
    lead, backtest = data.estimates.lead, data.analysis.backtest
    if not lead.projections:
        return []
    sentences = ["The history is too short to test the method on it."]
    if backtest:
        sentences = _describe_backtest(backtest, lead, data.interval_type)
    if sensitivity := data.analysis.covid_sensitivity:
        for row in sensitivity.tabulated.merge(pd.DataFrame([lead.key])).itertuples():
            amount = format_amount(lead, row.without_covid)
            verb = "stays at" if amount == format_amount(lead, row.value) else "becomes"
            sentences.append(
                f"Leaving out the COVID-19 years ({format_year_range(COVID_YEARS)}), the figure "
                f"for {row.year} {verb} {amount}."
            )
    return [*sentences, LIMITS]


def describe_checks(data: ReportData) -> str:
    """Return the methods' paragraph on the backtest and the sensitivity analysis."""
    sentences = []
    if backtest := data.analysis.backtest:
        sentences.append(
            f"In a backtest on {backtest.series_count:,} series, the method saw the years up to "
            f"{backtest.origin}, and its 95% trend intervals, which take the last estimate as "
            f"right, held {backtest.coverage:.0%} of the estimates for "
            f"{format_year_range([backtest.origin + 1, backtest.end])}."
        )
        if any(provenance.is_gbd for provenance in data.provenances):
            sentences.append(
                "GBD smooths across years, which flatters any method tested within one release."
            )
    if data.analysis.covid_sensitivity:
        years = format_year_range(COVID_YEARS)
        sentences.append(f"As a sensitivity analysis we projected again without {years}.")
    return " ".join([*sentences, "No interval covers events unlike those of the past."])


def build_covid_blocks(data: ReportData) -> list[Block]:
    if not (sensitivity := data.analysis.covid_sensitivity):
        return []
    rows, by_key = sensitivity.tabulated, {series.key: series for series in data.estimates.series}
    series = [by_key[SeriesKey(*key)] for key in rows[KEYS].to_numpy()]
    year, years = data.estimates.years[-1], format_year_range(COVID_YEARS)
    columns = {
        "Series": [data.names[summary.key] for summary in series],
        f"{year}, as projected": list(map(format_value, series, rows["value"], strict=True)),
        f"Without {years}": list(map(format_value, series, rows["without_covid"], strict=True)),
        "Difference": rows["difference"],
    }
    sizes = rows["difference"].abs().fillna(0)
    return [
        f"The COVID-19 pandemic disturbed many causes of death and disease, so we made the "
        f"projection again without {years}. Of the {format_quantity(len(rows), 'series')} in the "
        f"tables, the typical one moves by {sizes.median():.1%} in {year}, up or down, and none by "
        f"more than {sizes.max():.1%}.",
        Table(
            pd.DataFrame(columns),
            f"The projection for {year} with and without the COVID-19 years. without_covid.csv "
            "has every series.",
            {"Difference": "{:+z.1%}"},
            collapsed=len(rows) > MAX_EXPANDED_ROWS,
        ),
    ]


def _describe_backtest(
    backtest: BacktestSummary, lead: SeriesSummary, interval_type: str | None
) -> list[str]:
    sentences = [f"As a test, we gave the same method only the years up to {backtest.origin}."]
    if backtest.lead_values:
        projected, actual = backtest.lead_values
        sentences.append(
            f"For {backtest.end} it projected {format_value(lead, projected)}, against an estimate "
            f"of {format_amount(lead, actual)}."
        )
    scope = f" in the {backtest.series_count:,} series tested" if backtest.series_count > 1 else ""
    sentences.append(
        f"Its 95% intervals for the trend held {backtest.coverage:.0%} of the later "
        f"estimates{scope}."
    )
    if backtest.coverage < MIN_COVERAGE:
        includes_covid = backtest.origin < COVID_YEARS[0] <= backtest.end
        caveat = ", although those years include COVID-19" if includes_covid else ""
        sentences.append(f"So they may be too narrow{caveat}.")
    if interval_type != "trend":
        sentences.append(
            "The intervals printed here are wider, and one release cannot test what they add."
        )
    horizon, test_horizon = (
        lead.projections[-1].year - lead.last.year,
        backtest.end - backtest.origin,
    )
    if horizon > test_horizon:
        sentences.append(
            f"The test looks {format_quantity(test_horizon, 'year')} ahead and the projection "
            f"{horizon}, so its later years are untested."
        )
    return sentences
