"""The steps of a Kalman filter on the manifold, in place on a state x and its covariance P.

The two filters differ only in how they linearise a function. The error-state filter takes its
Jacobian at the state. The unscented one regresses it on sigma points and adds the residual
covariance to the noise, which is the scaled unscented transform written another way.

P is held in plain errors of position and velocity, which a reader can use. It is moved as the
right-invariant error's would be, by `_transport`.
"""

import math
from typing import NamedTuple

import numpy as np

from undrift.core.algebra import Quaternion, Vector, add, cross, quaternion, rotate, vector
from undrift.core.arrays import Floats, Mask
from undrift.core.compiled import compiled, kernel
from undrift.core.earth import gravity_at
from undrift.navigate.filter import models
from undrift.navigate.filter.state import (
    ACCEL_BIAS,
    ACCEL_SCALE,
    ATTITUDE,
    CORE,
    ERRORS,
    GYRO_BIAS,
    GYRO_SCALE,
    HEADING,
    KINEMATIC,
    LEARNED_OFFSET,
    MATRIX_COLUMN,
    MATRIX_ROW,
    POSITION,
    SAMPLE,
    SIZE,
    VELOCITY,
    copy,
    difference,
    retract,
    rewind,
    specific_force,
    value,
)
from undrift.navigate.filter.tuning import Tuning
from undrift.navigate.strapdown import step

SIGMA_POINT = math.sqrt(3.0)  # sigmas from the state
DIFFERENCE_STEP = 1e-6
LARGEST_HEADING_SIGMA = 1.7  # rad: sigma points must not wrap
_FORCE_ERRORS = (
    ATTITUDE,
    ATTITUDE + 1,
    *(k + j for k in (ACCEL_BIAS, ACCEL_SCALE) for j in range(3)),
)
_AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


class Setup(NamedTuple):
    """What stays the same through a run."""

    earth_rate: Vector
    place: Quaternion
    gravity: float
    unscented: bool
    adaptive: bool
    """Whether the noise follows the innovations."""
    splits: bool
    """Whether an unknown heading is split into hypotheses."""
    knows_speed: bool
    """Whether its own speed can tell rest from smooth cruising."""
    tuning: Tuning


@compiled(error_model="numpy", fastmath=True)
def multiply(a: Floats, b: Floats) -> Floats:
    """Quicker than BLAS where `a` is small and mostly zeros, as Jacobians are."""
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            if factor != 0.0:
                for j in range(b.shape[1]):
                    out[i, j] += factor * b[k, j]
    return out


@compiled(error_model="numpy", fastmath=True)
def add_product(a: Floats, b: Floats, out: Floats) -> None:
    """Adds `a @ b.T`, which must be symmetric, to the top left of `out`."""
    for i in range(len(a)):
        for j in range(i + 1):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[j, i] = out[i, j] = out[i, j] + total


@compiled(error_model="numpy")
def cholesky(matrix: Floats) -> Floats:
    """It passes over a direction with no variance, where LAPACK's would raise."""
    n = len(matrix)
    lower = np.zeros((n, n))
    for j in range(n):
        for i in range(j, n):
            left = matrix[i, j]
            for k in range(j):
                left -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = left / lower[j, j]
            else:
                lower[j, j] = math.sqrt(max(left, 1e-14 * matrix[j, j], 1e-30))
    return lower


@compiled(error_model="numpy", fastmath=True)
def solve_lower(lower: Floats, rows: Floats) -> None:
    """In place."""
    for i in range(len(lower)):
        for k in range(i):
            factor = lower[i, k]
            for j in range(rows.shape[1]):
                rows[i, j] -= factor * rows[k, j]
        factor = 1 / lower[i, i]
        for j in range(rows.shape[1]):
            rows[i, j] *= factor


