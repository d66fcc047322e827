"""Detection of identifier columns, by name and by values."""

import re

import numpy as np
import pandas as pd
lazy from scipy.stats import kstest

IDENTIFIER_NAME = re.compile(
    r"(patient|subject|participant|person|record|nhs)(id|no|nr|nbr|num|number|code|key|name)?"
    r"|(encounter|admission|member|hadm|stay)(id|nbr|key)|id|pid|eid|ptid|patid|u?subjid|mrn|seqn"
)
MIN_DISTINCT_VALUES = 20  # a column with fewer is a category or a score
MAX_MEAN_VISITS = 100
MIN_PAIR_COUNT = 15
MAX_VISIT_DISTANCE_RATIO = 0.6  # an intraclass correlation of about 0.64


def has_identifier_name(name: str) -> bool:
    return IDENTIFIER_NAME.fullmatch(re.sub(r"[\W_]", "", name.lower())) is not None


def has_serial_numbers(column: pd.Series) -> bool:
    """Return whether `column` holds integers that were assigned and not measured."""
    if not _is_discrete(column) or column.dtype.kind != "f":
        return False
    observed = column.dropna()
    values = np.unique(observed)
    span = np.ptp(values) / np.gcd.reduce(np.diff(values).astype(np.int64)) + 1
    expected_ties = len(values) ** 2 / (2 * span)  # of a measurement, at the least
    if len(values) == len(observed) and (expected_ties > 10 or observed.is_monotonic_increasing):
        return True
    if values[0] < 1000 or span < 10 * len(values):  # a year, or any small or rounded quantity
        return False
    is_uniform = kstest(values, "uniform", (values[0], np.ptp(values))).pvalue > 0.01
    has_fixed_width = len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    return bool(np.median(values) >= 1e7 or (is_uniform and has_fixed_width))


def could_be_identifier(column: pd.Series) -> bool:
    """Return whether `column` is text, or integers that are consecutive or sparse."""
    if column.dtype.kind != "f":
        return True
    density = column.nunique() / (column.max() - column.min() + 1)
    return bool(density > 0.95 or density < 0.3)


def find_visit_key(columns: pd.DataFrame, features: pd.DataFrame) -> str | None:
    """Return the column of `columns` whose equal values mark repeated visits, if one does.

    Rows with equal values of a measurement are about as similar as rows with adjacent values. Rows
    with an equal identifier are much more similar, in most of the numeric `features`.
    """
    rows = features.drop_duplicates().sample(frac=1, random_state=0)
    numeric = rows.select_dtypes("number")
    ranks = numeric.loc[:, numeric.nunique() > 4].rank(pct=True)
    ratios = {}
    for name, column in columns.loc[rows.index].items():
        others = ranks.drop(columns=name, errors="ignore")
        if others.empty or not _is_discrete(column):
            continue
        ordered = column.dropna().sort_values(kind="stable")
        is_same = ordered.eq(ordered.shift()).to_numpy()
        if min(is_same.sum(), (~is_same).sum()) < MIN_PAIR_COUNT:
            continue
        distances = others.loc[ordered.index].diff().abs()
        # Unrelated ranks are 1/3 apart on average. The floor discounts a function of the column.
        adjacent = distances[~is_same].mean()
        ratios[name] = (distances[is_same].mean() / adjacent).where(adjacent > 0.1, 1).median()
    name = min(ratios, key=lambda name: ratios[name], default=None)
    return name if name is not None and ratios[name] < MAX_VISIT_DISTANCE_RATIO else None


def _is_discrete(column: pd.Series) -> bool:
    """Return whether `column` holds text or integers, with enough distinct values."""
    observed = column.dropna()
    if column.dtype.kind == "f" and not ((observed % 1 == 0) & (observed.abs() < 2**62)).all():
        return False
    return observed.nunique() >= max(MIN_DISTINCT_VALUES, len(observed) / MAX_MEAN_VISITS)
