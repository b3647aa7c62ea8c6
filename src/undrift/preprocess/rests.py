"""Find the times at which the sensor lay still. For fitting and scoring: it sees the whole log."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, norms
from undrift.core.logs import Fixes, ImuLog, times_on
from undrift.core.model.calibration import WINDOW
from undrift.core.recording.recording import Recording
from undrift.core.recording.vehicle import WheelSpeed
from undrift.core.rotations import angle_between, unit
from undrift.core.series import Grid, nearest, runs

# Spreads of block means, as norms over the axes, that no sensor on a bench exceeds and that a
# hand or a moving vehicle does.
GYRO_LIMIT = 0.015  # rad/s
ACCEL_LIMIT = 0.15  # m/s²

LARGEST_BIAS = 0.25  # rad/s: a steadier, faster reading is a turn
USUAL_BIAS = 0.05  # rad/s
SAME_RATE = 0.003  # rad/s: readings closer than this show the same state of motion
# The most by which a gyro's bias may change between rests
G_SENSITIVITY = 5e-4  # rad/s per m/s²
THERMAL_SLOPE = 0.002  # rad/s per °C
BIAS_RAMP = 5e-6  # rad/s per s

LARGEST_TILT = np.radians(3)  # over a whole rest; thermal drift can pass for a degree
LARGEST_TURN = np.radians(0.5)  # that a reference may show over a whole rest

SLACKS = (1, 2, 4, 8)
"""How many times those limits a sensor that is held in the hand may need."""
POSES_APART = np.radians(30)  # from which two attitudes count as distinct
HELD_POSES = 6
"""No vehicle pauses in this many attitudes, so a log that does is of poses, however shaky."""
VEHICLE_POSES = 2
"""The most distinct attitudes in which a vehicle may pause."""

# Spreads of block means that a sensor's own noise hardly reaches, and the smoothest ride exceeds.
GYRO_RIDE = 0.002  # rad/s
ACCEL_RIDE = 0.035  # m/s²
RIDE_RATIO = 3.0
"""Of such a spread to what noise gives, as the log's samples or its quietest windows show that."""
# Speeds that a reference, GNSS or a wheel gives. Between them, the log decides.
STOPPED = 0.05  # m/s
MOVING = 1.0  # m/s: a receiver that stands still seems to move by less


GYRO, ACCEL, TEMP, TIME = np.s_[0:3], np.s_[3:6], 6, 7
"""The columns of the means and spreads."""


@dataclass(frozen=True)
class Rest:
    """Blocks `first <= k < stop` of a grid."""

    first: int
    stop: int
    up: tuple[float, ...] | None = None
    """The face that a label says was up."""


