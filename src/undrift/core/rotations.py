"""Directions, and attitude from a gyro alone."""

from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.algebra import exp, inverse, log, product, quaternion, scaled, store, vector
from undrift.core.arrays import Floats, read_only
from undrift.core.compiled import compiled


def unit(v: Floats) -> Floats:
    return v / np.maximum(np.linalg.norm(v, axis=-1, keepdims=True), 1e-300)


def angle_between(a: Floats, b: Floats) -> Floats:
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(a * b, axis=-1))


def best_rotation(a: Floats, b: Floats) -> Rotation:
    """The one that takes the vectors b nearest to a. SciPy's warns if they lie along a line."""
    u, _, vt = np.linalg.svd(a.T @ b)
    return Rotation.from_matrix(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt)


def roll_pitch_heading(R_wb: Rotation) -> Floats:
    """(n, 3) as a pilot reads them, with x forward and z up: the right side down, the nose up, and
    clockwise from north."""
    x, y, z = np.moveaxis(R_wb.as_matrix(), -1, 0)
    pitch = np.arctan2(x[:, 2], np.hypot(x[:, 0], x[:, 1]))
    return np.column_stack(
        [np.arctan2(y[:, 2], z[:, 2]), pitch, np.arctan2(*x.T[:2]) % (2 * np.pi)]
    )


def cross_matrix(v: Floats) -> Floats:
    """(..., 3, 3) such that `cross_matrix(v) @ x` is v cross x."""
    return np.cross(np.eye(3), v[..., None, :])


def across(direction: Floats) -> Floats:
    """(..., 2, 3) two unit vectors at right angles to a unit vector and to each other."""
    first = unit(np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=-1)]))
    return np.stack([first, np.cross(direction, first)], axis=-2)


@compiled
def _products(p: Floats, q: Floats, invert: bool) -> Floats:
    out = np.empty((len(p), 4))
    for k in range(len(p)):
        right = quaternion(q[k], 0)
        store(out[k], 0, product(quaternion(p[k], 0), inverse(right) if invert else right))
    return out


def compose(p: Floats, q: Floats, invert: bool = False) -> Floats:
    """(n, 4) wxyz quaternions p times q, or times its inverse. SciPy takes ten times as long."""
    return _products(read_only(p), read_only(q), invert)


def rotation(q: Floats) -> Rotation:
    """From wxyz quaternions."""
    return Rotation.from_quat(q[..., [1, 2, 3, 0]])


@compiled
def body_increments(q_wb: Floats) -> Floats:
    """(n - 1, 3) the rotation vectors, in the body, between successive wxyz quaternions."""
    out = np.empty((len(q_wb) - 1, 3))
    for k in range(len(out)):
        store(out[k], 0, log(product(inverse(quaternion(q_wb[k], 0)), quaternion(q_wb[k + 1], 0))))
    return out


@compiled
def propagated(q: Floats, rates: Floats, seconds: Floats) -> Floats:
    """Each wxyz quaternion, after rotating at a rate in the body for so long."""
    out = np.empty((len(q), 4))
    for k in range(len(q)):
        step = exp(scaled(seconds[k], vector(rates[k], 0)))
        store(out[k], 0, product(quaternion(q[k], 0), step))
    return out


@compiled
def _integrated(rates: Floats, seconds: Floats) -> Floats:
    q = np.zeros((len(seconds) + 1, 4))
    q[0, 0] = 1.0
    for k in range(len(seconds)):
        step = exp(scaled(seconds[k], vector(rates[k], 0)))
        store(q[k + 1], 0, product(quaternion(q[k], 0), step))
    return q


class OpenLoop:
    """`R_0b(t)`, which takes the body at time t to the body at the first sample.

    Samples are instantaneous rates, so each step turns by the mean of its two ends.
    """

    def __init__(self, t: Floats, gyro: Floats) -> None:
        self._t = t
        self._rate = (gyro[:-1] + gyro[1:]) / 2
        self.q = _integrated(self._rate, np.diff(t))
        """(n, 4) wxyz, at the samples."""

    @cached_property
    def at_samples(self) -> Rotation:
        return rotation(self.q)

    def q_at(self, t: Floats) -> Floats:
        k = np.clip(np.searchsorted(self._t, t, "right") - 1, 0, len(self._t) - 2)
        return propagated(self.q.take(k, axis=0), self._rate.take(k, axis=0), t - self._t[k])

    def at(self, t: Floats) -> Rotation:
        return rotation(self.q_at(t))
