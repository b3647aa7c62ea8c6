"""The sliding window: its states, its cost, and what it keeps of the keyframes that leave it.

GTSAM holds the states and the factors between them. It has no factor for an inverse depth beside
a camera's mounting, so the landmarks' share of the cost is added to its normal equations here.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import gtsam
import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from undrift.core.arrays import Floats, Ints
from undrift.core.recording.camera import Camera
from undrift.core.rotations import cross_matrix
from undrift.navigation.vio.factors import (
    ATTITUDE,
    MOUNTING,
    OFFSET,
    POSITION,
    RIG_SIZE,
    STATE_SIZE,
    VELOCITY,
    bias_key,
    state_key,
    swap_triads,
)
from undrift.navigation.vio.reprojection import Reprojection, Scene, reproject

RIG_SIGMAS = np.array([*[np.radians(0.5)] * 3, *[0.01] * 3, 0.02])  # rad, m, s
GAUGE = 1e-3  # m and rad: position and heading are whatever the first keyframe says
CONVERGED = 2.0  # in cost: a step that promises less is the last
MOST_STEPS = 12
SPREAD = 0.5  # of inverse depths, over their mean
UNKNOWN_SCENE = Scene(0.2, 1.0)
SCENE_SIGMA = 1.0  # of the log of that mean, which is no better known than the scale is
SCENE_MEMORY = 50  # landmarks, that the scene so far counts for
STEP_SHARES = 1, 0.4, 0.1  # of the line search
MEDIAN_RESIDUAL = 1.2  # sigmas: that of a normal error in two dimensions
USUAL_SPREAD = 0.4, 1.5  # of residuals over their sigma, within which that is left alone


@dataclass(eq=False)
class Keyframe:
    number: int
    row: int
    """Its sample."""
    ahead: float
    """Its frame's stamp, less its sample's time."""
    rate: Floats
    ids: Ints
    xy: Floats
    motion: gtsam.PreintegratedImuMeasurements | None = None
    """From the keyframe before."""
    factors: list[gtsam.NonlinearFactor] = field(default_factory=list)
    """Those whose oldest state is its own."""


class Quadratic(NamedTuple):
    """The cost at an error e is about `cost - g @ e + e @ H @ e / 2`."""

    H: Floats
    g: Floats
    cost: float


class Solution(NamedTuple):
    covariance: Floats
    """(15, 15) of the newest keyframe's errors."""
    residuals: Floats
    """(landmarks, keyframes) in sigmas of an observation, with NaN for none."""


