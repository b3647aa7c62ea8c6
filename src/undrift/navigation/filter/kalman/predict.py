"""The time update: the state through a run of samples, and its covariance with it."""

import math

import numpy as np

from undrift.core.algebra import Vector, add, cross, quaternion, rotate, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel
from undrift.core.earth import gravity_at
from undrift.navigation.filter.kalman.linalg import add_product, multiply, scale_error
from undrift.navigation.filter.kalman.linearise import regress, sigma_points
from undrift.navigation.filter.state import (
    ACCEL_BIAS,
    ACCEL_SCALE,
    ATTITUDE,
    CLOCK,
    CORE,
    ERRORS,
    GYRO_BIAS,
    GYRO_SCALE,
    HEADING,
    KINEMATIC,
    MATRIX_COLUMN,
    MATRIX_ROW,
    MOUNTING,
    POSITION,
    SAMPLE,
    VELOCITY,
    corrected,
    difference,
    retract,
)
from undrift.navigation.filter.tuning import Setup, Tuning
from undrift.navigation.strapdown import step

LARGEST_HEADING_SIGMA = 1.7  # rad: sigma points must not wrap
_FORCE_ERRORS = (
    ATTITUDE,
    ATTITUDE + 1,
    *(k + j for k in (ACCEL_BIAS, ACCEL_SCALE) for j in range(3)),
)
_AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@compiled(error_model="numpy")
def _propagate(x: Floats, t: Floats, samples: Floats, setup: Setup) -> tuple[Floats, Floats]:
    """The state through the samples, of which the first is the last one before. Returns the
    means over them of `[R_wb, R_wb f]` and of the corrected sample."""
    motion = quaternion(x, ATTITUDE), vector(x, POSITION), vector(x, VELOCITY)
    duration, sample = t[-1] - t[0], np.empty(6)
    middle = add(motion[1], duration / 2, motion[2])
    gravity = gravity_at(middle, setup.place)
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
    store(x, POSITION, motion[1] + motion[2] + motion[0])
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
    for j in range(min(n, ERRORS) - GYRO_SCALE):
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


@compiled(error_model="numpy")
def predict(
    x: Floats, P: Floats, t: Floats, samples: Floats, noise: Floats, setup: Setup
) -> Floats:
    """Through a short run of samples, of which the first is the last one before. `noise` is
    (2, 6) squared densities and walks. Returns the transition's kinematic rows."""
    dt, n = t[-1] - t[0], len(P)
    coasted = max(t[-1] - t[-2] - setup.tuning.longest_step_s, 0.0)  # a gap ends an epoch
    if coasted > 0:
        t = t.copy()
        t[-1] -= coasted
    if setup.unscented:
        states = sigma_points(x, P)
        errors = np.zeros((len(states), KINEMATIC))
        mean, _ = _propagate(x, t, samples, setup)
        for k in range(1, len(states)):
            _propagate(states[k], t, samples, setup)
            difference(states[k], x, errors[k])
        shift, F, kinematic = regress(errors, P)
        retract(x, shift)
    else:
        mean, sample = _propagate(x, t, samples, setup)
        F = _transition(mean, sample, setup.earth_rate, dt - coasted, n)
        kinematic = np.zeros((KINEMATIC, KINEMATIC))
    if coasted > 0:
        for i in range(3):
            x[POSITION + i] += coasted * x[VELOCITY + i]
            for j in range(n):
                F[POSITION + i, j] += coasted * F[VELOCITY + i, j]
    FP = multiply(F, P)
    add_product(FP, F, kinematic)
    for i in range(KINEMATIC):
        for j in range(n):
            P[i, j] = P[j, i] = kinematic[i, j] if j < KINEMATIC else FP[i, j]
    _add_noise(x, P, F, mean, noise, dt - coasted, setup.tuning)
    _add_coasting_noise(P, coasted, setup.tuning)
    _add_walks(x, P, noise, dt, setup.tuning)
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


@kernel
def _add_coasting_noise(P: Floats, dt: float, tuning: Tuning) -> None:
    angle = tuning.coasting_turn_rate * dt
    for i in range(3):
        P[VELOCITY + i, VELOCITY + i] += (tuning.coasting_acceleration * dt) ** 2
        P[POSITION + i, POSITION + i] += (tuning.coasting_acceleration * dt**2 / 2) ** 2
        P[ATTITUDE + i, ATTITUDE + i] += (
            angle if i == 2 else min(angle, tuning.coasting_tilt)
        ) ** 2


@kernel
def _add_walks(x: Floats, P: Floats, noise: Floats, dt: float, tuning: Tuning) -> None:
    """Of the states that wander through a gap too."""
    for j in range(6):
        P[GYRO_BIAS + j, GYRO_BIAS + j] += noise[1, j] * dt
    if len(P) > CORE:
        for j in range(MOUNTING, MOUNTING + 2):
            P[j, j] += tuning.mounting_walk**2 * dt
    if len(P) > ERRORS:
        _run_clock(x, P, dt, tuning)


@kernel
def _run_clock(x: Floats, P: Floats, dt: float, tuning: Tuning) -> None:
    bias, drift, rate = CLOCK, CLOCK + 1, CLOCK + 2
    for target, source, factor in ((bias, drift, dt), (bias, rate, dt * dt / 2), (drift, rate, dt)):
        x[target + 1] += factor * x[source + 1]
        for j in range(len(P)):
            P[target, j] += factor * P[source, j]
        for j in range(len(P)):
            P[j, target] += factor * P[j, source]
    for j in range(3):
        P[CLOCK + j, CLOCK + j] += tuning.clock_walk[j] ** 2 * dt


@kernel
def disturb(x: Floats, P: Floats, changes: Floats, j: int, decay: float, variance: float) -> None:
    """Between predictions, let an error decay and add noise to it. `changes` is (2, errors): the
    product of the decays and the sum of the noise since the last one, for the smoother."""
    if decay != 1.0:
        x[j + 1] *= decay
        scale_error(P, j, decay)
    P[j, j] += variance
    changes[0, j], changes[1, j] = decay * changes[0, j], decay * decay * changes[1, j] + variance
