"""Three ways to minimize the cost. Each yields the weights and fitted values after every step."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from sklearn.utils import gen_batches

from .objective import Objective, compute_median_magnitude

type Steps = Iterator[tuple[np.ndarray, np.ndarray]]

BATCH_ROWS = 32
# In units of the target's median magnitude. A sharper loss differs by less than rounding error.
MAX_ALPHA = 1e7
ADAM_DECAY_RATES = 0.9, 0.999  # of the gradient's first and second moments
ADAM_EPSILON = 1e-8


def iterate_newton(objective: Objective, tol: float) -> Steps:
    """Newton's method with line search; stops at the minimum.

    A sharp loss has no curvature far from the solution, so alpha is raised to its value in stages.
    """
    weights, fitted = _initialize_weights(objective)
    scale = compute_median_magnitude(objective.target)
    alpha = min(objective.alpha, MAX_ALPHA / scale)
    threshold = tol * scale * np.tanh(alpha * scale / 2)
    stage = replace(objective, alpha=min(alpha, 3 / scale))
    while True:
        direction = stage.compute_newton_direction(weights, fitted)
        step, change, descent = stage.search_line(weights, fitted, direction, 2.0)
        weights, fitted = weights + step * direction, fitted + step * change
        yield weights, fitted
        if stage.alpha == alpha:
            if descent <= threshold:
                return
        elif descent <= max(threshold, 0.01 / stage.alpha):
            stage = replace(objective, alpha=min(alpha, 4 * stage.alpha))


def iterate_adam(objective: Objective) -> Steps:
    """Adam's direction (Kingma and Ba, 2015) on all rows, with the step found by line search."""
    weights, fitted = _initialize_weights(objective)
    first_moment = second_moment = np.zeros_like(weights)
    first_decay, second_decay = ADAM_DECAY_RATES
    initial_step = 1.0
    while True:
        gradient = objective.compute_gradient(weights, fitted)
        first_moment = first_decay * first_moment + (1 - first_decay) * gradient
        second_moment = second_decay * second_moment + (1 - second_decay) * gradient**2
        # Bias correction only scales the direction, so the line search makes it unnecessary.
        direction = -first_moment / (np.sqrt(second_moment) + ADAM_EPSILON)
        step, change, _ = objective.search_line(weights, fitted, direction, initial_step)
        initial_step = 2 * step or initial_step
        weights, fitted = weights + step * direction, fitted + step * change
        yield weights, fitted


def iterate_sgd(objective: Objective, random: np.random.RandomState) -> Steps:
    """Stochastic gradient descent at a falling rate. A step is one shuffled pass over the rows."""
    weights, _ = _initialize_weights(objective)
    design = objective.design
    rate = compute_median_magnitude(objective.target) * len(design) / np.vdot(design, design)
    rate = min(rate, 0.5 / objective.regularization / len(design))  # or the penalty overshoots
    for epoch in count():
        order = random.permutation(len(design))
        for batch in gen_batches(len(design), BATCH_ROWS):
            rows = order[batch]
            gradient = objective.compute_gradient(weights, design[rows] @ weights, rows)
            weights = weights - rate / np.sqrt(1 + epoch / 100) * gradient
        yield weights, design @ weights


def _initialize_weights(objective: Objective) -> tuple[np.ndarray, np.ndarray]:
    row_count, weight_count = objective.design.shape
    return np.zeros(weight_count), np.zeros(row_count)
