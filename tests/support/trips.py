"""Recordings to navigate through, simulated and real, for the tests and the benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

import undrift
from undrift.core.series import interpolate, nearest
from undrift.workflows.prepare import RAW_BIAS

RTK_FORWARD = tuple(Rotation.from_euler("xyz", [180, -6.79, 185.35], degrees=True).apply([1, 0, 0]))
"""From the mounting that the data set states."""
HIGHWAY_FORWARD = (1.0, 0.0, 0.0)


@dataclass(frozen=True)
class Trip:
    recording: undrift.Recording
    noise: undrift.Noise
    bias: np.ndarray


def drive(seed, seconds=120, motion="car"):
    """An IMU with the errors that the filter models and no others, facing any way in its car."""
    rng = np.random.default_rng([seed, 9])
    scenario = undrift.load_scenario(motion, sensor="perfect", duration=seconds)
    gnss = undrift.load_scenario("car").gnss
    scenario = scenario.but(rate=100.0, vibration=0.0, gnss=gnss)
    recording = undrift.simulate_scenario(scenario, seed).recording
    log, path, noise = recording.imu, recording.reference, undrift.load_noise("consumer")[0]
    turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 2 * np.pi)])
    steps, white = rng.standard_normal((2, len(log.t), 6))
    bias = rng.normal(0, RAW_BIAS) + np.cumsum(steps, axis=0) * noise.walk * np.sqrt(log.step)
    errors = bias + white * noise.density / np.sqrt(log.step)
    gyro, accel = (turn.apply(np.array(x), inverse=True) for x in (log.gyro, log.accel))
    log = replace(log, gyro=gyro + errors[:, :3], accel=accel + errors[:, 3:])
    path = replace(path, q_wb=(path.R_wb * turn).as_quat(scalar_first=True))
    return Trip(replace(recording, imu=log, reference=path), noise, bias)


def errors(run, trip, t):
    """Truth less estimate, as the filter's 15, at the epoch nearest to t."""
    epoch, truth, path = np.abs(run.t - t).argmin(), trip.recording.reference, run.trajectory
    [ours], [true] = (nearest(x.t, run.t[[epoch]]) for x in (path, truth))
    # The filter's origin is the first fix, which has its own error.
    fixes = trip.recording.gnss
    origin = np.zeros(3)
    if not fixes.local:
        place = trip.recording.latitude, 0, 0
        origin = np.array(pymap3d.geodetic2enu(*fixes.position[0], *place, deg=False))
    return np.concatenate(
        [
            truth.position[true] - origin - path.position[ours],
            truth.velocity[true] - path.velocity[ours],
            (truth.R_wb[true] * path.R_wb[ours].inv()).as_rotvec(),
            trip.bias[true] - run.bias[epoch],
        ]
    )


def scores(trip, estimator, t=100, **settings):
    """At t: NEES, a position's NIS, and the share left of each triad's bias."""
    run = undrift.fuse(
        trip.recording,
        estimator=estimator,
        noise=trip.noise,
        inflate=1,
        covariance=True,
        **settings,
    )
    error = errors(run, trip, t)
    left = np.linalg.norm(error[9:].reshape(2, 3), axis=1) / (np.sqrt(3) * RAW_BIAS[::3])
    P, fixes = run.covariance[np.abs(run.t - t).argmin()], run.innovations[0]
    return error @ np.linalg.solve(P, error), fixes.squares[np.abs(fixes.t - t).argmin()], *left


def fitted(recording, **settings):
    return replace(recording, vehicle=recording.vehicle.overruled(**settings))


def _real(folder, **files):
    with TemporaryDirectory() as temporary:
        lines = [f"{key} = '{folder / name}'" for key, name in files.items()]
        Path(temporary, "recording.toml").write_text("\n".join(lines))
        return undrift.read_recording(temporary)


def rtk(data):
    recording = _real(data / "drives" / "rtk", imu="imu.csv", gnss="gnss.pos")
    return fitted(recording, antenna=(0, -0.05, 0))


def highway(data):
    files = {
        "gnss": "gnss.csv",
        "wheel_speed": "wheel_speed.csv",
        "reference": "reference_ecef.csv",
    }
    return _real(data / "drives" / "highway", imu="imu.csv", **files)


def with_fixes(recording, sigma=0.1):
    """At 1 Hz, from its reference, which it then loses."""
    path = recording.reference
    t = np.arange(path.t[0], path.t[-1])
    position = interpolate(t, path.t, path.position)
    position += np.random.default_rng(0).normal(0, sigma, position.shape)
    covariance = np.tile(sigma**2 * np.eye(3), (len(t), 1, 1))
    fixes = undrift.Fixes(t, position, path.epoch_ns, covariance, local=True)
    return replace(recording, gnss=fixes, reference=None)
