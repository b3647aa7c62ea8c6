"""Small bags and flight logs, written from each format's specification."""

import struct

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

EPOCH = 1_700_000_000 * 10**9
PLACE = (48.1, 11.6, 520.0)


def write_bag(path, recording, imus=("/imu/data",), poses=None):
    """A ROS 1 bag if it is named so, with a temperature and fixes."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    encode = store.serialize_ros1 if old else store.serialize_cdr

    def new(kind, *fields):
        package, name = kind.split("/")
        return store.types[f"{package}/msg/{name}"](*fields)

    def vector(x):
        return new("geometry_msgs/Vector3", *x)

    log, zeros, rows = recording.imu, np.zeros(9), []
    level = new("geometry_msgs/Quaternion", 0, 0, 0, 1)
    for t, w, f in zip(log.t, log.gyro, log.accel, strict=True):
        for n, topic in enumerate(imus):
            rows.append(
                (
                    t,
                    topic,
                    "sensor_msgs/Imu",
                    level,
                    zeros,
                    vector(w + n / 100),
                    zeros,
                    vector(f),
                    zeros,
                )
            )
    for t in log.t[::50]:
        rows.append((t, "/imu/temp", "sensor_msgs/Temperature", 30 + t, 0.0))
        status = new("sensor_msgs/NavSatStatus", 0, 1)
        rows.append((t, "/fix", "sensor_msgs/NavSatFix", status, *PLACE, zeros, 0))
    truth = recording.reference
    for t, p, q in zip(truth.t, truth.position, truth.q_wb, strict=True) if poses else ():
        pose = new(
            "geometry_msgs/Pose",
            new("geometry_msgs/Point", *p),
            new("geometry_msgs/Quaternion", *np.roll(q, -1)),
        )
        rows.append((t, poses, "geometry_msgs/PoseStamped", pose))

    with rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8) as bag:
        connections = {}
        for t, topic, kind, *fields in sorted(rows, key=lambda row: row[0]):
            ns = EPOCH + round(t * 1e9)
            stamp = new("builtin_interfaces/Time", *divmod(ns, 10**9))
            message = new(kind, new("std_msgs/Header", *[0] * old, stamp, ""), *fields)
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(connections[topic], ns + 10**6, encode(message, message.__msgtype__))


def write_ulog(path, log):
    """With sensor_combined, and two raw sensors whose halves have each other's instance."""

    def message(kind, payload):
        return struct.pack("<HB", len(payload), ord(kind)) + payload

    raw = "uint64_t timestamp;uint32_t device_id;float x;float y;float z;float temperature;"
    formats = [
        "sensor_combined:uint64_t timestamp;float[3] gyro_rad;float[3] accelerometer_m_s2;",
        f"sensor_gyro:{raw}",
        f"sensor_accel:{raw}",
        "vehicle_gps_position:uint64_t timestamp;int32_t lat;int32_t lon;"
        "int32_t alt;uint8_t fix_type;",
    ]
    topics = [
        ("sensor_combined", 0),
        *((f"sensor_{t}", n) for t in ("gyro", "accel") for n in (0, 1)),
    ]
    parts = [b"ULog\x01\x12\x35\x01" + bytes(8), *(message("F", f.encode()) for f in formats)]
    for k, (name, n) in enumerate([*topics, ("vehicle_gps_position", 0)]):
        parts.append(message("A", struct.pack("<BH", n, k) + name.encode()))
    for t, w, f in zip(log.t, log.gyro, log.accel, strict=True):
        us = round((t + 5) * 1e6)
        parts.append(message("D", struct.pack("<HQ6f", 0, us, *w, *f)))
        for k, device, x in ((1, 11, w), (2, 22, w + 0.01), (3, 22, f + 0.1), (4, 11, f)):
            parts.append(message("D", struct.pack("<HQI4f", k, us, device, *x, 40 + t)))
        place = np.round(np.multiply(PLACE, [1e7, 1e7, 1e3])).astype(int)
        parts.append(message("D", struct.pack("<HQ3iB", 5, us, *place, 3)))
    path.write_bytes(b"".join(parts))


def write_dataflash(path, log, orientation=0):
    """As current versions write it: one message, with an instance field."""

    def declare(kind, size, name, types, names):
        return b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", kind, size, name, types, names)

    parts = [
        declare(128, 89, b"FMT", b"BBnNZ", b"Type,Length,Name,Format,Columns"),
        declare(1, 31, b"PARM", b"QNf", b"TimeUS,Name,Value"),
        declare(2, 40, b"IMU", b"QBfffffff", b"TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ,T"),
        b"\xa3\x95\x01" + struct.pack("<Q16sf", 1, b"AHRS_ORIENTATION", orientation),
    ]
    for t, w, f in zip(log.t, log.gyro, log.accel, strict=True):
        for n in (0, 1):
            fields = round((t + 5) * 1e6), n, *(w + n / 100), *f, 40 + t
            parts.append(b"\xa3\x95\x02" + struct.pack("<QB7f", *fields))
    path.write_bytes(b"".join(parts))
