"""The report's sections on a new release: forecast changes, revisions and the gate's decision."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...data.panel import SeriesKey
from ...data.table import KEYS
from ...releases.decision import Decision
from ...releases.release_store import Release
from ...releases.revisions import FORECAST_CHANGE_COLUMNS, REVISION_COLUMNS, ReleaseComparison
from ..page import Block, Chart, Fact, Facts, Note, Section, Table
from ..style import BLUE

MAX_TABLE_ROWS = 10
SIGNED_PERCENT = "{:+.1%}"
# By kind of error: the subject of its sentence, and the interval that it is compared with.
ERROR_PHRASES = {
    "level": ("As published, the previous forecast", "95% intervals"),
    "growth": ("Moved onto its revised starting values, it", "95% trend intervals"),
}
ERROR_HEADERS = {
    "level_error": "error in level",
    "growth_error": "error in growth",
    "level_coverage": "95% coverage in level",
    "growth_coverage": "95% coverage in growth",
}
CHANGE_HEADERS = {
    "change": "change",
    "change_from_revision": "from the revised past",
    "change_from_trend": "from the new trend",
}


def build_release_sections(
    release: Release, previous: Release | None, comparison: ReleaseComparison | None
) -> list[Section]:
    """Return the sections that a retraining adds to its study's report."""
    sections = []
    revision_blocks: list[Block] = [Note(note) for note in release.notes]
    if previous and comparison:
        sections += _build_forecast_change_sections(previous, comparison)
        revision_blocks += [
            f"{_summarize_revisions(previous, comparison)} Each release estimates the past anew; "
            "every value is in revisions.csv.",
            *_build_revision_blocks(comparison),
            *_build_series_table(comparison.added_series, "Series that are new in this release"),
            *_build_series_table(
                comparison.removed_series, "Series that this release no longer has"
            ),
            *_build_forecast_error_blocks(comparison),
        ]
    else:
        revision_blocks.append(
            "No earlier release has been studied here, so there is nothing to compare."
        )
    sections.append(Section("Revisions since the previous release", revision_blocks))
    if release.decision:
        sections.append(_build_gate_section(release, release.decision))
    return sections


def summarize_comparison(previous: Release, comparison: ReleaseComparison) -> list[str]:
    """Return sentences on the revisions, the previous forecast's errors and the new forecast."""
    metrics, sentences = comparison.metrics, [_summarize_revisions(previous, comparison)]
    for kind, (subject, interval) in ERROR_PHRASES.items():
        error, coverage = (metrics.get(f"previous_{kind}_{n}") for n in ("error", "coverage"))
        if error is not None:
            suffix = "" if coverage is None else f", and its {interval} held {coverage:.0%} of them"
            sentences.append(f"{subject} missed the new values by a median {error:.1%}{suffix}.")
    return sentences + _summarize_forecast_changes(comparison)


def get_comparison_tables(comparison: ReleaseComparison | None) -> dict[str, pd.DataFrame]:
    """Return the output tables by file name. Those of a first release have no rows."""
    if comparison is None:
        return {
            "revisions.csv": pd.DataFrame(columns=REVISION_COLUMNS),
            "forecast_changes.csv": pd.DataFrame(columns=FORECAST_CHANGE_COLUMNS),
        }
    return {
        "revisions.csv": comparison.revisions,
        "forecast_changes.csv": comparison.forecast_changes,
        "previous_forecast.csv": comparison.forecast_errors,
    }


def build_checks_table(decision: Decision) -> pd.DataFrame:
    checks = pd.DataFrame(decision.checks).rename(columns={"name": "check"})
    return checks.assign(passed=checks["passed"].map({True: "yes", False: "no"}))


def _build_gate_section(release: Release, decision: Decision) -> Section:
    """The report is not rewritten on acceptance, so its text must stay true afterwards."""
    summary: Block = "This forecaster passed every check, so it becomes the champion."
    if not decision.promoted:
        summary = Note(
            f"When this report was written, the release was {decision.outcome}. {decision.reason} "
            f"{release.remedy} The version's page in MLflow shows any later decision."
        )
    checks = Table(build_checks_table(decision), "The gate's checks")
    return Section("Promotion to champion", [summary, checks])


def _summarize_revisions(previous: Release, comparison: ReleaseComparison) -> str:
    revision = comparison.metrics.get("median_absolute_revision")
    size = (
        "no value is shared"
        if revision is None
        else f"the median value moved by {revision:.1%}, up or down"
    )
    return (
        f"Since {previous.vintage}, {size}; {len(comparison.added_series):,} series added "
        f"and {len(comparison.removed_series):,} removed."
    )


