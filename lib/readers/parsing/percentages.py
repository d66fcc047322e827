"""The scale of the metric Percent, which files give out of 1 or out of 100."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..categorical import Categorical, compute_series_ids
from ..sheet import Sheet
from .headers import EstimateColumns

MAX_FRACTION = 1.01  # a fraction may exceed 1 by rounding
# A value this many times the comparable fractions is on the other scale, and not a real change.
SCALE_CHANGE_RATIO = 30


def strip_percent_signs(
    estimates: Sequence[EstimateColumns], is_percent: np.ndarray
) -> tuple[list[EstimateColumns], np.ndarray]:
    """Remove "%" from the rows in `is_percent` [estimate x row], and return which had one."""
    stripped, has_sign = [], is_percent.reshape(len(estimates), -1).copy()
    for estimate, mask in zip(estimates, has_sign, strict=True):
        values = estimate.cells["value"]
        mask &= mask.any() and values.dtype == "str" and values.str.contains("%").to_numpy()
        if mask.any():
            cells = {
                name: column.mask(mask, column.astype("str").str.replace("%", ""))
                for name, column in estimate.cells.items()
            }
            estimate = estimate._replace(cells=cells)
        stripped.append(estimate)
    return stripped, has_sign.ravel()


def is_out_of_100(
    sheet: Sheet, cells: pd.Series, fractions: np.ndarray, dimensions: Mapping[str, Categorical]
) -> bool:
    """Return whether the Percent values `fractions` (NaN in other rows) run to 100.

    They do if one exceeds 1, unless every such value is a jump from its series' scale, or, if the
    whole series exceeds 1, from that of all other locations. That raises InputError for its cell.
    """
    if not (exceeds_one := fractions > MAX_FRACTION).any():
        return False
    keys = {role: dimension.map(str) for role, dimension in dimensions.items()}
    others = pd.Series(np.where(exceeds_one, np.nan, abs(fractions)))
    in_series = others.groupby(compute_series_ids([*keys.values()])).transform("median")
    del keys["location"]
    in_any_location = others.groupby(compute_series_ids([*keys.values()])).transform("max")
    if (fractions > SCALE_CHANGE_RATIO * in_series.fillna(in_any_location))[exceeds_one].all():
        problem = "is a Percent out of 100, but the other years or locations are out of 1"
        remedy = "Divide it by 100; or if all are out of 100, write each with a % sign."
        sheet.raise_for_invalid_cells(exceeds_one, cells, problem, remedy)
    return True
