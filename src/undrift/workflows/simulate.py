"""From a scenario to a recording with its truth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.earth import STANDARD_GRAVITY, Earth, normal_gravity
from undrift.core.errors import UndriftError, about
from undrift.core.model.calibration import Calibration, RestModel
from undrift.core.model.sensor import SensorModel
from undrift.core.recording.labels import Encoder
from undrift.core.recording.logs import ImuLog, Recording, Trajectory
from undrift.core.series import block_period
from undrift.io.aids.reference import read_reference
from undrift.preprocess.rests import ACCEL_LIMIT, GYRO_LIMIT
from undrift.simulate import motion, script
from undrift.simulate import scenario as spec
from undrift.simulate.datasheet import draw_sensor
from undrift.simulate.gnss import receive
from undrift.simulate.kinematics import Kinematics
from undrift.simulate.magnetometer import draw_magnetometer, read_field
from undrift.simulate.sensor import ROOM, Sensor
from undrift.simulate.tracks import FORWARD_CAMERA, observe


@dataclass(frozen=True, eq=False)
class Truth:
    """A motion, and what a perfect IMU reads on it."""

    log: ImuLog
    trajectory: Trajectory
    earth: Earth
    encoder: Floats | None
    """(n,) a table's angle in radians."""


@dataclass(frozen=True, eq=False)
class Simulation:
    recording: Recording
    """With the true trajectory as its reference."""
    calibration: Calibration
    """The linear errors, the thermal bias and the noise, exactly."""
    truth: Truth


def simulate_scenario(
    scenario: spec.Scenario, seed: int = 0, like: Calibration | None = None
) -> Simulation:
    """One power-up. The seed draws its motion, turn-on bias and noise; `scenario.unit` draws the
    errors that repeat. With `like`, the sensor is that calibration's model instead."""
    truth = make_truth(scenario, seed)
    sensor = draw_sensor(scenario, np.random.default_rng([scenario.unit, 0]))
    if like is not None:
        sensor = Sensor(like.model, turn_on=np.append(like.rest.bias_spread, np.zeros(3)))
    log, logged = sensor.measure(truth.log, np.random.default_rng([seed, 2]))
    if compass := scenario.magnetometer or (sensor.model.magnetometer and spec.Compass()):
        unit = np.random.default_rng([scenario.unit, 5])
        model = sensor.model.magnetometer or draw_magnetometer(compass, unit)
        mag = read_field(truth.trajectory, compass, model, np.random.default_rng([seed, 6]))
        log = replace(log, mag=mag[logged])
        sensor = replace(sensor, model=sensor.model.but(magnetometer=model))
    if sensor.model.thermal and log.temp is None:
        sensor = replace(sensor, model=_at_room_temperature(sensor))
    earth = truth.earth
    recording = Recording(
        "simulated",
        log,
        truth.trajectory,
        earth.gravity,
        latitude=earth.latitude,
        gnss=receive(truth.trajectory, scenario.gnss, earth, np.random.default_rng([seed, 3]))
        if scenario.gnss
        else None,
        encoder=None if truth.encoder is None else Encoder(truth.log.t, truth.encoder),
    )
    if scenario.camera:
        recording = simulate_tracks(recording, scenario.camera, seed)
    calibration = _true_calibration(sensor, 1 / scenario.rate).but(gravity=earth.gravity)
    return Simulation(recording, calibration, truth)


def simulate_tracks(
    recording: Recording, tracking: spec.Tracking | None = None, seed: int = 0
) -> Recording:
    """With tracks along its reference, through its camera or else one that looks along x."""
    if recording.reference is None:
        raise UndriftError(f"{recording.name}: it has no reference to simulate tracks along")
    camera, rng = recording.camera or FORWARD_CAMERA, np.random.default_rng([seed, 4])
    tracks = observe(recording.reference, camera, tracking or spec.Tracking(), rng)
    return replace(recording, camera=camera, tracks=tracks)


