"""The errors that repeat: `SensorModel.correct`, a sample at a time."""

from typing import Annotated

import numpy as np

from undrift.chain.scalars import advance_lead, clamp
from undrift.core.algebra import add, dot, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.sensor import DEGREE, SensorModel
from undrift.core.records import Length, Record

Six = tuple[float, float, float, float, float, float]

LAGS, TERMS = Length("lag_count", 16), Length("term_count", 256)


class ThermalParameters(Record):
    on: bool
    scales: bool
    low: float  # °C
    high: float  # °C
    reference: float  # °C
    lag_count: int
    knot_count: int
    corner_count: int
    term_count: int
    lag_rates: Annotated[Floats, LAGS]  # 1/s
    corners: Annotated[Floats, Length("corner_count", TERMS.capacity)]  # °C
    bias: Annotated[Floats, TERMS, 6]  # rad/s and m/s² for each term
    scale: Annotated[Floats, TERMS, 6]  # for each term


class ThermalState(Record):
    temp: float
    leads: Annotated[Floats, LAGS, 2]


class ClassicalParameters(Record):
    bias: Annotated[Floats, 6]  # rad/s, then m/s²
    unmix: Annotated[Floats, 6, 6]
    """The inverse matrix less the identity, which is small, and so is its rounding."""
    truncates: bool
    dead_zone: Annotated[Floats, 6]  # rad/s, then m/s²
    nonlinear: bool
    reach: Annotated[Floats, 6]  # rad/s, then m/s²
    nonlinearity: Annotated[Floats, 6, 3]  # of |v|, v² and v³
    thermal: ThermalParameters


class ClassicalState(Record):
    thermal: ThermalState


def configure(p: ClassicalParameters, model: SensorModel) -> None:
    p.bias, p.unmix = model.bias, model.inverse - np.eye(6)
    p.truncates, p.dead_zone = bool(model.dead_zone.any()), model.dead_zone
    if found := model.nonlinearity:
        p.nonlinear, p.reach, p.nonlinearity = True, found.reach, found.coefficients
    if thermal := model.thermal:
        q = p.thermal
        q.on, q.low, q.high, q.reference = True, thermal.low, thermal.high, thermal.reference
        q.lag_count, q.lag_rates = len(thermal.lags), 1 / thermal.lags
        q.knot_count, q.corner_count = len(thermal.knots), len(thermal.knots) + 2
        q.corners = np.array([thermal.low, *thermal.knots, thermal.high])
        q.term_count, q.bias = thermal.coefficients.shape[1], thermal.coefficients.T
        if thermal.scale is not None:
            q.scales, q.scale = True, thermal.scale.T


@subroutine
def follow_temperature(
    s: ThermalState, p: ThermalParameters, temp: float, dt: float, first: bool
) -> None:
    temp = clamp(temp, p.low, p.high)
    for k in range(p.lag_count):
        advance_lead(s.leads[k], 0.0 if first else temp - s.temp, dt * p.lag_rates[k])
    s.temp = temp


@kernel
def weighted(s: ThermalState, p: ThermalParameters, weights: Floats) -> Six:
    """The sum over three powers of temperature, its lead over each lag, and a triangle for each
    knot. Only the two triangles around the temperature are not zero."""
    gyro = accel = (0.0, 0.0, 0.0)
    knots, knot, term = DEGREE + p.lag_count, 0, 1.0
    while knot + 2 < p.knot_count and p.corners[knot + 2] <= s.temp:
        knot += 1
    for n in range(knots + min(p.knot_count, 2)):
        row = n if n < knots else n + knot
        if n < DEGREE:
            term *= s.temp - p.reference
        elif n < knots:
            term = s.leads[n - DEGREE, 0]
        else:
            left, peak, right = vector(p.corners, row - knots)
            term = max(min((s.temp - left) / (peak - left), (right - s.temp) / (right - peak)), 0.0)
        gyro = add(gyro, term, vector(weights[row], 0))
        accel = add(accel, term, vector(weights[row], 3))
    return gyro[0], gyro[1], gyro[2], accel[0], accel[1], accel[2]


@kernel
def linearise(p: ClassicalParameters, j: int, reading: float, bias: float, scale: float) -> float:
    """One axis, less its dead zone, bias, thermal scale error and nonlinearity."""
    if p.truncates and reading != 0:
        reading += p.dead_zone[j] if reading > 0 else -p.dead_zone[j]
    error = (reading - bias) * scale
    if p.nonlinear:
        x = clamp(reading - bias, -p.reach[j], p.reach[j])
        error += p.nonlinearity[j, 0] * abs(x)
        error += (p.nonlinearity[j, 1] + p.nonlinearity[j, 2] * x) * x * x
    return reading - (bias + error)


@kernel
def correct(
    s: ClassicalState,
    p: ClassicalParameters,
    x: Floats,
    temp: float,
    dt: float,
    first: bool,
) -> None:
    """A raw sample, in place."""
    if p.thermal.on:
        follow_temperature(s.thermal, p.thermal, temp, dt, first)
        by_heat = weighted(s.thermal, p.thermal, p.thermal.bias)
    if p.thermal.scales:
        scale = weighted(s.thermal, p.thermal, p.thermal.scale)
    for j in range(6):
        bias = p.bias[j] + by_heat[j] if p.thermal.on else p.bias[j]
        x[j] = linearise(p, j, x[j], bias, scale[j] if p.thermal.scales else 0.0)
    rate, force = vector(x, 0), vector(x, 3)
    for i in range(3):  # the rate does not reach the accelerometer
        x[i] += dot(vector(p.unmix[i], 3), force) + dot(vector(p.unmix[i], 0), rate)
        x[3 + i] += dot(vector(p.unmix[3 + i], 3), force)
