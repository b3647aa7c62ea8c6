"""Made-up readings, and what Python makes of them, with which a port can be checked."""

from dataclasses import replace

import numpy as np
import polars as pl

from undrift.chain.attitude import Attitude, AttitudeFilter
from undrift.chain.corrector import Corrector
from undrift.core.arrays import Floats, Ints
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.io.output import attitude_table, log_table

_SECONDS, _MOST_SAMPLES = 30, 30_000
_FIELD = np.array([0.0, 0.45, -0.9])  # of its strength, at a middle latitude


def corrected(calibration: Calibration, log: ImuLog) -> tuple[Floats, Ints]:
    return Corrector(calibration).run(log.t, log.gyro, log.accel, log.temp)


def attitude(calibration: Calibration, log: ImuLog) -> Attitude:
    return AttitudeFilter(calibration).run(log.t, log.gyro, log.accel, log.temp, log.mag)


def swaying(calibration: Calibration, rate: float | None) -> ImuLog:
    """A rest, readings that sway within the network's range, and a rest."""
    motion = calibration.velocity_model
    network = calibration.network or (motion and motion.network)
    rate = rate or calibration.rate_hz or (network.inputs.rates[1] if network else 100)
    t = np.round(np.arange(int(np.clip(_SECONDS * rate, 100, _MOST_SAMPLES))) / rate, 6)
    centre, amplitude = np.array([0, 0, 0, 0, 0, 9.8]), np.repeat([0.5, 1.0], 3)
    if network:
        # A mean over many poses is shorter than gravity, which would turn the network off.
        up = network.inputs.centre[3:6] + np.array([0, 0, 1e-9])
        centre[3:] = STANDARD_GRAVITY * up / np.linalg.norm(up)
        amplitude = (network.inputs.high - network.inputs.low)[:6] / 6
    return _read(calibration, t, centre + amplitude * _waves(t, 6))


def turning(calibration: Calibration, t: Floats) -> ImuLog:
    """A rest, turns about every axis, and a rest, with a magnetometer."""
    from scipy.spatial.transform import Rotation  # slow to import

    def R_wb(t: Floats) -> Rotation:
        return Rotation.from_rotvec([0.1, -0.2, 0.5]) * Rotation.from_rotvec(0.6 * _waves(t, 3))

    rate = (R_wb(t - 1e-4).inv() * R_wb(t + 1e-4)).as_rotvec() / 2e-4
    force, field = (R_wb(t).inv().apply(x) for x in ([0, 0, STANDARD_GRAVITY], _FIELD))
    sensor = calibration.model.magnetometer
    mag = sensor.distorted(sensor.strength * field) if sensor else 50 * field + [8, -5, 3]
    mag += np.random.default_rng(0).normal(0, 0.002 * np.abs(mag).max(), mag.shape)
    return replace(_read(calibration, t, np.hstack([rate, force])), mag=np.round(mag, 4))


def _waves(t: Floats, count: int) -> Floats:
    """(n, count) sines of about unit size in the middle half of the time, and zero outside it."""
    envelope = np.sin(np.pi * np.clip(2 * t / np.ptp(t) - 0.5, 0, 1))[:, None] ** 2
    return envelope * np.sin(np.outer(t, np.random.default_rng(0).uniform(1, 4, count)))


def _read(calibration: Calibration, t: Floats, truth: Floats) -> ImuLog:
    """By this sensor, as it warms."""
    temp = None
    if span := calibration.temperatures:
        temp = np.round(np.mean(span) + min(np.ptp(span) / 2, 2) * (t / t[-1] - 0.5), 4)
    noise = np.random.default_rng(0).normal(0, 1e-4, truth.shape)
    samples = np.round(calibration.model.distorted(t, truth, temp) + noise, 6)
    return ImuLog(t, samples[:, :3], samples[:, 3:], temp)


def files(calibration: Calibration, sway: ImuLog, turns: ImuLog) -> dict[str, str]:
    samples, status = corrected(calibration, sway)
    found = attitude(calibration, turns)
    angles = np.column_stack([found.euler, found.tilt_sigma, found.heading_sigma])
    acceleration = np.hstack([found.body_acceleration, found.world_acceleration])
    expected = attitude_table(turns.stamps, found.q_wb, angles, found.status, acceleration)
    return {
        "test_input.csv": as_logged(calibration, sway).write_csv(),
        "test_expected.csv": log_table(sway.with_samples(samples), status).write_csv(
            float_precision=8
        ),
        "test_attitude_input.csv": as_logged(calibration, turns).write_csv(),
        "test_attitude_expected.csv": expected.write_csv(),
    }


def as_logged(calibration: Calibration, log: ImuLog) -> pl.DataFrame:
    """In the sensor's own axes."""
    present = (name for name in ("gyro", "accel", "mag") if getattr(log, name) is not None)
    logged = {name: getattr(log, name) @ calibration.axes.matrix(name) for name in present}
    return log_table(replace(log, **logged)).rename(lambda name: name.split()[0])
