"""Random streams, and random processes as (n, m) samples for m continuous densities."""

from enum import IntEnum

import numpy as np
from scipy import fft

from undrift.core.arrays import Floats
from undrift.core.compiled import compiled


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


def white(density: Floats, n: int, step: float, rng: np.random.Generator) -> Floats:
    return rng.standard_normal((n, len(density))) * (density / np.sqrt(step))


@compiled
def _accumulate(x: Floats, decay: Floats) -> Floats:
    for k in range(1, len(x)):
        for j in range(len(decay)):
            x[k, j] += decay[j] * x[k - 1, j]
    return x


def random_walk(walk: Floats, n: int, step: float, rng: np.random.Generator) -> Floats:
    return _accumulate(white(walk * step, n, step, rng), np.ones(len(walk)))


def gauss_markov(
    sigma: Floats, time: Floats, n: int, step: float, rng: np.random.Generator
) -> Floats:
    """Stationary from the first sample on."""
    x = rng.standard_normal((n, len(sigma)))
    x[0] *= sigma
    x[1:] *= sigma * np.sqrt(-np.expm1(-2 * step / time))
    return _accumulate(x, np.exp(-step / time))


def flicker(instability: Floats, n: int, rng: np.random.Generator) -> Floats:
    """With the spectrum B² / (2πf). It is half of a period, so that its ends are not tied."""
    size = 2 * fft.next_fast_len(n, real=True)
    amplitude = np.r_[0, size / np.sqrt(4 * np.pi * np.arange(1, size // 2 + 1))].astype(np.float32)
    x = np.zeros((n, len(instability)))
    for j in np.flatnonzero(instability):
        coefficients = rng.standard_normal(2 * len(amplitude), np.float32).view(np.complex64)
        x[:, j] = fft.irfft(coefficients * amplitude, size)[:n]
    return x * instability
