"""A table's time stamps and numbers, gathered chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.core.units import TimeUnit
from undrift.io.cells import Cells
from undrift.io.clock import read_stamps, repair
from undrift.io.table import Table


@dataclass(frozen=True, eq=False)
class Series:
    """Valid rows, in order of time."""

    t: Floats
    epoch_ns: int
    values: Floats
    time_unit: TimeUnit | None
    notes: list[str]


def read_series(
    table: Table,
    time: int | float,
    unit: TimeUnit | None,
    parse: Callable[[Cells], tuple[Floats, Mask]],
    valid_rows: str,
    progress: Progress = silent,
) -> Series:
    """`time` is a column's position, or else the rate in Hz as a float.

    `parse` gives a chunk's values and which of its rows are valid, as `valid_rows` describes.
    """
    stamps: list[Ints] = []
    values: list[Floats] = []
    seen = 0
    for cells in table.chunks(progress):
        numbers, valid = parse(cells)
        if isinstance(time, float):
            ns = np.round((seen + np.arange(len(valid))) * (1e9 / time)).astype(np.int64)
        else:
            ns, timed, unit = read_stamps(cells, time, unit)
            valid = valid & timed
        valid = valid & cells.whole
        stamps.append(ns[valid])
        values.append(numbers[valid])
        seen += len(valid)
    dropped = seen - sum(map(len, stamps))
    if 2 * dropped > seen:
        raise UndriftError(f"only {seen - dropped} of {seen} rows are {valid_rows}")

    order, ordered, notes = repair(_joined(stamps))
    if dropped:
        notes.insert(0, f"rows dropped as incomplete or invalid: {dropped}")
    joined = _joined(values)
    if len(order) < len(joined) or (order[1:] < order[:-1]).any():
        for column in joined.T:
            column[: len(order)] = column[order]
    t = (ordered - ordered[0]) / 1e9
    return Series(t, int(ordered[0]), joined[: len(order)], unit, notes)


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate, emptying the list on the way so that memory does not double."""
    stop = sum(map(len, parts))
    joined = np.empty((stop, *parts[0].shape[1:]), parts[0].dtype)
    while parts:
        part = parts.pop()
        joined[stop - len(part) : stop] = part
        stop -= len(part)
    return joined
