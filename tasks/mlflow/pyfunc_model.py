"""The MLflow pyfunc wrapper of every logged model: a data frame in, a data frame out.

MLflow runs a stored copy of this file as a script, so its imports are absolute. They resolve to
the model's own copy of burdencast, unless the installed one was imported first. Every name that
they import must therefore exist in all later versions.
"""

import os
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from burdencast.lib.errors import InputError
from burdencast.lib.switches import NO_TELEMETRY

# Lazy, since each model requires only its own libraries.
lazy from burdencast.lib.forecaster import Forecaster
lazy from burdencast.lib.progression.model import ProgressionModel
lazy from burdencast.lib.study.trained_network import TrainedNetwork

os.environ.update(NO_TELEMETRY)


class InvalidInputError(MlflowException, InputError):
    """Over HTTP, MLflow passes on the message of its own exception type only."""


class PyfuncModel(PythonModel):
    forecaster: Any = None  # a Forecaster or a TrainedNetwork
    progression = None

    def load_context(self, context: PythonModelContext) -> None:
        if "forecaster" in context.artifacts:
            self.forecaster = Forecaster.load(Path(context.artifacts["forecaster"]))
        elif "network" in context.artifacts:
            self.forecaster = TrainedNetwork.load(Path(context.artifacts["network"]))
        else:
            self.progression = ProgressionModel.load(Path(context.artifacts["model"]).read_bytes())

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None
    ) -> pd.DataFrame:
        table = pd.DataFrame(model_input)
        try:
            if self.progression:
                return _convert_nan_to_null(self.progression.predict(table))
            assert self.forecaster
            # An MLflow parameter cannot be None, so 0, "" and [] mean the default.
            options = {name: value for name, value in params.items() if value}
            forecast = self.forecaster.forecast(table, **options)
            return _convert_nan_to_null(_append_skipped_series(forecast))
        except InputError as error:
            raise InvalidInputError.invalid_parameter_value(str(error)) from None


def _append_skipped_series(forecast: pd.DataFrame) -> pd.DataFrame:
    """Add a row for each skipped series, because `attrs` and warnings are lost over HTTP."""
    if not forecast.attrs["skipped"]:
        return forecast
    skipped = pd.DataFrame(forecast.attrs["skipped"])
    skipped["model"] = "left out: " + skipped.pop("reason")
    skipped.attrs = forecast.attrs
    return pd.concat([forecast, skipped], ignore_index=True)


def _convert_nan_to_null(table: pd.DataFrame) -> pd.DataFrame:
    """MLflow would send NaN, which is invalid JSON. It sends `pd.NA` as null."""
    columns = table.columns[table.isna().any()]
    table[columns] = table[columns].convert_dtypes()
    return table


set_model(PyfuncModel())
