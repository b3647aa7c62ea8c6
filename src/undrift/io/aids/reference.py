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
from undrift.io.tables.cells import LARGEST_VALUE, Cells, Table, first_cells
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


def read_reference(
    path: Path, time_unit: TimeUnit | None = None, force: Floats | None = None, whole: bool = True
) -> tuple[Trajectory, list[str]]:
    """Unless it must be `whole`, it may lack positions or attitudes. `force` is for angles."""
    table = open_table(path, 6 if whole else 3)
    if found := _quaternion_poses(table, time_unit):
        trajectory, notes = found
    elif named_columns(table.header or (), "gnss", "euler"):
        stamps, named, notes = read_named(table, time_unit, "gnss", "euler")
        trajectory, inferred = euler_poses(stamps, with_local_axes(named), force)
        notes += inferred
    else:
        raise UndriftError(f"its {table.width} columns hold no poses. {_FORMS}")
    if whole and trajectory.holds != "poses":
        raise UndriftError(f"it holds only {trajectory.holds}, and this needs poses. {_FORMS}")
    return trajectory, [type(note)(f"reference: {note}") for note in notes]


def _quaternion_poses(table: Table, unit: TimeUnit | None) -> tuple[Trajectory, list[str]] | None:
    """Columns go by their names. Failing those, nanoseconds mean EuRoC's order, others TUM's."""
    header = table.header or ("",) * table.width
    stems = [plain(re.sub(r"[\[(].*", "", name)) for name in header]
    position, quaternion, velocity = (
        found if len(found) == len(axes) else []
        for prefix, axes in _NAMES.items()
        for found in [
            [k for x in axes for k, stem in enumerate(stems) if re.fullmatch(prefix + x, stem)]
        ]
    )
    time, stated = time_column(header, table.width)
    if not (position and quaternion):
        named = set(named_columns(header, "gnss", "euler"))
        if {"roll", "pitch", "yaw"} <= named:
            return None
        if table.width >= 8 and (not named or _holds_quaternions(table)):
            cells = first_cells(table, [time], 10_000)
            unit = read_stamps(cells, time, stated or unit)[2]
            position, quaternion = [1, 2, 3], [4, 5, 6, 7] if unit == "ns" else [7, 4, 5, 6]
        elif not quaternion:
            return None
        velocity = []
    if any(re.search(r"[\[(]\s*(mm|cm)\s*[\])]", header[k].lower()) for k in position):
        raise UndriftError(f"its positions are not in metres. {_FORMS}")

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        q_wb, *others = values = [cells.numbers(x) for x in (quaternion, position, velocity) if x]
        valid = np.abs(norms(q_wb) - 1) < 0.01
        for x in others:
            valid &= norms(x) < LARGEST_VALUE
        return values, valid

    columns, rows = position + quaternion + velocity, f"numbers with a unit quaternion. {_FORMS}"
    series = read_series(table, Clock(time, stated or unit), columns, parse, rows)
    t, q_wb, *others = map(frozen, (series.t, *series.values))
    return Trajectory(
        t,
        others[0] if position else np.zeros((len(t), 3)),
        q_wb,
        others[1] if velocity else None,
        series.epoch_ns,
        "poses" if position else "attitudes",
    ), series.notes


def _holds_quaternions(table: Table) -> bool:
    columns = [4, 5, 6, 7]
    return bool((np.abs(norms(first_cells(table, columns).numbers(columns)) - 1) < 0.01).any())
