"""A rough measure of white noise, for a log that need not be at rest."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.logs import ImuLog

_BLOCK = 200  # samples: enough for a sigma within about 6%
_QUIET_SHARE = 0.2  # of the blocks, which are taken to show the sensor and not its motion


def sample_noise(log: ImuLog) -> Floats:
    """(6,) sigmas of one sample, from the steps between samples where those are least."""
    steps = np.diff(log.samples, axis=0)
    size = min(_BLOCK, len(steps))
    blocks = steps[: len(steps) // size * size].reshape(-1, size, 6)
    return np.quantile(blocks.std(axis=1), _QUIET_SHARE, axis=0) / np.sqrt(2)
