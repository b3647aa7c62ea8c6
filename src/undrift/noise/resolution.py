"""Channels whose noise cannot be measured, because they are constant or too coarsely rounded."""

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.logs import ImuLog

_JUDGED = 100_000  # pairs of samples
_RARE = 0.01  # of pairs that are two steps apart, as with noise of about 0.4 of a step
_NOTABLE = 0.1  # of the variance


def _rounding(x: Floats, lag: int) -> tuple[float, float] | None:
    """The step between a channel's values, and the share of its noise's variance that rounding to
    it makes up, which is 1 if that hides the noise. None for a constant."""
    every = len(x) // _JUDGED + 1
    changes = np.abs(x[lag::every] - x[:-lag:every])
    # Interpolation and float32 leave a few changes that are no step at all.
    if not len(steps := changes[changes > 1e-12 * np.abs(x[::every]).max()]):
        return None
    step = float(np.quantile(steps, 0.01))
    if np.mean(changes > 1.5 * step) < _RARE:
        return step, 1.0
    return step, float(step**2 / 12 / (np.mean(changes**2) / 2))


def judge_resolution(log: ImuLog) -> tuple[list[bool], list[str]]:
    """Whether each of the six channels shows its noise; and why those that do not, do not."""
    lag = int(np.clip(round(1 / log.step), 1, len(log.t) // 4 or 1))  # beyond any filter's memory
    measurable, notes = [], []
    for name, triad, unit in (("gyro", log.gyro, "rad/s"), ("accelerometer", log.accel, "m/s²")):
        found = dict(zip("xyz", (_rounding(x, lag) for x in triad.T), strict=True))
        measurable += [bool(x and x[1] < 1) for x in found.values()]
        coarse = {axis: x for axis, x in found.items() if x and x[1] > _NOTABLE}
        step = max((x[0] for x in coarse.values()), default=0)
        if constant := ", ".join(axis for axis, x in found.items() if not x):
            absent = triad is log.accel and not log.has_accel
            notes += [
                f"the {name} reads a constant in {constant}: its firmware zeroes it at rest, it is "
                "dead, or too few printed digits hide its noise. Log it raw, with more digits."
            ] * (not absent)
        if hidden := ", ".join(axis for axis, x in coarse.items() if x[1] == 1):
            notes.append(
                f"the {name}'s printed digits, or its counts, hide its noise in {hidden}: it moves "
                f"in steps of {step:.2g} {unit}. Print more digits, or set a smaller range."
            )
        elif coarse:
            share = max(x[1] for x in coarse.values())
            notes.append(
                f"rounding to {step:.2g} {unit} adds {(1 - share) ** -0.5 - 1:.0%} to the {name}'s "
                "noise density"
            )
    return measurable, notes
