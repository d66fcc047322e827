from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import forecast
from burdencast.lib.analysis.burden import ReportOptions, analyze_forecast, analyze_request
from burdencast.lib.analysis.locations import LocationTree
from burdencast.lib.analysis.totals import SummaryTotals
from burdencast.lib.data.countries import list_gbd_countries
from burdencast.lib.forecasting.request import ForecastRequest


@pytest.mark.parametrize(
    ("locations", "expected"),
    [
        (["Peru", "Chile"], ["All 2 locations"]),
        (list_gbd_countries(), ["Global"]),
        (["South Asia", "India", "Chile"], ["All 2 locations"]),
        (["Texas", "Georgia", "Alabama"], ["All 3 locations"]),
        (["England", "Scotland", "Kent"], []),
        (["Texas", "Kerala"], []),
        (["Global", "Peru", "Chile"], []),
        (["South Asia", "India", "Nepal"], []),
        (["World Bank High Income", "Chile"], []),
        (["USSR", "Russia"], []),
        (["India", "Kerala"], []),
        (["North", "Capital"], []),
    ],
)
def test_total_is_added_only_over_locations_known_to_be_disjoint(tools, locations, expected):
    table = tools.make_table(dict.fromkeys(locations, np.ones(2)))
    assert SummaryTotals.from_table(table).history["location"].unique().tolist() == expected


def test_subdivisions_nest_under_their_country():
    labels = ["Kerala", "Goa", "Other Union Territories", "India", "Global"]
    tree = LocationTree.from_labels(labels)
    assert [tree.get_depth(label) for label in labels] == [2, 2, 2, 1, 0]


def test_total_is_the_sum_of_the_forecast_that_python_returns(tools):
    series = dict(zip(["Peru", "Chile", "Ecuador"], tools.simulate_growth().values(), strict=True))
    table = tools.make_table(series)
    where = ["location=Peru", "location=Chile"]
    analysis = analyze_request(ForecastRequest.from_table(table, to=2030, where=where))
    lead, published = analysis.estimates.lead, analysis.published_forecast
    (projected,) = lead.projections
    assert set(published["location"]) == {"Peru", "Chile"}
    assert projected.level.value == pytest.approx(published.query("year == 2030")["value"].sum())
    assert projected.level.lower < projected.level.value < projected.level.upper
    assert projected.change.value == pytest.approx(
        100 * (projected.level.value / lead.last.level.value - 1)
    )
    expected = forecast(table, to=2030).query("location != 'Ecuador'")["value"]
    assert published["value"].tolist() == pytest.approx(expected.tolist(), rel=0.02)


def test_every_rerun_keeps_the_requests_population(tools, make_forecast, tmp_path):
    table = tools.make_table(dict.fromkeys(["Peru", "Chile"], np.linspace(50, 90, 32)))
    people = pd.DataFrame({"location": "Peru", "year": range(1990, 2032), "population": 1e6})
    people.to_csv(tmp_path / "people.csv", index=False)
    request = ForecastRequest.from_table(table, to=2031, population=tmp_path / "people.csv")
    variants = []

    def project_request(variant):
        variants.append(variant)
        return SimpleNamespace(to_table=lambda: make_forecast(variant.table))

    analyze_forecast(request, make_forecast(table), project_request, None, ReportOptions())
    assert {variant.excluded_years for variant in variants} == {(), (2020, 2021)}
    assert all(variant.population is request.population is not None for variant in variants)
