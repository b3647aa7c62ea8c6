"""Acceleration with gravity removed."""

from undrift.core.algebra import Quaternion, Vector, add, cross, inverse, rotate, store
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY


@kernel
def without_gravity(
    q_wb: Quaternion, rate: Vector, force: Vector, delay: float, up: float, out: Floats
) -> None:
    """Writes it in the body's axes, then in those of a world whose z has the sign `up`. The sample
    trails the attitude by `delay`, in which the body has turned."""
    force = add(force, -delay, cross(rate, force))
    in_world = add(rotate(q_wb, force), -up, (0.0, 0.0, STANDARD_GRAVITY))
    store(out, 0, rotate(inverse(q_wb), in_world))
    store(out, 3, in_world)
