"""What a study produces. Values are in the data's own units unless a column says otherwise."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ...configs.study import Settings
lazy from ..forecaster import Forecaster
lazy from ..forecasting.request import ForecastRequest
lazy from .trained_network import TrainedNetwork


@dataclass(frozen=True)
class ExternalValidation:
    """Validation on WHO's diabetes prevalence, in percentage points of adults.

    Attributes:
        input: A file name, or a URL without credentials.
        source: The `source` label of the input, such as "WHO" or "Simulated WHO".
        origin: The last year that the models saw, of either source.
        scores: location, sex, age, model, and the means over seeds of mae, rmse and trend_mae (of
            the yearly changes). With several seeds, mae_sd.
        predictions: location, sex, age, model, year, actual, value, seed.
        levels: location, year, who, gbd (NaN without a reference series), who_age, gbd_age.
        left_out: location, model, reason.
        notes: How the series that the input lacks were derived.
    """

    input: str
    source: str
    origin: int
    scores: pd.DataFrame
    predictions: pd.DataFrame
    levels: pd.DataFrame
    left_out: pd.DataFrame
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    """The results of every stage. Tables without a `seed` or a mean are of the first seed.

    Attributes:
        inputs: File names, or URLs without credentials.
        table: The selected data, unperturbed.
        origin: The last training year. Later years are the test years.
        skipped: key, reason: the series that were not scored.
        samples: key, train_values, removed_values, test_values.
        imputed: key, year, actual (NaN for a gap in the input), value (as imputed), seed.
        seed_scores: key, model, missing (the fraction removed), seed, mae, rmse, mape (percent),
            mase; with intervals coverage_80, coverage_95 (fractions) and msis. NaN if undefined.
        scores: key, model and the means of `seed_scores`. With several seeds mae_sd, rmse_sd and
            mase_sd; with values removed complete_mae, complete_rmse and complete_mase.
        predictions: key, model, year, actual, value, scale (MASE's), seed; with intervals, bounds.
        trials: model, series ("all" if pooled), candidate (its index), settings (JSON), epochs,
            validation_mae (scaled as MASE is), chosen.
        losses: model, series, epoch and `LOSS_TERMS`, for the chosen trials.
        adf_tests: key, d, statistic, p_value.
        arima_orders: key, p, d, q, aic, chosen.
        notes: model, series, note: ARIMA's orders, every fallback, the ensemble's weights.
        robustness: condition, level, imputer, model, seed, mase, residual_increase,
            residual_spread.
        efficiency: model, train_seconds, predict_seconds, peak_mb, train_mb, predict_mb.
        external: The WHO validation, or the reason why it was skipped.
        forecast: As `lib.forecast` returns it; None without an ensemble.
        sample: How the compared series were sampled; empty if all were compared.
        request: The request of `forecast`, whose `selected_table` is `table`.
        networks: The networks that were trained on the training years, by model.
    """

    settings: Settings
    inputs: tuple[str, ...]
    table: pd.DataFrame
    origin: int
    skipped: pd.DataFrame
    samples: pd.DataFrame
    imputed: pd.DataFrame
    seed_scores: pd.DataFrame
    scores: pd.DataFrame
    predictions: pd.DataFrame
    trials: pd.DataFrame
    losses: pd.DataFrame
    adf_tests: pd.DataFrame
    arima_orders: pd.DataFrame
    notes: pd.DataFrame
    robustness: pd.DataFrame
    efficiency: pd.DataFrame
    external: ExternalValidation | str
    forecast: pd.DataFrame | None
    forecaster: Forecaster | None
    sample: str = ""
    request: ForecastRequest | None = None
    networks: dict[str, TrainedNetwork] = field(default_factory=dict)


@dataclass(frozen=True)
class StudyOutcome:
    """The return value of the study flow."""

    out: Path
    directions: str  # how to open the run in MLflow
    verdict: str
    leaderboard: pd.DataFrame
