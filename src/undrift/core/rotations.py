"""Directions, and attitude from a gyro alone."""

import numpy as np
from numba import njit
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats


def unit(v: Floats) -> Floats:
    return v / np.maximum(np.linalg.norm(v, axis=-1, keepdims=True), 1e-300)


def angle_between(a: Floats, b: Floats) -> Floats:
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(a * b, axis=-1))


def cross_matrix(v: Floats) -> Floats:
    """(..., 3, 3) such that `cross_matrix(v) @ x` is v cross x."""
    return np.cross(np.eye(3), v[..., None, :])


def across(direction: Floats) -> Floats:
    """(..., 2, 3) two unit vectors at right angles to a unit vector and to each other."""
    first = unit(np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=-1)]))
    return np.stack([first, np.cross(direction, first)], axis=-2)


@njit(cache=True)
def _chain(steps: Floats) -> Floats:
    """Running Hamilton product of xyzw quaternions, starting from the identity."""
    q = np.empty((len(steps) + 1, 4))
    x, y, z, w = 0.0, 0.0, 0.0, 1.0
    q[0] = x, y, z, w
    for k in range(len(steps)):
        a, b, c, d = steps[k]
        x, y, z, w = (
            w * a + x * d + y * c - z * b,
            w * b - x * c + y * d + z * a,
            w * c + x * b - y * a + z * d,
            w * d - x * a - y * b - z * c,
        )
        q[k + 1] = x, y, z, w
    return q


class OpenLoop:
    """`R_0b(t)`, which takes the body at time t to the body at the first sample.

    Samples are instantaneous rates, so each step turns by the mean of its two ends.
    """

    def __init__(self, t: Floats, gyro: Floats) -> None:
        self._t = t
        self._rate = (gyro[:-1] + gyro[1:]) / 2
        steps = Rotation.from_rotvec(self._rate * np.diff(t)[:, None])
        self.at_samples = Rotation.from_quat(_chain(steps.as_quat()))

    def at(self, t: Floats) -> Rotation:
        before = np.clip(np.searchsorted(self._t, t, "right") - 1, 0, len(self._t) - 2)
        rest = Rotation.from_rotvec(self._rate[before] * (t - self._t[before])[:, None])
        return self.at_samples[before] * rest
