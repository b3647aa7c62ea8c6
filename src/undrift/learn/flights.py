"""Labels for the predictors, from a corrected log and its reference."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Slerp

from undrift.chain.predictors import block_means
from undrift.core.arrays import Floats, Ints, usual_step
from undrift.core.model.network import VIBRATION, Inputs
from undrift.core.model.predictors import FRAME
from undrift.core.recording.logs import GAP_STEPS, Recording
from undrift.core.rotations import OpenLoop
from undrift.core.series import integral, interpolate
from undrift.metrics.open_loop import reference_velocity, stretch_at


@dataclass(frozen=True, eq=False)
class Flight:
    """Labels are NaN where the reference is not known."""

    rate: float
    means: Floats
    """(blocks, 7)."""
    velocity: Floats
    """(blocks, 3) in the body's axes, as each closes."""
    steps: Floats
    """(frames, FRAME, 7) the means of the shorter blocks that the encoder takes."""
    biases: Floats
    """(frames, 6) all that is left in the samples, less its mean over the flight."""


def label(corrected: Recording, period: float, step: float) -> Flight:
    """Its reference must be aligned. Biases come from the reference's motion: a data set's own
    bias columns barely move, and copying the input would look perfect on them."""
    log, reference = corrected.imu, corrected.reference
    assert reference is not None
    velocity, known = reference_velocity(reference)
    longest, attitude = GAP_STEPS * usual_step(reference.t), Slerp(reference.t, reference.R_wb)

    def truth(t: Floats) -> tuple[Floats, Floats]:
        """The times within the reference's span, and its velocity then."""
        after = np.clip(np.searchsorted(reference.t, t), 1, len(reference.t) - 1)
        inside = np.clip(t, *reference.t[[0, -1]])
        usable = (inside == t) & (np.diff(reference.t)[after - 1] < longest)
        usable &= known[after - 1] & known[after]
        return inside, np.where(usable[:, None], interpolate(t, reference.t, velocity), np.nan)

    grid, means = block_means(log, period)
    t, v = truth(grid.edges[1:-1])
    body = attitude(t).apply(v, inverse=True)

    grid, steps = block_means(log, step)
    t, v = truth(grid.edges[:-1:FRAME])
    loop, seconds = OpenLoop(log.t, log.gyro), np.maximum(np.diff(t), step)[:, None]
    R_wb, R_0b = attitude(t), loop.at(t)
    turn = (R_wb[:-1].inv() * R_wb[1:]).inv() * R_0b[:-1].inv() * R_0b[1:]
    felt = interpolate(t, log.t, integral(log.t, loop.at_samples.apply(np.array(log.accel))))
    true = np.diff(v, axis=0) + seconds * [0, 0, corrected.gravity]
    push = R_0b[:-1].apply(np.diff(felt, axis=0), inverse=True)
    push -= R_wb[:-1].apply(true, inverse=True)
    biases = np.hstack([turn.as_rotvec(), push]) / seconds
    biases[np.isnan(push[:, 0]) | (np.diff(stretch_at(log, t)) != 0)] = np.nan
    biases -= np.nansum(biases, axis=0) / max(np.isfinite(biases[:, 0]).sum(), 1)
    frames = steps[: FRAME * len(biases)].reshape(len(biases), FRAME, steps.shape[1])
    return Flight(1 / log.step, means, body, frames, biases)


def scaling(flights: list[Flight], x: Floats) -> Inputs:
    """For (n, 7) signals of these flights. Knocks do not set the range of vibration."""
    high, rates = x.max(axis=0), [flight.rate for flight in flights]
    high[VIBRATION] = np.quantile(x[:, VIBRATION], 0.995)
    x = np.minimum(x, high)
    return Inputs(
        rates=(min(rates), max(rates)),
        lags=np.zeros(0),
        low=x.min(axis=0),
        high=high,
        centre=x.mean(axis=0),
        scale=np.maximum(x.std(axis=0), [0.05] * 3 + [0.1] * 4),
    )


def windows(lengths: list[int], length: int, n: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """(n, length) rows of flights laid end to end, each within one flight; and which that is."""
    sizes = np.array(lengths)
    which = rng.choice(len(sizes), n, p=sizes / sizes.sum())
    first = rng.integers(np.maximum(sizes[which] - length, 0) + 1)
    rows = np.minimum(first[:, None] + np.arange(length), sizes[which, None] - 1)
    return rows + (np.cumsum(sizes) - sizes)[which, None], which


def span_means(x: Floats, n: int) -> Floats:
    """The mean of each n rows in a row; NaN if a quarter or more of them are."""
    sums, counts = (
        np.cumsum(np.vstack([np.zeros(x.shape[1]), y]), axis=0)
        for y in (np.nan_to_num(x), np.isfinite(x))
    )
    count = counts[n:] - counts[:-n]
    return np.where(count > 0.75 * n, (sums[n:] - sums[:-n]) / np.maximum(count, 1), np.nan)
