"""An error-state Kalman filter that integrates each sample, and is updated once a block.

The error is right-invariant: the true attitude is `exp(θ) R`, and the true velocity is
`exp(θ) v + δv`. Heading then neither affects nor is seen by a velocity in the body's axes.
"""

from typing import Annotated

from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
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
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.records import Record

ATTITUDE, GYRO_BIAS, MODE, VELOCITY, ACCEL_BIAS, SIZE = 0, 3, 6, 7, 10, 13
"""Where the errors begin. Each has three, but for the weight of the gyro matrix's mode."""
HEADING = ATTITUDE + 2


class Filter(Record):
    q_wb: Annotated[Floats, 4]
    velocity: Annotated[Floats, 3]
    gyro_bias: Annotated[Floats, 3]
    mode: float
    accel_bias: Annotated[Floats, 3]
    elapsed: float
    """Since the last update, as are the next three."""
    delta_v: Annotated[Floats, 3]
    """The integral of the specific force in the world."""
    R_integral: Annotated[Floats, 3, 3]
    mode_integral: Annotated[Floats, 3]
    """The rotation in the world that a unit of the mode would have given."""
    P: Annotated[Floats, SIZE, SIZE]
    error: Annotated[Floats, SIZE]
    """What this block's measurements have found."""
    H: Annotated[Floats, SIZE]
    """The next measurement's Jacobian, which `update` clears."""
    HP: Annotated[Floats, SIZE]
    tracks_drift: bool
    drift: Annotated[Floats, 2]
    """The tilt that the errors of the gyro's bias and mode have put into the corrected rates."""
    P_drift: Annotated[Floats, SIZE, 2]
    """The error state's cross-covariance with `drift`, whose own variance is never needed."""
    P_cross: Annotated[Floats, SIZE, SIZE]
    P_prior: Annotated[Floats, SIZE, SIZE]
    """For the smoother: `P F'`, and P before the measurements."""


@kernel
def levelling_rotation(force: Vector) -> Quaternion:
    """One that takes this direction up."""
    up = unit(add(force, 1e-9, (0.0, 0.0, 1.0)))
    if up[2] > -0.5:
        return normalised((1 + up[2], up[1], -up[0], 0.0))
    return normalised((up[1], 1 - up[2], 0.0, up[0]))


@kernel
def integrate(s: Filter, rate: Vector, force: Vector, dt: float) -> None:
    delta_theta = scaled(dt, add(rate, -1.0, vector(s.gyro_bias, 0)))
    q_wb = product(quaternion(s.q_wb, 0), exp(delta_theta))
    store(s.q_wb, 0, q_wb)
    east, north, up = matrix(q_wb)
    force = add(force, -1.0, vector(s.accel_bias, 0))
    in_world = dot(east, force), dot(north, force), dot(up, force)
    store(s.delta_v, 0, add(vector(s.delta_v, 0), dt, in_world))
    for j in range(3):
        s.R_integral[0, j] += dt * east[j]
        s.R_integral[1, j] += dt * north[j]
        s.R_integral[2, j] += dt * up[j]
    s.elapsed += dt


@kernel
def integrate_mode(s: Filter, by_mode: Vector, dt: float) -> None:
    in_world = rotate(quaternion(s.q_wb, 0), by_mode)
    store(s.mode_integral, 0, add(vector(s.mode_integral, 0), dt, in_world))


@kernel
def transition(s: Filter, P: Floats, columns: int) -> None:
    """P = F P, for the transition F over the block."""
    east, north, up = (
        vector(s.R_integral[0], 0),
        vector(s.R_integral[1], 0),
        vector(s.R_integral[2], 0),
    )
    by_mode = vector(s.mode_integral, 0)
    velocity, leak = vector(s.velocity, 0), STANDARD_GRAVITY * s.elapsed
    for j in range(columns):
        b_g = P[GYRO_BIAS, j], P[GYRO_BIAS + 1, j], P[GYRO_BIAS + 2, j]
        b_a = P[ACCEL_BIAS, j], P[ACCEL_BIAS + 1, j], P[ACCEL_BIAS + 2, j]
        by_bias = -dot(east, b_g), -dot(north, b_g), -dot(up, b_g)
        drift = add(by_bias, -P[MODE, j], by_mode)
        coupled = cross(velocity, drift)
        P[VELOCITY, j] += coupled[0] - dot(east, b_a) + leak * (P[ATTITUDE + 1, j] + drift[1] / 2)
        P[VELOCITY + 1, j] += coupled[1] - dot(north, b_a) - leak * (P[ATTITUDE, j] + drift[0] / 2)
        P[VELOCITY + 2, j] += coupled[2] - dot(up, b_a)
        P[ATTITUDE, j] += drift[0]
        P[ATTITUDE + 1, j] += drift[1]
        P[HEADING, j] += drift[2]


