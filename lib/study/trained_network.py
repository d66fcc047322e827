"""A study's trained network as one file, which MLflow loads to forecast any history.

Logged models import `TrainedNetwork` from this module, so its path must not change.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self, Unpack

import numpy as np
import pandas as pd

from ...configs.study import TRAINED_NETWORKS, Imputer
from ..data.panel import Panel, SeriesKey
from ..data.transforms import impute_panel
from ..errors import InputError
from ..forecasting.calibration import calibrate_intervals
from ..forecasting.folds import get_exclusion_reasons
from ..forecasting.request import ForecastOptions, ForecastRequest
from ..models import storage
from ..models.forecast import Forecast
from ..models.interface import FittedModel, apply_ceilings, is_pooled
from ..runtime.files import write_atomically
from .cases import CaseResult
from .tuned_models import TunedModels


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """One model's fits to a study's training years. The names of the fields are stored keys.

    Attributes:
        fits: One pooled fit, or one per series.
        keys: The series of each fit; empty for a pooled one.
        calibration_factors: [lead, coverage], or None if the study scored no intervals.
    """

    fits: tuple[FittedModel, ...]
    keys: tuple[SeriesKey, ...]
    calibration_factors: np.ndarray | None
    imputer: Imputer

    def forecast(self, table: pd.DataFrame, **options: Unpack[ForecastOptions]) -> pd.DataFrame:
        """Forecast each series of `table` by itself, as the study did, without training.

        Returns the key, `year`, `value` and, if calibrated, the trend's bounds. `attrs["skipped"]`
        lists the series that cannot be forecast, such as those that no fit was trained on.
        """
        request = ForecastRequest.from_table(table, **options)
        history = request.history.take(request.selected_indices)
        reasons = [
            "no network was trained on this series" if self.keys and key not in self.keys else why
            for key, why in zip(history.keys, get_exclusion_reasons(history), strict=True)
        ]
        skipped = history.to_key_table().assign(reason=reasons).query("reason != ''")
        if len(skipped) == len(history):
            example = f" Its series include ({self.keys[0]})." if self.keys else ""
            raise InputError(f"Cannot forecast ({history.keys[0]}): {reasons[0]}.{example}")
        history = history.take(np.setdiff1d(np.arange(len(history)), skipped.index))
        history = impute_panel(history, self.imputer)

        forecast = self._predict_quantiles(history, request.horizon)
        if self.calibration_factors is None:
            bands = {"value": apply_ceilings(forecast, history).median}
        else:
            forecast = calibrate_intervals(forecast, self.calibration_factors, history)
            bands = apply_ceilings(forecast, history).bands
        rows = history.to_long_table(history.last_year + 1 + np.arange(request.horizon), **bands)
        rows.attrs["skipped"] = pd.concat([request.skipped, skipped]).to_dict("records")
        return rows

    def _predict_quantiles(self, history: Panel, horizon: int) -> Forecast:
        if not self.keys:
            return self.fits[0].predict(history, horizon)
        forecasts = [
            self.fits[self.keys.index(key)].predict(history.take([index]), horizon)
            for index, key in enumerate(history.keys)
        ]
        return Forecast.combine(np.concatenate, forecasts)

    def save(self, path: Path) -> None:
        factors = self.calibration_factors
        metadata = {
            "keys": self.keys,
            "calibration_factors": None if factors is None else factors.tolist(),
            "imputer": self.imputer,
        }
        models = [storage.StoredModel(fit, {}) for fit in self.fits]
        write_atomically(Path(path), storage.serialize_models(models, metadata))

    @classmethod
    def load(cls, path: Path) -> Self:
        models, metadata = storage.deserialize_models(Path(path).read_bytes())
        factors = metadata["calibration_factors"]
        return cls(
            tuple(model.fitted for model in models),
            tuple(SeriesKey(*labels) for labels in metadata["keys"]),
            None if factors is None else np.array(factors),
            metadata["imputer"],
        )


def collect_networks(result: CaseResult, tuned: TunedModels) -> dict[str, TrainedNetwork]:
    """Return the networks that `result` trained, by model. It must have kept their weights."""
    settings = tuned.settings
    return {
        model: TrainedNetwork(
            tuple(fit.fitted for fit in fits),
            () if is_pooled(model, settings) else result.fold.training.keys,
            tuned.tuned[model].calibration_factors if settings.intervals else None,
            settings.imputer,
        )
        for model, fits in result.results.items()
        if model in TRAINED_NETWORKS and model in settings.models
    }
