"""Put a second IMU on the same rigid body onto the first one's clock, axes and place."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.rotations import angle_between, best_rotation, cross_matrix
from undrift.core.series import Grid, interpolate
from undrift.preprocess.delay import estimate_delay
from undrift.preprocess.matching import SPANS, Angles, closest, match, rough_offset

SHORTEST_OVERLAP = 20.0  # s
ACCEL_BIAS = 0.3  # m/s²: by which the two may disagree about gravity
LEVER_ARM = 1.0  # m: prior on the distance between them
LARGEST_SIGMA = np.radians(5)  # of a mounting that is worth stating
LARGEST_MISFIT = 0.3
"""The share of the rates that a rotation may leave, beyond what any linear map does."""
LARGEST_TILT = np.radians(20)  # between their mean specific forces, once in the same axes


def pair_offset(a: ImuLog, b: ImuLog) -> float:
    """Seconds to add to `b.t`, which may count from anywhere, to put it on `a.t`."""
    first, second = Angles.of_gyro(a), Angles.of_gyro(b)
    guesses = [(b.epoch_ns - a.epoch_ns) / 1e9]
    with suppress(UndriftError):
        guesses.append(rough_offset(first, second, max(SPANS[0], first.step, second.step)))
    if found := closest([match(first, second, around) for around in guesses]):
        return found.offset
    with suppress(UndriftError):  # a few knocks in a long rest
        return -estimate_delay(a.t, a.gyro, b.t, b.gyro, None)
    raise UndriftError(
        "the two gyros do not match at any clock offset. Check that both are of the same run, "
        "with turns in it, and their units of time."
    )


@dataclass(frozen=True, eq=False)
class Placement:
    R_ab: Floats
    lever_arm: Floats
    """m: from the first to the second, in the first's axes."""
    means: Floats
    """(blocks, 6) the second's readings, in the first's axes and at its place."""
    lever_gain: Floats
    """(blocks, 3, 3) takes a lever arm to the specific force that it adds."""


def _bounds(log: ImuLog) -> Floats:
    """(n + 1,) a sample stands for the time from halfway to the last to halfway to the next."""
    return np.r_[log.t[0] - log.step / 2, (log.t[1:] + log.t[:-1]) / 2, log.t[-1] + log.step / 2]


class SecondImu:
    """A second IMU's means over the blocks of the first one's grid. Both are on one clock."""

    def __init__(self, first: ImuLog, grid: Grid, second: ImuLog) -> None:
        edges = _bounds(first)[np.append(grid.first, len(first.t))]
        seconds = np.diff(edges)
        self.known = Angles(second.t, second.gyro).covers(edges[:-1], edges[1:])
        self.known &= seconds < 2 * grid.period
        if (overlap := self.known.sum() * grid.period) < SHORTEST_OVERLAP:
            raise UndriftError(
                f"the logs overlap by {overlap:.1f} s, and need {SHORTEST_OVERLAP:g} s"
            )

        bounds = _bounds(second)
        widths = np.diff(bounds)[:, None]

        def mean(x: Floats) -> Floats:
            total = np.cumsum(np.vstack([0 * x[0], x * widths]), axis=0)
            return np.diff(interpolate(edges, bounds, total), axis=0) / seconds[:, None]

        self._means = mean(second.samples)
        outer = mean((second.gyro[:, :, None] * second.gyro[:, None, :]).reshape(-1, 9))
        outer = outer.reshape(-1, 3, 3)
        rate_change = np.diff(interpolate(edges, second.t, second.gyro), axis=0)
        centripetal = outer - np.trace(outer, axis1=1, axis2=2)[:, None, None] * np.eye(3)
        self._lever_gain = cross_matrix(rate_change / seconds[:, None]) + centripetal

    def place(self, means: Floats) -> Placement:
        """From the first one's (blocks, 6) means. Rates and changes of force each count by how
        well they agree, so a car, which turns about one axis, is placed by its acceleration."""

        def centred(x: Floats) -> tuple[Floats, Floats]:
            """Its mean, and what varies about that, which no bias disturbs."""
            x = x[self.known]
            return x.mean(axis=0), x - x.mean(axis=0)

        (mean_a, a), (mean_b, b), (mean_gain, gain) = map(
            centred, (means, self._means, self._lever_gain)
        )
        arm, (gyro_sigma, accel_sigma) = np.zeros(3), _sizes(a) / 10
        for _ in range(6):
            x, y = (
                np.vstack([rate / gyro_sigma, force / accel_sigma, up / ACCEL_BIAS])
                for rate, force, up in (
                    (a[:, :3], a[:, 3:], mean_a[3:]),
                    (b[:, :3], b[:, 3:] - gain @ arm, mean_b[3:] - mean_gain @ arm),
                )
            )
            R_ab = best_rotation(x, y).as_matrix()
            extra = b - a @ np.kron(np.eye(2), R_ab)
            design, ridge = gain.reshape(-1, 3), (accel_sigma / LEVER_ARM) ** 2 * np.eye(3)
            arm = np.linalg.solve(design.T @ design + ridge, design.T @ extra[:, 3:].ravel())
            extra[:, 3:] -= gain @ arm
            gyro_sigma, accel_sigma = _sizes(extra)

        noise = _sizes(a - b[:, :3] @ np.linalg.lstsq(b[:, :3], a)[0])[0]
        tilt = angle_between(mean_a[3:], R_ab @ (mean_b[3:] - mean_gain @ arm))
        if gyro_sigma > noise + LARGEST_MISFIT * _sizes(a)[0] or tilt > LARGEST_TILT:
            raise UndriftError(
                "no rotation takes one IMU's readings to the other's. Check that they are fixed "
                "together, and each one's units, columns and signs."
            )
        if np.linalg.svd(x.T @ y, compute_uv=False)[1:].sum() < LARGEST_SIGMA**-2:
            raise UndriftError(
                "too little motion to tell how the IMUs lie to each other: turn them about two "
                "axes, or speed up and slow down"
            )
        moved = np.hstack([self._means[:, :3], self._means[:, 3:] - self._lever_gain @ arm])
        return Placement(
            R_ab, R_ab @ arm, moved @ np.kron(np.eye(2), R_ab).T, R_ab @ self._lever_gain @ R_ab.T
        )


def _sizes(x: Floats) -> Floats:
    """The RMS of each triad's components in (n, 6)."""
    return np.sqrt(np.mean(x.reshape(-1, 2, 3) ** 2, axis=(0, 2))) + 1e-9