@kernel
def copy(source: Floats, target: Floats) -> None:
    for i in range(SIZE):
        for j in range(SIZE):
            target[i, j] = source[i, j]


@kernel
def begin_propagation(s: Filter) -> None:
    """Over the block that has closed. It leaves `P F'` in P, which a smoother needs."""
    store(s.velocity, 0, add(vector(s.velocity, 0), 1.0, vector(s.delta_v, 0)))
    s.velocity[2] -= STANDARD_GRAVITY * s.elapsed
    transition(s, s.P, SIZE)
    if s.tracks_drift:
        transition(s, s.P_drift, 2)
        for i in range(SIZE):
            for j in range(2):
                by_bias = dot(vector(s.R_integral[j], 0), vector(s.P[i], GYRO_BIAS))
                s.P_drift[i, j] -= by_bias + s.mode_integral[j] * s.P[i, MODE]
    for i in range(SIZE):
        for j in range(i):
            s.P[i, j], s.P[j, i] = s.P[j, i], s.P[i, j]


@kernel
def finish_propagation(s: Filter) -> None:
    """But for the process noise."""
    transition(s, s.P, SIZE)
    for i in range(SIZE):
        s.error[i] = 0.0
        for j in range(i):  # or rounding would make it ever less symmetric
            s.P[i, j] = s.P[j, i]


@kernel
def add_noise(s: Filter, first: int, variance: float) -> None:
    for j in range(first, first + 3):
        s.P[j, j] += variance


@kernel
def forget(s: Filter, first: int, count: int, variance: float) -> None:
    """Makes these errors independent of all others."""
    for i in range(first, first + count):
        for j in range(SIZE):
            s.P[i, j] = s.P[j, i] = 0.0
        s.P[i, i] = variance
        s.P_drift[i, 0] = s.P_drift[i, 1] = 0.0


@kernel
def forget_drift(s: Filter) -> None:
    s.drift[0] = s.drift[1] = 0.0
    for i in range(SIZE):
        s.P_drift[i, 0] = s.P_drift[i, 1] = 0.0


@kernel
def update_drift(s: Filter, innovation: float, weight: float, share: float) -> None:
    """Its part in `update`, where it takes the same share of its gain as the gyro's errors."""
    for j in range(2):
        gain = 0.0
        for i in range(SIZE):
            gain += s.H[i] * s.P_drift[i, j] * weight
        s.drift[j] += share * gain * innovation
        for i in range(SIZE):
            s.P_drift[i, j] -= gain * s.HP[i]
        for i in range(GYRO_BIAS, MODE + 1):
            s.P_drift[i, j] += (1 - share) ** 2 * gain * s.HP[i]


@kernel
def update(s: Filter, innovation: float, variance: float, bias_share: float) -> None:
    """One measurement. The gyro's errors take only a share of their gain, as in a partial-update
    Schmidt filter, and the covariance allows for that."""
    for j in range(SIZE):
        s.HP[j] = 0.0
    for i in range(SIZE):
        h = s.H[i]
        if h != 0:
            innovation -= h * s.error[i]
            for j in range(SIZE):
                s.HP[j] += h * s.P[i, j]
    predicted = 0.0
    for i in range(SIZE):
        predicted += s.H[i] * s.HP[i]
    weight = 1 / (max(predicted, 0.0) + variance)
    if s.tracks_drift:
        update_drift(s, innovation, weight, bias_share)
    for i in range(SIZE):
        s.H[i] = 0.0
        gain = s.HP[i] * weight
        s.error[i] += gain * innovation
        for j in range(SIZE):
            s.P[i, j] -= gain * s.HP[j]
    if bias_share < 1:
        for i in range(GYRO_BIAS, MODE + 1):
            withheld = (1 - bias_share) * s.HP[i] * weight
            s.error[i] -= withheld * innovation
            for j in range(GYRO_BIAS, MODE + 1):
                s.P[i, j] += (1 - bias_share) * withheld * s.HP[j]


@kernel
def rotate_world(s: Filter, q: Quaternion) -> None:
    store(s.q_wb, 0, normalised(product(q, quaternion(s.q_wb, 0))))
    store(s.velocity, 0, rotate(q, vector(s.velocity, 0)))


@kernel
def inject(s: Filter) -> None:
    """Takes the errors into the state, and opens the next block."""
    rotate_world(s, exp(vector(s.error, ATTITUDE)))
    for j in range(3):
        s.gyro_bias[j] += s.error[GYRO_BIAS + j]
        s.velocity[j] += s.error[VELOCITY + j]
        s.accel_bias[j] += s.error[ACCEL_BIAS + j]
        s.delta_v[j] = s.R_integral[0, j] = s.R_integral[1, j] = s.R_integral[2, j] = 0.0
        s.mode_integral[j] = 0.0
    s.mode += s.error[MODE]
    s.elapsed = 0.0
