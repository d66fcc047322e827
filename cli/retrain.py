"""`burdencast retrain`."""

import json
import logging
import sys
from contextlib import redirect_stdout
from typing import Any

import click

from ..lib.errors import InputError, RunError
from . import options
lazy from ..flows.retrain import retrain as retrain_flow
lazy from ..lib.releases.inbox import scan_inbox
lazy from ..lib.releases.published import PublishedDirectory
lazy from ..lib.releases.retraining_result import RetrainingResult
lazy from ..lib.releases.settings import load_retraining_settings
lazy from ..lib.runtime.workspace import Workspace
lazy from ..tasks.mlflow.published import synchronize_published
lazy from .console import configure_console_logging, summarize_errors
lazy from .flow_services import start_flow_services

log = logging.getLogger("burdencast")


class JsonCommand(click.Command):
    """Prints the result of --json for a usage error too, which click raises before the callback."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        as_json = "--json" in args
        try:
            return super().parse_args(context, args)
        except (click.UsageError, InputError) as error:
            if as_json:
                message = error.format_message() if isinstance(error, click.UsageError) else error
                click.echo(json.dumps(RetrainingResult().to_json(str(message))))
            raise


@click.command("retrain", cls=JsonCommand)
@options.where
@click.option("--who", metavar="FILE|URL|api", help="WHO's prevalence, for external validation.")
@click.option("--config", metavar="NAME|FILE", help="The study's preset or YAML file of settings.")
@options.overrides
@options.encoding
@click.option("--runner", metavar="local|dask|ADDRESS", help="Where to fit, as in `study`.")
@click.option("--force", is_flag=True, help="Study the newest release again, even if it is done.")
@click.option("--accept", metavar="ID", help="Accept the data of a release that was held back.")
@click.option("--json", "as_json", is_flag=True, help="Print what happened as JSON.")
def retrain(
    as_json: bool, force: bool, accept: str | None, encoding: str | None, **arguments: Any
) -> None:
    """Study each new release in the workspace's inbox, and publish the champion's forecast.

    The options replace the values in <workspace>/retrain.yaml. --set changes a setting of either
    the study or retraining, such as to=2050 or gate.coverage_95=0.85.
    """
    configure_console_logging()
    if encoding:
        arguments["overrides"] += (f"encoding={json.dumps(encoding)}",)
    result, failure = RetrainingResult(), None
    try:
        workspace = Workspace.open(create=False)
        settings = load_retraining_settings(workspace.root, **arguments)
        with (
            redirect_stdout(sys.stderr),  # libraries print too
            summarize_errors(workspace),
            scan_inbox(workspace, settings, force, accept) as result,
        ):
            if result.pending_releases:
                with start_flow_services():
                    retrain_flow(**arguments, force=force, accept=accept)
            else:
                if PublishedDirectory(workspace).needs_synchronization():
                    result.published = synchronize_published(workspace)
                for waiting in result.waiting_results:
                    log.warning("%s", waiting.reason)
    except (InputError, RunError, OSError) as error:
        champion_status = (
            f"Version {result.new_champion} became the champion all the same."
            if result.new_champion
            else "The champion has not changed."
        )
        failure = f"{error}\n{champion_status}" if result.pending_releases else str(error)
        raise (InputError if isinstance(error, InputError) else RunError)(failure) from None
    except BaseException:
        failure = "It was stopped before it finished."
        raise
    finally:
        if as_json:
            click.echo(json.dumps(result.to_json(failure)))
