"""Take faults out of a training log that the fit would otherwise learn as the sensor's errors."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.ndimage import correlate1d, median_filter

from undrift.core.arrays import Floats
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import DEGREE
from undrift.core.recording.recording import Recording
from undrift.core.series import MAD_TO_SIGMA, Grid, pooled, runs
from undrift.preprocess.rests import USUAL_BIAS, is_quiet, window_statistics

SPIKE = 3.0  # °C from the median of its neighbours: no chip warms and cools again so fast
NEIGHBOURS = 5 * WINDOW + 1  # blocks
COARSE = 0.2  # °C: a thermometer with steps this large is interpolated between them

HALF_WIDTHS = (8, 24, 72)
"""Windows on each side of a step. The narrow see past wander, and the wide past noise."""
STEP_SIGMAS = 7.0  # that a step must reach, as a long log has many places to try
SHARPER = 25.0
"""The chi-square by which a step must fit better than a kink, such as a ramp's end gives."""
LARGEST_STEP = (USUAL_BIAS, 0.3)  # rad/s and m/s²: a larger one is a turn or another pose
OVER_MISFIT = 2.0
"""Of a step to what a cubic in temperature leaves. Smaller ones are the slips that make up a
package's hysteresis, and come back."""
MOST_STEPS = 20


def repaired(recording: Recording, period: float) -> Recording:
    """With a note on each repair."""
    log, notes = recording.imu, list[str]()
    grid = Grid(log.t, period)
    if log.temp is not None:
        temp, spikes = _despiked(log.t, log.temp, grid)
        notes += [f"spikes in the temperature dropped: {spikes}"] * (spikes > 0)
        log = replace(log, temp=_dequantised(log.t, temp))
    r = recording
    if not (r.reference or r.reference_imu or r.gnss or r.encoder or r.segments or r.table_rates):
        log, steps = _without_steps(log, grid)
        notes += steps
    return replace(recording, imu=log, notes=(*recording.notes, *notes))


def _despiked(t: Floats, temp: Floats, grid: Grid) -> tuple[Floats, int]:
    usual = median_filter(temp[grid.first], NEIGHBOURS, mode="mirror")[grid.index]
    # Mirroring distorts a ramp at the log's ends, and a coarse thermometer toggles by a step.
    slope = median_filter(np.abs(np.diff(temp[grid.first], prepend=temp[0])), NEIGHBOURS)
    levels = np.unique(usual)
    step = np.diff(levels).min() if len(levels) > 1 else 0.0
    valid = np.abs(temp - usual) <= SPIKE + step + NEIGHBOURS / 2 * slope[grid.index]
    if valid.all():
        return temp, 0
    return np.interp(t, t[valid], temp[valid]), int(np.sum(~valid))


def _dequantised(t: Floats, temp: Floats) -> Floats:
    """A staircase would show the slope only at its steps, where the bias does not jump. The
    temperature is known exactly there, as halfway between the two levels."""
    steps = np.diff(temp)
    k = np.flatnonzero(steps)
    if len(k) < 2 or np.abs(steps[k]).min() < COARSE:
        return temp
    level, when = (temp[k] + temp[k + 1]) / 2, (t[k] + t[k + 1]) / 2
    # Noise makes a reading toggle across a boundary. Each such crossing gives one point.
    crossing = np.cumsum(np.diff(level, prepend=np.nan) != 0) - 1
    when, level = (np.bincount(crossing, x) / np.bincount(crossing) for x in (when, level))
    half = np.abs(steps[k]).min() / 2
    smooth = np.interp(t, [t[0], *when, t[-1]], [temp[0], *level, temp[-1]])
    return np.clip(smooth, temp - 2 * half, temp + 2 * half)


