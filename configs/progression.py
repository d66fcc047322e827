"""Settings of the progression model and its experiments; progression.yaml explains each."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from .loading import SettingsGroup, load_config

Fraction = Annotated[float, Field(gt=0, lt=1)]
Grid = Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
# Exact kernel methods need rows x rows of memory.
RowCount = Annotated[int, Field(ge=50, le=10_000)]


class Splits(SettingsGroup):
    repeats: PositiveInt
    training_share: float = Field(ge=0.6, le=0.9)
    large_cohort: PositiveInt
    large_cohort_repeats: PositiveInt
    max_rows: RowCount


class Tuning(SettingsGroup):
    folds: int = Field(ge=2, le=10)
    max_rows: RowCount
    widths: Grid
    penalties: Grid
    alphas: Grid
    epsilons: Grid
    least_squares_penalties: tuple[PositiveFloat, PositiveFloat]


class Paper(SettingsGroup):
    sigma: PositiveFloat
    alpha: PositiveFloat
    regularization: PositiveFloat
    steps: PositiveInt


class Corruption(SettingsGroup):
    shares: tuple[Fraction, ...] = Field(min_length=1)
    size: PositiveFloat
    repeats: PositiveInt


class Model(SettingsGroup):
    calibration_share: float = Field(gt=0, le=0.5)
    max_tuning_rows: RowCount


class ProgressionSettings(SettingsGroup):
    seed: int = Field(ge=0, lt=2**32)
    splits: Splits
    tuning: Tuning
    paper: Paper
    corruption: Corruption
    model: Model


def load_settings(config: str = "default", overrides: Sequence[str] = ()) -> ProgressionSettings:
    """The defaults, changed by the YAML file `config` and then by `key.path=value` overrides."""
    preset = "progression"
    return load_config(
        ProgressionSettings, [preset], preset if config == "default" else config, overrides
    )
