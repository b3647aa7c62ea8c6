"""How the tracker is tuned to a sensor and to the platform that carries it."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from undrift.core.arrays import Checked, Matrix, Matrix3, Vector3

LEAST_SIGMA_SCALE = 0.4
"""With less, the sigmas would not cover a motion or a fault that the fit never saw."""


class MotionModel(Checked):
    """What the platform's velocity is, in the body's axes: `gain @ [rate, force, 1]`, give or take.

    The gain holds a lever arm, a multirotor's drag and a car's usual speed. The covariance holds
    that a car does not slip sideways. The default, zero give or take 0.7 m/s, suits a hand.
    """

    gain: Matrix = Field(default=np.zeros((3, 7)), validate_default=True)
    covariance: Matrix3 = Field(default=0.5 * np.eye(3), validate_default=True)
    """(m/s)², of errors that are taken to last half a second."""
    speed: PositiveFloat = 5.0
    """m/s: one sigma of a slow velocity, fixed in the body, that is added to the model's."""
    top_speed: NonNegativeFloat = 0.0
    """m/s. A faster prediction is of another platform, and the default stands in for it."""
    smooth: bool = False
    """Whether it moves without tilting to and fro, as a car does. If not, the model is distrusted
    whenever the motion is smooth."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gain.shape != (3, 7):
            raise ValueError("gain must have shape (3, 7)")
        if np.linalg.eigvalsh(self.covariance + self.covariance.T).min() <= 0:
            raise ValueError("covariance must be positive definite")
        return self


class TrackerModel(Checked):
    """The defaults are the priors: any consumer-grade sensor, on any platform."""

    gyro_noise: PositiveFloat = 3e-4
    """rad/√s: the attitude's random walk."""
    scale_noise: NonNegativeFloat = 2e-3
    """√s: what each rad/s of rate adds to that."""
    agility_noise: NonNegativeFloat = 0.01
    """√s: and each rad/s by which the rate varies, for a gyro that is aliased or loses samples."""
    scale_spread: Vector3 = Field(default=np.full(3, 0.03), validate_default=True)
    """One sigma of the gyro's scale errors, which the attitude is corrected for as they show."""
    matrix_mode: Matrix3 = Field(default=np.zeros((3, 3)), validate_default=True)
    """Corrected rates are off by `z * matrix_mode @ rate`, with a standard normal z that differs
    between power-ups."""
    accel_bias_spread: PositiveFloat = 0.1
    """m/s²: one sigma of the accelerometer's bias at power-up."""
    accel_lead: float = Field(default=0.0, ge=-0.05, le=0.05)
    """Seconds by which the accelerometer's delay is shorter than the gyro's."""
    motion: MotionModel = MotionModel()
    tilt_sigma_floor: NonNegativeFloat = 0.005
    tilt_sigma_scale: PositiveFloat = 0.6
    heading_sigma_scale: PositiveFloat = 1.0
    """What makes the filter's sigmas cover the errors that were found on held-out data. The floor,
    in radians, is for those that do not pass with time."""
