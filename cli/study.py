"""`burdencast study` and `burdencast demo`."""

from typing import Any

import click

from . import options
lazy from ..configs.study import load_settings
lazy from ..flows.study import study as study_flow
lazy from ..lib.data.demo import write_release
lazy from ..lib.runtime.output_directory import check_writable
lazy from ..lib.runtime.workspace import Workspace
lazy from ..lib.study.inputs import check_inputs_exist
lazy from ..lib.study.results import StudyOutcome
lazy from .flow_services import start_flow_services

DEMO_OVERRIDES = ("sample=48", "robustness.seeds=2")


@click.command("study")
@options.inputs
@click.option("--who", metavar="FILE|URL|api", help="WHO's diabetes prevalence, to validate on.")
@options.add
@options.where
@options.until
@options.columns
@options.encoding
@options.release
@options.to
@options.population
@options.sdi
@options.interval_type
@options.scenarios
@options.exclude_years
@options.config
@options.overrides
@options.output_directory
@options.runner
def run_study(**parameters: Any) -> None:
    """Compare the models on a GBD download, and forecast it.

    INPUT is a CSV, Excel or zip file, a directory of them, or a download URL.
    """
    # The checks that read no data run before a server starts. The flow validates the rest.
    load_settings(parameters["config"], parameters["overrides"])
    check_writable(parameters["out"])
    check_inputs_exist(parameters["inputs"], parameters["who"])
    with start_flow_services():
        outcome = study_flow(**parameters)
    _print_outcome(outcome)


@click.command("demo")
@options.config
@options.overrides
@options.output_directory
@options.runner
@click.pass_context
def run_demo(context: click.Context, overrides: tuple[str, ...], **parameters: object) -> None:
    """Run a study on a built-in simulated release."""
    gbd, who = write_release(Workspace.open().root / "demo", ages=True)
    click.echo("The demo's data is simulated: it says nothing about real diabetes.", err=True)
    data = {"inputs": (str(gbd),), "who": str(who), "columns": {}}
    overrides = (*DEMO_OVERRIDES, *overrides)
    context.invoke(run_study, **data, to=2050, overrides=overrides, **parameters)


def _print_outcome(outcome: StudyOutcome) -> None:
    leaderboard = outcome.leaderboard.set_index("Model").rename_axis(None)
    click.echo(f"\n{leaderboard.to_string()}\n")
    click.echo(click.wrap_text(outcome.verdict, width=90) + "\n")
    click.echo(f"Files:  {outcome.out}\nReport: {outcome.out / 'report.html'}")
    click.echo(f"MLflow: {outcome.directions}")
