"""Find firmware that truncates its counts toward zero, as integer division does.

Every reading is then half a count too small. At rest that looks like bias; in motion it averages
out, so a bias measured at rest is wrong by half a count as soon as the sensor moves.
"""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.recording.logs import ImuLog

FEWEST = 20  # readings of each count from -2 to 2, to tell the shape of their histogram
EXCESS = (1.5, 3.0)  # truncation makes the bin at zero twice as wide as the others
ON_A_COUNT = 0.1  # counts: how far printed digits may move a reading


def find_dead_zone(logs: list[ImuLog]) -> Floats:
    """The six-vector `SensorModel.dead_zone`. Only a gyro dwells near zero enough to show it."""
    found = np.array([x for log in logs for axis in log.gyro.T if (x := _zero_bin(axis))])
    if len(found) and EXCESS[0] < np.median(found[:, 1]) < EXCESS[1]:
        return np.repeat([np.median(found[:, 0]) / 2, 0.0], 3)
    return np.zeros(6)


def _zero_bin(x: Floats) -> tuple[float, float] | None:
    """The size of a count, and the readings of zero over what their neighbours predict."""
    count = np.abs(x).min(where=x != 0, initial=np.inf)
    near = x[np.abs(x) < 2.5 * count] / count
    if np.abs(near - np.round(near)).max(initial=0) > ON_A_COUNT:
        return None
    bins = np.bincount(np.round(near).astype(int) + 2, minlength=5)
    if bins.min() < FEWEST:
        return None
    # A cubic through the logarithms of the neighbours is exact for normal noise.
    return float(count), float(np.exp(np.log(bins) @ [1, -4, 6, -4, 1] / 6))
