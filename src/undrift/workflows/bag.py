"""Hand a corrected log back as a bag."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from undrift.chain.attitude import Attitude
from undrift.core.errors import about
from undrift.core.logs import ImuLog
from undrift.core.model.calibration import Calibration
from undrift.core.progress import Progress
from undrift.core.recording.recording import Recording
from undrift.export.vio import ros_topic
from undrift.io.manifest import locate
from undrift.noise.per_sample import sample_noise
from undrift.workflows.attitude import attitude


class Original(NamedTuple):
    path: Path
    kind: str
    """ros1 or ros2."""


def find_bag(recording: Path) -> Original | None:
    """The bag that holds a recording's IMU, if one does."""
    folder, manifest, _ = locate(recording)
    if manifest.imu is None or not (path := folder / manifest.imu).exists():
        return None
    if path.is_dir() or path.suffix.lower() in (".mcap", ".db3"):
        return Original(path, "ros2")
    with about(path), path.open("rb") as file:
        return Original(path, "ros1") if file.read(7) == b"#ROSBAG" else None


def write_corrected_bag(
    path: Path,
    ros1: bool,
    calibration: Calibration | None,
    raw: Recording,
    corrected: ImuLog,
    original: Original | None,
    progress: Progress,
    found: Attitude | None = None,
) -> None:
    """With the attitude that was `found`, or else with the usual one."""
    from undrift.io.bag import ImuTopic, write_bag  # rosbags is slow to import

    own = raw.format.topic if original and raw.format else None
    noise = calibration.model.noise if calibration else None
    sigma = noise.density / np.sqrt(corrected.step) if noise else sample_noise(corrected)
    q_wb = attitude_sigma = None
    if corrected.has_accel:
        found = found or attitude(raw, calibration)
        about_one_axis = found.tilt_sigma / np.sqrt(2)
        q_wb = found.q_wb
        attitude_sigma = np.column_stack([about_one_axis, about_one_axis, found.heading_sigma])
    topic = own or ros_topic(calibration.formats if calibration else [])
    imu = ImuTopic(topic, corrected, sigma, q_wb, attitude_sigma)
    write_bag(path, imu, ros1, original.path if original else None, progress)