@compiled(error_model="numpy")
def _sigma_points(x: Floats, P: Floats) -> Floats:
    """x, and then a pair for each column of P's root."""
    n, lower = len(P), cholesky(P)
    states, error = np.empty((1 + 2 * n, SIZE)), np.empty(n)
    copy(x, states[0])
    for k in range(2 * n):
        for j in range(n):
            error[j] = (1 - 2 * (k % 2)) * SIGMA_POINT * lower[j, k // 2]
        copy(x, states[1 + k])
        retract(states[1 + k], error)
    return states


@compiled(error_model="numpy")
def _regress(values: Floats, P: Floats) -> tuple[Floats, Floats, Floats]:
    """A function's mean, Jacobian and residual covariance, from its values at `_sigma_points`."""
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
        states = _sigma_points(x, P)
    else:
        states, error, count = np.empty((1 + len(P), SIZE)), np.zeros(KINEMATIC), 1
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
        return _regress(values, P)
    size, count = values.shape[1], 1
    H = np.zeros((size, len(P)))
    for j in range(len(P)):
        if models.DEPENDS_ON[kind, j]:
            for i in range(size):
                H[i, j] = (values[count, i] - values[0, i]) / DIFFERENCE_STEP
            count += 1
    return values[0], H, np.zeros((size, size))


@kernel
def corrected(x: Floats, samples: Floats, k: int, out: Floats) -> None:
    """A sample, less the state's biases and its errors of scale and axes."""
    for j in range(6):
        out[j] = samples[k, j] - value(x, GYRO_BIAS + j)
    unbiased = out[0], out[1], out[2], out[3], out[4], out[5]
    for j in range(ERRORS - GYRO_SCALE):
        out[MATRIX_ROW[j]] -= value(x, GYRO_SCALE + j) * unbiased[MATRIX_COLUMN[j]]


@compiled(error_model="numpy")
def _propagate(x: Floats, t: Floats, samples: Floats, setup: Setup) -> tuple[Floats, Floats]:
    """The state through the samples, of which the first is the last one before. Returns the
    means over them of `[R_wb, R_wb f]` and of the corrected sample."""
    motion = quaternion(x, ATTITUDE), vector(x, POSITION), vector(x, VELOCITY)
    duration, sample = t[-1] - t[0], np.empty(6)
    middle = add(motion[1], duration / 2, motion[2])
    gravity = gravity_at(middle[0], middle[1], middle[2], setup.place)
    mean, mean_sample = np.zeros((3, 4)), np.zeros(6)
    w1 = f1 = (0.0, 0.0, 0.0)
    for k in range(len(t)):
        corrected(x, samples, k, sample)
        w0, w1, f0, f1 = w1, vector(sample, 0), f1, vector(sample, 3)
        dt = t[k] - t[max(k - 1, 0)]
        if k:
            motion = step(motion, (w0, w1), (f0, f1), dt, gravity, setup.earth_rate)
        weight = (dt + t[min(k + 1, len(t) - 1)] - t[k]) / (2 * duration)
        x_axis, y_axis = rotate(motion[0], _AXES[0]), rotate(motion[0], _AXES[1])
        z_axis, force = cross(x_axis, y_axis), rotate(motion[0], f1)
        for i in range(3):
            mean[i, 0] += weight * x_axis[i]
            mean[i, 1] += weight * y_axis[i]
            mean[i, 2] += weight * z_axis[i]
            mean[i, 3] += weight * force[i]
        smoothing = min(dt / setup.tuning.smoothing_s, 1.0)
        for j in range(6):
            mean_sample[j] += weight * sample[j]
            x[SAMPLE + j] += smoothing * (samples[k, j] - x[SAMPLE + j])
    for j in range(3):
        x[POSITION + j], x[VELOCITY + j] = motion[1][j], motion[2][j]
    for j in range(4):
        x[ATTITUDE + j] = motion[0][j]
    return mean, mean_sample


@compiled(error_model="numpy")
def _transition(mean: Floats, sample: Floats, earth_rate: Vector, dt: float, n: int) -> Floats:
    """Its kinematic rows, over an interval with these means. The others are the identity's."""
    F, force = np.zeros((KINEMATIC, n)), (mean[0, 3], mean[1, 3], mean[2, 3])
    for j in range(3):
        axis = mean[0, j], mean[1, j], mean[2, j]
        by_attitude, by_gyro = cross(_AXES[j], force), cross(force, axis)
        by_earth = cross(_AXES[j], earth_rate)
        F[POSITION + j, POSITION + j], F[POSITION + j, VELOCITY + j] = 1.0, dt
        for i in range(3):
            F[POSITION + i, ATTITUDE + j] = by_attitude[i] * dt * dt / 2
            F[POSITION + i, GYRO_BIAS + j] = by_gyro[i] * dt * dt * dt / 6
            F[POSITION + i, ACCEL_BIAS + j] = -axis[i] * dt * dt / 2
            F[VELOCITY + i, VELOCITY + j] = _AXES[j][i] + 2 * by_earth[i] * dt
            F[VELOCITY + i, ATTITUDE + j] = by_attitude[i] * dt
            F[VELOCITY + i, GYRO_BIAS + j] = by_gyro[i] * dt * dt / 2
            F[VELOCITY + i, ACCEL_BIAS + j] = -axis[i] * dt
            F[ATTITUDE + i, ATTITUDE + j] = _AXES[j][i] + by_earth[i] * dt
            F[ATTITUDE + i, GYRO_BIAS + j] = -axis[i] * dt
    for j in range(n - GYRO_SCALE):
        for i in range(KINEMATIC):
            F[i, GYRO_SCALE + j] = F[i, GYRO_BIAS + MATRIX_ROW[j]] * sample[MATRIX_COLUMN[j]]
    return F


@kernel
def _second_order(P: Floats, F: Floats, mean: Floats, dt: float, tuning: Tuning) -> Vector:
    """The squared density of the force in products of attitude errors, which neither a Jacobian nor
    points along axes can see. Without it, a filter that lacks its heading learns false biases."""
    tilt, heading = P[ATTITUDE, ATTITUDE] + P[ATTITUDE + 1, ATTITUDE + 1], P[HEADING, HEADING]
    level, vertical = mean[0, 3] ** 2 + mean[1, 3] ** 2, mean[2, 3] ** 2
    force = 0.0  # the variance of the level force's error, from tilt, bias and scale
    for axis in range(VELOCITY, VELOCITY + 2):
        for i in _FORCE_ERRORS:
            for j in _FORCE_ERRORS:
                if max(i, j) < len(P):
                    force += F[axis, i] * P[i, j] * F[axis, j] / (dt * dt)
    by_heading = tuning.force_products_s * force * heading / 2
    by_heading += tuning.heading_products_s * level * heading**2 / 2
    by_tilt = tuning.tilt_products_s * vertical * tilt**2 / 2
    return by_heading, by_heading, by_tilt


@kernel
def scale_error(P: Floats, j: int, factor: float) -> None:
    for i in range(len(P)):
        P[i, j] *= factor
        P[j, i] *= factor


@compiled(error_model="numpy")
def predict(
    x: Floats, P: Floats, t: Floats, samples: Floats, noise: Floats, setup: Setup
) -> Floats:
    """Through a short run of samples, of which the first is the last one before. `noise` is
    (2, 6) squared densities and walks. Returns the transition's kinematic rows."""
    dt, n = t[-1] - t[0], len(P)
    if setup.unscented:
        states = _sigma_points(x, P)
        errors = np.zeros((len(states), KINEMATIC))
        mean, _ = _propagate(x, t, samples, setup)
        for k in range(1, len(states)):
            _propagate(states[k], t, samples, setup)
            difference(states[k], x, errors[k])
        shift, F, kinematic = _regress(errors, P)
        retract(x, shift)
    else:
        mean, sample = _propagate(x, t, samples, setup)
        F, kinematic = (
            _transition(mean, sample, setup.earth_rate, dt, n),
            np.zeros((KINEMATIC, KINEMATIC)),
        )
    FP = multiply(F, P)
    add_product(FP, F, kinematic)
    for i in range(KINEMATIC):
        for j in range(n):
            P[i, j] = P[j, i] = kinematic[i, j] if j < KINEMATIC else FP[i, j]
    _add_noise(x, P, F, mean, noise, dt, setup.tuning)
    if P[HEADING, HEADING] > LARGEST_HEADING_SIGMA**2:
        scale_error(P, HEADING, LARGEST_HEADING_SIGMA / math.sqrt(P[HEADING, HEADING]))
    return F


@kernel
def _add_noise(
    x: Floats, P: Floats, F: Floats, mean: Floats, noise: Floats, dt: float, tuning: Tuning
) -> None:
    unmodelled = _second_order(P, F, mean, dt, tuning)
    for i in range(3):
        for j in range(3):
            gyro, accel = 0.0, unmodelled[i] * dt * (i == j)
            for k in range(3):
                gyro += mean[i, k] * mean[j, k] * noise[0, k] * dt
                accel += mean[i, k] * mean[j, k] * noise[0, 3 + k] * dt
            P[ATTITUDE + i, ATTITUDE + j] += gyro
            P[VELOCITY + i, VELOCITY + j] += accel
            P[POSITION + i, VELOCITY + j] += accel * dt / 2
            P[VELOCITY + i, POSITION + j] += accel * dt / 2
            P[POSITION + i, POSITION + j] += accel * dt * dt / 3
    for j in range(6):
        P[GYRO_BIAS + j, GYRO_BIAS + j] += noise[1, j] * dt
    if len(P) > CORE:
        decay = math.exp(-dt / tuning.learned_offset_s)
        for j in range(LEARNED_OFFSET, LEARNED_OFFSET + 3):
            x[j + 1] *= decay
            scale_error(P, j, decay)
            P[j, j] += tuning.learned_offset**2 * (1 - decay * decay)
        for j in range(CORE, CORE + 2):
            P[j, j] += tuning.mounting_walk**2 * dt


@compiled(error_model="numpy")
def whiten(P: Floats, H: Floats, R: Floats, innovation: Floats) -> tuple[Floats, Floats, Floats]:
    """The innovation in its own sigmas, as a row; its covariance with the errors; and the
    Cholesky factor of its own."""
    cross_covariance, S, white = multiply(H, P), R.copy(), innovation.copy().reshape(-1, 1)
    add_product(cross_covariance, H, S)
    lower = cholesky(S)
    solve_lower(lower, cross_covariance)
    solve_lower(lower, white)
    return white.reshape(1, -1), cross_covariance, lower


@kernel
def _transport(P: Floats, error: Floats) -> None:
    """Carry P to the state that an error leads to, holding the invariant errors' covariance.

    Those are `dv + v x dtheta` and `dp + p x dtheta`. So a correction cannot make the heading
    seem observable where it is not.
    """
    for rows in range(2):
        for j in range(len(P) if rows == 0 else KINEMATIC):
            if rows == 0:
                angle = P[ATTITUDE, j], P[ATTITUDE + 1, j], P[HEADING, j]
            else:
                angle = P[j, ATTITUDE], P[j, ATTITUDE + 1], P[j, HEADING]
            for at in (POSITION, VELOCITY):
                change = cross(angle, vector(error, at))
                for i in range(3):
                    if rows == 0:
                        P[at + i, j] += change[i]
                    if rows == 1 or j >= KINEMATIC:
                        P[j, at + i] += change[i]


@kernel
def inject(x: Floats, P: Floats, error: Floats) -> None:
    """Move the state by an error. The tilt's error turns with the heading."""
    retract(x, error)
    cos, sin = math.cos(error[HEADING]), math.sin(error[HEADING])
    east, north = ATTITUDE, ATTITUDE + 1
    for j in range(len(P)):
        P[east, j], P[north, j] = (
            cos * P[east, j] - sin * P[north, j],
            sin * P[east, j] + cos * P[north, j],
        )
    for j in range(len(P)):
        P[j, east], P[j, north] = (
            cos * P[j, east] - sin * P[j, north],
            sin * P[j, east] + cos * P[j, north],
        )


@kernel
def _follow_gravity(x: Floats, P: Floats, error: Floats) -> None:
    """Before an error is injected. Until the body turns, gravity fixes only a sum of tilt and the
    accelerometer's errors, which holds on a sphere. Keep the state on it, and P along it."""
    tilt = models.to_body(x, (error[ATTITUDE], error[ATTITUDE + 1], 0.0))
    force, scaled = specific_force(x), len(P) > ACCEL_SCALE
    shift = cross(tilt, add(_force_error(error, force, scaled), -0.5, cross(tilt, force)))
    for i in range(3):
        x[ACCEL_BIAS + 1 + i] -= shift[i]
    for j in range(len(P)):
        change = cross(tilt, _force_error(P[j], force, scaled))
        for i in range(3):
            P[j, ACCEL_BIAS + i] -= change[i]
    for j in range(len(P)):
        change = cross(tilt, _force_error(P[:, j], force, scaled))
        for i in range(3):
            P[ACCEL_BIAS + i, j] -= change[i]


@kernel
def _force_error(error: Floats, force: Vector, scaled: bool) -> Vector:
    scale = vector(error, ACCEL_SCALE) if scaled else (0.0, 0.0, 0.0)
    by_scale = scale[0] * force[0], scale[1] * force[1], scale[2] * force[2]
    return add(vector(error, ACCEL_BIAS), 1.0, by_scale)


@compiled(error_model="numpy", fastmath=True)
def update(
    x: Floats,
    P: Floats,
    measurement: tuple[Floats, Floats, Floats],
    whitened: tuple[Floats, Floats, Floats],
    held: Mask,
    in_world: bool,
) -> Floats:
    """With a measurement's Jacobian, noise and innovation, and what `whiten` made of them.
    Returns the error that was injected. Errors that are `held` keep their value and variance.

    A Jacobian in the world's frame is the same at the corrected state, so P is carried there first
    and the gain found again. One in the body's frame is the same in the invariant errors.
    """
    white, cross_covariance, _ = whitened
    error = multiply(white, cross_covariance)[0]
    if in_world:
        _transport(P, error)
        white, cross_covariance, _ = whiten(P, *measurement)
        error = multiply(white, cross_covariance)[0]
    for i in range(len(P)):
        for k in range(len(cross_covariance)):
            factor = cross_covariance[k, i]
            if held[i]:
                error[i] = 0.0
                for j in range(len(P)):
                    P[i, j] -= 0.0 if held[j] else factor * cross_covariance[k, j]
            else:
                for j in range(len(P)):
                    P[i, j] -= factor * cross_covariance[k, j]
    if not in_world:
        _transport(P, error)
    if not held[ACCEL_BIAS]:
        _follow_gravity(x, P, error)
    inject(x, P, error)
    return error
