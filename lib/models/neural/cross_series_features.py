"""Features computed from a series' peers: the other series of its group."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

# Yearly log growth beyond this is compressed by arcsinh, to limit the effect of one peer's shock.
GROWTH_SCALE = 0.02


class PeerFeatures(NamedTuple):
    """Statistics of each series' peers. Fields are [series, year], NaN where there is no peer."""

    peer_count: np.ndarray
    growth: np.ndarray  # mean log growth from the previous year
    roughness: np.ndarray  # mean absolute second difference
    recent_dispersion: np.ndarray  # mean absolute deviation of five-year growth
    long_dispersion: np.ndarray  # mean absolute deviation of growth since the first year
    persistence: np.ndarray  # autocorrelation, at a lag of 5 years, of centered five-year growth

    @classmethod
    def from_log_values(cls, logs: np.ndarray, groups: np.ndarray) -> Self:
        """Compute the features from `logs` [series, year] and the group indices `groups` [series].

        `logs` must be NaN where a value was not observed: an interpolated value would leak the next
        observation.
        """
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))

        def sum_peers(values: np.ndarray) -> np.ndarray:
            return (members @ values)[groups] - values

        def average_peers(values: np.ndarray) -> np.ndarray:
            count = sum_peers(np.isfinite(values).astype(float))
            return sum_peers(np.nan_to_num(values)) / np.where(count > 0, count, np.nan)

        def compress_growth(growth: np.ndarray) -> np.ndarray:
            return GROWTH_SCALE * np.arcsinh(growth / GROWTH_SCALE)

        growth = np.diff(logs, prepend=np.nan)
        recent = compress_growth((logs - _shift_years(logs, 5)) / 5)
        recent -= average_peers(recent)
        previous = _shift_years(recent, 5)
        years = np.isfinite(growth).cumsum(axis=1)
        long_run = np.nancumsum(compress_growth(growth), axis=1) / np.where(
            years > 0, years, np.nan
        )
        return cls(
            sum_peers(np.isfinite(growth).astype(float)),
            GROWTH_SCALE * np.sinh(average_peers(compress_growth(growth)) / GROWTH_SCALE),
            average_peers(abs(compress_growth(np.diff(growth, prepend=np.nan)))),
            average_peers(abs(recent)),
            average_peers(abs(long_run - average_peers(long_run))),
            average_peers(recent * previous) / (average_peers(recent**2 + previous**2) / 2 + 1e-12),
        )


def _shift_years(values: np.ndarray, years: int) -> np.ndarray:
    return np.pad(values, ((0, 0), (years, 0)), constant_values=np.nan)[:, : values.shape[1]]
