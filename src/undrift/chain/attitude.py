"""The chain's attitude, for a chunk or one sample, with the same result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undrift.chain.corrector import Chain, Sample, as_status
from undrift.chain.euler import from_quaternion
from undrift.chain.monitors import health
from undrift.chain.pipeline import ATTITUDE_WIDTH, HEADING_SIGMA, TILT_SIGMA
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import compiled
from undrift.core.model.calibration import STAGES, Calibration, uncalibrated


@compiled
def _euler_rows(q_wb: Floats) -> Floats:
    angles = np.empty((len(q_wb), 3))
    for k in range(len(q_wb)):
        from_quaternion(q_wb[k], angles[k])
    return angles


@dataclass(frozen=True, eq=False, slots=True)
class AttitudeSample(Sample):
    q_wb: Floats
    tilt_sigma: float
    heading_sigma: float

    @property
    def euler(self) -> Floats:
        return _euler_rows(self.q_wb[None])[0]


@dataclass(frozen=True, eq=False)
class Attitude:
    t: Floats
    """(n,) the samples' own."""
    q_wb: Floats
    """(n, 4) wxyz."""
    tilt_sigma: Floats
    """(n,) rad: the expected RMS of the angle between the estimated and the true vertical."""
    heading_sigma: Floats
    """(n,) rad: from magnetic north; with no magnetometer, from the first heading."""
    status: Ints

    @classmethod
    def of(cls, t: Floats, out: Floats, status: Ints) -> "Attitude":
        """From rows of `pipeline.attitude`."""
        return cls(t, out[:, :4], out[:, TILT_SIGMA], out[:, HEADING_SIGMA], status)

    @property
    def euler(self) -> Floats:
        """(n, 3) roll, pitch and yaw in radians."""
        return _euler_rows(self.q_wb)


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
        sigmas = out.item(6 + TILT_SIGMA), out.item(6 + HEADING_SIGMA)
        return AttitudeSample(out[0, :3], out[0, 3:6], as_status(status), out[0, 6:10], *sigmas)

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
        return Attitude.of(np.asarray(t, float), out[:, 6:], status)
