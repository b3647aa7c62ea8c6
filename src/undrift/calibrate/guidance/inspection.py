"""What `inspect` finds in a recording. All is SI."""

from undrift.core.arrays import Checked, Vector3
from undrift.core.result import Result
from undrift.core.units import LogFormat


class Prospect(Checked):
    """What a fit to this recording alone would give."""

    rests: int
    rest_s: float
    poses: tuple[Vector3, ...]
    """Which way was up at rest, as distinct unit vectors."""
    turns: int
    table_s: float
    reference_s: float
    motion_s: float
    observable: dict[str, str]
    """The axes, as in `xz`, of each group of parameters that it reveals."""
    advice: tuple[str, ...]


class Inspection(Result, Checked):
    """What a recording holds, in SI, and what is wrong with it."""

    name: str
    samples: int
    rate_hz: float
    duration_s: float
    jitter_s: float
    """The standard deviation of the steps in time, gaps apart."""
    gaps: int
    gap_s: float
    gyro_mean: Vector3
    accel_mean: Vector3 | None
    temperature: tuple[float, float] | None
    """The lowest and the highest, in °C."""
    poses: int
    """In its reference."""
    fixes: int
    clipped: int
    """Samples at what looks like the end of a range."""
    spikes: int
    format: LogFormat | None
    notes: tuple[str, ...]
    """Every inference and repair made in reading."""
    problems: tuple[str, ...]
    calibrates: Prospect | None
    refusal: str | None
    """Why `fit` would refuse it, if it would."""
