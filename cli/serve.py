"""`burdencast serve`."""

import os
import shlex
import socket
from contextlib import ExitStack, suppress
lazy import asyncio

import click
lazy from prefect.client.schemas.schedules import CronSchedule
lazy from prefect.deployments.runner import RunnerDeployment
lazy from prefect.runner import Runner
lazy from prefect.settings import get_current_settings
lazy from prefect.types.entrypoint import EntrypointType

from ..lib.errors import InputError
lazy from ..flows.progression import progression
lazy from ..flows.retrain import retrain
lazy from ..flows.study import study
lazy from ..lib.releases.settings import load_retraining_settings
lazy from ..lib.runtime.processes import get_process_identifier
lazy from ..lib.runtime.redaction import redact_secrets
lazy from ..lib.runtime.workspace import Workspace
lazy from ..tasks import local_servers
lazy from ..tasks.mlflow import store, tracking
lazy from ..tasks.prefect_connection import use_server
lazy from ..tasks.run_recovery import SERVE_PROCESS_VARIABLE
lazy from .console import summarize_errors
lazy from .flow_services import prepare_workspace

PORT = click.IntRange(0, 65535)
DEPLOYMENT_NAME = "burdencast"
MAX_CONCURRENT_RUNS = 3


@click.command("serve")
@click.option("--prefect-port", type=PORT, default=4200, show_default=True, help="0: any free one.")
@click.option("--mlflow-port", type=PORT, default=5000, show_default=True, help="0: any free one.")
@click.option("--cron", help="When to retrain, in UTC. Default: retrain.yaml's, 03:00 daily.")
def serve_flows(prefect_port: int, mlflow_port: int, cron: str | None) -> None:
    """Run both UIs, every flow's deployment and the retraining schedule, until Ctrl-C."""
    workspace = prepare_workspace()
    cron = cron or load_retraining_settings(workspace.root).cron
    try:
        schedule = CronSchedule(cron=cron, timezone="UTC")
    except ValueError:
        raise InputError(f'{cron!r} is not a cron schedule. "0 3 * * *" is 03:00 daily.') from None
    with summarize_errors(workspace), ExitStack() as stack:
        with workspace.acquire_lock("serve-start"):
            if running := workspace.read_server_urls():
                raise InputError(f"This workspace is already served: {running['prefect']}")
            urls = _start_servers(stack, workspace, prefect_port, mlflow_port)
            stack.enter_context(workspace.publish_server_urls(urls))

        os.environ[SERVE_PROCESS_VARIABLE] = get_process_identifier()
        runner = Runner(
            DEPLOYMENT_NAME, limit=MAX_CONCURRENT_RUNS, query_seconds=3, pause_on_shutdown=True
        )
        for flow in (study, retrain, progression):
            deployment = RunnerDeployment.from_flow(
                flow,
                DEPLOYMENT_NAME,
                schedules=[schedule] if flow is retrain else None,
                paused=False,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            runner.add_deployment(deployment)
        click.echo(_format_instructions(workspace, urls, cron))
        asyncio.run(runner.start())
    click.echo("Stopped.")


def _start_servers(
    stack: ExitStack, workspace: Workspace, prefect_port: int, mlflow_port: int
) -> dict[str, str]:
    """Start the servers that the user has not configured, and connect to Prefect.

    Return the URLs under "prefect" and "mlflow", and those started here also under "own_*".
    """
    servers, own_urls, password = [], {}, None
    api_url = get_current_settings().api.url
    # A user who scripts against this server has configured Prefect with its URL.
    is_own_url = api_url == f"http://127.0.0.1:{prefect_port}/api" and _is_port_free(prefect_port)
    if not api_url or is_own_url:
        server = stack.enter_context(local_servers.start_prefect_server(workspace, prefect_port))
        api_url = own_urls["own_prefect"] = f"{server.url}/api"
        password = local_servers.ensure_password(workspace)
        servers.append(server)

    store.get_mlflow_client()
    mlflow_uri = store.get_tracking_uri()
    if not store.is_remote():
        server = stack.enter_context(
            local_servers.start_mlflow_server(workspace, mlflow_uri, mlflow_port)
        )
        mlflow_uri = own_urls["own_mlflow"] = server.url
        servers.append(server)
    for server in servers:
        server.wait_until_ready()
    stack.enter_context(use_server(api_url, password))
    return {"prefect": redact_secrets(api_url), "mlflow": redact_secrets(mlflow_uri)} | own_urls


def _is_port_free(port: int) -> bool:
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def _format_instructions(workspace: Workspace, urls: dict[str, str], cron: str) -> str:
    lines = {
        "Prefect UI": redact_secrets(str(get_current_settings().ui_url)),
        "MLflow UI": f"{urls['mlflow'].rstrip('/')}/{tracking.get_studies_path()}",
    }
    if "own_prefect" in urls or "own_mlflow" in urls:
        lines["Password"] = local_servers.ensure_password(workspace)
        lines["User"] = f"{local_servers.MLFLOW_USERNAME} (only MLflow asks)"
    lines["Inbox"] = f"{workspace.inbox}, checked on the schedule {cron!r} (UTC)"
    command = f"prefect deployment run retrain/{DEPLOYMENT_NAME}"
    if api_url := urls.get("own_prefect"):
        password = f"$(cat {shlex.quote(str(workspace.root / 'secret'))})"
        command = f"PREFECT_API_URL={api_url} PREFECT_API_AUTH_STRING={password} {command}"
    lines["Start a run"] = command
    table = "".join(f"{f'{name}:':13}{text}\n" for name, text in lines.items())
    return f"{table}Serving the study, retrain and progression flows. Press Ctrl-C to stop."
