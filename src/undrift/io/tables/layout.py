"""Where a text file's data begins, and how it is laid out."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest

import polars as pl

from undrift.core.errors import UndriftError
from undrift.io.tables.cells import HEXADECIMAL, MINUS

MOST_COLUMNS = 500
_DIGITS = r"\d+([.,]\d*)?|[.,]\d+|\d{1,3}([.,\xa0]\d{3})+([.,]\d*)?"
"""Grouped ones count, so that their column is found, and refused for what it is."""
_NUMBER = re.compile(rf"[-+{MINUS}]?(({_DIGITS})(e[-+{MINUS}]?\d+)?|nan|inf)", re.I)
_FLOAT = re.compile(r"-?\d{1,6}(\.\d*)?(e[-+]?0?[0-5]|e-\d+)?|", re.I)
"""Plain, and small enough for a float64 to hold to a nanosecond if it is a time."""
_AXIS = re.compile(r"([xyz])(?:[- ]?axis)?\s*(?:[\[(].*)?", re.I)
_TRIAD = 3
_USUAL_LINES = 250  # show the layout, unless most of them lie above the data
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
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or (
        bytes(20) in (head[:40:2], head[1:40:2]) and any(head[:4])
    ):
        raise UndriftError("it is UTF-16 or UTF-32 text, not UTF-8. Save it as CSV in UTF-8.")
    separator, rows_at = _numeric_rows(lines[:_USUAL_LINES], fewest)
    if 2 * len(rows_at) > _USUAL_LINES:
        del lines[_USUAL_LINES:]
    elif len(lines) > _USUAL_LINES:
        separator, rows_at = _numeric_rows(lines, fewest)
    if len(rows_at) < 10 and len(re.findall("[\0-\x08]", text[:4000])) > min(len(text), 4000) / 100:
        raise UndriftError(
            "binary data: not UTF-8 text, nor a bag, ULog, DataFlash log, workbook, or Parquet, "
            "MATLAB, HDF5 or NumPy file. Have the device's own software export it as CSV."
        )
    decimal = sum(_numbers_in(row) >= fewest for row in rows_at.values())
    if 2 * decimal < len(lines) < 2 * len(HEXADECIMAL.findall("\n".join(lines))) - 10:
        raise UndriftError("its numbers are hexadecimal. Print them in decimal.")
    if not rows_at:
        raise UndriftError(
            f"no rows of {min(fewest, _TRIAD)} or more plain numbers in its first 1,000 lines, "
            f"such as {lines[(len(lines) - 1) // 2][:80]!r}. undrift reads UTF-8 text separated by "
            "commas, semicolons, tabs, bars or spaces, with units only in the header."
        )
    counts = Counter(map(len, rows_at.values()))
    first, width = min(rows_at), counts.most_common(1)[0][0]
    if width > MOST_COLUMNS:
        raise UndriftError(f"{width} columns is more than the limit of {MOST_COLUMNS}")
    usual = width
    # A slower sensor's fields may be added to only some lines.
    if first and counts[named := len(split_fields(lines[first - 1], separator))] > 2:
        width = min(max(width, named), MOST_COLUMNS)
    header, start = _header(lines[:first], separator, width)
    rows = [split_fields(line, separator) for line in lines[first:]]
    rows = [r for r in rows if len(r) in (usual, width) and _numbers_in(r) >= min(fewest, _TRIAD)]
    columns = list(zip_longest(*rows, fillvalue=""))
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


def split_fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    fields = next(csv.reader([line[:100_000].replace("\r", " ")], delimiter=separator), [])
    return [field.strip(' \t"') for field in fields]


def _numbers_in(fields: list[str]) -> int:
    return sum(_NUMBER.fullmatch(field) is not None for field in fields)


def _numeric_rows(lines: list[str], fewest: int) -> tuple[str, dict[int, list[str]]]:
    """The separator, and by line the fields of those with the `fewest` numbers; or with three,
    if nearly all have fewer, as in a log of one triad."""
    split = {
        separator: {
            n: (fields, count)
            for n, line in enumerate(lines)
            if separator in line or fewest == 1
            if (count := _numbers_in(fields := split_fields(line, separator)))
            >= min(fewest, _TRIAD)
        }
        for separator in "\t;|, "
    }
    if not (most := max(map(len, split.values()))):
        return ",", {}
    # Decimal commas and padding can pass for separators, so earlier ones have the preference.
    separator, rows = next((s, rows) for s, rows in split.items() if 2 * len(rows) > most)
    full = {n: fields for n, (fields, count) in rows.items() if count >= fewest}
    return separator, full if 10 * len(full) > len(rows) else {n: x[0] for n, x in rows.items()}


def _under_groups(names: list[str], groups: list[str]) -> list[str]:
    """Bare x, y and z take the name that stands over any of the three."""
    if sum(map(bool, groups)) < 2:
        return names
    groups, joined = groups + [""] * len(names), list(names)
    axes = "".join(m[1].lower() if (m := _AXIS.fullmatch(name)) else " " for name in names)
    for triad in re.finditer("xyz|zyx", axes):
        group, mark, unit = (
            max(groups[slice(*triad.span())], key=len).replace("(", "[").partition("[")
        )
        for k in range(*triad.span()):
            joined[k] = f"{group} {names[k]} {mark}{unit}".strip()
    return (
        [name or group for name, group in zip(joined, groups, strict=False)]
        if joined != names
        else names
    )


def _header(above: list[str], separator: str, width: int) -> tuple[tuple[str, ...] | None, int]:
    """The last line above the numbers with a name in most columns, and the line after it.

    If that is a row of units or of axes, it is joined to the names above it.
    """
    rows: list[list[str]] = []
    names = groups = list[str]()
    start = len(above)
    for n, line in enumerate(above, 1):
        line, groups = line.lstrip("#%/ "), names if any(names) else groups
        if separator == " ":
            line = re.sub(r"\s*[\[(][^\])]*[\])]", lambda unit: unit[0].replace(" ", ""), line)
        names = split_fields(line, separator)
        words = [name for name in names if any(map(str.isalpha, name))]
        if 2 * (len(words) - _numbers_in(words)) > width:
            if separator == " " and len(names) != width:
                continue  # a sentence
            if any(names[width:]):
                raise UndriftError(
                    f"the header has {len(names)} names, and the rows have {width} fields"
                )
            rows.append(_under_groups((names + [""] * width)[:width], groups))
            start = n
    if len(rows) >= 2 and len(set(rows[-1])) <= max(width - 4, 2) < width:
        pairs = zip(*rows[-2:], strict=True)
        return tuple(f"{name} [{unit.strip('[]()')}]" for name, unit in pairs), start
    return tuple(rows[-1]) if rows else None, start