def window_statistics(means: Floats) -> tuple[Floats, Floats]:
    """The mean and the spread of block means in each whole window."""
    windows = means[: len(means) // WINDOW * WINDOW].reshape(-1, WINDOW, means.shape[1])
    return windows.mean(axis=1), windows.std(axis=1, ddof=1)


def distinct(directions: Floats, apart: float) -> Floats:
    """Unit vectors, each more than an angle from those before it."""
    left, kept = unit(directions), []
    while len(left):
        kept.append(left[0])
        left = left[left @ left[0] < np.cos(apart)][int(not left[0].any()) :]
    return np.reshape(kept, (-1, 3))


def is_quiet(mean: Floats, spread: Floats, slack: float = 1.0) -> Mask:
    """The test that every rest passes, on the (..., 6) mean and spread of its block means."""
    return (
        (norms(mean[..., GYRO]) < LARGEST_BIAS)
        & (norms(spread[..., GYRO]) < slack * GYRO_LIMIT)
        & (norms(spread[..., ACCEL]) < slack * ACCEL_LIMIT)
    )


def find_rests(recording: Recording, grid: Grid, free: Mask | None = None) -> list[Rest]:
    """Runs of at least two quiet windows, in `free` blocks, that nothing shows to be a steady
    rotation or a smooth ride. Quiet is the strictest standard that finds nearly all poses."""
    log = recording.imu
    temp = np.zeros(len(log.t)) if log.temp is None else log.temp
    columns = (log.gyro, log.accel, temp[:, None], log.t[:, None])
    means = np.hstack([grid.mean(x) for x in columns])
    mean, spread = window_statistics(means)
    edges = grid.edges[::WINDOW]
    speed = _speed(recording, edges)
    possible = (np.diff(edges) < 2 * WINDOW * grid.period) & ~(speed > MOVING)
    if free is not None:
        possible &= free[: len(mean) * WINDOW].reshape(-1, WINDOW).all(axis=1)
    found = [_quiet_runs(recording, mean, spread, possible, slack) for slack in SLACKS]
    poses = np.array([len(distinct(mean[r[:, 0], ACCEL], POSES_APART)) for r in found])
    chosen = found[np.argmax(poses >= 0.85 * poses.max()) if poses.max() >= HELD_POSES else 0]
    if 0 < poses[0] <= VEHICLE_POSES and poses.max() < HELD_POSES:
        riding = _riding(log, grid, means, spread) & ~(speed < STOPPED)
        chosen = _quiet_runs(recording, mean, spread, possible & ~riding, SLACKS[0])
    return [Rest(a * WINDOW, b * WINDOW) for a, b in chosen.tolist()]


def _speed(recording: Recording, edges: Floats) -> Floats:
    """m/s between each two times, by the best aid that covers them; NaN where none does."""
    speed = np.full(len(edges) - 1, np.nan)
    for aid in (recording.gnss, recording.wheel_speed, recording.reference):
        if aid is None or len(aid.t) < 2:
            continue
        t = times_on(recording.imu, aid)
        a, b = nearest(t, edges[:-1]), nearest(t, edges[1:])
        if isinstance(aid, WheelSpeed):
            found = np.maximum(np.abs(aid.speed[a]), np.abs(aid.speed[b]))
        else:
            place = aid.metres[:, :2] if isinstance(aid, Fixes) else aid.position
            found = norms(place[b] - place[a]) / np.maximum(t[b] - t[a], 1e-9)
        covers = (b > a) & (
            np.abs(t[a] - edges[:-1]) + np.abs(t[b] - edges[1:]) < 2 * np.diff(edges)
        )
        speed[covers] = found[covers]
    return speed


def _riding(log: ImuLog, grid: Grid, means: Floats, spread: Floats) -> Mask:
    """Windows in which both triads vary by more than the sensor's noise explains."""
    gyro = norms(spread[:, GYRO])
    riding = (gyro > GYRO_RIDE) & (norms(spread[:, ACCEL]) > ACCEL_RIDE)
    if not riding.any():
        return riding
    within = np.sum(grid.mean(log.gyro**2) - means[:, GYRO] ** 2, axis=1, keepdims=True).clip(0)
    white = np.sqrt(window_statistics(within)[0][:, 0] / max(grid.period / log.step - 1, 1))
    quietest = np.sort(gyro)[min(2, len(gyro) - 1)]
    return riding & (gyro > RIDE_RATIO * np.minimum(white, quietest))


def _quiet_runs(
    recording: Recording, mean: Floats, spread: Floats, possible: Mask, slack: float
) -> Ints:
    quiet = possible & is_quiet(mean, spread, slack)
    if not quiet.any():
        return runs(quiet)
    noise = float(np.median(norms(spread[quiet, GYRO]))) / np.sqrt(WINDOW)
    tolerance = SAME_RATE + 3 * noise + (slack - 1) * GYRO_LIMIT
    # A window that holds a step in rate or in pose lies between two that disagree.
    change = norms(mean[2:, GYRO] - mean[:-2, GYRO])
    allowed = tolerance + THERMAL_SLOPE * np.abs(mean[2:, TEMP] - mean[:-2, TEMP])
    moved = norms(mean[2:, ACCEL] - mean[:-2, ACCEL]) > 2 * slack * ACCEL_LIMIT
    quiet[1:-1] &= ~(quiet[2:] & quiet[:-2] & ((change > allowed) | moved))

    found = runs(quiet)
    found = found[found[:, 1] - found[:, 0] >= 2]
    first, last = mean[found[:, 0]], mean[found[:, 1] - 1]
    level = angle_between(first[:, ACCEL], last[:, ACCEL]) < LARGEST_TILT * np.sqrt(slack)
    found = found[level & ~_reference_turns(recording, first[:, TIME], last[:, TIME])]
    return _agreeing(found, mean, tolerance)


def _reference_turns(recording: Recording, start: Floats, stop: Floats) -> Mask:
    reference = recording.reference
    if reference is None or not len(start):
        return np.zeros(len(start), dtype=bool)
    a, b = (unit(reference.q_wb[nearest(reference.t, t)]) for t in (start, stop))
    return np.abs(np.sum(a * b, axis=1)) < np.cos(LARGEST_TURN / 2)


def _agreeing(found: Ints, mean: Floats, tolerance: float) -> Ints:
    """The likeliest family of runs that read the same rate; the others are steady turns.

    Two rests may differ by what g-sensitivity, temperature and time can do to a bias.
    """
    if not len(found):
        return found
    start, end = mean[found[:, 0]], mean[found[:, 1] - 1]

    def agrees(k: int) -> Mask:
        later = np.arange(len(found))[:, None] > k
        d = np.abs(np.where(later, start - end[k], start[k] - end))
        d[k] = 0
        allowed = tolerance + G_SENSITIVITY * norms(d[:, ACCEL])
        allowed += THERMAL_SLOPE * d[:, TEMP] + BIAS_RAMP * d[:, TIME]
        return norms(d[:, GYRO]) < allowed

    likelihood = np.exp(-((norms(start[:, GYRO]) / USUAL_BIAS) ** 2) / 2)
    candidates = range(0, len(found), len(found) // 200 + 1)
    return found[max(map(agrees, candidates), key=lambda family: likelihood[family].sum())]
