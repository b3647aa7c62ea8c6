"""Over a few seconds the magnetic field is constant in the world, and the gyro says how the body
turns in it. That calibrates a magnetometer, with no reference:

    reading = matrix @ R_b0(t - lag) @ field + bias

The field of each segment is a nuisance, so it may differ from place to place. So is the lag.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.axes import ROTATIONS
from undrift.core.logs import ImuLog
from undrift.core.model.sensor import Magnetometer
from undrift.core.rotations import OpenLoop, cross_matrix, unit
from undrift.core.series import paced

CAUCHY = 4.0  # variances of a residual, at which its weight is halved
BIN = 0.2  # s over which readings are averaged
POOLED = 5  # bins in each heading that is judged
FEWEST_BINS = 8  # in a segment, whose own field takes three values
LEAST_ROTATION = np.radians(10)  # RMS in a segment. With less, any calibration fits it.
MOST_SEGMENTS = 300  # more add time, and little precision
INDEPENDENT = 3
"""How many independent values a segment's errors are worth: they are the field's, and are slow."""

_PAIRS = np.abs(cross_matrix(np.eye(3)))
PATTERNS = np.array(
    [np.diag([1, -1, 0]), np.diag([1, 1, -2]) / 2, *_PAIRS, *cross_matrix(np.eye(3))]
)
"""Of soft iron, then of alignment. The overall scale is the field's, and cannot be seen."""
MATRIX, BIAS, LAG = np.s_[0:8], np.s_[8:11], 11
PRIOR = np.array([*[0.1] * 8, *[10.0] * 3, 0.05])
"""Sigmas: of the matrix; of the bias, as a share of the field; and of the lag, in seconds."""
OBSERVABLE = np.array([*[0.02] * 8, *[0.05] * 3, np.inf])
"""The largest sigmas, in the same units, with which an estimate is kept."""


