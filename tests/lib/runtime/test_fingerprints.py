import shutil
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest

from burdencast.lib.forecasting import jobs
from burdencast.lib.forecasting.folds import Fold
from burdencast.lib.models.interface import ModelSpec
from burdencast.lib.runtime import fingerprints
from burdencast.lib.runtime.fingerprints import compute_fingerprint


@pytest.mark.parametrize(
    "name", ["lib/models/neural/pretrained.safetensors", "configs/default.yaml", "lib/new.csv"]
)
def test_any_shipped_file_changes_the_code_version(tmp_path, monkeypatch, name):
    for package in fingerprints.PACKAGES:
        shutil.copytree(fingerprints.ROOT / package, tmp_path / package)
    released = fingerprints.compute_code_version()
    monkeypatch.setattr(fingerprints, "ROOT", tmp_path)
    assert fingerprints.compute_code_version.__wrapped__() == released
    with (tmp_path / name).open("ab") as file:
        file.write(b" ")
    assert fingerprints.compute_code_version.__wrapped__() != released


def test_a_field_added_to_a_job_enters_its_cache_key(tools):
    @dataclass(frozen=True, eq=False)
    class Later(jobs.Job):
        option: int = 0

    job = Later(
        ModelSpec(model="drift"),
        Fold.from_training(tools.make_panel(tools.simulate_growth(1)), "log", 3),
        seed=0,
    )
    changes = {"seed": 1, "keep_state": True, "reconstruct": True, "option": 1}
    changes |= {"spec": ModelSpec(model="naive"), "fold": replace(job.fold, horizon=4)}
    changes["fitted"] = jobs.run_job(job).fitted
    assert {*changes, "label"} == {field.name for field in fields(job)}
    assert jobs.compute_cache_key(
        [replace(job, label="only names a task")]
    ) == jobs.compute_cache_key([job])
    keys = {
        jobs.compute_cache_key([replace(job, **{name: value})]) for name, value in changes.items()
    }
    assert len(keys | {jobs.compute_cache_key([job])}) == len(changes) + 1


def test_fingerprints_distinguish_similar_values():
    values = [["ab", "c"], ["a", "bc"], [["a"], "bc"], np.zeros(4), np.zeros((2, 2)), 1, "1", 1.0]
    assert len(set(map(compute_fingerprint, values))) == len(values)
    assert compute_fingerprint(np.array([np.nan])) == compute_fingerprint(-np.array([np.nan]))
