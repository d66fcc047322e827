"""Settings of `burdencast retrain`. `retrain.yaml` documents each one."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from .loading import SettingsGroup
from .study import Settings, load_settings


class GateThresholds(SettingsGroup):
    """None selects a default that depends on the number of locations."""

    naive_ratio: PositiveFloat | None
    drift_ratio: PositiveFloat | None
    coverage_95: Annotated[float, Field(ge=0, le=1)] | None
    lost_series: NonNegativeInt
    champion_ratio: PositiveFloat | None


class RetrainingSettings(SettingsGroup):
    links: tuple[str, ...]
    columns: dict[str, str]
    encoding: str | None
    add: tuple[str, ...]
    where: tuple[str, ...]
    to: int | None
    population: str | None
    who: str | None
    config: str
    overrides: tuple[str, ...]
    runner: str
    cron: str
    settle_seconds: NonNegativeFloat
    wait_seconds: NonNegativeFloat
    gate: GateThresholds

    def load_study_settings(self) -> Settings:
        """Return the study's settings, with the gate's baselines added to `models`."""
        settings = load_settings(self.config, self.overrides)
        models = tuple(dict.fromkeys([*settings.models, "naive", "drift"]))
        return settings.model_copy(update={"models": models})
