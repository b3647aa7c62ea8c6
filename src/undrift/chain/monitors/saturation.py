"""The angle that a saturated gyro lost, from its slopes either side of the span.

A cubic Hermite spline across T seconds, with a slope s at each end, holds `s T² / 6` above the
limit. That is added as the span goes on, and revised when the second slope is known.
"""

import math

from undrift.core.compiled import kernel, subroutine
from undrift.core.records import Record

PLATEAU = 0.01  # of the limit: a sensor's own calibration mixes the other axes into it
CROSS_TALK = 0.1  # of their step, at most
RESOLUTION = 1e-4  # of the limit: a step that rounding alone may give
CORRELATION_TIME = 0.5  # s for which a steady slope says how the motion goes on
LARGEST_EXCESS = 3.0  # times the limit, on average
RECOVERY_ERROR = 0.4  # one sigma, of what is recovered


class Span(Record):
    """Of one axis's readings that stay at its peak."""

    level: float
    seconds: float
    slope: float
    correlation_s: float
    votes: int
    """Samples in which it stood still while the others moved, less the rest. A steady turn is as
    noisy as they are."""
    ended: bool
    lost: float
    variance: float
    """What the last sample added to the estimate, in radians, and to its variance."""


@kernel
def is_saturated(s: Span) -> bool:
    return s.seconds > 0 and s.votes > 1


@kernel
def unknown_share(s: Span) -> float:
    """Of the motion in a span so long: the slopes say nothing of it."""
    return s.seconds**2 / (s.seconds**2 + s.correlation_s**2)


@kernel
def lost_angle(s: Span) -> float:
    if not is_saturated(s):
        return 0.0
    excess = s.slope * s.seconds / 6 * (1 - unknown_share(s)) / abs(s.level) - PLATEAU
    return min(max(excess, 0.0), LARGEST_EXCESS) * s.level * s.seconds


@kernel
def lost_variance(s: Span) -> float:
    """Where nothing is known, as much may be missing as was read."""
    if not is_saturated(s):
        return 0.0
    return (RECOVERY_ERROR * lost_angle(s)) ** 2 + (unknown_share(s) * s.level * s.seconds) ** 2


@subroutine
def follow(
    s: Span,
    reading: float,
    peak: float,
    clipped: bool,
    step: float,
    step_before: float,
    other_step: float,
    dt: float,
) -> None:
    """One sample, which is `clipped` if it is known to be at the limit. Steps are sizes."""
    estimate, variance, size = lost_angle(s), lost_variance(s), abs(s.level)
    larger = max(step, step_before)  # one of the two lies wholly outside the span
    if s.seconds > 0 and not s.ended and abs(reading - s.level) < PLATEAU * size:
        s.votes += 2 if clipped else 1 if step + RESOLUTION * size < CROSS_TALK * other_step else -1
        s.seconds += dt
    elif estimate != 0 and not s.ended and abs(reading) < size:
        s.ended = True
    else:
        if s.ended:
            s.slope = math.sqrt(s.slope * larger / dt)
            estimate -= lost_angle(s)
        s.level, s.slope, s.votes, s.ended = reading, larger / dt, 2 * int(clipped), False
        s.seconds = dt if abs(reading) > (1 - PLATEAU) * peak and peak > 0 else 0.0
        s.correlation_s = CORRELATION_TIME * step_before / (larger + 1e-9)
    s.lost, s.variance = lost_angle(s) - estimate, max(lost_variance(s) - variance, 0.0)
