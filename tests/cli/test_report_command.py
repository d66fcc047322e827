import pandas as pd
import pytest
from click.testing import CliRunner

from burdencast.cli.main import burdencast
from burdencast.lib.errors import InputError


@pytest.fixture
def run_report(table_by_age, tmp_path, no_figures):
    """Runs the command in this process, on the two sexes of one country."""
    rows = table_by_age.query("location == 'Peru' and sex != 'Both'")
    rows.rename(columns={"value": "Estimated"}).to_csv(tmp_path / "gbd.csv", index=False)

    def invoke_command(*options):
        arguments = [tmp_path / "gbd.csv", "--column", "Estimated=value", "--out", tmp_path / "out"]
        CliRunner().invoke(
            burdencast, ["report", *map(str, arguments), *options], catch_exceptions=False
        )
        return {path.name: path for path in (tmp_path / "out").iterdir()}

    return invoke_command


def test_a_report_needs_no_server_and_no_workspace(table_by_age, create_command, tmp_path):
    command = create_command(servers=False)
    table_by_age.query("location == 'Peru' and sex == 'Both'").to_csv(
        tmp_path / "gbd.csv", index=False
    )
    out = tmp_path / "out"
    assert "report.html" in command("report", tmp_path / "gbd.csv", "--year", 2030, "--out", out)
    assert not command.home.exists()
    html = (out / "report.html").read_text()
    for phrase in ("projection to 2050", "only the years up to 2011", "Leaving out the COVID-19"):
        assert phrase in html
    assert "<span>2030,</span>" in html
    assert (out / "figures/ages.pdf").exists()
    for name in ("table1.xlsx", "report.docx", "history.csv", "summary.json"):
        assert (out / name).exists()

    effects = pd.read_csv(out / "decomposition.csv").query("end != 2030")
    count = pd.read_csv(out / "burden.csv").query("metric == 'Number' and age == 'All ages'")
    assert not effects["approximate"].any()
    expected = count["forecast_value"].item() - count["first_value"].item()
    assert effects["change"].sum() == pytest.approx(expected, rel=1e-3)


def test_until_ends_the_whole_report_there_and_totals_can_be_chosen(run_report):
    files = run_report("--until", "2015", "--to", "2020", "--add", "Both", "--where", "sex=Both")
    burden = pd.read_csv(files["burden.csv"])
    assert burden[["sex", "last_year", "forecast_year"]].drop_duplicates().to_numpy().tolist() == [
        ["Both", 2015, 2020]
    ]
    assert "without_covid.csv" not in files


def test_excluded_years_stay_in_the_past_figures(run_report):
    files = run_report("--exclude-years", "2020-2021", "--to", "2025", "--where", "age=Age-st*")
    assert set(pd.read_csv(files["burden.csv"])["last_year"]) == {2021}
    assert "without_covid.csv" not in files


def test_a_year_that_is_not_projected_is_refused(run_report):
    with pytest.raises(InputError, match="--year must be a projected year, 2022 to 2050, got 2060"):
        run_report("--year", "2060", "--where", "age=Age-st*")
