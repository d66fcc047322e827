from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

from burdencast.cli.main import burdencast
from burdencast.lib import compute_inequality, read
from burdencast.lib.analysis.burden import ReportOptions, analyze_forecast
from burdencast.lib.analysis.sdi import SdiRanking
from burdencast.lib.analysis.sdi_burden import SdiBurden
from burdencast.lib.errors import InputError
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.readers import harmonize
from burdencast.lib.readers.sdi_files import read_sdi
from burdencast.lib.report.burden.report_data import ReportData
from burdencast.lib.report.burden.sdi import build_part
from burdencast.lib.report.page import Chart, draw_chart

COUNTRIES = ["Niger", "Kenya", "Peru", "Georgia", "Norway", "Japan"]  # by ascending SDI
SDI = pd.DataFrame({"location": COUNTRIES, "sdi": [0.2, 0.5, 0.65, 0.7, 0.85, 0.9]})
POPULATIONS = np.array([25e6, 50e6, 33e6, 4e6, 5e6, 125e6])
RATES = np.array([90.0, 70, 40, 55, 20, 25])
SUFFIXES = ["", "_lower", "_upper"]


def build_table(locations=COUNTRIES, rates=RATES, populations=POPULATIONS, years=(2020,)):
    values = {"Rate": rates, "Number": rates * populations / 1e5}
    return pd.concat(
        pd.DataFrame({"location": locations, "value": value}).assign(
            measure="Deaths", metric=metric, year=year
        )
        for metric, value in values.items()
        for year in years
    )


def get_index(row, name):
    return row[[name + suffix for suffix in SUFFIXES]].tolist()


def test_indices_match_statsmodels_and_the_concentration_curve():
    weights = POPULATIONS / POPULATIONS.sum()
    regression = sm.WLS(RATES, sm.add_constant(weights.cumsum() - weights / 2), weights)
    fit = regression.fit(cov_type="HC1")
    row = compute_inequality(build_table(), SDI).iloc[0]
    assert get_index(row, "slope_index") == pytest.approx([fit.params[1], *fit.conf_int()[1]])
    curve = np.r_[0, np.cumsum(weights * RATES)] / (weights @ RATES)
    area = np.trapezoid(curve, np.r_[0, weights.cumsum()])
    assert row["concentration_index"] == pytest.approx(1 - 2 * area)
    assert "location" not in row and row["location_count"] == 6


def test_indices_match_healthequal(shared_directory):
    inputs, outputs = (
        pd.read_csv(shared_directory / "data/reference/inequality" / name, index_col="example")
        for name in ("input.csv", "output.csv")
    )
    for example, rows in inputs.groupby("example"):
        rates, populations = rows["estimate"].to_numpy(), rows["population"].to_numpy()
        row = compute_inequality(build_table(COUNTRIES[:5], rates, populations), SDI).iloc[0]
        expected = outputs.loc[example].set_index("measure")[["estimate", "lowerci", "upperci"]]
        for name, measure in {"slope_index": "sii_linear", "concentration_index": "rci"}.items():
            assert get_index(row, name) == pytest.approx(expected.loc[measure].tolist(), rel=1e-3)


def test_result_is_independent_of_order_spelling_aggregates_and_form_of_population():
    tied = SDI.replace({0.5: 0.2})
    expected = compute_inequality(build_table(), tied)
    codes = ["NER", "KEN", "PER", "GEO", "NOR", "JPN"]
    table = build_table(codes[::-1], RATES[::-1], POPULATIONS[::-1])
    world = build_table(["Global", "Texas"], RATES[:2], POPULATIONS[:2])
    with_world = pd.concat([tied, pd.DataFrame({"location": ["Global", "Texas"], "sdi": 0.6})])
    assert_frame_equal(compute_inequality(pd.concat([table, world]), with_world), expected)
    counts = build_table().query("metric == 'Number'")
    counts = pd.concat([counts, counts.assign(measure="Population", value=POPULATIONS)])
    assert_frame_equal(compute_inequality(counts, tied), expected)


def test_rates_without_counts_are_weighted_by_the_uns_population():
    rates = build_table().query("metric == 'Rate'").assign(age="Age-standardized")
    actual, expected = (compute_inequality(t, SDI)["slope_index"] for t in (rates, build_table()))
    assert actual.item() == pytest.approx(expected.item(), rel=0.02)


def test_each_year_is_ranked_by_its_own_sdi_and_omissions_are_named():
    reversed_sdi = SDI.assign(year=2021, sdi=1 - SDI["sdi"])
    sdi = pd.concat([SDI.assign(year=2020), reversed_sdi]).query("location != 'Japan'")
    result = compute_inequality(build_table(years=(2020, 2021, 2022)), sdi)
    slope = result["slope_index"][0]
    assert slope < 0 and result["slope_index"].tolist() == pytest.approx([slope, -slope, -slope])
    assert "Japan" in result.attrs["notes"][0] and "2022" in result.attrs["notes"][1]


