"""Save a port's lines as a CSV that opens with no options, in the device's own units."""

import csv
import io
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.units import Units
from undrift.io.files import growing
from undrift.io.live.port import Port
from undrift.io.live.stream import MOST_TRIED, Lines
from undrift.io.logs.conversion import scale
from undrift.io.logs.guess import Unnamed
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.plan import ARRIVAL, Plan, make_plan
from undrift.io.logs.source import Source
from undrift.io.tables.cells import LARGEST_VALUE, first_cells
from undrift.io.tables.headers import ACCEL, GYRO, MAG
from undrift.io.tables.layout import split_fields
from undrift.io.tables.text import TextTable, parse_lines
from undrift.preprocess.counts import make_signed, signed_bits

_TOGETHER = 1e-5  # s between the stamps of lines that arrived together
_BATCH = 0.2  # s of lines that are parsed at once


def _rows(lines: bytes, separator: str) -> Iterator[tuple[bytes, list[str]]]:
    """The lines that have three fields or more, each with those."""
    for line in lines.splitlines(keepends=True):
        fields = split_fields(line.decode(errors="replace").strip("\n"), separator)
        if len(fields) > 2:
            yield line, fields


class Recorder:
    """Writes each line as it comes, and gives times and (n, 6) samples to show progress by: the
    gyro in rad/s, or zero if its unit is not known yet, and the accelerometer in any unit."""

    def __init__(self, port: Port, path: Path, options: ReadOptions) -> None:
        self._port, self._path, self._options = port, path, options
        self._plan: Plan | None = None
        self._stamp = 0.0
        self.rows = 0
        self.notes: list[str] = []

    def _planned(self, table: TextTable, options: ReadOptions) -> Plan:
        try:
            return make_plan(Source([table]), options, ())
        except MissingOption:
            plan = make_plan(Source([table]), options.but(rate=1), ())
            self._stamped = True
            return plan

    def _begin(self, table: TextTable) -> None:
        self._table, self._stamped = table, False
        self._header = list(table.header or (f"column {k + 1}" for k in range(table.width)))
        self._stamp = self._stamp or self._port.arrival
        try:
            self._plan = self._planned(table, self._options)
        except MissingOption as error:
            if len(first_cells(table, [0]).whole) < MOST_TRIED:
                raise
            self.notes.append(f"it is being saved, but `fit` will ask for more: {error}")
            self._stamped = not self._options.rate and not Unnamed(table, {}).clocks
            for guess in error.guesses:
                with suppress(UndriftError):
                    self._plan = self._planned(table, self._options.but(columns=guess))
        else:
            self._name_columns(self._plan)

    def _name_columns(self, plan: Plan) -> None:
        """So that the file says what the options did."""
        options = self._options
        if options.as_options:
            self.notes.append(f"the axes are saved as logged: give `fit` {options.as_options} too")
        units: dict[str, str | None] = {"t": options.time_unit}
        units |= dict.fromkeys(GYRO, options.gyro_unit) | dict.fromkeys(ACCEL, options.accel_unit)
        if options.columns:
            self._header = [f"column {k + 1}" for k in range(len(self._header))]
        for role, column in plan.gyro.columns.items():
            if (given := units.get(role)) or options.columns:
                unit = given or column.unit
                self._header[column.position] = f"{role} [{unit}]" if unit else role

    def _preamble(self) -> list[str]:
        units = self._plan.conversion.units if self._plan else Units()
        rate = self._options.rate or (self._plan and not self._stamped and self._plan.format.rate)
        keys = ("gyro_counts", "accel_counts", "gyro_zero", "accel_zero")
        lines = [f"# {key} = {x:.9g}" for key in keys if (x := getattr(units, key)) is not None]
        return [*lines, f"# sample rate: {rate} Hz"] if rate else lines

    def __iter__(self) -> Iterator[tuple[Floats, Floats]]:
        waiting, stamps, due = list[bytes](), list[float](), 0.0
        with growing(self._path, "recorded_log") as append:
            for n, lines in enumerate(Lines(self._port, self._begin)):
                layout = self._table.layout
                rows = list(_rows(lines, layout.separator))
                times = self._arrivals(len(rows))
                writer = csv.writer(text := io.StringIO(), lineterminator="\n")
                if n == 0:
                    writer.writerows([[line] for line in self._preamble()])
                    writer.writerow(self._header + [ARRIVAL] * self._stamped)
                for (_, fields), stamp in zip(rows, times, strict=True):
                    if self._stamped:
                        fields += [""] * (layout.width - len(fields)) + [f"{stamp:.6f}"]
                    writer.writerow(fields)
                append(text.getvalue())
                self.rows += len(rows)
                waiting += [line for line, _ in rows]
                stamps += times
                if waiting and time.monotonic() > due:
                    yield self._samples(waiting, stamps)
                    waiting, stamps, due = [], [], time.monotonic() + _BATCH
        if waiting:
            yield self._samples(waiting, stamps)

    def _arrivals(self, n: int) -> list[float]:
        """Increasing. The first lines were held back until their layout showed."""
        step = _TOGETHER if self.rows else (self._port.arrival - self._stamp) / max(n - 1, 1)
        step = max(step, _TOGETHER)
        first = max(self._port.arrival - (n - 1) * step, self._stamp + _TOGETHER)
        self._stamp = first + (n - 1) * step
        return [first + k * step for k in range(n)]

    def _samples(self, lines: list[bytes], arrivals: list[float]) -> tuple[Floats, Floats]:
        t, samples = np.array(arrivals), np.zeros((len(lines), 6))
        if self._plan is None:
            return t, samples
        columns, units = self._plan.gyro.columns, self._plan.conversion.units
        with suppress(UndriftError):  # a display must not stop the recording
            wanted = [column.position for role, column in columns.items() if role not in MAG]
            cells = parse_lines(b"".join(lines), self._table.layout, wanted)
            raw = cells.numbers(
                [columns[role].position for role in GYRO + ACCEL if role in columns]
            )
            valid = cells.whole & (np.abs(raw) < LARGEST_VALUE).all(axis=1)
            if len(valid) != len(t) or not valid.any():
                return t[:0], samples[:0]
            if bits := signed_bits([raw[valid]]):
                make_signed(raw, bits)
            samples[:, 3 : raw.shape[1]] = raw[:, 3:] - (units.accel_zero or 0)
            with suppress(UndriftError):
                zero, size = scale(units, "gyro", np.nan)
                samples[:, :3] = (raw[:, :3] - zero) * size
            with suppress(UndriftError):
                if not self._stamped:
                    stamps, timed = self._plan.gyro.clock(cells)
                    t, valid = stamps / 1e9, valid & timed
            return t[valid], samples[valid]
        return t, samples
