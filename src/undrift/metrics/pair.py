"""How far two IMUs on one rigid body disagree."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import TRIADS, Checked, Floats, Matrix3, Vector3
from undrift.core.logs import ImuLog
from undrift.core.result import Result
from undrift.core.series import Grid, block_period
from undrift.preprocess.pairing import Placement, SecondImu

WINDOW = 1.0  # s


class Disagreement(Checked):
    """The RMS over time of the norm of their difference, averaged over each window."""

    gyro: float
    """rad/s."""
    accel: float
    """m/s²."""


class Comparison(Result, Checked):
    """How far two IMUs on one body disagree, and how the second is placed."""

    names: tuple[str, str]
    delay_s: float
    """By which the second is late."""
    R_ab: Matrix3
    """Takes the second's axes to the first's."""
    lever_arm: Vector3
    """m: from the first to the second, in the first's axes."""
    window_s: float
    raw: Disagreement
    corrected: Disagreement | None
    """After each one's own calibration, where they were given."""
    matched: Disagreement
    """On each half of the run, after the matrix and bias that best match the two on the other
    half. No classical calibration of either can do much better."""


@dataclass(frozen=True, eq=False)
class Pair:
    placement: Placement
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
            for axes in TRIADS.values():
                x = np.column_stack([self.first[:, axes], np.ones(len(left))])
                y = (self.second - self.first)[:, axes]
                left[~fitted, axes] = (y - x @ np.linalg.lstsq(x[fitted], y[fitted])[0])[~fitted]
        return _size(left)


def _size(difference: Floats) -> Disagreement:
    gyro, accel = np.sqrt(np.mean(difference**2, axis=0).reshape(2, 3).sum(axis=1))
    return Disagreement(gyro=gyro, accel=accel)


def pair(a: ImuLog, b: ImuLog) -> Pair:
    """The two logs must be on one clock."""
    grid = Grid(a.t, block_period(a.step))
    other, means = SecondImu(a, grid, b), grid.means(a)
    placement = other.place(means)
    windows = Grid(grid.edges[:-1][other.known], WINDOW)
    first, second = (windows.mean(x[other.known])[:-1] for x in (means, placement.means))
    return Pair(placement, first, second)
