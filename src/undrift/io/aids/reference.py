"""Read a reference: in EuRoC or TUM form, by its columns' names, or as a GNSS/INS writes it."""

from pathlib import Path

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, Ints, Mask, frozen, norms
from undrift.core.earth import east_north_up
from undrift.core.errors import UndriftError
from undrift.core.logs import Holds, Inference, Trajectory
from undrift.core.series import interpolate
from undrift.core.units import TimeUnit
from undrift.io.aids.fixes import positions, upward, with_local_axes
from undrift.io.aids.named import named_columns, read_named
from undrift.io.logs.formats import open_table
from undrift.io.tables.cells import LARGEST_VALUE, Cells, Table, first_cells
from undrift.io.tables.clock import read_stamps, time_column
from undrift.io.tables.columns import Clock, read_series

_FORMS = (
    "A reference is `t x y z qx qy qz qw` (TUM: seconds) or `t,x,y,z,qw,qx,qy,qz` "
    "(EuRoC: nanoseconds), in metres; or has a header with such names, or with "
    "lat, lon, height, roll, pitch and heading."
)
MOVING = 1.0  # m/s, above which the track gives a course
ALONG_THE_TRACK = 0.8  # the mean cosine between a vehicle's nose and its course
_ANGLES = "roll", "pitch", "yaw"
_NED_TO_ENU = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_OVER = Rotation.from_rotvec([np.pi, 0, 0])


def read_reference(
    path: Path, time_unit: TimeUnit | None = None, force: Floats | None = None, whole: bool = True
) -> tuple[Trajectory, list[str]]:
    """Unless it must be `whole`, it may lack positions or attitudes. `force` is for angles."""
    table = open_table(path, 6 if whole else 3)
    if found := _quaternion_poses(table, time_unit):
        trajectory, notes = found
    elif named_columns(table.header or (), "gnss", "euler"):
        stamps, named, notes = read_named(table, time_unit, "gnss", "euler")
        trajectory, inferred = _euler_poses(stamps, with_local_axes(named), force)
        notes += inferred
    else:
        raise UndriftError(f"its {table.width} columns hold no poses. {_FORMS}")
    if whole and trajectory.holds != "poses":
        raise UndriftError(f"it holds only {trajectory.holds}, and this needs poses. {_FORMS}")
    return trajectory, [type(note)(f"reference: {note}") for note in notes]


def _quaternion_poses(table: Table, unit: TimeUnit | None) -> tuple[Trajectory, list[str]] | None:
    """Columns go by their names. Failing those, nanoseconds mean EuRoC's order, others TUM's."""
    header = table.header or ("",) * table.width
    found = named_columns(header, "pose")
    position, quaternion, velocity = (
        [found[role][0] for role in roles] if found.keys() >= {*roles} else []
        for roles in map(str.split, ("x y z", "qw qx qy qz", "vx vy vz"))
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
    sizes = dict(found.values())

    def parse(cells: Cells) -> tuple[list[Floats], Mask]:
        parts = filter(None, (quaternion, position, velocity))
        q_wb, *others = values = [cells.numbers(x) * [sizes.get(k, 1) for k in x] for x in parts]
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


def _euler_poses(
    stamps: Ints, columns: dict[str, Floats], force: Floats | None
) -> tuple[Trajectory, list[str]]:
    """Earth-centred if the places are geodetic. `force` is the IMU's mean specific force, which
    shows whether its z axis is up where the angles have it down, or the reverse."""
    holds: Holds = "poses"
    zeros = np.zeros(len(stamps))
    if not columns.keys() & {"lat", "lon", "east", "north"}:
        holds, columns = "attitudes", columns | dict.fromkeys(("east", "north", "up"), zeros)
    position, local, valid = positions(columns)
    if holds == "poses" and not columns.keys() >= set(_ANGLES):
        holds, columns = "positions", columns | dict.fromkeys(_ANGLES, zeros)
        if np.isnan(position[:, 2]).all():
            holds, position[:, 2] = "level positions", 0
    if missing := [name for name in _ANGLES if name not in columns]:
        raise UndriftError(f"it has neither positions, nor a column for {missing[0]}")
    angles = np.column_stack([columns[name] for name in _ANGLES])
    valid &= np.isfinite(np.hstack([position, angles])).all(axis=1)
    if 2 * valid.sum() < max(len(valid), 4):
        raise UndriftError(f"only {valid.sum()} of {len(valid)} rows have a place and three angles")
    c = {name: x[valid] for name, x in columns.items()}
    t, position = (stamps[valid] - stamps[valid][0]) / 1e9, position[valid]
    level, R_el = position, Rotation.identity()
    if not local:
        level = np.column_stack(pymap3d.geodetic2enu(*position.T, *position[0], deg=False))
        R_el = Rotation.from_matrix(east_north_up(*position.T[:2]).mT)
        position = np.column_stack(pymap3d.geodetic2ecef(*position.T, deg=False))

    convention, R_lb = _attitude(t, level, angles[valid])
    if any(f"q{axis}" in c for axis in "wxyz"):
        if missing := [f"q{axis}" for axis in "wxyz" if f"q{axis}" not in c]:
            raise UndriftError(f"its quaternion lacks {missing[0]}")
        convention = "a quaternion to east-north-up"
        R_lb = Rotation.from_quat(np.column_stack([c[f"q{axis}"] for axis in "xyzw"]))
    elif force is not None and R_lb.apply(force)[:, 2].mean() < -0.7 * np.linalg.norm(force):
        convention, R_lb = convention + ", and turned over about x as the IMU is", R_lb * _OVER
    velocity = None
    if "ve" in c and "vn" in c:
        velocity = np.column_stack([c["ve"], c["vn"], upward(c, "vu", "vd")])
        velocity = R_el.apply(velocity) if np.isfinite(velocity).all() else None
    q_wb = (R_el * R_lb).as_quat(scalar_first=True)
    trajectory = Trajectory(t, position, q_wb, velocity, int(stamps[valid][0]), holds)
    return trajectory, [Inference(f"attitude read as {convention}")] * ("positions" not in holds)


def _attitude(t: Floats, position: Floats, angles: Floats) -> tuple[str, Rotation]:
    """By the convention that points the nose along the track; failing that, by aviation's."""
    units = {"degrees": np.radians(angles)}
    if np.abs(angles).max() < 2 * np.pi + 1e-3:
        units = {"radians": angles, **units}
    options = {}
    for unit, radians in units.items():
        R = Rotation.from_euler("xyz", radians)
        options[f"{unit}, from north-east-down"] = _NED_TO_ENU * R
        options[f"{unit}, from east-north-up"] = R
    moves = (interpolate(t + 0.5, t, position) - interpolate(t - 0.5, t, position))[:, :2]
    speed = np.linalg.norm(moves, axis=1)
    best, moving = next(iter(options)), speed > MOVING
    if moving.any():
        cosines = {
            name: np.mean(np.sum(R.apply([1, 0, 0])[:, :2] * moves, axis=1)[moving] / speed[moving])
            for name, R in options.items()
        }
        if max(cosines.values()) > max(ALONG_THE_TRACK, cosines[best] + 0.02):
            best = max(cosines, key=cosines.__getitem__)
    return best, options[best]
