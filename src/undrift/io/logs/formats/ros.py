"""ROS 1 and ROS 2 bags.

Only standard messages are read, by their standard definitions. Those in the bag are never used,
as the library would turn them into code.
"""

import os
import re
from array import array
from collections import defaultdict
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.core.logs import Inference
from undrift.core.units import GAUSS
from undrift.io.aids.fixes import fixes_from
from undrift.io.logs.source import Request, Source, parsing, si_table, trajectory

MOST_MESSAGES = 50_000_000

IMU, TEMPERATURE, FIX, MAGNETIC = (
    f"sensor_msgs/msg/{n}" for n in ("Imu", "Temperature", "NavSatFix", "MagneticField")
)
POSES = {
    *(f"geometry_msgs/msg/{n}Stamped" for n in ("Pose", "PoseWithCovariance", "Transform")),
    "nav_msgs/msg/Odometry",
}
_MEASURED = re.compile("vicon|mocap|vrpn|optitrack|qualisys|ground_?truth", re.I)
_FUSED = re.compile(
    "global_position/global$|filter|fused|fusion|[eu]kf|odom|(?<![a-z])ins(?![a-z])", re.I
)
_OTHER_THERMOMETER = re.compile(
    "baro|press|humid|ambient|(?<![a-z])(air|mag|esc)|cpu|batt|motor", re.I
)
_FIX_NAMES = ("lat", "lon", "height", "fix", "sde", "sdn", "sdu", "sdne", "sdeu", "sdun")
_CURE = "`rosbag reindex` or `ros2 bag reindex` may recover it."


def _numbers(message: Any, kind: str) -> tuple[float, ...]:
    if kind == IMU:
        w, f = message.angular_velocity, message.linear_acceleration
        return w.x, w.y, w.z, f.x, f.y, f.z
    if kind == MAGNETIC:
        return message.magnetic_field.x, message.magnetic_field.y, message.magnetic_field.z
    if kind == TEMPERATURE:
        return (message.temperature,)
    if kind == FIX:
        stated = message.position_covariance[[0, 4, 8, 1, 2, 5]] * bool(
            message.position_covariance_type
        )
        place = message.latitude, message.longitude, message.altitude
        return *place, message.status.status + 1, *np.copysign(np.sqrt(np.abs(stated)), stated)
    if hasattr(message, "transform"):
        p, q = message.transform.translation, message.transform.rotation
    else:
        pose = getattr(message.pose, "pose", message.pose)
        p, q = pose.position, pose.orientation
    return p.x, p.y, p.z, q.w, q.x, q.y, q.z


Bag = rosbag1.Reader | rosbag2.Reader


class UriPath(type(Path())):  # type: ignore[misc]
    """The library formats a path into an SQLite URI, where `#`, `?` and `%` have meanings."""

    def __format__(self, spec: str) -> str:
        return quote(os.fsencode(self), safe="/\\:")


def open_bag(path: Path) -> Bag:
    ros1 = path.is_file() and path.suffix.lower() not in (".mcap", ".db3")
    return rosbag1.Reader(path) if ros1 else rosbag2.Reader(UriPath(path))


@cache
def standard_types(ros1: bool) -> Typestore:
    return get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)


def decode(bag: Bag, data: bytes, kind: str) -> Any:
    store = standard_types(ros1 := isinstance(bag, rosbag1.Reader))
    return store.deserialize_ros1(data, kind) if ros1 else store.deserialize_cdr(data, kind)


def nanoseconds(header: Any) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def mark_topic(imu: str) -> str:
    """The topic that `apply` adds to a bag, to say that it has corrected this one."""
    return f"/undrift/corrected/{imu.strip('/')}"


def imus(bag: Bag) -> dict[str, tuple[str, str]]:
    """The gyro's topic and the accelerometer's, by the gyro's. A message that lacks a triad says
    so with -1 in its covariance."""
    has = {}
    for connection in bag.connections:
        if connection.msgtype == IMU and connection.msgcount:
            first = decode(bag, next(iter(bag.messages([connection])))[2], IMU)
            covariances = first.angular_velocity_covariance, first.linear_acceleration_covariance
            has[connection.topic] = tuple(bool(c[0] != -1) for c in covariances)
    accels = [topic for topic, triads in has.items() if triads == (False, True)]
    pairs = {
        topic: (topic, topic if accel else _closest(topic, accels))
        for topic, (gyro, accel) in sorted(has.items())
        if gyro and (accel or accels)
    }
    # Some drivers put -1 for a covariance that they do not know.
    return pairs or {topic: (topic, topic) for topic in sorted(has) if not any(has[topic])}


def _closest(topic: str, others: list[str]) -> str:
    """The one whose name is most like this."""
    return max(others, key=lambda other: SequenceMatcher(None, topic, other).ratio())


