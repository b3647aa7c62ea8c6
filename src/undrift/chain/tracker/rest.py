"""Rest as a measurement: the rate is zero, and the specific force points up.

A quiet sensor may be turning steadily, or riding smoothly. So a reading that the filter does not
expect is taken for bias only if gravity shows that it is no turn, or if it lasts.
"""

from typing import Annotated

from undrift.chain.tracker import kalman
from undrift.chain.tracker.kalman import ACCEL_BIAS, ATTITUDE, GYRO_BIAS, Filter
from undrift.chain.tracker.window import (
    ACCEL,
    GYRO,
    RAMP_SQUARES,
    Window,
    trend_variance,
    triad_variance,
)
from undrift.core.algebra import Vector, add, cross, dot, norm, scaled, unit, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import REST_GATE, WINDOW, RestModel
from undrift.core.records import Record

MOVING, QUIET, AT_REST = range(3)

TREND_SHARE = 0.6  # of a window's variance: white noise hardly ever puts so much in a line
SLACK = 1 / 16  # of the prior's variance: motion shifts a bias in ways that no walk foresees
PATIENCE = 10.0  # s for which an unexpected reading must last, and again for each sigma squared
PATIENCE_RATE = 3000.0  # s more for each rad/s: a fast reading is more likely a turn
TILT_PATIENCE = 2.0  # s of rest after which gravity overrules the attitude
GRAVITY_NOISE = 0.01  # m/s²: the least that a block's mean force is believed to


class RestParameters(Record):
    """Variances, but for the period."""

    period: float
    gyro_limit: float
    accel_limit: float
    noise: Annotated[Floats, 3]
    prior: Annotated[Floats, 3]


class RestState(Record):
    found: int
    quiet_s: float
    refused_s: float
    """For how long a quiet reading has not been taken for bias."""
    tilted_s: float
    """For how long gravity at rest has contradicted the attitude."""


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
def is_expected(p: RestParameters, w: Window, f: Filter, innovation: Vector) -> bool:
    distance = 0.0
    for j in range(3):
        variance = f.P[GYRO_BIAS + j, GYRO_BIAS + j] + SLACK * p.prior[j]
        distance += innovation[j] ** 2 / (variance + rate_noise(p, w, j) / WINDOW)
    return distance < REST_GATE**2


@kernel
def proven_bias(p: RestParameters, w: Window, innovation: Vector) -> float:
    """The square of the unexpected rate about the horizontal, if gravity has not moved with it."""
    force = vector(w.mean, ACCEL)
    if abs(dot(force, force) / STANDARD_GRAVITY**2 - 1) > 0.1:  # as in a steady, banked turn
        return 0.0
    up = unit(force)
    horizontal = add(innovation, -dot(innovation, up), up)
    per_slope = 1 / (STANDARD_GRAVITY * p.period)
    tilting = scaled(per_slope, cross(vector(w.slope, ACCEL), up))
    noise = triad_variance(w, ACCEL) / 3 / RAMP_SQUARES * per_slope**2
    square = dot(horizontal, horizontal)
    return square if square > 9 * max(noise, dot(tilting, tilting)) else 0.0


@kernel
def patience(p: RestParameters, w: Window, f: Filter, innovation: Vector) -> float:
    """Seconds after which a steady reading is likelier to be the bias than the estimate is."""
    excess = 0.0
    for j in range(3):
        excess += (w.mean[j] ** 2 - f.gyro_bias[j] ** 2) / p.prior[j]
    if excess > REST_GATE**2:
        return 1e30
    if excess < 0:
        return PATIENCE
    return PATIENCE * (1 + excess) + PATIENCE_RATE * norm(innovation)


@kernel
def widen_bias(f: Filter, variance: float) -> None:
    for j in range(GYRO_BIAS, GYRO_BIAS + 3):
        f.P[j, j] = max(f.P[j, j], variance)


@kernel
def detect(s: RestState, p: RestParameters, w: Window, f: Filter, settling_s: float) -> None:
    """Decides what the window shows, and widens the covariance where that overrules the filter."""
    if not is_quiet(p, w):
        s.found, s.quiet_s, s.refused_s, s.tilted_s = MOVING, 0.0, 0.0, 0.0
        return
    s.found = QUIET
    s.quiet_s += p.period
    if s.quiet_s < settling_s:
        return
    innovation = add(vector(w.mean, GYRO), -1.0, vector(f.gyro_bias, 0))
    if not is_expected(p, w, f, innovation):
        s.refused_s += p.period
        # A bias that has moved so far about the horizontal may have about the vertical too.
        variance = proven_bias(p, w, innovation) / 2
        if s.refused_s > patience(p, w, f, innovation):
            variance = dot(innovation, innovation)
        if dot(innovation, innovation) > REST_GATE**2 * variance:
            return
        widen_bias(f, variance)
    s.found, s.refused_s = AT_REST, 0.0

    tilt_squared = (f.delta_v[0] ** 2 + f.delta_v[1] ** 2) / (STANDARD_GRAVITY * f.elapsed) ** 2
    expected = f.P[ATTITUDE, ATTITUDE] + f.P[ATTITUDE + 1, ATTITUDE + 1]
    expected += (force_noise(w) + f.P[ACCEL_BIAS, ACCEL_BIAS]) / STANDARD_GRAVITY**2
    s.tilted_s = s.tilted_s + p.period if tilt_squared > REST_GATE**2 * expected else 0.0
    if s.tilted_s > TILT_PATIENCE:
        f.P[ATTITUDE, ATTITUDE] += tilt_squared
        f.P[ATTITUDE + 1, ATTITUDE + 1] += tilt_squared
        s.tilted_s = 0.0


@kernel
def force_noise(w: Window) -> float:
    return triad_variance(w, ACCEL) / 3 + GRAVITY_NOISE**2


@kernel
def measure(s: RestState, p: RestParameters, w: Window, f: Filter) -> None:
    for j in range(3):
        f.H[GYRO_BIAS + j] = 1.0
        # Each block lies in WINDOW sliding windows, and must count only once.
        kalman.update(f, w.mean[j] - f.gyro_bias[j], rate_noise(p, w, j), 1.0)
    if s.tilted_s == 0:
        measure_gravity(f, force_noise(w))


@kernel
def measure_gravity(f: Filter, variance: float) -> None:
    """The block's mean acceleration is zero."""
    for i in range(2):
        f.H[ATTITUDE + 1 - i] = STANDARD_GRAVITY if i else -STANDARD_GRAVITY
        for j in range(3):
            f.H[ACCEL_BIAS + j] = f.R_integral[i, j] / f.elapsed
        kalman.update(f, f.delta_v[i] / f.elapsed, variance, 0.0)
