"""The one step in which the two filters differ.

The error-state filter takes a function's Jacobian at the state. The unscented one regresses it on
sigma points and adds the residual covariance to the noise, which is the scaled unscented transform
written another way.
"""

import math

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.compiled import compiled
from undrift.navigation.filter import models
from undrift.navigation.filter.kalman.linalg import add_product, cholesky, multiply, solve_lower
from undrift.navigation.filter.state import ATTITUDE, KINEMATIC, copy, retract, rewind
from undrift.navigation.filter.tuning import Setup

SIGMA_POINT = math.sqrt(3.0)  # sigmas from the state
DIFFERENCE_STEP = 1e-6


@compiled(error_model="numpy")
def sigma_points(x: Floats, P: Floats) -> Floats:
    """x, and then a pair for each column of P's root."""
    n, lower = len(P), cholesky(P)
    states, error = np.empty((1 + 2 * n, len(x))), np.empty(n)
    copy(x, states[0])
    for k in range(2 * n):
        for j in range(n):
            error[j] = (1 - 2 * (k % 2)) * SIGMA_POINT * lower[j, k // 2]
        copy(x, states[1 + k])
        retract(states[1 + k], error)
    return states


@compiled(error_model="numpy")
def regress(values: Floats, P: Floats) -> tuple[Floats, Floats, Floats]:
    """A function's mean, Jacobian and residual covariance, from its values at `sigma_points`."""
    n, size = len(P), values.shape[1]
    mean, slopes, curvature = values[0].copy(), np.empty((size, n)), np.zeros((size, n + 1))
    for i in range(size):
        for j in range(n):
            ahead, behind = values[1 + 2 * j, i] - values[0, i], values[2 + 2 * j, i] - values[0, i]
            slopes[i, j] = (ahead - behind) / (2 * SIGMA_POINT)
            curvature[i, j] = (ahead + behind) / (2 * SIGMA_POINT)
            mean[i] += curvature[i, j] / SIGMA_POINT
        # Beta, less alpha squared, weighs the shift of the mean.
        curvature[i, n] = (mean[i] - values[0, i]) * math.sqrt(2 - SIGMA_POINT**2 / n)
    inverse, residual = np.zeros((n, n)), np.zeros((size, size))
    for j in range(n):
        inverse[j, j] = 1.0
    solve_lower(cholesky(P), inverse)
    add_product(curvature, curvature, residual)
    return mean, multiply(slopes, inverse), residual


@compiled(error_model="numpy")
def probes(x: Floats, P: Floats, kind: int, lag: float, setup: Setup) -> Floats:
    """The states at which to evaluate a model, `lag` seconds ago: x, and then those about it."""
    if setup.unscented:
        states = sigma_points(x, P)
    else:
        states, error, count = np.empty((1 + len(P), len(x))), np.zeros(KINEMATIC), 1
        copy(x, states[0])
        for j in range(len(P)):
            if models.DEPENDS_ON[kind, j]:
                copy(x, states[count])
                if ATTITUDE <= j < KINEMATIC:
                    error[j] = DIFFERENCE_STEP
                    retract(states[count], error)
                    error[j] = 0.0
                else:
                    states[count, j + (j >= KINEMATIC)] += DIFFERENCE_STEP
                count += 1
        states = states[:count]
    for k in range(len(states)):
        seconds = lag + models.latency(kind, states[k])
        if seconds != 0.0:
            rewind(states[k], seconds, setup.gravity)
    return states


@compiled(error_model="numpy")
def linearise(values: Floats, P: Floats, kind: int, setup: Setup) -> tuple[Floats, Floats, Floats]:
    """A model's mean, Jacobian and residual covariance, from its values at the `probes`."""
    if setup.unscented:
        return regress(values, P)
    size, count = values.shape[1], 1
    H = np.zeros((size, len(P)))
    for j in range(len(P)):
        if models.DEPENDS_ON[kind, j]:
            for i in range(size):
                H[i, j] = (values[count, i] - values[0, i]) / DIFFERENCE_STEP
            count += 1
    return values[0], H, np.zeros((size, size))
