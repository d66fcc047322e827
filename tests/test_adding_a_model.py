"""The steps under "Adding a model" in docs/architecture.md, followed on a copy of the code."""

import re
import shutil
from pathlib import Path

from burdencast.lib.data.demo import write_release
from burdencast.lib.runtime.fingerprints import PACKAGES, ROOT

TINY = Path(__file__).with_name("tiny.yaml")


def test_model_added_by_the_documented_steps_is_scored_and_reported(command, tmp_path):
    manual = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## Adding a model")[2]
    module, entry, *_ = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    copy = tmp_path / "code/burdencast"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, copy / package)

    def insert_after(name, after, text):
        source = (copy / name).read_text("utf-8")
        assert after in source
        (copy / name).write_text(source.replace(after, after + text), "utf-8")

    (copy / "lib/models/recent_mean.py").write_text(module)
    insert_after("lib/models/interface.py", "MODELS: dict[ModelName, ModelFamily] = {\n", entry)
    insert_after(
        "configs/study.py", 'ModelName = Literal[GridSearchedName, "arima", ', '"recent_mean", '
    )

    gbd, _ = write_release(tmp_path, locations=1)
    settings = "--config", TINY, "--set", "models=[recent_mean, drift]", "--where", "measure=Deaths"
    command("study", gbd, *settings, "--out", tmp_path / "out", PYTHONPATH=str(copy.parent))
    assert "recent_mean" in (tmp_path / "out/leaderboard.csv").read_text()
    assert "the mean of the last three years" in (tmp_path / "out/report.html").read_text()
