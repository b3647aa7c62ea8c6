"""A random stream for each purpose, so that switching one part on leaves the others' draws."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    UNIT = 0
    MOTION = 1
    POWER_UP = 2
    GNSS = 3
    CAMERA = 4
    MAGNETOMETER_UNIT = 5
    MAGNETOMETER_NOISE = 6

    def of(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, self.value])
