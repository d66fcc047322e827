"""The files of a progression run. They hold summaries, and no patient's row."""

from functools import partial

from ...formatting import format_number
from ...progression.experiments import Experiments
from ...progression.model import RESEARCH_ONLY
from ...progression.patients import BUNDLED_FEATURES, BUNDLED_SOURCE
from ...progression.search import BASELINE_MODELS, TUNED_MODELS, build_grid
from ...runtime.files import encode_csv
from ..page import Block, Chart, Fact, Facts, Note, Page, Section, Table, render_page
from . import charts

PAPER = "Lyaqini and Nachaoui (2021), doi 10.23939/mmc2021.04.726"


def render_output_files(experiments: Experiments) -> dict[str, bytes]:
    tables = {
        "scores.csv": experiments.summarize_scores(),
        "splits.csv": experiments.get_split_scores(),
        "importance.csv": experiments.summarize_importance(),
        "corruption.csv": experiments.corruption,
        "coverage.csv": experiments.coverage,
        "columns.csv": experiments.cohort.summarize_columns(),
        "timings.csv": experiments.reproduction.timings,
    }
    cohort = experiments.cohort
    if len(cohort.duplicates):
        tables["copies.csv"] = cohort.duplicates
    sections = [
        _build_summary_section,
        _build_data_section,
        _build_comparison_section,
        _build_corruption_section,
        _build_intervals_section,
        _build_features_section,
        _build_paper_section,
    ]
    page = Page(
        "Disease progression by kernel regression",
        f"Predicting {cohort.target_name!r} for {len(cohort.unique_patients):,} patients in "
        f"{cohort.source}",
        [section(experiments) for section in sections],
        credit=f"Data: {cohort.source}",
    )
    return {name: encode_csv(table) for name, table in tables.items()} | render_page(page)


def format_summary(experiments: Experiments) -> str:
    mae = experiments.comparison.scores.pivot_table("mae", "split", "model")
    mean = mae.mean()
    kernel_range = " to ".join(map(format_number, mae["kernel"].agg(["min", "max"])))
    baseline = mean[list(BASELINE_MODELS)].idxmin()
    return (
        f"The kernel model's held-out MAE is {format_number(mean['kernel'])}, against "
        f"{format_number(mean[baseline])} for the best baseline, {baseline}. It has the "
        f"lower error of the two on {(mae['kernel'] < mae[baseline]).sum()} of {len(mae)} splits, "
        f"and its own MAE varies between splits from {kernel_range}."
    )


def _build_summary_section(experiments: Experiments) -> Section:
    kernel = experiments.summarize_scores().set_index("model").loc["kernel"]
    interval_95 = experiments.summarize_coverage().loc[95]
    split = experiments.splits[0]
    facts = [
        Fact("Held-out MAE", format_number(kernel["mae"]), "in the target's units"),
        Fact("Relative error", format_number(kernel["relative_error"]), "1 = predicting the mean"),
        Fact(
            "95% intervals cover",
            f"{interval_95['coverage']:.1%}",
            f"at \N{PLUS-MINUS SIGN} {format_number(interval_95['width'] / 2)}",
        ),
    ]
    protocol = (
        f"Scores are means over {len(experiments.splits)} random splits. The first has "
        f"{len(split.train.unique_patients):,} training and {len(split.test.unique_patients):,} "
        "held-out patients. Imputation, scaling, tuning and feature selection see a split's "
        "training patients only."
    )
    notes = [Note(note) for note in (*experiments.cohort.reading_notes, *experiments.cohort.notes)]
    return Section(
        "Summary",
        [format_summary(experiments), Facts(facts), protocol, *notes, Note(RESEARCH_ONLY)],
    )


def _build_data_section(experiments: Experiments) -> Section:
    cohort = experiments.cohort
    table = cohort.summarize_columns()
    if cohort.source == BUNDLED_SOURCE:
        table.insert(1, "meaning", table["column"].map(BUNDLED_FEATURES))
    text = (
        f"Rows: {len(cohort):,}. Patients: {len(cohort.unique_patients):,}. Features: "
        f"{cohort.features.shape[1]}. The target is {cohort.target_name!r}."
    )
    caption = "Each feature and the target. q1 and q3 are the quartiles."
    return Section("The data", [text, Table(table, caption)])


def _build_comparison_section(experiments: Experiments) -> Section:
    tuning = experiments.settings.tuning
    scores = experiments.summarize_scores()
    method = (
        f"Each model picks the best of {len(build_grid('kernel', tuning))} settings by "
        f"{tuning.folds}-fold cross-validated MAE on up to {tuning.max_rows:,} training patients. "
        "Relative error is the norm of the errors over the norm of the targets, centred on the "
        "training mean."
    )
    table = scores[scores["model"].isin(TUNED_MODELS)].drop(columns=["features", "splits"])
    return Section(
        "The tuned model beside the baselines",
        [
            method,
            Table(table, "Held-out scores, with their standard deviation (sd) over the splits."),
            Chart(
                "comparison",
                "A dot per split; the bar is the mean. The splits share patients, so they are "
                "not independent samples.",
                partial(charts.draw_comparison, experiments),
                height=2.4,
            ),
        ],
    )


