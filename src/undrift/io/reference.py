"""Read a reference trajectory in EuRoC or TUM form."""

import re
from pathlib import Path

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.logs import Trajectory
from undrift.io.clock import NANOSECONDS, read_stamps, repair
from undrift.io.headers import parse_name
from undrift.io.table import read_table

_FORMS = (
    "A reference is `t x y z qx qy qz qw` (TUM: seconds) or `t,x,y,z,qw,qx,qy,qz[,vx,vy,vz]` "
    "(EuRoC: nanoseconds), in metres."
)


def read_reference(path: Path) -> tuple[Trajectory, list[str]]:
    """The header says where the quaternion's w is. With no header, the unit of time does."""
    table = read_table(path)
    if table.cells.width < 8:
        raise UndriftError(f"it has {table.cells.width} columns. {_FORMS}")
    header = table.header or ("",) * table.cells.width
    stated = parse_name(header[0], "t").unit
    stamps, valid, unit = read_stamps(table, 0, next((u for u in NANOSECONDS if u == stated), None))

    def named(column: int, pattern: str) -> bool:
        return bool(re.search(pattern, re.sub(r"\s*[\[(].*", "", header[column].lower())))

    w_first = named(4, "w$") or (not named(7, "w$") and (named(4, "0$") or unit == "ns"))
    has_velocity = len(header) >= 11 and all(named(column, "^v") for column in (8, 9, 10))
    if any(re.search(r"[\[(]\s*(mm|cm)\s*[\])]", name.lower()) for name in header[1:4]):
        raise UndriftError(f"its positions are not in metres. {_FORMS}")
    quaternion = [4, 5, 6, 7] if w_first else [7, 4, 5, 6]
    values = table.numbers([1, 2, 3, *quaternion, *([8, 9, 10] if has_velocity else [])])

    valid = valid & (np.abs(values) < 1e10).all(axis=1)
    valid[valid] = np.abs(np.linalg.norm(values[valid, 3:7], axis=1) - 1) < 0.01
    if not valid.any():
        raise UndriftError(f"columns 5 to 8 hold no unit quaternion. {_FORMS}")
    order, stamps, notes = repair(stamps[valid])
    if dropped := table.broken + int(np.sum(~valid)):
        notes.append(f"rows dropped as incomplete or without a unit quaternion: {dropped}")
    values = values[valid][order]
    trajectory = Trajectory(
        t=(stamps - stamps[0]) / 1e9,
        position=values[:, :3],
        q_wb=values[:, 3:7],
        velocity=values[:, 7:] if has_velocity else None,
        epoch_ns=int(stamps[0]),
    )
    return trajectory, [f"reference: {note}" for note in notes]
