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

LARGEST_FILE = 4 << 30
MOST_COLUMNS = 500
_HEAD = 1 << 18  # bytes in which the data must begin
_FEWEST_NUMBERS = 6
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...] | None
    cells: pl.DataFrame
    """Strings, one row for each line that has the usual number of fields."""
    line: Ints
    """Each row's place among the lines that hold numbers, the broken ones too."""
    broken: int
    """Lines with too few or too many fields, such as one cut short."""

    def text(self, column: int) -> pl.Series:
        return self.cells.to_series(column).str.strip_chars(' \t"')

    def decimals(self, column: int) -> pl.Series:
        """With a decimal point where there was a decimal comma."""
        text = self.text(column)
        commas = text.filter(text.str.contains(r"^[-+]?[\d.,]*,[\d.,]*([eE][-+]?\d+)?$"))
        if not len(commas):
            return text
        grouped = commas.str.contains(r"^[-+]?[1-9]\d{0,2}(,\d{3})+$") | commas.str.contains(r"\.")
        if grouped.all():
            raise UndriftError(
                f"column {column + 1} has numbers like {commas[0]!r}, where a mark may group "
                "digits or begin the decimals. Save the file without digit grouping."
            )
        return text.str.replace(",", ".", literal=True)

    def numbers(self, columns: list[int]) -> Floats:
        """(rows, columns), NaN where a cell is not a number."""
        series = [self.decimals(c).cast(pl.Float64, strict=False) for c in columns]
        return pl.DataFrame(series).to_numpy(order="c", writable=True)


def read_table(path: Path) -> Table:
    if path.stat().st_size > LARGEST_FILE:
        raise UndriftError(f"larger than the limit of {LARGEST_FILE >> 30} GiB. Split the log.")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.rstrip("\n") for line in file.readlines(_HEAD)]
    if not any(line.strip() for line in lines):
        raise UndriftError("the file is empty")
    separator, start, width = _layout(lines)

    source: Path | bytes = path
    if separator == " ":
        source = re.sub(rb"(?m)^ +| +(?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", path.read_bytes()))
    try:
        cells = pl.read_csv(
            source,
            has_header=False,
            separator=separator,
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

    cells = cells.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))
    filled = cells.select(pl.all().str.contains(r"\S").fill_null(False))
    last = max(k for k in range(width) if 2 * filled[:, k].sum() >= len(filled) or k == 0)
    line = np.flatnonzero((filled[:, last] & ~filled[:, width]).to_numpy())
    header = _header(lines[:start], separator, width)
    return Table(header, cells[line, :width], line, len(cells) - len(line))


def _fields(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    return next(csv.reader([line[:100_000].replace("\0", "")], delimiter=separator), [])


def _layout(lines: list[str]) -> tuple[str, int, int]:
    """The separator, the first line of numbers, and the usual number of fields."""
    found = []
    for separator in "\t;|, ":
        rows = {
            n: len(fields)
            for n, line in enumerate(lines[:1000])
            if sum(map(bool, map(_NUMBER.fullmatch, fields := _fields(line, separator))))
            >= _FEWEST_NUMBERS
        }
        if rows:
            found.append(
                (len(rows), separator, min(rows), Counter(rows.values()).most_common()[0][0])
            )
    if not found:
        raise UndriftError(
            f"no rows of {_FEWEST_NUMBERS} or more numbers in its first 1,000 lines. undrift reads "
            "UTF-8 text separated by commas, semicolons, tabs, bars or spaces."
        )
    # Decimal commas and padding can pass for separators, so earlier ones have the preference.
    most = max(count for count, *_ in found)
    _, separator, start, width = next(f for f in found if 2 * f[0] > most)
    if width > MOST_COLUMNS:
        raise UndriftError(f"{width} columns is more than the limit of {MOST_COLUMNS}")
    return separator, start, width


def _header(above: list[str], separator: str, width: int) -> tuple[str, ...] | None:
    """The last line above the data with a name in most columns, joined to a row of units."""
    rows = []
    for line in above:
        line = line.lstrip("#%/ ") if separator != "\t" else line.lstrip("#%/")
        if separator == " ":
            line = re.sub(r"\s*[\[(][^\])]*[\])]", lambda unit: unit[0].replace(" ", ""), line)
        names = [name.strip(' \t"') for name in _fields(line, separator)]
        words = [name for name in names if name and not _NUMBER.fullmatch(name)]
        if 2 * len(words) > width and not any(map(_NUMBER.fullmatch, names)):
            if any(names[width:]):
                raise UndriftError(
                    f"the header has {len(names)} names, and the rows have {width} fields"
                )
            rows.append((names + [""] * width)[:width])
    if len(rows) >= 2 and len(set(rows[-1])) <= width - 4:
        pairs = zip(*rows[-2:], strict=True)
        return tuple(f"{name} [{unit.strip('[]()')}]" for name, unit in pairs)
    return tuple(rows[-1]) if rows else None
