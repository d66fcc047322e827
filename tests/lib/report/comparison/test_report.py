from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from burdencast.lib.analysis.burden import analyze_study
from burdencast.lib.analysis.comparison import analyze_comparison
from burdencast.lib.data.table import IHME_CREDIT, KEYS, WHO_CREDIT
from burdencast.lib.report.comparison import (
    accuracy,
    cost,
    external_validation,
    methods,
    robustness,
    summary,
)
from burdencast.lib.report.comparison.line_styles import get_line_style
from burdencast.lib.report.comparison.outputs import build_study_files
from burdencast.lib.report.comparison.report_data import ComparisonReportData
from burdencast.lib.report.page import Chart, Section, Table, format_cells
from burdencast.lib.runtime.files import encode_csv

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

HOSTILE_LABELS = ["<script>document.title='ran'</script>", "=1+1", r"$\nonsense$ & 中国" + "\x07"]


def build_report_data(study):
    return ComparisonReportData(study, analyze_comparison(study), analyze_study(study))


def extract_figure_texts(files):
    return {
        name: " ".join(ElementTree.fromstring(content).itertext())
        for name, content in files.items()
        if name.endswith(".svg")
    }


def format_tables(section):
    shown = [block for block in section.blocks if isinstance(block, Table)]
    return [pd.DataFrame(format_cells(table), columns=table.frame.columns) for table in shown]


@pytest.fixture(scope="module")
def simulated(make_study):
    study = make_study(locations=["Global", *HOSTILE_LABELS], measures=["Deaths"])
    revisions = {"revisions.csv": pd.DataFrame({"change": [0.08]})}
    return build_study_files(
        build_report_data(study),
        [Section("Revisions", ["All moved."])],
        revisions,
        ["It fared well."],
    )


@pytest.fixture(scope="module")
def large_report(make_study):
    locations = [f"Country {n}" for n in range(200)]
    models = ["ensemble", "lstm", "gru", "arima", "drift"]
    return build_study_files(
        build_report_data(make_study(locations, models=models, source="GBD", who="WHO"))
    )


def test_the_burden_comes_first_and_the_comparison_after_its_methods(simulated, open_report):
    page = open_report(simulated)
    headings = page.locator("h2").all_inner_texts()
    assert headings[0] == "Summary"
    assert headings[headings.index("Methods") :][:3] == ["Methods", "Revisions", "Model comparison"]
    opening = page.locator("section").first.inner_text()
    for word in ("MASE", "drift", "ensemble", "paper", "trained"):
        assert word not in opening
    for text in (
        "Projected crude rate, 2031",
        "per 100,000",
        "Since the last release. It fared well.",
        "None of the other 10 had a smaller error than the one used here",
    ):
        assert text in opening
    assert page.locator("figcaption").first.inner_text().startswith("Table 1. Deaths")
    board = page.locator("section", has_text="Leaderboard on")
    assert board.locator("tbody tr").first.inner_text().startswith("ensemble (published)")
    assert "from one run with seed 0" in board.inner_text()
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(extract_figure_texts(simulated))
    assert all(widths)
    page.get_by_role("link", name="Accuracy").click()
    assert -1 < page.get_by_role("heading", name="Accuracy").bounding_box()["y"] < 800


def test_figures_show_the_papers_models(large_report):
    for name in ("backtest", "who"):
        assert {"lstm", "gru", "arima"} <= set(
            extract_figure_texts(large_report)[f"figures/{name}.svg"].split()
        )


def test_a_study_is_projected_again_without_covid_by_its_own_forecaster(make_study, no_figures):
    study = make_study(["Global"], ["Deaths"], models=["ensemble", "drift"])

    def project_half(request):
        assert request.excluded_years == (2020, 2021)
        return SimpleNamespace(to_table=lambda: study.forecast.eval("value = value / 2"))

    files = build_study_files(
        build_report_data(replace(study, forecaster=SimpleNamespace(project=project_half)))
    )
    (row,) = files["without_covid.csv"].itertuples()
    assert (row.year, row.without_covid) == (2031, row.value / 2)
    assert b"-50.0%" in files["report.html"]


