"""Find the times at which the sensor lay still. For fitting and scoring: it sees the whole log."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.calibration import WINDOW
from undrift.core.logs import Recording
from undrift.core.series import Grid, nearest

# Spreads of block means, as norms over the axes, that no sensor at rest exceeds and that a
# hand or a moving vehicle does.
GYRO_LIMIT = 0.015  # rad/s
ACCEL_LIMIT = 0.15  # m/s²

LARGEST_BIAS = 0.25  # rad/s: a steadier, faster reading is a turn
SAME_RATE = 0.003  # rad/s: readings closer than this show the same state of motion
LARGEST_TILT = np.radians(3)  # over a whole rest; thermal drift can pass for a degree


@dataclass(frozen=True)
class Rest:
    """Blocks `first <= k < stop` of a grid."""

    first: int
    stop: int


def window_statistics(means: Floats) -> tuple[Floats, Floats]:
    """The mean and the spread of block means in each whole window."""
    windows = means[: len(means) // WINDOW * WINDOW].reshape(-1, WINDOW, means.shape[1])
    return windows.mean(axis=1), windows.std(axis=1, ddof=1)


def find_rests(recording: Recording, grid: Grid) -> list[Rest]:
    """Runs of at least two quiet windows that nothing shows to be a steady rotation."""
    log = recording.imu
    temp = np.zeros(len(log.t)) if log.temp is None else log.temp
    mean, spread = window_statistics(grid.mean(np.column_stack([log.samples, temp, log.t])))
    quiet = (
        (_norm(spread[:, :3]) < GYRO_LIMIT)
        & (_norm(spread[:, 3:6]) < ACCEL_LIMIT)
        & (_norm(mean[:, :3]) < LARGEST_BIAS)
        & (np.diff(grid.edges[::WINDOW]) < 2 * WINDOW * grid.period)
    )
    if not quiet.any():
        return []
    tolerance = SAME_RATE + 3 * float(np.median(_norm(spread[quiet, :3]))) / np.sqrt(WINDOW)
    # A window that holds a step in rate or in pose lies between two that disagree.
    change = _norm(mean[2:, :3] - mean[:-2, :3])
    allowed = tolerance + 0.002 * np.abs(mean[2:, 6] - mean[:-2, 6])
    stepped = (change > allowed) | (_norm(mean[2:, 3:6] - mean[:-2, 3:6]) > 2 * ACCEL_LIMIT)
    quiet[1:-1] &= ~(quiet[2:] & quiet[:-2] & stepped)

    runs = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= 2]
    first, last = mean[runs[:, 0]], mean[runs[:, 1] - 1]
    tilt = _norm(np.cross(first[:, 3:6], last[:, 3:6]))
    level = np.arctan2(tilt, np.sum(first[:, 3:6] * last[:, 3:6], axis=1)) < LARGEST_TILT
    runs = runs[level & ~_reference_turns(recording, first[:, 7], last[:, 7])]
    return [Rest(a * WINDOW, b * WINDOW) for a, b in _agreeing(runs, mean, tolerance).tolist()]


def _norm(x: Floats) -> Floats:
    return np.linalg.norm(x, axis=-1)


def _reference_turns(recording: Recording, start: Floats, stop: Floats) -> Mask:
    reference = recording.reference
    if reference is None or not len(start):
        return np.zeros(len(start), dtype=bool)
    a, b = (reference.R_wb[nearest(reference.t, t)] for t in (start, stop))
    return (a.inv() * b).magnitude() > np.radians(0.5)


def _agreeing(runs: Ints, mean: Floats, tolerance: float) -> Ints:
    """The largest family of runs that read the same rate; the others are steady turns.

    Two rests may differ by what g-sensitivity, temperature and time can do to a bias.
    """
    if not len(runs):
        return runs
    start, end = mean[runs[:, 0]], mean[runs[:, 1] - 1]

    def agrees(k: int) -> Mask:
        later = np.arange(len(runs))[:, None] > k
        d = np.abs(np.where(later, start - end[k], start[k] - end))
        d[k] = 0
        allowed = tolerance + 5e-4 * _norm(d[:, 3:6]) + 0.002 * d[:, 6] + 5e-6 * d[:, 7]
        return _norm(d[:, :3]) < allowed

    candidates = range(0, len(runs), len(runs) // 200 + 1)
    return runs[max(map(agrees, candidates), key=np.sum)]
