"""How well the fixes agree with a run, and with the turns and accelerations that the IMU shows."""

from typing import NamedTuple

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.rotations import OpenLoop, unit
from undrift.core.series import interpolate
from undrift.navigation.filter import models, results
from undrift.navigation.filter import state as s
from undrift.navigation.filter.kalman.monitors import USED
from undrift.navigation.filter.measurements import Measurements
from undrift.navigation.filter.problem import Solution
from undrift.navigation.inertial import Inertial
from undrift.preprocess.matching import Angles

TRIAL_S = 120.0  # of fixes, on which an explanation is tried
LEAST_FIXES = 10  # that a trial needs
DECISIVE = 25.0  # the gain in log-likelihood that another explanation must bring
LEAST_USED, LARGEST_INFLATION = 0.95, 2.5
"""Of fixes that fit: the share accepted, and the inflation of their noise or of the IMU's."""
LARGEST_LATENCY = 0.35  # s: a larger one may be part of a whole second
MOVING = 3.0  # m/s, above which the fixes give a course
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9  # over seconds: second differences of fixes are noisy


def is_troubled(solution: Solution) -> bool:
    """Whether the fixes fit badly enough for a search of other clocks to be worth its time."""
    events = np.concatenate([solution.fixes, solution.of_kind(models.GNSS_VELOCITY)])
    return len(events) > 0 and not (
        np.mean(events["outcome"] == USED) > LEAST_USED
        and np.quantile(solution.inflation, 0.9) < LARGEST_INFLATION
        and np.exp(solution.aids["scales"].max() / 2) < LARGEST_INFLATION
        and not results.is_suspect(solution)
        and abs(s.value(solution.x, s.LATENCY)) < LARGEST_LATENCY
    )


class Manoeuvres(NamedTuple):
    t: Floats
    turn_rate: Floats
    """To the left; NaN where it is not known."""
    acceleration: Floats
    """(seconds, k) in axes that do not turn, plus any constant."""


def _smoothed(x: Floats) -> Floats:
    padded = np.pad(x, ((2, 2), (0, 0)), "edge")
    return np.apply_along_axis(np.convolve, 0, padded, SMOOTHING, "valid")


def from_imu(imu: Inertial) -> Manoeuvres:
    t, rate, force = imu.log.t, imu.samples[:, :3], imu.samples[:, 3:]
    rate, seconds = rate - np.median(rate, axis=0), np.arange(t[0] + 0.5, max(t[-1], t[0] + 3))
    columns = *rate.T, *OpenLoop(t, rate).rotated(force).T  # one at a time, to save memory
    each = [Angles.of_signal(t, x).rates(seconds - 0.5, seconds + 0.5) for x in columns]
    means = _smoothed(np.hstack(each))
    return Manoeuvres(seconds, means[:, :3] @ unit(force.mean(axis=0)), means[:, 3:])


def from_fixes(fixes: Measurements) -> Manoeuvres:
    seconds = np.arange(fixes.t[0], max(fixes.t[-1], fixes.t[0] + 3))
    ahead, behind = (interpolate(seconds + d, fixes.t, fixes.z[:, :2]) for d in (0.5, -0.5))
    velocity = _smoothed(ahead - behind)
    acceleration, speed = np.gradient(velocity, axis=0), np.hypot(*velocity.T)
    # A gap or a jump in the fixes must not dominate.
    limit = np.quantile(np.abs(acceleration), 0.98)
    (east, north), acceleration = velocity.T, acceleration.clip(-limit, limit)
    across = east * acceleration[:, 1] - north * acceleration[:, 0]
    return Manoeuvres(seconds, across / np.where(speed > MOVING, speed, np.nan) ** 2, acceleration)
