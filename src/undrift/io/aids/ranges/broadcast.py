"""Orbits, clocks and the atmosphere from the broadcast messages, by RTKLIB."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyrtklib5 as rtk  # type: ignore[import-untyped]
from numpy.polynomial import polynomial
from pymap3d import ecef2aer, geodetic2ecef

from undrift.core.arrays import Floats, Ints, norms
from undrift.core.earth import leap_seconds
from undrift.core.errors import UndriftError
from undrift.core.logs import Inference
from undrift.core.recording.ranges import PER_SYSTEM, SYSTEMS, Ranges
from undrift.io.aids.ranges.observations import L1, SIGNALS, is_ubx

BLOCK_S = (
    60  # over which an orbit is a cubic, to a millimetre, and the atmosphere's delay is linear
)
HUMIDITY = 0.7
VALID_S = {"G": rtk.MAXDTOE, "E": rtk.MAXDTOE_GAL, "C": rtk.MAXDTOE_CMP, "J": rtk.MAXDTOE_QZS}
_FNAV = 1 << 8  # in a Galileo ephemeris's code: its clock is for E1 with E5a, and not with E5b


class Broadcast(NamedTuple):
    ephemerides: dict[str, list[Any]]
    """By the satellite's name in RINEX."""
    ionosphere: Any
    """Klobuchar's coefficients. If they are zero, RTKLIB takes typical ones."""


def read_ephemerides(content: bytes) -> Broadcast:
    found = Broadcast({}, rtk.Arr1Ddouble(8))

    def keep(ephemeris: Any) -> None:
        name, copy = rtk.Arr1Dchar(8), rtk.Arr1Deph_t(1)
        rtk.satno2id(ephemeris.sat, name)
        copy[0] = ephemeris
        found.ephemerides.setdefault(name.ptr, []).append(copy)

    # RTKLIB would expand wildcards in a user's path, and pass it to a shell to unpack it.
    with TemporaryDirectory() as folder:
        (path := Path(folder, "messages")).write_bytes(content.removeprefix(b"\xef\xbb\xbf"))
        if b"RINEX" not in content[:200] and is_ubx(content[: 2**16]):
            rtk.init_raw(raw := rtk.raw_t(), rtk.STRFMT_UBX)
            file, messages = rtk.FileWrapper(str(path), "rb"), raw.nav
            while (kind := rtk.input_ubxf(raw, file)) != -2:
                if kind == 2 and raw.ephsat:
                    keep(messages.eph[raw.ephsat - 1 + rtk.MAXSAT * raw.ephset])
            del file
        else:
            rtk.readrnx(str(path), 1, "", rtk.obs_t(), messages := rtk.nav_t(), rtk.sta_t())
            for k in range(messages.n):
                keep(messages.eph[k])
    for j in range(8):
        found.ionosphere[j] = messages.ion_gps[j]
    if not any(name[:1] in SYSTEMS for name in found.ephemerides):
        raise UndriftError(
            "it holds no ephemeris of GPS, Galileo, BeiDou or QZSS. Name that day's RINEX "
            "navigation file as ephemeris in recording.toml."
        )
    return found


def _time(second: int, fraction: float = 0.0) -> Any:
    time = rtk.gtime_t()
    time.time = second
    return rtk.timeadd(time, fraction)


def _ephemeris(broadcast: Broadcast, name: str, second: int) -> Any:
    """The nearest in time, if it is healthy; or None."""
    own = [copy[0] for copy in broadcast.ephemerides.get(name, [])]
    valid = [x for x in own if abs(x.toe.time - second) <= VALID_S[name[0]]]
    nearest = min(valid, key=lambda x: (_is_fnav(name, x), abs(x.toe.time - second)), default=None)
    # QZSS's last bit is the health of another signal.
    return nearest if nearest and not nearest.svh >> (name[0] == "J") else None


def _is_fnav(name: str, ephemeris: Any) -> bool:
    return name[0] == "E" and bool(ephemeris.code & _FNAV)


def _orbit(ephemeris: Any, second: int, sent: Floats) -> tuple[Floats, Floats]:
    """(n, 4) position and clock, and their rates. `sent` is on that clock, from this second."""
    knots, position = np.linspace(-1, BLOCK_S, 4), rtk.Arr1Ddouble(6)
    clock, variance, states = rtk.Arr1Ddouble(2), rtk.Arr1Ddouble(1), []
    for knot in knots:
        rtk.eph2pos(_time(second, knot), ephemeris, position, clock, variance)
        states.append([position[0], position[1], position[2], clock[0]])
    if not np.isfinite(states).all():
        return np.full((len(sent), 4), np.nan), np.zeros((len(sent), 4))
    cubic, t = polynomial.polyfit(knots, states, 3), sent - states[0][3]
    return polynomial.polyval(t, cubic).T, polynomial.polyval(t, polynomial.polyder(cubic)).T


