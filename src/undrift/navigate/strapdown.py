"""Strapdown integration in an east-north-up frame that is fixed to the ground at the start.

Rate and specific force are taken as linear between samples, which gives the coning and sculling
terms in closed form for any step. The frame does not travel with the vehicle, so there is no
transport rate and no trouble at the poles; on a round Earth, gravity tilts instead.
"""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.earth import Earth, gravity_at
from undrift.core.logs import ImuLog, Trajectory

_V = tuple[float, float, float]
_Q = tuple[float, float, float, float]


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
def _cross(a: _V, b: _V) -> _V:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True)
def _add(a: _V, k: float, b: _V) -> _V:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@njit(cache=True)
def _scaled(k: float, a: _V) -> _V:
    return k * a[0], k * a[1], k * a[2]


@njit(cache=True)
def _exp(a: _V) -> _Q:
    square = a[0] * a[0] + a[1] * a[1] + a[2] * a[2]
    if square < 1e-3:  # the series is exact to rounding here, and several times quicker
        w = 1 - square * (1 / 8 - square * (1 / 384 - square / 46080))
        k = 0.5 - square * (1 / 48 - square * (1 / 3840 - square / 645120))
    else:
        angle = math.sqrt(square)
        w, k = math.cos(angle / 2), math.sin(angle / 2) / angle
    return w, k * a[0], k * a[1], k * a[2]


@njit(cache=True)
def _product(p: _Q, q: _Q) -> _Q:
    v = _add(_add(_cross(p[1:], q[1:]), p[0], q[1:]), q[0], p[1:])
    return p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3], v[0], v[1], v[2]


@njit(cache=True)
def _rotate(q: _Q, a: _V) -> _V:
    twice = _scaled(2, _cross(q[1:], a))
    return _add(_add(a, q[0], twice), 1, _cross(q[1:], twice))


@njit(cache=True)
def _integrate(
    t: Floats, gyro: Floats, accel: Floats, q: _Q, p: _V, v: _V, earth: _V, place: _Q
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
        turn, push = _scaled(dt / 2, _add(w0, 1, w1)), _scaled(dt / 2, _add(f0, 1, f1))

        # The velocity increment in the body axes at the step's start: rotation, then sculling.
        swing = _cross(turn, push)
        push = _add(_add(push, 1 / 2, swing), 1 / 6, _cross(turn, swing))
        push = _add(push, dt * dt / 12, _add(_cross(w0, f1), 1, _cross(f0, w1)))
        push = _rotate(q, push)
        push = _add(push, -dt / 2, _cross(earth, push))

        # Gravity changes so slowly that it is worked out ten times a second, with its trend.
        if t[k] - anchor > 0.1:
            anchor, ahead = t[k] - dt, _add(p, 0.1, v)
            g = gravity_at(p[0], p[1], p[2], place)
            g_rate = _scaled(10, _add(gravity_at(ahead[0], ahead[1], ahead[2], place), -1, g))
        since = t[k] - dt / 2 - anchor
        change = _add(push, dt, _add(g, since, g_rate))
        change = _add(change, -2 * dt, _cross(earth, _add(v, 0.5, change)))
        p, v = _add(p, dt, _add(v, 0.5, change)), _add(v, 1, change)

        coned = _add(turn, dt * dt / 12, _cross(w0, w1))
        q = _product(_exp(_scaled(-dt, earth)), _product(q, _exp(coned)))
        for j in range(3):
            attitude[k, j], position[k, j], velocity[k, j] = q[j], p[j], v[j]
        attitude[k, 3] = q[3]
    return attitude, position, velocity


def strapdown(log: ImuLog, start: State, earth: Earth) -> Trajectory:
    """The pose and velocity at every sample, from the state at the first."""
    q = start.R_wb.as_quat(scalar_first=True)
    initial = (tuple(map(float, x)) for x in (q, start.position, start.velocity, earth.rate))
    q_wb, position, velocity = _integrate(log.t, log.gyro, log.accel, *initial, earth.place)  # type: ignore[arg-type, call-arg]
    return Trajectory(log.t, position, q_wb, velocity, log.epoch_ns)
