"""`InputError`, defined in the lowest layer because invalid settings raise it too."""


class InputError(ValueError):
    """Bad input or usage (exit code 2). The message names the cause and the remedy."""
