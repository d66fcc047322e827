"""Named input features of the networks on growth.

The names are stored with the weights, and loading fails if they differ from those built here. A
feature whose definition changes therefore needs a new name.
"""

import numpy as np

from ...data.transforms import compute_row_mean, compute_row_median
from .cross_series_features import PeerFeatures
from .windows import MAX_LEAD, WINDOW_YEARS, ScaledSeries, Windows, slice_windows

EPSILON = 1e-6
REFERENCE_GROWTH = 0.02  # log growth per year: the unit of the absolute growth features
Columns = dict[str, np.ndarray]  # each [window, 1]


def build_growth_windows(
    series: ScaledSeries, row_indices: np.ndarray, end_indices: np.ndarray
) -> Windows:
    """Build one window per (row, end) pair of `series`, whose values are logarithms.

    Features use only the years up to the end. The target is the cumulative growth after it.
    """
    logs = slice_windows(series.values, row_indices, end_indices, -WINDOW_YEARS, MAX_LEAD + 1)
    observed = (
        slice_windows(series.observed, row_indices, end_indices, -WINDOW_YEARS, MAX_LEAD + 1) == 1
    )
    target = np.where(observed, logs - logs[:, [WINDOW_YEARS]], np.nan)[:, WINDOW_YEARS + 1 :]
    observed_mask = observed[:, :WINDOW_YEARS] & observed[:, 1 : WINDOW_YEARS + 1]
    peers = PeerFeatures.from_log_values(
        np.where(series.observed, series.values, np.nan), series.groups
    )
    statistics = _GrowthStatistics(
        _round_to_float32(np.diff(logs[:, : WINDOW_YEARS + 1])),
        observed_mask,
        PeerFeatures(
            *(
                _round_to_float32(
                    slice_windows(field, row_indices, end_indices, 1 - WINDOW_YEARS, 1)
                )
                for field in peers
            )
        ),
    )
    unit = statistics.unit
    return Windows.from_arrays(
        history=np.nan_to_num(np.arcsinh(2 * statistics.growth / unit)),
        observed_mask=observed_mask,
        target=np.clip(target / unit, -300, 300),
        weight=unit / (_compute_mean(abs(statistics.growth)) + statistics.roughness / 4),
        summary=np.clip(np.nan_to_num(np.hstack(list(statistics.build_summary().values()))), -5, 5),
        slopes=np.clip(np.nan_to_num(np.hstack(list(statistics.slopes.values())) / unit), -8, 8),
        spread=statistics.spread / unit,
        unit=unit - EPSILON,
    )


