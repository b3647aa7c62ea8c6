"""The rest stage: a Kalman filter on the gyro's bias, fed whenever the sensor is still."""

from typing import Annotated

import numpy as np

from undrift.chain.scalars import accumulate
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.calibration import REST_GATE, WINDOW, RestModel
from undrift.core.records import Record

MOVING, QUIET, AT_REST = range(3)

# A parabolic taper gives the slope of a line through the integrated angle. Vibration moves
# that far less than it moves a plain mean, which sees only the angle's two ends.
TAPER = np.arange(1.0, WINDOW + 1) * np.arange(WINDOW, 0.0, -1)
TAPER /= TAPER.sum()
LONGEST_WINDOW = 3 * WINDOW // 2  # blocks, with those that gaps left out


class RestParameters(Record):
    """Variances, but for the period."""

    period: float
    gyro_limit: float
    accel_limit: float
    noise: Annotated[Floats, 3]
    prior: Annotated[Floats, 3]
    walk: Annotated[Floats, 3]


class RestState(Record):
    window: Annotated[Floats, WINDOW, 6]
    ages: Annotated[Floats, WINDOW]
    """In blocks."""
    bias: Annotated[Floats, 3, 2]
    variance: Annotated[Floats, 3]


def configure(p: RestParameters, model: RestModel, period: float) -> None:
    p.period, p.gyro_limit, p.accel_limit = period, model.gyro_limit**2, model.accel_limit**2
    p.noise, p.prior, p.walk = model.noise**2, model.bias_spread**2, model.bias_walk**2


@kernel
def reset(s: RestState, p: RestParameters) -> None:
    for j in range(3):
        s.variance[j] = p.prior[j]
    for k in range(WINDOW):
        s.ages[k] = LONGEST_WINDOW


@kernel
def window_mean(s: RestState, j: int) -> float:
    offset = 0.0
    for k in range(WINDOW):
        offset += TAPER[k] * (s.window[k, j] - s.window[WINDOW - 1, j])
    return s.window[WINDOW - 1, j] + offset


@kernel
def window_spread(s: RestState, first: int) -> float:
    spread = 0.0
    for j in range(first, first + 3):
        mean = window_mean(s, j)
        for k in range(WINDOW):
            spread += (s.window[k, j] - mean) ** 2
    return spread / (WINDOW - 1)


@kernel
def track(
    s: RestState, p: RestParameters, means: Floats, error: Floats, age: float, blocks: float
) -> int:
    """Takes a block's means less an error, and adds the bias that is left to that error."""
    for k in range(1, WINDOW):
        s.ages[k - 1] = s.ages[k] + blocks
        for j in range(6):
            s.window[k - 1, j] = s.window[k, j]
    s.ages[WINDOW - 1] = 0.0
    for j in range(6):
        s.window[WINDOW - 1, j] = means[j] - error[j]
    for j in range(3):
        s.variance[j] = min(s.variance[j] + p.walk[j] * blocks * p.period, p.prior[j])

    found, spread = MOVING, window_spread(s, 0)
    if s.ages[0] < LONGEST_WINDOW and spread < p.gyro_limit and window_spread(s, 3) < p.accel_limit:
        from_prior = from_estimate = 0.0
        for j in range(3):
            # Shaking about one axis makes the others suspect too.
            mean, noise = window_mean(s, j), max(spread / 3, p.noise[j]) / WINDOW
            from_prior += mean**2 / (p.prior[j] + p.walk[j] * age + noise)
            # Motion can shift a bias in ways that no random walk foresees.
            from_estimate += (mean - s.bias[j, 0]) ** 2 / (s.variance[j] + noise + p.prior[j] / 16)
        found = AT_REST if max(from_prior, from_estimate) < REST_GATE**2 else QUIET
    for j in range(3):
        if found == AT_REST:
            # Each block lies in WINDOW sliding windows, and must count only once.
            gain = s.variance[j] / (s.variance[j] + max(spread / 3, p.noise[j]))
            accumulate(s.bias[j], gain * (window_mean(s, j) - s.bias[j, 0]))
            s.variance[j] *= 1 - gain
        error[j] += s.bias[j, 0]
    return found
