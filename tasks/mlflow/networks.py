"""A study's trained networks as MLflow logged models, one under each network's run."""

import tempfile
from pathlib import Path

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from ...lib.study.trained_network import TrainedNetwork
from . import registry
from .tracking import Run
from .ui_urls import DESCRIPTION_TAG

NETWORK_FILE = "network.safetensors"
USAGE = (
    "The network that the study scored, trained on the years up to {origin} with its first seed. "
    "Input: a table with `year`, `value` and any key columns. It forecasts each series by itself, "
    "and is not the published projection."
)


def log_network(run: Run, name: str, network: TrainedNetwork, origin: int) -> None:
    """Log `network`, trained up to the year `origin`, as a pyfunc model that `run` outputs."""
    # A synthetic history, since GBD's values may not be redistributed with a model.
    labels = network.keys[0]._asdict() if network.keys else {"location": "Example"}
    values = [100.5 + 2 * step for step in range(20)]
    example = pd.DataFrame(labels | {"year": range(2000, 2020), "value": values})
    parameters = [ParamSpec(option, "long", 0) for option in ("horizon", "to", "until")]
    signature = ModelSignature(params=ParamSchema(parameters))
    with tempfile.TemporaryDirectory() as scratch:
        network.save(path := Path(scratch, NETWORK_FILE))
        package = registry.ModelPackage(
            {"network": path}, signature, example, ["safetensors", "torch"]
        )
        registry.log_model(run, name, package, {DESCRIPTION_TAG: USAGE.format(origin=origin)})