def test_the_methods_name_a_sample_and_gaps_only_where_there_are_any(make_study):
    study = make_study(["Global"], ["Deaths"])
    assert "Gaps" not in methods.build_section(build_report_data(study)).blocks[0]
    study = replace(study, table=study.table.query("year != 2000"), sample="We drew 9 series.")
    assert (
        "We drew 9 series. Gaps were filled"
        in methods.build_section(build_report_data(study)).blocks[0]
    )


def test_unknown_model_gets_a_line_style():
    assert get_line_style("a_new_model")["label"] == "a_new_model"


def test_labels_stay_text_in_the_browser(simulated, open_report):
    page = open_report(simulated)
    assert page.locator("script").count() == 0
    assert page.get_by_role("cell", name=HOSTILE_LABELS[0], exact=True).first.is_visible()


def test_labels_stay_text_in_figures_and_spreadsheets(simulated):
    assert r"$\nonsense$ & 中国" in extract_figure_texts(simulated)["figures/forecast.svg"]
    for name in ("scores.csv", "forecast.csv", "burden.csv", "external.csv"):
        assert b"'=1+1," in encode_csv(simulated[name])


def test_600_series_stay_small_and_readable(large_report, open_report):
    assert len(large_report["report.html"]) < 10_000_000
    assert len(large_report["burden.csv"]) == 600
    page = open_report(large_report)
    assert page.evaluate("document.body.scrollHeight") < 20_000
    page.get_by_text("Thumbnails of all 600 series").click()
    assert page.locator(".gallery svg:visible").count() == 600
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_files_have_the_documented_columns(large_report):
    documented = {
        "scores.csv": [*KEYS, "model", "mae", "rmse", "mape", "mase"],
        "predictions.csv": [*KEYS, "model", "year", "actual", "value"],
        "external.csv": ["location", "model", "mae", "rmse"],
        "robustness.csv": ["condition", "level", "imputer", "model", "seed", "residual_increase"],
        "efficiency.csv": ["model", "train_seconds", "predict_seconds", "peak_mb"],
        "forecast.csv": [*KEYS, "year", "value", "lower_95", "upper_95", "extrapolation"],
        "significance.csv": ["test", "model", "against", "p_value"],
        "trials.csv": ["model", "candidate", "validation_mae"],
        "skipped.csv": [*KEYS, "reason"],
    }
    for name, columns in documented.items():
        assert set(columns) <= set(large_report[name]), name
    for name in extract_figure_texts(large_report):
        assert large_report[name.replace(".svg", ".png")].startswith(b"\x89PNG")
        assert large_report[name.replace(".svg", ".pdf")].startswith(b"%PDF")


def test_simulated_data_is_labelled_in_every_file_and_credited_to_no_one(simulated):
    for name in [name for name in simulated if name.endswith(".csv")]:
        assert simulated[name]["source"].astype(str).str.contains("Simulated GBD").all(), name
    assert "revisions.csv" in simulated
    for text in [simulated["report.html"].decode(), *extract_figure_texts(simulated).values()]:
        assert "Simulated data" in text
        assert IHME_CREDIT not in text
        assert WHO_CREDIT not in text


def test_real_data_is_credited(large_report):
    texts = extract_figure_texts(large_report) | {
        "report.html": large_report["report.html"].decode()
    }
    assert all(IHME_CREDIT in text and "Simulated" not in text for text in texts.values())
    assert {name for name in texts if WHO_CREDIT in texts[name]} == {
        "figures/who.svg",
        "report.html",
    }


def test_simulated_who_data_beside_real_gbd_data_is_labelled(make_study):
    files = build_study_files(
        build_report_data(make_study(["Global"], ["Deaths"], models=["drift"], source="GBD"))
    )
    assert set(files["external.csv"]["source"]) == {"GBD and Simulated WHO"}
    assert "source" not in files["scores.csv"]
    labelled = {
        name for name, text in extract_figure_texts(files).items() if "Simulated WHO" in text
    }
    assert labelled == {"figures/who.svg"}
    assert b"Simulated WHO data" in files["report.html"]
    assert WHO_CREDIT.encode() not in files["report.html"]


