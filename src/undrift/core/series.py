"""Operations on time series."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undrift.core.arrays import Floats, Ints, Mask, read_only, usual_step
from undrift.core.compiled import kernel
from undrift.core.logs import GAP_STEPS, ImuLog

MAD_TO_SIGMA = 1.48  # the sigma of normal values over their median size
_CHUNK = 1 << 14
EARLY = 1e-3
"""Of a block: a sample that is due on a boundary must not round to either side of it."""


@kernel
def _trapezoids(t: Floats, x: Floats, longest: float, total: Floats) -> None:
    for k in range(1, len(t)):
        step = t[k] - t[k - 1] if t[k] - t[k - 1] <= longest else 0.0
        for j in range(x.shape[1]):
            total[k, j] = total[k - 1, j] + (x[k - 1, j] + x[k, j]) * step / 2


def integral(t: Floats, x: Floats) -> Floats:
    """The running trapezoid integral of (n, m) samples, from zero. It pauses in gaps, across
    which it would mean nothing and could grow until it lost its precision."""
    total = np.empty(x.shape)
    total[:1] = 0
    _trapezoids(read_only(t), read_only(x), GAP_STEPS * usual_step(t), total)
    return total


def interpolate(at: Floats, t: Floats, x: Floats) -> Floats:
    """(n, m) samples, linearly interpolated to other times."""
    if 0 < 10 * len(at) < len(t):  # NumPy would copy each column whole
        after = following(t, at)
        near = np.union1d(after - 1, after)
        t, x = t[near], x[near]
    return np.column_stack([np.interp(at, t, column) for column in x.T])


def chunks(n: int) -> list[slice]:
    """So many rows, in parts whose working arrays stay in the processor's cache."""
    return [slice(start, start + _CHUNK) for start in range(0, n, _CHUNK)]


