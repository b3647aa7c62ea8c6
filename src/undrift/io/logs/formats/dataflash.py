"""ArduPilot's DataFlash logs, binary or as text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from undrift.core.arrays import Floats, Ints, usual_step
from undrift.core.errors import UndriftError, needs_extra
from undrift.core.logs import Fixes, Trajectory
from undrift.core.model.sensor import SensorModel
from undrift.core.series import nearest
from undrift.core.units import Autopilot
from undrift.io import ardupilot
from undrift.io.aids.fixes import fixes_from, gps_seconds, gps_to_utc
from undrift.io.files import check_size
from undrift.io.logs.source import (
    LARGEST_FLIGHT_LOG,
    Request,
    Source,
    parsing,
    si_table,
    trajectory,
)

with needs_extra("ardupilot"):
    from pymavlink import DFReader

POSES = ["XKF1", "NKF1", "EKF1"]
_WANTED = re.compile(r"(IMU|GYR|ACC)\d?|MAG|GPS|GPA|PARM|[XNE]KF1")
_CALIBRATION = re.compile(r"INS\d?_(GYR|ACC|TCAL)|COMPASS_(OFS|DIA|ODI|SCALE)|AHRS_(ORI|CUS)|CUST_")
_PLACE = "place in the file"
_MOST_CHANGES = 1000

_Fields = dict[str, Any]


class _Binary(DFReader.DFReader_binary):  # type: ignore[misc]
    def init_clock(self) -> None:
        """The library would parse messages until it found GPS time, which is not used."""

    def columns(self, request: Request) -> Iterator[tuple[str, _Fields]]:
        """All messages of a type at once, from the library's index."""
        data = np.memmap(self.filehandle, mode="r")
        for number, form in self.formats.items():
            starts = np.array(self.offsets[number], np.int64)
            if _WANTED.fullmatch(form.name) and len(
                starts := starts[starts + form.len <= len(data)]
            ):
                codes = [DFReader.FORMAT_TO_STRUCT[letter][0] for letter in form.msg_fmts]
                types = [f"S{code[:-1]}" if code[-1] == "s" else f"<{code}" for code in codes]
                rows = sliding_window_view(data, form.len - 3)[starts + 3]
                table = rows.view(list(zip(form.columns, types, strict=True)))[:, 0]
                fields = {
                    name: table[name] / round(1 / scale) if scale else table[name]
                    for name, scale in zip(form.columns, form.msg_mults, strict=True)
                }
                yield form.name, fields | {_PLACE: starts}

    @property
    def cut_short(self) -> bool:
        """Whether the last message that begins runs past the end."""
        start, kind = max((found[-1], k) for k, found in enumerate(self.offsets) if len(found))
        end = start + self.formats[kind].len
        return bool(end > self.data_len or self.data_map[end : end + 1] == b"\xa3")


class _Text(DFReader.DFReader_text):  # type: ignore[misc]
    cut_short = False

    def columns(self, request: Request) -> Iterator[tuple[str, _Fields]]:
        found: dict[str, _Fields] = defaultdict(lambda: defaultdict(list))
        wanted, n = set(filter(_WANTED.fullmatch, self.formats)), 0
        while message := self.recv_match(type=wanted):
            for name in message.get_fieldnames():
                found[message.get_type()][name].append(getattr(message, name))
            found[message.get_type()][_PLACE].append(n := n + 1)
            if n % 10_000 == 0:
                request.progress("Reading", self.offset, self.data_len)
        for kind, fields in found.items():
            yield kind, {name: np.array(values) for name, values in fields.items()}


def read(path: Path, request: Request) -> Source:
    check_size(path.stat().st_size, LARGEST_FLIGHT_LOG)
    notes: list[str] = []
    with parsing("DataFlash log"):
        found = _messages(path, request, notes)
        filtered = sorted(name for name in found if name.startswith("IMU"))
        raw = sorted(name for name in found if name[:3] == "GYR" and f"ACC{name[3:]}" in found)
        topic = request.imu(filtered + raw, True, notes)
        source = _imu(found, topic, notes)
        pose = request.pose([name for name in POSES if name in found], [], notes)
        return replace(source, reference=_poses(found[pose]) if pose else None, gnss=_gnss(found))


