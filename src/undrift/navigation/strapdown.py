"""Strapdown integration in an east-north-up frame that is fixed to the ground at the start.

Rate and specific force are taken as linear between samples, which gives the coning and sculling
terms in closed form for any step. The frame does not travel with the vehicle, so there is no
transport rate and no trouble at the poles; on a round Earth, gravity tilts instead.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.algebra import (
    Quaternion,
    Vector,
    add,
    cross,
    exp,
    product,
    quaternion,
    rotate,
    scaled,
    vector,
)
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel
from undrift.core.earth import Earth, Place, gravity_at
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.rotations import rotation


@dataclass(frozen=True, eq=False)
class State:
    """An attitude, with a (3,) position in m and a velocity in m/s, east-north-up."""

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
        return cls(rotation(trajectory.q_wb[k]), trajectory.position[k], velocity)

    @property
    def packed(self) -> Floats:
        """(10,) position, velocity and the quaternion q_wb."""
        q_wb = self.R_wb.as_quat(scalar_first=True)
        return np.array([*self.position, *self.velocity, *q_wb], float)


Motion = tuple[Quaternion, Vector, Vector]
"""q_wb, position and velocity."""

GRAVITY_PERIOD = 0.1  # s between evaluations of gravity and its trend


@kernel
def step(
    motion: Motion,
    rates: tuple[Vector, Vector],
    forces: tuple[Vector, Vector],
    dt: float,
    gravity: Vector,
    earth_rate: Vector,
) -> Motion:
    """From one sample to the next."""
    (q, p, v), (w0, w1), (f0, f1) = motion, rates, forces
    delta_theta, delta_v = scaled(dt / 2, add(w0, 1.0, w1)), scaled(dt / 2, add(f0, 1.0, f1))
    second_order = dt * dt * (1 / 12)

    # The velocity increment in the body axes at the step's start, and then in the world's.
    rotation_compensation = cross(delta_theta, delta_v)
    delta_v = add(delta_v, 0.5, rotation_compensation)
    delta_v = add(delta_v, 1 / 6, cross(delta_theta, rotation_compensation))
    sculling = add(cross(w0, f1), 1.0, cross(f0, w1))
    delta_v = rotate(q, add(delta_v, second_order, sculling))
    delta_v = add(add(delta_v, -dt / 2, cross(earth_rate, delta_v)), dt, gravity)
    delta_v = add(delta_v, -2 * dt, cross(earth_rate, add(v, 0.5, delta_v)))

    q = product(q, exp(add(delta_theta, second_order, cross(w0, w1))))
    q = product(exp(scaled(-dt, earth_rate)), q)
    return q, add(p, dt, add(v, 0.5, delta_v)), add(v, 1.0, delta_v)


@compiled(error_model="numpy")
def integrate(
    t: Floats,
    gyro: Floats,
    accel: Floats,
    motion: Motion,
    earth_rate: Vector,
    place: Place,
) -> tuple[Floats, Floats, Floats]:
    """q_wb, position and velocity at every sample."""
    n = len(t)
    attitude, position, velocity = np.empty((n, 4)), np.empty((n, 3)), np.empty((n, 3))
    w1, f1 = (gyro[0, 0], gyro[0, 1], gyro[0, 2]), (accel[0, 0], accel[0, 1], accel[0, 2])
    g = g_rate = (0.0, 0.0, 0.0)
    evaluated = -np.inf
    for k in range(n):
        dt = t[k] - t[max(k - 1, 0)]
        w0, w1 = w1, (gyro[k, 0], gyro[k, 1], gyro[k, 2])
        f0, f1 = f1, (accel[k, 0], accel[k, 1], accel[k, 2])
        if t[k] - evaluated > GRAVITY_PERIOD:
            evaluated, here = t[k] - dt, motion[1]
            ahead = add(here, GRAVITY_PERIOD, motion[2])
            g = gravity_at(here, place)
            change = add(gravity_at(ahead, place), -1.0, g)
            g_rate = scaled(1 / GRAVITY_PERIOD, change)
        gravity = add(g, t[k] - dt / 2 - evaluated, g_rate)
        q, p, v = motion = step(motion, (w0, w1), (f0, f1), dt, gravity, earth_rate)
        for j in range(3):
            attitude[k, j], position[k, j], velocity[k, j] = q[j], p[j], v[j]
        attitude[k, 3] = q[3]
    return attitude, position, velocity


def frame_of(earth: Earth) -> tuple[Vector, Place]:
    """The Earth's rate and place, as compiled loops take them."""
    east, north, up = map(float, earth.rate)
    return (east, north, up), earth.place


def trajectory_of(log: ImuLog, q_wb: Floats, position: Floats, velocity: Floats) -> Trajectory:
    """At the last of a log's samples. It takes the arrays over, and checks only their ends: a
    fault in an integration lasts, and checking all would take as long as integrating."""
    arrays = {"t": log.t[-len(q_wb) :], "position": position, "q_wb": q_wb, "velocity": velocity}
    trajectory = Trajectory(log.t[-2:], position[-2:], q_wb[-2:], velocity[-2:], log.epoch_ns)
    for name, array in arrays.items():
        array.flags.writeable = False
        object.__setattr__(trajectory, name, array)
    return trajectory


def strapdown(log: ImuLog, start: State, earth: Earth) -> Trajectory:
    """The pose and velocity at every sample, from the state at the first."""
    x = start.packed
    motion = quaternion(x, 6), vector(x, 0), vector(x, 3)
    return trajectory_of(log, *integrate(log.t, log.gyro, log.accel, motion, *frame_of(earth)))
