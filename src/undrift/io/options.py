"""Reading options: what a log's file does not say itself."""

import math
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator

from undrift.core.arrays import first_fault
from undrift.core.earth import STANDARD_GRAVITY, normal_gravity
from undrift.core.errors import UndriftError
from undrift.core.units import Units
from undrift.io.headers import ACCEL, GYRO, ROLES


class ReadOptions(Units):
    columns: tuple[str, ...] | None = None
    """The role of each column by position; `_` skips one."""
    rate: float | None = Field(default=None, ge=0.001, le=1e6)
    """Hz, for a log with no time column."""
    gravity: float | None = Field(default=None, gt=9.6, lt=10)
    """m/s²."""
    latitude: float | None = Field(default=None, ge=-90, le=90)
    """Degrees. Gives gravity, unless that is given too."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Like the constructor, but a bad value is an `UndriftError` that names it."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise UndriftError(first_fault(error)) from None

    @field_validator("gyro_unit", "accel_unit", "time_unit", mode="before")
    @classmethod
    def _any_case(cls, unit: Any) -> Any:
        return unit.strip().lower() if isinstance(unit, str) else unit

    @field_validator("columns", mode="before")
    @classmethod
    def _split(cls, columns: Any) -> Any:
        return columns.split(",") if isinstance(columns, str) else columns

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if columns is None:
            return None
        columns = tuple(role.strip().lower() for role in columns)
        roles = [role for role in columns if role != "_"]
        if len(set(roles)) < len(roles) or not {*GYRO, *ACCEL} <= set(roles) <= set(ROLES):
            raise ValueError("must name each of gx,gy,gz,ax,ay,az once, and may add t, temp and _")
        return columns

    @property
    def local_gravity(self) -> float:
        if self.latitude is not None and self.gravity is None:
            return normal_gravity(math.radians(self.latitude))
        return self.gravity or STANDARD_GRAVITY
