"""The rest stage between rests: gyro bias from where gravity lies.

A gyro bias tilts the integrated attitude, so that gravity leaks into horizontal velocity, which
then grows without end. The velocity of a hand, a robot or a hovering drone does not. A Kalman
filter that expects it to stay near zero therefore sees the bias about the horizontal axes.

Only the bias is used: the attitude is never fed back into the rates. If velocity does run
away, as in a car, the estimate is dropped until the next rest.

The error state is bias (3), tilt (2) and horizontal velocity (2).
"""

from typing import Annotated

import numpy as np

from undrift.core import algebra
from undrift.core.algebra import Vector, add, dot, scaled, store, unit, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import REST_GATE, RestModel
from undrift.core.records import Record

SPEED = 1.0  # m/s: one sigma of true horizontal velocity, taken to last about a second
TILT_NOISE = 2e-4  # rad/√s
FORCE_NOISE = 0.03  # m/s/√s: covers what is left of the accelerometer's bias
FIRST_TILT = 0.3  # rad
LONGEST_STEP_NS = 250_000_000  # attitude is lost over a longer one


class LevelParameters(Record):
    on: bool
    spread: Annotated[Floats, 3]
    shift: float
    noise: Annotated[Floats, 7]


class LevelState(Record):
    gyro: Annotated[Floats, 3]
    bias: Annotated[Floats, 3]
    velocity: Annotated[Floats, 2]
    q_wb: Annotated[Floats, 4]
    R_integral: Annotated[Floats, 2, 3]
    elapsed: float
    P: Annotated[Floats, 7, 7]
    error: Annotated[Floats, 7]
    row: Annotated[Floats, 7]
    lost: bool


def configure(p: LevelParameters, model: RestModel) -> None:
    p.on, p.spread, p.shift = model.levelling, model.bias_spread, model.motion_shift
    p.noise = np.r_[model.motion_walk * model.bias_walk, [TILT_NOISE] * 2, [FORCE_NOISE] * 2]


@kernel
def reset(s: LevelState, p: LevelParameters) -> None:
    for j in range(3):
        s.P[j, j] = p.spread[j] ** 2


@kernel
def forget(s: LevelState, first: int, stop: int) -> None:
    for i in range(first, stop):
        for j in range(7):
            s.P[i, j] = s.P[j, i] = 0.0


@kernel
def restart_integral(s: LevelState) -> None:
    for j in range(3):
        s.R_integral[0, j] = s.R_integral[1, j] = 0.0
    s.elapsed = 0.0


@kernel
def start(s: LevelState, force: Vector) -> None:
    """Take the specific force as up, and forget everything but the bias."""
    up = unit(add(force, 1e-9, (0.0, 0.0, 1.0)))
    if up[2] > 0:
        store(s.q_wb, 0, algebra.normalised((1 + up[2], up[1], -up[0], 0.0)))
    else:
        store(s.q_wb, 0, algebra.normalised((up[1], 1 - up[2], 0.0, up[0])))
    s.velocity[0] = s.velocity[1] = 0.0
    restart_integral(s)
    forget(s, 3, 7)
    s.P[3, 3] = s.P[4, 4] = FIRST_TILT**2
    s.P[5, 5] = s.P[6, 6] = SPEED**2


@kernel
def propagate_covariance(s: LevelState) -> None:
    """P = (F P)', for the transition F over the block that has closed."""
    leak = STANDARD_GRAVITY * s.elapsed
    for j in range(7):
        s.P[5, j] += leak * s.P[4, j]
        s.P[6, j] -= leak * s.P[3, j]
        for k in range(3):
            s.P[3, j] += s.R_integral[0, k] * s.P[k, j]
            s.P[4, j] += s.R_integral[1, k] * s.P[k, j]
    for i in range(7):
        for j in range(i):
            s.P[i, j], s.P[j, i] = s.P[j, i], s.P[i, j]


@kernel
def measure_zero_velocity(s: LevelState, p: LevelParameters) -> None:
    propagate_covariance(s)
    propagate_covariance(s)
    for j in range(7):
        s.error[j] = 0.0
        s.P[j, j] += s.elapsed * p.noise[j] ** 2
        for i in range(j):  # or rounding would make it ever less symmetric
            s.P[i, j] = s.P[j, i]
    for m in range(5, 7):
        innovation = s.velocity[m - 5] - s.error[m]
        s.lost |= innovation**2 > REST_GATE**2 * (s.P[m, m] + SPEED**2)
        weight = 1 / (s.P[m, m] + SPEED**2 / s.elapsed)
        for j in range(7):
            s.row[j] = s.P[m, j]
        for i in range(7):
            s.error[i] += s.row[i] * weight * innovation
            for j in range(7):
                s.P[i, j] -= s.row[i] * s.row[j] * weight
    strayed = 0.0
    for j in range(3):
        s.bias[j] += s.error[j]
        strayed += (s.bias[j] / p.spread[j]) ** 2
    s.lost |= strayed > REST_GATE**2
    s.velocity[0] -= s.error[5]
    s.velocity[1] -= s.error[6]
    tilt = algebra.exp((-s.error[3], -s.error[4], 0.0))
    store(s.q_wb, 0, algebra.normalised(algebra.product(tilt, algebra.quaternion(s.q_wb, 0))))
    restart_integral(s)


@kernel
def integrate(s: LevelState, x: Floats, dt: float, restart: bool) -> None:
    gyro, force = vector(x, 0), vector(x, 3)
    if restart:
        start(s, force)
    elif not s.lost:
        rate = add(scaled(0.5, add(gyro, 1.0, vector(s.gyro, 0))), -1.0, vector(s.bias, 0))
        q_wb = algebra.product(algebra.quaternion(s.q_wb, 0), algebra.exp(scaled(dt, rate)))
        store(s.q_wb, 0, q_wb)
        east, north, _ = algebra.matrix(q_wb)
        s.velocity[0] += dot(east, force) * dt
        s.velocity[1] += dot(north, force) * dt
        store(s.R_integral[0], 0, add(vector(s.R_integral[0], 0), dt, east))
        store(s.R_integral[1], 0, add(vector(s.R_integral[1], 0), dt, north))
        s.elapsed += dt
    store(s.gyro, 0, gyro)


@kernel
def close_block(
    s: LevelState, p: LevelParameters, x: Floats, at_rest: bool, rest_variance: Floats
) -> None:
    if s.elapsed > 0 and not s.lost:
        measure_zero_velocity(s, p)
    if at_rest:  # which measures the bias far better
        if s.lost:
            start(s, vector(x, 3))
        s.lost = False
        forget(s, 0, 3)
        for j in range(3):
            s.bias[j] = 0.0
            s.P[j, j] = rest_variance[j] + (p.shift * p.spread[j]) ** 2
