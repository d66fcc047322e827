"""Load the settings of one retraining from the workspace's file and the command's options."""

from collections.abc import Sequence
from pathlib import Path

from ...configs.loading import load_config
from ...configs.retrain import RetrainingSettings
from ...configs.study import PRESETS
from ..readers import is_url
from ..runtime.runners import check_runner


def load_retraining_settings(
    workspace_root: Path,
    config: str | None = None,
    overrides: Sequence[str] = (),
    where: Sequence[str] = (),
    who: str | None = None,
    runner: str | None = None,
) -> RetrainingSettings:
    """Read `workspace_root`/retrain.yaml if it exists. The other arguments replace its values.

    Each of `overrides` applies to the study unless it names a setting of retraining. Paths in the
    file are relative to `workspace_root`, so they do not depend on a scheduler's working directory.
    """

    def resolve_path(name: str, reserved_names: Sequence[str] = ()) -> str:
        is_path = name not in reserved_names and not is_url(name)
        return str(workspace_root / Path(name).expanduser()) if is_path else name

    retraining_overrides = list(filter(_is_retraining_override, overrides))
    study_overrides = [override for override in overrides if override not in retraining_overrides]
    path = workspace_root / "retrain.yaml"
    source = str(path) if path.exists() else "retrain"
    loaded = load_config(RetrainingSettings, ["retrain"], source, retraining_overrides)
    settings = loaded.model_copy(
        update={
            "config": config or resolve_path(loaded.config, PRESETS),
            "overrides": (*loaded.overrides, *study_overrides),
            "add": tuple(resolve_path(t) if Path(t).suffix else t for t in loaded.add),
            "where": tuple(where) or loaded.where,
            "population": loaded.population and resolve_path(loaded.population),
            "runner": check_runner(runner or loaded.runner),
            "who": who or (loaded.who and resolve_path(loaded.who, ["api"])),
        }
    )
    settings.load_study_settings()  # validates them before any file is read
    return settings


def _is_retraining_override(override: str) -> bool:
    """`who=api` is a setting of retraining, but `who.origin=2010` is one of the study."""
    key = override.partition("=")[0].strip()
    return key in RetrainingSettings.model_fields or key.startswith("gate.")
