"""Arithmetic that keeps its precision in the firmware's 32-bit floats."""

import math

from undrift.core.arrays import Floats
from undrift.core.compiled import kernel

SECOND = 1_000_000_000  # ns


def nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)


@kernel
def clamp(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@kernel
def accumulate(total: Floats, x: float) -> None:
    """Kahan's sum: `total` is the value, then what rounding has dropped from it."""
    compensated = x + total[1]
    value = total[0] + compensated
    total[1] = compensated - (value - total[0])
    total[0] = value


@kernel
def advance_lead(lead: Floats, change: float, time_constants: float) -> None:
    """How far a signal is ahead of a first-order lag of itself, as a Kahan sum."""
    x = time_constants
    if x < 1e-2:  # 1 - exp(-x) would lose its digits, and the series is exact to rounding
        decay = x * (1 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120 - x * (1 / 720))))))
    else:
        decay = 1 - math.exp(-x)
    accumulate(lead, change - (lead[0] + change) * decay)
