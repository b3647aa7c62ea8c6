"""The units that a log has by its device's convention, or by the text above its header."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from undrift.core.units import Units
from undrift.io.tables.cells import Table, first_cells
from undrift.io.tables.headers import Columns, parse_name, plain

_NUMBER = r"(\d{1,9}(?:\.\d+)?(?:e-\d{1,2})?)"
_RATE = re.compile(
    r"(?:(?:sampl\w*|update|output|data)[ _]?(?:rate|freq\w*)|\bodr|\bfs)\W{0,4}"
    r"(\d{1,5}(?:[.,]\d+)?) ?hz",
    re.I,
)
_GYRO_UNIT = re.compile(r"gyr[a-z]*\W{0,3}(?:units?|in)?\W{0,3}(rad/s|deg/s|°/s|dps)", re.I)
_SCALES = re.compile(rf"^([tga])scale,{_NUMBER}\s*$", re.I | re.M)
_COUNTS = re.compile(rf"^# ((?:gyro|accel)_(?:counts|zero)) = {_NUMBER}\s*$", re.M)
_XSENS_MT = re.compile(r"^//.*(Firmware Version|MT Manager|Start Time)", re.M)
_XSENS_TICKS = 10_000  # Hz, of an MTi's SampleTimeFine. A DOT's counts microseconds.
_LONGEST_XSENS_STEP = 4000  # ticks: no DOT is faster than 250 Hz, and no MTi slower than 2.5 Hz


@dataclass
class Device:
    units: Units = field(default_factory=Units)
    """By convention, which physics may overrule."""
    counts: dict[str, Any] = field(default_factory=dict)
    """The fields of `Units` that the log states for its counts."""
    rate: float | None = None
    ticks: float | None = None
    """Hz at which its time column counts, if that is in none of the usual units."""


def recognise(table: Table, columns: Columns) -> Device:
    device, preamble = Device(), table.preamble
    names = [plain(name) for name in table.header or ()]
    if stated := _RATE.search(preamble):
        device.rate = float(stated[1].replace(",", ".")) or None
    if stated := _GYRO_UNIT.search(preamble):
        device.units = Units.of(gyro_unit=parse_name(f"gx [{stated[1]}]").unit)
    device.counts = {
        key: float(x) for key, x in _COUNTS.findall(preamble) if float(x) or "zero" in key
    }

    # Gyroflow's .gcsv gives the seconds, rad/s and g of one count.
    scales = {key.lower(): float(x) for key, x in _SCALES.findall(preamble) if float(x)}
    device.ticks = 1 / scales["t"] if "t" in scales else None
    for key, triad, unit in (("g", "gyro", np.radians(1)), ("a", "accel", 1)):
        if key in scales:
            size = float(f"{unit / scales[key]:.7g}")
            device.counts |= {
                f"{triad}_unit": "counts",
                f"{triad}_counts": size,
                f"{triad}_zero": 0,
            }

    if names[:2] == ["time", "secondselapsed"]:  # Sensor Logger
        device.units = Units(gyro_unit="rad/s")
    if "gyrx" in names and _XSENS_MT.search(preamble):
        device.units = Units(gyro_unit="rad/s")
    if "t" in columns and names and names[k := columns["t"].position] == "sampletimefine":
        steps = np.diff(first_cells(table, [k]).numbers([k])[:, 0])
        if len(steps := steps[steps > 0]):
            dot = np.median(steps) > _LONGEST_XSENS_STEP
            device.units = Units(gyro_unit="deg/s" if dot else "rad/s")
            device.ticks = 1e6 if dot else _XSENS_TICKS
    return device
