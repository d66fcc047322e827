"""The paragraphs and tables on whether the models differ by more than chance."""

import pandas as pd

from ...formatting import format_list, format_number, format_p_value
from ...study.paper import PAPER_MODELS
from ...study.significance import ALL_FAMILY, ALPHA, PAPER_FAMILY, compute_min_p_value
from ..page import Block, Table
from .report_data import ComparisonReportData


def build_blocks(data: ComparisonReportData) -> list[Block]:
    """Return the tests of the paper's models, and then those of all models."""
    tests = data.analysis.significance
    if tests.empty:
        return ["Testing a difference between models needs at least two series and two models."]
    series_count, model_count = data.analysis.mase.shape
    blocks: list[Block] = []
    if len(paper_tests := tests[tests["family"] == PAPER_FAMILY]):
        models = [model for model in PAPER_MODELS if model in data.analysis.mase]
        anova = _describe_anova(paper_tests, series_count, len(models))
        blocks += [
            f"Among the paper's models ({format_list(models)}), a one-way ANOVA of MASE {anova}.",
            _build_tukey_table(paper_tests, series_count),
        ]
    tests = tests[tests["family"] == ALL_FAMILY]
    text = (
        f"Among all {model_count} models, where one poor baseline can decide it, the ANOVA "
        f"{_describe_anova(tests, series_count, model_count)}. "
        "It and Tukey's test treat each model's errors as a separate sample, though all models "
        "forecast the same series. The paired test (Wilcoxon's signed-rank test, with Holm's "
        "adjustment) compares them series by series, and suits this data better. Series that share "
        "a location or cause are not independent, so all these p-values are optimistic."
    )
    if compute_min_p_value(series_count, model_count) >= ALPHA:
        text += (
            f" With {series_count} series the paired test cannot reach p < {ALPHA}, whatever the "
            "scores."
        )
    return [*blocks, text, _build_paired_table(data, tests)]


def _describe_anova(tests: pd.DataFrame, series_count: int, model_count: int) -> str:
    anova = tests[tests["test"] == "anova"].iloc[0]
    if pd.isna(anova["p_value"]):
        return "is undefined"
    return (
        f"gives F({model_count - 1}, {model_count * (series_count - 1)}) = "
        f"{format_number(anova['statistic'])}, {format_p_value(anova['p_value'])}"
    )


def _build_tukey_table(tests: pd.DataFrame, series_count: int) -> Table:
    headers = {
        "model": "Model",
        "against": "Against",
        "difference": "Difference in MASE",
        "better": "Series where it is better",
        "statistic": "q",
        "p_value": "Tukey p",
    }
    return Table(
        tests.loc[tests["test"] == "tukey", list(headers)].rename(columns=headers),
        f"Tukey's test of each pair of the paper's models, over {series_count:,} series. A "
        "negative difference favours the first model.",
        {"Tukey p": _format_p_cell, "Difference in MASE": "{:+.2f}", "q": "{:.2f}"},
    )


def _build_paired_table(data: ComparisonReportData, tests: pd.DataFrame) -> Table:
    best = data.analysis.best_model
    paired = tests[(tests["test"] == "wilcoxon") & (tests["against"] == best)].set_index("model")
    tukey = tests[(tests["test"] == "tukey") & tests[["model", "against"]].eq(best).any(axis=1)]
    tukey = tukey.set_index(tukey["model"].where(tukey["model"] != best, tukey["against"]))
    frame = pd.DataFrame(
        {
            f"MASE above {best}": paired["difference"],
            f"Series where it beats {best}": paired["better"],
            "Tukey p": tukey["p_value"],
            "Paired p": paired["p_value"],
        }
    )
    frame = data.sort_by_rank(frame.rename_axis("model").reset_index())
    return Table(
        frame.rename(columns={"model": "Model"}),
        f"Each model against the best, over {len(data.analysis.mase):,} series. significance.csv "
        "has the other comparisons.",
        dict.fromkeys(["Tukey p", "Paired p"], _format_p_cell),
    )


def _format_p_cell(value: float) -> str:
    return format_p_value(value).removeprefix("p ").removeprefix("= ")
