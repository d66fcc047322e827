"""`fit` and `predict` for every network, in the growth or the level representation."""

import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from torch import nn

from ....configs.study import GRID_SEARCHED_MODELS
from ...data.panel import Panel
from ...data.transforms import Scaler, compute_row_mean, interpolate_rows
from ...errors import InputError
from ..forecast import Forecast
from ..interface import FitError, FittedModel, ModelSpec
from . import architectures
from .architectures import Network
from .growth import GrowthRepresentation
from .levels import LevelRepresentation
from .training import Schedule, train_network
from .windows import TrainingSet

PRETRAINED_WEIGHTS_PATH = Path(__file__).with_name("pretrained.safetensors")
PRETRAINED_WIDTH, PRETRAINED_LAYERS = 192, 3
MAX_FINE_TUNING_BATCHES = 10  # per epoch, which bounds the time on large panels

_global_rng_lock = threading.Lock()


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Limit torch to one thread, so that results do not depend on the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def build_network(spec: ModelSpec, rng: torch.Generator) -> Network:
    """Build an untrained network, seeded by `rng`. torch's global RNG state is preserved."""
    with _global_rng_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(rng.initial_seed())
        encoder = _build_encoder(spec, rng)
        return Network(encoder, _get_representation(spec).build_head(encoder.width))


@_use_one_thread()
def fit(spec: ModelSpec, panel: Panel, scaler: Scaler, seed: int) -> FittedModel:
    """Train on `panel`, with early stopping on its last `spec.training.validation_years` years.

    The returned spec has the best epoch count and `validation_years=0`, so fitting it again trains
    on all years.
    """
    rng, numpy_rng = torch.Generator().manual_seed(seed), np.random.default_rng(seed)
    network, representation = build_network(spec, rng), _get_representation(spec)
    if spec.model not in GRID_SEARCHED_MODELS:
        _load_weights(network, representation, *_read_pretrained_weights())
    if spec.model == "pretrained":
        return FittedModel(spec, scaler, _export_state(network), inputs=representation.inputs)

    validation_years = spec.training.validation_years if spec.training else 0
    last_end = int(panel.last_value_indices.max()) - validation_years
    training_set = representation.build_training_set(
        representation.scale_series(panel.until(panel.first_year + last_end), scaler), numpy_rng
    )
    validation = None
    if validation_years:
        validation = representation.build_real_windows(
            representation.scale_series(panel, scaler), numpy_rng, last_end
        )

    losses, epoch_count = train_network(
        network, training_set, _build_schedule(spec, training_set), rng, validation
    )
    if not np.isfinite(losses[:, 0]).all():
        raise FitError("training diverged")
    if spec.training and validation_years:
        best = {"epochs": epoch_count, "validation_years": 0}
        spec = spec.model_copy(update={"training": spec.training.model_copy(update=best)})
    return FittedModel(
        spec, scaler, _export_state(network), losses=losses, inputs=representation.inputs
    )


@_use_one_thread()
@torch.no_grad()
def predict(fitted: FittedModel, history: Panel, lead_count: int) -> Forecast:
    return _get_representation(fitted.spec).predict_quantiles(
        _restore_network(fitted), history, fitted.get_scaler(history), lead_count
    )


