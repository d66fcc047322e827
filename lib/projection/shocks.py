"""Take shocks out of the history before the base forecast, and put their remainder back last.

A shock is a sharp deviation in a window: the COVID years together, or one of the last few years.
The window then does not set the trend, and the years after it show whether the change lasts.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...configs.projection import ProjectionSettings
from ..data.panel import Panel
from ..data.table import COVID_YEARS
from ..data.transforms import align_ends, compute_row_mean, compute_row_median
from ..models.forecast import Forecast
from .context import Shocks, StepContext, compute_group_means, replace_values, winsorize

TREATMENT = "That sets no trend, and is taken as transient unless a later year shows that it lasts."
PANDEMIC_NOTE = f"or related ones deviated sharply from their trend in 2020-2022. {TREATMENT}"
JUMP_NOTE = f"or related ones jumped in their last years. {TREATMENT}"
OUTLIER_NOTE = "end in a suspect value, far from all before it. It was left out: check the input."


class Deviations(NamedTuple):
    """In logs, [series, year] from a window's first year. NaN where there is no value."""

    from_trend: np.ndarray
    unexplained: np.ndarray  # the magnitude that neither extrapolation explains
    noise: np.ndarray  # the typical change in growth, times the years since the last value


def remove_shocks(history: Panel, resolution: np.ndarray, settings: ProjectionSettings) -> Shocks:
    """Find the shocks of each cause and location, once for all its ages, sexes and measures.

    Args:
        history: Non-negative rates.
        resolution: [series], the rate of a single case, or 0 if that is not known.
    """
    values, adjusted = history.values.copy(), history.values.copy()
    last_indices = history.last_value_indices
    group_ids = history.get_group_ids("measure", "metric", "sex", "age")
    masks: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(history), bool))
    for start, year in list(enumerate(history.years))[settings.recent_years :]:
        is_pandemic = year == COVID_YEARS.start
        is_recent = (start > last_indices - settings.recent_years) & (year not in COVID_YEARS)
        rows = np.flatnonzero((is_pandemic | is_recent) & (start <= last_indices))
        if not len(rows):
            continue
        deviations = _measure_deviations(adjusted[rows], start, resolution[rows], settings)
        if is_pandemic:
            min_size, min_score = settings.pandemic_min_size, settings.pandemic_min_score
            width, outlier_factor = len(COVID_YEARS), settings.pandemic_outlier_factor
        else:
            min_size, min_score = settings.jump_min_size, settings.jump_min_score
            width, outlier_factor = 1, settings.max_factor
        ratios = deviations.unexplained / np.maximum(min_size, min_score * deviations.noise)
        offsets = np.arange(ratios.shape[1])
        in_window = offsets < width
        is_large = (ratios > 1) & (deviations.unexplained > settings.jump_min_size)
        is_last = start + offsets == last_indices[rows, None]
        is_large_at_end = is_large & is_last

        # A last value that is off by orders of magnitude is more likely wrong than real.
        is_outlier = is_large_at_end & in_window & (deviations.unexplained > np.log(outlier_factor))
        is_outlier &= compute_row_median(adjusted[rows, :start])[:, None] > 0
        values[rows, start:] = np.where(is_outlier, np.nan, values[rows, start:])
        ratios[is_outlier] = np.nan

        # The root mean square over related series decides: in the window, and at the next value.
        is_later = np.isfinite(ratios) & ~in_window
        is_next = is_later & (is_later.cumsum(axis=1) == 1)
        is_shocked, is_lasting = (
            compute_group_means(ratios.max(axis=1, where=mask, initial=0) ** 2, group_ids[rows]) > 1
            for mask in (np.isfinite(ratios) & in_window, is_next)
        )
        is_shocked |= is_pandemic & is_lasting

        # A deviation that is still large soon after the window, but has decayed, is not over yet.
        peak = np.fmax.reduce(deviations.unexplained[:, :width], axis=1, keepdims=True)
        has_decayed = deviations.unexplained - peak < np.log(settings.shock_decay)
        is_receding = (is_large_at_end & has_decayed)[:, : 2 * width].any(axis=1)
        # The history moves to the level of the next value, unless the last one has left it again.
        shift, last = (deviations.from_trend.sum(axis=1, where=at) for at in (is_next, is_last))
        shift *= last * np.sign(shift) > settings.shock_decay * abs(shift)
        # A large shift must be the series' own, and no factor leads from or to 0.
        shift *= (is_large & is_next).any(axis=1) | (abs(shift) < settings.jump_min_size)
        shift *= ~(adjusted[rows] == 0).any(axis=1)
        adjusted[rows, :start] *= np.exp(shift * (is_shocked & is_lasting & ~is_receding))[:, None]
        is_hidden = is_outlier | is_shocked[:, None] & (in_window | is_receding[:, None])
        # A series too short to be tested keeps its values.
        is_hidden &= np.isfinite(deviations.from_trend)
        adjusted[rows, start:] = np.where(is_hidden, np.nan, adjusted[rows, start:])
        masks[OUTLIER_NOTE][rows] |= is_outlier.any(axis=1)
        masks[PANDEMIC_NOTE if is_pandemic else JUMP_NOTE][rows] |= is_shocked
    return Shocks(replace_values(history, values), replace_values(history, adjusted), masks)


