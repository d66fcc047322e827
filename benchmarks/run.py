"""Time each feature beside its peer: `make bench [ONLY="forecast study"]`.

Everything runs one after another, each in a new process, on a machine that should be idle. The
inputs are simulated, except in `real`, which needs GBD files beside the checkout.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from burdencast.lib import read
from burdencast.lib.data.demo import write_release
from burdencast.lib.switches import disable_telemetry

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
BURDENCAST_CASES = [sys.executable, BENCHMARK_DIRECTORY / "burdencast_cases.py"]
BASELINE_CASES = [
    BENCHMARK_DIRECTORY.parent / ".venv-peers/bin/python",
    BENCHMARK_DIRECTORY / "baseline_cases.py",
]
SEED = 77  # no setting was chosen on this seed's data
SHARED = BENCHMARK_DIRECTORY.parents[1] / "shared"
SERIES_PER_LOCATION = 333  # in a simulated download by age and sex
LARGE_LOCATION_COUNT = 76  # which make as many series as a real download by age
SCENARIOS = {
    "halt": {"start_year": 2025, "annual_change": 0},
    "third": {
        "start_year": 2025,
        "change_percent": -33.3,
        "baseline_year": 2015,
        "target_year": 2030,
    },
    "best": {"start_year": 2025, "percentile": 15},
}


class Timing(NamedTuple):
    seconds: float  # as the program reports for its own work, or else from start to exit
    gigabytes: float  # peak of the whole process tree, shared pages counted once
    output: str


def measure_process(*command: object) -> Timing:
    """Return one run of `command`, or the median of five if it takes under a second."""
    first = _run_process(command)
    return (
        first
        if first.seconds >= 1
        else sorted([first, *(_run_process(command) for _ in range(4))])[2]
    )


def _run_process(command: tuple[object, ...]) -> Timing:
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([str(part) for part in command], stdout=log, stderr=log)
        while True:
            try:
                code = process.wait(0.5)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, _measure_memory(process))
        wall = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if code:
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    reported = re.search(r"^seconds (\S+)$", output, re.MULTILINE)
    return Timing(float(reported[1]) if reported else wall, peak / 1e9, output)


def _measure_memory(process: psutil.Process) -> int:
    try:
        tree = [process, *process.children(recursive=True)]
        return sum(getattr(m := p.memory_full_info(), "pss", m.rss) for p in tree)
    except psutil.Error:  # one of them has just ended
        return 0


def measure_command(*arguments: object) -> Timing:
    return measure_process(BIN / "burdencast", *arguments)


def measure_function(name: str, gbd: Path, **keywords: object) -> Timing:
    return measure_process(*BURDENCAST_CASES, "function", name, gbd, json.dumps(keywords))


def print_row(
    work: str, timing: Timing, baseline_name: str = "", baseline: Timing | None = None
) -> None:
    memory = f"{timing.gigabytes:.1f} GB" if timing.gigabytes else ""
    compared = (
        f"{baseline.seconds:.3g} s | {baseline.seconds / timing.seconds:.2f}" if baseline else " | "
    )
    print(
        f"| {work} | {timing.seconds:.3g} s | {memory} | {baseline_name} | {compared} |", flush=True
    )


def write_download(series: int) -> Path:
    return write_release(Path(str(series)), SEED, locations=series // 3)[0]


def write_download_by_age(location_count: int) -> Path:
    return write_release(
        Path(f"{location_count}-by-age"), SEED, locations=location_count, ages=True
    )[0]


def write_peer_table(gbd: Path) -> str:
    """Write `gbd` as a long table, since the peers cannot read GBD's files."""
    read(gbd).to_csv("peers.csv", index=False)
    return "peers.csv"


def clear_cache() -> None:
    for file in Path("workspace/cache").glob("*"):
        file.unlink()


