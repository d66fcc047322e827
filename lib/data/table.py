"""The one long table that every reader returns and every later stage takes."""

import hashlib

import pandas as pd

KEYS = ["measure", "metric", "cause", "location", "sex", "age", "risk"]
COLUMNS = [*KEYS, "year", "value", "lower", "upper", "source", "release"]
BANDS = ["value", "lower_80", "upper_80", "lower_95", "upper_95"]
IHME_CREDIT = (
    "Source: Institute for Health Metrics and Evaluation. Used with permission. "
    "All rights reserved."
)
WHO_CREDIT = "WHO data: Global Health Observatory."
COVID_YEARS = range(2020, 2023)
UNKNOWN_RELEASE = "unknown"
UNNAMED_SOURCE = "User"


def compute_table_digest(table: pd.DataFrame) -> str:
    """Return a SHA-256 of the table's keys, years and values, independent of row order."""
    rows = pd.util.hash_pandas_object(table[[*KEYS, "year", "value"]], index=False)
    return hashlib.sha256(rows.sort_values().to_numpy().tobytes()).hexdigest()
