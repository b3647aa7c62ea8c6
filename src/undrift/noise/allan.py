"""The overlapping Allan deviation, and its intervals."""

import numpy as np
from numba import njit
from scipy.special import chdtri

from undrift.core.arrays import Floats, Ints

_TILE = 2048  # samples
_SHORT = 200_000  # samples: twice this still fits in the cache


@njit(cache=True, fastmath=True)
def _square_sum(phase: Floats, start: int, stop: int, m: int) -> float:
    a, b, c = phase[start:], phase[start + m :], phase[start + 2 * m :]
    total = 0.0
    for k in range(stop - start):
        total += (a[k] - 2 * b[k] + c[k]) ** 2
    return total


@njit(cache=True)
def _deviation(x: Floats, factors: Ints, phase: Floats) -> Floats:
    n = len(x) + 1
    # Any constant may go, and removing one keeps the running sum's precision.
    centre, running = x[:: len(x) // 1000 + 1].mean(), 0.0
    for k in range(len(x)):
        running += x[k] - centre
        phase[k + 1] = running
    totals = np.zeros(len(factors))
    # Short factors all visit one tile of the log while it is in the cache.
    for start in range(0, n, _TILE):
        for j, m in enumerate(factors):
            if m <= _SHORT:
                totals[j] += _square_sum(phase, start, min(start + _TILE, n - 2 * m), m)
    # A long one walks through tiles that are m apart, so that each is fetched only once.
    for j, m in enumerate(factors):
        if m > _SHORT:
            for offset in range(0, m, _TILE):
                for start in range(offset, n - 2 * m, m):
                    stop = min(start + min(_TILE, m - offset), n - 2 * m)
                    totals[j] += _square_sum(phase, start, stop, m)
    return np.sqrt(totals / (2 * (n - 2 * factors))) / factors


def allan_deviation(x: Floats, factors: Ints) -> Floats:
    """Of evenly spaced rates, at averaging times of `factors` samples: half of them at most."""
    # NumPy asks for huge pages and numba does not, which matters at this size.
    phase = np.zeros(len(x) + 1)
    return _deviation(np.asarray(x, dtype=np.float64), np.asarray(factors, dtype=np.int64), phase)


def averaging_factors(samples: int) -> Ints:
    """Ten to a decade, up to a quarter of the log."""
    return np.unique(np.round(10 ** np.arange(0, np.log10(samples / 4), 0.1)).astype(np.int64))


def tone_variance(tones: Floats, tau: Floats) -> Floats:
    """What sinusoids, as rows of frequency and variance, add to the Allan variance."""
    phase = np.pi * np.outer(tau, tones[:, 0])
    return 2 * np.sin(phase) ** 4 / phase**2 @ tones[:, 1]


def interval_factors(samples: int, factors: Ints, shares: Floats, level: float = 0.95) -> Floats:
    """(2, taus) what to multiply the deviation by for the two ends of its interval.

    The variance is chi-squared, with degrees of freedom that depend on the kind of noise (the
    approximations of NIST SP 1065). `shares`, (taus, 4), are the variances of quantisation,
    white noise, flicker and random walk, by which those are blended.
    """
    n, m = samples + 1.0, factors.astype(np.float64)
    by_kind = np.column_stack(
        [
            (n + 1) * (n - 2 * m) / (2 * (n - m)),
            (3 * (n - 1) / (2 * m) - 2 * (n - 2) / n) * 4 * m**2 / (4 * m**2 + 5),
            np.where(m == 1, 2 * (n - 2) ** 2 / (2.3 * n - 4.9), 5 * n**2 / (4 * m * (n + 3 * m))),
            (n - 2) / m * ((n - 1) ** 2 - 3 * m * (n - 1) + 4 * m**2) / (n - 3) ** 2,
        ]
    )
    freedom = shares.sum(axis=1) / np.sum(shares / by_kind, axis=1)
    return np.sqrt(freedom / chdtri(freedom, np.array([[1 - level], [1 + level]]) / 2))
