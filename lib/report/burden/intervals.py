"""What the projection's intervals allow for, in words."""

# By the forecast's `interval_type`, the widest first
ALLOWANCES = {
    "revised": "the future trend, and for how much later releases may revise the estimates",
    "release": "the future trend, and for the uncertainty that the source gives its estimates",
    "trend": "the future trend alone, and take the last estimate as right",
}


def describe_intervals(interval_type: str | None) -> str:
    """Return one sentence, or "" if there is no forecast and so no `interval_type`."""
    return (
        f"The projection's intervals allow for {ALLOWANCES[interval_type]}."
        if interval_type
        else ""
    )
