"""Options that several commands share."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from ..lib.errors import InputError
from ..lib.runtime.runners import check_runner
from .output_digest import is_unchanged_output, record_output
lazy from ..lib.readers import is_url, list_data_files
lazy from ..lib.runtime.output_directory import check_writable


def _parse_year_range(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> list[int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{4})\s*(?:[-\N{EN DASH}]\s*(\d{4})\s*)?", text)
    years = list(range(int(match[1]), int(match[2] or match[1]) + 1)) if match else []
    if not years:
        raise click.BadParameter("give a year, or the first and the last, such as 2020-2021.")
    return years


def _parse_column_roles(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    parts = [pair.rpartition("=") for pair in pairs]
    if not all(name.strip() and role.strip() for name, _, role in parts):
        raise click.BadParameter("give a column's name and its role, such as Percentage=value.")
    return {name.strip(): role.strip() for name, _, role in parts}


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
where = click.option(
    "--where",
    multiple=True,
    metavar="COLUMN=PATTERN",
    help='Output only matching series, such as location="World Bank*". Repeatable.',
)
release = click.option("--release", help='The release, such as "GBD 2021", if the files lack it.')
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=ROLE",
    callback=_parse_column_roles,
    help="Say what a column holds, such as Percentage=value. Repeatable.",
)
encoding = click.option(
    "--encoding",
    metavar="NAME",
    help="The encoding of text files that are not Unicode, such as cp1250 or gbk.",
)
add = click.option(
    "--add",
    multiple=True,
    metavar="TOTAL|FILE",
    help='Add "Both", "All ages", "Age-standardized", "Global", "GBD regions", "World Bank income '
    'groups", "Rate", or the groups in a CSV file of location,group. Repeatable.',
)
population = click.option(
    "--population",
    type=click.Path(exists=True, path_type=Path),
    metavar="FILE",
    help="UN WPP, IHME's forecast or a GBD population export, in place of the built-in UN figures.",
)
sdi = click.option(
    "--sdi",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="IHME's Socio-demographic Index, to report burden by its quintiles, and inequality.",
)
to = click.option("--to", type=int, metavar="YEAR", help="Forecast up to this year.")
until = click.option("--until", type=int, metavar="YEAR", help="Use no data after this year.")
exclude_years = click.option(
    "--exclude-years",
    metavar="A-B",
    callback=_parse_year_range,
    help="Leave these years out of the history, such as 2020-2021.",
)
interval_type = click.option(
    "--interval-type",
    type=click.Choice(["revised", "release", "trend"]),
    help="What the intervals allow for beside the trend: later GBD releases (revised, the "
    "default), the source's own bounds (release), or nothing (trend).",
)
scenarios = click.option(
    "--scenarios",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also project the scenarios of this YAML file, with the burden that each averts.",
)
config = click.option(
    "--config", default="default", metavar="NAME|FILE", help="A preset or a YAML file of settings."
)
overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a setting. Repeatable."
)
output_directory = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for the output files. Default: a new one in the workspace.",
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace the --out file even if it is not an earlier output."
)
runner = click.option(
    "--runner",
    default="local",
    metavar="local|dask|ADDRESS",
    callback=lambda _context, _option, value: check_runner(value),
    help="Fit on local processes (default), a local Dask cluster, or a Dask scheduler's workers.",
)


def validate_output_file(
    out: Path, inputs: Sequence[str], overwrite: bool = False, suffixes: Sequence[str] = (".csv",)
) -> None:
    """Raise InputError, before any work, if the running command must not or cannot write `out`.

    When the command then succeeds, the file's digest is recorded, so that a rerun may replace it.
    """
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, got {out}.")
    if not out.exists() or out.is_file():
        check_writable(out.resolve().parent)
    context = click.get_current_context()
    command = str(context.command.name)
    if out.is_file():
        _validate_existing_output(out, inputs, command, overwrite)
    context.with_resource(record_output(out, command))


def _validate_existing_output(
    out: Path, inputs: Sequence[str], command: str, overwrite: bool
) -> None:
    paths = [Path(name).expanduser() for name in inputs if not is_url(name)]
    files = [
        file for path in paths for file in (list_data_files(path) if path.is_dir() else [path])
    ]
    if any(file.exists() and out.samefile(file) for file in files):
        raise InputError(f"--out {out} is also an input. Choose another name.")
    if not os.access(out, os.W_OK):
        raise InputError(f"--out {out} is write-protected. Choose another name.")
    if out.stat().st_size and not overwrite and not is_unchanged_output(out, command):
        raise InputError(
            f"--out {out} exists, and is not an unchanged output of `burdencast {command}`. "
            "Choose another name, or pass --overwrite to replace it."
        )
