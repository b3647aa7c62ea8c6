"""On a table the sensor turns about one fixed axis, at a known rate.

That fixes the specific force as well: gravity turns back about the same axis, and a lever arm
adds to it. Each mounting's own geometry is a nuisance that both triads share, which ties the
gyro's axes to the accelerometer's.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.calibrate.evidence.residuals import Residuals, averaging, block_matrix, tile
from undrift.calibrate.evidence.spins import Spin
from undrift.core.arrays import TRIADS, Floats
from undrift.core.earth import Earth
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Mounting
from undrift.core.rotations import across, angle_between, cross_matrix, unit
from undrift.core.series import Grid, runs

AXIS, UP, LEVER, NORTH = np.s_[0:2], np.s_[2:4], np.s_[4:6], np.s_[6:8]
"""The unknowns: two tilts of the axis and two of the vertical, the lever arm, and the horizontal
part of the Earth's rate."""
_PRIOR = np.array([3, 3, 3, 3, 0.1, 0.1, 1, 1])
TILTED = np.radians(20)
"""On an axis this far from the vertical, gravity itself shows the angle. Only the rest of the
force is compared then, so that no clock has to be right over many turns."""
_NOISE = np.repeat([3e-3, 3e-2], 3)  # of a block's mean: only a first estimate rests on it


class _Geometry:
    """One mounting, fitted to (blocks, 6) means, with the true signal that follows from it."""

    def __init__(self, spin: Spin, means: Floats, seconds: Floats, earth: Earth) -> None:
        self._earth, self._seconds = earth, seconds
        known = np.isfinite(spin.rate)
        self.axis = unit(spin.rate[known] @ means[known, :3])
        self._rate = np.where(known, spin.rate, means[:, :3] @ self.axis)
        self._angle = np.cumsum(self._rate * seconds) - self._rate * seconds / 2
        self.compared = np.tile(np.eye(6), (len(means), 1, 1))
        """(blocks, 6, 6) projections onto what is compared."""
        x, y = across(self.axis) @ means[:, 3:].T
        radial = np.median(np.hypot(x, y)) / earth.gravity
        self._tilted = radial > np.sin(TILTED) and np.ptp(x) + np.ptp(y) > earth.gravity / 2
        if self._tilted:
            self._angle = -np.arctan2(y, x)
            tangent = unit(np.cross(self.axis, means[:, 3:]))
            self.compared[:, 3:, 3:] -= tangent[:, :, None] * tangent[:, None, :]
        self.up = unit(np.einsum("nji,nj->i", self._R_b0(), means[:, 3:]))
        self.lever = np.zeros(3)
        for _ in range(2):
            truth, effect = self._linearised()
            white = (effect / _NOISE[:, None]).reshape(-1, len(_PRIOR))
            residual = (means - truth) / _NOISE
            self.covariance = np.linalg.inv(white.T @ white + np.eye(len(_PRIOR)))
            self._move(_PRIOR * (self.covariance @ (white.T @ residual.ravel() - self.estimate)))
        self.truth, self.effect = self._linearised()

    @property
    def estimate(self) -> Floats:
        """In sigmas, from the priors' centres."""
        estimate = np.zeros(len(_PRIOR))
        estimate[LEVER] = across(self.axis) @ self.lever
        return estimate / _PRIOR

    def _R_b0(self) -> Floats:
        """(blocks, 3, 3) the mean over each block of what takes a fixed vector into the body."""
        along = np.outer(self.axis, self.axis)
        angle = self._angle[:, None, None]
        attenuation = np.sinc(self._rate * self._seconds / (2 * np.pi))[:, None, None]
        turning = np.cos(angle) * (np.eye(3) - along) - np.sin(angle) * cross_matrix(self.axis)
        return along + attenuation * turning

    def _tilt_directions(self) -> Floats:
        """(2, 3) the directions in which the vertical may be tilted."""
        if not self._tilted:
            return across(self.up)
        return np.array([unit(self.axis - self.up * (self.axis @ self.up)), np.zeros(3)])

    def _linearised(self) -> tuple[Floats, Floats]:
        """The (blocks, 6) truth, and the (blocks, 6, unknowns) effect of a sigma of each."""
        gravity, (_, north, vertical) = self._earth.gravity, self._earth.rate
        R_b0, spin, radial = self._R_b0(), cross_matrix(self.axis), across(self.axis)
        angular_acceleration = np.gradient(self._rate) / self._seconds
        lever_gain = np.multiply.outer(angular_acceleration, spin) + np.multiply.outer(
            self._rate**2, spin @ spin
        )
        up, level = R_b0 @ self.up, R_b0 @ across(self.up).T
        rate = np.outer(self._rate, self.axis) + vertical * up
        force = gravity * up + lever_gain @ self.lever

        effect = np.zeros((len(up), 6, len(_PRIOR)))
        tilts = cross_matrix(radial)
        effect[:, :3, AXIS] = np.einsum("kij,nj->nik", tilts, rate, optimize=True)
        effect[:, 3:, AXIS] = np.einsum("kij,nj->nik", tilts, force, optimize=True)
        effect[:, 3:, UP] = gravity * R_b0 @ self._tilt_directions().T
        effect[:, 3:, LEVER] = lever_gain @ radial.T
        effect[:, :3, NORTH] = north / np.sqrt(2) * level
        return np.hstack([rate, force]), self.compared @ effect * _PRIOR

    def _move(self, step: Floats) -> None:
        radial = across(self.axis)
        up, lever = self.up + step[UP] @ self._tilt_directions(), self.lever + step[LEVER] @ radial
        tilt = Rotation.from_rotvec(step[AXIS] @ radial)
        self.axis, self.up, self.lever = tilt.apply(np.array([self.axis, unit(up), lever]))


