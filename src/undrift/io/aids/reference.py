"""Read a reference trajectory in EuRoC or TUM form, or by the names of its columns."""

import re
from pathlib import Path

import numpy as np

from undrift.core.arrays import Floats, Mask, frozen, norms
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Trajectory
from undrift.core.units import TimeUnit
from undrift.io.aids.euler import euler_poses
from undrift.io.aids.fixes import with_local_axes
from undrift.io.aids.named import named_columns, read_named
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE, Cells
from undrift.io.tables.clock import read_stamps, time_column
from undrift.io.tables.columns import Clock, read_series
from undrift.io.tables.headers import plain

_FORMS = (
    "A reference is `t x y z qx qy qz qw` (TUM: seconds) or `t,x,y,z,qw,qx,qy,qz` "
    "(EuRoC: nanoseconds), in metres; or has a header with such names, or with "
    "lat, lon, height, roll, pitch and heading."
)


_NAMES = {
    "(p|t|pos|position)?(rsr)?": "xyz",
    "(q|quat|quaternion|orientation)(rs)?": "wxyz",
    "(v|vel|velocity)(rsr)?": "xyz",
}


def _named_columns(header: tuple[str, ...]) -> list[int] | None:
    """Position, quaternion and perhaps velocity, if the header names each of them once."""
    stems = [plain(re.sub(r"[\[(].*", "", name)) for name in header]
    position, quaternion, velocity = (
        [k for axis in axes for k, stem in enumerate(stems) if re.fullmatch(prefix + axis, stem)]
        for prefix, axes in _NAMES.items()
    )
    if len(position) != 3 or len(quaternion) != 4:
        return None
    return position + quaternion + (velocity if len(velocity) == 3 else [])


def read_reference(
    path: Path, time_unit: TimeUnit | None = None, force: Floats | None = None
) -> tuple[Trajectory, list[str]]:
    """Columns go by their names. Failing those, nanoseconds mean EuRoC's order, others TUM's.
    `force` is for `euler_poses`."""
    table = open_table(path)
    names = table.header or ()
    if not _named_columns(names) and {"roll", "pitch", "yaw"} <= set(named_columns(names, "euler")):
        stamps, named, notes = read_named(table, time_unit, "gnss", "euler")
        trajectory, inferred = euler_poses(stamps, with_local_axes(named), force)
        return trajectory, [type(note)(f"reference: {note}") for note in (*notes, *inferred)]
    if table.width < 8:
        raise UndriftError(f"it has {table.width} columns. {_FORMS}")
    header = table.header or ("",) * table.width
    time, unit = time_column(header, table.width)
    unit = read_stamps(next(table.head().chunks([time])), time, unit or time_unit)[2]

    columns = _named_columns(header) or [1, 2, 3, *([4, 5, 6, 7] if unit == "ns" else [7, 4, 5, 6])]
    if any(re.search(r"[\[(]\s*(mm|cm)\s*[\])]", header[k].lower()) for k in columns):
        raise UndriftError(f"its positions are not in metres. {_FORMS}")

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        parts = [columns[:3], columns[3:7], columns[7:]]
        position, q_wb, *velocity = values = [cells.numbers(part) for part in parts if part]
        valid = np.abs(norms(q_wb) - 1) < 0.01
        for x in (position, *velocity):
            valid &= norms(x) < LARGEST_VALUE
        return values, valid

    series = read_series(
        table, Clock(time, unit), columns, parse, f"numbers with a unit quaternion. {_FORMS}"
    )
    t, position, q_wb, *velocity = map(frozen, (series.t, *series.values))
    trajectory = Trajectory(t, position, q_wb, velocity[0] if velocity else None, series.epoch_ns)
    return trajectory, [f"reference: {note}" for note in series.notes]
