"""Small bags and flight logs, written from each format's specification."""

import struct
from itertools import repeat

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

EPOCH = 1_700_000_000 * 10**9
PLACE = (48.1, 11.6, 520.0)
GEOMETRY = {"Vector3", "Quaternion", "Point", "Pose", "PoseStamped"}
PACKAGES = {"Header": "std_msgs", "Time": "builtin_interfaces"}


def write_topics(path, topics):
    """A ROS 1 bag if it is named so. `topics` maps each to its type, times and rows of numbers."""
    ros1 = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    encode = store.serialize_ros1 if ros1 else store.serialize_cdr

    def new(kind, *fields):
        package = "geometry_msgs" if kind in GEOMETRY else PACKAGES.get(kind, "sensor_msgs")
        return store.types[f"{package}/msg/{kind}"](*fields)

    def triad(x):
        """NaN stands for one that the message lacks."""
        return new("Vector3", *np.nan_to_num(x)), -np.eye(9)[0] * np.isnan(x[0])

    zeros = np.zeros(9)
    makers = {
        "Imu": lambda x: (new("Quaternion", 0, 0, 0, 1), zeros, *triad(x[:3]), *triad(x[3:])),
        "MagneticField": triad,
        "Temperature": lambda x: (x, 0.0),
        "NavSatFix": lambda x: (new("NavSatStatus", 0, 1), *x, zeros, 0),
        "PoseStamped": lambda x: [new("Pose", new("Point", *x[:3]), new("Quaternion", *x[3:]))],
    }
    rows = [
        (t, topic, kind, x)
        for topic, (kind, times, values) in topics.items()
        for t, x in zip(times, values, strict=False)
    ]
    with rosbag1.Writer(path) if ros1 else rosbag2.Writer(path, version=8) as bag:
        connections = {}
        for t, topic, kind, x in sorted(rows, key=lambda row: row[0]):
            ns = EPOCH + round(t * 1e9)
            header = new("Header", *[0] * ros1, new("Time", *divmod(ns, 10**9)), "sensor")
            message = new(kind, header, *makers[kind](x))
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
            bag.write(connections[topic], ns + 10**6, encode(message, message.__msgtype__))


def write_bag(path, recording, imus=("/imu/data",), poses=None):
    """With a temperature and fixes."""
    log, truth = recording.imu, recording.reference
    topics = {
        topic: ("Imu", log.t, np.c_[log.gyro + n / 100, log.accel]) for n, topic in enumerate(imus)
    }
    topics["/imu/temp"] = "Temperature", log.t[::50], 30 + log.t[::50]
    topics["/fix"] = "NavSatFix", log.t[::50], repeat(PLACE)
    if poses:
        topics[poses] = "PoseStamped", truth.t, np.c_[truth.position, np.roll(truth.q_wb, -1, 1)]
    write_topics(path, topics)


def write_ulog_topics(path, t, topics, parameters=None):
    """`topics` maps each name to its fields: floats, or integers that are written as such."""

    def message(kind, payload):
        return struct.pack("<HB", len(payload), ord(kind)) + payload

    parts, rows = [b"ULog\x01\x12\x35\x01" + bytes(8)], []
    for k, (name, fields) in enumerate(topics.items()):
        text, dtype = "uint64_t timestamp;", [("id", "<u2"), ("timestamp", "<u8")]
        for field, x in fields.items():
            width = np.shape(x)[1:]
            kind, code = ("int32_t", "<i4") if isinstance(x, int) else ("double", "<f8")
            text += f"{kind}{list(width) or ''} {field};"
            dtype.append((field, code, width))
        table = np.zeros(len(t), dtype)
        for field, x in (fields | {"id": k, "timestamp": np.round((t + 5) * 1e6)}).items():
            table[field] = x
        rows.append(table)
        parts.append(message("F", f"{name.partition(':')[0]}:{text}".encode()))
    for name, value in (parameters or {}).items():
        key = f"int32_t {name}".encode()
        parts.append(message("P", bytes([len(key)]) + key + struct.pack("<i", value)))
    for k, topic in enumerate(topics):
        name, _, instance = topic.partition(":")
        parts.append(message("A", struct.pack("<BH", int(instance or 0), k) + name.encode()))
    parts += [message("D", table[k].tobytes()) for k in range(len(t)) for table in rows]
    path.write_bytes(b"".join(parts))


