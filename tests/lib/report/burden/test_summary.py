import pandas as pd
import pytest

from burdencast.lib.formatting import format_count

TOTAL_AGES = ["All ages", "Age-standardized"]
SOUTH_ASIA = {"China": 900, "India": 600, "Pakistan": 90, "Bangladesh": 80, "Nepal": 20}


def get_value(table, condition):
    return table.query(f"sex == 'Both' and {condition}")["value"].sum()


def test_summary_quotes_count_and_rate_with_units(reports, peru_data, table_by_age):
    rows = table_by_age.query("location == 'Peru' and year == 2021")
    count = get_value(rows, "age == 'All ages' and metric == 'Number'")
    rate = get_value(rows, "age == 'Age-standardized'")
    text = reports.render_summary(peru_data)
    for phrase in (
        f"deaths from diabetes mellitus in Peru was an estimated {format_count(count)}",
        f"The age-standardized rate was {rate:.1f} per 100,000",
        f"age-standardized rate fell by {1 - 0.99**31:.0%}",
        f"the number is projected to rise by {1.015**10 - 1:.0%}",
        "lower rates at each age took away",
    ):
        assert phrase in text


def test_extra_year_reaches_summary_burden_table_and_decomposition(reports, peru_data, peru_files):
    text = reports.render_summary(peru_data)
    assert f"By 2025 the number is projected to rise by {1.015**4 - 1:.1%}" in text
    assert "In the projection from 2021 to 2025, population growth" in text
    burden = peru_files["burden.csv"]
    assert burden["forecast_2025_value"].tolist() == pytest.approx(burden["last_value"] * 1.015**4)
    assert set(burden["forecast_year"]) == {2031}
    periods = peru_files["decomposition.csv"][["start", "end"]].drop_duplicates()
    assert periods.to_numpy().tolist() == [[1990, 2021], [2021, 2025], [2021, 2031]]


def test_summary_leads_with_total_and_names_each_part(reports, make_counts):
    text = reports.render_summary(reports.build_data(make_counts(SOUTH_ASIA), True))
    assert "in all 5 locations together was an estimated 1,690." in text
    assert "900 in China, 600 in India, 90 in Pakistan, 80 in Bangladesh and 20 in Nepal" in text
    assert f"to {format_count(1690 * 1.015**10)} (95% interval" in text
    assert "--focus" in text


def test_summary_sums_ages_and_sexes_where_the_youngest_have_no_cases(reports, table_by_age):
    table = table_by_age.query("location == 'Peru' and sex != 'Both' and age not in @TOTAL_AGES")
    table = table.assign(value=table["value"].where(table["age"] != "<20 years", 0))
    total = table.query("metric == 'Number' and year == 2021")["value"].sum()
    text = reports.render_summary(reports.build_data(table))
    assert f"diabetes mellitus in Peru was an estimated {format_count(total)}" in text


def test_summary_follows_largest_rate_where_nothing_adds_up(reports, table_by_age):
    table = table_by_age.query("metric == 'Rate' and sex != 'Both' and age not in @TOTAL_AGES")
    text = reports.render_summary(reports.build_data(table))
    assert "among males aged 70 years and over in" in text
    assert "no total over all locations" in text


def test_global_is_not_counted_among_the_countries(reports, make_counts, no_figures):
    data = reports.build_data(make_counts({"Global": 5000, **SOUTH_ASIA}))
    assert "it rose in all 5 countries" in reports.render_summary(data)
    assert "Deaths for the world and 5 countries" in reports.render_text(data)


@pytest.mark.parametrize(
    ("labels", "phrase"),
    [
        ({"metric": "Rate"}, "the crude rate of deaths from diabetes mellitus in Peru"),
        ({"measure": "Prevalence", "cause": "All causes"}, "living with any disease or injury"),
        ({"measure": "Prevalence", "metric": "Rate"}, "the crude prevalence of diabetes mellitus"),
        ({"age": "Unspecified"}, "deaths from diabetes mellitus in Peru was"),
        ({"cause": "Meningitis", "risk": "Candida"}, "deaths from meningitis due to Candida"),
        ({"risk": "Smoking"}, "mellitus attributable to smoking"),
        ({"measure": "Amputations", "cause": ""}, "the number of amputations in Peru"),
    ],
)
def test_summary_names_the_quantity(reports, make_counts, labels, phrase):
    assert phrase in reports.render_summary(reports.build_data(make_counts({"Peru": 9}, **labels)))


