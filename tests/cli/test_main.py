import json
import subprocess
import sys

import pytest

from burdencast.cli.main import burdencast

# Runs the command until it first imports Prefect or MLflow, and reports the environment then.
STOP_AT_IMPORT = """
import json, os, sys

class ImportWatcher:
    def find_spec(self, name, *_):
        if name in ("prefect", "mlflow"):
            print(json.dumps(dict(os.environ)), flush=True)
            os._exit(0)

sys.meta_path.insert(0, ImportWatcher())
from burdencast.cli.main import main
main()
"""
PRINT_HELP = """
import sys
from burdencast.cli.main import burdencast
for arguments in [[], *([name] for name in burdencast.commands)]:
    burdencast([*arguments, "--help"], standalone_mode=False)
print({"pandas", "numpy", "pydantic", "prefect", "mlflow", "torch", "httpx"} & set(sys.modules))
"""


def test_documented_commands_keep_their_names():
    documented = "demo study report forecast ingest progression score retrain serve gc"
    assert set(burdencast.commands) >= set(documented.split())


def test_help_imports_no_heavy_library():
    output = subprocess.check_output([sys.executable, "-c", PRINT_HELP], text=True)
    assert output.splitlines()[-1] == "set()"


@pytest.mark.parametrize("command", ["serve", "progression", "gc"])
def test_telemetry_is_disabled_before_prefect_or_mlflow_is_imported(workspace, command):
    environment = {"BURDENCAST_HOME": str(workspace.root), "DO_NOT_TRACK": "0"}
    output = subprocess.check_output(
        [sys.executable, "-c", STOP_AT_IMPORT, command], env=environment
    )
    variables = json.loads(output)
    assert (variables["DO_NOT_TRACK"], variables["MLFLOW_DISABLE_TELEMETRY"]) == ("1", "true")
