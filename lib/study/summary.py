"""The result of a study in a few sentences, which claim no more than its scores show."""

import pandas as pd

from ...configs.study import BASELINES
from ..data.provenance import is_simulated
from ..data.table import KEYS
from ..formatting import format_list, format_number, format_p_value, format_year_range
from ..models.interface import FALLBACK_MODEL
from .leaderboard import (
    MASE_DECIMALS,
    PUBLISHED_MODEL,
    REFERENCE_MODEL,
    build_leaderboard,
    get_best_model,
    pivot_mase,
    pivot_seed_mase,
)
from .results import Study
from .significance import ALPHA, run_paired_tests

MIN_COVERAGE = 0.9  # 95% intervals with a lower coverage are called too narrow


def summarize_study(study: Study) -> str:
    """Return the summary. It contains no label from the user's data."""
    leaderboard = build_leaderboard(study.scores)
    best_model, by_model = get_best_model(leaderboard), leaderboard.set_index("model")
    sentences = []
    if is_simulated(study.table):
        sentences.append("The data is simulated, so these scores say nothing about real accuracy.")
    if best_model is None:
        sentences.append("No model is ranked: no series has a defined MASE under every model.")
    else:
        errors = pivot_mase(study.scores)
        sentences += [
            _describe_best_model(study, errors, best_model),
            _compare_with_reference(study, errors, best_model),
            _describe_seeds(study, best_model),
            _describe_complete_data(by_model),
        ]
    sentences += [
        _describe_published_model(study, by_model, best_model),
        _describe_coverage(by_model),
        _describe_fallbacks(study),
    ]
    return " ".join(filter(None, sentences))


def _describe_best_model(study: Study, errors: pd.DataFrame, best_model: str) -> str:
    missing = study.settings.missing
    unscored_count = len(study.scores[KEYS].drop_duplicates()) - len(errors)
    tied_models = _list_tied_models(errors, best_model)
    return (
        (f"With {missing:.0%} of the training values removed, the" if missing else "The")
        + f" best model on {format_year_range(study.predictions['year'])} is {best_model}"
        + (" (a baseline)" if best_model in BASELINES else "")
        + (f", tied with {', '.join(tied_models)}" if len(tied_models) else "")
        + f": mean MASE {format_number(errors[best_model].mean())} over {len(errors):,} series"
        + (f" and {study.settings.seeds} seeds" if study.settings.seeds > 1 else "")
        + (f" ({unscored_count:,} more had no MASE under some model)." if unscored_count else ".")
    )


def _list_tied_models(errors: pd.DataFrame, model: str) -> pd.Index:
    differences = errors.mean() - errors[model].mean()
    return errors.columns[differences.abs() < 10**-MASE_DECIMALS].drop(model)


def _compare_with_reference(study: Study, errors: pd.DataFrame, best_model: str) -> str:
    if REFERENCE_MODEL not in errors:
        return ""
    if REFERENCE_MODEL in (best_model, *_list_tied_models(errors, best_model)):
        return f"No model beats {REFERENCE_MODEL}{' on average' * (study.settings.seeds > 1)}."
    means = errors.mean()
    gain = f"That is {1 - means[best_model] / means[REFERENCE_MODEL]:.0%} below {REFERENCE_MODEL}"
    if len(errors) == 1:
        return f"{gain}; one series cannot show whether that is chance."
    test = run_paired_tests(errors, REFERENCE_MODEL, best_model).set_index("model").loc[best_model]
    # The rank test can favour the reference when the mean rests on a few large gains.
    is_significant = test["p_value"] < ALPHA and test["better"] > len(errors) / 2
    return (
        f"{gain}, with a lower error in {test['better']:,} of the series"
        + ("" if is_significant else ", which could be chance")
        + f" (paired test, {format_p_value(test['p_value'])})."
    )


def _describe_seeds(study: Study, best_model: str) -> str:
    if study.settings.seeds == 1:
        return ""
    by_seed = pivot_seed_mase(study, study.settings.missing)
    is_first = by_seed[best_model] == by_seed.min(axis="columns")
    if is_first.all():
        return "It is the best with every seed."
    others = format_list(by_seed[~is_first].idxmin(axis="columns").unique())
    return (
        f"It is the best with {is_first.sum()} of the {len(by_seed)} seeds; {others} won the rest."
    )


def _describe_complete_data(leaderboard: pd.DataFrame) -> str:
    if "complete_mase" not in leaderboard:
        return ""
    mase = leaderboard["complete_mase"]
    return f"On complete data the best is {mase.idxmin()} (MASE {format_number(mase.min())})."


def _describe_published_model(
    study: Study, leaderboard: pd.DataFrame, best_model: str | None
) -> str:
    if study.forecast is None:
        return "This study has no ensemble, so it publishes no forecast."
    if best_model in (PUBLISHED_MODEL, None) or PUBLISHED_MODEL not in leaderboard.index:
        return "The published forecast is the ensemble's."
    return (
        "The published forecast is still the ensemble's (MASE "
        f"{format_number(leaderboard.at[PUBLISHED_MODEL, 'mase'])}), which was chosen in advance."
    )


def _describe_coverage(leaderboard: pd.DataFrame) -> str:
    coverage = leaderboard.get("coverage_95", {}).get(PUBLISHED_MODEL)
    if pd.isna(coverage):
        return ""
    warning = ", so read them as too narrow" if coverage < MIN_COVERAGE else ""
    return f"The ensemble's 95% intervals held {coverage:.0%} of the test values{warning}."


def _describe_fallbacks(study: Study) -> str:
    is_fallback = study.notes["note"].astype("str").str.startswith("fell back")
    models = study.notes.loc[is_fallback, "model"].unique()
    if not len(models):
        return ""
    return (
        f"Some or all of the scores of {', '.join(models)} are {FALLBACK_MODEL}'s, the fallback "
        "where a model cannot be fitted (see notes.csv)."
    )
