from dataclasses import replace

import pandas as pd
import pytest

from burdencast.configs.study import load_settings
from burdencast.lib.api import fit_model
from burdencast.lib.data.panel import Panel
from burdencast.lib.errors import InputError
from burdencast.lib.forecaster import Forecaster
from burdencast.lib.forecasting.stored_options import StoredOptions
from burdencast.lib.readers import harmonize

pytestmark = pytest.mark.filterwarnings("ignore:The (population file|table's population)")
SETTINGS = load_settings(overrides=["members=[damped]"])


@pytest.fixture(scope="module")
def download(make_table):
    counts = make_table()
    return pd.concat([counts, counts.assign(metric="Rate", value=counts["value"] / 100)])


@pytest.fixture(scope="module")
def published(tmp_path_factory, download):
    """A reloaded forecaster whose option files are deleted, and its forecast from before."""
    directory = tmp_path_factory.mktemp("published")
    groups, population = directory / "groups.csv", directory / "population.csv"
    groups.write_text("location,group\nChad,Region\nPeru,Region\n")
    rows = [
        (location, "Both", "All ages", year, 1e7 * 1.03 ** max(year - 2019, 0))
        for location in ("Chad", "Peru")
        for year in range(1990, 2031)
    ]
    columns = ["location", "sex", "age", "year", "population"]
    pd.DataFrame(rows, columns=columns).to_csv(population, index=False)
    options = {
        "add": [str(groups), "Rate"],
        "where": ["location=Region", "location=Peru"],
        "to": 2030,
        "population": str(population),
    }
    stored = StoredOptions.from_paths(**options, horizon=3, columns={"Lost": "value"})
    forecaster = fit_model("ensemble", Panel.from_table(harmonize(download)), SETTINGS)
    expected = forecaster.forecast(download, **options)
    replace(forecaster, options=stored).save(directory / "model")
    groups.unlink()
    population.unlink()
    return Forecaster.load(directory / "model"), expected


def test_stored_options_reproduce_the_published_forecast(published, download):
    forecaster, expected = published
    assert set(expected["location"]) == {"Region", "Peru"}
    assert "population.csv" in " ".join(expected["population"])
    for table in (download, download.rename(columns={"value": "Lost"})):
        pd.testing.assert_frame_equal(forecaster.forecast(table), expected)


def test_arguments_replace_stored_options(published, download):
    result = published[0].forecast(download, 2, where="location=Chad")
    assert (set(result["location"]), set(result["year"])) == ({"Chad"}, {2020, 2021})
    with pytest.raises(InputError, match="Atlantis"):
        published[0].forecast(download, where="location=Atlantis")


def test_table_without_the_stored_selection_is_forecast_as_it_is(published, make_table, caplog):
    result = published[0].forecast(make_table(locations=["Mali"]))
    assert (set(result["location"]), result["year"].max()) == ({"Mali"}, 2030)
    assert "stored `add` and `where` were not applied" in caplog.text