def _thermometer(imu: str, topics: list[str]) -> str | None:
    """One is this IMU's if it is the only one beside it that no other sensor names."""
    folder = imu.rpartition("/")[0]
    beside = [t for t in topics if t.rpartition("/")[0] in (folder, imu)]
    beside = [t for t in beside if not _OTHER_THERMOMETER.search(t.rpartition("/")[2])]
    named = [t for t in beside if re.search("imu|gyr", t.rpartition("/")[2], re.I)] or beside
    return named[0] if len(named) == 1 else None


def _receiver(topics: list[str], notes: list[str]) -> str | None:
    """A receiver's own fixes come before a filter's, which has used this IMU already."""
    topic = min(topics, key=lambda t: (bool(_FUSED.search(t)), "raw" not in t), default=None)
    if len(topics) > 1:
        notes.append(Inference(f"the fixes are those of {topic}, among {', '.join(topics)}"))
    return topic


def microtesla_per_unit(field: Floats) -> float:
    """ROS asks for tesla. Some drivers give gauss, µT or mG, as the Earth's field shows."""
    size = np.median(np.linalg.norm(np.nan_to_num(field), axis=1))
    return 1e6 if size < 0.01 else GAUSS if size < 5 else 1 if size < 200 else 0.1


def read(path: Path, request: Request) -> Source:
    notes: list[str] = []
    with parsing("bag", _CURE), open_bag(path) as bag:
        kinds = {c.topic: c.msgtype for c in bag.connections if c.msgcount}

        def having(*wanted: str) -> list[str]:
            return sorted(topic for topic, kind in kinds.items() if kind in wanted)

        if not (pairs := imus(bag)):
            raise UndriftError(
                f"it holds no {IMU} with a gyro and an accelerometer. Its topics are: "
                f"{', '.join(kinds) or 'none'}"
            )
        gyro, accel = pairs[request.imu(pairs, False, notes)]
        measured = [topic for topic in having(*POSES) if _MEASURED.search(topic)]
        pose = request.pose(having(*POSES), measured, notes)
        thermometer, gnss = _thermometer(gyro, having(TEMPERATURE)), _receiver(having(FIX), notes)
        compass = _closest(gyro, having(MAGNETIC)) if having(MAGNETIC) else None
        found = _gather(bag, {gyro, accel, pose, thermometer, gnss, compass}, request, notes)

        stamps, samples = found[gyro]
        temp = mag = None
        if thermometer in found:
            times, degrees = found[thermometer]
            order = np.argsort(times)
            temp = degrees[order, 0][(np.searchsorted(times[order], stamps, "right") - 1).clip(0)]
        if gyro == accel:
            tables = [si_table(stamps, {"gyro": samples[:, :3], "accel": samples[:, 3:]}, temp)]
        else:
            notes.append(Inference(f"the accelerometer is that of {accel}"))
            tables = [
                si_table(stamps, {"gyro": samples[:, :3]}, temp),
                si_table(found[accel][0], {"accel": found[accel][1][:, 3:]}),
            ]
        if compass in found:
            times, field = found[compass]
            mag = si_table(times, {"mag": field * microtesla_per_unit(field)})
        times, places = found.get(gnss, (np.zeros(0, np.int64), np.zeros((0, len(_FIX_NAMES)))))
        return Source(
            list(tables),
            topic=gyro,
            mag=mag,
            corrected=mark_topic(gyro) in kinds,
            reference=trajectory(*found[pose]) if pose else None,
            gnss=fixes_from(times, dict(zip(_FIX_NAMES, places.T, strict=True))),
            notes=notes,
        )


def _gather(
    bag: Bag,
    topics: set[str | None],
    request: Request,
    notes: list[str],
) -> dict[str | None, tuple[Ints, Floats]]:
    """Each topic's stamps and numbers."""
    connections = [c for c in bag.connections if c.topic in topics]
    if (total := sum(c.msgcount for c in connections)) > MOST_MESSAGES:
        raise UndriftError(f"more than the limit of {MOST_MESSAGES:,} messages. Split the bag.")
    stamps: dict[str, array[int]] = defaultdict(lambda: array("q"))
    numbers: dict[str, array[float]] = defaultdict(lambda: array("d"))
    n = 0
    for n, (connection, received, data) in enumerate(bag.messages(connections), 1):
        message = decode(bag, data, connection.msgtype)
        stamps[connection.topic].extend((nanoseconds(message.header), received))
        numbers[connection.topic].extend(_numbers(message, connection.msgtype))
        if n % 10_000 == 0:
            request.progress("Reading", min(n, total), total)
    if n < total:
        notes.append(f"the bag is cut short: {n} of the {total} messages that it lists were read")
    found: dict[str | None, tuple[Ints, Floats]] = {}
    for topic, pairs in stamps.items():
        own, arrived = np.reshape(pairs, (-1, 2)).T
        if not np.ptp(own):
            notes.append(f"{topic} has no stamps of its own; the times of arrival are used")
        found[topic] = own if np.ptp(own) else arrived, np.reshape(numbers[topic], (len(own), -1))
    return found
