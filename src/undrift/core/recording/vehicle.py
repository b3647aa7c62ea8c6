"""How the IMU sits in its vehicle, and how good the aids to navigation are."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from undrift.core.arrays import Checked, Floats, freeze_series

_Metres = Annotated[float, Field(ge=-100, le=100)]
_Vector = tuple[_Metres, _Metres, _Metres]
_Sigma = Annotated[float, Field(ge=1e-5, le=1e4)]


class Vehicle(Checked):
    """Vectors are in the IMU's axes, from the IMU. The filter estimates the geometry and the
    latency; one that is given here is its prior."""

    antenna: _Vector | None = None
    gnss_latency: float | None = Field(default=None, ge=-1, le=1)
    """Seconds by which the fixes' stamps are late."""
    gnss_cep: _Sigma | None = None
    """m, in place of the sigmas that the fixes report."""
    forward: _Vector | None = None
    """The way that a wheeled vehicle rolls."""
    no_side_slip: bool = True
    """Whether to use that constraint while the motion supports it."""
    axle: _Vector | None = None
    """The middle of the axle that does not steer."""
    slip_sigma: _Sigma = 0.1
    """m/s."""
    pose_sigma_m: _Sigma = 0.05
    pose_sigma_deg: _Sigma = 1.0

    @field_validator("antenna", "forward", "axle", mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (axis := value.strip().lower().lstrip("+")).lstrip("-") in ("x", "y", "z"):
            return [(1 - 2 * axis.count("-")) * (a == axis[-1]) for a in "xyz"]
        return value.split(",")

    @field_validator("forward")
    @classmethod
    def _a_direction(cls, value: _Vector | None) -> _Vector | None:
        if value is not None and not any(value):
            raise ValueError("must not be zero")
        return value

    def overruled(self, **values: Any) -> Self:
        """With those of these that are not None."""
        return self.of(
            **dict(self) | {k: value for k, value in values.items() if value is not None}
        )


@dataclass(frozen=True, eq=False)
class WheelSpeed:
    """(n,) speeds in m/s, at times `t` in seconds since `epoch_ns`."""

    t: Floats
    """(n,) seconds since `epoch_ns`."""
    speed: Floats
    """(n,) m/s."""
    epoch_ns: int = 0

    def __post_init__(self) -> None:
        freeze_series(self, speed=())
