"""What each kind of measurement should read in a state. Both filters work from these alone, so a
new kind needs no Jacobian.

Each takes a state, as `manifold` lays it out, and a row of its own settings, and fills `out`.
"""

import numpy as np
from numba import njit

from undrift.core.algebra import (
    Vector,
    add,
    cross,
    inverse,
    log,
    product,
    quaternion,
    rotate,
    vector,
)
from undrift.core.arrays import Floats
from undrift.navigate.filter.manifold import ATTITUDE, BIAS, POSITION, VELOCITY, rate


@njit(cache=True)
def _velocity_at(x: Floats, arm: Vector) -> Vector:
    return add(vector(x, VELOCITY), 1, rotate(quaternion(x, ATTITUDE), cross(rate(x), arm)))


@njit(cache=True)
def position(x: Floats, arm: Floats, out: Floats) -> None:
    """Of a point on the body."""
    out[0], out[1], out[2] = add(
        vector(x, POSITION), 1, rotate(quaternion(x, ATTITUDE), vector(arm, 0))
    )


@njit(cache=True)
def velocity(x: Floats, arm: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = _velocity_at(x, vector(arm, 0))


@njit(cache=True)
def speed(x: Floats, arm: Floats, out: Floats) -> None:
    v = _velocity_at(x, vector(arm, 0))
    out[0] = np.sqrt(v[0] ** 2 + v[1] ** 2 + v[2] ** 2)


@njit(cache=True)
def slip(x: Floats, arm_and_axes: Floats, out: Floats) -> None:
    """A point's velocity along two directions in the body."""
    v = rotate(inverse(quaternion(x, ATTITUDE)), _velocity_at(x, vector(arm_and_axes, 0)))
    for j in range(2):
        axis = vector(arm_and_axes, 3 + 3 * j)
        out[j] = axis[0] * v[0] + axis[1] * v[1] + axis[2] * v[2]


@njit(cache=True)
def body_velocity(x: Floats, _: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = rotate(inverse(quaternion(x, ATTITUDE)), vector(x, VELOCITY))


@njit(cache=True)
def resting_rate(x: Floats, earth_rate: Floats, out: Floats) -> None:
    """What a gyro at rest reads."""
    felt = rotate(inverse(quaternion(x, ATTITUDE)), vector(earth_rate, 0))
    out[0], out[1], out[2] = add(vector(x, BIAS), 1, felt)


@njit(cache=True)
def resting(x: Floats, earth_rate: Floats, out: Floats) -> None:
    """Both at once, so that a smooth, slow turn on the move is not taken for the gyro's bias."""
    out[0], out[1], out[2] = vector(x, VELOCITY)
    resting_rate(x, earth_rate, out[3:])


@njit(cache=True)
def pose(x: Floats, q_wb: Floats, out: Floats) -> None:
    """Position, and the rotation from a measured attitude, which should be zero."""
    out[0], out[1], out[2] = vector(x, POSITION)
    out[3], out[4], out[5] = log(product(quaternion(x, ATTITUDE), inverse(quaternion(q_wb, 0))))


BUILT_IN = (position, pose, velocity, speed, slip, body_velocity, resting)
RESTING = BUILT_IN.index(resting)
ANCHORS = 2
"""The first so many say where the body is, and are believed in the end if they keep saying so."""


@njit(cache=True)
def built_in(kind: int, x: Floats, settings: Floats, out: Floats) -> None:
    if kind == 0:
        position(x, settings, out)
    elif kind == 1:
        pose(x, settings, out)
    elif kind == 2:
        velocity(x, settings, out)
    elif kind == 3:
        speed(x, settings, out)
    elif kind == 4:
        slip(x, settings, out)
    elif kind == 5:
        body_velocity(x, settings, out)
    else:
        resting(x, settings, out)
