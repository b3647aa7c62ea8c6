"""The steps of a Kalman filter on the manifold, in place on a state x and its covariance P.

The two filters differ only in how they make a function linear. The error-state filter takes its
slope at the state. The unscented one fits a line through sigma points, and adds what the line
misses to the noise, which is the scaled unscented transform written another way.
"""

import numpy as np
from numba import njit

from undrift.core.algebra import Quaternion, Vector, quaternion, rotate, vector
from undrift.core.arrays import Floats
from undrift.navigate.filter.manifold import (
    ATTITUDE,
    BIAS,
    BIAS_ERROR,
    ERRORS,
    HEADING,
    SAMPLE,
    SIZE,
    VELOCITY,
    difference,
    retract,
    rewind,
)
from undrift.navigate.strapdown import integrate

REACH = np.sqrt(3.0)  # sigmas from the state to each point
_KURTOSIS = 2 - REACH**2 / ERRORS  # beta, less alpha squared
_NUDGE = 1e-6
_LASTING = 1.0  # s for which second-order errors are taken to hold
_WIDEST_HEADING = 1.7  # rad: sigma points must not wrap


@njit(cache=True)
def _skew(v: Floats) -> Floats:
    return np.array(((0.0, -v[2], v[1]), (v[2], 0.0, -v[0]), (-v[1], v[0], 0.0)))


@njit(cache=True)
def cholesky(matrix: Floats) -> Floats:
    """It passes over a direction with no variance, where LAPACK's would raise."""
    n = len(matrix)
    lower = np.zeros((n, n))
    for j in range(n):
        for i in range(j, n):
            left = matrix[i, j]
            for k in range(j):
                left -= lower[i, k] * lower[j, k]
            lower[i, j] = (
                left / lower[j, j] if i > j else np.sqrt(max(left, 1e-14 * matrix[j, j], 1e-30))
            )
    return lower


@njit(cache=True)
def _inverse_of_lower(lower: Floats) -> Floats:
    n = len(lower)
    inverse = np.zeros((n, n))
    for j in range(n):
        for i in range(j, n):
            left = 1.0 * (i == j)
            for k in range(j, i):
                left -= lower[i, k] * inverse[k, j]
            inverse[i, j] = left / lower[i, i]
    return inverse


@njit(cache=True)
def probes(x: Floats, P: Floats, unscented: bool, lag: float, gravity: float) -> Floats:
    """The states at which to try a function, `lag` seconds ago: x, and then those about it."""
    states, error = np.empty((1 + ERRORS * (1 + unscented), SIZE)), np.zeros(ERRORS)
    states[0] = x
    if unscented:
        steps = REACH * cholesky(P)
        for j in range(2 * ERRORS):
            retract(x, steps[:, j % ERRORS] * (1 if j < ERRORS else -1), states[1 + j])
    else:
        for j in range(ERRORS):
            error[j] = _NUDGE
            retract(x, error, states[1 + j])
            error[j] = 0.0
    if lag:
        for state in states:
            rewind(state, lag, gravity)
    return states


@njit(cache=True)
def _line(found: Floats, P: Floats) -> tuple[Floats, Floats, Floats]:
    """From a function's values at the `probes`: its mean, its slope, and the covariance of what
    the slope misses."""
    centre, ahead, width = found[0], found[1 : 1 + ERRORS], found.shape[1]
    if len(found) == 1 + ERRORS:
        slope = np.empty((width, ERRORS))
        for i in range(width):
            for j in range(ERRORS):
                slope[i, j] = (ahead[j, i] - centre[i]) / _NUDGE
        return centre.copy(), slope, np.zeros((width, width))
    behind = found[1 + ERRORS :]
    bend = (ahead + behind - 2 * centre) / (2 * REACH)
    shift = bend.sum(axis=0) / REACH
    slope = ((ahead - behind) / (2 * REACH)).T @ _inverse_of_lower(cholesky(P))
    return centre + shift, slope, bend.T @ bend + _KURTOSIS * np.outer(shift, shift)


@njit(cache=True)
def _move(
    x: Floats, t: Floats, samples: Floats, earth: Vector, place: Quaternion, path: Floats
) -> Floats:
    """Through the samples, of which the first is the last one before. Fills each one's position,
    velocity and attitude into `path`, and returns the mean over them of `[R_wb, R_wb f]`."""
    n = len(t)
    gyro, accel = np.empty((n, 3)), np.empty((n, 3))
    for k in range(n):
        for j in range(3):
            gyro[k, j], accel[k, j] = (
                samples[k, j] - x[BIAS + j],
                samples[k, 3 + j] - x[BIAS + 3 + j],
            )
    q, p, v = integrate(
        t, gyro, accel, quaternion(x, ATTITUDE), vector(x, 0), vector(x, VELOCITY), earth, place
    )
    mean = np.zeros((3, 4))
    for k in range(n):
        share = (t[min(k + 1, n - 1)] - t[max(k - 1, 0)]) / (2 * (t[-1] - t[0]))
        turn = quaternion(q[k], 0)
        for j, axis in enumerate(
            ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), vector(accel[k], 0))
        ):
            turned = rotate(turn, axis)
            for i in range(3):
                mean[i, j] += share * turned[i]
        for j in range(3):
            path[k, j], path[k, VELOCITY + j] = p[k, j], v[k, j]
        for j in range(4):
            path[k, ATTITUDE + j] = q[k, j]
    x[:BIAS] = path[n - 1]
    return mean


