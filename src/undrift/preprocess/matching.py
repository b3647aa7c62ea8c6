"""The time offset between two records of one motion: a gyro against a reference, an encoder or a
second gyro, or any two signals that an affine map relates.

Both are taken as running integrals, and compared by their mean rates over spans. A noisy record
differs from a wrong one in two ways, and either is enough: its error fades as the span grows, and
its quick changes still go the way of the gyro's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, norms, usual_step
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, ImuLog, Trajectory
from undrift.core.rotations import body_increments, unit
from undrift.core.series import following, integral, nearest

SEARCH = 2.0  # s either way of where two clocks are thought to agree
SPANS = (0.1, 0.4, 1.6)  # s: the shortest finds the offset, and longer ones see through noise
MOST_SPANS = 3000  # more add time, and little precision
SHIFT_STEP = 0.025  # s between the offsets that are tried: a quarter of the shortest span
ALIAS = 0.02
"""Periodic motion fits at several offsets. Those that explain the same share of its variance,
to within this, are told apart by their size alone."""

CLOSE = 0.3
"""A misfit so small that no other run gives it, not even a machine's repeat of this one."""
DETAIL = 0.2  # s: the time scale of the detail that differs between repeats of a run
COHERENT = 1 / 3
"""The least mean cosine between their changes of rate: 0 if they are unrelated, 1 if equal."""
WANDER = 0.2  # s by which a clock may wander from its usual offset, for a few seconds
WANDER_PIECE = 4.0  # s
COHERENT_IN_PIECES = 0.55
"""Takes the place of `COHERENT` when each piece picks its offset, which favours any record."""
PIECES = 10  # into which a record is cut to measure a standard error, as neighbours share noise


@dataclass(frozen=True, eq=False)
class Angles:
    t: Floats
    angle: Floats
    """(n, m) the running integral of the rate about each axis, in radians."""

    @classmethod
    def of_gyro(cls, log: ImuLog) -> Self:
        return cls(log.t, integral(log.t, log.gyro))

    @classmethod
    def of_signal(cls, t: Floats, x: Floats) -> Self:
        """Of (n,) or (n, m) samples. Its means over spans are as noisy between samples as on them,
        unlike interpolated samples, so noise does not draw an offset to half a sample."""
        x = x.reshape(len(x), -1)
        return cls(t, integral(t, x - np.median(x, axis=0)))

    @classmethod
    def of_reference(cls, reference: Trajectory) -> Self:
        angle = np.zeros((len(reference.t), 3))
        np.cumsum(body_increments(reference.q_wb), axis=0, out=angle[1:])
        return cls(reference.t, angle)

    @cached_property
    def step(self) -> float:
        return usual_step(self.t)

    @cached_property
    def _gaps(self) -> Floats:
        """(gaps, 2) where each starts and stops, with the time before and after the record."""
        before = np.flatnonzero(np.diff(self.t) > GAP_STEPS * self.step)
        starts, stops = [-np.inf, *self.t[before], self.t[-1]], [self.t[0], *self.t[before + 1]]
        return np.column_stack([starts, [*stops, np.inf]])

    def covers(self, start: Floats, stop: Floats) -> Mask:
        return stop <= self._gaps[np.searchsorted(self._gaps[:, 1], start, "right"), 0]

    def rates(self, start: Floats, stop: Floats) -> Floats:
        t = np.append(start, stop)
        k = following(self.t, t)
        share = ((t - self.t[k - 1]) / (self.t[k] - self.t[k - 1])).clip(0, 1)[:, None]
        before, after = self.angle.take([k - 1, k], axis=0)
        a, b = np.split(before * (1 - share) + after * share, 2)
        return (b - a) / (stop - start)[:, None]

    def span_pairs(self, seconds: float, first: float, last: float) -> Floats:
        """(3, n) where spans start, where they stop, and where the next one does."""
        start, stop = self.spans(seconds, first, last)
        after = self.t[nearest(self.t, 2 * stop - start)]
        whole = (after > stop) & (after <= last) & self.covers(start, after)
        return np.array([start, stop, after])[:, whole]

    def changes(self, pairs: Floats) -> Floats:
        """Of the mean rate, from the first span of each pair to the second."""
        return self.rates(*pairs[1:]) - self.rates(*pairs[:2])

    def spans(self, seconds: float, first: float, last: float) -> tuple[Floats, Floats]:
        """Starts and stops, on its own stamps, of spans of about this length between two times."""
        hop = max(seconds, self.step)
        first, last = max(first, self.t[0]), min(last, self.t[-1]) - hop
        wanted = np.arange(first, last, max(hop / 4, (last - first) / MOST_SPANS))
        start = self.t[np.unique(nearest(self.t, wanted))]
        stop = self.t[nearest(self.t, start + hop)]
        whole = (stop - start > hop / 2) & self.covers(start, stop)
        return start[whole], stop[whole]


def spread(rates: Floats) -> float:
    """The mean distance from the median, which spikes disturb less than they do a variance."""
    return float(np.linalg.norm(rates - np.median(rates, axis=0), axis=1).mean())


