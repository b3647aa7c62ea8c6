"""One signal of each satellite, as the receiver measured it.

RTKLIB's bindings keep three bands and do not say which signal a value is of, and BeiDou's is often
in a fourth. So the observations are read here, and only the navigation messages there.
"""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from undrift.core.earth import GPS_EPOCH
from undrift.core.errors import UndriftError


class Signal(NamedTuple):
    system: str
    rinex: str
    """Its band and attribute, as a pattern."""
    ubx: tuple[int, tuple[int, ...]]
    """Its gnssId and sigIds."""
    hertz: float
    delay: int | None
    """Which of an ephemeris's group delays is its own."""


L1 = 1575.42e6
SIGNALS = (
    Signal("G", "1[CWPLXS]", (0, (0,)), L1, 0),
    Signal("E", "1[CXB]", (2, (0, 1)), L1, 1),
    Signal("C", "2[IQX]|1[IQ]", (3, (0, 1)), 1561.098e6, 0),
    Signal("C", "6[IQX]", (3, (4, 10)), 1268.52e6, None),
    Signal("C", "1[PXD]", (3, (5, 6)), L1, 0),
    Signal("J", "1[CLXS]", (5, (0,)), L1, 0),
)
"""Of each system, the first that was tracked about as much as any is used."""

_VALUES = "pseudorange", "doppler", "cn0"
_RAWX = b"\xb5\x62\x02\x15"
_RAWX_ROW = np.dtype(
    {
        "names": ["pseudorange", "doppler", "gnss", "prn", "sig", "cn0", "status"],
        "formats": ["<f8", "<f4", "u1", "u1", "u1", "u1", "u1"],
        "offsets": [0, 16, 20, 21, 22, 26, 30],
        "itemsize": 32,
    }
)
_GPS_AHEAD_S = {"GPS": 0, "GAL": 0, "QZS": 0, "BDT": 14, "BDS": 14}


def is_ubx(head: bytes) -> bool:
    return head.count(b"\xb5\x62\x01") + head.count(b"\xb5\x62\x02") > 2


def _chosen(candidates: list[pl.DataFrame]) -> pl.DataFrame:
    """From the rows of each of `SIGNALS`. Stamps are GPS time, in nanoseconds since 1970."""
    valid = pl.col("pseudorange").is_between(1e7, 6e7) & pl.col("prn").is_between(1, 99)
    found, kept = [rows.filter(valid) for rows in candidates], dict[str, pl.DataFrame]()
    for k, (signal, rows) in enumerate(zip(SIGNALS, found, strict=True)):
        most = max(len(x) for s, x in zip(SIGNALS, found, strict=True) if s.system == signal.system)
        if 2 * len(rows) > most:
            numbers = pl.col(_VALUES).cast(pl.Float64).replace(0, None)
            chosen = rows.select("stamp", pl.col("prn").cast(pl.Int64), numbers, signal=k)
            kept.setdefault(signal.system, chosen)
    if not kept:
        raise UndriftError("it holds no pseudorange of GPS, Galileo, BeiDou or QZSS")
    keys = "stamp", "signal", "prn"
    return pl.concat(kept.values()).unique(keys, keep="first").sort(keys)


