import pandas as pd
import pytest

from burdencast.lib.formatting import DASH
from burdencast.lib.report.burden import table_one
from burdencast.lib.report.burden.document import render_burden_report


def test_table_has_row_per_location_with_count_and_rate(reports, peru_data):
    table = reports.build_first_table(peru_data)
    assert table.index[2:5].tolist() == ["All 2 locations, Male", "Peru", "Peru, Female"]
    years = ["1990", "2021", "2025, projected", "2031, projected"]
    assert table["Number"].columns[:4].tolist() == years
    assert table.at["Chile", ("Number", "1990")] == "20,200 (18,200 to 22,200)"
    rates = table["Age-standardized rate, per 100,000"].loc["Chile"]
    assert rates["EAPC, % a year"] == "-1.00 (-1.00 to -1.00)"
    assert rates["2031, projected"].endswith("\N{DAGGER}")


def test_projected_change_has_the_levels_interval_type(reports, make_counts, make_forecast):
    table = make_counts({"Peru": 100})
    forecast = make_forecast(table).assign(change_lower_95=-30.0, change_upper_95=80.0)
    data = reports.build_data(table, forecast)
    cell = reports.build_first_table(data).at["Peru", ("Number", f"Change, %, 2021{DASH}2031")]
    assert cell == "16.1 (-30.0 to 80.0)"
    assert "later releases" in " ".join(table_one.list_footnotes(data))


def test_locations_are_nested_and_counts_share_one_unit(reports, make_counts):
    sizes = {"Nepal": 2e6, "Global": 1.3e9, "Chile": 3e6, "South Asia": 9e7, "India": 8e7}
    sizes |= {"Southern Latin America": 9e6, "High-income": 8e7, "Bhutan": 4e5}
    (table,) = table_one.build_tables(reports.build_data(make_counts(sizes)))
    rows = zip(
        table.indents,
        table.frame["", "Location"],
        table.frame["Number, millions", "2021"],
        strict=True,
    )
    assert list(rows) == [
        (0, "Global", "1,300"),
        (1, "High-income", "80.0"),
        (2, "Southern Latin America", "9.00"),
        (3, "Chile", "3.00"),
        (1, "South Asia", "90.0"),
        (2, "India", "80.0"),
        (2, "Nepal", "2.00"),
        (2, "Bhutan", "0.400"),
    ]


def test_standardized_rate_of_adults_names_their_ages(reports, make_counts):
    table = make_counts({"Peru": 9}, metric="Rate", age="18+ years, age-standardized")
    printed = reports.build_first_table(reports.build_data(table))
    assert printed.index.tolist() == ["Peru, 18+ years"]
    assert printed.columns[0][0] == "Age-standardized rate, per 100,000"


def test_cell_names_a_year_that_differs_from_its_column(reports, make_counts):
    table = make_counts({"A": 9, "B": 8, "C": 7}).query("location != 'C' or year >= 2000")
    cells = reports.build_first_table(reports.build_data(table)).loc["C", "Number"]
    assert cells["1990"].endswith(" in 2000")
    assert cells[f"Change, %, 1990{DASH}2021"].endswith(f" in 2000{DASH}2021")


def test_percent_is_shown_as_share_of_all_causes(reports, make_counts, no_figures):
    data = reports.build_data(
        make_counts({"Global": 0.063}, measure="Prevalence", metric="Percent")
    )
    cell = reports.build_first_table(data).at["Global", ("Share, % of all causes", "2021")]
    assert cell == "6.30"
    assert "6.30% of all causes" in reports.render_summary(data)
    assert render_burden_report(data)["burden.csv"].at[0, "last_value"] == 0.063


@pytest.mark.parametrize(
    ("rows", "advice"),
    [
        ("age == 'All ages'", "download the metric Rate with the age Age-standardized"),
        ("metric == 'Rate'", "download the metric Number"),
        ("metric == 'Number'", "with both metrics, Number and Rate"),
        ("age in ('All ages', 'Age-standardized')", "split is approximate"),
        ("age not in ('All ages', 'Age-standardized') and metric == 'Rate'", "age All ages too"),
        ("year > 0", "download Male and Female"),
    ],
)
def test_missing_input_is_named(reports, table_by_age, peru_files, no_figures, rows, advice):
    assert advice not in peru_files["report.html"].decode()
    table = table_by_age.query(f"location == 'Peru' and sex == 'Male' and {rows}")
    assert advice in reports.render_text(reports.build_data(table))


def test_series_with_a_zero_gets_no_joinpoints(reports, tools, no_figures):
    text = reports.render_text(reports.build_data(tools.make_table({"Peru": range(32)})))
    assert "with all values above zero" in text
    assert "Joinpoint regression fitted" not in text


def test_collapsed_tables_are_printed(reports, make_counts, no_figures, open_report):
    table = pd.concat(make_counts({"Peru": 9}, measure=x) for x in ("Deaths", "DALYs", "YLLs"))
    page = open_report(render_burden_report(reports.build_data(table)))
    is_visible = "table => table.checkVisibility()"
    assert not page.locator("details table").evaluate(is_visible)
    page.emulate_media(media="print")
    assert page.locator("details table").evaluate(is_visible)
