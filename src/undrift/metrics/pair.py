"""How two IMUs on one rigid body lie to each other, and how far they then disagree."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import ImuLog
from undrift.core.rotations import cross_matrix
from undrift.core.series import Grid, block_period
from undrift.metrics.comparison import Disagreement
from undrift.preprocess.conditioning import resample

WINDOW = 1.0  # s
LEAST_SWING = 0.05  # rad/s RMS, about the second liveliest axis


@dataclass(frozen=True, eq=False)
class Pair:
    R_ab: Floats
    lever_arm: Floats
    first: Floats
    second: Floats
    """(windows, 6) means, both in the first's axes and at its place."""

    @property
    def disagreement(self) -> Disagreement:
        return _size(self.second - self.first)

    @property
    def matched(self) -> Disagreement:
        left = np.empty_like(self.first)
        early = np.arange(len(left)) < len(left) / 2
        for fitted in (early, ~early):
            for axes in np.s_[:3, 3:]:
                x = np.column_stack([self.first[:, axes], np.ones(len(left))])
                y = (self.second - self.first)[:, axes]
                left[~fitted, axes] = (y - x @ np.linalg.lstsq(x[fitted], y[fitted])[0])[~fitted]
        return _size(left)


def _size(difference: Floats) -> Disagreement:
    gyro, accel = np.sqrt(np.mean(difference**2, axis=0).reshape(2, 3).sum(axis=1))
    return Disagreement(gyro=gyro, accel=accel)


def pair(a: ImuLog, b: ImuLog) -> Pair:
    """The two logs must be on one clock."""
    b = resample(b, a.t)
    a = resample(a, b.t)
    if a.duration < 20 * WINDOW:
        raise UndriftError(f"the logs overlap by {a.duration:.1f} s, and need {20 * WINDOW:g} s")
    blocks = Grid(a.t, block_period(a.step))

    def varying(x: Floats) -> Floats:
        """Biases do not disturb what is fitted to this."""
        means = blocks.mean(x.reshape(len(x), -1))
        return means - means.mean(axis=0)

    rates = varying(a.gyro)
    if np.linalg.eigvalsh(np.cov(rates.T))[1] < LEAST_SWING**2:
        raise UndriftError("too little rotation: turn the pair to and fro about two axes or more")
    turn, miss, *_ = Rotation.align_vectors(rates, varying(b.gyro))
    if miss > 0.3 * np.linalg.norm(rates):
        raise UndriftError(
            "no rotation takes one gyro's rates to the other's. Check that they are fixed "
            "together, and each one's units, columns and signs."
        )
    R_ab = np.asarray(turn.as_matrix(), float)
    second = b.samples @ np.kron(np.eye(2), R_ab).T

    spin = cross_matrix((a.gyro + second[:, :3]) / 2)
    swing = np.gradient(spin, a.t, axis=0) + spin @ spin
    extra = varying(second[:, 3:] - a.accel).ravel()
    lever_arm: Floats = np.linalg.lstsq(varying(swing).reshape(-1, 3), extra)[0].astype(float)
    second[:, 3:] -= swing @ lever_arm
    windows = Grid(a.t, WINDOW)
    return Pair(R_ab, lever_arm, windows.mean(a.samples)[:-1], windows.mean(second)[:-1])
