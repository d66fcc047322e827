"""Validation of the --runner option."""

import re
from importlib.util import find_spec

from ..errors import InputError
from .redaction import redact_secrets

SCHEDULER_PATTERN = re.compile(r"((tcp|tls)://)?[\w.\-\[\]:]+:\d+")


def check_runner(runner: str) -> str:
    if runner == "local":
        return runner
    if runner != "dask" and not SCHEDULER_PATTERN.fullmatch(runner):
        raise InputError(
            f"Unknown runner {redact_secrets(runner)!r}. Choices: local, dask, or a Dask "
            "scheduler's address such as tcp://127.0.0.1:8786."
        )
    if find_spec("distributed") is None:
        raise InputError('Dask is not installed. Add it with: pip install "dask[distributed]"')
    return runner