def compare_with_autoarima(name: str, gbd: Path) -> None:
    """Compare with the faster of AutoARIMA in one process and on all cores."""
    peer = min(
        measure_process(*BASELINE_CASES, "autoarima", write_peer_table(gbd), job_count)
        for job_count in (1, -1)
    )
    print_row(
        f"`forecast()`, {name}", measure_function("forecast", gbd, horizon=7), "AutoARIMA", peer
    )


def run_forecast_benchmarks() -> None:
    for series in (12, 612):
        gbd, name = write_download(series), f"{series} series"
        compare_with_autoarima(name, gbd)
        timing = measure_command("forecast", gbd, "--horizon=7", "--out=f.csv")
        print_row(f"`burdencast forecast`, {name}", timing)


def run_projection_benchmarks() -> None:
    for location_count in (LARGE_LOCATION_COUNT, 10 * LARGE_LOCATION_COUNT):
        timing = measure_command(
            "forecast", write_download_by_age(location_count), "--to=2050", "--out=f.csv"
        )
        name = f"{location_count * SERIES_PER_LOCATION:,} series by age"
        print_row(f"`burdencast forecast --to 2050`, {name}", timing)
    Path("f.csv").unlink()


def run_policy_benchmarks() -> None:
    # The first four locations are income groups, and a percentile scenario needs countries.
    for location_count in (8, LARGE_LOCATION_COUNT):
        gbd = write_download_by_age(location_count)
        name = f"{location_count * SERIES_PER_LOCATION:,} series by age"
        forecast = measure_function("forecast", gbd, to=2050)
        timing = measure_function("project_scenarios", gbd, scenarios=SCENARIOS, to=2050)
        print_row(f"`project_scenarios()`, three, {name}", timing, "`forecast()`", forecast)
        target = {"change_percent": 0, "baseline_year": 2010, "target_year": 2030}
        print_row(
            f"`evaluate_target()`, {name}", measure_function("evaluate_target", gbd, **target)
        )
    timing = measure_function("compute_premature_mortality", gbd)
    print_row(f"`compute_premature_mortality()`, {name}", timing)


def run_report_benchmarks() -> None:
    for joinpoints in (2, 5):
        timing = measure_function("trends", write_download(204), max_joinpoints=joinpoints)
        print_row(f"`trends()`, 204 series, up to {joinpoints} joinpoints", timing)
    for location_count in (4, LARGE_LOCATION_COUNT):
        name = f"{location_count * SERIES_PER_LOCATION:,} series by age"
        measure_report(name, write_download_by_age(location_count))


def measure_report(name: str, *arguments: object) -> None:
    print_row(f"`burdencast report`, {name}", measure_command("report", *arguments, "--out=report"))
    if shutil.which("chromium"):
        print_row(
            "Opening its `explore.html`",
            measure_process(*BURDENCAST_CASES, "explorer", "report/explore.html"),
        )


def run_real_benchmarks() -> None:
    countries = SHARED / "data/gbd/gbd2021_diabetes_countries.zip"
    if not countries.exists():
        print(f"Skipping the real files: there is no {countries}.", file=sys.stderr)
        return
    compare_with_autoarima("12 real series", SHARED / "yardstick/panels/income12.csv")
    compare_with_autoarima("612 real series", countries)
    measure_report("612 real series", countries)
    options = "--add=Rate", "--focus=Kenya", f"--sdi={SHARED / 'data/sdi/sdi_gbd2023.csv'}"
    timing = measure_command("report", countries, *options, "--out=report")
    print_row("The same report with `--add Rate`, `--focus` and `--sdi`", timing)


def run_grid_benchmarks() -> None:
    gbd = write_download(12)
    timing = measure_process(*BURDENCAST_CASES, "grid", gbd, "grid.json")
    peer = measure_process(*BASELINE_CASES, "grid", write_peer_table(gbd), "grid.json")
    print_row("`paper` LSTM and GRU grid, 12 series", timing, "neuralforecast", peer)


