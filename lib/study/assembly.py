"""Assembles the results of a study's stages into one `Study`."""

from collections.abc import Sequence

import pandas as pd

from ...configs.study import ModelName
from ..forecaster import Forecaster
from ..forecasting.request import ForecastRequest
from . import training_records
from .cases import CaseResult
from .evaluation import Evaluation, average_over_seeds
from .results import ExternalValidation, Study
from .split import Split
from .trained_network import collect_networks
from .tuned_models import TunedModels


def assemble_study(
    evaluation: Evaluation,
    published: tuple[Forecaster | None, pd.DataFrame | None],
    external: ExternalValidation | str,
    robustness: pd.DataFrame,
    inference_mb: dict[ModelName, float],
    *,
    request: ForecastRequest,
    input_names: Sequence[str],
    split: Split,
    tuned: TunedModels,
    cases: Sequence[CaseResult],
) -> Study:
    """`cases` are those of `project_test_years`, and `published` the forecaster and its table."""
    settings, first = tuned.settings, cases[0]
    training = first.fold.training
    trials, losses = training_records.build_trial_tables(tuned, training)
    adf_tests, arima_orders = training_records.build_arima_tables(first.results, training)
    return Study(
        settings=settings,
        inputs=tuple(input_names),
        request=request,
        table=request.selected_table,
        origin=split.origin,
        skipped=split.skipped,
        sample=split.sample,
        samples=training_records.count_samples(split, first),
        imputed=training_records.build_imputation_table(split, cases, settings),
        seed_scores=evaluation.seed_scores,
        scores=average_over_seeds(evaluation.seed_scores, settings),
        predictions=evaluation.predictions,
        trials=trials,
        losses=losses,
        adf_tests=adf_tests,
        arima_orders=arima_orders,
        notes=training_records.build_notes_table(tuned, first.results, training),
        robustness=robustness,
        efficiency=training_records.build_efficiency_table(first.results, inference_mb, settings),
        external=external,
        forecaster=published[0],
        forecast=published[1],
        networks=collect_networks(first, tuned),
    )