def write_ulog(path, log, parameters=None):
    """With sensor_combined, and two raw sensors whose halves have each other's instance."""

    def raw(device, x):
        return {
            "device_id": device,
            **dict(zip("xyz", x.T, strict=True)),
            "temperature": 40 + log.t,
        }

    place = np.round(np.multiply(PLACE, [1e7, 1e7, 1e3])).astype(int).tolist()
    topics = {
        "sensor_combined": {"gyro_rad": log.gyro, "accelerometer_m_s2": log.accel},
        "sensor_gyro:0": raw(11, log.gyro),
        "sensor_gyro:1": raw(22, log.gyro + 0.01),
        "sensor_accel:0": raw(22, log.accel + 0.1),
        "sensor_accel:1": raw(11, log.accel),
        "vehicle_gps_position": dict(zip(["lat", "lon", "alt"], place, strict=True), fix_type=3),
    }
    if log.mag is not None:
        topics["sensor_mag"] = raw(33, log.mag / 100)
        topics["vehicle_magnetometer"] = {"magnetometer_ga": log.mag / 100}
    write_ulog_topics(path, log.t, topics, parameters)


def write_dataflash(path, log, parameters=None, changes=(), raw=False):
    """As current versions write it, with a second IMU whose gyro reads 0.01 more. `changes` are
    times with parameters. The `raw` messages take the place of IMU's."""

    def declare(kind, name, types, names):
        codes = types.translate(str.maketrans({"N": "16s", "L": "i", "e": "i", "C": "H"}))
        forms[name] = kind, f"<{codes}"
        size = 3 + struct.calcsize(f"<{codes}")
        fields = kind, size, name.encode(), types.encode(), f"TimeUS,{names}".encode()
        parts.append(b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", *fields))

    def write(name, t, *fields):
        kind, form = forms[name]
        parts.append(bytes([0xA3, 0x95, kind]) + struct.pack(form, round((t + 5) * 1e6), *fields))

    forms, parts, changes = {}, [], [(0.1, parameters or {}), *changes]  # listed after the start
    declare(1, "PARM", "QNf", "Name,Value")
    declare(2, "IMU", "QBfffffff", "I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ,T")
    declare(3, "GYR", "QBfff", "I,GyrX,GyrY,GyrZ")
    declare(4, "ACC", "QBfff", "I,AccX,AccY,AccZ")
    declare(5, "MAG", "QBfffB", "I,MagX,MagY,MagZ,Health")
    declare(6, "GPS", "QBBLLe", "I,Status,Lat,Lng,Alt")
    declare(7, "GPA", "QBCC", "I,HAcc,VAcc")
    temps = 40 + log.t if log.temp is None else log.temp
    for k, (t, w, f, temp) in enumerate(zip(log.t, log.gyro, log.accel, temps, strict=True)):
        while changes and changes[0][0] <= t:
            for name, value in changes.pop(0)[1].items():
                write("PARM", t, name.encode(), value)
        if raw:
            write("GYR", t, 0, *w)
            write("ACC", t, 0, *f)
        else:
            write("IMU", t, 0, *w, *f, temp)
            write("IMU", t, 1, *(w + 0.01), *f, temp)
        if log.mag is not None and np.isfinite(log.mag[k, 0]):
            write("MAG", t, 0, *10 * log.mag[k], 1)
        if k % 50 == 0:
            write("GPS", t, 0, 3, *np.round(np.multiply(PLACE, [1e7, 1e7, 100])).astype(int))
            write("GPA", t, 0, 2, 3)
    path.write_bytes(b"".join(parts))
