import csv
import io
import json

import docx
import openpyxl
import pandas as pd
import pytest

from burdencast.lib.data.table import KEYS
from burdencast.lib.report.burden import table_one
from burdencast.lib.report.burden.document import render_burden_report
from burdencast.lib.report.burden.report_data import ReportPart
from burdencast.lib.report.page import LabeledParagraph, Section, Table, format_cells
from burdencast.lib.runtime.output_directory import write_files

MARKUP_LABELS = ["=1+1", "{=1+1}", "http://example.org/a", "_<b>$x$", "</w:t>&amp; {{ 7 }}"]


@pytest.fixture
def markup_data(reports, make_counts):
    sizes = {label: 10 - index for index, label in enumerate(MARKUP_LABELS)}
    return reports.build_data(make_counts(sizes, source="Simulated"), True, focus="_<b>$x$")


def read_word_tables(content):
    tables = docx.Document(io.BytesIO(content)).tables
    return [[[c.text.replace("\n", " ") for c in row.cells] for row in t.rows] for t in tables]


def test_workbook_holds_table_one_and_keeps_text_as_text(markup_data, no_figures):
    book = openpyxl.load_workbook(io.BytesIO(render_burden_report(markup_data)["table1.xlsx"]))
    rows = [list(row) for row in book["Table 1"].iter_rows(values_only=True)]
    assert rows[0][0].startswith("Simulated data")
    assert rows[4:9] == format_cells(table_one.build_tables(markup_data)[0])
    for sheet in book:
        cells = [cell for row in sheet.iter_rows() for cell in row if cell.value in MARKUP_LABELS]
        assert {cell.value for cell in cells} == set(MARKUP_LABELS)
        assert all(cell.data_type == "s" and not cell.hyperlink for cell in cells)


def test_labels_stay_text_in_page_word_and_csv(markup_data, no_figures, open_report, tmp_path):
    files = render_burden_report(markup_data)
    page = open_report(files)
    assert "in _<b>$x$:" in page.locator("h1").inner_text()
    labels = page.locator("table").nth(1).locator("td:first-child").all_inner_texts()
    assert labels == MARKUP_LABELS
    expected = format_cells(table_one.build_tables(markup_data)[0])
    assert read_word_tables(files["report.docx"])[1][2:] == expected
    write_files(tmp_path, files)
    for name in ("history.csv", "ranks.csv", "burden.csv"):
        rows = csv.DictReader((tmp_path / name).read_text().splitlines())
        assert "'=1+1" in {row["location"] for row in rows}


def test_word_document_has_the_pages_methods_and_tables(peru_files, open_report):
    document = docx.Document(io.BytesIO(peru_files["report.docx"]))
    paragraphs, page = [p.text for p in document.paragraphs], open_report(peru_files)
    methods = page.locator("section:has(h2:text-is('Methods'))").locator("p, li").all_inner_texts()
    captions = page.locator(".caption:has(b:text-matches('^Table'))").all_inner_texts()
    assert len(methods) > 5
    assert len(captions) == len(document.tables) > 4
    assert {*methods, *captions} <= set(paragraphs)
    assert document.sections[0].header.paragraphs[0].text.startswith("Simulated data")


def test_control_characters_do_not_break_word_document(reports, make_counts, no_figures):
    files = render_burden_report(reports.build_data(make_counts({"A": 9}, cause="Flu\x01like")))
    assert "Flu like" in docx.Document(io.BytesIO(files["report.docx"])).paragraphs[0].text


def test_history_and_forecast_files_hold_the_summarys_total(peru_files, table_by_age):
    history, totals = peru_files["history.csv"], peru_files["forecast_totals.csv"]
    assert set(history.loc[history["added"], "location"]) == set(totals["location"])
    assert len(history[~history["added"]].merge(table_by_age, on=[*KEYS, "year", "value"])) == len(
        table_by_age
    )
    assert set(peru_files["forecast.csv"]["location"]) == {"Peru", "Chile"}
    for parts, total in [
        (table_by_age, history[history["added"]]),
        (peru_files["forecast.csv"], totals),
    ]:
        expected, actual = (
            rows.query("metric == 'Number'").groupby(["sex", "age", "year"])["value"].sum()
            for rows in (parts, total)
        )
        pd.testing.assert_series_equal(actual, expected)


def test_summary_json_has_the_unrounded_headlines(peru_files):
    content = json.loads(peru_files["summary.json"], parse_constant=pytest.fail)
    count = content["headlines"][0]
    (row,) = peru_files["burden.csv"].merge(pd.DataFrame([count])[KEYS]).itertuples()
    assert (content["location"], content["simulated"], count["metric"]) == ("Peru", True, "Number")
    assert count["last"] == {
        "year": 2021,
        "value": row.last_value,
        "lower": row.last_lower,
        "upper": row.last_upper,
    }
    assert [projected["year"] for projected in count["projections"]] == [2025, 2031]
    assert count["projections"][1]["change"]["upper"] == row.forecast_change_upper
    assert content["rank"]["neighbours"] == ["Chile"]
    assert content["text"][0].startswith("How large the burden is. In 2021")


def test_extra_part_reaches_every_output(reports, make_counts, no_figures):
    rows = pd.DataFrame({"index": [0.25]})
    part = ReportPart(
        sections=[Section("Inequality", [Table(rows, "The index.")])],
        summary=[LabeledParagraph("Inequality", "It fell.")],
        methods=[LabeledParagraph("Index", "By regression.")],
        tables={"index.csv": rows},
        sheets={"Index": rows},
        files={"extra.html": b"<p>"},
    )
    data = reports.build_data(make_counts({"Peru": 9}, source="Simulated"))
    files = render_burden_report(data, [part])
    assert files["index.csv"].to_numpy().tolist() == [[0.25, "Simulated"]]
    assert openpyxl.load_workbook(io.BytesIO(files["table1.xlsx"]))["Index"]["A2"].value == 0.25
    assert read_word_tables(files["report.docx"])[-1] == [["index"], ["0.250"]]
    assert "Inequality. It fell." in json.loads(files["summary.json"])["text"]
    html = files["report.html"].decode()
    assert html.index("<h2>Inequality") < html.index("<h2>Methods") < html.index("By regression.")
    assert files["extra.html"] == b"<p>"
