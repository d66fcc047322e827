"""Network modules: an encoder of the input window, and a head that outputs the forecast.

Each network draws from its own `torch.Generator`, so concurrent fits are reproducible. Layer
attribute names are `state_dict` keys of stored models and must not change.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ....configs.study import Candidate
from ..forecast import QUANTILES
from .features import SLOPE_FEATURES, SUMMARY_FEATURES
from .windows import MAX_LEAD, WINDOW_YEARS, Windows


class Dropout(nn.Module):
    """Inverted dropout that draws from `generator` instead of torch's global state."""

    def __init__(self, rate: float, generator: torch.Generator) -> None:
        super().__init__()
        self.rate, self.generator = rate, generator

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        keep_mask = torch.rand(x.shape, generator=self.generator) >= self.rate
        return x * (keep_mask / (1 - self.rate))


class Encoding(NamedTuple):
    """An encoder's output [window, width], and the terms of a VAE's loss as means per window."""

    state: Tensor
    reconstruction_loss: Tensor | float = 0.0
    kl_divergence: Tensor | float = 0.0


class Encoder(nn.Module):
    """Base class: encodes the last `length` years of each window."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.length, self.width = length, width

    def forward(self, windows: Windows) -> Encoding:
        return Encoding(self.encode_window(*self.crop_windows(windows)))

    def crop_windows(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """Return the history and the observed mask of the last `length` years."""
        return windows.history[:, -self.length :], windows.observed_mask[:, -self.length :]

    def encode_window(self, history: Tensor, observed_mask: Tensor) -> Tensor:
        """Map `history` and `observed_mask`, both [window, length], to [window, width]."""
        raise NotImplementedError


class Recurrent(Encoder):
    """Stacked LSTM or GRU layers, with dropout after each."""

    def __init__(
        self, cell: type[nn.LSTM | nn.GRU], length: int, candidate: Candidate, rng: torch.Generator
    ) -> None:
        super().__init__(length, candidate.width)
        inputs = [1] + [candidate.width] * (candidate.layers - 1)
        self.layers = nn.ModuleList(cell(size, candidate.width) for size in inputs)
        self.dropout = Dropout(candidate.dropout, rng)

    def encode_window(self, history: Tensor, observed_mask: Tensor) -> Tensor:
        x = history.T[..., None]
        for layer in self.layers:
            x = self.dropout(layer(x)[0])
        return x[-1]


class Transformer(Encoder):
    """Self-attention over years with learned positions. The output is the last year's state."""

    def __init__(self, length: int, candidate: Candidate, rng: torch.Generator) -> None:
        super().__init__(length, candidate.width)
        self.embed = nn.Linear(2, candidate.width)
        self.positions = nn.Parameter(0.1 * torch.randn(length, candidate.width))
        self.layers = nn.Sequential()
        for _ in range(candidate.layers):
            layer = nn.TransformerEncoderLayer(
                candidate.width, candidate.heads, 2 * candidate.width, dropout=0.0, batch_first=True
            )
            for name in ("dropout1", "dropout2"):
                setattr(layer, name, Dropout(candidate.dropout, rng))
            self.layers.append(layer)

    def encode_window(self, history: Tensor, observed_mask: Tensor) -> Tensor:
        embedded = self.embed(torch.stack([history, observed_mask], -1))
        return self.layers(embedded + self.positions)[:, -1]


class TransformerVAE(Transformer):
    """A VAE reconstructs the window from its observed values; a Transformer encodes the result.

    If `is_centered`, the VAE models deviations from the mean of the window's observed values.
    Windows of levels need this: a series gives about 100 gradient steps, too few to learn to pass
    the level through the latent's noise, and the network would predict the series' mean.
    """

    MASKED_FRACTION = 0.1  # of observed values, masked in training to teach imputation

    def __init__(
        self, length: int, candidate: Candidate, rng: torch.Generator, is_centered: bool = False
    ) -> None:
        super().__init__(length, candidate, rng)
        self.encode = _build_mlp(2 * length, candidate.width, 2 * candidate.latent)
        self.decode = _build_mlp(candidate.latent, candidate.width, length)
        self.rng, self.is_centered = rng, is_centered

    def reconstruct_window(self, history: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the reconstruction [window, length] and the latent's mean KL from N(0, I)."""
        if self.training:
            mask = mask * (torch.rand(mask.shape, generator=self.rng) >= self.MASKED_FRACTION)
        center: Tensor | float = 0.0
        if self.is_centered:  # on the imputed values, in a window with no observed one
            weights = torch.where(mask.sum(1, keepdim=True) > 0, mask, 1)
            center = (history * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        inputs = torch.cat([(history - center) * mask, mask], 1)
        mean, log_variance = self.encode(inputs).chunk(2, 1)
        latent = mean
        if self.training:
            noise = torch.randn(mean.shape, generator=self.rng)
            latent = mean + torch.exp(log_variance / 2) * noise
        kl = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum(1).mean()
        return self.decode(latent) + center, kl

    def forward(self, windows: Windows) -> Encoding:
        history, mask = self.crop_windows(windows)
        reconstruction, kl = self.reconstruct_window(history, mask)
        error = ((reconstruction - history) ** 2 * mask).sum(1).mean()
        return Encoding(self.encode_window(reconstruction, mask), error, kl)


class Perceptron(Encoder):
    """Residual dense layers over the window and its summary features: the `pretrained` network."""

    IMPUTATION_FLAG_YEARS = 4  # the number of final years whose imputation flag is an input

    def __init__(self, width: int, layers: int) -> None:
        super().__init__(WINDOW_YEARS, width)
        self.first = nn.Linear(
            WINDOW_YEARS + self.IMPUTATION_FLAG_YEARS + len(SUMMARY_FEATURES), width
        )
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))

    def forward(self, windows: Windows) -> Encoding:
        imputed = 1 - windows.observed_mask[:, -self.IMPUTATION_FLAG_YEARS :]
        inputs = torch.cat([windows.history, imputed, windows.summary], 1)
        x = F.silu(self.first(inputs))
        for layer in self.layers:
            x = x + F.silu(layer(x))
        return Encoding(x)


