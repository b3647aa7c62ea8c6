"""Heading from the magnetometer: an angle about the vertical, added to the filter's attitude.

Nothing here feeds back, so a magnet never tilts the result or moves a bias. A field whose size, dip
or bearing is not the expected one is disturbed, and the heading coasts on the gyro.
"""

import math
from typing import Annotated

import numpy as np

from undrift.chain.euler import wrapped
from undrift.core.algebra import Quaternion, Vector, add, dot, exp, rotate, scaled, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.sensor import Magnetometer
from undrift.core.records import Record

UNKNOWN = math.pi**2 / 3  # rad²: the variance of an angle that may be any
SILENCE = 1.55  # s without a new reading, after which the magnetometer is dead
NOISE = 0.02  # rad·√s: of the bearing of a still sensor in a clean field
RATE_NOISE = 0.06  # s: what each rad/s adds to that, by lag and by what is left of hard iron
LAG = 0.02  # s by which a magnetometer may trail the gyro
TOLERANCE = 0.2  # of the horizontal field: a larger change is a disturbance
DISTURBANCE_NOISE = 4.0  # s: a smaller change hints at an error of bearing that lasts so long
DISTURBANCE_MEMORY = 0.5  # s
FIELD_MEMORY = 60.0  # s
# Another field becomes the usual one once it has stayed the same for so long, and through so much
# turning, which no field that is fixed to the body does.
STEADY_TIME = 20.0  # s
STEADY_TURN = 3.0  # rad
TURN_RATE = 0.3  # rad/s: no faster turn counts for more, so that a jolt is not turning
MAJORITY = 10.0  # or once it has lasted so many times as long
GYRO_MARGIN = 6.0  # on the attitude's process noise, which is tuned for tilt
SCALE_NOISE = 5e-3  # √s: errors of scale add up about the vertical, where nothing else sees them
SETTLED = math.radians(20)
DISTORTION = math.radians(0.7)  # of a field that passes for clean, which no averaging removes


class HeadingParameters(Record):
    unmix: Annotated[Floats, 3, 3]
    bias: Annotated[Floats, 3]
    strength: float


class Field(Record):
    """The mean of a field that has stayed the same."""

    mean: Annotated[Floats, 3]
    """In the world of the heading as it stands."""
    seconds: float
    turned: float
    """Radians through which the body has turned meanwhile."""


class HeadingState(Record):
    reading: Annotated[Floats, 3]
    total: Annotated[Floats, 3]
    """Of the block's new readings, in the filter's world."""
    count: int
    silent_s: float
    offset: float
    variance: float
    prior: float
    step: float
    """For the smoother: the variance before this block's measurement, and what that changed."""
    disturbance: float
    """The recent peak of the field's squared change, over its squared horizontal part."""
    present: bool
    """Whether there is meant to be a magnetometer."""
    aligned: bool
    coasting: bool
    usual: Field
    candidate: Field


def configure(p: HeadingParameters, model: Magnetometer | None) -> None:
    p.unmix = np.linalg.inv(model.matrix).astype(float) if model else np.eye(3)
    if model:
        p.bias, p.strength = model.bias, model.strength


@kernel
def gather(s: HeadingState, p: HeadingParameters, mag: Vector, q_wb: Quaternion) -> None:
    """A reading that is repeated, zero or not finite is not a new one."""
    step = add(mag, -1.0, vector(s.reading, 0))
    s.present = True
    square = dot(mag, mag)
    if 0 < square < 1e30 and dot(step, step) > 0:
        store(s.reading, 0, mag)
        x = add(mag, -1.0, vector(p.bias, 0))
        field = (
            dot(vector(p.unmix[0], 0), x),
            dot(vector(p.unmix[1], 0), x),
            dot(vector(p.unmix[2], 0), x),
        )
        store(s.total, 0, add(vector(s.total, 0), 1.0, rotate(q_wb, field)))
        s.count += 1
        if not s.aligned:
            s.offset = math.atan2(s.total[0], s.total[1])


