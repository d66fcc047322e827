"""`burdencast ingest`: summarize input files, or write them as one table."""

from pathlib import Path

import click
lazy import pandas as pd

from . import options
lazy from ..lib.data.anomalies import detect_anomalies
lazy from ..lib.data.selection import select_series
lazy from ..lib.data.table import KEYS
lazy from ..lib.readers import read
lazy from ..lib.readers.location_groups import add_totals
lazy from ..lib.runtime.files import write_csv
lazy from .console import configure_console_logging, log

MAX_LABELS_SHOWN = 6


@click.command("ingest")
@options.inputs
@options.add
@options.where
@options.release
@options.columns
@options.encoding
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.csv",
    help="Write the harmonized table here.",
)
@options.overwrite
def ingest(
    inputs: tuple[str, ...],
    add: tuple[str, ...],
    where: tuple[str, ...],
    release: str | None,
    columns: dict[str, str],
    encoding: str | None,
    out: Path | None,
    overwrite: bool,
) -> None:
    """Summarise files as every command will see them, or write them as one table.

    INPUT is a CSV, Excel, Parquet, JSON or zip file, a directory of them, or a download URL.
    """
    configure_console_logging()
    if out:
        options.validate_output_file(out, [*inputs, *add], overwrite)
    table = read(inputs, release=release, columns=columns, encoding=encoding)
    table = add_totals(table, add, encoding)
    table = select_series(table, where) if where else table
    click.echo(format_summary(table))
    for anomaly in detect_anomalies(table):
        log.warning(anomaly)
    if out:
        write_csv(out, table)
        click.echo(f"Wrote {out}")


def format_summary(table: pd.DataFrame) -> str:
    """Return the table's size, the first labels of each column, and any skipped years."""
    years = table.groupby(KEYS, sort=False)["year"].agg(["min", "max", "size"])
    lines = [
        f"{len(table):,} rows, {len(years):,} series, {years['min'].min()}-{years['max'].max()}"
    ]
    for name in ["source", "release", *KEYS]:
        labels = sorted(table[name].unique())
        hidden_count = len(labels) - MAX_LABELS_SHOWN
        suffix = f"; and {hidden_count:,} more" if hidden_count > 0 else ""
        lines.append(f"  {name:<9}{'; '.join(labels[:MAX_LABELS_SHOWN])}{suffix}")
    steps = table["year"].drop_duplicates().sort_values().diff().dropna()
    if len(steps) > 1 and steps.nunique() == 1 and steps.iloc[0] > 1:
        lines.append(f"There are values only every {steps.iloc[0]:.0f} years.")
    elif gapped_count := (years["max"] - years["min"] + 1 > years["size"]).sum():
        lines.append(f"{gapped_count:,} series skip years between their first and last.")
    return "\n".join(lines)
