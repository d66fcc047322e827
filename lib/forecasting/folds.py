"""The series that can be forecast, and the imputed, scaled folds that models are fitted on."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ...configs.study import Scaling, Settings
from ..data.panel import Panel, SeriesKey
from ..data.transforms import Scaler, impute_panel
from ..errors import InputError
from ..models.interface import MIN_TRAINING_YEARS

MIN_VALUE_COUNT = 5
MAX_GAP_FRACTION = 0.5  # of the years from a series' first value to its last
MAX_LAG_YEARS = 10
NEGATIVE_VALUES_REASON = (
    "has negative values, which are forecast only for attributable burden, and never scored"
)


@dataclass(frozen=True, eq=False)
class Fold:
    """Data to fit on, and the histories from which to forecast `horizon` years with that fit."""

    training: Panel
    scaler: Scaler
    histories: tuple[Panel, ...]
    horizon: int

    @classmethod
    def from_training(
        cls, training: Panel, scaling: Scaling, horizon: int, *histories: Panel
    ) -> Self:
        return cls(training, Scaler.fit(training, scaling), histories or (training,), horizon)

    def select_series(self, index: int) -> Self:
        indices = np.array([index])
        histories = tuple(history.take(indices) for history in self.histories)
        return type(self)(
            self.training.take(indices), self.scaler.take(indices), histories, self.horizon
        )


class Folds(NamedTuple):
    """`backtest` fits on the early years and forecasts from each later origin; `final` on all."""

    backtest: Fold | None  # None when the history is too short for a backtest
    final: Fold


def impute_histories(panel: Panel, settings: Settings) -> list[Panel]:
    """Return `panel` cut at each backtest origin and then uncut, each imputed after its cut."""
    years = int(panel.lengths.max())
    backtest_years = max(0, min(settings.backtest_years, years // 2, years - MIN_TRAINING_YEARS))
    origins = range(panel.last_year - backtest_years, panel.last_year + 1)
    return [impute_panel(panel.until(origin), settings.imputer) for origin in origins]


def build_folds(histories: list[Panel], scaling: Scaling, horizon: int) -> Folds:
    """Build both folds from the result of `impute_histories`. `horizon` is the final fold's."""
    *backtest_histories, full_history = histories
    backtest = (
        Fold.from_training(
            backtest_histories[0], scaling, len(backtest_histories), *backtest_histories
        )
        if backtest_histories
        else None
    )
    return Folds(backtest, Fold.from_training(full_history, scaling, horizon))


def get_exclusion_reasons(panel: Panel, negative_risks: bool = False) -> list[str]:
    """Return why each series of `panel` cannot be forecast, or "" if it can.

    With `negative_risks`, a burden that is attributed to a risk may have negative values.
    """
    attributable = panel.get_labels("risk") != "Total"
    negative = (panel.values < 0).any(axis=1) & ~(attributable & negative_risks)
    reasons: list[str] = []
    for count, years, lag, is_negative in zip(
        panel.value_counts, panel.lengths, panel.lags, negative, strict=True
    ):
        reason = ""
        if count < MIN_VALUE_COUNT:
            reason = (
                f"too short: {count} values up to {panel.last_year}, {MIN_VALUE_COUNT} are needed"
            )
        elif count < (1 - MAX_GAP_FRACTION) * (years - lag):
            reason = _describe_sparsity(np.flatnonzero(np.isfinite(panel.values[len(reasons)])))
        elif lag > MAX_LAG_YEARS:
            reason = (
                f"ends in {panel.last_year - lag}, over {MAX_LAG_YEARS} years before the others"
            )
        elif is_negative:
            reason = NEGATIVE_VALUES_REASON
        reasons.append(reason)
    return reasons


def _describe_sparsity(years: np.ndarray) -> str:
    step, *others = set(np.diff(years).tolist())
    if others:
        backtest_years = np.ptp(years) + 1
        return (
            f"too sparse: {len(years)} of its {backtest_years} years have a value, half are needed"
        )
    return f"too sparse: it has a value only every {step} years, and yearly values are needed"


def exclude_series(panel: Panel, reasons: list[str]) -> tuple[Panel, pd.DataFrame]:
    """Return the series whose reason is "", and a table of the others' key and `reason`."""
    table = panel.to_key_table().assign(reason=reasons)
    skipped = table[table["reason"] != ""]
    if len(skipped) == len(panel):
        advice = "Download every year of each series, from 1990 on."
        if set(reasons) == {NEGATIVE_VALUES_REASON}:
            advice = "Check the values. If they are attributable, name the risk in a `risk` column."
        raise InputError(f"No series can be forecast. {describe_skipped_series(skipped)}\n{advice}")
    return panel.take(np.flatnonzero(table["reason"] == "")), skipped.reset_index(drop=True)


def describe_skipped_series(skipped: pd.DataFrame, max_count: int = 10) -> str:
    rows = skipped.head(max_count).to_numpy()
    lines = [f"  {SeriesKey(*labels)}: {reason}" for *labels, reason in rows]
    remainder = [f"  and {len(skipped) - max_count} more"] * (len(skipped) > max_count)
    return "\n".join([f"{len(skipped)} series left out:", *lines, *remainder])
