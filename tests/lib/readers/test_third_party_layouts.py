"""The tables of other publishers and of users. All numbers are made up."""

import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from burdencast.lib.errors import InputError
from burdencast.lib.readers import harmonize, read, read_who

INTERVAL = "95% uncertainty interval"
ADULTS, TREATED = "Prevalence of diabetes (18+ years)", "Proportion treated (30+ years)"
NCDRISC = (
    f"Country/Region/World,ISO,Sex,Year,Age,{ADULTS},{ADULTS} lower {INTERVAL},"
    f"{ADULTS} upper {INTERVAL},{TREATED},{TREATED} lower {INTERVAL}\n"
    "DR Congo,COD,Men,2010,{0},0.071,0.06,0.08,0.3,0.2\nWorld,,Women,2010,{0},0.09,0.08,0.1,0.4,0.3"
)
WORLD_BANK = "Diabetes prevalence (% of population ages 20 to 79)"
OWID = "Deaths - Diabetes mellitus - Sex: Female - Age: Age-standardized"


def get_rows(table, columns):
    return table[columns.split()].to_numpy().tolist()


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("Year,Value,Gender\n2012,80,Men", "sex value", [["Male", 80]]),
        ("year,value,group\n2012,1,Male\n2012,2,Total", "sex value", [["Both", 2], ["Male", 1]]),
        (
            "Entity,Code,Year,Deaths from diabetes\nPeru,PER,2021,22",
            "measure location value",
            [["Deaths from diabetes", "Peru", 22]],
        ),
        (
            f"Entity,Code,Year,{OWID} (Rate),{OWID} (Percent)\nPeru,PER,2021,22,0.5",
            "measure metric cause sex age value",
            [
                ["Deaths", metric, "Diabetes mellitus", "Female", "Age-standardized", value]
                for metric, value in [("Percent (0-100)", 0.5), ("Rate", 22)]
            ],
        ),
        ("country,country_id,year,daly\nPeru,7,2021,105", "measure value", [["DALYs", 105]]),
        ("year,mean,ci_low,ci_high,se\n2021,5,4,6,1", "value lower upper", [[5, 4, 6]]),
        (
            "Location,2020,X2021\nTotal,,2\nPeru,3,4",
            "year value",
            [[2020, 3], [2021, 4], [2021, 2]],
        ),
        (
            "year,Deaths,Prevalence\n2021,25.5,46",
            "measure value",
            [["Deaths", 25.5], ["Prevalence", 46]],
        ),
        (
            "year,Low income,Lower respiratory infections\n2021,1,2",
            "measure location value",
            [
                ["Lower respiratory infections", "Unspecified", 2],
                ["Unspecified", "World Bank Low Income", 1],
            ],
        ),
        (
            "Year,Male - Percentage,Male - Lower Limit,Female - Percentage,Female - Lower Limit\n"
            "2021,8.1,7.6,0.9,0.8\n\nSource: a survey",
            "metric sex value lower",
            [["Percent (0-100)", "Female", 0.9, 0.8], ["Percent (0-100)", "Male", 8.1, 7.6]],
        ),
        (
            "REF_DATE,GEO,Age group,Sex,UOM,VALUE\n2021,Yukon,35 to 49 years,Males,Percent,5.1",
            "metric location sex age value",
            [["Percent (0-100)", "Yukon", "Male", "35-49 years", 5.1]],
        ),
        (
            '"Data Source","WDI",\n\n"Last Updated Date","2020-01-01",\n\n'
            '"Country Name","Country Code","Indicator Name","Indicator Code","2010","2021",\n'
            f'"Peru","PER","{WORLD_BANK}","SH.STA.DIAB.ZS","","7.7",\n',
            "measure metric location age year value",
            [[WORLD_BANK, "Percent (0-100)", "Peru", "20-79 years", 2021, 7.7]],
        ),
        (
            "Country Name,Series Name,Series Code,2011 [YR2011],2021 [YR2021]\n"
            "Peru,People,SP,..,33\n,,,,\nData from database: WDI,,,,\nLast Updated: 01/28/2025,,,,",
            "measure year value",
            [["People", 2021, 33]],
        ),
        (
            "date,value\n2018-07-01,1\n31.12.2019,2\n1/2/2020,3\n1 Jan 2021,4\n2022-01,5",
            "year",
            [[2018], [2019], [2020], [2021], [2022]],
        ),
        ("metric,year,value\nPercent,1990,55", "metric value", [["Percent (0-100)", 55]]),
        ("metric,year,value\nPercent,1990,0.55", "metric value", [["Percent", 0.55]]),
        (
            "location_id,location_name,year_id,val\n35,Georgia,2010,40\n533,Georgia,2010,70",
            "location value",
            [["Georgia", 40], ["Georgia (US state)", 70]],
        ),
        (
            "location_id,location_name,age_id,age_name,year,val\n205,C?te d'Ivoire,6,09-May,2010,1",
            "location age",
            [["Côte d'Ivoire", "5-9 years"]],
        ),
        ("location_id,location_name,year,val\n1,Clinic,2010,1", "location", [["Clinic"]]),
        ("country,year,value\nPeru,2010,1\nPeru.,2011,1", "location", [["Peru"], ["Peru"]]),
        (
            "STRUCTURE,STRUCTURE_ID,STRUCTURE_NAME,unit,Unit of measure,sex,Sex,geo,Entity,"
            "TIME_PERIOD,Time,OBS_VALUE,Observation value\n"
            "dataflow,X,Causes,NR,Number,F,Females,AT,Austria,2011,,2890,",
            "metric location sex year value",
            [["Number", "Austria", "Female", 2011, 2890]],
        ),
        (
            "Area Name,Time period,Value,Lower CI 95.0 limit,Lower CI 99.8 limit\nA,2012/13,6,5,4",
            "location year lower",
            [["A", 2012, 5]],
        ),
        ("Año;Provincia;Valor\n2019;Madrid;1,5", "location value", [["Madrid", 1.5]]),
        ("State,Year,Deaths\nGeorgia,2019,5", "location", [["Georgia (US state)"]]),
        (
            "Year,Deaths,Crude Rate,Age Adjusted Rate\n2019,9,2.5,1.5",
            "measure metric age",
            [
                ["Deaths", "Rate", "Age-standardized"],
                ["Deaths", "Rate", "All ages"],
                ["Deaths", "Unspecified", "All ages"],
            ],
        ),
        ("year,deaths_male\n2010,1", "measure sex", [["Deaths", "Male"]]),
        ("year,Age-adjusted rate in women\n2010,1", "sex age", [["Female", "Age-standardized"]]),
        ("YearStart,YearEnd,DataValue\n2015,2015,1", "year value", [[2015, 1]]),
        ("sex_id,sex_name,year,value\n1,Female,2010,1", "sex", [["Female"]]),
        (
            "measure_id,year,val\n25,2010,1\n26,2010,1\n28,2010,1\n29,2010,1\n44,2010,1",
            "measure",
            [
                [name]
                for name in [
                    "HALE",
                    "Life expectancy",
                    "Maternal mortality ratio",
                    "Population",
                    "Summary exposure value",
                ]
            ],
        ),
    ],
)
def test_layouts(text, columns, expected, write_file):
    table = read(write_file(text))
    assert get_rows(table, columns) == expected
    assert_frame_equal(read(write_file(table, "again.csv")), table)


