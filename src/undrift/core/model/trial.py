"""The record of a held-out trial."""

from typing import Literal

from undrift.core.arrays import Checked

Verdict = Literal["wins", "no harm", "supported", "no gain", "outdone", "loses", "unsupported"]
"""The first three keep a candidate. `supported` and `unsupported` mean that too little could be
held out. What is `outdone` won, but another won by more."""


class Trial(Checked):
    """The chain with one candidate against the chain without it, on data left out of the fit."""

    name: str
    measure: str
    """`attitude` drift in rad, or `velocity` drift in m/s."""
    verdict: Verdict
    pieces: int = 0
    """How many recordings or stretches it was tried on."""
    without: float | None = None
    with_it: float | None = None
    """The mean drift over those pieces."""
    interval: tuple[float, float] | None = None
    """The geometric mean of `with_it / without` over the pieces: its lower and upper bound."""

    @property
    def kept(self) -> bool:
        return self.verdict in ("wins", "no harm", "supported")
