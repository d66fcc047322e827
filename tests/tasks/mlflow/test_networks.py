"""A study's trained networks load from MLflow, and forecast as they did in the study."""

import mlflow
import numpy as np

from burdencast.lib.analysis.burden import analyze_study
from burdencast.lib.analysis.comparison import analyze_comparison
from burdencast.lib.report.comparison.report_data import ComparisonReportData
from burdencast.tasks.mlflow.publish import log_to_mlflow
from burdencast.tasks.mlflow.tracking import track_run


def test_logged_network_reproduces_the_scored_forecast(tools, mlflow_client):
    table = tools.make_table(tools.simulate_growth(2))
    study = tools.run_study(table, tools.load_settings("models=[gru, drift]", "robustness.seeds=0"))
    data = ComparisonReportData(study, analyze_comparison(study), analyze_study(study))
    with track_run("studies", "networks") as run:
        log_to_mlflow.fn(data, run, {})

    (logged,) = mlflow_client.search_logged_models([run.experiment_id])
    assert logged.name == mlflow_client.get_run(logged.source_run_id).info.run_name == "gru"
    network = mlflow.pyfunc.load_model(logged.artifact_location)
    forecast = network.predict(table, params={"until": study.origin, "horizon": 7})
    columns = ["year", "value", "lower_95", "upper_95"]
    np.testing.assert_allclose(
        forecast[columns], study.predictions.query("model == 'gru'")[columns]
    )
