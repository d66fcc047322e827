"""The statistics of a finished study, which its report and its MLflow runs only format."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data.table import KEYS
from ..models.interface import LOSS_TERMS
from ..study.leaderboard import (
    REFERENCE_MODEL,
    build_study_leaderboard,
    get_best_model,
    pivot_mase,
    select_compared_rows,
)
from ..study.paper import PAPER_WHO_SCORES, PAPER_WHO_SERIES
from ..study.results import ExternalValidation, Study
from ..study.robustness import SCORES as ROBUSTNESS_SCORES
from ..study.significance import run_significance_tests
from ..study.summary import summarize_study
from ..trend_analysis.eapc import compute_eapc

PERCENTILES = [5, 25, 50, 75, 95]
PAPER_ROW = "paper"  # the `model` of the paper's own scores


@dataclass(frozen=True, eq=False)
class WhoAnalysis:
    """Summaries of an `ExternalValidation`, in percentage points.

    Attributes:
        by_model: mae, rmse, trend_mae and the count of series, indexed by model. The models that
            cover the most series come first, and then the lowest MAE.
        by_income_group: Columns (mae or rmse, group or "Mean"), indexed by PAPER_ROW and then the
            models by mean MAE. Empty if no income group was validated as in the paper.
        errors: location, model, year, error (forecast minus actual, as the mean over seeds).
        levels: Indexed by location, for the last year in both sources: year, who, gbd, gbd_age,
            offset; and who_trend and gbd_trend, the EAPC over the years in both.
    """

    by_model: pd.DataFrame
    by_income_group: pd.DataFrame
    errors: pd.DataFrame
    levels: pd.DataFrame


@dataclass(frozen=True, eq=False)
class StudyAnalysis:
    """Everything that is derived from the tables of a `Study`.

    Attributes:
        leaderboard: As `build_study_leaderboard` returns it.
        summary: The result in a few sentences.
        mase: [series, model], on the series that the leaderboard compares.
        errors: `Study.predictions` of the first seed with error (forecast minus actual), and the
            errors of the bounds as lower_error and upper_error.
        residuals: The compared series' predictions with residual ((actual - forecast) / scale),
            and in percent relative_error, and actual_change and forecast_change since the origin.
        error_distributions: PERCENTILES and the mean, indexed by (score, model), where the score is
            mase, scaled_rmse or residual.
        error_by_lead: The mean absolute residual [lead, model].
        significance: As `run_significance_tests` returns it.
        robustness: condition, level, imputer, model, seeds, accuracy_drop, and each of
            ROBUSTNESS_SCORES as the mean over seeds, with `_min` and `_max`.
        trials: model, candidate, settings, the means of validation_mae and epochs, and the number
            of fits that chose it.
        hyperparameters: For each model's most chosen candidate: model, a column per
            hyperparameter, epochs (the median), chosen and fits.
        loss_curves: The medians of LOSS_TERMS over the series, indexed by (model, epoch), up to the
            epoch at which half of them have stopped.
    """

    leaderboard: pd.DataFrame
    best_model: str | None
    summary: str
    mase: pd.DataFrame
    errors: pd.DataFrame
    residuals: pd.DataFrame
    error_distributions: pd.DataFrame
    error_by_lead: pd.DataFrame
    significance: pd.DataFrame
    robustness: pd.DataFrame
    trials: pd.DataFrame
    hyperparameters: pd.DataFrame
    loss_curves: pd.DataFrame
    who: WhoAnalysis | None


def analyze_comparison(study: Study) -> StudyAnalysis:
    leaderboard, mase = build_study_leaderboard(study), pivot_mase(study.scores)
    best_model, residuals = get_best_model(leaderboard), _compute_residuals(study, mase)
    absolute = residuals.assign(
        lead=residuals["year"] - study.origin, size=residuals["residual"].abs()
    )
    external = study.external
    return StudyAnalysis(
        leaderboard=leaderboard,
        best_model=best_model,
        summary=summarize_study(study),
        mase=mase,
        errors=_compute_errors(study),
        residuals=residuals,
        error_distributions=_compute_error_distributions(residuals, mase),
        error_by_lead=absolute.pivot_table("size", "lead", "model"),
        significance=run_significance_tests(mase, [REFERENCE_MODEL, best_model or ""]),
        robustness=_summarize_robustness(study.robustness),
        trials=_average_trials(study.trials),
        hyperparameters=_select_hyperparameters(study.trials),
        loss_curves=_compute_loss_curves(study.losses),
        who=_analyze_who(external) if isinstance(external, ExternalValidation) else None,
    )


def _compute_errors(study: Study) -> pd.DataFrame:
    rows = study.predictions[study.predictions["seed"] == study.settings.seed]
    columns = {"error": "value", "lower_error": "lower_95", "upper_error": "upper_95"}
    return rows.assign(**{n: rows[c] - rows["actual"] for n, c in columns.items() if c in rows})


def _compute_residuals(study: Study, mase: pd.DataFrame) -> pd.DataFrame:
    training = study.table[study.table["year"] <= study.origin].sort_values("year")
    last_values = training.groupby(KEYS)["value"].last().rename("last_value")
    rows = select_compared_rows(study.predictions, mase).merge(last_values, on=KEYS)
    actual, last_value = (rows[name].where(rows[name] > 0) for name in ("actual", "last_value"))
    return rows.assign(
        residual=(rows["actual"] - rows["value"]) / rows["scale"],
        relative_error=100 * (rows["value"] / actual - 1),
        actual_change=100 * (rows["actual"] / last_value - 1),
        forecast_change=100 * (rows["value"] / last_value - 1),
    ).dropna(subset="residual")


def _compute_error_distributions(residuals: pd.DataFrame, mase: pd.DataFrame) -> pd.DataFrame:
    squares = residuals.assign(square=residuals["residual"] ** 2)
    rmse = np.sqrt(squares.groupby(["model", *KEYS, "seed"])["square"].mean())
    samples = {
        "mase": mase.items(),
        "scaled_rmse": rmse.groupby(["model", *KEYS]).mean().groupby("model"),
        "residual": residuals.groupby("model")["residual"],
    }
    rows = [
        (score, model, *np.percentile(sample, PERCENTILES), sample.mean())
        for score, by_model in samples.items()
        for model, sample in by_model
        if len(sample)
    ]
    columns = ["score", "model", *PERCENTILES, "mean"]
    return pd.DataFrame(rows, columns=columns).set_index(["score", "model"])


def _summarize_robustness(robustness: pd.DataFrame) -> pd.DataFrame:
    rows = robustness.astype(dict.fromkeys(ROBUSTNESS_SCORES, float))
    groups = rows.groupby(["condition", "level", "imputer", "model"], sort=False)
    scores = groups[ROBUSTNESS_SCORES]
    parts = [scores.mean(), scores.min().add_suffix("_min"), scores.max().add_suffix("_max")]
    summary = pd.concat(parts, axis="columns").assign(seeds=groups["seed"].nunique())
    return summary.assign(accuracy_drop=summary["residual_increase"] - 1).reset_index()


def _average_trials(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.groupby(["model", "candidate"], sort=False, as_index=False).agg(
        settings=("settings", "first"),
        validation_mae=("validation_mae", "mean"),
        epochs=("epochs", "mean"),
        chosen=("chosen", "sum"),
    )


def _select_hyperparameters(trials: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for model, chosen in trials[trials["chosen"].astype(bool)].groupby("model", sort=False):
        fits = chosen[chosen["candidate"] == chosen["candidate"].mode().iloc[0]]
        counts = {"epochs": fits["epochs"].median(), "chosen": len(fits), "fits": len(chosen)}
        rows.append({"model": model} | json.loads(fits["settings"].iloc[0]) | counts)
    return pd.DataFrame(rows, columns=None if rows else ["model"])


def _compute_loss_curves(losses: pd.DataFrame) -> pd.DataFrame:
    by_epoch = losses.astype(dict.fromkeys(LOSS_TERMS, float)).groupby(["model", "epoch"])
    counts = by_epoch.size()
    return by_epoch[list(LOSS_TERMS)].median()[
        2 * counts >= counts.groupby("model").transform("max")
    ]


def _analyze_who(external: ExternalValidation) -> WhoAnalysis:
    groups = external.scores.groupby("model")
    means = groups[["mae", "rmse", "trend_mae"]].mean().assign(series=groups["mae"].count())
    predictions = external.predictions.eval("error = value - actual")
    return WhoAnalysis(
        by_model=means.sort_values(["series", "mae"], ascending=[False, True]),
        by_income_group=_compare_with_paper(external.scores),
        errors=predictions.groupby(["location", "model", "year"], as_index=False)["error"].mean(),
        levels=_compare_levels(external.levels.dropna(subset=["who", "gbd"])),
    )


def _compare_with_paper(scores: pd.DataFrame) -> pd.DataFrame:
    scores = scores.merge(pd.DataFrame([PAPER_WHO_SERIES]))
    groups = [group for group in PAPER_WHO_SCORES if group in set(scores["location"])]
    if not groups:
        return pd.DataFrame()
    published = pd.DataFrame(
        [(PAPER_ROW, group, *PAPER_WHO_SCORES[group]) for group in groups],
        columns=["model", "location", "mae", "rmse"],
    )
    rows, parts = pd.concat([published, scores]), {}
    for score in ("mae", "rmse"):
        by_group = rows.pivot(index="model", columns="location", values=score)[groups]
        parts[score] = by_group.assign(Mean=by_group.mean(axis="columns", skipna=False))
    models = parts["mae"]["Mean"].drop(PAPER_ROW).sort_values().index
    return pd.concat(parts, axis="columns").loc[[PAPER_ROW, *models]]


def _compare_levels(levels: pd.DataFrame) -> pd.DataFrame:
    last = levels.sort_values("year").groupby("location").last()
    if last.empty:
        return last
    trends = {
        f"{source}_trend": compute_eapc(levels.assign(value=levels[source]), ["location"])["eapc"]
        for source in ("who", "gbd")
    }
    return last.assign(offset=last["who"] - last["gbd"], **trends)
