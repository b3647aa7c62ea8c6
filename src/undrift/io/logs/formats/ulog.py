"""PX4's ULog."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from pyulog import ULog
from scipy.spatial.transform import Rotation, Slerp

from undrift.core.arrays import Floats, Ints
from undrift.core.recording.logs import Fixes, Trajectory
from undrift.io.aids.fixes import fixes_from
from undrift.io.logs.source import (
    Request,
    Source,
    check_flight_log,
    parsing,
    si_table,
    trajectory,
)

COMBINED = "sensor_combined"
MEASURED = ["vehicle_mocap_odometry", "vehicle_local_position_groundtruth"]
POSES = [*MEASURED, "vehicle_visual_odometry", "vehicle_local_position"]
GNSS = ["vehicle_gps_position", "sensor_gps"]
_TOPICS = [
    COMBINED,
    "sensor_gyro",
    "sensor_accel",
    "vehicle_attitude",
    "vehicle_attitude_groundtruth",
]

_Fields = dict[str, Any]


def _stamps(fields: _Fields) -> Ints:
    own = fields.get("timestamp_sample")
    return (own if own is not None and own.all() else fields["timestamp"]).astype(np.int64) * 1000


def _vector(fields: _Fields, name: str, size: int = 3) -> Floats:
    """`name[0]` and so on, or else x, y and z."""
    names = [f"{name}[{k}]" for k in range(size)] if f"{name}[0]" in fields else list("xyz")
    return np.column_stack([fields[n] for n in names]).astype(np.float64)


@njit(cache=True)
def _ends_whole(data: np.ndarray) -> bool:
    """After a header of 16 bytes, each message is its size in two bytes, a type, and that many."""
    at = 16
    while at + 3 <= len(data):
        at += 3 + int(data[at]) + 256 * int(data[at + 1])
    return at == len(data)


def read(path: Path, request: Request) -> Source:
    check_flight_log(path)
    notes: list[str] = []
    with parsing("ULog"), path.open("rb") as file:
        log = ULog(file, [*_TOPICS, *POSES, *GNSS], disable_str_exceptions=True)
        if not (_ends_whole(np.asarray(np.memmap(path, mode="r"))) or log.has_data_appended):
            notes.append("the ULog is cut short or damaged; what is whole was read")
        elif log.file_corruption:
            notes.append("the ULog is damaged in places; what is whole was read")
        data = {(d.name, d.multi_id): d.data for d in log.data_list}
        first = {name: fields for (name, n), fields in data.items() if n == 0}
        raw = [
            f"sensor_gyro:{n}"
            for name, n in data
            if name == "sensor_gyro" and ("sensor_accel", n) in data
        ]
        topic = request.imu([COMBINED] * (COMBINED in first) + sorted(raw), True, notes)
        poses = [name for name in POSES if name in first]
        pose = request.pose(poses, [name for name in poses if name in MEASURED], notes)
        reference, gnss = _poses(first, pose) if pose else None, _gnss(first)
        if topic == COMBINED:
            fields = first[COMBINED]
            triads = {
                "gyro": _vector(fields, "gyro_rad"),
                "accel": _vector(fields, "accelerometer_m_s2"),
            }
            processed = "sensor_combined is calibrated and turned to the vehicle's axes by PX4"
            table = si_table(_stamps(fields), triads)
            return Source(
                [table],
                topic=topic,
                processed=processed,
                reference=reference,
                gnss=gnss,
                notes=notes,
            )

        instance = int(topic.rpartition(":")[2])
        gyro = data["sensor_gyro", instance]
        # One chip's two halves share an ID, and need not share an instance.
        accels = [f for (name, _), f in data.items() if name == "sensor_accel"]
        same = (f for f in accels if f["device_id"][0] == gyro["device_id"][0])
        accel = next(same, data["sensor_accel", instance])
        return Source(
            [
                si_table(_stamps(f), {triad: _vector(f, "")}, f.get("temperature"))
                for triad, f in (("gyro", gyro), ("accel", accel))
            ],
            topic=topic,
            device_ids=(int(gyro["device_id"][0]), int(accel["device_id"][0])),
            reference=reference,
            gnss=gnss,
            notes=notes,
        )


def _poses(first: dict[str, _Fields], name: str) -> Trajectory:
    fields = first[name]
    stamps, position = _stamps(fields), _vector(fields, "position")
    if "q[0]" in fields:
        return trajectory(stamps, np.hstack([position, _vector(fields, "q", 4)]))
    attitude = first[name.replace("local_position", "attitude")]
    times, rows = np.unique(_stamps(attitude), return_index=True)
    turns = Rotation.from_quat(_vector(attitude, "q", 4)[rows], scalar_first=True)
    within = (stamps >= times[0]) & (stamps <= times[-1])
    q = Slerp(times - times[0], turns)(stamps[within] - times[0]).as_quat(scalar_first=True)
    return trajectory(stamps[within], np.hstack([position[within], q]))


def _gnss(first: dict[str, _Fields]) -> Fixes | None:
    if (f := next((first[name] for name in GNSS if name in first), None)) is None:
        return None
    if "lat" in f:
        columns = {"lat": f["lat"] / 1e7, "lon": f["lon"] / 1e7, "height": f["alt"] / 1e3}
    else:
        columns = {
            "lat": f["latitude_deg"],
            "lon": f["longitude_deg"],
            "height": f["altitude_msl_m"],
        }
    others = {"sdh": "eph", "sdu": "epv", "sdvh": "s_variance_m_s"}
    others |= {f"v{axis}": f"vel_{axis}_m_s" for axis in "ned"}
    columns |= {name: f[field] for name, field in others.items() if field in f}
    return fixes_from(_stamps(f), columns | {"fix": f["fix_type"] >= 3})
