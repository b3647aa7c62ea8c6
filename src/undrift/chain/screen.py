"""Faults in single samples: values that are not numbers, clipping, shocks and gaps."""

import numpy as np
from numba import njit

from undrift.chain.status import Status
from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.model.calibration import Calibration
from undrift.core.model.network import VIBRATION
from undrift.core.model.sensor import SMALLEST_RANGE

LARGEST = 1e6  # no reading, in SI, is larger
HOTTEST = 200.0  # °C
HITS = 3  # a peak that is met exactly this often is the end of a range

_INVALID, _CLIPPED, _SHOCK = int(Status.INVALID), int(Status.CLIPPED), int(Status.SHOCK)


def shock_limit(calibration: Calibration) -> float:
    """The squared step in force between samples: 4 g, or five times the roughest in training."""
    roughest = calibration.network.inputs.high[VIBRATION] if calibration.network else 0.0
    return float(max((4 * STANDARD_GRAVITY) ** 2, 25 * roughest))


def first_temperature(calibration: Calibration) -> float:
    """What stands in until a valid one comes."""
    return calibration.model.thermal.reference if calibration.model.thermal else 25.0


@njit(cache=True)
def _screen(
    samples: Floats, temp: Floats, shock: float, peaks: Floats, hits: Floats, last: Floats
) -> tuple[Mask, Ints]:
    valid, flags = np.ones(len(samples), np.bool_), np.zeros(len(samples), np.int64)
    for k in range(len(samples)):
        for j in range(6):
            valid[k] &= abs(samples[k, j]) < LARGEST
        if not valid[k]:
            flags[k] = _INVALID
            continue
        if abs(temp[k]) < HOTTEST:
            last[3] = temp[k]
        else:
            temp[k], flags[k] = last[3], _INVALID
        step = 0.0
        for j in range(3):
            step += (samples[k, 3 + j] - last[j]) ** 2
            last[j] = samples[k, 3 + j]
        if step > shock:
            flags[k] |= _SHOCK
        for j in range(6):
            side, size = int(samples[k, j] < 0), abs(samples[k, j])
            if size > peaks[side, j]:
                peaks[side, j], hits[side, j] = size, 1
            elif size == peaks[side, j]:
                hits[side, j] = min(hits[side, j] + 1, HITS)
                flags[k] |= _CLIPPED * (hits[side, j] == HITS)
    return valid, flags


class Screen:
    """Gives which samples are valid, and their `Status` bits. It mends temperatures in place."""

    def __init__(self, calibration: Calibration) -> None:
        self._shock = shock_limit(calibration)
        last = np.array([np.nan, np.nan, np.nan, first_temperature(calibration)])
        self.state = [np.tile(SMALLEST_RANGE, (2, 1)), np.zeros((2, 6)), last]

    def __call__(self, samples: Floats, temp: Floats) -> tuple[Mask, Ints]:
        peaks, hits, last = self.state
        return _screen(samples, temp, self._shock, peaks, hits, last)
