"""Tests of whether models differ by more than chance. `errors` is always MASE [series, model]."""

import itertools

import numpy as np
import pandas as pd
from scipy import stats

from .paper import PAPER_MODELS

ALPHA = 0.05
COLUMNS = ["test", "model", "against", "series", "difference", "better", "statistic", "p_value"]
PAPER_FAMILY, ALL_FAMILY = "paper", "all"  # which models a test compares


def run_significance_tests(errors: pd.DataFrame, references: list[str]) -> pd.DataFrame:
    """Return COLUMNS and `family` for every test; no rows with fewer than two series or models.

    First come the ANOVA and Tukey's test of the paper's models, if two are present. Then come those
    of all models, and the paired tests against each of `references`.
    """
    if min(errors.shape) < 2:
        return pd.DataFrame(columns=[*COLUMNS, "family"])
    families = {PAPER_FAMILY: errors.filter(PAPER_MODELS), ALL_FAMILY: errors}
    parts = [
        run_test(family_errors).assign(family=family)
        for family, family_errors in families.items()
        for run_test in (run_anova, run_tukey_tests)
        if family_errors.shape[1] > 1
    ]
    parts.append(run_paired_tests(errors, *references).assign(family=ALL_FAMILY))
    tests = pd.concat(parts, ignore_index=True).assign(series=len(errors))
    return tests.astype({"better": "Int64"})[[*COLUMNS, "family"]]


def run_anova(errors: pd.DataFrame) -> pd.DataFrame:
    """One-way ANOVA over models, as in the paper. It ignores that the series are shared."""
    result = (
        stats.f_oneway(*errors.to_numpy().T)
        if _compute_within_variance(errors)
        else (np.nan, np.nan)
    )
    return pd.DataFrame([("anova", *result)], columns=["test", "statistic", "p_value"])


def run_tukey_tests(errors: pd.DataFrame) -> pd.DataFrame:
    """Tukey's honestly significant difference for each pair of models."""
    pairs = _compare_pairs(errors, list(itertools.combinations(errors.columns, 2))).assign(
        test="tukey"
    )
    if not _compute_within_variance(errors):
        return pairs.assign(statistic=np.nan, p_value=np.nan)
    p_values = stats.tukey_hsd(*errors.to_numpy().T).pvalue[np.triu_indices(errors.shape[1], 1)]
    ranges = pairs["difference"].abs() / np.sqrt(_compute_within_variance(errors) / len(errors))
    return pairs.assign(statistic=ranges, p_value=p_values)


def run_paired_tests(errors: pd.DataFrame, *references: str) -> pd.DataFrame:
    """Wilcoxon's signed-rank test of each other model against each reference that is present.

    Holm's adjustment is made within each reference's tests. Two references meet twice, and both
    rows get the larger p-value.
    """
    present = [name for name in dict.fromkeys(references) if name in errors]
    tests = pd.concat(
        [_test_against_reference(errors, name) for name in present], ignore_index=True
    )
    pair = tests[["model", "against"]].agg(lambda names: " ".join(sorted(names)), axis=1)
    return tests.assign(p_value=tests.groupby(pair)["p_value"].transform("max"))


def _test_against_reference(errors: pd.DataFrame, against: str) -> pd.DataFrame:
    others = errors.columns.drop(against)
    statistics, p_values = zip(
        *(_run_signed_rank_test((errors[model] - errors[against]).to_numpy()) for model in others),
        strict=True,
    )
    return _compare_pairs(errors, [(model, against) for model in others]).assign(
        test="wilcoxon", statistic=statistics, p_value=_adjust_p_values(np.array(p_values))
    )


def _adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's adjustment. statsmodels' version runs the garbage collector, which is slow."""
    order = p_values.argsort()
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[order.argsort()]


def compute_min_p_value(series_count: int, model_count: int) -> float:
    """Return the paired test's adjusted p-value for a model that is better in every series."""
    return min((model_count - 1) * 0.5 ** (series_count - 1), 1)


def _run_signed_rank_test(differences: np.ndarray) -> tuple[float, float]:
    differences = differences[differences != 0]
    if len(differences) < 2:
        return 0.0, 1.0
    result = stats.wilcoxon(differences)
    return float(result.statistic), float(result.pvalue)


def _compare_pairs(errors: pd.DataFrame, pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """Return each pair's difference in mean MASE, and the count of series where the first wins."""
    differences = [
        errors[model].to_numpy() - errors[against].to_numpy() for model, against in pairs
    ]
    return pd.DataFrame(pairs, columns=["model", "against"]).assign(
        difference=np.mean(differences, axis=1), better=np.less(differences, 0).sum(axis=1)
    )


def _compute_within_variance(errors: pd.DataFrame) -> float:
    """Return the pooled variance within models."""
    return float(errors.var().mean())
