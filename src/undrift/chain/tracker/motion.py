"""The platform's velocity as a measurement, which shows where gravity lies while it moves.

A tilt lets gravity leak into the integrated velocity, which then grows without end. The true
velocity does not. The model of it is checked all the time, and weighed by how well it holds.
"""

from typing import Annotated

import numpy as np

from undrift.chain.tracker import kalman
from undrift.chain.tracker.kalman import ACCEL_BIAS, VELOCITY, Filter
from undrift.core.algebra import Vector, add, dot, inverse, quaternion, rotate, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.tracker import MotionModel
from undrift.core.records import Record

PERSISTENCE = 1.0  # s: twice the time for which the model's errors last
DEFAULT_VARIANCE = float(MotionModel().covariance[0, 0])
VEHICLE_SPEED = 10.0  # m/s: one sigma of the speed of what moves smoothly
FASTEST = 30.0  # m/s: the sigma is inflated no further, so that a wrong tilt still returns
SMOOTH_RATE = 0.04  # rad/s: a car's roll and pitch rates vary less, a hand's or a drone's more
INFLATION = 0.25  # of the variance, for each unit of misfit
FAILING = 8.0  # the misfit at which the bias takes half of its gain
MISFIT_MEMORY = 10.0  # s
AGILITY_MEMORY = 2.0  # s


class MotionParameters(Record):
    smooth: bool
    top_speed: float
    axes: Annotated[Floats, 3, 3]
    """The covariance's principal axes, along which the next two are given."""
    gain: Annotated[Floats, 3, 7]
    variance: Annotated[Floats, 3]


class MotionState(Record):
    agility: float
    """The recent variance of the rate about the horizontal."""
    smoothness: float
    """From 0, for a hand or a multirotor, to 1, for a car."""
    misfit: float
    """The recent peak of the squared innovation, in the model's variances."""
    innovation: Annotated[Floats, 3]


def configure(p: MotionParameters, model: MotionModel) -> None:
    variance, axes = np.linalg.eigh((model.covariance + model.covariance.T) / 2)
    p.smooth, p.top_speed = model.smooth, model.top_speed
    p.axes, p.gain, p.variance = axes.T, axes.T @ model.gain, variance


@kernel
def axis_in_world(p: MotionParameters, f: Filter, i: int) -> Vector:
    return rotate(quaternion(f.q_wb, 0), vector(p.axes[i], 0))


@kernel
def restart(s: MotionState, p: MotionParameters, f: Filter) -> None:
    """Forgets the velocity."""
    s.misfit = 0.0
    kalman.forget(f, VELOCITY, 3, 0.0 if p.smooth else VEHICLE_SPEED**2)
    for i in range(3):
        f.velocity[i] = 0.0
        axis = axis_in_world(p, f, i)
        for j in range(3):
            for k in range(3):
                f.P[VELOCITY + j, VELOCITY + k] += p.variance[i] * axis[j] * axis[k]


@kernel
def observe_agility(s: MotionState, variance: float, share: float) -> None:
    s.agility += (variance - s.agility) * share
    s.smoothness = 1 / (1 + (s.agility / SMOOTH_RATE**2) ** 2)


@kernel
def predict(p: MotionParameters, f: Filter, means: Floats, i: int) -> float:
    force = add(vector(means, 3), -1.0, vector(f.accel_bias, 0))
    gain = p.gain[i]
    return dot(vector(gain, 0), vector(means, 0)) + dot(vector(gain, 3), force) + gain[6]


@kernel
def measure(
    s: MotionState, p: MotionParameters, f: Filter, means: Floats, bias_share: float
) -> None:
    predicted = predict(p, f, means, 0), predict(p, f, means, 1), predict(p, f, means, 2)
    applies = dot(predicted, predicted) <= p.top_speed**2
    in_body = rotate(inverse(quaternion(f.q_wb, 0)), vector(f.velocity, 0))
    misfit = 0.0
    for i in range(3):
        s.innovation[i] = (predicted[i] if applies else 0.0) - dot(vector(p.axes[i], 0), in_body)
        axis, expected = axis_in_world(p, f, i), p.variance[i]
        for j in range(3):
            expected += axis[j] * dot(axis, vector(f.P[VELOCITY + j], VELOCITY))
        misfit += s.innovation[i] ** 2 / expected / 3
    s.misfit = max(misfit, s.misfit * (1 - f.elapsed / MISFIT_MEMORY))

    # A model that fails still bounds the tilt, loosely. It must not teach the bias.
    vehicle = 0.0 if p.smooth else s.smoothness
    share = bias_share * (1 - vehicle) / (1 + (s.misfit / FAILING) ** 2)
    for i in range(3):
        variance = p.variance[i] if applies else max(p.variance[i], DEFAULT_VARIANCE)
        variance = min(variance * (1 + INFLATION * s.misfit), max(variance, FASTEST**2))
        axis = axis_in_world(p, f, i)
        for j in range(3):
            f.H[VELOCITY + j] = axis[j]
            f.H[ACCEL_BIAS + j] = p.gain[i, 3 + j] if applies else 0.0
        variance += (vehicle * VEHICLE_SPEED) ** 2
        kalman.update(f, s.innovation[i], variance * PERSISTENCE / f.elapsed, share)
