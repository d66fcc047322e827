"""Serialization of fitted models as safetensors: arrays and a JSON header, never a pickle."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from ...configs.study import NETWORKS
from ..data.transforms import Scaler
from ..errors import InputError
from .interface import FittedModel, ModelSpec

FORMAT_VERSION = 3  # 3 only adds optional fields to a forecaster's metadata
# Format 1 did not store the names of a network's inputs. This file lists them.
FORMAT_1_INPUTS = Path(__file__).with_name("format_1_inputs.json")


class StoredModel(NamedTuple):
    """A fitted model, and named arrays that are stored with it."""

    fitted: FittedModel
    arrays: dict[str, np.ndarray]


def serialize_models(stored_models: Sequence[StoredModel], metadata: dict[str, Any]) -> bytes:
    """Return a safetensors file of `stored_models`, with JSON-serializable `metadata`."""
    tensors: dict[str, np.ndarray] = {}
    models = []
    for index, (fitted, arrays) in enumerate(stored_models):
        base_arrays = {
            "shift": fitted.scaler.shift,
            "span": fitted.scaler.span,
            "losses": fitted.losses,
        }
        for group, named_arrays in {
            "own": base_arrays,
            "state": fitted.state,
            "arrays": arrays,
        }.items():
            tensors |= {
                f"{index}/{group}/{n}": np.ascontiguousarray(a) for n, a in named_arrays.items()
            }
        models.append(
            {
                "spec": fitted.spec.model_dump(),
                "log": fitted.scaler.log,
                "note": fitted.note,
                "inputs": fitted.inputs,
            }
        )
    header = json.dumps({"format": FORMAT_VERSION, "models": models, "facts": metadata})
    return safetensors.save(tensors | {"header": np.frombuffer(header.encode(), np.uint8)})


def deserialize_models(content: bytes) -> tuple[list[StoredModel], dict[str, Any]]:
    """Return the models and metadata in `content`, which may be of any format so far."""
    try:
        tensors = safetensors.load(content)
        header = json.loads(tensors.pop("header").tobytes())
    except (SafetensorError, KeyError) as error:
        raise InputError(
            f"The file is truncated or is not a burdencast model ({error}). Save the model again."
        ) from None
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"The model file has format {header['format']}, but this version reads formats up to "
            f"{FORMAT_VERSION}. Upgrade burdencast."
        )
    groups: list[dict[str, dict[str, np.ndarray]]] = [
        {"own": {}, "state": {}, "arrays": {}} for _ in header["models"]
    ]
    for path, array in sorted(
        tensors.items()
    ):  # safetensors' order varies, and cache keys must not
        index, group, name = path.split("/")
        groups[int(index)][group][name] = array

    stored_models = []
    for model, group_arrays in zip(header["models"], groups, strict=True):
        base_arrays = group_arrays["own"]
        scaler = Scaler(model["log"], base_arrays["shift"], base_arrays["span"])
        spec = ModelSpec(**model["spec"])
        inputs = tuple(model["inputs"] if header["format"] > 1 else _read_format_1_inputs(spec))
        fitted = FittedModel(
            spec, scaler, group_arrays["state"], model["note"], base_arrays["losses"], inputs
        )
        stored_models.append(StoredModel(fitted, group_arrays["arrays"]))
    return stored_models, header["facts"]


def _read_format_1_inputs(spec: ModelSpec) -> list[str]:
    uses_growth = spec.model in NETWORKS and spec.scaling == "log"
    return json.loads(FORMAT_1_INPUTS.read_bytes()) if uses_growth else []
