"""The benchmarks that call Python rather than a command. Imports are not timed."""

import json
import math
import shutil
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from timing import report_seconds
lazy from playwright.sync_api import sync_playwright
lazy from sklearn.svm import SVR

from burdencast import lib
lazy from burdencast.configs.study import load_settings
lazy from burdencast.lib.forecasting import jobs
lazy from burdencast.lib.forecasting.folds import build_folds
lazy from burdencast.lib.forecasting.tuning import plan_trial_jobs
lazy from burdencast.lib.progression.estimator import SmoothKernelRegressor
lazy from burdencast.lib.study.perturbation import remove_and_impute
lazy from burdencast.lib.study.split import split_by_year

TEST_ROWS = 2000


def time_read(path: str) -> None:
    read = lib.read
    with report_seconds():
        read(path)


def time_read_csv(path: str) -> None:
    with report_seconds(), zipfile.ZipFile(path) as archive:
        pd.concat(pd.read_csv(archive.open(n)) for n in archive.namelist() if n.endswith(".csv"))


def time_function(name: str, path: str, keyword_json: str = "{}") -> None:
    """Time the function `name` of `burdencast.lib` on the table at `path`."""
    table, function, keywords = lib.read(path), getattr(lib, name), json.loads(keyword_json)
    if name != "trends":
        import_module("burdencast.lib.models.neural.network")
    with report_seconds():
        function(table, **keywords)


def time_explorer(path: str) -> None:
    """Time from opening the page at `path` until its chart, map and table are drawn."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        with report_seconds():
            page.goto(Path(path).resolve().as_uri())
            page.wait_for_function("document.body.ariaBusy === 'false'")


def time_grid(path: str, trials_path: str) -> None:
    """Early stopping is off, so that the peer can be given exactly as many steps."""
    settings = load_settings("paper", ["training.validation_years=0"])
    histories = remove_and_impute(split_by_year(lib.read(path), settings).training, settings)
    folds = build_folds(histories, settings.scaling, 1)
    planned = [job for model in ("lstm", "gru") for job in plan_trial_jobs(model, folds, settings)]
    import_module("burdencast.lib.models.neural.network")  # the workers inherit it
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool, report_seconds():
        list(pool.map(jobs.run_job, planned))

    trials = []
    for job in planned:
        training, shape = job.fold.training, job.spec.candidate
        windows, (key,) = int(training.value_counts[0]) - 2, training.keys
        trial = {
            "model": job.spec.model,
            "series": "".join(key),
            "until": training.last_year,
            "window": settings.training.window,
            "batch_size": min(shape.batch_size, windows),
            "steps": settings.training.epochs * math.ceil(windows / shape.batch_size),
        }
        trials.append(shape.model_dump() | trial)
    Path(trials_path).write_text(json.dumps(trials))


def time_progression(model: str, row_count: str, text_column_count: str) -> None:
    """Fit `model` to ten numeric features and some one-hot text columns of 30 labels each."""
    count, random = int(row_count), np.random.default_rng(77)
    total = count + TEST_ROWS
    numeric = (random.standard_normal((total, 10)) + random.standard_normal((total, 1))) / 2**0.5
    a, b, c, d = numeric.T[:4]
    labels = random.integers(0, 30, (total, int(text_column_count)))
    target = 2 * np.tanh(a) + b * c + np.maximum(d, 0) ** 2 + random.standard_t(4, total)
    target += (labels[:, :5] < 10).sum(axis=1)
    features = np.hstack([numeric, np.eye(30)[labels].reshape(total, -1)])
    estimator = SmoothKernelRegressor() if model == "kernel" else SVR()
    with report_seconds():
        estimator.fit(features[:count], target[:count])
    print(f"MAE {abs(estimator.predict(features[count:]) - target[count:]).mean():.2f}")


if __name__ == "__main__":
    globals()[f"time_{sys.argv[1]}"](*sys.argv[2:])
