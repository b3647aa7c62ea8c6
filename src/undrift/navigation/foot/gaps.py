"""Bridge the gaps in a foot's log with its earlier strides.

A foot turns so fast that a line across half a swing is far from the truth, and loses the tilt.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, ImuLog
from undrift.navigation.foot.stance import LONGEST_STRIDE, SHORTEST_SWING


@dataclass(frozen=True, eq=False)
class Bridged:
    """A log's samples, and those that are missing between them."""

    places: Ints
    """Of the log's own among them all."""
    source: Ints
    """For each, the log's row whose reading stands for it."""
    misfit: Floats
    """(n, 6) in a gap, each triad's mean square error at its two ends."""

    @classmethod
    def of(cls, log: ImuLog) -> Self:
        steps, n = np.diff(log.t), len(log.t)
        long = steps > max(GAP_STEPS * log.step, SHORTEST_SWING / 2)
        missing = np.where(long, np.round(steps / log.step) - 1, 0)
        if missing.sum() > n:
            raise UndriftError(
                f"gaps take most of the log, and the longest lasts {steps.max():.0f} s from "
                f"{log.t[steps.argmax()] - log.t[0]:.0f} s. Track each part by itself."
            )
        places = np.arange(n) + np.append(0, np.cumsum(missing, dtype=int))
        source = np.searchsorted(places, np.arange(places[-1] + 1), "right") - 1
        units = np.repeat([1, STANDARD_GRAVITY], 3)
        x, misfit = log.samples[source] / units, np.zeros((len(source), 6))
        for k in np.flatnonzero(long):
            gap = np.arange(places[k] + 1, places[k + 1])
            earlier, misfit[gap] = _repeated(x, gap, log.step)
            source[gap], x[gap] = source[earlier], x[earlier]
        return cls(places, source, misfit * units**2)

    @property
    def filled(self) -> Mask:
        return self.places[self.source] != np.arange(len(self.source))

    def log(self, log: ImuLog) -> ImuLog:
        """The one that it was made of, or a corrected copy."""
        t, k = np.interp(np.arange(len(self.source)), self.places, log.t), self.source
        temp = None if log.temp is None else log.temp[k]
        return replace(log, t=t, gyro=log.gyro[k], accel=log.accel[k], temp=temp, mag=None)


def _repeated(x: Floats, gap: Ints, step: float) -> tuple[Ints, Floats]:
    """The earlier rows that repeat into the gap with the period that fits best, and its misfit."""
    start = gap[0]
    width = min(max(round(SHORTEST_SWING / step), 1), (start + 1) // 2)
    periods = np.arange(width, np.clip(start - width, width, int(2 * LONGEST_STRIDE / step)) + 1)
    before = np.linspace(start - width, start - 1, min(width, 25), dtype=int)
    squares = np.mean((x[np.maximum(before - periods[:, None], 0)] - x[before]) ** 2, axis=1)
    squares += (x[start - periods + len(gap) % periods] - x[gap[-1] + 1]) ** 2
    best = squares.sum(axis=1).argmin()
    rows = start - periods[best] + np.arange(len(gap)) % periods[best]
    return rows, np.repeat(squares[best].reshape(2, 3).mean(axis=1) / 2, 3)
