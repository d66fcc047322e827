"""`make install` checks its prerequisites first, and prefers torch's CPU build."""

import os
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def indexes(tmp_path):
    """Stand-in indexes on loopback, one per directory of `tmp_path`: (URL, names queried)."""
    queried = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            queried.add(self.path.split("/")[1])

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", queried
        server.shutdown()


def publish_wheel(index, version):
    (index / "torch").mkdir(parents=True, exist_ok=True)
    info = f"torch-{version}.dist-info"
    with zipfile.ZipFile(index / f"torch/torch-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def checkout(tmp_path):
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "constraints.txt").write_text("torch==2.0.0\n")
    (tmp_path / "pyproject.toml").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("version", "compiler", "expected"),
    [("3.11", "cc", "needs Python 3.15, but ./python is 3.11"), ("3.15", "no-cc", "C compiler")],
)
def test_missing_prerequisite_is_named_before_any_download(checkout, version, compiler, expected):
    (checkout / "python").write_text(f"#!/bin/sh\necho {version}\n")
    (checkout / "python").chmod(0o755)
    command = ["make", "demo", "PYTHON=./python", f"CC={compiler}"]
    result = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
    assert result.returncode != 0
    assert expected in result.stderr.splitlines()[0]
    assert not (checkout / ".venv").exists()


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize(
    ("has_cpu_build", "expected"),
    [("default", {"default"}), ("second", {"default", "second"}), (None, {"default"})],
)
def test_cpu_build_is_preferred_and_unreachable_index_is_skipped(
    tmp_path, indexes, closed_port, has_cpu_build, expected
):
    url, queried = indexes
    second_url = url if has_cpu_build else f"http://127.0.0.1:{closed_port}"
    publish_wheel(tmp_path / "default", "2.0.0")
    if has_cpu_build:
        publish_wheel(tmp_path / has_cpu_build, "2.0.0+cpu")
    # Borrowing this environment's pip saves the seconds that installing one takes.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    pip = tmp_path / ".venv/bin/pip"
    pip.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m pip --python .venv/bin/python "$@"\n')
    pip.chmod(0o755)
    env = {
        "PATH": os.environ["PATH"],
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": f"{url}/default",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
    }
    command = ["make", "cpu-torch", f"TORCH_INDEX={second_url}/second"]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    installed = [path.name for path in tmp_path.glob(".venv/lib/*/site-packages/torch-*")]
    assert installed == (["torch-2.0.0+cpu.dist-info"] if has_cpu_build else []), result.stderr
    assert queried == expected
    assert result.returncode == 0
    assert ("3 GB" in result.stdout) == (not has_cpu_build)
