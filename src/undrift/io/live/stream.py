"""Read a log as it arrives, in constant memory. Nothing waits for later rows, so nothing can be
sorted, and the units must be known from the start."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from undrift.core.arrays import TRIADS, Floats, Ints
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.series import held
from undrift.core.units import LogFormat
from undrift.io.live.port import LONGEST_LINE
from undrift.io.logs.conversion import scale
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.plan import make_plan
from undrift.io.logs.samples import in_celsius, is_reading, is_temperature, keep_new, read_field
from undrift.io.logs.source import Source
from undrift.io.tables.cells import first_cells
from undrift.io.tables.headers import ACCEL, GYRO
from undrift.io.tables.labelled import find_template, looks_labelled
from undrift.io.tables.layout import find_layout
from undrift.io.tables.text import TextTable, parse_lines
from undrift.preprocess import physics
from undrift.preprocess.counts import make_signed, signed_bits
from undrift.preprocess.stamps import StreamOrder

_LONGEST_PREAMBLE = 1 << 18
MOST_TRIED = 30  # rows, before a refusal stands


@dataclass(frozen=True, eq=False)
class Rows:
    """Valid samples in SI, at increasing times."""

    stamps: Ints
    samples: Floats
    """(n, 6), with zeros for an accelerometer that the log does not have."""
    temp: Floats | None
    mag: Floats | None = None
    """NaN where there is no new reading."""


def _whole_lines(file: io.BufferedIOBase) -> Iterator[bytes]:
    """As soon as any have come."""
    rest = b""
    while more := file.read1(LONGEST_LINE):
        lines, end, rest = (rest + more).replace(b"\r", b"\n").rpartition(b"\n")
        if lines.strip():
            yield (lines + end).replace(b"\n\n", b"\n")
    if rest.strip():
        yield rest + b"\n"


class Lines:
    """A stream's rows of text under its header, as soon as a layout that `accept`s shows."""

    def __init__(self, file: io.BufferedIOBase, accept: Callable[[TextTable], None]) -> None:
        self._lines, self._accept = _whole_lines(file), accept

    def __iter__(self) -> Iterator[bytes]:
        head, refusal = b"", UndriftError("the stream is empty")
        for lines in self._lines:
            head += lines
            try:
                template, first = self._begin(head)
                break
            except _TooEarly as error:
                refusal = error.refusal
                if len(head) > _LONGEST_PREAMBLE:
                    raise refusal from None
        else:
            raise refusal
        yield first
        yield from filter(None, map(template, self._lines)) if template else self._lines

    def _begin(self, head: bytes) -> tuple[Callable[[bytes], bytes] | None, bytes]:
        text = head
        if template := find_template(head):
            text = "\t".join(template.header).encode() + b"\n" + template(head)
        elif looks_labelled(head.splitlines()[-1].decode(errors="replace")):
            raise _TooEarly(UndriftError("too little data: no pattern of labelled values repeats"))
        try:
            layout = find_layout(text[:_LONGEST_PREAMBLE], 6)
        except UndriftError as error:
            raise _TooEarly(error) from None
        data = text.split(b"\n", layout.start)[-1]
        try:
            self._accept(TextTable(text, layout, 0))
        except UndriftError as error:
            # What came so far may be a banner, or too few rows to show the unit of time.
            undecided = layout.header is None or isinstance(error, MissingOption)
            if undecided and data.count(b"\n") <= MOST_TRIED:
                raise _TooEarly(error) from None
            raise
        return template, data


class _TooEarly(Exception):
    def __init__(self, refusal: UndriftError) -> None:
        self.refusal = refusal


class Stream:
    def __init__(
        self,
        file: io.BufferedIOBase,
        options: ReadOptions,
        known: Sequence[LogFormat],
        rate: float | None,
    ) -> None:
        """`rate` is the usual one, for increments."""
        self._lines, self._options, self._known = Lines(file, self._begin), options, known
        self._step = 1 / (options.rate or rate or np.nan)
        self._order = StreamOrder()
        self._temp, self._field = np.nan, np.zeros(3)
        self._factors: Floats | None = None
        self.repairs: Counter[str] = self._order.repairs

    def __iter__(self) -> Iterator[Rows]:
        return map(self._rows, self._lines)

    def _begin(self, table: TextTable) -> None:
        plan = make_plan(Source([table]), self._options, self._known)
        if plan.format.corrected:
            raise UndriftError("its header is the one that `undrift apply` writes: it is corrected")
        if plan.accel:
            raise UndriftError("in a stream, the gyro and the accelerometer must share their rows")
        self._layout, self._units = table.layout, plan.conversion.units
        self._columns, self._clock, self._axes = (
            plan.gyro.columns,
            plan.gyro.clock,
            plan.format.axes,
        )
        self.has_accel = "ax" in self._columns
        if not self.has_accel and any(f.units.accel_unit for f in self._known):
            raise UndriftError("the calibration needs an accelerometer, and this has only a gyro")
        cells = first_cells(table, range(table.width))
        if self._clock.column is not None and not self._clock.unit:
            replace(self._clock)(cells)  # refuses unless these rows show the unit
            if self._clock.rate and not self._clock.step and len(cells.whole) < 2:
                raise MissingOption("too little data: one row")

    def _rows(self, lines: bytes) -> Rows:
        columns = self._columns
        cells = parse_lines(lines, self._layout, [column.position for column in columns.values()])
        samples = cells.numbers([columns[r].position for r in GYRO + ACCEL if r in columns])
        stamps, timed = self._clock(cells)
        valid = (
            is_reading(samples[:, :3], samples[:, -3:], not self.has_accel) & timed & cells.whole
        )
        self.repairs["rows dropped as incomplete or invalid"] += int(np.sum(~valid))
        stamps, kept = self._order(stamps[valid])
        samples, temp, mag = self._in_si(samples[valid][kept]), None, None
        if "temp" in columns:
            temp = cells.numbers([columns["temp"].position])[valid][kept, 0]
            temp = np.append(self._temp, in_celsius(temp, columns["temp"].unit))
            temp = held(temp, np.append(True, is_temperature(temp)[1:]))
            self._temp, temp = temp[-1], temp[1:]
        if "mx" in columns:
            keep_new(mag := read_field(cells, columns)[valid][kept], self._field)
            mag = self._axes.in_body("mag", mag)
        return Rows(stamps, samples, temp, mag)

    def _in_si(self, raw: Floats) -> Floats:
        samples, units = np.zeros((len(raw), 6)), self._units
        if not len(raw):
            return samples
        if bits := units.signed_bits or signed_bits([raw]):
            make_signed(raw, bits)
        first, gyro, accel = self._factors is None, raw[:, :3], raw[:, 3:]
        if self._factors is None:
            if self.has_accel and not units.accel_unit and not units.accel_counts:
                gravity = physics.Gravity.of(self._step, gyro, accel)
                units = units.but(accel_unit=physics.settle_accel_unit(accel, gravity, self._step))
            triads = ("gyro", "accel")[: 1 + self.has_accel]
            self._factors = np.repeat([scale(units, x, self._step) for x in triads], 3, axis=0).T
        zero, size = self._factors
        samples[:, : raw.shape[1]] = (raw - zero) * size
        for triad, place in TRIADS.items():
            samples[:, place] = self._axes.in_body(triad, samples[:, place])
        if first and self.has_accel:
            gravity = physics.Gravity.of(self._step, gyro, samples[:, 3:])
            physics.check_accel(gravity, units.accel_unit or "counts", np.nan)
        return samples
