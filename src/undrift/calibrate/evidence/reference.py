"""A reference trajectory gives increments of rotation and of velocity.

Spans begin and end on the reference's own samples. Between those, attitude comes from the
gyro, so nothing is interpolated, and a slow reference serves as well as a fast one.
"""

from functools import cache

import numpy as np
from scipy import sparse

from undrift.calibrate.evidence.residuals import Residuals, cover, excited, on_triad
from undrift.core.algebra import dot, matrix, normalised, product, quaternion, vector
from undrift.core.arrays import Floats, Ints, Triad
from undrift.core.compiled import kernel
from undrift.core.earth import Earth
from undrift.core.logs import ImuLog, Trajectory
from undrift.core.rotations import OpenLoop, compose, matrices, rotation_vectors
from undrift.core.series import Grid, integral, interpolate, nearest, paced
from undrift.metrics.open_loop import spans as usable_spans

TILT = 0.01  # rad: prior on how far the reference's world is from level
LEVER_ARM = 0.1  # m: prior on how far its origin is from the IMU


class ReferenceEvidence:
    def __init__(self, log: ImuLog, grid: Grid, reference: Trajectory, earth: Earth) -> None:
        self.grid, self.earth = grid, earth
        self.t, self.position = reference.t, reference.position
        self.q_wb = reference.q_wb
        self.nearest = nearest(self.t, log.t)
        self.covered = (grid.edges[1:] > self.t[0]) & (grid.edges[:-1] <= self.t[-1])
        self.knots = cache(lambda seconds: _knots(log, self.t, seconds))

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        comparison = _Comparison(self, corrected)
        return [r for s in spans for r in (comparison.rotation(s), comparison.velocity(s))]


def _knots(log: ImuLog, t: Floats, seconds: float) -> Ints:
    """(n, 3) the poses at the start, middle and end of each span."""
    starts = t[0] + seconds * np.floor((t[paced(t - t[0], seconds)] - t[0]) / seconds)
    starts = starts[starts < t[-1] - seconds]
    return usable_spans(log, t, starts[:, None] + [0, seconds / 2, seconds], seconds / 4)


@kernel
def _in_world(
    q_w0: Floats, pose: Ints, q_0b: Floats, accel: Floats, block: Ints, force: Floats, sums: Floats
) -> None:
    """Fill in each sample's specific force in the world, and sum `R_wb` over each block."""
    for k in range(len(accel)):
        rows = matrix(normalised(product(quaternion(q_w0[pose[k]], 0), quaternion(q_0b[k], 0))))
        for i in range(3):
            force[k, i] = dot(rows[i], vector(accel[k], 0))
            for j in range(3):
                sums[block[k], i, j] += rows[i][j]


class _Comparison:
    """One corrected log, integrated once, against the reference."""

    def __init__(self, evidence: ReferenceEvidence, log: ImuLog) -> None:
        self.grid, self.t, self._evidence = evidence.grid, evidence.t, evidence
        self.gravity, self.earth_rate = evidence.earth.gravity, evidence.earth.rate
        self._knots = evidence.knots
        loop = OpenLoop(log.t, log.gyro)
        self.q_w0 = loop.q_w0(self.t, evidence.q_wb)
        force, sums = np.empty(log.accel.shape), np.zeros((len(self.grid), 3, 3))
        _in_world(self.q_w0, evidence.nearest, loop.q, log.accel, self.grid.index, force, sums)
        del loop  # the arrays of a long log are large
        self.R_blocks = sums / np.diff(self.grid.first, append=len(force))[:, None, None]
        force[:, 2] -= self.gravity
        for axis in force.T:  # it becomes the position
            axis[:] = integral(log.t, integral(log.t, axis[:, None]))[:, 0]
        self._log_t, self._position = log.t, force
        self.truth = excited(self.grid.means(log))

    def _R_wb(self, poses: Ints) -> Floats:
        return matrices(self._evidence.q_wb[poses.ravel()]).reshape(*poses.shape, 3, 3)

    def _drift(self, poses: Ints) -> Floats:
        """The integrated position less the reference's: a straight line, for a perfect IMU."""
        integrated = interpolate(self.t[poses.ravel()], self._log_t, self._position)
        return integrated.reshape(*poses.shape, 3) - self._evidence.position[poses]

    def rotation(self, seconds: float) -> Residuals:
        """The attitude error gained over a span, divided by its length."""
        knots = self._knots(seconds)
        a, _, c = knots.T
        delta_theta = rotation_vectors(compose(self.q_w0[a], self.q_w0[c], invert=True))
        error = delta_theta / (self.t[c] - self.t[a])[:, None] - self.earth_rate * [0, 0, 1]
        # The reference's world may face any way.
        north = np.broadcast_to(self.earth_rate[1] / np.sqrt(2) * np.eye(3, 2), (len(a), 3, 2))
        return self._residuals("gyro", seconds, knots, error, north)

    def velocity(self, seconds: float) -> Residuals:
        """The change of mean velocity from a span's first half to its second: positions suffice."""
        knots = self._knots(seconds)
        halves = np.diff(self.t[knots], axis=1)
        early, late = (2 / halves / halves.sum(axis=1, keepdims=True)).T
        second_derivative = np.column_stack([early, -early - late, late])
        error = np.einsum("nk,nki->ni", second_derivative, self._drift(knots))
        lever = LEVER_ARM * np.einsum("nk,nkij->nij", second_derivative, self._R_wb(knots))
        tilt = np.broadcast_to(TILT * self.gravity * np.eye(3, 2), (len(knots), 3, 2))
        return self._residuals("accel", seconds, knots, error, np.concatenate([lever, tilt], 2))

    def _residuals(
        self, triad: Triad, seconds: float, knots: Ints, error: Floats, nuisance: Floats
    ) -> Residuals:
        """Rotate errors in the world into the body axes at the middle of each span."""
        edges, times = self.grid.edges, self.t[knots]
        first, _, last = (np.searchsorted(edges, times, "right") - 1).T
        span, block = cover(first, last)
        weight_until = _box if triad == "gyro" else _triangle
        weight = weight_until(edges[block + 1], times[span]) - weight_until(
            edges[block], times[span]
        )
        R_bw = self._R_wb(knots[:, 1]).mT
        gains = weight[:, None, None] * (R_bw[span] @ self.R_blocks[block])
        return Residuals(
            kind="reference",
            triad=triad,
            span=seconds,
            values=np.einsum("nij,nj->ni", R_bw, error),
            operator=on_triad(triad, span, block, gains, len(knots), len(self.grid)),
            first=first,
            last=last,
            truth=self.truth,
            nuisance=sparse.csr_array((R_bw @ nuisance).reshape(3 * len(knots), nuisance.shape[2])),
        )


def _box(t: Floats, knots: Floats) -> Floats:
    """The share of a uniform weight over a span that lies before t."""
    a, _, c = knots.T
    return np.clip((t - a) / (c - a), 0, 1)


def _triangle(t: Floats, knots: Floats) -> Floats:
    """The same for a weight that peaks at the middle knot."""
    a, b, c = knots.T
    t = np.clip(t, a, c)
    return np.where(t < b, (t - a) ** 2 / (b - a), (c - a) - (c - t) ** 2 / (c - b)) / (c - a)
