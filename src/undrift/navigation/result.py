"""What a navigation filter finds."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.logs import Trajectory
from undrift.core.model.sensor import Noise
from undrift.core.result import Result


@dataclass(frozen=True, eq=False)
class Innovations:
    """Of one series of measurements."""

    name: str
    size: int
    t: Floats
    squares: Floats
    """In their own sigmas: each should average `size`."""
    used: Mask
    suspended: Mask
    """Those that were not rejected one by one, but left out because the aid did not hold."""
    fitted: bool = False
    """Whether they are what a fit leaves, and so smaller than that."""

    residuals: Floats | None = None
    """Of ranges and range rates, in m and m/s."""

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
class Estimate:
    """Something about the vehicle or its aids that was found on the way, as it stood at the end."""

    value: Floats
    sigma: Floats
    unit: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Navigation(Result):
    """A trajectory, east-north-up and in SI, with its sigmas and how well its aids fitted."""

    estimator: str
    trajectory: Trajectory
    """At every sample from the estimator's start."""
    t: Floats
    """The epochs at which the next four are given."""
    bias: Floats
    """(epochs, 6) what the estimator finds left in its samples."""
    sigma: Floats
    """(epochs, 15) of position, velocity, attitude about the world's axes, and the biases."""
    inflation: Floats
    """(epochs,) what the noise was multiplied by."""
    noise: Noise
    """As measured or stated, before inflation."""
    innovations: tuple[Innovations, ...]
    blackouts: tuple[Blackout, ...]
    notes: tuple[str, ...]
    divergence: str | None
    """When and why it diverged, if it did."""
    covariance: Floats | None = None
    """(epochs, 15, 15), if it was asked for."""
    origin: Floats | None = None
    """The latitude and longitude in radians, and the height, of the world's origin."""
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """By the name of the option that would give each."""
    fix_errors: Floats = field(default_factory=lambda: np.zeros((0, 4)))
    """(fixes, 4) each one's time, withheld or not, and the antenna's distance from it."""
    reopened: Floats = field(default_factory=lambda: np.zeros(0))
    """The times at which rejected positions were accepted after all."""
    sea_level: float | None = None
    """Its height on the track's datum, where the fixes tell."""
    utc_offset: float = 0.0
    """Seconds to add to the trajectory's stamps for UTC."""
    satellites: Floats | None = None
    """With ranges, (epochs, 3): each one's time, and how many satellites were seen, and used."""
    footprints: Floats | None = None
    """On foot, (stances, 4): each one's time and position."""
    likelihood: float = np.nan
    """The log of the outside measurements', up to a constant."""
    rows: Ints | None = None
    """For each of the trajectory's poses, as `Recording.rows`."""

    @classmethod
    def unaided(cls, trajectory: Trajectory) -> Self:
        """Of strapdown integration, which has no epochs."""
        t, bias, sigma = np.zeros(0), np.zeros((0, 6)), np.zeros((0, 15))
        noise = Noise(density=np.zeros(6), instability=np.zeros(6), walk=np.zeros(6))
        return cls("ins", trajectory, t, bias, sigma, t, noise, (), (), (), None)

    @property
    def diverged(self) -> bool:
        return self.divergence is not None
