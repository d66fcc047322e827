import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from burdencast.lib.progression.estimator import SmoothKernelRegressor
from burdencast.lib.progression.objective import (
    KernelObjective,
    LowRankObjective,
    compute_loss_curvature,
    compute_loss_derivative,
    compute_smoothed_loss,
)

X, Y = make_friedman1(60, noise=1, random_state=0)


@pytest.mark.parametrize("options", [{}, {"max_exact_rows": 5, "n_components": 150}])
def test_passes_scikit_learns_checks(options):
    check_estimator(SmoothKernelRegressor(**options), on_skip=None)


@given(st.floats(-50, 50), st.floats(0.01, 1000))
def test_loss_is_the_papers_formula(residual, alpha):
    z = Decimal(alpha) * Decimal(residual)
    expected = (2 + (-z).exp() + z.exp()).ln() / Decimal(alpha)
    assert compute_smoothed_loss(np.array(residual), alpha) == pytest.approx(float(expected))


@pytest.mark.parametrize("alpha", [1e-300, 1e-9, 10.0, 1e300])
def test_loss_never_overflows(alpha):
    residual = np.array([-1e305, -1e4, 0, 1e-300, 1e4, 1e305])
    with np.errstate(over="raise", invalid="raise"):
        values = [
            f(residual, alpha)
            for f in (compute_smoothed_loss, compute_loss_derivative, compute_loss_curvature)
        ]
    assert np.isfinite(values).all()
    assert (values[0] >= np.abs(residual)).all()


@pytest.mark.parametrize(
    ("objective_type", "design"), [(KernelObjective, rbf_kernel(X)), (LowRankObjective, X)]
)
def test_gradient_matches_finite_differences_and_batches_average_to_it(objective_type, design):
    objective = objective_type(design, Y - Y.mean(), 2.0, 0.01)
    weights = np.random.default_rng(0).normal(size=design.shape[1])
    gradient = objective.compute_gradient(weights, design @ weights)
    numerical = approx_fprime(weights, lambda w: objective.compute_cost(w, design @ w))
    assert gradient == pytest.approx(numerical, abs=1e-5)
    batches = np.arange(60).reshape(4, 15)
    estimates = [
        objective.compute_gradient(weights, design[rows] @ weights, rows) for rows in batches
    ]
    assert np.mean(estimates, axis=0) == pytest.approx(gradient)


def test_newton_agrees_with_a_general_optimiser_on_the_papers_equation():
    kernel, y = rbf_kernel(X, gamma=2.0), Y - Y.mean()

    def compute_cost(c):
        z = 3 * (kernel @ c - y)
        return np.log(2 + np.exp(-z) + np.exp(z)).mean() / 3 + 1e-3 * c @ kernel @ c

    reference = minimize(compute_cost, np.zeros(60))
    model = SmoothKernelRegressor(0.5, 3, 1e-3, scale_target=False).fit(X, y)
    assert compute_cost(model.dual_coef_) == pytest.approx(reference.fun, rel=1e-6)
    assert model.cost_curve_[-1] == pytest.approx(reference.fun, rel=1e-6)


@pytest.mark.parametrize(("sharpness", "regularization"), [(10, None), (2, 1e-5), (1e3, 1e-7)])
def test_iterated_newton_steps_reach_the_same_minimum(sharpness, regularization):
    """The full-rank approximation solves each step outright. A third of the rows are repeats."""
    x, y = make_friedman1(300, noise=1, random_state=2)
    x, y = np.vstack([x, x[:150]]), np.r_[y, y[150:]]
    iterated = SmoothKernelRegressor(None, sharpness, regularization).fit(x, y)
    direct = SmoothKernelRegressor(
        None, sharpness, regularization, max_exact_rows=1, n_components=450
    )
    assert iterated.predict(X) == pytest.approx(direct.fit(x, y).predict(X), rel=1e-3)


