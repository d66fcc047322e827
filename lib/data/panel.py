"""Series as rows of one array over consecutive years: the input of every model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .table import KEYS
from .units import get_ceiling


class SeriesKey(NamedTuple):
    measure: str
    metric: str
    cause: str
    location: str
    sex: str
    age: str
    risk: str

    def __str__(self) -> str:
        return ", ".join(self if self.risk != "Total" else self[:-1])


@dataclass(frozen=True, eq=False)
class Panel:
    """`values[series, year]` is NaN in gaps; `observed` is False in gaps and where imputed."""

    keys: tuple[SeriesKey, ...]
    first_year: int
    values: np.ndarray
    observed: np.ndarray
    uses_peers: bool = True  # if False, a network forecasts each series without the others

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        series = table.groupby(KEYS, sort=True)
        first_year = int(table["year"].min())
        values = np.full((series.ngroups, int(table["year"].max()) - first_year + 1), np.nan)
        values[series.ngroup(), table["year"] - first_year] = table["value"]
        keys = tuple(SeriesKey(*labels) for labels in series.size().index)
        return cls(keys, first_year, values, np.isfinite(values))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def years(self) -> np.ndarray:
        return self.first_year + np.arange(self.values.shape[1])

    @property
    def last_year(self) -> int:
        return self.first_year + self.values.shape[1] - 1

    @property
    def value_counts(self) -> np.ndarray:
        """[series]: the number of values, including imputed ones."""
        return np.isfinite(self.values).sum(axis=1)

    @property
    def lengths(self) -> np.ndarray:
        """[series]: the number of years from its first value through the panel's last year."""
        return (np.isfinite(self.values).cumsum(axis=1) > 0).sum(axis=1)

    @property
    def lags(self) -> np.ndarray:
        """[series]: the number of years from its last value to the panel's last year."""
        return np.isfinite(self.values)[:, ::-1].argmax(axis=1)

    @property
    def last_value_indices(self) -> np.ndarray:
        """[series]: the column of its last value."""
        return self.values.shape[1] - 1 - self.lags

    @property
    def ceilings(self) -> np.ndarray:
        """[series]: the upper bound of its unit, such as 1 for a fraction; else infinity."""
        limits = np.array([get_ceiling(key.measure, key.metric) for key in self.keys], float)
        # A series above its limit is in another unit than its label says, so it has no bound.
        return np.where((self.values > limits[:, None]).any(axis=1), np.inf, limits)

    def get_labels(self, dimension: str) -> np.ndarray:
        return np.array(list(map(itemgetter(KEYS.index(dimension)), self.keys)), str)

    def get_group_ids(self, *dimensions: str) -> np.ndarray:
        """Return an ID from 0 for each series, shared by those that differ only in `dimensions`."""
        get_group = itemgetter(*(i for i, name in enumerate(KEYS) if name not in dimensions))
        ids: dict[object, int] = {}
        return np.array([ids.setdefault(get_group(key), len(ids)) for key in self.keys], int)

    def get_peer_ids(self) -> np.ndarray:
        """Return an ID from 0 for each series, shared with its peers in other locations."""
        return self.get_group_ids("location") if self.uses_peers else np.arange(len(self))

    def until(self, year: int) -> Self:
        """Return the panel without the years after `year`."""
        end = max(year - self.first_year + 1, 0)
        return replace(self, values=self.values[:, :end], observed=self.observed[:, :end])

    def get_values_after(self, year: int, horizon: int) -> np.ndarray:
        """Return the observed values [series, horizon] after `year`, for scoring only."""
        start = year - self.first_year + 1
        known = np.where(self.observed, self.values, np.nan)[:, start : start + horizon]
        return np.pad(known, ((0, 0), (0, horizon - known.shape[1])), constant_values=np.nan)

    def take(self, indices: Sequence[int] | np.ndarray) -> Self:
        indices = np.asarray(indices, int)
        keys = tuple(self.keys[index] for index in indices)
        return replace(
            self, keys=keys, values=self.values[indices], observed=self.observed[indices]
        )

    def to_key_table(self) -> pd.DataFrame:
        return pd.DataFrame(self.keys, columns=KEYS, dtype="str")

    def to_long_table(self, years: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
        """Return a row per series and year. A column is text [series] or broadcasts to them."""
        shape, indices = (len(self), len(years)), np.arange(len(self)).repeat(len(years))

        def flatten_column(cells: np.ndarray) -> object:
            if cells.dtype.kind in "OU":
                return pd.array(cells, dtype="str").take(indices)
            return np.broadcast_to(cells, shape).ravel()

        cells = {name: self.get_labels(name) for name in KEYS} | {"year": years} | columns
        return pd.DataFrame({name: flatten_column(column) for name, column in cells.items()})
