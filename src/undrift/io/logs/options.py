"""Reading options: what a log's file does not say itself."""

import math
from typing import Annotated, Any

from pydantic import Field, field_validator

from undrift.core.axes import Axes
from undrift.core.earth import STANDARD_GRAVITY, normal_gravity
from undrift.core.errors import UndriftError
from undrift.core.units import Units
from undrift.io.tables.headers import ACCEL, GYRO, MAG, ROLES


class ReadOptions(Units, Axes):
    """What a log does not say itself: the command line's reading options."""

    columns: tuple[str, ...] | None = None
    """The role of each column by position; `_` skips one."""
    rate: float | None = Field(default=None, ge=0.001, le=1e6)
    """Hz, for a log with no time column."""
    gravity: float | None = Field(default=None, gt=9.6, lt=10)
    """m/s²."""
    latitude: float | None = Field(default=None, ge=-90, le=90)
    """Degrees. Gives gravity, unless that is given too."""
    height: float | None = Field(default=None, ge=-500, le=10_000)
    """Metres above the sea, for gravity by latitude."""
    table_rates: tuple[Annotated[float, Field(ge=0.01, le=5000)], ...] | None = None
    """°/s: the steady rates that a table was commanded to turn at."""

    topic: str | None = None
    """Which IMU of a bag or a flight log, or which sheet of a workbook."""
    pose_topic: str | None = None
    """Which poses in that log are its reference."""

    @field_validator("gyro_unit", "accel_unit", "time_unit", mode="before")
    @classmethod
    def _any_case(cls, unit: Any) -> Any:
        return unit.strip().lower() if isinstance(unit, str) else unit

    @field_validator("topic", mode="before")
    @classmethod
    def _as_text(cls, topic: Any) -> Any:
        return str(topic) if isinstance(topic, int) else topic

    @field_validator("columns", "table_rates", mode="before")
    @classmethod
    def _split(cls, items: Any) -> Any:
        return str(items).split(",") if isinstance(items, str | int | float) else items

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if columns is None:
            return None
        columns = tuple(role.strip().lower() for role in columns)
        roles = [role for role in columns if role != "_"]
        needed = {*GYRO, *(role for triad in (ACCEL, MAG) if {*triad} & {*roles} for role in triad)}
        if len(set(roles)) < len(roles) or not needed <= set(roles) <= set(ROLES):
            raise ValueError(
                "must name each of gx,gy,gz once, and may add t, ax,ay,az, mx,my,mz, temp, label, _"
            )
        return columns

    @property
    def local_gravity(self) -> float:
        if self.height is not None and self.latitude is None:
            raise UndriftError("--height gives gravity only together with --latitude")
        if self.latitude is not None and self.gravity is None:
            return normal_gravity(math.radians(self.latitude), self.height or 0.0)
        return self.gravity or STANDARD_GRAVITY
