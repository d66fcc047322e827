"""The cost of Lyaqini and Nachaoui (2021): smoothed absolute loss plus a Tikhonov penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, get_blas_funcs
from scipy.optimize import brentq

type RowIndices = np.ndarray | slice
type LinearMap = Callable[[np.ndarray], np.ndarray]

ALL_ROWS = slice(None)
HESSIAN_BATCH_ROWS = 2000  # bounds the memory of intermediate results
WEIGHTS_PER_ITERATION = 5  # a direct solve costs about one iteration per this many weights
STEP_TOLERANCE = 0.1  # of an iterative solve: its bound on the remaining decrease / its decrease
PRECONDITIONER_RANK = 200


def compute_smoothed_loss(residual: np.ndarray, alpha: float) -> np.ndarray:
    """Return log(2 + exp(-alpha u) + exp(alpha u)) / alpha, in a form that cannot overflow."""
    magnitude = np.abs(residual)
    return magnitude + 2 / alpha * np.log1p(np.exp(-_scale_residual(magnitude, alpha)))


def compute_loss_derivative(residual: np.ndarray, alpha: float) -> np.ndarray:
    return np.tanh(_scale_residual(residual, alpha) / 2)


def compute_loss_curvature(residual: np.ndarray, alpha: float) -> np.ndarray:
    return alpha / 2 * (1 - compute_loss_derivative(residual, alpha) ** 2)


def _scale_residual(residual: np.ndarray, alpha: float) -> np.ndarray:
    """Return alpha u, clipped where exp(-|alpha u|) is already far below rounding error."""
    return alpha * np.minimum(np.maximum(residual, -100 / alpha), 100 / alpha)


def compute_median_magnitude(values: np.ndarray) -> float:
    """Return the median absolute value of the nonzero `values`, or 1 if there are none."""
    magnitudes = np.abs(values[values != 0])
    return float(np.median(magnitudes)) if magnitudes.size else 1.0


@dataclass(frozen=True)
class Objective(ABC):
    """mean(smoothed_loss(f - target)) + regularization |f|^2, where f = design @ weights.

    `design` is [row, weight], in single or double precision. `fitted` is always f [row].
    """

    design: np.ndarray
    target: np.ndarray
    alpha: float
    regularization: float

    @abstractmethod
    def evaluate_function(self, weights: np.ndarray) -> np.ndarray:
        """Return `design @ weights`."""

    @abstractmethod
    def compute_inner_product(self, a: np.ndarray, b: np.ndarray, fitted_b: np.ndarray) -> float:
        """Return the inner product in the kernel's Hilbert space, given `fitted_b = design @ b`."""

    @abstractmethod
    def compute_gradient(
        self, weights: np.ndarray, fitted: np.ndarray, rows: RowIndices = ALL_ROWS
    ) -> np.ndarray:
        """Return the gradient, or its unbiased estimate from the `fitted` values of `rows`."""

    @abstractmethod
    def compute_newton_direction(self, weights: np.ndarray, fitted: np.ndarray) -> np.ndarray: ...

    def compute_cost(self, weights: np.ndarray, fitted: np.ndarray) -> float:
        loss = compute_smoothed_loss(fitted - self.target, self.alpha).mean()
        squared_norm = self.compute_inner_product(weights, weights, fitted)
        return float(loss + self.regularization * squared_norm)

    def search_line(
        self, weights: np.ndarray, fitted: np.ndarray, direction: np.ndarray, initial_step: float
    ) -> tuple[float, np.ndarray, float]:
        """Minimize the cost along `direction`.

        Returns:
            The step, which is 0 if `direction` does not descend; the change in `fitted` per unit
            step; and the cost's rate of decrease at step 0.
        """
        change = self.evaluate_function(direction)
        residual = fitted - self.target
        linear = 2 * self.regularization * self.compute_inner_product(weights, direction, change)
        quadratic = (
            2 * self.regularization * self.compute_inner_product(direction, direction, change)
        )

        def compute_derivative(step: float) -> float:
            loss = compute_loss_derivative(residual + step * change, self.alpha) @ change
            return float(loss / len(change) + linear + step * quadratic)

        descent = -compute_derivative(0.0)
        if descent <= 0:
            return 0.0, change, 0.0
        max_step = initial_step
        while compute_derivative(max_step) < 0:
            max_step *= 4
        step = brentq(compute_derivative, 0, max_step, xtol=1e-9 * max_step, rtol=1e-3, disp=False)
        return step, change, descent

    def _compute_row_curvature(self, fitted: np.ndarray) -> np.ndarray:
        return compute_loss_curvature(fitted - self.target, self.alpha) / len(fitted)

    def _add_penalty_curvature(self, loss_hessian: np.ndarray) -> np.ndarray:
        loss_hessian[np.diag_indices(len(loss_hessian))] += 2 * self.regularization
        return loss_hessian

    def _solve_iteratively(
        self, gradient: np.ndarray, apply_loss_hessian: LinearMap, precondition: LinearMap
    ) -> np.ndarray | None:
        """Solve Newton's equation by conjugate gradients; None if a direct solve would cost less.

        The equation is symmetric only in the Hilbert space's inner product, which SciPy's solvers
        do not accept. `apply_loss_hessian` takes a direction's values at the rows.
        """
        solution, residual = np.zeros_like(gradient), gradient
        direction = precondition(residual)
        fitted_direction = self.evaluate_function(direction)
        norm, decrease = self.compute_inner_product(residual, direction, fitted_direction), 0.0
        for _ in range(len(gradient) // WEIGHTS_PER_ITERATION):
            image = apply_loss_hessian(fitted_direction) + 2 * self.regularization * direction
            curvature = self.compute_inner_product(image, direction, fitted_direction)
            if curvature <= 0:  # by rounding error
                break
            solution = solution + norm / curvature * direction
            decrease += norm**2 / curvature
            residual = residual - norm / curvature * image
            update = precondition(residual)
            fitted_update = self.evaluate_function(update)
            previous_norm, norm = norm, self.compute_inner_product(residual, update, fitted_update)
            if 0 <= norm <= STEP_TOLERANCE * decrease:  # norm estimates the remaining decrease
                return solution
            direction = update + norm / previous_norm * direction
            fitted_direction = fitted_update + norm / previous_norm * fitted_direction
        return None


class KernelObjective(Objective):
    """The paper's equation 6: `design` is the kernel matrix, with a weight per training row."""

    def evaluate_function(self, weights: np.ndarray) -> np.ndarray:
        multiply = get_blas_funcs("symv", [self.design])  # reads only half of the matrix
        return multiply(1, self.design.T, weights).astype(np.float64)

    def compute_inner_product(self, a: np.ndarray, b: np.ndarray, fitted_b: np.ndarray) -> float:
        return float(a @ fitted_b)

    def compute_gradient(
        self, weights: np.ndarray, fitted: np.ndarray, rows: RowIndices = ALL_ROWS
    ) -> np.ndarray:
        return self._compute_functional_gradient(weights, fitted, rows) @ self.design[rows]

    def compute_newton_direction(self, weights: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        # The kernel matrix, often singular, is a factor of both sides and cancels.
        curvature = self._compute_row_curvature(fitted)
        gradient = self._compute_functional_gradient(weights, fitted, ALL_ROWS)
        solution = self._solve_iteratively(
            gradient, lambda values: curvature * values, lambda r: r / (2 * self.regularization)
        )
        if solution is None:
            hessian = self._add_penalty_curvature(curvature[:, None] * self.design)
            solution = np.linalg.solve(hessian, gradient)
        return -solution

    def _compute_functional_gradient(
        self, weights: np.ndarray, fitted: np.ndarray, rows: RowIndices
    ) -> np.ndarray:
        """Return the weights of the gradient in the Hilbert space."""
        loss = compute_loss_derivative(fitted - self.target[rows], self.alpha)
        return (loss + 2 * self.regularization * len(weights) * weights[rows]) / len(fitted)


class LowRankObjective(Objective):
    """`design` holds features whose dot products approximate the kernel, the leading ones first."""

    def evaluate_function(self, weights: np.ndarray) -> np.ndarray:
        return (self.design @ weights.astype(self.design.dtype)).astype(np.float64)

    def compute_inner_product(self, a: np.ndarray, b: np.ndarray, fitted_b: np.ndarray) -> float:
        return float(a @ b)

    def compute_gradient(
        self, weights: np.ndarray, fitted: np.ndarray, rows: RowIndices = ALL_ROWS
    ) -> np.ndarray:
        loss = compute_loss_derivative(fitted - self.target[rows], self.alpha) / len(fitted)
        return self._multiply_transposed(loss, rows) + 2 * self.regularization * weights

    def compute_newton_direction(self, weights: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        curvature = self._compute_row_curvature(fitted)
        gradient = self.compute_gradient(weights, fitted)
        # Double precision marks an ill-conditioned problem, which needs the complete Hessian.
        rank = PRECONDITIONER_RANK if self.design.dtype == np.float32 else len(weights)
        leading_block = cho_factor(self._compute_hessian(curvature, rank), check_finite=False)

        def precondition_residual(residual: np.ndarray) -> np.ndarray:
            leading = cho_solve(leading_block, residual[:rank], check_finite=False)
            return np.concatenate([leading, residual[rank:] / (2 * self.regularization)])

        solution = self._solve_iteratively(
            gradient,
            lambda values: self._multiply_transposed(curvature * values),
            precondition_residual,
        )
        if solution is None:
            solution = np.linalg.solve(self._compute_hessian(curvature, len(weights)), gradient)
        return -solution

    def _compute_hessian(self, curvature: np.ndarray, rank: int) -> np.ndarray:
        """Return the Hessian of the first `rank` weights."""
        design = self.design[:, :rank]
        hessian = np.zeros((design.shape[1],) * 2)
        for start in range(0, len(design), HESSIAN_BATCH_ROWS):
            rows = slice(start, start + HESSIAN_BATCH_ROWS)
            weighted = np.multiply(np.sqrt(curvature[rows, None]), design[rows], dtype=design.dtype)
            hessian += weighted.T @ weighted
        return self._add_penalty_curvature(hessian)

    def _multiply_transposed(self, values: np.ndarray, rows: RowIndices = ALL_ROWS) -> np.ndarray:
        return (values.astype(self.design.dtype) @ self.design[rows]).astype(np.float64)
