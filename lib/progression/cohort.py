"""A validated table of patients' visits, and its splits by patient."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from .encoding import MIN_CATEGORY_ROWS


@dataclass(frozen=True)
class Cohort:
    features: pd.DataFrame  # float and text columns, NaN where missing; indexed by file line
    target: np.ndarray  # [row]
    patient_indices: np.ndarray  # [row]: equal for one patient's visits and duplicates
    target_name: str
    source: str
    duplicates: pd.DataFrame  # each `line` that repeats a row, and the line that it is a `copy_of`
    missing_codes: dict[str, list[float]] = field(default_factory=dict)  # by column
    notes: tuple[str, ...] = ()  # what was excluded or reinterpreted, and why
    reading_notes: tuple[str, ...] = ()  # from the file reader, which has logged them

    def __len__(self) -> int:
        return len(self.target)

    @property
    def unique_patients(self) -> np.ndarray:
        """The distinct `patient_indices`, ascending."""
        return np.unique(self.patient_indices)

    def take_rows(self, rows: np.ndarray | slice) -> Self:
        return replace(
            self,
            features=self.features.iloc[rows],
            target=self.target[rows],
            patient_indices=self.patient_indices[rows],
        )

    def shuffle_rows(self, random: np.random.Generator) -> Self:
        """Return the cohort with its rows, and its `unique_patients`, in random order."""
        order = random.permutation(len(self))
        _, first_row, patient = np.unique(
            self.patient_indices, return_index=True, return_inverse=True
        )
        return replace(self, patient_indices=np.argsort(order)[first_row][patient]).take_rows(order)

    def split_by_patient(self, held_out_patients: np.ndarray) -> tuple[Self, Self]:
        """Return the rows of all other patients, and the rows of `held_out_patients`."""
        is_held_out = np.isin(self.patient_indices, held_out_patients)
        return self.take_rows(~is_held_out), self.take_rows(is_held_out)

    def compute_digest(self) -> str:
        row_hashes = pd.util.hash_pandas_object(self.features, index=False).to_numpy()
        return hashlib.sha256(row_hashes.tobytes() + self.target.tobytes()).hexdigest()

    def summarize_columns(self) -> pd.DataFrame:
        """Return a row per feature and for the target. It has no extreme value or rare label."""
        rows = []
        for name, column in self.features.assign(**{self.target_name: self.target}).items():
            row = {"column": name, "missing": column.isna().sum(), "distinct": column.nunique()}
            if column.dtype.kind == "f":
                q1, median, q3 = column.quantile([0.25, 0.5, 0.75])
                row |= {"mean": column.mean(), "sd": column.std()}
                row |= {"q1": q1, "median": median, "q3": q3}
            else:
                counts = column.value_counts().head(3)
                frequent = counts[counts >= MIN_CATEGORY_ROWS] / len(column)
                row["labels"] = ", ".join(f"{k} ({v:.0%})" for k, v in frequent.items())
            rows.append(row)
        return pd.DataFrame(rows)
