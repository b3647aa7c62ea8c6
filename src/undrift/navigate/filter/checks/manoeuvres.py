"""Turns and changes of speed, as the IMU and the fixes each show them, second by second. Their
correlation suggests how far apart the two clocks are."""

from typing import NamedTuple

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.rotations import unit
from undrift.core.series import interpolate
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.inertial import Inertial
from undrift.preprocess.matching import correlation

MOVING = 3.0  # m/s, above which the fixes give a course
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9  # over seconds: second differences of fixes are noisy


class Manoeuvres(NamedTuple):
    first: int
    """The whole second that the rows begin at."""
    turn_rate: Floats
    """To the left; NaN where it is not known."""
    acceleration: Floats
    """(seconds, k) along the track, or along each of the IMU's axes."""
    jerk: Floats
    """Its size. A multirotor has to tilt for it, whichever way it faces."""


def _smoothed(x: Floats) -> Floats:
    return np.apply_along_axis(np.convolve, 0, x, SMOOTHING)[2:-2]


def from_imu(imu: Inertial) -> Manoeuvres:
    t = imu.log.t
    seconds = np.arange(np.ceil(t[0] + 0.5), max(t[-1], t[0] + 2))
    edges = np.minimum(np.searchsorted(t, seconds - 0.5), len(t) - 1)
    counts = np.maximum(np.diff(edges, append=len(t)), 1)[:, None]
    means = _smoothed(np.add.reduceat(imu.samples, edges) / counts)
    rate, up = means[:, :3] - np.median(means[:, :3], axis=0), unit(means[:, 3:])
    tilting = np.linalg.norm(np.cross(rate, up), axis=1)
    return Manoeuvres(int(seconds[0]), np.sum(rate * up, axis=1), means[:, 3:], tilting)


def from_fixes(fixes: Measurements) -> Manoeuvres:
    seconds = np.arange(np.ceil(fixes.t[0]), max(fixes.t[-1], fixes.t[0] + 3))
    ahead, behind = (interpolate(seconds + d, fixes.t, fixes.z[:, :2]) for d in (0.5, -0.5))
    velocity = _smoothed(ahead - behind) @ [1, 1j]
    acceleration = np.gradient(velocity)
    along = acceleration * np.conj(velocity) / np.maximum(np.abs(velocity), 1e-3)
    turn_rate = np.where(np.abs(velocity) > MOVING, along.imag, np.nan) / (np.abs(velocity) + 1e-3)
    jerk = np.abs(np.gradient(acceleration))
    return Manoeuvres(int(seconds[0]), turn_rate, along.real[:, None], jerk)


def _correlation(a: Floats, b: Floats) -> Floats:
    """At every shift of b, from `1 - len(b)` on."""

    def clipped(x: Floats) -> Floats:
        """A gap or a jump in the fixes must not dominate."""
        known = np.isfinite(x)
        x = np.where(known, x - np.median(x[known] if known.any() else 0.0), 0.0)
        limit = np.quantile(np.abs(x), 0.98)
        return unit(np.clip(x, -limit, limit))

    return correlation(clipped(a), clipped(b))


def likely_offsets(imu: Manoeuvres, fixes: Manoeuvres) -> set[int]:
    """The whole seconds to add to the fixes' stamps that each kind of manoeuvre suggests."""
    along = [_correlation(x, fixes.acceleration[:, 0]) for x in imu.acceleration.T]
    scores = [_correlation(imu.turn_rate, fixes.turn_rate), np.linalg.norm(along, axis=0)]
    scores += [scores[0] + scores[1], _correlation(imu.jerk, fixes.jerk)]
    return {int(np.argmax(x)) + 1 - len(fixes.jerk) + imu.first - fixes.first for x in scores}
