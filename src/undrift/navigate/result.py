"""What a navigation filter finds."""

from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.model.sensor import Noise
from undrift.core.recording.logs import Trajectory


@dataclass(frozen=True, eq=False)
class Innovations:
    """Of one series of measurements."""

    name: str
    size: int
    t: Floats
    squares: Floats
    """In their own sigmas: each should average `size`."""
    used: Mask
    fitted: bool = False
    """Whether they are what a fit leaves, and so smaller than that."""

    @property
    def consistency(self) -> float:
        """Their mean over that, among those used. Above 1, the filter is overconfident."""
        return float(np.mean(self.squares[self.used])) / self.size if self.used.any() else np.nan


@dataclass(frozen=True)
class Blackout:
    start: float
    stop: float
    """In the log's seconds."""
    horizontal_m: float | None
    """The error at the last fix that was withheld, if there was one."""
    sigma_m: float


@dataclass(frozen=True, eq=False)
class Navigation:
    estimator: str
    trajectory: Trajectory
    """At every sample from the filter's start."""
    t: Floats
    """The epochs at which the next four are given."""
    bias: Floats
    """(epochs, 6) what the filter finds left in its samples."""
    sigma: Floats
    """(epochs, 15) of position, velocity, attitude about the world's axes, and the biases."""
    inflation: Floats
    """(epochs,) what the noise was multiplied by."""
    covariance: Floats | None
    """(epochs, 15, 15), if it was asked for."""
    noise: Noise
    """As measured or stated, before inflation."""
    innovations: tuple[Innovations, ...]
    blackouts: tuple[Blackout, ...]
    fix_errors: Floats
    """(fixes, 4) each one's time, withheld or not, and the trajectory's distance from it."""
    reopened: Floats
    """The times at which rejected positions were believed after all."""
    diverged: bool
    likelihood: float
    """The log of the measurements', up to a constant."""
    notes: tuple[str, ...]
