"""The section on validation against WHO's diabetes prevalence."""

from functools import partial

from matplotlib.figure import Figure

from ...analysis.comparison import PAPER_ROW, WhoAnalysis
from ...analysis.ordering import rank_locations
from ...formatting import DASH, format_year_range
from ...study.paper import PAPER_WHO_SCORES
from ...study.results import ExternalValidation
from .. import axes
from ..page import Block, Chart, Note, Section, Table
from ..series import format_subgroup, join_labels
from ..style import BLACK, GREY
from .error_charts import draw_errors
from .report_data import ComparisonReportData

TITLE = "WHO validation"
MAX_LOCATIONS = 4  # in the chart
SIMULATED_WARNING = "Simulated WHO data"
PAPER_CITATION = "A paper in Scientific Reports (15:29137, 2025)"
LEVEL_HEADERS = {
    "who": "WHO, %",
    "gbd": "GBD, %",
    "offset": "Level offset, points",
    "who_trend": "WHO trend, % a year",
    "gbd_trend": "GBD trend, % a year",
    "mae": "MAE on WHO",
    "trend_mae": "MAE of yearly changes",
}


def build_section(data: ComparisonReportData) -> Section:
    external, who = data.external, data.analysis.who
    if external is None or who is None:
        reason = str(data.study.external)
        return Section(TITLE, [Note(f"This stage was skipped. {reason[:1].upper()}{reason[1:]}")])
    names = _get_series_names(external)
    blocks: list[Block] = []
    if data.is_who_simulated:
        blocks.append(Note(f"{SIMULATED_WARNING}: these scores say nothing about real accuracy."))
    introduction = (
        f"Models fitted on the study's data up to {external.origin} were given WHO's prevalence up "
        f"to that year, with no retraining, and forecast "
        f"{format_year_range(external.predictions['year'])}. Errors are in percentage points of "
        "adults. WHO and GBD use different methods, and often different ages, so their levels "
        "differ even where their trends agree."
    )
    if external.notes:
        introduction += f" {external.input} lacks some totals. {' '.join(external.notes)}"
    blocks += [
        introduction,
        _build_chart(data, external, who, names),
        _build_model_table(data, external, who),
        _compare_with_paper(data, who),
        _build_level_table(data, external, who, names),
    ]
    if len(external.left_out):
        models = external.left_out.groupby(["location", "reason"], as_index=False)["model"]
        frame = models.agg(", ".join).set_axis(["Location", "Reason", "Models"], axis="columns")
        blocks.append(Table(frame, "Models that were left out, and why.", collapsed=len(frame) > 8))
    return Section(TITLE, blocks)


def _get_series_names(external: ExternalValidation) -> dict[str, str]:
    """Return the display name of each location's WHO series, in the report's order."""
    series = external.scores[["location", "sex", "age"]].drop_duplicates()
    series = series.assign(
        is_one_sex=series["sex"] != "Both", rank=rank_locations(series["location"])
    )
    return {
        row.location: join_labels(row.location, format_subgroup(row.sex, row.age))
        for row in series.sort_values(["is_one_sex", "age", "rank", "location"]).itertuples()
    }


def _build_chart(
    data: ComparisonReportData,
    external: ExternalValidation,
    who: WhoAnalysis,
    names: dict[str, str],
) -> Chart:
    plotted = dict(list(names.items())[:MAX_LOCATIONS])
    caption = (
        "Above: WHO's prevalence, beside the most comparable prevalence in the study's own data, "
        "where it has one. Below: each model's forecast minus WHO's value, in the test years."
    )
    if data.study.settings.seeds > 1:
        caption += f" Errors are means over {data.study.settings.seeds} seeds."
    if len(names) > MAX_LOCATIONS:
        caption += f" The first {MAX_LOCATIONS} of {len(names):,} series."
    warning = SIMULATED_WARNING if data.is_who_simulated and not data.burden.simulated else ""
    draw = partial(_draw_validation, data, external, who, plotted)
    return Chart("who", caption, draw, 5.4, warning, data.who_credit)


