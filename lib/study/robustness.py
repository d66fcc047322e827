"""The ablation: refit every model on perturbed history, and compare with the unperturbed fit."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from ...configs.study import Perturbation, Settings
from ..data.transforms import compute_row_mean
from ..forecasting.jobs import RunJobs
from ..forecasting.request import ForecastRequest
from .cases import Case, CaseResult, fit_cases
from .projections import forecast_cases
from .split import Split
from .tuned_models import TunedModels

SCORES = ["mase", "residual_increase", "residual_spread"]
COLUMNS = [*Perturbation.model_fields, "model", "seed", *SCORES]


def evaluate_robustness(
    scored: Sequence[CaseResult],
    tuned: TunedModels,
    split: Split,
    request: ForecastRequest,
    run_jobs: RunJobs,
) -> pd.DataFrame:
    """Return COLUMNS for each perturbation, seed and model; no rows if the settings ask for none.

    Cases in `scored`, the leaderboard's, are reused. The others keep the ARIMA orders that were
    selected on complete data. Errors are scaled by the unperturbed history.
    """
    settings = tuned.settings
    seeds = range(settings.seed, settings.seed + settings.robustness.seeds)
    cases = [Case(*pair) for pair in product(list_perturbations(settings), seeds)]
    results = {result.case: result for result in scored}
    tuned = tuned.fix_arima_orders(results[Case(settings.no_perturbation, settings.seed)].results)
    pending = [case for case in cases if case not in results]
    fitted = fit_cases("robustness", pending, split, tuned, run_jobs, scored)
    results |= zip(pending, forecast_cases(fitted, tuned, request), strict=True)

    clean_totals: dict[tuple[str, int], float] = {}
    rows, scale = [], split.scale[:, None]
    for case, model in product(cases, settings.models):
        result = results[case]
        residuals = (result.split.actual - result.forecasts[model].median) / scale
        defined = pd.Series(residuals.ravel()).dropna()
        total = np.float64(defined.abs().sum())
        clean_total = clean_totals.setdefault((model, case.seed), total or np.nan)
        mase = float(compute_row_mean(compute_row_mean(abs(residuals))))
        scores = mase, total / clean_total, defined.std(ddof=0)
        rows.append((*case.perturbation.model_dump().values(), model, case.seed, *scores))
    return pd.DataFrame(rows, columns=COLUMNS)


def list_perturbations(settings: Settings) -> list[Perturbation]:
    """Return `settings.no_perturbation` and then those of `settings.robustness`; [] if none."""
    robustness = settings.robustness
    perturbations = [
        Perturbation(condition=condition, level=level, imputer=imputer)
        for condition in ("missing", "missing_block", "noise", "trend_shift")
        for level in getattr(robustness, condition)
        for imputer in (robustness.imputers if "missing" in condition else [settings.imputer])
    ]
    return [settings.no_perturbation, *dict.fromkeys(perturbations)] if perturbations else []
