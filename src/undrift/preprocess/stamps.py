"""Repair time stamps, in whole nanoseconds: their order, their jumps and their bursts."""

from collections import Counter

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, step_range, usual_step
from undrift.core.errors import UndriftError

JUMP_NS, JUMP_STEPS = 10**9, 100
"""A step longer than both is a gap or a corrupt stamp, which only the neighbours tell apart."""
RESET_STEPS = 20
"""A clock that goes back further was reset. Anything less is rows out of order."""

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
    """When the samples were taken; or None if their stamps do not come in bursts. A FIFO, a USB
    adapter or a radio delivers evenly spaced samples so, and a coarse clock gives several one
    stamp."""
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


def in_order(stamps: Ints) -> bool:
    """Whether they need no repair."""
    least, most = step_range(stamps)
    return len(stamps) > 1 and least > 0 and most < JUMP_STEPS * usual_step(stamps)


def repair(stamps: Ints) -> tuple[Ints, Ints, list[str]]:
    """The rows to keep in order of time, their strictly increasing stamps, and what was done."""
    if len(stamps) < 2:
        raise UndriftError(f"too little data: {len(stamps)} valid rows")
    if in_order(stamps):
        return np.arange(len(stamps)), stamps, []
    notes: list[str] = []
    step = usual_step(stamps)
    if step < 0:
        last = len(stamps) - 1
        rows, stamps, notes = repair(stamps[::-1].copy())
        return last - rows, stamps, ["rows in reverse order of time: turned round", *notes]
    if step == 0:
        raise UndriftError(
            "most rows repeat the time of the row before: the clock is too coarse, or a "
            "spreadsheet rounded it. Skip that column with --columns, and give --rate."
        )

    from scipy.ndimage import median_filter

    # A corrupt stamp is far from all of its neighbours; one beside a gap or a reset is not.
    seconds = (stamps - stamps[len(stamps) // 2]) / 1e9
    far = max(JUMP_STEPS * step, JUMP_NS) / 1e9
    rows = np.flatnonzero(np.abs(seconds - median_filter(seconds, 5, mode="mirror")) < far)
    if len(rows) < len(stamps):
        notes.append(f"rows dropped for a stamp far from its neighbours: {len(stamps) - len(rows)}")
    stamps = stamps[rows]

    steps = np.diff(stamps, prepend=stamps[:1])
    if (resets := steps < -RESET_STEPS * step).any():
        stamps = stamps + np.cumsum(np.where(resets, int(step) - steps, 0))
        notes.append(f"clock resets or wraps, each continued by one usual step: {resets.sum()}")
    if swaps := np.sum(np.diff(stamps) < 0):
        notes.append(f"rows put back in order of time: {swaps}")
    stamps, first = np.unique(stamps, return_index=True)
    if repeats := len(rows) - len(first):
        notes.append(f"rows dropped for a repeated stamp: {repeats}")
    return rows[first], stamps, notes


class StreamOrder:
    """Keeps time increasing. A jump is believed only when the next stamp follows it, so one corrupt
    stamp loses just its own row, as does the first row after a long gap or a reset."""

    def __init__(self) -> None:
        self.repairs: Counter[str] = Counter()
        self._last: int | None = None
        self._jumped: int | None = None
        self._offset, self._step = 0, 0

    def __call__(self, stamps: Ints) -> tuple[Ints, Mask]:
        stamps, kept = stamps + self._offset, np.ones(len(stamps), dtype=bool)
        steps = np.diff(stamps, prepend=stamps[:1] - 1 if self._last is None else self._last)
        if len(steps) and steps.min() > 0 and steps.max() < max(JUMP_NS, JUMP_STEPS * self._step):
            self._last, self._jumped, self._step = int(stamps[-1]), None, int(steps[-1])
            return stamps, kept
        for k in range(len(stamps)):
            before = self._offset
            kept[k] = self._follows(int(stamps[k]))
            if self._offset != before:
                stamps[k:] += self._offset - before
        self.repairs["rows dropped for a stamp out of order"] += int(np.sum(~kept))
        return stamps[kept], kept

    def _follows(self, stamp: int) -> bool:
        if self._last is not None:
            step, far = stamp - self._last, max(JUMP_NS, JUMP_STEPS * self._step)
            if -RESET_STEPS * self._step <= step <= 0:
                return False
            if not 0 < step < far:
                since, self._jumped = 0 if self._jumped is None else stamp - self._jumped, stamp
                if not 0 < since < (far if self._step > 1 else np.inf):
                    return False
                if step < 0:
                    self.repairs["clock resets or wraps"] += 1
                    self._offset += 2 * since - step
                    stamp = self._last + 2 * since
                step = since
            self._step = step
        self._last, self._jumped = stamp, None
        return True
