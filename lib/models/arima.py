"""ARIMA for one series: d by the ADF test, then p and q by AIC, with drift where d allows it.

Besides the coefficients, a fit's `state` records how its order was selected: `adf_tests` is
[test, (d, statistic, p-value)] and `aics` is [candidate, (p, d, q, AIC)].
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.stattools import adfuller
from threadpoolctl import ThreadpoolController

from ..data.panel import Panel
from ..data.transforms import Scaler
from .forecast import QUANTILES, Forecast
from .interface import FitError, FittedModel, ModelSpec

type Order = tuple[int, int, int]
# statsmodels' `trend` by d: a mean for d = 0, drift for d = 1, no constant for d = 2.
TRENDS = ("c", "t", "n")
MAX_DIFFERENCES = 2
ADF_ALPHA = 0.05

_thread_pools = ThreadpoolController()
_statsmodels_lock = threading.Lock()


class Estimate(NamedTuple):
    aic: float
    order: Order
    params: np.ndarray


@contextmanager
def _isolate_statsmodels() -> Iterator[None]:
    """Suppress statsmodels' warnings, and limit BLAS to one thread for these small matrices.

    Both settings are global, so without the lock one thread would restore them during another's
    fit. The fits hold the GIL anyway.
    """
    with (
        _statsmodels_lock,
        warnings.catch_warnings(action="ignore"),
        _thread_pools.limit(limits=1, user_api="blas"),
    ):
        yield


@_isolate_statsmodels()
def fit(spec: ModelSpec, panel: Panel, scaler: Scaler, seed: int) -> FittedModel:
    """Estimate `spec.order` on the panel's only series, or select an order if it is None."""
    series = _scale_series(panel, scaler)
    unit = np.std(np.diff(series))
    if unit < 1e-9:
        raise FitError("its yearly change never varies")
    # The optimizer's tolerances are absolute, so yearly changes are scaled to a standard deviation
    # of 1. Rounding makes the result independent of the data's units.
    series = np.round(series / unit, 8)

    state = {"unit": np.array([unit])}
    if spec.order:
        orders = [spec.order]
    else:
        d, state["adf_tests"] = select_difference_order(series)
        orders = _list_orders(len(series), d)
    estimates, note = _estimate_orders(series, orders), ""
    if not estimates:
        estimates, note = _estimate_orders(series, [(0, 1, 0)]), ", because no candidate converged"
    _, order, state["params"] = min(estimates)
    state["aics"] = np.array([(*estimate.order, estimate.aic) for estimate in estimates])
    fitted_spec = spec.model_copy(update={"order": order})
    return FittedModel(fitted_spec, scaler, state, f"ARIMA{order}{note}")


@_isolate_statsmodels()
def predict(fitted: FittedModel, history: Panel, lead_count: int) -> Forecast:
    """Filter `history` with the fitted coefficients, without re-estimating them, and forecast."""
    assert fitted.spec.order
    scaler, unit = fitted.get_scaler(history), fitted.state["unit"]
    model = _build_model(_scale_series(history, scaler) / unit, fitted.spec.order)
    result = model.filter(fitted.state["params"], cov_type="none").get_forecast(lead_count)
    quantiles = result.predicted_mean[:, None] + result.se_mean[:, None] * ndtri(QUANTILES)
    return Forecast.from_quantiles(scaler.invert(unit * quantiles[None]))


def select_difference_order(series: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the smallest d at which the ADF test rejects a unit root, and the tests that ran.

    The tests are [test, (d, statistic, p-value)]. On short series the test mistakes a slowing
    trend for stationarity, so d is at least 1 if the levels' standard deviation is over twice that
    of the yearly changes.
    """
    min_d = int(np.std(series) > 2 * np.std(np.diff(series)))
    tests = []
    for d in range(MAX_DIFFERENCES + 1):
        differenced = np.diff(series, d)
        max_lag = max(min(2, len(differenced) // 2 - 3), 0)
        statistic = p_value = np.nan
        with suppress(ValueError):  # constant after differencing, or too short
            result = adfuller(differenced, maxlag=max_lag, result_object=True)
            statistic, p_value = result.statistic, result.pvalue
        tests.append((d, statistic, p_value))
        if d >= min_d and p_value < ADF_ALPHA:
            break
    return d, np.array(tests)


def _list_orders(year_count: int, d: int) -> list[Order]:
    """Return the orders with p and q up to 2 that leave at least four years per coefficient."""
    return [(p, d, q) for p, q in product(range(3), repeat=2) if 4 * (p + q) <= year_count - d]


def _estimate_orders(series: np.ndarray, orders: list[Order]) -> list[Estimate]:
    """Estimate each of `orders`, omitting those that fail or do not converge."""
    estimates = []
    for p, d, q in orders:
        with suppress(np.linalg.LinAlgError, ValueError):
            result = _build_model(series, (p, d, q)).fit(cov_type="none", low_memory=True)
            # With no AR or MA term the starting values are already the optimum.
            if (p + q == 0 or result.mle_retvals["converged"]) and np.isfinite(result.aic):
                estimates.append(Estimate(result.aic, (p, d, q), result.params))
    return estimates


def _build_model(series: np.ndarray, order: Order) -> ARIMA:
    return ARIMA(series, order=order, trend=TRENDS[order[1]])


def _scale_series(panel: Panel, scaler: Scaler) -> np.ndarray:
    scaled = scaler.apply(panel.values)[0]
    return scaled[np.isfinite(scaled)]
