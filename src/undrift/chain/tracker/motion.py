"""The platform's velocity as a measurement, which shows where gravity lies while it moves.

A tilt lets gravity leak into the integrated velocity, which then grows without end. The true
velocity does not. In the body's axes it is `cruise + gain @ [rate, force, 1] + noise`, where the
cruise is a random walk: a vehicle's speed, which turns with it. The motion network
takes this model's place for as long as it can be trusted.
"""

from typing import Annotated

import numpy as np

from undrift.chain.tracker import kalman
from undrift.chain.tracker.kalman import ACCEL_BIAS, CRUISE, VELOCITY, Filter
from undrift.core.algebra import Vector, add, dot, inverse, quaternion, rotate, store, vector
from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine
from undrift.core.model.predictors import VelocityModel
from undrift.core.model.tracker import MotionModel
from undrift.core.records import Record

PERSISTENCE = 1.0  # s: twice the time for which the model's errors last
MEMORY = 4.0  # s for which a level of noise is remembered
WALKING = 2.0  # m/s: a faster cruise, or a larger lasting innovation, shows a vehicle
SPEED_CHANGE = 2.0  # 1/s: the cruise's process noise for each (m/s)² of speed
LARGEST_CHANGE = 80.0  # (m/s)²/s, where that levels off
SMOOTH_RATE = 0.015  # rad/s: a car's roll and pitch rates vary by so much, a hand's by far more
AGILE_RATE = 0.4  # rad/s: what varies by more is swung about, and is no vehicle
SMOOTH_PERSISTENCE = 180.0  # s: what moves without tilting keeps a velocity for longer
NETWORK_NIS_LIMIT = 25.0  # at which the linear model takes half of its place again


class Model(Record):
    """The velocity along `axes` is `gain @ [rate, force, 1]`, with or without the cruise."""

    top_speed: float  # m/s
    plain_variance: float  # (m/s)²
    """Of zero, which stands in for a faster prediction."""
    persistence: float  # s
    cruises: float
    axes: Annotated[Floats, 3, 3]
    gain: Annotated[Floats, 3, 7]


class MotionParameters(Record):
    smooth: bool
    has_network: bool
    variance: Annotated[Floats, 3]  # (m/s)²
    """The linear model's."""
    cruise_variance: Annotated[Floats, 3]  # (m/s)²
    """Along each of its axes. It has the shape of that model's: a car's is all forward."""
    linear: Model
    learned: Model


class Learned(Record):
    """What the motion network makes of the last block."""

    weight: float
    """The guard's."""
    correction: Annotated[Floats, 3]
    """To its own linear model."""
    variance: Annotated[Floats, 3]
    nis: float
    """The recent peak of its normalised innovation squared."""


class MotionState(Record):
    agility: float
    """The recent variance of the rate about the horizontal."""
    smoothness: float
    """From 0, for a hand or a multirotor, to 1, for a car."""
    lasting: Annotated[Floats, 3]
    """The innovation in the body's axes, low-passed."""
    misfit: float
    """(m/s)²: the recent peak of its square."""
    innovation: Annotated[Floats, 3]
    noise: Annotated[Floats, 3]
    """The last measurement's, as a variance."""
    learned: Learned


def configure(p: MotionParameters, model: MotionModel, network: VelocityModel | None) -> None:
    p.variance, axes = np.linalg.eigh((model.covariance + model.covariance.T) / 2)
    p.smooth, p.linear.top_speed, p.linear.persistence = model.smooth, model.top_speed, PERSISTENCE
    p.linear.axes, p.linear.gain, p.linear.cruises = axes.T, axes.T @ model.gain, 1.0
    p.cruise_variance = model.speed**2 * p.variance / p.variance.max()
    p.linear.plain_variance = MotionModel().covariance[0, 0]
    if network:
        p.has_network, p.learned.axes, p.learned.gain = True, network.axes, network.gain
        p.learned.top_speed, p.learned.persistence = 1e6, network.tracker_persistence


@kernel
def restart(s: MotionState, p: MotionParameters, f: Filter) -> None:
    """The velocity is the cruise and the model's noise, both unknown."""
    kalman.forget(f, VELOCITY, 3)
    kalman.forget(f, CRUISE, 3)
    for i in range(3):
        f.velocity[i] = f.cruise[i] = s.lasting[i] = 0.0
        axis, variance = vector(p.linear.axes[i], 0), p.cruise_variance[i]
        in_world = rotate(quaternion(f.q_wb, 0), axis)
        kalman.add_noise_along(f, CRUISE, axis, variance)
        kalman.add_noise_along(f, VELOCITY, in_world, variance + p.variance[i])
        for j in range(3):
            for k in range(3):
                f.P[kalman.PLACE[VELOCITY + j, CRUISE + k]] += variance * in_world[j] * axis[k]
    s.misfit = 0.0


@kernel
def observe_agility(s: MotionState, variance: float, share: float) -> None:
    s.agility += (variance - s.agility) * share
    s.smoothness = 1 / (1 + s.agility / SMOOTH_RATE**2)


