"""The cycle collector's threshold for processes that import Prefect, MLflow or torch."""

import gc


def raise_gc_threshold() -> None:
    """Collect rarely, which saves 5% of the time of those imports: their objects are long-lived."""
    gc.set_threshold(100_000)
