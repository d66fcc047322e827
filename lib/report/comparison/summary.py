"""The first section of the model comparison: the data, and the leaderboard."""

import pandas as pd

from ....configs.study import BASELINES
from ...formatting import format_interval, format_quantity, format_year_range
from ...study.leaderboard import PUBLISHED_MODEL, REFERENCE_MODEL
from ..page import Block, Fact, Facts, Note, Section, Table
from .report_data import MAX_EXPANDED_ROWS, ComparisonReportData

# The header and the format of each column of the leaderboard.
LEADERBOARD_COLUMNS = {
    "mase": ("MASE", "{:.2f}"),
    "mase_sd": ("SD over seeds", "{:.2f}"),
    "complete_mase": ("MASE on complete data", "{:.2f}"),
    "median_mase": ("Median MASE", "{:.2f}"),
    "gain_over_drift": ("Gain over drift", "{:z.0%}"),
    "mape": ("MAPE, %", "{:.2f}"),
    "coverage_80": ("80% coverage", "{:.0%}"),
    "coverage_95": ("95% coverage", "{:.0%}"),
    "msis": ("MSIS", "{:.1f}"),
    "wins": ("Series won", "{:,}"),
    "undefined": ("No MASE", "{:,}"),
}
SAMPLE_HEADERS = {
    "name": "Series",
    "train_values": "Training values",
    "removed_values": "Of which removed",
    "test_values": "Test values",
}


def build_section(data: ComparisonReportData) -> Section:
    study = data.study
    introduction = (
        f"To be compared, each model saw only the years up to {study.origin} and forecast "
        f"{data.test_years}. The score is the mean absolute scaled error (MASE): a model's mean "
        "absolute error, divided by the series' mean absolute yearly change, so that counts and "
        f"rates weigh alike. Lower is better. The reference is {REFERENCE_MODEL}, which continues "
        "the straight line from a series' first value to its last."
    )
    if study.forecast is not None:
        introduction += (
            f" The method behind the published projection is named {PUBLISHED_MODEL}. That "
            f"projection uses all years up to {study.table['year'].max()}."
        )
    blocks: list[Block] = [introduction, *filter(None, [study.sample])]
    if data.removal_note:
        advice = "The scores on complete data show what that cost. imputed.csv lists the years."
        blocks.append(Note(f"{data.removal_note} {advice}"))
    facts = [_build_data_fact(data), _build_best_model_fact(data), *_build_coverage_facts(data)]
    blocks += [Facts(facts), data.analysis.summary]
    blocks += [build_leaderboard_table(data), _build_sample_table(data)]
    return Section("Model comparison", blocks)


def format_plain_summary(data: ComparisonReportData) -> str:
    """Return the paragraph for the report's summary, whose readers know no model's name."""
    ranked = data.analysis.leaderboard.dropna(subset="mase")["model"].tolist()
    text = (
        f"We tested {format_quantity(len(data.models), 'forecasting method')} on "
        f"{data.test_years}, years that were hidden from them."
    )
    if data.study.forecast is None:
        return f"{text} This study only compares them, and publishes no forecast."
    if PUBLISHED_MODEL in ranked and len(ranked) > 1:
        rank, other_count = ranked.index(PUBLISHED_MODEL), len(ranked) - 1
        subject = f"{ {0: 'None', 1: 'One'}.get(rank, rank) } of the other {other_count} had a"
        if other_count == 1:
            subject = "The other had a" if rank else "The other had no"
        text += f" {subject} smaller error than the one used here, which was chosen beforehand."
    return f"{text} The details follow the methods."


