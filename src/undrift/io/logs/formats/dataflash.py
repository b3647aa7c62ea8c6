"""ArduPilot's DataFlash logs, binary or as text."""

from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink import DFReader
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, Ints
from undrift.io.aids.fixes import fixes_from
from undrift.io.logs.source import (
    Request,
    Source,
    check_flight_log,
    parsing,
    si_table,
    trajectory,
)

IMUS, POSES = ["IMU", "IMU2", "IMU3"], ["XKF1", "NKF1", "EKF1"]
_FIELDS = {
    **dict.fromkeys(IMUS, ("GyrX", "GyrY", "GyrZ", "AccX", "AccY", "AccZ", "T")),
    **dict.fromkeys(POSES, ("PN", "PE", "PD", "Yaw", "Pitch", "Roll")),
    "GPS": ("Lat", "Lng", "Alt", "Status", "Spd", "GCrs", "VZ"),
}


def read(path: Path, request: Request) -> Source:
    check_flight_log(path)
    notes: list[str] = []
    with parsing("DataFlash log"):
        found, settings = _gather(path, request, notes)
        topic = request.imu(sorted(name for name in found if name.startswith("IMU")), True, notes)
        stamps, samples = found[topic]
        reference = None
        if pose := request.pose([name for name in POSES if name in found], [], notes):
            times, states = found[pose]
            q = Rotation.from_euler("ZYX", states[:, 3:], degrees=True).as_quat(scalar_first=True)
            reference = trajectory(times, np.hstack([states[:, :3], q]))
        times, places = found.get("GPS", (np.zeros(0, np.int64), np.zeros((0, 7))))
        names = ("lat", "lon", "height", "fix", "speed", "course", "vd")
        columns = dict(zip(names, places.T, strict=True)) | {"fix": places[:, 3] >= 3}
        done = ("AHRS_ORIENTATION", f"INS_TCAL{topic[3:] or 1}_ENABLE")
        done_by = [
            name
            for name, on in zip(
                done, (settings.get(done[0]), settings.get(done[1]) == 1), strict=True
            )
            if on
        ]
        return Source(
            [si_table(stamps, {"gyro": samples[:, :3], "accel": samples[:, 3:6]}, samples[:, 6])],
            topic=topic,
            processed=f"ArduPilot had applied {' and '.join(done_by)}" if done_by else None,
            reference=reference,
            gnss=fixes_from(times, columns),
            notes=notes,
        )


def _gather(
    path: Path, request: Request, notes: list[str]
) -> tuple[dict[str, tuple[Ints, Floats]], dict[str, float]]:
    """Stamps and `_FIELDS` by message, with instances named as old logs name them; and settings."""
    with path.open("rb") as file:
        text = file.read(3) == b"FMT"
    stamps: dict[str, array[int]] = defaultdict(lambda: array("q"))
    numbers: dict[str, array[float]] = defaultdict(lambda: array("d"))
    settings, wanted, n = {}, {*_FIELDS, "PARM"}, 0
    with (DFReader.DFReader_text if text else DFReader.DFReader_binary)(str(path)) as log:
        while message := log.recv_match(type=wanted):
            fields, kind = message.to_dict(), message.get_type()
            if kind == "PARM":
                settings[fields["Name"]] = fields["Value"]
                continue
            instance = fields.get("I", fields.get("C", 0))
            name = kind + (str(instance + 1) if instance else "")
            stamps[name].append(_nanoseconds(fields, kind))
            fields["T"] = fields.get("Temp", fields.get("T", np.nan))
            numbers[name].extend(fields.get(field, np.nan) for field in _FIELDS[kind])
            if (n := n + 1) % 10_000 == 0:
                request.progress("Reading", log.offset, log.data_len)
        if not text and _cut_short(log):
            notes.append(
                "the log ends inside a message, as after a loss of power; the rest was read"
            )
    found = {
        name: (np.array(times), np.reshape(numbers[name], (len(times), -1)))
        for name, times in stamps.items()
    }
    return found, settings


def _nanoseconds(fields: dict[str, Any], kind: str) -> int:
    """Since boot. In old GPS messages, TimeMS is the time of week, and T the autopilot's."""
    if "TimeUS" in fields:
        return min(int(fields["TimeUS"]), 1 << 52) * 1000
    return int(fields["T" if kind == "GPS" else "TimeMS"]) * 10**6


def _cut_short(log: Any) -> bool:
    """Whether the last message that begins runs past the end."""
    start, kind = max((offsets[-1], k) for k, offsets in enumerate(log.offsets) if len(offsets))
    end = start + log.formats[kind].len
    return bool(end > log.data_len or log.data_map[end : end + 1] == b"\xa3")
