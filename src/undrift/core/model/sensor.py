"""The errors of an IMU that repeat from one power-up to the next."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from undrift.core.arrays import (
    TRIADS,
    Checked,
    Floats,
    Matrix,
    Matrix3,
    Triad,
    Vector,
    Vector3,
    Vector6,
    frozen,
    read_only,
)
from undrift.core.compiled import kernel
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.series import chunks, leads

DEGREE = 3
"""Of the polynomial in temperature."""

LAGS = (10.0, 30.0, 100.0, 300.0, 1000.0)
"""Seconds: the time constants on offer."""

INSTABILITY_TIME = 100.0
"""Seconds in which a bias is taken to walk through its instability, if no walk is given."""

SMALLEST_RANGE = np.repeat([np.radians(120), 18.5], 3)
"""rad/s and m/s²: no sensor clips below these."""


class Thermal(Checked):
    """Bias and scale against temperature, each a weighted sum of the same terms:

        [d, d², d³, T - lag_1(T), T - lag_2(T), ..., tri_1(T), tri_2(T), ...]

    T is clamped to `low..high`, and `d = T - reference`. All are in °C. The triangular basis
    functions make a look-up table: each is 1 at its knot, and 0 at the knots or ends beside it.
    """

    low: float
    high: float
    reference: float
    lags: Vector
    """Time constants in seconds."""
    knots: Vector = Field(default=np.zeros(0), validate_default=True)
    coefficients: Matrix
    """(6, terms) bias, in rad/s and m/s² per term."""
    scale: Matrix | None = None
    """(6, terms) scale error per term."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = (6, DEGREE + len(self.lags) + len(self.knots))
        if any(x is not None and x.shape != shape for x in (self.coefficients, self.scale)):
            raise ValueError(f"coefficients and scale must have shape {shape}")
        if self.low > self.high or (self.lags <= 0).any():
            raise ValueError("low must not exceed high, and lags must be positive")
        if len(self.knots) and np.diff([self.low, *self.knots, self.high]).min() <= 0:
            raise ValueError("knots must increase, between low and high")
        return self

    def terms(self, t: Floats, temp: Floats | None) -> Floats:
        """(n, terms)."""
        clamped = np.clip(require_temperature(temp), self.low, self.high)
        d, corners = clamped - self.reference, [self.low, *self.knots, self.high]
        triangles = [
            np.interp(clamped, corners[k : k + 3], [0, 1, 0]) for k in range(len(self.knots))
        ]
        return np.column_stack([d, d * d, d * d * d, leads(t, clamped, self.lags), *triangles])


class Nonlinearity(Checked):
    """Each axis's error is `coefficients @ [|v|, v², v³]`, with v clamped to `±reach`."""

    reach: Vector6
    """The largest reading that the fit saw, beyond which a polynomial cannot be trusted."""
    coefficients: Matrix

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.coefficients.shape != (6, 3) or (self.reach <= 0).any():
            raise ValueError("coefficients must have shape (6, 3), and reach must be positive")
        return self

    def terms(self, v: Floats) -> tuple[Floats, Floats, Floats]:
        v = np.clip(v, -self.reach, self.reach)
        return np.abs(v), v * v, v * v * v

    def error(self, v: Floats) -> Floats:
        """Of (n, 6) readings."""
        _nonlinear_error(read_only(v), self.reach, self.coefficients, error := np.empty(v.shape))
        return error


@kernel
def _nonlinear_error(v: Floats, reach: Floats, c: Floats, error: Floats) -> None:
    for k in range(len(v)):
        for j in range(6):
            x = min(max(v[k, j], -reach[j]), reach[j])
            error[k, j] = c[j, 0] * abs(x) + (c[j, 1] + c[j, 2] * x) * x * x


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


def _check_gains(matrix: Floats, name: str = "") -> None:
    gains = np.linalg.svd(matrix, compute_uv=False)
    if gains.min() < 0.1 or gains.max() > 10:
        raise ValueError(f"{name}must scale every direction by between 0.1 and 10")


