"""The platform's velocity as a measurement, which shows where gravity lies while it moves.

A tilt lets gravity leak into the integrated velocity, which then grows without end. The true
velocity does not. The model of it is checked all the time, and weighed by how well it holds.
The motion network takes the linear model's place for as long as it can be trusted.
"""

from typing import Annotated

import numpy as np

from undrift.chain.tracker import kalman
from undrift.chain.tracker.kalman import ACCEL_BIAS, VELOCITY, Filter
from undrift.core.algebra import Vector, add, dot, inverse, quaternion, rotate, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel
from undrift.core.model.predictors import VelocityModel
from undrift.core.model.tracker import MotionModel
from undrift.core.records import Record

PERSISTENCE = 1.0  # s: twice the time for which the model's errors last
DEFAULT_VARIANCE = float(MotionModel().covariance[0, 0])
VEHICLE_SPEED = 10.0  # m/s: one sigma of the speed of what moves smoothly
FASTEST = 30.0  # m/s: the sigma is inflated no further, so that a wrong tilt still returns
SMOOTH_RATE = 0.04  # rad/s: a car's roll and pitch rates vary less, a hand's or a drone's more
INFLATION = 0.25  # of the variance, for each unit of misfit
FAILING = 8.0  # the misfit at which the bias takes half of its gain
FOREIGN = 25.0  # the network's misfit at which the linear model takes half of its place again
LEAST_SIGMA = 0.1  # m/s: the network is believed no more closely
MISFIT_MEMORY = 10.0  # s
AGILITY_MEMORY = 2.0  # s


class Model(Record):
    """The velocity along `axes` is `gain @ [rate, force, 1]`."""

    top_speed: float
    persistence: float
    axes: Annotated[Floats, 3, 3]
    gain: Annotated[Floats, 3, 7]


class MotionParameters(Record):
    smooth: bool
    has_network: bool
    variance: Annotated[Floats, 3]
    """The linear model's."""
    linear: Model
    learned: Model


class Learned(Record):
    """What the motion network makes of the last block."""

    weight: float
    """The guard's."""
    correction: Annotated[Floats, 3]
    """To its own linear model."""
    variance: Annotated[Floats, 3]
    misfit: float


class MotionState(Record):
    agility: float
    """The recent variance of the rate about the horizontal."""
    smoothness: float
    """From 0, for a hand or a multirotor, to 1, for a car."""
    misfit: float
    """The recent peak of the squared innovation, in the model's variances."""
    innovation: Annotated[Floats, 3]
    learned: Learned


def configure(p: MotionParameters, model: MotionModel, network: VelocityModel | None) -> None:
    p.variance, axes = np.linalg.eigh((model.covariance + model.covariance.T) / 2)
    p.smooth, p.linear.top_speed, p.linear.persistence = model.smooth, model.top_speed, PERSISTENCE
    p.linear.axes, p.linear.gain = axes.T, axes.T @ model.gain
    if network:
        p.has_network, p.learned.axes, p.learned.gain = True, network.axes, network.gain
        p.learned.top_speed, p.learned.persistence = 10 * FASTEST, network.tracker_persistence


@kernel
def axis_in_world(model: Model, f: Filter, i: int) -> Vector:
    return rotate(quaternion(f.q_wb, 0), vector(model.axes[i], 0))


@kernel
def restart(s: MotionState, p: MotionParameters, f: Filter) -> None:
    """Forgets the velocity."""
    s.misfit = 0.0
    kalman.forget(f, VELOCITY, 3, 0.0 if p.smooth else VEHICLE_SPEED**2)
    for i in range(3):
        f.velocity[i] = 0.0
        axis = axis_in_world(p.linear, f, i)
        for j in range(3):
            for k in range(3):
                f.P[VELOCITY + j, VELOCITY + k] += p.variance[i] * axis[j] * axis[k]


@kernel
def observe_agility(s: MotionState, variance: float, share: float) -> None:
    s.agility += (variance - s.agility) * share
    s.smoothness = 1 / (1 + (s.agility / SMOOTH_RATE**2) ** 2)


@kernel
def predict(model: Model, f: Filter, means: Floats, i: int) -> float:
    force = add(vector(means, 3), -1.0, vector(f.accel_bias, 0))
    gain = model.gain[i]
    return dot(vector(gain, 0), vector(means, 0)) + dot(vector(gain, 3), force) + gain[6]


@kernel
def measure_with(
    s: MotionState,
    model: Model,
    f: Filter,
    means: Floats,
    variances: Floats,
    misfit: float,
    weight: float,
    vehicle: float,
    bias_share: float,
) -> float:
    """`s.innovation` comes in as a correction to the model. Returns the model's new `misfit`."""
    predicted = (
        predict(model, f, means, 0),
        predict(model, f, means, 1),
        predict(model, f, means, 2),
    )
    applies = dot(predicted, predicted) <= model.top_speed**2
    in_body = rotate(inverse(quaternion(f.q_wb, 0)), vector(f.velocity, 0))
    now = 0.0
    for i in range(3):
        s.innovation[i] += (predicted[i] if applies else 0.0) - dot(
            vector(model.axes[i], 0), in_body
        )
        axis, expected = axis_in_world(model, f, i), variances[i]
        for j in range(3):
            expected += axis[j] * dot(axis, vector(f.P[VELOCITY + j], VELOCITY))
        now += s.innovation[i] ** 2 / expected / 3
    misfit = max(now, misfit * (1 - f.elapsed / MISFIT_MEMORY))
    if weight <= 0:
        return misfit

    # A model that fails still bounds the tilt, loosely. It must not teach the bias.
    share = bias_share * (1 - vehicle) / (1 + (misfit / FAILING) ** 2)
    for i in range(3):
        variance = variances[i] if applies else max(variances[i], DEFAULT_VARIANCE)
        variance = min(variance * (1 + INFLATION * misfit), max(variance, FASTEST**2))
        axis = axis_in_world(model, f, i)
        for j in range(3):
            f.H[VELOCITY + j] = axis[j]
            f.H[ACCEL_BIAS + j] = model.gain[i, 3 + j] if applies else 0.0
        variance += (vehicle * VEHICLE_SPEED) ** 2
        kalman.update(f, s.innovation[i], variance * model.persistence / f.elapsed / weight, share)
    return misfit


@kernel
def measure(s: MotionState, p: MotionParameters, f: Filter, means: Floats, share: float) -> None:
    """With the gyro bias's `share` of the gain. The two models split one reading's information."""
    vehicle, weight = 0.0 if p.smooth else s.smoothness, 0.0
    if p.has_network:
        learned = s.learned
        weight = learned.weight / (1 + min(learned.misfit / FOREIGN, 1e3) ** 2)
        for i in range(3):
            s.innovation[i] = learned.correction[i]
            learned.variance[i] += LEAST_SIGMA**2
        learned.misfit = measure_with(
            s, p.learned, f, means, learned.variance, learned.misfit, weight, vehicle, share
        )
    s.innovation[0] = s.innovation[1] = s.innovation[2] = 0.0
    s.misfit = measure_with(s, p.linear, f, means, p.variance, s.misfit, 1 - weight, vehicle, share)
