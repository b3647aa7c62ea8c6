"""Cut a log at rest down to the part that holds only the sensor's noise."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, median_filter

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.compiled import compiled
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, ImuLog
from undrift.core.model.calibration import WINDOW
from undrift.core.rotations import unit
from undrift.core.series import pooled, runs
from undrift.noise.likelihood import fit_terms, spectrum
from undrift.preprocess.rests import (
    ACCEL_LIMIT,
    GYRO_LIMIT,
    LARGEST_TILT,
    is_quiet,
    window_statistics,
)

FEWEST_SAMPLES = 50
MOST_DISTURBED = 0.1  # of the log: more than this is motion, and not a few bumps
STEADY = 3.0  # °C
_DROPPED = 1.7  # usual steps: a longer one has lost a row
_NEIGHBOURS = 30  # windows on each side by which a level is judged


@dataclass(frozen=True, eq=False)
class Quiet:
    """The log as windows of `size` samples, of which those in `kept` are joined end to end.

    A dropped row or two is closed up unseen: it changes no sample's noise.
    """

    log: ImuLog
    step: float
    """The mean of those in which no row was dropped. A coarse clock spoils their median."""
    size: int
    kept: Mask
    shifts: Floats
    """(windows, 6) levels to subtract, where a bump or a hole moved them."""
    notes: list[str]

    @property
    def samples(self) -> int:
        return int(self.kept.sum()) * self.size

    def channel(self, k: int) -> Floats:
        x, triad = np.empty(self.samples), self.log.gyro if k < 3 else self.log.accel
        _gather(triad, k % 3, np.flatnonzero(self.kept), self.shifts[:, k].copy(), x)
        return x


@compiled
def _gather(triad: Floats, axis: int, windows: Ints, shifts: Floats, out: Floats) -> None:
    size = len(out) // len(windows)
    for n, window in enumerate(windows):
        for k in range(size):
            out[n * size + k] = triad[window * size + k, axis] - shifts[window]


@compiled
def _steps(t: Floats, usual: float, size: int) -> tuple[Mask, int, float]:
    """The windows with a gap, how many shorter steps drop rows, and the mean of the others."""
    holes = np.zeros(len(t) // size + 1, np.bool_)
    dropped, total, count = 0, 0.0, 0
    for k in range(len(t) - 1):
        step = t[k + 1] - t[k]
        if step > GAP_STEPS * usual:
            holes[k // size] = True
        elif step > _DROPPED * usual:
            dropped += 1
        else:
            total, count = total + step, count + 1
    return holes[:-1], dropped, total / count


def _times(t: Floats, flags: Mask) -> str:
    spans = [f"{t[a]:.0f}-{t[b]:.0f} s" for a, b in runs(flags)]
    return ", ".join(spans[:5]) + f" and {len(spans) - 5} more" * (len(spans) > 5)


def find_quiet(log: ImuLog, measurable: list[bool]) -> Quiet:
    """Leaves out bumps, holes and a warm-up of the `measurable` channels. Refuses motion."""
    if len(log.t) < FEWEST_SAMPLES:
        raise UndriftError(
            f"too little data: {len(log.t)} samples, and {FEWEST_SAMPLES} are needed"
        )
    parts = int(np.clip(round(0.1 / log.step), 1, len(log.t) // FEWEST_SAMPLES))
    size = WINDOW * parts
    t = log.t[: len(log.t) // size * size + 1 : size] - log.t[0]
    t = np.append(t, log.duration)[: len(log.t) // size + 1]
    blocks = np.hstack([pooled(log.gyro, parts), pooled(log.accel, parts)])
    mean, spread = window_statistics(blocks)

    disturbed = _disturbed(mean, spread, shortness=max(1, 0.1 / (parts * log.step)))
    up = unit(mean[:, 3:])
    tilted = np.linalg.norm(up - up[np.argmin(disturbed)], axis=1) > LARGEST_TILT
    if (disturbed | tilted).mean() > MOST_DISTURBED:
        raise UndriftError(
            f"the sensor moves, at {_times(t, disturbed if disturbed.any() else tilted)}. Noise "
            "can be measured only at rest, in one pose: cut the log, or record it again."
        )
    notes = []
    if (bumps := binary_dilation(disturbed | tilted)).any():
        notes.append(f"bumps left out, at {_times(t, bumps)}")
    holes, missing, step = _steps(log.t, log.step, size)
    if holes.any():
        notes.append(f"holes closed up, at {_times(t, holes)}")
    if missing:
        notes.append(f"dropped rows closed up, in {missing} places")

    kept = ~(bumps | holes)
    if kept.sum() * size < FEWEST_SAMPLES:
        raise UndriftError("too little data: bumps and holes leave nothing at rest")
    shifts = _shifts(mean, kept)
    if settled := _warm_up((mean - shifts)[kept][:, measurable], size * log.step):
        first = np.flatnonzero(kept)[settled]
        kept[:first] = False
        notes.append(f"a warm-up left out: the first {t[first]:.0f} s")
    if log.temp is not None:
        temp = log.temp[: len(kept) * size : size][kept]
        if (span := np.ptp(temp)) > STEADY:
            notes.append(f"temperature spans {span:.0f} °C, so B, K and R include thermal drift")
    return Quiet(log, step, size, kept, shifts, notes)


def _disturbed(mean: Floats, spread: Floats, shortness: float) -> Mask:
    """Windows that no sensor at rest gives, or that stand out from this one's others."""
    limits = np.array([GYRO_LIMIT, ACCEL_LIMIT]) * np.sqrt(shortness)
    shaking = np.linalg.norm(spread.reshape(-1, 2, 3), axis=2)
    # SciPy's median filter is fast only in one dimension.
    level = np.column_stack([median_filter(x, 2 * _NEIGHBOURS + 1, mode="reflect") for x in mean.T])
    departure = np.abs(mean - level)
    # High quantiles stay above zero on a coarsely quantised channel, where medians do not.
    usual = np.quantile(departure, 0.85, axis=0)
    return (
        ~is_quiet(mean, spread, np.sqrt(shortness))
        | (shaking > 3 * np.quantile(shaking, 0.85, axis=0) + 1e-4 * limits).any(axis=1)
        | (departure > 5 * usual + 1e-4 * limits.repeat(3)).any(axis=1)
    )


