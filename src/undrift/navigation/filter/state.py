"""The filter's state, and its errors.

The errors are indexed by the names below. A filter estimates the first `len(P)` of them, and holds
the others fixed. A state has the same order, with the quaternion q_wb in the attitude's place, so
that everything after it is one further on. It ends with what has no error of its own.

Truth is the state moved by its error on SE2(3). The attitude's error is about the world's axes: a
tilt, and then a rotation about the vertical. In that order a wrong heading, however large, leaves
what the accelerometer says of tilt and bias unchanged.
"""

import math

import numpy as np

from undrift.core.algebra import (
    Vector,
    add,
    exp,
    inverse,
    log,
    normalised,
    product,
    quaternion,
    rotate,
    scaled,
    store,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel

POSITION, VELOCITY, ATTITUDE, HEADING = 0, 3, 6, 8
GYRO_BIAS, ACCEL_BIAS = 9, 12
MOUNTING = 15
"""The vehicle's pitch and yaw, from `VEHICLE_FRAME`."""
LEARNED_OFFSET = 17
"""The lasting error of the learned velocity, in its own sigmas."""
FIX_ERROR = 20
"""The lasting error of the GNSS fixes."""
LATENCY = 23
VELOCITY_LATENCY = 24
"""What a receiver's velocity is later than its position."""
ANTENNA, AXLE = 25, 28
WHEEL_SCALE, WHEEL_LATENCY = 31, 32
COMPLIANCE = 33
"""Radians of side slip, and of pitch on the suspension, per m/s² of specific force."""
GYRO_SCALE, ACCEL_SCALE = 35, 38
CROSS_AXIS = 41
"""Six of the gyro, and three of the accelerometer, whose axes define the body's."""

KINEMATIC, CORE, VARYING, USUAL, ERRORS = GYRO_BIAS, MOUNTING, LATENCY, CROSS_AXIS, 50
"""How many errors there are: of the motion; with the biases; with all that changes in time; in a
filter; and in a smoother's first pass."""

# Only a filter that uses ranges has these, all in metres.
CLOCK = ERRORS
"""The receiver's, its drift, and that one's rate."""
SYSTEM_OFFSETS = CLOCK + 3
"""Of Galileo's, BeiDou's and QZSS's time from GPS's, as the receiver sees them."""
IONOSPHERE = SYSTEM_OFFSETS + 3
"""What is left of its delay at the zenith."""
CHANNELS = IONOSPHERE + 1
"""From here on, the slow error of each satellite in view."""
MOST_CHANNELS = 40

VEHICLE_FRAME = -4
"""At a state's end: the quaternion q_bv, of a frame with x forward and z up. Zero until known."""
SAMPLE = VEHICLE_FRAME - 6
"""Before that: the last few samples' mean, as they were read."""
SIZE = ERRORS + 1 - SAMPLE
"""Of a state with no receiver."""

MATRIX_ROW = np.array([0, 1, 2, 3, 4, 5, 0, 0, 1, 1, 2, 2, 3, 3, 4])
MATRIX_COLUMN = np.array([0, 1, 2, 3, 4, 5, 1, 2, 0, 2, 0, 1, 4, 5, 5])
"""Where the errors from `GYRO_SCALE` on stand in the matrix that is taken off a six-vector."""


def entries(first: int, count: int = 3) -> slice:
    """The part of a state that belongs to these errors, from `GYRO_BIAS` on."""
    return slice(first + 1, first + 1 + count)


@kernel
def value(x: Floats, error: int) -> float:
    return float(x[error + 1])


@kernel
def triple(x: Floats, error: int) -> Vector:
    return x[error + 1], x[error + 2], x[error + 3]


@kernel
def angular_rate(x: Floats) -> Vector:
    """In the body's axes. It includes the Earth's."""
    return add(vector(x, SAMPLE), -1.0, triple(x, GYRO_BIAS))


@kernel
def specific_force(x: Floats) -> Vector:
    return add(vector(x, SAMPLE + 3), -1.0, triple(x, ACCEL_BIAS))


@kernel
def corrected(x: Floats, samples: Floats, k: int, out: Floats) -> None:
    """A sample, less the state's biases and its errors of scale and axes."""
    for j in range(6):
        out[j] = samples[k, j] - value(x, GYRO_BIAS + j)
    unbiased = out[0], out[1], out[2], out[3], out[4], out[5]
    for j in range(ERRORS - GYRO_SCALE):
        out[MATRIX_ROW[j]] -= value(x, GYRO_SCALE + j) * unbiased[MATRIX_COLUMN[j]]


@kernel
def _heading_jacobian(angle: float) -> complex:
    """The left Jacobian of a rotation about the vertical, which acts on east + i north."""
    if abs(angle) < 1e-4:
        return complex(1 - angle * angle / 6, angle / 2)
    return complex(math.sin(angle), 1 - math.cos(angle)) / angle


@kernel
def retract(x: Floats, error: Floats) -> None:
    """Move a state by an error, in place."""
    east, north, heading = vector(error, ATTITUDE)
    jacobian = _heading_jacobian(heading)
    for at in (POSITION, VELOCITY):
        level = jacobian * complex(error[at], error[at + 1])
        x[at] += level.real
        x[at + 1] += level.imag
        x[at + 2] += error[at + 2]
    q = product(product(exp((0.0, 0.0, heading)), exp((east, north, 0.0))), quaternion(x, ATTITUDE))
    store(x, ATTITUDE, normalised(q))
    for j in range(KINEMATIC, len(error)):
        x[j + 1] += error[j]


@kernel
def difference(y: Floats, x: Floats, error: Floats) -> None:
    """Fill in the error that moves x to y."""
    q = product(quaternion(y, ATTITUDE), inverse(quaternion(x, ATTITUDE)))
    heading = log((q[0], 0.0, 0.0, q[3]))[2]
    east, north, _ = log(product(exp((0.0, 0.0, -heading)), q))
    error[ATTITUDE], error[ATTITUDE + 1], error[HEADING] = east, north, heading
    for at in (POSITION, VELOCITY):
        level = complex(y[at] - x[at], y[at + 1] - x[at + 1]) / _heading_jacobian(heading)
        error[at], error[at + 1], error[at + 2] = level.real, level.imag, y[at + 2] - x[at + 2]
    for j in range(KINEMATIC, len(error)):
        error[j] = y[j + 1] - x[j + 1]


@kernel
def rewind(x: Floats, seconds: float, gravity: float) -> None:
    """To a moment ago, in place, as if rate and acceleration had been steady."""
    q = quaternion(x, ATTITUDE)
    acceleration = add(rotate(q, specific_force(x)), -gravity, (0.0, 0.0, 1.0))
    q = product(q, exp(scaled(-seconds, angular_rate(x))))
    for j in range(3):
        x[POSITION + j] += seconds * (seconds / 2 * acceleration[j] - x[VELOCITY + j])
        x[VELOCITY + j] -= seconds * acceleration[j]
    store(x, ATTITUDE, q)


@kernel
def copy(source: Floats, target: Floats) -> None:
    """Quicker than assigning a slice, both to run and to compile."""
    for j in range(len(source)):
        target[j] = source[j]
