"""The forecaster in the registry: its versions, the champion, and the gate's decisions."""

import json
import re
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import ParamSchema, ParamSpec
from pydantic import ValidationError

from ...configs.study import Settings
from ...lib.data.table import KEYS
from ...lib.errors import InputError, RunError
from ...lib.forecaster import Forecaster
from ...lib.forecasting.stored_options import StoredOptions
from ...lib.formatting import format_list
from ...lib.releases.decision import Decision
from ...lib.releases.gate import ModelMetadata
from ...lib.releases.release_store import Release, Vintage
from ...lib.runtime.redaction import redact_secrets
from ...lib.runtime.workspace import Workspace
from . import registry, ui_urls
from .store import get_mlflow_client, get_model_name
from .tracking import Run, build_ui_url
from .ui_urls import escape_markdown

CHAMPION = "champion"
FORECASTER_FILE = "forecaster.safetensors"
METADATA_FILE = "entry.json"
MODEL_DESCRIPTION = (
    "Forecasts disease burden from a history table, with 80% and 95% intervals. Each retraining "
    f"adds a version, and the alias `{CHAMPION}` moves to it if it passes the gate."
)
USAGE = (
    "Input: a table with `year`, `value` and any key columns. A parameter that is 0 or empty "
    "takes the value that the forecast was published with. The scores are the ensemble's on the "
    "release's held-out years."
)


def register_forecaster(
    run: Run,
    release: Release,
    metadata: ModelMetadata,
    forecaster: Forecaster,
    metrics: Mapping[str, float],
    remarks: Sequence[str],
) -> str:
    """Register `forecaster` as a new version, and return its number.

    Any version of the same data whose retraining died before the gate's decision is deleted.

    Args:
        metrics: The gate's scores and the revisions' metrics, which are logged on `run`.
        remarks: Sentences for the version's description.
    """
    name = get_model_name()
    for version in registry.list_versions(name):
        if version.tags.get("data_id") == release.id and "gate" not in version.tags:
            registry.delete_version(version)

    run.log_batch(metrics=metrics)
    series_count = len(metadata.series)
    members = ", ".join(
        f"{member.spec.model} {weight:.0%}"
        for member, weight in zip(forecaster.members, forecaster.weights, strict=True)
    )
    paragraphs = [
        f"Data: {release.vintage}, {series_count:,} series, from {format_list(release.files)}.",
        f"Members and weights: {members}.",
        *remarks,
    ]
    description = "\n\n".join([*map(escape_markdown, paragraphs), USAGE])
    tags = release.vintage.model_dump()
    tags |= {"series": series_count, "data_id": release.id, "members": members}
    if "mase" in metrics:  # the list of versions shows tags, but no metrics
        tags["mase"] = f"{metrics['mase']:.3f}"
    with tempfile.TemporaryDirectory() as directory:
        package = _build_package(metadata, forecaster, Path(directory))
        return registry.register_version(run, name, MODEL_DESCRIPTION, package, description, tags)


def record_decision(version: str, release: Release, decision: Decision) -> None:
    """Write `decision` on `version` and its run, over any earlier one. The alias moves last."""
    client, name = get_mlflow_client(), get_model_name()
    model = registry.find_version(name, version)
    if model is None or model.tags.get("data_id") != release.id:
        raise RunError(
            f"The registry has no version {version} of {name} fitted on {release.vintage}. "
            "Check MLFLOW_TRACKING_URI and BURDENCAST_MODEL_NAME, or retrain with --force."
        )
    result = "became the champion" if decision.promoted else "did not become the champion"
    prefix, reason = f"Gate: {decision.outcome}.", escape_markdown(decision.reason)
    tags = {"gate": decision.outcome, "gate_reason": decision.reason}

    source_run = client.get_run(str(model.run_id))
    run = Run(client, source_run.info.experiment_id, source_run.info.run_id)
    run.log_batch(tags=tags | {"model_version": version})
    # MLflow fades a description after three lines, where a link takes no click.
    version_link = f"[Version {version}]({ui_urls.build_version_path(name, version)})"
    summary = f"{prefix} {run.study_links} {version_link} {result}."
    summary += "" if decision.promoted else f" {reason}"
    run_description = source_run.data.tags.get(ui_urls.DESCRIPTION_TAG)
    run.set_description(_replace_decision(run_description, summary))
    description = _replace_decision(model.description, f"{prefix} It {result}. {reason}")
    registry.annotate_version(model, description, tags)
    if decision.promoted:
        client.set_registered_model_alias(name, CHAMPION, version)