def build_leaderboard_table(data: ComparisonReportData) -> Table:
    leaderboard, settings = data.analysis.leaderboard, data.study.settings
    columns = [c for c in LEADERBOARD_COLUMNS if c in leaderboard and leaderboard[c].notna().any()]
    if not leaderboard["undefined"].any():
        columns.remove("undefined")
    frame, formats = leaderboard[columns].copy(), dict(LEADERBOARD_COLUMNS.values())
    for name in ("mase", "complete_mase"):
        if name in frame and f"{name}_min" in leaderboard:
            frame[name] = format_seed_ranges(leaderboard, name)
            del formats[LEADERBOARD_COLUMNS[name][0]]
    frame = frame.rename(columns=lambda name: LEADERBOARD_COLUMNS[name][0])
    roles = {PUBLISHED_MODEL: " (published)"} | dict.fromkeys(BASELINES, " (baseline)")
    frame.insert(0, "Model", [model + roles.get(model, "") for model in leaderboard["model"]])

    seeds = f"and {settings.seeds} seeds, with the range over seeds in brackets."
    if settings.seeds == 1:
        seeds = f"from one run with seed {settings.seed}. Another seed can reorder close models."
    scores = data.study.scores
    no_mape_count = scores["mape"].isna().groupby(scores["model"]).sum().min()
    sentences = [
        f"Leaderboard on {data.test_years}: means over {len(data.analysis.mase):,} series {seeds}",
        data.removal_note,
        "Lower is better for MASE and MAPE (the mean absolute percentage error).",
        "So it is for MSIS, the 95% interval's width plus a penalty for misses, scaled as MASE is."
        * ("msis" in columns),
        f"MAPE is undefined for {no_mape_count:,} series." if no_mape_count else "",
    ]
    return Table(frame, " ".join(filter(None, sentences)), formats)


def format_seed_ranges(rows: pd.DataFrame, name: str) -> list[str]:
    """Format the column `name` as "mean (min to max)", or the mean alone if the seeds agree."""
    return [
        format_interval(mean, low if high - low > 1e-9 else float("nan"), high, pattern=",.2f")
        for mean, low, high in rows[[name, f"{name}_min", f"{name}_max"]].astype(float).to_numpy()
    ]


def _build_sample_table(data: ComparisonReportData) -> Table:
    study = data.study
    samples = data.add_series_names(study.samples)[list(SAMPLE_HEADERS)]
    if not study.settings.missing:
        samples = samples.drop(columns="removed_values")
    caption = (
        f"Sample counts: the yearly values of each series up to {study.origin} and in "
        f"{data.test_years}. The settings were selected within the training years."
    )
    is_long = len(samples) > MAX_EXPANDED_ROWS
    return Table(samples.rename(columns=SAMPLE_HEADERS), caption, collapsed=is_long)


def _build_data_fact(data: ComparisonReportData) -> Fact:
    study = data.study
    detail = f"{data.series_count:,} series, {format_year_range(study.table['year'])}"
    detail += f"; tested on the years after {study.origin}"
    if len(study.skipped):
        detail += f"; {len(study.skipped):,} not scored"
    return Fact("Data", data.burden.data_name, detail)


def _build_best_model_fact(data: ComparisonReportData) -> Fact:
    if data.analysis.best_model is None:
        return Fact("Best model", "None", "no series has a scaled error")
    best = data.analysis.leaderboard.iloc[0]
    detail = f"MASE {best['mase']:.2f}"
    if best["gain_over_drift"] > 0:
        detail += f", {best['gain_over_drift']:.0%} below {REFERENCE_MODEL}"
    if missing := data.study.settings.missing:
        detail += f", with {missing:.0%} of the training values removed"
    return Fact("Best model", data.analysis.best_model, detail)


def _build_coverage_facts(data: ComparisonReportData) -> list[Fact]:
    model = data.plotted_models[0]
    scores = data.analysis.leaderboard.set_index("model").loc[model]
    if pd.isna(scores.get("coverage_95")):
        return []
    horizon = format_quantity(data.study.predictions["year"].max() - data.study.origin, "year")
    detail = (
        f"of test values up to {horizon} ahead, for {model}; its 80% interval held "
        f"{scores['coverage_80']:.0%}"
    )
    return [Fact("95% interval coverage", f"{scores['coverage_95']:.0%}", detail)]
