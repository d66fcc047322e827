"""Validation of a study's inputs that needs no reading."""

import socket
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..readers import WHO_API, is_url


def check_inputs_exist(inputs: Sequence[str], who: str | None = None) -> None:
    """Raise InputError if `inputs` is empty, or if a local path in `inputs` or `who` is missing.

    The message has the absolute path and the host, since a deployment runs in another directory.
    """
    if not inputs:
        raise InputError("`inputs` is empty. Give a GBD file, zip, directory or download URL.")
    for source in [*inputs, *([who] if who and who != WHO_API else [])]:
        if not is_url(source) and not (path := Path(source).expanduser()).exists():
            raise InputError(
                f"The input {source} does not exist: looked for {path.absolute()} on the host "
                f"{socket.gethostname()}. Check the name, or give an absolute path or a URL."
            )
