"""The units that logs come in. Only `undrift.io` converts them."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, PositiveFloat

from undrift.core.arrays import Checked
from undrift.core.axes import AS_LOGGED, Axes

GyroUnit = Literal["rad/s", "deg/s", "mdps", "rad", "deg", "counts"]
AccelUnit = Literal["m/s2", "g", "mg", "m/s", "counts"]
"""Radians, degrees and m/s are those of increments."""
TimeUnit = Literal["s", "ms", "us", "ns"]
GAUSS = 100.0  # µT
Z_95 = 1.96  # sigmas in half of a 95% interval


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
    signed_bits: Literal[16, 32] | None = None
    """The width of signed counts that were printed as if they were unsigned."""


class Autopilot(Checked):
    """What a flight log shows of the autopilot that wrote it."""

    orientation: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """Degrees of roll, pitch and yaw: from its board's axes to those of the samples."""
    restored: bool = False
    """Whether its own calibration has been taken back out of the samples."""
    thinned: str | None = None
    """If it logged only some samples, which aliases their noise: how, and the cure."""
    mag_id: int | None = None
    """PX4's ID of the magnetometer."""
    slots: dict[str, int] = Field(default_factory=dict)
    """Which of PX4's numbered sets of parameters, such as CAL_ACC, belong to these devices."""


class LogFormat(Checked):
    """The units that a file with these column names was read in."""

    columns: tuple[str, ...]
    units: Units
    axes: Axes = AS_LOGGED
    decided: dict[str, str] = Field(default_factory=dict)
    """How each of `gyro_unit`, `accel_unit` and `time_unit` was decided."""
    topic: str | None = None
    """Which of a bag's or a flight log's sensors was read."""
    device_ids: tuple[int, int] | None = None
    """The gyro's and the accelerometer's, in a flight log."""
    processed: str | None = None
    """What an autopilot had done to the samples that cannot be undone."""
    autopilot: Autopilot | None = None
    roles: tuple[str, ...] | None = None
    """The --columns that it was read with."""
    width: int | None = None
    rate: float | None = None
    """The --rate, if it has no clock."""
    corrected: bool = False
    """Whether `apply` wrote the file."""


def remembered_axes(known: Iterable[LogFormat], columns: tuple[str, ...] | None = None) -> Axes:
    """Those of the raw logs with these columns, or else of all, as far as they agree."""
    raw = [f for f in known if not f.corrected]
    alike = [f for f in raw if f.columns == columns] or raw
    seen = {name: {getattr(f.axes, name) for f in alike} for name in Axes.model_fields}
    return Axes(**{name: axes.pop() for name, axes in seen.items() if len(axes) == 1})
