"""What each kind of measurement should read in a state. Both filters work from these alone, so a
new kind needs no Jacobian.

Each takes a state, as `state` lays it out, and a row of its own settings, and fills `out`.
"""

import numpy as np

from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    cross,
    dot,
    exp,
    inverse,
    log,
    norm,
    product,
    quaternion,
    rotate,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.navigation.filter import state as s
from undrift.navigation.filter.state import angular_rate, specific_force, triple, value


@kernel
def _position_at(x: Floats, arm: Vector) -> Vector:
    return add(vector(x, s.POSITION), 1.0, rotate(quaternion(x, s.ATTITUDE), arm))


@kernel
def _velocity_at(x: Floats, arm: Vector) -> Vector:
    relative = rotate(quaternion(x, s.ATTITUDE), cross(angular_rate(x), arm))
    return add(vector(x, s.VELOCITY), 1.0, relative)


@kernel
def to_body(x: Floats, v: Vector) -> Vector:
    return rotate(inverse(quaternion(x, s.ATTITUDE)), v)


@kernel
def vehicle_frame(x: Floats) -> Quaternion:
    """q_bv."""
    correction = exp((0.0, value(x, s.MOUNTING), value(x, s.MOUNTING + 1)))
    return product(quaternion(x, s.VEHICLE_FRAME), correction)


@kernel
def position(x: Floats, arm: Floats, out: Floats) -> None:
    """Of a point on the body."""
    out[0], out[1], out[2] = _position_at(x, vector(arm, 0))


