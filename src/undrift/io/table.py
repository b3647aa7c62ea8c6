"""Delimited text under whatever header it has, gzipped or not."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.io.cells import MINUS, Cells

LARGEST_FILE = 4 << 30
MOST_COLUMNS = 500
_HEAD = 1 << 18  # bytes within which the data must begin
_CHUNK = 16 << 20
_NUMBER = re.compile(rf"[-+{MINUS}]?((\d+([.,]\d*)?|[.,]\d+)(e[-+{MINUS}]?\d+)?|nan|inf)", re.I)


@dataclass(frozen=True)
class Table:
    """Where a file's data begins, and how it is laid out."""

    path: Path
    header: tuple[str, ...] | None
    width: int
    separator: str
    line_end: str
    start: int
    """Lines above the data."""

    def chunks(self, progress: Progress = silent) -> Iterator[Cells]:
        """A few megabytes at a time, so that the text is never in memory whole."""
        end, skip, size, rest = self.line_end.encode(), self.start, 0, b""
        total = self.path.stat().st_size
        with _opened(self.path) as file:
            while text := rest + (more := file.read(_CHUNK)):
                _check_size(size := size + len(more))
                progress("Reading", min(size, total), total)
                cut = text.rfind(end) + 1 if len(more) == _CHUNK else len(text)
                if not cut:
                    raise UndriftError(f"a line is longer than the limit of {_CHUNK >> 20} MiB")
                text, rest = text[:cut], text[cut:]
                if text.strip():
                    yield self._cells(text, skip)
                skip = 0

    def _cells(self, text: bytes, skip: int) -> Cells:
        width = self.width
        if self.separator == " ":
            text = re.sub(rb"(?<![^\r\n]) | (?![^\r\n])", b"", re.sub(rb"[ \t]+", b" ", text))
        try:
            cells = pl.read_csv(
                text,
                has_header=False,
                separator=self.separator,
                eol_char=self.line_end,
                skip_lines=skip,
                # A spare column catches lines that run together.
                schema={str(k): pl.String for k in range(width + 1)},
                missing_columns="insert",
                extra_columns="ignore",
                truncate_ragged_lines=True,
                encoding="utf8-lossy",
            )
        except pl.exceptions.PolarsError as error:
            raise UndriftError(f"not readable as a table: {str(error).splitlines()[0]}") from None

        filled = cells.select(pl.all().str.strip_chars().ne("").fill_null(False)).to_numpy()
        rows = np.flatnonzero(filled.any(axis=1))
        # A whole line reaches the last column that nearly all lines fill, and is not too long.
        usual = filled[rows, 1:width].sum(axis=0) > 0.9 * len(rows)
        whole = filled[rows, np.flatnonzero([True, *usual])[-1]] & ~filled[rows, width]
        return Cells(self.header, cells if len(rows) == len(cells) else cells[rows], whole)


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (EOFError, zlib.error) as error:
        raise UndriftError(f"damaged gzip file: {error}") from None


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise UndriftError(f"larger than the limit of {LARGEST_FILE >> 30} GiB. Split the log.")


def open_table(path: Path, fewest: int = 6) -> Table:
    """The data begins at the first row with the `fewest` numbers."""
    _check_size(path.stat().st_size)
    with _opened(path) as file:
        head = file.read(_HEAD).decode("utf-8-sig", errors="replace")
    line_end = "\r" if "\n" not in head else "\n"
    lines = [line.strip("\r") for line in head.split(line_end)[:1000]]
    if not head.strip():
        raise UndriftError("the file is empty")
    if "\0" in "".join(lines[:10]):
        raise UndriftError("not UTF-8 text: a binary or UTF-16 file. Export it as CSV.")
    separator, start, width = _layout(lines, fewest)
    header, start = _header(lines[:start], separator, width)
    return Table(path, header, width, separator, line_end, start)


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
