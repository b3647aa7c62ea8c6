"""What every kind of evidence produces, and all that the solver and the network see of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse

from undrift.core.arrays import Floats, Ints, Mask, Triad
from undrift.core.logs import ImuLog


class Group(NamedTuple):
    """Residuals of one group are taken to be equally noisy."""

    kind: str
    triad: Triad
    span: float


@dataclass(frozen=True, eq=False)
class Residuals:
    """One triad's mean error over n spans of time, and how that depends on the samples.

    Adding `e[k]` to the triad's samples in each block k changes the flattened `values` by
    `operator @ e.ravel()`, to first order.
    """

    kind: str
    triad: Triad
    span: float
    """The nominal length of the spans, in seconds."""
    values: Floats
    """(n, 3) corrected minus true, in rad/s or m/s², in body axes."""
    operator: sparse.csr_array
    """(3n, 3 blocks)."""
    first: Ints
    last: Ints
    """(n,) each span's first and last block."""
    truth: Floats
    """(blocks, 6) the best knowledge of the true signal."""
    nuisance: sparse.csr_array
    """(3n, m) the effect of unknowns that are not the sensor's, per sigma of their priors."""

    @property
    def group(self) -> Group:
        return Group(self.kind, self.triad, self.span)

    def within(self, blocks: Mask) -> Self:
        """Only the spans that lie wholly in these blocks."""
        outside = np.concatenate([[0], np.cumsum(~blocks)])
        keep = outside[self.last + 1] == outside[self.first]
        rows = np.repeat(keep, 3)
        return replace(
            self,
            values=self.values[keep],
            operator=self.operator[rows],
            first=self.first[keep],
            last=self.last[keep],
            nuisance=self.nuisance[rows],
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


def block_operator(span: Ints, block: Ints, gains: Floats, n: int, blocks: int) -> sparse.csr_array:
    """The (3n, 3 blocks) matrix with a 3x3 gain for each pair from `cover`."""
    starts = np.searchsorted(span, np.arange(n + 1))
    operator = sparse.bsr_array((gains, block, starts), shape=(3 * n, 3 * blocks)).tocsr()
    operator.eliminate_zeros()
    return operator
