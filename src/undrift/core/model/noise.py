"""What an Allan analysis finds. SI, with u standing for rad/s or m/s²."""

import numpy as np
from pydantic import Field

from undrift.core.arrays import TRIADS, Checked, Floats, Matrix, Vector
from undrift.core.errors import UndriftError
from undrift.core.model.sensor import Noise
from undrift.core.result import Result

TERMS = ("quantisation", "noise_density", "bias_instability", "random_walk", "ramp")
WALK, RAMP = TERMS.index("random_walk"), TERMS.index("ramp")


def allan_variances(terms: Floats, tau: Floats) -> Floats:
    """(taus, 5) what each of `TERMS` adds to the Allan variance."""
    shapes = [3 / tau**2, 1 / tau, np.full_like(tau, 2 * np.log(2) / np.pi), tau / 3, tau**2 / 2]
    return np.column_stack(shapes) * np.square(terms)


class Interval(Checked):
    """A 95% interval. `value` is None where it reaches zero, so that the log only bounds it.
    `high` is None too where the log says nothing about it."""

    value: float | None
    low: float
    high: float | None


UNKNOWN = Interval(value=None, low=0, high=None)


Axes = tuple[Interval, Interval, Interval]


class NoiseTerms(Checked):
    """Of one triad."""

    quantisation: Axes
    """Q in u·s: white noise on the integral."""
    noise_density: Axes
    """N in u/√Hz."""
    bias_instability: Axes
    """B in u."""
    random_walk: Axes
    """K in u/√s."""
    ramp: Axes
    """R in u/s: the size of a steady drift."""


class AllanCurve(Checked):
    """(taus, 6) overlapping deviations with their 95% intervals, and the fitted terms' curve."""

    tau: Vector
    deviation: Matrix
    low: Matrix
    high: Matrix
    fitted: Matrix


class NoiseAnalysis(Result, Checked):
    """The Allan deviation of a log at rest, and the noise terms of each axis, in SI."""

    name: str
    gyro: NoiseTerms
    accel: NoiseTerms
    used_s: float
    band_hz: Vector
    """(6,) the highest frequency fitted: below Nyquist where the log is filtered or shaken."""
    record_s: float | None
    """How long a log should be to give every random walk to about 30%; None if this one does."""
    notes: tuple[str, ...]
    unmeasured: str | None = None
    """Why the noise of some axes that the sensor has is unknown."""
    curve: AllanCurve
    corrected: "NoiseAnalysis | None" = Field(default=None)
    """The same after a calibration, if one was given."""

    @property
    def noise(self) -> Noise:
        """For a filter. Where a term is only bounded, the bound stands in: zero would be unsafe.
        It is zero for an accelerometer that the log does not have."""
        if self.unmeasured:
            raise UndriftError(f"{self.name}: {self.unmeasured}")

        def six(term: str) -> Floats:
            found = [i for triad in TRIADS for i in getattr(getattr(self, triad), term)]
            return np.array([i.value or i.high or 0.0 for i in found])

        return Noise(
            density=six("noise_density"),
            instability=six("bias_instability"),
            walk=six("random_walk"),
        )