@kernel
def velocity(x: Floats, arm: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = _velocity_at(x, vector(arm, 0))


@kernel
def speed(x: Floats, arm: Floats, out: Floats) -> None:
    out[0] = norm(_velocity_at(x, vector(arm, 0)))


@kernel
def slip(x: Floats, arm_and_axes: Floats, out: Floats) -> None:
    """A point's velocity along two directions in the body."""
    v = to_body(x, _velocity_at(x, vector(arm_and_axes, 0)))
    for j in range(2):
        out[j] = dot(vector(arm_and_axes, 3 + 3 * j), v)


@kernel
def body_velocity(x: Floats, _: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = to_body(x, vector(x, s.VELOCITY))


@kernel
def resting_rate(x: Floats, earth_rate: Floats, out: Floats) -> None:
    """What a gyro at rest reads."""
    out[0], out[1], out[2] = add(triple(x, s.GYRO_BIAS), 1.0, to_body(x, vector(earth_rate, 0)))


@kernel
def resting(x: Floats, earth_rate: Floats, out: Floats) -> None:
    """Both at once, so that a smooth, slow turn on the move is not taken for the gyro's bias."""
    body_velocity(x, earth_rate, out)  # in the world's axes it would seem to show the heading
    resting_rate(x, earth_rate, out[3:])


@kernel
def pose(x: Floats, q_wb: Floats, out: Floats) -> None:
    """Position, and the rotation from a measured attitude, which should be zero."""
    out[0], out[1], out[2] = vector(x, s.POSITION)
    out[3], out[4], out[5] = log(product(quaternion(x, s.ATTITUDE), inverse(quaternion(q_wb, 0))))


# These take the vehicle's geometry from the state, in which it is estimated.


@kernel
def gnss_position(x: Floats, _: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = add(_position_at(x, triple(x, s.ANTENNA)), 1.0, triple(x, s.FIX_ERROR))


@kernel
def antenna(x: Floats, _: Floats, out: Floats) -> None:
    """Its position and velocity, on which every range and range rate depend."""
    out[0], out[1], out[2] = _position_at(x, triple(x, s.ANTENNA))
    out[3], out[4], out[5] = _velocity_at(x, triple(x, s.ANTENNA))


@kernel
def gnss_velocity(x: Floats, _: Floats, out: Floats) -> None:
    out[0], out[1], out[2] = _velocity_at(x, triple(x, s.ANTENNA))


@kernel
def wheel_speed(x: Floats, _: Floats, out: Floats) -> None:
    out[0] = (1 + value(x, s.WHEEL_SCALE)) * norm(_velocity_at(x, triple(x, s.AXLE)))


@kernel
def side_slip(x: Floats, _: Floats, out: Floats) -> None:
    """The axle's velocity to the left and upwards, less what tyres and suspension explain."""
    q_vb = inverse(vehicle_frame(x))
    forward, left, up = rotate(q_vb, to_body(x, _velocity_at(x, triple(x, s.AXLE))))
    # The measured force to the left holds the slip's own rate of change, and would be fitted to it.
    centripetal = rotate(q_vb, angular_rate(x))[2] * forward
    left += value(x, s.COMPLIANCE) * centripetal * forward
    up += value(x, s.COMPLIANCE + 1) * rotate(q_vb, specific_force(x))[0] * forward
    # As the accelerometer read it. Otherwise shrinking its scale would seem to lessen the slip.
    v, scale = rotate(inverse(q_vb), (0.0, left, up)), triple(x, s.ACCEL_SCALE)
    read = add(v, 1.0, (v[0] * scale[0], v[1] * scale[1], v[2] * scale[2]))
    out[0], out[1] = rotate(q_vb, read)[1:]


@kernel
def learned_velocity(x: Floats, sigmas_and_axes: Floats, out: Floats) -> None:
    v = to_body(x, vector(x, s.VELOCITY))
    for j in range(3):
        offset = sigmas_and_axes[j] * value(x, s.LEARNED_OFFSET + j)
        out[j] = dot(vector(sigmas_and_axes, 3 + 3 * j), v) + offset


@kernel
def stance(x: Floats, rate: Floats, out: Floats) -> None:
    """The velocity of the point on which a foot rolls, which takes the axle's place. In the
    world's axes it stays linear when a clipped swing has left a large error."""
    rolling = cross(add(vector(rate, 0), -1.0, triple(x, s.GYRO_BIAS)), triple(x, s.AXLE))
    rolling = rotate(quaternion(x, s.ATTITUDE), rolling)
    out[0], out[1], out[2] = add(vector(x, s.VELOCITY), 1.0, rolling)


def error_mask(*spans: tuple[int, int]) -> list[bool]:
    errors = range(s.CHANNELS + s.MOST_CHANNELS)
    return [any(first <= j < first + count for first, count in spans) for j in errors]


_MOTION = s.VELOCITY, s.GYRO_BIAS + 3 - s.VELOCITY
_BUILT_IN = {
    gnss_position: error_mask((s.POSITION, s.KINEMATIC), (s.FIX_ERROR, 4), (s.ANTENNA, 3)),
    antenna: error_mask((s.POSITION, s.CORE), (s.LATENCY, 1), (s.ANTENNA, 3)),
    position: error_mask((s.POSITION, s.CORE)),
    pose: error_mask((s.POSITION, s.CORE)),
    gnss_velocity: error_mask(_MOTION, (s.ACCEL_BIAS, 3), (s.LATENCY, 2), (s.ANTENNA, 3)),
    resting: error_mask(_MOTION),
    body_velocity: error_mask(_MOTION),
    wheel_speed: error_mask(_MOTION, (s.AXLE, 3), (s.WHEEL_SCALE, 2)),
    side_slip: error_mask(
        _MOTION, (s.MOUNTING, 2), (s.AXLE, 3), (s.COMPLIANCE, 2), (s.ACCEL_SCALE, 3)
    ),
    learned_velocity: error_mask(_MOTION, (s.LEARNED_OFFSET, 3)),
    stance: error_mask(_MOTION, (s.AXLE, 3)),
}
BUILT_IN = tuple(_BUILT_IN)
"""Those that the compiled loop can call. A model's kind is its place here."""
(
    GNSS_POSITION,
    RANGES,
    POSITION,
    POSE,
    GNSS_VELOCITY,
    RESTING,
    BODY_VELOCITY,
    WHEEL_SPEED,
    SIDE_SLIP,
    LEARNED_VELOCITY,
    STANCE,
    OTHER,
) = range(len(BUILT_IN) + 1)
DEPENDS_ON = np.array([*_BUILT_IN.values(), error_mask((s.POSITION, s.CORE))])
"""By kind: the errors along which a model is differentiated."""


@kernel
def is_anchor(kind: int) -> bool:
    """Whether it says where the body is. An anchor is believed in the end, if it keeps on."""
    return kind <= POSE


@kernel
def is_outside(kind: int) -> bool:
    """Whether it is an anchor or a GNSS velocity, which show the heading."""
    return kind <= GNSS_VELOCITY


@kernel
def is_assumption(kind: int) -> bool:
    """Whether it can stop being true, as when wheels skid."""
    return GNSS_VELOCITY <= kind <= LEARNED_VELOCITY


@kernel
def is_rest(kind: int) -> bool:
    return RESTING <= kind <= BODY_VELOCITY


@kernel
def latency(kind: int, x: Floats) -> float:
    if kind == WHEEL_SPEED:
        return value(x, s.WHEEL_LATENCY)
    if kind <= RANGES:
        return value(x, s.LATENCY)
    return value(x, s.LATENCY) + value(x, s.VELOCITY_LATENCY) if kind == GNSS_VELOCITY else 0.0


@kernel
def built_in(kind: int, x: Floats, settings: Floats, out: Floats) -> None:
    if kind == GNSS_POSITION:
        gnss_position(x, settings, out)
    elif kind == RANGES:
        antenna(x, settings, out)
    elif kind == POSITION:
        position(x, settings, out)
    elif kind == POSE:
        pose(x, settings, out)
    elif kind == GNSS_VELOCITY:
        gnss_velocity(x, settings, out)
    elif kind == RESTING:
        resting(x, settings, out)
    elif kind == BODY_VELOCITY:
        body_velocity(x, settings, out)
    elif kind == WHEEL_SPEED:
        wheel_speed(x, settings, out)
    elif kind == SIDE_SLIP:
        side_slip(x, settings, out)
    elif kind == STANCE:
        stance(x, settings, out)
    else:
        learned_velocity(x, settings, out)
