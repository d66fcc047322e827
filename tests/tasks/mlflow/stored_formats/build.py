"""Rebuild the fixture of a stored format: a workspace of simulated data, and its models' outputs.

Run it with the Python 3.11 environment of the release that wrote the format:

    git clone . ../released && git -C ../released checkout 7590ae3
    make -C ../released install PYTHON=python3.11
    ../released/.venv/bin/python tests/tasks/mlflow/stored_formats/build.py

The archive holds `mlflow.db` as SQL text, with /WORKSPACE for the workspace root. It excludes
the files that the manual calls safe to delete, and the runs' figures and reports.
"""

import importlib
import io
import os
import re
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import burdencast.lib

# Commit -> its fixture directory, and its module that simulates a GBD release.
RELEASES = {
    "f5ddc5b": ("format1", "burdencast.lib.demo"),
    "7590ae3": ("format2", "burdencast.lib.data.demo"),
}
ARCHIVED_PATHS = ("workspace.json", "retrain.yaml", "inbox", "releases", "artifacts")
EXCLUDED_SUFFIXES = (".pdf", ".png", ".svg", ".pyc")
RETRAIN_YAML = """\
overrides: ["models=[ensemble]", "robustness.seeds=0", "fine_tuning.epochs=2", "workers=1"]
gate: {drift_ratio: 100, coverage_95: 0}
settle_seconds: 0
"""
QUICK_PROGRESSION = ["splits.repeats=2", "tuning.widths=[2]", "tuning.penalties=[0.3]"]
QUICK_PROGRESSION += ["paper.steps=30", "corruption.shares=[0.2]"]


def main() -> None:
    code = Path(burdencast.lib.__file__).resolve().parent
    describe = ["git", "-C", code, "describe", "--always", "--dirty"]
    directory_name, demo_module = RELEASES[subprocess.check_output(describe, text=True).strip()]
    fixture = Path(__file__).resolve().with_name(directory_name)
    fixture.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        root = Path("workspace").resolve()
        os.environ["BURDENCAST_HOME"] = str(root)
        demo = importlib.import_module(demo_module)
        release, who = demo.write_release(root / "inbox", year=2019, locations=2)
        who.unlink()
        register_models(root, release, fixture)
        for copy in root.glob("artifacts/models/*/artifacts/code/burdencast/lib/forecaster.py"):
            assert copy.read_bytes() == (code / "forecaster.py").read_bytes()
        pack_workspace(root, fixture / "workspace.tar.xz")


def register_models(root: Path, release: Path, fixture: Path) -> None:
    (root / "retrain.yaml").write_text(RETRAIN_YAML)
    run_command("retrain")
    run_command("ingest", release, "--out", fixture / "history.csv")
    for years in (7, 29):
        options = ["--model", "champion", "--horizon", years]
        run_command(
            "forecast",
            fixture / "history.csv",
            *options,
            "--out",
            fixture / f"forecast_{years}.csv",
        )

    simulate_patients(120, seed=0).to_csv("simulated_patients.csv", index=False)
    simulate_patients(12, seed=1).drop(columns="hba1c").to_csv(
        fixture / "patients.csv", index=False
    )
    quick = [f"--set={setting}" for setting in QUICK_PROGRESSION]
    run_command("progression", "simulated_patients.csv", "--target", "hba1c", *quick)
    run_command("score", fixture / "patients.csv", "--model", 1, "--out", fixture / "scored.csv")


def run_command(*arguments) -> None:
    command = Path(sys.executable).with_name("burdencast")
    subprocess.run([command, *map(str, arguments)], check=True)


def simulate_patients(row_count: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    bmi = random.normal(28, 4, row_count).round(1)
    smoker = random.choice(["never", "former", "current"], row_count)
    hba1c = 0.25 * bmi + 1.5 * (smoker == "current") + random.normal(0, 0.3, row_count)
    columns = {"bmi": bmi, "age": random.integers(30, 80, row_count), "smoker": smoker}
    return pd.DataFrame(columns | {"hba1c": hba1c.round(2)}).mask(
        random.random((row_count, 4)) < 0.03
    )


def pack_workspace(root: Path, archive_path: Path) -> None:
    paths = [
        path
        for name in ARCHIVED_PATHS
        for path in [root / name, *sorted((root / name).glob("**/*"))]
    ]
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and path.suffix not in EXCLUDED_SUFFIXES and path.name != "report.html"
    }
    files["mlflow.sql"] = "\n".join(sqlite3.connect(root / "mlflow.db").iterdump()).encode()
    with tarfile.open(archive_path, "w:xz") as archive:
        for name, content in files.items():
            if name.endswith(("mlflow.sql", "MLmodel")):
                content = remove_machine_details(content.decode(), root).encode()
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def remove_machine_details(text: str, root: Path) -> str:
    text = text.replace(str(root), "/WORKSPACE")
    text = re.sub(re.escape(tempfile.gettempdir()) + r"/\w+", "/SCRATCH", text)
    return text.replace(f"'{socket.gethostname()}:", "'HOST:")


if __name__ == "__main__":
    main()
