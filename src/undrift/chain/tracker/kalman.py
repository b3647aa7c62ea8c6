"""An error-state Kalman filter that integrates each sample, and is updated once a block.

The error is right-invariant: the true attitude is `exp(θ) R`, and the true velocity is
`exp(θ) v + δv`. Heading then neither affects nor is seen by a velocity in the body's axes.
"""

from typing import Annotated

import numpy as np

from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    basis,
    cross,
    dot,
    exp,
    matrix,
    normalised,
    product,
    quaternion,
    rotate,
    scaled,
    store,
    unit,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.records import Record

GYRO_BIAS, SCALE, ATTITUDE, ACCEL_BIAS, CRUISE, VELOCITY, SIZE = range(0, 19, 3)
"""Where the errors begin."""
HEADING = ATTITUDE + 2
CHANGING = 6
"""Errors that the transition changes: of velocity and attitude."""
PACKED = SIZE * (SIZE + 1) // 2
"""The covariance keeps only its lower triangle, row by row: a microcontroller has little RAM."""
PLACE = np.zeros((SIZE, SIZE), np.uint8)
"""Of each entry in the packed covariance."""
PLACE[np.tril_indices(SIZE)] = PLACE.T[np.tril_indices(SIZE)] = np.arange(PACKED)


class Filter(Record):
    q_wb: Annotated[Floats, 4]
    velocity: Annotated[Floats, 3]
    gyro_bias: Annotated[Floats, 3]
    scale: Annotated[Floats, 3]
    """The gyro's scale errors; or, in the first, the weight of its matrix's mode."""
    accel_bias: Annotated[Floats, 3]
    cruise: Annotated[Floats, 3]
    """The slow part of the velocity, in the body's axes."""
    elapsed: float
    """Since the last update, as are the next three."""
    delta_v: Annotated[Floats, 3]
    """The integral of the specific force in the world."""
    R_integral: Annotated[Floats, 3, 3]
    by_scale: Annotated[Floats, 3, 3]
    """The rotation in the world that a unit of each scale error would have given."""
    P: Annotated[Floats, PACKED]
    error: Annotated[Floats, SIZE]
    """What this block's measurements have found."""
    H: Annotated[Floats, SIZE]
    """The next measurement's Jacobian, which `update` clears."""
    HP: Annotated[Floats, SIZE]
    F: Annotated[Floats, SIZE, SIZE]
    P_prior: Annotated[Floats, PACKED]
    """For the smoother and the fit: the transition less I, and P before the measurements."""


@kernel
def variance_of(s: Filter, i: int) -> float:
    return s.P[PLACE[i, i]]


@kernel
def tilt_variance(s: Filter) -> float:
    return max(variance_of(s, ATTITUDE) + variance_of(s, ATTITUDE + 1), 0.0)


@kernel
def unpack(packed: Floats, P: Floats) -> None:
    for i in range(SIZE):
        for j in range(SIZE):
            P[i, j] = packed[PLACE[i, j]]


@kernel
def levelling_rotation(force: Vector) -> Quaternion:
    """One that takes this direction up."""
    up = unit(add(force, 1e-9, (0.0, 0.0, 1.0)))
    if up[2] > -0.5:
        return normalised((1 + up[2], up[1], -up[0], 0.0))
    return normalised((up[1], 1 - up[2], 0.0, up[0]))


@kernel
def integrate_row(s: Filter, i: int, row: Vector, dt: float, turn: Vector, scales: bool) -> None:
    """Of `R_wb`."""
    store(s.R_integral[i], 0, add(vector(s.R_integral[i], 0), dt, row))
    if scales:
        by_scale = turn[0] * row[0], turn[1] * row[1], turn[2] * row[2]
        store(s.by_scale[i], 0, add(vector(s.by_scale[i], 0), 1.0, by_scale))


@kernel
def integrate(s: Filter, rate: Vector, force: Vector, dt: float, scales: bool) -> None:
    """One sample, with its biases in it. With `scales`, the scale errors are taken off too."""
    turn = scaled(dt, add(rate, -1.0, vector(s.gyro_bias, 0)))
    if scales:
        turn = turn[0] * (1 - s.scale[0]), turn[1] * (1 - s.scale[1]), turn[2] * (1 - s.scale[2])
    q_wb = product(quaternion(s.q_wb, 0), exp(turn))
    store(s.q_wb, 0, q_wb)
    east, north, up = matrix(q_wb)
    force = add(force, -1.0, vector(s.accel_bias, 0))
    in_world = dot(east, force), dot(north, force), dot(up, force)
    store(s.delta_v, 0, add(vector(s.delta_v, 0), dt, in_world))
    integrate_row(s, 0, east, dt, turn, scales)
    integrate_row(s, 1, north, dt, turn, scales)
    integrate_row(s, 2, up, dt, turn, scales)
    s.elapsed += dt


