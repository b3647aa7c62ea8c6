"""Directions, and attitude from a gyro alone."""

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats


def unit(v: Floats) -> Floats:
    return v / np.maximum(np.linalg.norm(v, axis=-1, keepdims=True), 1e-300)


def angle_between(a: Floats, b: Floats) -> Floats:
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(a * b, axis=-1))


def best_rotation(a: Floats, b: Floats) -> Rotation:
    """The one that takes the vectors b nearest to a. SciPy's warns if they lie along a line."""
    u, _, vt = np.linalg.svd(a.T @ b)
    return Rotation.from_matrix(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt)


def cross_matrix(v: Floats) -> Floats:
    """(..., 3, 3) such that `cross_matrix(v) @ x` is v cross x."""
    return np.cross(np.eye(3), v[..., None, :])


def across(direction: Floats) -> Floats:
    """(..., 2, 3) two unit vectors at right angles to a unit vector and to each other."""
    first = unit(np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=-1)]))
    return np.stack([first, np.cross(direction, first)], axis=-2)


@njit(cache=True, inline="always")
def _turn(q: Floats, rate: Floats, seconds: float, out: Floats) -> None:
    """The xyzw quaternion q, turned on at this rate."""
    speed = np.sqrt(rate[0] ** 2 + rate[1] ** 2 + rate[2] ** 2) + 1e-300
    size, d = np.sin(speed * seconds / 2) / speed, np.cos(speed * seconds / 2)
    (x, y, z, w), a, b, c = q, size * rate[0], size * rate[1], size * rate[2]
    out[0] = w * a + x * d + y * c - z * b
    out[1] = w * b - x * c + y * d + z * a
    out[2] = w * c + x * b - y * a + z * d
    out[3] = w * d - x * a - y * b - z * c


@njit(cache=True)
def _chain(rates: Floats, steps: Floats) -> Floats:
    q = np.zeros((len(steps) + 1, 4))
    q[0, 3] = 1.0
    for k in range(len(steps)):
        _turn(q[k], rates[k], steps[k], q[k + 1])
    return q


@njit(cache=True)
def _turned(q: Floats, rates: Floats, steps: Floats) -> Floats:
    out = np.empty_like(q)
    for k in range(len(q)):
        _turn(q[k], rates[k], steps[k], out[k])
    return out


@njit(cache=True)
def body_increments(q_wb: Floats) -> Floats:
    """(n - 1, 3) the rotation vectors, in the body, between successive wxyz quaternions."""
    out = np.empty((len(q_wb) - 1, 3))
    for k in range(len(out)):
        (d, a, b, c), (w, x, y, z) = q_wb[k], q_wb[k + 1]
        real = d * w + a * x + b * y + c * z
        out[k, 0] = d * x - a * w - b * z + c * y
        out[k, 1] = d * y + a * z - b * w - c * x
        out[k, 2] = d * z - a * y + b * x - c * w
        size = np.sqrt(out[k, 0] ** 2 + out[k, 1] ** 2 + out[k, 2] ** 2) + 1e-300
        gain = np.copysign(2 * np.arctan2(size, abs(real)) / size, real)
        for j in range(3):
            out[k, j] *= gain
    return out


class OpenLoop:
    """`R_0b(t)`, which takes the body at time t to the body at the first sample.

    Samples are instantaneous rates, so each step turns by the mean of its two ends.
    """

    def __init__(self, t: Floats, gyro: Floats) -> None:
        self._t = t
        self._rate = (gyro[:-1] + gyro[1:]) / 2
        self._q = _chain(self._rate, np.diff(t))
        self.at_samples = Rotation.from_quat(self._q)

    def at(self, t: Floats) -> Rotation:
        before = np.clip(np.searchsorted(self._t, t, "right") - 1, 0, len(self._t) - 2)
        return Rotation.from_quat(_turned(self._q[before], self._rate[before], t - self._t[before]))
