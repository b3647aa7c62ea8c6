"""Read a table's encoder: a column of times and a column of angles."""

import re
from pathlib import Path
from typing import Literal

import numpy as np

from undrift.core.arrays import Floats, Mask
from undrift.core.errors import UndriftError
from undrift.core.recording.labels import Encoder
from undrift.core.units import TimeUnit
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE, Cells
from undrift.io.tables.clock import time_column
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import plain

AngleUnit = Literal["deg", "rad"]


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

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        values = cells.numbers(angles)
        cells.check_numbers(angles, values)
        return [values], np.abs(values[:, 0]) < LARGEST_VALUE

    series = read_series(
        table, Clock(time, time_unit or assumed), angles, parse, "a time and an angle"
    )
    angle = series.values[0][:, 0] * (np.radians(1) if "deg" in units else 1)
    if np.ptp(angle) < 2.01 * np.pi:
        angle = np.unwrap(angle)
    encoder = Encoder(series.t + series.epoch_ns / 1e9, angle)
    return encoder, [f"encoder: {note}" for note in series.notes]
