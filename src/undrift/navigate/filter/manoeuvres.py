"""Turns and changes of speed, as the IMU and the fixes each show them, second by second. They say
whether the two are on one clock, and whether the fixes are a mirror image."""

from typing import NamedTuple

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.rotations import unit
from undrift.core.series import interpolate
from undrift.navigate.filter.measurements import Measurements
from undrift.navigate.inertial import Inertial

MOVING = 3.0  # m/s, above which the fixes give a course
LEAST_TURNING = 0.025  # rad/s: the spread of turn rates that shows which way they go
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


def felt(imu: Inertial) -> Manoeuvres:
    t = imu.log.t
    seconds = np.arange(np.ceil(t[0] + 0.5), max(t[-1], t[0] + 2))
    edges = np.minimum(np.searchsorted(t, seconds - 0.5), len(t) - 1)
    counts = np.maximum(np.diff(edges, append=len(t)), 1)[:, None]
    means = _smoothed(np.add.reduceat(imu.samples, edges) / counts)
    rate, up = means[:, :3] - np.median(means[:, :3], axis=0), unit(means[:, 3:])
    tilting = np.linalg.norm(np.cross(rate, up), axis=1)
    return Manoeuvres(int(seconds[0]), np.sum(rate * up, axis=1), means[:, 3:], tilting)


def seen(fixes: Measurements) -> Manoeuvres:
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
    n, spectra = len(a) + len(b) - 1, []
    for x in (a, b[::-1]):
        known = np.isfinite(x)
        x = np.where(known, x - np.median(x[known] if known.any() else 0.0), 0.0)
        limit = np.quantile(np.abs(x), 0.98)  # a gap or a jump in the fixes must not dominate
        spectra.append(np.fft.rfft(unit(np.clip(x, -limit, limit)), n))
    return np.fft.irfft(spectra[0] * spectra[1], n)


def likely_offsets(imu: Manoeuvres, fixes: Manoeuvres) -> set[int]:
    """The whole seconds to add to the fixes' stamps that each kind of manoeuvre suggests."""
    along = [_correlation(x, fixes.acceleration[:, 0]) for x in imu.acceleration.T]
    scores = [_correlation(imu.turn_rate, fixes.turn_rate), np.linalg.norm(along, axis=0)]
    scores += [scores[0] + scores[1], _correlation(imu.jerk, fixes.jerk)]
    return {int(np.argmax(x)) + 1 - len(fixes.jerk) + imu.first - fixes.first for x in scores}


def check_not_mirrored(imu: Inertial, gnss: tuple[Measurements, ...], local: bool) -> None:
    """Swapping two coordinates mirrors the track, so that left turns go right."""
    t, position = gnss[0].t, gnss[0].z
    seconds = np.arange(t[0], t[-1], 2.0)
    moves = np.diff(interpolate(seconds, t, position[:, :2]), axis=0)
    fast = np.linalg.norm(moves, axis=1) > 2 * MOVING
    if fast.sum() < 4:
        return
    mirrored = False
    if len(gnss) > 1:
        course = unit(interpolate(seconds[1:] - 1, t, gnss[1].z[:, :2])[fast])
        straight, swapped = (
            np.median(np.sum(course * unit(x), axis=1)) for x in (moves[fast], moves[fast, ::-1])
        )
        mirrored = straight < 0.9 and swapped > max(straight, 0.9)
    if not mirrored:
        ours, theirs = felt(imu), seen(gnss[0])
        at, own = (m.first + np.arange(len(m.turn_rate)) for m in (theirs, ours))
        both = np.array([np.interp(at, own, ours.turn_rate, np.nan, np.nan), theirs.turn_rate])
        both = both[:, np.isfinite(both).all(axis=0)]
        turning = both.shape[1] > 40 and both.std(axis=1).min() > LEAST_TURNING
        mirrored = turning and np.corrcoef(both)[0, 1] < -0.5
    if mirrored:
        cause = "latitude and longitude are swapped"
        if local:
            cause = (
                'if x, y and z are north, east and down, put gnss_frame = "ned" in recording.toml'
            )
        raise UndriftError(
            f"the GNSS track is a mirror image of the gyro's turns: {cause}. Or else "
            "one of the gyro's axes is reversed."
        )
