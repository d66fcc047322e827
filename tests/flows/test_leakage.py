"""The study's own stages, in a real flow: nothing that is scored has seen its test years."""

import pytest

from burdencast.flows.study import run_stages
from burdencast.lib import read
from burdencast.lib.data.demo import write_release
from burdencast.lib.data.table import KEYS
from burdencast.lib.forecasting.request import ForecastRequest
from burdencast.lib.models.interface import MODELS
from burdencast.tasks.decorators import flow

ORIGIN = 2014


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    release = read(write_release(tmp_path_factory.mktemp("release"), locations=2, ages=True)[0])
    return release.query("measure == 'Deaths' and sex == 'Both'")


@pytest.mark.parametrize("paper", [False, True])
def test_predictions_depend_only_on_the_training_years(prefect_client, tools, table, paper):
    models = f"models=[ensemble, {', '.join(MODELS)}]"
    settings = tools.load_settings(models, "sample=2", "robustness.seeds=0", paper=paper)

    def predict_scaled(first_year, factor):
        changed = table.assign(
            value=table["value"].mask(table["year"] >= first_year, factor * table["value"])
        )

        @flow
        def run_study():
            return run_stages(
                ForecastRequest.from_table(changed),
                ["simulated"],
                settings,
                None,
                lambda n, jobs, **_: tools.run_serially(n, jobs),
            )

        rows = run_study().predictions.set_index(["model", *KEYS, "year"]).sort_index()
        return rows.drop(columns="actual")

    baseline = predict_scaled(ORIGIN + 1, 1)
    assert set(baseline.index.unique("model")) >= {"ensemble", *MODELS}
    assert predict_scaled(ORIGIN + 1, 10).equals(baseline)
    has_changed = predict_scaled(ORIGIN - 4, 1.1)["value"] != baseline["value"]
    assert has_changed.groupby("model").any().all()
