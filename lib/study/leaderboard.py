"""Ranks the models by their mean MASE on the test years."""

import pandas as pd

from ..data.table import KEYS
from .results import Study

REFERENCE_MODEL = "drift"
PUBLISHED_MODEL = "ensemble"
SCALE_FREE_SCORES = ["mase", "mape", "msis", "coverage_80", "coverage_95", "complete_mase"]
MASE_DECIMALS = 6  # models whose MASE agrees to this many decimals are tied


def pivot_mase(scores: pd.DataFrame) -> pd.DataFrame:
    """Return MASE [series, model] for the series on which every scored model has one.

    Otherwise a model would gain from having no score on the hard series.
    """
    errors = scores.pivot(index=KEYS, columns="model", values="mase").astype(float)
    errors = errors.round(MASE_DECIMALS)
    return errors.dropna(axis="columns", how="all").dropna(how="all").dropna()


def select_compared_rows(rows: pd.DataFrame, errors: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` whose key is in the index of `errors`."""
    return rows[pd.MultiIndex.from_frame(rows[KEYS]).isin(errors.index)]


def build_leaderboard(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row per model, lowest mean MASE first, averaged over the same series for all.

    Columns: model, those of SCALE_FREE_SCORES in `scores`, median_mase, gain_over_drift (the
    fraction of drift's MASE that is saved), wins (series where it is best; a tie counts for each),
    series (compared) and undefined (series where it has no MASE).
    """
    errors = pivot_mase(scores)
    models = pd.Index(scores["model"].unique(), name="model")
    names = [name for name in SCALE_FREE_SCORES if name in scores]
    means = select_compared_rows(scores, errors).groupby("model")[names].mean().reindex(models)
    reference = means["mase"].get(REFERENCE_MODEL, 0)
    leaderboard = means.assign(
        median_mase=errors.median(),
        gain_over_drift=1 - means["mase"] / reference if reference > 0 else float("nan"),
        wins=errors.eq(errors.min(axis=1), axis=0).sum().reindex(models, fill_value=0),
        series=errors.count().reindex(models, fill_value=0),
        undefined=len(scores[KEYS].drop_duplicates()) - scores.groupby("model")["mase"].count(),
    )
    ranks = pd.DataFrame({"mase": means["mase"].round(MASE_DECIMALS)})
    ranks["is_unpublished"] = models != PUBLISHED_MODEL
    order = ranks.sort_values(["mase", "is_unpublished", "model"]).index
    return leaderboard.loc[order].reset_index()


def pivot_seed_mase(study: Study, missing: float) -> pd.DataFrame:
    """Return the leaderboard's mean MASE [seed, model], with the fraction `missing` removed."""
    rows = study.seed_scores[study.seed_scores["missing"] == missing]
    rows = select_compared_rows(rows, pivot_mase(study.scores))
    return rows.pivot_table("mase", "seed", "model").round(MASE_DECIMALS)


def build_study_leaderboard(study: Study) -> pd.DataFrame:
    """Return `build_leaderboard` of the study's scores, with their spread if it has several seeds.

    The spread is mase_sd, mase_min and mase_max of the seeds' mean MASE, and the same for
    complete_mase.
    """
    leaderboard, settings = build_leaderboard(study.scores), study.settings
    if settings.seeds == 1:
        return leaderboard
    for name, missing in {"mase": settings.missing, "complete_mase": 0}.items():
        if name in leaderboard:
            by_seed = pivot_seed_mase(study, missing)
            spread = {"sd": by_seed.std(), "min": by_seed.min(), "max": by_seed.max()}
            for suffix, values in spread.items():
                leaderboard[f"{name}_{suffix}"] = leaderboard["model"].map(values)
    return leaderboard


def get_best_model(leaderboard: pd.DataFrame) -> str | None:
    """Return the first model, or None if no series has a MASE."""
    return next(iter(leaderboard.dropna(subset="mase")["model"]), None)
