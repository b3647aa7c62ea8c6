"""Recordings to navigate through, simulated and real, for the tests and the benchmarks."""

import gzip
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pymap3d
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

import undrift
from undrift.core.earth import GPS_EPOCH
from undrift.core.series import integral, interpolate, nearest
from undrift.navigation.filter import start, state
from undrift.navigation.filter.measurements import PERIOD, SLIP_S
from undrift.navigation.filter.tuning import TUNING
from undrift.navigation.inertial import RAW_BIAS
from undrift.simulate.aids import receive

import vehicles

RTK_FORWARD = tuple(Rotation.from_euler("xyz", [180, -6.79, 185.35], degrees=True).apply([1, 0, 0]))
"""From the mounting that the data set states."""
NOISE = undrift.load_noise("consumer")[0]


@dataclass(frozen=True)
class Trip:
    recording: undrift.Recording
    bias: np.ndarray
    forward: np.ndarray
    """The vehicle's x axis in the IMU's."""


@cache
def perfect(motion, seconds, seed=0):
    if motion in ("boat", "aircraft"):
        return vehicles.in_a_flow(motion, seconds, seed)
    scenario = undrift.load_scenario(motion, sensor="perfect", duration=seconds)
    scenario = scenario.but(rate=100.0, vibration=0.0, gnss=None, camera=None)
    return undrift.simulate_scenario(scenario, seed).recording


def turned(recording, angles):
    """With the IMU turned in its vehicle by a rotation vector at each sample."""
    log, path = recording.imu, recording.reference
    R_vb = Rotation.from_rotvec(np.broadcast_to(angles, log.gyro.shape).copy())
    steps = (R_vb[:-2].inv() * R_vb[2:]).as_rotvec() / (2 * log.step)
    gyro, accel = (R_vb.apply(np.array(x), inverse=True) for x in (log.gyro, log.accel))
    log = replace(log, gyro=gyro + np.pad(steps, ((1, 1), (0, 0)), "edge"), accel=accel)
    path = replace(path, q_wb=(path.R_wb * R_vb).as_quat(scalar_first=True))
    return replace(recording, imu=log, reference=path)


def carried(recording, acceleration):
    """With an acceleration in the world added at each sample."""
    log, path = recording.imu, recording.reference
    velocity = integral(log.t, acceleration)
    position = path.position + integral(log.t, velocity)
    log = replace(log, accel=log.accel + path.R_wb.apply(acceleration, inverse=True))
    path = replace(path, position=position, velocity=path.velocity + velocity)
    return replace(recording, imu=log, reference=path)


def sensed(recording, seed=0, antenna=(0, 0, 0), latency=(0, 0), scale=0.0, **receiver):
    """A perfect recording through a consumer IMU that is mounted at any angle, with fixes. The
    antenna is in the IMU's axes, and the latencies are of position and of velocity."""
    rng = np.random.default_rng([seed, 9])
    R_vb = Rotation.random(rng=rng)
    recording = turned(recording, R_vb.as_rotvec())
    log, path = recording.imu, recording.reference
    steps, white = rng.standard_normal((2, len(log.t), 6))
    bias = rng.normal(0, RAW_BIAS) + np.cumsum(steps, axis=0) * NOISE.walk * np.sqrt(log.step)
    samples = log.samples / (1 - scale) + bias + white * NOISE.density / np.sqrt(log.step)
    arm = path.R_wb.apply(np.array(antenna, float))
    motion = path.position + arm, path.velocity + np.gradient(arm, path.t, axis=0)
    position, velocity = (
        interpolate(path.t - late, path.t, x) for late, x in zip(latency, motion, strict=True)
    )
    earth = undrift.Earth(recording.gravity, recording.latitude)
    receiver = undrift.load_scenario("car").gnss.but(**receiver)
    fixes = receive(replace(path, position=position, velocity=velocity), receiver, earth, rng)
    recording = replace(recording, imu=log.with_samples(samples), gnss=fixes)
    return Trip(recording, bias, R_vb.inv().apply([1, 0, 0]))


def drive(seed, seconds=120, motion="car", **settings):
    return sensed(perfect(motion, seconds, seed), seed, **settings)


def modelled(seed, seconds=120, motion="car", slips=True, **receiver):
    """With all the errors that the filter models, drawn from its priors, and no others."""
    rng, recording = np.random.default_rng([seed, 10]), perfect(motion, seconds, seed)
    if motion == "car" and slips:
        # It slips sideways and bounces, by as much as the constraint allows for.
        t, speed = recording.imu.t, np.linalg.norm(recording.reference.velocity, axis=1)
        knots = np.arange(0, seconds + 2, SLIP_S)
        sigma = undrift.Vehicle().slip_sigma * np.sqrt(PERIOD / SLIP_S)
        slip = CubicSpline(knots, rng.normal(0, [0, sigma, sigma], (len(knots), 3)))(t)
        slip *= (np.hypot(1, speed / TUNING.slip_speed) * speed**2 / (speed**2 + 0.5))[:, None]
        recording = carried(recording, np.gradient(recording.reference.R_wb.apply(slip), t, axis=0))
    latency = rng.normal(0, [start.PRIORS["gnss_latency"].unknown, start.VELOCITY_LATENCY]).cumsum()
    antenna = rng.normal(0, start.PRIORS["antenna"].unknown, 3)
    return sensed(recording, seed, antenna, latency, rng.normal(0, start.RAW_SCALE, 6), **receiver)


