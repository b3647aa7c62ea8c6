"""Roll, pitch and yaw."""

import math

from undrift.core.arrays import Floats
from undrift.core.compiled import kernel

UNKNOWN = math.pi**2 / 3  # rad²: the variance of an angle that may be any


@kernel
def wrapped(angle: float) -> float:
    """Into [-π, π), from within a turn of that."""
    if angle >= math.pi:
        return angle - 2 * math.pi
    return angle + 2 * math.pi if angle < -math.pi else angle


@kernel
def from_quaternion(q_wb: Floats, angles: Floats) -> None:
    """In radians, with `R_wb = Rz(yaw) Ry(pitch) Rx(roll)`."""
    w, x, y, z = q_wb[0], q_wb[1], q_wb[2], q_wb[3]
    # Half-angle sums stay exact at a pitch of 90 degrees, where only one of the two is defined.
    plus, minus = math.atan2(z + x, w - y), math.atan2(z - x, w + y)
    rising, falling = (w + y) ** 2 + (z - x) ** 2, (w - y) ** 2 + (z + x) ** 2
    angles[0], angles[2] = wrapped(plus - minus), wrapped(plus + minus)
    angles[1] = 2 * math.atan2(math.sqrt(rising), math.sqrt(falling)) - math.pi / 2
