"""Noise terms by likelihood.

The points of an Allan curve are so correlated that a fit to them has no honest interval. The
cosine transform of the samples does better: for white noise and a random walk its coefficients
are exactly independent, and for flicker and quantisation nearly so. Each is normal, with a
variance that is linear in Q², N², B² and K², around a mean that is linear in the ramp.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import fft
from scipy.ndimage import median_filter
from scipy.optimize import brentq, nnls
from scipy.special import chdtrc

from undrift.core.arrays import Floats, Mask
from undrift.core.model.noise import Interval
from undrift.core.units import Z_95

_SINGLE = 64  # coefficients that are kept apart, since the ramp lives in them
_BIN_RATIO = 1.1  # above those, they are pooled in bins this wide
_SEGMENT = 1 << 15  # samples
_POOLED = 16  # samples in each mean
_CROSSOVER = 128  # a segment's coefficient: a sixteenth of the means' Nyquist frequency
_PROFILE_DROP = 1.9207  # of log-likelihood, at the ends of a 95% interval


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Bins of rising frequency, scaled so that white noise has a power of N²."""

    hz: Floats
    """The top of each bin."""
    count: Floats
    power: Floats
    shapes: Floats
    """(bins, 4) the expected power for a unit Q, N, B and K."""
    signed: Floats
    """The first coefficients, one to a bin."""
    ramp: Floats
    """What a unit ramp adds to those."""

    def only(self, bins: Mask) -> Self:
        """These bins, and always the first coefficients."""
        keep = bins | (np.arange(len(bins)) < len(self.signed))
        return replace(
            self,
            hz=self.hz[keep],
            count=self.count[keep],
            power=self.power[keep],
            shapes=self.shapes[keep],
        )

    def below(self, hz: float) -> Self:
        return self.only(self.hz <= hz)


