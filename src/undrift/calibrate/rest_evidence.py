"""At rest the rate is zero, and the specific force is constant, with the norm of gravity.

Earth's rate, 7.3e-5 rad/s, is taken as zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from undrift.analyze.rests import Rest
from undrift.calibrate.residuals import Residuals, block_operator, cover
from undrift.core.arrays import TRIADS
from undrift.core.logs import ImuLog
from undrift.core.series import Grid

DIRECTION = 0.1  # rad: prior on how far a rest's true direction is from its measured one


@dataclass(frozen=True)
class RestEvidence:
    grid: Grid
    rests: list[Rest]
    gravity: float

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        means = self.grid.mean(corrected.samples)
        up = np.array([means[rest.first : rest.stop, 3:].mean(axis=0) for rest in self.rests])
        up /= np.linalg.norm(up, axis=1, keepdims=True)
        # Regressing on this ideal signal, not on the measured one, keeps the solver from
        # shrinking the noise by inflating a scale factor.
        truth = np.zeros_like(means)
        for rest, direction in zip(self.rests, up, strict=True):
            truth[rest.first : rest.stop, 3:] = self.gravity * direction
        error = means - truth
        # Each rest's true direction is a nuisance: it may move at right angles to itself.
        sideways = DIRECTION * self.gravity * (np.eye(3) - up[:, :, None] * up[:, None, :])

        found = []
        for seconds in spans:
            length = max(1, round(seconds / self.grid.period))
            starts = [np.arange(r.first, r.stop - length + 1, length) for r in self.rests]
            first, n = np.concatenate(starts), sum(map(len, starts))
            last = first + length - 1
            span, block = cover(first, last)
            gains = np.broadcast_to(np.eye(3) / length, (len(span), 3, 3))
            operator = block_operator(span, block, gains, n, len(self.grid))
            pose = np.repeat(np.arange(len(starts)), list(map(len, starts)))
            nuisance = {
                "gyro": sparse.csr_array((3 * n, 0)),
                "accel": block_operator(np.arange(n), pose, sideways[pose], n, len(starts)),
            }
            for triad, axes in TRIADS.items():
                values = (operator @ error[:, axes].ravel()).reshape(n, 3)
                found.append(
                    Residuals(
                        "rest",
                        triad,
                        seconds,
                        values,
                        operator,
                        first,
                        last,
                        truth,
                        nuisance[triad],
                    )
                )
        return found
