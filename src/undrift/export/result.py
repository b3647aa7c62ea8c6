"""What an export is made from, and what it gives."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from undrift.core.arrays import Checked
from undrift.core.model.sensor import Noise


class ExportOptions(Checked):
    rate: float | None = Field(default=None, gt=0, le=1e6)
    """Hz, in place of the rate that the calibration was fitted at."""
    topic: str | None = Field(default=None, pattern=r"^[\w/~]{1,200}$")
    noise: Noise | None = None
    """In place of the calibration's own."""
    inflate: float = Field(default=1.0, ge=1e-3, le=1e3)
    instance: int | None = Field(default=None, ge=0, le=4)
    """Which of an autopilot's IMUs, from 0."""
    gyro_id: int | None = Field(default=None, ge=1, lt=2**31)
    accel_id: int | None = Field(default=None, ge=1, lt=2**31)
    mag_id: int | None = Field(default=None, ge=1, lt=2**31)
    precision: Literal["float32", "int16", "int8"] = "float32"
    use: Literal["apply", "attitude"] = "apply"
    """The C runs one chain, with the networks that won this use."""
    prefix: str = Field(default="undrift", pattern=r"^[a-z][a-z0-9]*(_[a-z0-9]+)*$", max_length=24)
    """Of the C's files and symbols."""


@dataclass(frozen=True)
class Export:
    content: bytes | dict[str, str]
    """One file, or a folder's files by name."""
    notes: list[str]
    """What was lost, and what is left to do."""