@dataclass(frozen=True, eq=False)
class Match:
    """At the length of span over which the two agree best."""

    offset: float
    """Seconds to add to the other record's stamps."""
    sigma: float
    """Of that offset."""
    when: float
    """The time, on the other's clock, at which the offset holds if the clocks drift apart."""
    coherent: bool
    """Whether their quick changes go the same way, beyond chance."""
    gyro: Floats
    other: Floats
    explained: Floats
    """(spans, m) mean rates: the gyro's, the other's, and the affine map of the first that is
    nearest to the second. So the gyro's own scale, bias and mounting do not disturb the match."""

    @property
    def misfit(self) -> float:
        """The share of the other's motion that is left unexplained: 1 for unrelated records."""
        residual = np.linalg.norm(self.other - self.explained, axis=1).mean()
        return float(residual / (spread(self.other) + 1e-12))

    @property
    def agrees(self) -> bool:
        """Whether both are of one motion."""
        return self.coherent or self.misfit < CLOSE


def match(gyro: Angles, other: Angles, around: float = 0.0, search: float = SEARCH) -> Match | None:
    """The best match within `search` seconds of an offset; None if they overlap too little."""
    margin = min(search, np.ptp(gyro.t) / 8)
    first, last = gyro.t[0] - around + margin, gyro.t[-1] - around - margin
    levels = [other.spans(max(seconds, gyro.step), first, last) for seconds in SPANS]
    levels = [spans for spans in levels if len(spans[0]) >= 10]
    if not levels:
        return None
    offset = _coarse_offset(gyro, other, levels[:2], search, around)
    offset, sigma, when = fine_offset(gyro, other, *levels[0], offset)
    coherent, found = _coherent(gyro, other, offset), list[Match]()
    for level, (start, stop) in enumerate(levels):
        whole = gyro.covers(start + offset, stop + offset)
        a, b = start[whole], stop[whole]
        # Few long spans fit anything: each of the map's four terms needs five of its own.
        if len(a) >= (4 * 4 * 5 if level else 10):
            x, y = gyro.rates(a + offset, b + offset), other.rates(a, b)
            found.append(Match(offset, sigma, when, coherent, x, y, _robust_fit(x, y)[0]))
    return min(found, key=lambda m: m.misfit, default=None)


def _correlation(a: Floats, b: Floats) -> Floats:
    """Of their deviations from their means, as a lags b by `1 - len(b)` to `len(a) - 1` samples."""
    n = len(a) + len(b) - 1
    size = 1 << n.bit_length()
    spectrum = np.fft.rfft(a - a.mean(), size) * np.fft.rfft((b - b.mean())[::-1], size)
    return np.fft.irfft(spectrum, size)[:n]


def rough_offset(gyro: Angles, other: Angles, step: float, search: float | None = np.inf) -> float:
    """The offset, in whole steps, at which the sizes of their changes of rate correlate best:
    within `±search`, or with None, wherever half of the shorter one overlaps the other."""
    if max(np.ptp(gyro.t), np.ptp(other.t)) > 2e7 * step:
        raise UndriftError(f"no delay can be found over more than {2e7 * step / 3600:.0f} h")
    a, b = (
        norms(np.diff(x.rates(t - 2 * step, t + 2 * step), axis=0))
        for x in (gyro, other)
        for t in [np.arange(x.t[0], x.t[-1] + 2 * step, step)]
    )
    a[:3] = a[-5:] = b[:3] = b[-5:] = 0  # those spans reach past the ends
    lags = np.arange(1 - len(b), len(a))
    offsets = gyro.t[0] - other.t[0] + step * lags
    overlap = np.minimum(len(b), len(a) - lags) - np.maximum(0, -lags)
    allowed = 2 * overlap >= min(len(a), len(b))
    if search is not None:
        allowed = (overlap > 20) & (np.abs(offsets) <= search + step)
    if not allowed.any():
        raise UndriftError("no delay can be found: the signals' times do not overlap")
    return float(offsets[allowed][np.argmax(_correlation(a, b)[allowed])])


def closest(matches: list[Match | None]) -> Match | None:
    """Of those that agree, the first that fits about as well as any: motion may be periodic."""
    agreeing = [m for m in matches if m and m.agrees]
    least = min((m.misfit for m in agreeing), default=0)
    return next((m for m in agreeing if m.misfit <= 1.2 * least), None)


