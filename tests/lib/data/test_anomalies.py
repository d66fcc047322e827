import numpy as np
import pandas as pd
import pytest

from burdencast.lib.data.anomalies import detect_anomalies
from burdencast.lib.data.panel import Panel
from burdencast.lib.readers import read

LOCATIONS = ["Chad", "Fiji", "Iraq", "Laos", "Mali", "Oman", "Peru", "Togo"]


def scale_rows(table, factor, rows):
    return table.assign(value=table["value"].mask(table.eval(rows), table["value"] * factor))


@pytest.mark.parametrize("location_count", [1, 2, 8])
@pytest.mark.parametrize(
    ("factor", "rows", "year", "size"),
    [
        (0.5, "year == 2019", 2019, "0.5 times"),
        (2, "year == 2019", 2019, "2 times"),
        (0.5, "year == 2004", 2004, "0.5 times"),
        (0, "year == 2019", 2019, "zero"),
        (0.001, "year >= 2010", 2010, "about 0.001 times what the trend leads to. Has the unit"),
    ],
)
def test_jump_is_reported_once_with_its_year_and_size(
    make_table, location_count, factor, rows, year, size
):
    table = make_table(locations=LOCATIONS[:location_count])
    assert detect_anomalies(table) == []
    (sentence,) = detect_anomalies(scale_rows(table, factor, rows))
    assert sentence.startswith(f"In {year}, ")
    assert f" to {size}" in sentence


def test_jump_threshold_decreases_with_location_count(make_table):
    table = scale_rows(make_table(locations=LOCATIONS), 0.75, "year == 2019")
    assert "8 of 8 series" in detect_anomalies(Panel.from_table(table))[0]
    assert detect_anomalies(table[table["location"] == "Chad"]) == []


def test_single_series_is_reported_only_for_an_extreme_jump(make_table):
    table, rows = make_table(locations=LOCATIONS), "year >= 2010 and location == 'Mali'"
    assert detect_anomalies(scale_rows(table, 2, rows)) == []
    assert "Mali" in detect_anomalies(scale_rows(table, 10, rows))[0]
    assert "jumps to zero" in detect_anomalies(scale_rows(table, 0, rows))[0]


def test_unit_change_is_detected_across_a_gap(make_table):
    table = make_table().query("not 2005 <= year <= 2009")
    assert detect_anomalies(table) == []
    assert detect_anomalies(scale_rows(table, 100, "year >= 2010"))[0].startswith(
        "In 2010, 2 of 2 series"
    )


@pytest.mark.parametrize("labels", [{"cause": "Pertussis"}, {"metric": "Percent"}])
def test_shock_is_an_anomaly_only_if_it_is_uniform(make_table, labels):
    table = make_table(locations=LOCATIONS).assign(**labels)
    factors = table["location"].map(dict(zip(LOCATIONS, np.linspace(0.1, 0.7, 8), strict=True)))
    assert detect_anomalies(scale_rows(table, factors, "year == 2019")) == []
    assert detect_anomalies(scale_rows(table, 0.5, "year == 2019")) != []


def test_rate_of_small_count_is_not_an_anomaly(make_table):
    counts = make_table(locations=["Chad"]).assign(metric="Number", value=[1.0] * 29 + [9.0])
    rates = counts.assign(metric="Rate", value=counts["value"] * 1.37)
    assert detect_anomalies(rates) and not detect_anomalies(pd.concat([counts, rates]))


def test_small_counts_changes_of_sign_and_short_series_are_not_anomalies(make_table):
    table = make_table(locations=["Chad"])
    rng = np.random.default_rng(0)
    histories = [rng.poisson(mean, 30) for mean in (0.1, 1.5, 5, 30) for _ in range(25)]
    histories += [[1] * 20 + [9] + [1] * 9, [9, 11] * 14 + [20, 2]]
    for values in [*histories, [2] * 29 + [1], [0] * 29 + [1], np.linspace(20, -1.001, 30)]:
        assert detect_anomalies(table.assign(value=np.array(values, float))) == []
    assert (
        detect_anomalies(table.head(1))
        == detect_anomalies(table.head(3).assign(value=[1, 1, 99]))
        == []
    )


def test_real_downloads_have_no_anomaly_at_any_cut(shared_directory):
    for path in [
        *(shared_directory / "data/gbd").iterdir(),
        *(shared_directory / "yardstick/panels").iterdir(),
    ]:
        panel = Panel.from_table(read(path))
        for cut in range(4):
            assert detect_anomalies(panel.until(panel.last_year - cut)) == [], path.name


def test_real_data_with_its_last_year_halved_is_an_anomaly(shared_directory):
    table = pd.read_csv(shared_directory / "yardstick/panels/income12.csv")
    assert "In 2019, 12 of 12 series" in detect_anomalies(scale_rows(table, 0.5, "year == 2019"))[0]
