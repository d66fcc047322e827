"""The estimated annual percentage change (EAPC): a log-linear regression on year."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit


def compute_eapc(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """`eapc`, `eapc_lower` and `eapc_upper` (the 95% confidence interval), indexed by `keys`.

    It is 100 (exp(b) - 1), where b is the least-squares slope of log value on year. It is
    undefined for a series with a value of zero or less, or with fewer than three years.
    """
    series = table.groupby(keys)
    series_ids = series.ngroup().to_numpy()
    points = pd.DataFrame(
        {"x": table["year"], "y": np.log(table["value"].where(table["value"] > 0))}
    )
    centred = points - points.groupby(series_ids).transform("mean")
    x, y = centred["x"], centred["y"]
    sums = pd.DataFrame({"n": 1, "xx": x * x, "xy": x * y, "yy": y * y}).groupby(series_ids)
    sums = sums.sum(skipna=False).set_axis(series.size().index)
    sums = sums.where(sums["n"] >= 3)
    slope = sums["xy"] / sums["xx"]
    variance = (sums["yy"] - slope * sums["xy"]).clip(lower=0) / (sums["n"] - 2) / sums["xx"]
    margin = stdtrit(sums["n"] - 2, 0.975) * np.sqrt(variance)
    slopes = {"eapc": slope, "eapc_lower": slope - margin, "eapc_upper": slope + margin}
    return 100 * np.expm1(pd.DataFrame(slopes))