class Window:
    def __init__(
        self, first: Keyframe, state: gtsam.NavState, camera: Camera, sigma: float
    ) -> None:
        """`sigma` is that of an observation, on the plane z = 1. Call `reset_prior` next."""
        self.keyframes, self.sigma, self._scene = [first], sigma, UNKNOWN_SCENE
        self._mounting = gtsam.Pose3(gtsam.Rot3.ClosestTo(camera.R_bc), camera.p_bc)
        self.place([state], gtsam.imuBias.ConstantBias())

    def state(self, k: int = -1) -> gtsam.NavState:
        return self.values.atNavState(state_key(self.keyframes[k].number))

    def bias(self, k: int = -1) -> gtsam.imuBias.ConstantBias:
        return self.values.atConstantBias(bias_key(self.keyframes[k].number))

    @property
    def offset(self) -> float:
        """Seconds to add to the frames' stamps."""
        return float(self.values.atVector(OFFSET)[0])

    def add(
        self, keyframe: Keyframe, state: gtsam.NavState, bias: gtsam.imuBias.ConstantBias
    ) -> None:
        self.keyframes.append(keyframe)
        self.values.insert(state_key(keyframe.number), state)
        self.values.insert(bias_key(keyframe.number), bias)

    def place(
        self, states: list[gtsam.NavState], bias: gtsam.imuBias.ConstantBias, offset: float = 0.0
    ) -> None:
        """Start again from these, with the mounting as it was given."""
        self.values = self._rig(offset)
        for keyframe, state in zip(self.keyframes, states, strict=True):
            self.values.insert(state_key(keyframe.number), state)
            self.values.insert(bias_key(keyframe.number), bias)

    def _rig(self, offset: float = 0.0) -> gtsam.Values:
        values = gtsam.Values()
        values.insert(MOUNTING, self._mounting)
        values.insert(OFFSET, np.array([offset]))
        return values

    def reset_prior(self, tilt: float, speed: float, bias: Floats, place: float = GAUGE) -> None:
        """Replace the prior by one that knows the oldest keyframe only to these sigmas, with the
        biases and the rig as they were first given."""
        state, number = self.state(0), self.keyframes[0].number
        R_wb = state.attitude().matrix()
        attitude = R_wb.T @ np.diag(np.array([tilt, tilt, GAUGE]) ** -2) @ R_wb
        others = np.array([*[place] * 3, *[speed] * 3, *swap_triads(bias)])
        H = block_diag(np.diag(RIG_SIGMAS**-2), attitude, np.diag(others**-2))
        self._point = self._rig()
        self._point.insert(state_key(number), state)
        self._point.insert(bias_key(number), gtsam.imuBias.ConstantBias())
        self._prior = Quadratic(H, np.zeros(len(H)), 0.0)

    def fix_newest(self, tilt: float, speed: float, bias: Floats) -> None:
        """As `reset_prior`, but positions now count from the newest keyframe. A later correction of
        the scale then moves only what has been travelled since."""
        self.reset_prior(tilt, speed, bias, np.inf)
        newest, free = self.keyframes[-1], [1 / GAUGE] * 3
        noise = gtsam.noiseModel.Diagonal.Sigmas(np.array([*free, *[GAUGE] * 3, *free]))
        newest.factors.append(
            gtsam.PriorFactorNavState(state_key(newest.number), self.state(), noise)
        )

    def drop_oldest(self) -> None:
        """What it knew is lost, and the prior must then be made anew."""
        number = self.keyframes.pop(0).number
        self.values.erase(state_key(number))
        self.values.erase(bias_key(number))

    def solve(self) -> Solution:
        """Gauss-Newton, with a step shortened until it helps. Raises `LinAlgError` if it fails."""
        observations, sigma = self.observations()[1], self.sigma
        here, seen = self._cost(self.values, self.keyframes, observations, sigma)
        for _ in range(MOST_STEPS):
            # Far from the answer all residuals are large, and the usual gate would pass none.
            if (wanted := max(sigma * _sigma_factor(seen.residuals), self.sigma)) != sigma:
                sigma = wanted
                here, seen = self._cost(self.values, self.keyframes, observations, sigma)
            lower = cho_factor(here.H, check_finite=False)
            step = cho_solve(lower, here.g, check_finite=False)
            if not np.isfinite(step).all():
                raise np.linalg.LinAlgError
            if step @ here.g / 2 < CONVERGED:
                self.values = self._moved(step)
                break
            for share in STEP_SHARES:
                values = self._moved(share * step)
                there, found = self._cost(values, self.keyframes, observations, sigma)
                if there.cost < here.cost:
                    self.values, here, seen = values, there, found
                    break
            else:
                break
        newest = np.eye(len(step), STATE_SIZE, STATE_SIZE - len(step))
        covariance = cho_solve(lower, newest, check_finite=False)[-STATE_SIZE:]
        return Solution(covariance, seen.residuals * sigma / self.sigma)

    def cost(self) -> float:
        return self._cost(self.values, self.keyframes, self.observations()[1], self.sigma)[0].cost

    def marginalise(self) -> None:
        """Put the oldest keyframe into the prior, with every landmark that it saw. A track that
        goes on becomes a new landmark, so that only its newest observation is used twice."""
        ids, observations = self.observations()
        leaving = ~np.isnan(observations[:, 0, 0])
        (H, g, _), seen = self._cost(
            self.values, self.keyframes[:1], observations[leaving], self.sigma
        )
        out = np.arange(RIG_SIZE, RIG_SIZE + STATE_SIZE)
        stay = np.delete(np.arange(len(g)), out)
        gain = np.linalg.solve(H[np.ix_(out, out)], H[np.ix_(out, stay)]).T
        left = H[np.ix_(stay, stay)] - gain @ H[np.ix_(out, stay)]
        self._prior = Quadratic((left + left.T) / 2, g[stay] - gain @ g[out], 0.0)
        self.drop_oldest()
        self._scene = _updated_scene(self._scene, *seen.inverse_depth.T)
        self._point = gtsam.Values(self.values)
        for keyframe in self.keyframes[:-1]:
            kept = ~np.isin(keyframe.ids, ids[leaving])
            keyframe.ids, keyframe.xy = keyframe.ids[kept], keyframe.xy[kept]

    def _moved(self, step: Floats) -> gtsam.Values:
        errors = gtsam.VectorValues()
        edges = np.cumsum([6, 1, *[9, 6] * len(self.keyframes)])[:-1]
        for key, error in zip(self.values.keys(), np.split(step, edges), strict=True):
            errors.insert(key, error)
        return self.values.retract(errors)

    def observations(self) -> tuple[Ints, Floats]:
        """The landmarks that were seen twice or more, and (landmarks, keyframes, 2) where."""
        ids, rows = np.unique(np.concatenate([k.ids for k in self.keyframes]), return_inverse=True)
        observations = np.full((len(ids), len(self.keyframes), 2), np.nan)
        columns = np.repeat(np.arange(len(self.keyframes)), [len(k.ids) for k in self.keyframes])
        observations[rows, columns] = np.concatenate([k.xy for k in self.keyframes])
        twice = np.isfinite(observations[:, :, 0]).sum(axis=1) > 1
        return ids[twice], observations[twice]

    def _cost(
        self, values: gtsam.Values, owners: list[Keyframe], observations: Floats, sigma: float
    ) -> tuple[Quadratic, Reprojection]:
        """Of the prior, these keyframes' factors and these observations; and the last alone."""
        R_wc, p_wc, jacobian = self.cameras(values)
        seen = reproject(R_wc, p_wc, observations, sigma, self._scene)
        seen = _with_free_scale(seen, p_wc)
        H, g, cost = jacobian.T @ seen.H @ jacobian, jacobian.T @ seen.g, seen.cost

        graph = gtsam.NonlinearFactorGraph()
        for factor in (factor for keyframe in owners for factor in keyframe.factors):
            graph.add(factor)
        if graph.size():
            both = graph.linearize(values).augmentedHessian()
            own = slice(RIG_SIZE, RIG_SIZE + len(both) - 1)
            H[own, own] += both[:-1, :-1]
            g[own] += both[:-1, -1]
            cost += both[-1, -1] / 2

        now = gtsam.Values(self._point)
        for key in (keys := values.keys())[self._point.size() :]:
            now.insert(key, values.atConstantBias(key) if key % 2 else values.atNavState(key))
        error = now.localCoordinates(values).vector(keys[: self._point.size()])
        gradient, n = self._prior.H @ error, len(error)
        H[:n, :n] += self._prior.H
        g[:n] += self._prior.g - gradient
        return Quadratic(H, g, float(cost + error @ (gradient / 2 - self._prior.g))), seen

    def cameras(self, values: gtsam.Values) -> tuple[Floats, Floats, Floats]:
        """Their attitudes and positions as each frame was taken, and the Jacobians of their errors
        in the window's."""
        n, mounting = len(self.keyframes), values.atPose3(MOUNTING)
        R_bc, p_bc = mounting.rotation().matrix(), mounting.translation()
        states = np.array([values.atNavState(state_key(k.number)).matrix() for k in self.keyframes])
        R_wb, p, v = states[:, :3, :3], states[:, :3, 3], states[:, :3, 4]
        ahead = np.array([[k.ahead] for k in self.keyframes]) + values.atVector(OFFSET)
        rates = np.array([k.rate for k in self.keyframes])
        rotations = np.array([gtsam.Rot3.Expmap(x).matrix() for x in rates * ahead])
        R_wc = R_wb @ rotations @ R_bc

        jacobian, k = np.zeros((n, 6, RIG_SIZE + STATE_SIZE * n)), np.arange(n)
        jacobian[:, :3, :3], jacobian[:, 3:, 3:6] = np.eye(3), R_wc
        jacobian[:, :3, 6], jacobian[:, 3:, 6] = rates @ R_bc, v
        own = np.zeros((n, 6, STATE_SIZE))
        own[:, :3, ATTITUDE], own[:, 3:, ATTITUDE] = (
            (rotations @ R_bc).mT,
            -R_wb @ cross_matrix(p_bc),
        )
        own[:, 3:, POSITION], own[:, 3:, VELOCITY] = R_wb, R_wb * ahead[:, None]
        jacobian[:, :, RIG_SIZE:].reshape(n, 6, n, STATE_SIZE)[k, :, k] = own
        return R_wc, p + v * ahead + R_wb @ rotations @ p_bc, jacobian.reshape(6 * n, -1)


