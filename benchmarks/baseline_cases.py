"""The peers' side of each benchmark. Runs in their own environment, on every core."""

import json
import logging
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
from statsforecast import StatsForecast
from statsforecast.models import AutoARIMA
from timing import report_seconds

KEYS = ["measure", "metric", "cause", "location", "sex", "age", "risk"]


def read_series(path: str) -> pd.DataFrame:
    table = pd.read_csv(path)
    name = table[KEYS].sum(axis=1)
    return pd.DataFrame({"unique_id": name, "ds": table["year"], "y": table["value"]})


def time_autoarima(path: str, job_count: str) -> None:
    table = read_series(path)
    model = StatsForecast([AutoARIMA()], freq=1, n_jobs=int(job_count))
    with report_seconds():
        model.forecast(df=table, h=7, level=[80, 95])


def time_grid(path: str, trials_path: str) -> None:
    """Run the trials that burdencast ran, with the same shapes, steps and years."""
    import neuralforecast  # noqa: F401 (not timed, and inherited by the workers)

    table, trials = read_series(path), json.loads(Path(trials_path).read_text())
    histories = [
        table[(table["unique_id"] == t["series"]) & (table["ds"] <= t["until"])] for t in trials
    ]
    with report_seconds(), ProcessPoolExecutor() as pool:
        list(pool.map(_run_trial, histories, trials))


def _run_trial(table: pd.DataFrame, trial: dict) -> None:
    import torch
    from neuralforecast import NeuralForecast, models

    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    model = getattr(models, trial["model"].upper())(
        h=1,
        input_size=trial["window"],
        encoder_n_layers=trial["layers"],
        encoder_hidden_size=trial["width"],
        encoder_dropout=trial["dropout"],
        decoder_layers=1,
        learning_rate=trial["learning_rate"],
        windows_batch_size=trial["batch_size"],
        max_steps=trial["steps"],
        num_lr_decays=1,  # after the last step; the default is a step size that torch refuses
        scaler_type="minmax",
        start_padding_enabled=True,
        val_check_steps=trial["steps"],
        enable_progress_bar=False,
        enable_model_summary=False,
        logger=False,
    )
    forecaster = NeuralForecast([model], freq=1)
    forecaster.fit(table)
    forecaster.predict()


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    multiprocessing.set_start_method("fork")  # the default would repeat the imports in each worker
    warnings.simplefilter("ignore")
    {"autoarima": time_autoarima, "grid": time_grid}[sys.argv[1]](*sys.argv[2:])