@dataclass(frozen=True, eq=False)
class TableEvidence:
    grid: Grid
    spins: list[Spin]
    earth: Earth

    def _geometries(self, means: Floats) -> list[_Geometry]:
        seconds = np.diff(self.grid.edges)
        return [_Geometry(s, means[s.blocks], seconds[s.blocks], self.earth) for s in self.spins]

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        means = self.grid.means(corrected)
        geometries = self._geometries(means)
        truth, effect = np.zeros_like(means), np.zeros((*means.shape, len(_PRIOR)))
        compared = np.zeros((*means.shape, 6))
        for spin, geometry in zip(self.spins, geometries, strict=True):
            compared[spin.blocks] = geometry.compared
            truth[spin.blocks], effect[spin.blocks] = geometry.truth, geometry.effect
        blocks = np.arange(len(means))
        projection = block_matrix(blocks, blocks, compared, len(means), len(means))
        known = [spin.first + runs(np.isfinite(spin.rate)) for spin in self.spins]
        owner = np.repeat(np.arange(len(known)), list(map(len, known)))

        found = []
        for seconds in spans:
            length = max(1, round(seconds / self.grid.period))
            run, first, last = tile(np.concatenate(known), length)
            n = len(run)
            for triad in TRIADS:
                operator = averaging(triad, first, last, len(self.grid)) @ projection
                mean_effect = (operator @ effect.reshape(-1, len(_PRIOR))).reshape(
                    n, 3, len(_PRIOR)
                )
                nuisance = block_matrix(np.arange(n), owner[run], mean_effect, n, len(known))
                found.append(
                    Residuals(
                        kind="table",
                        triad=triad,
                        span=seconds,
                        values=(operator @ (means - truth).ravel()).reshape(n, 3),
                        operator=operator,
                        first=first,
                        last=last,
                        truth=truth,
                        nuisance=nuisance,
                        removed=np.concatenate([g.estimate for g in geometries]),
                    )
                )
        return found

    def mountings(self, corrected: ImuLog) -> list[Mounting]:
        found = []
        for spin, g in zip(self.spins, self._geometries(self.grid.means(corrected)), strict=True):
            tilt = float(angle_between(g.axis, g.up))
            found.append(
                Mounting(
                    start_s=self.grid.edges[spin.first] - self.grid.edges[0],
                    axis=g.axis * np.sign(g.axis[np.argmax(np.abs(g.axis))]),
                    tilt=min(tilt, np.pi - tilt),
                    lever_arm=g.lever,
                    lever_arm_sigma=(_PRIOR * np.sqrt(np.diag(g.covariance)))[LEVER].max(),
                )
            )
        return found
