"""Read a log as it arrives, in constant memory. Nothing waits for later rows, so nothing can be
sorted, and the units must be known from the start."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.series import held
from undrift.core.units import LogFormat, Units
from undrift.io.logs import physics
from undrift.io.logs.conversion import factors
from undrift.io.logs.imu import is_corrected, remembered_units, stated_units
from undrift.io.logs.magnetometer import keep_new, read_field
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.samples import choose_clock, in_celsius, is_temperature, locate, sound
from undrift.io.tables.columns import Clock
from undrift.io.tables.headers import ACCEL, GYRO
from undrift.io.tables.layout import Layout, find_layout
from undrift.io.tables.text import TextTable, parse_lines

_MOST = 1 << 20  # bytes in one read, and in a line
_LONGEST_PREAMBLE = 1 << 18
_JUMP = 10**9  # ns, or 100 steps


@dataclass(frozen=True, eq=False)
class Rows:
    """Valid samples in SI, at increasing times."""

    stamps: Ints
    samples: Floats
    temp: Floats | None
    mag: Floats | None = None
    """NaN where there is no new reading."""


def _whole_lines(file: io.BufferedIOBase) -> Iterator[bytes]:
    """As soon as any have come."""
    rest = b""
    while more := file.read1(_MOST):
        lines, end, rest = (rest + more).replace(b"\r", b"\n").rpartition(b"\n")
        if len(rest) > _MOST:
            raise UndriftError("a line is longer than the limit of 1 MiB")
        if lines.strip():
            yield (lines + end).replace(b"\n\n", b"\n")
    if rest.strip():
        yield rest + b"\n"


class Stream:
    def __init__(
        self,
        file: io.BufferedIOBase,
        options: ReadOptions,
        known: Sequence[LogFormat],
        rate: float | None,
    ) -> None:
        """`rate` is the usual one, for increments."""
        self._lines, self._options, self._known = _whole_lines(file), options, known
        self._step = 1 / (options.rate or rate or np.nan)
        self._order = _Order()
        self._temp, self._field = np.nan, np.zeros(3)
        self.repairs: Counter[str] = self._order.repairs

    def __iter__(self) -> Iterator[Rows]:
        head, refusal = b"", UndriftError("the stream is empty")
        for lines in self._lines:
            head += lines
            try:
                layout = find_layout(head[:_LONGEST_PREAMBLE], 6)
            except UndriftError as error:
                refusal = error
            else:
                data = head.split(b"\n", layout.start)[-1]
                self._plan(TextTable(head, layout, 0))
                try:
                    first = self._rows(data, layout)
                    break
                except MissingOption as error:  # a few more rows may show the unit of time
                    if (refusal := error).option != "time_unit" or data.count(b"\n") > 10:
                        raise
            if len(head) > _LONGEST_PREAMBLE:
                raise refusal
        else:
            raise refusal
        yield first
        for lines in self._lines:
            yield self._rows(lines, layout)

    def _plan(self, table: TextTable) -> None:
        options = self._options
        names = table.header or options.columns or ()
        if is_corrected(names, options):
            raise UndriftError("its header is the one that `undrift apply` writes: it is corrected")
        self._columns = locate(table, options.columns, GYRO + ACCEL)
        usual = remembered_units(self._known, names) or Units()
        self._units = stated_units(self._columns, options, usual, "").units
        self._clock: Clock = choose_clock(
            table, self._columns, self._units.time_unit, options.rate, []
        )
        self._factors: tuple[Floats, Floats] | None = None

    def _rows(self, lines: bytes, layout: Layout) -> Rows:
        columns = self._columns
        cells = parse_lines(lines, layout, [column.position for column in columns.values()])
        samples = cells.numbers([columns[role].position for role in GYRO + ACCEL])
        stamps, timed = self._clock(cells)
        valid = sound(samples[:, :3], samples[:, 3:], False) & timed & cells.whole
        self.repairs["rows dropped as incomplete or invalid"] += int(np.sum(~valid))
        stamps, kept = self._order(stamps[valid])
        samples, temp = samples[valid][kept], None
        if len(samples):
            samples = self._in_si(samples)
        if "temp" in columns:
            temp = cells.numbers([columns["temp"].position])[valid][kept, 0]
            temp = np.append(self._temp, in_celsius(temp, columns["temp"].unit))
            temp = held(temp, np.append(True, is_temperature(temp[1:])))
            self._temp, temp = temp[-1], temp[1:]
        if (
            mag := read_field(cells, columns)[valid][kept] if "mx" in columns else None
        ) is not None:
            keep_new(mag, self._field)
        return Rows(stamps, samples, temp, mag)

    def _in_si(self, samples: Floats) -> Floats:
        if first := self._factors is None:
            units = self._units
            if not units.accel_unit:
                units = units.but(accel_unit=physics.settle_accel_unit(samples[:, 3:], self._step))
            self._factors = factors(units, self._step)
        assert self._factors is not None
        zero, size = self._factors
        samples = (samples - zero) * size
        if first:
            physics.check_accel(samples[:, 3:], str(units.accel_unit))
        return samples


class _Order:
    """Keeps time increasing. A jump is believed only when the next stamp follows it, so one wild
    stamp loses just its own row, as does the first row after a long gap or a reset."""

    def __init__(self) -> None:
        self.repairs: Counter[str] = Counter()
        self._last: int | None = None
        self._jumped: int | None = None
        self._offset, self._step = 0, 0

    def __call__(self, stamps: Ints) -> tuple[Ints, Mask]:
        stamps, kept = stamps + self._offset, np.ones(len(stamps), dtype=bool)
        steps = np.diff(stamps, prepend=stamps[:1] - 1 if self._last is None else self._last)
        if len(steps) and steps.min() > 0 and steps.max() < max(_JUMP, 100 * self._step):
            self._last, self._jumped, self._step = int(stamps[-1]), None, int(steps[-1])
            return stamps, kept
        for k in range(len(stamps)):
            before = self._offset
            kept[k] = self._follows(int(stamps[k]))
            if self._offset != before:
                stamps[k:] += self._offset - before
        self.repairs["rows dropped for a stamp out of order"] += int(np.sum(~kept))
        return stamps[kept], kept

    def _follows(self, stamp: int) -> bool:
        if self._last is not None:
            step, far = stamp - self._last, max(_JUMP, 100 * self._step)
            if -20 * self._step <= step <= 0:
                return False
            if not 0 < step < far:
                since, self._jumped = 0 if self._jumped is None else stamp - self._jumped, stamp
                if not 0 < since < (far if self._step > 1 else np.inf):
                    return False
                if step < 0:
                    self.repairs["clock resets or wraps"] += 1
                    self._offset += 2 * since - step
                    stamp = self._last + 2 * since
                step = since
            self._step = step
        self._last, self._jumped = stamp, None
        return True