def _with_free_scale(seen: Reprojection, p_wc: Floats) -> Reprojection:
    """A camera cannot tell scale. The prior on depths would, so the scene's mean is eliminated as
    one more unknown: to change that is to stretch the cameras' path."""
    stretch = np.hstack([np.zeros_like(p_wc), p_wc - p_wc[0]]).ravel()
    cross, slope = seen.H @ stretch, seen.g @ stretch
    information = stretch @ cross + SCENE_SIGMA**-2
    return seen._replace(
        H=seen.H - np.outer(cross, cross) / information,
        g=seen.g - cross * slope / information,
        cost=float(seen.cost - slope**2 / information / 2),
    )


def _updated_scene(scene: Scene, inverse_depth: Floats, depth_sigma: Floats) -> Scene:
    """Moved towards those of these landmarks that have a clear depth."""
    clear = inverse_depth[(depth_sigma < scene.inverse_depth / 4) & (inverse_depth > 0)]
    if not len(clear):
        return scene
    gain, middle = len(clear) / (len(clear) + SCENE_MEMORY), np.median(clear)
    mean = scene.inverse_depth + gain * (np.minimum(clear, 3 * middle).mean() - scene.inverse_depth)
    return Scene(float(mean), float(scene.spread + gain * (SPREAD * mean - scene.spread)))


def _sigma_factor(residuals: Floats) -> float:
    """What to multiply a sigma by, for these residuals in it: of the newest frame that has any."""
    for column in residuals.T[::-1]:
        if len(seen := column[~np.isnan(column)]):
            spread = np.median(seen) / MEDIAN_RESIDUAL
            return float(spread) if not USUAL_SPREAD[0] < spread < USUAL_SPREAD[1] else 1.0
    return 1.0
