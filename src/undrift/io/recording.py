"""Open a RECORDING: a log, a folder, or a table that is in memory already."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import pymap3d
from scipy.spatial.transform import Rotation

from undrift.core.earth import east_north_up, normal_gravity
from undrift.core.errors import MissingOption, UndriftError, about
from undrift.core.progress import Progress, silent
from undrift.core.recording.logs import Fixes, ImuLog, Inference, Recording, Trajectory
from undrift.core.units import LogFormat, TimeUnit
from undrift.io.aids.camera_file import load_camera
from undrift.io.aids.encoder import read_encoder
from undrift.io.aids.gnss import read_gnss
from undrift.io.aids.named import read_wheel_speed
from undrift.io.aids.reference import read_reference
from undrift.io.aids.time_unit import read_beside
from undrift.io.aids.vision import read_images, read_tracks
from undrift.io.logs.formats import open_log, open_table
from undrift.io.logs.imu import read_imu
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.source import Request, Source, best_named
from undrift.io.manifest import Manifest, locate
from undrift.io.tables.cells import FrameTable
from undrift.io.tables.frames import flattened


def read_recording(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    *,
    known: Sequence[LogFormat] = (),
    reference: bool = True,
    progress: Progress = silent,
) -> Recording:
    """Read a recording into SI.

    `known` formats, such as `Calibration.formats`, lend their units to a log with the same
    columns, and their choice of topic. With `reference=False` only the IMU's own files are read.
    """
    path = Path(path)
    folder, manifest, usual = locate(path)
    with about(path):
        manifest = manifest.merged(options or ReadOptions())
    topics = {f.topic for f in known if f.topic}
    own_poses = reference and not manifest.reference
    request = Request(manifest.topic, topics, manifest.pose_topic, own_poses, progress)
    source = replace(_open(folder, manifest, request), usual=usual)
    with about(folder / (manifest.imu or "")):
        read = read_imu(source, manifest, known, manifest.segments, progress)
    read = replace(
        read,
        name=_name(path),
        reference=source.reference,
        gnss=source.gnss,
        onboard=source.onboard,
        vehicle=manifest.vehicle,
    )
    # A rotation that is given is from the reference's own axes, so they are not turned over.
    force = None if manifest.reference_rotation[0] < 1 else read.imu.accel[::10].mean(axis=0)
    readers: dict[str, Callable[[Path, TimeUnit | None], tuple[Any, list[str]]]] = {
        "reference": partial(read_reference, force=force),
        "reference_imu": _read_reference_imu,
        "encoder": lambda file, unit: read_encoder(file, manifest.encoder_unit, unit),
        "gnss": partial(read_gnss, ned=manifest.gnss_frame == "ned"),
        "pose": partial(read_reference, force=force),
        "wheel_speed": read_wheel_speed,
    }
    for key, reader in readers.items():
        part = getattr(read, key)
        if reference and (name := getattr(manifest, key)):
            with about(folder / name):
                file, slow = partial(reader, folder / name), key in ("gnss", "wheel_speed")
                part, notes = read_beside(read.imu, file, manifest.time_unit, slow)
            read = replace(read, notes=(*read.notes, *notes))
        if part and (offset := getattr(manifest, f"{key}_offset", 0)):
            part = replace(part, epoch_ns=part.epoch_ns + round(offset * 1e9))
        read = replace(read, **{key: part})
    if read.pose:
        read = replace(read, pose=_local(read.pose, read.gnss))
    if read.reference:
        read = replace(read, reference=_in_imu_terms(_local(read.reference, read.gnss), manifest))
    with about(path):
        return _placed(read, manifest).as_in(known)


def _read_reference_imu(path: Path, time_unit: TimeUnit | None) -> tuple[ImuLog, list[str]]:
    read = read_recording(path, ReadOptions(time_unit=time_unit), reference=False)
    return read.imu, [type(note)(f"reference IMU: {note}") for note in read.notes]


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


def read_recordings(
    paths: Sequence[str | os.PathLike[str]],
    options: ReadOptions | None = None,
    *,
    progress: Progress = silent,
) -> list[Recording]:
    """Recordings of one sensor. The units that one of them shows serve the others too."""
    read: dict[int, Recording] = {}

    def add(k: int) -> None:
        known = [r.format for r in read.values() if r.format]
        read[k] = read_recording(paths[k], options, known=known, progress=progress)

    for k in range(len(paths) if len(paths) > 1 else 0):
        with suppress(MissingOption):
            add(k)
    for k in sorted(set(range(len(paths))) - set(read)):
        add(k)
    return [read[k].restored() for k in range(len(paths))]


def read_table(
    table: Any,
    options: ReadOptions | None = None,
    *,
    name: str = "table",
    known: Sequence[LogFormat] = (),
) -> Recording:
    """Read a pandas or Polars data frame, a dict of columns or a NumPy array as a file would be.

    A plain (rows, columns) array has no names, so it needs `columns` in the options.
    """
    options, plain = (
        options or ReadOptions(),
        isinstance(table, np.ndarray) and not table.dtype.names,
    )
    with about(name):
        try:
            if hasattr(table, "reset_index"):
                index = table.index
                timed = index.dtype.kind in "mM"
                table = table.reset_index(names=index.name or "t") if index.name or timed else table
                table = {str(key): np.array(column) for key, column in table.items()}
            frame = pl.DataFrame(table, orient="row" if plain else None)
        except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
            raise UndriftError(f"not a table: {error}") from None
        read = read_imu(
            Source([FrameTable(frame, named=False) if plain else flattened(frame)]), options, known
        )
        return _placed(replace(read, name=name), options)


def _open(folder: Path, manifest: Manifest, request: Request) -> Source:
    sources = []
    for name in filter(None, (manifest.imu, manifest.gyro, manifest.accel)):
        with about(folder / name):
            sources.append(open_log(folder / name, request))
    source = sources[0]
    if manifest.gyro or "gyro" in best_named([manifest.imu or ""]):
        source = replace(source, gyro_only=True)
    if manifest.accel:
        source = Source([source.tables[0] for source in sources], manifest.accel_offset)
    if manifest.mag:
        try:
            with about(manifest.mag):
                return replace(source, mag=open_table(folder / manifest.mag, 3))
        except UndriftError as error:
            source.notes.append(f"the magnetometer is ignored: {error}")
    return source


def _placed(recording: Recording, options: ReadOptions) -> Recording:
    """With its gravity, its latitude and its table's rates."""
    gravity, notes = options.local_gravity, recording.notes
    latitude = None if options.latitude is None else math.radians(options.latitude)
    if recording.gnss and not recording.gnss.local and latitude is None:
        latitude, _, height = map(float, recording.gnss.position[0])
        gravity = options.gravity or normal_gravity(latitude, min(max(height, -500), 10_000))
        notes += (Inference("latitude and gravity taken from the log's GNSS"),)
    rates = tuple(map(math.radians, options.table_rates or ()))
    return replace(recording, gravity=gravity, latitude=latitude, table_rates=rates, notes=notes)


def _name(path: Path) -> str:
    """The last part of the path that says something. No more of it goes into shared files."""
    generic = {"mav0", "recording.toml"}
    parts = Path(os.path.normpath(path.absolute())).parts
    name = next(part for part in reversed(parts) if part not in generic)
    return os.fsencode(name).decode(errors="replace")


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


def _in_imu_terms(trajectory: Trajectory, manifest: Manifest) -> Trajectory:
    R_mb = Rotation.from_quat(manifest.reference_rotation, scalar_first=True)
    return replace(trajectory, q_wb=(trajectory.R_wb * R_mb).as_quat(scalar_first=True))
