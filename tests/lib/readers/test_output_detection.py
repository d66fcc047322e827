"""Our own results are never data."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from burdencast.lib.data.table import KEYS
from burdencast.lib.errors import InputError
from burdencast.lib.readers import harmonize, list_data_files, read
from burdencast.lib.runtime.output_directory import replace_outputs

BANDS = ["lower_80", "upper_80", "lower_95", "upper_95"]


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        (["year", "value", *BANDS, "model", "extrapolation"], "forecast"),
        (["year", "draw", "value"], "forecast"),
        (["first_year", "first_value", "last_year", "last_value"], "result"),
        (["model", "mase"], "result"),
        (["year", "previous", "current", "change"], "result"),
    ],
)
def test_output_file_is_rejected_alone_and_skipped_in_a_directory(
    columns, kind, gbd_export, expected_table, write_file
):
    result = expected_table[KEYS].assign(**dict.fromkeys(columns, 1996))
    data, path = write_file(gbd_export), write_file(result, "a.csv")
    for call in (lambda: read(path), lambda: harmonize(result)):
        with pytest.raises(InputError, match=f"is a {kind} that burdencast wrote"):
            call()
    table = read(path.parent)
    assert_frame_equal(table, expected_table)
    assert "not data: a.csv" in table.attrs["notes"][0]
    assert list_data_files(path.parent) == [data]


def test_output_directory_and_workspace_are_skipped(gbd_export, write_file, tmp_path):
    plain = pd.DataFrame({"year": [1990], "value": [1]})
    replace_outputs(tmp_path / "results", {"table.csv": plain})
    write_file("{}", "home/workspace.json")
    write_file(plain, "home/inbox/old.csv")
    for source in ["results", "results/table.csv"]:
        with pytest.raises(InputError, match=r"own results are not data|burdencast wrote"):
            read(tmp_path / source)
    user_file = write_file(gbd_export, "results/mine.csv")
    assert list_data_files(tmp_path) == [user_file]


def test_forecast_beside_a_download_does_not_hide_its_citation(gbd_export, write_file):
    write_file("Global Burden of Disease Study 2019 (GBD 2019) Results.", "citation.txt")
    write_file("year,value,extrapolation\n2030,1,True", "forecast.csv")
    assert set(read(write_file(gbd_export))["release"]) == {"GBD 2019"}


def test_users_own_95_percent_bounds_are_data(write_file):
    table = read(write_file("year,value,lower_95,upper_95\n1990,2,1,3"))
    assert table[["value", "lower", "upper"]].to_numpy().tolist() == [[2, 1, 3]]
