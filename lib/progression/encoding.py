"""Encoding of patients' columns as numbers, fitted on training rows alone."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ..errors import InputError

MIN_CATEGORY_ROWS = 5  # a rarer label is uninformative, and could identify a patient
MAX_CATEGORIES = 30
MAX_MAGNITUDE = 1e100  # squares must stay finite


def parse_numbers(column: pd.Series) -> pd.Series:
    """Return `column` as floats. Raise `InputError` for a cell that is neither empty nor one."""
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    is_invalid = column.notna() & ~(numbers.abs() < MAX_MAGNITUDE)
    if is_invalid.any():
        raise InputError(
            f"Column {column.name!r} must hold numbers, but {is_invalid.sum():,} of its cells do "
            f"not, first in row {is_invalid.idxmax()}. Correct them, or empty them if unknown."
        )
    return numbers


def normalize_labels(column: pd.Series) -> pd.Series:
    """Return `column` as text that is the same for "Male" and " male", or 2 and 2.0."""
    text = column.astype("str").str.strip().str.casefold()
    return text.str.replace(r"^0*(\d+?)(\.0*)?$", r"\1", regex=True)


class NumericEncoder(BaseModel, frozen=True):
    """Standardizes a column. A missing value gets the median and, if `flag_gaps`, an indicator."""

    median: float
    mean: float
    deviation: float
    low: float
    high: float
    flag_gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        observed = values[~np.isnan(values)]
        missing_count = len(values) - len(observed)
        observed = observed if observed.size else np.zeros(1)
        return cls(
            median=np.median(observed),
            mean=observed.mean(),
            deviation=observed.std() if np.ptp(observed) else 1.0,
            low=observed.min(),
            high=observed.max(),
            flag_gaps=missing_count >= MIN_CATEGORY_ROWS,
        )

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(values)
        scaled = (np.where(is_missing, self.median, values) - self.mean) / self.deviation
        return np.column_stack([scaled, is_missing] if self.flag_gaps else [scaled])

    def parse_column(self, column: pd.Series) -> pd.Series:
        return parse_numbers(column)

    def get_example(self) -> float:
        return self.mean

    def find_outliers(self, column: pd.Series) -> pd.Series:
        """Return a mask of the values over one standard deviation outside the training range."""
        return (column < self.low - self.deviation) | (column > self.high + self.deviation)


class CategoricalEncoder(BaseModel, frozen=True):
    """One indicator per frequent label, and a last one for missing values and all other labels."""

    labels: list[str]

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        counts = pd.Series(values).value_counts().head(MAX_CATEGORIES)
        return cls(labels=sorted(counts.index[counts >= MIN_CATEGORY_ROWS]))

    def encode_values(self, values: np.ndarray) -> np.ndarray:
        return np.eye(len(self.labels) + 1)[pd.Index(self.labels).get_indexer(values)]

    def parse_column(self, column: pd.Series) -> pd.Series:
        return normalize_labels(column)

    def get_example(self) -> str:
        return next(iter(self.labels), "other")

    def find_outliers(self, column: pd.Series) -> pd.Series:
        return column.notna() & ~column.isin(self.labels)


class ColumnEncoder(BaseModel, frozen=True):
    """An encoder per column. Unlike a scikit-learn pipeline, it can be stored as JSON."""

    columns: dict[str, NumericEncoder | CategoricalEncoder]

    @classmethod
    def fit(cls, features: pd.DataFrame) -> Self:
        return cls(
            columns={
                name: (NumericEncoder if column.dtype.kind == "f" else CategoricalEncoder).fit(
                    column.to_numpy()
                )
                for name, column in features.items()
            }
        )

    def encode_blocks(self, features: pd.DataFrame) -> list[np.ndarray]:
        """Return one array [row, encoded column] per feature."""
        return [
            encoder.encode_values(features[name].to_numpy())
            for name, encoder in self.columns.items()
        ]

    def encode_features(self, features: pd.DataFrame) -> np.ndarray:
        return np.hstack(self.encode_blocks(features))
