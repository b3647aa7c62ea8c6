"""The chain's attitude, for a chunk or one sample, with the same result."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain import gravity
from undrift.chain.corrector import Chain, Sample, as_status
from undrift.chain.euler import from_quaternion
from undrift.chain.monitors import health
from undrift.chain.pipeline import ATTITUDE_WIDTH, HEADING_SIGMA, TILT_SIGMA
from undrift.core.algebra import (
    Quaternion,
    exp,
    product,
    quaternion,
    store,
    vector,
)
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import STAGES, Calibration, uncalibrated
from undrift.core.result import Result


@compiled
def euler_angles(q_wb: Floats) -> Floats:
    """(n, 3) roll, pitch and yaw in radians."""
    angles = np.empty((len(q_wb), 3))
    for k in range(len(q_wb)):
        from_quaternion(q_wb[k], angles[k])
    return angles


@compiled
def _accelerations(q_wb: Floats, samples: Floats, delay: float, up: float) -> Floats:
    """(n, 6) in the body's axes, then in those of a world whose z has the sign `up`."""
    out = np.empty((len(q_wb), 6))
    for k in range(len(q_wb)):
        rate, force = vector(samples[k], 0), vector(samples[k], 3)
        body, world = gravity.remove(quaternion(q_wb[k], 0), rate, force, delay, up)
        store(out[k], 0, body)
        store(out[k], 3, world)
    return out


@compiled
def _turned(q: Quaternion, q_wb: Floats) -> Floats:
    out = np.empty((len(q_wb), 4))
    for k in range(len(q_wb)):
        store(out[k], 0, product(q, quaternion(q_wb[k], 0)))
    return out


@dataclass(frozen=True)
class World:
    """The axes that an attitude takes the body to."""

    frame: str = "enu"
    """East-north-up, or `ned` for north-east-down."""
    declination: float = 0.0
    """Radians by which magnetic north lies east of true north."""

    def __post_init__(self) -> None:
        if self.frame not in ("enu", "ned"):
            raise UndriftError(f"the frame must be enu or ned, not {self.frame!r}")
        if not abs(self.declination) <= np.pi:
            raise UndriftError("the declination must lie between -180° and 180°")

    def rotation(self, magnetic: bool) -> Quaternion:
        """From the chain's world. With no magnetometer, yaw starts at zero in either frame."""
        if self.declination and not magnetic:
            raise UndriftError("a declination needs a magnetometer, and none is in use")
        to_true_north, root = exp((0.0, 0.0, -float(self.declination))), 0.5**0.5
        if self.frame == "enu":
            return to_true_north
        return product((0.0, root, root, 0.0) if magnetic else (0.0, 1.0, 0.0, 0.0), to_true_north)


@dataclass(eq=False, slots=True)
class AttitudeSample(Sample):
    """One row of an `Attitude`."""

    delay_s: float

    @property
    def q_wb(self) -> Floats:
        return self._row[0, 6:10]

    @property
    def tilt_sigma(self) -> float:
        return self._row.item(6 + TILT_SIGMA)

    @property
    def heading_sigma(self) -> float:
        return self._row.item(6 + HEADING_SIGMA)

    @property
    def body_acceleration(self) -> Floats:
        return self._acceleration()[:3]

    @property
    def world_acceleration(self) -> Floats:
        return self._acceleration()[3:]

    def _acceleration(self) -> Floats:
        return _accelerations(self.q_wb[None], self._row, self.delay_s, 1.0)[0]

    @property
    def euler(self) -> Floats:
        return euler_angles(self.q_wb[None])[0]


@dataclass(frozen=True, eq=False, repr=False)
class Attitude(Result):
    """The orientation at each of n samples."""

    t: Floats
    """(n,) the samples' own."""
    q_wb: Floats
    """(n, 4) wxyz."""
    tilt_sigma: Floats
    """(n,) rad: the expected RMS of the angle between the estimated and the true vertical."""
    heading_sigma: Floats
    """(n,) rad: from magnetic north; with no magnetometer, from the first heading."""
    status: Ints
    samples: Floats
    """(n, 6) corrected rates and forces."""
    delay_s: float
    """By which they trail the attitude."""
    up: float = 1.0
    """The sign of the world's z axis."""
    epoch_ns: int = 0
    """From which `t` counts."""
    rows: Ints | None = None
    """(n,) as `Recording.rows`."""

    def revised(self, out: Floats, status: Ints) -> "Attitude":
        """With other rows of `pipeline.attitude` for the same samples."""
        return Attitude(self.t, *_columns(out), status, self.samples, self.delay_s)

    def only(self, part: slice) -> "Attitude":
        """Those samples."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        cut: dict[str, Any] = {k: x[part] for k, x in columns.items() if isinstance(x, np.ndarray)}
        return replace(self, **cut)

    def in_world(self, world: World, magnetic: bool) -> "Attitude":
        """From the chain's own world, which is `magnetic` if it was given a magnetometer."""
        if world == World():
            return self
        q_wb = _turned(world.rotation(magnetic), self.q_wb)
        return replace(self, q_wb=q_wb, up=1.0 if world.frame == "enu" else -1.0)

    @property
    def euler(self) -> Floats:
        """(n, 3) roll, pitch and yaw in radians."""
        return euler_angles(self.q_wb)

    @property
    def body_acceleration(self) -> Floats:
        """(n, 3) m/s², with gravity removed."""
        return self._acceleration[:, :3]

    @property
    def world_acceleration(self) -> Floats:
        """(n, 3) the same, in the world's axes."""
        return self._acceleration[:, 3:]

    @cached_property
    def _acceleration(self) -> Floats:
        return _accelerations(self.q_wb, self.samples, self.delay_s, self.up)


def _columns(out: Floats) -> tuple[Floats, Floats, Floats]:
    return out[:, :4], out[:, TILT_SIGMA], out[:, HEADING_SIGMA]


class AttitudeFilter(Chain):
    """Gives one stream's attitude, from power-up on. It needs no calibration."""

    def __init__(
        self, calibration: Calibration | None = None, *, check_s: float = health.PERIOD
    ) -> None:
        used = calibration.used_for("attitude") if calibration else uncalibrated()
        super().__init__(used, STAGES, True, check_s, attitude=True)

    def step(
        self,
        t: float,
        gyro: ArrayLike,
        accel: ArrayLike,
        temp: float | None = None,
        mag: ArrayLike | None = None,
    ) -> AttitudeSample:
        """One sample: seconds, rad/s, m/s², °C, and the magnetometer's reading if it is new."""
        out, status = self._step(t, gyro, accel, temp, mag, 6 + ATTITUDE_WIDTH)
        return AttitudeSample(out, as_status(status), self._calibration.delay_s)

    def run(
        self,
        t: ArrayLike,
        gyro: ArrayLike,
        accel: ArrayLike,
        temp: ArrayLike | None = None,
        mag: ArrayLike | None = None,
    ) -> Attitude:
        """The next n samples. `mag` is NaN where it has no new reading."""
        out, status = self._run(t, gyro, accel, temp, mag, 6 + ATTITUDE_WIDTH)
        t, delay = np.asarray(t, float), self._calibration.delay_s
        return Attitude(t, *_columns(out[:, 6:]), status, out[:, :6], delay)
