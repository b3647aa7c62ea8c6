"""Parameters that the C reads at run time, where they lie: as structs of 32-bit words.

A float is IEEE 754's, an int or a bool is one word, and a `Long` is two, the low one first. An
array with a `Length` lies behind the structs, and its member says how many words further on.
"""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.records import Field, Length, Record
from undrift.export.translate.origins import field_comment
from undrift.export.translate.text import braces, described, snake_case, typedef

Path = tuple[str, ...]


def is_table(field: Field) -> bool:
    return any(isinstance(n, Length) for n in field.shape)


def type_name(kind: type[Record]) -> str:
    return f"undrift_{snake_case(kind)}"


def _words(record: Record, name: str) -> np.ndarray:
    field, value = record.fields[name], np.asarray(getattr(record, name))
    if field.c_type == "int64_t":
        return np.array(divmod(int(value), 2**32)[::-1], "<u4")
    if field.kind is not float:
        return value.astype("<i4")
    lengths = (getattr(record, n.name) if isinstance(n, Length) else n for n in field.shape)
    value = value[tuple(map(slice, lengths))]
    if not np.all(np.abs(value) < 3e38):
        raise UndriftError(f"the calibration's {name} is too large for single precision")
    # A guard against division by zero must stay above zero.
    return np.asarray(np.sign(value) * np.maximum(np.abs(value), 1e-37), "<f4")


@dataclass(frozen=True)
class Layout:
    fixed: frozenset[Path]
    """The parameters, and whole records of them, that are compiled in."""
    capacities: Mapping[str, int]
    """The room in the state for each `Length`."""

    def holds(self, path: Path) -> bool:
        return not any(path[: n + 1] in self.fixed for n in range(len(path)))

    def _members(self, record: Record, path: Path) -> list[tuple[str, Field]]:
        return [(name, x) for name, x in record.fields.items() if self.holds((*path, name))]

    def _leaves(self, record: Record, path: Path = ()) -> Iterator[tuple[Record, str]]:
        for name, field in self._members(record, path):
            if issubclass(field.kind, Record):
                yield from self._leaves(getattr(record, name), (*path, name))
            else:
                yield record, name

    def fingerprint(self, parameters: Record) -> int:
        """It changes with any member's name, type or place."""
        members = [(x.fields[name], name) for x, name in self._leaves(parameters)]
        return zlib.crc32(repr(members).encode())

    def packed(self, parameters: Record) -> bytes:
        structs, tables = bytearray(), {}
        for record, name in self._leaves(parameters):
            words = _words(record, name).tobytes()
            if is_table(record.fields[name]):
                tables[len(structs)], words = words, bytes(4)
            structs += words
        for at, words in tables.items():
            structs[at : at + 4] = ((len(structs) - at) // 4).to_bytes(4, "little")
            structs += words
        return bytes(structs)

    def typedefs(self, record: Record, path: Path = ()) -> list[str]:
        inner, members = [], []
        for name, field in self._members(record, path):
            about = field_comment(type(record), name)
            if issubclass(field.kind, Record):
                inner += self.typedefs(getattr(record, name), (*path, name))
                declaration = f"{type_name(field.kind)} {name}"
            elif is_table(field):
                declaration = f"undrift_table {name}"
            elif field.c_type == "int64_t":
                declaration = f"uint32_t {name}[2]"
            else:
                element = "float" if field.kind is float else "int32_t"
                declaration = f"{element} {name}" + "".join(f"[{n}]" for n in field.shape)
            members.append(described(f"{declaration};", about, 1))
        return [*inner, typedef(type_name(type(record)), members, record.__doc__)]

    def initialiser(self, record: Record, path: Path = (), depth: int = 1) -> str:
        """Of parameters that have no tables. What is zero is left out."""
        lines = []
        for name, field in self._members(record, path):
            if issubclass(field.kind, Record):
                code = self.initialiser(getattr(record, name), (*path, name), depth + 1)
            else:
                code = braces(words) if (words := _words(record, name)).any() else ""
            if code:
                lines.append(
                    described(f".{name} = {code},", field_comment(type(record), name), depth + 1)
                )
        return "\n".join(["{", *lines, "    " * depth + "}"]) if lines else ""
