"""Series of measurements, each made from what a recording holds."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain.predictors import Velocities
from undrift.core.arrays import Floats, Ints, Mask, frozen_array, usual_step
from undrift.core.earth import Earth
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.records import Record
from undrift.core.series import paced
from undrift.navigation.filter import models
from undrift.navigation.inertial import Inertial

MOST_NUMBERS, MOST_SETTINGS = 6, 12
PERIOD = 0.2  # s between uses of a constraint or a wheel, whose errors last at least that long
SLIP_S = 2.0  # for which side slip lasts
WHEEL_SIGMA, WHEEL_SLIP = 0.1, 0.005  # m/s, and a share of the speed
SLOWEST_WHEEL = 0.5  # m/s: below it, a tooth passes too seldom
STOPPED_SIGMA, REST_SIGMA = 0.1, 3e-4  # m/s: with the wheels stopped; with the IMU quiet
CREEP_S = 3.0  # for which a creeping force may have acted
IDLING = 3
"""Among the settings of a rest, after the Earth's rate: whether it shakes too much to be sure."""


class Event(Record):
    """One reading, and what became of it."""

    epoch: int
    series: int
    kind: int
    size: int
    t: float
    lag: float
    """Seconds before its epoch that it describes, besides any latency that the state holds."""
    rough: bool
    """Whether the IMU has just been shocked or has clipped."""
    z: Annotated[Floats, MOST_NUMBERS]
    R: Annotated[Floats, MOST_NUMBERS, MOST_NUMBERS]
    oversampling: Annotated[Floats, MOST_NUMBERS]
    """How many readings in a row share one error."""
    settings: Annotated[Floats, MOST_SETTINGS]
    outcome: int
    white: Annotated[Floats, MOST_NUMBERS]
    square: float
    """The innovation in its sigmas, and its square."""


class Satellite(Record):
    """One satellite at one epoch. Pairs are of its pseudorange and its range rate."""

    t: float
    channel: int
    since: float
    """When it took that channel."""
    system: int
    position: Annotated[Floats, 3]
    velocity: Annotated[Floats, 3]
    slant: float
    """Its delay in the ionosphere, over that at the zenith."""
    lasting: float
    """The variance of its slow error."""
    z: Annotated[Floats, 2]
    variance: Annotated[Floats, 2]
    correlation_s: Annotated[Floats, 2]
    oversampling: Annotated[Floats, 2]
    residual: Annotated[Floats, 2]
    square: Annotated[Floats, 2]
    """A run fills in these three: the last is the residual's square in its sigmas."""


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
    """Up to twelve numbers for the model: one row, or a row for each reading."""
    latency: float = 0.0
    """Seconds before its arrival that each one describes."""
    correlation_s: ArrayLike = 0.0
    """How long its errors last, for all its numbers or for each. Readings that come closer
    together than that count for less."""
    satellites: Any = None
    """Of `Satellite`, for ranges. A reading's settings are then where its rows start and stop."""

    def __post_init__(self) -> None:
        try:
            t = frozen_array(self.t, None)
            z, own = frozen_array(self.z, len(t), None), np.atleast_2d(self.settings)
            n, k = z.shape
            covariance = frozen_array(np.broadcast_to(self.covariance, (n, k, k)), n, k, k)
            settings = frozen_array(np.broadcast_to(own, (n, own.shape[1])), n, None)
        except ValueError as error:
            raise UndriftError(f"{self.name}: times, readings and covariances: {error}") from None
        if not 0 < k <= MOST_NUMBERS or settings.shape[1] > MOST_SETTINGS:
            raise UndriftError(f"{self.name}: a reading has 1 to 6 numbers, and up to 12 settings")
        try:
            np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise UndriftError(f"{self.name}: a covariance is not positive") from None
        for name, value in (("t", t), ("z", z), ("covariance", covariance), ("settings", settings)):
            object.__setattr__(self, name, value)

    @property
    def kind(self) -> int:
        """Its place among the built-in models."""
        return models.BUILT_IN.index(self.model) if self.model in models.BUILT_IN else models.OTHER

    @property
    def is_anchor(self) -> bool:
        return self.kind <= models.POSE

    def expected(self, states: Floats, settings: Floats) -> Floats:
        """What each state should read, given one reading's settings."""
        found = np.zeros((len(states), self.z.shape[1]))
        for state, out in zip(states, found, strict=True):
            self.model(state, settings[: self.settings.shape[1]], out)
        return found

    def events(self, series: int, rows: Ints | slice = slice(None)) -> Any:
        """An `Event` for each of these readings."""
        events, k = np.zeros(len(self.t[rows]), Event.dtype), self.z.shape[1]
        events["series"], events["kind"], events["size"] = series, self.kind, k
        events["t"], events["lag"] = self.t[rows], self.latency
        events["z"][:, :k], events["R"][:, :k, :k] = self.z[rows], self.covariance[rows]
        events["settings"][:, : self.settings.shape[1]] = self.settings[rows]
        period = max(usual_step(self.t[:100]), 1e-6) if len(self.t) > 1 else np.inf
        events["oversampling"][:, :k] = np.maximum(np.divide(self.correlation_s, period), 1)
        return events

    def only(self, rows: Mask | Ints) -> Self:
        kept = copy(self)  # not `replace`, which would check them all again
        for name in ("t", "z", "covariance", "settings"):
            object.__setattr__(kept, name, getattr(self, name)[rows])
        return kept