def errors(run, trip, t):
    """Truth less estimate, as the filter's 15, at the epochs nearest to these times."""
    epochs, truth, path = nearest(run.t, np.atleast_1d(t)), trip.recording.reference, run.trajectory
    ours, true = (nearest(x.t, run.t[epochs]) for x in (path, truth))
    origin = np.zeros(3)  # the filter's is the first fix, which has its own error
    if run.origin is not None:
        origin = pymap3d.geodetic2enu(*run.origin, trip.recording.latitude, 0, 0, deg=False)
    found = np.zeros((len(epochs), state.CORE))
    for error, k, j, bias in zip(found, true, ours, run.bias[epochs], strict=True):
        y = [*truth.position[k] - origin, *truth.velocity[k], *truth.q_wb[k], *trip.bias[k]]
        x = [*path.position[j], *path.velocity[j], *path.q_wb[j], *bias]
        state.difference(np.array(y), np.array(x), error)
    return found if np.ndim(t) else found[0]


def nees(trip, t, **settings):
    """At these times, with the true noise."""
    run = undrift.fuse(trip.recording, noise=NOISE, inflate=1, covariance=True, **settings)
    error, P = errors(run, trip, t), run.covariance[nearest(run.t, t)]
    return np.sum(error * np.linalg.solve(P, error[:, :, None])[:, :, 0], axis=1)


def fitted(recording, **settings):
    return replace(recording, vehicle=recording.vehicle.overruled(**settings))


def _real(folder, **files):
    with TemporaryDirectory() as temporary:
        lines = [f"{key} = '{folder / name}'" for key, name in files.items()]
        Path(temporary, "recording.toml").write_text("\n".join(lines))
        return undrift.read_recording(temporary)


def rtk(data):
    return _real(data / "drives" / "rtk", imu="imu.csv", gnss="gnss.pos")


def highway(data):
    files = {
        "gnss": "gnss.csv",
        "wheel_speed": "wheel_speed.csv",
        "reference": "reference_ecef.csv",
    }
    return _real(data / "drives" / "highway", imu="imu.csv", **files)


def city(data, ranges=True):
    aid = {"ranges": "ranges.parquet"} if ranges else {"gnss": "single_point.parquet"}
    return _real(data / "drives" / "city", imu="imu.parquet", **aid)


def city_truth(data):
    """Seconds of the week, and places as `Fixes` has them."""
    t, lat, lon, height = pl.read_parquet(data / "drives" / "city" / "rtk.parquet").to_numpy().T
    return t, np.column_stack([np.radians(lat), np.radians(lon), height])


def walk(data, ubx=False):
    files = (
        {"ranges": "rover.ubx.gz"} if ubx else {"ranges": "rover.obs.gz", "ephemeris": "rover.nav"}
    )
    return _real(data / "drives" / "walk", imu="imu.csv.gz", **files)


def walk_truth(data):
    fixes = _real(data / "drives" / "walk", imu="imu.csv.gz", gnss="rtk.pos").gnss
    t = (fixes.t + fixes.epoch_ns / 1e9 - GPS_EPOCH) % 604_800
    return t, fixes.position - [0, 0, 21.387]  # its heights are above sea level


def rtklib(data, systems=57):
    """Its single-point solution of the walk, as `walk_truth`. `systems` is its mask of them."""
    folder = data / "drives" / "walk"
    with TemporaryDirectory() as temporary:
        obs, settings = Path(temporary, "rover.obs"), Path(temporary, "settings")
        obs.write_bytes(gzip.decompress((folder / "rover.obs.gz").read_bytes()))
        settings.write_text(
            f"pos1-ionoopt=brdc\npos1-tropopt=saas\npos1-navsys={systems}\nout-timeform=tow\n"
        )
        command = ["rnx2rtkp", "-k", settings, "-p", "0", obs, folder / "rover.nav"]
        text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    t, lat, lon, height = np.loadtxt(text.splitlines(), comments="%", usecols=range(1, 5)).T
    return t, np.column_stack([np.radians(lat), np.radians(lon), height])


def off_truth(run, t, places, since=0):
    """The errors at these true places, and the sigmas there."""
    path, t = run.trajectory, t - run.trajectory.epoch_ns / 1e9
    within = (t > path.t[0] + since) & (t < path.t[-1])
    true = np.column_stack(pymap3d.geodetic2enu(*places[within].T, *run.origin, deg=False))
    sigma = run.sigma[nearest(run.t, t[within]), :3]
    return interpolate(t[within], path.t, path.position) - true, sigma


def with_fixes(recording, sigma=0.1):
    """At 1 Hz, from its reference, which it then loses."""
    path = recording.reference
    t = np.arange(path.t[0], path.t[-1])
    position = interpolate(t, path.t, path.position)
    position += np.random.default_rng(0).normal(0, sigma, position.shape)
    covariance = np.tile(sigma**2 * np.eye(3), (len(t), 1, 1))
    fixes = undrift.Fixes(t, position, path.epoch_ns, covariance, local=True)
    return replace(recording, gnss=fixes, reference=None)
