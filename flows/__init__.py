"""Prefect flows: the order of the stages and their fan-out."""

from .. import tasks  # noqa: F401  (switches telemetry off before a flow imports Prefect)
