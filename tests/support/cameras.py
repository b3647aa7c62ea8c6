"""Flights with a camera, for the tests and the benchmarks."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

import undrift
from undrift.core.logs import times_on
from undrift.core.series import interpolate, nearest, paced
from undrift.navigation.vio.tracker import undistort


def drone(seed=0, seconds=25, **tracking):
    """Simulated: six seconds at rest, and then in flight."""
    scenario = undrift.load_scenario("drone", duration=seconds)
    return undrift.simulate_scenario(
        scenario.but(camera=undrift.Tracking(**tracking)), seed
    ).recording


def euroc(path, seed=0, **tracking):
    """A real flight's IMU, with tracks simulated along its reference through the real camera."""
    camera = undrift.load_camera(path.parent / "V1_01_easy/mav0/cam0/sensor.yaml")
    recording = replace(undrift.read_recording(path), camera=camera)
    return undrift.simulate_tracks(recording, undrift.Tracking(**tracking), seed)


def ate(run, recording):
    return undrift.trajectory_error(run.trajectory, recording.reference, "se3").ate_m


def level_error(run, recording):
    """Horizontal RMS metres, after the best rotation about the first position; and the metres
    that the reference and the run each travelled."""
    path, truth = run.trajectory, recording.reference
    t = times_on(path, truth)
    k = (t >= path.t[0]) & (t <= path.t[-1])
    a, b = (
        (x - x[0])[:, :2] @ [1, 1j]
        for x in (interpolate(t[k], path.t, path.position), truth.position[k])
    )
    error = np.sqrt(np.mean(np.abs(a * np.exp(1j * np.angle(np.vdot(a, b))) - b) ** 2))
    return error, *(np.abs(np.diff(x[paced(t[k], 0.1)])).sum() for x in (b, a))


def film(recording, camera, folder, rate=10):
    """Write a EuRoC image folder of the flight, inside a ball with a mottled wall."""
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(700, 1400)), 1.5, mode="wrap")
    texture = 128 + 50 * texture / texture.std()
    width, height = camera.resolution
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 2)
    rays = np.column_stack([undistort(pixels, camera), np.ones(len(pixels))])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    path, lines = recording.reference, ["#timestamp [ns],filename"]
    middle = path.position.mean(axis=0)
    radius = 3 + np.linalg.norm(path.position - middle, axis=1).max()
    (folder / "data").mkdir(parents=True)
    for k in nearest(path.t, np.arange(0, path.t[-1], 1 / rate)):
        R_wb = path.R_wb[k].as_matrix()
        ways, at = rays @ (R_wb @ camera.R_bc).T, path.position[k] + R_wb @ camera.p_bc - middle
        along = ways @ at
        x, y, z = (at + ways * (np.sqrt(along**2 - at @ at + radius**2) - along)[:, None]).T
        place = (
            np.array([np.arccos(np.clip(z / radius, -1, 1)), np.arctan2(y, x) + np.pi])
            * 700
            / np.pi
        )
        image = map_coordinates(texture, place, order=1, mode="grid-wrap").clip(0, 255)
        stamp = round(path.t[k] * 1e9)
        cv2.imwrite(
            str(folder / f"data/{stamp}.png"), image.reshape(height, width).astype(np.uint8)
        )
        lines.append(f"{stamp},{stamp}.png")
    (folder / "data.csv").write_text("\n".join(lines) + "\n")
