"""Removal of credentials and tracebacks from messages and records."""

import os
import re

from ..errors import InputError, RunError

USER_AND_PASSWORD = re.compile(r"""(?<=://)[^\s/:"]*(:[^\s"]*)?@""")
# urllib3's errors give a URL's path alone. "#/" starts a page of MLflow's UI, and is never sent.
QUERY = re.compile(r"""((?:://|url: /)[^\s?#;"]*)(?!#/)[?#;][^\s'"]+""")
SECRET_VARIABLE = re.compile(r"(PREFECT|MLFLOW)_\w*(PASSWORD|TOKEN|_KEY|AUTH_STRING)")
MIN_SECRET_LENGTH = 6  # a shorter one would be found inside ordinary words


def redact_secrets(text: str) -> str:
    """Return `text` without Prefect's and MLflow's secrets, and without URLs' credentials.

    A URL's query is removed too, because a signed URL has its key there.
    """
    for name in filter(SECRET_VARIABLE.fullmatch, list(os.environ)):
        if len(secret := os.environ.get(name, "")) >= MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return QUERY.sub(r"\1", USER_AND_PASSWORD.sub("", text))


def describe_error(error: Exception) -> str:
    """Return the message of a burdencast error, or the type and first line of any other."""
    if isinstance(error, InputError | RunError):
        return str(error)
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