def get_version_url(version: str) -> str:
    return build_ui_url(ui_urls.build_version_path(get_model_name(), version))


def read_champion() -> ModelMetadata | None:
    """Read the champion from the registry, where a person or another workspace may have set it."""
    model = registry.find_version(get_model_name(), CHAMPION)
    if model is None:
        return None
    with registry.download_version_artifacts(model) as directory:
        stored = json.loads((directory / METADATA_FILE).read_bytes())
    try:
        settings = Settings.model_validate(stored["settings"])
    except ValidationError:
        raise RunError(
            f"The champion, version {model.version}, has settings that this version of burdencast "
            f"cannot read. Remove its `{CHAMPION}` alias in the MLflow UI, and retrain."
        ) from None
    series = pd.DataFrame(stored["series"], columns=KEYS)
    return ModelMetadata(Vintage.model_validate(stored["vintage"]), series, settings)


def load_forecaster(alias_or_version: str) -> Forecaster:
    """Load a registered forecaster, such as "champion" or "3", to run with the installed code."""
    name = get_model_name()
    model = registry.find_version(name, alias_or_version)
    if model is None:
        raise InputError(
            f"{name} has no version called {alias_or_version!r}. {_format_version_choices(name)}"
        )
    with registry.download_version_artifacts(model) as directory:
        return Forecaster.load(directory / FORECASTER_FILE)


def _replace_decision(description: str | None, decision: str) -> str:
    """Return `description` with the paragraph `decision` first, in place of any earlier one."""
    return f"{decision}\n\n" + re.sub(r"\AGate: .*\n\n", "", description or "")


def _format_version_choices(model_name: str) -> str:
    model = registry.get_registered_model(model_name)
    numbers = [version.version for version in registry.list_versions(model_name)]
    if not model or not numbers:
        return f"Put a release in {Workspace.open().inbox} and run `burdencast retrain`."
    hint = "" if CHAMPION in model.aliases else " No version has passed the gate yet."
    return f"Choices: {', '.join(map(str, [*model.aliases, *numbers]))}.{hint}"


def _build_package(
    metadata: ModelMetadata, forecaster: Forecaster, directory: Path
) -> registry.ModelPackage:
    """Write the version's artifacts to `directory`, and describe its signature."""
    artifacts = {"forecaster": directory / FORECASTER_FILE, "entry": directory / METADATA_FILE}
    forecaster.save(artifacts["forecaster"])
    stored = {
        "vintage": metadata.vintage.model_dump(),
        "settings": json.loads(redact_secrets(metadata.settings.model_dump_json())),
        "series": metadata.series[KEYS].to_numpy().tolist(),
    }
    artifacts["entry"].write_text(json.dumps(stored), "utf-8")

    # A synthetic history, since GBD's values may not be redistributed with a model.
    values = [100.5 + 2 * step for step in range(20)]
    example = pd.DataFrame({"location": "Example", "year": range(2000, 2020), "value": values})
    with warnings.catch_warnings(action="ignore"):  # that `year`, an integer, cannot be missing
        outputs = infer_signature(
            None, replace(forecaster, options=StoredOptions()).forecast(example, 1)
        ).outputs
    parameters = [
        ParamSpec("horizon", "long", 0),
        ParamSpec("to", "long", 0),
        ParamSpec("until", "long", 0),
        ParamSpec("exclude_years", "long", [], shape=(-1,)),
        ParamSpec("interval_type", "string", ""),
        ParamSpec("where", "string", [], shape=(-1,)),
    ]
    # No input schema: MLflow would drop each column that it does not list, such as `country`.
    signature = ModelSignature(None, outputs, ParamSchema(parameters))
    return registry.ModelPackage(artifacts, signature, example, ["safetensors", "torch"])