def _messages(path: Path, request: Request, notes: list[str]) -> dict[str, _Fields]:
    """Each type's fields, with instances named as old logs name them: IMU, IMU2, and so on."""
    with path.open("rb") as file:
        reader = _Text if file.read(3) == b"FMT" else _Binary
    found = {}
    with reader(str(path)) as log:
        for kind, fields in log.columns(request):
            kind = kind if kind in POSES else kind.removesuffix("1")
            instances = fields.get("I", fields.get("C", np.zeros(len(fields[_PLACE]), int)))
            for n in np.unique(instances).tolist():
                own = instances == n
                found[f"{kind}{n + 1}" if n else kind] = {k: x[own] for k, x in fields.items()}
        if log.cut_short:
            notes.append(
                "the log ends inside a message, as after a loss of power; the rest was read"
            )
    return found


def _stamps(fields: _Fields) -> Ints:
    """Nanoseconds since boot. In old GPS messages, TimeMS is the time of week."""
    if (micro := fields.get("SampleUS", fields.get("TimeUS"))) is not None:
        return np.minimum(micro, np.uint64(1 << 52)).astype(np.int64) * 1000
    return fields["T" if "Lat" in fields else "TimeMS"].astype(np.int64) * 10**6


def _vector(fields: _Fields, name: str) -> Floats:
    return np.column_stack([fields[name + axis] for axis in "XYZ"]).astype(np.float64)


def _temperature(imu: _Fields | None, stamps: Ints) -> Floats | None:
    temp = imu.get("Temp", imu.get("T")) if imu else None
    if imu is None or temp is None or not np.nan_to_num(temp).any():
        return None
    return temp[nearest(_stamps(imu) / 1e9, stamps / 1e9)].astype(np.float64)


def _imu(found: dict[str, _Fields], topic: str, notes: list[str]) -> Source:
    """As if the parameters at the log's start had held throughout."""
    instance, together = ardupilot.instance_of(topic), topic.startswith("IMU")
    imu = found.get(f"IMU{topic[3:]}")
    parts = {"gyro": found[topic], "accel": found[topic if together else f"ACC{topic[3:]}"]}
    stamps = {triad: _stamps(part) for triad, part in parts.items()}
    temps = {triad: _temperature(imu, times) for triad, times in stamps.items()}
    values = {"gyro": _vector(parts["gyro"], "Gyr"), "accel": _vector(parts["accel"], "Acc")}
    if compass := found.get("MAG"):
        healthy = np.reshape(compass.get("Health", 1), (-1, 1)) != 0
        parts["mag"] = compass
        values["mag"] = np.where(healthy, ardupilot.MILLIGAUSS * _vector(compass, "Mag"), np.nan)

    places, settings = _parameter_history(found.get("PARM"), parts["gyro"][_PLACE][-1])
    angles = {ardupilot.orientation(s) for s in settings}
    models = [ardupilot.onboard_model(s, instance, temps["gyro"] is not None) for s in settings]
    known = list(filter(None, models)) if all(models) and len(angles) == 1 else []
    for triad, part in parts.items():
        edges, temp = np.searchsorted(part[_PLACE], [*places, np.inf]), temps.get(triad)
        for k in range(1, len(known)):
            if edges[k] < edges[k + 1]:
                rows = slice(edges[k], edges[k + 1])
                within = None if temp is None else temp[rows]
                values[triad][rows] = _rebased(
                    triad, values[triad][rows], within, known[k], known[0]
                )

    mag = si_table(_stamps(compass), {"mag": values.pop("mag")}) if compass else None
    groups = [values] if together else [{triad: x} for triad, x in values.items()]
    names = ardupilot.Names(instance)
    enable = names.thermal("ENABLE")
    gyro_id, accel_id = (int(settings[0].get(names.device(x), 0)) for x in ("GYR", "ACC"))
    cause = enable if any(s.get(enable) == 1 for s in settings) else "AHRS_ORIENTATION"
    unknown = f"ArduPilot had applied its settings, such as {cause}, and the log does not tell how"
    return Source(
        [
            si_table(stamps[triad], x, temps[triad])
            for triad, x in zip(stamps, groups, strict=False)
        ],
        topic=topic,
        mag=mag,
        device_ids=(gyro_id, accel_id) if accel_id else None,
        onboard=known[0] if known else None,
        autopilot=Autopilot(
            orientation=angles.pop() or (0, 0, 0),
            thinned=_thinned(stamps["gyro"], settings[0]) if together else None,
        ),
        processed=None if known else unknown,
        notes=notes,
    )


