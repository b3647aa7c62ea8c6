"""A table's samples, still in its own units, with its magnetometer, temperature and labels."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints, Mask, read_only, usual_step
from undrift.core.compiled import compiled, kernel
from undrift.core.errors import UndriftError
from undrift.core.logs import GAP_STEPS, Inference, times_on
from undrift.core.progress import Progress
from undrift.core.recording.labels import LABELS, Meaning, Segment, meaning
from undrift.core.series import following, held, interpolate, on_rows
from undrift.core.units import GAUSS
from undrift.io.logs.plan import Part
from undrift.io.tables.cells import LARGEST_VALUE, Cells
from undrift.io.tables.columns import read_series
from undrift.io.tables.headers import ACCEL, GYRO, MAG, Columns
from undrift.preprocess.physics import is_whole

_JUMP = 5.0  # °C from one sample to the next, which no chip's temperature makes
MOST_SEGMENTS = 10_000
_MICROTESLA = {"nT": 1e-3, "mT": 1e3, "T": 1e6, "gauss": GAUSS, "mgauss": GAUSS / 1000}


@dataclass(frozen=True, eq=False)
class Samples:
    t: Floats
    epoch_ns: int
    triads: list[Floats]
    temp: Floats | None
    """In °C."""
    segments: tuple[Segment, ...]
    notes: list[str]
    mag: Floats | None
    """NaN where there is no new reading."""
    rows: Ints | None

    def with_mag(self, other: Self) -> Self:
        if other.mag is None:
            return self
        return replace(self, mag=on_rows(self.t, times_on(self, other), other.mag))

    def joined(self, other: Self, offset: float = 0.0) -> Self:
        """With another's triad, interpolated to these times wherever it has samples about them."""
        own = times_on(self, other) + offset
        steps = np.diff(own)
        after = following(own, self.t)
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
        note = f"accelerometer interpolated to the gyro's times; not covered: {np.sum(~keep)}"
        same = len(t) == len(own) and np.array_equal(t, own)
        return replace(
            self,
            t=t - t[0],
            epoch_ns=self.epoch_ns + round(t[0] * 1e9),
            triads=[self.triads[0][keep], interpolate(t, own, other.triads[0])],
            temp=temp,
            mag=None if self.mag is None else self.mag[keep],
            rows=np.flatnonzero(keep) if self.rows is None else self.rows[keep],
            segments=(),
            notes=[
                *self.notes,
                *(f"accelerometer: {n}" for n in other.notes),
                *[Inference(note)] * (not same),
            ],
        )


@kernel
def _judge(first: Floats, last: Floats, zero_is_real: bool, valid: Mask) -> None:
    for k in range(len(first)):
        size = 0.0
        for j in range(3):
            size += abs(first[k, j]) + abs(last[k, j])
        valid[k] = size < LARGEST_VALUE and (size > 0 or zero_is_real)


def is_reading(first: Floats, last: Floats, zero_is_real: bool) -> Mask:
    """No sensor reads a huge value, or exactly zero on all six axes."""
    _judge(read_only(first), read_only(last), zero_is_real, valid := np.empty(len(first), bool))
    return valid


def read_samples(part: Part, progress: Progress) -> Samples:
    columns = part.columns
    triads = [
        [columns[r].position for r in roles] for roles in (GYRO, ACCEL) if roles[0] in columns
    ]
    temp, label = (columns[r].position if r in columns else None for r in ("temp", "label"))
    codes = LabelCodes()

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        values = [cells.numbers(triad) for triad in triads]
        valid = is_reading(values[0], values[-1], len(values) == 1) if values else cells.whole
        if values and not valid.all():
            cells.check_numbers([k for triad in triads for k in triad], np.hstack(values))
        if MAG[0] in columns:
            values.append(read_field(cells, columns))
        if temp is not None:
            values.append(cells.sparse_numbers([temp]))
        if label is not None:
            values.append(codes(cells.text(label))[:, None])
        return values, valid

    wanted = [column.position for column in columns.values()]
    series = read_series(
        part.table,
        part.clock,
        wanted,
        parse,
        "whole, finite and not all zero",
        progress,
        regular=bool(triads),
    )
    t, values, notes = series.t, series.values, series.notes
    segments = () if label is None else codes.segments(t, values.pop()[:, 0], notes)
    celsius = (
        None if temp is None else _temperature(values.pop()[:, 0], columns["temp"].unit, notes)
    )
    if (mag := values.pop() if MAG[0] in columns else None) is not None:
        keep_new(mag, np.zeros(3))
    return Samples(t, series.epoch_ns, values, celsius, segments, notes, mag, series.rows)


