"""Choose each model's grid point, the ensemble weights and the calibration factors by backtest.

The errors of the best candidate are biased low by its selection, and would make its intervals too
narrow. So each series is calibrated on the candidate that the other series select.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...configs.study import GRID_SEARCHED_MODELS, ModelName, Settings
from ..data.transforms import compute_mase_scale, compute_row_mean
from ..models.forecast import Forecast
from ..models.interface import MIN_TRAINING_YEARS, ModelSpec, list_candidate_specs
from .calibration import fit_calibration_factors
from .folds import Folds
from .jobs import Job, JobResult, gather_forecasts, plan_jobs

UNCALIBRATED = np.ones((1, 2))
# A member whose backtest error is 10% higher than another's gets half its weight.
WEIGHT_EXPONENT = 7
# Relative to any other member's. In the default ensemble this is half of the prior weight.
PRETRAINED_PRIOR = 2
FALLBACK_PENALTY = 1e9  # added to the scaled MAE of a candidate that fell back, so argmin skips it


class Trial(NamedTuple):
    spec: ModelSpec
    results: list[JobResult]  # one if pooled, else one for each series
    errors: np.ndarray  # [series]: validation MAE, scaled as MASE is


@dataclass(frozen=True, eq=False)
class TunedModel:
    specs: list[ModelSpec]  # one if pooled, else one for each series
    calibration_factors: np.ndarray
    trials: list[Trial]
    chosen_trial_indices: np.ndarray  # the trial behind each spec
    held_out: Forecast | None  # [origin, series, lead]: backtests that did not make the choice


class EnsembleWeights(NamedTuple):
    weights: np.ndarray
    calibration_factors: np.ndarray
    spread_index: int | None  # the member whose interval widths are used; None averages them


def plan_trial_jobs(model: ModelName, folds: Folds, settings: Settings) -> list[Job]:
    """Return the backtest jobs of each candidate of `model`, or [] if no result would be used."""
    specs = list_candidate_specs(model, settings)
    is_needed = settings.intervals or specs[0].candidate or model in settings.study_members
    if not (folds.backtest and is_needed):
        return []
    return [
        job
        for index, spec in enumerate(specs)
        for job in plan_jobs(
            [spec],
            folds.backtest,
            settings.seed,
            label=f"candidate {index}" if len(specs) > 1 else "backtest",
        )
    ]


def tune_model(
    model: ModelName, results: Sequence[JobResult], folds: Folds, settings: Settings
) -> TunedModel:
    """Choose among the results of `plan_trial_jobs` by validation MAE, and calibrate the choice."""
    specs = list_candidate_specs(model, settings)
    if not results:
        return TunedModel(specs[:1], UNCALIBRATED, [], np.zeros(1, int), None)
    jobs_per_trial = len(results) // len(specs)
    groups = [
        list(results[i * jobs_per_trial : (i + 1) * jobs_per_trial]) for i in range(len(specs))
    ]
    backtests = Forecast.combine(np.stack, [gather_forecasts(group) for group in groups])
    errors = _compute_scaled_errors(backtests, folds)
    fell_back = [[result.fitted.spec.model != model for result in group] for group in groups]
    trials = [Trial(*trial) for trial in zip(specs, groups, errors, strict=True)]

    finite_errors = np.nan_to_num(errors) + FALLBACK_PENALTY * np.array(fell_back)
    trial_indices = (
        finite_errors.sum(axis=1, keepdims=True) if specs[0].pooled else finite_errors
    ).argmin(axis=0)
    chosen_specs = []
    for job_index, index in enumerate(trial_indices):
        trained = groups[index][job_index].fitted.spec  # holds the epochs that early stopping chose
        chosen_specs.append(trained if trained.candidate else specs[index])
    leave_one_out = _sum_other_series(finite_errors).argmin(axis=0)[None, None, :, None]
    held_out = backtests.map(lambda options: np.take_along_axis(options, leave_one_out, axis=0)[0])
    return TunedModel(chosen_specs, _fit_factors(held_out, folds), trials, trial_indices, held_out)


def fit_ensemble_weights(members: Mapping[ModelName, TunedModel], folds: Folds) -> EnsembleWeights:
    """Weight each member by its prior times its backtest error to the power -WEIGHT_EXPONENT.

    The grid-searched networks make similar errors, so they share the prior of one member. If
    `pretrained` is a member the ensemble takes its interval widths, which score better than the
    other members' and gain nothing from calibration. Otherwise the weighted mean is calibrated.
    """
    is_searched = np.isin(list(members), GRID_SEARCHED_MODELS)
    priors = np.where(is_searched, 1 / max(is_searched.sum(), 1), 1.0)
    priors[np.isin(list(members), "pretrained")] = PRETRAINED_PRIOR
    spread_index = list(members).index("pretrained") if "pretrained" in members else None
    backtests = [member.held_out for member in members.values() if member.held_out is not None]
    if not backtests:
        return EnsembleWeights(priors / priors.sum(), UNCALIBRATED, spread_index)
    stacked = Forecast.combine(np.stack, backtests)
    errors = _compute_scaled_errors(stacked, folds)
    weights = _compute_weights(priors, np.nansum(errors, axis=1))
    if spread_index is not None:
        return EnsembleWeights(weights, UNCALIBRATED, spread_index)
    leave_one_out = _compute_weights(priors[:, None], _sum_other_series(errors))[:, None, :, None]
    held_out = stacked.map(lambda options: (leave_one_out * options).sum(axis=0))
    return EnsembleWeights(weights, _fit_factors(held_out, folds), None)


def _compute_weights(priors: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1 over the first axis of `errors`, which is the member."""
    weights = priors * ((errors + 1e-9) / (errors + 1e-9).min(axis=0)) ** -WEIGHT_EXPONENT
    return weights / weights.sum(axis=0)


def _sum_other_series(errors: np.ndarray) -> np.ndarray:
    """Replace each of `errors` [option, series] by the total over all other series."""
    finite_errors = np.nan_to_num(errors)
    return np.maximum(finite_errors.sum(axis=1, keepdims=True) - finite_errors, 0)


def _get_actual_values(folds: Folds) -> np.ndarray:
    """Return the values [origin, series, lead] after each origin; NaN if the history is short."""
    assert folds.backtest
    actual = [
        np.where(
            (history.value_counts >= MIN_TRAINING_YEARS)[:, None],
            folds.final.training.get_values_after(history.last_year, folds.backtest.horizon),
            np.nan,
        )
        for history in folds.backtest.histories
    ]
    return np.stack(actual)


def _compute_scaled_errors(backtests: Forecast, folds: Folds) -> np.ndarray:
    """Return the scaled MAE [option, series] of `backtests` [option, origin, series, lead]."""
    errors = abs(backtests.median - _get_actual_values(folds)).swapaxes(1, 2)
    return compute_row_mean(errors.reshape(*errors.shape[:2], -1)) / compute_mase_scale(
        folds.final.training
    )


def _fit_factors(backtest: Forecast, folds: Folds) -> np.ndarray:
    return fit_calibration_factors(backtest, _get_actual_values(folds))
