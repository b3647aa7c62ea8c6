"""The state and the parameters of kernels: a NumPy record to numba, and a struct in C.

    class Filter(Record):
        started: bool
        due_ns: Long
        P: Annotated[Floats, 6, 6]
        taps: Annotated[Floats, Length("tap_count", 64)]

A field is a float, an int, a bool, a `Long`, another record, or an array.
"""

from functools import cache
from inspect import get_annotations
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, get_args, get_origin

import numba
import numpy as np

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError

Long = Annotated[int, "int64_t"]
"""An int has 32 bits in C, unless its annotation names another type."""


class Length(NamedTuple):
    """An array's length that differs between calibrations.

    Python reserves the capacity, so that numba compiles once. C reserves only the value of the
    parameter of this name: the one beside the array, or else the nearest above it. State and
    parameters are matched by their paths.
    """

    name: str
    capacity: int


class Field(NamedTuple):
    kind: Any
    """float, int, bool or a `Record`."""
    shape: tuple[int | Length, ...]
    c_type: str | None

    @classmethod
    def of(cls, annotation: Any) -> "Field":
        kind, *extras = (
            get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        )
        return cls(
            float if kind == Floats else int if kind == Ints else kind,
            tuple(x for x in extras if not isinstance(x, str)),
            next((x for x in extras if isinstance(x, str)), None),
        )


class Record:
    """Starts as zeros. Kernels take `record.array[0]`, which has the same attributes."""

    fields: ClassVar[dict[str, Field]]
    dtype: ClassVar[np.dtype[np.void]]
    array: Any

    def __init_subclass__(cls) -> None:
        cls.fields = {name: Field.of(x) for name, x in get_annotations(cls).items()}
        layout = [
            (
                name,
                kind.dtype if issubclass(kind, Record) else np.dtype(kind),
                tuple(n.capacity if isinstance(n, Length) else n for n in shape),
            )
            for name, (kind, shape, _) in cls.fields.items()
        ]
        cls.dtype = np.dtype(layout, align=True)

    def __init__(self, array: Any = None) -> None:
        vars(self)["array"] = np.zeros(1, self.dtype) if array is None else array

    @classmethod
    @cache
    def array_type(cls) -> Any:
        """What numba calls `array`."""
        return numba.typeof(np.zeros(0, cls.dtype))

    if not TYPE_CHECKING:  # so that a misspelt field is an error

        def __getattr__(self, name):
            if name not in self.fields:
                raise AttributeError(name)
            kind, values = self.fields[name].kind, self.array[name]
            return kind(values) if issubclass(kind, Record) else values[0]

        def __setattr__(self, name, value):
            """An array with a `Length` is filled from its start."""
            field, shape = self.array[name], np.shape(value)
            if any(n > most for n, most in zip(shape, field.shape[1:], strict=False)):
                raise UndriftError(
                    f"the calibration's {name} are too many: {shape}, with room for "
                    f"{field.shape[1:]}. Fit a smaller model."
                )
            field[(0, *map(slice, shape))] = value
