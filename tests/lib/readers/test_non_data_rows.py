"""Footers, subtotals and other rows that are not data, as in CDC WONDER's exports."""

import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.readers import read

WONDER_HEADER = (
    '"Notes"|"Year"|"Year Code"|"Ten-Year Age Groups"|"Ten-Year Age Groups Code"|Deaths|Population'
    "|Crude Rate|Crude Rate Lower 95% Confidence Interval|Crude Rate Upper 95% Confidence Interval"
)
WONDER_ROWS = (
    """\
|"2021 "|"2021"|"< 1 year"|"1"|Suppressed|3000000|Suppressed|Suppressed|Suppressed
|"2021 "|"2021"|"1-4 years"|"1-4"|15|15000000|Unreliable|0.1|0.2
|"2021 "|"2021"|"85+ years"|"85+"|18000|6000000|300.0|295.6|304.4
|"2021 "|"2021"|"Not Stated"|"NS"|12|Not Applicable|Not Applicable|Not Applicable|Not Applicable
"Total"|"2021 "|"2021"|||18030|24000000|75.1|74.0|76.2
|"2022 (provisional)"|"2022"|"85+ years"|"85+"|18300|6100000|300.0|295.7|304.3
|"2023 (provisional and partial)"|"2023"|"85+ years"|"85+"|5000|6100000|82.0|79.7|84.2
"Total"|||||41330|36200000|114.2|113.1|115.3
"---"
"Dataset: Invented Mortality Statistics, 2018 through Last Week"
"Calculate Rates Per: {rate_base}"
"""
    + '"Caveat: values are invented, for tests, and were released in"\n"2021."\n"---"\n' * 20
)


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize(
    ("rate_base", "metric"), [("100,000", "Rate"), ("1,000", "Rate per 1,000")]
)
def test_wonder_export_is_read_as_downloaded(delimiter, rate_base, metric, write_file):
    text = f"{WONDER_HEADER}\n{WONDER_ROWS}".format(rate_base=rate_base).replace("|", delimiter)
    table = read(write_file(text, "Underlying Cause of Death.txt"))
    oldest = table[table["age"] == "85+ years"]
    assert oldest[["measure", "metric", "year", "value"]].to_numpy().tolist() == [
        ["Deaths", "Number", 2021, 18000],
        ["Deaths", "Number", 2022, 18300],
        ["Deaths", metric, 2021, 300],
        ["Deaths", metric, 2022, 300],
        ["Population", "Number", 2021, 6000000],
        ["Population", "Number", 2022, 6100000],
    ]
    assert len(table) == 10 and oldest["lower"].min() == 295.6
    notes = " ".join(table.attrs["notes"])
    for part in ["lines 6 ('Total,2021", "line 2: Deaths 'Suppressed'", "line 8: Year '2023"]:
        assert part in notes


@pytest.mark.parametrize(
    ("row", "position"),
    [
        ("name,calendar year,persons", 0),
        ("#country,#date+year,#value", 0),
        ("Peru Total,,30", 2),
        ("Peru,Total,30", 2),
        ("Peru,All years,30", 3),
        ("2021.", 3),
        ("Source: a ministry, a census, a survey, and a guess", 3),
    ],
)
def test_non_data_row_is_dropped_and_named(row, position, write_file):
    rows = ["Peru,1990,10", "Peru,1991,20", "Chile,1990,5"]
    rows.insert(position, row)
    table = read(write_file("\n".join(["location,year,value", *rows, ""])))
    assert table["value"].tolist() == [5, 10, 20]
    assert f"line {position + 2} ({row[:5]!r}"[:-1] in table.attrs["notes"][0]


def test_total_is_a_label_where_it_has_a_year_and_every_label(write_file):
    text = "sex,location,year,value\nTotal,Peru,1990,3\nMale,Peru,1990,1\n"
    assert read(write_file(text))["sex"].tolist() == ["Both", "Male"]
    with pytest.raises(InputError, match="line 3: year '' is not a year"):
        read(write_file("location,sex,year,value\nPeru,Total,1990,3\nPeru,Total,,4\n"))


def test_total_row_under_years_as_columns_is_a_named_series(write_file):
    table = read(
        write_file("area,2019,2020,2021\nA,1,2,3\nTotal,1,2,3\nSource: a survey, revised\n")
    )
    assert set(table["location"]) == {"A", "Total"}
    assert ["line 3" in note for note in table.attrs["notes"]] == [True, False]
