"""Array types, and the base of the checked, frozen types that go into files."""

import re
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    GetPydanticSchema,
    PlainSerializer,
    PlainValidator,
    ValidationError,
)
from pydantic_core import core_schema

from undrift.core.compiled import kernel
from undrift.core.errors import UndriftError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Triad = Literal["gyro", "accel"]
TRIADS: dict[Triad, slice] = {"gyro": slice(0, 3), "accel": slice(3, 6)}
"""Where each triad sits in a six-vector."""


def frozen_array(value: Any, *shape: int | None) -> Floats:
    """A read-only, finite float64 array of the given shape, in which None is any length. It is a
    copy, unless the value is such an array already, or a run of its rows."""
    owner = value if getattr(value, "base", None) is None else value.base
    ready = isinstance(owner, np.ndarray) and owner.base is None and not owner.flags.writeable
    try:
        array = np.array(value, dtype=np.float64, order="C", copy=None if ready else True)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("must be an array of numbers") from None
    if array.ndim != len(shape) or any(
        n not in (None, m) for n, m in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"must have shape {shape}, not {array.shape}".replace("None", "n"))
    if not np.isfinite(array).all():
        raise ValueError("must be finite")
    return frozen(array)


def freeze_series(series: Any, **widths: tuple[int, ...]) -> None:
    """Replace a frozen dataclass's `t`, and these fields with a row for each time, by checked,
    read-only arrays."""
    n = np.size(series.t)
    for name, width in {"t": (), **widths}.items():
        if (value := getattr(series, name)) is not None:
            try:
                object.__setattr__(series, name, frozen_array(value, n, *width))
            except ValueError as error:
                raise UndriftError(f"{type(series).__name__}.{name} {error}") from None


def read_only(x: Floats) -> Floats:
    """numba compiles afresh for each layout and writability, so every array is given as one."""
    return frozen(np.ascontiguousarray(x, dtype=np.float64).view())


def frozen(x: Floats) -> Floats:
    """A new array of one's own, made read-only, so that a checked type need not copy it."""
    x.flags.writeable = False
    return x


def norms(x: Floats) -> Floats:
    """Along the last axis. Three times as fast as `np.linalg.norm` on short rows."""
    return np.sqrt(np.einsum("...i,...i", x, x))


def whole_nanoseconds(epoch_ns: int, t: Floats) -> Ints:
    """The stamps of times in seconds since an epoch."""
    return epoch_ns + np.round(t * 1e9).astype(np.int64)


def usual_step(t: NDArray[Any]) -> float:
    """The median step; in a long series, that of a hundred thousand from all through it."""
    every = (len(t) // 100_000) | 1
    return float(np.median(t[1::every] - t[:-1:every]))


@kernel
def step_range(t: NDArray[Any]) -> tuple[float, float]:
    """The shortest step and the longest."""
    least, most = np.inf, -np.inf
    for k in range(1, len(t)):
        least, most = min(least, t[k] - t[k - 1]), max(most, t[k] - t[k - 1])
    return least, most


def _shaped(*shape: int | None) -> PlainValidator:
    return PlainValidator(lambda value: frozen_array(value, *shape))


_Array = Annotated[Floats, GetPydanticSchema(lambda *_: core_schema.any_schema())]
_AS_LIST = PlainSerializer(lambda array: array.tolist())
Vector3 = Annotated[_Array, _shaped(3), _AS_LIST]
Vector6 = Annotated[_Array, _shaped(6), _AS_LIST]
Matrix3 = Annotated[_Array, _shaped(3, 3), _AS_LIST]
Vector = Annotated[_Array, _shaped(None), _AS_LIST]
Matrix = Annotated[_Array, _shaped(None, None), _AS_LIST]


class Checked(BaseModel):
    """Frozen, checked on construction, and strict about unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Like the constructor, but a bad value is an `UndriftError` that names it."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise UndriftError(first_fault(error)) from None

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed, checked again."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**fields | changes)


def first_fault(error: ValidationError) -> str:
    """The first thing that pydantic objects to, as `field: what is wrong`."""
    # A misspelt key also leaves a field missing, and is the more useful of the two to hear of.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        message = "unknown key"
    # Pydantic also puts the names of a union's types in the path.
    field = ".".join(
        str(part) for part in fault["loc"] if not re.search(r"\[|^constrained", str(part))
    )
    return f"{field}: {message}" if field else message