def _shifts(mean: Floats, kept: Mask) -> Floats:
    """The steps in level across each cut, where they are more than noise explains."""
    shifts = np.zeros_like(mean)
    levels, place = mean[kept], np.cumsum(kept)
    n = min(_NEIGHBOURS, len(levels) // 4)
    if n < 3:
        return shifts
    running = np.cumsum(np.vstack([0 * levels[0], levels - levels[0]]), axis=0)
    steps = (running[2 * n :] - 2 * running[n:-n] + running[: -2 * n]) / n
    usual = np.quantile(np.abs(steps), 0.68, axis=0)
    last = -n
    for a, b in runs(~kept):
        # Cuts close together see the same step, and only the first may take it.
        if (
            last + n <= (k := place[a] - n) < len(steps)
            and (large := np.abs(steps[k]) > 4 * usual).any()
        ):
            shifts[b:] += steps[k] * large
            last = k
    return shifts


def _warm_up(means: Floats, step: float) -> int:
    """How many windows it takes for an exponential at the start to sink into the noise.

    The noise is taken from the log's second half, at the top of its intervals, so that the
    sensor's own wandering is not mistaken for one.
    """
    size = len(means) // 2000 + 1
    means, n, step = pooled(means, size), len(means) // size, step * size
    if n < 200:
        return 0
    constants = np.geomspace(2, n / 6, 16)
    decays = np.array([spectrum(np.exp(-np.arange(n) / tau), step).signed for tau in constants])
    settled = 0.0
    for x in means.T:
        s = spectrum(x, step)
        noise = np.square([i.high or 0.0 for i in fit_terms(spectrum(x[n // 2 :], step))[1][:4]])
        whiten = 1 / np.sqrt(s.shapes[: len(s.signed)] @ noise)
        ramp = s.ramp * whiten / np.linalg.norm(s.ramp * whiten)
        shapes = decays * whiten - np.outer(decays * whiten @ ramp, ramp)
        sigmas = np.abs(shapes @ (s.signed * whiten)) / np.linalg.norm(shapes, axis=1)
        if sigmas.max() > 5:
            settled = max(settled, constants[sigmas.argmax()] * np.log(2 * sigmas.max()))
    return int(min(settled, n / 2)) * size
