"""Strapdown integration in an east-north-up frame that is fixed to the ground at the start.

Rate and specific force are taken as linear between samples, which gives the coning and sculling
terms in closed form for any step. The frame does not travel with the vehicle, so there is no
transport rate and no trouble at the poles; on a round Earth, gravity tilts instead.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from undrift.core.algebra import Quaternion, Vector, add, cross, exp, product, rotate, scaled
from undrift.core.arrays import Floats
from undrift.core.earth import Earth, gravity_at
from undrift.core.recording.logs import ImuLog, Trajectory


@dataclass(frozen=True, eq=False)
class State:
    R_wb: Rotation
    position: Floats
    velocity: Floats

    @classmethod
    def of(cls, trajectory: Trajectory, k: int = 0) -> "State":
        """A trajectory's kth pose. Without velocities, from the tenth of a second that follows."""
        if trajectory.velocity is not None:
            velocity = trajectory.velocity[k]
        else:
            near = slice(k, max(k + 3, int(np.searchsorted(trajectory.t, trajectory.t[k] + 0.1))))
            t = trajectory.t[near] - trajectory.t[k]
            velocity = np.polyfit(t, trajectory.position[near], min(2, len(t) - 1))[-2]
        R_wb = Rotation.from_quat(np.array(trajectory.q_wb[k]), scalar_first=True)
        return cls(R_wb, trajectory.position[k], velocity)


@njit(cache=True)
def integrate(
    t: Floats,
    gyro: Floats,
    accel: Floats,
    q: Quaternion,
    p: Vector,
    v: Vector,
    earth: Vector,
    place: Quaternion,
) -> tuple[Floats, Floats, Floats]:
    attitude, position, velocity = (
        np.empty((len(t), 4)),
        np.empty((len(t), 3)),
        np.empty((len(t), 3)),
    )
    w1, f1 = (gyro[0, 0], gyro[0, 1], gyro[0, 2]), (accel[0, 0], accel[0, 1], accel[0, 2])
    g = g_rate = (0.0, 0.0, 0.0)
    anchor = -np.inf
    for k in range(len(t)):
        dt = t[k] - t[max(k - 1, 0)]
        w0, w1 = w1, (gyro[k, 0], gyro[k, 1], gyro[k, 2])
        f0, f1 = f1, (accel[k, 0], accel[k, 1], accel[k, 2])
        turn, push = scaled(dt / 2, add(w0, 1, w1)), scaled(dt / 2, add(f0, 1, f1))

        # The velocity increment in the body axes at the step's start: rotation, then sculling.
        swing = cross(turn, push)
        push = add(add(push, 1 / 2, swing), 1 / 6, cross(turn, swing))
        push = add(push, dt * dt / 12, add(cross(w0, f1), 1, cross(f0, w1)))
        push = rotate(q, push)
        push = add(push, -dt / 2, cross(earth, push))

        # Gravity changes so slowly that it is worked out ten times a second, with its trend.
        if t[k] - anchor > 0.1:
            anchor, ahead = t[k] - dt, add(p, 0.1, v)
            g = gravity_at(p[0], p[1], p[2], place)
            g_rate = scaled(10, add(gravity_at(ahead[0], ahead[1], ahead[2], place), -1, g))
        since = t[k] - dt / 2 - anchor
        change = add(push, dt, add(g, since, g_rate))
        change = add(change, -2 * dt, cross(earth, add(v, 0.5, change)))
        p, v = add(p, dt, add(v, 0.5, change)), add(v, 1, change)

        coned = add(turn, dt * dt / 12, cross(w0, w1))
        q = product(exp(scaled(-dt, earth)), product(q, exp(coned)))
        for j in range(3):
            attitude[k, j], position[k, j], velocity[k, j] = q[j], p[j], v[j]
        attitude[k, 3] = q[3]
    return attitude, position, velocity


def strapdown(log: ImuLog, start: State, earth: Earth) -> Trajectory:
    """The pose and velocity at every sample, from the state at the first."""
    q = start.R_wb.as_quat(scalar_first=True)
    initial = (tuple(map(float, x)) for x in (q, start.position, start.velocity, earth.rate))
    q_wb, position, velocity = integrate(log.t, log.gyro, log.accel, *initial, earth.place)  # type: ignore[arg-type, call-arg]
    return Trajectory(log.t, position, q_wb, velocity, log.epoch_ns)
