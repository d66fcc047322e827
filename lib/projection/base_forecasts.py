"""Each series' own forecast: by the base model, or by the Poisson model if it is mostly noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.panel import Panel
from ..models import poisson
from ..models.forecast import QUANTILES, Forecast
from ..models.interface import FALLBACK_MODEL, MIN_TRAINING_YEARS
from .context import Predict, replace_values

COUNT_MODEL = "poisson"
# A series that changes sign is shifted up by this many times its range.
SHIFT_RANGES = 5
OMITTED_ZEROS_NOTE = (
    "of small counts have missing years and no 0. A missing year counts as unknown, so add a row "
    "with the value 0 for each year without a case."
)


def predict_base_forecasts(
    history: Panel, counts: np.ndarray, exposure: np.ndarray, predict: Predict
) -> tuple[Forecast, Forecast, np.ndarray]:
    """Return the rates' forecasts [series, lead] with and without peers, and each model's name.

    Args:
        history: Non-negative rates, with gaps.
        counts: [series, year], the counts behind those rates.
        exposure: [series, year], count / rate in the history's years and then the forecast's.
    """
    year_count, is_unreported = counts.shape[1], _find_unreported_years(counts)
    counts = np.where(is_unreported, np.nan, counts)
    history = replace_values(history, np.where(is_unreported, np.nan, history.values))
    horizon, is_noisy = exposure.shape[1] - year_count, poisson.is_noisy(counts)
    forecast = Forecast.from_quantiles(np.empty((len(history), horizon, len(QUANTILES))))
    if not is_noisy.all():
        forecast[~is_noisy] = predict(history.take(np.flatnonzero(~is_noisy)), horizon)
    if is_noisy.any():
        cases = poisson.predict(counts[is_noisy], exposure[is_noisy])
        forecast[is_noisy] = cases.map(lambda quantile: quantile / exposure[is_noisy, year_count:])
    isolated, group_ids = forecast.map(np.copy), history.get_peer_ids()
    if len(rows := np.flatnonzero(~is_noisy & (np.bincount(group_ids)[group_ids] > 1))):
        isolated[rows] = predict(replace(history.take(rows), uses_peers=False), horizon)
    is_short = history.value_counts < MIN_TRAINING_YEARS
    models = np.select([is_noisy, is_short], [COUNT_MODEL, FALLBACK_MODEL], "ensemble")
    return forecast, isolated, models


def find_omitted_zeros(counts: Panel) -> dict[str, np.ndarray]:
    """Return a note and its mask: integer counts that fall to 1 but never 0, with several gaps."""
    gap_counts = (counts.observed[:, 1:] & ~counts.observed[:, :-1]).sum(axis=1)
    is_integer = (np.nan_to_num(counts.values) % 1 == 0).all(axis=1)
    is_suspect = is_integer & (np.fmin.reduce(counts.values, axis=1) == 1) & (gap_counts > 1)
    return {OMITTED_ZEROS_NOTE: is_suspect}


def make_positive(history: Panel) -> tuple[Panel, Callable[[Forecast], Forecast]]:
    """Return a non-negative `history`, and the inverse transform for its forecast.

    A series that stays below 0 is negated. One that changes sign has no natural floor, so it is
    shifted up until its growth in logs is close to linear.
    """
    low, high = (f.reduce(history.values, axis=1, keepdims=True) for f in (np.fmin, np.fmax))
    sign = np.where((low < 0) & (high <= 0), -1.0, 1.0)
    shift = np.where((low < 0) & (high > 0), SHIFT_RANGES * (high - low), 0)

    def invert_transform(forecast: Forecast) -> Forecast:
        pairs = zip(forecast.quantiles, forecast.quantiles[::-1], strict=True)
        return Forecast(*(np.where(sign > 0, same - shift, -mirrored) for same, mirrored in pairs))

    return replace(history, values=sign * history.values + shift), invert_transform


def _find_unreported_years(counts: np.ndarray) -> np.ndarray:
    """Return a mask of the leading zeros of each series that then starts too abruptly for chance.

    Growth from 0 is unbounded, so such a series is forecast from its positive values alone.
    """
    is_leading = (counts > 0).cumsum(axis=1) == 0
    later = np.where(is_leading, np.nan, counts)
    is_estimate = (np.nan_to_num(counts) % 1 > 0).any(axis=1) & (np.isfinite(later).sum(axis=1) > 1)
    is_estimate &= ~poisson.is_noisy(later)
    minima = np.fmin.reduce(later, axis=1)
    return is_leading & ((minima >= poisson.MAX_SMALL_COUNT) | is_estimate & (minima > 0))[:, None]
