"""Small recordings with known truth."""

import numpy as np
from scipy.spatial.transform import Rotation

from undrift import ImuLog, Recording, Trajectory, load_scenario, simulate_scenario
from undrift.core.earth import STANDARD_GRAVITY as G
from undrift.core.earth import Earth
from undrift.io.output import write_log
from undrift.simulate.motion import tumble


def noisy(log, seed=0, gyro=1e-3, accel=1e-2):
    sigma = np.repeat([gyro, accel], 3)
    return log.with_samples(np.random.default_rng(seed).normal(log.samples, sigma))


def still(seconds=30, rate=50, up=(0, 0, 1), temp=None):
    t = np.arange(round(seconds * rate)) / rate
    force = np.tile(G * np.array(up) / np.linalg.norm(up), (len(t), 1))
    return ImuLog(t, np.zeros((len(t), 3)), force, None if temp is None else temp(t))


def tumbling(seconds=60, rate=100, seed=0):
    """A perfect IMU and its reference."""
    t = np.arange(round(seconds * rate)) / rate
    moving = tumble(t, np.random.default_rng(seed))
    return Recording("tumbling", moving.readings(Earth()), moving.trajectory)


def multirotor(seconds=60, seed=0, rate=50, drag=0.3):
    """It tilts its thrust to accelerate and to overcome drag, so its x and y accelerometers read
    its velocity. It starts from three seconds at rest, and its gyro is poor."""
    rng, t = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    waves = np.sin(t[:, None, None] * rng.uniform(0.2, 1, (4, 4)) + rng.uniform(0, 6, (4, 4)))
    ramp = np.sin(np.pi / 2 * np.clip((t - 3) / 6, 0, 1))[:, None] ** 4
    position, yaw = np.hsplit(ramp * waves.sum(axis=2) * [1, 1, 0.2, 0.3], [3])
    velocity = np.gradient(position, t, axis=0)
    force = np.gradient(velocity, t, axis=0) + np.array([0, 0, G])
    x, y, z = (thrust := force + drag * velocity).T
    tilt = Rotation.from_quat(np.column_stack([-y, x, 0 * z, z + np.linalg.norm(thrust, axis=1)]))
    R_wb = tilt * Rotation.from_rotvec(yaw * [0, 0, 1])
    gyro = np.pad((R_wb[:-2].inv() * R_wb[2:]).as_rotvec() * rate / 2, [(1, 1), (0, 0)], "edge")
    log = noisy(ImuLog(t, gyro, R_wb.apply(force, inverse=True)), seed, 5e-3, 0.03)
    path = Trajectory(t, position, R_wb.as_quat(scalar_first=True), velocity)
    return Recording(f"multirotor-{seed}", log, path)


def circling(seconds=60, rate=100, turn=0.5, radius=2.0):
    """In closed form: x points along the path, y to the centre."""
    t = np.arange(round(seconds * rate)) / rate
    cos, sin, zero = np.cos(turn * t), np.sin(turn * t), np.zeros_like(t)
    R_wb = Rotation.from_rotvec(np.outer(turn * t + np.pi / 2, [0, 0, 1]))
    reference = Trajectory(
        t,
        radius * np.column_stack([cos, sin, zero]),
        R_wb.as_quat(scalar_first=True),
        radius * turn * np.column_stack([-sin, cos, zero]),
    )
    gyro, accel = np.tile([0, 0, turn], (len(t), 1)), np.tile([0, radius * turn**2, G], (len(t), 1))
    return Recording("circling", ImuLog(t, gyro, accel), reference)


def write_unit(folder, n, gyro_bias=0.0):
    """One simulated unit off a line: its six faces, 3 s each, at 50 Hz."""
    scenario = load_scenario("six-faces")
    scenario = scenario.but(rate=50.0, unit=n, motion=scenario.motion.but(dwell=3.0))
    if gyro_bias:
        scenario = scenario.but(gyro=scenario.gyro.but(bias=(gyro_bias, 0, 0)))
    folder.mkdir(parents=True)
    write_log(folder / "imu.csv", simulate_scenario(scenario, n).recording.imu)