def _build_corruption_section(experiments: Experiments) -> Section:
    method = (
        "A fraction of the training targets is raised by "
        f"{experiments.settings.corruption.size:g} standard "
        "deviations, as by errors of entry. Every model is tuned and fitted on the corrupted "
        "targets and scored on clean held-out ones, over the first "
        f"{experiments.corruption['split'].nunique()} splits. "
        "The kernel model and svr have an absolute "
        "loss, which limits the pull of any one target; ridge and kernel_ridge square it."
    )
    table = experiments.summarize_corruption().reset_index(names="corrupted")
    return Section(
        "When training targets are wrong",
        [
            method,
            Table(table, "Held-out MAE.", formats={"corrupted": "{:.0%}"}),
            Chart(
                "corruption",
                "The scales differ.",
                partial(charts.draw_corruption, experiments),
                height=3,
            ),
        ],
    )


def _build_intervals_section(experiments: Experiments) -> Section:
    model = experiments.model
    method = (
        f"The registered model is tuned and fitted on {model.training_patients:,} patients. Its "
        f"out-of-fold errors on {model.calibration_patients:,} set its intervals (cross-conformal "
        f"prediction): \N{PLUS-MINUS SIGN} {format_number(model.radii[80])} at 80% and "
        f"\N{PLUS-MINUS SIGN} {format_number(model.radii[95])} at 95%. They cover on average over "
        "patients like these, not within every subgroup, and not in another population."
    )
    table = Table(
        experiments.summarize_coverage().reset_index(),
        "The same procedure on each split's training patients, tested on its held-out ones.",
        formats={"level": "{}%", "coverage": "{:.1%}", "coverage_sd": "{:.1%}"},
    )
    return Section("Prediction intervals", [method, table])


def _build_features_section(experiments: Experiments) -> Section:
    table = experiments.summarize_importance()
    if experiments.cohort.source == BUNDLED_SOURCE:
        table.insert(1, "meaning", table["feature"].map(BUNDLED_FEATURES))
    return Section(
        "Features",
        [
            "Importance is the rise in the tuned model's cross-validated MAE, within the training "
            "patients, when one feature is shuffled. Correlated features share their importance, "
            "and it says nothing about cause.",
            Chart(
                "importance",
                "The leading features: mean and standard deviation over the splits.",
                partial(charts.draw_importance, experiments),
            ),
            Table(table, "All features", collapsed=True),
            Chart(
                "correlation",
                "The leading numeric features and the target, over all patients.",
                partial(charts.draw_correlation, experiments),
                height=5,
            ),
        ],
    )


def _build_paper_section(experiments: Experiments) -> Section:
    paper, scores = experiments.settings.paper, experiments.reproduction.scores
    means = experiments.summarize_reproduction()
    exact = means.loc["newton", "all"].map(format_number)
    text = (
        f"The experiment of {PAPER}, untuned: sigma {paper.sigma:g}, alpha {paper.alpha:g}, lambda "
        f"{paper.regularization:g}, the target centred and the features scaled as there. The "
        f"exact minimum (newton) has a relative error of {exact['relative_error']} on "
        f"held-out patients and {exact['training_relative_error']} on training patients."
    )
    if experiments.cohort.source == BUNDLED_SOURCE:
        text += " The paper reports 0.0024 for Adam and 0.05 for SGD."
    blocks: list[Block] = [
        text,
        Table(means.reset_index(), "Means over the splits. The cost is on the training patients."),
        Table(
            experiments.summarize_timings(),
            "Time to the same objective: medians over the splits on which a solver reached it "
            f"within {paper.steps:,} passes. A pass of newton solves a linear system. Seconds are "
            "processor time on one core, without building the kernel matrix.",
            formats={"passes": "{:.0f}"},
        ),
        Chart(
            "cost",
            "The cost on the first split.",
            partial(charts.draw_cost_curves, experiments),
            height=3,
        ),
        Chart(
            "predicted",
            "The first split's held-out patients.",
            partial(charts.draw_predictions, experiments),
        ),
    ]
    if (scores["features"] != "all").any():
        caption = "The same with two features. Our pair is each split's two most important."
        if experiments.cohort.source == BUNDLED_SOURCE:
            caption += " The paper's pair is bmi+s3."
        blocks.append(
            Chart(
                "two_features", caption, partial(charts.draw_predictions, experiments, pairs=True)
            )
        )
    caption = "The smoothed loss approaches the absolute loss as alpha grows."
    return Section(
        "The paper's experiment", [*blocks, Chart("loss", caption, charts.draw_loss_function, 2.8)]
    )
