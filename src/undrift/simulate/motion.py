"""A tumbling motion with pauses, and the perfect readings that go with it."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline, make_interp_spline
from scipy.spatial.transform import Rotation, RotationSpline

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog, Trajectory

_KEY_POSES = 2.0  # s apart


def tumble(
    t: Floats, rng: np.random.Generator, rest: float = 6.0, move: float = 80.0
) -> tuple[ImuLog, Trajectory]:
    """Starting at rest, by turns `rest` seconds still and `move` seconds through random poses.

    A smooth path is followed at a speed that eases between 0 and 1, so that rate and specific
    force are exact derivatives of the trajectory.
    """
    cycles = np.arange(t[-1] // (rest + move) + 2)[:, None] * (rest + move)
    corners = (cycles + np.array([0, rest, rest + 1, rest + move - 1])).ravel()
    level = np.tile([0.0, 0.0, 1.0, 1.0], len(cycles))
    speed = CubicHermiteSpline(corners, level, np.zeros_like(level))
    s, ds, dds = speed.antiderivative()(t), speed(t)[:, None], speed(t, 1)[:, None]

    keys = np.arange(0, s[-1] + 6 * _KEY_POSES, _KEY_POSES)
    poses = [Rotation.identity()]
    for turn in rng.normal(0, 0.7, (len(keys) - 1, 3)):
        poses.append(poses[-1] * Rotation.from_rotvec(turn))
    attitude = RotationSpline(keys, Rotation.concatenate(poses))
    path = make_interp_spline(keys, rng.normal(0, 0.5, (len(keys), 3)), k=5)

    R_wb = attitude(s)
    acceleration = path(s, 2) * ds**2 + path(s, 1) * dds
    force = R_wb.inv().apply(acceleration + np.array([0, 0, STANDARD_GRAVITY]))
    trajectory = Trajectory(t, path(s), R_wb.as_quat(scalar_first=True), path(s, 1) * ds)
    return ImuLog(t, attitude(s, 1) * ds, force), trajectory
