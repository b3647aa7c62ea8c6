"""What kernels share in C: types, constants and helpers, each written out once if it is used."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from undrift.core.records import Field, Length, Record
from undrift.export.translate.c_types import Array, Constants, Struct, Tuple, Type, Value, literal
from undrift.export.translate.layout import Layout, Path, is_table, type_name
from undrift.export.translate.origins import Origin, field_comment
from undrift.export.translate.text import braces, described, snake_case, typedef, wrapped

_HELPERS = {
    "min": "({0} a, {0} b) {{ return b < a ? b : a; }}",
    "max": "({0} a, {0} b) {{ return b > a ? b : a; }}",
    "abs": "({0} a) {{ return a < 0 ? -a : a; }}",
    "square": "({0} a) {{ return a * a; }}",
    "divide": "({0} a, {0} b) {{ return a / b - (a % b < 0); }}",
    "modulo": "({0} a, {0} b) {{ return a % b + (a % b < 0 ? b : 0); }}",
}


def part_name(module: str) -> str:
    return module.rpartition(".")[2]


def member(owner: Value, name: str) -> str:
    """A struct's code is its address."""
    return f"{owner.code[1:]}.{name}" if owner.operator else f"{owner.code}->{name}"


class Program:
    def __init__(
        self,
        parameters: Record,
        storage: Mapping[tuple[type[Record], str], str] | None = None,
        stand_ins: Mapping[Any, Callable[..., Any]] | None = None,
        layout: Layout | None = None,
    ) -> None:
        """`storage` gives some fields another C type, and `stand_ins` replace some kernels.
        The parameters that a `layout` holds are read at run time, and the others compiled in."""
        self.parameters, self._storage, self.stand_ins = parameters, storage or {}, stand_ins or {}
        self.layout = layout
        self.numbers: dict[str, str] = {}
        """The definitions of the parameters that are compiled in."""
        self.constants: dict[Origin, str] = {}
        """And those of modules' constants."""
        self.helpers: dict[str, str] = {}
        self.functions: dict[tuple[Any, ...], Any] = {}
        self.used_fields: set[tuple[Struct, str]] = set()
        self._names: dict[Hashable, str] = {}

    def name(self, key: Hashable, wish: str, qualifier: str = "other") -> str:
        """The same for the same key, and for no other."""
        if key not in self._names:
            while wish in self._names.values():
                wish += f"_{qualifier}"
            self._names[key] = wish
        return self._names[key]

    def helper(self, what: str, kind: str) -> str:
        name = f"{what}_{kind.removesuffix('_t')}"
        self.helpers[name] = f"UNDRIFT_INLINE {kind} {name}{_HELPERS[what].format(kind)}"
        return name

    def record(self, path: Path) -> Any:
        found: Any = self.parameters
        for name in path:
            found = getattr(found, name, None)
        return found

    def is_loaded(self, path: Path) -> bool:
        return bool(self.layout and self.layout.holds(path))

    def is_passed(self, kind: Type) -> bool:
        """Whether a value of this type exists in C."""
        return not isinstance(kind, Constants) or self.is_loaded(kind.path)

    def _length(self, length: Length, path: Path) -> int:
        paths = (path[:n] for n in range(len(path), -1, -1))
        path = next(x for x in paths if hasattr(self.record(x), length.name))
        if self.layout and self.is_loaded((*path, length.name)):
            return self.layout.capacities[length.name]
        return int(getattr(self.record(path), length.name))

    def _field_type(self, owner: type[Record], name: str, path: Path) -> Type:
        field: Field = owner.fields[name]
        if issubclass(field.kind, Record):
            return self.struct(field.kind, (*path, name))
        plain = {float: "float", int: "int32_t", bool: "bool"}[field.kind]
        element = self._storage.get((owner, name), field.c_type or plain)
        shape = tuple(self._length(n, path) if isinstance(n, Length) else n for n in field.shape)
        return Array(element, shape) if shape else element

    def struct(self, kind: type[Record], path: Path = ()) -> Struct:
        return Struct(kind, tuple((x, self._field_type(kind, x, path)) for x in kind.fields), path)

    def parameter(self, owner: Value, name: str) -> Value:
        assert isinstance(owner.type, Constants)
        record, path = self.record(owner.type.path), (*owner.type.path, name)
        field = record.fields[name]
        if issubclass(field.kind, Record):
            return Value(f"&{member(owner, name)}", Constants(path), "unary")
        if is_table(field) and self.is_loaded(path):
            rows = Array("float", (None, *field.shape[1:]), const=True)
            if rows.shape[1:]:
                return Value(f"UNDRIFT_ROWS({member(owner, name)}, {rows.shape[1]})", rows)
            return Value(f"UNDRIFT_TABLE({member(owner, name)})", rows)
        kind, value = self._field_type(type(record), name, owner.type.path), getattr(record, name)
        if self.is_loaded(path):
            if isinstance(kind, Array):
                return Value(member(owner, name), Array(kind.element, kind.shape, const=True))
            code = member(owner, name)
            return Value(f"int64_from_words({code})" if kind == "int64_t" else code, kind)
        if isinstance(kind, Array):
            value = value[tuple(map(slice, kind.shape))]
        found, definition = self._define("UNDRIFT_" + "_".join(path).upper(), value, kind)
        self.numbers[found.code] = described(definition, field_comment(type(record), name))
        return found

    def constant(self, origin: Origin, value: Any) -> Value:
        name = self.name(origin, f"{part_name(origin.module)}_{origin.name}".upper())
        found, self.constants[origin] = self._define(name, value, None)
        return found

    def _define(self, name: str, value: Any, kind: Type) -> tuple[Value, str]:
        """A macro for a number, or a table for an array."""
        if isinstance(value, np.ndarray):
            element = kind.element if isinstance(kind, Array) else None
            element = element or ("float" if value.dtype.kind == "f" else f"{value.dtype}_t")
            kind = Array(element, value.shape, const=True)
            value = value.astype(float if element == "float" else int)
            numbers = braces(value)
            if value.ndim > 1 and value.size:
                numbers = "\n".join(["{", *(wrapped(f"{braces(x)},", 1) for x in value), "}"])
            return Value(name, kind), f"static {self.declare(kind, name)} = {numbers};"
        found = literal(value)
        code = f"INT64_C({found.code})" if kind == "int64_t" else found.code
        return (
            Value(name, kind if kind == "int64_t" else found.type, known=found.known),
            f"#define {name} " + (f"({code})" if found.operator else code),
        )

    def type_name(self, kind: Type) -> str:
        if isinstance(kind, Struct):
            return self.name(kind, f"undrift_{snake_case(kind.kind)}", *kind.path[:1])
        if isinstance(kind, Constants):
            return f"const {type_name(type(self.record(kind.path)))}"
        if isinstance(kind, Tuple):
            items = [self.type_name(x) for x in kind.items]
            name = self.name(kind, f"{items[0]}_x{len(items)}" if kind.uniform else "_".join(items))
            members = [f"{x} at{n};" for n, x in enumerate(items)]
            body = f"{items[0]} at[{len(items)}];" if kind.uniform else " ".join(members)
            self.helpers[name] = f"typedef struct {{ {body} }} {name};"
            return name
        return str(kind or "void")

    def declare(self, kind: Type, name: str) -> str:
        """A variable. That of a record, or of an array with no length, is a pointer."""
        if not isinstance(kind, Array):
            return f"{self.type_name(kind)} {'*' * isinstance(kind, Struct | Constants)}{name}"
        if kind.shape[0] is None:
            name = f"(*{name})" if kind.shape[1:] else f"*{name}"
        lengths = "".join(f"[{max(n, 1)}]" for n in kind.shape if n is not None)
        return f"{'const ' * kind.const}{kind.element} {name}{lengths}"

    def typedefs(self, struct: Struct, *extras: str) -> list[str]:
        """Of a struct and those inside it, with only the fields that the kernels have used.
        `extras` are further members."""
        inner, members = [], list(extras)
        for name, kind in struct.fields:
            if (struct, name) in self.used_fields:
                if isinstance(kind, Struct):
                    inner += self.typedefs(kind)
                    declaration = f"{self.type_name(kind)} {name};"
                else:
                    declaration = f"{self.declare(kind, name)};"
                members.append(described(declaration, field_comment(struct.kind, name), 1))
        own = typedef(self.type_name(struct), members or ["    char unused;"], struct.kind.__doc__)
        return [*dict.fromkeys(inner), own]
