"""Delimited text as columns of strings, under whatever header it has."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError

LARGEST_FILE = 2 << 30
MOST_COLUMNS = 500
_HEAD = 1 << 18  # characters within which the data must begin
_FEWEST_NUMBERS = 6
_MINUS = "\N{MINUS SIGN}"
_NUMBER = re.compile(rf"[-+{_MINUS}]?((\d+([.,]\d*)?|[.,]\d+)(e[-+{_MINUS}]?\d+)?|nan|inf)", re.I)


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...] | None
    cells: pl.DataFrame
    """Strings, a row for each line that has the usual number of fields."""
    line: Ints
    """Each row's place among the lines of data, the broken ones too."""
    broken: int
    """Lines with too few or too many fields, such as one cut short."""

    def text(self, column: int) -> pl.Series:
        return self.cells.to_series(column).str.strip_chars(' \t"')

    def decimals(self, column: int) -> pl.Series:
        """With a decimal point where there was a decimal comma."""
        text = self.text(column).str.replace_all(_MINUS, "-", literal=True)
        commas = text.filter(text.str.contains(",", literal=True))
        if not len(commas):
            return text
        if commas.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+$|\.").all():
            raise UndriftError(
                f"{self._name(column)} has numbers like {commas[0]!r}, where a mark may group "
                "digits or begin the decimals. Save the file without digit grouping."
            )
        return text.str.replace(",", ".", literal=True)

    def numbers(self, columns: list[int]) -> Floats:
        """(rows, columns), NaN where a cell is not a number."""
        series = [self.decimals(c).cast(pl.Float64, strict=False) for c in columns]
        return pl.DataFrame(series).to_numpy(order="c", writable=True)

    def measurements(self, columns: list[int]) -> Floats:
        """Like `numbers`, for columns that must hold numbers in nearly every row.

        A few bad cells are damage. Many are a way of writing numbers that is not understood,
        and dropping those, all the negative ones for instance, would bias the rest.
        """
        values = self.numbers(columns)
        rows, places = np.nonzero(~np.isfinite(values))
        if (bad := len(np.unique(rows))) > max(3, len(values) / 10):
            row, column = int(rows[len(rows) // 2]), columns[places[len(rows) // 2]]
            raise UndriftError(
                f"{bad} of {len(values)} rows hold something other than plain numbers, such as "
                f"{self.text(column)[row] or ''!r} in {self._name(column)}"
            )
        return values

    def _name(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header else f"column {column + 1}"


def read_table(path: Path) -> Table:
    if path.stat().st_size > LARGEST_FILE:
        raise UndriftError(f"larger than the limit of {LARGEST_FILE >> 30} GiB. Split the log.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(_HEAD).split("\n")[:1000]
        line_end = "\r" if file.newlines == "\r" else "\n"
    if not any(line.strip() for line in lines):
        raise UndriftError("the file is empty")
    if "\0" in "".join(lines[:10]):
        raise UndriftError("not UTF-8 text: a binary, compressed or UTF-16 file. Export it as CSV.")
    separator, start, width = _layout(lines)
    header, start = _header(lines[:start], separator, width)

    source: Path | bytes = path
    if separator == " ":
        source = re.sub(
            rb"(?<![^\r\n]) | (?![^\r\n])", b"", re.sub(rb"[ \t]+", b" ", path.read_bytes())
        )
    try:
        cells = pl.read_csv(
            source,
            has_header=False,
            separator=separator,
            eol_char=line_end,
            skip_lines=start,
            # A spare column catches lines that run together.
            schema={str(k): pl.String for k in range(width + 1)},
            missing_columns="insert",
            truncate_ragged_lines=True,
            encoding="utf8-lossy",
            glob=False,
        )
    except pl.exceptions.PolarsError as error:
        raise UndriftError(f"not readable as a table: {str(error).splitlines()[0]}") from None

    filled = cells.select(pl.all().str.contains(r"\S").fill_null(False)).to_numpy()
    rows = np.flatnonzero(filled.any(axis=1))
    # A whole line reaches the last column that nearly all lines fill, and ends within the width.
    last = np.flatnonzero([True, *(filled[rows, 1:width].mean(axis=0) > 0.9)])[-1]
    line = np.flatnonzero(filled[rows, last] & ~filled[rows, width])
    whole = cells if len(line) == len(cells) else cells[rows[line]]
    return Table(header, whole[:, :width], line, len(rows) - len(line))


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    fields = next(csv.reader([line[:100_000]], delimiter=separator), [])
    return [field.strip(' \t"') for field in fields]


def _numbers_in(fields: list[str]) -> int:
    return sum(_NUMBER.fullmatch(field) is not None for field in fields)


def _layout(lines: list[str]) -> tuple[str, int, int]:
    """The separator, the first line of numbers, and the usual number of fields."""
    widths = {
        separator: {
            n: len(fields)
            for n, line in enumerate(lines)
            if _numbers_in(fields := _fields(line, separator)) >= _FEWEST_NUMBERS
        }
        for separator in "\t;|, "
    }
    if not (most := max(map(len, widths.values()))):
        raise UndriftError(
            f"no rows of {_FEWEST_NUMBERS} or more plain numbers in its first 1,000 lines. undrift "
            "reads UTF-8 text separated by commas, semicolons, tabs, bars or spaces."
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
    if len(rows) >= 2 and len(set(rows[-1])) <= width - 4:
        pairs = zip(*rows[-2:], strict=True)
        return tuple(f"{name} [{unit.strip('[]()')}]" for name, unit in pairs), start
    return tuple(rows[-1]) if rows else None, start