def _rebased(
    triad: str, values: Floats, temp: Floats | None, old: SensorModel, new: SensorModel
) -> Floats:
    """Values that one model corrected, as the other would have."""
    if triad == "mag":
        assert old.magnetometer and new.magnetometer
        return new.magnetometer.corrected(old.magnetometer.distorted(values))
    t = np.arange(len(values), dtype=np.float64)
    both = new.corrected(t, old.distorted(t, np.tile(values, 2), temp), temp)
    return both[:, :3] if triad == "gyro" else both[:, 3:]


def _parameter_history(
    messages: _Fields | None, end: int
) -> tuple[list[int], list[dict[str, float]]]:
    """The places in the file, up to `end`, at which the calibration changed, and the parameters
    from each on. Listing them takes a while, so a parameter's first value holds from the start."""
    rows = []
    if messages:
        names = (
            name.partition("\0")[0]
            for name in np.strings.decode(messages["Name"].astype("S"), "latin-1")
        )
        rows = list(zip(messages[_PLACE].tolist(), names, messages["Value"].tolist(), strict=True))
    rows = [row for row in rows if _CALIBRATION.match(row[1]) and np.isfinite(row[2])]
    places, settings = [0], [{name: value for _, name, value in reversed(rows)}]
    for place, name, value in rows:
        if place < end and settings[-1][name] != value:
            if len(places) == _MOST_CHANGES:
                raise UndriftError(
                    f"its calibration changes more than the limit of {_MOST_CHANGES} times"
                )
            places.append(place)
            settings.append(settings[-1] | {name: value})
    return places, settings


def _thinned(stamps: Ints, parameters: dict[str, float]) -> str | None:
    """IMU messages are instants of a low-passed signal, which aliases below twice its cut-off."""
    cutoff = max(parameters.get(f"INS_{name}_FILTER", 0) for name in ("GYRO", "ACCEL"))
    if len(stamps) < 2 or (step := usual_step(stamps) / 1e9) * 2 * cutoff < 1.05:
        return None
    return (
        f"ArduPilot logged {1 / step:.3g} instants a second of a signal {cutoff:g} Hz wide. Set "
        "the raw IMU bit of LOG_BITMASK, and give --topic GYR"
    )


def _poses(fields: _Fields) -> Trajectory:
    angles = np.column_stack([fields[name] for name in ("Yaw", "Pitch", "Roll")])
    q = Rotation.from_euler("ZYX", angles, degrees=True).as_quat(scalar_first=True)
    return trajectory(_stamps(fields), np.column_stack([*(fields[f"P{x}"] for x in "NED"), q]))


def _gnss(found: dict[str, _Fields]) -> Fixes | None:
    if (gps := found.get("GPS")) is None:
        return None
    if (accuracy := found.get("GPA")) is not None:
        rows = nearest(_stamps(accuracy) / 1e9, _stamps(gps) / 1e9)
        gps = {name: x[rows] for name, x in accuracy.items() if "Time" not in name} | gps
    names = {"Lat": "lat", "Lng": "lon", "Alt": "msl", "AEl": "height", "Spd": "speed"}
    names |= {"GCrs": "course", "VZ": "vd", "HAcc": "sdh", "VAcc": "sdu", "SAcc": "sdvh"}
    columns = {name: gps[field] for field, name in names.items() if field in gps}
    if "Und" in gps:  # the ellipsoid's height above sea level
        columns["height"] = gps["Alt"] - gps["Und"]
    if "VZ" in gps:  # it is zero from a receiver that does not measure it
        columns["vd"] = np.where(gps.get("VV", gps["VZ"].any()), gps["VZ"], np.nan)
    if "GWk" in gps:
        columns["utc"] = gps_to_utc(gps_seconds(gps["GWk"].astype(float), gps["GMS"] / 1e3))
    return fixes_from(_stamps(gps), columns | {"fix": gps["Status"] >= 3})
