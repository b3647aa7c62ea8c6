"""Series of measurements, each made from what a recording holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Ints, Mask, frozen_array
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import WINDOW
from undrift.core.recording.logs import ImuLog
from undrift.core.rotations import across, unit
from undrift.core.series import Grid, block_period, paced
from undrift.navigate.filter import models
from undrift.preprocess.rests import ACCEL_LIMIT, GYRO_LIMIT, USUAL_BIAS

WIDEST, MOST_SETTINGS = 6, 9
PACE = 0.2  # s between uses of a constraint or a wheel, whose errors last at least that long


@dataclass(frozen=True, eq=False)
class Measurements:
    """n readings of k numbers, up to six."""

    name: str
    model: Callable[[Floats, Floats, Floats], None]
    """`model(state, settings, out)` fills `out` with what a state should read."""
    t: Floats
    """When each arrives, in the log's seconds."""
    z: Floats
    covariance: Floats
    """(n, k, k) or (k, k)."""
    settings: Floats = field(default_factory=lambda: np.zeros(0))
    """Up to nine numbers for the model: one row, or a row for each reading."""
    latency: float = 0.0
    """Seconds before its arrival that each one describes."""

    def __post_init__(self) -> None:
        try:
            t = frozen_array(self.t, None)
            z, own = frozen_array(self.z, len(t), None), np.atleast_2d(self.settings)
            n, k = z.shape
            covariance = frozen_array(np.broadcast_to(self.covariance, (n, k, k)), n, k, k)
            settings = frozen_array(np.broadcast_to(own, (n, own.shape[1])), n, None)
        except ValueError as error:
            raise UndriftError(f"{self.name}: times, readings and covariances: {error}") from None
        if not 0 < k <= WIDEST or settings.shape[1] > MOST_SETTINGS:
            raise UndriftError(f"{self.name}: a reading has 1 to 6 numbers, and up to 9 settings")
        if n and np.linalg.eigvalsh(covariance).min() <= 0:
            raise UndriftError(f"{self.name}: a covariance is not positive")
        for name, value in (("t", t), ("z", z), ("covariance", covariance), ("settings", settings)):
            object.__setattr__(self, name, value)

    @property
    def kind(self) -> int:
        """Its place among the built-in models, or -1."""
        return models.BUILT_IN.index(self.model) if self.model in models.BUILT_IN else -1

    @property
    def is_anchor(self) -> bool:
        return 0 <= self.kind < models.ANCHORS

    def expected(self, states: Floats, settings: Floats) -> Floats:
        """What each state should read, given one reading's settings."""
        found = np.zeros((len(states), self.z.shape[1]))
        for state, out in zip(states, found, strict=True):
            self.model(state, settings[: self.settings.shape[1]], out)
        return found

    def only(self, rows: Mask | Ints) -> Self:
        kept = {name: getattr(self, name)[rows] for name in ("t", "z", "covariance", "settings")}
        return replace(self, **kept)


def poses(t: Floats, position: Floats, q_wb: Floats, metres: float, radians: float) -> Measurements:
    covariance = np.diag(np.repeat([metres, radians], 3) ** 2)
    return Measurements(
        "pose", models.pose, t, np.hstack([position, 0 * position]), covariance, q_wb
    )


def wheel_speed(t: Floats, speed: Floats, axle: ArrayLike) -> list[Measurements]:
    """Its sigma allows for a scale error of a percent or so, which no state holds."""
    rows = paced(t, PACE)
    t, speed, arm = t[rows], np.abs(speed[rows]), np.asarray(axle, float)
    sigma = (0.1 + 0.02 * speed)[:, None, None]
    rolling = Measurements("wheel speed", models.speed, t, speed[:, None], sigma**2, arm)
    stopped = Measurements(
        "wheels stopped", models.velocity, t, np.zeros((len(t), 3)), 0.1**2 * np.eye(3), arm
    )
    return [rolling.only(speed > 0.5), stopped.only(speed == 0)]


def no_side_slip(log: ImuLog, forward: ArrayLike, axle: ArrayLike, sigma: float) -> Measurements:
    t = log.t[paced(log.t, PACE)]
    settings = np.concatenate([np.asarray(axle, float), *across(unit(np.asarray(forward, float)))])
    return Measurements(
        "no side slip", models.slip, t, np.zeros((len(t), 2)), sigma**2 * np.eye(2), settings
    )


def at_rest(log: ImuLog, density: Floats, earth: Earth) -> list[Measurements]:
    """Zero velocity and zero rate, at the end of each second in which the IMU is quiet.

    Smooth cruising is quiet too. The filter tells it from rest by its own speed.
    """
    grid = Grid(log.t, block_period(log.step))
    if len(grid) <= WINDOW:
        return []
    windows = sliding_window_view(grid.mean(log.samples)[:-1], WINDOW, axis=0)[::WINDOW]
    mean, spread = windows.mean(axis=2), windows.std(axis=2, ddof=1)
    sizes = np.linalg.norm(spread.reshape(-1, 2, 3), axis=2)
    quiet = (sizes < np.array([GYRO_LIMIT, ACCEL_LIMIT]) / 4).all(axis=1)
    quiet &= np.linalg.norm(mean[:, :3], axis=1) < 2 * USUAL_BIAS
    t = grid.edges[WINDOW::WINDOW][: len(mean)]
    variance = np.maximum(spread[:, :3] ** 2, density[:3] ** 2 / grid.period) / WINDOW
    z = np.hstack([np.zeros_like(variance), mean[:, :3]])
    covariance = np.hstack([np.full_like(variance, 0.02**2), variance])[:, :, None] * np.eye(6)
    return [Measurements("at rest", models.resting, t, z, covariance, earth.rate).only(quiet)]
