"""Rest as a measurement: the rate is zero, and the specific force points up.

A quiet sensor may be turning steadily, or riding smoothly. So a reading is taken for bias only if
the bias can have walked so far, or if gravity shows that it is no turn.
"""

import math
from typing import Annotated

from undrift.chain.tracker import kalman
from undrift.chain.tracker.kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, Filter
from undrift.chain.tracker.motion import MEMORY
from undrift.chain.tracker.window import (
    ACCEL,
    GYRO,
    RAMP_SQUARES,
    Window,
    trend_variance,
    triad_variance,
)
from undrift.core.algebra import Vector, add, cross, dot, norm, unit, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import REST_GATE, WINDOW, RestModel
from undrift.core.records import Record

MOVING, QUIET, AT_REST = range(3)

TREND_SHARE = 0.6  # of a window's variance: white noise hardly ever puts so much in a line
GRAVITY_NOISE = 0.01  # m/s²: the least that a block's mean force is believed to


class RestParameters(Record):
    """Variances, but for the period."""

    period: float  # s
    gyro_limit: float  # (rad/s)²
    accel_limit: float  # (m/s²)²
    noise: Annotated[Floats, 3]  # (rad/s)²
    prior: Annotated[Floats, 3]  # (rad/s)², of the gyro's bias


class RestState(Record):
    found: int
    quiet_s: float
    mean: Annotated[Floats, 6]
    """The recent one, since the sensor was last shaken."""
    sway: float
    """The recent variance of the window's rate about that, as on a gentle swell."""


def configure(p: RestParameters, model: RestModel, period: float) -> None:
    p.period, p.gyro_limit, p.accel_limit = period, model.gyro_limit**2, model.accel_limit**2
    p.noise, p.prior = model.noise**2, model.bias_spread**2


@kernel
def is_quiet(p: RestParameters, w: Window) -> bool:
    """Small, and with no trend beyond one too slight to matter."""
    gyro, accel = triad_variance(w, GYRO), triad_variance(w, ACCEL)
    return (
        w.count == WINDOW
        and gyro < p.gyro_limit
        and accel < p.accel_limit
        and trend_variance(w, GYRO) < TREND_SHARE * gyro + p.gyro_limit / 100
        and trend_variance(w, ACCEL) < TREND_SHARE * accel + GRAVITY_NOISE**2 / 4
    )


@kernel
def is_shaken(p: RestParameters, w: Window) -> bool:
    """Well past quiet, which the start of a slow turn is not."""
    return (
        triad_variance(w, GYRO) > 4 * p.gyro_limit or triad_variance(w, ACCEL) > 4 * p.accel_limit
    )


@kernel
def rate_noise(p: RestParameters, w: Window, j: int) -> float:
    """A block's variance. Shaking about one axis makes the others suspect too."""
    return max(triad_variance(w, GYRO) / 3, p.noise[j])


@kernel
def force_noise(w: Window) -> float:
    return triad_variance(w, ACCEL) / 3 + GRAVITY_NOISE**2


@kernel
def is_expected(p: RestParameters, w: Window, f: Filter, innovation: Vector) -> bool:
    distance = 0.0
    for j in range(3):
        variance = kalman.variance_of(f, GYRO_BIAS + j) + rate_noise(p, w, j) / WINDOW
        distance += innovation[j] ** 2 / variance
    return distance < REST_GATE**2


@kernel
def proven_bias(p: RestParameters, w: Window, innovation: Vector) -> float:
    """The unexpected rate about the horizontal, if gravity has not moved with it."""
    force = vector(w.mean, ACCEL)
    if abs(dot(force, force) / STANDARD_GRAVITY**2 - 1) > 0.1:  # as in a steady, banked turn
        return 0.0
    up = unit(force)
    horizontal = norm(cross(innovation, up))
    noise = math.sqrt(triad_variance(w, ACCEL) / 3 / RAMP_SQUARES)
    tilting = (norm(cross(vector(w.slope, ACCEL), up)) + noise) / (STANDARD_GRAVITY * p.period)
    return horizontal if horizontal > REST_GATE * tilting else 0.0


@kernel
def detect(s: RestState, p: RestParameters, w: Window, f: Filter, settling_s: float) -> None:
    """Decides what the window shows, and widens the covariance where that overrules the filter."""
    gain = 1.0 if w.count < WINDOW or is_shaken(p, w) else min(p.period / MEMORY, 1.0)
    rate_change = force_change = 0.0
    for j in range(3):
        s.mean[GYRO + j] += gain * (w.mean[GYRO + j] - s.mean[GYRO + j])
        s.mean[ACCEL + j] += gain * (w.mean[ACCEL + j] - s.mean[ACCEL + j])
        rate_change += (w.mean[GYRO + j] - s.mean[GYRO + j]) ** 2
        force_change += (w.mean[ACCEL + j] - s.mean[ACCEL + j]) ** 2
    s.sway += gain * (rate_change - s.sway)
    if not is_quiet(p, w):
        s.found, s.quiet_s = MOVING, 0.0
        return
    s.found = QUIET
    s.quiet_s += p.period
    tilting = force_change > REST_GATE**2 * force_noise(w)
    if tilting or s.quiet_s < settling_s:
        return
    innovation = add(vector(w.mean, GYRO), -1.0, vector(f.gyro_bias, 0))
    if not is_expected(p, w, f, innovation):
        # A bias that has moved so far about the horizontal may have about the vertical too.
        variance = proven_bias(p, w, innovation) ** 2 / 2
        if dot(innovation, innovation) > REST_GATE**2 * variance:
            return
        for j in range(GYRO_BIAS, GYRO_BIAS + 3):
            kalman.widen(f, j, variance)
    s.found = AT_REST


@kernel
def unexplained_tilt(w: Window, f: Filter) -> float:
    """rad²: by how much more than it may, gravity contradicts the attitude."""
    expected = kalman.tilt_variance(f)
    expected += (force_noise(w) + kalman.variance_of(f, ACCEL_BIAS)) / STANDARD_GRAVITY**2
    found = (f.delta_v[0] ** 2 + f.delta_v[1] ** 2) / (STANDARD_GRAVITY * f.elapsed) ** 2
    return max(found - REST_GATE**2 * expected, 0.0)


@kernel
def measure(s: RestState, p: RestParameters, w: Window, f: Filter) -> None:
    # Each block lies in WINDOW sliding windows, and must count only once.
    blocks = f.elapsed / p.period
    sway = max(s.sway - triad_variance(w, GYRO) / 2, 0.0) * MEMORY / p.period
    for j in range(3):
        f.H[GYRO_BIAS + j] = 1.0
        kalman.update(f, w.mean[j] - f.gyro_bias[j], (rate_noise(p, w, j) + sway) / blocks, 1.0)
    variance = force_noise(w) + WINDOW * STANDARD_GRAVITY**2 * unexplained_tilt(w, f)
    measure_gravity(f, variance / blocks)


@subroutine
def measure_gravity(f: Filter, variance: float) -> None:
    """The block's mean acceleration is zero."""
    for i in range(2):
        f.H[ATTITUDE + 1 - i] = STANDARD_GRAVITY if i else -STANDARD_GRAVITY
        for j in range(3):
            f.H[ACCEL_BIAS + j] = f.R_integral[i, j] / f.elapsed
        kalman.update(f, f.delta_v[i] / f.elapsed, variance, 0.0)
