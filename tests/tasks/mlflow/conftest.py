import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest

from burdencast.configs.retrain import GateThresholds
from burdencast.lib.analysis.burden import analyze_study
from burdencast.lib.analysis.comparison import analyze_comparison
from burdencast.lib.data.table import KEYS
from burdencast.lib.forecaster import Forecaster
from burdencast.lib.releases import gate
from burdencast.lib.releases.release_store import Release, Vintage
from burdencast.lib.report.comparison.report_data import ComparisonReportData
from burdencast.tasks.mlflow.forecaster import record_decision, register_forecaster
from burdencast.tasks.mlflow.publish import log_to_mlflow
from burdencast.tasks.mlflow.tracking import track_run

STORED_FORMATS = Path(__file__).with_name("stored_formats")


@pytest.fixture(scope="session")
def unpack_workspace():
    """Restores a released version's workspace at `home`, as if it was written at `written_at`."""

    def unpack(home, written_at=None, format_name="format1"):
        with tarfile.open(STORED_FORMATS / format_name / "workspace.tar.xz") as archive:
            archive.extractall(home, filter="data")
        dump = (home / "mlflow.sql").read_text()
        (home / "mlflow.sql").unlink()
        with closing(sqlite3.connect(home / "mlflow.db")) as database:
            database.executescript(dump.replace("file:///WORKSPACE", (written_at or home).as_uri()))
        return home

    return unpack


@pytest.fixture
def load_pyfunc(monkeypatch):
    """`mlflow.pyfunc.load_model` on a store, undoing what that does to this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(tracking_uri, model_uri, **options):
        with monkeypatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", tracking_uri)
            return mlflow.pyfunc.load_model(model_uri, **options)

    return load


@pytest.fixture(scope="session")
def forecaster(unpack_workspace, tmp_path_factory):
    """One with the default members, which saves fitting it."""
    home = unpack_workspace(tmp_path_factory.mktemp("format1"))
    return Forecaster.load(next(home.rglob("forecaster.safetensors")))


@pytest.fixture(scope="session")
def record_retraining(make_study, forecaster):
    """Leaves in MLflow what a retraining does, of a made-up study that GRU won."""
    study = make_study(["A", "B"], ["Deaths"], models=["gru", "ensemble", "drift", "naive"])
    vintage = Vintage(release="GBD 2021", last_year=2021, simulated=True)
    entry = gate.ModelMetadata(vintage, study.forecast[KEYS].drop_duplicates(), study.settings)
    thresholds = GateThresholds(
        naive_ratio=9, drift_ratio=9, coverage_95=0, lost_series=0, champion_ratio=None
    )

    def retrain(dies=False, file="gbd.zip", remarks=("The median value moved by 8%.",)):
        release = Release(id="0123456789abcdef", vintage=vintage, files={file: ""}, where=())
        scores = gate.summarize_scores(study.scores)
        decision = gate.decide_promotion(release, entry.series, scores, None, thresholds)
        with track_run("burdencast", "retrain: GBD 2021") as run:
            log_to_mlflow.fn.__wrapped__(
                ComparisonReportData(study, analyze_comparison(study), analyze_study(study)),
                run,
                {"report.html": b"<p>Report"},
            )
            metrics = scores | {"median_absolute_revision": 0.08}
            version = register_forecaster(run, release, entry, forecaster, metrics, remarks)
            if dies:
                raise KeyboardInterrupt
            record_decision(version, release, decision)
        return SimpleNamespace(run=run, release=release, decision=decision, version=version)

    return retrain