def test_skipped_stages_are_named_and_write_no_file(make_study, no_figures):
    study = make_study(["A", "B"], ["Deaths"], config="paper", source="Registry", who=None)
    files = build_study_files(
        build_report_data(replace(study, robustness=study.robustness.iloc[:0]))
    )
    assert not {"forecast.csv", "external.csv", "robustness.csv"} & set(files)
    html = files["report.html"].decode()
    for phrase in ("skipped. No WHO input", "publishes no forecast", "removed 20% of training"):
        assert phrase in html
    assert "coverage" not in html
    assert "trend interval" not in html
    assert IHME_CREDIT not in html


def test_a_constant_zero_series_is_reported_without_a_winner(make_study):
    study = make_study(["A"], ["Deaths"], models=["ensemble", "drift"], who=None)
    zeroed = replace(
        study,
        table=study.table.assign(value=0.0, lower=np.nan, upper=np.nan),
        scores=study.scores.assign(mase=np.nan, mape=np.nan, msis=np.nan),
        predictions=study.predictions.assign(actual=0.0, value=0.0, scale=np.nan),
        robustness=study.robustness.assign(mase=np.nan, residual_increase=np.nan),
    )
    files = build_study_files(build_report_data(zeroed))
    assert b"No model is ranked" in files["report.html"]
    assert b">nan" not in files["report.html"]
    assert files["leaderboard.csv"]["undefined"].tolist() == [1, 1]


def test_robustness_tables_give_the_range_over_seeds_of_every_perturbation(make_study):
    study = make_study(["Global"], config="thorough")
    rows = study.robustness.assign(residual_increase=1 + study.robustness["seed"] / 10)
    table = pd.concat(
        format_tables(robustness.build_section(build_report_data(replace(study, robustness=rows))))
    )
    assert len(table) == len(rows.drop_duplicates(["condition", "level", "imputer", "model"]))
    row = table.set_index(["Perturbation", "Model"]).loc[
        ("40% missing in blocks, VAE imputed", "gru")
    ]
    assert row["Residual increase"].split() == ["1.10", "(1.00", "to", "1.20)"]
    assert row["Accuracy drop"] == "+10%"


def test_who_tables_compare_with_the_paper_and_separate_level_from_trend(make_study):
    study = make_study()
    scores = study.external.scores.query("model != 'arima' or location == 'World Bank Low Income'")
    study = replace(study, external=replace(study.external, scores=scores))
    means, paper, levels = format_tables(
        external_validation.build_section(build_report_data(study))
    )
    assert means["Model"].iloc[-1] == "arima"
    paper = paper.set_index("Model")
    assert paper.at["Published in the paper", "High Income"] == "0.581 / 0.639"
    assert paper.at["ensemble", "Mean"] == "0.100 / 0.100"
    assert paper.at["arima", "Mean"] == "\N{EN DASH}"
    expected = ["2021", "12.93", "7.50", "5.43", "2.00", "3.00"]
    assert levels.iloc[0, 1:7].tolist() == expected


def test_who_results_name_their_age_group_and_the_excluded_models(make_study):
    study = make_study(["Global"])
    external = replace(
        study.external,
        scores=study.external.scores.query("model != 'arima'"),
        left_out=pd.DataFrame(
            [{"location": "Global", "model": "arima", "reason": "no reference series"}]
        ),
    )
    means, levels, _ = format_tables(
        external_validation.build_section(build_report_data(replace(study, external=external)))
    )
    assert means.iloc[-1].tolist() == ["arima", *"\N{EN DASH}" * 3, "0"]
    assert levels.iloc[0, [0, -1]].tolist() == ["Global, 18+ years", "All ages"]


