"""The learned velocity as a measurement. It is checked while something better is at hand, and
used when there is not."""

import numpy as np

from undrift.chain.predictors import Velocities
from undrift.core.arrays import Floats
from undrift.core.recording.logs import Trajectory
from undrift.core.series import paced
from undrift.navigate.filter import models
from undrift.navigate.filter.measurements import PACE, Measurements

DARK = 1.5  # s without a fix, after which a filter uses it
MEMORY, DOUBTED = 20.0, 2.0  # s: over which its offset is learned; what that of zero counts for
LATELY = 4.0  # s over which it is judged
PROVEN = 3.0  # s of that, before it is used at all
FOREIGN = 0.8  # m/s: an RMS miss on each axis that shows another vehicle, or one being carried
PARKED = 0.05  # m/s: on the ground, a slope passes for speed


class LearnedVelocity:
    def __init__(self, found: Velocities, persistence: Floats) -> None:
        self._found, self._persistence = found, persistence
        self._last, self._seconds = -np.inf, 0.0
        self._offset, self._square = np.zeros(3), 0.0
        self.refused = False
        """Whether it was ever wanted, and not believed."""

    def _row(self, t: float) -> int | None:
        row = int(np.searchsorted(self._found.t, t, "right")) - 1
        return row if row >= 0 and self._found.trusted[row] else None

    def observe(self, t: float, velocity: Floats) -> None:
        """An estimator's velocity in the body's axes. Wind, a payload and the accelerometer's own
        bias shift the network's by an amount that lasts, which is learned here."""
        step, self._last = min(t - self._last, 0.5), t
        if (row := self._row(t)) is None or np.linalg.norm(velocity) < PARKED:
            return
        self._seconds += step
        miss = self._found.values[row] - velocity
        self._square += step / min(self._seconds, LATELY) * (np.mean(miss**2) - self._square)
        self._offset += step / min(self._seconds + DOUBTED, MEMORY) * (miss - self._offset)
        if self._square > FOREIGN**2:
            self._offset[:], self._seconds = 0.0, min(self._seconds, LATELY)

    def measure(self, t: float, seconds: float) -> tuple[Floats, Floats] | None:
        """The velocity, and the variances for one reading in so many seconds."""
        row = self._row(t)
        if row is None or self._seconds < PROVEN or self._square > FOREIGN**2:
            self.refused = True
            return None
        variance = self._found.sigmas[row] ** 2 * np.maximum(self._persistence / seconds, 1)
        return self._found.values[row] - self._offset, variance

    def for_filter(self, path: Trajectory, fixes: Floats) -> Measurements:
        """Its readings wherever `fixes`, a series of times, has stopped. `path` is from a causal
        run without them."""
        assert path.velocity is not None
        rows = paced(path.t, PACE)
        since = (
            path.t[rows] - np.append(-np.inf, fixes)[np.searchsorted(fixes, path.t[rows], "right")]
        )
        own, found = path.R_wb[rows].apply(path.velocity[rows], inverse=True), []
        for t, dark, velocity in zip(path.t[rows], since > DARK, own, strict=True):
            if not dark:
                self.observe(t, velocity)
            elif reading := self.measure(t, PACE):
                found.append([t, *reading[0], *reading[1]])
        table = np.reshape(found, (-1, 7))
        covariance = table[:, 4:, None] * np.eye(3)
        return Measurements(
            "learned velocity", models.body_velocity, table[:, 0], table[:, 1:4], covariance
        )
