"""Logs, trajectories, tracks and whole recordings, as files."""

import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from undrift.core.arrays import Floats, Ints, whole_nanoseconds
from undrift.core.errors import UndriftError, about
from undrift.core.logs import Fixes, ImuLog, Trajectory
from undrift.core.recording.camera import Tracks
from undrift.core.recording.recording import Recording
from undrift.core.series import chunks
from undrift.io.files import atomic, growing, write_all, write_bytes
from undrift.io.tables.headers import ACCEL, CORRECTED_MARK, GYRO, MAG

RECORDING = "simulated_recording"
"""The kind of output that the files of a recording's folder are."""
AID_FILES = {
    "reference": "reference.tum",
    "encoder": "encoder.csv",
    "gnss": "gnss.csv",
    "camera": "camera.yaml",
    "tracks": "tracks.csv",
}
"""Of a recording's folder, by their fields of `Recording` and keys of recording.toml."""

_UNITS = {"t": "s", **dict.fromkeys(GYRO, "rad/s"), **dict.fromkeys(ACCEL, "m/s2"), "temp": "C"}
_UNITS |= dict.fromkeys(MAG, "uT")
_EUROC_HEADER = [
    "#timestamp [ns]",
    *(f"w_RS_S_{axis} [rad s^-1]" for axis in "xyz"),
    *(f"a_RS_S_{axis} [m s^-2]" for axis in "xy"),
    f"a_RS_S_z {CORRECTED_MARK} [m s^-2]",  # EuRoC's readers skip one line, and take 7 columns
]


def seconds_column(epoch_ns: int, t: Floats) -> pl.Series:
    return _exact(whole_nanoseconds(epoch_ns, t))


def _exact(stamps: Ints) -> pl.Series:
    """Nanoseconds as exact decimal seconds."""
    return pl.Series(stamps).cast(pl.Decimal(38, 9)) / 10**9


_ATTITUDE_HEADER = "t,qw,qx,qy,qz,roll,pitch,yaw,tilt_sigma,heading_sigma,status".split(",")  # noqa: SIM905
_ATTITUDE_HEADER += [f"{axes}_{name}" for axes in ("body", "world") for name in ACCEL]

_FORMATS = {
    "csv": (".csv", ".txt", ""),
    "euroc": (".csv", ".txt", ""),
    "parquet": (".parquet", ".pq"),
    "ros1": (".bag",),
    "ros2": (".mcap", ".db3", ""),
}
"""What `apply` writes, with the endings of each."""


def corrected_format(path: Path, given: str | None, original: str | None) -> str:
    """As given, or by the name's ending. The `original` is ros1 or ros2 if a bag was read."""
    fitting = [name for name, endings in _FORMATS.items() if path.suffix.lower() in endings]
    form = given.lower() if given else original if original in fitting else next(iter(fitting), "")
    if given and form not in _FORMATS:
        raise UndriftError(f"--format must be one of {', '.join(_FORMATS)}")
    if not form:
        raise UndriftError(
            f"{path}: undrift writes no {path.suffix} log. End the name in .csv, .parquet, .bag, "
            ".mcap or .db3, or give --format."
        )
    if path.suffix and fitting and form not in fitting:
        raise UndriftError(f"{path}: that name is for --format {' or '.join(fitting)}, not {form}")
    if original and form.startswith("ros") and form != original:
        raise UndriftError(
            f"the recording is a {original} bag, whose other topics a {form} bag cannot hold "
            f"untouched. Write {_FORMATS[original][0]}, and convert that with `rosbags-convert`."
        )
    return form


def corrected_table(
    stamps: Ints, samples: Floats, temp: Floats | None, status: Ints | None, euroc: bool = False
) -> pl.DataFrame:
    """What `apply` writes. The samples of a gyro alone have three columns."""
    if euroc and samples.shape[1] == len(GYRO):
        raise UndriftError("EuRoC's format needs an accelerometer, and the log has only a gyro")
    if euroc:
        return pl.DataFrame([stamps, *samples.T], _EUROC_HEADER, orient="col")
    columns = {"t": _exact(stamps), **dict(zip(GYRO + ACCEL, samples.T, strict=False))}
    extras = {"temp": temp, "status": status}
    return pl.DataFrame(columns | {name: x for name, x in extras.items() if x is not None})


def log_table(log: ImuLog, status: Ints | None = None) -> pl.DataFrame:
    """With a status, the table that `apply` writes; without, a raw log that states its units."""
    table = corrected_table(log.stamps, log.samples, log.temp, status)
    if status is not None:
        return table
    if log.mag is not None:
        table = table.hstack(pl.DataFrame(log.mag, MAG, orient="row").fill_nan(None))
    return table.rename(lambda name: f"{name} [{_UNITS[name]}]")


