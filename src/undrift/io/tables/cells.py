"""Rows of a table, as numbers and text."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.io.tables.headers import element_names

MINUS = "\N{MINUS SIGN}"
HEXADECIMAL = re.compile(r"\b(0x[\da-f]++|(?=\d*+[a-df])(?:[\da-f]{4}){1,2})\b", re.I)
CHUNK_ROWS = 1 << 18
HEAD_ROWS = 50_000
LARGEST_LOG, SPLIT = 4 << 30, "Split the log."  # bytes
LARGEST_VALUE = 1e10
"""No sensor reads more, in any unit: a larger number is damage."""
DEEPEST = 16


@dataclass(frozen=True)
class Cells:
    header: tuple[str, ...] | None
    frame: pl.DataFrame
    """Columns named by position, each of numbers, times or strings."""
    whole: Mask
    """Rows with the usual number of fields: not cut short, and not run together."""

    def column(self, column: int) -> pl.Series:
        return self.frame[str(column)]

    def text(self, column: int) -> pl.Series:
        return self.column(column).cast(pl.String).str.strip_chars(' \t\r"')

    def decimals(self, column: int) -> pl.Series:
        """Numbers as they are, and strings with a decimal point for a decimal comma."""
        if self.column(column).dtype.is_numeric():
            return self.column(column)
        text = self.text(column).str.replace_all(MINUS, "-", literal=True)
        commas = text.filter(text.str.contains(",", literal=True))
        if not len(commas):
            return text
        if commas.str.contains(r"^[-+]?([1-9]\d{0,2}(,\d{3})+|[\d,]*\.[\d.,]*)$").all():
            raise UndriftError(
                f"{self._name(column)} has numbers like {commas[0]!r}, where a mark may group "
                "digits or begin the decimals. Save the file without digit grouping."
            )
        return text.str.replace(",", ".", literal=True)

    def numbers(self, columns: list[int]) -> Floats:
        """(rows, columns), NaN where a cell is not a number."""
        values = np.empty((len(self.whole), len(columns)))
        for j, cells in enumerate(map(self.decimals, columns)):
            floats = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64, strict=False)
            np.concatenate([x.to_numpy() for x in floats.get_chunks()], out=values[:, j])
        return values

    def blank(self, columns: Collection[int]) -> Mask:
        """The whole rows in which none of these columns has a value."""
        blank = self.whole
        for k in columns:
            if self.column(k).dtype.is_numeric():
                blank = blank & np.isnan(self.numbers([k])[:, 0])
            else:
                empty = self.text(k).str.to_lowercase().is_in(["", "nan", "null"])
                blank = blank & empty.fill_null(True).to_numpy()
        return blank

    def sparse_numbers(self, columns: list[int]) -> Floats:
        """For columns that may be blank, or hold a word, in any row."""
        values = self.numbers(columns)
        if texts := [k for k in columns if self.column(k).dtype == pl.String]:
            digits = np.column_stack(
                [self.text(k).str.contains(r"\d").fill_null(False) for k in texts]
            )
            self.check_numbers(texts, np.where(digits, values[:, np.isin(columns, texts)], 0))
        return values

    def check_numbers(self, columns: list[int], values: Floats) -> None:
        """For columns that must hold numbers in nearly every row.

        A few bad cells are damage. Many are a way of writing numbers that is not understood,
        and dropping those, all the negative ones for instance, would bias the rest.
        """
        rows, places = np.nonzero(~np.isfinite(values) & self.whole[:, None])
        if (bad := len(np.unique(rows))) > max(3, len(values) / 10):
            row, column = int(rows[len(rows) // 2]), columns[places[len(rows) // 2]]
            text = self.text(column)[row] or ""
            hint = ": hexadecimal. Print them in decimal." if HEXADECIMAL.fullmatch(text) else ""
            raise UndriftError(
                f"{bad} of {len(values)} rows hold something other than plain numbers, such as "
                f"{text!r} in {self._name(column)}{hint}"
            )

    def _name(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header else f"column {column + 1}"


class Table(Protocol):
    header: tuple[str, ...] | None
    width: int
    preamble: str
    """The text above the header."""
    rows: int
    """About how many there are."""

    def head(self, rows: int = HEAD_ROWS) -> "Table":
        """About this many of its first rows."""

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        """With at least these columns, a few megabytes at a time."""


@dataclass(eq=False)
class FrameTable:
    """A table whose columns have their types already."""

    frame: pl.DataFrame
    named: bool = True
    preamble: str = ""
    conventional: bool = False
    """Whether its header's units are only those that its format prescribes."""

    def __post_init__(self) -> None:
        self.header = tuple(self.frame.columns) if self.named else None
        self.rows, self.width = self.frame.shape

    def head(self, rows: int = HEAD_ROWS) -> "FrameTable":
        return replace(self, frame=self.frame.head(rows))

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        frame = pl.DataFrame({str(k): self.frame.to_series(k) for k in sorted(set(columns))})
        for k, kind in frame.schema.items():
            if kind.is_nested() or kind in (pl.Object, pl.Binary):
                frame = frame.with_columns(pl.lit(f"<{kind}>").alias(k))  # for a refusal to quote
        for part in frame.iter_slices(CHUNK_ROWS):
            yield Cells(self.header, part, np.ones(len(part), dtype=bool))


class Subset:
    """The rows of a table that a test on some of its columns keeps."""

    def __init__(
        self, table: Table, tested: tuple[int, ...], keep: Callable[[Cells], Mask]
    ) -> None:
        self.table, self.tested, self.keep = table, tested, keep
        self.header, self.preamble = table.header, table.preamble
        self.rows, self.width = table.rows, table.width

    def head(self, rows: int = HEAD_ROWS) -> "Subset":
        return self  # its rows may come anywhere

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        for cells in self.table.chunks({*columns, *self.tested}, progress):
            if (keep := self.keep(cells)).any():
                yield Cells(self.header, cells.frame.filter(keep), cells.whole[keep])


def first_cells(table: Table, columns: Collection[int], rows: int = 2000) -> Cells:
    """Enough of a table to judge its columns by."""
    if (cells := next(table.head(rows).chunks(columns), None)) is None:
        raise UndriftError("too little data: it has no rows")
    return Cells(cells.header, cells.frame.head(rows), cells.whole[:rows])


def check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise UndriftError(f"nested deeper than the limit of {DEEPEST} levels")


def _leaves(column: pl.Series, depth: int) -> list[pl.Series]:
    check_depth(depth)
    parts = None
    if column.dtype == pl.Struct:
        parts = [part.alias(f"{column.name}.{part.name}") for part in column.struct.unnest()]
    elif isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        if lists.list.len().max() == 3:
            names = enumerate(element_names(column.name, 3))
            parts = [lists.list.get(k, null_on_oob=True).alias(name) for k, name in names]
    return [column] if parts is None else [x for part in parts for x in _leaves(part, depth + 1)]


def flattened(frame: pl.DataFrame) -> FrameTable:
    """A record's fields become `gyro.x`, and a list of three `gyro[0]`."""
    return FrameTable(pl.DataFrame([leaf for column in frame for leaf in _leaves(column, 0)]))
