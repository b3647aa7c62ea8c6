"""The types of translated values. A scalar's is its name in C."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args, get_origin

import numpy as np

from undrift.core.records import Long, Record

INTEGERS = ("bool", "int8_t", "uint8_t", "int16_t", "int", "int32_t", "int64_t")
"""From narrow to wide. `int` is for loop counters and small literals, and may have 16 bits."""
SCALARS = (*INTEGERS, "float")


class Unsupported(Exception):
    """A kernel has left the subset that can be written as C."""


@dataclass(frozen=True)
class Array:
    element: str
    shape: tuple[int | None, ...]
    const: bool = False


@dataclass(frozen=True)
class Tuple:
    items: tuple["Type", ...]

    @property
    def uniform(self) -> bool:
        return len(set(self.items)) == 1


@dataclass(frozen=True)
class Struct:
    kind: type[Record]
    fields: tuple[tuple[str, "Type"], ...]
    path: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Constants:
    """The record at this path in the parameters. It has a value in C only if it is loaded."""

    path: tuple[str, ...]


Type = str | Array | Tuple | Struct | Constants | None


class Value(NamedTuple):
    """An expression in C."""

    code: str
    type: Type
    operator: str = ""
    """The outermost, which decides where it needs parentheses."""
    known: Any = None
    """What it is in Python, if that is known before it runs."""
    items: tuple["Value", ...] = ()
    """Of a tuple that is written out."""
    root: str = ""
    """The local array that it is a part of, or the module in which its name was found."""


def widest(*types: Type) -> str:
    if not all(x in SCALARS for x in types):
        raise Unsupported("this needs numbers")
    return SCALARS[max(map(SCALARS.index, types))]


def for_local(kind: Type) -> Type:
    """What a variable that starts from a value of this type must hold."""
    if isinstance(kind, Tuple):
        return Tuple(tuple(map(for_local, kind.items)))
    if isinstance(kind, Array):
        return Array(kind.element, (None, *kind.shape[1:]), kind.const)
    return widest(kind, "int32_t") if kind in INTEGERS[1:] else kind


def annotated(annotation: Any) -> Type:
    """The type that an annotation fixes, if it does."""
    if get_origin(annotation) is tuple:
        items = tuple(map(annotated, get_args(annotation)))
        return Tuple(items) if all(items) else None
    return "int64_t" if annotation == Long else {float: "float", bool: "bool"}.get(annotation)


def literal(x: Any) -> Value:
    x = x.item() if isinstance(x, np.generic) else x
    if isinstance(x, bool):
        return Value(str(x).lower(), "bool", known=x)
    sign = "-" if x < 0 else ""
    if isinstance(x, int):
        kind = "int" if abs(x) < 2**15 else "int32_t" if abs(x) < 2**31 else "int64_t"
        return Value(str(x), kind, sign and "unary", x)
    if not abs(x) < 3e38:
        return Value("NAN" if np.isnan(x) else f"{sign}INFINITY", "float", sign and "unary", x)
    # A guard against division by zero must stay above zero.
    size = np.float32(x and max(abs(float(x)), 1e-37))
    return Value(f"{sign}{size!s}f", "float", sign and "unary", x)
