"""Steps that a user may want before or after a correction. `fit` needs none of them."""

from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Mask, usual_step
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import SMALLEST_RANGE
from undrift.core.recording.logs import GAP_STEPS, ImuLog, Trajectory
from undrift.core.rotations import body_increments, propagated, unit
from undrift.core.series import interpolate, on_rows

_QUARTILE_STEP = 1.63  # sigmas of white noise: the upper quartile of the size of its steps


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


def flag_outliers(log: ImuLog, sigmas: float = 8.0) -> Mask:
    """(n, 6) spikes of up to two samples: values this far from the median of their neighbours,
    in sigmas of how far the samples around them lie from theirs."""
    from scipy import ndimage

    flags = np.empty((len(log.t), 6), dtype=bool)
    for j, x in enumerate(log.samples.T):
        deviation = np.abs(x - ndimage.median_filter(x, 5, mode="mirror"))
        steps = np.abs(np.diff(x, prepend=x[1]))
        # A coarse sensor may not change for many samples, and then steps by one count.
        count = steps[steps > 0].min(initial=steps.max())
        sigma = ndimage.percentile_filter(steps, 75, 51, mode="mirror") / _QUARTILE_STEP
        flags[:, j] = deviation > sigmas * np.maximum(
            sigma, count * (np.count_nonzero(steps) > 20) / 2
        )
    return flags


def flag_clipping(log: ImuLog) -> Mask:
    """(n, 6) samples that pile up at an extreme which could be a sensor's range."""
    x = log.samples
    flags = np.zeros(x.shape, dtype=bool)
    for extreme in (x.min(axis=0), x.max(axis=0)):
        for j in np.flatnonzero(np.abs(extreme) > SMALLEST_RANGE):
            at, near = (np.abs(x[:, j] / extreme[j] - 1) <= share for share in (0, 0.01))
            flags[:, j] |= at & (at.sum() >= max(3, near.sum() / 2))
    return flags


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
