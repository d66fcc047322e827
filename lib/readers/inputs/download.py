"""HTTP downloads with retries on transient errors. No message or log line shows a credential."""

import hashlib
import logging
import re
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

lazy import httpx
lazy import tenacity

from ...errors import InputError, RunError
from ...runtime.files import write_atomically
from .. import limits
from .urls import get_display_name, reject_html

MAX_ATTEMPTS = 4
INITIAL_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0
READ_TIMEOUT_SECONDS = 30.0
TOTAL_TIMEOUT_SECONDS = 1800.0
TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
EMPTY_RESPONSE = "an empty response"


class HTTPStatusError(InputError):
    """A response status that a retry would not change."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(
            f"{get_display_name(url)} returned HTTP {status}. The URL may be wrong, have expired "
            "or need a login: download the file in a browser and pass its path."
        )
        self.status = status


class EmptyResponseError(RunError):
    """A response without a body or without rows."""


class _TransientError(Exception):
    """A failure that is retried, no sooner than the header `retry_after` requests."""

    def __init__(self, cause: str, retry_after: str = "") -> None:
        super().__init__(cause)
        self.retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0.0
        with suppress(ValueError):
            self.retry_after_seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()


def download_bytes(url: str) -> bytes:
    """Return the response body. An invalid `url` raises InputError, and an outage RunError."""
    name = get_display_name(url)
    if re.search(r"/gbd-(results|compare)(-tool)?/?$", name):
        raise InputError(
            f"{name} is a page of IHME's site, which has no public API. "
            "Open it in a browser, press Download, and pass the zip file or its URL."
        )
    logging.getLogger("httpx").addFilter(_redact_log_record)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_TransientError),
        stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
        wait=_compute_backoff,
        reraise=True,
    )
    try:
        with _create_client() as client:
            return retrying(_send_request, client, url)
    except _TransientError as error:
        raise (EmptyResponseError if str(error) == EMPTY_RESPONSE else RunError)(
            f"{name} failed {MAX_ATTEMPTS} times ({error}){_describe_proxy(url)}. Try again later."
        ) from None


def download_file(url: str, directory: Path) -> Path:
    """Download `url` below `directory`, under the URL's file name, which may hold the release."""
    name = re.sub(r"[^\w.-]", "_", urlsplit(get_display_name(url)).path.rpartition("/")[2])[-150:]
    path = directory / hash_url(url) / (name.lstrip(".") or "download")
    body = download_bytes(url)
    reject_html(get_display_name(url), body)
    write_atomically(path, body)
    return path


def hash_url(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:12]


def _create_client() -> httpx.Client:
    try:
        return httpx.Client(follow_redirects=True, timeout=READ_TIMEOUT_SECONDS)
    except ImportError, ValueError, httpx.InvalidURL:
        proxies = {scheme: url for scheme, url in getproxies().items() if scheme != "no"}
        raise RunError(
            f"Cannot use the proxy {', '.join(map(_format_proxy, proxies.items()))}. Set an http "
            "or https proxy, or for socks5 run `pip install 'httpx[socks]'`."
        ) from None


def _describe_proxy(url: str) -> str:
    """Return " through the proxy ..." if the environment sets one for `url`."""
    parts, proxies = urlsplit(url), getproxies()
    scheme = parts.scheme if parts.scheme in proxies else "all"
    if scheme not in proxies or proxy_bypass(parts.hostname or ""):
        return ""
    return f" through the proxy {_format_proxy((scheme, proxies[scheme]))}"


def _format_proxy(setting: tuple[str, str]) -> str:
    scheme, url = setting
    return f"{scheme.upper()}_PROXY={get_display_name(url if '://' in url else f'http://{url}')}"


def _compute_backoff(state: tenacity.RetryCallState) -> float:
    requested = getattr(state.outcome and state.outcome.exception(), "retry_after_seconds", 0.0)
    exponential = INITIAL_BACKOFF_SECONDS * 2 ** (state.attempt_number - 1)
    return min(max(requested, exponential), MAX_BACKOFF_SECONDS)


def _send_request(client: httpx.Client, url: str) -> bytes:
    name = get_display_name(url)
    try:
        with client.stream("GET", url) as response:
            if response.status_code in TRANSIENT_STATUSES:
                retry_after = response.headers.get("retry-after", "")
                raise _TransientError(f"HTTP {response.status_code}", retry_after)
            if response.status_code != 200:
                raise HTTPStatusError(url, response.status_code)
            return _read_body(name, response)
    except httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, UnicodeError:
        raise InputError(f"{name} is not a valid http or https URL.") from None
    except httpx.RequestError as error:
        if certificate_error := _find_certificate_error(error):
            raise RunError(
                f"The TLS certificate of {name} was rejected ({certificate_error.verify_message}). "
                "Set SSL_CERT_FILE to a valid CA bundle, or download the file in a browser."
            ) from None
        if isinstance(error, httpx.ProxyError) and str(error).startswith("4"):
            raise RunError(
                f"The request for {name}{_describe_proxy(url)} was denied (HTTP {error}). "
                "Check the proxy's address and credentials."
            ) from None
        raise _TransientError(type(error).__name__) from None


def _find_certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    if error is None or isinstance(error, ssl.SSLCertVerificationError):
        return error
    return _find_certificate_error(error.__cause__ or error.__context__)


def _read_body(name: str, response: httpx.Response) -> bytes:
    declared_bytes = int(response.headers.get("content-length", 0))
    limits.check_limit(name, declared_bytes, limits.MAX_FILE_BYTES, "bytes")
    body, deadline = bytearray(), time.monotonic() + TOTAL_TIMEOUT_SECONDS
    for chunk in response.iter_bytes():
        body += chunk
        limits.check_limit(name, len(body), limits.MAX_FILE_BYTES, "bytes")
        if time.monotonic() > deadline:
            raise RunError(
                f"{name} did not finish in {TOTAL_TIMEOUT_SECONDS:g} seconds. Try again later."
            )
    if not body:
        raise _TransientError(EMPTY_RESPONSE)
    return bytes(body)


def _redact_log_record(record: logging.LogRecord) -> bool:
    """Remove credentials from the URL that httpx logs for every request."""
    if isinstance(record.args, tuple):
        record.args = tuple(
            get_display_name(str(arg)) if isinstance(arg, httpx.URL) else arg for arg in record.args
        )
    return True
