"""Shared by both sides of a benchmark, in their separate environments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def report_seconds() -> Iterator[None]:
    """Report the block's seconds to `run.py`, which leaves out imports and loading the input."""
    start_time = time.perf_counter()
    yield
    print(f"\nseconds {time.perf_counter() - start_time}")
