"""Steps that a user may want before or after a correction. `fit` needs none of them."""

from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Mask, usual_step
from undrift.core.compiled import kernel
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, ImuLog, Trajectory
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.rotations import body_increments, propagated, unit
from undrift.core.series import interpolate, on_rows

_QUARTILE_STEP = 1.63  # sigmas of white noise: the upper quartile of the size of its steps
_SPREAD_WINDOW = 51  # samples


@overload
def resample(series: ImuLog, t: ArrayLike) -> ImuLog: ...
@overload
def resample(series: Trajectory, t: ArrayLike) -> Trajectory: ...
def resample(series: ImuLog | Trajectory, t: ArrayLike) -> ImuLog | Trajectory:
    """At other times on the same clock: linearly, and by SLERP for attitude.

    Nothing is invented: times outside the series or inside its gaps are left out. Nothing is
    filtered either, so `low_pass` a log before thinning it.
    """
    own, t = series.t, np.asarray(t, float)
    steps = np.diff(own)
    t = t[(t >= own[0]) & (t <= own[-1])]
    k = np.minimum(np.searchsorted(own, t, "right"), len(steps)) - 1
    bridged = (steps[k] <= GAP_STEPS * usual_step(own)) | (t == own[k]) | (t == own[-1])
    t, k = t[bridged], k[bridged]
    if isinstance(series, ImuLog):
        temp = None if series.temp is None else np.interp(t, own, series.temp)
        gyro, accel = interpolate(t, own, series.gyro), interpolate(t, own, series.accel)
        log = replace(series, t=t, gyro=gyro, accel=accel, temp=temp, mag=None)
        return log if series.mag is None else replace(log, mag=on_rows(t, own, series.mag))
    return replace(
        series,
        t=t,
        position=interpolate(t, own, series.position),
        q_wb=propagated(
            unit(series.q_wb[k]), body_increments(series.q_wb)[k], (t - own[k]) / steps[k]
        ),
        velocity=None if series.velocity is None else interpolate(t, own, series.velocity),
    )


@kernel
def _spikes(x: Floats, limits: Floats, least: float, flags: Mask) -> None:
    """Each is padded for its window. A sample is flagged if its distance from the median of five
    exceeds the `least` limit, and the upper quartile of the `limits` about it."""
    for k in range(len(flags)):
        low = max(min(x[k], x[k + 1]), min(x[k + 3], x[k + 4]))
        high = min(max(x[k], x[k + 1]), max(x[k + 3], x[k + 4]))
        deviation = max(min(low, high) - x[k + 2], x[k + 2] - max(low, high))
        if deviation > least:
            window, exceeded = limits[k : k + _SPREAD_WINDOW], 0
            for j in range(_SPREAD_WINDOW):
                exceeded += deviation > window[j]
            flags[k] = exceeded > 0.75 * _SPREAD_WINDOW


def flag_outliers(log: ImuLog, sigmas: float = 8.0) -> Mask:
    """(n, 6) spikes of up to two samples: values this far from the median of their neighbours,
    in sigmas of how far the samples around them lie from theirs."""
    flags = np.zeros((6, len(log.t)), dtype=bool)
    for channel, flagged in zip(log.channels, flags, strict=True):
        x = np.pad(channel, 2, "reflect")
        steps = np.abs(np.diff(x[1:-2]))
        # A coarse sensor may not change for many samples, and then steps by one count.
        count = steps.min(where=steps > 0, initial=steps.max()) * (np.count_nonzero(steps) > 20)
        limits = np.pad(sigmas * (steps / _QUARTILE_STEP), _SPREAD_WINDOW // 2, "reflect")
        _spikes(x, limits, sigmas * count / 2, flagged)
    return flags.T


def flag_clipping(log: ImuLog) -> Mask:
    """(n, 6) samples that pile up at an extreme which could be a sensor's range."""
    flags = np.zeros((6, len(log.t)), dtype=bool)
    for x, smallest, flagged in zip(log.channels, SMALLEST_RANGE, flags, strict=True):
        for extreme in (x.min(), x.max()):
            if abs(extreme) > smallest:
                at, near = x == extreme, np.abs(x / extreme - 1) <= 0.01
                flagged |= at & (at.sum() >= max(3, near.sum() / 2))
    return flags.T


@dataclass(frozen=True, eq=False)
class Filtered:
    log: ImuLog
    delay: float
    """Seconds by which it shows slow motion late. The stamps are unchanged."""


def low_pass(log: ImuLog, cutoff: float, order: int = 2) -> Filtered:
    """A causal Butterworth filter, 3 dB down at `cutoff` Hz, that starts afresh after each gap."""
    from scipy import signal  # slow to import

    rate = 1 / log.step
    if not (0 < cutoff < 0.499 * rate and 1 <= order <= 8):
        raise UndriftError(
            f"the cutoff must lie between 0 and {rate / 2:.4g} Hz, and the order between 1 and 8"
        )
    sections = signal.butter(order, cutoff, fs=rate, output="sos")
    parts = np.split(log.samples, np.flatnonzero(np.diff(log.stretch)) + 1)
    filtered = np.vstack([x[0] + signal.sosfilt(sections, x - x[0], axis=0) for x in parts])
    taps = np.arange(3)
    samples = sum(b @ taps / b.sum() - a @ taps / a.sum() for b, a in sections.reshape(-1, 2, 3))
    return Filtered(log.with_samples(filtered), float(samples / rate))


def align_to_pps(log: ImuLog, pulses: ArrayLike, first_second: int | None = None) -> ImuLog:
    """The log on the clock of a pulse-per-second signal, whose edges came at these `log.t`.

    Pulses may be missing or spurious. The first true one marks `first_second`, such as a Unix
    time; by default, the whole second that is nearest on the log's own clock.
    """
    from scipy import signal  # slow to import

    pulses = np.unique(np.asarray(pulses, float))
    pulses = pulses[np.isfinite(pulses)]
    steps = np.diff(pulses)
    whole = np.abs(steps - 1) < 0.05
    if whole.sum() < max(2, len(steps) / 2):
        raise UndriftError("the pulses must be times in seconds, mostly one second apart")
    second = float(np.median(steps[whole]))
    in_step = np.abs(steps - second) <= max(2 * log.step, 0.002)
    pulses = pulses[np.append(in_step, False) | np.append(False, in_step)]
    second = float(steps[in_step].mean())
    counted = np.append(0, np.cumsum(np.round(np.diff(pulses) / second)))

    # Edges are stamped no finer than samples are, so their jitter is smoothed away.
    error = counted - (pulses - pulses[0]) / second
    if len(error) > 3:
        error = signal.savgol_filter(error, min(61, len(error) - 1 | 1), 1)
    t: Floats = (log.t - pulses[0]) / second + np.interp(log.t, pulses, error)
    if first_second is None:
        first_second = round(log.epoch_ns / 1e9 + pulses[0])
    return replace(log, t=t - t[0], epoch_ns=first_second * 10**9 + round(t[0] * 1e9))
