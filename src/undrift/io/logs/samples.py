"""A table's samples, still in its own units."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numba import njit

from undrift.core.arrays import Floats, Mask, usual_step
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.progress import Progress
from undrift.core.recording.labels import Segment
from undrift.core.recording.logs import GAP_STEPS, Inference
from undrift.core.series import held, interpolate
from undrift.core.units import TimeUnit
from undrift.io.logs.guess import likely_columns
from undrift.io.logs.labels import LabelCodes
from undrift.io.logs.magnetometer import keep_new, on_rows, read_field
from undrift.io.logs.options import ReadOptions
from undrift.io.tables.cells import Cells, Table
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import ACCEL, GYRO, MAG, Columns, find_columns, given_columns

_STATED_RATE = re.compile(
    r"(?:sampl\w*|update|output|data) ?(?:rate|freq\w*)\W{0,4}(\d{1,5}(?:[.,]\d+)?) ?hz", re.I
)


@dataclass(frozen=True, eq=False)
class Samples:
    t: Floats
    epoch_ns: int
    triads: list[Floats]
    temp: Floats | None
    """In °C."""
    segments: tuple[Segment, ...]
    time_unit: TimeUnit | None
    notes: list[str]
    mag: Floats | None
    """NaN where there is no new reading."""

    def times_of(self, other: Self) -> Floats:
        return other.t + (other.epoch_ns - self.epoch_ns) / 1e9

    def with_mag(self, other: Self) -> Self:
        if other.mag is None:
            return self
        return replace(self, mag=on_rows(self.t, self.times_of(other), other.mag))

    def joined(self, other: Self, offset: float = 0.0) -> Self:
        """With another's triad, interpolated to these times wherever it has samples about them."""
        own = self.times_of(other) + offset
        steps = np.diff(own)
        after = np.clip(np.searchsorted(own, self.t), 1, len(steps))
        keep = (self.t >= own[0]) & (self.t <= own[-1])
        if 2 * keep.sum() < min(len(keep), np.ptp(own) / usual_step(self.t)) or keep.sum() < 2:
            raise UndriftError(
                f"the accelerometer's clock begins {own[0]:+.3f} s from the gyro's, and they "
                "hardly overlap. Give accel_offset in recording.toml: the seconds to add to it."
            )
        keep &= steps[after - 1] <= GAP_STEPS * usual_step(own)
        t = self.t[keep]
        temp = self.temp if self.temp is None else self.temp[keep]
        if temp is None and other.temp is not None:
            temp = np.interp(t, own, other.temp)
        note = f"accelerometer interpolated to the gyro's times, of which it misses {np.sum(~keep)}"
        return replace(
            self,
            t=t - t[0],
            epoch_ns=self.epoch_ns + round(t[0] * 1e9),
            triads=[self.triads[0][keep], interpolate(t, own, other.triads[0])],
            temp=temp,
            mag=None if self.mag is None else self.mag[keep],
            segments=(),
            notes=[*self.notes, *(f"accelerometer: {n}" for n in other.notes), Inference(note)],
        )


def locate(table: Table, given: Sequence[str] | None, roles: Sequence[str]) -> Columns:
    """The columns of a table that must have these roles."""
    if given is not None:
        return given_columns(table.header, table.width, given)
    columns = find_columns(table.header or (), roles if len(roles) == 3 else ())
    if not (missing := [role for role in roles if role not in columns]):
        return columns
    cause = f"its {table.width} columns have no header"
    if table.header:
        cause = f"no column for {', '.join(missing)} among {', '.join(map(repr, table.header))}"
    if len(roles) == 3:
        raise UndriftError(f"{cause}. Name them t, x, y and z.")
    every = list(range(table.width))
    guesses = []
    if table.width >= 6 and len(missing) == 6:
        cells = next(table.head().chunks(every))
        guesses = [likely_columns(cells.numbers(every)[cells.whole])]
    raise MissingOption(
        f"{cause}. Name them with --columns t,gx,gy,gz,ax,ay,az,temp (in the file's order; _ skips "
        "one). If the gyro and the accelerometer have a file each, give their folder.",
        "columns",
        guesses,
    )


