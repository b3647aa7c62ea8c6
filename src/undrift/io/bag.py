"""Write a corrected log, or a trajectory, as a ROS 1 or ROS 2 bag."""

import heapq
import re
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, ConnectionExtRosbag1
from rosbags.typesys import get_types_from_msg

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.logs import ImuLog
from undrift.core.progress import Progress, silent
from undrift.core.series import nearest
from undrift.io.files import atomic_new
from undrift.io.logs.formats import ros
from undrift.io.logs.source import parsing
from undrift.io.tables.headers import CORRECTED_MARK

ODOMETRY_TOPIC, IMU_FRAME = "/undrift/odometry", "imu"
_STRING, _TF = "std_msgs/msg/String", "tf2_msgs/msg/TFMessage"
_ABSENT = np.array([-1.0, *[0.0] * 8])
"""The covariance by which sensor_msgs/Imu says that it lacks a quantity."""

_Writer = rosbag1.Writer | rosbag2.Writer
_Message = tuple[int, Connection, bytes | memoryview]
"""With its time of arrival first."""


class _NoHash(str):
    """Bags from before ROS 2 Iron hold no type hashes. The library refuses an empty one when it
    writes, and a made-up one when it reads, so this is empty and passes for given."""

    def __bool__(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class ImuTopic:
    """What the messages of a corrected IMU hold."""

    name: str
    log: ImuLog
    sigma: Floats
    """(6,) of one sample's noise."""
    q_wb: Floats | None = None
    """(n, 4) wxyz."""
    attitude_sigma: Floats | None = None
    """(n, 3) rad: about the world's x, y and z."""


@dataclass(frozen=True, eq=False)
class Odometry:
    """What the messages of a trajectory hold."""

    frame: str
    stamps: Ints
    pose: Floats
    """(n, 7) the position, and the quaternion as xyzw."""
    pose_variance: Floats
    """(n, 6) along and about the world's axes."""
    twist: Floats
    """(n, 6) the velocity and the rate, in the body's axes."""
    twist_variance: Floats


def write_bag(
    path: Path, imu: ImuTopic, ros1: bool, original: Path | None, progress: Progress = silent
) -> None:
    """With all other messages of the `original` bag, byte for byte."""
    with _writer(path, ros1, original, imu.log.stamps) as writer:
        if original is None:
            connection, stamps = _standard(writer, imu.name, ros.IMU), imu.log.stamps
            numbers = np.arange(len(stamps))
            messages = _imu_messages(writer, connection, imu, stamps, numbers, IMU_FRAME)
            _write(writer, imu, [messages], len(stamps), progress)
        else:
            with ros.open_bag(original) as bag:
                _write(writer, imu, _replaced(bag, writer, imu), bag.message_count, progress)


def write_odometry_bag(path: Path, found: Odometry) -> None:
    """Messages differ only in their stamps and in the doubles that end them, so one of each kind is
    encoded, and the others are spliced from it. That is ten times quicker."""
    with _writer(path, path.suffix.lower() == ".bag", None, found.stamps) as writer:
        # The library's types for ROS 1 lack this one.
        definition = get_types_from_msg("geometry_msgs/TransformStamped[] transforms", _TF)
        ros.standard_types(True).register(definition)
        odometry = _standard(writer, ODOMETRY_TOPIC, "nav_msgs/msg/Odometry")
        tf = _standard(writer, "/tf", _TF)
        odometry_names, tf_names = _frame_names(writer, found.frame)
        for k, stamp in enumerate(found.stamps.tolist()):
            time = struct.pack("<II", *divmod(stamp, 10**9))
            pose, twist, pose_covariance, twist_covariance = (
                x.astype("<f8").tobytes()
                for x in (
                    found.pose[k],
                    found.twist[k],
                    np.diag(found.pose_variance[k]),
                    np.diag(found.twist_variance[k]),
                )
            )
            numbers = pose + pose_covariance + twist + twist_covariance
            writer.write(odometry, stamp, time.join(odometry_names) + numbers)
            writer.write(tf, stamp, time.join(tf_names) + pose)


def _frame_names(writer: _Writer, frame: str) -> list[list[bytes]]:
    """Of an Odometry and a TFMessage: the bytes before the stamp, and between it and the pose."""

    def geometry(kind: str, *fields: Any) -> Any:
        return _new(writer, f"geometry_msgs/msg/{kind}", *fields)

    header, zeros = _header(writer, 0, 2**31 * 10**9 - 1, frame), np.zeros(36)
    point, vector = geometry("Point", 0, 0, 0), geometry("Vector3", 0, 0, 0)
    turn = geometry("Quaternion", 0, 0, 0, 0)
    pose = geometry("PoseWithCovariance", geometry("Pose", point, turn), zeros)
    twist = geometry("TwistWithCovariance", geometry("Twist", vector, vector), zeros)
    transform = geometry("TransformStamped", header, IMU_FRAME, geometry("Transform", vector, turn))
    messages = (
        (_new(writer, "nav_msgs/msg/Odometry", header, IMU_FRAME, pose, twist), 7 + 36 + 6 + 36),
        (_new(writer, _TF, [transform]), 7),
    )
    stamp = struct.pack("<II", header.stamp.sec, header.stamp.nanosec)
    return [bytes(_encode(writer, x))[: -8 * doubles].split(stamp) for x, doubles in messages]


@contextmanager
def _writer(path: Path, ros1: bool, original: Path | None, stamps: Ints) -> Iterator[_Writer]:
    """A ROS 2 bag is a folder, unless its name ends in .mcap or .db3."""
    alone = not ros1 and path.suffix.lower() in (".mcap", ".db3")
    like = path if alone else original
    mcap = like is not None and (like.suffix.lower() == ".mcap" or any(like.glob("*.mcap")))
    storage = rosbag2.StoragePlugin.MCAP if mcap else rosbag2.StoragePlugin.SQLITE3
    with atomic_new(path) as new, _faults_named(original):
        if not 0 <= stamps[0] <= stamps[-1] < 2**31 * 10**9:
            raise UndriftError("a bag cannot hold times before zero, or after 2038. Write CSV.")
        # The folder's name becomes that of its data file, in its YAML too.
        made = new.with_name(re.sub(r"[^\w.-]", "_", path.name, flags=re.A)[:100] + "_0")
        writer: _Writer = rosbag1.Writer(made)
        if not ros1:
            writer = rosbag2.Writer(made, version=8, storage_plugin=storage)
            writer.path = ros.UriPath(made)
        with writer:
            yield writer
        (next(made.glob(f"{made.name}*")) if alone else made).replace(new)


@contextmanager
def _faults_named(original: Path | None) -> Iterator[None]:
    try:
        yield
    except (rosbag1.ReaderError, rosbag2.ReaderError) as error:  # beyond the IMU's messages
        raise UndriftError(f"{original} is damaged, and cannot be copied ({error})") from None
    except sqlite3.Error as error:
        raise UndriftError(f"cannot be written ({error}). Is the disk full?") from None


def _write(
    writer: _Writer, imu: ImuTopic, topics: list[Iterator[_Message]], total: int, progress: Progress
) -> None:
    mark = _standard(writer, ros.mark_topic(imu.name), _STRING)
    for n, (arrival, connection, data) in enumerate(heapq.merge(*topics, key=itemgetter(0))):
        if n == 0:
            writer.write(mark, arrival, _encode(writer, _new(writer, _STRING, CORRECTED_MARK)))
        writer.write(connection, arrival, data)
        if n % 1000 == 0:
            progress("Writing", min(n, total), total)


def _replaced(bag: ros.Bag, writer: _Writer, imu: ImuTopic) -> list[Iterator[_Message]]:
    """The corrected samples take the place of the IMU's messages, and their times of arrival."""
    gyro, accel = ros.imus(bag)[imu.name]
    copies: dict[int, Connection] = {}
    alike: dict[str, Connection] = {}
    for c in bag.connections:
        key = repr((c.topic, c.msgtype, c.digest, c.ext))
        copies[c.id] = alike[key] = alike.get(key) or _copy(writer, c)
    topics = []
    for topic in dict.fromkeys([gyro, accel]):
        own = [c for c in bag.connections if c.topic == topic and c.msgtype == ros.IMU]
        rows = []
        for _, arrival, data in bag.messages(own):
            header = ros.decode(bag, data, ros.IMU).header
            rows.append((ros.nanoseconds(header), arrival, getattr(header, "seq", 0)))
        stamps, arrivals, numbers = np.array(rows).T
        stamps, epoch = stamps if np.ptp(stamps) else arrivals, imu.log.epoch_ns
        order = np.argsort(stamps, kind="stable")
        k = order[nearest((stamps[order] - epoch) / 1e9, imu.log.t)]
        topics.append(
            _imu_messages(
                writer,
                copies[own[0].id],
                imu,
                np.sort(arrivals[k]),
                numbers[k],
                header.frame_id,
                (topic == gyro, topic == accel),
            )
        )
    others = [c for c in bag.connections if c.topic not in (gyro, accel) or c.msgtype != ros.IMU]
    untouched = ((arrival, copies[c.id], data) for c, arrival, data in bag.messages(others))
    return [*topics, untouched] if others else topics  # asked for none, the library gives all


def _imu_messages(
    writer: _Writer,
    connection: Connection,
    imu: ImuTopic,
    arrivals: Ints,
    numbers: Ints,
    frame: str,
    triads: tuple[bool, bool] = (True, True),
) -> Iterator[_Message]:
    log = imu.log
    gyro_covariance, accel_covariance = (
        np.diag(sigma**2).ravel() if held else _ABSENT
        for sigma, held in zip(imu.sigma.reshape(2, 3), triads, strict=True)
    )
    for k, stamp in enumerate(log.stamps.tolist()):
        (w, x, y, z), covariance = (1, 0, 0, 0), _ABSENT
        if imu.q_wb is not None and imu.attitude_sigma is not None:
            (w, x, y, z), covariance = imu.q_wb[k], np.diag(imu.attitude_sigma[k] ** 2).ravel()
        message = _new(
            writer,
            ros.IMU,
            _header(writer, int(numbers[k]), stamp, frame),
            _new(writer, "geometry_msgs/msg/Quaternion", x, y, z, w),
            covariance,
            _new(writer, "geometry_msgs/msg/Vector3", *log.gyro[k] * triads[0]),
            gyro_covariance,
            _new(writer, "geometry_msgs/msg/Vector3", *log.accel[k] * triads[1]),
            accel_covariance,
        )
        yield int(arrivals[k]), connection, _encode(writer, message)


def _header(writer: _Writer, number: int, stamp_ns: int, frame: str) -> Any:
    time = _new(writer, "builtin_interfaces/msg/Time", *divmod(stamp_ns, 10**9))
    ros1 = isinstance(writer, rosbag1.Writer)
    return _new(writer, "std_msgs/msg/Header", *[number] * ros1, time, frame)


def _new(writer: _Writer, kind: str, *fields: Any) -> Any:
    return ros.standard_types(isinstance(writer, rosbag1.Writer)).types[kind](*fields)


def _encode(writer: _Writer, message: Any) -> memoryview:
    store = ros.standard_types(ros1 := isinstance(writer, rosbag1.Writer))
    return (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, message.__msgtype__)


def _standard(writer: _Writer, topic: str, kind: str) -> Connection:
    store = ros.standard_types(isinstance(writer, rosbag1.Writer))
    return writer.add_connection(topic, kind, typestore=store)


def _copy(writer: _Writer, c: Connection) -> Connection:
    """The bag's own definition is passed on as text, and never parsed."""
    if isinstance(c.ext, ConnectionExtRosbag1):
        assert isinstance(writer, rosbag1.Writer)
        return writer.add_connection(
            c.topic, c.msgtype, msgdef=c.msgdef.data, md5sum=c.digest, **c.ext._asdict()
        )
    assert isinstance(writer, rosbag2.Writer)
    store = ros.standard_types(False)
    definition = c.msgdef.data or (None if c.msgtype in store.types else "")
    copy = writer.add_connection(
        c.topic,
        c.msgtype,
        typestore=store,
        msgdef=definition,
        rihs01=c.digest or _NoHash(),
        **c.ext._asdict(),
    )
    writer.connections[-1] = copy._replace(digest=copy.digest[:])  # plain text, for its YAML
    return copy


def is_own_bag(path: Path, kind: str) -> bool:
    """Whether it is a `corrected_bag`, or a `trajectory` with no other topics. A folder must hold
    nothing else."""
    if path.is_dir() and len(list(path.iterdir())) != 2:
        return False
    try:
        with parsing("bag"), ros.open_bag(path) as bag:
            topics = {c.topic for c in bag.connections}
    except UndriftError:
        return False
    if kind == "trajectory":
        return topics == {ODOMETRY_TOPIC, "/tf"}
    return any(topic.startswith(ros.mark_topic("")) for topic in topics)
