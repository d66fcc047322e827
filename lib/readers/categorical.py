"""A dictionary-encoded column, so that each distinct label is processed once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Categorical[T]:
    """Unlike pandas' categories, these may repeat and may be of any hashable type."""

    codes: np.ndarray  # [row]: an index into `categories`
    categories: list[T]

    def map[U](self, function: Callable[[T], U]) -> Categorical[U]:
        return Categorical(self.codes, [function(category) for category in self.categories])

    def build_mask(self, predicate: Callable[[T], object]) -> np.ndarray:
        """Return, for each row, whether `predicate` is true of its category."""
        return self.map(predicate).map(bool).to_numpy()

    def take(self, row_indices: np.ndarray) -> Categorical[T]:
        return Categorical(self.codes[row_indices], self.categories)

    def get_value(self, row_index: int) -> T:
        return self.categories[self.codes[row_index]]

    def zip_with[U](self, other: Categorical[U]) -> Categorical[tuple[T, U]]:
        """Return the column of pairs. Its categories are the pairs that occur."""
        size = len(other.categories)
        codes, pairs = pd.factorize(self.codes.astype(np.int64) * size + other.codes)
        categories = [(self.categories[n // size], other.categories[n % size]) for n in pairs]
        return Categorical(_downcast_codes(codes, len(categories)), categories)

    def compute_ranks(self) -> np.ndarray:
        """Return each row's dense rank in the sorted order of the categories."""
        ordered = sorted(set(self.categories))  # type: ignore[type-var]
        return _recode_column(self, {category: rank for rank, category in enumerate(ordered)})

    def to_numpy(self) -> np.ndarray:
        return np.array(self.categories)[self.codes]

    def to_strings(self) -> pd.api.extensions.ExtensionArray:
        return pd.array(self.categories, dtype="str").take(self.codes)


def repeat_value[T](value: T, row_count: int) -> Categorical[T]:
    return Categorical(np.zeros(row_count, np.uint8), [value])


def encode_column[T](column: pd.Series, parse: Callable[[str], T]) -> Categorical[T]:
    """Apply `parse` to the text of each distinct cell. A missing cell is passed as ""."""
    codes, distinct = pd.factorize(column.array, use_na_sentinel=False)
    categories = [parse("" if pd.isna(cell) else str(cell)) for cell in distinct.tolist()]
    return Categorical(_downcast_codes(codes, len(categories)), categories)


def concat_columns[T](columns: Sequence[Categorical[T]]) -> Categorical[T]:
    categories = list(dict.fromkeys(value for column in columns for value in column.categories))
    codes = {category: code for code, category in enumerate(categories)}
    return Categorical(np.concatenate([_recode_column(c, codes) for c in columns]), categories)


def compute_series_ids(columns: Sequence[Categorical]) -> np.ndarray:
    """Return an integer per row that identifies and orders its combination of categories.

    The integers are not consecutive.
    """
    ids = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        if ids.max() > 2**24:  # so that the product below, times a year, fits in 64 bits
            ids = np.unique(ids, return_inverse=True)[1]
        if len(column.categories) > 1:
            ids = ids * len(column.categories) + column.compute_ranks()
    return ids


def _recode_column[T](column: Categorical[T], codes: dict[T, int]) -> np.ndarray:
    recoded = np.array([codes[category] for category in column.categories])
    return _downcast_codes(recoded, len(codes))[column.codes]


def _downcast_codes(codes: np.ndarray, category_count: int) -> np.ndarray:
    return codes.astype(np.min_scalar_type(category_count))