@njit(cache=True)
def sound(first: Floats, last: Floats, zero_is_real: bool) -> Mask:
    """No sensor reads 1e10, in any unit, or exactly zero on all six axes."""
    sound = np.empty(len(first), np.bool_)
    for k in range(len(first)):
        size = 0.0
        for j in range(3):
            size += abs(first[k, j]) + abs(last[k, j])
        sound[k] = size < 1e10 and (size > 0 or zero_is_real)
    return sound


def read_samples(
    table: Table, columns: Columns, unit: TimeUnit | None, options: ReadOptions, progress: Progress
) -> Samples:
    notes: list[str] = []
    clock = choose_clock(table, columns, unit, options.rate, notes)
    triads = [
        [columns[r].position for r in roles] for roles in (GYRO, ACCEL) if roles[0] in columns
    ]
    temp, label = (columns[r].position if r in columns else None for r in ("temp", "label"))
    codes = LabelCodes()

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        values = [cells.numbers(triad) for triad in triads]
        valid = sound(values[0], values[-1], len(values) == 1) if values else cells.whole
        if values and not valid.all():
            cells.check_numbers([k for triad in triads for k in triad], np.hstack(values))
        if MAG[0] in columns:
            values.append(read_field(cells, columns))
        if temp is not None:
            values.append(cells.numbers([temp]))
        if label is not None:
            values.append(codes(cells.text(label))[:, None])
        return values, valid

    wanted = [column.position for column in columns.values()]
    series = read_series(table, clock, wanted, parse, "whole, finite and not all zero", progress)
    t, values, notes = series.t, series.values, notes + series.notes
    if options.rate and abs(options.rate * (step := usual_step(t)) - 1) > 0.05:
        raise UndriftError(
            f"--rate says {options.rate:g} Hz, and the time column {1 / step:.4g} Hz. "
            "Drop --rate, or skip that column with --columns."
        )
    segments = () if label is None else codes.segments(t, values.pop()[:, 0], notes)
    celsius = (
        None if temp is None else _temperature(values.pop()[:, 0], columns["temp"].unit, notes)
    )
    if (mag := values.pop() if MAG[0] in columns else None) is not None:
        keep_new(mag, np.zeros(3))
    return Samples(t, series.epoch_ns, values, celsius, segments, clock.unit, notes, mag)


def choose_clock(
    table: Table, columns: Columns, unit: TimeUnit | None, rate: float | None, notes: list[str]
) -> Clock:
    if "t" in columns:
        return Clock(columns["t"].position, unit)
    if rate is None and (stated := _STATED_RATE.search(table.preamble)):
        rate = float(stated[1].replace(",", "."))
        notes.append(Inference(f"rate read as {rate:g} Hz, from the text above the header"))
    if not rate:
        raise MissingOption(
            "no time column was recognised. Give --rate in Hz, or name the column with --columns.",
            "rate",
            [100, 50, 200, 25, 15, 400, 1000],
        )
    return Clock(columns["counter"].position if "counter" in columns else None, rate=rate)


def in_celsius(temp: Floats, unit: str | None) -> Floats:
    return temp - 273.15 if unit == "K" else (temp - 32) / 1.8 if unit == "F" else temp


def is_temperature(celsius: Floats) -> Mask:
    return (celsius > -100) & (celsius < 200)


def _temperature(temp: Floats, unit: str | None, notes: list[str]) -> Floats | None:
    """In °C. It is often sampled less often than motion, so a missing value holds the last."""
    temp = in_celsius(temp, unit)
    present = np.isfinite(temp)
    if not present.any():
        notes.append("the temperature column holds no numbers, and is ignored")
        return None
    valid = is_temperature(temp)
    if 2 * valid.sum() < present.sum():
        raise UndriftError(
            f"temperatures near {np.median(temp[present]):.4g} are not in °C. Put [K] or [F] "
            "in the column's name, or skip it with --columns."
        )
    if valid.all():
        return temp
    notes.append(f"missing temperatures filled with the last one: {np.sum(~valid)}")
    return held(temp, valid)
