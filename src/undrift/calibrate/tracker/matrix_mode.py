"""The one direction in which the gyro's matrix differs most from one power-up to the next.

Each recording's residuals of rotation are linear in the six entries of a symmetric change to the
matrix. Those changes are taken as `z * mode`, with z standard normal, and the mode is found by
expectation maximisation. The tracker then estimates z.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np

from undrift.calibrate.evidence.survey import Survey
from undrift.core.arrays import Floats
from undrift.core.model.sensor import SensorModel
from undrift.core.rotations import OpenLoop, matrices
from undrift.core.series import all_within, nearest, paced
from undrift.metrics.open_loop import stretch_at

SPAN = 8.0  # s: long enough to see through the reference's noise
FEWEST_SPANS = 6
SPREAD = 3e-3  # one sigma of the prior on each entry of the mode
SIGNIFICANCE = 30.0  # twice the log-likelihood ratio, which chance reaches once in 10,000 or less
ROUNDS = 200

_ENTRIES = list(combinations_with_replacement(range(3), 2))
_PATTERNS = np.zeros((6, 3, 3))
for _k, (_i, _j) in enumerate(_ENTRIES):
    _PATTERNS[_k, _i, _j] = _PATTERNS[_k, _j, _i] = 1


@dataclass(frozen=True, eq=False)
class MatrixEvidence:
    """One recording's normal equations in a change of `matrix`, rid of its own bias."""

    matrix: Floats
    normal: Floats
    projection: Floats
    variance: float
    """Of the residuals that its own best matrix leaves."""


def matrix_evidence(s: Survey, model: SensorModel) -> MatrixEvidence | None:
    if (reference := s.recording.reference) is None:
        return None
    log = model.correct(s.recording.imu)
    poses = (
        reference.only(paced(reference.t, SPAN)) if np.ptp(reference.t) > 2 * SPAN else reference
    )
    # The mean bias goes first, as it would turn the axes in which the rest is summed.
    gyro = log.gyro - np.median(log.gyro[s.resting[s.grid.index]], axis=0) if s.rests else log.gyro
    loop, sample = OpenLoop(log.t, gyro), nearest(log.t, poses.t)
    R_w0 = poses.R_wb * loop.at(poses.t).inv()
    residuals = (R_w0[1:].inv() * R_w0[:-1]).as_rotvec()

    seconds, sums = np.gradient(log.t)[:, None], np.empty((len(sample) - 1, 3, 3, 4))
    for total, (a, b) in zip(sums, pairwise(sample), strict=True):
        inputs = np.hstack([gyro[a:b] * seconds[a:b], seconds[a:b]])
        total[:] = (matrices(loop.q[a:b]).reshape(-1, 9).T @ inputs).reshape(3, 3, 4)
    stretch, blocks = stretch_at(log, poses.t), s.grid.index[sample]
    usable = (stretch[1:] == stretch[:-1]) & all_within(s.usable, blocks[:-1], blocks[1:])
    if usable.sum() < FEWEST_SPANS:
        return None
    by_entry = np.einsum("nijk,pjk->nip", sums[usable, :, :, :3], _PATTERNS).reshape(-1, 6)
    by_bias, x = sums[usable, :, :, 3].reshape(-1, 3), np.c_[by_entry, residuals[usable].ravel()]
    x -= by_bias @ np.linalg.lstsq(by_bias, x)[0]
    left = x[:, 6] - x[:, :6] @ np.linalg.lstsq(x[:, :6], x[:, 6])[0]
    variance = left @ left / (len(left) - 9) + 1e-14
    return MatrixEvidence(model.gyro_matrix, x[:, :6].T @ x[:, :6], x[:, :6].T @ x[:, 6], variance)


def fit_mode(evidence: list[MatrixEvidence | None], model: SensorModel) -> Floats:
    """(3, 3) one sigma of the error that this model leaves in the rates; zero if none shows."""
    if len(found := [e for e in evidence if e]) < 2:
        return np.zeros((3, 3))
    typical = float(np.mean([e.variance for e in found]))
    change = model.gyro_matrix - found[0].matrix
    shift = np.array([change[i, j] + change[j, i] for i, j in _ENTRIES]) / 2
    H = np.array([e.normal / max(e.variance, typical) for e in found])
    g = np.array([e.projection / max(e.variance, typical) for e in found]) - H @ shift
    prior = np.eye(6) / SPREAD**2
    alone = np.linalg.solve(H + prior, g[:, :, None])[:, :, 0]
    mode = alone[np.argmax(np.sum(alone * g, axis=1))]
    for _ in range(ROUNDS):
        precision = 1 + mode @ H @ mode
        z = g @ mode / precision
        mode = np.linalg.solve(np.tensordot(z**2 + 1 / precision, H, 1) + prior, z @ g)
    ratio = np.sum(z**2 * precision - np.log(precision))
    return np.tensordot(mode, _PATTERNS, 1) * (ratio > SIGNIFICANCE)
