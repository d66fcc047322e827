import pandas as pd
import pytest

from burdencast.lib import forecast, read
from burdencast.lib.analysis.burden import BurdenAnalysis
from burdencast.lib.analysis.estimates import BurdenEstimates
from burdencast.lib.report.burden.report_data import ReportData

# Location -> its invented rate in 2000, and its annual growth
SIMULATED_RATES = {
    "Brazil": (500, 0.01),
    "Kenya": (100, 0.04),
    "Türkiye": (300, -0.01),
    "Malta": (200, 0.02),
    "Australia": (400, 0.0),
    "Global": (350, 0.015),
    '=1+1</script><img src=x onerror="console.log(1)"><b>&amp;': (50, 0.0),
}


@pytest.fixture(scope="session")
def country_report_data():
    """Rates of a few countries from 2000 to 2021, projected to 2030. Women's are half the total."""
    rows = [
        {"location": location, "sex": sex, "year": year, "value": value}
        for location, (rate, growth) in SIMULATED_RATES.items()
        for sex, factor in (("Both", 1), ("Female", 0.5))
        for year in range(2000, 2022)
        for value in [factor * rate * (1 + growth) ** (year - 2000)]
    ]
    labels = {"measure": "Deaths", "metric": "Rate", "age": "All ages", "source": "GBD"}
    table = read(pd.DataFrame(rows).assign(**labels, release="GBD 2021"))
    return ReportData(BurdenAnalysis(BurdenEstimates.from_tables(table, forecast(table, to=2030))))
