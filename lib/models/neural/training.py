"""The training loop of all networks: AdamW, gradient clipping, KL annealing, early stopping."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from .architectures import Network
from .windows import TrainingSet, Windows

WARM_UP_FRACTION = 0.05  # of the steps, during which an annealed learning rate rises


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_batches: int | None  # None makes one pass over the training set
    batch_size: int
    learning_rate: float
    anneal: bool  # linear warm-up of the learning rate, then linear decay to 0
    weight_decay: float = 0.01
    kl_weight: float = 0.0  # 0 for a network without a VAE
    kl_epochs: int = 1
    patience: int = 1
    min_epochs: int = 1

    @property
    def annealing_epochs(self) -> int:
        """The number of epochs before the KL weight is at its maximum. At least one follows."""
        return min(self.kl_epochs, self.epochs - 1) if self.kl_weight else 0

    def get_kl_weight(self, epoch: int) -> float:
        """Return the KL weight of the 0-based `epoch`, which rises linearly from 0."""
        is_annealing = epoch < self.annealing_epochs
        return self.kl_weight * (epoch / self.annealing_epochs if is_annealing else 1)


class TrainingLog(NamedTuple):
    losses: np.ndarray  # [epoch, LOSS_TERMS]
    epoch_count: int  # the number of epochs behind the network's final weights


def train_network(
    network: Network,
    training_set: TrainingSet,
    schedule: Schedule,
    rng: torch.Generator,
    validation: Windows | None = None,
) -> TrainingLog:
    """Train `network` in place.

    With `validation` windows, stop after `schedule.patience` epochs without improvement, and
    restore the best epoch's weights. Only the epochs from `schedule.min_epochs` on, and after KL
    annealing, count for that.
    """
    window_count = len(training_set.windows.history)
    epoch_size = (schedule.epoch_batches or 0) * schedule.batch_size or window_count
    steps = schedule.epochs * math.ceil(epoch_size / schedule.batch_size)
    weights = list(network.parameters())
    optimizer = torch.optim.AdamW(
        weights, schedule.learning_rate, weight_decay=schedule.weight_decay, fused=True
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: (
            min((step + 1) / (WARM_UP_FRACTION * steps), 1 - step / steps) if schedule.anneal else 1
        ),
    )
    first_eligible = max(schedule.annealing_epochs, min(schedule.min_epochs, schedule.epochs) - 1)
    losses, best_loss, best_epoch, best_weights = [], math.inf, first_eligible, None
    for epoch in range(schedule.epochs):
        network.train()
        kl_weight, totals = schedule.get_kl_weight(epoch), np.zeros(3)
        for indices in _sample_epoch(training_set, epoch_size, rng).split(schedule.batch_size):
            loss, terms = network.compute_loss(training_set.windows.take_rows(indices), kl_weight)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, max_norm=1, foreach=True)
            optimizer.step()
            scheduler.step()
            totals += terms.numpy() * len(indices)

        validation_loss = math.nan
        if validation:
            with torch.no_grad():
                validation_loss = network.eval().compute_loss(validation, 0.0)[1][0].item()
        train_loss, *vae_terms = totals / epoch_size
        vae_terms = [*vae_terms, kl_weight] if any(vae_terms) else [math.nan] * 3
        losses.append((train_loss, validation_loss, *vae_terms))
        if validation and epoch >= first_eligible:
            if validation_loss < best_loss:
                best_loss, best_epoch = validation_loss, epoch
                best_weights = {name: w.clone() for name, w in network.state_dict().items()}
            elif epoch - best_epoch >= schedule.patience:
                break
    if best_weights:
        network.load_state_dict(best_weights)
    return TrainingLog(np.array(losses), best_epoch + 1 if best_weights else len(losses))


def _sample_epoch(training_set: TrainingSet, epoch_size: int, rng: torch.Generator) -> torch.Tensor:
    if training_set.sampling_weights is not None:
        return torch.multinomial(
            training_set.sampling_weights, epoch_size, replacement=True, generator=rng
        )
    return torch.randperm(len(training_set.windows.history), generator=rng)[:epoch_size]
