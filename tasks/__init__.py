"""The stages as Prefect tasks, and what they leave in Prefect and MLflow."""

from ..lib.switches import disable_telemetry

disable_telemetry()  # Prefect and MLflow read the environment as they are imported
