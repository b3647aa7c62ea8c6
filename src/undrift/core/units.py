"""The units that logs come in. Only `undrift.io` converts them."""

from typing import Literal

from pydantic import Field, PositiveFloat

from undrift.core.arrays import Checked

GyroUnit = Literal["rad/s", "deg/s", "counts"]
AccelUnit = Literal["m/s2", "g", "counts"]
TimeUnit = Literal["s", "ms", "us", "ns"]


class Units(Checked):
    """A log's units, as far as they are known."""

    gyro_unit: GyroUnit | None = None
    accel_unit: AccelUnit | None = None
    time_unit: TimeUnit | None = None
    gyro_counts: PositiveFloat | None = None
    """Counts per °/s."""
    accel_counts: PositiveFloat | None = None
    """Counts per g."""
    gyro_zero: float | None = None
    accel_zero: float | None = None
    """The count that stands for zero."""


class LogFormat(Checked):
    """The units that a file with these column names was read in."""

    columns: tuple[str, ...]
    units: Units
    decided: dict[str, str] = Field(default_factory=dict)
    """How each of `gyro_unit`, `accel_unit` and `time_unit` was decided."""
    corrected: bool = False
    """Whether `apply` wrote the file."""
