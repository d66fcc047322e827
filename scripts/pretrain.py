"""Rebuild the `pretrained` network's weights from the simulator alone: `make weights`."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from burdencast.lib.models.interface import ModelSpec
from burdencast.lib.models.neural.growth import GrowthRepresentation
from burdencast.lib.models.neural.network import PRETRAINED_WEIGHTS_PATH, build_network
from burdencast.lib.models.neural.simulator import simulate_windows
from burdencast.lib.models.neural.training import Schedule, train_network
from burdencast.lib.models.neural.windows import TrainingSet


def pretrain_network(
    path: Path, window_count: int = 3_000_000, epochs: int = 6, seed: int = 0
) -> np.ndarray:
    """Train on `window_count` simulated windows, and write float16 weights to `path`.

    Returns the training loss of each epoch.
    """
    rng = torch.Generator().manual_seed(seed)
    network = build_network(ModelSpec(model="pretrained"), rng)
    training_set = TrainingSet(simulate_windows(window_count, np.random.default_rng(seed)))
    schedule = Schedule(epochs, None, batch_size=512, learning_rate=0.003, anneal=True)
    losses = train_network(network, training_set, schedule, rng).losses
    state = {name: weights.half() for name, weights in network.state_dict().items()}
    save_file(state, path, metadata={"inputs": json.dumps(GrowthRepresentation.inputs)})
    return losses[:, 0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("Loss by epoch:", pretrain_network(PRETRAINED_WEIGHTS_PATH).round(4))
