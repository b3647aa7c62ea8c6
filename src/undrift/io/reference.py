"""Read a reference trajectory in EuRoC or TUM form."""

import re
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory
from undrift.io.clock import NANOSECONDS, read_stamps, repair
from undrift.io.headers import parse_name, plain
from undrift.io.table import read_table

_FORMS = (
    "A reference is `t x y z qx qy qz qw` (TUM: seconds) or `t,x,y,z,qw,qx,qy,qz` "
    "(EuRoC: nanoseconds), in metres, or has a header with such names."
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


def read_reference(path: Path) -> tuple[Trajectory, list[str]]:
    """Columns go by their names. Failing those, nanoseconds mean EuRoC's order, others TUM's."""
    table = read_table(path)
    if table.cells.width < 8:
        raise UndriftError(f"it has {table.cells.width} columns. {_FORMS}")
    header = table.header or ("",) * table.cells.width
    time = next((k for k, name in enumerate(header) if parse_name(name).role == "t"), 0)
    stated = parse_name(header[time], "t").unit
    stamps, valid, unit = read_stamps(
        table, time, next((u for u in NANOSECONDS if u == stated), None)
    )

    columns = _named_columns(header) or [1, 2, 3, *([4, 5, 6, 7] if unit == "ns" else [7, 4, 5, 6])]
    if any(re.search(r"[\[(]\s*(mm|cm)\s*[\])]", header[k].lower()) for k in columns):
        raise UndriftError(f"its positions are not in metres. {_FORMS}")
    values = table.numbers(columns)

    valid = valid & (np.abs(values) < 1e10).all(axis=1)
    valid[valid] = np.abs(np.linalg.norm(values[valid, 3:7], axis=1) - 1) < 0.01
    if 2 * valid.sum() < len(valid):
        raise UndriftError(f"most rows are not plain numbers with a unit quaternion. {_FORMS}")
    order, stamps, notes = repair(stamps[valid])
    if dropped := table.broken + int(np.sum(~valid)):
        notes.append(f"rows dropped as incomplete or without a unit quaternion: {dropped}")
    values = values[valid][order]
    trajectory = Trajectory(
        t=(stamps - stamps[0]) / 1e9,
        position=values[:, :3],
        q_wb=values[:, 3:7],
        velocity=values[:, 7:] if len(columns) > 7 else None,
        epoch_ns=int(stamps[0]),
    )
    return trajectory, [f"reference: {note}" for note in notes]
