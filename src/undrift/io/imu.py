"""Read an IMU log from delimited text, into SI."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.bench import Segment
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog, Recording
from undrift.core.progress import Progress, silent
from undrift.core.units import AccelUnit, GyroUnit, LogFormat, TimeUnit, Units
from undrift.io.cells import Cells
from undrift.io.columns import read_series
from undrift.io.conversion import to_si
from undrift.io.headers import ACCEL, GYRO, find_columns
from undrift.io.labels import LabelCodes
from undrift.io.options import ReadOptions
from undrift.io.table import open_table

CORRECTED_HEADERS = {("t", *GYRO, *ACCEL, *temp, "status") for temp in [(), ("temp",)]}
"""What `apply` writes."""
SI = Units(gyro_unit="rad/s", accel_unit="m/s2", time_unit="s")

_Columns = dict[str, tuple[int, str | None]]
_UNIT_OF = {
    "gyro_unit": (GYRO, get_args(GyroUnit)),
    "accel_unit": (ACCEL, get_args(AccelUnit)),
    "time_unit": (("t",), get_args(TimeUnit)),
}


def read_imu(
    path: Path,
    options: ReadOptions,
    usual: Units | None = None,
    known: Sequence[LogFormat] = (),
    segments: tuple[Segment, ...] = (),
    progress: Progress = silent,
) -> Recording:
    """The log, how it was read, and notes on every inference and repair. Any `segments` replace
    those of a label column.

    A unit comes from the header or the options; failing those, from `usual`, or from a `known`
    format with the same columns; failing those, from physics.
    """
    table = open_table(path)
    names = table.header or options.columns or ()
    columns = find_columns(table.header, table.width, options.columns)
    corrected = names in CORRECTED_HEADERS and options.gyro_unit is None
    remembered = {f.units for f in known if f.columns == names and not f.corrected}
    if corrected:
        usual = SI
    elif usual is None and len(remembered) == 1:
        usual = remembered.pop()
    units = _stated_units(columns, options, usual or Units())

    if "t" not in columns and options.rate is None:
        raise UndriftError(
            "no time column was recognised. Give --rate in Hz, or name the column with --columns."
        )

    labelled, codes = "label" in columns and not segments, LabelCodes()

    def parse(cells: Cells) -> tuple[Floats, Mask]:
        values = cells.measurements([columns[role][0] for role in GYRO + ACCEL])
        # No sensor reads 1e10, in any unit, or exactly zero on all six axes.
        size = np.abs(values).max(axis=1)
        valid = (size < 1e10) & (size > 0)
        if "temp" in columns:
            values = np.hstack([values, cells.numbers([columns["temp"][0]])])
        if labelled:
            values = np.column_stack([values, codes(cells.text(columns["label"][0]))])
        return values, valid

    time = columns["t"][0] if "t" in columns else float(options.rate or 0)
    series = read_series(
        table, time, units.time_unit, parse, "whole, finite and not all zero", progress
    )
    notes, t, values = series.notes, series.t, series.values
    if series.time_unit and not units.time_unit:
        notes.append(f"time read as {series.time_unit}, judging by its steps")

    if labelled:
        segments = codes.segments(t, values[:, -1], notes)
    units = to_si(t, values, units.but(time_unit=series.time_unit), segments, notes)
    temp = _temperature(values[:, 6], columns["temp"][1], notes) if "temp" in columns else None
    log = ImuLog(t, values[:, :3], values[:, 3:6], temp, series.epoch_ns)
    del series, values  # the log has its own copy
    if options.rate and abs(options.rate * log.step - 1) > 0.05:
        raise UndriftError(
            f"--rate says {options.rate:g} Hz, and the time column {1 / log.step:.4g} Hz. "
            "Drop --rate, or skip that column with --columns."
        )
    if log.dead_channel:
        notes.append(f"{log.dead_channel} never changes: the channel is dead")
    if log.stretch[-1]:
        notes.append(
            f"gaps in the log: {log.stretch[-1]}, the longest {np.diff(log.t).max():.3g} s"
        )
    log_format = LogFormat(columns=names, units=units, corrected=corrected)
    return Recording(path.name, log, format=log_format, notes=tuple(notes), segments=segments)


def _stated_units(columns: _Columns, options: ReadOptions, usual: Units) -> Units:
    """With --columns the options overrule the header. Without, the two must agree."""
    units: dict[str, Any] = {}
    for field, (roles, choices) in _UNIT_OF.items():
        option, given = "--" + field.replace("_", "-"), getattr(options, field)
        stated = {unit for role in roles if role in columns and (unit := columns[role][1])}
        if given and (options.columns or not stated & set(choices) or stated == {given}):
            units[field] = given
        elif len(stated) > 1 or not stated <= set(choices):
            said = " and ".join(map(repr, sorted(stated)))
            raise UndriftError(
                f"the header's unit for {', '.join(roles)} is {said}, "
                f"not one of {', '.join(choices)}. Give {option}."
            )
        elif given:
            raise UndriftError(
                f"the header says {stated.pop()}, and {option} says {given}. "
                f"Drop {option}, or add --columns to overrule the header."
            )
        else:
            units[field] = stated.pop() if stated else getattr(usual, field)
    for field in ("gyro_counts", "accel_counts", "gyro_zero", "accel_zero"):
        given = getattr(options, field)
        units[field] = getattr(usual, field) if given is None else given
    return Units(**units)


def _temperature(temp: Floats, unit: str | None, notes: list[str]) -> Floats | None:
    """In °C. It is often sampled less often than motion, so a missing value holds the last."""
    if unit == "K":
        temp = temp - 273.15
    elif unit == "F":
        temp = (temp - 32) / 1.8
    present = np.isfinite(temp)
    if not present.any():
        notes.append("the temperature column holds no numbers, and is ignored")
        return None
    valid = present & (temp > -100) & (temp < 200)
    if 2 * valid.sum() < present.sum():
        raise UndriftError(
            f"temperatures near {np.median(temp[present]):.4g} are not in °C. Put [K] or [F] "
            "in the column's name, or skip it with --columns."
        )
    if not valid.all():
        notes.append(f"missing temperatures filled with the last one: {np.sum(~valid)}")
    return np.asarray(
        temp[np.maximum.accumulate(np.where(valid, np.arange(len(temp)), valid.argmax()))]
    )