@kernel
def integrate_mode(s: Filter, by_mode: Vector, dt: float) -> None:
    in_world = rotate(quaternion(s.q_wb, 0), by_mode)
    for i in range(3):
        s.by_scale[i, 0] += dt * in_world[i]


@subroutine
def project(s: Filter) -> float:
    """H P Hᵀ. It leaves H P in `HP`."""
    for j in range(SIZE):
        s.HP[j] = 0.0
    for i in range(SIZE):
        h = s.H[i]
        if h != 0:
            for j in range(SIZE):
                s.HP[j] += h * s.P[PLACE[i, j]]
    variance = 0.0
    for i in range(SIZE):
        variance += s.H[i] * s.HP[i]
    return max(variance, 0.0)


@kernel
def transition_row(s: Filter, n: int) -> int:
    """Puts the n-th of the `CHANGING` rows of F - I into `H`, and returns its index. The velocity
    goes first, as it depends on the attitude that was."""
    i = n % 3
    along = basis(i)
    if n < 3:
        leak = cross(along, (0.0, 0.0, -STANDARD_GRAVITY * s.elapsed))
        store(s.H, ATTITUDE, leak)
        store(s.H, ACCEL_BIAS, scaled(-1.0, vector(s.R_integral[i], 0)))
        along = add(cross(along, vector(s.velocity, 0)), 0.5, leak)
    for j in range(3):  # the attitude's drift, along that direction
        for k in range(3):
            s.H[GYRO_BIAS + j] -= along[k] * s.R_integral[k, j]
            s.H[SCALE + j] -= along[k] * s.by_scale[k, j]
    return (VELOCITY if n < 3 else ATTITUDE) + i


@kernel
def advance(s: Filter, i: int) -> None:
    """P = F P Fᵀ, where F is the identity with `H` added to its row i. Q is added later."""
    variance = project(s)
    s.P[PLACE[i, i]] += s.HP[i] + variance
    for j in range(SIZE):
        s.P[PLACE[i, j]] += s.HP[j]
        s.H[j] = s.error[j] = 0.0


@kernel
def propagate_state(s: Filter) -> None:
    """To the end of the block."""
    store(s.velocity, 0, add(vector(s.velocity, 0), 1.0, vector(s.delta_v, 0)))
    s.velocity[2] -= STANDARD_GRAVITY * s.elapsed


@kernel
def add_noise(s: Filter, first: int, count: int, variance: float) -> None:
    for i in range(first, first + count):
        s.P[PLACE[i, i]] += variance


@kernel
def widen(s: Filter, i: int, variance: float) -> None:
    """To this variance, if it is less."""
    s.P[PLACE[i, i]] = max(variance_of(s, i), variance)


@subroutine
def add_noise_along(s: Filter, first: int, direction: Vector, variance: float) -> None:
    for i in range(3):
        for j in range(i + 1):
            s.P[PLACE[first + i, first + j]] += variance * direction[i] * direction[j]


@subroutine
def forget(s: Filter, first: int, count: int) -> None:
    """Clears these errors' variances and correlations."""
    for i in range(first, first + count):
        for j in range(SIZE):
            s.P[PLACE[i, j]] = 0.0


@subroutine
def update(s: Filter, innovation: float, variance: float, gyro_share: float) -> None:
    """One measurement. The gyro's errors take only a share of their gain, as in a partial-update
    Schmidt filter, and the covariance allows for that."""
    weight = 1 / (project(s) + variance)
    for i in range(SIZE):
        innovation -= s.H[i] * s.error[i]
    for i in range(SIZE):
        gain = s.HP[i] * weight
        withheld = 1 - gyro_share if i < ATTITUDE else 0.0
        s.H[i] = 0.0
        s.error[i] += (1 - withheld) * gain * innovation
        gain *= 1 - withheld**2
        first = PLACE[i, 0]
        for j in range(i + 1):
            s.P[first + j] -= gain * s.HP[j]


@subroutine
def rotate_world(s: Filter, q: Quaternion) -> None:
    store(s.q_wb, 0, normalised(product(q, quaternion(s.q_wb, 0))))
    store(s.velocity, 0, rotate(q, vector(s.velocity, 0)))


@kernel
def inject(s: Filter) -> None:
    """Takes the errors into the state, and opens the next block."""
    rotate_world(s, exp(vector(s.error, ATTITUDE)))
    for j in range(3):
        s.gyro_bias[j] += s.error[GYRO_BIAS + j]
        s.scale[j] += s.error[SCALE + j]
        s.velocity[j] += s.error[VELOCITY + j]
        s.accel_bias[j] += s.error[ACCEL_BIAS + j]
        s.cruise[j] += s.error[CRUISE + j]
        s.delta_v[j] = s.R_integral[0, j] = s.R_integral[1, j] = s.R_integral[2, j] = 0.0
        s.by_scale[0, j] = s.by_scale[1, j] = s.by_scale[2, j] = 0.0
    s.elapsed = 0.0
