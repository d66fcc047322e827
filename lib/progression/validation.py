"""External validation: a registered model's errors on a file that has the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import linregress

from .encoding import NumericEncoder
from .missing_codes import mask_missing_codes
from .model import LEVELS, ProgressionModel

MIN_GROUP_ROWS = 10  # a smaller group is not reported: it is noisy, and could identify a patient
MAX_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Validation:
    target: str
    source: str
    metrics: pd.Series  # rows, mae, mean_error, coverage_80, coverage_95, calibration_slope
    subgroups: pd.DataFrame  # feature, subgroup, and those metrics without the slope
    calibration: pd.DataFrame  # per quantile bin: rows, predicted, observed, observed_se
    notes: list[str]


def validate_model(
    model: ProgressionModel, scored: pd.DataFrame, outcome: pd.Series, source: str
) -> Validation | None:
    """Compare the predictions in `scored` with `outcome`; return None if no row has both.

    `scored` is the result of `model.score_file`. An error is prediction minus outcome.
    """
    outcome, _, notes = mask_missing_codes(outcome)
    outcome = outcome.mask(outcome.isin(model.missing_codes.get(model.target, [])))
    is_usable = outcome.notna() & scored["prediction"].notna()
    if not is_usable.any():
        return None
    if excluded_count := (~is_usable).sum():
        notes.append(f"Rows without an outcome or a prediction are left out: {excluded_count:,}.")
    scored, outcome = scored[is_usable], outcome[is_usable]
    features, prediction = model.parse_features(scored), scored["prediction"]
    if training_count := _count_training_rows(model, features):
        notes.append(
            f"Rows with the features of a training patient: {training_count:,} of {len(scored):,}. "
            "If they are the same patients, the validation is not external and is optimistic."
        )

    errors = pd.DataFrame({"mae": (prediction - outcome).abs(), "mean_error": prediction - outcome})
    for level in LEVELS:
        errors[f"coverage_{level}"] = errors["mae"] <= model.radii[level]
    slope = linregress(prediction, outcome).slope if prediction.nunique() > 1 else np.nan
    metrics = pd.Series({"rows": len(errors), **errors.mean(), "calibration_slope": slope})
    subgroups = _summarize_subgroups(model, features, errors)
    calibration = _bin_predictions(prediction, outcome)
    return Validation(model.target, source, metrics, subgroups, calibration, notes)


def _count_training_rows(model: ProgressionModel, features: pd.DataFrame) -> int:
    landmarks = {row.tobytes() for row in np.array(model.landmarks)}
    return sum(row.tobytes() in landmarks for row in model.encoder.encode_features(features))


def _summarize_subgroups(
    model: ProgressionModel, features: pd.DataFrame, errors: pd.DataFrame
) -> pd.DataFrame:
    """Return the means of `errors` by each feature's labels, values or tertiles."""
    tables = {}
    for name, column in features.items():
        groups = column
        if isinstance(model.encoder.columns[name], NumericEncoder):
            if column.nunique() > 3:
                groups = pd.qcut(column, 3, duplicates="drop")
            low, high = (column.groupby(groups).transform(end) for end in ("min", "max"))
            ranges = pd.Series(zip(low, high, strict=True), column.index)[column.notna()]
            groups = ranges.map(_format_range).reindex(column.index)
        order = column.sort_values().index
        grouped = errors.loc[order].groupby(groups.fillna("missing"), sort=False)
        tables[name] = pd.concat([grouped.size().rename("rows"), grouped.mean()], axis=1)
    table = pd.concat(tables, names=["feature", "subgroup"]).reset_index()
    return table[table["rows"] >= MIN_GROUP_ROWS]


def _format_range(bounds: tuple[float, float]) -> str:
    return " to ".join(f"{bound:.4g}" for bound in dict.fromkeys(bounds))


def _bin_predictions(prediction: pd.Series, outcome: pd.Series) -> pd.DataFrame:
    bin_count = np.clip(len(prediction) // MIN_GROUP_ROWS, 1, MAX_CALIBRATION_BINS)
    bins = (prediction.rank(method="first") - 1) * bin_count // len(prediction)
    table = pd.DataFrame({"predicted": prediction, "observed": outcome}).groupby(bins)
    return table.agg(
        rows=("observed", "size"),
        predicted=("predicted", "mean"),
        observed=("observed", "mean"),
        observed_se=("observed", "sem"),
    ).reset_index(drop=True)
