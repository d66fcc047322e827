"""The `burdencast` command. Each subcommand imports its dependencies lazily."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import click

from ..lib.errors import InputError, RunError
from ..lib.runtime.gc_settings import raise_gc_threshold
from ..lib.switches import disable_telemetry
from . import forecast, gc, ingest, progression, report, retrain, serve, study

# At exit Prefect sends its queued events. If its server is down, it retries each, for hours in all.
EXIT_TIMEOUT_SECONDS = 30
COMMANDS = [
    study.run_demo,
    study.run_study,
    report.report,
    forecast.forecast,
    ingest.ingest,
    progression.train_progression_model,
    progression.score_patients,
    retrain.retrain,
    serve.serve_flows,
    gc.purge_deleted_runs,
]


class CommandGroup(click.Group):
    def invoke(self, context: click.Context) -> object:
        disable_telemetry()  # before a subcommand's first use of Prefect or MLflow imports them
        try:
            return super().invoke(context)
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            sys.exit(130)


burdencast = CommandGroup(
    "burdencast",
    COMMANDS,
    help="Forecast disease burden from Global Burden of Disease downloads.",
    context_settings={"help_option_names": ["-h", "--help"]},
)
click.version_option(package_name="burdencast")(burdencast)


def main() -> None:
    raise_gc_threshold()
    exit_code: Any = 1

    # Registered first, so it runs after the libraries' handlers. What it skips is the interpreter's
    # teardown of every object, which takes seconds once torch, MLflow and Prefect are imported.
    @atexit.register
    def exit_process() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(exit_code)

    try:
        burdencast()
    except (InputError, RunError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        exit_code = 2 if isinstance(error, InputError) else 1
    except SystemExit as exit_request:
        exit_code = exit_request.code or 0
    timer = threading.Timer(EXIT_TIMEOUT_SECONDS, exit_process)
    timer.daemon = True
    timer.start()
    sys.exit(exit_code)


if __name__ == "__main__":
    main()
