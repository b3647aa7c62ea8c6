"""When a foot is on the ground, how still it is there, and whether a log is of a foot at all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import minimum_filter1d, uniform_filter1d

from undrift.core.arrays import Floats, Ints
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.rotations import OpenLoop, angle_between, matrices, unit
from undrift.core.series import busiest

WINDOW = 0.03  # s: less than a runner's stance
STRIDE = 1.2  # s: a usual gait has a stance within so long
LONGEST_STRIDE = 5.0  # s
SHORTEST_SWING = 0.25  # s
BY_RATE, BY_FORCE, LEAST_SPEED = 0.05, 0.02, 0.01
"""One sigma of the foot's speed: m for each rad/s, s for each m/s² that is not gravity, and m/s."""
SHARE, SHARE_BY_SPEED = 0.2, 0.7
"""Of a stride's mean speed, and more for each m/s of that: a runner's foot never quite stops."""

EXCERPT = 300.0  # s by which a log is judged
IMPACT = 3.0  # times a swing's mean `speed`: a peak that shows the ground, in any posture
LEVEL = 0.1  # m by which a stride may rise more than it advances
FLAT, ROCKING = np.radians([2, 6])
"""A foot has the same tilt at each stance within this, and more for each metre of the stride."""
CONTRAST = 0.4  # m/s: a swing's mean `speed`, squared, over a stance's. A hand's is far less.
FEWEST_STRIDES, LEAST_GAIT = 4, 0.45
"""A foot's log has so many strides, and they hold this share of its motion."""


@dataclass(frozen=True, eq=False)
class Stance:
    """Each sample is judged by those up to it."""

    log: ImuLog

    def _recent(self, statistic: Callable[..., Floats], x: Floats, seconds: float) -> Floats:
        n = max(round(seconds / self.log.step), 2)
        return statistic(x, n, axis=0, origin=(n - 1) // 2, mode="nearest")

    @cached_property
    def speed(self) -> Floats:
        """(n,) m/s at which the foot may be moving, if it is down."""
        gyro, accel = self.log.gyro, self.log.accel
        rate = np.sum(gyro**2, axis=1)
        rate = np.maximum(self._recent(uniform_filter1d, rate, WINDOW), rate)
        mean = np.linalg.norm(self._recent(uniform_filter1d, accel, WINDOW), axis=1)
        unsteady = self._recent(uniform_filter1d, np.sum(accel**2, axis=1), WINDOW) - mean**2
        force = np.maximum(unsteady, 0) + (mean - STANDARD_GRAVITY) ** 2
        return np.sqrt(BY_RATE**2 * rate + BY_FORCE**2 * force)

    @cached_property
    def sigma(self) -> Floats:
        """(n,) m/s: of a zero-velocity update."""
        return np.hypot(self.speed, LEAST_SPEED)

    @cached_property
    def _mean(self) -> Floats:
        return self._recent(uniform_filter1d, self.speed, STRIDE)

    @cached_property
    def _standing(self) -> Floats:
        return 1.5 * self._recent(minimum_filter1d, self.speed, LONGEST_STRIDE)

    @cached_property
    def down(self) -> Ints:
        """The samples that are near the stillest of the last stride. In a very slow one all are,
        so they must also be well under its mean, or near the stillest of a longer time."""
        speed, sigma, mean = self.speed, self.sigma, self._mean
        near = sigma < 2 * (self._recent(minimum_filter1d, sigma, STRIDE) + LEAST_SPEED)
        limit = np.maximum((SHARE + SHARE_BY_SPEED * mean) * mean, self._standing + LEAST_SPEED / 2)
        return np.flatnonzero(near & (speed < limit))

    @cached_property
    def footfalls(self) -> Ints:
        """(stances, 3) each one's first sample, its stillest, and its last. A slow swing has lulls,
        which a filter can weigh, and which must not split it here."""
        limit = np.maximum(self._mean**2 / CONTRAST, self._standing + LEAST_SPEED / 10)
        down = self.down[(self.speed < limit)[self.down]]
        swings = np.flatnonzero(np.diff(self.log.t[down]) > SHORTEST_SWING)
        stances = (k for k in np.split(down, swings + 1) if len(k))
        found = [(k[0], k[self.speed[k].argmin()], k[-1]) for k in stances]
        return np.array(found, np.int64).reshape(-1, 3)


def is_on_foot(log: ImuLog) -> bool:
    """Whether most of its motion is strides: from a full stop to another, level, at one tilt."""
    if not log.has_accel:
        return False
    log = log.between(*busiest(log.t, log.gyro, EXCERPT))
    stance = Stance(log)
    if len(stance.footfalls) <= FEWEST_STRIDES:
        return False
    first, stillest, last = stance.footfalls.T
    a, b, R_0b = last[:-1], first[1:], matrices(OpenLoop(log.t, log.gyro).q)
    dt, seconds = np.diff(log.t, prepend=log.t[0])[:, None], log.t[b] - log.t[a]
    steps = np.einsum("nij,nj->ni", R_0b, log.accel) * dt
    velocity = np.cumsum(steps, axis=0)
    position = np.cumsum((velocity - steps / 2) * dt, axis=0)
    # Between two stops, the mean force is gravity.
    up = unit(velocity[b] - velocity[a])
    stride = position[b] - position[a] - (velocity[a] + velocity[b]) / 2 * seconds[:, None]
    length, rise = np.linalg.norm(np.cross(stride, up), axis=1), np.sum(stride * up, axis=1)
    in_body = np.einsum("nji,nj->ni", R_0b[stillest[1:]], up)
    motion, stopped = np.cumsum(stance.speed), stance.speed[stillest]
    swing = (motion[b] - motion[a]) / (b - a)
    tilt = angle_between(in_body, np.median(in_body, axis=0))
    strikes = np.maximum.reduceat(stance.speed, a) > IMPACT * swing
    is_stride = (
        (seconds < LONGEST_STRIDE)
        & (np.abs(rise) < length + LEVEL)
        & (swing**2 > CONTRAST * np.maximum(stopped[1:], stopped[:-1]))
        & (tilt < FLAT + np.where(strikes, 6, 1) * ROCKING * length)
    )
    in_strides = np.sum((motion[b] - motion[a])[is_stride])
    return bool(is_stride.sum() >= FEWEST_STRIDES and in_strides > LEAST_GAIT * motion[-1])
