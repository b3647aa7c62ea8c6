"""The measurement update, and the injection of its error into the state."""

import math

import numpy as np

from undrift.core.algebra import Vector, add, cross, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel
from undrift.navigation.filter import models
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.linalg import add_product, cholesky, multiply, solve_lower
from undrift.navigation.filter.measurements import MOST_NUMBERS
from undrift.navigation.filter.state import (
    ACCEL_BIAS,
    ACCEL_SCALE,
    ATTITUDE,
    HEADING,
    KINEMATIC,
    POSITION,
    VELOCITY,
    retract,
    specific_force,
)

ALL_FREE, BIASES_HELD, VEHICLE_FREE = range(3)
_HELD = ~np.array(
    [
        models.error_mask((0, s.CHANNELS + s.MOST_CHANNELS)),
        models.error_mask(
            (0, KINEMATIC), (s.FIX_ERROR, 3), (s.CLOCK, s.CHANNELS + s.MOST_CHANNELS)
        ),
        models.error_mask((s.MOUNTING, 2), (s.AXLE, 3), (s.COMPLIANCE, 2)),
    ]
)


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
    for j in range(len(P)):
        angle = P[ATTITUDE, j], P[ATTITUDE + 1, j], P[HEADING, j]
        for at in (POSITION, VELOCITY):
            change = cross(angle, vector(error, at))
            for i in range(3):
                P[at + i, j] += change[i]
                if j >= KINEMATIC:
                    P[j, at + i] += change[i]
    for j in range(KINEMATIC):
        angle = vector(P[j], ATTITUDE)
        for at in (POSITION, VELOCITY):
            change = cross(angle, vector(error, at))
            for i in range(3):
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
def _constrain_to_gravity(x: Floats, P: Floats, error: Floats) -> None:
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
    weight: float,
    free: int,
    in_world: bool,
    steady: bool,
) -> Floats:
    """With a measurement's Jacobian, noise and innovation, and what `whiten` made of them.
    Returns the error that was injected. The innovation's covariance is multiplied by `weight`.
    Errors that are not `free` keep their value and variance. A `steady` body has turned little.

    A Jacobian in the world's frame is the same at the corrected state, so P is carried there first
    and the gain found again. One in the body's frame is the same in the invariant errors.
    """
    (white, cross_covariance, _), held = whitened, _HELD[free]
    error = multiply(white, cross_covariance)[0]
    if in_world:
        for i in range(KINEMATIC):
            error[i] /= weight
        _transport(P, error)
        white, cross_covariance, _ = whiten(P, *measurement)
        error = multiply(white, cross_covariance)[0]
    rows = len(cross_covariance)
    if (
        rows > MOST_NUMBERS and free == ALL_FREE
    ):  # with so many, half of P by dot products is quicker
        columns = cross_covariance.T.copy()
        add_product(columns * (-1 / weight), columns, P)
        rows = 0
    for i in range(len(P)):
        error[i] /= weight
        for k in range(rows):
            factor = cross_covariance[k, i] / weight
            if held[i]:
                error[i] = 0.0
                for j in range(len(P)):
                    P[i, j] -= 0.0 if held[j] else factor * cross_covariance[k, j]
            else:
                for j in range(len(P)):
                    P[i, j] -= factor * cross_covariance[k, j]
    if not in_world:
        _transport(P, error)
    if steady and not held[ACCEL_BIAS]:
        _constrain_to_gravity(x, P, error)
    inject(x, P, error)
    return error
