"""Time series whose columns go by the names in parts of the vocabulary; wheels, and encoders."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, norms, whole_nanoseconds
from undrift.core.errors import UndriftError
from undrift.core.recording.labels import Encoder
from undrift.core.recording.vehicle import WheelSpeed
from undrift.core.units import TimeUnit
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE, Cells, Table
from undrift.io.tables.clock import time_column
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import VOCABULARY, find_columns, plain

AngleUnit = Literal["deg", "rad"]


def named_columns(header: tuple[str, ...], *parts: str) -> dict[str, tuple[int, float]]:
    """By role: each one's place, and the size of its unit in m, m/s or degrees."""
    sizes, found = VOCABULARY["sizes"], {}
    for k, name in enumerate(header):
        stem, unit = map(plain, [*re.split(r"[\[(]", name, maxsplit=1), ""][:2])
        for role, words in (item for part in parts for item in VOCABULARY[part].items()):
            pattern = f"(?:{VOCABULARY['aid_prefixes']})*(?:{words.replace(' ', '|')})"
            if role not in found and (m := re.fullmatch(f"{pattern}({'|'.join(sizes)})?", stem)):
                if (unit := unit or m[1] or "1") not in sizes:
                    raise UndriftError(f"the unit of {name!r} is not one of {', '.join(sizes)}")
                found[role] = k, sizes[unit]
    return found


def numbers_in(columns: list[int]) -> Callable[[Cells], tuple[list[Floats], Mask]]:
    """A parser for `read_series`, of columns that every row must fill."""

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        cells.check_numbers(columns, values := cells.numbers(columns))
        return [values], norms(values) < 1e12

    return parse


def read_named(
    table: Table, time_unit: TimeUnit | None, *parts: str
) -> tuple[Ints, dict[str, Floats], list[str]]:
    """Stamps; the columns that were found, in m, m/s and degrees; and notes on repairs."""
    header = table.header or ()
    found = named_columns(header, *parts)
    if (time := find_columns(header).get("t")) is None or not found:
        raise UndriftError(
            f"it needs a header that names time and {', '.join(list(VOCABULARY[parts[0]])[:3])}. "
            f"It has: {', '.join(header) or 'none'}"
        )
    columns = [k for k, _ in found.values()]

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        values = cells.sparse_numbers(columns)
        return [values], np.count_nonzero(np.abs(values) < LARGEST_VALUE, axis=1) > 0

    clock = Clock(time.position, time.time_unit or time_unit)
    series = read_series(table, clock, columns, parse, "a time and numbers")
    values = {
        role: size * x
        for (role, (_, size)), x in zip(found.items(), series.values[0].T, strict=True)
    }
    return whole_nanoseconds(series.epoch_ns, series.t), values, series.notes


def read_wheel_speed(path: Path, time_unit: TimeUnit | None) -> tuple[WheelSpeed, list[str]]:
    stamps, columns, notes = read_named(open_table(path, fewest=2), time_unit, "wheels")
    speeds = WheelSpeed((stamps - stamps[0]) / 1e9, columns["speed"], int(stamps[0]))
    return speeds, [f"wheel speed: {note}" for note in notes]


def read_encoder(
    path: Path, unit: AngleUnit | None, assumed: TimeUnit | None
) -> tuple[Encoder, list[str]]:
    """With two columns and no telling names, time comes first."""
    table = open_table(path, fewest=2)
    header = table.header or ("",) * table.width
    time, time_unit = time_column(header, table.width)
    angles = [k for k in range(table.width) if k != time]
    if len(angles) > 1:
        angles = [k for k in angles if re.match("angle|position|encoder", plain(header[k]))]
    if len(angles) != 1:
        raise UndriftError("it must have a column of times, and one column named angle")
    stated = re.search("(deg|rad)(rees|ians)?$", plain(header[angles[0]]))
    if len(units := {unit, stated and stated[1]} - {None}) != 1:
        raise UndriftError(
            "the angle's unit must be stated once: as in `angle [deg]`, or as encoder_unit = "
            '"deg" or "rad" in recording.toml'
        )
    clock = Clock(time, time_unit or assumed)
    series = read_series(table, clock, angles, numbers_in(angles), "a time and an angle")
    angle = series.values[0][:, 0] * (np.radians(1) if "deg" in units else 1)
    if np.ptp(angle) < 2.01 * np.pi:
        angle = np.unwrap(angle)
    encoder = Encoder(series.t + series.epoch_ns / 1e9, angle)
    return encoder, [f"encoder: {note}" for note in series.notes]
