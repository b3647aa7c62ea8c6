"""A filter's state, and its errors.

A state is 22 numbers: position, velocity, the quaternion q_wb, six biases, and the mean of the
last few samples as they were read. An error is 15: position, velocity, an attitude about the
world's axes, and the biases. Truth is the state moved by its error.

The attitude's error is a tilt and then a turn about the vertical. In that order a wrong heading,
however large, leaves what the accelerometer says of tilt and bias exactly as it was.
"""

import numpy as np
from numba import njit

from undrift.core.algebra import (
    Vector,
    add,
    exp,
    inverse,
    log,
    product,
    quaternion,
    rotate,
    scaled,
    vector,
)
from undrift.core.arrays import Floats

POSITION, VELOCITY, ATTITUDE, BIAS, SAMPLE, SIZE = 0, 3, 6, 10, 16, 22
ERRORS, HEADING, BIAS_ERROR = 15, 8, 9


@njit(cache=True)
def retract(x: Floats, error: Floats, out: Floats) -> None:
    """The state moved by an error. `out` may be x."""
    east, north, up = vector(error, ATTITUDE)
    q = product(product(exp((0.0, 0.0, up)), exp((east, north, 0.0))), quaternion(x, ATTITUDE))
    size = np.sqrt(q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2)
    for j in range(6):
        out[j], out[BIAS + j] = x[j] + error[j], x[BIAS + j] + error[BIAS_ERROR + j]
        out[SAMPLE + j] = x[SAMPLE + j]
    for j in range(4):
        out[ATTITUDE + j] = q[j] / size


@njit(cache=True)
def difference(y: Floats, x: Floats) -> Floats:
    """The error that moves x to y."""
    error = np.empty(ERRORS)
    whole = product(quaternion(y, ATTITUDE), inverse(quaternion(x, ATTITUDE)))
    up = log((whole[0], 0.0, 0.0, whole[3]))[2]
    east, north, _ = log(product(exp((0.0, 0.0, -up)), whole))
    for j in range(6):
        error[j], error[BIAS_ERROR + j] = y[j] - x[j], y[BIAS + j] - x[BIAS + j]
    error[ATTITUDE], error[ATTITUDE + 1], error[ATTITUDE + 2] = east, north, up
    return error


@njit(cache=True)
def rate(x: Floats) -> Vector:
    """In the body's axes, less its bias. It includes the Earth's."""
    return add(vector(x, SAMPLE), -1, vector(x, BIAS))


@njit(cache=True)
def rewind(x: Floats, seconds: float, gravity: float) -> None:
    """To a moment ago, in place, as if rate and acceleration had been steady."""
    q = quaternion(x, ATTITUDE)
    push = add(
        rotate(q, add(vector(x, SAMPLE + 3), -1, vector(x, BIAS + 3))), -gravity, (0.0, 0.0, 1.0)
    )
    q = product(q, exp(scaled(-seconds, rate(x))))
    for j in range(3):
        x[j] += seconds * (seconds / 2 * push[j] - x[VELOCITY + j])
        x[VELOCITY + j] -= seconds * push[j]
    for j in range(4):
        x[ATTITUDE + j] = q[j]
