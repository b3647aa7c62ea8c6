"""Motions that break the model that a velocity stays near zero. Each starts from 10 s at rest."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from undrift import ImuLog, Recording, Trajectory
from undrift.core.earth import STANDARD_GRAVITY as G
from undrift.core.series import integral

from makers import noisy

T = np.arange(20_000) / 100


def ramp(start, length):
    return np.sin(np.pi / 2 * np.clip((T - start) / length, 0, 1)) ** 2


def waves(rng, size, low, high):
    """Of this RMS, between these frequencies in Hz."""
    phases = 2 * np.pi * (np.outer(T, rng.uniform(low, high, 8)) + rng.random(8))
    return size * np.sin(phases).sum(axis=1) / 2 * ramp(10, 2)


def moving(name, velocity, yaw_rate, roll, pitch):
    """`velocity` is forward and left, in level axes that turn with the yaw."""
    yaw = integral(T, yaw_rate[:, None])
    R_wb = Rotation.from_euler("ZYX", np.column_stack([yaw, pitch, roll]))
    in_world = Rotation.from_rotvec(yaw * [0, 0, 1]).apply(np.column_stack([*velocity, 0 * T]))
    force = R_wb.apply(np.gradient(in_world, T, axis=0) + np.array([0, 0, G]), inverse=True)
    gyro = np.pad((R_wb[:-2].inv() * R_wb[2:]).as_rotvec() * 50, [(1, 1), (0, 0)], "edge")
    path = Trajectory(T, integral(T, in_world), R_wb.as_quat(scalar_first=True), in_world)
    return Recording(name, ImuLog(T, gyro, force), path)


def motion(kind, seed=0):
    """A perfect IMU on a randomly turned mounting, and its reference."""
    rng, zero = np.random.default_rng(seed), 0 * T
    rough = [waves(rng, 0.015, 0.3, 2) for _ in range(2)]
    smooth = [waves(rng, 0.001, 0.1, 0.5) for _ in range(2)]
    if kind == "orbit":  # a drone that faces the centre
        speed, rate = 10 * ramp(10, 8), 0.25 * ramp(10, 8)
        lean = np.arctan(speed * rate / G)
        found = moving(kind, (zero, -speed), rate, rough[0], rough[1] + lean)
    elif kind == "rough road":
        speed = ramp(10, 10) * (12 + waves(rng, 2, 0.01, 0.03))
        found = moving(kind, (speed, zero), waves(rng, 0.08, 0.01, 0.04), *rough)
    elif kind in ("smooth bank", "turbulent bank"):
        speed, rate = 35 * ramp(10, 20), 0.15 * (ramp(50, 3) - ramp(170, 3))
        roll, pitch = rough if kind == "turbulent bank" else smooth
        found = moving(kind, (speed, zero), rate, roll - np.arctan(speed * rate / G), pitch)
    elif kind == "hover":
        drift = [waves(rng, 0.2, 0.05, 0.4) for _ in range(2)]
        pitch, roll = (np.gradient(v, T) / G for v in drift)
        found = moving(kind, drift, zero, -roll, pitch)
    elif kind == "straight drive":
        found = moving(kind, (ramp(10, 10) * (15 + waves(rng, 3, 0.01, 0.04)), zero), zero, *smooth)
    else:
        yaw_rate, roll = {
            "slow pan": (np.radians(0.4) * ramp(20, 1), zero),
            "eased turn": (np.radians(3) * ramp(20, 100), zero),
            "slow tilt": (zero, np.radians(0.1) * np.maximum(T - 20, 0)),
        }[kind]
        found = moving(kind, (zero, zero), yaw_rate, roll, zero)
    mounting, log = Rotation.random(rng=rng), found.imu
    gyro, accel = (mounting.apply(np.array(x), inverse=True) for x in (log.gyro, log.accel))
    q_wb = (found.reference.R_wb * mounting).as_quat(scalar_first=True)
    return replace(found, imu=ImuLog(T, gyro, accel), reference=replace(found.reference, q_wb=q_wb))


def in_a_flow(kind, seconds, seed=0):
    """A boat among waves in a current, or an aircraft in gusts and wind, along its x axis."""
    rng, boat = np.random.default_rng(seed), kind == "boat"
    speed = ramp(10, 10) * ((4 if boat else 22) + waves(rng, 0.5 if boat else 2, 0.01, 0.05))
    rate = waves(rng, 0.04 if boat else 0.15, 0.005, 0.04)
    roll, pitch = (waves(rng, size, 0.1, 0.3) for size in (0.06, 0.03))
    bank = 0 if boat else np.arctan(speed * rate / G)
    found = moving(kind, (speed, 0 * T), rate, roll - bank, pitch)
    flow = np.column_stack([waves(rng, 0.3 if boat else 0.7, 0.08, 0.3) for _ in range(3)])
    flow[:, :2] += ramp(10, 10)[:, None] * rng.normal(0, 0.7 if boat else 4, 2)
    log, path = found.imu, found.reference
    force = path.R_wb.apply(np.gradient(flow, T, axis=0), inverse=True)
    path = replace(path, position=path.position + integral(T, flow), velocity=path.velocity + flow)
    log = replace(log, accel=log.accel + force)
    return Recording(kind, log.between(0, seconds), path.between(0, seconds))


def measured(recording, model, turn_on=0.0, seed=0):
    log = noisy(model.distort(recording.imu), seed, accel=0.015)
    return replace(recording, imu=replace(log, gyro=log.gyro + turn_on))