class _GrowthStatistics:
    """Yearly log growth [window, year], and the statistics that the features are built from."""

    def __init__(self, growth: np.ndarray, observed_mask: np.ndarray, peers: PeerFeatures) -> None:
        self.growth, self.observed_mask, self.peers = growth, observed_mask, peers
        self.second_difference = np.diff(growth)
        self.slopes: Columns = {
            "last growth": growth[:, -1:],
            "last turn": self.second_difference[:, -1:],
            "turn before last": self.second_difference[:, -2:-1],
            "mean growth of 4 years": _compute_mean(growth[:, -4:]),
            "mean growth of 10 years": _compute_mean(growth[:, -10:]),
            "mean growth": _compute_mean(growth),
            "median growth": _compute_median(growth),
            "peers' last growth": peers.growth[:, -1:],
            "peers' mean growth of 4 years": _compute_mean(peers.growth[:, -4:]),
            "peers' mean growth": _compute_mean(peers.growth),
        }
        self.roughness = _compute_decayed_mean(abs(self.second_difference)) + EPSILON
        self.spread = _compute_decayed_mean(abs(growth - self.slopes["mean growth"])) + EPSILON
        self.unit = _compute_decayed_mean(abs(growth)) + self.roughness

    def build_summary(self) -> Columns:
        signed = {
            name: np.arcsinh(column) for name, column in self._build_signed_features().items()
        }
        log_scales = {
            name: np.log(column + 0.002) for name, column in self._build_scale_features().items()
        }
        return signed | log_scales | self._build_correlation_features()

    def _build_signed_features(self) -> Columns:
        slopes, peers = self.slopes, self.peers
        relative = [name for name in slopes if "growth" in name and name != "last growth"]
        absolute = ["last growth", "mean growth", "median growth", "peers' mean growth"]
        excess_growth = slopes["mean growth"] - slopes["peers' mean growth"]
        return {
            **_build_lag_features(
                "growth above median", (self.growth - slopes["median growth"]) / self.spread, 12
            ),
            **_build_lag_features("turn", self.second_difference / self.roughness, 10),
            **_build_lag_features("peers' growth", 2 * peers.growth / self.unit, 8),
            **{f"relative {name}": 2 * slopes[name] / self.unit for name in relative},
            **{f"absolute {name}": slopes[name] / REFERENCE_GROWTH for name in absolute},
            "growth above peers'": excess_growth / (peers.long_dispersion[:, -1:] + EPSILON),
        }

    def _build_scale_features(self) -> Columns:
        second_difference, peers, unit, roughness = (
            self.second_difference,
            self.peers,
            self.unit,
            self.roughness,
        )
        return {
            "typical growth": unit / REFERENCE_GROWTH,
            "roughness": 3 * roughness / unit,
            "spread": 3 * self.spread / unit,
            "roughness of turns": _compute_decayed_mean(abs(np.diff(second_difference)))
            / roughness,
            "median roughness": _compute_median(abs(second_difference)) / roughness,
            "roughness of 4 years": _compute_decayed_mean(abs(second_difference[:, -4:]))
            / roughness,
            "years known": np.isfinite(self.growth).sum(axis=1, keepdims=True) / 12,
            "number of peers": np.cbrt(1 + np.minimum(peers.peer_count[:, -1:], 60)),
            "peers' roughness": _compute_decayed_mean(peers.roughness) / roughness,
            "peers' recent variety": 3 * _compute_decayed_mean(peers.recent_dispersion) / unit,
            "peers' long variety": 3 * peers.long_dispersion[:, -1:] / unit,
        }

    def _build_correlation_features(self) -> Columns:
        growth, second_difference, peers = self.growth, self.second_difference, self.peers
        centered_growth = growth - self.slopes["mean growth"]
        centered_peer_growth = peers.growth - self.slopes["peers' mean growth"]
        return {
            "peers' persistence": _compute_decayed_mean(peers.persistence),
            "turns like the one before": _compute_correlation(
                second_difference[:, 1:], second_difference[:, :-1]
            ),
            "turns like peers'": _compute_correlation(second_difference, np.diff(peers.growth)),
            "growth like peers'": _compute_correlation(centered_growth, centered_peer_growth),
            "share imputed": _compute_decayed_mean(
                np.where(np.isfinite(growth), ~self.observed_mask, np.nan)
            ),
        }


def _build_lag_features(name: str, values: np.ndarray, count: int) -> Columns:
    """Return the last `count` columns of `values` [window, year] as features, oldest first."""
    return {f"{name}, year -{lag}": values[:, [-1 - lag]] for lag in reversed(range(count))}


def _round_to_float32(values: np.ndarray) -> np.ndarray:
    """Round to 9 decimals, so that features do not depend on the data's units."""
    return values.round(9).astype(np.float32)


def _compute_median(values: np.ndarray) -> np.ndarray:
    return compute_row_median(values)[:, None]


def _compute_mean(values: np.ndarray) -> np.ndarray:
    return compute_row_mean(values, np.ones(1, np.float32))[:, None]


def _compute_decayed_mean(values: np.ndarray) -> np.ndarray:
    """Return row means [window, 1] with weights that decay by a factor of 0.9 per year of age."""
    return compute_row_mean(values, 0.9 ** np.arange(values.shape[1], dtype=np.float32)[::-1])[
        :, None
    ]


def _compute_correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _compute_decayed_mean(a * b) / np.sqrt(
        _compute_decayed_mean(a * a) * _compute_decayed_mean(b * b) + EPSILON**4
    )


def _list_feature_names() -> tuple[tuple[str, ...], tuple[str, ...]]:
    empty = np.empty((0, WINDOW_YEARS))
    statistics = _GrowthStatistics(
        empty, empty.astype(bool), PeerFeatures(*[empty] * len(PeerFeatures._fields))
    )
    return tuple(statistics.build_summary()), tuple(statistics.slopes)


SUMMARY_FEATURES, SLOPE_FEATURES = _list_feature_names()
