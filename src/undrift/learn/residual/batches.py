"""Batches that walk through the recordings, so that the LSTM's state carries on as in use."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from undrift.core.arrays import Floats, Ints, Mask
from undrift.learn.residual.dataset import Dataset

LENGTH = 320
"""Blocks in each stream of a batch: how far gradients reach back."""

RESTART = 0.15
"""The chance at each step that a stream jumps elsewhere and starts afresh."""

JUMP = 0.02  # the chance at each block that the false bias changes
DITHER = np.repeat([0.02, 0.1], 3)
"""rad/s and m/s²: the least false bias put on the inputs."""


@dataclass(frozen=True, eq=False)
class Batch:
    x: Floats
    """(streams, LENGTH, features)."""
    fresh: Mask
    """(streams,) those that start from a zero state."""
    values: Floats
    operator: sparse.csr_array
    """Acts on the flattened outputs."""
    nuisance: sparse.csr_array
    weight: Floats


def next_batch(
    data: Dataset, cursors: Ints, rng: np.random.Generator, pretraining: bool = False
) -> Batch:
    """Advances `cursors`, the next block of each stream; -1 for a stream that must restart."""
    fresh = (cursors < 0) | (rng.random(len(cursors)) < RESTART)
    # Restart where there is evidence, up to a batch's length before it or at power-up.
    target = rng.choice(data.in_phase(data.first, pretraining), len(cursors))
    begin = data.starts[np.searchsorted(data.starts, target, "right") - 1]
    cursors[fresh] = np.maximum(begin, target - rng.integers(1, LENGTH, len(cursors)))[fresh]
    end = data.starts[np.searchsorted(data.starts, cursors, "right")]
    x = data.x[np.minimum(cursors[:, None] + np.arange(LENGTH), end[:, None] - 1)]
    x[:, :, :6] += _dither(data, len(cursors), rng)

    # The output for block k corrects block k + 1.
    rows = []
    for cursor, stop in zip(cursors, np.minimum(cursors + LENGTH + 1, end), strict=True):
        within = np.arange(*np.searchsorted(data.first, [cursor + 1, stop]))
        rows.append(within[data.last[within] < stop])
    chosen = np.concatenate(rows)
    shift = np.repeat(6 * (np.arange(len(cursors)) * LENGTH - cursors - 1), list(map(len, rows)))
    part = data.operator[chosen]
    operator = sparse.csr_array(
        (part.data, part.indices + np.repeat(shift, np.diff(part.indptr)), part.indptr),
        shape=(len(chosen), 6 * LENGTH * len(cursors)),
    )
    cursors[:] = np.where(cursors + 1.25 * LENGTH < end, cursors + LENGTH, -1)
    values, nuisance, weight = data.values[chosen], data.nuisance[chosen], data.weight[chosen]
    return Batch(x, fresh, values, operator, nuisance, weight)


def _dither(data: Dataset, streams: int, rng: np.random.Generator) -> Floats:
    """False bias, far larger than any real error, that jumps every few seconds.

    It is absent from the labels, so the network cannot read an error off its input, nor
    tell recordings apart by their turn-on bias.
    """
    jumps = rng.random((streams, LENGTH)) < JUMP
    jumps[:, 0] = True
    size = np.maximum(DITHER, np.repeat([3, 1], 3) * data.bound)
    levels = rng.standard_normal((jumps.sum(), 6)) * size / data.inputs.scale[:6]
    return levels[np.cumsum(jumps).reshape(jumps.shape) - 1]
