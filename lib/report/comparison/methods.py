"""The methods of the model comparison, filled in from the study's settings."""

import pandas as pd

from ....configs.study import GRID_SEARCHED_MODELS, Settings
from ...formatting import format_list
from ...models.interface import describe_model
from ...study.leaderboard import PUBLISHED_MODEL
from ..page import Block, Bullets, Section, Table
from .report_data import ComparisonReportData
from .run_records import flatten_settings

IMPUTATION_METHODS = {"mean": "the series' training mean", "interpolate": "interpolation"}
RANKING_METHOD = (
    "Models were ranked by MASE: the mean absolute error over the series' mean absolute yearly "
    "change in the complete training years. The design follows Enhancing AI-driven forecasting of "
    "diabetes burden, Scientific Reports 15:29137 (2025), doi:10.1038/s41598-025-14599-4."
)


def build_section(data: ComparisonReportData) -> Section:
    settings = data.study.settings
    blocks: list[Block] = [
        " ".join([*_describe_data(data), "We compared these models:"]),
        Bullets([f"{model}: {describe_model(model)}" for model in data.models]),
        " ".join([*_describe_fitting(settings), RANKING_METHOD]),
    ]
    if data.external:
        blocks.append(f"WHO input: {data.external.input}. {data.who_credit}".strip())
    frame = pd.DataFrame(flatten_settings(settings).items(), columns=["Setting", "Value"])
    blocks.append(Table(frame, "Every setting.", collapsed=True))
    return Section("Methods of the comparison", blocks)


def _describe_data(data: ComparisonReportData) -> list[str]:
    study, settings = data.study, data.study.settings
    sentences = [
        f"The years up to {study.origin} were used for training and {data.test_years} for testing; "
        "no scaler, imputer, setting or model saw the test years before it was scored.",
        study.sample,
    ]
    if settings.missing:
        sentences.append(
            f"We removed {settings.missing:.0%} of training values at random, independently for "
            "each measure and location."
        )
    if settings.missing or data.burden.estimates.missing_value_count:
        sentences.append(f"Gaps were filled by {IMPUTATION_METHODS[settings.imputer]}.")
    return list(filter(None, sentences))


def _describe_fitting(settings: Settings) -> list[str]:
    sentences, training = [], settings.training
    if networks := [model for model in settings.models if model in GRID_SEARCHED_MODELS]:
        scope = "across all series" if training.pooled else "for each series"
        min_epochs = min(training.min_epochs, training.epochs)
        epochs = f"{f'{min_epochs} to' if min_epochs > 1 else 'at most'} {training.epochs}"
        inputs = "log growth" if settings.scaling == "log" else "min-max scaled levels"
        sentences.append(
            f"We trained {format_list(networks, len(networks))} {scope} on {training.window}-year "
            f"windows of {inputs}, for {epochs} epochs, with settings chosen by "
            "grid search on validation years within the training years."
        )
    if "transformer_vae" in settings.models:
        sentences.append(
            f"The weight of the VAE's KL term rose to {training.kl_weight:g} over "
            f"{min(training.kl_epochs, training.epochs - 1)} epochs, and early stopping applied "
            "only after them."
        )
    if "arima" in settings.models:
        sentences.append(
            "ARIMA was fitted to each series, with differencing chosen by the augmented "
            "Dickey-Fuller test and orders by AIC."
        )
    if settings.seeds > 1:
        sentences.append(
            f"Scores are means over {settings.seeds} seeds, each with its own initial weights"
            + " and removed years" * bool(settings.missing)
            + ". The grid search ran once, with the first seed."
        )
    if PUBLISHED_MODEL in settings.models:
        members = format_list(settings.study_members, len(settings.study_members))
        sentences.append(
            f"The ensemble projects the trends of {members}, weighted by backtests inside the "
            "training years, and is published whatever its rank. Every table scores that whole "
            "projection."
        )
    if settings.intervals:
        sentences.append("The intervals scored are trend intervals.")
    return sentences
