"""Open a RECORDING: a log, a folder, or a table that is in memory already."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from undrift.core.earth import normal_gravity
from undrift.core.errors import MissingOption, UndriftError, about
from undrift.core.logs import ImuLog, Inference
from undrift.core.progress import Progress, silent
from undrift.core.recording.recording import Recording
from undrift.core.units import LogFormat, TimeUnit
from undrift.io.logs.formats import open_log, open_table
from undrift.io.logs.imu import read_imu
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.source import Request, Source, best_named
from undrift.io.manifest import Manifest, locate
from undrift.io.tables.cells import FrameTable, flattened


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
    if read.reference or read.gnss or (reference and manifest.aids):
        from undrift.io.aids.attach import with_aids  # their libraries are slow to import

        read = with_aids(read, folder if reference else None, manifest, _read_reference_imu)
    with about(path):
        return _placed(read, manifest).as_in(known)


def _read_reference_imu(path: Path, time_unit: TimeUnit | None) -> tuple[ImuLog, list[str]]:
    read = read_recording(path, ReadOptions(time_unit=time_unit), reference=False)
    return read.imu, [type(note)(f"reference IMU: {note}") for note in read.notes]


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
    options = options or ReadOptions()
    plain = isinstance(table, np.ndarray) and not table.dtype.names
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
    if manifest.accel and manifest.accel_gravity:
        with suppress(UndriftError):  # without it, an accelerometer that needs it is refused
            source = replace(source, gravity=open_table(folder / manifest.accel_gravity, 3))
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
    if latitude is None and (fixes := recording.fixes) and not fixes.local:
        latitude, _, height = map(float, fixes.position[0])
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
