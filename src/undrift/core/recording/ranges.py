"""What a GNSS receiver measures of each satellite, and the positions that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, norms
from undrift.core.earth import east_north_up, ellipsoid_height
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes

SYSTEMS = "GECJ"
"""GPS, Galileo, BeiDou and QZSS, as RINEX names them."""
PER_SYSTEM = 1000
"""A satellite's number is its own, plus this many times its system's place."""
SYSTEM_OFFSET = 30.0  # m: one sigma of a system's time from GPS's, as a receiver sees it

_RANGE_SIGMA = 2.0  # m, of the strongest signals, with the errors that last
_HEIGHT_SIGMA = 3000.0  # m about the ellipsoid, which stands in for a fourth satellite
_WORST_SIGMA = 2e4  # m, of a position that is still given
_ORBITS = 2e7, 5e7  # m from the Earth's centre
_ROUNDS = 7


@dataclass(frozen=True, eq=False)
class Ranges:
    """A row for each satellite at each epoch. Its clock's error, the troposphere and the Earth's
    rotation during the signal's flight are corrected already; the ionosphere need not be."""

    t: Floats
    """(n,) seconds since `epoch_ns`, in order. The rows of an epoch have the same."""
    satellite: Ints
    pseudorange: Floats
    """m."""
    rate: Floats
    """m/s, positive as the range grows. NaN where there is no Doppler."""
    position: Floats
    velocity: Floats
    """(n, 3) the satellite's, Earth-centred and Earth-fixed."""
    cn0: Floats
    """dB-Hz. NaN where it is not known."""
    epoch_ns: int = 0
    utc_ns: int | None = None
    """UTC at `t = 0`, where the file tells."""

    def __post_init__(self) -> None:
        n = len(self.t)
        for name in ("t", "satellite", "pseudorange", "rate", "position", "velocity", "cn0"):
            x = np.asarray(getattr(self, name), np.int64 if name == "satellite" else np.float64)
            if x.shape != (shape := (n, 3) if name in ("position", "velocity") else (n,)):
                raise UndriftError(f"Ranges.{name} must have shape {shape}")
            if name not in ("rate", "cn0") and not np.isfinite(x).all():
                raise UndriftError(f"Ranges.{name} must be finite")
            object.__setattr__(self, name, x)
        if (np.diff(self.t) < 0).any() or len(self.starts) < 2:
            raise UndriftError("ranges need two epochs or more, in order of time")
        if ((self.satellite < 0) | (self.system >= len(SYSTEMS))).any():
            raise UndriftError("a satellite's number is out of range")
        radii = norms(self.position)
        if not _ORBITS[0] < radii.min() <= radii.max() < _ORBITS[1]:
            raise UndriftError(
                f"satellites are {radii.min():.3g} to {radii.max():.3g} m from the Earth's centre. "
                "Their x, y and z must be Earth-centred, in metres."
            )

        if not _ORBITS[0] / 2 < (usual := np.median(self.pseudorange)) < _ORBITS[1]:
            raise UndriftError(f"the pseudoranges are near {usual:.3g}. They must be in metres.")

    @cached_property
    def starts(self) -> Ints:
        """Each epoch's first row."""
        return np.flatnonzero(np.diff(self.t, prepend=-np.inf))

    @cached_property
    def epoch(self) -> Ints:
        """Each row's."""
        return np.cumsum(np.diff(self.t, prepend=self.t[0]) > 0)

    @property
    def system(self) -> Ints:
        return self.satellite // PER_SYSTEM

    @cached_property
    def fade(self) -> Floats:
        """dB below the mean so far of each epoch's strongest. Antennas differ by 10 dB, so it is
        this, and not the C/N0 itself, that shows a reflected or obstructed signal."""
        strongest = np.fmax.reduceat(self.cn0, self.starts)
        usual = np.nancumsum(strongest) / np.maximum(np.cumsum(np.isfinite(strongest)), 1)
        return np.fmax(usual[self.epoch] - self.cn0, 0.0)

    def only(self, keep: Mask | Ints) -> Self:
        names = "t", "satellite", "pseudorange", "rate", "position", "velocity", "cn0"
        return replace(self, **{name: getattr(self, name)[keep] for name in names})

    def _least_squares(self) -> tuple[Floats, Floats]:
        """Each epoch's Earth-centred position and its covariance, with a Cauchy loss."""
        starts, epoch, systems = self.starts, self.epoch, np.unique(self.system)
        H = np.ones((len(self.t), 4 + len(systems)))
        H[:, 4:] = self.system[:, None] == systems
        x = np.zeros((len(starts), H.shape[1]))
        x[:, :3] = np.add.reduceat(self.position, starts)
        x[:, :3] *= 1 - ellipsoid_height(x[:, :3])[:, None] / norms(x[:, :3])[:, None]
        prior = np.diag([1e-12] * 3 + [0] + [SYSTEM_OFFSET**-2] * len(systems))
        stated = weight = _RANGE_SIGMA**-2 * 10 ** (-self.fade / 10)
        for attempt in range(_ROUNDS):
            line = x[epoch, :3] - self.position
            H[:, :3] = line / (distance := norms(line))[:, None]
            residual = self.pseudorange - distance - np.sum(H[:, 3:] * x[epoch, 3:], axis=1)
            if attempt > _ROUNDS / 2:
                weight = stated / (1 + stated * residual**2 / 9)
            weighted, up = H * weight[:, None], x[:, :3] / norms(x[:, :3])[:, None] / _HEIGHT_SIGMA
            normal = np.add.reduceat(weighted[:, :, None] * H[:, None, :], starts) + prior
            normal[:, :3, :3] += up[:, :, None] * up[:, None, :]
            gradient = np.add.reduceat(weighted * residual[:, None], starts)
            gradient[:, :3] -= up * ellipsoid_height(x[:, :3])[:, None] / _HEIGHT_SIGMA
            gradient[:, 4:] -= x[:, 4:] / SYSTEM_OFFSET**2
            step = np.linalg.solve(normal, gradient[:, :, None])[:, :, 0]
            x += step
        covariance = np.linalg.inv(normal)[:, :3, :3]
        return x[:, :3], covariance + step[:, :3, None] * step[:, None, :3]

    @cached_property
    def single_point(self) -> Fixes:
        """By weighted least squares, at each epoch that has enough satellites."""
        from pymap3d import ecef2geodetic

        position, covariance = self._least_squares()
        found = np.einsum("nii->n", covariance) < _WORST_SIGMA**2
        found &= np.abs(ellipsoid_height(position)) < 1e5
        if found.sum() < 2:
            most = np.bincount(self.epoch).max()
            raise UndriftError(
                f"the ranges give no position: at most {most} satellites are seen at once"
                if most < 4
                else "the ranges give no position on the Earth. Are they of the satellites whose "
                "positions stand beside them?"
            )
        place = np.column_stack(ecef2geodetic(*position[found].T, deg=False))
        R_le = east_north_up(*place.T[:2])
        local = R_le @ covariance[found] @ R_le.mT
        return Fixes(self.t[self.starts][found], place, self.epoch_ns, local, utc_ns=self.utc_ns)