def _without_steps(log: ImuLog, grid: Grid) -> tuple[ImuLog, list[str]]:
    """Steps in long rests. The level that is kept is the one at which the gyro reads least,
    since a step may also be the start or end of a slow turn."""
    mean, spread = window_statistics(grid.means(log))
    temp = np.zeros(len(log.t)) if log.temp is None else log.temp
    temp = pooled(grid.mean(temp), WINDOW)
    first = np.append(grid.first, len(log.t))[::WINDOW]
    quiet = is_quiet(mean, spread)
    quiet[1:-1] |= quiet[:-2] & quiet[2:]  # the window that holds a large step
    quiet &= log.stretch[first[: len(mean)]] == log.stretch[first[1 : len(mean) + 1] - 1]
    samples, notes = log.samples, []
    for a, b in runs(quiet):
        found, levels = _steps(mean[a:b], temp[a:b]), [np.zeros(6)]
        for k, size in found:
            near = samples[first[a + k - 1] : first[a + k + 2]] / (spread[a:b].mean(axis=0) + 1e-12)
            along = near @ (size / (spread[a:b].mean(axis=0) + 1e-12))
            start = first[a + k - 1] + np.argmin(np.cumsum(along - along.mean())) + 1
            samples[start : first[b]] -= size
            levels.append(levels[-1] + size)
            notes.append(
                f"a step in bias at {log.t[start] - log.t[0]:.0f} s, of "
                f"{np.degrees(np.linalg.norm(size[:3])):.2g} °/s and "
                f"{np.linalg.norm(size[3:]):.2g} m/s², was taken out before fitting"
            )
        if found:
            rate = samples[first[a] : first[b], :3].mean(axis=0)
            samples[first[a] : first[b]] += min(levels, key=lambda v: np.sum((rate + v[:3]) ** 2))
    return log.with_samples(samples) if notes else log, notes


def _steps(means: Floats, temp: Floats) -> list[tuple[int, Floats]]:
    """In (n, 6) window means, in order: the window that holds each, and its size."""
    x, found = means.copy(), list[tuple[int, Floats]]()
    while len(found) < MOST_STEPS and (step := _largest_step(x, temp)):
        k, size = step
        x[k + 1 :] -= size
        x[k] = (x[k - 1] + x[k + 1]) / 2
        found.append(step)
    if not found:
        return found
    cubic = orth(np.vander(temp - temp.mean(), DEGREE + 1))
    misfit = np.std(x - cubic @ (cubic.T @ x), axis=0)
    found = [(k, size) for k, size in found if (np.abs(size) > OVER_MISFIT * misfit).any()]
    return sorted(found, key=lambda step: step[0])


def _largest_step(x: Floats, temp: Floats) -> tuple[int, Floats] | None:
    for half in (n for n in HALF_WIDTHS if len(x) > 6 * n):
        t = np.arange(-half, half + 1.0)
        kernel = np.linalg.pinv(np.column_stack([np.sign(t) / 2, t]))[0]
        sizes = correlate1d(x, kernel, axis=0)[half:-half]
        sigma = MAD_TO_SIGMA * np.median(np.abs(sizes), axis=0)
        sigma[sigma < 1e-9] = np.inf
        distance = np.linalg.norm(sizes / sigma, axis=1)
        for _ in range(MOST_STEPS):
            if distance[k := int(np.argmax(distance))] < STEP_SIGMAS:
                break
            distance[max(k - half, 0) : k + half] = 0
            if size := _confirmed(x, temp, k + half, half, np.linalg.norm(kernel) / sigma):
                return size
    return None


def _confirmed(
    x: Floats, temp: Floats, k: int, half: int, weight: Floats
) -> tuple[int, Floats] | None:
    """A step at window k, measured over a wider stretch, if temperature does not explain it and
    no kink or brief bump is as good."""
    t = np.arange(max(k - 2 * half, 0), min(k + 2 * half + 1, len(x))) - k
    t = t[t != 0]
    smooth = orth(np.column_stack([np.vander(t / half, 3), temp[k + t] - temp[k]]))
    alternatives = np.column_stack(
        [t > 0, np.abs(t[:, None] - t[1:-1]), t[:, None] == t[np.abs(t) < 4]]
    )
    shapes, y = (v - smooth @ (smooth.T @ v) for v in (alternatives.astype(float), x[k + t]))
    sizes = shapes.T @ y / np.sum(shapes**2, axis=0)[:, None]
    explained = np.sum((sizes * weight) ** 2, axis=1) * np.sum(shapes**2, axis=0)
    left = np.sum((y * weight) ** 2) - explained[0]
    misfit = max(1.0, left / (len(t) * np.count_nonzero(weight)))
    if explained[0] - explained[1:].max() < SHARPER * misfit**2:
        return None
    if (np.linalg.norm(sizes[0].reshape(2, 3), axis=1) > LARGEST_STEP).any():
        return None
    # The other axes' estimates are noise, and would put a step where there was none.
    sigmas = np.abs(sizes[0]) * weight * np.linalg.norm(shapes[:, 0])
    return k, sizes[0] * (sigmas > 3)
