import html
import json
import re
from types import SimpleNamespace

import pytest

from burdencast.lib.analysis.burden import ReportOptions, analyze_forecast
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.report.burden import summary, table_one
from burdencast.lib.report.burden.document import render_burden_report
from burdencast.lib.report.burden.report_data import ReportData
from burdencast.lib.report.burden.summary_json import render_summary_json
from burdencast.lib.report.page import Page


class ReportBuilder:
    """Analyses a table whose series all grow by 1.5% a year to 2031, and reads the report."""

    def __init__(self, make_forecast):
        self.make_forecast = make_forecast

    def build_data(self, table, forecast=None, backtest=None, add=None, **options):
        """`forecast` is a data frame, True for the usual one, or None for none."""
        request = ForecastRequest.from_table(table, to=2031, add=add)
        if forecast is True:
            forecast = self.make_forecast(request.table)
        options = ReportOptions(**options).validate(request)
        analysis = analyze_forecast(request, forecast, self.project_request, backtest, options)
        return ReportData(analysis, ["gbd.zip"])

    def project_request(self, request):
        return SimpleNamespace(to_table=lambda: self.make_forecast(request.table))

    @staticmethod
    def render_text(data):
        body = render_burden_report(data)["report.html"].decode().partition("<body>")[2]
        return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())

    @staticmethod
    def render_summary(data):
        blocks = [*summary.build_blocks(data), *summary.describe_scope(data)]
        return " ".join(json.loads(render_summary_json(data, Page("", "", []), blocks))["text"])

    @staticmethod
    def build_first_table(data):
        return table_one.build_tables(data)[0].frame.set_index(table_one.LOCATION_COLUMN)


@pytest.fixture(scope="session")
def reports(make_forecast):
    return ReportBuilder(make_forecast)


@pytest.fixture(scope="session")
def peru_data(reports, table_by_age):
    return reports.build_data(table_by_age, True, years=[2025], focus="Peru")


@pytest.fixture(scope="session")
def peru_files(peru_data):
    """The one report whose figures are all rendered."""
    return render_burden_report(peru_data)


@pytest.fixture
def make_counts(tools):
    """Build a table from {location: the count in 2021}. Every count grows by 2% a year."""

    def build_counts(sizes, **labels):
        growth = [1.02 ** (year - 2021) for year in range(1990, 2022)]
        series = {name: [size * factor for factor in growth] for name, size in sizes.items()}
        return tools.make_table(series, **labels)

    return build_counts