def attitude_table(
    stamps: Ints, q_wb: Floats, angles: Floats, status: Ints, acceleration: Floats
) -> pl.DataFrame:
    """What `attitude` writes, from (n, 5) roll, pitch, yaw and the two sigmas, and the
    (n, 6) acceleration in the body's axes and the world's."""
    columns = [_exact(stamps), *np.round(q_wb.T, 9), *np.degrees(angles.T).round(6), status]
    columns += list(acceleration.T.round(6))
    return pl.DataFrame(dict(zip(_ATTITUDE_HEADER, columns, strict=True)))


def write_csv(
    tables: Iterable[pl.DataFrame],
    path: Path,
    kind: str,
    live: bool = False,
    header: bool = True,
    **options: Any,
) -> None:
    """Each part as it comes, to stdout for `-`. A `live` input cannot be read again, so its file
    keeps every part; any other appears whole or not at all."""
    with ExitStack() as stack:
        write: Callable[[str], None]
        if str(path) == "-":
            write = partial(write_all, sys.stdout.buffer)
        elif live:
            write = stack.enter_context(growing(path, kind))
        else:
            temporary = stack.enter_context(atomic(path, kind))
            write = partial(write_all, stack.enter_context(temporary.open("wb")))
        for n, table in enumerate(tables):
            write(table.write_csv(include_header=header and n == 0, **options))


def write_table(
    path: Path, table: pl.DataFrame, kind: str | None = None, parquet: bool = False
) -> None:
    with atomic(path, kind) as temporary, temporary.open("wb") as file:  # for names not in UTF-8
        try:
            (table.write_parquet if parquet else table.write_csv)(file)
        except pl.exceptions.ComputeError as error:  # Parquet's writer wraps the system's error
            raise OSError(str(error)) from None


def write_log(path: Path, log: ImuLog, status: Ints | None = None) -> None:
    write_table(path, log_table(log, status), RECORDING if status is None else "corrected_log")


def write_tum(path: Path, trajectory: Trajectory, kind: str = RECORDING) -> None:
    def poses(k: slice) -> pl.DataFrame:
        t = seconds_column(trajectory.epoch_ns, trajectory.t[k]).rename("t")
        q_xyzw = np.roll(trajectory.q_wb[k], -1, axis=1)
        return pl.DataFrame(np.hstack([trajectory.position[k], q_xyzw])).insert_column(0, t)

    parts = map(poses, chunks(len(trajectory.t)))
    write_csv(parts, path, kind, header=False, separator=" ", float_precision=9)


def _fixes_table(fixes: Fixes) -> pl.DataFrame:
    """With the sigmas of each axis, and no correlations."""
    names, position = ["east", "north", "up"], fixes.position
    if not fixes.local:
        names, position = ["lat", "lon", "height"], position * [180 / np.pi, 180 / np.pi, 1]
    columns = {
        "t [s]": seconds_column(fixes.epoch_ns, fixes.t),
        **dict(zip(names, position.T, strict=True)),
    }
    for prefix, x in (
        ("sd", fixes.covariance),
        ("v", fixes.velocity),
        ("sdv", fixes.velocity_covariance),
    ):
        if x is not None:
            x = x if x.ndim == 2 else np.sqrt(x.diagonal(axis1=1, axis2=2))
            columns |= {prefix + axis: values for axis, values in zip("enu", x.T, strict=True)}
    return pl.DataFrame(columns)


def write_tracks(path: Path, tracks: Tracks, kind: str = "track_file") -> None:
    stamps = whole_nanoseconds(tracks.epoch_ns, tracks.t)
    names = ["t [ns]", "id", *("uv" if tracks.pixels else "xy")]
    table = pl.DataFrame([stamps, tracks.ids, *tracks.xy.T.round(7)], names, orient="col")
    write_table(path, table, kind)


def write_recording(folder: Path, recording: Recording) -> None:
    """As a folder with a recording.toml."""
    with about(folder):
        folder.mkdir(exist_ok=True)
    write_log(folder / "imu.csv", recording.imu)
    manifest = f'imu = "imu.csv"\ngravity = {recording.gravity}\n'
    if recording.latitude is not None:
        manifest += f"latitude = {np.degrees(recording.latitude):.12g}\n"

    def listed(aid: str) -> Path:
        nonlocal manifest
        manifest += f'{aid} = "{AID_FILES[aid]}"\n'
        return folder / AID_FILES[aid]

    if recording.reference is not None:
        write_tum(listed("reference"), recording.reference)
    if (encoder := recording.encoder) is not None:
        angles = pl.DataFrame({"t [s]": seconds_column(0, encoder.t), "angle [rad]": encoder.angle})
        write_table(listed("encoder"), angles, RECORDING)
    if recording.gnss is not None:
        write_table(listed("gnss"), _fixes_table(recording.gnss), RECORDING)
    if recording.camera and recording.tracks:
        from undrift.io.aids.camera_file import camera_text  # `apply` needs no YAML

        write_bytes(listed("camera"), camera_text(recording.camera).encode(), RECORDING)
        write_tracks(listed("tracks"), recording.tracks, RECORDING)
    write_bytes(folder / "recording.toml", manifest.encode())
