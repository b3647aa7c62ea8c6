"""What kernels share in C: types, constants and helpers, each written out once if it is used."""

import re
import textwrap
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from undrift.core.records import Field, Length, Record
from undrift.export.translate.c_types import Array, Constants, Struct, Tuple, Type, Value, literal

_HELPERS = {
    "min": "({0} a, {0} b) {{ return b < a ? b : a; }}",
    "max": "({0} a, {0} b) {{ return b > a ? b : a; }}",
    "abs": "({0} a) {{ return a < 0 ? -a : a; }}",
    "square": "({0} a) {{ return a * a; }}",
    "divide": "({0} a, {0} b) {{ return a / b - (a % b < 0); }}",
    "modulo": "({0} a, {0} b) {{ return a % b + (a % b < 0 ? b : 0); }}",
}


def wrapped(line: str, depth: int = 0) -> str:
    margin = "    " * depth
    return textwrap.fill(
        line,
        100,
        initial_indent=margin,
        subsequent_indent=margin + (" * " if line.startswith("/*") else "    "),
        break_on_hyphens=False,
        break_long_words=False,
    )


def comment(text: str) -> str:
    return f"/* {' '.join(text.replace('*/', '* /').replace('/*', '/ *').split())} */"


def _braces(array: np.ndarray) -> str:
    parts = (_braces(x) if array.ndim > 1 else literal(x).code for x in array)
    return "{" + ", ".join(parts) + "}" if array.size else "{0}"


class Program:
    def __init__(
        self,
        parameters: Record,
        storage: Mapping[tuple[type[Record], str], str] | None = None,
        stand_ins: Mapping[Any, Callable[..., Any]] | None = None,
    ) -> None:
        """`storage` gives some fields another C type, and `stand_ins` replace some kernels."""
        self.parameters, self._storage, self.stand_ins = parameters, storage or {}, stand_ins or {}
        self.constants: dict[str, str] = {}
        self.helpers: dict[str, str] = {}
        self.functions: dict[Hashable, Any] = {}
        self.used_fields: set[tuple[Struct, str]] = set()
        self._names: dict[Hashable, str] = {}

    def name(self, key: Hashable, wish: str) -> str:
        """The same for the same key, and for no other."""
        if key not in self._names:
            taken = set(self._names.values())
            names = (wish, *(f"{wish}_{n}" for n in range(2, len(taken) + 2)))
            self._names[key] = next(name for name in names if name not in taken)
        return self._names[key]

    def helper(self, what: str, kind: str) -> str:
        name = f"{what}_{kind.removesuffix('_t')}"
        self.helpers[name] = f"static inline {kind} {name}{_HELPERS[what].format(kind)}"
        return name

    def record(self, path: tuple[str, ...]) -> Any:
        found: Any = self.parameters
        for name in path:
            found = getattr(found, name, None)
        return found

    def _length(self, length: Length, path: tuple[str, ...]) -> int:
        records = (self.record(path[:n]) for n in range(len(path), -1, -1))
        return int(next(getattr(x, length.name) for x in records if hasattr(x, length.name)))

    def _field_type(self, owner: type[Record], name: str, path: tuple[str, ...]) -> Type:
        field: Field = owner.fields[name]
        if issubclass(field.kind, Record):
            return self.struct(field.kind, (*path, name))
        plain = {float: "float", int: "int32_t", bool: "bool"}[field.kind]
        element = self._storage.get((owner, name), field.c_type or plain)
        shape = tuple(self._length(n, path) if isinstance(n, Length) else n for n in field.shape)
        return Array(element, shape) if shape else element

    def struct(self, kind: type[Record], path: tuple[str, ...] = ()) -> Struct:
        return Struct(kind, tuple((x, self._field_type(kind, x, path)) for x in kind.fields))

    def parameter(self, owner: Constants, name: str) -> Value:
        record, path = self.record(owner.path), (*owner.path, name)
        kind, value = self._field_type(type(record), name, owner.path), getattr(record, name)
        if isinstance(kind, Struct):
            return Value("", Constants(path))
        if isinstance(kind, Array):
            value = value[tuple(map(slice, kind.shape))]
        return self.constant(path, "UNDRIFT_" + "_".join(path).upper(), value, kind)

    def constant(self, key: Hashable, wish: str, value: Any, kind: Type = None) -> Value:
        """A macro for a number, or a table for an array."""
        name = self.name(key, wish)
        if isinstance(value, np.ndarray):
            element = kind.element if isinstance(kind, Array) else None
            element = element or ("float" if value.dtype.kind == "f" else f"{value.dtype}_t")
            kind = Array(element, value.shape, const=True)
            if name not in self.constants:
                numbers = _braces(value.astype(float if element == "float" else int))
                self.constants[name] = wrapped(f"static {self.declare(kind, name)} = {numbers};")
            return Value(name, kind)
        found = literal(value)
        code = f"INT64_C({found.code})" if kind == "int64_t" else found.code
        self.constants[name] = f"#define {name} " + (f"({code})" if found.operator else code)
        return Value(name, kind if kind == "int64_t" else found.type, known=found.known)

    def type_name(self, kind: Type) -> str:
        if isinstance(kind, Struct):
            words = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.kind.__name__).lower()
            return self.name(kind, f"undrift_{words}")
        if isinstance(kind, Tuple):
            items = [self.type_name(x) for x in kind.items]
            name = self.name(kind, f"{items[0]}_x{len(items)}" if kind.uniform else "_".join(items))
            members = [f"{x} at{n};" for n, x in enumerate(items)]
            body = f"{items[0]} at[{len(items)}];" if kind.uniform else " ".join(members)
            self.helpers[name] = f"typedef struct {{ {body} }} {name};"
            return name
        return str(kind or "void")

    def declare(self, kind: Type, name: str) -> str:
        """A variable. That of a struct, or of an array with no length, is a pointer."""
        if not isinstance(kind, Array):
            return f"{self.type_name(kind)} {'*' * isinstance(kind, Struct)}{name}"
        if kind.shape[0] is None:
            name = f"(*{name})" if kind.shape[1:] else f"*{name}"
        lengths = "".join(f"[{max(n, 1)}]" for n in kind.shape if n is not None)
        return f"{'const ' * kind.const}{kind.element} {name}{lengths}"

    def code(self) -> str:
        """The functions, after the helpers that they need."""
        text = "\n" + "\n".join(function.code for function in self.functions.values())
        for name, helper in reversed(self.helpers.items()):
            if re.search(rf"\b{name}\b", text):
                text = f"{helper}\n{text}"
        return text

    def typedefs(self, struct: Struct) -> list[str]:
        """Of a struct and those inside it, with only the fields that the kernels have used."""
        inner, members = [], []
        for name, kind in struct.fields:
            if (struct, name) in self.used_fields:
                if isinstance(kind, Struct):
                    inner += self.typedefs(kind)
                    members.append(f"    {self.type_name(kind)} {name};\n")
                else:
                    members.append(f"    {self.declare(kind, name)};\n")
        body = "".join(members) or "    char unused;\n"
        return [*dict.fromkeys(inner), f"typedef struct {{\n{body}}} {self.type_name(struct)};\n"]
