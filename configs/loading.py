"""Loads YAML presets, a user's file and `--set` overrides into frozen, validated settings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError

PRESET_DIRECTORY = Path(__file__).parent


class SettingsGroup(BaseModel):
    """Base class of settings: immutable, and unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def load_config[S: SettingsGroup](
    schema: type[S], presets: Sequence[str], config: str, overrides: Sequence[str]
) -> S:
    """Read the preset or YAML file `config`, then apply `overrides`, each `key.path=value`.

    A file is merged over the preset named by its `extends` key, by default `presets[0]`.
    """
    values = _read_config(config, presets)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"--set {override}: write it as key=value, such as seed=1.")
        change = _parse_yaml(text, f"--set {override}")
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        values = _merge_values(values, change)
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise InputError(
            "\n".join(_format_validation_error(schema, e) for e in error.errors())
        ) from None


def _read_config(config: str, presets: Sequence[str]) -> dict[str, Any]:
    path = PRESET_DIRECTORY / f"{config}.yaml" if config in presets else Path(config)
    if not path.is_file():
        raise InputError(f"No preset or file named {config!r}. Presets: {', '.join(presets)}.")
    values = _parse_yaml(path.read_bytes(), config) or {}
    if not isinstance(values, dict):
        raise InputError(f"{config} must hold `key: value` lines.")
    if config == presets[0]:
        return values
    base = values.pop("extends", presets[0])
    if base not in presets:
        raise InputError(f"{config} extends {base!r}. Presets: {', '.join(presets)}.")
    return _merge_values(_read_config(base, presets), values)


def _parse_yaml(text: str | bytes, name: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {error}") from None


def _merge_values(base: Any, change: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    return base | {key: _merge_values(base.get(key), value) for key, value in change.items()}


def _format_validation_error(schema: type[SettingsGroup], error: Any) -> str:
    key = ".".join(str(part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        choices = ", ".join(_get_section(schema, error["loc"][:-1]).model_fields)
        return f"Unknown setting {key!r}. Choices: {choices}."
    if error["type"] == "value_error":
        return f"Setting {key}: {error['ctx']['error']}" if key else str(error["ctx"]["error"])
    return f"Setting {key}: {error['msg']}, not {error['input']!r}."


def _get_section(schema: type[SettingsGroup], path: Sequence[str | int]) -> type[SettingsGroup]:
    """Return the settings class at `path`, skipping list indices and mapping keys."""
    for part in path:
        if field := schema.model_fields.get(str(part)):
            schema = _list_sections(field.annotation)[0]
    return schema


def _list_sections(annotation: Any) -> list[type[SettingsGroup]]:
    if isinstance(annotation, type) and issubclass(annotation, SettingsGroup):
        return [annotation]
    return [section for part in get_args(annotation) for section in _list_sections(part)]