def spectrum(x: Floats, step: float) -> Spectrum:
    """Of a long log in two parts, which is quicker and needs no second copy of it: the low
    frequencies from means of its samples, and the high ones from its segments."""
    if len(x) < 16 * _SEGMENT:
        return _whole_spectrum(x, step)
    means = x[: len(x) // _POOLED * _POOLED].reshape(-1, _POOLED) @ np.full(_POOLED, 1 / _POOLED)
    low, hz = spectrum(means, _POOLED * step), 1 / (2 * _SEGMENT * step)
    low = low.below(_CROSSOVER * hz)
    squares, segments = np.zeros(_SEGMENT), len(x) // _SEGMENT
    for segment in x[: segments * _SEGMENT].reshape(segments, -1):
        squares += fft.dct(segment - segment[0], norm="ortho", overwrite_x=True) ** 2
    high = _bins(squares / segments, step, round(low.hz[-1] / hz) + 1)
    high = high[0], high[1] * segments, *high[2:]
    own = low.hz, low.count, low.power, low.shapes
    tops, count, power, shapes = map(np.concatenate, zip(own, high, strict=True))
    return Spectrum(tops, count, power, shapes, low.signed, low.ramp)


def _whole_spectrum(x: Floats, step: float) -> Spectrum:
    n = fft.prev_fast_len(len(x), real=True) if len(x) > 10_000 else len(x)
    c = fft.dct(x[:n] - x[0], norm="ortho", overwrite_x=True)
    single = min(_SINGLE, n - 1)
    signed = c[1 : single + 1] * np.sqrt(step)
    k = np.arange(1, single + 1)
    angle = np.pi * k / (2 * n)
    ramp = -(k % 2) * np.cos(angle) / np.sin(angle) ** 2 * step**1.5 / np.sqrt(2 * n)
    return Spectrum(*_bins(np.square(c, out=c), step, 1), signed, ramp)


def _bins(squares: Floats, step: float, first: int) -> tuple[Floats, Floats, Floats, Floats]:
    """The first four fields of a `Spectrum`, from squared coefficients, the `first` and on."""
    n = len(squares)
    start = max(first, min(_SINGLE + 1, n))
    pooled = np.geomspace(start, n, int(np.log(n / (start - 1)) / np.log(_BIN_RATIO)) + 2)
    edges = np.unique(np.r_[first:start, np.round(pooled)]).astype(np.int64)
    count = np.diff(edges)
    power = np.add.reduceat(squares, edges[:-1]) * step / count

    k = edges[:-1, None] - 0.5 + count[:, None] * (np.arange(8) + 0.5) / 8
    k[count == 1] = edges[:-1, None][count == 1]
    half = np.pi * k / (2 * n)  # half the phase that a sample advances by
    sin2, omega = np.sin(half) ** 2, 2 * half / step
    # Quantisation leaks from the log's two ends into every coefficient.
    shapes = [
        4 * (sin2 + (1 - sin2) / n) / step,
        np.ones_like(half),
        1 / omega,
        step**2 / (4 * sin2),
    ]

    hz = (edges[1:] - 1) / (2 * n * step)
    tiny = 1e-30  # keeps a channel that never changes finite
    return hz, 1.0 * count, power + tiny, np.mean(shapes, axis=2).T


class Likelihood:
    """Of the four variances, with the ramp integrated out unless it is given."""

    def __init__(self, s: Spectrum, ramp: float | None = None) -> None:
        self._s, self._ramp = s, ramp

    def ramp(self, variances: Floats) -> tuple[float, float]:
        """Its generalised least-squares estimate, and that estimate's variance."""
        s = self._s
        weighted = s.ramp / (s.shapes[: len(s.ramp)] @ variances)
        information = float(weighted @ s.ramp)
        return float(weighted @ s.signed) / information, 1 / information

    def _evaluate(self, variances: Floats) -> tuple[float, Floats, Floats]:
        """The negative log-likelihood, the expected power, and the power left to explain."""
        s, n = self._s, len(self._s.ramp)
        expected = s.shapes @ variances
        ramp, ramp_variance = self.ramp(variances) if self._ramp is None else (self._ramp, 0.0)
        power = s.power.copy()
        power[:n] = (s.signed - ramp * s.ramp) ** 2 + 1e-30
        cost = s.count @ (np.log(expected) + power / expected) - (
            np.log(ramp_variance) if ramp_variance else 0
        )
        power[:n] += ramp_variance * s.ramp**2
        return float(cost) / 2, expected, power

    def maximise(self, start: Floats, fixed: int | None = None) -> tuple[float, Floats]:
        """Fisher scoring with non-negative variances. Returns the cost and the variances."""
        s, variances = self._s, start
        free = np.arange(4) != fixed
        cost, expected, power = self._evaluate(variances)
        for _ in range(100):
            weight = np.sqrt(s.count) / expected
            design = s.shapes[:, free] * weight[:, None]
            norms = np.linalg.norm(design, axis=0)
            target = (power - s.shapes[:, ~free] @ variances[~free]) * weight
            goal = variances.copy()
            goal[free] = nnls(design / norms, target)[0] / norms
            for share in 0.999 * 0.5 ** np.arange(12):
                trial = variances + share * (goal - variances)
                if (found := self._evaluate(trial))[0] <= cost:
                    break
            else:
                break
            gain, variances, (cost, expected, power) = cost - found[0], trial, found
            if gain < 1e-3:
                break
        return cost, variances


def fit_variances(s: Spectrum) -> Floats:
    """The likeliest Q², N², B² and K²."""
    start = np.median(s.power[:, None] / s.shapes, axis=0) / 4
    return Likelihood(s).maximise(start)[1]


def split_tones(s: Spectrum) -> tuple[Spectrum, Floats]:
    """Without the bins that stand above their neighbours, as a fan or a converter's hum does;
    and (tones, 2) the frequency and the variance of each."""
    usual = median_filter(s.power, 7, mode="nearest")
    tone = (s.count >= 20) & (s.power > usual * (1.1 + 7 * np.sqrt(2 / s.count)))
    width = s.count * s.hz[0]
    tones = np.column_stack([s.hz - width / 2, 2 * (s.power - usual) * width])
    return s.only(~tone), tones[tone]


def well_modelled_band(s: Spectrum) -> Spectrum:
    """Without the high frequencies that a filter or vibration has moved away from the model.

    The top is halved until the three octaves under it fit, and once more to clear the knee.
    """
    band = s
    while band.count.sum() > 400:
        misfit = band.power / (band.shapes @ fit_variances(band)) - 1
        top = band.hz > band.hz[-1] / 8
        # A percent of power is not worth giving up data for, and nor is an outlying bin or two.
        chi2 = np.minimum(misfit[top] ** 2 / (2 / band.count[top] + 0.01**2), 6).sum()
        lower = band.below(band.hz[-1] / 2)
        if chdtrc(top.sum(), chi2) > 1e-4:
            return band if band is s else lower
        band = lower
    return band


def _interval_end(
    excess: Callable[[float], float], step: float, most: float = np.inf
) -> float | None:
    """How far from the optimum the cost has risen by `_PROFILE_DROP`; None if not within `most`."""
    near = 0.0
    for _ in range(80):
        far = min(step, most)
        if excess(far) > _PROFILE_DROP:
            return float(
                brentq(lambda d: excess(d) - _PROFILE_DROP, near, far, xtol=1e-300, rtol=3e-3)
            )
        if far == most:
            return None
        near, step = far, 3 * step
    return near


def fit_terms(s: Spectrum) -> tuple[Floats, list[Interval]]:
    """The likeliest value of each of `TERMS`, and its profile-likelihood interval."""
    likelihood = Likelihood(s)
    least, best = likelihood.maximise(fit_variances(s))
    sigma = 1 / np.sqrt((s.count / (s.shapes @ best) ** 2) @ s.shapes**2 / 2)
    intervals = []
    for term in range(4):

        def excess(change: float, term: int = term) -> float:
            start = best + 1e-6 * sigma
            start[term] = max(best[term] + change, 0)
            return likelihood.maximise(start, term)[0] - least if change else 0.0

        down = _interval_end(lambda d, excess=excess: excess(-d), 2 * sigma[term], best[term])  # type: ignore[misc]
        up = _interval_end(excess, 2 * sigma[term]) or 0.0
        low, value, high = np.sqrt(best[term] + np.array([-(down or 0), 0, up]))
        intervals.append(Interval(value=down and value, low=low if down else 0, high=high))
    ramp, interval = _fit_ramp(s, best, sigma)
    return np.append(np.sqrt(best), abs(ramp)), [*intervals, interval]


def _fit_ramp(s: Spectrum, variances: Floats, sigma: Floats) -> tuple[float, Interval]:
    """The profile is widened by the noise's own, since a ramp absorbs the slowest coefficient."""
    ramp, ramp_variance = Likelihood(s).ramp(variances)
    start = variances + 1e-6 * sigma

    def cost(value: float) -> float:
        return Likelihood(s, value).maximise(start)[0]

    least, wald = cost(ramp), Z_95 * np.sqrt(ramp_variance)
    outward = 1.0 if ramp >= 0 else -1.0
    down, up = (
        max(wald, _interval_end(lambda d, sign=sign: cost(ramp + sign * d) - least, wald) or 0)  # type: ignore[misc]
        for sign in (-outward, outward)
    )
    size = abs(ramp)
    if down >= size:
        return ramp, Interval(value=None, low=0, high=max(size + up, down - size))
    return ramp, Interval(value=size, low=size - down, high=size + up)
