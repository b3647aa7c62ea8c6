"""One power-up of a scenario's sensors: a recording, and its true calibration."""

from dataclasses import dataclass, replace

import numpy as np

from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration, uncalibrated
from undrift.core.model.sensor import INSTABILITY_TIME, SensorModel
from undrift.core.recording.labels import Encoder
from undrift.core.recording.recording import Recording
from undrift.core.series import block_period
from undrift.simulate import scenario as spec
from undrift.simulate.aids import FORWARD_CAMERA, draw_magnetometer, observe, read_field, receive
from undrift.simulate.datasheet import draw_sensor
from undrift.simulate.noise import Stream
from undrift.simulate.sensor import ROOM, Sensor
from undrift.simulate.truth import Truth


@dataclass(frozen=True, eq=False)
class Simulation:
    recording: Recording
    """With the true trajectory as its reference."""
    calibration: Calibration
    """The linear errors, the thermal bias and the noise, exactly."""
    truth: Truth


def power_up(
    scenario: spec.Scenario, truth: Truth, seed: int, like: Calibration | None
) -> Simulation:
    sensor = draw_sensor(scenario, Stream.UNIT.of(scenario.unit))
    if like is not None:
        sensor = Sensor(like.model, turn_on=np.append(like.rest.bias_spread, np.zeros(3)))
    log, logged = sensor.measure(truth.log, Stream.POWER_UP.of(seed))
    if compass := scenario.magnetometer or (sensor.model.magnetometer and spec.Compass()):
        unit = Stream.MAGNETOMETER_UNIT.of(scenario.unit)
        model = sensor.model.magnetometer or draw_magnetometer(compass, unit)
        mag = read_field(truth.trajectory, compass, model, Stream.MAGNETOMETER_NOISE.of(seed))
        log = replace(log, mag=mag[logged])
        sensor = replace(sensor, model=sensor.model.but(magnetometer=model))
    if sensor.model.thermal and log.temp is None:
        sensor = replace(sensor, model=_at_room_temperature(sensor))
    earth = truth.earth
    recording = Recording(
        "simulated", log, truth.trajectory, earth.gravity, latitude=earth.latitude
    )
    if scenario.gnss:
        fixes = receive(truth.trajectory, scenario.gnss, earth, Stream.GNSS.of(seed))
        recording = replace(recording, gnss=fixes)
    if truth.encoder is not None:
        recording = replace(recording, encoder=Encoder(truth.log.t, truth.encoder))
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
    camera, rng = recording.camera or FORWARD_CAMERA, Stream.CAMERA.of(seed)
    tracks = observe(recording.reference, camera, tracking or spec.Tracking(), rng)
    return replace(recording, camera=camera, tracks=tracks)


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
    noise_sigma, usual = np.maximum(density / np.sqrt(period), least), uncalibrated(period).rest
    force_sigma = noise.density[3:] / np.sqrt(period) if noise else least
    rest = usual.but(
        gyro_limit=max(usual.gyro_limit, 2 * np.linalg.norm(noise_sigma)),
        accel_limit=max(usual.accel_limit, 2 * np.linalg.norm(force_sigma)),
        noise=noise_sigma,
        motion_shift=1.0,
        bias_spread=np.maximum(np.linalg.norm(sigmas, axis=0), least),
        bias_walk=np.maximum(np.hypot(walk, instability / np.sqrt(INSTABILITY_TIME)), least),
    )
    return Calibration(model=sensor.model, block_s=period, rest=rest, rate_hz=1 / step)
