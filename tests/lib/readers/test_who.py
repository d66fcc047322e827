"""WHO's files, and its API as a local server that mimics the service's documented behaviour."""

import json
import random
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from burdencast.lib.data.locations import normalize_location
from burdencast.lib.errors import InputError, RunError
from burdencast.lib.readers import read, read_who
from burdencast.lib.readers.inputs import download

CRUDE, STANDARDIZED = "NCD_DIABETES_PREVALENCE_CRUDE", "NCD_DIABETES_PREVALENCE_AGESTD"
AREAS = {"WB_HI": "High-income", "VNM": "Viet Nam", "AFR": "Africa", "GLOBAL": "World"}
SEXES = {"SEX_BTSX": "TOTAL", "SEX_FMLE": "FEMALE"}
AGES = {"AGEGROUP_YEARS18-PLUS": "Y_GE18", "AGEGROUP_YEARS30-PLUS": "Y_GE30"}


def build_api_rows(areas=AREAS, years=range(2000, 2003)):
    names = ["IndicatorCode", "SpatialDim", "Dim1", "Dim2", "TimeDim"]
    grid = pd.MultiIndex.from_product(
        [[CRUDE, STANDARDIZED], areas, SEXES, AGES, years], names=names
    )
    rows = grid.to_frame(index=False).rename_axis("Id").reset_index()
    percent = 5 + rows["Id"] % 320 / 8
    return rows.assign(Value="9 [8-10]", NumericValue=percent, Low=percent - 1, High=percent + 1)


def encode_response(rows, **fields):
    return json.dumps({"value": rows.to_dict("records")} | fields).encode()


def convert_to_portal(rows):
    return pd.DataFrame(
        {
            "IndicatorCode": rows["IndicatorCode"],
            "SpatialDimValueCode": rows["SpatialDim"],
            "Period": rows["TimeDim"],
            "Dim1": "A label",
            "Dim1ValueCode": rows["Dim2"],
            "Dim2ValueCode": rows["Dim1"],
            "FactValueNumeric": rows["NumericValue"],
            "FactValueNumericLow": rows["Low"],
            "FactValueNumericHigh": rows["High"],
            "Value": rows["Value"],
        }
    )


def convert_to_data_who_int(rows):
    return pd.DataFrame(
        {
            "IND_CODE": rows["IndicatorCode"],
            "DIM_TIME": rows["TimeDim"],
            "GEO_NAME_SHORT": rows["SpatialDim"].map(AREAS),
            "DIM_SEX": rows["Dim1"].map(SEXES),
            "DIM_AGE": rows["Dim2"].map(AGES),
            "RATE_PER_100_N": rows["NumericValue"],
            "RATE_PER_100_NL": rows["Low"],
            "RATE_PER_100_NU": rows["High"],
        }
    )


def convert_to_xmart(rows):
    m49_codes = {"WB_HI": "910", "VNM": "704", "GLOBAL": "001", "PER": "604"}
    return pd.DataFrame(
        {
            "IND_CODE": rows["IndicatorCode"],
            "DIM_TIME": rows["TimeDim"].astype(str),
            "DIM_GEO_CODE_M49": rows["SpatialDim"].map(m49_codes),
            "DIM_1_CODE": "DIM_POP_SEX",
            "DIM_MEMBER_1_CODE": rows["Dim1"].str.removeprefix("SEX_"),
            "DIM_2_CODE": "DIM_POP_AGE_GRP",
            "DIM_MEMBER_2_CODE": rows["Dim2"].str.removeprefix("AGEGROUP_"),
            "DIM_MEMBER_3_CODE": None,
            "VALUE_NUMERIC": rows["NumericValue"],
            "VALUE_NUMERIC_LOWER": rows["Low"],
            "VALUE_NUMERIC_UPPER": rows["High"],
        }
    )


