"""The progression model in the registry."""

import tempfile
from pathlib import Path

from mlflow.models import ModelSignature, infer_signature

from ...lib.errors import InputError
from ...lib.formatting import format_list
from ...lib.progression.model import RESEARCH_ONLY, ProgressionModel
from . import registry
from .store import get_model_name
from .tracking import Run
from .ui_urls import escape_markdown

MODEL_FILE = "model.json"
MODEL_DESCRIPTION = (
    f"Predicts a patient's disease progression, with 80% and 95% intervals. {RESEARCH_ONLY}"
)


def get_progression_model_name() -> str:
    return f"{get_model_name()}-progression"


def register_model(model: ProgressionModel, run: Run) -> str:
    """Add `model` as a version of the registered model, and return its number."""
    example = model.make_example()
    # No input schema: the model matches and validates its columns itself, as `score` does.
    signature = ModelSignature(None, infer_signature(None, model.predict(example)).outputs)
    description = escape_markdown(
        f"Predicts {model.target} from {format_list(example.columns, 30)}. The scores are the "
        "kernel model's on held-out patients. It holds its training patients' features, so guard "
        f"it as you do their data. {RESEARCH_ONLY}"
    )
    tags = {"target": model.target, "training_patients": model.training_patients}
    tags |= {"data": run.client.get_run(run.id).data.tags.get("data", "unknown")} | model.settings
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / MODEL_FILE
        path.write_text(model.model_dump_json(), "utf-8")
        package = registry.ModelPackage({"model": path}, signature, example, ["scikit-learn"])
        return registry.register_version(
            run, get_progression_model_name(), MODEL_DESCRIPTION, package, description, tags
        )


def load_model(alias_or_version: str) -> ProgressionModel:
    """Load a registered model's coefficients into the installed code."""
    name = get_progression_model_name()
    if version := registry.find_version(name, alias_or_version):
        with registry.download_version_artifacts(version) as directory:
            return ProgressionModel.load((directory / MODEL_FILE).read_bytes())
    choices = [
        f"{version.version} (predicts {version.tags.get('target')})"
        for version in reversed(registry.list_versions(name))
    ]
    remedy = (
        f"Versions: {format_list(choices, 10)}." if choices else "Run `burdencast progression`."
    )
    raise InputError(f"{name} has no version or alias {alias_or_version!r}. {remedy}")