@dataclass(frozen=True, eq=False)
class Segments:
    """Means over bins, as (segments, bins, ...). Frame 0 is fixed in the world."""

    reading: Floats
    R_b0: Floats
    lag_gain: Floats
    """How `R_b0` changes with each second of lag."""
    known: Mask
    up: Floats
    """(segments, 3) in frame 0."""

    def __len__(self) -> int:
        return len(self.up)

    def __getitem__(self, keep: Mask | slice) -> Self:
        return type(self)(*(getattr(self, f.name)[keep] for f in fields(self)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def segments(corrected: ImuLog, usable: Mask, seconds: float) -> Segments | None:
    """Those of the `usable` samples in which the body turns enough to tell anything."""
    assert corrected.mag is not None
    if len(k := np.flatnonzero(usable & np.isfinite(corrected.mag.sum(axis=1)))) < FEWEST_BINS:
        return None
    length = POOLED * round(seconds / BIN / POOLED)
    k = k[paced(corrected.t[k], BIN / 10)]
    t, stretch = corrected.t[k], corrected.stretch[k]
    R_0b = OpenLoop(corrected.t, corrected.gyro).at(t).as_matrix()
    # A segment starts afresh after each gap in the log.
    bins = ((t - t[np.searchsorted(stretch, stretch)]) / BIN).astype(np.int64)
    segment = np.cumsum(
        (np.diff(bins // length, prepend=-1) != 0) | (np.diff(stretch, prepend=0) > 0)
    )
    place = (segment - 1) * length + bins % length
    first = np.flatnonzero(np.diff(place, prepend=-1))

    def binned(x: Floats) -> Floats:
        means = np.zeros((segment[-1] * length, *x.shape[1:]))
        means[place[first]] = (np.add.reduceat(x, first).T / np.diff(first, append=len(t))).T
        return means.reshape(-1, length, *x.shape[1:])

    s = Segments(
        reading=binned(corrected.mag[k]),
        R_b0=binned(R_0b.mT),
        lag_gain=binned(cross_matrix(corrected.gyro[k]) @ R_0b.mT),
        known=binned(np.ones(len(t))) > 0,
        up=unit(binned(np.einsum("nij,nj->ni", R_0b, corrected.accel[k])).sum(axis=1)),
    )
    count = s.known.sum(axis=1)
    share = s.known / count[:, None]
    varying = s.R_b0 - np.einsum("sb,sbij->sij", share, s.R_b0)[:, None]
    rotation = np.sqrt(np.einsum("sb,sbij,sbij->s", share, varying, varying) / 2)
    return s[(count >= min(FEWEST_BINS, seconds - 1)) & (rotation > LEAST_ROTATION)]


class _Fit:
    """Gauss-Newton from one way for the axes to lie, with each segment's field eliminated."""

    def __init__(self, s: Segments, axes: Floats) -> None:
        self._s, self._axes = s, axes
        self.u, self._weight = np.zeros(len(PRIOR)), s.known.astype(np.float64)
        self.u[BIAS] = s.reading[s.known].mean(axis=0)
        self.free = np.ones(len(PRIOR), dtype=bool)

    @property
    def matrix(self) -> Floats:
        return self._axes @ (np.eye(3) + np.tensordot(self.u[MATRIX], PATTERNS, 1))

    def step(self, bias_only: bool = False) -> None:
        s, n = self._s, len(self._s)
        R_b0, root = s.R_b0 + self.u[LAG] * s.lag_gain, np.sqrt(self._weight)[:, :, None, None]
        design = (root * (self.matrix @ R_b0)).reshape(n, -1, 3)
        solve = np.linalg.solve(design.mT @ design + 1e-12 * np.eye(3), design.mT)
        field = solve @ (root[..., 0] * (s.reading - self.u[BIAS])).reshape(n, -1, 1)
        body = (R_b0 @ field[:, None])[..., 0]
        residual = s.reading - self.u[BIAS] - body @ self.matrix.T
        self.strength = float(np.median(np.linalg.norm(field, axis=1))) + 1e-9

        rows = np.empty((*body.shape, len(PRIOR) + 1))
        rows[..., MATRIX] = np.tensordot(body, self._axes @ PATTERNS, (2, 2)).swapaxes(2, 3)
        rows[..., BIAS], rows[..., -1] = np.eye(3), residual
        rows[..., LAG] = (s.lag_gain @ field[:, None])[..., 0] @ self.matrix.T
        rows = (root * rows).reshape(n, -1, len(PRIOR) + 1)
        rows = (rows - design @ (solve @ rows)).reshape(-1, len(PRIOR) + 1)

        # Cauchy weights for each bin, against a passing magnet, and for each segment, against
        # one that is attached for a while.
        squares = np.sum(residual**2, axis=2) * s.known + (1e-4 * self.strength) ** 2
        usual = np.sum(squares * s.known, axis=1) / s.known.sum(axis=1)
        self.variance = float(np.quantile(usual, 0.4))
        if not bias_only:
            self._weight = s.known / (1 + squares / (CAUCHY * self.variance))
            self._weight /= 1 + usual[:, None] / (CAUCHY * self.variance)

        noise = self.variance / 3 * s.known.sum() / n / INDEPENDENT
        products = rows.T @ rows / noise
        self._unit = np.ones(len(PRIOR))
        self._unit[BIAS] = np.median(np.linalg.norm(s.reading[s.known], axis=1)) + 1e-12
        self._information = products[:-1, :-1] + np.diag((PRIOR * self._unit) ** -2)
        free = self.free.copy()
        if bias_only:
            free[MATRIX] = free[LAG] = False
        gradient = products[:-1, -1] - self.u / (PRIOR * self._unit) ** 2
        gradient += self._information @ (self.u * ~free)  # what is pinned goes back to zero
        self.u[~free] = 0
        self.u[free] += np.linalg.solve(self._information[np.ix_(free, free)], gradient[free])

    def bias_covariance(self) -> Floats:
        """With what was pinned of the bias free again, which may hide most of a steep field."""
        k = np.union1d(np.flatnonzero(self.free[MATRIX]), np.r_[BIAS])
        information = self._information[np.ix_(k, k)]
        information[-3:, -3:] += np.eye(3) / (2 * self.strength) ** 2
        return np.linalg.inv(information)[-3:, -3:].astype(float)

    def pin_unobservable(self) -> None:
        """The least certain first, and the matrix before the bias, for which it may stand in."""
        limit = OBSERVABLE.copy()
        limit[BIAS] *= self.strength
        for last in (MATRIX.stop, BIAS.stop):
            while True:
                k = np.flatnonzero(self.free)
                sigma = np.sqrt(np.diag(np.linalg.inv(self._information[np.ix_(k, k)])))
                excess = sigma / limit[k] * (k < last)
                if excess.max() <= 1:
                    break
                self.free[k[excess.argmax()]] = False


def fit_magnetometer(s: Segments) -> Magnetometer | None:
    """Only what these segments make observable; None if that is nothing, or no magnetometer's."""
    if len(s) < 2:
        return None
    few, s = s[:: len(s) // 20 + 1], s[:: len(s) // MOST_SEGMENTS + 1]
    tried = [_Fit(few, axes) for axes in ROTATIONS]
    for fit in 2 * tried:
        fit.step(bias_only=True)
    # Turning about one axis leaves several equal, and then the chip is taken to be aligned.
    least = min(fit.variance for fit in tried)
    fit = _Fit(s, next(a for a, f in zip(ROTATIONS, tried, strict=True) if f.variance <= 2 * least))
    fit.step(bias_only=True)
    for _ in range(8):
        fit.step()
    fit.pin_unobservable()
    for _ in range(3):
        fit.step()
    gains = np.linalg.svd(fit.matrix, compute_uv=False)
    noisy = (
        np.sqrt(fit.variance) >= fit.strength / 4 or not np.ptp(s.reading[s.known], axis=0).all()
    )
    if noisy or not fit.free[:LAG].any() or gains[0] > 4 * gains[-1]:
        return None
    return Magnetometer(
        matrix=fit.matrix,
        bias=fit.u[BIAS],
        strength=fit.strength,
        bias_covariance=fit.bias_covariance(),
    )


def points_up(s: Segments, magnetometer: Magnetometer) -> bool:
    """Whether the field does, as it does south of the magnetic equator."""
    up = np.einsum("sbij,sj->sbi", s.R_b0, s.up)[s.known]
    return bool(np.sum(magnetometer.corrected(s.reading[s.known]) * up) > 0)


def heading_error(s: Segments, magnetometer: Magnetometer | None) -> float:
    """The median, in radians, by which the heading differs from the gyro's within segments."""
    body = magnetometer.corrected(s.reading) if magnetometer else s.reading
    R_b0 = s.R_b0 * s.known[:, :, None, None]
    field = np.linalg.solve((R_b0.mT @ R_b0).sum(1), (R_b0.mT @ body[..., None]).sum(1))
    residual = (R_b0.mT @ (body[..., None] - R_b0 @ field[:, None]))[..., 0]
    # Over a second, as a filter would take it, the noise and the lag average out.
    count = s.known.reshape(len(s), -1, POOLED).sum(axis=2)
    residual = residual.reshape(len(s), -1, POOLED, 3).sum(axis=2)
    east = np.cross(field[..., 0], s.up)[:, None]
    error = np.arctan2(np.abs(np.sum(residual * east, axis=2)), count * np.sum(east**2, axis=2))
    return float(np.median(error[count > 0]))
