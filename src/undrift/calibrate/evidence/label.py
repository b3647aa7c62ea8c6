"""What labels add: that an axis pointed up, or that a turn went through a known angle.

How well a face or a turn was made is measured like any other noise, so a sloppy one costs
precision and not truth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from undrift.calibrate.evidence.residuals import (
    Residuals,
    averaging,
    block_matrix,
    cover,
    no_nuisance,
    on_triad,
)
from undrift.core.arrays import Floats, Ints, Triad
from undrift.core.logs import ImuLog
from undrift.core.rotations import across, angle_between, cross_matrix, unit
from undrift.core.series import Grid, inside
from undrift.preprocess.rests import Rest

OUT_OF_SQUARE = np.radians(2)
"""One sigma of the angle between two sides of whatever holds the sensor on its faces."""

SLOW = 0.05  # rad/s: slower blocks count alike in finding the vertical
VERTICAL = np.radians(8)
"""A turn is about the vertical if the force stays this close to its axis at both ends."""


@dataclass(frozen=True)
class FaceEvidence:
    grid: Grid
    faces: list[Rest]
    gravity: float

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        first, stop = np.transpose([(face.first, face.stop) for face in self.faces])
        up, n = np.array([face.up for face in self.faces]), len(self.faces)
        sideways = across(up)
        level = block_matrix(np.arange(n), np.arange(n), sideways.mT @ sideways, n, n)
        operator = level @ averaging("accel", first, stop - 1, len(self.grid))
        truth = np.zeros((len(self.grid), 6))
        for face in self.faces:
            truth[face.first : face.stop, 3:] = self.gravity * np.array(face.up)
        values = (operator @ self.grid.means(corrected).ravel()).reshape(n, 3)
        # A sheared box tilts opposite faces alike, exactly as non-orthogonality would.
        shear = np.abs(cross_matrix(up)) * up.sum(axis=1)[:, None, None] / 2
        return [
            Residuals(
                kind="face",
                triad="accel",
                span=0.0,
                values=values,
                operator=operator,
                first=first,
                last=stop - 1,
                truth=truth,
                nuisance=sparse.csr_array(OUT_OF_SQUARE * self.gravity * shear.reshape(-1, 3)),
                axes=sideways / self.gravity,
            )
        ]


@dataclass(frozen=True, eq=False)
class AngleEvidence:
    """Turns about a fixed axis, each from rest to rest."""

    grid: Grid
    blocks: Ints
    """(n, 2) where each starts and stops."""
    angles: Floats

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        grid, n = self.grid, len(self.angles)
        means, first, last = grid.means(corrected), self.blocks[:, 0], self.blocks[:, 1] - 1
        turn, block = cover(first, last)
        starts = np.flatnonzero(block == first[turn])
        step = np.diff(grid.edges)[block]
        seconds = np.add.reduceat(step, starts)
        rate = np.add.reduceat(step[:, None] * means[block, :3], starts) / seconds[:, None]
        axis, speed = unit(rate), self.angles / seconds
        along = axis[:, :, None] * axis[:, None, :]

        def operator(triad: Triad, weight: Floats, gain: Floats) -> sparse.csr_array:
            gains = weight[:, None, None] * gain[turn]
            return on_triad(triad, turn, block, gains, n, len(grid))

        def event(kind: str, values: Floats, effect: sparse.csr_array, axes: Floats) -> Residuals:
            return Residuals(
                kind, "gyro", 0.0, values, effect, first, last, means, no_nuisance(n), axes=axes
            )

        share = step / seconds[turn]
        angle = event(
            "angle",
            rate - speed[:, None] * axis,
            operator("gyro", share, along),
            (axis * seconds[:, None])[:, None],
        )

        # Up is read where the turn is slowest, and its centripetal force least.
        slow = 1 / (SLOW**2 + np.sum(means[block, :3] ** 2, axis=1)) ** 2
        slow /= np.add.reduceat(slow, starts)[turn]
        force = np.add.reduceat(slow[:, None] * means[block, 3:], starts)
        rate_per_force = speed / np.copysign(
            np.linalg.norm(force, axis=1), np.sum(force * axis, axis=1)
        )
        level = np.eye(3) - along
        upright = event(
            "axis",
            -rate_per_force[:, None] * np.einsum("nij,nj->ni", level, force),
            operator("gyro", share, level) - operator("accel", slow * rate_per_force[turn], level),
            across(axis) / speed[:, None, None],
        )
        tilt = np.maximum(
            *(
                angle_between(means[k, 3:], axis * np.sign(rate_per_force)[:, None])
                for k in (first, last)
            )
        )
        return [angle, upright.within(inside(self.blocks[tilt < VERTICAL], len(grid)))]