def test_xmart_long_layout_gives_the_same_table(write_file):
    rows = build_api_rows(["WB_HI", "VNM", "GLOBAL", "PER"])
    xmart = convert_to_xmart(rows)
    for path in [write_file(xmart), write_file(encode_response(xmart), "xmart.json")]:
        assert_frame_equal(read_who(path), read(rows))


def test_percent_becomes_a_rate_and_series_stay_distinct(write_file):
    rows = build_api_rows()
    table = read_who(write_file(encode_response(rows), "who.json"))
    assert sorted(table["value"]) == sorted(1000 * rows["NumericValue"])
    assert (table["upper"] - table["lower"] == 2000).all()
    assert set(table["age"]) == {
        f"{age}+ years{kind}" for age in (18, 30) for kind in ("", ", age-standardized")
    }
    locations = {
        "World Bank High Income",
        normalize_location("Viet Nam"),
        "African Region",
        "Global",
    }
    assert set(table["location"]) == locations
    first = table.loc[table["value"].idxmin()]
    assert first[:8].tolist() == [
        *("Prevalence", "Rate", "Diabetes mellitus", "World Bank High Income"),
        *("Both", "18+ years", "Total", 2000),
    ]


@pytest.mark.parametrize("layout", [pd.DataFrame, convert_to_portal, convert_to_data_who_int])
def test_every_layout_gives_the_same_table(layout, write_file):
    rows = build_api_rows()
    assert_frame_equal(
        read(write_file(layout(rows))), read(write_file(encode_response(rows), "who.json"))
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            convert_to_data_who_int(build_api_rows().assign(IndicatorCode="NCD_BMI_30A")),
            "not diabetes prevalence",
        ),
        (build_api_rows().assign(Dim3="RESIDENCEAREATYPE_URB"), "neither a sex nor"),
        (build_api_rows().drop(columns="Dim2"), "without its age band"),
        (build_api_rows().assign(NumericValue=940), "not a percentage"),
        (build_api_rows(years=range(1990, 2023))[:1000], "cut it short"),
        (encode_response(build_api_rows(), **{"@odata.count": 500}), "one page"),
        (encode_response(build_api_rows(), **{"@odata.nextLink": "more"}), "one page"),
        (encode_response(build_api_rows()[:0]), "no rows"),
        (encode_response(build_api_rows())[:-9], "is damaged"),
        ("measure,metric,year,val\nPrevalence,Rate,1990,5\n", "holds GBD estimates"),
        ("year,value\n1990,5\n", "neither a WHO download nor"),
    ],
    ids=lambda case: case if isinstance(case, str) and len(case) < 30 else "",
)
def test_incomplete_or_other_indicator_is_rejected(content, message, write_file):
    with pytest.raises(InputError, match=message):
        read_who(write_file(content))


class MockService:
    """Refuses $top above 1000, sends no next link, and shuffles unless given $orderby."""

    def __init__(self, page_rows=1000, next_links=False):
        self.rows = build_api_rows([f"AREA{n}" for n in range(100)], range(1998, 2023))
        self.page_rows, self.next_links, self.random = page_rows, next_links, random.Random(0)

    def __call__(self, path):
        path, query = urlsplit(path).path, dict(parse_qsl(urlsplit(path).query))
        rows = self.rows[self.rows["IndicatorCode"] == path.removeprefix("/api/")]
        if rows.empty:
            return 404, b""
        if int(query.get("$top", 0)) > 1000:
            return 400, b'{"error": {"code": "", "message": "The limit is 1000."}}'
        for condition in filter(None, query.get("$filter", "").split(" and ")):
            column, expected = condition.split(" eq ")
            rows = rows[rows[column] == expected.strip("'")]
        if "$orderby" not in query:
            rows = rows.sample(frac=1, random_state=self.random.randrange(1000))
        fields = {"@odata.count": len(rows)} if query.get("$count") == "true" else {}
        start = int(query.get("after", query.get("$skip", 0)))
        end = start + min(self.page_rows, int(query.get("$top", 1000)))
        if self.next_links and end < len(rows):
            fields["@odata.nextLink"] = f"{path}?{urlencode(query | {'after': end})}"
        return 200, encode_response(rows[start:end], **fields)


