"""`burdencast progression` trains the patient-level model, and `burdencast score` applies it."""

from pathlib import Path
from typing import Any

import click

from ..lib.errors import InputError
from . import options
lazy from ..configs.progression import load_settings
lazy from ..flows.progression import progression as progression_flow
lazy from ..lib.progression.model import RESEARCH_ONLY
lazy from ..lib.progression.validation import Validation, validate_model
lazy from ..lib.report.progression.validation import format_validation, render_validation_files
lazy from ..lib.runtime.files import write_csv
lazy from ..lib.runtime.output_directory import check_writable, replace_outputs
lazy from ..tasks.mlflow.progression import load_model
lazy from .flow_services import start_flow_services

TABLE_PATH = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("progression")
@click.argument("data", type=TABLE_PATH, required=False, metavar="[DATA.csv]")
@click.option("--target", metavar="COLUMN", help="The numeric column to predict.")
@click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="Do not predict from this. Repeatable."
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="The column that identifies a patient's visits. Default: it is detected.",
)
@options.encoding
@options.config
@options.overrides
@options.output_directory
def train_progression_model(**parameters: Any) -> None:
    """Train, test and register the patient-level kernel model.

    DATA.csv has a row per patient or visit. Without it, scikit-learn's 442 diabetes patients are
    used. This is a research tool, not a medical device.
    """
    check_writable(parameters["out"])
    load_settings(parameters["config"], parameters["overrides"])
    with start_flow_services():
        result = progression_flow(**parameters)
    click.echo(
        f"{result['verdict']}\n"
        f"Report: {result['report']}\n"
        f"MLflow: {result['mlflow']}\n"
        f"Score new patients: burdencast score NEW.csv --model {result['version']} --out SCORED.csv"
    )


@click.command("score")
@click.argument("data", type=TABLE_PATH, metavar="NEW.csv")
@click.option(
    "--model",
    required=True,
    metavar="VERSION|ALIAS",
    help="The registered version, which `burdencast progression` prints.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.csv",
    help="Write the patients with their predictions here.",
)
@options.overwrite
@options.encoding
def score_patients(
    data: Path, model: str, out: Path, overwrite: bool, encoding: str | None
) -> None:
    """Predict new patients' progression, with 80% and 95% intervals.

    If NEW.csv also has the outcome, the predictions are validated against it.
    """
    options.validate_output_file(out, [str(data)], overwrite)
    fitted = load_model(model)
    scored = fitted.score_file(data, encoding)
    write_csv(out, scored, private=True)
    click.echo(f"Wrote {out}: predictions of {fitted.target!r} (rows: {len(scored):,}).")
    if caution_count := (scored["caution"] != "").sum():
        click.echo(
            f"Warning: read the caution column (rows with one: {caution_count:,}).", err=True
        )
    try:
        outcome = fitted.read_outcome(data, encoding)
    except InputError as error:
        click.echo(f"Warning: the predictions are not validated. {error}", err=True)
        outcome = None
    if outcome is not None and (validation := validate_model(fitted, scored, outcome, data.name)):
        _write_validation(validation, out.with_name(f"{out.stem}-validation"))
    click.echo(RESEARCH_ONLY)


def _write_validation(validation: Validation, output_directory: Path) -> None:
    files = render_validation_files(validation)
    directory = replace_outputs(output_directory, files, "validation", private=True)
    for note in validation.notes:
        click.echo(f"Warning: {note}", err=True)
    click.echo(f"{format_validation(validation)}\nValidation: {directory / 'report.html'}")
