"""The wheel holds the whole product, and runs outside the checkout with no set-up."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = ("cli", "configs", "flows", "lib", "tasks")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_installed_wheel_runs_the_demo(tmp_path):
    copy = tmp_path / "source"
    for name in SOURCE:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = {f"burdencast/{p.relative_to(copy)}" for p in copy.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, copy)
    (wheel,) = tmp_path.glob("*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    # A new environment that borrows this one's dependencies, but not its link to the checkout.
    home = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", wheel)
    (site,) = home.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    env = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT", "MLFLOW", "BURDEN"))}
    settings = "--config", ROOT / "tests/tiny.yaml", "--set=robustness.seeds=0", "--set=sample=4"
    printed = run(home / "bin/burdencast", "demo", *settings, cwd=tmp_path, env=env)
    assert "Traceback" not in printed
    (report,) = tmp_path.glob("workspace/*/*/report.html")
    assert "simulated" in report.read_text().lower()
