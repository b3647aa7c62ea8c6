"""An IMU on a leg, from closed forms."""

import numpy as np
from scipy.spatial.transform import Rotation

from undrift import ImuLog, Recording, Trajectory
from undrift.core.logs import times_on

MOUNTING = Rotation.from_euler("xyz", [25, -35, 50], degrees=True)


def _steps(t, period, swing):
    """Counts the strides, each a smooth step that takes this share of its period."""
    whole, phase = np.divmod(np.maximum(t, 0) / period, 1)
    x = np.minimum(phase / swing, 1)
    return whole + x - np.sin(2 * np.pi * x) / (2 * np.pi), np.sin(np.pi * x) ** 2, x


def walk(seed=0, length=1.3, period=1.1, swing=0.6, rise=0.0, start=2.0, place="foot", rate=200):
    """25 s along an arc. A `start` below zero begins in mid-stride."""
    rng, h = np.random.default_rng(seed), 1e-4

    def pose(t):
        count, lift, x = _steps(t - start, period, swing)
        pitch = 0.9 * lift * np.cos(np.pi * x)
        cycle = np.sin(2 * np.pi * (t - start) / period)
        if place == "pocket":
            count, pitch, lift = (t - start) / period + 0.03 * cycle, 0.4 * cycle, 0.3 * cycle**2
        elif place == "shin":  # it goes on leaning forward over the ankle
            pitch = 0.5 * np.sin(2 * np.pi * ((t - start) / period - swing / 2 - 0.5))
        heading = 0.1 * count
        R_wb = Rotation.from_euler("ZY", np.column_stack([heading, pitch]))
        arc = 10 * length * np.column_stack([np.sin(heading), 1 - np.cos(heading), 0 * t])
        arc += np.outer(0.1 * lift + rise * count, [0, 0, 1])
        return arc + R_wb.apply([0, 0, 0.25 * (place == "shin")]), R_wb * MOUNTING

    t = np.arange(25 * rate) / rate
    (before, R_before), (position, R_wb), (after, R_after) = (pose(t + dt) for dt in (-h, 0, h))
    force = (before - 2 * position + after) / h**2 + [0, 0, 9.80665]
    samples = np.hstack([(R_before.inv() * R_after).as_rotvec() / (2 * h), R_wb.inv().apply(force)])
    samples += rng.normal(0, np.repeat([0.002, 0.05], 3))
    samples += rng.normal(0, np.repeat([0.003, 0.03], 3), samples.shape)
    reference = Trajectory(t, position, R_wb.as_quat(scalar_first=True))
    return Recording(place, ImuLog(t, samples[:, :3], samples[:, 3:]), reference)


def level_errors(path, reference):
    """The reference's times, and the horizontal errors then, after the best rotation about the
    first position."""
    t = times_on(path, reference)
    t, true = t[t <= path.t[-1]], reference.position[t <= path.t[-1], :2] @ [1, 1j]
    found = np.interp(t, path.t, path.position[:, :2] @ [1, 1j])
    found, true = found - found[0], true - true[0]
    return t, np.abs(found * np.exp(1j * np.angle(np.vdot(found, true))) - true)


def level_error(path, reference):
    return np.sqrt(np.mean(level_errors(path, reference)[1] ** 2))
