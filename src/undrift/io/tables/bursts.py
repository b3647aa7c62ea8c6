"""Stamps that say when a batch of samples arrived, not when each one was taken.

A FIFO, a USB adapter or a radio delivers evenly spaced samples in bursts, and a coarse clock
gives several of them one stamp.
"""

import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError

_SHORT_STEP = 0.25  # of the mean step: a shorter one lies within a burst
_LATENCY = 0.3e9  # ns between bursts: slower ones could be a sensor that is sampled in spells
_SLOWEST = 2.5e9  # ns between bursts whose stamps are too close for that
_FASTEST_STEP = 1e5  # ns: no log of spells is sampled faster
_WINDOW = 3e9  # ns within which a late burst is made up for, unless samples were lost
_JUDGED = 20_000  # rows


def _burst_ends(stamps: Ints, step: float) -> Ints:
    return np.flatnonzero(np.abs(np.diff(stamps)) > _SHORT_STEP * step)


def _mean_step(stamps: Ints, ends: Ints) -> float:
    """Over a few bursts at a time, so that gaps do not count."""
    lag = min(16, len(ends) // 4)
    return float(np.median((stamps[ends[lag:]] - stamps[ends[:-lag]]) / (ends[lag:] - ends[:-lag])))


def spread_bursts(stamps: Ints, values: Floats) -> Ints | None:
    """When the samples were taken; or None if their stamps do not come in bursts."""
    head, lag = stamps[:_JUDGED], max(min(len(stamps), _JUDGED) // 8, 1)
    if len(head) < 20 or (rough := float(np.median(head[lag:] - head[:-lag])) / lag) <= 0:
        return None
    steps = np.abs(np.diff(head))
    short = steps <= _SHORT_STEP * rough
    repeats = (np.diff(values[:_JUDGED], axis=0) == 0).all(axis=1)
    if short.mean() < 0.2 or np.sum(~short) < 8:
        return None
    if repeats[short].mean() > 0.9 and repeats[~short].mean() < 0.5:
        return None  # the rows themselves were written twice
    own = np.median(np.abs(np.diff(values[:_JUDGED], axis=0)), axis=0)
    size = round(len(short) / np.sum(~short))
    alike = np.median(np.abs(values[size:_JUDGED] - values[:_JUDGED][:-size]), axis=0)
    if size > 1 and (alike > 0).all() and (alike < 0.4 * own).any():
        raise UndriftError(
            f"its rows come in turn from {size} sensors. Name the column that tells them apart "
            "`instance`, and give --topic."
        )
    period = float(np.median(steps[~short]))
    if period > (_SLOWEST if np.median(steps[short]) < _FASTEST_STEP else _LATENCY):
        return None

    from scipy.ndimage import median_filter, minimum_filter1d, uniform_filter1d

    ends = _burst_ends(stamps, rough)
    step = _mean_step(stamps, ends)
    window = int(np.clip(_WINDOW / period, 3, 201)) | 1
    # Arrival is never early, so the least delay in the near future shows the sensor's own clock.
    delay = median_filter(stamps[ends] - stamps[0] - ends * step, 3, mode="nearest")
    spaced = np.empty(len(stamps))
    for part in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(delay) < -_WINDOW) + 1):
        delay[part] = minimum_filter1d(delay[part], window, mode="nearest", origin=-(window // 2))
    losses = np.flatnonzero(np.abs(np.diff(delay)) > 0.75 * period) + 1
    for part in np.split(np.arange(len(ends)), losses):
        first = ends[part[0] - 1] + 1 if part[0] else 0
        rows = np.arange(first, len(stamps) if part[-1] == len(ends) - 1 else ends[part[-1]] + 1)
        smooth = uniform_filter1d(delay[part], window, mode="nearest")
        spaced[rows] = rows * step + np.interp(rows, ends[part], smooth)
    return stamps[0] + np.round(spaced).astype(np.int64)