def test_a_small_alpha_is_kernel_ridge():
    """For small alpha the loss is a constant plus alpha u^2 / 4."""
    alpha = 1e-4
    model = SmoothKernelRegressor(1.0, alpha, 0.1 * alpha / 4 / 50, scale_target=False)
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.5).fit(X[:50], Y[:50])
    assert model.fit(X[:50], Y[:50]).predict(X[50:]) == pytest.approx(ridge.predict(X[50:]), 1e-4)


@pytest.mark.parametrize("alpha", [1e-9, 1e3, 1e15, 1e300])
@pytest.mark.parametrize("max_exact_rows", [10, 2000])
def test_newton_converges_for_any_alpha_with_repeated_rows(alpha, max_exact_rows):
    model = SmoothKernelRegressor(sharpness=alpha, max_exact_rows=max_exact_rows, n_components=30)
    with warnings.catch_warnings(action="error"):
        model.fit(np.vstack([X, X]), np.concatenate([Y, Y[::-1]]))
    assert np.isfinite(model.predict(X)).all()
    assert model.n_iter_ < 150


def test_adam_and_sgd_approach_the_minimum_with_the_papers_settings():
    x, y = load_diabetes(return_X_y=True)
    costs = {
        solver: SmoothKernelRegressor(0.5, 10, 1e-5, solver, scale_target=False, max_iter=2000)
        .fit(x[:360], y[:360] - y.mean())
        .cost_curve_
        for solver in ("newton", "adam", "sgd")
    }
    minimum = costs["newton"][-1]
    assert minimum <= costs["adam"][-1] < 1.015 * minimum
    assert np.diff(costs["adam"]).max() < 1e-6
    assert minimum <= costs["sgd"][-1] < 1.15 * minimum < costs["sgd"][0]


@pytest.mark.parametrize("solver", ["adam", "sgd"])
@pytest.mark.parametrize("max_exact_rows", [10, 2000])
def test_first_order_solvers_do_not_diverge_on_a_target_in_large_units(solver, max_exact_rows):
    model = SmoothKernelRegressor(
        solver=solver, scale_target=False, max_exact_rows=max_exact_rows, max_iter=50
    )
    assert model.fit(X, 1e9 * Y).cost_curve_[-1] < 1e9 * np.abs(Y).mean()


def test_stopping_early_is_reported():
    with pytest.warns(ConvergenceWarning):
        SmoothKernelRegressor(max_iter=1).fit(X, Y)


@pytest.mark.parametrize("max_exact_rows", [10, 2000])
def test_defaults_do_not_depend_on_units(max_exact_rows):
    model = SmoothKernelRegressor(max_exact_rows=max_exact_rows, n_components=30)
    plain = model.fit(X, Y).predict(X)
    moved = model.fit(1e3 * X + 1e10, 1e-6 * Y + 1).predict(1e3 * X + 1e10)
    assert (moved - 1) * 1e6 == pytest.approx(plain, rel=1e-4)


def test_outlier_magnitude_does_not_change_the_fit():
    def fit_with_outlier(outlier):
        return SmoothKernelRegressor().fit(X, np.r_[outlier, Y[1:]]).predict(X)

    assert fit_with_outlier(1e9) == pytest.approx(fit_with_outlier(100), rel=1e-4)


def test_full_rank_approximation_is_the_exact_model():
    approximate = SmoothKernelRegressor(max_exact_rows=10, n_components=60).fit(X, Y)
    exact = SmoothKernelRegressor().fit(X, Y)
    assert approximate.predict(X + 0.1) == pytest.approx(exact.predict(X + 0.1), rel=1e-4)


def test_many_rows_need_far_less_memory_than_their_kernel_matrix():
    x, y = make_friedman1(9000, noise=1, random_state=1)
    tracemalloc.start()
    model = SmoothKernelRegressor().fit(x[:8000], y[:8000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000**2 * 8 / 3
    assert np.abs(model.predict(x[8000:]) - y[8000:]).mean() < 1.3  # noise alone gives 0.8