@pytest.mark.parametrize(
    ("age", "label"),
    [
        ("Age-standardised", "18+ years, age-standardized"),
        ("Crude", "18+ years"),
        ("20-24", "20-24 years"),
        ("85plus", "85+ years"),
    ],
)
def test_ncdrisc_file_substitutes_for_who(age, label, write_file):
    table = read_who(write_file(NCDRISC.format(age)))
    assert get_rows(table, "metric sex age value lower upper source") == [
        ["Rate", "Male", label, 7100, 6000, 8000, "NCD-RisC"],
        ["Rate", "Female", label, 9000, 8000, 10000, "NCD-RisC"],
    ]
    assert table["location"].iloc[1] == "Global"
    assert TREATED in table.attrs["notes"][0]


def test_ncdriscs_earlier_layout(write_file):
    header = "Country/Region/World,ISO,Sex,Year,Age-standardised diabetes prevalence"
    text = f"{header},Lower {INTERVAL},Upper {INTERVAL}\nPeru,PER,Men,2010,0.05,0.04,0.06"
    actual = get_rows(read(write_file(text)), "age value lower upper")
    assert actual == [["18+ years, age-standardized", 5000, 4000, 6000]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,value,scenario\n2050,1,Reference", "projections .* --population"),
        ("year,value,type\n2020,1,Actual\n2021,2,Forecast", "line 3: type 'Forecast' marks a proj"),
        ("year,value,is_projected\n2020,1,0\n2021,2,1", "line 3: is_projected '1' marks a proj"),
        ("year,observed,predicted\n2020,1,2", "predicted holds projections"),
        ("year,value,method\n2020,1,survey\n2021,2,model", 'line 3: method .* "method=ignore"'),
        (
            "year,value,race\n2020,1,A\n2020,2,B\n2021,3,A\n2021,4,B",
            'lines 2 and 3.*"race=location"',
        ),
        ("year,lx,Lx\n2020,81,80", "'lx' and 'Lx' name the same series.* Rename one"),
        ("year,band,value\n2020,0-4,1\n2020,5-9,2\n2021,0-4,3\n2021,5-9,4", '"band=age"'),
        ("date,value\n2020-01-01,1\n2020-02-01,2", "two dates in 2020"),
        ("when,value\n2020,1", 'no year column.*--column "when=year"'),
        ("year,text\n2020,about 1", 'no value column.*--column "text=value"'),
        (NCDRISC.format("Crude").replace("0.09,", "9,"), "line 3: .* not a share from 0 to 1"),
        (
            "GHO (CODE),YEAR (DISPLAY),COUNTRY (CODE),DIMENSION (CODE),Numeric\n#a,#b,#c,#d,#e\n"
            "NCD_DIABETES_PREVALENCE_CRUDE,2020,PER,SEX_BTSX,5",
            "without its age band",
        ),
    ],
)
def test_error_names_cause_and_remedy(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read(write_file(text))


def test_stata_file_error_names_the_format(tmp_path):
    pd.DataFrame({"year": [2020], "value": [1.0]}).to_stata(tmp_path / "data.dta")
    with pytest.raises(InputError, match="is a Stata file"):
        read(tmp_path / "data.dta")


def test_user_names_the_columns(write_file):
    path = write_file("When,State,Race,Figure,From,To,n,Kind\n2020,Ohio,Asian,5,4,6,90,Forecast")
    roles = {"when": "year", "Figure": "value", "From": "lower", "To": "upper", "Kind": "ignore"}
    table = read(path, columns=roles | {"State": "location", "Race": "Location"})
    assert get_rows(table, "location year value lower upper") == [["Ohio, Asian", 2020, 5, 4, 6]]
    assert table.attrs["notes"] == ["data.csv: these columns are not used: n."]
    with pytest.raises(InputError, match="No input has a column Sex"):
        read(path, columns=roles | {"Sex": "sex"})
    with pytest.raises(InputError, match="one of these roles: year, value"):
        read(path, columns=["When=time"])


def test_unused_columns_and_dropped_rows_are_logged(write_file, caplog):
    read(write_file("year,value,Remarks,\n2020,1,checked,\n2021,2,revised,\nTotal,3,,\n"))
    assert caplog.messages == [
        "data.csv: totals, and rows with neither a year nor a value, are left out: "
        "line 4 ('Total,3').",
        "data.csv: these columns are not used: Remarks.",
    ]


def test_frames_and_parquet_read_as_their_files_do(gbd_export, expected_table, write_file):
    parquet = write_file(gbd_export.set_index("year").to_parquet(), "data.parquet")
    for table in [
        read(gbd_export),
        harmonize(gbd_export),
        read(parquet),
        read([gbd_export[:9], gbd_export[9:]]),
    ]:
        assert_frame_equal(table, expected_table)
    assert set(read(gbd_export, where=["measure=deaths"])["measure"]) == {"Deaths"}
    ncdrisc = NCDRISC.format("Crude")
    assert_frame_equal(harmonize(pd.read_csv(io.StringIO(ncdrisc))), read(write_file(ncdrisc)))


def test_frames_other_columns_are_understood_or_named(caplog):
    frame = pd.DataFrame({"year": [2020.0], "value": 1, "country": "peru ", "ward": [["A"]]})
    table = harmonize(frame.assign(sex_name="Males", age_name="All Ages"))
    assert get_rows(table, "location sex age year") == [["peru ", "Male", "All ages", 2020]]
    assert (
        caplog.messages == table.attrs["notes"] == ["The table: these columns are not used: ward."]
    )


@pytest.mark.parametrize(
    ("name", "shape", "labels", "numbers"),
    [
        ("gender_column", (10, 1), {"sex": "Male", "year": 2021}, [66.5]),
        ("covariate_two_georgias", (20, 2), {"location": "Georgia", "year": 2010}, [40]),
        ("covariate_two_georgias", (20, 2), {"location": "Georgia (US state)", "year": 2010}, [70]),
        (
            "ncdrisc_country",
            (48, 4),
            {"location": "Norway", "sex": "Male", "year": 2010},
            [5000, 4000, 6000],
        ),
        ("owid_grapher", (24, 2), {"location": "Peru", "year": 2021}, [2220]),
        ("named_value_column", (24, 2), {"location": "Peru", "year": 2021}, [10_550]),
        ("wide_years", (24, 2), {"location": "Peru", "year": 2021}, [222]),
        ("measures_as_columns", (24, 2), {"measure": "Deaths", "year": 2021}, [25.5]),
        ("measures_as_columns", (24, 2), {"measure": "Prevalence", "year": 2021}, [4660]),
        ("cdc_atlas", (12, 1), {"year": 2021}, [8.1, 7.6, 8.6]),
        ("statcan", (12, 1), {"year": 2021}, [5.1]),
        ("wdi_diabetes", (4, 2), {"location": "Peru", "year": 2021}, [7.7]),
        ("negative_attributable", (32, 1), {"year": 1990}, [-0.155]),
    ],
)
def test_imitations_of_published_layouts(name, shape, labels, numbers, shared_directory):
    table = read(shared_directory / "faults" / "inputs" / f"{name}.csv")
    assert (len(table), len(table.iloc[:, :7].drop_duplicates())) == shape
    (actual,) = get_rows(table.merge(pd.DataFrame([labels])), "value lower upper")
    assert actual[: len(numbers)] == numbers


def test_population_column_becomes_population_rows(write_file):
    table = read(write_file("Country,Age,Year,Deaths,Population\nJapan,65+ years,2000,47,5000"))
    expected = [["Deaths", "Number", 47], ["Population", "Number", 5000]]
    assert get_rows(table, "measure metric value") == expected and not table.attrs
    for value_column in ["total_number", "value"]:
        header = f"year,measure_name,cause,{value_column},population\n"
        table = read(write_file(f"{header}2000,Deaths,Stroke,47,5000\n2000,Deaths,Falls,47,5000"))
        assert get_rows(table, "measure metric value") == [expected[0], *expected]
        assert set(table["source"]) == {"User"}


def test_fractional_measure_beside_a_population_is_not_taken_for_a_count(write_file):
    table = read(write_file("Year,Prevalence,Population\n2000,7.5,5000"))
    assert get_rows(table, "measure metric")[1] == ["Prevalence", "Unspecified"]
    assert "Population is not used for it" in table.attrs["notes"][0]


@pytest.mark.parametrize("source", ["Ministry (not GBD)", "Ogbda clinic", "Whoville survey"])
def test_source_is_not_matched_by_substring(source, gbd_export, write_file):
    rows = f"source,measure,metric,year,value\n{source},Prevalence,Rate,2000,5"
    assert len(read_who(write_file(rows))) == 1
    table = read(write_file(rows), write_file(gbd_export, "gbd2021.csv"))
    assert set(table["release"]) == {"GBD 2021", "unknown"}