def corrected(seen: pl.DataFrame, broadcast: Broadcast) -> tuple[Ranges, list[str]]:
    """From `observations`. The stamps stay GPS time."""
    stamps, signals, prn = (seen[name].to_numpy() for name in ("stamp", "signal", "prn"))
    pseudorange, doppler, cn0 = (seen[x].to_numpy() for x in ("pseudorange", "doppler", "cn0"))
    first, hertz = int(stamps[0]) // 10**9, np.array([x.hertz for x in SIGNALS])[signals]
    t = (stamps - first * 10**9) / 1e9
    satellite = np.array([PER_SYSTEM * SYSTEMS.index(x.system) for x in SIGNALS])[signals] + prn
    keys = satellite * 2**32 + (t // BLOCK_S).astype(np.int64)
    order = np.argsort(keys, kind="stable")
    blocks = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

    state, rates, lacking = np.full((len(t), 4), np.nan), np.zeros((len(t), 4)), set()
    for rows in blocks:
        signal, start = SIGNALS[signals[rows[0]]], int(t[rows[0]] // BLOCK_S * BLOCK_S)
        name = f"{signal.system}{prn[rows[0]]:02d}"
        if (ephemeris := _ephemeris(broadcast, name, first + start)) is None:
            lacking.add(name)
            continue
        sent = t[rows] - start - pseudorange[rows] / rtk.CLIGHT
        state[rows], rates[rows] = _orbit(ephemeris, first + start, sent)
        if signal.delay is not None:
            state[rows, 3] -= ephemeris.tgd[0 if _is_fnav(name, ephemeris) else signal.delay]
    known = (norms(state[:, :3]) > 2e7) & (norms(state[:, :3]) < 5e7)
    if len(np.unique(satellite[known])) < min(3, len(np.unique(satellite))):
        raise UndriftError(_mismatch(broadcast, first, len(np.unique(satellite[known]))))

    pseudorange = pseudorange + rtk.CLIGHT * state[:, 3]
    rate = rtk.CLIGHT * (rates[:, 3] - doppler / hertz)
    values: Any = t - t[0], satellite, pseudorange, rate, state[:, :3], rates[:, :3], cn0
    utc_ns = int(stamps[0]) - leap_seconds(first) * 10**9
    ranges = replace(Ranges(*(x[known] for x in values)), epoch_ns=int(stamps[0]), utc_ns=utc_ns)
    ranges = _through_the_air(ranges, (L1 / hertz[known]) ** 2, broadcast.ionosphere)
    note = Inference(f"satellites with no healthy ephemeris: {', '.join(sorted(lacking))}")
    return ranges, [note] * bool(lacking)


def _through_the_air(ranges: Ranges, dispersion: Floats, ionosphere: Any) -> Ranges:
    """Less the atmosphere's delays, and with the satellites in the axes that the Earth has turned
    to when their signals arrive. Positions that lack these are near enough to find them from."""
    fixes, delay = ranges.single_point, np.zeros(len(ranges.t))
    place = fixes.position[np.maximum(np.searchsorted(fixes.t, ranges.t, "right") - 1, 0)]
    azimuth, elevation, _ = ecef2aer(*ranges.position.T, *place.T, deg=False)
    where, towards = rtk.Arr1Ddouble(3), rtk.Arr1Ddouble(2)
    for number in np.unique(ranges.satellite):
        rows = np.flatnonzero(ranges.satellite == number)
        ends = np.flatnonzero(np.diff(ranges.t[rows] // BLOCK_S))
        knots: Ints = rows[np.unique([0, *ends, *ends + 1, len(rows) - 1])]
        delays = []
        for k in knots:
            where[0], where[1], where[2] = place[k, 0], place[k, 1], max(place[k, 2], 0.0)
            towards[0], towards[1] = azimuth[k], max(elevation[k], 0.05)
            time = _time(ranges.epoch_ns // 10**9, ranges.t[k])
            by_ions = dispersion[k] * rtk.ionmodel(time, ionosphere, where, towards)
            delays.append(by_ions + rtk.tropmodel(time, where, towards, HUMIDITY))
        delay[rows] = np.interp(ranges.t[rows], ranges.t[knots], delays)
    antenna = np.column_stack(geodetic2ecef(*place.T, deg=False))
    turn = np.exp(-1j * rtk.OMGE * norms(ranges.position - antenna) / rtk.CLIGHT)

    def turned(x: Floats) -> Floats:
        level = (x[:, 0] + 1j * x[:, 1]) * turn
        return np.column_stack([level.real, level.imag, x[:, 2]])

    position, velocity = turned(ranges.position), turned(ranges.velocity)
    return replace(
        ranges, pseudorange=ranges.pseudorange - delay, position=position, velocity=velocity
    )


def _mismatch(broadcast: Broadcast, second: int, covered: int) -> str:
    times = [copy[0].toe.time for own in broadcast.ephemerides.values() for copy in own]
    ours, first, last = (
        str(np.datetime64(x, "s"))[:16].replace("T", " ") for x in (second, min(times), max(times))
    )
    if min(abs(x - second) for x in times) > rtk.MAXDTOE:
        return (
            f"the ephemeris is of another time: it runs from {first} to {last}, and the "
            f"observations begin at {ours}. Name that day's navigation file."
        )
    return (
        f"it has an ephemeris for only {covered} of the satellites that were observed. Name a "
        f"mixed navigation file for {ours} as ephemeris in recording.toml."
    )
