"""A first guess at a window's states, from nothing.

The camera alone gives the gyro's bias, its own clock's offset, and its path up to scale. The
accelerometer then gives that scale, the velocity, and which way is down.
"""

import gtsam
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.recording.camera import Frame
from undrift.navigation.vio.reprojection import GATE, reproject
from undrift.navigation.vio.window import RIG_SIGMAS, UNKNOWN_SCENE, Window

SPREADS = (*[0.01] * 4, *[0.03] * 3, *[0.1] * 5)
"""Of inverse depth, step by step. A scene at one depth shows which way the camera went, and its
structure is let in afterwards."""
PAIRED = 7
"""Steps that take each track two frames at a time: a car passes most of what it sees."""
FIRST_SIGMA = 0.2  # of an observation on the plane z = 1, so that the first step gates none
PATH_SIGMA = 0.01  # of the path, whose unit is a fifth of the scene's depth

_DIFFERENCE_STEP = 1e-3  # rad/s, and s
FEWEST_TRACKS = 8  # observations that count as vision
UNMOVED_SHARE = 0.8  # of the tracks
UNMOVED_CHI_SQUARE = 20.0  # of six degrees, which noise passes three times in a thousand


def bootstrap(window: Window, t: Floats, gravity: float, bias_spread: Floats) -> None:
    """`t` is the keyframes' times. The oldest keeps its position and its heading."""
    first = window.state(0)

    def propagate(R_wb: gtsam.Rot3, velocity: Floats, rig: Floats) -> tuple[Floats, Floats]:
        """Put the states where the IMU takes them, and give the cameras' poses. `rig` is the gyro's
        bias and the camera's time offset."""
        bias = gtsam.imuBias.ConstantBias(np.zeros(3), rig[:3])
        states = [gtsam.NavState(R_wb, first.position(), velocity)]
        for keyframe in window.keyframes[1:]:
            assert keyframe.motion is not None
            states.append(keyframe.motion.predict(states[-1], bias))
        window.place(states, bias, rig[3])
        return window.cameras(window.values)[:2]

    R_wc, *perturbed = (
        propagate(first.attitude(), np.zeros(3), rig)[0]
        for rig in np.eye(5, 4, -1) * _DIFFERENCE_STEP
    )
    rotations = (
        np.stack([Rotation.from_matrix(R_wc.mT @ R).as_rotvec() for R in perturbed], -1)
        / _DIFFERENCE_STEP
    )
    spread = np.append(bias_spread[:3], RIG_SIGMAS[-1])
    rig, path = _structure(R_wc, rotations, window.observations()[1], window.sigma, spread)
    inertial = propagate(first.attitude(), np.zeros(3), rig)[1]
    level, velocity = _aligned(path, inertial - inertial[0], t[:, None] - t[0], gravity)
    R_wb = gtsam.Rot3(level.as_matrix()).compose(first.attitude())
    propagate(R_wb, level.apply(velocity), rig)


def _structure(
    R_wc: Floats, rotations: Floats, observations: Floats, sigma: float, spread: Floats
) -> tuple[Floats, Floats]:
    """The gyro's bias and the time offset, and the cameras' positions from the first. `rotations`
    is (cameras, 3, 4), the Jacobians of their attitudes in those four."""

    def positions(x: Floats) -> Floats:
        return np.append(np.zeros(3), x[4:]).reshape(-1, 3)

    n = len(R_wc)
    each = np.zeros((n, 6, 3 * n + 1))
    each[:, :3, :4] = rotations
    each[1:, 3:, 4:] = np.eye(3 * n - 3).reshape(n - 1, 3, -1)
    jacobian, prior = each.reshape(6 * n, -1), np.append(spread**-2, np.full(3 * n - 3, 1e-2))
    x, widened = np.zeros(3 * n + 1), FIRST_SIGMA
    pairs = _in_pairs(observations)
    for step, depth_spread in enumerate(SPREADS):
        R = R_wc @ Rotation.from_rotvec(rotations @ x[:4]).as_matrix()
        scene = UNKNOWN_SCENE._replace(spread=depth_spread)
        seen = reproject(R, positions(x), pairs if step < PAIRED else observations, widened, scene)
        x += np.linalg.solve(
            jacobian.T @ seen.H @ jacobian + np.diag(prior), jacobian.T @ seen.g - prior * x
        )
        residuals = seen.residuals[~np.isnan(seen.residuals)]
        widened = max(widened * np.median(residuals) if len(residuals) else 0.0, widened / 3, sigma)
    return x[:4], positions(x)


def _in_pairs(observations: Floats) -> Floats:
    """A landmark for each two observations in a row."""
    seen = ~np.isnan(observations[:, :, 0])
    track, frame = np.nonzero(seen[:, :-1] & seen[:, 1:])
    pairs = np.full((len(track), *observations.shape[1:]), np.nan)
    for k in (frame, frame + 1):
        pairs[np.arange(len(track)), k] = observations[track, k]
    return pairs


def _aligned(path: Floats, inertial: Floats, t: Floats, gravity: float) -> tuple[Rotation, Floats]:
    """The rotation that levels the world, and the first velocity. `inertial` is where the IMU
    would have gone from rest."""
    down = np.array([0, 0, -gravity])

    def level(x: Floats) -> Rotation:
        return Rotation.from_rotvec([*x[1:3], 0])

    def residuals(x: Floats) -> Floats:
        by_gravity = (level(x).inv().apply(down) - down) * t**2 / 2
        # In the path's own unit, in which its noise does not shrink with the scale.
        return np.append(
            (path - (inertial + by_gravity) * np.exp(-x[0]) - x[3:] * t) / PATH_SIGMA, x[0]
        )

    found = least_squares(residuals, np.zeros(6), loss="soft_l1", max_nfev=30).x
    return level(found), found[3:] * np.exp(found[0])


def shared(then: Frame, now: Frame) -> int:
    """How many tracks both have."""
    return int(np.isin(now.ids, then.ids).sum())


def is_unmoved(then: Frame, now: Frame, sigma: float) -> bool:
    """Whether nearly all tracks stayed put, with no shift, turn or zoom common to them."""
    _, a, b = np.intersect1d(then.ids, now.ids, return_indices=True)
    flow = (now.xy[b] - then.xy[a]) / (np.sqrt(2) * sigma)
    near = np.linalg.norm(flow, axis=1) < GATE
    if near.sum() < max(FEWEST_TRACKS, UNMOVED_SHARE * len(a)):
        return False
    terms = np.column_stack([now.xy[b[near]], np.ones(near.sum())])
    common = terms @ np.linalg.lstsq(terms, flow[near])[0]
    return bool(np.sum(common**2) < UNMOVED_CHI_SQUARE)
