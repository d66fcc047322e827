"""The model that is registered: encoder, kernel expansion and conformal intervals, as JSON."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError

from ...configs.progression import ProgressionSettings, Tuning
from ..errors import InputError
from ..formatting import format_list
from ..readers import read_cells
from .cohort import Cohort
from .encoding import ColumnEncoder, NumericEncoder, parse_numbers
from .kernel import evaluate_kernel_expansion
from .search import PatientSplit, tune_model

RESEARCH_ONLY = "A research tool, not a medical device: do not use it to diagnose or treat anyone."
LEVELS = (80, 95)
CALIBRATION_PATIENT_COUNT = 1000  # gives a 95% interval's coverage a standard error of 0.7%
VISIT_SAMPLE_COUNT = 101
OUTPUTS = ("prediction", *(f"{side}_{n}" for n in LEVELS for side in ("lower", "upper")), "caution")


class ProgressionModel(BaseModel, frozen=True):
    format: Literal[1] = 1
    target: str
    settings: dict[str, float]
    training_patients: int
    calibration_patients: int
    encoder: ColumnEncoder
    sigma: float
    intercept: float
    landmarks: list[list[float]]  # training patients' encoded features
    weights: list[float]
    radii: dict[int, float]  # level in percent -> half the interval's width
    missing_codes: dict[str, list[float]] = {}  # column -> the values that mean unknown

    @classmethod
    def load(cls, content: bytes) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError:
            raise InputError(
                "This is not a progression model in a format that this version reads. "
                "Train one with `burdencast progression`."
            ) from None

    def predict(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Return `OUTPUTS` for each row of `cells`. Columns that are not features are ignored."""
        features = self.parse_features(cells)
        value = self.predict_values(features)
        value[features.isna().all(axis=1).to_numpy()] = np.nan
        bounds = [value + sign * self.radii[level] for level in LEVELS for sign in (-1, 1)]
        columns = [value, *bounds, self._list_cautions(features)]
        return pd.DataFrame(dict(zip(OUTPUTS, columns, strict=True)), index=cells.index)

    def score_file(self, path: Path, encoding: str | None = None) -> pd.DataFrame:
        """Return the file's columns followed by `OUTPUTS`. Identifiers such as 007 stay text."""
        encoders = self.encoder.columns.items()
        numeric = {
            _normalize_header(name)
            for name, encoder in encoders
            if isinstance(encoder, NumericEncoder)
        }
        cells = read_cells(
            path, keep_text=lambda name: _normalize_header(name) not in numeric, encoding=encoding
        )
        if conflicts := [name for name in OUTPUTS if name in cells]:
            raise InputError(
                f"{path.name} already has the column {format_list(conflicts)}. Rename it."
            )
        return cells.join(self.predict(cells))

    def predict_values(self, features: pd.DataFrame) -> np.ndarray:
        rows, landmarks = self.encoder.encode_features(features), np.array(self.landmarks)
        return self.intercept + evaluate_kernel_expansion(
            rows, landmarks, np.array(self.weights), self.sigma
        )

    def parse_features(self, cells: pd.DataFrame) -> pd.DataFrame:
        columns = self.encoder.columns
        other_headers = cells.columns.drop(list(columns), errors="ignore")
        headers = {
            name: name if name in cells else _find_header(name, other_headers) for name in columns
        }
        if missing := [name for name, header in headers.items() if header is None]:
            raise InputError(
                f"The model needs the column {format_list(map(repr, missing), 30)}. Add it, or "
                f"choose another model than this one, which predicts {self.target!r}."
            )
        if cells.empty:
            raise InputError("There are no patients to score: add a row for each.")
        features = pd.DataFrame(
            {name: encoder.parse_column(cells[headers[name]]) for name, encoder in columns.items()}
        )
        return features.mask(features.isin(self.missing_codes))

    def read_outcome(self, path: Path, encoding: str | None = None) -> pd.Series | None:
        """Return the file's target column as floats, by line; None if it has no such column."""
        key = _normalize_header(self.target)
        cells = read_cells(path, lambda name: _normalize_header(name) != key, encoding)
        header = self.target if self.target in cells else _find_header(self.target, cells.columns)
        return None if header is None else parse_numbers(cells[header])

    def make_example(self) -> pd.DataFrame:
        """Return a synthetic row with the feature columns."""
        return pd.DataFrame(
            [{name: encoder.get_example() for name, encoder in self.encoder.columns.items()}]
        )

    def _list_cautions(self, features: pd.DataFrame) -> list[str]:
        flags = {}
        for name, encoder in self.encoder.columns.items():
            flags[f"{name} is missing"] = features[name].isna()
            flags[f"{name} is unlike the training data"] = encoder.find_outliers(features[name])
        texts = np.array(list(flags))
        return ["; ".join(texts[row]) for row in np.column_stack(list(flags.values()))]


