"""Poses as a GNSS/INS writes them: a place, and roll, pitch and heading; or either alone."""

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, Ints
from undrift.core.earth import east_north_up
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Holds, Inference, Trajectory
from undrift.core.series import interpolate
from undrift.io.aids.fixes import positions, upward

MOVING = 1.0  # m/s, above which the track gives a course
ALONG_THE_TRACK = 0.8  # the mean cosine between a vehicle's nose and its course
_ANGLES = "roll", "pitch", "yaw"
_NED_TO_ENU = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_OVER = Rotation.from_rotvec([np.pi, 0, 0])


def euler_poses(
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
