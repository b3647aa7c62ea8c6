"""At rest the specific force is constant, with the norm of gravity, and the rate is the Earth's.

The Earth's rate is known about the vertical. Its horizontal part, whose heading is not, is a
nuisance. Without a latitude, both are zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from undrift.calibrate.evidence.residuals import Residuals, averaging, block_matrix, tile
from undrift.core.arrays import TRIADS, Floats
from undrift.core.earth import Earth
from undrift.core.logs import ImuLog
from undrift.core.rotations import across, unit
from undrift.core.series import Grid
from undrift.preprocess.rests import Rest, distinct

DIRECTION = 3.0  # rad: so wide a prior on a rest's direction that no number of them adds up
SAME_POSE = np.radians(5)
"""Rests that are closer differ more by the bias's own drift than by what their tilts show of it."""


def rest_means(means: Floats, rests: list[Rest]) -> Floats:
    """(rests, m) from (blocks, m)."""
    found = [means[rest.first : rest.stop].mean(axis=0) for rest in rests]
    return np.reshape(found, (len(rests), means.shape[1]))


@dataclass(frozen=True)
class RestEvidence:
    grid: Grid
    rests: list[Rest]
    earth: Earth

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        means = self.grid.means(corrected)
        up = unit(rest_means(means, self.rests)[:, 3:])
        _, north, vertical = self.earth.rate
        # Regressing on this ideal signal, not on the measured one, keeps the solver from
        # shrinking the noise by inflating a scale factor.
        truth = np.zeros_like(means)
        for rest, direction in zip(self.rests, up, strict=True):
            truth[rest.first : rest.stop] = np.kron([vertical, self.earth.gravity], direction)
        error = (means - truth).ravel()
        sideways = across(up)
        prior = {"gyro": north / np.sqrt(2), "accel": DIRECTION * self.earth.gravity}
        # Tremor changes the force's direction, and hardly its norm.
        axes = np.concatenate([up[:, None], sideways], axis=1)
        poses = distinct(up, SAME_POSE) if up.any() else up[:1]
        same = np.argmax(up @ poses.T, axis=1)
        centres = unit(np.array([up[same == k].sum(axis=0) for k in range(len(poses))]))
        by_bias = self.earth.gravity * up[:, :, None] * (up - centres[same])[:, None]
        runs = np.array([(rest.first, rest.stop) for rest in self.rests])

        found = []
        for seconds in spans:
            pose, first, last = tile(runs, max(1, round(seconds / self.grid.period)))
            n = len(pose)
            for triad in TRIADS:
                operator = averaging(triad, first, last, len(self.grid))
                effect = prior[triad] * sideways[pose].mT
                nuisance = block_matrix(np.arange(n), pose, effect, n, len(runs))
                if triad == "accel":
                    drift = block_matrix(np.arange(n), same[pose], by_bias[pose], n, len(poses))
                    nuisance = sparse.csr_array(sparse.hstack([nuisance, drift]))
                found.append(
                    Residuals(
                        kind="rest",
                        triad=triad,
                        span=seconds,
                        values=(operator @ error).reshape(n, 3),
                        operator=operator,
                        first=first,
                        last=last,
                        truth=truth,
                        nuisance=nuisance,
                        axes=axes[pose] if triad == "accel" else None,
                    )
                )
        return found