def test_provinces_are_compared_if_there_are_no_countries():
    names = [f"Province {index}" for index in range(6)]
    actual = compute_inequality(build_table(names), SDI.assign(location=names))
    assert_frame_equal(actual, compute_inequality(build_table(), SDI))


@pytest.mark.parametrize(
    "text",
    [
        "location_id,location_name_SDI,year,SDI\n533,Georgia,2020,0.8\n35,G?orgia,2020,0.7",
        "location_id,year_id,mean_value\n35,2020,0.7\n533,2020,0.8",
        "covariate_name_short,location_id,location_name,year_id,age_group_id,sex_id,sex,mean_value,"
        "lower_value,upper_value\nsdi,35,Georgia,2020,22,3,Both,0.7,0.7,0.7",
        "SDI values\n\nLocation,2018,2019,2020\nGeorgia,,,0·7\nGeorgia,,,0·8\n",
    ],
)
def test_sdi_layouts_keep_the_country_apart_from_the_state(text, tmp_path):
    (path := tmp_path / "sdi.csv").write_text(text)
    assert read_sdi(path).query("location == 'Georgia'").to_numpy().tolist() == [
        ["Georgia", 2020, 0.7]
    ]


@pytest.mark.parametrize(
    ("table", "sdi", "message"),
    [
        (build_table(), SDI.assign(sdi=100 * SDI["sdi"]), "row 0: an SDI must be from 0 to 1"),
        (build_table(), SDI[:2], "at least 3 countries"),
        (build_table(), SDI[["sdi"]], "not a table of SDI"),
        (build_table().query("metric == 'Number'"), SDI, "Download the metric Rate"),
    ],
)
def test_invalid_input_is_rejected(table, sdi, message):
    with pytest.raises(InputError, match=message):
        compute_inequality(table, sdi)


@pytest.mark.parametrize("name", ["GBD2021SDI_1950_2021.csv", "sdi_gbd2023.csv"])
def test_real_sdi_files_cover_every_country(name, shared_directory):
    table = read(shared_directory / "data/gbd/gbd2021_diabetes_countries.zip")
    ranking = SdiRanking.from_tables(table, read_sdi(shared_directory / "data/sdi" / name))
    assert len(ranking.values) == 204 and not ranking.notes
    assert ranking.quintiles[["Niger", "Georgia", "Norway"]].tolist() == [0, 3, 4]


def test_quintiles_sum_counts_weight_rates_and_skip_incomplete_years():
    table = harmonize(build_table(years=(2019, 2020))).query("location != 'Japan' or year > 2019")
    burden = SdiBurden.from_tables(table, harmonize(build_table(years=(2021,))), read_sdi(SDI))
    highest = burden.quintiles.query("location == 'High SDI'")
    deaths = RATES[4:] @ POPULATIONS[4:] / 1e5
    assert highest["value"].tolist() == pytest.approx([deaths] * 2 + [deaths / 1300] * 2)
    assert highest[["year", "is_projected"]][:2].to_numpy().tolist() == [
        [2020, False],
        [2021, True],
    ]


def test_report_part_has_the_tables_charts_and_summary():
    table = build_table(years=range(2008, 2021))
    request, options = ForecastRequest.from_table(table), ReportOptions(sdi=read_sdi(SDI))
    forecast = harmonize(build_table(years=(2021,)))
    analysis = analyze_forecast(request, None, None, None, options)
    burden = SdiBurden.from_tables(request.table, forecast, options.sdi)
    part = build_part(ReportData(replace(analysis, sdi_burden=burden)))
    assert_frame_equal(analysis.sdi_burden.inequality, compute_inequality(table, SDI))
    assert part.tables["inequality.csv"] is burden.inequality
    assert part.tables["sdi_quintiles.csv"]["year"].max() == 2021
    assert "was higher at low SDI" in part.summary[0].text
    charts = [block for block in part.sections[0].blocks if isinstance(block, Chart)]
    assert [len(draw_chart(chart).axes) for chart in charts] == [1, 2]


def test_report_command_validates_sdi_before_projecting(tmp_path):
    build_table(years=range(2008, 2021)).to_csv(data := tmp_path / "data.csv", index=False)
    SDI[:2].to_csv(sdi := tmp_path / "sdi.csv", index=False)
    arguments = ["report", str(data), f"--sdi={sdi}", f"--out={tmp_path / 'out'}"]
    with pytest.raises(InputError, match="at least 3 countries"):
        CliRunner().invoke(burdencast, arguments, catch_exceptions=False)
