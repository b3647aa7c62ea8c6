"""How the networks are sized and trained."""

import math
from typing import Literal, Self

from pydantic import Field

from undrift.chain.footprint import added_flash_bytes, flash_bytes
from undrift.core.arrays import Checked
from undrift.core.errors import UndriftError
from undrift.core.model.network import TEMPERATURE
from undrift.core.model.sensor import LAGS

MOTION_STEPS, MOTION_HIDDEN = 500, 32
SATURATION_STEPS, SATURATION_HIDDEN = 500, 16


class Training(Checked):
    """The defaults serve every sensor."""

    recipe: Literal["default", "published"] = "default"
    hidden: int = Field(default=32, ge=1, le=512)
    layers: int = Field(default=1, ge=1, le=4)
    steps: int = Field(default=800, ge=1)
    """The most optimiser steps, or epochs of the published recipe. Validation chooses the stop."""
    checks: int = Field(default=16, ge=1)
    """How many times along the way the network is validated, and progress saved."""
    learning_rate: float = Field(default=3e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    sparsity: float = Field(default=0.03, ge=0)
    """The price of using an input at all. Idle inputs only help to memorise recordings."""
    streams: int = Field(default=16, ge=1)
    """Places in the recordings that are trained on side by side."""
    folds: int = Field(default=6, ge=1)
    """The most folds that the network is validated on."""

    motion: bool = True
    """Whether to try the motion network, where a reference or GNSS gives the velocity."""
    saturation: bool = True
    """Whether to try the saturation network, where a gyro on a foot clips."""

    @classmethod
    def preset(cls, name: str) -> Self:
        if name not in ("default", "published"):
            raise UndriftError(f"no preset {name!r}. Give --preset default or published.")
        if name == "default":
            return cls()
        return cls(recipe="published", hidden=64, layers=2, steps=120, learning_rate=5e-4, folds=1)

    def within(self, flash_kb: float, temperature: bool = True) -> Self:
        """With networks small enough for the whole chain, as int16 C, to fit this flash. The
        others get what the residual one leaves."""
        inputs = TEMPERATURE + (1 + len(LAGS)) * temperature
        for hidden in range(self.hidden, 3, -1):
            if (spare := 1024 * flash_kb - flash_bytes(inputs, hidden, self.layers, 16)) >= 0:
                needed = added_flash_bytes(MOTION_HIDDEN, 16)
                motion = self.motion and spare >= needed
                fits = spare - motion * needed >= added_flash_bytes(SATURATION_HIDDEN, 16)
                return self.but(hidden=hidden, motion=motion, saturation=self.saturation and fits)
        least = flash_bytes(inputs, 4, self.layers, 16) / 1024
        raise UndriftError(
            f"the smallest network needs {math.ceil(least)} KB. Allow that, or give --no-network."
        )

    @property
    def pretraining_steps(self) -> int:
        """If there are recordings for that."""
        return max(self.steps // 2, 1)

    @property
    def motion_steps(self) -> int:
        return min(self.steps, MOTION_STEPS) if self.recipe == "default" else MOTION_STEPS

    @property
    def saturation_steps(self) -> int:
        return min(self.steps, SATURATION_STEPS) if self.recipe == "default" else SATURATION_STEPS

    @property
    def stops(self) -> list[int]:
        """The steps at which the network is checked: closer together early on."""
        shares = [(k / self.checks) ** 1.5 for k in range(1, self.checks + 1)]
        return sorted({max(1, round(self.steps * share)) for share in shares})
