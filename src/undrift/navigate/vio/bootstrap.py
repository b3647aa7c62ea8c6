"""A first guess at a window's states, from nothing.

The camera alone gives the gyro's bias and its own path, up to scale. The accelerometer then gives
that scale, the velocity, and which way is down.
"""

import gtsam
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.navigate.vio.reprojection import Scene, reproject
from undrift.navigate.vio.window import Window

SPREADS = (*[0.01] * 4, *[0.03] * 3, *[0.1] * 5)
"""Of inverse depth, step by step. A scene at one depth shows which way the camera went, and its
relief is let in afterwards."""
PATH_SIGMA = 0.01  # m

_NUDGE = 1e-3  # rad/s


def bootstrap(window: Window, t: Floats, gravity: float, bias_spread: Floats) -> None:
    """`t` is the keyframes' times. The oldest keeps its position and its heading."""
    first = window.state(0)

    def follow(R_wb: gtsam.Rot3, velocity: Floats, gyro: Floats) -> tuple[Floats, Floats]:
        """Put the states where the IMU takes them, and give the cameras' poses."""
        bias = gtsam.imuBias.ConstantBias(np.zeros(3), gyro)
        states = [gtsam.NavState(R_wb, first.position(), velocity)]
        for keyframe in window.keyframes[1:]:
            assert keyframe.motion is not None
            states.append(keyframe.motion.predict(states[-1], bias))
        window.place(states, bias)
        return window.cameras(window.values)[:2]

    R_wc, *nudged = (
        follow(first.attitude(), np.zeros(3), gyro)[0] for gyro in np.eye(4, 3, -1) * _NUDGE
    )
    turns = np.stack([Rotation.from_matrix(R_wc.mT @ R).as_rotvec() for R in nudged], -1) / _NUDGE
    gyro, path = _structure(R_wc, turns, window.sights()[1], window.sigma, bias_spread[:3])
    felt = follow(first.attitude(), np.zeros(3), gyro)[1]
    level, velocity = _aligned(path, felt - felt[0], t[:, None] - t[0], gravity)
    R_wb = gtsam.Rot3(level.as_matrix()).compose(first.attitude())
    follow(R_wb, level.apply(velocity), gyro)


def _structure(
    R_wc: Floats, turns: Floats, sights: Floats, sigma: float, spread: Floats
) -> tuple[Floats, Floats]:
    """The gyro's bias, and the cameras' positions from the first. `turns` is (cameras, 3, 3), the
    slopes of their attitudes in that bias."""
    n = len(R_wc)
    each = np.zeros((n, 6, 3 * n))
    each[:, :3, :3] = turns
    each[1:, 3:, 3:] = np.eye(3 * n - 3).reshape(n - 1, 3, -1)
    slopes, prior = each.reshape(6 * n, -1), np.append(spread**-2, np.full(3 * n - 3, 1e-2))
    x, wide = np.zeros(3 * n), 0.2
    for relief in SPREADS:
        R = R_wc @ Rotation.from_rotvec(turns @ x[:3]).as_matrix()
        seen = reproject(
            R, np.append(0 * x[:3], x[3:]).reshape(n, 3), sights, wide, Scene(0.2, relief)
        )
        x += np.linalg.solve(
            slopes.T @ seen.H @ slopes + np.diag(prior), slopes.T @ seen.g - prior * x
        )
        misses = seen.misses[~np.isnan(seen.misses)]
        wide = max(wide * np.median(misses) if len(misses) else 0.0, wide / 3, sigma)
    return x[:3], np.append(0 * x[:3], x[3:]).reshape(n, 3)


def _aligned(path: Floats, felt: Floats, t: Floats, gravity: float) -> tuple[Rotation, Floats]:
    """The turn that levels the world, and the first velocity. `felt` is where the IMU would have
    gone from rest."""
    down = np.array([0, 0, -gravity])

    def level(x: Floats) -> Rotation:
        return Rotation.from_rotvec([*x[1:3], 0])

    def misses(x: Floats) -> Floats:
        fallen = (level(x).inv().apply(down) - down) * t**2 / 2
        return np.append((np.exp(x[0]) * path - felt - x[3:] * t - fallen) / PATH_SIGMA, x[0])

    found = least_squares(misses, np.zeros(6), max_nfev=20).x
    return level(found), found[3:]
