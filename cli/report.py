"""`burdencast report`: a projection with its tables and figures, with no study and no server."""

import warnings
from pathlib import Path
from typing import Any

import click

from . import options
lazy from ..configs.scenarios import load_scenarios
lazy from ..lib.analysis.burden import ReportOptions, analyze_request
lazy from ..lib.forecasting.request import load_request
lazy from ..lib.readers import get_display_name
lazy from ..lib.readers.sdi_files import read_sdi
lazy from ..lib.report.burden.document import build_checks_part, render_burden_report
lazy from ..lib.report.burden.report_data import ReportData
lazy from ..lib.runtime.output_directory import replace_outputs, resolve_output_directory

DEFAULT_LAST_YEAR = 2050


@click.command("report")
@options.inputs
@click.option(
    "--to",
    default=DEFAULT_LAST_YEAR,
    show_default=True,
    metavar="YEAR",
    help="Project up to this year.",
)
@click.option(
    "--year",
    "years",
    type=int,
    multiple=True,
    metavar="YEAR",
    help="Also report this projected year, in the summary and the tables. Repeatable.",
)
@click.option(
    "--focus",
    metavar="LOCATION",
    help="Make the summary and figures about this location, with its rank and its neighbours.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for the report, its tables and its figures.",
)
@options.interval_type
@options.scenarios
@options.sdi
@options.where
@options.add
@options.population
@options.until
@options.exclude_years
@options.release
@options.columns
@options.encoding
def report(
    inputs: tuple[str, ...],
    years: tuple[int, ...],
    focus: str | None,
    scenarios: Path | None,
    sdi: Path | None,
    out: Path,
    **request_options: Any,
) -> None:
    """Write a burden report: a summary, a paper's tables and figures, and their methods.

    INPUT is a CSV, Excel or zip file, a directory of them, or a download URL.
    """
    out = resolve_output_directory(out, "report")
    with warnings.catch_warnings(record=True) as caught:
        definitions = load_scenarios(scenarios) if scenarios else {}
        sdi_table = read_sdi(sdi, request_options["encoding"]) if sdi else None
        request = load_request(inputs, **request_options)
        report_options = ReportOptions(years, focus, scenarios=definitions, sdi=sdi_table).validate(
            request
        )
        value_count = len(request.selected_table)
        click.echo(f"Projecting {value_count:,} values, and drawing the report.", err=True)
        analysis = analyze_request(request, report_options)
        data = ReportData(analysis, [get_display_name(name) for name in inputs])
        files = render_burden_report(data, [build_checks_part(data)])
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        click.echo(f"Warning: {message}", err=True)
    replace_outputs(out, files, "report")
    click.echo(f"Wrote {out / 'report.html'}, with its tables and figures beside it.")
