import pkgutil
import re
from pathlib import Path

import pytest
from mortality import simulate_deaths

import burdencast.lib

MANUAL = Path(__file__).parents[2] / "docs/python.md"


def test_no_module_hides_a_public_function():
    modules = {module.name for module in pkgutil.iter_modules(burdencast.lib.__path__)}
    assert not modules & set(burdencast.lib.__all__)
    assert all(callable(getattr(burdencast.lib, name)) for name in burdencast.lib.__all__)


def test_the_manuals_example_runs(table_by_age, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = table_by_age.query("location == 'Peru' and sex == 'Both'")
    table.to_csv("gbd.zip", index=False, compression={"method": "zip", "archive_name": "gbd.csv"})
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert names["segments"]["aapc"].round(2).tolist() == [-1.0]
    assert names["future"]["year"].max() == 2050
    assert names["drivers"]["ageing"].item() > 0
    assert "drift {'scaled_error'" in capsys.readouterr().out
    assert Path("projection.pdf").read_bytes().startswith(b"%PDF")
    assert Path("ages.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore:This is only diabetes' part")
def test_policy_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = simulate_deaths().query("sex == 'Both'")
    table.to_csv("gbd.zip", index=False, compression={"method": "zip", "archive_name": "gbd.csv"})
    blocks = re.findall(r"```(\w+)\n(.*?)```", MANUAL.with_name("policy.md").read_text(), re.DOTALL)
    Path("scenarios.yaml").write_text(dict(blocks)["yaml"])
    names = {}
    exec("\n".join(code for language, code in blocks if language == "python"), names)
    assert names["halted"].query("probability > 0.5")["location"].tolist() == ["Ecuador"]
    assert len(names["totals"]) == 4 * 3
    assert names["by_scenario"]["scenario"].nunique() == 4
    assert (names["sdg"]["probability"] < 0.5).all()
