"""The steps that set a series' long-run trend: pooling locations, damping and saturation."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..data.ages import ALL_AGES, LIFETIME
from ..data.cohorts import extrapolate_population
from ..data.locations import resolve_locations
from ..data.panel import Panel
from ..data.transforms import saturate_values
from ..models.forecast import QUANTILES, Forecast
from .context import StepContext, compute_group_means, replace_values, scale_forecast


def pool_regions(forecast: Forecast, context: StepContext) -> Forecast:
    """Move growth towards the mean of the same series in the GBD region's countries.

    The weight is empirical Bayes: high if the base forecast is uncertain and the region agrees.
    """
    labels, label_indices = np.unique(context.history.get_labels("location"), return_inverse=True)
    locations = resolve_locations(labels.tolist())
    regions = np.array([locations[label].region for label in labels])[label_indices]
    rows = np.flatnonzero(context.is_smooth & (regions != "") & (forecast.lower_80 > 0).all(axis=1))
    if not len(rows):
        return forecast
    keys = pd.DataFrame({"peers": context.history.get_group_ids("location"), "region": regions})
    group_ids = keys.iloc[rows].groupby(["peers", "region"]).ngroup().to_numpy()
    sizes = np.bincount(group_ids)[group_ids, None]

    growth = context.compute_growth(forecast)
    difference = compute_group_means(growth[rows], group_ids) - growth[rows]
    region_variance = compute_group_means(difference**2, group_ids) * sizes / (sizes - 1).clip(1)
    width = np.log(forecast.upper_80[rows, 1:] / forecast.lower_80[rows, 1:])
    variance = (width / (2 * ndtri(QUANTILES[-2])) / context.leads[rows]) ** 2
    total = variance + context.settings.region_prior_scale * region_variance
    growth[rows] += difference * np.divide(variance, total, out=0 * total, where=total > 0)
    return context.replace_growth(forecast, growth)


def damp_growth(forecast: Forecast, context: StepContext) -> Forecast:
    """Blend the base forecast's growth into the damped trend of the series' whole history.

    That trend is no faster than the recent or the medium-term growth, and later growth never
    opposes the first years', since no data says when a series would gather speed or turn.
    """
    settings, growth = context.settings, context.compute_growth(forecast)
    # Past the medium term the base model has a damping of its own, which this one replaces.
    last_indices = (settings.trend_years - context.leads[:, :1]).clip(0)
    growth = np.take_along_axis(growth, np.minimum(np.arange(growth.shape[1]), last_indices), 1)
    medium_term = growth[:, settings.recent_years : settings.trend_years - 1].mean(axis=1)
    limits = np.stack([medium_term, context.compute_past_growth(settings.recent_years)])[..., None]
    trend = context.compute_past_growth(len(context.history.years))[:, None]
    long_run = trend.clip(max=settings.max_lasting_growth) * settings.trend_damping**context.leads
    long_run = long_run.clip(limits.min(axis=0, initial=0), limits.max(axis=0, initial=0))
    weights = context.compute_short_run_weights(settings.transition_years)
    growth = weights * growth + (1 - weights) * long_run
    early, later = np.hsplit(growth, [settings.recent_years])  # views
    later[later * early.sum(axis=1, keepdims=True) < 0] = 0
    return context.replace_growth(forecast, growth)


def fade_peers(forecast: Forecast, context: StepContext) -> Forecast:
    """Blend growth into that of each series forecast alone, so that peers set no long-run trend."""
    is_damped = "damp_growth" not in context.settings.disabled_steps
    isolated = damp_growth(context.isolated, context) if is_damped else context.isolated
    growth, isolated_growth = context.compute_growth(forecast), context.compute_growth(isolated)
    weights = context.compute_short_run_weights(context.settings.peer_years)
    return context.replace_growth(forecast, weights * growth + (1 - weights) * isolated_growth)


def follow_count_trend(forecast: Forecast, context: StepContext) -> Forecast:
    """Give an all-age count its own trend in the first years.

    The table's own population is extrapolated too, so the future population moves no rate.
    The UN's is not: its yearly changes are noise in the derived rate, and so cancel in the count.
    """
    burdens, history = context.burdens, context.history
    is_implied = burdens.get_population_field("is_implied")
    is_selected = context.is_smooth & burdens.has_number & burdens.get_population_field("is_known")
    is_selected &= is_implied | ~burdens.get_population_field("is_overridden")
    rows = np.flatnonzero(is_selected & (history.get_labels("age") == ALL_AGES))
    if not len(rows):
        return forecast
    past_exposure, exposure = np.hsplit(burdens.exposure[rows], [len(history.years)])
    counts = replace_values(history.take(rows), history.values[rows] * past_exposure)
    years = np.s_[: exposure.shape[1]]  # without the padding of a short horizon
    extrapolated = extrapolate_population(past_exposure, exposure.shape[1])
    exposure = np.where(is_implied[rows, None], extrapolated, exposure)
    rates = context.predict_trend(counts, context).median[:, years] / exposure
    gap = np.log(np.where(rates > 0, rates / forecast.median[rows, years], 1))
    weights = context.compute_short_run_weights(context.settings.recent_years)[rows]
    change = np.zeros_like(forecast.median)
    change[rows, years] = np.diff(gap, prepend=0) * np.insert(weights, 0, 1, axis=1)[:, years]
    return scale_forecast(forecast, np.exp(change.cumsum(axis=1)))


def saturate_growth(forecast: Forecast, context: StepContext) -> Forecast:
    """Put each rising median on a generalized logistic (Richards) curve with its initial growth.

    The other measures of a cause slow down at least as much as its prevalence does.
    """
    settings, history, median = context.settings, context.history, forecast.median
    maxima = np.fmax.reduce(history.values, axis=1)
    is_prevalence = find_prevalence_rates(history)
    is_all_ages = [group.interval == LIFETIME for group in context.age_groups]
    fraction = np.where(
        is_all_ages, settings.prevalence_ceiling, settings.age_group_prevalence_ceiling
    )
    assumed = np.where(is_prevalence, fraction * history.ceilings, np.inf)
    lowest = settings.ceiling_headroom * maxima
    ceilings = np.maximum(np.minimum(assumed, settings.max_factor * maxima), lowest)

    rows, power = np.flatnonzero((median > 0).all(axis=1) & (maxima > 0)), settings.saturation_power
    first = np.minimum(median[rows, :1], maxima[rows, None])
    start = (first / ceilings[rows, None]) ** power
    rise = np.log(median[rows] / first).clip(0)
    log_factors = np.zeros_like(median)
    log_factors[rows] = (
        -np.log(start + (1 - start) * np.exp(-power * rise / (1 - start))) / power - rise
    )
    group_ids, shared = history.get_group_ids("measure"), np.zeros_like(median)
    shared[group_ids[is_prevalence]] = log_factors[is_prevalence]
    return scale_forecast(forecast, np.exp(np.minimum(log_factors, shared[group_ids])))


def adjust_bounds(forecast: Forecast, context: StepContext) -> Forecast:
    """Widen long-run intervals in proportion to the projected change, and saturate upper bounds.

    The base model's spread follows a history's roughness, but a smooth trend can end too.
    """
    settings, change = context.settings, context.compute_growth(forecast).cumsum(axis=1)
    weights = 1 - context.compute_short_run_weights(settings.transition_years)
    width = np.pad(settings.long_run_error * weights * abs(change), ((0, 0), (1, 0)))
    forecast = forecast.add_normal_error(width, width)
    scale = np.maximum(np.fmax.reduce(context.history.values, axis=1)[:, None], forecast.median)
    knee, limit = settings.max_factor**0.5 * scale, settings.max_factor * scale
    return forecast.map(lambda quantile: saturate_values(quantile, knee, limit))


def find_prevalence_rates(history: Panel) -> np.ndarray:
    """Return a mask of the series that are a fraction of the population with a disease."""
    is_total = history.get_labels("risk") == "Total"
    is_prevalence = history.get_labels("measure") == "Prevalence"
    return is_total & is_prevalence & np.isfinite(history.ceilings)