def restore_shocks(forecast: Forecast, context: StepContext) -> Forecast:
    """Add the decaying remainder of a shock in which the history ends.

    The 95% interval allows that the whole deviation lasts, or that it ends at once. An ongoing
    shock may also grow or spread, so intervals widen with the fraction of peers that end in one.
    """
    settings, histories = context.settings, (context.shocks.history, context.history)
    is_ongoing = histories[1].lags > histories[0].lags
    fraction = compute_group_means(1.0 * is_ongoing, context.history.get_group_ids("location"))
    logs = align_ends(context.log_history, context.history.lags)[:, -settings.trend_years :]
    spread = settings.shock_spread_score * np.nan_to_num(_compute_volatility(logs, settings))
    spread = spread.clip(max=settings.shock_max_spread) * np.sqrt(fraction * context.is_smooth)
    forecast = forecast.add_normal_error(spread[:, None], spread[:, None]).map(np.copy)

    rows = np.flatnonzero(is_ongoing)
    lags, adjusted_lags = (history.lags[rows, None] for history in histories)
    actual, before = (h.values[rows, h.last_value_indices[rows], None] for h in histories)
    base = forecast[rows]
    expected = before + (base.median[:, :1] - before) * (adjusted_lags - lags) / (adjusted_lags + 1)
    decay = settings.shock_decay ** (lags + np.arange(1, context.horizon + 1))
    # An excess decays in logs, and so faster at first than a deficit, which decays linearly.
    is_excess = context.is_smooth[rows, None] & (actual > expected)
    in_logs = actual**decay * expected ** (1 - decay) - expected
    added = np.where(is_excess, in_logs, (actual - expected) * decay)
    restored = base.map(lambda quantile: np.maximum(quantile + added, 0))

    with np.errstate(divide="ignore", invalid="ignore"):
        remainder = abs(np.log(restored.median / base.median))
        down = np.where(actual < expected, np.log(expected / actual), remainder)
        up = np.where(actual > expected, np.log1p((actual - expected) / restored.median), remainder)
    forecast[rows] = restored.add_normal_error(np.nan_to_num(down), np.nan_to_num(up, posinf=0))
    return forecast


def _compute_volatility(logs: np.ndarray, settings: ProjectionSettings) -> np.ndarray:
    """Return each series' winsorized mean absolute change in growth."""
    return compute_row_mean(abs(winsorize(np.diff(logs, 2), settings)))


def _measure_deviations(
    values: np.ndarray, start: int, resolution: np.ndarray, settings: ProjectionSettings
) -> Deviations:
    """Compare the columns of `values` from `start` with two extrapolations of those before it.

    One is a robust line in logs, which a spike does not move. The other repeats the last change,
    and so follows a curve or a decline to 0. A value between the two is explained.
    """
    before = values[:, max(start - settings.trend_years, 0) : start]
    # The offset keeps the logarithm of 0 finite.
    offset = np.spacing(np.nan_to_num(compute_row_mean(before), nan=1).astype(np.float32))
    offset = (offset + resolution * (before == 0).any(axis=1))[:, None]
    lags = np.isfinite(before)[:, ::-1].argmax(axis=1)
    before = align_ends(before, lags) + offset
    logs, leads = np.log(before), lags[:, None] + np.arange(1, values.shape[1] - start + 1)

    recent = logs[:, -settings.recent_years :]
    slope = compute_row_median(np.diff(logs)[:, -settings.recent_years :])[:, None]
    level = compute_row_median(recent + slope * np.arange(recent.shape[1])[::-1])[:, None]
    trend = level + slope * leads
    last_change = np.nan_to_num(before[:, -1:] - before[:, -2:-1])
    tangent = np.log(np.maximum(before[:, -1:] + last_change * leads, offset))
    actual = np.log(values[:, start:] + offset)
    actual[np.isfinite(before).sum(axis=1) < settings.recent_years] = np.nan
    nearest = np.clip(actual, np.minimum(trend, tangent), np.maximum(trend, tangent))
    volatility = _compute_volatility(logs, settings)[:, None]
    noise = np.maximum(volatility * leads, np.log1p(offset / before[:, -1:]))
    return Deviations(actual - trend, abs(actual - nearest), noise)
