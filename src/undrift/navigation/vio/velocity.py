"""The learned velocity as a measurement of the window, dropped while it disagrees with vision."""

import numpy as np

from undrift.chain.predictors import Velocities
from undrift.core.arrays import Floats
from undrift.navigation.filter.kalman.monitors import CRUISING
from undrift.navigation.filter.tuning import TUNING
from undrift.navigation.validity import Validity, student_weight, weigh

OFFSET_PRIOR_S = 2.0  # what an offset of zero counts for, beside the seconds that have shown one
LONGEST_STEP = 0.5  # s that one observation counts for
LASTING_S = 5.0  # the time constant with which its lasting errors are measured
STATED_S = 10.0  # what their stated persistence counts for, beside the seconds that show it
PARKED = 0.05  # m/s: on the ground, a slope passes for speed


class LearnedVelocity:
    def __init__(self, found: Velocities, persistence: Floats) -> None:
        self._found, self._axes = found, found.axes
        self._last, self._seconds, self._offset = -np.inf, 0.0, np.zeros(3)
        self._lasting, self._power = np.zeros(3), STATED_S * persistence
        self._validity = Validity().array[0]
        self._validity["suspended"] = True

    @property
    def suspended(self) -> bool:
        return bool(self._validity["suspended"])

    def _row(self, t: float) -> int | None:
        row = int(np.searchsorted(self._found.t, t, "right")) - 1
        return row if row >= 0 and self._found.trusted[row] else None

    def observe(self, t: float, velocity: Floats) -> None:
        """What vision gives, in the body's axes. Wind, a payload and the accelerometer's own bias
        shift the network's by an amount that lasts, which is learned here. So is the persistence
        of what is left: the stated one includes that offset, and is of other flights."""
        step, self._last = min(t - self._last, LONGEST_STEP), t
        if (row := self._row(t)) is None or np.linalg.norm(velocity) < PARKED:
            return
        residual = self._found.values[row] - self._axes @ velocity
        variances = self._found.sigmas[row] ** 2
        # The network's errors have long tails, and one hard manoeuvre must not suspend it.
        variances *= [student_weight(square, 1) for square in residual**2 / variances]
        speed = max(float(np.linalg.norm(velocity)), CRUISING)
        weigh(self._validity, residual, variances, speed, step)
        if not self.suspended:
            self._seconds += step
            memory = min(self._seconds + OFFSET_PRIOR_S, TUNING.learned_offset_s)
            self._offset += step / memory * (residual - self._offset)
            error = (residual - self._offset) / self._found.sigmas[row]
            self._lasting += step / LASTING_S * (error - self._lasting)
            self._power += step * 2 * LASTING_S * self._lasting**2

    def measure(self, t: float, seconds: float) -> tuple[Floats, Floats] | None:
        """The velocity in the body's axes, and its covariance as one reading in so many seconds."""
        if (row := self._row(t)) is None or self.suspended:
            return None
        persistence = self._power / (STATED_S + self._seconds)
        variance = self._found.sigmas[row] ** 2 * np.maximum(persistence / seconds, 1)
        axes = self._axes
        return (self._found.values[row] - self._offset) @ axes, axes.T * variance @ axes
