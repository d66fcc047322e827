"""External validation: models fitted on GBD forecast WHO's prevalence, with no retraining."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..data.panel import Panel
from ..data.population import PopulationTable
from ..data.transforms import compute_row_mean, impute_panel
from ..forecasting.folds import build_folds, get_exclusion_reasons
from ..forecasting.jobs import Job, RunJobs, gather_forecasts, run_job_groups
from ..models.forecast import Forecast
from ..models.interface import is_pooled
from .cases import Case, CaseResult, prepare_case
from .perturbation import remove_and_impute
from .results import ExternalValidation
from .scores import compute_point_scores
from .split import Split
from .tuned_models import TunedModels, run_grid_search
from .who_series import match_reference_series, select_who_series

RATE_PER_POINT = 1000  # a rate per 100,000 that equals one percentage point
LABELS = ["location", "sex", "age"]
SCORES = ["mae", "rmse", "trend_mae"]
NO_REFERENCE_REASON = (
    "fitted per series, and the GBD input has no total diabetes prevalence at this location, as a "
    "rate of adults or of all ages, for the same sex"
)


def validate_on_who(
    scored: Sequence[CaseResult],
    tuned: TunedModels,
    split: Split,
    who_table: pd.DataFrame,
    input_name: str,
    run_jobs: RunJobs,
    population: PopulationTable | None = None,
) -> ExternalValidation | str:
    """Return the validation's results, or the reason why there are none.

    The fits of `scored`, the leaderboard's cases, are used if they end at `settings.who.origin`.
    Otherwise the models are fitted to GBD up to that year.
    """
    settings, origin = tuned.settings, tuned.settings.who.origin
    who, notes = select_who_series(Panel.from_table(who_table), split.panel, origin, population)
    if not len(who):
        return (
            f"{input_name} has no series that shares a location with the GBD input and has enough "
            f"years up to {origin} and some after."
        )
    if all(get_exclusion_reasons(split.panel.until(origin))):
        return f"The GBD input has too few years up to {origin} to fit on."
    references = match_reference_series(who, split.panel)
    per_series = [m for m in settings.models if m != "ensemble" and not is_pooled(m, settings)]
    if not references and len(per_series) == len(settings.models):
        return "Every model is fitted per series, and the input has no prevalence like WHO's."

    cases = [result for result in scored if result.case.perturbation == settings.removal]
    if split.origin != origin:
        tuned, cases = _move_origin(replace(split, origin=origin), tuned, run_jobs)
    scores, predictions = [], []
    for seed, forecasts in _forecast_who(who, references, cases, tuned, run_jobs).items():
        for model in (model for model in settings.models if model in forecasts):
            series = who.take(list(references)) if model in per_series else who
            metrics, rows = _score_forecast(series, forecasts[model], origin)
            scores.append(metrics.assign(model=model))
            predictions.append(rows.assign(model=model, seed=seed))
    by_series = pd.concat(scores).groupby([*LABELS, "model"], sort=False)
    means = by_series[SCORES].mean()
    if settings.seeds > 1:
        means["mae_sd"] = by_series["mae"].std()
    left_out = [
        (key.location, model, NO_REFERENCE_REASON)
        for model in per_series
        for index, key in enumerate(who.keys)
        if index not in references
    ]
    prediction_columns = [*LABELS, "model", "year", "actual", "value", "seed"]
    return ExternalValidation(
        input=input_name,
        source=who_table["source"].iloc[0],
        origin=origin,
        scores=means.reset_index(),
        predictions=pd.concat(predictions, ignore_index=True)[prediction_columns],
        levels=_build_level_table(who, split.panel.take(list(references.values()))),
        left_out=pd.DataFrame(left_out, columns=["location", "model", "reason"]),
        notes=tuple(notes),
    )


def _move_origin(
    split: Split, tuned: TunedModels, run_jobs: RunJobs
) -> tuple[TunedModels, list[CaseResult]]:
    """Return the cases of `split` without fits, and settings selected without its test years."""
    settings = tuned.settings
    if tuned.last_year > split.origin:
        folds = build_folds(remove_and_impute(split.training, settings), settings.scaling, 1)
        tuned = run_grid_search(folds, settings.model_copy(update={"intervals": False}), run_jobs)
    cases = (Case(settings.removal, seed) for seed in settings.score_seeds)
    return tuned, [prepare_case(case, split, tuned) for case in cases]


def _forecast_who(
    who: Panel,
    references: dict[int, int],
    cases: Sequence[CaseResult],
    tuned: TunedModels,
    run_jobs: RunJobs,
) -> dict[int, dict[str, Forecast]]:
    """Return the forecasts by seed and model. A per-series model covers only `references`."""
    settings = tuned.settings
    origin, horizon = settings.who.origin, who.last_year - settings.who.origin
    history = impute_panel(who.until(origin), settings.imputer)
    job_groups = {
        (result.case.seed, model): _redirect_jobs(jobs, result, history, horizon, references)
        for result in cases
        for model, jobs in tuned.plan_jobs(
            result.fold, result.case.seed, f"seed {result.case.seed}", keep_state=False
        ).items()
    }
    groups = run_job_groups(run_jobs, "WHO validation", job_groups.values())
    results = dict(zip(job_groups, groups, strict=True))

    forecasts = {}
    for seed in settings.score_seeds:
        fits = {model: results[seed, model] for model in tuned.tuned if results[seed, model]}
        pooled = {model: fits[model] for model in fits if is_pooled(model, settings)}
        forecasts[seed] = tuned.build_forecasts(pooled, history)
        forecasts[seed] |= {m: gather_forecasts(fits[m])[0] for m in fits if m not in pooled}
        if tuned.ensemble:
            forecaster = tuned.build_forecaster(fits)
            forecasts[seed]["ensemble"] = forecaster.predict(who.until(origin), horizon)
    return forecasts


def _redirect_jobs(
    jobs: list[Job],
    result: CaseResult,
    history: Panel,
    horizon: int,
    references: dict[int, int],
) -> list[Job]:
    """Make `jobs`, which fit one model to GBD, forecast `history`, with any fits of `result`."""
    spec = jobs[0].spec

    def redirect_job(index: int, series: Panel) -> Job:
        fold = replace(jobs[index].fold, histories=(series,), horizon=horizon)
        fitted = result.results[spec.model][index].fitted if result.results else None
        return replace(jobs[index], fold=fold, fitted=fitted)

    if spec.pooled:
        return [redirect_job(0, history)]
    return [redirect_job(index, history.take([row])) for row, index in references.items()]


def _score_forecast(
    who: Panel, forecast: Forecast, origin: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores per series and the predictions per year, in percentage points."""
    horizon = forecast.median.shape[1]
    actual = who.get_values_after(origin, horizon) / RATE_PER_POINT
    value = forecast.median / RATE_PER_POINT
    metrics = compute_point_scores(actual, value, np.ones(len(who)))
    trend_mae = compute_row_mean(abs(np.diff(actual - value)))
    rows = who.to_long_table(origin + 1 + np.arange(horizon), actual=actual, value=value)
    return who.to_key_table().assign(**metrics, trend_mae=trend_mae), rows.dropna(subset="actual")


def _build_level_table(who: Panel, references: Panel) -> pd.DataFrame:
    """Return `ExternalValidation.levels`."""
    who_rows = who.to_long_table(
        who.years, who=who.values / RATE_PER_POINT, who_age=who.get_labels("age")
    )
    gbd_rows = references.to_long_table(
        references.years,
        gbd=references.values / RATE_PER_POINT,
        gbd_age=references.get_labels("age"),
    )
    rows = who_rows.dropna().merge(gbd_rows, on=["location", "year"], how="left")
    return rows[["location", "year", "who", "gbd", "who_age", "gbd_age"]]