def _find_header(name: str, headers: pd.Index) -> str | None:
    """Return the element of `headers` that equals `name` ignoring case, or None."""
    matches = [header for header in headers if _normalize_header(header) == _normalize_header(name)]
    if len(matches) > 1:
        raise InputError(
            f"The columns {format_list(map(repr, matches))} could each be {name!r}. Keep one."
        )
    return matches[0] if matches else None


def _normalize_header(header: object) -> str:
    return str(header).strip().casefold()


def compute_conformal_radius(errors: np.ndarray, patient_indices: np.ndarray, level: int) -> float:
    """Return the absolute error that a new patient's visit stays within with `level`% probability.

    Patients are exchangeable, but their visits are not. So the conformal quantile is taken over one
    random visit per patient, and the result is the median over such samples (Dunn, Wasserman and
    Ramdas, 2023). `errors` and `patient_indices` have one element per visit.
    """
    _, visit_counts = np.unique(patient_indices, return_counts=True)
    by_patient = np.abs(errors)[np.argsort(patient_indices, kind="stable")]
    shape = VISIT_SAMPLE_COUNT, len(visit_counts)
    visits = np.random.default_rng(0).integers(visit_counts, size=shape)
    samples = np.sort(by_patient[visit_counts.cumsum() - visit_counts + visits])
    return float(np.median(samples[:, math.ceil((len(visit_counts) + 1) * level / 100) - 1]))


def fit_calibrated_model(
    cohort: Cohort, tuning: Tuning, calibration_fraction: float
) -> ProgressionModel:
    """Fit on all of `cohort`, which must be shuffled, with cross-conformal intervals (Vovk, 2015).

    The intervals come from out-of-fold errors. Each fold has `calibration_fraction` of the
    patients, and folds are fitted until `CALIBRATION_PATIENT_COUNT` patients have errors.
    """
    best, patients = tune_model("kernel", cohort, tuning), cohort.unique_patients
    folds = np.array_split(patients, min(round(1 / calibration_fraction), len(patients)))
    folds = folds[: math.ceil(CALIBRATION_PATIENT_COUNT / len(folds[0]))]
    splits = [PatientSplit(*cohort.split_by_patient(fold)) for fold in folds]
    errors = np.concatenate([best.predict(split) - split.test.target for split in splits])
    patient_indices = np.concatenate([split.test.patient_indices for split in splits])
    encoder = ColumnEncoder.fit(cohort.features)
    features = encoder.encode_features(cohort.features)
    fitted = best.build_estimator(features).fit(features, cohort.target)
    return ProgressionModel(
        target=cohort.target_name,
        settings={key: value for key, value in asdict(best).items() if isinstance(value, float)},
        training_patients=len(patients),
        calibration_patients=sum(map(len, folds)),
        encoder=encoder,
        sigma=fitted.sigma_,
        intercept=fitted.intercept_,
        landmarks=fitted.landmarks_.tolist(),
        weights=fitted.dual_coef_.tolist(),
        radii={level: compute_conformal_radius(errors, patient_indices, level) for level in LEVELS},
        missing_codes=cohort.missing_codes,
    )


def fit_final_model(cohort: Cohort, settings: ProgressionSettings) -> ProgressionModel:
    """Fit the model to register, on all of `cohort`."""
    shuffled = cohort.shuffle_rows(np.random.default_rng(settings.seed))
    tuning = settings.tuning.model_copy(update={"max_rows": settings.model.max_tuning_rows})
    return fit_calibrated_model(shuffled, tuning, settings.model.calibration_share)