def make_truth(scenario: spec.Scenario, seed: int) -> Truth:
    if seed < 0:
        raise UndriftError("the seed must not be negative")
    rng = np.random.default_rng([seed, 1])
    move, own_length, plan = _mover(scenario.motion, rng)
    duration = own_length or 60 if scenario.duration is None else scenario.duration
    if isinstance(scenario.motion, spec.Replay):
        duration = min(duration, own_length or 0)
    if not 10 <= (n := round(duration * scenario.rate)) <= spec.MOST_SAMPLES:
        raise UndriftError(
            f"duration and rate: {duration:g} s at {scenario.rate:g} Hz is {n:,} samples, and the "
            f"limits are 10 and {spec.MOST_SAMPLES:,}"
        )
    if duration > spec.LONGEST_MOTION and not isinstance(scenario.motion, spec.Still):
        raise UndriftError(f"duration: the limit in motion is {spec.LONGEST_MOTION / 3600:g} h")
    t = np.arange(n) / scenario.rate
    kinematics = move(t)
    if scenario.vibration:
        kinematics = kinematics.shaken(scenario.vibration, rng)

    latitude, height = scenario.latitude, scenario.height
    gravity = STANDARD_GRAVITY if latitude is None else normal_gravity(latitude, height)
    earth = Earth(scenario.gravity or gravity, latitude, height)
    log = kinematics.readings(earth)
    if scenario.temperature:
        log = replace(log, temp=np.interp(t, *np.transpose(scenario.temperature)))
    encoder = None
    if plan and isinstance(scenario.motion, spec.Table):
        encoder = plan.table_angle(t)
        if count := scenario.motion.encoder_resolution:
            encoder = np.round(encoder / count) * count
    return Truth(log, kinematics.trajectory, earth, encoder)


def _mover(
    m: spec.Motion, rng: np.random.Generator
) -> tuple[Callable[[Floats], Kinematics], float | None, script.Script | None]:
    """The motion as a function of time, its own length if it has one, and its script."""
    match m:
        case spec.Still():
            return motion.rest, None, None
        case spec.Tumble():
            return lambda t: motion.tumble(t, rng), None, None
        case spec.Circle(rate=rate, radius=radius):
            return lambda t: motion.circle(t, rate, radius), None, None
        case spec.Vehicle(kind=kind, speed=speed):
            drive = motion.car if kind == "car" else motion.multirotor
            return lambda t: drive(t, speed, rng), None, None
        case spec.Replay(reference=path, smoothing=smoothing):
            with about(path):
                reference, _ = read_reference(Path(path))
                if len(reference.t) < 12:
                    raise UndriftError("too little data: a replay needs 12 poses")
            return lambda t: motion.replay(t, reference, smoothing), float(reference.t[-1]), None
    plan = script.table(m, rng) if isinstance(m, spec.Table) else script.poses(m, rng)
    return plan.kinematics, plan.duration, plan


def _at_room_temperature(sensor: Sensor) -> SensorModel:
    """The model for a log that has no temperature."""
    model = sensor.model
    bias = model.at_temperature(np.zeros(1), np.array([ROOM]))[0][0]
    return model.but(thermal=None, gyro_bias=bias[:3], accel_bias=bias[3:])


def _true_calibration(sensor: Sensor, step: float) -> Calibration:
    period, least = block_period(step), np.full(3, 1e-7)
    density, instability, walk = np.zeros((3, 3))
    if noise := sensor.model.noise:
        density, instability, walk = noise.density[:3], noise.instability[:3], noise.walk[:3]
    sigmas = [sensor.turn_on[:3], sensor.markov[:3], sensor.hysteresis[:3], 2 * instability]
    rest = RestModel(
        gyro_limit=GYRO_LIMIT,
        accel_limit=ACCEL_LIMIT,
        noise=np.maximum(density / np.sqrt(period), least),
        bias_spread=np.maximum(np.linalg.norm(sigmas, axis=0), least),
        bias_walk=np.maximum(np.hypot(walk, instability / 10), least),
    )
    return Calibration(model=sensor.model, block_s=period, rest=rest, rate_hz=1 / step)
