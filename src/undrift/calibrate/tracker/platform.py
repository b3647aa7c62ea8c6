"""Models of the platform's velocity, from a reference or from ordinary motion alone."""

from collections.abc import Iterable

import numpy as np

from undrift.calibrate.evidence.motion import GAIN, LEAD, PLATFORM_PRIOR
from undrift.calibrate.evidence.survey import Survey
from undrift.calibrate.solver.ordinary_motion import Regression
from undrift.core.arrays import Floats
from undrift.core.model.calibration import WINDOW
from undrift.core.model.sensor import SensorModel
from undrift.core.model.tracker import MotionModel
from undrift.core.rotations import cross_matrix, matrices, unit
from undrift.core.series import all_within, nearest
from undrift.metrics.open_loop import reference_velocity
from undrift.preprocess.rests import window_statistics

LEAST_SPEED = 0.1  # m/s: no motion model is believed more closely
RIDGE = 0.01  # rad/s and m/s²: an input that varies less gets no gain
SMOOTH_RATE = 0.04  # rad/s: a car's roll and pitch rates vary less, a hand's or a drone's more
SIDE_SLIP = 0.1  # of a vehicle's speed

Examples = tuple[Floats, Floats, Floats]


def examples(s: Survey) -> Examples:
    """Raw block means, the body's velocity as each block closes, and the variance of the rate
    about the horizontal in each window of motion."""
    reference, means = s.recording.reference, s.grid.means(s.recording.imu)
    assert reference is not None
    pose = nearest(reference.t, s.grid.edges[1:])
    velocity, known = reference_velocity(reference, pose)
    k = known & s.usable & (np.abs(reference.t[pose] - s.grid.edges[1:]) < s.grid.period)
    in_body = np.einsum("nji,nj->ni", matrices(reference.q_wb[pose]), velocity)
    mean, spread = window_statistics(means)
    tilting = np.sum(spread[:, :3] ** 2 * (1 - unit(mean[:, 3:]) ** 2), axis=1)
    moving = (k & (np.linalg.norm(in_body, axis=1) > LEAST_SPEED))[::WINDOW][: len(mean)]
    return means[k], in_body[k], tilting[moving]


def regress(x: Floats, velocity: Floats) -> tuple[Floats, Floats]:
    """Ridge regression on rate and force: the (3, 7) gain of a `MotionModel`, and its velocity."""
    moments = np.cov(x.T, velocity.T)
    gain = np.linalg.solve(moments[:6, :6] + RIDGE**2 * np.eye(6), moments[:6, 6:]).T
    offset = velocity.mean(axis=0) - gain @ x.mean(axis=0)
    return np.column_stack([gain, offset]), x @ gain.T + offset


def from_reference(found: list[Examples], model: SensorModel) -> MotionModel:
    if sum(len(tilting) for _, _, tilting in found) < WINDOW:
        return MotionModel()
    raw, velocity, tilting = (np.concatenate(x) for x in zip(*found, strict=True))
    gain, predicted = regress(_corrected(raw, model), velocity)
    return MotionModel(
        gain=gain,
        covariance=np.cov((velocity - predicted).T) + LEAST_SPEED**2 * np.eye(3),
        top_speed=_top_speed(predicted),
        smooth=bool(np.median(tilting) < SMOOTH_RATE**2),
    )


def from_motion(found: dict[Survey, Regression], model: SensorModel) -> tuple[float, MotionModel]:
    """The accelerometer's lead, and a lever arm and drag, from each regression's usable spans."""
    normal = np.zeros((len(PLATFORM_PRIOR) + 1,) * 2)
    for s, r in found.items():
        normal += r.platform_normal(np.repeat(all_within(s.usable, r.found.first, r.found.last), 3))
    if len(x := _moving(found, model)) < WINDOW:
        return 0.0, MotionModel()
    information = normal[:-1, :-1] + np.eye(len(PLATFORM_PRIOR))
    estimate = -PLATFORM_PRIOR * np.linalg.solve(information, normal[:-1, -1])
    gain, centre = estimate[GAIN:].reshape(3, 6), x.mean(axis=0)
    linear = MotionModel(
        gain=np.column_stack([gain, -gain @ centre]), top_speed=_top_speed((x - centre) @ gain.T)
    )
    return float(np.clip(estimate[LEAD], -0.05, 0.05)), linear


def non_holonomic(surveys: Iterable[Survey], model: SensorModel) -> MotionModel:
    """A vehicle goes along one axis. In a turn its force gains `rate x velocity`, showing it."""
    if len(x := _moving(surveys, model)) < WINDOW:
        return MotionModel()
    rate, force = np.hsplit(x - x.mean(axis=0), 2)
    velocity = np.linalg.lstsq(cross_matrix(rate).reshape(-1, 3), force.ravel())[0]
    up = unit(x[:, 3:].mean(axis=0))
    velocity -= up * (velocity @ up)
    slip = SIDE_SLIP**2 * (velocity @ velocity) + LEAST_SPEED**2
    return MotionModel(covariance=np.outer(velocity, velocity) + slip * np.eye(3), smooth=True)


def _moving(surveys: Iterable[Survey], model: SensorModel) -> Floats:
    """The corrected means of the usable blocks that are not at rest."""
    means = [s.grid.means(s.recording.imu)[s.usable & ~s.resting] for s in surveys]
    return _corrected(np.concatenate([np.zeros((0, 6)), *means]), model)


def _corrected(raw: Floats, model: SensorModel) -> Floats:
    return (raw - model.bias) @ model.inverse.T


def _top_speed(predicted: Floats) -> float:
    return 1.5 * float(np.quantile(np.linalg.norm(predicted, axis=1), 0.999))
