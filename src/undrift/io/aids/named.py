"""Read a time series whose columns go by the names in parts of the vocabulary."""

import re
from pathlib import Path

import numpy as np

from undrift.core.arrays import Floats, Ints, Mask, whole_nanoseconds
from undrift.core.errors import UndriftError
from undrift.core.recording.vehicle import WheelSpeed
from undrift.core.units import TimeUnit
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE, Cells, Table
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import VOCABULARY, find_columns, plain


def named_columns(header: tuple[str, ...], *parts: str) -> dict[str, tuple[int, float]]:
    """By role: each one's place, and the size of its unit in m, m/s or degrees."""
    sizes, found = VOCABULARY["sizes"], {}
    for k, name in enumerate(header):
        stem, unit = map(plain, [*re.split(r"[\[(]", name, maxsplit=1), ""][:2])
        for role, words in (item for part in parts for item in VOCABULARY[part].items()):
            pattern = (
                f"(?:field|gps|gnss|location)?(?:{'|'.join(words.split())})({'|'.join(sizes)})?"
            )
            if role not in found and (match := re.fullmatch(pattern, stem)):
                if (unit := unit or match[1] or "m") not in sizes:
                    raise UndriftError(f"the unit of {name!r} is not one of {', '.join(sizes)}")
                found[role] = k, sizes[unit]
    return found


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
