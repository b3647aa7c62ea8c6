"""What makes up a recording: as its recording.toml says, or as its folder shows."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, field_validator, model_validator

from undrift.core.errors import UndriftError, about
from undrift.core.recording.labels import Segment
from undrift.core.recording.vehicle import Vehicle
from undrift.core.units import Units
from undrift.io.aids.named import AngleUnit
from undrift.io.logs.options import ReadOptions
from undrift.io.logs.samples import MOST_SEGMENTS
from undrift.io.logs.source import best_named
from undrift.io.settings.documents import read_toml
from undrift.io.tables.headers import words_in

_EUROC_UNITS = Units(gyro_unit="rad/s", accel_unit="m/s2", time_unit="ns")
_EUROC_REFERENCES = ("state_groundtruth_estimate0/data.csv", "mocap0/data.csv")

_NOT_LOGS = {".png", ".jpg", ".pdf", ".html", ".md", ".py", ".m", ".ino", ".yaml", ".calib"}
_EUROC_CAMERA = {"camera": "cam0/sensor.yaml", "images": "cam0", "tracks": "cam0/tracks.csv"}


def _file_name(name: object) -> str:
    """Pydantic's own check of text would refuse a name that is not UTF-8."""
    if not isinstance(name, str) or not name or "\0" in name:
        raise ValueError("must be the name of a file")
    return name


_File = Annotated[str, PlainValidator(_file_name)]
_Offset = Annotated[float, Field(gt=-4e9, lt=4e9)]


class Manifest(ReadOptions, Vehicle):
    """The content of a recording.toml. Paths are relative to it."""

    imu: _File | None = None
    gyro: _File | None = None
    accel: _File | None = None
    mag: _File | None = None
    accel_gravity: _File | None = None
    """The gravity that an app took out of `accel`."""
    accel_offset: _Offset = 0.0
    """Seconds to add to the stamps in `accel`."""
    reference: _File | None = None
    reference_offset: _Offset = 0.0
    """Seconds to add to the reference's stamps, before the fine search."""
    reference_rotation: tuple[float, float, float, float] = (1.0, 0.0, 0.0, 0.0)
    """The quaternion, wxyz, that takes the IMU's axes to the reference's body axes."""
    reference_imu: _File | None = None
    """A better IMU on the same body: a log, or a recording.toml that says how to read one."""
    gnss: _File | None = None
    gnss_offset: _Offset = 0.0
    gnss_frame: Literal["enu", "ned"] = "enu"
    """What its columns x, y and z are."""
    ranges: _File | None = None
    ranges_offset: _Offset = 0.0
    ephemeris: _File | None = None
    pose: _File | None = None
    pose_offset: _Offset = 0.0
    wheel_speed: _File | None = None
    wheel_speed_offset: _Offset = 0.0
    camera: _File | None = None
    camera_offset: _Offset | None = None
    """Seconds to add to its stamps, in place of what its file says."""
    images: _File | None = None
    tracks: _File | None = None
    encoder: _File | None = None
    encoder_unit: AngleUnit | None = None
    segments: tuple[Segment, ...] = Field(default=(), max_length=MOST_SEGMENTS)

    @field_validator("reference_rotation")
    @classmethod
    def _unit_norm(cls, q: tuple[float, ...]) -> tuple[float, ...]:
        if abs(np.linalg.norm(q) - 1) > 0.01:
            raise ValueError("must be a unit quaternion")
        return q

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.imu) == bool(self.gyro) or (self.accel and not self.gyro):
            raise ValueError("it must name a log as imu, or a file each as gyro and accel")
        if self.ephemeris and not self.ranges:
            raise ValueError("an ephemeris is of no use without ranges")
        return self

    @property
    def aids(self) -> list[str]:
        """The files that are read with the log, unless only the IMU is wanted."""
        named = self.reference, self.reference_imu, self.encoder, self.gnss, self.pose
        return list(filter(None, (*named, self.wheel_speed, self.ranges, self.ephemeris)))

    @property
    def files(self) -> list[str]:
        logs = self.imu, self.gyro, self.accel, self.accel_gravity, self.mag
        vision = self.camera, self.tracks, self.images
        return list(filter(None, (*logs, *self.aids, *vision)))

    @property
    def vehicle(self) -> Vehicle:
        return Vehicle(**{name: getattr(self, name) for name in Vehicle.model_fields})

    def merged(self, options: ReadOptions) -> Self:
        own, given = self.model_dump(exclude_none=True), options.model_dump(exclude_none=True)
        for key, value in given.items():
            if own.get(key, value) != value:
                raise UndriftError(
                    f"recording.toml says {key} = {own[key]}, and the option {value}. Drop one."
                )
        return self.of(**own | given)


def locate(path: Path) -> tuple[Path, Manifest, Units | None]:
    """The folder that a manifest's paths start from, the manifest, and the layout's own units."""
    with about(path):
        if not path.exists():
            raise UndriftError("no such file or folder")
        if not (path.is_dir() or path.is_file()):
            raise UndriftError("not a regular file")
        if not path.is_dir() and path.suffix.lower() != ".toml":
            return path.parent, Manifest(imu=path.name), None
    toml = path / "recording.toml" if path.is_dir() else path
    if toml.exists():
        with about(toml):
            return toml.parent, _read_manifest(toml), None
    for folder in (path / "mav0", path):
        if (folder / "imu0/data.csv").exists():
            found = next((name for name in _EUROC_REFERENCES if (folder / name).exists()), None)
            seen = {key: name for key, name in _EUROC_CAMERA.items() if (folder / name).exists()}
            return folder, Manifest.of(imu="imu0/data.csv", reference=found, **seen), _EUROC_UNITS
    if (path / "metadata.yaml").exists():
        return path, Manifest(imu="."), None
    with about(path):
        if not (triads := _triad_files(path)):
            raise UndriftError(
                "the folder holds no recording.toml, mav0/imu0/data.csv, ROS 2 metadata.yaml, or "
                "pair of files such as Gyroscope.csv and Accelerometer.csv"
            )
    return path, Manifest.of(**triads), None


def is_recording(folder: Path) -> bool:
    signs = "recording.toml", "mav0/imu0/data.csv", "imu0/data.csv", "metadata.yaml"
    with suppress(UndriftError):
        return any((folder / sign).exists() for sign in signs) or "accel" in _triad_files(folder)
    return False


def _triad_files(folder: Path) -> dict[str, str]:
    """None, unless one is the gyro's."""
    names = [file.name for file in folder.iterdir() if file.suffix.lower() not in _NOT_LOGS]
    found = best_named(name for name in names if (folder / name).is_file() and name[0] != ".")
    if gravity := [name for name in names if "gravity" in words_in(name) and name[0] != "."]:
        found["accel_gravity"] = min(gravity, key=len)
    return found if "gyro" in found else {}


def _read_manifest(path: Path) -> Manifest:
    keys = read_toml(path)
    if unknown := sorted(set(keys) - set(Manifest.model_fields)):
        raise UndriftError(
            f"unknown key {unknown[0]!r}. The keys are {', '.join(sorted(Manifest.model_fields))}."
        )
    return Manifest.of(**keys)


def input_files(path: Path) -> list[Path]:
    """The files that make up a recording."""
    folder, manifest, _ = locate(path)
    named = [folder / name for name in ("recording.toml", *manifest.files)]
    return [path, *named, *(file for bag in named if bag.is_dir() for file in bag.iterdir())]
