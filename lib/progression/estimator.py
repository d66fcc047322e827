"""Gaussian-kernel regression with the smoothed absolute loss, as a scikit-learn estimator."""

import time
import warnings
from itertools import islice
from numbers import Integral, Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from . import solvers
from .kernel import (
    Precision,
    approximate_kernel,
    compute_gaussian_kernel,
    estimate_sigma,
    evaluate_kernel_expansion,
)
from .objective import KernelObjective, LowRankObjective, Objective, compute_median_magnitude

SOLVERS = ("newton", "adam", "sgd")
# Single precision doubles the speed. Its rounding error in the loss's curvature is negligible
# while regularization / sharpness exceeds this.
MIN_SINGLE_PRECISION_RATIO = 1e-6


def estimate_center_and_scale(target: np.ndarray) -> tuple[float, float]:
    """Return the median of `target` and the median deviation from it, which resist outliers."""
    center = float(np.median(target))
    return center, compute_median_magnitude(target - center)


class SmoothKernelRegressor(RegressorMixin, BaseEstimator):
    """Minimizes mean(smoothed_loss(f(x) - y)) + regularization |f|^2 over the Gaussian
    kernel's Hilbert space (Lyaqini and Nachaoui, 2021, doi 10.23939/mmc2021.04.726).

    Parameters
    ----------
    sigma : kernel width in the features' units; by default from their spread.
    sharpness : the paper's alpha (a name that scikit-learn keeps for penalties). The loss is near
        the squared loss when it is small, and the absolute loss when it is large.
    regularization : the paper's lambda; by default 1 / (2 rows), as SVR's C = 1.
    solver : "newton" stops at the minimum; "adam" and "sgd" make `max_iter` passes over the rows.
    scale_target : center y on its median and divide by its median deviation while fitting, so
        that `sharpness` and `regularization` mean the same in any unit.
    max_exact_rows : past this many rows the kernel is approximated by Nystroem's method.
    n_components : the rank of that approximation.
    max_iter : the maximum number of steps.
    tol : Newton stops when the predicted decrease is below this fraction of the median loss.
    random_state : seeds the approximation's landmarks and SGD's batches.

    Attributes
    ----------
    landmarks_, dual_coef_, intercept_, sigma_ : the fitted function, in y's units. The landmarks
        are training rows: all of them, or `n_components` when the kernel is approximated.
    cost_curve_, time_curve_ : the cost after each of the `n_iter_` steps, and the solver's
        cumulative seconds of processor time.
    """

    def __init__(
        self,
        sigma: float | None = None,
        sharpness: float = 10.0,
        regularization: float | None = None,
        solver: str = "newton",
        scale_target: bool = True,
        max_exact_rows: int = 4000,
        n_components: int = 1000,
        max_iter: int = 1000,
        tol: float = 1e-7,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.sigma = sigma
        self.sharpness = sharpness
        self.regularization = regularization
        self.solver = solver
        self.scale_target = scale_target
        self.max_exact_rows = max_exact_rows
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self._check_parameters()
        features, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        target = target.astype(np.float64)
        self.sigma_ = self.sigma or estimate_sigma(features)
        center, scale = estimate_center_and_scale(target) if self.scale_target else (0.0, 1.0)
        self.intercept_: float = center
        target = (target - center) / scale
        regularization = self.regularization or 0.5 / len(target)
        is_well_conditioned = regularization > MIN_SINGLE_PRECISION_RATIO * self.sharpness
        dtype: Precision = (
            np.float32 if self.solver == "newton" and is_well_conditioned else np.float64
        )
        if len(target) <= self.max_exact_rows:
            self.landmarks_ = features.copy()
            kernel = compute_gaussian_kernel(features, features, self.sigma_, dtype)
            objective = KernelObjective(kernel, target, self.sharpness, regularization)
            weights = self._minimize_cost(objective)
        else:
            sample = check_random_state(self.random_state).permutation(len(target))
            self.landmarks_, factor, design = approximate_kernel(
                features, features[sample[: self.n_components]], self.sigma_, dtype
            )
            low_rank = LowRankObjective(design, target, self.sharpness, regularization)
            weights = solve_triangular(factor.T, self._minimize_cost(low_rank))
        self.dual_coef_ = scale * weights
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        values = evaluate_kernel_expansion(features, self.landmarks_, self.dual_coef_, self.sigma_)
        return self.intercept_ + values

    def _check_parameters(self) -> None:
        if self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {SOLVERS}, got {self.solver!r}.")
        for name in ("sigma", "sharpness", "regularization", "tol"):
            value = getattr(self, name)
            if value is not None or name in ("sharpness", "tol"):
                check_scalar(value, name, Real, min_val=0, include_boundaries="neither")
        for name in ("max_exact_rows", "n_components", "max_iter"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)

    def _minimize_cost(self, objective: Objective) -> np.ndarray:
        steps = self._start_solver(objective)
        self.cost_curve_, self.time_curve_ = [], []
        start_time = time.thread_time()
        for weights, fitted in islice(steps, self.max_iter):
            self.cost_curve_.append(objective.compute_cost(weights, fitted))
            self.time_curve_.append(time.thread_time() - start_time)
        self.n_iter_ = len(self.cost_curve_)
        if self.solver == "newton" and next(steps, None) is not None:
            message = f"No convergence in {self.max_iter} steps: raise max_iter or regularization."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return weights

    def _start_solver(self, objective: Objective) -> solvers.Steps:
        if self.solver == "adam":
            return solvers.iterate_adam(objective)
        if self.solver == "sgd":
            return solvers.iterate_sgd(objective, check_random_state(self.random_state))
        return solvers.iterate_newton(objective, self.tol)
