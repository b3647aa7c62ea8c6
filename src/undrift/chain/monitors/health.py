"""The health monitor: does the calibration still fit?

There is no truth in use, so it watches what can be known: the corrected output at rest, and a
filter's innovations. Both are scaled so that a mean of 1 is too large.
"""

import math
from typing import Annotated

import numpy as np

from undrift.chain.monitors.screen import LARGEST
from undrift.chain.scalars import clamp
from undrift.chain.status import BIT
from undrift.core.algebra import Vector, dot, norm
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.calibration import WINDOW, Calibration
from undrift.core.records import Long, Record

PERIOD = 100.0  # s
FEWEST = 10  # values in a period, for a verdict
WIDTH = 6  # numbers in an innovation, at most
GYRO_SPREADS = 3.0  # sigmas of the turn-on bias, beyond which a rate at rest is too large
ORDINARY_SPREADS = 5.0  # and up to which a tracked bias is ordinary, as on a warm day
OFFSET_SIGMAS = 4  # standard errors by which a mean must exceed its limit
LEAST_CORRELATION = 0.2  # between successive values, beyond three sigmas of chance
LEAST_COVARIANCE = 0.5  # and between those values, in squared limits, for wandering to matter
FASTEST_REST = math.radians(5)
"""rad/s. A steady turn about the vertical that is slower cannot be told from a shifted bias."""


class HealthParameters(Record):
    gravity: float
    largest_bias: Annotated[Floats, 3]
    scales: Annotated[Floats, 4]
    """What makes a too large error 1: of the three rates, and of the force's norm."""


class Series(Record):
    count: float
    last: Annotated[Floats, WIDTH]
    total: Annotated[Floats, WIDTH]
    squares: Annotated[Floats, WIDTH]
    products: Annotated[Floats, WIDTH]
    """Of each value with the one before."""


class HealthState(Record):
    checked_ns: Long
    at_rest: Series
    innovations: Series
    window: Annotated[Floats, 4]
    blocks: Annotated[int, "int16_t"]
    verdict: Annotated[int, "int16_t"]


def configure(p: HealthParameters, calibration: Calibration) -> None:
    force = calibration.gravity and calibration.rest.gravity_limit
    p.gravity = calibration.gravity or 0.0
    p.largest_bias = ORDINARY_SPREADS * calibration.rest.bias_spread
    p.scales = np.append(
        1 / (GYRO_SPREADS * calibration.rest.bias_spread), 1 / force if force else 0
    )


@kernel
def ordinary_bias(p: HealthParameters, bias: Floats) -> Vector:
    """The gyro's bias, cut down to what a sensor in good health may have."""
    most = p.largest_bias
    return (
        clamp(bias[0], -most[0], most[0]),
        clamp(bias[1], -most[1], most[1]),
        clamp(bias[2], -most[2], most[2]),
    )


@kernel
def append(s: Series, x: Floats, count: int) -> None:
    s.count += 1
    for j in range(WIDTH):
        value = x[j] if j < count else 0.0
        s.total[j] += value
        s.squares[j] += value**2
        s.products[j] += value * s.last[j]
        s.last[j] = value


@subroutine
def judge(s: Series) -> int:
    """Stale for an offset, or for correlated errors of zero mean. It empties the series."""
    n = s.count
    verdict = BIT.HEALTHY if n >= FEWEST else 0
    for j in range(WIDTH):
        if verdict:
            offset = (s.total[j] / n) ** 2
            variance, covariance = s.squares[j] / n - offset, s.products[j] / n - offset
            correlation = LEAST_CORRELATION + 3 / math.sqrt(n)
            wandering = covariance > max(variance * correlation, LEAST_COVARIANCE)
            if offset > 1 + OFFSET_SIGMAS**2 * variance / n or wandering:
                verdict = BIT.STALE
        s.last[j] = s.total[j] = s.squares[j] = s.products[j] = 0.0
    s.count = 0.0
    return verdict


@kernel
def observe(s: HealthState, innovation: Floats, count: int) -> None:
    for j in range(min(count, WIDTH)):
        if not abs(innovation[j]) < LARGEST:
            return
    append(s.innovations, innovation, count)


@kernel
def watch(
    s: HealthState,
    p: HealthParameters,
    check_ns: int,
    start_ns: int,
    rate: Vector,
    force: Vector,
    quiet: bool,
) -> int:
    """Takes the corrected means of a block, and gives the status bits of health."""
    quiet = quiet and dot(rate, rate) < FASTEST_REST**2
    if quiet:
        errors = rate[0], rate[1], rate[2], norm(force) - p.gravity
        for j in range(4):
            s.window[j] += errors[j] * p.scales[j] / WINDOW
        s.blocks += 1
        if s.blocks == WINDOW:
            append(s.at_rest, s.window, 4)
    if not quiet or s.blocks == WINDOW:
        for j in range(4):
            s.window[j] = 0.0
        s.blocks = 0
    if start_ns - s.checked_ns >= check_ns:
        verdicts = judge(s.at_rest) | judge(s.innovations)
        if verdicts & BIT.STALE:
            s.verdict = BIT.STALE
        elif verdicts or s.verdict != BIT.STALE:  # only a check that passes ends staleness
            s.verdict = verdicts
        while start_ns - s.checked_ns >= check_ns:
            s.checked_ns += check_ns
    return s.verdict
