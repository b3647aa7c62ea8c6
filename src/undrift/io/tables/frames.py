"""A data frame with nested columns, as a table."""

import polars as pl

from undrift.core.errors import UndriftError
from undrift.io.tables.cells import FrameTable
from undrift.io.tables.headers import element_names

DEEPEST = 16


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