def in_celsius(temp: Floats, unit: str | None) -> Floats:
    return temp - 273.15 if unit == "K" else (temp - 32) / 1.8 if unit == "F" else temp


def is_temperature(celsius: Floats) -> Mask:
    """A thermometer that fails often reads zero, so a jump to exactly that is no reading."""
    valid = (celsius > -100) & (celsius < 200)
    if (zero := celsius == 0).any() and (others := valid & ~zero).any():
        valid &= ~zero | (np.abs(held(celsius, others)) <= _JUMP)
    return valid


def _stuck(celsius: Floats) -> Mask:
    """Short runs of one value that begin with a jump, and end with a jump back."""
    stuck = np.zeros(len(celsius), bool)
    for before, last in pairwise(np.flatnonzero(np.abs(np.diff(celsius)) > _JUMP)):
        run, back = celsius[before + 1 : last + 1], abs(celsius[last + 1] - celsius[before])
        if 5 * len(run) < len(celsius) and back < _JUMP and not np.ptp(run) and not stuck[before]:
            stuck[before + 1 : last + 1] = True
    return stuck


def _temperature(temp: Floats, unit: str | None, notes: list[str]) -> Floats | None:
    """In °C. It is often sampled less often than motion, so a missing value holds the last."""
    temp = in_celsius(temp, unit)
    present = np.isfinite(temp)
    if not present.any():
        notes.append("the temperature column holds no numbers, and is ignored")
        return None
    valid = is_temperature(temp)
    present &= temp != 0
    if 2 * valid.sum() < present.sum() and is_whole(temp[present]):
        notes.append("the temperature is in counts, not in °C, and is ignored")
        return None
    if 2 * valid.sum() < present.sum():
        raise UndriftError(
            f"temperatures near {np.median(temp[present]):.4g} are not in °C. Put [K] or [F] "
            "in the column's name, or skip it with --columns."
        )
    if (valid := valid & ~_stuck(temp)).all():
        return temp
    notes.append(f"missing temperatures filled with the last one: {np.sum(~valid)}")
    return held(temp, valid)


class LabelCodes:
    """Numbers for the labels that mean something, so that they travel with a log's values."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._spellings: dict[Meaning, str] = {}
        self._unknown: str | None = None

    def __call__(self, labels: pl.Series) -> Floats:
        """Zero for no label."""
        for label in labels.drop_nulls().unique(maintain_order=True).head(MOST_SEGMENTS):
            if sense := meaning(label):
                self._spellings.setdefault(sense, label)
                self._codes[label] = list(self._spellings).index(sense) + 1
            elif label:
                self._unknown = self._unknown or label
        return labels.replace_strict(self._codes, default=0, return_dtype=pl.Float64).to_numpy()

    def segments(self, t: Floats, codes: Floats, notes: list[str]) -> tuple[Segment, ...]:
        if self._unknown:
            note = f"labels such as {self._unknown[:40]!r} are ignored. Those known are {LABELS}."
            notes.append(Inference(note))
        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        if len(starts) > 2 * MOST_SEGMENTS:
            raise UndriftError(f"more than the limit of {MOST_SEGMENTS:,} labelled segments")
        times, labels = np.append(t[starts], 2 * t[-1] - t[-2]), ["", *self._spellings.values()]
        return tuple(
            Segment(start=start, stop=stop, label=labels[int(code)])
            for start, stop, code in zip(times, times[1:], codes[starts], strict=False)
            if code
        )


def read_field(cells: Cells, columns: Columns) -> Floats:
    """(n, 3) in µT if the header states a unit, and otherwise as logged. Never a refusal."""
    try:
        field = cells.sparse_numbers([columns[role].position for role in MAG])
        if "mx bias" in columns:
            field -= np.nan_to_num(
                cells.numbers([columns[f"{role} bias"].position for role in MAG])
            )
    except UndriftError:
        return np.full((len(cells.whole), 3), np.nan)
    return field * [_MICROTESLA.get(str(columns[role].unit), 1.0) for role in MAG]


@compiled
def keep_new(field: Floats, last: Floats) -> None:
    """Set to NaN each row that is invalid, all zero, or the `last` reading held. Both in place."""
    for k in range(len(field)):
        size, change = 0.0, 0.0
        for j in range(3):
            size += abs(field[k, j])
            change += abs(field[k, j] - last[j])
        if 0 < size < LARGEST_VALUE and change > 0:
            last[:] = field[k]
        else:
            field[k] = np.nan


def usable(field: Floats | None, notes: list[str]) -> Floats | None:
    if field is not None and np.count_nonzero(np.isfinite(field[:, 0])) < 2:
        notes.append("the magnetometer is ignored: it has no readings that change during the log")
        return None
    return field
