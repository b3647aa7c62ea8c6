"""Faults in single samples: values that are not numbers, clipping, shocks, and lost samples."""

import math
from typing import Annotated, Any

import numpy as np

from undrift.chain.monitors import saturation
from undrift.chain.status import BIT
from undrift.core.algebra import add, dot, store, vector
from undrift.core.arrays import Floats, Ints
from undrift.core.compiled import kernel
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.model.network import VIBRATION
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.records import Record

LARGEST = 1e6  # no reading, in SI, is larger
HOTTEST = 200.0  # °C: a higher reading is invalid
LEAST_SHOCK = 4 * STANDARD_GRAVITY  # m/s² between samples: more than any manoeuvre gives
SHOCK_RATIO = 5.0  # times the roughest vibration in training, if that is more

# Evidence that an axis's peak is the end of its range, in points.
CLIPPING = 9  # from which it counts as clipping
STRONG_HIT = 3  # for meeting the peak exactly while the reading changes quickly
LEAST_EVIDENCE = -32  # where readings just short of the peak stop counting
NEAR = 0.005  # of the peak: more than noise, and less than fast motion changes in one sample

STRAIGHT = 1e-3  # of a step: no sensor's noise lets the next one agree so closely
FILLED_ERROR = 5.0  # of the angle that the bend after a filled stretch would give over its length


class ScreenParameters(Record):
    needs_temperature: bool
    first_temp: float  # °C
    """What stands in until a valid one comes."""
    coldest: float  # °C
    hottest: float  # °C
    shock_limit: float  # (m/s²)²
    """The squared step in force between samples."""


class ScreenState(Record):
    last: Annotated[Floats, 6]
    temp: float
    peak: Annotated[Floats, 2, 6]
    evidence: Annotated[Ints, 2, 6, "int8_t"]
    saturated: int
    """A bit for each axis on which the last sample may be short of the truth."""
    step: Annotated[Floats, 6]
    filled_s: float
    """For how long the samples have lain on a straight line."""
    unseen_angle: float
    """What the gyro may have missed in such a stretch, if the last sample ended one."""
    x: saturation.Span
    y: saturation.Span
    z: saturation.Span
    """Each of the gyro's axes at its limit."""
    recovering: bool
    """Whether the last sample changed what any of those is thought to have lost."""


def configure(p: ScreenParameters, calibration: Calibration) -> None:
    network, thermal = calibration.network, calibration.model.thermal
    p.first_temp = thermal.reference if thermal else 25.0
    if calibration.temperatures:
        p.needs_temperature, (p.coldest, p.hottest) = True, calibration.temperatures
    roughest = network.inputs.high[VIBRATION] if network else 0.0
    p.shock_limit = max(LEAST_SHOCK**2, SHOCK_RATIO**2 * roughest)


@kernel
def reset(s: ScreenState, p: ScreenParameters) -> None:
    s.temp = p.first_temp


@kernel
def is_finite(raw: Floats) -> bool:
    finite = True
    for j in range(6):
        finite &= abs(raw[j]) < LARGEST
    return finite


@kernel
def is_clipped(s: ScreenState, raw: Floats, j: int) -> bool:
    """Readings pile up at the end of a range, whatever the other axes do. In a steady turn they
    meet their peak too, but fall just short of it more often."""
    side, size = int(raw[j] < 0), abs(raw[j])
    peak, evidence, near = s.peak[side, j], int(s.evidence[side, j]), NEAR * size
    moving = abs(raw[j] - s.last[j]) > near
    if size > peak:
        s.peak[side, j] = size
        evidence = min(evidence, 0) + (STRONG_HIT if moving else 0)
    elif size == peak:
        first = 0 if j < 3 else 3
        changed = 0
        for k in range(first, first + 3):
            change = abs(raw[k] - s.last[k])
            moving |= change > near
            changed += int(k != j and change > 0)
        evidence += STRONG_HIT if moving else int(changed == 2)
    elif size > peak - near and evidence < CLIPPING:
        evidence -= STRONG_HIT
    s.evidence[side, j] = min(max(evidence, LEAST_EVIDENCE), CLIPPING)
    return size == peak and evidence >= CLIPPING


