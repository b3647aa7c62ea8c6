"""Directions, and attitude from a gyro alone."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from undrift.core import algebra
from undrift.core.algebra import (
    Quaternion,
    add,
    exp,
    inverse,
    log,
    product,
    quaternion,
    scaled,
    store,
    vector,
)
from undrift.core.arrays import Floats, Ints, norms, read_only
from undrift.core.compiled import kernel
from undrift.core.series import following

if TYPE_CHECKING:  # it is slow to import, and reading a log does not need it
    from scipy.spatial.transform import Rotation


def unit(v: Floats) -> Floats:
    return v / np.maximum(norms(v)[..., None], 1e-300)


def angle_between(a: Floats, b: Floats) -> Floats:
    return np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), np.sum(a * b, axis=-1))


def best_rotation(a: Floats, b: Floats) -> Rotation:
    """The one that takes the vectors b nearest to a. SciPy's warns if they lie along a line."""
    u, _, vt = np.linalg.svd(a.T @ b)
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt)


def cross_matrix(v: Floats) -> Floats:
    """(..., 3, 3) such that `cross_matrix(v) @ x` is v cross x."""
    return np.cross(np.eye(3), v[..., None, :])


def across(direction: Floats) -> Floats:
    """(..., 2, 3) two unit vectors at right angles to a unit vector and to each other."""
    first = unit(np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=-1)]))
    return np.stack([first, np.cross(direction, first)], axis=-2)


@kernel
def _products(p: Floats, q: Floats, invert_p: bool, invert_q: bool, out: Floats) -> None:
    for k in range(len(out)):
        a, b = quaternion(p[k * (len(p) > 1)], 0), quaternion(q[k * (len(q) > 1)], 0)
        store(out[k], 0, product(inverse(a) if invert_p else a, inverse(b) if invert_q else b))


def compose(p: Floats, q: Floats, invert: bool = False) -> Floats:
    """(n, 4) wxyz quaternions p times q, or times its inverse; either may be a single one. SciPy
    takes ten times as long."""
    out = np.empty(np.broadcast_shapes(p.shape, q.shape))
    _products(read_only(p).reshape(-1, 4), read_only(q).reshape(-1, 4), False, invert, out)
    return out


def rotation(q: Floats) -> Rotation:
    """From wxyz quaternions."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(q[..., [1, 2, 3, 0]])


@kernel
def _matrices(q: Floats, out: Floats) -> None:
    for k in range(len(q)):
        x, y, z = algebra.matrix(algebra.normalised(quaternion(q[k], 0)))
        store(out[k], 0, x + y + z)


def matrices(q: Floats) -> Floats:
    """(n, 3, 3) from wxyz quaternions of any length."""
    _matrices(read_only(q), out := np.empty((len(q), 9)))
    return out.reshape(-1, 3, 3)


@kernel
def _logs(q: Floats, out: Floats) -> None:
    for k in range(len(q)):
        store(out[k], 0, log(quaternion(q[k], 0)))


def rotation_vectors(q: Floats) -> Floats:
    """(n, 3) from wxyz quaternions of any length."""
    _logs(read_only(q), out := np.empty((len(q), 3)))
    return out


def body_increments(q_wb: Floats) -> Floats:
    """(n - 1, 3) the rotation vectors, in the body, between successive wxyz quaternions."""
    steps = np.empty((len(q_wb) - 1, 4))
    _products(read_only(q_wb[:-1]), read_only(q_wb[1:]), True, False, steps)
    return rotation_vectors(steps)


@kernel
def _propagate(q: Floats, rates: Floats, seconds: Floats, out: Floats) -> None:
    for k in range(len(q)):
        step = exp(scaled(seconds[k], vector(rates[k], 0)))
        store(out[k], 0, product(quaternion(q[k], 0), step))


def propagated(q: Floats, rates: Floats, seconds: Floats) -> Floats:
    """Each wxyz quaternion, after rotating at a rate in the body for so long."""
    _propagate(read_only(q), read_only(rates), read_only(seconds), out := np.empty(q.shape))
    return out


@kernel
def _step(q: Quaternion, gyro: Floats, k: int, seconds: float) -> Quaternion:
    """From sample k, at the mean of its rate and the next one's."""
    twice = add(vector(gyro[k], 0), 1.0, vector(gyro[k + 1], 0))
    return product(q, exp(scaled(seconds / 2, twice)))


@kernel
def _integrate(t: Floats, gyro: Floats, q: Floats) -> None:
    now = (1.0, 0.0, 0.0, 0.0)
    store(q[0], 0, now)
    for k in range(len(t) - 1):
        now = _step(now, gyro, k, t[k + 1] - t[k])
        store(q[k + 1], 0, now)


@kernel
def _between(t: Floats, gyro: Floats, q: Floats, at: Floats, after: Ints, out: Floats) -> None:
    for n in range(len(at)):
        k = after[n] - 1
        store(out[n], 0, _step(quaternion(q[k], 0), gyro, k, at[n] - t[k]))


@kernel
def _rotate(q: Floats, v: Floats, out: Floats) -> None:
    for k in range(len(q)):
        store(out[k], 0, algebra.rotate(quaternion(q[k], 0), vector(v[k], 0)))


class OpenLoop:
    """`R_0b(t)`, which takes the body at time t to the body at the first sample.

    Samples are instantaneous rates, so each step turns by the mean of its two ends.
    """

    def __init__(self, t: Floats, gyro: Floats) -> None:
        self._t, self._gyro = read_only(t), read_only(gyro)
        self.q = np.empty((len(t), 4))
        """(n, 4) wxyz, at the samples."""
        _integrate(self._t, self._gyro, self.q)

    @cached_property
    def at_samples(self) -> Rotation:
        return rotation(self.q)

    def rotated(self, vectors: Floats) -> Floats:
        """A vector in the body at each sample, in the body at the first."""
        _rotate(self.q, read_only(vectors), out := np.empty((len(self.q), 3)))
        return out

    def q_at(self, t: Floats) -> Floats:
        q = np.empty((len(t), 4))
        _between(self._t, self._gyro, self.q, read_only(t), following(self._t, t), q)
        return q

    def at(self, t: Floats) -> Rotation:
        return rotation(self.q_at(t))

    def q_w0(self, t: Floats, q_wb: Floats) -> Floats:
        """The first sample's attitude, as the true one at each of these times gives it: constant,
        for a perfect gyro."""
        q = self.q_at(t)
        _products(read_only(q_wb), read_only(q), False, True, q)
        return q
