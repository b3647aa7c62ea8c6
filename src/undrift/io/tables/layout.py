"""Where a text file's data begins, and how it is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import polars as pl

from undrift.core.errors import UndriftError
from undrift.io.tables.cells import MINUS

MOST_COLUMNS = 500
_NUMBER = re.compile(rf"[-+{MINUS}]?((\d+([.,]\d*)?|[.,]\d+)(e[-+{MINUS}]?\d+)?|nan|inf)", re.I)
_FLOAT = re.compile(r"-?\d{1,6}(\.\d*)?(e[-+]?0?[0-5]|e-\d+)?|", re.I)
"""Plain, and small enough for a float64 to hold to a nanosecond if it is a time."""
_LONG = re.compile(r"\d{7,19}(\.\d{1,9})?")


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...] | None
    preamble: str
    width: int
    separator: str
    line_end: str
    start: int
    """Lines above the data."""
    last_filled: int
    """The last column that nearly all lines fill."""
    types: tuple[pl.DataType, ...]
    """What each column can be read as without loss, to judge by the first lines."""


def find_layout(head: bytes, fewest: int) -> Layout:
    text = head.decode("utf-8-sig", errors="replace")
    line_end = "\r" if "\n" not in text else "\n"
    lines = [line.strip("\r") for line in text.split(line_end)[:1000]]
    if not text.strip():
        raise UndriftError("the file is empty")
    if "\0" in "".join(lines[:10]):
        raise UndriftError(
            "not UTF-8 text, nor a bag, ULog, DataFlash log, workbook or Parquet file. "
            "If it is UTF-16, save it as CSV in UTF-8."
        )
    separator, first, width = _layout(lines, fewest)
    header, start = _header(lines[:first], separator, width)
    rows = [_fields(line, separator) for line in lines[first:]]
    rows = [row for row in rows if len(row) == width and _numbers_in(row) >= fewest]
    columns = list(zip(*rows, strict=True))
    filled = [k for k, cells in enumerate(columns) if sum(map(bool, cells)) > 0.9 * len(rows)]
    preamble, types = "\n".join(lines[:start]), tuple(map(_type, columns))
    return Layout(
        header, preamble, width, separator, line_end, start, max(filled, default=0), types
    )


def _type(cells: tuple[str, ...]) -> pl.DataType:
    if all(map(_FLOAT.fullmatch, cells)):
        return pl.Float64()
    if all(map(str.isdigit, cells)):
        return pl.Int64()
    return pl.Decimal(38, 9) if all(map(_LONG.fullmatch, cells)) else pl.String()


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    fields = next(csv.reader([line[:100_000].replace("\r", " ")], delimiter=separator), [])
    return [field.strip(' \t"') for field in fields]


def _numbers_in(fields: list[str]) -> int:
    return sum(_NUMBER.fullmatch(field) is not None for field in fields)


def _layout(lines: list[str], fewest: int) -> tuple[str, int, int]:
    """The separator, the first line of numbers, and the usual number of fields."""
    widths = {
        separator: {
            n: len(fields)
            for n, line in enumerate(lines)
            if _numbers_in(fields := _fields(line, separator)) >= fewest
        }
        for separator in "\t;|, "
    }
    if not (most := max(map(len, widths.values()))):
        raise UndriftError(
            f"no rows of {fewest} or more plain numbers in its first 1,000 lines. undrift "
            "reads UTF-8 text separated by commas, semicolons, tabs, bars or spaces. If the "
            "gyro and the accelerometer have a file each, give their folder."
        )
    # Decimal commas and padding can pass for separators, so earlier ones have the preference.
    separator, rows = next((s, rows) for s, rows in widths.items() if 2 * len(rows) > most)
    width = Counter(rows.values()).most_common(1)[0][0]
    if width > MOST_COLUMNS:
        raise UndriftError(f"{width} columns is more than the limit of {MOST_COLUMNS}")
    return separator, min(rows), width


def _header(above: list[str], separator: str, width: int) -> tuple[tuple[str, ...] | None, int]:
    """The last line above the numbers with a name in most columns, and the line after it.

    If that is a row of units, it is joined to the names above it.
    """
    rows, start = [], len(above)
    for n, line in enumerate(above, 1):
        line = line.lstrip("#%/ ")
        if separator == " ":
            line = re.sub(r"\s*[\[(][^\])]*[\])]", lambda unit: unit[0].replace(" ", ""), line)
        names = _fields(line, separator)
        words = [name for name in names if any(map(str.isalpha, name))]
        if 2 * (len(words) - _numbers_in(words)) > width:
            if separator == " " and len(names) != width:
                continue  # a sentence
            if any(names[width:]):
                raise UndriftError(
                    f"the header has {len(names)} names, and the rows have {width} fields"
                )
            rows.append((names + [""] * width)[:width])
            start = n
    if len(rows) >= 2 and len(set(rows[-1])) <= max(width - 4, 2) < width:
        pairs = zip(*rows[-2:], strict=True)
        return tuple(f"{name} [{unit.strip('[]()')}]" for name, unit in pairs), start
    return tuple(rows[-1]) if rows else None, start