@njit(cache=True)
def _transition(mean: Floats, earth: Vector, dt: float) -> Floats:
    """Of the errors, over an interval with this mean attitude and force."""
    F, lean = np.eye(ERRORS), -_skew(mean[:, 3])
    spin = _skew(np.array(earth))
    for i in range(3):
        F[i, 3 + i] = dt
        for j in range(3):
            R = mean[i, j]
            leak = lean[i, 0] * mean[0, j] + lean[i, 1] * mean[1, j] + lean[i, 2] * mean[2, j]
            F[i, 6 + j], F[3 + i, 6 + j] = lean[i, j] * dt**2 / 2, lean[i, j] * dt
            F[i, 9 + j], F[3 + i, 9 + j] = -leak * dt**3 / 6, -leak * dt**2 / 2
            F[i, 12 + j], F[3 + i, 12 + j], F[6 + i, 9 + j] = -R * dt**2 / 2, -R * dt, -R * dt
            F[3 + i, 3 + j] -= 2 * spin[i, j] * dt
            F[6 + i, 6 + j] -= spin[i, j] * dt
    return F


@njit(cache=True)
def _second_order(P: Floats, force: Floats) -> float:
    """A squared density for the force in products of attitude errors, which neither a slope nor
    points along axes can see. Without it, a filter that lacks its heading learns false biases."""
    tilt, heading = P[ATTITUDE, ATTITUDE] + P[ATTITUDE + 1, ATTITUDE + 1], P[HEADING, HEADING]
    level, upright = force[0] ** 2 + force[1] ** 2, force[2] ** 2
    return float(_LASTING * (upright * tilt * (heading + tilt) + level * heading**2) / 2)


@njit(cache=True)
def predict(
    x: Floats,
    P: Floats,
    t: Floats,
    samples: Floats,
    noise: Floats,
    earth: Vector,
    place: Quaternion,
    unscented: bool,
    path: Floats,
) -> Floats:
    """Through a short run of samples, as `_move` takes them. `noise` is (2, 6) squared densities
    and walks. Returns the errors' transition."""
    dt = t[-1] - t[0]
    if unscented:
        states, errors = probes(x, P, True, 0.0, 0.0), np.zeros((1 + 2 * ERRORS, ERRORS))
        for j in range(1, len(states)):
            _move(states[j], t, samples, earth, place, path)
        mean = _move(x, t, samples, earth, place, path)
        for j in range(1, len(states)):
            errors[j] = difference(states[j], x)
        shift, F, missed = _line(errors, P)
        retract(x, shift, x)
        P[:] = F @ P @ F.T + missed
    else:
        mean = _move(x, t, samples, earth, place, path)
        F = _transition(mean, earth, dt)
        P[:] = F @ P @ F.T

    unmodelled = _second_order(P, mean[:, 3]) * dt
    for i in range(3):
        for j in range(3):
            gyro, accel = 0.0, unmodelled * (i == j)
            for k in range(3):
                gyro += mean[i, k] * mean[j, k] * noise[0, k] * dt
                accel += mean[i, k] * mean[j, k] * noise[0, 3 + k] * dt
            P[ATTITUDE + i, ATTITUDE + j] += gyro
            P[VELOCITY + i, VELOCITY + j] += accel
            P[i, VELOCITY + j] += accel * dt / 2
            P[VELOCITY + i, j] += accel * dt / 2
            P[i, j] += accel * dt**2 / 3
    for j in range(6):
        P[BIAS_ERROR + j, BIAS_ERROR + j] += noise[1, j] * dt
        # A twentieth of a second's smoothing keeps vibration out of lever arms and latency.
        for k in range(1, len(t)):
            x[SAMPLE + j] += (samples[k, j] - x[SAMPLE + j]) * min((t[k] - t[k - 1]) / 0.05, 1.0)
    if P[HEADING, HEADING] > _WIDEST_HEADING**2:
        shrink = _WIDEST_HEADING / np.sqrt(P[HEADING, HEADING])
        P[HEADING] *= shrink
        P[:, HEADING] *= shrink
    return F


@njit(cache=True)
def innovate(
    P: Floats, found: Floats, z: Floats, R: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """A measurement, and its model's values at the `probes`, as an innovation of unit covariance:
    that, its covariance with the errors, the innovation itself, and the log of its scale."""
    expected, H, missed = _line(found, P)
    shared = H @ P
    lower = cholesky(shared @ H.T + missed + R)
    white = _inverse_of_lower(lower)
    return white @ (z - expected), white @ shared, z - expected, np.sum(np.log(np.diag(lower)))


@njit(cache=True)
def update(P: Floats, innovation: Floats, shared: Floats, learn_bias: bool) -> Floats:
    """Shrinks P, and returns the error that the innovation shows. Biases that are not to be
    learned keep their value and their variance."""
    error = innovation @ shared
    for i in range(ERRORS):
        for j in range(i + 1):
            left = (P[i, j] + P[j, i]) / 2
            if learn_bias or j < BIAS_ERROR:
                for k in range(len(shared)):
                    left -= shared[k, i] * shared[k, j]
            P[i, j] = P[j, i] = left
    if not learn_bias:
        error[BIAS_ERROR:] = 0.0
    return error


@njit(cache=True)
def inject_and_reset(x: Floats, P: Floats, error: Floats) -> None:
    """Moves the state by an error, and P to the state's new heading."""
    retract(x, error, x)
    cos, sin = np.cos(error[HEADING]), np.sin(error[HEADING])
    for side in range(2):
        rows = P.T if side else P
        for j in range(ERRORS):
            east, north = rows[ATTITUDE, j], rows[ATTITUDE + 1, j]
            rows[ATTITUDE, j] = cos * east - sin * north
            rows[ATTITUDE + 1, j] = sin * east + cos * north
