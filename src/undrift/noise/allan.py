"""The overlapping Allan deviation, and its intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.compiled import compiled

_TILE = 1 << 16  # samples, which every factor visits while they are in the cache
_RUN = 1 << 12  # terms that are added in the phase's own precision
_CACHE_LINE = 64  # bytes
_LONG = 1 << 20  # samples, from which single precision pays
_ROUNDING = 1e-7  # of a variance: the most that single precision may add


@compiled(fastmath=True, _nrt=False)
def _square_sum(phase: NDArray[Any], start: int, stop: int, m: int) -> float:
    a, b, c = phase[start:], phase[start + m :], phase[start + 2 * m :]
    total = phase.dtype.type(0)
    for k in range(stop - start):
        change = (a[k] - b[k]) + (c[k] - b[k])
        total += change * change
    return total


@compiled(_nrt=False)
def _add_squares(
    phase: NDArray[Any], most: int, factors: Ints, chosen: Mask, totals: Floats
) -> None:
    """Of the phase's first `most` second differences, for the chosen factors."""
    for tile in range(0, most, _TILE):
        for j, m in enumerate(factors):
            stop = min(tile + _TILE, most, len(phase) - 2 * m) if chosen[j] else 0
            for start in range(tile, stop, _RUN):
                totals[j] += _square_sum(phase, start, min(start + _RUN, stop), m)


@compiled
def _integrate(x: Floats, mean: float, phase: NDArray[Any]) -> None:
    """Any constant may go, and removing the mean keeps the running sum's precision."""
    running = 0.0
    for k in range(len(x)):
        running += x[k] - mean
        phase[k + 1] = running


def _aligned_zeros(n: int, dtype: type[np.floating]) -> NDArray[Any]:
    """Starting on a cache line, since a vector load that straddles two costs double."""
    room = np.zeros(n + _CACHE_LINE, dtype)
    return room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][:n]


def allan_deviation(x: Floats, factors: Ints) -> Floats:
    """Of evenly spaced rates, at averaging times of `factors` samples: half of them at most.

    A long log is summed in single precision, twice as fast, for the factors that this suits.
    """
    x, factors = np.asarray(x, dtype=np.float64), np.asarray(factors, dtype=np.int64)
    counts, totals = len(x) + 1 - 2 * factors, np.zeros(len(factors))
    single, mean = np.zeros(len(factors), dtype=bool), float(x.mean())
    if len(x) > _LONG:
        _integrate(x, mean, phase := _aligned_zeros(len(x) + 1, np.float32))
        ulp = np.spacing(np.abs(phase[::_TILE]).max())
        k = (np.linspace(0, 0.999, 200)[:, None] * counts).astype(np.int64)
        changes = phase[k] - 2 * phase[k + factors] + phase[k + 2 * factors]
        single = ulp**2 / 2 < _ROUNDING * np.mean(changes**2, axis=0)
        _add_squares(phase, len(phase), factors, single, totals)
        del phase
    if not single.all():
        # These factors are mostly short, so that a part of the phase at a time will do.
        reach = 2 * int(factors[~single].max())
        size = max(_LONG, 2 * reach)
        for start in range(0, len(x), size):
            part = x[start : start + size + reach]
            _integrate(part, mean, exact := _aligned_zeros(len(part) + 1, np.float64))
            _add_squares(exact, size, factors, ~single, totals)
    return np.sqrt(totals / (2 * counts)) / factors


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
