"""Settings of a study and of `forecast()`. `default.yaml` explains each one."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .loading import SettingsGroup, load_config
from .projection import ProjectionSettings

PRESETS = ("default", "paper", "thorough")
MAX_HORIZON_YEARS = 60

GridSearchedName = Literal["transformer_vae", "transformer", "lstm", "gru"]
BaselineName = Literal["naive", "drift", "last_growth", "damped"]
# Models of which one fit can forecast any series, as the ensemble's members must.
MemberName = Literal["pretrained", "fine_tuned", GridSearchedName, BaselineName]
ModelName = Literal[GridSearchedName, "arima", MemberName]
GRID_SEARCHED_MODELS: tuple[ModelName, ...] = get_args(GridSearchedName)
TRAINED_NETWORKS: tuple[ModelName, ...] = (*GRID_SEARCHED_MODELS, "fine_tuned")
NETWORKS: tuple[ModelName, ...] = (*TRAINED_NETWORKS, "pretrained")
BASELINES: tuple[ModelName, ...] = get_args(BaselineName)

Imputer = Literal["mean", "interpolate", "vae"]
Scaling = Literal["log", "minmax"]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class Candidate(SettingsGroup):
    """One point of a network's grid."""

    layers: PositiveInt = 1
    width: PositiveInt = 32
    heads: PositiveInt = 4
    latent: PositiveInt = 8
    dropout: Fraction = 0.0
    learning_rate: PositiveFloat = 0.001
    batch_size: PositiveInt = 32


class Grid(SettingsGroup):
    """Hyperparameter values to search. Every combination is a candidate."""

    layers: tuple[PositiveInt, ...] = ()
    width: tuple[PositiveInt, ...] = ()
    heads: tuple[PositiveInt, ...] = ()
    latent: tuple[PositiveInt, ...] = ()
    dropout: tuple[Fraction, ...] = ()
    learning_rate: tuple[PositiveFloat, ...] = ()
    batch_size: tuple[PositiveInt, ...] = ()

    def list_candidates(self) -> list[Candidate]:
        searched = {name: values for name, values in self if values}
        return [
            Candidate(**dict(zip(searched, v, strict=True))) for v in product(*searched.values())
        ]


class Training(SettingsGroup):
    """Training settings that all candidates of the grid-searched networks share."""

    pooled: bool
    window: Annotated[int, Field(ge=2, le=24)]
    epochs: PositiveInt
    min_epochs: PositiveInt = 1
    epoch_batches: PositiveInt | None
    validation_years: NonNegativeInt
    patience: PositiveInt
    weight_decay: Annotated[float, Field(ge=0)]
    kl_weight: Annotated[float, Field(ge=0)]
    kl_epochs: PositiveInt


class FineTuning(SettingsGroup):
    """How `fine_tuned` adapts the `pretrained` network to the data."""

    epochs: PositiveInt
    learning_rate: PositiveFloat
    batch_size: PositiveInt


class Perturbation(SettingsGroup):
    """A change to the training data, and the imputer for any gaps.

    `level` is the fraction of values removed, the standard deviation of log noise, or the added
    yearly growth.
    """

    condition: Literal["clean", "missing", "missing_block", "noise", "trend_shift"]
    level: Fraction
    imputer: Imputer

    @property
    def is_random(self) -> bool:
        return self.condition not in ("clean", "trend_shift")


class Robustness(SettingsGroup):
    seeds: NonNegativeInt
    missing: tuple[Fraction, ...]
    missing_block: tuple[Fraction, ...]
    imputers: Annotated[tuple[Imputer, ...], Field(min_length=1)]
    noise: tuple[Fraction, ...]
    trend_shift: tuple[Fraction, ...]


class Who(SettingsGroup):
    origin: int
    base_url: str


class Settings(SettingsGroup):
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    seeds: PositiveInt = 1
    workers: PositiveInt | None
    models: Annotated[tuple[Literal[ModelName, "ensemble"], ...], Field(min_length=1)]
    members: Annotated[tuple[MemberName, ...], Field(min_length=1)] | None
    train_until: int | None
    test_years: PositiveInt
    sample: PositiveInt = 240
    backtest_years: PositiveInt
    horizon: Annotated[int, Field(ge=1, le=MAX_HORIZON_YEARS)]
    intervals: bool
    missing: Fraction
    imputer: Literal["mean", "interpolate"]
    scaling: Scaling
    training: Training
    grids: dict[GridSearchedName, tuple[Grid, ...]]
    fine_tuning: FineTuning
    robustness: Robustness
    who: Who
    projection: ProjectionSettings = ProjectionSettings()

    @property
    def score_seeds(self) -> range:
        """The seeds that a study's scores are averaged over."""
        return range(self.seed, self.seed + self.seeds)

    @property
    def no_perturbation(self) -> Perturbation:
        return Perturbation(condition="clean", level=0, imputer=self.imputer)

    @property
    def removal(self) -> Perturbation:
        """The perturbation of the training data under which the leaderboard scores the models."""
        if not self.missing:
            return self.no_perturbation
        return Perturbation(condition="missing", level=self.missing, imputer=self.imputer)

    @property
    def has_transferable_networks(self) -> bool:
        """Whether one fit of a grid-searched network can forecast series that it has not seen."""
        return self.training.pooled and self.scaling == "log"

    @property
    def study_members(self) -> tuple[ModelName, ...]:
        """The ensemble of a study: `members`, else `pretrained` and the networks in `models`."""
        eligible = TRAINED_NETWORKS if self.has_transferable_networks else ("fine_tuned",)
        return self.members or ("pretrained", *(name for name in eligible if name in self.models))

    @property
    def single_models(self) -> list[ModelName]:
        """The models to fit: those in `models` and the ensemble's members."""
        members = self.study_members if "ensemble" in self.models else ()
        return list(dict.fromkeys(m for m in (*self.models, *members) if m != "ensemble"))

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if "vae" in self.robustness.imputers and "transformer_vae" not in self.models:
            raise ValueError(
                "Setting robustness.imputers: vae needs transformer_vae in models, "
                f"got models={list(self.models)}."
            )
        searched = [member for member in self.members or () if member in GRID_SEARCHED_MODELS]
        if searched and not self.has_transferable_networks:
            raise ValueError(
                f"Setting members: {searched[0]} needs training.pooled=true and scaling=log, got "
                f"training.pooled={self.training.pooled} and scaling={self.scaling}."
            )
        for model, grids in self.grids.items():
            candidates = [candidate for grid in grids for candidate in grid.list_candidates()]
            if not candidates:
                raise ValueError(f"Setting grids.{model}: expected at least one grid, got none.")
            invalid = next((c for c in candidates if c.width % c.heads), None)
            if invalid and model.startswith("transformer"):
                raise ValueError(
                    f"Setting grids.{model}: width must be a multiple of heads, "
                    f"got width={invalid.width} and heads={invalid.heads}."
                )
        return self


def load_settings(config: str = "default", overrides: Sequence[str] = ()) -> Settings:
    """Read a preset or YAML file, then apply `key=value` overrides."""
    return load_config(Settings, PRESETS, config, overrides)
