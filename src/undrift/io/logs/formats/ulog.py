"""PX4's ULog."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pyulog import ULog
from scipy.spatial.transform import Rotation, Slerp

from undrift.core.arrays import Floats, Ints, usual_step
from undrift.core.compiled import compiled
from undrift.core.logs import Fixes, Trajectory
from undrift.core.units import GAUSS, Autopilot
from undrift.io.aids.fixes import fixes_from
from undrift.io.files import check_size
from undrift.io.logs.source import (
    LARGEST_FLIGHT_LOG,
    Request,
    Source,
    parsing,
    si_table,
    trajectory,
)
from undrift.io.tables.cells import Table

COMBINED = "sensor_combined"
MEASURED = ["vehicle_mocap_odometry", "vehicle_local_position_groundtruth"]
POSES = [*MEASURED, "vehicle_visual_odometry", "vehicle_local_position"]
GNSS = ["vehicle_gnss", "vehicle_gps_position", "sensor_gnss", "sensor_gps"]
SLOWEST_GYRO = 100.0  # Hz: the least that IMU_GYRO_RATEMAX allows
_FIX_FIELDS: dict[str, dict[str, float]] = {
    "lat": {"latitude": 1, "latitude_deg": 1, "lat": 1e7},
    "lon": {"longitude": 1, "longitude_deg": 1, "lon": 1e7},
    "height": {"altitude_ellipsoid": 1, "altitude_ellipsoid_m": 1, "alt_ellipsoid": 1e3},
    "msl": {"altitude_msl": 1, "altitude_msl_m": 1, "alt": 1e3},
    "utc": {"time_utc_usec": 1e6},
    "sdh": {"eph": 1},
    "sdu": {"epv": 1},
    "sdvh": {"speed_accuracy": 1, "s_variance_m_s": 1},
    "vn": {"vel_north": 1, "vel_n_m_s": 1},
    "ve": {"vel_east": 1, "vel_e_m_s": 1},
    "vd": {"vel_down": 1, "vel_d_m_s": 1},
}
"""Each version's name, with its counts to the unit."""
_TOPICS = [
    COMBINED,
    "sensor_gyro",
    "sensor_accel",
    "sensor_mag",
    "vehicle_magnetometer",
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


@compiled
def _ends_whole(data: np.ndarray) -> bool:
    """After a header of 16 bytes, each message is its size in two bytes, a type, and that many."""
    at = 16
    while at + 3 <= len(data):
        at += 3 + int(data[at]) + 256 * int(data[at + 1])
    return at == len(data)


def read(path: Path, request: Request) -> Source:
    check_size(path.stat().st_size, LARGEST_FLIGHT_LOG)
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
        if topic == COMBINED:
            source = _combined(first)
        else:
            source = _raw(data, int(topic.rpartition(":")[2]), log.initial_parameters)
        reference = _poses(first, pose) if pose else None
        gnss = next(filter(None, (_gnss(first[name]) for name in GNSS if name in first)), None)
        return replace(source, topic=topic, reference=reference, gnss=gnss, notes=notes)


def _combined(first: dict[str, _Fields]) -> Source:
    fields = first[COMBINED]
    stamps, thinned = _stamps(fields), None
    triads = {"gyro": _vector(fields, "gyro_rad"), "accel": _vector(fields, "accelerometer_m_s2")}
    if (spans := fields.get("gyro_integral_dt")) is not None and (span := np.median(spans)) > 0:
        thinned = _thinned(stamps, (1 if spans.dtype.kind == "f" else 1e6) / span)  # s, later µs
    compass = fields if "magnetometer_ga[0]" in fields else first.get("vehicle_magnetometer")
    return Source(
        [si_table(stamps, triads)],
        mag=_magnetometer(compass, "magnetometer_ga"),
        processed="sensor_combined is calibrated and turned to the vehicle's axes by PX4",
        autopilot=Autopilot(thinned=thinned),
    )


def _raw(
    data: dict[tuple[str, int], _Fields], instance: int, parameters: dict[str, float]
) -> Source:
    gyro, compass = data["sensor_gyro", instance], data.get(("sensor_mag", 0))
    # One chip's two halves share an ID, and need not share an instance.
    accels = [f for (name, _), f in data.items() if name == "sensor_accel"]
    same = (f for f in accels if f["device_id"][0] == gyro["device_id"][0])
    accel = next(same, data["sensor_accel", instance])
    devices = {"CAL_GYRO": gyro, "TC_G": gyro, "CAL_ACC": accel, "TC_A": accel, "CAL_MAG": compass}
    ids = {name: int(f["device_id"][0]) for name, f in devices.items() if f and "device_id" in f}
    slots = {}
    for name, device in ids.items():
        # Its own set of parameters; or else one that is free, and by preference its instance's.
        held = {
            n: parameters.get(f"{name}{n}_ID", 0)
            for n in (instance * ("MAG" not in name), 0, 1, 2, 3)
        }
        if found := [n for wanted in (device, 0) for n in held if held[n] == wanted]:
            slots[name] = found[0]
    rate = max(parameters.get("IMU_GYRO_RATEMAX", 0), SLOWEST_GYRO)
    return Source(
        [
            si_table(_stamps(f), {triad: _vector(f, "")}, f.get("temperature"))
            for triad, f in (("gyro", gyro), ("accel", accel))
        ],
        mag=_magnetometer(compass, ""),
        device_ids=(ids["CAL_GYRO"], ids["CAL_ACC"]),
        autopilot=Autopilot(
            thinned=_thinned(_stamps(gyro), rate), mag_id=ids.get("CAL_MAG"), slots=slots
        ),
    )


def _thinned(stamps: Ints, published_hz: float) -> str | None:
    """PX4's logger keeps a topic's latest sample, and averages none."""
    if len(stamps) < 2 or (step := usual_step(stamps) / 1e9) * published_hz < 1.5:
        return None
    return (
        f"PX4's logger kept {1 / step:.3g} samples a second of {published_hz:.0f} or more. Log "
        "the topic at its full rate, with an interval of 0 in etc/logging/logger_topics.txt"
    )


def _magnetometer(fields: _Fields | None, name: str) -> Table | None:
    return si_table(_stamps(fields), {"mag": GAUSS * _vector(fields, name)}) if fields else None


def _poses(first: dict[str, _Fields], name: str) -> Trajectory:
    fields = first[name]
    stamps, position = _stamps(fields), _vector(fields, "position")
    if "q[0]" in fields:
        return trajectory(stamps, np.hstack([position, _vector(fields, "q", 4)]))
    attitude = first[name.replace("local_position", "attitude")]
    times, rows = np.unique(_stamps(attitude), return_index=True)
    rotations = Rotation.from_quat(_vector(attitude, "q", 4)[rows], scalar_first=True)
    within = (stamps >= times[0]) & (stamps <= times[-1])
    q = Slerp(times - times[0], rotations)(stamps[within] - times[0]).as_quat(scalar_first=True)
    return trajectory(stamps[within], np.hstack([position[within], q]))


def _gnss(fields: _Fields) -> Fixes | None:
    f = {name.removeprefix("receiver."): x for name, x in fields.items()}
    columns = {
        name: f[field] / counts
        for name, known in _FIX_FIELDS.items()
        for field, counts in known.items()
        if field in f
    }
    if "vel_ned_valid" in f:
        for name in columns.keys() & {"vn", "ve", "vd"}:
            columns[name][f["vel_ned_valid"] == 0] = np.nan
    measured = (f["fix_type"] >= 3) & (f["fix_type"] <= 6)  # from 3D to RTK; 8 is extrapolated
    return fixes_from(_stamps(fields), columns | {"fix": measured})