def poses(t: Floats, position: Floats, q_wb: Floats, metres: float, radians: float) -> Measurements:
    covariance = np.diag(np.repeat([metres, radians], 3) ** 2)
    return Measurements(
        "pose", models.pose, t, np.hstack([position, 0 * position]), covariance, q_wb
    )


def wheel_speed(t: Floats, speed: Floats) -> list[Measurements]:
    rows = paced(t, PERIOD)
    t, speed = t[rows], np.abs(speed[rows])
    sigma = (WHEEL_SIGMA + WHEEL_SLIP * speed)[:, None, None]
    rolling = Measurements("wheel speed", models.wheel_speed, t, speed[:, None], sigma**2)
    zero, covariance = np.zeros((len(t), 3)), STOPPED_SIGMA**2 * np.eye(3)
    stopped = Measurements("wheels stopped", models.body_velocity, t, zero, covariance)
    return [rolling.only(speed > SLOWEST_WHEEL), stopped.only(speed == 0)]


def no_side_slip(log: ImuLog, sigma: float) -> Measurements:
    t = np.arange(log.t[0], log.t[-1], PERIOD) - 1e-7
    t = np.unique(log.t[np.searchsorted(log.t, t)])
    zero, covariance = np.zeros((len(t), 2)), sigma**2 * PERIOD / SLIP_S * np.eye(2)
    return Measurements("no side slip", models.side_slip, t, zero, covariance, correlation_s=SLIP_S)


def learned_velocity(found: Velocities, persistence: Floats) -> Measurements:
    rows = paced(found.t, PERIOD)
    rows = rows[found.trusted[rows]]
    sigma = found.sigmas[rows]
    return Measurements(
        "learned velocity",
        models.learned_velocity,
        found.t[rows],
        found.values[rows],
        sigma[:, :, None] ** 2 * np.eye(3),
        np.hstack([sigma, np.tile(found.axes.ravel(), (len(rows), 1))]),
        correlation_s=persistence,
    )


def at_rest(imu: Inertial, earth: Earth) -> Measurements:
    """Zero velocity and zero rate, at the end of each second in which the IMU is quiet.

    Smooth cruising is quiet too. The filter tells it from rest by its own speed.
    """
    t, mean, spread, idling, creep, period = imu.quiet_windows
    rate = np.maximum(spread[:, :3] ** 2, imu.noise.density[:3] ** 2 / period) / WINDOW
    # An idling vehicle rocks by about what its force's spread gives in a block.
    rocking = np.maximum(spread[:, 3:] ** 2 - imu.noise.density[3:] ** 2 / period, 0)
    velocity = rocking.sum(axis=1, keepdims=True) * period**2 + REST_SIGMA**2
    # A trend in the force beyond its noise may be a slow acceleration.
    noise = 2 * np.linalg.norm(spread[:, 3:], axis=1) * np.sqrt(2 / WINDOW)
    velocity += (CREEP_S * np.maximum(creep - noise, 0)[:, None]) ** 2
    covariance = np.hstack([np.repeat(velocity, 3, axis=1), rate])[:, :, None] * np.eye(6)
    z = np.hstack([np.zeros_like(rate), mean[:, :3]])
    settings = np.column_stack([np.tile(earth.rate, (len(t), 1)), idling])
    return Measurements("at rest", models.resting, t, z, covariance, settings)