def from_ubx(content: bytes) -> pl.DataFrame:
    stamps, rows = [], []
    for start in (match.start() for match in re.finditer(re.escape(_RAWX), content)):
        stop = start + 6 + int.from_bytes(content[start + 4 : start + 6], "little")
        body = content[start + 2 : stop]
        sums = np.cumsum(np.frombuffer(body, np.uint8), dtype=np.uint8)
        if content[stop : stop + 2] != bytes([sums[-1], sums.sum(dtype=np.uint8)]):
            continue
        if len(body) % 32 == 20 and (week := int.from_bytes(body[12:14], "little")):
            of_week = float(np.frombuffer(body, "<f8", 1, 4)[0])
            if 0 <= of_week <= 604_800 and week < 10_000:
                stamps.append((GPS_EPOCH + week * 604_800) * 10**9 + round(of_week * 1e9))
                rows.append(body[20:])
    if not rows:
        raise UndriftError(
            "it holds no raw measurements. Have the receiver send UBX-RXM-RAWX and UBX-RXM-SFRBX."
        )
    raw = np.frombuffer(b"".join(rows), _RAWX_ROW)
    frame = pl.DataFrame({name: raw[name].copy() for name in _RAWX_ROW.names or ()})
    frame = frame.with_columns(stamp=np.repeat(stamps, [len(x) // 32 for x in rows]))
    frame = frame.filter(pl.col("status") & 1 == 1)
    return _chosen([frame.filter(pl.col("sig").is_in(s.ubx[1]), gnss=s.ubx[0]) for s in SIGNALS])


def from_rinex(content: bytes) -> pl.DataFrame:
    header, _, body = content.decode("utf-8-sig", "replace").partition("END OF HEADER")
    first = header.lstrip("\r\n")
    if "CRINEX" in first[:80]:
        raise UndriftError("it is Hatanaka-compressed. Unpack it with CRX2RNX.")
    if first[20:21] != "O":
        raise UndriftError("it is RINEX, but not observations. A navigation file is the ephemeris.")
    if first[:9].strip()[:1] not in ("3", "4") or "SYS / SCALE FACTOR" in header:
        raise UndriftError("it must be RINEX 3 or 4, unscaled. RTKLIB's convbin converts it.")
    types, system = dict[str, list[str]](), ""
    for text in header.splitlines():
        if "SYS / # / OBS TYPES" in text:
            system = text[0].strip() or system
            types.setdefault(system, []).extend(text[6:60].split())
    stated = re.search(r"([A-Z]{3}) +TIME OF FIRST OBS", header)
    clock = stated[1] if stated else "BDT" if first[40:41] == "C" else "GPS"
    if clock not in _GPS_AHEAD_S:
        raise UndriftError(f"its time system is {clock}. It must be GPS, GAL, QZS or BDT.")

    line, lines = pl.col("line"), body.splitlines(keepends=True)
    lines = lines[: len(lines) - (not body.endswith(("\n", "\r")))]  # the last may be cut short

    def number(start: int, length: int) -> pl.Expr:
        return line.str.slice(start, length).str.strip_chars().cast(pl.Float64, strict=False)

    minute = line.str.slice(2, 16).str.replace_all("  ", " 0")
    stamp = minute.str.to_datetime("%Y %m %d %H %M", time_unit="ns", strict=False).cast(pl.Int64)
    stamp += ((number(18, 11) + _GPS_AHEAD_S[clock]) * 1e9).round().cast(pl.Int64, strict=False)
    # Flags above 1 mark events, whose lines are not observations.
    stamp = pl.when(number(31, 1) <= 1).then(stamp).fill_null(-1)
    stamp = pl.when(line.str.starts_with(">")).then(stamp)
    frame = pl.DataFrame({"line": lines}, {"line": pl.String})
    frame = frame.with_columns(stamp=stamp.forward_fill()).filter(pl.col("stamp") > 0)

    def observed(signal: Signal) -> pl.DataFrame:
        own = types.get(signal.system, [])
        rows = frame.filter(line.str.starts_with(signal.system))

        def column(name: str) -> pl.Expr:
            return number(3 + 16 * own.index(name), 14) if name in own else pl.lit(None, pl.Float64)

        codes = [name[1:] for name in own if re.fullmatch(f"C({signal.rinex})", name)] or [""]
        code = max(codes, key=lambda x: rows.select(column("C" + x).count()).item())
        values = {name: column(kind + code) for kind, name in zip("CDS", _VALUES, strict=True)}
        return rows.select("stamp", prn=number(1, 2), **values)

    return _chosen([observed(signal) for signal in SIGNALS])
