"""`burdencast forecast`: the forecast alone, with no study and no server."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

import click
lazy import pandas as pd

from ..lib.errors import InputError
from . import options
from .table_output import STANDARD_OUTPUT, SUFFIXES, write_table
lazy from ..configs.scenarios import load_scenarios
lazy from ..configs.study import load_settings
lazy from ..lib.api import project_request
lazy from ..lib.forecasting.request import ForecastOptions, load_request
lazy from ..lib.policy.scenarios import build_scenario_table, validate_scenarios
lazy from ..tasks.mlflow.forecaster import load_forecaster
lazy from .console import configure_console_logging

FORECAST_SETTINGS = (
    *("seed", "workers", "members", "backtest_years", "imputer", "fine_tuning", "projection"),
)
# A study's settings that a forecast ignores, and the option with the same purpose.
EQUIVALENT_OPTIONS = {
    "train_until": "--until YEAR",
    "test_years": "--until YEAR",
    "horizon": "--horizon N",
}
ROWS_PER_CHUNK = 150_000


@click.command("forecast")
@options.inputs
@click.option("--horizon", type=int, metavar="N", help="Forecast this many years.")
@options.to
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE|-",
    help="A .csv, .parquet or .json file, or - for CSV on standard output.",
)
@options.overwrite
@click.option(
    "--model",
    metavar="champion|VERSION",
    help="Use a registered model, with the options that it was published with as defaults.",
)
@options.interval_type
@options.scenarios
@options.add
@options.where
@options.population
@options.until
@options.exclude_years
@options.columns
@options.encoding
@options.release
@options.config
@options.overrides
def forecast(
    inputs: tuple[str, ...],
    out: Path,
    overwrite: bool,
    model: str | None,
    scenarios: Path | None,
    config: str,
    overrides: tuple[str, ...],
    **request_options: Any,
) -> None:
    """Forecast every series, with 80% and 95% intervals.

    INPUT is a CSV, Excel or zip file, a directory of them, or a download URL.
    """
    year_options = [name for name in ("horizon", "to") if request_options[name] is not None]
    if len(year_options) > 1 or not (year_options or model):
        raise InputError("Give either --horizon N or --to YEAR.")
    if model and (overrides or config != "default"):
        raise InputError("A registered model keeps its own settings. Drop --config and --set.")
    if out != STANDARD_OUTPUT:
        files = [*inputs, *request_options["add"], request_options["population"], scenarios]
        options.validate_output_file(
            out, [str(file) for file in files if file], overwrite, SUFFIXES
        )
    settings = load_settings(config, overrides)
    _validate_overrides(overrides)
    definitions = load_scenarios(scenarios) if scenarios else {}
    configure_console_logging()

    if forecaster := load_forecaster(model) if model else None:
        reading = {name: request_options.pop(name) for name in ("release", "columns")}
        reading["encoding"] = request_options["encoding"]
        table = forecaster.options.read_files(inputs, **reading)
        request = forecaster.options.build_request(table, cast(ForecastOptions, request_options))
    else:
        request = load_request(inputs, **request_options)
    if definitions:
        validate_scenarios(definitions, request)
    projection = forecaster.project(request) if forecaster else project_request(request, settings)

    messages = projection.messages
    chunks: Iterable[pd.DataFrame] = projection.iter_tables()
    if definitions:
        rows = build_scenario_table(projection, definitions)
        messages += rows.attrs["scenario_notes"]
        chunks = (
            rows[start : start + ROWS_PER_CHUNK] for start in range(0, len(rows), ROWS_PER_CHUNK)
        )
    for message in messages:
        click.echo(f"Warning: {message}", err=True)
    write_table(out, chunks)

    model_counts = Counter(projection.models[request.selected_indices])
    contents = " and ".join(f"{count:,} series by {name}" for name, count in model_counts.items())
    contents += f", {projection.years[0]}-{projection.years[-1]}"
    if definitions:
        contents += f", for the reference and {', '.join(map(repr, definitions))}"
    is_piped = out == STANDARD_OUTPUT
    click.echo(f"Wrote {'standard output' if is_piped else out}: {contents}.", err=is_piped)


def _validate_overrides(overrides: tuple[str, ...]) -> None:
    for name in (override.partition("=")[0].partition(".")[0].strip() for override in overrides):
        if name not in FORECAST_SETTINGS:
            remedy = EQUIVALENT_OPTIONS.get(name, "`burdencast study`")
            raise InputError(f"The setting {name} has no effect on a forecast. Use {remedy}.")
