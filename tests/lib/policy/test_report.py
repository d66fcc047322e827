"""Each policy result has a section in the burden report, a sheet and a CSV file."""

import io

import pandas as pd
import pytest
from mortality import simulate_deaths

from burdencast.configs.scenarios import load_scenarios
from burdencast.lib import compute_premature_mortality, evaluate_target
from burdencast.lib.analysis.burden import ReportOptions, analyze_request
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.report.burden.document import render_burden_report
from burdencast.lib.report.burden.report_data import ReportData

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def render_report(table, options=None, to=2035):
    analysis = analyze_request(ForecastRequest.from_table(table, to=to), options)
    return render_burden_report(ReportData(analysis, ["simulated.csv"]))


@pytest.fixture(scope="module")
def table():
    deaths = simulate_deaths().query("location == 'Peru' and sex == 'Both'")
    prevalence = deaths[deaths["age"] == "Age-standardized"].assign(measure="Prevalence")
    return pd.concat([deaths, prevalence])


def test_report_has_targets_premature_mortality_and_scenarios(table, no_figures):
    scenarios = load_scenarios({"=<b>halt</b>": {"start_year": 2025, "annual_change": 0}})
    files = render_report(table, ReportOptions(scenarios=scenarios))
    html = files["report.html"].decode().replace("&#39;", "'")
    for text in ("rise in diabetes be halted", "only diabetes' part", "no estimate of a policy's"):
        assert text in html
    assert "<b>halt" not in html
    sheets = pd.read_excel(io.BytesIO(files["table1.xlsx"]), sheet_name=None, engine="calamine")
    assert {"Halt the rise", "Premature mortality", "SDG 3.4"} < set(sheets)
    assert set(sheets["Scenarios"]["scenario"]) == {"reference", "=<b>halt</b>"}

    expected = evaluate_target(table, 0, 2010, 2030, where="measure=Prevalence")
    assert files["targets.csv"]["probability"].item() == pytest.approx(
        expected["probability"].item()
    )
    history = files["premature_mortality.csv"].query("not projected")
    assert history["value"].tolist() == compute_premature_mortality(table)["value"].tolist()
    target = files["premature_mortality_target.csv"].iloc[0]
    projected = files["premature_mortality.csv"].query("year == 2030")["value"].item()
    assert target["projected_value"] == pytest.approx(projected)
    assert target["probability"] < 0.025 and target["projected_change_lower"] > -33.3


def test_report_omits_what_the_table_cannot_give(table, no_figures):
    files = render_report(table[table["age"].isin(["All ages", "Age-standardized"])], to=2025)
    assert not {"targets.csv", "premature_mortality.csv", "scenarios.csv"} & set(files)
    assert b"project it to 2030 or later" in files["report.html"]
