"""A GNSS receiver's raw measurements: RINEX 3, u-blox's UBX, or a table of corrected ranges."""

import gzip
import zlib
from dataclasses import replace
from pathlib import Path

from undrift.core.earth import GPS_EPOCH
from undrift.core.errors import UndriftError, about, needs_extra
from undrift.core.logs import ImuLog, Inference, times_on
from undrift.core.recording.ranges import Ranges
from undrift.core.units import TimeUnit
from undrift.io.aids.ranges import observations
from undrift.io.aids.ranges.table import read_table
from undrift.io.aids.time_unit import read_beside
from undrift.io.files import check_size

LARGEST_FILE = 2**30  # bytes, unpacked
WEEK_NS = 604_800 * 10**9


def read_ranges(
    path: Path, ephemeris: Path | None, log: ImuLog, time_unit: TimeUnit | None
) -> tuple[Ranges, list[str]]:
    with about(path):
        head = _unpacked(path, 2**16)
        is_rinex, is_ubx = b"RINEX" in head[:200], observations.is_ubx(head)
        if not (is_rinex or is_ubx):
            return read_beside(log, lambda unit: read_table(path, unit), time_unit, slow=True)
        content = _unpacked(path)
        seen = observations.from_rinex(content) if is_rinex else observations.from_ubx(content)
        if is_rinex and ephemeris is None:
            raise UndriftError(
                "RINEX observations need the satellites' orbits: name that day's navigation file "
                "as ephemeris in recording.toml"
            )
        with needs_extra("gnss"):
            from undrift.io.aids.ranges import broadcast
    with about(ephemeris or path):
        orbits = broadcast.read_ephemerides(_unpacked(ephemeris) if ephemeris else content)
        ranges, notes = broadcast.corrected(seen, orbits)
    return _on_clock_of(log, ranges, notes)


def _unpacked(path: Path, most: int = LARGEST_FILE + 1) -> bytes:
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(most)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UndriftError(f"damaged gzip file: {error}") from None
    check_size(len(content), LARGEST_FILE)
    return content


def _on_clock_of(log: ImuLog, ranges: Ranges, notes: list[str]) -> tuple[Ranges, list[str]]:
    """An IMU beside a receiver is often stamped in GPS time, from the week's start or from 1980."""
    since_1980 = ranges.epoch_ns - GPS_EPOCH * 10**9
    for name, epoch_ns in (("of the week", since_1980 % WEEK_NS), ("since 1980", since_1980)):
        moved = replace(ranges, epoch_ns=epoch_ns)
        if (t := times_on(log, moved))[0] < log.t[-1] and t[-1] > log.t[0]:
            return moved, [*notes, Inference(f"the IMU's time is taken for GPS seconds {name}")]
    return ranges, notes
