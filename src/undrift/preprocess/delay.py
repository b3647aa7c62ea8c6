"""The delay between two records of one motion."""

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, usual_step
from undrift.core.errors import UndriftError
from undrift.core.series import integral, interpolate, thinned

AGREEMENT = 0.5
"""The least share of one signal's changes that the other must explain."""
_MOST_TRANSIENTS = 20_000


class _Averaged:
    """A signal's mean over a short span about any time. Unlike interpolated samples, it is as
    noisy between samples as on them, so noise does not draw the delay to half a sample."""

    def __init__(self, t: ArrayLike, x: ArrayLike) -> None:
        self.t, x = np.asarray(t, float), np.asarray(x, float)
        if self.t.ndim != 1 or x.ndim not in (1, 2) or not len(x) == len(self.t) >= 20:
            raise UndriftError("a delay needs signals of 20 samples or more, each with its time")
        if not (np.isfinite(x).all() and (np.diff(self.t) > 0).all()):
            raise UndriftError("a delay needs finite signals, at increasing times")
        x = x.reshape(len(x), -1)
        self.step = usual_step(self.t)
        self._integral = integral(self.t, x - np.median(x, axis=0))

    def __call__(self, at: Floats, width: float) -> Floats:
        a, b = (interpolate(at + side * width / 2, self.t, self._integral) for side in (-1, 1))
        return (b - a) / width


def estimate_delay(
    t_a: ArrayLike, a: ArrayLike, t_b: ArrayLike, b: ArrayLike, search: float | None = 0.25
) -> float:
    """Seconds by which b is late: `b(t)` shows what `a(t - delay)` showed.

    The signals are (n,) or (n, m), at any rates, and may differ by any linear map and offset.
    The delay is sought within `±search`; with None, wherever half of the shorter one overlaps
    the other. It is found on transients, to a fraction of a sample, or else refused.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    first, second = _Averaged(t_a, a), _Averaged(t_b, b)
    width = max(0.04, 2 * first.step, 2 * second.step)
    coarse = _coarse(first, second, width, search)
    start, stop = max(first.t[0], second.t[0] - coarse), min(first.t[-1], second.t[-1] - coarse)
    t = np.arange(start + 8 * width, stop - 8 * width, width)

    def changes(x: _Averaged, at: Floats) -> Floats:
        return x(at + 2 * width, 4 * width) - x(at - 2 * width, 4 * width)

    source = changes(first, t)
    size = np.linalg.norm(source, axis=1)
    if len(t) < 10 or not size.any():
        raise UndriftError("no delay can be found: the signals are too short, or never change")
    transients = thinned(np.flatnonzero(size > np.quantile(size, 0.999) / 5), _MOST_TRANSIENTS)
    t, source = t[transients], source[transients]

    def misfit(delay: float) -> float:
        target = changes(second, t + delay)
        left = target - source @ np.linalg.lstsq(source, target)[0]
        return float(np.linalg.norm(left) / (np.linalg.norm(target) + 1e-300))

    bounds = (coarse - 3 * width, coarse + 3 * width)
    delay = float(minimize_scalar(misfit, bounds=bounds, options={"xatol": 1e-6}).x)
    too_far = abs(delay - coarse) > 2.9 * width or (search is not None and abs(delay) > search)
    if too_far or len(t) <= 2 * source.shape[1] or misfit(delay) > 1 - AGREEMENT:
        within = "at any delay" if search is None else f"within ±{search:g} s"
        raise UndriftError(f"no delay can be found: the signals share no transients {within}")
    return delay


def correlation(a: Floats, b: Floats) -> Floats:
    """Of their deviations from their means, as a lags b by `1 - len(b)` to `len(a) - 1` samples."""
    n = len(a) + len(b) - 1
    size = 1 << n.bit_length()
    spectrum = np.fft.rfft(a - a.mean(), size) * np.fft.rfft((b - b.mean())[::-1], size)
    return np.fft.irfft(spectrum, size)[:n]


def _coarse(first: _Averaged, second: _Averaged, width: float, search: float | None) -> float:
    """The shift, in whole widths, at which the sizes of their changes correlate best."""
    if max(np.ptp(first.t), np.ptp(second.t)) > 2e7 * width:
        raise UndriftError(f"no delay can be found over more than {2e7 * width / 3600:.0f} h")
    a, b = (
        np.linalg.norm(np.diff(x(np.arange(x.t[0], x.t[-1], width), 4 * width), axis=0), axis=1)
        for x in (first, second)
    )
    # The first and last spans reach past the ends.
    a[:3] = a[-3:] = b[:3] = b[-3:] = 0
    lags = np.arange(1 - len(a), len(b))
    shifts = second.t[0] - first.t[0] + width * lags
    overlap = np.minimum(len(a), len(b) - lags) - np.maximum(0, -lags)
    allowed = 2 * overlap >= min(len(a), len(b))
    if search is not None:
        allowed = (overlap > 20) & (np.abs(shifts) <= search + width)
    if not allowed.any():
        raise UndriftError("no delay can be found: the signals' times do not overlap")
    score = correlation(b, a)
    return float(shifts[allowed][np.argmax(score[allowed])])
