"""Open a RECORDING: a log file, a EuRoC or TUM-VI folder, or a folder with a recording.toml."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, field_validator
from scipy.spatial.transform import Rotation

from undrift.core.bench import Segment
from undrift.core.errors import UndriftError, about
from undrift.core.logs import Recording, Trajectory
from undrift.core.progress import Progress, silent
from undrift.core.units import LogFormat, Units
from undrift.io.encoder import AngleUnit, read_encoder
from undrift.io.imu import read_imu
from undrift.io.labels import MOST_SEGMENTS
from undrift.io.options import ReadOptions
from undrift.io.reference import read_reference
from undrift.io.toml import read_toml

_EUROC_UNITS = Units(gyro_unit="rad/s", accel_unit="m/s2", time_unit="ns")
_EUROC_REFERENCES = ("state_groundtruth_estimate0/data.csv", "mocap0/data.csv")


class Manifest(ReadOptions):
    """The content of a recording.toml. Paths are relative to it."""

    imu: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    reference: str | None = Field(default=None, min_length=1, pattern=r"^[^\x00]*$")
    reference_offset: float = Field(default=0.0, gt=-4e9, lt=4e9)
    """Seconds to add to the reference's stamps, before the fine search."""
    reference_rotation: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    """The quaternion, wxyz, that takes the IMU's axes to the reference's body axes."""
    encoder: str | None = Field(default=None, min_length=1, pattern=r"^[^\x00]*$")
    encoder_unit: AngleUnit | None = None
    segments: tuple[Segment, ...] = Field(default=(), max_length=MOST_SEGMENTS)

    @field_validator("reference_rotation")
    @classmethod
    def _unit_norm(cls, q: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(q) - 1) > 0.01:
            raise ValueError("must be a unit quaternion")
        return q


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
    columns. With `reference=False` neither the reference's file nor the encoder's is opened.
    """
    path, options = Path(path), options or ReadOptions()
    folder, manifest, usual = _locate(path)
    with about(path):
        manifest = _merged(manifest, options)
        gravity = manifest.local_gravity
    with about(folder / manifest.imu):
        read = read_imu(folder / manifest.imu, manifest, usual, known, manifest.segments, progress)
    trajectory, encoder, notes = None, None, read.notes
    if reference and manifest.reference is not None:
        with about(folder / manifest.reference):
            trajectory, more = read_reference(folder / manifest.reference)
        trajectory, notes = _in_imu_terms(trajectory, manifest), (*notes, *more)
    if reference and manifest.encoder is not None:
        with about(folder / manifest.encoder):
            encoder, more = read_encoder(folder / manifest.encoder, manifest.encoder_unit)
        notes = (*notes, *more)
    return replace(
        read,
        name=_name(path),
        reference=trajectory,
        gravity=gravity,
        notes=notes,
        latitude=None if manifest.latitude is None else math.radians(manifest.latitude),
        encoder=encoder,
        table_rates=tuple(map(math.radians, manifest.table_rates or ())),
    )


def read_recordings(
    paths: Sequence[str | os.PathLike[str]], options: ReadOptions | None = None
) -> list[Recording]:
    """Recordings of one sensor. The units that one of them shows serve the others too."""
    read: dict[int, Recording] = {}

    def add(k: int) -> None:
        known = [r.format for r in read.values() if r.format]
        read[k] = read_recording(paths[k], options, known=known)

    for k in range(len(paths) * (len(paths) > 1)):
        with suppress(UndriftError):
            add(k)
    for k in sorted(set(range(len(paths))) - set(read)):
        add(k)
    return [read[k] for k in range(len(paths))]


def input_files(path: Path) -> list[Path]:
    """The files that make up a recording."""
    folder, manifest, _ = _locate(path)
    names = ["recording.toml", manifest.imu, manifest.reference, manifest.encoder]
    return [path, *(folder / name for name in names if name)]


def _name(path: Path) -> str:
    """The last part of the path that says something. No more of it goes into shared files."""
    generic = {"mav0", "recording.toml"}
    parts = Path(os.path.normpath(path.absolute())).parts
    name = next(part for part in reversed(parts) if part not in generic)
    return os.fsencode(name).decode(errors="replace")


def _locate(path: Path) -> tuple[Path, Manifest, Units | None]:
    with about(path):
        if not path.exists():
            raise UndriftError("no such file or folder")
        if not path.is_dir() and path.suffix.lower() != ".toml":
            return path.parent, Manifest(imu=path.name), None
    toml = path / "recording.toml" if path.is_dir() else path
    if toml.exists():
        with about(toml):
            return toml.parent, _read_manifest(toml), None
    for folder in (path / "mav0", path):
        if (folder / "imu0/data.csv").exists():
            found = next((name for name in _EUROC_REFERENCES if (folder / name).exists()), None)
            return folder, Manifest(imu="imu0/data.csv", reference=found), _EUROC_UNITS
    raise UndriftError(f"{path}: the folder holds neither recording.toml nor mav0/imu0/data.csv")


def _read_manifest(path: Path) -> Manifest:
    keys = read_toml(path)
    if unknown := sorted(set(keys) - set(Manifest.model_fields)):
        raise UndriftError(
            f"unknown key {unknown[0]!r}. The keys are {', '.join(sorted(Manifest.model_fields))}."
        )
    return Manifest.of(**keys)


def _merged(manifest: Manifest, options: ReadOptions) -> Manifest:
    own, given = manifest.model_dump(exclude_none=True), options.model_dump(exclude_none=True)
    for key, value in given.items():
        if own.get(key, value) != value:
            raise UndriftError(
                f"recording.toml says {key} = {own[key]}, and the option says {value}. Drop one."
            )
    return Manifest.of(**own | given)


def _in_imu_terms(trajectory: Trajectory, manifest: Manifest) -> Trajectory:
    R_mb = Rotation.from_quat(manifest.reference_rotation, scalar_first=True)
    return replace(
        trajectory,
        q_wb=(trajectory.R_wb * R_mb).as_quat(scalar_first=True),
        epoch_ns=trajectory.epoch_ns + round(manifest.reference_offset * 1e9),
    )
