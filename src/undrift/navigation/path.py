"""From an estimator's states at some samples to a pose at every one."""

import numpy as np

from undrift.core.algebra import Vector, add, quaternion, store, vector
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.core.earth import Earth, Place, gravity_at
from undrift.core.logs import ImuLog, Trajectory
from undrift.navigation.filter.state import (
    ATTITUDE,
    KINEMATIC,
    POSITION,
    VELOCITY,
    corrected,
    difference,
    retract,
)
from undrift.navigation.strapdown import frame_of, step, trajectory_of


def densify(
    log: ImuLog, samples: Floats, rows: Ints, states: Floats, earth: Earth, smooth: bool
) -> Trajectory:
    """Each state, as `filter.state` lays it out, is carried on by the samples until the next. With
    `smooth`, the jump to that is spread over the time before it."""
    path = _propagate(log.t, samples, rows, states, *frame_of(earth))
    if smooth:
        _spread_jumps(log.t[rows[0] :], rows - rows[0], states, path)
    path[rows - rows[0]] = states[:, : path.shape[1]]
    position, velocity, q_wb = np.split(path, [VELOCITY, ATTITUDE], axis=1)
    return trajectory_of(log, q_wb, position, velocity)


@compiled(error_model="numpy")
def _propagate(
    t: Floats, samples: Floats, rows: Ints, states: Floats, earth_rate: Vector, place: Place
) -> Floats:
    path, sample = np.empty((len(t) - rows[0], KINEMATIC + 1)), np.empty(6)
    for n in range(len(rows)):
        x, stop = states[n], rows[n + 1] + 1 if n + 1 < len(rows) else len(t)
        motion = quaternion(x, ATTITUDE), vector(x, POSITION), vector(x, VELOCITY)
        middle = add(motion[1], (t[stop - 1] - t[rows[n]]) / 2, motion[2])
        gravity = gravity_at(middle, place)
        corrected(x, samples, rows[n], sample)
        for k in range(rows[n] + 1, stop):
            w0, f0 = vector(sample, 0), vector(sample, 3)
            corrected(x, samples, k, sample)
            rates, forces = (w0, vector(sample, 0)), (f0, vector(sample, 3))
            motion = step(motion, rates, forces, t[k] - t[k - 1], gravity, earth_rate)
            store(path[k - rows[0]], POSITION, motion[1] + motion[2] + motion[0])
    return path


@compiled(error_model="numpy")
def _spread_jumps(t: Floats, rows: Ints, states: Floats, path: Floats) -> None:
    jump, part = np.empty(KINEMATIC), np.empty(KINEMATIC)
    for n in range(1, len(rows)):
        difference(states[n], path[rows[n]], jump)
        for k in range(rows[n - 1] + 1, rows[n]):
            for j in range(KINEMATIC):
                part[j] = jump[j] * (t[k] - t[rows[n - 1]]) / (t[rows[n]] - t[rows[n - 1]])
            retract(path[k], part)
