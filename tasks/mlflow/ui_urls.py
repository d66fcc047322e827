"""The pages of MLflow's UI: their URL paths, and the tags that decide what they show.

MLflow does not document saved views or these query parameters. If a release ignores them, the
links open its default run table, and nothing else is affected.
"""

import json
import re
from urllib.parse import quote, urlencode

lazy from mlflow.entities import Experiment

STUDY_EXPERIMENT = "burdencast"
PROGRESSION_EXPERIMENT = "burdencast-progression"
DESCRIPTION_TAG = "mlflow.note.content"
EXPERIMENT_DESCRIPTIONS = {
    STUDY_EXPERIMENT: "Each top-level run is a study of forecasting models on held-out years. Its "
    "`mase` is the published ensemble's error, or the best model's if it publishes none; lower is "
    "better. Open it for the verdict, the report and its models by rank.",
    PROGRESSION_EXPERIMENT: "A kernel model of patients' disease progression, compared with "
    "baselines on held-out patients. Open a top-level run for the verdict and the report.",
}
STUDY_COLUMNS = ["metrics.`best_mase`", "metrics.`mase`", "tags.`best_model`", "tags.`gate`"]
STUDY_COLUMNS += ["attributes.`Dataset`"]
# The view Studies as version 0.2 stored it, with every child run.
UNFILTERED_STUDIES_STATE = json.dumps(json.dumps({"selectedColumns": STUDY_COLUMNS}))
MODEL_COLUMNS = ["metrics.`mase`", "metrics.`gain_over_drift`", "metrics.`coverage_95`"]


def build_experiment_tags(default_name: str, experiment: Experiment) -> dict[str, str]:
    """Return the description, the view Studies, and the kind that selects MLflow's training UI.

    Those that `experiment` already has are omitted, since users may have edited them.
    """
    tags = {"mlflow.experimentKind": "custom_model_development"}
    if default_name in EXPERIMENT_DESCRIPTIONS:
        tags[DESCRIPTION_TAG] = EXPERIMENT_DESCRIPTIONS[default_name]
    if default_name == STUDY_EXPERIMENT:
        state = {"selectedColumns": STUDY_COLUMNS, "searchFilter": "tags.flow LIKE '%'"}
        tags.update([_build_view_tag("studies", "Studies", experiment.creation_time or 0, state)])
    return {
        key: value
        for key, value in tags.items()
        if key not in experiment.tags or UNFILTERED_STUDIES_STATE in experiment.tags[key]
    }


def build_leaderboard_view(study_name: str, run_id: str, start_time: int) -> tuple[str, str]:
    """Return the experiment tag of the view that ranks the models of the study `run_id`."""
    state = {
        "selectedColumns": MODEL_COLUMNS,
        "searchFilter": f"tags.kind = 'model' and tags.`mlflow.parentRunId` = '{run_id}'",
        "orderByKey": "metrics.`mase`",
        "orderByAsc": True,
    }
    return _build_view_tag(run_id, f"Leaderboard: {study_name}", start_time, state)


def build_studies_path(experiment_id: str) -> str:
    return _build_path(f"experiments/{experiment_id}/runs", viewStateShareKey="studies")


def build_ranking_path(experiment_id: str, run_id: str) -> str:
    """Return the path of the view from `build_leaderboard_view`."""
    return _build_path(f"experiments/{experiment_id}/runs", viewStateShareKey=run_id)


def build_run_path(experiment_id: str, run_id: str) -> str:
    return _build_path(f"experiments/{experiment_id}/runs/{run_id}")


def build_report_path(experiment_id: str, run_id: str) -> str:
    return _build_path(f"experiments/{experiment_id}/runs/{run_id}/artifacts/report.html")


def build_version_path(name: str, version: str) -> str:
    return _build_path(f"models/{quote(name)}/versions/{version}")


def escape_markdown(text: str) -> str:
    """Return `text` as one line of Markdown in which no character is markup."""
    return re.sub(r"[\\`*_\[\]<>#|~]", r"\\\g<0>", " ".join(text.split()))


def _build_view_tag(key: str, name: str, creation_time: int, state: dict) -> tuple[str, str]:
    view = {"name": name, "createdAt": creation_time, "state": json.dumps(state)}
    return f"mlflow.sharedViewState.{key}", json.dumps(view)


def _build_path(route: str, **parameters: str) -> str:
    query = urlencode({"workflowType": "machine_learning"} | parameters, quote_via=quote)
    return f"#/{route}?{query}"
