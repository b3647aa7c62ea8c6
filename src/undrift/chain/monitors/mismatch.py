"""Are these the raw readings that the calibration is for?

Each second of classically corrected motion votes on the causes that it can reveal. Every limit
lies beyond what ageing and a warm day do, which are for the rest stage and the health monitor.
"""

import math
from typing import Annotated

import numpy as np

from undrift.core.algebra import Vector, add, cross, dot, norm, store, vector
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import WINDOW, Calibration
from undrift.core.records import Record
from undrift.preprocess.gyro_check import PROPORTIONAL, is_sound, regressed_gain

ACCEL_RANGE, GYRO_RANGE, CORRECTED, SIGN, GYRO_BIAS, ACCEL_BIAS = range(6)
CAUSES = (
    "its specific force is far from gravity throughout, so the accelerometer has another range "
    "or unit. Give the right one (--accel-unit, --accel-counts)",
    "its gyro does not turn by as much as gravity does, so it has another range, unit or sign. "
    "Give the right one (--gyro-unit, --gyro-counts)",
    "at rest its gyro has no bias until this calibration adds one, so it is corrected already, "
    "or of another sensor. Use the raw log, and that sensor's own calibration",
    "gravity has the right size only if the accelerometer's sign is reversed, as on iOS. Log "
    "with the sign that was calibrated",
    "at rest the corrected gyro is far from zero, so this is another sensor, or another range. "
    "Use that sensor's own calibration",
    "at rest the corrected force is far from gravity, so this is another sensor, or another "
    "range or sign. Use that sensor's own calibration",
)

DETECTED, RULED_OUT = 3, -30  # scores; a cause that is ruled out stays so
AGREEMENT = -3  # the score of a second that fits; one that does not scores 1
STILL_RATE = math.radians(1)  # how far block means may vary within a still second
STILL_FORCE = 0.25  # m/s²
LEAST_FORCE = 0.5  # m/s²: less is free fall, or no accelerometer
LEAST_TILT = 0.5  # rad in a second, to show the gyro's scale
RATE_DRIFT = math.radians(0.06)  # per °C that the model does not cover: a poor gyro's
FORCE_DRIFT = 0.015  # m/s² likewise
UNKNOWN_WARMING = 20.0  # °C, where there is no thermal model
# The limits at rest where the calibration's own are tighter: with a known cause, and with none
RATE_TOLERANCE, RATE_LIMIT = math.radians(0.15), math.radians(0.8)
FORCE_TOLERANCE, FORCE_LIMIT = 0.2, 0.35  # m/s²
# Ratios to the expected reading. The next range setting gives a half, or twice.
LOW_FORCE, HIGH_FORCE = 0.65, 1.7
LEVEL_TURN = 0.1  # m/s²: how closely the force along a turn's axis is gravity, if that is real


class MismatchParameters(Record):
    period: float
    thermal: bool
    coldest: float
    hottest: float
    gravity: float
    accel_bias: Annotated[Floats, 3]
    """In corrected axes."""
    rate_tolerance: float
    force_tolerance: float
    """Errors at rest beyond these may have a known cause."""
    rate_limit: float
    force_limit: float
    """And beyond these they need none."""


class MismatchState(Record):
    first_force: Annotated[Floats, 3]
    rate: Annotated[Floats, 3]
    force: Annotated[Floats, 3]
    """The means over the open window."""
    predicted: Annotated[Floats, 3]
    """How the force should have changed over it, by the gyro."""
    blocks: Annotated[int, "int8_t"]
    moving: bool
    accelerating: bool
    scores: Annotated[Ints, len(CAUSES), "int8_t"]
    found: bool


def configure(p: MismatchParameters, calibration: Calibration) -> None:
    model, rest = calibration.model, calibration.rest
    p.period, p.gravity = calibration.block_s, calibration.gravity or STANDARD_GRAVITY
    p.accel_bias = (model.inverse @ model.bias)[3:]
    spread, force_error = float(np.linalg.norm(rest.bias_spread)), rest.gravity_limit or 0.5
    p.rate_tolerance = max(RATE_TOLERANCE, 3 * spread)
    p.force_tolerance = max(FORCE_TOLERANCE, force_error)
    p.rate_limit = max(RATE_LIMIT, 6 * spread)
    p.force_limit = max(FORCE_LIMIT, 2 * force_error)
    if thermal := model.thermal:
        p.thermal, p.coldest, p.hottest = True, thermal.low, thermal.high