def test_an_input_with_no_source_goes_by_its_name_and_is_offered_ihmes_notice(
    make_study, no_figures
):
    study = make_study(["A"], ["Deaths"], config="paper", source="User", who=None)
    html = build_study_files(build_report_data(study))["report.html"].decode()
    assert f"If it comes from GBD, print: {IHME_CREDIT}" in html
    assert ">User<" not in html


@pytest.fixture(scope="module")
def paper(make_study):
    return build_report_data(make_study(["Peru", "Chile"], ["Deaths"], config="paper"))


def draw_chart(section, name):
    (chart,) = (b for b in section.blocks if isinstance(b, Chart) and b.name == name)
    figure = Figure(figsize=(chart.width, chart.height))
    chart.draw(figure)
    return chart, [{line.get_label(): line for line in panel.lines} for panel in figure.axes]


def test_paper_report_has_the_tables_of_the_paper(paper):
    leaderboard, samples = format_tables(summary.build_section(paper))
    first = paper.analysis.leaderboard.iloc[0]
    assert " ".join(
        leaderboard.at[0, "MASE"].split()
    ) == "{mase:.2f} ({mase_min:.2f} to {mase_max:.2f})".format(**first)
    assert leaderboard.at[0, "MASE on complete data"].startswith(f"{first['mase'] / 2:.2f} (")
    assert (
        "20% of each series' training values were removed"
        in summary.build_leaderboard_table(paper).caption
    )
    assert samples.iloc[0, 1:].tolist() == ["25", "2", "7"]

    mae, rmse, *_, tukey, _ = format_tables(accuracy.build_section(paper))
    scores = paper.study.scores.set_index(["location", "model"]).loc["Peru", "gru"]
    for table, name in [(mae, "mae"), (rmse, "rmse")]:
        (cell,) = table.loc[table["", "Series"].str.contains("Peru"), (name.upper(), "gru")]
        mean, sd = (float(word.strip("()").replace(",", "")) for word in cell.split())
        assert (mean, sd) == pytest.approx((scores[name], scores[f"{name}_sd"]), rel=0.05)
    assert len(tukey) == 6
    assert {*tukey["Model"], *tukey["Against"]} == {"transformer_vae", "lstm", "gru", "arima"}

    tuned, _, arima, aics, _ = format_tables(cost.build_section(paper))
    assert tuned.loc[tuned["Model"] == "gru", "Settings of"].tolist() == [
        "this study, for 2 of 2 series",
        "the paper",
    ]
    assert arima.iloc[0, 2:].tolist() == ["-4.00 (p = 0.020)", "(1, 1, 0)", "8.0"]
    assert aics.iloc[0, 1:].tolist() == ["9.0", "8.0"]
    assert "change of trend" in format_tables(robustness.build_section(paper))[-1].iat[0, 1]


def test_backtest_chart_marks_imputed_years_and_plots_forecast_minus_actual(paper):
    chart, (history, errors, *_) = draw_chart(accuracy.build_section(paper), "backtest")
    assert "20% of each series' training values were removed" in chart.caption
    assert list(history["Imputed"].get_xdata()) == [1995, 2005]
    rows = paper.study.predictions.query("model == 'arima' and seed == 0 and location == 'Chile'")
    np.testing.assert_allclose(errors["arima"].get_ydata(), rows["value"] - rows["actual"])


def test_who_chart_plots_forecast_minus_actual_in_the_test_years(paper):
    _, (*_, errors) = draw_chart(external_validation.build_section(paper), "who")
    assert list(errors["arima"].get_xdata()) == list(range(2015, 2023))
    np.testing.assert_allclose(errors["arima"].get_ydata(), -0.4)


def test_model_name_stays_visible_in_the_robustness_table_at_390_pixels(simulated, open_report):
    page = open_report(simulated)
    page.set_viewport_size({"width": 390, "height": 800})
    table = page.locator("figure", has_text="Robustness to incomplete data").locator(".scroll")
    assert table.evaluate("element => (element.scrollLeft = 1000, element.scrollLeft)") > 100
    cell = table.get_by_role("cell", name="ensemble", exact=True)
    assert 0 <= cell.bounding_box()["x"] < 50
