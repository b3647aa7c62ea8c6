"""The delay between two signals, found on their transients."""

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import norms
from undrift.core.errors import UndriftError
from undrift.core.series import thinned
from undrift.preprocess.matching import Angles, fine_offset, rough_offset

LARGEST_MISFIT = 0.5
"""The share of one signal's changes that the other may leave unexplained."""
_MOST_TRANSIENTS = 20_000


def _integrated(t: ArrayLike, x: ArrayLike) -> Angles:
    t, x = np.asarray(t, float), np.asarray(x, float)
    if t.ndim != 1 or x.ndim not in (1, 2) or not len(x) == len(t) >= 20:
        raise UndriftError("a delay needs signals of 20 samples or more, each with its time")
    if not (np.isfinite(x).all() and (np.diff(t) > 0).all()):
        raise UndriftError("a delay needs finite signals, at increasing times")
    return Angles.of_signal(t, x)


def estimate_delay(
    t_a: ArrayLike, a: ArrayLike, t_b: ArrayLike, b: ArrayLike, search: float | None = 0.25
) -> float:
    """Seconds by which b is late: `b(t)` shows what `a(t - delay)` showed.

    The signals are (n,) or (n, m), at any rates, and may differ by any linear map and offset.
    The delay is sought within `±search`; with None, wherever half of the shorter one overlaps
    the other. It is found on transients, to a fraction of a sample, or else refused.
    """
    first, second = _integrated(t_a, a), _integrated(t_b, b)
    width = max(0.04, 2 * first.step, 2 * second.step)
    rough = rough_offset(second, first, width, search)
    start, stop = max(first.t[0], second.t[0] - rough), min(first.t[-1], second.t[-1] - rough)
    pairs = np.arange(start + 8 * width, stop - 8 * width, width) + width * np.c_[[-4, 0, 4]]
    if pairs.shape[1] < 10 or not (size := norms(first.changes(pairs))).any():
        raise UndriftError("no delay can be found: the signals are too short, or never change")
    pairs = thinned(pairs.T[size > np.quantile(size, 0.999) / 5], _MOST_TRANSIENTS).T
    delay = fine_offset(second, first, pairs[:2].ravel(), pairs[1:].ravel(), rough)[0]

    source, target = first.changes(pairs), second.changes(pairs + delay)
    left = target - source @ np.linalg.lstsq(source, target)[0]
    too_far = abs(delay - rough) > 3 * width or (search is not None and abs(delay) > search)
    fits = np.linalg.norm(left) < LARGEST_MISFIT * np.linalg.norm(target)
    if too_far or len(source) <= 2 * source.shape[1] or not fits:
        within = "at any delay" if search is None else f"within ±{search:g} s"
        raise UndriftError(f"no delay can be found: the signals share no transients {within}")
    return delay
