"""Print the projection's accuracy and plausibility with each step switched off, as Markdown.

    python scripts/ablate_projection.py YARDSTICK_DIRECTORY [STEP ...]

The directory holds `project.py`, `plausible.py` and `score.py`, and the real data that they read.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from burdencast.configs.projection import STEP_NAMES
from burdencast.configs.study import load_settings
from burdencast.lib import forecast, read

type Forecaster = Callable[..., pd.DataFrame]

PROJECT_CHECKS = ("hindcast", "population", "shocks", "steadiness")
PLAUSIBLE_CHECKS = ("prevalence", "origin_shift", "age_roughness", "measure_ratios")
HEADERS_BY_METRIC = {
    "by_age_ratio": "By age",
    "total_ratio": "Count",
    "mase_ratio": "7 years",
    "shock_ratio": "COVID",
    "ageing_gap": "Ageing",
    "max_adult_prevalence": "Prevalence",
    "origin_shift_p95": "Origin",
    "worst_shift": "Alone",
    "long_miss_rate": "Misses",
    "roughness_p95": "Roughness",
    "low_dalys_per_case_count": "DALYs per case",
    "sex_ratio_change": "Sex ratio",
    "both_sexes_gap": "Both",
}


def measure_sexes(run_forecast: Forecaster, download: Path) -> dict[str, float]:
    """Measure how age-standardized rates by sex drift apart by 2050, in logs.

    `sex_ratio_change` is the 95th percentile of the change in male / female. `both_sexes_gap` is
    the largest change in the rate for both sexes over the mean of the two.
    """
    table = read(download).query("metric == 'Rate' and age == 'Age-standardized'")
    years = table.query("year == year.max()"), run_forecast(table, to=2050).query("year == 2050")
    first, last = (
        rows.pivot(index=["measure", "cause", "location"], columns="sex", values="value").dropna()
        for rows in years
    )
    ratio_change = np.log((last.Male / last.Female) / (first.Male / first.Female))
    gap = np.log(last.Both / (last.Male + last.Female) * (first.Male + first.Female) / first.Both)
    return {
        "sex_ratio_change": ratio_change.abs().quantile(0.95),
        "both_sexes_gap": gap.abs().max(),
    }


def measure_long_misses(run_forecast: Forecaster, panel: pd.DataFrame) -> float:
    """Return the fraction of values outside the 95% interval, at leads of 19 to 21 years."""
    origin = int(panel["year"].max()) - 21
    predicted = run_forecast(panel[panel["year"] <= origin], 21)
    actual = panel[panel["year"] >= origin + 19]
    rows = actual.merge(predicted.drop(columns="value"), on=["location", "year"])
    return 1 - rows["value"].between(rows["lower_95"], rows["upper_95"]).mean()


def measure_ablation(disabled_step: str, directory: Path) -> dict[str, float]:
    """Run the yardsticks in `directory` without `disabled_step`, which may be empty."""
    settings = load_settings(overrides=[f"projection.disabled_steps=[{disabled_step}]"])
    run_forecast, metrics = partial(forecast, settings=settings), {}
    for name, checks in {"project": PROJECT_CHECKS, "plausible": PLAUSIBLE_CHECKS}.items():
        module = import_module(name)
        with patch.object(module, "forecast", run_forecast), redirect_stdout(io.StringIO()):
            for check in checks:
                metrics |= module.CHECKS[check]()
    score_panel, ratios = import_module("score").score_panel, []
    for name, peers in pd.read_csv(directory / "peers.csv").groupby("panel"):
        panel = pd.read_csv(directory / "panels" / f"{name}.csv")
        ratios.append(score_panel(run_forecast, panel, peers)["mase_ratio"])
    metrics["mase_ratio"] = np.exp(np.log(ratios).mean())
    who = pd.read_csv(directory / "panels/who_prevalence.csv")
    metrics["long_miss_rate"] = measure_long_misses(run_forecast, who)
    download = directory.parent / "data/gbd/gbd2023_southeast_asia.zip"
    return metrics | measure_sexes(run_forecast, download)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("steps", nargs="*", choices=STEP_NAMES)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.directory))
    warnings.simplefilter("ignore")
    print(f"| Switched off | {' | '.join(HEADERS_BY_METRIC.values())} |")
    print("|---|" + "--:|" * len(HEADERS_BY_METRIC))
    for step in ("", *(arguments.steps or STEP_NAMES)):
        metrics = measure_ablation(step, arguments.directory.resolve())
        cells = [f"{metrics[name]:.{0 if 'count' in name else 3}f}" for name in HEADERS_BY_METRIC]
        print(f"| {f'`{step}`' if step else 'Nothing'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
