"""What firmware computes on request, and Python over whole arrays."""

from undrift.chain import gravity, pipeline
from undrift.core.algebra import add, quaternion, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel


@kernel
def acceleration(
    s: pipeline.State, p: pipeline.Parameters, q_wb: Floats, body: Floats, world: Floats
) -> None:
    """At the last sample, without gravity or the accelerometer's turn-on bias."""
    force = add(vector(s.output, 3), -1.0, vector(s.tracker.filter.accel_bias, 0))
    in_body, in_world = gravity.remove(
        quaternion(q_wb, 0), vector(s.output, 0), force, p.tracker.delay, 1.0
    )
    store(body, 0, in_body)
    store(world, 0, in_world)
