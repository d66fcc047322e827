"""The errors that commands turn into a message and an exit code."""

from ..configs.errors import InputError

__all__ = ["InputError", "RunError"]


class RunError(RuntimeError):
    """A run that could not finish (exit code 1). The message names the cause and the remedy."""
