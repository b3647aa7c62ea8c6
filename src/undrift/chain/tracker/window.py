"""Statistics of the last second's block means."""

from typing import Annotated

import numpy as np

from undrift.core.algebra import Vector, dot, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.calibration import WINDOW
from undrift.core.records import Record

# A parabolic taper gives the slope of a line through the integrated angle. Vibration moves
# that far less than it moves a plain mean, which sees only the angle's two ends.
TAPER = np.arange(1.0, WINDOW + 1) * np.arange(WINDOW, 0.0, -1)
TAPER /= TAPER.sum()
RAMP_SQUARES = WINDOW * (WINDOW**2 - 1) / 12
"""The sum of each block's squared distance from the middle."""

GYRO, ACCEL = 0, 3


class Window(Record):
    blocks: Annotated[Floats, WINDOW, 6]
    count: int
    """How many of them are real, with no gap between."""
    mean: Annotated[Floats, 6]
    variance: Annotated[Floats, 6]
    slope: Annotated[Floats, 6]
    """Per block."""


@kernel
def append(s: Window, means: Floats) -> None:
    for k in range(1, WINDOW):
        for j in range(6):
            s.blocks[k - 1, j] = s.blocks[k, j] if s.count else means[j]
    s.count = min(s.count + 1, WINDOW)
    for j in range(6):
        s.blocks[WINDOW - 1, j] = means[j]
        offset, slope, squares = 0.0, 0.0, 0.0
        for k in range(WINDOW):
            offset += TAPER[k] * (s.blocks[k, j] - means[j])
        for k in range(WINDOW):
            deviation = s.blocks[k, j] - means[j] - offset
            slope += (k - (WINDOW - 1) / 2) * deviation
            squares += deviation * deviation
        s.mean[j], s.slope[j] = means[j] + offset, slope / RAMP_SQUARES
        s.variance[j] = squares / (WINDOW - 1)


@kernel
def triad_variance(s: Window, triad: int) -> float:
    return s.variance[triad] + s.variance[triad + 1] + s.variance[triad + 2]


@kernel
def trend_variance(s: Window, triad: int) -> float:
    """The part of a triad's variance that a straight line explains."""
    return dot(vector(s.slope, triad), vector(s.slope, triad)) * RAMP_SQUARES / (WINDOW - 1)


@kernel
def tilting_variance(s: Window, up: Vector) -> float:
    """Of the rate about the horizontal."""
    vertical = up[0] ** 2 * s.variance[0] + up[1] ** 2 * s.variance[1] + up[2] ** 2 * s.variance[2]
    return triad_variance(s, GYRO) - vertical
