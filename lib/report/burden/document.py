"""Assemble the burden report's parts into its files."""

from collections.abc import Callable, Sequence

import pandas as pd

from ...data.table import COLUMNS, KEYS
from ...formatting import format_list, format_year_range
from ...runtime.output_directory import Files
from ..explorer import document as explorer
from ..page import Page, Section, render_page
from ..series import UNSPECIFIED
from ..word import render_word_document
from ..workbook import render_workbook
from . import (
    decomposition,
    focus,
    joinpoints,
    maps,
    methods,
    premature_mortality,
    projection,
    scenarios,
    sdi,
    subgroups,
    summary,
    table_one,
    targets,
)
from .report_data import ReportData, ReportPart
from .summary_json import render_summary_json
from .text_formatting import describe_all_locations, describe_location

# In the order of their sections
PART_BUILDERS: list[Callable[[ReportData], ReportPart]] = [
    focus.build_part,
    table_one.build_part,
    projection.build_part,
    targets.build_part,
    premature_mortality.build_part,
    scenarios.build_part,
    maps.build_part,
    subgroups.build_part,
    sdi.build_part,
    joinpoints.build_part,
    decomposition.build_part,
    explorer.build_part,
]


def render_burden_report(data: ReportData, extra_parts: Sequence[ReportPart] = ()) -> Files:
    """Return every file of the report by relative path. `extra_parts` follow the usual ones."""
    parts = [*(build_part(data) for build_part in PART_BUILDERS), *extra_parts]
    own_summary, remarks = summary.build_blocks(data), [b for part in parts for b in part.summary]
    if data.focus:  # the remarks follow the brief, which has no room for them
        opening = [Section("Summary", own_summary, in_brief=True)]
        opening += [section for part in parts for section in part.sections if section.in_brief]
        opening += [Section("Further findings", remarks)] if remarks else []
    else:
        opening = [Section("Summary", [*own_summary, *remarks, *summary.describe_scope(data)])]
    methods_section = methods.build_section(data, [b for part in parts for b in part.methods])
    sections = [
        *opening,
        *(section for part in parts for section in part.sections if not section.in_brief),
        methods_section,
        *(section for part in parts for section in part.appendices),
    ]
    page = Page(_format_title(data), _format_subtitle(data), sections, data.warning, data.credit)

    tables = {"history.csv": _build_history_table(data)}
    tables |= {name: rows for part in parts for name, rows in part.tables.items()}
    sheets = {name: _label_rows(data, rows) for part in parts for name, rows in part.sheets.items()}
    notes = [*table_one.list_footnotes(data), f"Data: {data.data_name}. {data.credit}".strip()]
    return {
        **{name: _label_rows(data, rows) for name, rows in tables.items()},
        **{name: content for part in parts for name, content in part.files.items()},
        "table1.xlsx": render_workbook(table_one.build_tables(data), notes, sheets, data.warning),
        "report.docx": render_word_document(page, methods_section.blocks),
        "summary.json": render_summary_json(data, page, [*own_summary, *remarks]),
        **render_page(page),
    }


def build_checks_part(data: ReportData) -> ReportPart:
    """Return the tables that `burdencast report` writes, and that a study has in its own form."""
    skipped = pd.DataFrame(data.get_forecast_attribute("skipped"), columns=[*KEYS, "reason"])
    backtest = data.analysis.backtest
    return ReportPart(
        tables={"skipped.csv": skipped} | ({"backtest.csv": backtest.rows} if backtest else {})
    )


def _format_title(data: ReportData) -> str:
    causes, estimates = set(data.catalog["cause"]) - {UNSPECIFIED}, data.estimates
    location = f" in {describe_location(data.focus, estimates.locations)}" if data.focus else ""
    subject = (
        f"{causes.pop()}{location}: burden" if len(causes) == 1 else f"Disease burden{location}"
    )
    if estimates.forecast is None:
        return f"{subject} and trends"
    return f"{subject}, trends and projection to {estimates.years[-1]}"


def _format_subtitle(data: ReportData) -> str:
    locations = describe_all_locations(data.input_locations)
    measures = format_list(dict.fromkeys(s.key.measure for s in data.estimates.series), 6)
    subject = " for ".join(part for part in (measures, locations) if part not in ("", UNSPECIFIED))
    years = format_year_range(data.estimates.table["year"].unique())
    return f"{subject or 'Data'}, {years}, from {data.data_name}"


def _build_history_table(data: ReportData) -> pd.DataFrame:
    """Return the estimates, with `added` for the totals and rates that the input lacks."""
    rows, added_keys = data.estimates.table[COLUMNS], data.analysis.added_keys
    is_added = False
    if added_keys is not None:
        is_added = pd.MultiIndex.from_frame(rows[KEYS]).isin(pd.MultiIndex.from_frame(added_keys))
    return rows.assign(added=is_added, credit=data.credit)


def _label_rows(data: ReportData, rows: pd.DataFrame) -> pd.DataFrame:
    """Add a `source` column if the data is simulated and `rows` has none."""
    if not data.simulated or "source" in rows:
        return rows
    return rows.assign(source=format_list(data.sources, len(data.sources)))
