"""Recognizing URLs and HTML responses, and displaying a URL without its credentials."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from ...errors import InputError

MALFORMED_URL = "a malformed URL"


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"\s*[a-zA-Z][\w+.-]+://", source))


def get_display_name(source: str | Path) -> str:
    """Return a path's file name, or a URL without its user, password, query or fragment."""
    if not is_url(source):
        return Path(source).name or Path(source).resolve().name
    try:
        url = urlsplit(str(source).strip())
        port = f":{url.port}" if url.port else ""
    except ValueError:
        return MALFORMED_URL
    if port and "@" not in url.netloc and "@" in str(source).partition("=")[0]:
        return MALFORMED_URL  # the "port" is the start of a password that was not escaped
    host = f"[{url.hostname}]" if ":" in (url.hostname or "") else url.hostname or ""
    return f"{url.scheme}://{host}{port}{url.path.partition(';')[0]}"


def reject_html(name: str, data: bytes) -> None:
    """Raise InputError if `data`, the content of the file or URL `name`, is HTML or XML."""
    if re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|\?xml|head|body)", data):
        raise InputError(
            f"{name} is a web page, not data: the URL may have expired or need a login. "
            "Download the file in a browser and pass its path."
        )
