import re

import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.report.burden import focus, subgroups

RATES = {"Global": 50, "Kenya": 30, "Uganda": 20, "Ethiopia": 40, "Somalia": 10, "Tanzania": 35}
RATES |= {"South Sudan": 60, "Rwanda": 5, "Norway": 31, "Peru": 29, "Viet Nam": 70}


def count_pdf_pages(page, paper):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))


def test_focus_gives_rank_and_nearest_countries(reports, make_counts):
    data = reports.build_data(make_counts(RATES, metric="Rate"), True, focus="kenya")
    text = reports.render_summary(data)
    assert "deaths from diabetes mellitus in Kenya was an estimated 30.0 per 100,000" in text
    assert "By crude rate, Kenya ranked 6th of 10 countries in 2021" in text
    part = focus.build_part(data)
    table = part.sections[0].blocks[2]
    expected = ["South Sudan", "Ethiopia", "Tanzania", "Kenya", "Uganda", "Somalia", "Rwanda"]
    assert table.frame["", "Location"].tolist() == expected
    assert table.bold_rows == {3}
    assert set(subgroups.select_compared_locations(data)) == set(expected)
    ranks = part.tables["ranks.csv"].query("year == 2021").set_index("location")["rank"]
    assert ranks[["Viet Nam", "Rwanda"]].tolist() == [1, 10]


def test_neighbours_of_other_locations_are_nearest_in_rank(reports, make_counts):
    table = make_counts({f"District {size}": size for size in range(1, 13)}, metric="Rate")
    comparison = reports.build_data(table, focus="District 1").analysis.focus_comparison
    assert [row[0].key.location[-1] for row in comparison.neighbours] == list("234567")


@pytest.mark.parametrize("name", ["Vietnam", "VNM", " viet nam"])
def test_focus_accepts_any_name_of_a_country(reports, make_counts, name):
    data = reports.build_data(make_counts({"Peru": 9, "Viet Nam": 1}), focus=name)
    assert data.estimates.lead.key.location == "Viet Nam"


def test_unknown_focus_is_refused_with_similar_names(reports, make_counts):
    with pytest.raises(InputError, match="such as Kenya, got 'Kenyaa'"):
        reports.build_data(make_counts(RATES), focus="Kenyaa")


def test_focus_prints_as_two_pages_unless_the_whole_report_is_chosen(peru_files, open_report):
    page = open_report(peru_files)
    assert page.locator("h1").inner_text().startswith("Diabetes mellitus in Peru")
    assert [count_pdf_pages(page, paper) for paper in ("A4", "Letter")] == [2, 2]
    page.get_by_label("Print the whole report").check()
    assert count_pdf_pages(page, "A4") > 4
