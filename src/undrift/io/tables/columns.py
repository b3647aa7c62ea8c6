"""A table's time stamps and numbers, gathered chunk by chunk."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from undrift.core.arrays import Floats, Ints, Mask, usual_step
from undrift.core.errors import UndriftError
from undrift.core.progress import Progress, silent
from undrift.core.series import chunks
from undrift.core.units import TimeUnit
from undrift.io.tables.cells import Cells, Table
from undrift.io.tables.clock import read_stamps
from undrift.preprocess.stamps import in_order, repair, spread_bursts


@dataclass
class Clock:
    """Gives each chunk's stamps: from a column of times, or at a `rate`, by which the column, if
    there is one, counts: by `step`, or else by its usual step."""

    column: int | None
    unit: TimeUnit | None = None
    rate: float | None = None
    step: float = 0.0
    nanoseconds: int | None = None
    """A column to add to whole seconds."""
    _rows: int = 0

    @property
    def columns(self) -> list[int]:
        return [k for k in (self.column, self.nanoseconds) if k is not None]

    def __call__(self, cells: Cells) -> tuple[Ints, Mask]:
        if self.rate is None:
            assert self.column is not None
            stamps, valid, self.unit = read_stamps(cells, self.column, self.unit)
            if self.nanoseconds is not None:
                stamps = stamps + np.nan_to_num(cells.numbers([self.nanoseconds])[:, 0]).clip(
                    0, 1e9
                ).astype(np.int64)
            return stamps, valid
        counts = self._rows + np.arange(len(cells.whole), dtype=np.float64)
        self._rows += len(counts)
        if self.column is not None:
            counts = cells.numbers([self.column])[:, 0]
            if not self.step and len(known := counts[np.isfinite(counts)]) > 1:
                self.step = usual_step(known)
            counts /= self.step or 1
        valid = np.abs(counts) < 4e9 * self.rate
        return np.round(np.where(valid, counts, 0) * (1e9 / self.rate)).astype(np.int64), valid


@dataclass(frozen=True, eq=False)
class Series:
    """A table's valid rows."""

    t: Floats
    epoch_ns: int
    values: list[Floats]
    notes: list[str]
    rows: Ints | None
    """Where each was among the table's, unless all were kept in their order."""


def read_series(
    table: Table,
    clock: Clock,
    columns: Collection[int],
    parse: Callable[[Cells], tuple[list[Floats], Mask]],
    valid_rows: str,
    progress: Progress = silent,
    *,
    regular: bool = False,
    ordered: bool = True,
) -> Series:
    """`parse` gives arrays from a chunk's `columns`, and which rows are `valid_rows`. If the
    sampling is `regular`, stamps that come in bursts are spread out. Unless they are
    `ordered`, rows stay as they are, and may share a time."""
    kept: list[NDArray[Any]] = []
    seen, n, dropped = 0, 0, []
    for cells in table.chunks({*columns, *clock.columns}, progress):
        if not len(cells.whole):
            continue
        arrays, valid = parse(cells)
        stamps, timed = clock(cells)
        valid = valid & timed & cells.whole
        # The stamps are kept in the array that will hold their seconds.
        parts = [x if valid.all() else x[valid] for x in (stamps.view(np.float64), *arrays)]
        # Pages that are never written cost nothing, and `resize` copies none.
        kept = kept or [np.empty((2 * table.rows, *x.shape[1:]), x.dtype) for x in parts]
        for whole, part in zip(kept, parts, strict=True):
            if n + len(part) > len(whole):
                whole.resize((int(1.2 * (n + len(part))), *whole.shape[1:]), refcheck=False)
            whole[n : n + len(part)] = part
        dropped.append(seen + np.flatnonzero(~valid))
        seen, n = seen + len(valid), n + len(parts[0])
    if not n or 2 * n < seen:
        raise UndriftError(f"only {n} of {seen} rows are {valid_rows}")

    stamps, values, rows = kept[0][:n].view(np.int64), kept[1:], n
    notes = [f"rows dropped as incomplete or invalid: {seen - n}"] * (n < seen)
    source = np.delete(np.arange(seen), np.concatenate(dropped)) if n < seen else None
    if regular and (even := spread_bursts(stamps, values[0][:n])) is not None:
        stamps = even
        notes.append(
            "stamps come in bursts, or from a coarse clock: the samples were spaced evenly"
        )
    if ordered and not in_order(stamps):
        order, stamps, repairs = repair(stamps)
        notes, rows = notes + repairs, len(order)
        source = order if source is None else source[order]
        for column in (column for whole in values for column in whole.T):
            column[:rows] = column[order]
    t, epoch_ns = kept[0], int(stamps[0] if ordered else stamps.min())
    for k in chunks(rows):
        t[:rows][k] = (stamps[k] - epoch_ns) / 1e9
    for whole in kept:
        whole.resize((rows, *whole.shape[1:]), refcheck=False)
    return Series(t, epoch_ns, values, notes, source)
