"""What any kind of log file holds, once it is opened."""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats
from undrift.core.errors import MissingOption, UndriftError
from undrift.core.logs import Fixes, Inference, Trajectory
from undrift.core.model.sensor import SensorModel
from undrift.core.progress import Progress, silent
from undrift.core.units import Autopilot, Units
from undrift.io.tables.cells import LARGEST_VALUE, FrameTable, Table
from undrift.io.tables.headers import ACCEL, GYRO, MAG, sensor_named
from undrift.preprocess.stamps import repair

LARGEST_FLIGHT_LOG = 2 << 30


@dataclass(frozen=True, eq=False)
class Source:
    tables: list[Table]
    """One, or the gyro's and then the accelerometer's."""
    accel_offset: float = 0.0
    usual: Units | None = None
    topic: str | None = None
    device_ids: tuple[int, int] | None = None
    processed: str | None = None
    autopilot: Autopilot | None = None
    onboard: SensorModel | None = None
    corrected: bool = False
    """Whether it bears `apply`'s mark."""
    reference: Trajectory | None = None
    gnss: Fixes | None = None
    notes: list[str] = field(default_factory=list)
    mag: Table | None = None
    """The magnetometer's, if it has stamps of its own."""
    gravity: Table | None = None
    """What an app took out of the accelerometer's readings."""
    gyro_only: bool = False
    """Whether the one table is named for the gyro, so that its columns may be just x, y and z."""


def from_sensors(tables: Mapping[str, Table]) -> Source:
    """From a table for the `gyro`, and perhaps for the `accel` and the `mag`."""
    triads = [tables[sensor] for sensor in ("gyro", "accel") if sensor in tables]
    return Source(triads, mag=tables.get("mag"), gyro_only=len(triads) == 1)


def best_named(names: Iterable[str]) -> dict[str, str]:
    """For each sensor that these files, arrays or tags are named for, the best of the names."""
    ranked = sorted((*found, name) for name in names if (found := sensor_named(name)))
    best: dict[str, tuple[int, str]] = {}
    for sensor, rank, name in ranked:
        least, first = best.setdefault(sensor, (rank, name))
        if rank == least and name != first and sensor != "mag":
            raise UndriftError(f"both {first!r} and {name!r} could be the {sensor}")
    return {sensor: name for sensor, (_, name) in best.items()}


@dataclass(frozen=True)
class Request:
    """What to take from a log that holds many things."""

    topic: str | None = None
    remembered: Collection[str] = ()
    """Topics that other logs of this sensor were read from."""
    pose_topic: str | None = None
    poses: bool = True
    progress: Progress = silent
    fewest: int = 6
    """Numbers that a row of text usually has."""

    def imu(self, topics: Collection[str], primary: bool, notes: list[str]) -> str:
        """Among several, the one that is named or remembered; or the first, if it is `primary`."""
        if not topics:
            raise UndriftError("it holds no IMU samples")
        listed = ", ".join(topics)
        if self.topic is not None:
            if (topic := _find(self.topic, topics)) is None:
                raise UndriftError(f"--topic {self.topic} is not one of its IMUs: {listed}")
            return topic
        likely = [topic for topic in topics if topic in self.remembered] or list(topics)
        if len(likely) > 1 and not primary:
            raise MissingOption(f"it holds several IMUs: {listed}. Give --topic.", "topic", likely)
        if len(topics) > 1:
            notes.append(Inference(f"{likely[0]} was read. --topic chooses among {listed}."))
        return likely[0]

    def pose(self, topics: Collection[str], measured: list[str], notes: list[str]) -> str | None:
        """Poses are a reference by default only if they were `measured` without this IMU."""
        listed = ", ".join(topics) or "none"
        if not self.poses:
            return None
        if self.pose_topic is not None:
            if (topic := _find(self.pose_topic, topics)) is None:
                raise UndriftError(
                    f"--pose-topic {self.pose_topic} is not one of its poses: {listed}"
                )
            return topic
        if len(measured) == 1:
            notes.append(Inference(f"{measured[0]} is the reference"))
            return measured[0]
        if topics:
            notes.append(Inference(f"--pose-topic would take a reference from: {listed}"))
        return None


def _find(name: str, topics: Collection[str]) -> str | None:
    return next((t for t in topics if t.strip("/").lower() == name.strip("/").lower()), None)


@contextmanager
def parsing(kind: str, cure: str = "") -> Iterator[None]:
    """Around another library's reader: on a damaged file those print, and raise anything."""
    try:
        with (
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            np.errstate(all="ignore"),
        ):
            yield
    except (UndriftError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = (str(error) or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise UndriftError(f"a damaged or cut-off {kind} ({cause}). {cure}".strip()) from None


def si_table(
    stamps: ArrayLike, triads: Mapping[str, Floats], temp: ArrayLike | None = None
) -> FrameTable:
    """From nanoseconds, and any of (n, 3) `gyro`, `accel` and `mag`, which is in µT."""
    columns = {"t [ns]": np.asarray(stamps, dtype=np.int64)}
    for triad, roles, unit in (
        ("gyro", GYRO, "rad/s"),
        ("accel", ACCEL, "m/s2"),
        ("mag", MAG, "uT"),
    ):
        if triad in triads:
            columns |= {f"{r} [{unit}]": x for r, x in zip(roles, triads[triad].T, strict=True)}
    if temp is not None and np.any(np.nan_to_num(temp)):
        columns["temp [C]"] = np.asarray(temp)
    return FrameTable(pl.DataFrame(columns), conventional=True)


def trajectory(stamps: ArrayLike, poses: Floats) -> Trajectory:
    """From nanoseconds and (n, 7) positions and wxyz quaternions, some of them invalid."""
    valid = (np.abs(poses) < LARGEST_VALUE).all(axis=1) & (
        np.abs(np.linalg.norm(poses[:, 3:], axis=1) - 1) < 0.01
    )
    if valid.sum() < 2:
        raise UndriftError("the poses that were to be its reference are not valid")
    rows, stamps, _ = repair(np.asarray(stamps, dtype=np.int64)[valid])
    poses = poses[valid][rows]
    return Trajectory((stamps - stamps[0]) / 1e9, poses[:, :3], poses[:, 3:], None, int(stamps[0]))