def cause(s: MismatchState) -> str | None:
    return next((x for x, score in zip(CAUSES, s.scores, strict=True) if score >= DETECTED), None)


@kernel
def vote(s: MismatchState, cause: int, against: bool, fits: bool) -> None:
    if s.scores[cause] > RULED_OUT:
        change = 1 if against else AGREEMENT if fits else 0
        s.scores[cause] = min(s.scores[cause] + change, -RULED_OUT)


@kernel
def judge_rest(
    s: MismatchState, p: MismatchParameters, change: Vector, offset: Vector, temp: float
) -> None:
    rate, force = vector(s.rate, 0), vector(s.force, 0)
    speed, size = norm(rate), norm(force)
    warming = max(p.coldest - temp, temp - p.hottest, 0.0) if p.thermal else UNKNOWN_WARMING
    rate_limit, force_limit = (
        p.rate_limit + RATE_DRIFT * warming,
        p.force_limit + FORCE_DRIFT * warming,
    )
    raw_speed = norm(add(rate, 1.0, offset))
    vote(s, CORRECTED, speed > max(p.rate_tolerance, 4 * raw_speed), 2 * speed < raw_speed)
    if speed > rate_limit and abs(abs(dot(force, rate)) / speed - p.gravity) < LEVEL_TURN:
        return
    # A real turn about a horizontal axis would have carried gravity with it.
    unexplained = norm(add(change, -1.0, vector(s.predicted, 0))) / (size * (WINDOW - 1) * p.period)
    vote(s, GYRO_BIAS, min(unexplained, speed) > rate_limit, speed < rate_limit)
    error = abs(size - p.gravity)
    vote(s, ACCEL_BIAS, error > force_limit, 4 * error < force_limit)
    reversed_error = abs(norm(add(force, 2.0, vector(p.accel_bias, 0))) - p.gravity)
    vote(s, SIGN, error > max(p.force_tolerance, 4 * reversed_error), error + 0.05 < reversed_error)


@kernel
def judge(
    s: MismatchState, p: MismatchParameters, change: Vector, offset: Vector, temp: float
) -> None:
    size, tilt = norm(vector(s.force, 0)) / p.gravity, norm(change) / p.gravity
    if size * p.gravity < LEAST_FORCE:
        return
    # A turn shortens the mean force, or adds to it, so only a steady one shows a wrong range.
    steady = norm(vector(s.rate, 0)) < 0.5 and tilt < 0.3 * size
    vote(s, ACCEL_RANGE, steady and not LOW_FORCE < size < HIGH_FORCE, 0.8 < size < 1.25)
    if not s.moving:
        judge_rest(s, p, change, offset, temp)
    elif tilt > LEAST_TILT and not s.accelerating:
        predicted = vector(s.predicted, 0)
        gain = regressed_gain(
            dot(predicted, predicted), dot(predicted, change), dot(change, change)
        )
        fits = is_sound(gain, PROPORTIONAL)
        vote(s, GYRO_RANGE, not fits and abs(gain) > 0.2, fits)


@kernel
def watch(
    s: MismatchState, p: MismatchParameters, means: Floats, offset: Vector, temp: float
) -> None:
    """Takes a block's means, and what the classical stage is taking off the rate."""
    rate, force = vector(means, 0), vector(means, 3)
    if s.blocks == 0:
        s.moving = s.accelerating = False
        for j in range(3):
            s.first_force[j] = means[3 + j]
            s.rate[j] = s.force[j] = s.predicted[j] = 0.0
    else:
        s.moving |= norm(add(rate, -WINDOW / s.blocks, vector(s.rate, 0))) > STILL_RATE
    change = add(force, -1.0, vector(s.first_force, 0))
    s.moving |= norm(change) > STILL_FORCE
    s.accelerating |= abs(norm(force) - p.gravity) > 0.1 * p.gravity
    s.blocks += 1
    dt = p.period / 2 if s.blocks == 1 or s.blocks == WINDOW else p.period  # the trapezoid rule
    store(s.predicted, 0, add(vector(s.predicted, 0), dt, cross(force, rate)))
    for j in range(3):
        s.rate[j] += means[j] / WINDOW
        s.force[j] += means[3 + j] / WINDOW
    if s.blocks == WINDOW:
        judge(s, p, change, offset, temp)
        s.blocks, s.found = 0, False
        for k in range(len(s.scores)):
            s.found |= s.scores[k] >= DETECTED
