"""What every kind of evidence produces, and all that the solver and the network see of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from undrift.core.arrays import TRIADS, Floats, Ints, Mask, Triad
from undrift.core.logs import ImuLog
from undrift.core.series import all_within
from undrift.preprocess.rests import ACCEL_LIMIT, GYRO_LIMIT

EVENTS = {
    "turn": np.radians(0.2),
    "angle": np.radians(0.5),
    "face": np.radians(0.3),
    "axis": np.radians(0.3),
}
"""The kinds that come once a turn or a pose, and not in spans of a chosen length. They may be
too few to show their own noise, so each has the sigma in radians that hands achieve."""

FIXTURE = ("face", "axis")
"""The kinds that tell how the axes lie. Their errors are the fixture's more than the sensor's."""


class Group(NamedTuple):
    """Residuals of one group are taken to be equally noisy."""

    kind: str
    triad: Triad
    span: float


@dataclass(frozen=True, eq=False)
class Residuals:
    """One triad's mean error over n spans of time, and how that depends on the samples.

    Adding the six-vector `e[k]` to the samples in each block k changes the flattened `values`
    by `operator @ e.ravel()`, to first order.
    """

    kind: str
    triad: Triad
    span: float
    """The nominal length of the spans, in seconds; zero for events."""
    values: Floats
    """(n, 3) corrected minus true, in rad/s or m/s², in body axes."""
    operator: sparse.csr_array
    """(3n, 6 blocks)."""
    first: Ints
    last: Ints
    """(n,) each span's first and last block."""
    truth: Floats
    """(blocks, 6) the best knowledge of the true signal."""
    nuisance: sparse.csr_array
    """(3n, m) the effect of unknowns that are not the sensor's, per sigma of their priors.
    All lengths of span share them."""
    removed: Floats | None = None
    """(m,) an estimate of those unknowns that `values` is already rid of. Both triads share
    unknowns that come with one."""
    axes: Floats | None = None
    """(n, k, 3) takes each value to k components with noises of their own; None for body axes."""

    @property
    def group(self) -> Group:
        return Group(self.kind, self.triad, self.span)

    def within(self, blocks: Mask) -> Self:
        """Only the spans that lie wholly in these blocks."""
        keep = all_within(blocks, self.first, self.last)
        if keep.all():
            return self
        rows = np.repeat(keep, 3)
        return replace(
            self,
            values=self.values[keep],
            operator=self.operator[rows],
            first=self.first[keep],
            last=self.last[keep],
            nuisance=self.nuisance[rows],
            axes=None if self.axes is None else self.axes[keep],
        )


class Evidence(Protocol):
    """Something that is known about a recording's true motion."""

    def residuals(self, corrected: ImuLog, spans: tuple[float, ...]) -> list[Residuals]:
        """How a corrected log disagrees with it, over spans of each of these lengths."""


def cover(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """The span and the block of every pair in which a span covers a block, span by span."""
    counts = last - first + 1
    span = np.repeat(np.arange(len(first)), counts)
    return span, np.arange(len(span)) + np.repeat(first + counts - np.cumsum(counts), counts)


def block_matrix(row: Ints, column: Ints, gains: Floats, n: int, m: int) -> sparse.csr_array:
    """n by m small matrices, zero but for the `gains` at these places. Rows must not decrease."""
    starts = np.searchsorted(row, np.arange(n + 1))
    shape = (n * gains.shape[1], m * gains.shape[2])
    matrix = sparse.bsr_array((gains, column, starts), shape=shape).tocsr()
    matrix.eliminate_zeros()
    return matrix


def on_triad(
    triad: Triad, span: Ints, block: Ints, gains: Floats, n: int, blocks: int
) -> sparse.csr_array:
    """An operator with a 3x3 gain on one triad for each pair from `cover`."""
    return block_matrix(span, 2 * block + (triad == "accel"), gains, n, 2 * blocks)


def averaging(triad: Triad, first: Ints, last: Ints, blocks: int) -> sparse.csr_array:
    """The operator that takes one triad's mean over each span."""
    lengths = np.repeat(last - first + 1, 3)
    row, block = cover(np.repeat(first, 3), np.repeat(last, 3))
    columns = 6 * block + TRIADS[triad].start + row % 3
    starts = np.concatenate([[0], np.cumsum(lengths)])
    return sparse.csr_array((1 / lengths[row], columns, starts), (len(lengths), 6 * blocks))


def tile(runs: Ints, length: int) -> tuple[Ints, Ints, Ints]:
    """Cut (n, 2) runs of blocks into whole spans: each span's run, first block and last."""
    run, k = cover(np.zeros(len(runs), np.int64), (runs[:, 1] - runs[:, 0]) // length - 1)
    first = runs[run, 0] + k * length
    return run, first, first + length - 1


def excited(means: Floats) -> Floats:
    """(blocks, 6) means, held constant in the directions in which they vary no more than a sensor
    at rest may. Regressing on noise would let the solver shrink it by inflating a scale factor."""
    triads = []
    for x, limit in zip(np.hsplit(means, 2), (GYRO_LIMIT, ACCEL_LIMIT), strict=True):
        centre = x.mean(axis=0)
        variance, directions = np.linalg.eigh(np.cov(x.T))
        moving = directions[:, variance > limit**2]
        triads.append(centre + (x - centre) @ moving @ moving.T)
    return np.hstack(triads)


def no_nuisance(n: int) -> sparse.csr_array:
    return sparse.csr_array((3 * n, 0))