@kernel
def change_from(s: Field, field: Vector, heading_variance: float) -> float:
    """The squared change over the squared horizontal part, less what the heading may explain."""
    before, now = math.hypot(s.mean[0], s.mean[1]), math.hypot(field[0], field[1])
    square = (now - before) ** 2 + (field[2] - s.mean[2]) ** 2
    bearing = wrapped(math.atan2(field[0], field[1]) - math.atan2(s.mean[0], s.mean[1]))
    unexplained = max(bearing**2 - 9 * heading_variance, 0.0)
    return square / (before**2 + square * 1e-4 + 1e-30) + unexplained


@kernel
def absorb(s: Field, field: Vector, dt: float, rate: float) -> None:
    s.seconds = min(s.seconds + dt, 1e5)
    s.turned = min(s.turned + min(rate, TURN_RATE) * dt, STEADY_TURN)
    share = dt / max(min(s.seconds, FIELD_MEMORY), dt)
    store(s.mean, 0, add(vector(s.mean, 0), share, add(field, -1.0, vector(s.mean, 0))))


@kernel
def sigma(variance: float) -> float:
    """The noises are tuned for accuracy, and overstate a settled heading's error threefold."""
    return math.sqrt(DISTORTION**2 + max(variance / 9, variance - SETTLED**2))


@kernel
def has_strength(s: Field, strength: float, share: float) -> bool:
    return abs(math.sqrt(dot(vector(s.mean, 0), vector(s.mean, 0))) - strength) < share * strength


@kernel
def is_superseded(s: HeadingState, p: HeadingParameters) -> bool:
    new, old = s.candidate, s.usual
    if new.turned >= STEADY_TURN and new.seconds > min(old.seconds, STEADY_TIME):
        return True
    if has_strength(new, p.strength, 0.05) and not has_strength(old, p.strength, 0.1):
        return new.seconds > 2.0
    return new.seconds > MAJORITY * old.seconds


@kernel
def measure(s: HeadingState, p: HeadingParameters, dt: float, rate: float, tilt: float) -> None:
    """With the block's rate, and the variance of its tilt about one axis."""
    s.silent_s = min(s.silent_s + dt, 2 * SILENCE)
    s.prior, s.step = s.variance, 0.0
    if s.count == 0:
        s.coasting |= s.silent_s > SILENCE
        return
    field = rotate(exp((0.0, 0.0, s.offset)), scaled(1.0 / s.count, vector(s.total, 0)))
    northward = 0.0, math.hypot(field[0], field[1]), field[2]
    dt = min(s.silent_s, SILENCE)
    store(s.total, 0, (0.0, 0.0, 0.0))
    s.count, s.silent_s = 0, 0.0

    # An error of attitude moves the field as a disturbance would, the more so if it is steep.
    leverage = 1 + min((field[2] / (northward[1] + 1e-30)) ** 2, 100.0)
    attitude_variance = leverage * (tilt + (LAG * rate) ** 2)
    if change_from(s.candidate, field, 0.0) > TOLERANCE**2 + 4 * attitude_variance:
        s.candidate.seconds = s.candidate.turned = 0.0
    absorb(s.candidate, field, dt, rate)
    change = max(change_from(s.usual, field, s.variance) - attitude_variance, 0.0)
    if not s.aligned or (change > TOLERANCE**2 and is_superseded(s, p)):
        store(s.usual.mean, 0, northward)
        s.usual.seconds, s.usual.turned = s.candidate.seconds, s.candidate.turned
        s.variance += math.atan2(s.candidate.mean[0], s.candidate.mean[1]) ** 2
        change = s.disturbance = 0.0
    s.disturbance = max(change, s.disturbance * (1 - dt / DISTURBANCE_MEMORY))
    s.coasting = s.disturbance > TOLERANCE**2
    if s.coasting:
        return
    absorb(s.usual, northward, dt, rate)

    noise = NOISE**2 + leverage * (tilt + (RATE_NOISE * rate) ** 2)
    noise = (noise + DISTURBANCE_NOISE * s.disturbance) / dt
    gain = s.variance / (s.variance + noise) if s.aligned else 1.0
    s.prior, s.step = s.variance, gain * math.atan2(field[0], field[1])
    store(s.candidate.mean, 0, rotate(exp((0.0, 0.0, s.step)), vector(s.candidate.mean, 0)))
    s.offset, s.variance, s.aligned = wrapped(s.offset + s.step), min(gain * noise, UNKNOWN), True
