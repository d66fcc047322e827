"""Size limits on the input of one command."""

from ..errors import InputError

MAX_FILE_BYTES = 1_000_000_000
MAX_TOTAL_BYTES = 2_000_000_000
MAX_ZIP_MEMBERS = 10_000
MAX_FILE_LINES = 10_000_000
MAX_FILE_CELLS = 200_000_000
MAX_WORKSHEET_CELLS = 30_000_000
MAX_SERIES = 300_000


def check_limit(name: str, amount: int, limit: int, unit: str) -> None:
    """Raise InputError if `amount`, counted in `unit`, of the input `name` exceeds `limit`."""
    if amount > limit:
        raise InputError(
            f"{name}: {amount:,} {unit} is over the limit of {limit:,}. "
            "Download fewer causes, locations or ages, or work on one group of them at a time."
        )


def check_table_size(name: str, row_count: int, column_count: int) -> None:
    check_limit(name, row_count, MAX_FILE_LINES, "lines")
    check_limit(name, row_count * column_count, MAX_FILE_CELLS, "cells")
