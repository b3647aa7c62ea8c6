"""The first state: from a sensor at rest, or from a reference's first pose."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog, Trajectory, times_on
from undrift.core.rotations import OpenLoop, unit
from undrift.core.series import Grid, block_period
from undrift.navigation.strapdown import State
from undrift.preprocess.alignment import upright
from undrift.preprocess.rests import is_quiet

RATE_TOLERANCE = 1.25  # the factor within which a gyro must read the Earth's rate, to find north


def static_alignment(log: ImuLog, seconds: float, heading: float | None, earth: Earth) -> State:
    """Level from gravity over the log's first `seconds`.

    `heading` is that of the x axis (of y, if x is within 30° of vertical), in radians clockwise
    from north. With None, north is found from the Earth's rate.
    """
    first = log.between(log.t[0], log.t[0] + max(seconds, 2.5 * log.step))
    means = Grid(first.t, block_period(log.step)).mean(first.samples)
    rate, force = first.gyro.mean(axis=0), first.accel.mean(axis=0)
    if not is_quiet(means.mean(axis=0), means.std(axis=0)):
        raise UndriftError(
            f"the sensor moves in its first {seconds:g} s, so it cannot be levelled. Begin the "
            "log at rest, shorten --align, or give --from-reference."
        )
    if heading is None:
        level = np.linalg.norm(np.cross(unit(force), rate))
        if not earth.rate[1] / RATE_TOLERANCE < level < earth.rate[1] * RATE_TOLERANCE:
            raise UndriftError(
                f"north cannot be found: the gyro reads {np.degrees(level) * 3600:.3g} °/h "
                f"horizontally, and the Earth gives {np.degrees(earth.rate[1]) * 3600:.3g}. It "
                "takes --latitude, a long --align and a gyro good to about 1 °/h."
            )
        R_wb = levelled(force, 0.0, rate)
    else:
        R_wb = levelled(force, heading)
    return State(R_wb, np.zeros(3), np.zeros(3))


def reference_start(log: ImuLog, reference: Trajectory | None) -> tuple[float, State]:
    """The time and the state of the reference's first pose within the log, in a world with z up."""
    if reference is None:
        raise UndriftError("--from-reference needs a recording with a reference")
    t = times_on(log, reference)
    first = int(np.searchsorted(t, log.t[0] - log.step / 2))
    if first > len(t) - 2 or t[first] > log.t[-2]:
        raise UndriftError("the reference does not overlap the log. Give reference_offset.")
    reference = replace(reference, t=t).between(t[first], max(t[first] + 1, t[first + 1] + 1e-6))
    sample = min(int(np.searchsorted(log.t, t[first] - log.step / 2)), len(log.t) - 2)
    opening = log.between(log.t[sample], log.t[sample] + max(1, 2.5 * log.step))
    force = OpenLoop(opening.t, opening.gyro).at_samples.apply(np.array(opening.accel))
    force = reference.R_wb[0].apply(force.mean(axis=0))
    # The vehicle may be accelerating, so only the nearest axis says anything.
    reference, _ = upright(reference, force * (np.abs(force) == np.abs(force).max()))
    state = State.of(reference)
    moved = state.position + state.velocity * (log.t[sample] - t[first])
    return float(log.t[sample]), replace(state, position=moved)


def levelled(force: Floats, heading: float, pointer: Floats | None = None) -> Rotation:
    """The attitude with this force up, and a `pointer` on this heading: x, or y if x is steep."""
    up = unit(force)
    if pointer is None:
        pointer = np.eye(3)[int(abs(up[0]) > np.cos(np.pi / 6))]
    level = [np.sin(heading), np.cos(heading), 0]
    return Rotation.align_vectors([[0, 0, 1], level], np.array([up, pointer]), [np.inf, 1])[0]