def run_progression_benchmarks() -> None:
    for row_count, text_count in (
        (500, 0),
        (2000, 0),
        (4000, 0),
        (5000, 0),
        (20_000, 0),
        (2000, 100),
    ):
        timing, peer = (
            measure_process(*BURDENCAST_CASES, "progression", model, row_count, text_count)
            for model in ("kernel", "svr")
        )
        errors = [re.findall(r"MAE (\S+)", timing.output)[0] for timing in (timing, peer)]
        name = f"{row_count:,} rows" + (f", {text_count} text columns" if text_count else "")
        print_row(
            f"Progression fit, {name} (MAE {errors[0]})", timing, f"SVR (MAE {errors[1]})", peer
        )
    print_row("`burdencast progression`", measure_command("progression"))


def run_study_benchmarks() -> None:
    print_row("`burdencast demo`, new workspace", measure_command("demo"))
    gbd = write_download(12)
    first = measure_command("study", gbd)
    print_row("`study`, 12 series", first)
    rerun = measure_command("study", gbd)
    (fit_count,) = re.findall(r"Fits: (\S+) computed", rerun.output)
    print_row(f"`study` again ({fit_count} fits computed)", rerun, "the first run", first)


def run_large_study_benchmarks() -> None:
    print_row(
        "`study --config paper`, 12 series",
        measure_command("study", write_download(12), "--config=paper"),
    )
    timing = measure_command("study", write_download_by_age(LARGE_LOCATION_COUNT))
    print_row(f"`study`, {LARGE_LOCATION_COUNT * SERIES_PER_LOCATION:,} series by age", timing)


def run_deployment_benchmarks() -> None:
    gbd = write_download(12).resolve()
    clear_cache()
    ports = "--prefect-port=0", "--mlflow-port=0"
    with subprocess.Popen(
        [BIN / "burdencast", "serve", *ports], stdout=subprocess.PIPE, text=True
    ) as serve:
        try:
            api = next(
                m[0] for line in serve.stdout if (m := re.search(r"PREFECT_API_URL=\S+", line))
            )
            os.environ["PREFECT_API_AUTH_STRING"] = Path("workspace/secret").read_text()
            trigger = ("env", api, BIN / "prefect", "deployment", "run", "--watch")
            timing = measure_process(
                *trigger, "--watch-interval=1", "study/burdencast", "-p", f'inputs=["{gbd}"]'
            )
            print_row("`study` as a deployment, 12 series", timing._replace(gigabytes=0))
        finally:
            serve.terminate()


def run_commands_benchmarks() -> None:
    print_row("`burdencast --help`", measure_command("--help"))
    Path("workspace/inbox").mkdir(parents=True, exist_ok=True)
    print_row("`burdencast retrain`, nothing new", measure_command("retrain"))
    for series in (12, 15_624, 156_240):
        gbd, name = write_download(series), f"{32 * series:,} rows"
        peer = measure_process(*BURDENCAST_CASES, "read_csv", gbd)
        print_row(
            f"`read()`, {name}",
            measure_process(*BURDENCAST_CASES, "read", gbd),
            "`read_csv` alone",
            peer,
        )
        print_row(f"`burdencast ingest`, {name}", measure_command("ingest", gbd))


BENCHMARKS = {
    "commands": run_commands_benchmarks,
    "forecast": run_forecast_benchmarks,
    "projection": run_projection_benchmarks,
    "policy": run_policy_benchmarks,
    "report": run_report_benchmarks,
    "real": run_real_benchmarks,
    "grid": run_grid_benchmarks,
    "progression": run_progression_benchmarks,
    "study": run_study_benchmarks,
    "large-study": run_large_study_benchmarks,
    "deployment": run_deployment_benchmarks,
}


def main() -> None:
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark is called {unknown.pop()}. Choices: {', '.join(BENCHMARKS)}.")
    for name in ("BURDENCAST_HOME", "PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)
    disable_telemetry()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(
        "| Work | Time | Memory | Beside | Its time | Its time / ours |\n|---|--:|--:|---|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["PREFECT_HOME"] = str(Path("prefect").resolve())
        for name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[name]()


if __name__ == "__main__":
    main()