def _draw_validation(
    data: ComparisonReportData,
    external: ExternalValidation,
    who: WhoAnalysis,
    names: dict[str, str],
    figure: Figure,
) -> None:
    titles = [[name] for name in names.values()] + [["Forecast minus actual"]] * len(names)
    panels = axes.create_panels(figure, titles, across=len(names))
    models = list(dict.fromkeys([*data.plotted_models, who.by_model.index[0]]))
    for location, panel, error_panel in zip(names, panels, panels[len(names) :], strict=False):
        levels = external.levels[external.levels["location"] == location].sort_values("year")
        panel.axvline(external.origin + 0.5, color="0.75", linewidth=0.7)
        panel.plot("year", "who", data=levels, color=BLACK, label="WHO")
        if levels["gbd"].notna().any():
            label = f"GBD, {levels['gbd_age'].dropna().iloc[0].lower()}"
            panel.plot("year", "gbd", data=levels, color=GREY, linestyle=":", label=label)
        axes.format_time_axes(panel, "Prevalence, %")
        errors = who.errors[who.errors["location"] == location]
        draw_errors(error_panel, errors, models, "Error, points")
    axes.add_legend(figure, panels)


def _build_model_table(
    data: ComparisonReportData, external: ExternalValidation, who: WhoAnalysis
) -> Table:
    headers = ["Model", "MAE", "RMSE", "MAE of yearly changes", "WHO series"]
    models = who.by_model.index.union(external.left_out["model"].unique(), sort=False)
    means = who.by_model.reindex(models).fillna({"series": 0}).astype({"series": int})
    seed_count = data.study.settings.seeds
    return Table(
        means.reset_index().set_axis(headers, axis="columns"),
        "Mean absolute error (MAE) and root mean squared error (RMSE) against WHO, in percentage "
        f"points, averaged over WHO's series{f' and {seed_count} seeds' * (seed_count > 1)}. "
        "Compare only models that cover the same series. Each series is in external.csv.",
        dict.fromkeys(headers[1:4], "{:.3f}"),
    )


def _compare_with_paper(data: ComparisonReportData, who: WhoAnalysis) -> Block:
    if who.by_income_group.empty:
        low, *_, high = sorted(mae for mae, _ in PAPER_WHO_SCORES.values())
        return (
            f"{PAPER_CITATION} reports an MAE of {low} to {high} points for crude prevalence in "
            "the four World Bank income groups, which was not validated here."
        )
    mae, rmse = (who.by_income_group[score].astype(float) for score in ("mae", "rmse"))
    cells = (mae.map("{:.3f}".format) + " / " + rmse.map("{:.3f}".format)).where(mae.notna(), DASH)
    frame = cells.rename(
        index={PAPER_ROW: "Published in the paper"},
        columns=lambda name: name.removeprefix("World Bank "),
    )
    caption = (
        f"MAE / RMSE by income group, in percentage points. {PAPER_CITATION} published the first "
        "row, for 2015\N{EN DASH}2022. In its authors' code the networks are given the test years, "
        "so those figures are not forecast errors."
    )
    if data.burden.simulated or data.is_who_simulated:
        caption += " Ours come from simulated data and cannot be compared with them."
    return Table(frame.rename_axis("Model").reset_index(), caption)


def _build_level_table(
    data: ComparisonReportData,
    external: ExternalValidation,
    who: WhoAnalysis,
    names: dict[str, str],
) -> Block:
    if who.levels.empty:
        return "The study's data has no prevalence rate like WHO's to set beside it."
    ranked = who.by_model.index
    model = next((model for model in data.plotted_models if model in ranked), ranked[0])
    scores = external.scores[external.scores["model"] == model].set_index("location")
    locations = [location for location in names if location in who.levels.index]
    rows = who.levels.loc[locations].join(scores[["mae", "trend_mae"]]).rename(index=names)
    headers = {"year": "Year"} | LEVEL_HEADERS | {"gbd_age": "GBD's ages"}
    caption = (
        "Level apart from trend. Levels are for the last year in both sources, and trends are the "
        f"EAPC over the years they share. The errors, in points, are those of {model}."
    )
    frame = rows[list(headers)].rename(columns=headers).rename_axis("Location").reset_index()
    return Table(frame, caption, dict.fromkeys(LEVEL_HEADERS.values(), "{:.2f}"))