@pytest.mark.parametrize("options", [{}, {"page_rows": 700}, {"next_links": True}])
def test_every_row_arrives_once(options, http_server, write_file, tmp_path):
    http_server.answer = service = MockService(**options)
    table = read_who("api", tmp_path / "cache", base_url=f"{http_server.url}/api")
    adults = service.rows.query("Dim1 == 'SEX_BTSX' and Dim2 == 'AGEGROUP_YEARS18-PLUS'")
    assert len(table) == 2 * 2500
    assert_frame_equal(table, read(write_file(adults)))
    assert_frame_equal(table, read(tmp_path / "cache"))
    assert any("after=" in request.path for request in http_server.requests) == service.next_links


def test_indicators_url_keeps_its_own_filter(http_server):
    http_server.answer = MockService()
    table = read_who(f"{http_server.url}/api/{CRUDE}?$filter=SpatialDim eq 'AREA7'")
    assert table.groupby(["location", "sex", "age"]).size().tolist() == [25] * 4


def test_crude_prevalence_alone_is_enough(http_server, caplog):
    http_server.answer = service = MockService()
    service.rows = service.rows[service.rows["IndicatorCode"] == CRUDE]
    assert set(read_who(f"{http_server.url}/api/")["age"]) == {"18+ years"}
    assert "no age-standardized" in caplog.text


FIVE_ROWS = build_api_rows()[:5]


@pytest.mark.parametrize("empty", [b"", encode_response(FIVE_ROWS[:0], **{"@odata.count": 0})])
def test_empty_standardized_response_keeps_crude_rows(empty, http_server):
    crude = encode_response(FIVE_ROWS, **{"@odata.count": 5})
    http_server.answer = lambda path: (200, crude if CRUDE in path else empty)
    assert len(read_who(f"{http_server.url}/api")) == 5


@pytest.mark.parametrize(
    ("answers", "message", "requests"),
    [
        ([(200, encode_response(FIVE_ROWS[:0], **{"@odata.count": 0}))], "no rows", 1),
        ([(200, b"")], "an empty response", download.MAX_ATTEMPTS),
        ([(200, b"<html>Sorry</html>")], "a web page", 1),
        ([(400, b"{}")], "HTTP 400", 1),
        ([(404, b"")], "HTTP 404", 1),
        ([(503, b"")], "HTTP 503", download.MAX_ATTEMPTS),
        (
            [
                (200, encode_response(FIVE_ROWS, **{"@odata.count": 9})),
                (200, encode_response(FIVE_ROWS[:0])),
            ],
            "5 .* of 9",
            2,
        ),
        ([(200, encode_response(FIVE_ROWS, **{"@odata.count": 10}))], "5 different rows of 10", 2),
        (
            [(200, encode_response(FIVE_ROWS.assign(IndicatorCode="X"), **{"@odata.count": 5}))],
            "not diabetes",
            2,
        ),
    ],
)
def test_failure_names_and_preserves_the_cached_response(
    answers, message, requests, http_server, tmp_path
):
    http_server.answer = lambda path: (200, encode_response(FIVE_ROWS, **{"@odata.count": 5}))
    read_who(f"{http_server.url}/api", tmp_path)
    (copy,) = tmp_path.iterdir()
    saved = copy.read_bytes()
    http_server.requests.clear()
    http_server.answer = lambda path: answers[min(len(answers), len(http_server.requests)) - 1]
    with pytest.raises(RunError, match=f"{message}.*{copy.name}"):
        read_who(f"{http_server.url}/api", tmp_path)
    assert len(http_server.requests) == requests
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {copy: saved}


def test_unresponsive_server_times_out(http_server, monkeypatch):
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.05)
    http_server.handle_error = lambda *request: None
    http_server.answer = lambda path: time.sleep(2) or (200, b"")
    with pytest.raises(RunError, match="Timeout"):
        read_who(f"{http_server.url}/api")
