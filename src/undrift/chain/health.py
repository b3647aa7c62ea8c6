"""The health monitor: does the calibration still fit?

There is no truth in use, so it watches what can be known: the corrected output at rest, and a
filter's innovations. Both are scaled so that a mean of 1 is too large.
"""

import numpy as np
from numba import njit

from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.model.calibration import WINDOW, Calibration

PERIOD = 100.0  # s
FEWEST = 10  # values in a period, for a verdict
WIDTH = 6
GYRO_SPREADS = 3.0
FASTEST_REST = np.radians(5)
"""rad/s. A steady turn about the vertical that is slower cannot be told from a shifted bias."""

_STALE, _HEALTHY = int(Status.STALE), int(Status.HEALTHY)


def rest_scales(calibration: Calibration) -> Floats:
    """What makes a too large error 1: of the three rates, and of the force's norm."""
    force = calibration.gravity and calibration.rest.gravity_limit
    return np.append(1 / (GYRO_SPREADS * calibration.rest.bias_spread), 1 / force if force else 0)


@njit(cache=True)
def _add(series: Floats, x: Floats) -> None:
    """Rows hold the count, the last value, and the sums of values, squares and lagged products."""
    series[0] += 1
    series[2] += x
    series[3] += x * x
    series[4] += x * series[1]
    series[1] = x


@njit(cache=True)
def _verdict(series: Floats) -> int:
    """Stale for an offset, or for a wandering that the mean would miss. It empties the series."""
    n, verdict = series[0, 0], 0
    if n >= FEWEST:
        mean = series[2] / n
        variance, memory = series[3] / n - mean**2, series[4] / n - mean**2
        offset = mean**2 > 1 + 16 * variance / n
        wandering = memory > np.maximum(variance * (0.2 + 3 / np.sqrt(n)), 0.5)
        verdict = _STALE if (offset | wandering).any() else _HEALTHY
    series[:] = 0.0
    return verdict


@njit(cache=True)
def _watch(
    t: Floats,
    means: Floats,
    quiet: Mask,
    scales: Floats,
    gravity: float,
    period: float,
    series: Floats,
    window: Floats,
    state: Floats,
) -> Ints:
    periods, blocks, health = state[0], state[1], int(state[2])
    found = np.empty(len(t), np.int64)
    for k in range(len(t)):
        if quiet[k] and np.sum(means[k, :3] ** 2) < FASTEST_REST**2:
            window[:3] += means[k, :3] * scales[:3] / WINDOW
            window[3] += (np.sqrt(np.sum(means[k, 3:] ** 2)) - gravity) * scales[3] / WINDOW
            blocks += 1
            if blocks == WINDOW:
                _add(series[0], window)
                window[:], blocks = 0.0, 0
        else:
            window[:], blocks = 0.0, 0
        now = np.floor(t[k] / period + 1e-9)
        if now > periods:
            verdicts = _verdict(series[0]) | _verdict(series[1])
            # Only a check that passes ends staleness.
            if verdicts or health != _STALE:
                health = _STALE if verdicts & _STALE else verdicts
            periods = now
        found[k] = health
    state[0], state[1], state[2] = periods, blocks, health
    return found


class Monitor:
    """Takes corrected block means as they close, and gives the `Status` bits of health."""

    def __init__(self, calibration: Calibration, period: float) -> None:
        self._settings = rest_scales(calibration), calibration.gravity or 0.0, float(period)
        self.state = [np.zeros((2, 5, WIDTH)), np.zeros(WIDTH), np.zeros(3)]

    def __call__(self, t: Floats, means: Floats, quiet: Mask) -> Ints:
        series, window, state = self.state
        return _watch(t, means, quiet, *self._settings, series, window, state)

    def observe(self, innovation: Floats) -> None:
        _add(self.state[0][1], np.pad(innovation, (0, WIDTH - len(innovation))))
