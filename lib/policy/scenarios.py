"""Forecasts under scenarios, and the burden that each averts compared with the reference."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from ...configs.scenarios import REFERENCE, Scenario, ScenariosInput, load_scenarios
from ...configs.study import Settings
from ..api import project_request
from ..data.implied_population import POPULATION
from ..data.units import is_count
from ..forecasting.request import ForecastOptions, ForecastRequest
from ..models.forecast import QUANTILES, Forecast
from ..projection.draws import DRAW_COUNT
from ..projection.intervals import compute_quantiles
from ..projection.result import Projection
from ..runtime.progress import track_progress
from .scenario_paths import ScenarioPath, get_reference_medians, has_crude_rates, validate_scenario

SCENARIO_CAVEAT = (
    "A scenario is an assumption about future rates, and no estimate of a policy's effect."
)
CRUDE_RATE_NOTE = (
    "Where an all-age figure is no sum of age groups and has no age-standardized rate, the "
    "scenarios act on it directly, and so also replace the effect of ageing. Download every "
    "five-year age group, or the standardized rate, to keep that effect."
)


def project_scenarios(
    table: pd.DataFrame,
    scenarios: ScenariosInput,
    *,
    settings: Settings | None = None,
    **options: Unpack[ForecastOptions],
) -> pd.DataFrame:
    """Forecast a table under the reference and each scenario. Totals hold in each.

    Args:
        table: The result of `read`, or any data frame with the columns `year` and `value`.
        scenarios: A YAML file, or the same as a dictionary. Each name maps to `start_year` and one
            of: `annual_change`; `change_percent`, `baseline_year` and `target_year`; `percentile`.
        options: `to`, `horizon`, `interval_type`, `where`, `add`, `until`, `exclude_years` and
            `population`, as in `forecast`.

    Returns:
        The rows of `forecast` for each `scenario`, the first being "reference". Counts also have
        `averted`, the reference minus the scenario, and its sum over the years so far,
        `cumulative_averted`, each with 95% bounds (`_lower`, `_upper`) from paired draws.
    """
    definitions = load_scenarios(scenarios)
    request = ForecastRequest.from_table(table, **options)
    validate_scenarios(definitions, request)
    projection = project_request(request, settings).emit_warnings()
    result = build_scenario_table(projection, definitions)
    for note in result.attrs["scenario_notes"]:
        warnings.warn(note, stacklevel=2)
    return result


def validate_scenarios(scenarios: Mapping[str, Scenario], request: ForecastRequest) -> None:
    for name, scenario in scenarios.items():
        validate_scenario(name, scenario, request)


def build_scenario_table(projection: Projection, scenarios: Mapping[str, Scenario]) -> pd.DataFrame:
    """Return the table of `project_scenarios`. `attrs["scenario_notes"]` has its own warnings."""
    selected = projection.request.selected_indices
    paths = [ScenarioPath.from_scenario(*item, projection) for item in scenarios.items()]
    keys = projection.history.take(selected).keys
    has_averted = np.array(
        [is_count(key.measure, key.metric) and key.measure != POPULATION for key in keys]
    )
    bounds = _sample_averted_bounds(projection, paths, selected[has_averted])
    reference = projection.trend[selected]

    def build_averted_columns(trend: Forecast, path_bounds: np.ndarray) -> dict[str, np.ndarray]:
        annual = np.where(has_averted[:, None], reference.median - trend.median, np.nan)
        medians = {"averted": annual, "cumulative_averted": annual.cumsum(axis=1)}
        columns: dict[str, np.ndarray] = {}
        for (name, median), (lower, upper) in zip(medians.items(), path_bounds, strict=True):
            columns |= {
                name: median,
                f"{name}_lower": median.copy(),
                f"{name}_upper": median.copy(),
            }
            columns[f"{name}_lower"][has_averted] = np.minimum(lower, median[has_averted])
            columns[f"{name}_upper"][has_averted] = np.maximum(upper, median[has_averted])
        return columns

    # The scenarios share the reference's text columns, which take the most memory.
    reference_table = projection.build_table(selected)
    columns_by_name = {REFERENCE: build_averted_columns(reference, np.zeros((2, 2)))}
    for name, path, path_bounds in zip(scenarios, paths, bounds, strict=True):
        trend, revised_until = _compute_trend_quantiles(projection, path)
        columns_by_name[name] = projection.compute_value_columns(selected, trend, revised_until)
        columns_by_name[name] |= build_averted_columns(trend, path_bounds)
    parts = [
        reference_table.assign(
            scenario=name,
            **{column: values.ravel() for column, values in columns_by_name.pop(name).items()},
        )
        for name in list(columns_by_name)
    ]
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "scenario", table.pop("scenario"))

    notes = [note for path in paths for note in path.notes]
    notes += [CRUDE_RATE_NOTE] * has_crude_rates(projection)
    attrs = projection.attach_metadata(table).attrs
    attrs |= {
        "scenario_notes": notes,
        "notes": attrs["notes"] + notes,
        "assumptions": [*attrs["assumptions"], SCENARIO_CAVEAT],
    }
    return table


def _compute_trend_quantiles(
    projection: Projection, path: ScenarioPath
) -> tuple[Forecast, np.ndarray]:
    """Return the quantiles [selected series, lead], and the year until which the trend is revised.

    The change after the start year is given, so later years keep that year's relative uncertainty.
    """
    selected, structure = projection.request.selected_indices, projection.structure
    reference, years = projection.trend[selected], projection.years
    median = structure.to_series(structure.aggregate_medians(path.median[:, 1:]))[selected]
    is_changed = np.logical_or.accumulate(median != reference.median, axis=1)
    start = reference[:, [max(path.start_lead - 1, 0)]]
    scale = abs(median) * path.start_weight[1:] * (path.start_lead > 0)
    start_size = np.where(start.median == 0, np.inf, abs(start.median))
    quantiles = [
        np.where(is_changed, median + scale * ((at_start - start.median) / start_size), quantile)
        for quantile, at_start in zip(reference.quantiles, start.quantiles, strict=True)
    ]
    trend = Forecast(*np.minimum(quantiles, np.maximum(projection.ceilings[selected], median)))
    start_year = projection.history.last_year + path.start_lead
    return trend, np.where(is_changed, start_year, years)


def _sample_averted_bounds(
    projection: Projection, paths: Sequence[ScenarioPath], indices: np.ndarray
) -> np.ndarray:
    """Return [scenario, (annual, cumulative), (lower, upper), count at `indices`, lead].

    Each draw of the reference is paired with the scenario that starts from that same draw.
    """
    bounds = np.zeros((len(paths), 2, 2, len(indices), len(projection.years)))
    if not len(indices):
        return bounds
    structure = projection.structure
    rows = np.searchsorted(structure.additive_indices, structure.burdens.burden_indices[indices])
    summing_matrix = structure.hierarchy.summing_matrix[rows].astype(np.float32)
    exposure = structure.burdens.future_exposure[projection.bottom_level.row_indices]
    sampler, medians = projection.create_sampler(DRAW_COUNT), get_reference_medians(projection)
    level, is_noisy = sampler.level_factors, sampler.errors.noise_offsets >= 0
    start_rates = {0: (medians[:, :1] * level).astype(np.float32)}
    cumulative = np.zeros((len(paths), len(indices), DRAW_COUNT), np.float32)

    first_lead = max(min(path.start_lead for path in paths), 1)
    for lead in track_progress("Drawing the scenarios' years", range(first_lead, medians.shape[1])):
        rates = sampler.sample_rates(lead).astype(np.float32)
        for path, path_bounds, total in zip(paths, bounds, cumulative, strict=True):
            if lead == path.start_lead:
                start_rates[lead] = rates
            if lead <= path.start_lead:
                continue
            scale = path.is_affected * exposure[:, lead - 1]
            weights = scale * [np.ones_like(scale), path.growth[:, lead], path.offset[:, lead]]
            count_scale, growth, offset = weights.astype(np.float32)[..., None]
            averted = count_scale * rates
            averted -= growth * start_rates[path.start_lead]
            if offset.any():
                averted -= offset * level
            # A year's Poisson noise is neither averted nor carried into later years.
            expected = scale * (medians[:, lead] - path.median[:, lead])
            averted[is_noisy] = expected[is_noisy, None] * level[is_noisy]
            annual = summing_matrix @ averted
            total += annual
            for quantity_bounds, draws in zip(path_bounds, (annual, total), strict=True):
                quantity_bounds[..., lead - 1] = compute_quantiles(draws, QUANTILES[[0, -1]])
    return bounds
