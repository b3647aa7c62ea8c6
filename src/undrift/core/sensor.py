"""The errors of an IMU that repeat from one power-up to the next."""

from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from undrift.core.arrays import Checked, Floats, Matrix, Matrix3, Vector, Vector3, Vector6
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.series import Lags, transform

DEGREE = 3
"""Of the polynomial in temperature."""


class Thermal(Checked):
    """Bias against temperature: `coefficients @ [d, d², d³, T - lag_1(T), T - lag_2(T), ...]`.

    T is clamped to `low..high`, and `d = T - reference`. All are in °C.
    """

    low: float
    high: float
    reference: float
    lags: Vector
    """Time constants in seconds."""
    coefficients: Matrix
    """(6, 3 + lags) in rad/s and m/s² per term."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.coefficients.shape != (6, DEGREE + len(self.lags)):
            raise ValueError(f"coefficients must have shape (6, {DEGREE + len(self.lags)})")
        if self.low > self.high or (self.lags <= 0).any():
            raise ValueError("low must not exceed high, and lags must be positive")
        return self

    def terms(self, t: Floats, temp: Floats | None, lags: Lags | None = None) -> Floats:
        """(n, 3 + lags). Pass the same `lags` again to continue a stream."""
        clamped = np.clip(require_temperature(temp), self.low, self.high)
        d = clamped - self.reference
        return np.column_stack([d, d * d, d * d * d, (lags or Lags(self.lags))(t, clamped)])


def require_temperature(temp: Floats | None) -> Floats:
    if temp is None:
        raise UndriftError(
            "this calibration depends on temperature, and the log has none. "
            "Log the sensor's temperature, or fit again without that column (see --columns)."
        )
    return temp


class Noise(Checked):
    """Six-vectors of continuous densities, in units u of rad/s or m/s².

    The two-sided spectrum is `density² + instability² / (2πf) + walk² / (2πf)²`.
    """

    density: Vector6
    """N, white noise, in u/√Hz."""
    instability: Vector6
    """B, flicker noise, in u. The Allan deviation's floor is 0.664 B."""
    walk: Vector6
    """K, the bias's random walk, in u/√s. A filter's process noise takes this, never B."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if min(*self.density, *self.instability, *self.walk) < 0:
            raise ValueError("noise terms must not be negative")
        return self


class SensorModel(Checked):
    """How a sensor distorts the true rate w and specific force f. The default is a perfect one.

    gyro  = gyro_matrix @ w + g_sensitivity @ f + gyro_bias  + thermal
    accel =                   accel_matrix  @ f + accel_bias + thermal
    """

    gyro_matrix: Matrix3 = Field(default=np.eye(3), validate_default=True)
    gyro_bias: Vector3 = Field(default=np.zeros(3), validate_default=True)
    g_sensitivity: Matrix3 = Field(default=np.zeros((3, 3)), validate_default=True)
    accel_matrix: Matrix3 = Field(default=np.eye(3), validate_default=True)
    accel_bias: Vector3 = Field(default=np.zeros(3), validate_default=True)
    thermal: Thermal | None = None
    noise: Noise | None = None
    """What does not repeat. `distort` adds none; the simulator draws it."""

    @field_validator("gyro_matrix", "accel_matrix")
    @classmethod
    def _invertible(cls, matrix: Floats) -> Floats:
        gains = np.linalg.svd(matrix, compute_uv=False)
        if gains.min() < 0.1 or gains.max() > 10:
            raise ValueError("must scale every direction by between 0.1 and 10")
        return matrix

    @property
    def matrix(self) -> Floats:
        """(6, 6) from true to measured six-vectors."""
        return np.block(
            [[self.gyro_matrix, self.g_sensitivity], [np.zeros((3, 3)), self.accel_matrix]]
        )

    @property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.matrix).astype(np.float64)

    def offset(self, t: Floats, temp: Floats | None, lags: Lags | None = None) -> Floats:
        """Bias with its thermal part, to be broadcast over (n, 6) samples."""
        bias = np.concatenate([self.gyro_bias, self.accel_bias])
        if self.thermal is None:
            return bias
        return bias + transform(self.thermal.coefficients, self.thermal.terms(t, temp, lags))

    def distort(self, log: ImuLog) -> ImuLog:
        """What this sensor reads, given the truth."""
        return log.with_samples(self.distorted(log.t, log.samples, log.temp))

    def distorted(self, t: Floats, samples: Floats, temp: Floats | None) -> Floats:
        return transform(self.matrix, samples) + self.offset(t, temp)

    def correct(self, log: ImuLog) -> ImuLog:
        """The truth, given what this sensor read."""
        unbiased = log.samples - self.offset(log.t, log.temp)
        return log.with_samples(transform(self.inverse, unbiased))
