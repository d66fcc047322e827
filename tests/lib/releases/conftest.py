import pytest

from burdencast.lib.data.table import KEYS
from burdencast.lib.releases.gate import ModelMetadata, decide_promotion
from burdencast.lib.releases.inbox import scan_inbox
from burdencast.lib.releases.release_store import ReleaseStore
from burdencast.lib.releases.retraining_result import ReleaseResult
from burdencast.lib.releases.settings import load_retraining_settings
from burdencast.lib.releases.validation import validate_release


@pytest.fixture
def add_file(workspace):
    """Write a table to the inbox, and return its path."""

    def write_table(name, table):
        table.to_csv(workspace.inbox / name, index=False)
        return workspace.inbox / name

    return write_table


class InboxCheck:
    """The retraining flow without servers or fits: every study gives the scores in `metrics`."""

    def __init__(self, workspace):
        self.workspace, self.store = workspace, ReleaseStore(workspace.root)
        self.metrics = {"mase": 1.0, "naive_mase": 3.0, "drift_mase": 2.0, "coverage_95": 0.9}
        self.result = self.champion = self.champion_files = None

    def __call__(self, *overrides, complete=True, force=False, accept=None):
        """Return the new releases. With `complete=False` none is processed."""
        overrides = ["settle_seconds=0", *overrides]
        settings = load_retraining_settings(self.workspace.root, overrides=overrides)
        with scan_inbox(self.workspace, settings, force, accept) as self.result:
            for release in self.result.pending_releases if complete else ():
                self._process_release(release, settings.gate)
        return self.result.new_releases

    def list_waiting(self):
        """Return the outcome and the files of each release that the alert reports."""
        return [(r["outcome"], *r["files"]) for r in self.result.to_json()["waiting"]]

    def _process_release(self, release, thresholds):
        table = self.store.read_table(release)
        series = table[KEYS].drop_duplicates()
        is_new = release.id in self.result.input_tables
        release = validate_release(self.store, release, table) if is_new else release
        metrics = self.metrics if is_new else release.decision.scores
        decision = decide_promotion(release, series, metrics, self.champion, thresholds)
        release = release.model_copy(update={"decision": decision, "thresholds": thresholds})
        if decision.promoted:
            self.champion = ModelMetadata(release.vintage, series, None)
            self.champion_files = list(release.files)
        self.result.add_result(ReleaseResult.from_release(release))
        self.store.mark_completed(release)


@pytest.fixture
def run_check(workspace):
    return InboxCheck(workspace)