@_use_one_thread()
@torch.no_grad()
def reconstruct_gaps(fitted: FittedModel, panel: Panel) -> np.ndarray:
    """Return `panel.values` with the imputed ones replaced by a Transformer-VAE's reconstruction.

    Each year gets the mean over the windows that contain it. A linear correction across each gap
    makes the result meet the observed values on both sides.
    """
    if fitted.spec.model != "transformer_vae":  # the fit fell back to FALLBACK_MODEL
        return panel.values
    encoder, scaler = _restore_network(fitted).encoder, fitted.get_scaler(panel)
    assert isinstance(encoder, architectures.TransformerVAE)
    representation = _get_representation(fitted.spec)
    series, length = representation.scale_series(panel, scaler), encoder.length
    row_indices, end_indices = np.nonzero(np.isfinite(series.values[:, :-1] + series.values[:, 1:]))
    windows = representation.build_windows(series, row_indices, end_indices + 1)
    reconstruction = encoder.reconstruct_window(
        windows.history[:, -length:], windows.observed_mask[:, -length:]
    )[0]

    estimates = np.full((len(panel), length + panel.values.shape[1], length), np.nan)
    offsets = np.arange(length)
    estimates[row_indices[:, None], end_indices[:, None] + 2 + offsets, offsets] = (
        representation.decode_history(reconstruction, windows).numpy()
    )
    path = representation.integrate_history(compute_row_mean(estimates)[:, length:])
    filled = path + interpolate_rows(np.where(panel.observed, series.values - path, np.nan))
    filled = scaler.invert(filled)
    return np.where(~panel.observed & (filled >= 0), filled, panel.values)


def _get_representation(spec: ModelSpec) -> LevelRepresentation | GrowthRepresentation:
    if spec.training and spec.scaling == "minmax":
        return LevelRepresentation(spec.training.window)
    return GrowthRepresentation(mixes_summary=spec.model in GRID_SEARCHED_MODELS)


def _build_encoder(spec: ModelSpec, rng: torch.Generator) -> architectures.Encoder:
    if not (spec.candidate and spec.training):
        return architectures.Perceptron(PRETRAINED_WIDTH, PRETRAINED_LAYERS)
    arguments = spec.training.window, spec.candidate, rng
    if spec.model in ("lstm", "gru"):
        return architectures.Recurrent(nn.LSTM if spec.model == "lstm" else nn.GRU, *arguments)
    if spec.model == "transformer":
        return architectures.Transformer(*arguments)
    return architectures.TransformerVAE(*arguments, is_centered=spec.scaling == "minmax")


def _build_schedule(spec: ModelSpec, training_set: TrainingSet) -> Schedule:
    if tuning := spec.fine_tuning:
        batches = min(
            math.ceil(training_set.real_count / tuning.batch_size), MAX_FINE_TUNING_BATCHES
        )
        return Schedule(
            tuning.epochs, batches, tuning.batch_size, tuning.learning_rate, anneal=True
        )
    assert spec.candidate and spec.training
    return Schedule(
        batch_size=spec.candidate.batch_size,
        learning_rate=spec.candidate.learning_rate,
        anneal=_get_representation(spec).anneals_learning_rate,
        kl_weight=spec.training.kl_weight if spec.model == "transformer_vae" else 0.0,
        **spec.training.model_dump(exclude={"pooled", "window", "validation_years", "kl_weight"}),
    )


def _export_state(network: Network) -> dict[str, np.ndarray]:
    return {name: weights.numpy().copy() for name, weights in network.state_dict().items()}


def _restore_network(fitted: FittedModel) -> Network:
    network = build_network(fitted.spec, torch.Generator())
    _load_weights(network, _get_representation(fitted.spec), fitted.state, fitted.inputs)
    return network.eval()


def _read_pretrained_weights() -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    with safe_open(PRETRAINED_WEIGHTS_PATH, "numpy") as file:
        return file.get_tensors(), tuple(json.loads(file.metadata()["inputs"]))


def _load_weights(
    network: Network,
    representation: LevelRepresentation | GrowthRepresentation,
    state: dict[str, np.ndarray],
    inputs: tuple[str, ...],
) -> None:
    """Load `state`, after checking that its feature names `inputs` match the representation's."""
    for stored, expected in zip_longest(inputs, representation.inputs):
        if stored != expected:
            raise InputError(
                f"The stored weights were trained on the input {stored!r}, but this version of "
                f"burdencast builds {expected!r} at that index. Refit the model, or run "
                "`make weights` to rebuild the pretrained network."
            )
    network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
