"""Rows of a table, as numbers and text."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent

MINUS = "\N{MINUS SIGN}"
CHUNK_ROWS = 1 << 18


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
        return self.column(column).cast(pl.String).str.strip_chars(' \t"')

    def decimals(self, column: int) -> pl.Series:
        """Numbers as they are, and strings with a decimal point for a decimal comma."""
        if self.column(column).dtype.is_numeric():
            return self.column(column)
        text = self.text(column).str.replace_all(MINUS, "-", literal=True)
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

    def check_numbers(self, columns: list[int], values: Floats) -> None:
        """For columns that must hold numbers in nearly every row.

        A few bad cells are damage. Many are a way of writing numbers that is not understood,
        and dropping those, all the negative ones for instance, would bias the rest.
        """
        rows, places = np.nonzero(~np.isfinite(values) & self.whole[:, None])
        if (bad := len(np.unique(rows))) > max(3, len(values) / 10):
            row, column = int(rows[len(rows) // 2]), columns[places[len(rows) // 2]]
            raise UndriftError(
                f"{bad} of {len(values)} rows hold something other than plain numbers, such as "
                f"{self.text(column)[row] or ''!r} in {self._name(column)}"
            )

    def _name(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header else f"column {column + 1}"


class Table(Protocol):
    @property
    def header(self) -> tuple[str, ...] | None: ...
    @property
    def width(self) -> int: ...
    @property
    def preamble(self) -> str:
        """The text above the header."""

    @property
    def rows(self) -> int:
        """About how many there are."""

    def head(self) -> "Table":
        """Its beginning."""

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        """With at least these columns, a few megabytes at a time."""


@dataclass(frozen=True, eq=False)
class FrameTable:
    """A table whose columns have their types already."""

    frame: pl.DataFrame
    named: bool = True
    preamble: str = ""

    @property
    def header(self) -> tuple[str, ...] | None:
        return tuple(self.frame.columns) if self.named else None

    @property
    def width(self) -> int:
        return self.frame.width

    @property
    def rows(self) -> int:
        return len(self.frame)

    def head(self) -> "FrameTable":
        return FrameTable(self.frame.head(CHUNK_ROWS), self.named)

    def chunks(self, columns: Collection[int], progress: Progress = silent) -> Iterator[Cells]:
        frame = self.frame.select(pl.nth(k).alias(str(k)) for k in sorted(set(columns)))
        for k, kind in frame.schema.items():
            if kind.is_nested() or kind in (pl.Object, pl.Binary):
                raise UndriftError(
                    f"column {self.frame.columns[int(k)]!r} holds {kind}, not numbers"
                )
        for part in frame.iter_slices(CHUNK_ROWS):
            yield Cells(self.header, part, np.ones(len(part), dtype=bool))