class LevelHead(nn.Module):
    """Predicts the next scaled level [window, 1], and is trained on mean squared error."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.out = nn.Linear(width, 1)

    def forward(self, encoded: Tensor, windows: Windows) -> Tensor:
        return self.out(encoded)

    def compute_loss(self, forecast: Tensor, windows: Windows) -> Tensor:
        return F.mse_loss(forecast, windows.target)


class GrowthHead(nn.Module):
    """Predicts quantiles of cumulative growth [window, lead, quantile], with the pinball loss.

    The median is a learned combination of the window's slope features. The other quantiles are
    positive steps away from it, so they cannot cross. Outputs are produced at the leads in KNOTS
    and interpolated in log lead.
    """

    KNOTS = (1, 2.5, 6, MAX_LEAD)
    OUTPUT_SIZES = (
        1,
        len(QUANTILES) - 1,
        len(SLOPE_FEATURES),
    )  # per knot: offset, log steps, slope weights
    RECENT_SLOPE_INDEX, MEDIAN_SLOPE_INDEX = (
        SLOPE_FEATURES.index("mean growth of 4 years"),
        SLOPE_FEATURES.index("median growth"),
    )

    def __init__(self, width: int, with_summary: bool) -> None:
        super().__init__()
        self.mix = _build_mlp(width + len(SUMMARY_FEATURES), 64, 64) if with_summary else None
        self.out = nn.Linear(
            64 if with_summary else width, sum(self.OUTPUT_SIZES) * len(self.KNOTS)
        )
        with torch.no_grad():
            self.out.weight *= 0.1
            self.out.bias.zero_()
        lead = np.arange(1, MAX_LEAD + 1)
        knots = [np.interp(np.log(lead), np.log(self.KNOTS), k) for k in np.eye(len(self.KNOTS))]
        self.interpolation_matrix = torch.tensor(np.array(knots), dtype=torch.float32)
        self.lead = torch.tensor(lead, dtype=torch.float32)
        self.quantile_levels = torch.tensor(QUANTILES, dtype=torch.float32)
        # Equalize the loss over leads (errors grow with the lead) and over quantiles (the outer
        # ones have smaller pinball losses).
        self.loss_weights = self.lead[:, None] ** -0.7 * torch.tensor([2.0, 1, 1, 1, 2])

    def forward(self, encoded: Tensor, windows: Windows) -> Tensor:
        if self.mix:
            encoded = F.silu(self.mix(torch.cat([encoded, windows.summary], 1)))
        out = self.out(encoded).view(len(encoded), -1, len(self.KNOTS))
        offset, log_steps, slope_weights = out.split(self.OUTPUT_SIZES, dim=1)
        slopes = windows.slopes[..., None]
        damped = (
            0.5 * slopes[:, self.RECENT_SLOPE_INDEX] + 0.25 * slopes[:, self.MEDIAN_SLOPE_INDEX]
        )
        slope = damped + 0.3 * offset[:, 0] + 0.5 * (slope_weights * slopes).sum(1)
        median = slope @ self.interpolation_matrix * self.lead
        steps = (log_steps @ self.interpolation_matrix).clamp(-8, 4).exp()
        outer_down, down, up, outer_up = (steps * (windows.spread * self.lead)[:, None]).unbind(1)
        low, high = median - down, median + up
        return torch.stack([low - outer_down, low, median, high, high + outer_up], -1)

    def compute_loss(self, forecast: Tensor, windows: Windows) -> Tensor:
        weight = (windows.target.isfinite() * windows.weight)[..., None] * self.loss_weights
        error = windows.target.nan_to_num()[..., None] - forecast
        return (
            (error * ((self.quantile_levels - (error < 0).float()) * weight)).sum()
            / len(error)
            / MAX_LEAD
        )


class Network(nn.Module):
    def __init__(self, encoder: Encoder, head: LevelHead | GrowthHead) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, windows: Windows) -> Tensor:
        return self.head(self.encoder(windows).state, windows)

    def compute_loss(self, windows: Windows, kl_weight: float) -> tuple[Tensor, Tensor]:
        """Return the total loss, and its detached terms: forecast, reconstruction and KL.

        The reported forecast term is divided by the fraction of targets that are known.
        """
        state, reconstruction_loss, kl = self.encoder(windows)
        forecast_loss = self.head.compute_loss(self.head(state, windows), windows)
        with torch.no_grad():
            known_fraction = windows.target.isfinite().float().mean()
            terms = torch.tensor([forecast_loss / known_fraction, reconstruction_loss, kl])
        return forecast_loss + (reconstruction_loss + kl_weight * kl), terms


def _build_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