class Magnetometer(Checked):
    """`reading = matrix @ field + bias`, with the field in the IMU's corrected axes."""

    matrix: Matrix3
    """Soft iron, and the alignment to the IMU."""
    bias: Vector3
    """Hard iron, in the unit of `ImuLog.mag`."""
    strength: float = Field(gt=0)
    """Of the field where it was fitted, in the same unit."""
    bias_covariance: Matrix3 | None = None
    """Of the hard iron. It is wide along an axis that the body only turned around."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_gains(self.matrix, "matrix ")
        if np.linalg.eigvalsh(self.bias_uncertainty)[0] < 0:
            raise ValueError("bias_covariance must be a covariance")
        return self

    @property
    def bias_uncertainty(self) -> Floats:
        """The covariance. Where none was kept, a bias of exactly zero was unobservable."""
        if self.bias_covariance is not None:
            return self.bias_covariance
        return np.diag((self.bias == 0) * (2 * self.strength) ** 2)

    def distorted(self, field: Floats) -> Floats:
        """(..., 3) readings, from the true field."""
        return field @ self.matrix.T + self.bias

    def corrected(self, reading: Floats) -> Floats:
        return (reading - self.bias) @ np.linalg.inv(self.matrix).T


class SensorModel(Checked):
    """How a sensor distorts the true rate w and specific force f. The default is a perfect one.

    v = reading + dead_zone * sign(reading) - bias - thermal bias
    v - thermal scale * v - nonlinearity(v) = matrix @ [w, f]

    It is written from the reading's side, so that correcting takes no iteration.
    """

    gyro_matrix: Matrix3 = Field(default=np.eye(3), validate_default=True)
    gyro_bias: Vector3 = Field(default=np.zeros(3), validate_default=True)
    g_sensitivity: Matrix3 = Field(default=np.zeros((3, 3)), validate_default=True)
    accel_matrix: Matrix3 = Field(default=np.eye(3), validate_default=True)
    accel_bias: Vector3 = Field(default=np.zeros(3), validate_default=True)
    thermal: Thermal | None = None
    nonlinearity: Nonlinearity | None = None
    dead_zone: Vector6 = Field(default=np.zeros(6), validate_default=True)
    """Half a count, where the firmware truncates readings toward zero."""
    magnetometer: Magnetometer | None = None
    noise: Noise | None = None
    """What does not repeat. `distort` adds none; the simulator draws it."""

    @field_validator("gyro_matrix", "accel_matrix")
    @classmethod
    def _invertible(cls, matrix: Floats) -> Floats:
        _check_gains(matrix)
        return matrix

    @property
    def matrix(self) -> Floats:
        """(6, 6) from true to measured six-vectors."""
        return np.block(
            [[self.gyro_matrix, self.g_sensitivity], [np.zeros((3, 3)), self.accel_matrix]]
        )

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.matrix).astype(np.float64)

    @property
    def bias(self) -> Floats:
        return np.concatenate([self.gyro_bias, self.accel_bias])

    def with_offset(self, offset: Floats) -> Self:
        """With this six-vector added to the bias, such as one power-up's own."""
        bias = self.bias + offset
        return self.but(gyro_bias=bias[:3], accel_bias=bias[3:])

    def without(self, triad: Triad) -> Self:
        """With one triad perfect."""
        others = np.ones((6, 1))
        others[TRIADS[triad]] = 0
        own = [f"{triad}_matrix", f"{triad}_bias", *["g_sensitivity"] * (triad == "gyro")]
        thermal, nonlinearity = self.thermal, self.nonlinearity
        if thermal:
            scale = None if thermal.scale is None else thermal.scale * others
            thermal = thermal.but(coefficients=thermal.coefficients * others, scale=scale)
        return self.but(
            **{name: getattr(SensorModel(), name) for name in own},
            dead_zone=self.dead_zone * others[:, 0],
            thermal=thermal,
            nonlinearity=nonlinearity
            and nonlinearity.but(coefficients=nonlinearity.coefficients * others),
        )

    def at_temperature(self, t: Floats, temp: Floats | None) -> tuple[Floats, Floats | None]:
        """The whole bias, and the thermal scale error if any, to broadcast over (n, 6) samples."""
        if (thermal := self.thermal) is None:
            return self.bias, None
        terms = thermal.terms(t, temp)
        scale = None if thermal.scale is None else terms @ thermal.scale.T
        bias = terms @ thermal.coefficients.T
        bias += self.bias
        return bias, scale

    def _linearised(self, v: Floats, scale: Floats | None) -> Floats:
        if scale is None and self.nonlinearity is None:
            return v
        error = self.nonlinearity.error(v) if self.nonlinearity else np.zeros(v.shape)
        if scale is not None:
            error += scale * v
        return np.subtract(v, error, out=error)

    def distort(self, log: ImuLog) -> ImuLog:
        """What this sensor reads, given the truth."""
        return log.with_samples(self.distorted(log.t, log.samples, log.temp))

    def distorted(self, t: Floats, samples: Floats, temp: Floats | None) -> Floats:
        bias, scale = self.at_temperature(t, temp)
        v = linear = samples @ self.matrix.T
        if scale is not None or self.nonlinearity:
            for _ in range(12):  # each gains as many digits as the errors are small
                v = v + linear - self._linearised(v, scale)
        reading = v + bias
        return reading - np.clip(reading, -self.dead_zone, self.dead_zone)

    def correct(self, log: ImuLog) -> ImuLog:
        """The truth, given what this sensor read."""
        bias, scale = self.at_temperature(log.t, log.temp)
        gyro, accel = np.empty(log.gyro.shape), np.empty(log.accel.shape)
        for k in chunks(len(log.t)):
            samples = np.hstack([log.gyro[k], log.accel[k]])
            own = bias[k] if self.thermal else bias, None if scale is None else scale[k]
            gyro[k], accel[k] = np.hsplit(self._corrected(samples, *own), 2)
        return replace(log, gyro=frozen(gyro), accel=frozen(accel))

    def corrected(self, t: Floats, samples: Floats, temp: Floats | None) -> Floats:
        return self._corrected(samples, *self.at_temperature(t, temp))

    def _corrected(self, samples: Floats, bias: Floats, scale: Floats | None) -> Floats:
        if self.dead_zone.any():
            samples = samples + self.dead_zone * np.sign(samples)
        return self._linearised(samples - bias, scale) @ self.inverse.T
