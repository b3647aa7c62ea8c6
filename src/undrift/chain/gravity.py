"""Acceleration from specific force."""

from undrift.core.algebra import Quaternion, Vector, add, cross, inverse, rotate
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY


@kernel
def remove(
    q_wb: Quaternion, rate: Vector, force: Vector, delay: float, up: float
) -> tuple[Vector, Vector]:
    """m/s² in the body's axes, and in those of a world whose z has the sign `up`."""
    force = add(force, -delay, cross(rate, force))  # the body has turned since the sample
    in_world = add(rotate(q_wb, force), -up, (0.0, 0.0, STANDARD_GRAVITY))
    return rotate(inverse(q_wb), in_world), in_world
