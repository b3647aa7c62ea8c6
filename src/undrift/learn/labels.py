"""Labels for the motion network and the bias predictor, from a corrected log and its true path."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Slerp

from undrift.chain.predictors import block_means
from undrift.core.arrays import Floats, Ints, usual_step
from undrift.core.logs import GAP_STEPS, ImuLog, Trajectory
from undrift.core.model.calibration import WINDOW
from undrift.core.model.network import VIBRATION, Inputs
from undrift.core.model.predictors import FRAME
from undrift.core.rotations import OpenLoop
from undrift.core.series import integral, interpolate
from undrift.metrics.open_loop import reference_velocity, stretch_at

LEAST_SCALE = np.array([0.05] * 3 + [0.1] * 4)
"""rad/s, m/s² and (m/s²)²: an input is magnified no further, as it would only be noise."""

RARE = 0.003  # of the blocks
USUAL_VIBRATION = 0.98  # the quantile that ends its range, which knocks would otherwise set


@dataclass(frozen=True, eq=False)
class Examples:
    """One recording's inputs and labels. Labels are NaN where the path is not known."""

    rate: float
    x: Floats
    y: Floats


def velocity_examples(log: ImuLog, path: Trajectory, period: float) -> Examples:
    """(blocks, 7) signals, and the (blocks, 3) velocity in the body's axes as each closes."""
    grid, means = block_means(log, period)
    t, velocity = _velocity_at(path, grid.edges[1:-1])
    return Examples(1 / log.step, means, Slerp(path.t, path.R_wb)(t).apply(velocity, inverse=True))


def bias_examples(log: ImuLog, path: Trajectory, gravity: float, step: float) -> Examples:
    """(frames, FRAME, 7) signals, and the (frames, 6) error that is left, less its mean.

    The errors come from the path's motion. A data set's own bias columns barely move, so copying
    the input would look perfect on them.
    """
    grid, steps = block_means(log, step)
    t, velocity = _velocity_at(path, grid.edges[:-1:FRAME])
    loop, seconds = OpenLoop(log.t, log.gyro), np.maximum(np.diff(t), step)[:, None]
    R_wb, R_0b = Slerp(path.t, path.R_wb)(t), loop.at(t)
    delta_theta = ((R_wb[:-1].inv() * R_wb[1:]).inv() * R_0b[:-1].inv() * R_0b[1:]).as_rotvec()
    measured = interpolate(t, log.t, integral(log.t, loop.at_samples.apply(np.array(log.accel))))
    true = np.diff(velocity, axis=0) + seconds * [0, 0, gravity]
    delta_v = R_0b[:-1].apply(np.diff(measured, axis=0), inverse=True)
    delta_v -= R_wb[:-1].apply(true, inverse=True)
    biases = np.hstack([delta_theta, delta_v]) / seconds
    biases[np.isnan(delta_v[:, 0]) | (np.diff(stretch_at(log, t)) != 0)] = np.nan
    biases -= np.nansum(biases, axis=0) / max(np.isfinite(biases[:, 0]).sum(), 1)
    frames = steps[: FRAME * len(biases)].reshape(len(biases), FRAME, steps.shape[1])
    return Examples(1 / log.step, frames, biases)


def _velocity_at(path: Trajectory, t: Floats) -> tuple[Floats, Floats]:
    """The times, brought within the path's span, and its velocity then."""
    velocity, known = reference_velocity(path)
    after = np.clip(np.searchsorted(path.t, t), 1, len(path.t) - 1)
    inside = np.clip(t, *path.t[[0, -1]])
    usable = (inside == t) & (np.diff(path.t)[after - 1] < GAP_STEPS * usual_step(path.t))
    usable &= known[after - 1] & known[after]
    return inside, np.where(usable[:, None], interpolate(t, path.t, velocity), np.nan)


def usual_range(x: Floats, vibration: float) -> Floats:
    """(2, signals) the range of block means, with that of vibration ending at this quantile.

    Rate and force count only if they are not rare, or if they last. One crash would otherwise
    make any other platform's motion look familiar to the guard.
    """
    ends, motion = np.array([x.min(axis=0), x.max(axis=0)]), x[:, :VIBRATION]
    lasting = np.median(motion[: len(x) // WINDOW * WINDOW].reshape(-1, WINDOW, VIBRATION), axis=1)
    usual = np.vstack([lasting, np.quantile(motion, [RARE, 1 - RARE], axis=0)])
    ends[:, :VIBRATION] = usual.min(axis=0), usual.max(axis=0)
    ends[1, VIBRATION] = np.quantile(x[:, VIBRATION], vibration)
    return ends


def scaling(examples: list[Examples], x: Floats) -> Inputs:
    """For these (n, 7) signals of theirs."""
    (low, high), rates = usual_range(x, USUAL_VIBRATION), [each.rate for each in examples]
    x = np.clip(x, low, high)
    return Inputs(
        rates=(min(rates), max(rates)),
        lags=np.zeros(0),
        low=low,
        high=high,
        centre=x.mean(axis=0),
        scale=np.maximum(x.std(axis=0), LEAST_SCALE),
    )


class Windows:
    """Draws windows of rows from recordings laid end to end, about rows that have labels."""

    def __init__(self, examples: list[Examples], length: int) -> None:
        self._length, self._starts = length, np.cumsum([0, *(len(each.y) for each in examples)])
        self._labelled = np.flatnonzero(np.concatenate([np.isfinite(e.y[:, 0]) for e in examples]))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Ints, Ints, Ints]:
        """(n, length) rows; and for each window, its recording and how far into that it begins."""
        middle = rng.choice(self._labelled, n)
        which = np.searchsorted(self._starts, middle, "right") - 1
        start, stop = self._starts[which], self._starts[which + 1]
        first = np.maximum(np.minimum(middle - self._length // 2, stop - self._length), start)
        rows = np.minimum(first[:, None] + np.arange(self._length), stop[:, None] - 1)
        return rows, which, first - start


def span_means(x: Floats, n: int) -> Floats:
    """The mean of each n rows in a row; NaN if a quarter or more of them are."""
    sums, counts = (
        np.cumsum(np.vstack([np.zeros(x.shape[1]), y]), axis=0)
        for y in (np.nan_to_num(x), np.isfinite(x))
    )
    count = counts[n:] - counts[:-n]
    return np.where(count > 0.75 * n, (sums[n:] - sums[:-n]) / np.maximum(count, 1), np.nan)
