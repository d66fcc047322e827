"""The scenarios of `project_scenarios`: their three kinds, and the YAML file that names them."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import ConfigDict, Field, ValidationError

from .errors import InputError
from .loading import SettingsGroup

REFERENCE = "reference"
MAX_SCENARIO_COUNT = 20
EXAMPLE = "halt the rise: {start_year: 2025, annual_change: 0}"
ACCEPTED_VALUES = {
    "start_year": "an integer year",
    "baseline_year": "an integer year",
    "target_year": "an integer year",
    "annual_change": "a number from -50 to 50, in percent a year",
    "change_percent": "a number from -100 to 1000",
    "percentile": "a number from 0 to 100",
}

type Year = Annotated[int, Field(ge=1000, le=9999)]


class Scenario(SettingsGroup):
    """Rates follow the reference up to and including `start_year`, and the scenario after it."""

    model_config = ConfigDict(strict=True)
    start_year: Year


class AnnualChangeScenario(Scenario):
    """Every rate changes by `annual_change` percent a year."""

    annual_change: Annotated[float, Field(ge=-50, le=50)]


class TargetScenario(Scenario):
    """Every rate moves linearly to `change_percent` above that of `baseline_year`.

    It arrives in `target_year`, and stays there.
    """

    change_percent: Annotated[float, Field(ge=-100, le=1000)]
    baseline_year: Year
    target_year: Year


class PercentileScenario(Scenario):
    """Every rate changes at this percentile of the countries' past annual change in that rate."""

    percentile: Annotated[float, Field(ge=0, le=100)]


SCENARIO_KINDS: dict[str, type[Scenario]] = {
    "annual_change": AnnualChangeScenario,
    "change_percent": TargetScenario,
    "percentile": PercentileScenario,
}
type ScenariosInput = str | Path | Mapping[str, Mapping[str, Any] | Scenario]


def load_scenarios(source: ScenariosInput) -> dict[str, Scenario]:
    """Validate a YAML file of scenarios by name, or the same as a mapping."""
    entries = _read_file(Path(source).expanduser()) if isinstance(source, str | Path) else source
    if not isinstance(entries, Mapping) or not 1 <= len(entries) <= MAX_SCENARIO_COUNT:
        raise InputError(
            f"scenarios must map 1 to {MAX_SCENARIO_COUNT} names to their keys, as in `{EXAMPLE}`, "
            f"got {entries!r:.100}."
        )
    names = [str(name).strip() for name in entries]
    _raise_for_duplicates(names)
    if invalid := [name for name in names if name.casefold() in (REFERENCE, "")]:
        raise InputError(
            f"A scenario cannot be named {invalid[0]!r}: its name must not be empty, and "
            f"{REFERENCE!r} is the forecast without a scenario. Rename it."
        )
    return dict(zip(names, map(_parse_scenario, names, entries.values(), strict=True), strict=True))


def _read_file(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"scenarios must be a YAML file, but {path} is not a file.")
    content = path.read_bytes()
    try:
        root, entries = yaml.compose(content, yaml.SafeLoader), yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    # PyYAML keeps only the last of two equal keys.
    if isinstance(root, yaml.MappingNode):
        for node in [root, *(value for _, value in root.value)]:
            if isinstance(node, yaml.MappingNode):
                _raise_for_duplicates([str(key.value) for key, _ in node.value])
    return entries


def _raise_for_duplicates(keys: list[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"The scenarios have the key {repeated[0]!r} twice. Rename or remove one.")


def _parse_scenario(name: str, keys: object) -> Scenario:
    if isinstance(keys, Scenario):
        return keys
    if not isinstance(keys, Mapping):
        raise InputError(
            f"Scenario {name!r} must be a mapping, as in `{EXAMPLE}`, got {keys!r:.100}."
        )
    kinds = [kind for key, kind in SCENARIO_KINDS.items() if key in keys]
    if len(kinds) != 1:
        raise InputError(
            f"Scenario {name!r} must have exactly one of the keys {', '.join(SCENARIO_KINDS)}, "
            f"got {', '.join(map(str, keys)) or 'no key'}."
        )
    try:
        # Strict validation rejects NumPy's scalars, so they are converted to Python's.
        values = {key: getattr(value, "tolist", lambda v=value: v)() for key, value in keys.items()}
        return kinds[0].model_validate(values)
    except ValidationError as error:
        messages = (_format_error(kinds[0], problem) for problem in error.errors())
        raise InputError(f"Scenario {name!r}: {' '.join(messages)}") from None


def _format_error(kind: type[Scenario], problem: Mapping[str, Any]) -> str:
    key = problem["loc"][0]
    if key not in kind.model_fields:
        return f"The key {key!r} is unknown; this kind takes {', '.join(kind.model_fields)}."
    received = "is missing" if problem["type"] == "missing" else f"is {problem['input']!r:.100}"
    return f"{key} {received}, and must be {ACCEPTED_VALUES[key]}."
