"""How the network is sized and trained."""

from pydantic import Field

from undrift.core.arrays import Checked


class Training(Checked):
    """The defaults serve every sensor."""

    hidden: int = Field(default=32, ge=1, le=512)
    layers: int = Field(default=1, ge=1, le=4)
    steps: int = Field(default=800, ge=1)
    """The most optimiser steps; validation chooses where to stop."""
    checks: int = Field(default=16, ge=1)
    """How many times along the way the network is validated, and progress saved."""
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    sparsity: float = Field(default=0.03, ge=0)
    """The price of using an input at all. Idle inputs only help to memorise recordings."""
    streams: int = Field(default=16, ge=1)
    """Places in the recordings that are trained on side by side."""

    @property
    def stops(self) -> list[int]:
        """The steps at which the network is checked: closer together early on."""
        shares = [(k / self.checks) ** 1.5 for k in range(1, self.checks + 1)]
        return sorted({max(1, round(self.steps * share)) for share in shares})
