"""A motion with its derivatives, and what a perfect IMU reads on it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.recording.logs import ImuLog, Trajectory

_TONES = 12
_FULLY_MOVING = 0.05  # rad/s or m/s, from which vibration has its full size


@dataclass(frozen=True, eq=False)
class Kinematics:
    """Relative to the ground. The rate is in body axes; the other vectors are east-north-up."""

    t: Floats
    R_wb: Rotation
    rate: Floats
    position: Floats
    velocity: Floats
    acceleration: Floats

    @property
    def trajectory(self) -> Trajectory:
        q_wb = self.R_wb.as_quat(scalar_first=True)
        return Trajectory(self.t, self.position, q_wb, self.velocity)

    def readings(self, earth: Earth) -> ImuLog:
        force, rate = self.acceleration - earth.field(self.position), self.rate
        if earth.latitude is not None:
            force = force + 2 * np.cross(earth.rate, self.velocity)
            rate = rate + self.R_wb.apply(earth.rate, inverse=True)
        return ImuLog(self.t, rate, self.R_wb.apply(force, inverse=True))

    def shaken(self, rms: float, rng: np.random.Generator) -> Self:
        """With tones between a tenth and a third of the sample rate, while it is moving."""
        t = self.t
        moving = np.linalg.norm(np.hstack([self.rate, self.velocity]), axis=1)
        level = (
            np.minimum(moving / _FULLY_MOVING, 1)[:, None] if moving.any() else np.ones((len(t), 1))
        )
        # The envelope is slow beside the tones, so its first derivative is enough.
        slope = np.gradient(level, t, axis=0)
        p, v, a = self.position.copy(), self.velocity.copy(), self.acceleration.copy()
        for _ in range(_TONES):
            omega = 2 * np.pi * rng.uniform(0.1, 1 / 3, 3) / (t[1] - t[0])
            phase = np.outer(t, omega) + rng.uniform(0, 2 * np.pi, 3)
            size = rms * np.sqrt(2 / _TONES) / omega
            sin, cos = size * np.sin(phase), size * np.cos(phase)
            p += level * sin / omega
            v += level * cos
            a += slope * cos - level * sin * omega
        return replace(self, position=p, velocity=v, acceleration=a)
