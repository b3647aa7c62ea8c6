"""The noise that a vehicle adds to what a bench measures."""

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.recording.logs import GAP_STEPS, ImuLog

ROUGH = np.repeat([0.3, 3.0], 3) ** 2
"""The squared densities of what is not seen in a gap, a shock or clipping."""

_LASTING = 0.1  # s for which what is not seen is taken to hold


def unseen(log: ImuLog, rough: Mask) -> Floats:
    """(samples,) the running total of seconds that count as `ROUGH`."""
    steps = np.diff(log.t, prepend=log.t[0])
    in_gaps = steps * np.maximum(steps, _LASTING)
    return np.cumsum(np.where(steps > GAP_STEPS * log.step, in_gaps, rough * steps * _LASTING))


def vibration(log: ImuLog, ends: Ints, share: float) -> Floats:
    """(ends, 6) the squared density of this share of the vibration in the second before each
    of these samples, if that acted as white noise."""
    sums = np.zeros((len(log.t), 6))
    np.cumsum(np.diff(log.samples, 2, axis=0) ** 2, axis=0, out=sums[2:])
    starts = np.searchsorted(log.t, log.t[ends] - 1)
    white = (sums[ends] - sums[starts]) / np.maximum(ends - starts, 1)[:, None] * log.step / 6
    return share**2 * white
