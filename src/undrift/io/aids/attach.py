"""Add to a recording the reference and the aids that its manifest names."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from undrift.core.arrays import frozen, norms
from undrift.core.earth import east_north_up
from undrift.core.errors import about
from undrift.core.logs import Fixes, Inference, Trajectory
from undrift.core.recording.recording import Recording
from undrift.core.rotations import compose
from undrift.core.units import TimeUnit
from undrift.io.aids.camera_file import load_camera
from undrift.io.aids.gnss import read_gnss
from undrift.io.aids.named import read_encoder, read_wheel_speed
from undrift.io.aids.ranges import read_ranges
from undrift.io.aids.reference import read_reference
from undrift.io.aids.time_unit import read_beside
from undrift.io.aids.vision import read_images, read_tracks
from undrift.io.manifest import Manifest, locate

Reader = Callable[[Path, TimeUnit | None], tuple[Any, list[str]]]
"""From a file and the unit of its time, if given, to a part of a recording and its notes."""


def with_aids(
    read: Recording, folder: Path | None, manifest: Manifest, read_reference_imu: Reader
) -> Recording:
    """With no folder, no file is read: only the aids in the log itself are shifted and rotated."""
    # A rotation that is given is from the reference's own axes, so they are not turned over.
    force = None if manifest.reference_rotation[0] < 1 else read.imu.accel[::10].mean(axis=0)
    readers: dict[str, Reader] = {
        "reference": partial(read_reference, force=force, whole=False),
        "reference_imu": read_reference_imu,
        "encoder": lambda file, unit: read_encoder(file, manifest.encoder_unit, unit),
        "gnss": partial(read_gnss, ned=manifest.gnss_frame == "ned"),
        "pose": partial(read_reference, force=force),
        "wheel_speed": read_wheel_speed,
    }
    if folder and manifest.ranges:
        ephemeris = folder / manifest.ephemeris if manifest.ephemeris else None
        ranges, notes = read_ranges(
            folder / manifest.ranges, ephemeris, read.imu, manifest.time_unit
        )
        ranges = replace(ranges, epoch_ns=ranges.epoch_ns + round(manifest.ranges_offset * 1e9))
        read = replace(read, ranges=ranges, notes=(*read.notes, *notes))
    for key, reader in readers.items():
        part = getattr(read, key)
        if folder and (name := getattr(manifest, key)):
            with about(folder / name):
                file, slow = partial(reader, folder / name), key in ("gnss", "wheel_speed")
                part, notes = read_beside(read.imu, file, manifest.time_unit, slow)
            read = replace(read, notes=(*read.notes, *notes))
        if part and (offset := getattr(manifest, f"{key}_offset", 0)):
            part = replace(part, epoch_ns=part.epoch_ns + round(offset * 1e9))
        read = replace(read, **{key: part})
    if read.pose:
        read = replace(read, pose=_local(read.pose, read.fixes))
    if read.reference:
        local = _local(read.reference, read.fixes)
        q_wb = compose(local.q_wb, np.array(manifest.reference_rotation))
        q_wb /= norms(q_wb)[:, None]
        read = replace(read, reference=replace(local, q_wb=frozen(q_wb)))
        if local.holds != "poses":
            note = Inference(
                f"the reference holds only {local.holds}: the classical stage does not use them"
            )
            notes = [*read.notes, note]
            read = replace(read, reference=None, partial_reference=read.reference, notes=(*notes,))
    return read


def with_vision(
    recording: Recording,
    path: str | os.PathLike[str],
    *,
    camera: str | os.PathLike[str] | None = None,
    tracks: str | os.PathLike[str] | None = None,
    camera_offset: float | None = None,
    use: Literal["tracks", "images", "camera"] = "tracks",
) -> Recording:
    """Add the camera of the recording at `path`, and its tracks, or else its images. Files that
    are given here take the place of its own. `use` passes over the tracks, or over both."""
    folder, manifest, _ = locate(Path(path))
    if camera := camera or (manifest.camera and folder / manifest.camera):
        found = load_camera(camera)
        offset = manifest.camera_offset if camera_offset is None else camera_offset
        if offset is not None:
            found = found.but(time_offset=offset)
        recording = replace(recording, camera=found)
    if use == "tracks" and (tracks := tracks or (manifest.tracks and folder / manifest.tracks)):
        with about(tracks):
            seen, notes = read_beside(
                recording.imu, partial(read_tracks, Path(tracks)), manifest.time_unit
            )
        return replace(recording, tracks=seen, notes=(*recording.notes, *notes))
    if use != "camera" and manifest.images:
        with about(folder / manifest.images):
            images, notes = read_beside(
                recording.imu, partial(read_images, folder / manifest.images), manifest.time_unit
            )
        return replace(recording, images=images, notes=(*recording.notes, *notes))
    return recording


def _local(trajectory: Trajectory, fixes: Fixes | None) -> Trajectory:
    """One that is Earth-centred goes to east-north-up: at the first fix, or its own start."""
    if not 6.3e6 < np.linalg.norm(trajectory.position[0]) < 6.4e6:
        return trajectory
    origin = pymap3d.ecef2geodetic(*trajectory.position[0], deg=False)
    if fixes and not fixes.local:
        origin = fixes.position[0]
    position = trajectory.position - pymap3d.geodetic2ecef(*origin, deg=False)
    return replace(trajectory, position=position).turned(
        Rotation.from_matrix(east_north_up(*origin[:2]))
    )