def runs(mask: Mask) -> Ints:
    """(n, 2) where each run of true values starts, and where it has stopped."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def inside(spans: Iterable[Iterable[int]], n: int) -> Mask:
    """The inverse of `runs`."""
    mask = np.zeros(n, dtype=bool)
    for start, stop in spans:
        mask[start:stop] = True
    return mask


def all_within(mask: Mask, first: Ints, last: Ints) -> Mask:
    """Whether the mask holds throughout each span, from `first` to `last` inclusive."""
    outside = np.concatenate([[0], np.cumsum(~mask)])
    return np.equal(outside[last + 1], outside[first])


def start_stop(starts_and_lengths: Sequence[tuple[float, float]]) -> Floats:
    """(n, 2) spans, as `within` takes them."""
    return np.cumsum(np.reshape(starts_and_lengths, (-1, 2)), axis=1)


def within(t: Floats, spans: Floats) -> Mask:
    """Which times lie in any of (n, 2) starts and stops."""
    starts, stops = np.sort(spans[spans[:, 0] < spans[:, 1]], axis=0).T
    return np.searchsorted(starts, t, "right") > np.searchsorted(stops, t, "right")


@kernel
def _average(first: Ints, x: Floats, means: Floats) -> None:
    for block in range(len(first)):
        stop = first[block + 1] if block + 1 < len(first) else len(x)
        rows = x[first[block] : stop]
        for j in range(x.shape[1]):
            total = 0.0
            for k in range(len(rows)):
                total += rows[k, j]
            means[block, j] = total / len(rows)


def block_means(first: Ints, x: Floats) -> Floats:
    """Of the rows from each `first` to the next, and from the last to the end."""
    means, width = np.empty((len(first), *x.shape[1:])), math.prod(x.shape[1:])
    _average(first, read_only(x).reshape(len(x), width), means.reshape(len(first), width))
    return means


def pooled(x: Floats, size: int) -> Floats:
    """The means of each `size` rows in turn. Rows that are left over are dropped."""
    whole = len(x) // size * size
    return block_means(np.arange(0, whole, size), x[:whole])


def thinned(x: NDArray[Any], most: int) -> NDArray[Any]:
    """Evenly spaced rows, for a plot."""
    return x[:: len(x) // most + 1]


def busiest(t: Floats, x: Floats, seconds: float) -> tuple[float, float]:
    """The start and the stop of the stretch, of at most this length, in which x varies most."""
    if (n := int(np.searchsorted(t, t[0] + seconds))) == len(t):
        return -np.inf, np.inf
    total = np.cumsum(sum(np.abs(column - column.mean()) for column in x.T))
    start = float(t[np.argmax(total[n:] - total[:-n])])
    return start, start + seconds


def paced(t: Floats, period: float) -> Ints:
    """The index of the first of these increasing times in each period."""
    return np.flatnonzero(np.diff(np.floor(t / period), prepend=-np.inf))


def held(x: Floats, valid: Mask) -> Floats:
    """With the last valid value in place of each other one; before the first, the first."""
    return x[np.maximum.accumulate(np.where(valid, np.arange(len(x)), valid.argmax()))]


@kernel
def _search(t: Floats, at: Floats, after: Ints) -> None:
    k = 0
    for n in range(len(at)):
        low, high = 1, len(t) - 1
        if k and t[k - 1] < at[n]:  # times mostly come in order, so gallop from the last
            low, reach = k, 1
            while low + reach < high and t[low + reach] < at[n]:
                low, reach = low + reach + 1, 2 * reach
            high = min(high, low + reach)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if at[n] <= t[middle] else (middle + 1, high)
        after[n] = k = high


def following(t: Floats, at: Floats) -> Ints:
    """For each of `at`, the k for which `t[k - 1] < at <= t[k]`, or the nearest such step."""
    after = np.empty(np.shape(at), np.int64)
    _search(read_only(t), read_only(at).ravel(), after.ravel())
    return after


def nearest(t: Floats, at: Floats) -> Ints:
    """The index of the time in `t` that is closest to each of `at`."""
    after = following(t, at)
    return after - (at - t[after - 1] < t[after] - at)


def on_rows(t: Floats, times: Floats, readings: Floats) -> Floats:
    """Each reading at the first of the times `t` that is not before it, and NaN elsewhere."""
    step = usual_step(t)
    rows = np.searchsorted(t, times - step / 100).clip(max=len(t) - 1)
    keep = (np.abs(t[rows] - times) < 2 * step) & np.isfinite(readings[:, 0])
    placed = np.full((len(t), readings.shape[1]), np.nan)
    placed[rows[keep]] = readings[keep]
    return placed


@kernel
def _lead(t: Floats, x: Floats, lags: Floats, out: Floats) -> None:
    for k in range(1, len(t)):
        for j in range(len(lags)):
            out[k, j] = (out[k - 1, j] + x[k] - x[k - 1]) * math.exp((t[k - 1] - t[k]) / lags[j])


def leads(t: Floats, x: Floats, lags: Floats) -> Floats:
    """(n, lags) how far a signal is ahead of first-order lags of itself, which start settled."""
    _lead(read_only(t), read_only(x), read_only(lags), out := np.zeros((len(t), len(lags))))
    return out


@kernel
def _close_blocks(
    t: Floats, x: Floats, period: float, state: Floats, total: Floats, blocks: Floats, closed: Ints
) -> int:
    """Fills rows of `blocks` with a start, a count and the means, and returns how many."""
    origin, block, count, n = state[0], state[1], state[2], 0
    for k in range(len(t)):
        now = float(math.floor((t[k] - origin + 5e-10) / period + EARLY))
        if now > block:
            blocks[n, 0], blocks[n, 1] = block * period, count
            for j in range(x.shape[1]):
                blocks[n, 2 + j], total[j] = total[j] / count, 0.0
            block, count, n = now, 0.0, n + 1
        for j in range(x.shape[1]):
            total[j] += x[k, j]
        count += 1
        closed[k] = n
    state[1], state[2] = block, count
    return n


class Blocks:
    """Means over consecutive spans of `period` seconds. A span with no samples gives no block."""

    def __init__(self, period: float, width: int) -> None:
        self._period = period
        self._state = np.zeros(3)  # the first time, the open block, and the samples in it
        self._total = np.zeros(width)

    def __call__(self, t: Floats, x: Floats) -> tuple[Floats, Floats, Floats, Ints]:
        """The blocks that these samples close: their means, their start times since the first
        sample, their numbers of samples, and how many of them had closed when each one arrived."""
        if not self._state[2]:
            self._state[0] = t[0]
        most = min(len(t), int((t[-1] - self._state[0]) / self._period - self._state[1]) + 2)
        blocks, closed = np.empty((most, 2 + x.shape[1])), np.empty(len(t), np.int64)
        t, x = read_only(t), read_only(x)
        n = _close_blocks(t, x, self._period, self._state, self._total, blocks, closed)
        return blocks[:n, 2:], blocks[:n, 0], blocks[:n, 1], closed


class Grid:
    """The blocks of a whole log, exactly as `Blocks` cuts them, the last open one included."""

    def __init__(self, t: Floats, period: float) -> None:
        self.period = period
        self.index = Blocks(period, 0)(t, np.empty((len(t), 0)))[3]
        """(n,) each sample's block."""
        self.first = np.flatnonzero(np.diff(self.index, prepend=-1))
        """Each block's first sample."""
        self.edges = np.append(t[self.first], 2 * t[-1] - t[-2])
        """Block k lasts from `edges[k]` to `edges[k + 1]`."""

    def __len__(self) -> int:
        return len(self.first)

    def between(self, start: float, stop: float) -> tuple[int, int]:
        """The first block that lies wholly within these times, and the one after the last."""
        first = int(np.searchsorted(self.edges, start - 1e-9))
        return first, max(first, int(np.searchsorted(self.edges, stop + 1e-9, "right")) - 1)

    def mean(self, x: Floats) -> Floats:
        """(n, ...) samples to (blocks, ...) means."""
        return block_means(self.first, x)

    def means(self, log: ImuLog) -> Floats:
        """(blocks, 6) of a log's samples."""
        return np.hstack([self.mean(log.gyro), self.mean(log.accel)])


def block_period(step: float) -> float:
    """Seconds in a block: a tenth, or two samples of a slow log."""
    return max(0.1, round(2 * step, 2))
