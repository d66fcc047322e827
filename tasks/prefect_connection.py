"""Selection of the Prefect server that records a flow run."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import httpx
from prefect.settings import get_current_settings, temporary_settings
lazy from prefect import get_client

from ..lib.errors import RunError
from ..lib.runtime.workspace import Workspace, get_workspace_root
from .local_servers import LocalServer, ensure_password, start_prefect_server
lazy from .run_recovery import wait_for_task_states

# Unless the user sets others. A request to an unresponsive server then fails after about 42 s.
CLIENT_DEFAULTS = {"client.max_retries": 3, "api.request_timeout": 7}
LOCAL_REQUEST_TIMEOUT_SECONDS = 60  # a local server shares the cores with the fits

log = logging.getLogger("burdencast")


def find_api_url() -> str | None:
    """Return the API URL from Prefect's settings, else that of a running `burdencast serve`."""
    served_urls = Workspace(get_workspace_root()).read_server_urls()
    return get_current_settings().api.url or served_urls.get("prefect")


@cache
def start_temporary_server() -> tuple[LocalServer, str]:
    """Start this process's server in the workspace, without waiting. Return it and its password.

    It runs until the process exits, because Prefect keeps one event connection per process.
    """
    log.info("Starting a local Prefect server")
    workspace, stack = Workspace.open(), ExitStack()
    server = stack.enter_context(start_prefect_server(workspace))
    password = ensure_password(workspace)
    stack.callback(lambda: wait_for_task_states(f"{server.url}/api", password))
    atexit.register(stack.close)
    return server, password


@contextmanager
def connect_prefect(create_workspace: bool) -> Iterator[None]:
    """Point Prefect at the server from `find_api_url`, or else at the temporary one."""
    workspace, password = Workspace(get_workspace_root()), None
    if not (api_url := find_api_url()):
        Workspace.open(create=create_workspace)
        server, password = start_temporary_server()
        server.wait_until_ready()
        api_url = f"{server.url}/api"
    elif api_url == workspace.read_server_urls().get("own_prefect"):
        password = ensure_password(workspace)
    with use_server(api_url, password):
        yield


@contextmanager
def use_server(api_url: str, local_password: str | None) -> Iterator[None]:
    """Set Prefect's client to `api_url` and check it. `local_password` is None for a team's."""
    updates: dict = {"api.url": api_url}
    defaults: dict = dict(CLIENT_DEFAULTS)
    if local_password:
        updates["api.auth_string"] = local_password
        defaults["api.request_timeout"] = LOCAL_REQUEST_TIMEOUT_SECONDS
    # A proxy that is set for downloads cannot reach this machine's loopback.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if not {"*", "127.0.0.1"} & set(bypassed.split(",")):
        os.environ["no_proxy"] = f"{bypassed},127.0.0.1".lstrip(",")
    with temporary_settings(updates, defaults):
        try:
            with get_client(sync_client=True) as client:
                client.read_flows(limit=1)
        except httpx.HTTPError as error:
            raise explain_prefect_error(error) from None
        yield


def explain_prefect_error(error: httpx.HTTPError) -> RunError:
    """Build the error for a request to the current server that failed after Prefect's retries."""
    status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
    if status in (401, 403):
        remedy = "Set PREFECT_API_AUTH_STRING to its password, or run `prefect cloud login`"
    else:
        remedy = "Check that it is running, or set PREFECT_API_URL to nothing to use a local one"
    return RunError(
        f"Cannot reach the Prefect server at {get_current_settings().api.url} "
        f"({f'HTTP {status}' if status else type(error).__name__}). {remedy}."
    )
