"""The errors that repeat: `SensorModel.correct`, a sample at a time."""

from typing import Annotated

import numpy as np

from undrift.chain.scalars import advance_lead, clamp
from undrift.core.algebra import add, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.sensor import DEGREE, SensorModel
from undrift.core.records import Length, Record

Six = tuple[float, float, float, float, float, float]

LAGS, TERMS = Length("lag_count", 16), Length("term_count", 256)


class ThermalParameters(Record):
    on: bool
    scales: bool
    low: float
    high: float
    reference: float
    lag_count: int
    knot_count: int
    corner_count: int
    term_count: int
    lag_rates: Annotated[Floats, LAGS]
    corners: Annotated[Floats, Length("corner_count", TERMS.capacity)]
    bias: Annotated[Floats, TERMS, 6]
    scale: Annotated[Floats, TERMS, 6]


class ThermalState(Record):
    temp: float
    leads: Annotated[Floats, LAGS, 2]
    terms: Annotated[Floats, TERMS]


class ClassicalParameters(Record):
    bias: Annotated[Floats, 6]
    unmix: Annotated[Floats, 6, 6]
    """The inverse matrix less the identity, which is small, and so is its rounding."""
    truncates: bool
    dead_zone: Annotated[Floats, 6]
    nonlinear: bool
    reach: Annotated[Floats, 6]
    nonlinearity: Annotated[Floats, 6, 3]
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
def update_terms(
    s: ThermalState, p: ThermalParameters, temp: float, dt: float, first: bool
) -> None:
    """Three powers of temperature, its lead over each lag, and a triangle for each knot."""
    temp = clamp(temp, p.low, p.high)
    d = temp - p.reference
    s.terms[0], s.terms[1], s.terms[2] = d, d * d, d * d * d
    for k in range(p.lag_count):
        advance_lead(s.leads[k], 0.0 if first else temp - s.temp, dt * p.lag_rates[k])
        s.terms[DEGREE + k] = s.leads[k, 0]
    s.temp = temp
    for k in range(p.knot_count):
        rising = (temp - p.corners[k]) / (p.corners[k + 1] - p.corners[k])
        falling = (p.corners[k + 2] - temp) / (p.corners[k + 2] - p.corners[k + 1])
        s.terms[DEGREE + p.lag_count + k] = max(min(rising, falling), 0.0)


@kernel
def weighted(s: ThermalState, p: ThermalParameters, weights: Floats) -> Six:
    gyro = accel = (0.0, 0.0, 0.0)
    for k in range(p.term_count):
        gyro = add(gyro, s.terms[k], vector(weights[k], 0))
        accel = add(accel, s.terms[k], vector(weights[k], 3))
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
    raw: Floats,
    temp: float,
    dt: float,
    first: bool,
    out: Floats,
) -> None:
    bias = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    if p.thermal.on:
        update_terms(s.thermal, p.thermal, temp, dt, first)
        bias = weighted(s.thermal, p.thermal, p.thermal.bias)
    if p.thermal.scales:
        scale = weighted(s.thermal, p.thermal, p.thermal.scale)
    for j in range(6):
        out[j] = linearise(p, j, raw[j], p.bias[j] + bias[j], scale[j] if p.thermal.scales else 0.0)
    v = out[0], out[1], out[2], out[3], out[4], out[5]
    for i in range(6):
        change = p.unmix[i, 3] * v[3] + p.unmix[i, 4] * v[4] + p.unmix[i, 5] * v[5]
        if i < 3:  # the rate does not reach the accelerometer
            change += p.unmix[i, 0] * v[0] + p.unmix[i, 1] * v[1] + p.unmix[i, 2] * v[2]
        out[i] += change
