"""ROS 1 and ROS 2 bags.

Only standard messages are read, by their standard definitions. Those in the bag are never used,
as the library would turn them into code.
"""

import re
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from undrift.core.arrays import Floats, Ints
from undrift.core.errors import UndriftError
from undrift.io.aids.fixes import fixes_from
from undrift.io.logs.source import Request, Source, parsing, si_table, trajectory

MOST_MESSAGES = 50_000_000

IMU, TEMPERATURE, FIX = (f"sensor_msgs/msg/{n}" for n in ("Imu", "Temperature", "NavSatFix"))
POSES = {
    *(f"geometry_msgs/msg/{n}Stamped" for n in ("Pose", "PoseWithCovariance", "Transform")),
    "nav_msgs/msg/Odometry",
}
_MEASURED = re.compile("vicon|mocap|vrpn|optitrack|qualisys|ground_?truth", re.I)
_FIX_NAMES = ("lat", "lon", "height", "fix", "sde", "sdn", "sdu", "sdne", "sdeu", "sdun")
_CURE = "`rosbag reindex` or `ros2 bag reindex` may recover it."


def _numbers(message: Any, kind: str) -> tuple[float, ...]:
    if kind == IMU:
        w, f = message.angular_velocity, message.linear_acceleration
        return w.x, w.y, w.z, f.x, f.y, f.z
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


def read(path: Path, request: Request) -> Source:
    notes: list[str] = []
    old = path.is_file() and path.suffix.lower() not in (".mcap", ".db3")
    with parsing("bag", _CURE), rosbag1.Reader(path) if old else rosbag2.Reader(path) as bag:
        kinds = {c.topic: c.msgtype for c in bag.connections if c.msgcount}

        def having(*wanted: str) -> list[str]:
            return sorted(topic for topic, kind in kinds.items() if kind in wanted)

        if not having(IMU):
            raise UndriftError(f"it holds no {IMU}. Its topics are: {', '.join(kinds) or 'none'}")
        imu = request.imu(having(IMU), False, notes)
        measured = [topic for topic in having(*POSES) if _MEASURED.search(topic)]
        pose = request.pose(having(*POSES), measured, notes)
        # A thermometer is this IMU's if it is the only one beside it.
        beside = [t for t in having(TEMPERATURE) if t.rpartition("/")[0] == imu.rpartition("/")[0]]
        temperature = beside[0] if len(beside) == 1 else None
        gnss = next(iter(having(FIX)), None)
        found = _gather(bag, old, {imu, pose, temperature, gnss}, request, notes)
        stamps, samples = found[imu]
        temp = None
        if temperature in found:
            times, degrees = found[temperature]
            order = np.argsort(times)
            temp = degrees[order, 0][(np.searchsorted(times[order], stamps, "right") - 1).clip(0)]
        times, places = found.get(gnss, (np.zeros(0, np.int64), np.zeros((0, len(_FIX_NAMES)))))
        return Source(
            [si_table(stamps, {"gyro": samples[:, :3], "accel": samples[:, 3:]}, temp)],
            topic=imu,
            reference=trajectory(*found[pose]) if pose else None,
            gnss=fixes_from(times, dict(zip(_FIX_NAMES, places.T, strict=True))),
            notes=notes,
        )


def _gather(
    bag: rosbag1.Reader | rosbag2.Reader,
    old: bool,
    topics: set[str | None],
    request: Request,
    notes: list[str],
) -> dict[str | None, tuple[Ints, Floats]]:
    """Each topic's stamps and numbers."""
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    decode = store.deserialize_ros1 if old else store.deserialize_cdr
    connections = [c for c in bag.connections if c.topic in topics]
    if (total := sum(c.msgcount for c in connections)) > MOST_MESSAGES:
        raise UndriftError(f"more than the limit of {MOST_MESSAGES:,} messages. Split the bag.")
    stamps: dict[str, array[int]] = defaultdict(lambda: array("q"))
    numbers: dict[str, array[float]] = defaultdict(lambda: array("d"))
    n = 0
    for n, (connection, received, data) in enumerate(bag.messages(connections), 1):
        message: Any = decode(data, connection.msgtype)
        stamp = message.header.stamp
        stamps[connection.topic].extend((stamp.sec * 10**9 + stamp.nanosec, received))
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
