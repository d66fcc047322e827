"""The input of the projection's steps, and the arithmetic on growth that they share.

Growth is the yearly difference of natural logs. A forecast's growth has the shape
[series, horizon - 1]: it starts from the first forecast year, because the change into that year
also removes the noise of the last observation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ...configs.projection import ProjectionSettings
from ..data.ages import AgeGroup, parse_age_group
from ..data.panel import Panel
from ..data.transforms import align_ends, compute_row_mean, compute_row_median, interpolate_rows
from ..models.forecast import Forecast
from .rates_and_counts import Burdens

type Predict = Callable[[Panel, int], Forecast]  # from a history with gaps, and a horizon


@dataclass(frozen=True, eq=False)
class Shocks:
    history: Panel  # non-negative rates, with a gap at each outlier
    adjusted_history: Panel  # with a gap at each shock too, and rescaled before a lasting change
    masks_by_note: dict[str, np.ndarray]  # [series] each


@dataclass(frozen=True, eq=False)
class StepContext:
    shocks: Shocks
    is_smooth: np.ndarray  # [series]: its growth in logs is meaningful, so the steps adjust it
    isolated: Forecast  # the base forecast of each series without its peers
    horizon: int
    settings: ProjectionSettings
    burdens: Burdens  # the bottom-level series, for their populations
    predict_trend: Callable[[Panel, StepContext], Forecast]  # of other series, such as totals

    @property
    def history(self) -> Panel:
        return self.shocks.adjusted_history

    @cached_property
    def leads(self) -> np.ndarray:
        """[series, horizon - 1]: the years from each series' last value to each growth's year."""
        return self.history.lags[:, None] + np.arange(2, self.horizon + 1)

    @cached_property
    def log_history(self) -> np.ndarray:
        """[series, year], interpolated across gaps and zeros."""
        values = self.history.values
        return interpolate_rows(np.log(np.where(values > 0, values, np.nan)))

    @cached_property
    def age_groups(self) -> list[AgeGroup]:
        return [parse_age_group(key.age) for key in self.history.keys]

    @cached_property
    def age_curve_ids(self) -> np.ndarray:
        """[series]: shared by the series that differ only in age."""
        return self.history.get_group_ids("age")

    @property
    def pooling_strength(self) -> np.ndarray:
        """[horizon - 1]: the factor on the penalties between related series."""
        leads = np.arange(2, self.horizon + 1)
        return (leads / self.settings.transition_years) ** self.settings.pooling_power

    def compute_short_run_weights(self, transition_years: float) -> np.ndarray:
        """Return weights like `leads` that fall from 1 to 0, and are 0.5 at `transition_years`."""
        return 1 / (1 + (self.leads / transition_years) ** self.settings.transition_power)

    def compute_past_growth(self, year_count: int) -> np.ndarray:
        """Return each series' winsorized mean growth in its last `year_count` years, or 0."""
        growth = np.diff(align_ends(self.log_history, self.history.lags))[:, -year_count:]
        median = compute_row_median(growth)[:, None]
        return np.nan_to_num(compute_row_mean(median + winsorize(growth - median, self.settings)))

    def compute_growth(self, forecast: Forecast) -> np.ndarray:
        """Return the median's growth, which is 0 in series that are not smooth."""
        return np.diff(np.log(np.where(self.is_smooth[:, None], forecast.median, 1)))

    def replace_growth(self, forecast: Forecast, growth: np.ndarray) -> Forecast:
        """Rescale every quantile of the smooth series so that their median has this `growth`."""
        change = np.where(self.is_smooth[:, None], growth - self.compute_growth(forecast), 0)
        return scale_forecast(forecast, np.exp(np.pad(change, ((0, 0), (1, 0))).cumsum(axis=1)))


def scale_forecast(forecast: Forecast, factors: np.ndarray) -> Forecast:
    return forecast.map(lambda quantile: quantile * factors)


def replace_values(panel: Panel, values: np.ndarray) -> Panel:
    return replace(panel, values=values, observed=np.isfinite(values))


def winsorize(deviations: np.ndarray, settings: ProjectionSettings) -> np.ndarray:
    """Clip each row of `deviations` at a multiple of its median magnitude."""
    limit = settings.winsorizing_factor * compute_row_median(abs(deviations))[:, None]
    return np.clip(deviations, -limit, limit)


def compute_group_means(values: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """Replace each row of `values` [series, ...] with the mean of its group's rows."""
    members = sparse.csr_array((np.ones(len(group_ids)), (group_ids, np.arange(len(group_ids)))))
    return ((members @ values)[group_ids].T / np.bincount(group_ids)[group_ids]).T


def iter_blocks(group_ids: np.ndarray, row_indices: np.ndarray) -> Iterator[np.ndarray]:
    """Yield `row_indices`, in their order, as an array [group, member] for each size above 1."""
    row_indices = row_indices[np.argsort(group_ids[row_indices], kind="stable")]
    sizes = np.bincount(group_ids[row_indices])[group_ids[row_indices]]
    for size in np.unique(sizes[sizes > 1]):
        yield row_indices[sizes == size].reshape(-1, size)


def solve_penalized(values: np.ndarray, penalty: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Return the x that minimizes |x - values|^2 + strength * x' penalty x, at each lead.

    Args:
        values: [group, member, lead].
        penalty: Symmetric, [member, member] or [group, member, member].
        strength: [lead].
    """
    eigenvalues, vectors = np.linalg.eigh(penalty)
    return vectors @ (vectors.mT @ values / (1 + eigenvalues.clip(0)[..., None] * strength))
