"""Rows of a table, from strings to numbers."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError

MINUS = "\N{MINUS SIGN}"


@dataclass(frozen=True)
class Cells:
    header: tuple[str, ...] | None
    strings: pl.DataFrame
    whole: Mask
    """Rows with the usual number of fields: not cut short, and not run together."""

    def text(self, column: int) -> pl.Series:
        return self.strings.to_series(column).str.strip_chars(' \t"')

    def decimals(self, column: int) -> pl.Series:
        """With a decimal point where there was a decimal comma."""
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

    def measurements(self, columns: list[int]) -> Floats:
        """Like `numbers`, for columns that must hold numbers in nearly every row.

        A few bad cells are damage. Many are a way of writing numbers that is not understood,
        and dropping those, all the negative ones for instance, would bias the rest.
        """
        values = self.numbers(columns)
        rows, places = np.nonzero(~np.isfinite(values) & self.whole[:, None])
        if (bad := len(np.unique(rows))) > max(3, len(values) / 10):
            row, column = int(rows[len(rows) // 2]), columns[places[len(rows) // 2]]
            raise UndriftError(
                f"{bad} of {len(values)} rows hold something other than plain numbers, such as "
                f"{self.text(column)[row] or ''!r} in {self._name(column)}"
            )
        return values

    def _name(self, column: int) -> str:
        return f"column {self.header[column]!r}" if self.header else f"column {column + 1}"