def _coherent(gyro: Angles, other: Angles, offset: float) -> bool:
    """By directions alone, so that a take-off or a spike counts for no more than any moment."""
    pairs = other.span_pairs(max(DETAIL, gyro.step), gyro.t[0] - offset, gyro.t[-1] - offset)
    pairs = pairs[:, gyro.covers(pairs[0] + offset, pairs[2] + offset)]
    if pairs.shape[1] < 4 * PIECES:
        return False
    x, y = gyro.changes(pairs + offset), other.changes(pairs)
    u, _, vt = np.linalg.svd(winsorised(x).T @ winsorised(y), full_matrices=False)
    size = np.linalg.norm(x, axis=1)
    weight = np.minimum(size, size.mean()) + 1e-300  # rests say nothing

    def cosines(x: Floats) -> Floats:
        """In the other's axes, however they lie."""
        return np.sum(unit(x @ u @ vt) * unit(y), axis=1)

    mean = float(np.average(cosines(x), weights=weight))
    if mean > max(COHERENT, 4 * _sigma_of_sum(weight * (cosines(x) - mean)) / weight.sum()):
        return True
    # Samples that came by radio are stamped on arrival, so each piece may have its own offset.
    first = np.unique(pairs[0] // WANDER_PIECE, return_index=True)[1]
    shifts = offset + np.arange(-WANDER, WANDER + SHIFT_STEP / 2, SHIFT_STEP)
    sums = [
        np.add.reduceat(weight * cosines(gyro.changes(pairs + shift)), first) for shift in shifts
    ]
    return y.shape[1] > 1 and np.max(sums, axis=0).sum() > COHERENT_IN_PIECES * weight.sum()


def _sigma_of_sum(terms: Floats) -> float:
    return float(np.linalg.norm([piece.sum() for piece in np.array_split(terms, PIECES)]))


def winsorised(rates: Floats) -> Floats:
    """Centred, with the largest clipped: motion capture has spikes."""
    centred = rates - rates.mean(axis=0)
    size = norms(centred)[:, None] + 1e-12
    return centred * np.minimum(1, np.quantile(size, 0.98) / size)


def _coarse_offset(
    gyro: Angles, other: Angles, levels: list[tuple[Floats, Floats]], search: float, around: float
) -> float:
    """The shift at which least squares explains the most, over spans of several lengths."""
    reach = int(np.ceil(search / SHIFT_STEP))
    shifts = np.arange(-reach, reach + 1)
    share = np.zeros(len(shifts))
    for start, stop in levels:
        y = winsorised(other.rates(start, stop))
        y -= y.mean(axis=0)
        middle, half = (start + stop) / 2, np.median(stop - start) / 2
        cell: Ints = np.round((middle - middle[0]) / SHIFT_STEP).astype(np.int64) + reach
        t = middle[0] + around + SHIFT_STEP * (np.arange(cell[-1] + reach + 1) - reach)
        x = winsorised(gyro.rates(t - half, t + half)).take(cell + shifts[:, None], axis=0)
        total = np.ones(len(y)) @ x
        scatter = x.mT @ x - total[:, :, None] * total[:, None, :] / len(y)
        cross = x.mT @ y
        gain = np.linalg.pinv(scatter, hermitian=True) @ cross
        share += np.sum(cross * gain, axis=(1, 2)) / (np.sum(y**2) + 1e-300) / len(levels)
    padded = np.pad(share, 1, constant_values=-1)
    peaks = (share >= padded[:-2]) & (share >= padded[2:]) & (share >= share.max() - ALIAS)
    return around + SHIFT_STEP * float(min(shifts[peaks], key=abs))


def _robust_fit(
    x: Floats, y: Floats, weight: Floats | None = None
) -> tuple[Floats, Floats, Floats]:
    """An affine map of x to y under a Cauchy loss: its values, its matrix, and the rows' weights.

    Given the `weight` of a like fit, one round is enough.
    """
    design = np.column_stack([x - x.mean(axis=0), np.ones(len(x))])
    rounds, weight = (3, np.ones((len(x), 1))) if weight is None else (1, weight)
    for _ in range(rounds):
        weighted = (design * weight).T
        matrix = np.linalg.lstsq(weighted @ design, weighted @ y)[0]
        fitted = design @ matrix
        squares = np.sum((fitted - y) ** 2, axis=1, keepdims=True) + 1e-24
        weight = 1 / (1 + squares / (9 * np.median(squares)))
    return fitted, matrix[:-1], weight


def fine_offset(
    gyro: Angles, other: Angles, start: Floats, stop: Floats, offset: float
) -> tuple[float, float, float]:
    """Gauss-Newton from an offset that is near. Also gives `Match.sigma` and `Match.when`."""
    whole = gyro.covers(start + offset - SHIFT_STEP, stop + offset + SHIFT_STEP)
    if whole.sum() < 10:
        return offset, np.inf, float(start.mean())
    start, stop = start[whole], stop[whole]
    y = other.rates(start, stop)
    weight = _robust_fit(gyro.rates(start + offset, stop + offset), y)[2]
    delta = max(SHIFT_STEP / 2, gyro.step / 2)
    late, early = (gyro.rates(start + offset + d, stop + offset + d) for d in (delta, -delta))
    for _ in range(12):
        fitted, matrix, weight = _robust_fit(gyro.rates(start + offset, stop + offset), y, weight)
        slope = (late - early) @ matrix / (2 * delta)
        information = np.sum(weight * slope**2) + 1e-300
        scores = np.sum(weight * slope * (y - fitted), axis=1)
        step = float(np.clip(scores.sum() / information, -2 * delta, 2 * delta))
        offset += step
        sigma = _sigma_of_sum(scores) / information
        if abs(step) < max(1e-6, sigma / 10):
            break
    return offset, float(sigma), float(np.sum(weight * slope**2, axis=1) @ start / information)