@pytest.mark.parametrize(("interval_type", "is_wider"), [("revised", True), ("trend", False)])
def test_backtest_coverage_names_the_interval_that_it_tests(
    reports, make_counts, make_forecast, interval_type, is_wider
):
    table = make_counts({"Peru": 100, "Chile": 100})
    backtest = table.query("year > 2016").eval("actual = value").assign(origin=2016, value=70.0)
    backtest = backtest.assign(trend_lower_95=0, trend_upper_95=99.0)
    forecast = make_forecast(table).assign(interval_type=interval_type)
    text = reports.render_summary(reports.build_data(table, forecast, backtest))
    assert "For 2021 it projected 140, against an estimate of 200." in text
    assert "intervals for the trend held 80% of the later estimates in the 2 series" in text
    assert ("The intervals printed here are wider" in text) == is_wider
    assert ("later releases" in text) == is_wider
    assert "likely" not in text


def test_only_extrapolated_year_is_called_untested(peru_files, open_report):
    facts = open_report(peru_files).locator("dl div").all_inner_texts()
    assert [("2031" in fact) for fact in facts] == [("beyond the years" in fact) for fact in facts]


def test_summary_and_table_say_which_ages_bear_the_rise(reports, peru_data, peru_files):
    counts = peru_data.analysis.selected_table.query("location == 'Peru' and metric == 'Number'")
    oldest, total = (
        get_value(counts, f"age == '{age}' and year == 2021")
        - get_value(counts, f"age == '{age}' and year == 1990")
        for age in ("70+ years", "All ages")
    )
    expected = f"aged 70 years and over accounted for {oldest / total:.0%} of the rise from 1990"
    assert expected in reports.render_summary(peru_data)
    rows = peru_files["change_by_age.csv"].query("end == 2021").set_index("age")
    assert (rows.at["70+ years", "change"], rows["change"].sum()) == pytest.approx((oldest, total))


def test_ages_share_is_of_the_whole_change_where_groups_are_missing(reports, table_by_age):
    table = table_by_age.query("location == 'Peru' and sex == 'Both' and age != '70+ years'")
    assert "At which ages" not in reports.render_summary(reports.build_data(table))


def test_series_without_labels_gets_a_report(reports, make_counts, no_figures):
    table = make_counts({"Unspecified": 31}, measure="", metric="", cause="")
    text = reports.render_text(reports.build_data(table, True))
    assert "In 2021, the value was an estimated 31.0." in text
    assert not {"Unspecified", "nan", "<NA>"} & set(text.replace(",", " ").split())


def test_methods_state_assumptions_and_citation(reports, make_counts, no_figures):
    table = make_counts({"Peru": 9}, source="GBD", release="GBD 2021")
    text = reports.render_text(reports.build_data(table, True))
    assert "Every series grows by 1.5% a year." in text
    assert "Global Burden of Disease Study 2021 (GBD 2021) Results." in text
    assert "had no estimate" not in text
    assert "Totals and rates" not in text
    table.attrs["citations"] = ["As the download says, 2022."]
    assert "Citation. As the download says, 2022." in reports.render_text(reports.build_data(table))


def test_methods_state_the_weights_and_totals_that_were_used(reports, make_counts, no_figures):
    deaths = make_counts({"Peru": 9}, source="GBD", release="GBD 2021")
    deaths = deaths.eval("lower = value - 1").eval("upper = value + 1")
    assert "In each series, years were weighted" in reports.render_text(reports.build_data(deaths))
    # The rate is fitted in place of the count, and has no bounds.
    rates = deaths.assign(metric="Rate", lower=float("nan"), upper=float("nan"))
    text = reports.render_text(reports.build_data(pd.concat([deaths, rates])))
    assert "Years had equal weights." in text
    people = deaths.assign(
        measure="Population", cause="Unspecified", value=1e5, lower=1e5, upper=1e5
    )
    text = reports.render_text(reports.build_data(pd.concat([deaths, people]), add="Rate"))
    assert (
        "1 of the 3 series ourselves, from the others; they are not estimates of GBD 2021" in text
    )
