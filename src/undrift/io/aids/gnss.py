"""Read GNSS fixes: an RTKLIB solution, NMEA sentences, or a table."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pynmea2

from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes
from undrift.core.units import TimeUnit
from undrift.io.aids.fixes import fixes_from, gps_seconds, gps_to_utc, with_local_axes
from undrift.io.aids.named import read_named
from undrift.io.files import check_size
from undrift.io.logs.formats import open_log
from undrift.io.logs.source import Request
from undrift.io.tables.cells import FrameTable, Table
from undrift.io.tables.clock import read_dates

LARGEST_FILE = 1 << 30
_JST = 9 * 3600  # s ahead of UTC
_DAY = 86_400  # s
_KNOT = 1852 / 3600  # m/s
_HDOP_SIGMA = {2: 0.5, 4: 0.02, 5: 0.3}  # m, by the kind of fix: differential, RTK fixed and float
_PLAIN_SIGMA = 2.0
_UNMEASURED = None, 0, 6, 7, 8  # no fix; dead reckoning, typed in, and simulated
_SENTENCE = re.compile(r"\$[A-OQ-Z][A-Z](GGA|RMC|GST),[^*\s]*\*[0-9A-Fa-f]{2}")


def read_gnss(
    path: Path, time_unit: TimeUnit | None = None, ned: bool = False
) -> tuple[Fixes, list[str]]:
    """`ned` is whether columns named x, y and z are north, east and down."""
    check_size(path.stat().st_size, LARGEST_FILE)
    table: Table
    head, system = _text(path, 1 << 16), None
    if _SENTENCE.search(head):
        table, system = FrameTable(_nmea(path)), "UTC"
    elif header := re.search(r"^%\s+(GPST|UTC|JST)[\s,;]+(.*\bns\b.*)", head, re.M | re.I):
        names, system = re.findall(r"[^\s,;]+", header[2]), header[1].upper()
        if "WGS84/geodetic" in head:
            names[2] = "msl"
        table = FrameTable(_rtklib(path, names))
    elif (source := open_log(path, Request(fewest=3))).gnss:
        return source.gnss, []
    else:
        table = source.tables[0]
    stamps, columns, notes = read_named(table, time_unit, "gnss")
    columns = with_local_axes(columns, ned)
    # GPS time stays, since an IMU that is logged with RTKLIB's fixes is usually stamped in it.
    stamps = stamps - _JST * 10**9 * (system == "JST")
    if system:
        columns["utc"] = gps_to_utc(stamps / 1e9) if system == "GPST" else stamps / 1e9
    if (fixes := fixes_from(stamps, columns)) is None:
        raise UndriftError(
            "it holds fewer than two valid fixes. A fix has plain numbers for its place, such as "
            "-122.47, and no quality of zero."
        )
    if dropped := len(stamps) - len(fixes.t):
        notes.append(f"rows dropped for having no new fix: {dropped}")
    return fixes, [f"GNSS: {note}" for note in notes]


def _text(path: Path, size: int = -1) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(size)


def _rtklib(path: Path, names: list[str]) -> pl.DataFrame:
    """Its time takes two fields: a date and a time, or a week and its seconds."""
    if names[0].lower() == "e-baseline(m)":
        names = ["east", "north", "up", *names[3:]]
    elif names[0].lower() != "latitude(deg)":
        raise UndriftError(f"its positions are {names[0]}. Have RTKLIB write degrees of latitude.")
    lines = pl.Series(_text(path).splitlines()).str.strip_chars().str.extract_all(r"[^\s,;]+")
    lines = lines.filter((lines.list.len() == 2 + len(names)) & (lines.list.first() != "%"))
    if lines.is_empty():
        raise UndriftError(f"no row has a time and the {len(names)} fields that its header names")
    first, second = lines.list.get(0), lines.list.get(1)
    if first.str.contains("/").any():
        stamps = read_dates(first + " " + second)
    else:
        week, seconds = (x.cast(pl.Float64, strict=False).to_numpy() for x in (first, second))
        stamps = pl.Series(gps_seconds(week, seconds) * 1e6).round().cast(pl.Int64, strict=False)
        stamps = stamps.clip(0, 4 * 10**15) * 1000
    return pl.DataFrame(
        {"t [ns]": stamps} | {name: lines.list.get(2 + k) for k, name in enumerate(names)}
    )


def _nmea(path: Path) -> pl.DataFrame:
    """Sentences with one time make a fix. Without a date, time counts from midnight."""
    rows: dict[int, dict[str, float]] = defaultdict(dict)
    days, last, epoch = 0, 0, None
    for match in _SENTENCE.finditer(_text(path)):
        with suppress(ValueError, TypeError, AttributeError):
            s: Any = pynmea2.parse(match[0], check=True)
            clock = s.timestamp
            seconds = 3600 * clock.hour + 60 * clock.minute + clock.second
            ns = seconds * 10**9 + 1000 * clock.microsecond
            past_midnight = ns < last - _DAY // 2 * 10**9
            days, last = days + past_midnight, ns
            row = rows[ns + days * _DAY * 10**9]
            if match[1] == "GGA" and s.gps_qual not in _UNMEASURED:
                sigma = float(s.horizontal_dil or 1) * _HDOP_SIGMA.get(s.gps_qual, _PLAIN_SIGMA)
                row |= {
                    "lat": s.latitude,
                    "lon": s.longitude,
                    "msl": np.nan if s.altitude is None else s.altitude,
                }
                row["height"] = row["msl"] + float(s.geo_sep or 0)
                for name, value in (("sdn", sigma), ("sde", sigma), ("sdu", 2 * sigma)):
                    row.setdefault(name, value)
            elif match[1] == "GST":
                sigmas = s.std_dev_latitude, s.std_dev_longitude, s.std_dev_altitude
                row |= dict(zip(("sdn", "sde", "sdu"), map(float, sigmas), strict=True))
            elif match[1] == "RMC" and s.status == "A":
                epoch = epoch or (s.datestamp - date(1970, 1, 1)).days - days
                course = np.nan if s.true_course is None else float(s.true_course)
                row |= {"speed": s.spd_over_grnd * _KNOT, "course": course}
    fixed = {ns: row for ns, row in rows.items() if "lat" in row}
    if not fixed:
        raise UndriftError("it holds no GGA sentence with a fix and a right checksum")
    stamps = np.array(list(fixed)) + (epoch or 0) * _DAY * 10**9
    return pl.DataFrame(list(fixed.values()), infer_schema_length=None).with_columns(
        pl.Series("t [ns]", stamps)
    )
