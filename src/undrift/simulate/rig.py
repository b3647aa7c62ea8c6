"""The demo: a consumer-grade IMU on a rig with motion capture, in changing temperature."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats
from undrift.core.earth import Earth
from undrift.core.logs import Trajectory
from undrift.core.model.sensor import Noise, SensorModel, Thermal
from undrift.core.recording.recording import Recording
from undrift.simulate.motion import tumble
from undrift.simulate.sensor import Sensor


def _six(gyro: float, accel: float) -> Floats:
    return np.repeat([gyro, accel], 3)


def consumer_sensor(rng: np.random.Generator, hysteresis: bool = True) -> Sensor:
    """Errors drawn at the sizes that datasheets of phone-grade parts give."""
    per_term = np.array([1, 0.01, 1e-4, 0.5]) * _six(3e-4, 3e-3)[:, None]
    model = SensorModel(
        gyro_matrix=np.eye(3) + rng.normal(0, 0.01, (3, 3)),
        gyro_bias=rng.normal(0, 0.015, 3),
        g_sensitivity=rng.normal(0, 1e-4, (3, 3)),
        accel_matrix=np.eye(3) + rng.normal(0, 0.01, (3, 3)),
        accel_bias=rng.normal(0, 0.2, 3),
        noise=Noise(density=_six(1.2e-4, 1.5e-3), instability=np.zeros(6), walk=np.zeros(6)),
        thermal=Thermal(
            low=-40,
            high=85,
            reference=25,
            lags=np.array([100.0]),
            coefficients=rng.normal(0, per_term),
        ),
    )
    loop = _six(1.5e-3, 0.02) * rng.choice([-1, 1], 6) * rng.uniform(0.7, 1.3, 6)
    return Sensor(model, turn_on=_six(1e-3, 3e-3), hysteresis=loop * hysteresis)


def _temperature(t: Floats, rng: np.random.Generator) -> Floats:
    """From 25 °C, ramps at random rates: by turns out to 10 or 40 °C, and part of the way back."""
    corners = np.cumsum([0, *rng.uniform(50, 130, int(t[-1] // 50) + 2)])
    depth = np.resize([0.0, 1, -1, 0, -1, 1], len(corners))
    depth[3::3] = rng.uniform(-0.6, 0.6, len(depth[3::3]))
    levels = 25 + 15 * rng.choice([-1, 1]) * depth
    leg = np.searchsorted(corners, t, "right") - 1
    eased = (1 - np.cos(np.pi * (t - corners[leg]) / np.diff(corners)[leg])) / 2
    return levels[leg] + np.diff(levels)[leg] * eased


def record(
    name: str, sensor: Sensor, rng: np.random.Generator, duration: float = 600, rate: float = 50
) -> Recording:
    """One power-up. The reference has half the rate, and 0.03° and 0.3 mm of noise."""
    t = np.arange(round(duration * rate)) / rate
    moving = tumble(t, rng)
    trajectory, temp = moving.trajectory, _temperature(t, rng)
    log, _ = sensor.measure(replace(moving.readings(Earth()), temp=temp), rng)
    log = replace(
        log.with_samples(np.round(log.samples, 6)),
        temp=np.round(temp + rng.normal(0, 0.02, len(t)), 2),
    )

    n = len(t[::2])
    R_wb = trajectory.R_wb[::2] * Rotation.from_rotvec(rng.normal(0, np.radians(0.03), (n, 3)))
    position = trajectory.position[::2] + rng.normal(0, 3e-4, (n, 3))
    return Recording(name, log, Trajectory(t[::2], position, R_wb.as_quat(scalar_first=True)))
