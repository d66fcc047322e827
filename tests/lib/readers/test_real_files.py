"""Real downloads, which are not part of the project, and the ingest command."""

import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from burdencast.cli.main import burdencast
from burdencast.lib.data import labels
from burdencast.lib.data.ages import parse_age_interval
from burdencast.lib.data.locations import find_name_by_gbd_id, normalize_location, parse_location
from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.readers import get_release, read


@pytest.mark.parametrize(
    ("name", "rows", "series", "release"),
    [
        ("gbd/IHME-GBD_2019_DATA-c03c0826-1.csv", 14_190, 473, "GBD 2019"),
        ("gbd/IHME-GBD_2021_DATA-23cc29d9-1.zip", 6984, 192, "GBD 2021"),
        ("gbd/gbd2021_diabetes_global.csv", 132, 6, "GBD 2021"),
        ("gbd/gbd2023_diabetes_india.csv", 204, 6, "GBD 2023"),
        ("gbd/gbd2023_compare_usa_dalys.csv", 34, 1, "GBD 2023"),
        ("gbd/gbd2023_french_resaved.csv", 14_280, 1020, "GBD 2023"),
        ("gbd/gbd2017_seven_years.csv", 168, 24, "GBD 2017"),
        ("gbd/gbd2019_breast_cancer_by_age.zip", 44_820, 1494, "GBD 2019"),
        ("gbd/gbd2021_diabetes_countries.zip", 19_584, 612, "GBD 2021"),
        ("gbd/gbd2023_southeast_asia.zip", 15_980, 470, "GBD 2023"),
        ("gbd/names_only_hiv.csv", 900, 30, "unknown"),
        ("gbd/names_only_risk_china.csv", 512, 16, "unknown"),
        ("releases/diabetes_deaths_gbd2017.csv", 5488, 196, "GBD 2017"),
        ("who/crude_prevalence_odata.json", 264, 8, "unknown"),
    ],
)
def test_real_files(name, rows, series, release, shared_directory):
    table = read(shared_directory / "data" / name)
    assert (len(table), table.groupby(KEYS).ngroups, get_release(table)) == (rows, series, release)


@pytest.mark.parametrize("name", ["IHME-GBD_2019_DATA-c03c0826-1.csv", "names_only_hiv.csv"])
def test_real_numbers_match_pandas(name, shared_directory):
    path = shared_directory / "data" / "gbd" / name
    plain = pd.read_csv(path).rename(columns={"val": "value"})
    numbers = ["year", "value", "lower", "upper"]
    assert_frame_equal(
        *(rows[numbers].sort_values(numbers, ignore_index=True) for rows in (read(path), plain)),
        check_exact=True,
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("refuse/percent_change.csv", "change between two years"),
        ("refuse/foresight_ranks.csv", "ranks or IHME's own forecasts"),
        ("refuse/who_portal_text_indicator.csv", "not diabetes prevalence"),
        ("refuse/who_obesity.csv", "Obesity.* is not diabetes prevalence"),
        ("releases", "mixes releases"),
    ],
)
def test_real_files_that_are_rejected(name, cause, shared_directory):
    with pytest.raises(InputError, match=cause):
        read(shared_directory / "data" / name)


def test_known_ids_and_countries_agree_with_ihmes_codebook(shared_directory):
    book = pd.read_csv(shared_directory / "data" / "gbd_2019_codebook.csv", skiprows=[1])
    book = book.rename(columns=lambda c: c.replace("_group", "").replace("label", "name"))
    book = book.rename(columns={"rei_id": "risk_id", "rei_name": "risk_name"})
    for dimension in KEYS:
        names = book.dropna(subset=f"{dimension}_id").set_index(f"{dimension}_id")
        for number in set(labels.LABELS_BY_ID[dimension]) & set(names.index):
            label = labels.LABELS_BY_ID[dimension][number]
            name = labels.normalize_label(dimension, names[f"{dimension}_name"][number])
            interval = dimension == "age" and parse_age_interval(name)
            assert label in (name, f"{name} (US state)") or parse_age_interval(label) == interval
    locations = book[["location_id", "location_name"]].dropna().astype({"location_id": int})
    for number, name in locations.itertuples(index=False):
        if expected := find_name_by_gbd_id(number):
            assert normalize_location(name) == expected
        elif name not in ("Georgia", "México"):
            assert parse_location(name).level == "other", name


@pytest.fixture
def run_ingest(create_command):
    command = create_command(servers=False)
    return lambda *arguments, **options: command("ingest", *arguments, **options)


def test_ingest_summarises_and_writes_the_selection(
    run_ingest, gbd_export, expected_table, write_file, tmp_path
):
    path, out = write_file(gbd_export[gbd_export["year"] != 1992]), tmp_path / "out" / "table.csv"
    output = run_ingest(path, "--where", "measure=deaths", "--release", "2021", "--out", out)
    assert "10 rows, 2 series, 1990-1995" in output and "2 series skip years" in output
    expected = expected_table.query("measure == 'Deaths' and year != 1992").assign(
        release="GBD 2021"
    )
    assert_frame_equal(pd.read_csv(out), expected.reset_index(drop=True))


def test_ingest_never_writes_over_an_input(run_ingest, gbd_export, write_file):
    path = write_file(gbd_export)
    assert "also an input" in run_ingest(path.parent, "--out", path, code=2)
    assert_frame_equal(pd.read_csv(path), gbd_export)


def test_ingest_imports_no_slow_library(gbd_export, write_file):
    code = (
        "import sys; from burdencast.cli.main import burdencast\n"
        "assert 'pandas' not in sys.modules\n"
        "burdencast(['ingest', sys.argv[1]], standalone_mode=False)\n"
        "print({'torch', 'prefect', 'mlflow', 'httpx'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, write_file(gbd_export)]
    assert subprocess.check_output(command, text=True).endswith("set()\n")


def test_ingest_adds_totals_before_selecting_and_takes_an_encoding(write_file, tmp_path):
    text = "metric,location,sex,year,value\nNumber,Łódź,Male,2020,1\nNumber,Łódź,Female,2020,2\n"
    path, out = write_file(text.encode("cp1250")), tmp_path / "table.csv"
    options = ["--add=Both", "--where=sex=Both", "--encoding=cp1250", f"--out={out}"]
    assert CliRunner().invoke(burdencast, ["ingest", str(path), *options]).exit_code == 0
    assert read(out)[["location", "sex", "value"]].to_numpy().tolist() == [["Łódź", "Both", 3]]