@kernel
def watch_saturation(s: ScreenState, span: saturation.Span, raw: Floats, j: int, dt: float) -> None:
    """Of the gyro's axis j."""
    if not (abs(raw[j]) > SMALLEST_RANGE[j] or span.seconds > 0):
        span.lost = span.variance = 0.0
        return
    a, b = (j + 1) % 3, (j + 2) % 3
    others = max(abs(raw[a] - s.last[a]), abs(raw[b] - s.last[b]))
    peak, clipped = s.peak[int(raw[j] < 0), j], s.saturated & 1 << j != 0
    saturation.follow(
        span, raw[j], peak, clipped, abs(raw[j] - s.last[j]), abs(s.step[j]), others, dt
    )
    s.recovering |= span.lost != 0 or span.variance > 0
    if span.lost != 0 and not span.ended and saturation.is_saturated(span):
        s.saturated |= 1 << j


@kernel
def watch_filling(s: ScreenState, raw: Floats, dt: float) -> None:
    """A logger that resamples fills in the samples that it lost, along a straight line."""
    straight, gyro_bend = True, 0.0
    for first in range(0, 6, 3):
        step = add(vector(raw, first), -1.0, vector(s.last, first))
        bend = add(step, -1.0, vector(s.step, first))
        store(s.step, first, step)
        straight &= dot(bend, bend) < STRAIGHT**2 * dot(step, step)
        gyro_bend = gyro_bend if first else dot(bend, bend)
    s.unseen_angle = 0.0
    if straight:
        s.filled_s += dt
    elif s.filled_s > 0:
        s.unseen_angle = FILLED_ERROR * math.sqrt(gyro_bend) * (s.filled_s + dt) ** 2 / dt
        s.filled_s = 0.0


@kernel
def inspect(
    s: ScreenState, p: ScreenParameters, raw: Floats, temp: float, dt: float, first: bool
) -> int:
    """The status bits of a finite sample. The temperature to use is left in the state."""
    status = 0
    if p.needs_temperature:
        if abs(temp) < HOTTEST:
            s.temp = temp
        else:
            status = BIT.INVALID
        if s.temp < p.coldest or s.temp > p.hottest:
            status |= BIT.TEMPERATURE_CLAMPED
    s.saturated, s.recovering = 0, False
    fast = s.x.seconds + s.y.seconds + s.z.seconds > 0
    for j in range(6):
        if abs(raw[j]) > SMALLEST_RANGE[j]:
            clipped, fast = is_clipped(s, raw, j), fast or j < 3
            status |= BIT.CLIPPED if clipped else 0
            # An accelerometer's limit is often noisy, and a true peak is undersampled.
            if clipped or (j >= 3 and abs(raw[j]) > (1 - 6 * NEAR) * s.peak[int(raw[j] < 0), j]):
                s.saturated |= 1 << j
    if dt > 0 and fast:
        watch_saturation(s, s.x, raw, 0, dt)
        watch_saturation(s, s.y, raw, 1, dt)
        watch_saturation(s, s.z, raw, 2, dt)
    status |= BIT.CLIPPED if s.saturated & 7 else 0
    watch_filling(s, raw, dt)
    squared_step = (raw[3] - s.last[3]) ** 2 + (raw[4] - s.last[4]) ** 2 + (raw[5] - s.last[5]) ** 2
    if squared_step > p.shock_limit and not first:
        status |= BIT.SHOCK
    for j in range(6):
        s.last[j] = raw[j]
    return status


def screened(log: ImuLog) -> Ints:
    """(n,) the bits of shocks and clipping, as the chain sets them with no calibration."""
    p, status = ScreenParameters(), np.empty(len(log.t), np.int64)
    configure(p, uncalibrated())
    _screen(ScreenState().array, p.array, log.t, log.gyro, log.accel, np.empty(6), status)
    return status


@kernel
def _screen(
    states: Any, limits: Any, t: Floats, gyro: Floats, accel: Floats, x: Floats, status: Ints
) -> None:
    for k in range(len(t)):
        store(x, 0, vector(gyro[k], 0) + vector(accel[k], 0))
        status[k] = inspect(states[0], limits[0], x, 0.0, t[k] - t[max(k - 1, 0)], k == 0)
