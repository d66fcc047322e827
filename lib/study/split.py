"""The split into training and test years. Models get `training`; only scoring gets `actual`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ...configs.study import Settings
from ..data.ages import LIFETIME, parse_age_group
from ..data.locations import LocationLevel, resolve_locations
from ..data.panel import Panel
from ..data.transforms import compute_mase_scale
from ..errors import InputError
from ..forecasting.folds import exclude_series, get_exclusion_reasons


@dataclass(frozen=True, eq=False)
class Split:
    panel: Panel  # all years of the series that are compared
    origin: int  # the last training year
    horizon: int
    skipped: pd.DataFrame
    sample: str  # how the compared series were sampled; empty if all are compared

    @property
    def training(self) -> Panel:
        return self.panel.until(self.origin)

    @property
    def actual(self) -> np.ndarray:
        return self.panel.get_values_after(self.origin, self.horizon)

    @property
    def scale(self) -> np.ndarray:
        return compute_mase_scale(self.training)

    @property
    def test_years(self) -> np.ndarray:
        return self.origin + 1 + np.arange(self.horizon)

    def select_series(self, indices: np.ndarray) -> Self:
        return replace(self, panel=self.panel.take(indices))


def split_by_year(table: pd.DataFrame, settings: Settings) -> Split:
    """Split `table` at `settings.train_until`, or `settings.test_years` before its last year.

    Series without enough training years or any test year are skipped, and more than
    `settings.sample` are sampled.
    """
    panel = Panel.from_table(table)
    origin = settings.train_until or panel.last_year - settings.test_years
    if not panel.first_year <= origin < panel.last_year:
        raise InputError(
            f"The data covers {panel.first_year}-{panel.last_year}, so training up to {origin} "
            f"leaves no training or no test years. Set train_until from {panel.first_year} to "
            f"{panel.last_year - 1}, lower test_years, or download more years."
        )
    horizon = min(settings.test_years, panel.last_year - origin)
    is_tested = np.isfinite(panel.get_values_after(origin, horizon)).any(axis=1)
    reasons = [
        reason or ("" if has_test else f"has no value in {origin + 1}-{origin + horizon}")
        for reason, has_test in zip(
            get_exclusion_reasons(panel.until(origin)), is_tested, strict=True
        )
    ]
    usable, skipped = exclude_series(panel, reasons)
    if len(usable) <= settings.sample:
        return Split(usable, origin, horizon, skipped, "")
    sample = (
        f"The models are compared on {settings.sample:,} of the {len(usable):,} series: the "
        f"broadest totals, and others drawn at random with seed {settings.seed}. The published "
        "forecast covers every series."
    )
    return Split(usable.take(_sample_series(usable, settings)), origin, horizon, skipped, sample)


def _sample_series(panel: Panel, settings: Settings) -> np.ndarray:
    """Return `settings.sample` indices into `panel`, chosen by the keys and the seed alone.

    Up to a quarter are all-age totals of both sexes in locations other than countries, which
    reports lead with and the WHO validation needs.
    """
    locations = resolve_locations(set(panel.get_labels("location")))
    is_broad = np.array(
        [
            key.sex == "Both"
            and parse_age_group(key.age).interval == LIFETIME
            and locations[key.location].level is not LocationLevel.COUNTRY
            for key in panel.keys
        ]
    )
    shuffled = np.random.default_rng(settings.seed).permutation(len(panel))
    broad = shuffled[is_broad[shuffled]][: settings.sample // 4]
    return np.sort(pd.unique(np.concatenate([broad, shuffled]))[: settings.sample])
