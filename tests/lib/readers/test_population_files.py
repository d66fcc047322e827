import gzip

import openpyxl
import pytest

from burdencast.lib.data.population import PopulationTable
from burdencast.lib.errors import InputError
from burdencast.lib.readers.population_files import read_population


@pytest.fixture
def read_population_text(tmp_path):
    def read(text):
        (tmp_path / "people.csv").write_text(text)
        return read_population(tmp_path / "people.csv")

    return read


def test_plain_table(read_population_text):
    rows = read_population_text('Location,Year,Population\nOntario,2030,"17,000,000"\n')
    assert rows.to_numpy().tolist() == [
        ["Ontario", "Both", "All ages", 2030, 17e6, "people.csv", "people.csv, line 2"]
    ]
    rows = read_population_text(
        "location;sex;age;year;value\nA;females;0-4;2030;1,5\nA;male;85+;2030;2\n"
    )
    assert rows[["sex", "age", "value"]].to_numpy().tolist() == [
        ["Female", "0-4", 1.5],
        ["Male", "85+", 2],
    ]


def test_ihmes_reference_scenario_is_kept(read_population_text):
    header = "location_name,sex,age_group_name,year_id,measure_name,scenario,scenario_name,val\n"
    lines = [f"Peru,Male,95 plus,2050,Population,{s}\n" for s in ("1,Faster,7", "0,Reference,9")]
    assert read_population_text(header + "".join(lines))["value"].tolist() == [9]


def test_uns_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the countries"])
    for variant, year, value in [("Estimates", 2021, 1.5), ("Medium", 2022, 2), ("High", 2022, 9)]:
        sheet = book.create_sheet(variant)
        sheet.append(["World Population Prospects 2022"])
        sheet.append(["File POP/02-3: Female population by five-year age group (thousands)"])
        area = "Region, subregion, country or area *"
        sheet.append(["Variant", area, "Location code", "Year", "0-4", "100+"])
        sheet.append([variant, "Geographic regions", 1840, None, "...", "..."])
        for name, code in [("Western Europe", 926), ("Micronesia", 954), ("Türkiye", 792)]:
            sheet.append([variant, name, code, year, value, 0.001])
    book.save(tmp_path / "un.xlsx")
    populations = PopulationTable.from_frame(read_population(tmp_path / "un.xlsx"))
    assert populations.name == "UN World Population Prospects 2022"
    assert populations.find_population("Turkey", "Female").values.round().tolist() == [
        [1500, 2000],
        [1, 1],
    ]
    assert (
        populations.find_population("Western Europe", "Female") is None
        and populations.find_population("FSM", "Female") is None
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("year,value\n2030,1\n", "not a population table"),
        ("location,year,deaths\nA,2030,1\n", "not a population table"),
        ("location,year,value\nA,2030,-1\n", "line 2.*negative"),
        ("location,year,value\nA,30,1\n", "line 2.*not a year"),
        ("location,year,value\nA,2030,\n", "no rows with a value"),
        ("location,year,value\nA,2030,1\nA,2030,2\n", "Two values for A.*line 2.*line 3"),
        ("location,year,value\nTurkey,2030,1\nTUR,2030,2\n", "Two values for T"),
        ("location,age,year,value\nA,adults,2030,1\n", "not an age group"),
        ("location,sex,year,value\nA,x,2030,1\n", "not a sex"),
        ("location,variant,year,value\nA,High,2030,2\nA,Low,2030,1\n", "several scenarios"),
        (
            "location,measure,metric,year,val\nA,Deaths,Number,2000,1\n",
            "not a population table: it holds Deaths",
        ),
    ],
)
def test_invalid_population_files_are_rejected(read_population_text, text, message):
    with pytest.raises(InputError, match=message):
        read_population_text(text)


@pytest.mark.parametrize(
    ("name", "location", "ages", "millions"),
    [
        ("IHME_POP_2017_2100_china.csv", "China", 23, 1425.5),
        ("WPP2022_china_by_age_and_sex.csv", "China", 15, 1002.5),
        ("gbd2023_population_vietnam.csv", "Vietnam", 17, 100.5),
    ],
)
def test_real_files(shared_directory, name, location, ages, millions):
    rows = read_population(shared_directory / "data/population" / name)
    population = PopulationTable.from_frame(rows).find_population(location, "Both")
    values = population.values[:, population.years.index(2020)]
    assert (len(values), round(values.sum() / 1e6, 1)) == (ages, millions)


@pytest.mark.parametrize(
    "text",
    [
        "location,year,value\nPeru,2030,36000000\nPeru,2050,40000000\n\nSource: a census office\n",
        "Projections\n\nCountry;2030;2040;2050\nPeru;36 000 000;;40 000 000\n",
        "Entity,Code,Year,Population (projected)\nPeru,PER,2030,36e6\nPeru,PER,2050,4e7\n",
        "country,year,births,pop\nPeru,2030,5,36e6\nPeru,2050,4,4e7\n",
        "country_code\tcountry\t2030\t2050\n604\tPeru\t36000.0\t40000.0\n",
        "country_code\tcountry\t2030\t2050\n604\tPeru\t36000000\t40000000\n",
    ],
)
def test_population_may_have_any_layout_of_data(text, read_population_text):
    rows = read_population_text(text)
    assert rows[["location", "year", "value"]].to_numpy().tolist() == [
        ["Peru", 2030, 36e6],
        ["Peru", 2050, 40e6],
    ]
    assert ("multiplied by 1,000" in str(rows.attrs)) == ("36000.0" in text)


def test_un_csv_is_read_compressed_with_each_rows_origin(write_file):
    header = "LocID,Location,Variant,Time,AgeGrp,PopMale,PopFemale\n"
    rows = "".join(f"604,Peru,{x},2050,100+,1.5,2\n" for x in ("High", "Medium"))
    table = read_population(write_file(gzip.compress(f"{header}{rows}".encode()), "WPP2024.csv.gz"))
    assert table[["sex", "value", "source", "origin"]].to_numpy().tolist() == [
        [sex, value, "UN World Population Prospects 2024", "WPP2024.csv.gz, line 3"]
        for sex, value in [("Female", 2000), ("Male", 1500)]
    ]