def _summarize_forecast_changes(comparison: ReleaseComparison) -> list[str]:
    changes = comparison.final_forecast_changes
    if changes.empty:
        return []
    largest = changes.iloc[0]
    decomposition = (
        f": {100 * largest['change_from_revision']:+.1f} points from the revised past and "
        f"{100 * largest['change_from_trend']:+.1f} from the new trend"
        if pd.notna(largest["change_from_trend"])
        else ""
    )
    return [
        f"The median forecast for {largest['year']} moved by "
        f"{comparison.metrics['median_absolute_forecast_change']:.1%}, up or down. The largest "
        f"move is {largest['change']:+.1%} ({SeriesKey(*largest[KEYS])}){decomposition}."
    ]


def _build_forecast_change_sections(
    previous: Release, comparison: ReleaseComparison
) -> list[Section]:
    changes = comparison.final_forecast_changes
    if changes.empty:
        return []
    caption = f"The forecasts for {changes['year'].max()} from {previous.vintage} and this release"
    rows = _drop_constant_labels(changes).rename(columns=CHANGE_HEADERS)
    formats = dict.fromkeys(CHANGE_HEADERS.values(), SIGNED_PERCENT)
    blocks: list[Block] = [
        *_summarize_forecast_changes(comparison),
        "The part from the revised past is the revision of the year that the previous forecast "
        "started from. The part from the new trend is the rest: the years that have become known, "
        "the revised growth before them, and the retrained model. Both are percentages of the "
        "previous forecast, and they add up to the change. Every series and year that both "
        "forecasts cover is in forecast_changes.csv.",
        Table(rows.head(MAX_TABLE_ROWS), f"{caption}: the largest moves", formats),
    ]
    if len(rows) > MAX_TABLE_ROWS:
        blocks.append(Table(rows, f"{caption}: all {len(rows):,} series", formats, collapsed=True))
    return [Section("What this release did to the forecast", blocks)]


def _build_revision_blocks(comparison: ReleaseComparison) -> list[Block]:
    revisions, statistics = comparison.last_year_revisions, comparison.last_year_statistics
    if revisions.empty:
        return []
    year = revisions["year"].iloc[0]
    facts = [
        Fact(
            f"Median revision of {year}",
            f"{statistics['median_size']:.1%}",
            f"up or down, over {len(revisions):,} series",
        ),
        Fact("Revised upwards", f"{statistics['upward_fraction']:.0%}", "of those series"),
        Fact("Revised by over 10%", f"{statistics['large_fraction']:.0%}", "of those series"),
    ]
    caption = "Revision of each year's value: the median series, and the middle 50% and 90%."
    draw = partial(_draw_revisions, comparison.revision_quantiles)
    largest = _drop_constant_labels(revisions.head(MAX_TABLE_ROWS))
    return [
        Facts(facts),
        Chart("revisions", caption, draw, height=3.0),
        Table(largest, f"The largest revisions of {year}", {"change": SIGNED_PERCENT}),
    ]


def _draw_revisions(quantiles: pd.DataFrame, figure: Figure) -> None:
    """Draw a fan chart of `quantiles`, which is [year, quantile]."""
    axes, years = figure.subplots(), quantiles.index
    axes.axhline(0, color="0.4", linewidth=0.8)
    for lower, upper in ((0.05, 0.95), (0.25, 0.75)):
        axes.fill_between(years, quantiles[lower], quantiles[upper], color=BLUE, alpha=0.18, lw=0)
    axes.plot(years, quantiles[0.5], color=BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="Year", ylabel="Change from the previous release")


def _build_series_table(series: pd.DataFrame, caption: str) -> list[Block]:
    return [Table(series, f"{caption} ({len(series):,})", collapsed=True)] if len(series) else []


def _build_forecast_error_blocks(comparison: ReleaseComparison) -> list[Block]:
    if comparison.forecast_errors.empty:
        return ["No earlier forecast covers a year that this release has estimated."]
    return [
        "The previous forecast can now be checked. In level it is taken as published, so its "
        "error includes the revision. In growth it is first moved onto the revised value of the "
        "year it started from, which leaves the error in the change that it forecast. Level is "
        "held to the published interval, and growth to the trend interval.",
        Table(
            comparison.forecast_errors_by_year.rename(columns=ERROR_HEADERS),
            "The previous forecast against this release: median absolute error over the series",
            dict.fromkeys(ERROR_HEADERS.values(), "{:.1%}"),
        ),
    ]


def _drop_constant_labels(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop `year`, and each key column but measure and location that has one distinct value."""
    optional_keys = [key for key in KEYS if key not in ("measure", "location")]
    return rows.drop(columns=["year", *(key for key in optional_keys if rows[key].nunique() == 1)])