@kernel
def add_process_noise(s: MotionState, f: Filter) -> None:
    """A vehicle speeds up along its way, and a manoeuvre goes on as the innovations show."""
    u, m = vector(f.cruise, 0), vector(s.lasting, 0)
    by_speed = SPEED_CHANGE * dot(u, u) / (dot(u, u) + WALKING**2)
    by_misfit = SPEED_CHANGE / 6
    total = by_speed * dot(u, u) + by_misfit * dot(m, m)
    gain = f.elapsed / (1 + total / LARGEST_CHANGE) / (1 + (s.agility / AGILE_RATE**2) ** 2)
    kalman.add_noise_along(f, CRUISE, u, gain * by_speed)
    kalman.add_noise_along(f, CRUISE, m, gain * by_misfit)


@kernel
def predict(model: Model, f: Filter, means: Floats, i: int) -> float:
    force = add(vector(means, 3), -1.0, vector(f.accel_bias, 0))
    gain = model.gain[i]
    return dot(vector(gain, 0), vector(means, 0)) + dot(vector(gain, 3), force) + gain[6]


@subroutine
def innovate(s: MotionState, model: Model, f: Filter, means: Floats) -> bool:
    """Adds the model's innovations to `s.innovation`. Returns whether its gain applies."""
    predicted = (
        predict(model, f, means, 0),
        predict(model, f, means, 1),
        predict(model, f, means, 2),
    )
    applies = dot(predicted, predicted) <= model.top_speed**2
    in_body = rotate(inverse(quaternion(f.q_wb, 0)), vector(f.velocity, 0))
    unexplained = add(in_body, -model.cruises, vector(f.cruise, 0))
    store(s.innovation, 0, add(vector(s.innovation, 0), 1.0 if applies else 0.0, predicted))
    for i in range(3):
        s.innovation[i] -= dot(vector(model.axes[i], 0), unexplained)
    return applies


@subroutine
def jacobian(model: Model, f: Filter, i: int, applies: bool) -> None:
    """Of the innovation along one axis, into `f.H`."""
    store(f.H, VELOCITY, rotate(quaternion(f.q_wb, 0), vector(model.axes[i], 0)))
    for j in range(3):
        f.H[CRUISE + j] = -model.cruises * model.axes[i, j]
        f.H[ACCEL_BIAS + j] = model.gain[i, 3 + j] if applies else 0.0


@kernel
def trust(s: MotionState) -> float:
    """The gyro's share of the gain. A failing model bounds the tilt, but must teach no bias."""
    return 1 / (1 + s.misfit / WALKING**2)


@subroutine
def measure_with(
    s: MotionState,
    model: Model,
    f: Filter,
    applies: bool,
    variances: Floats,
    smoothness: float,
    weight: float,
    bias_share: float,
) -> None:
    """With a share `weight` of one reading's information."""
    gain = min(2 * f.elapsed / PERSISTENCE, 1.0) * weight
    lasting: Vector = add(vector(s.lasting, 0), -gain, vector(s.lasting, 0))
    for i in range(3):
        lasting = add(lasting, gain * s.innovation[i], vector(model.axes[i], 0))
    store(s.lasting, 0, lasting)
    s.misfit = max(dot(lasting, lasting), s.misfit * (1 - weight * f.elapsed / MEMORY))
    persistence = model.persistence + smoothness * SMOOTH_PERSISTENCE
    for i in range(3):
        variance = variances[i] if applies else max(variances[i], model.plain_variance)
        s.noise[i] = variance * persistence / f.elapsed / weight
        jacobian(model, f, i, applies)
        kalman.update(f, s.innovation[i], s.noise[i], bias_share * trust(s))


@kernel
def measure(s: MotionState, p: MotionParameters, f: Filter, means: Floats, share: float) -> None:
    """With the gyro bias's `share` of the gain."""
    smoothness, weight = 0.0 if p.smooth else s.smoothness, 0.0
    if p.has_network:
        learned, nis = s.learned, 0.0
        store(s.innovation, 0, vector(learned.correction, 0))
        innovate(s, p.learned, f, means)
        for i in range(3):
            learned.variance[i] += 0.01  # (m/s)²: no network is believed more closely
            jacobian(p.learned, f, i, True)
            nis += s.innovation[i] ** 2 / (kalman.project(f) + learned.variance[i]) / 3
        learned.nis = max(nis, learned.nis * (1 - f.elapsed / MEMORY))
        weight = learned.weight / (1 + min(learned.nis / NETWORK_NIS_LIMIT, 1e3) ** 2)
        if weight > 0:  # the network has sigmas of its own, short of the smoothest motion
            measure_with(s, p.learned, f, True, learned.variance, smoothness**2, weight, share)
    if weight < 1:
        store(s.innovation, 0, (0.0, 0.0, 0.0))
        applies = innovate(s, p.linear, f, means)
        measure_with(s, p.linear, f, applies, p.variance, smoothness, 1 - weight, share)
