"""Simulated ranges: as arrays for the filter, and as the files that a receiver would write."""

import struct
from dataclasses import replace

import numpy as np
import pymap3d

from undrift.core.earth import GPS_EPOCH
from undrift.core.recording.ranges import PER_SYSTEM, Ranges
from undrift.core.series import interpolate

LIGHT = 299_792_458.0
ELEVATIONS = np.array([80, 62, 55, 45, 40, 33, 27, 20, 15])


def ranged(trip, seed=0, rate=2.0):
    """With nine satellites of two systems in place of its fixes. The clock drifts and wanders."""
    rng, truth = np.random.default_rng([seed, 11]), trip.recording.reference
    origin, n = (trip.recording.latitude, 0, 0), len(ELEVATIONS)
    t = np.arange(truth.t[0], truth.t[-1], 1 / rate)

    def centred(local):
        return np.stack(pymap3d.enu2ecef(*np.moveaxis(local, -1, 0), *origin, deg=False), axis=-1)

    sky = np.column_stack(pymap3d.aer2enu(137.5 * np.arange(n), ELEVATIONS, np.full(n, 2.2e7)))
    velocity = np.cross(sky / 2.2e7, rng.normal(0, 1500, (n, 3)))
    position = sky + velocity * t[:, None, None]
    line = position - interpolate(t, truth.t, truth.position)[:, None]
    closing = velocity - interpolate(t, truth.t, truth.velocity)[:, None]
    distance, sine = np.linalg.norm(line, axis=2), np.sin(np.radians(ELEVATIONS))
    drift = 200 + np.cumsum(rng.normal(0, 0.1 / np.sqrt(rate), len(t)))[:, None]
    galileo = np.arange(n) % 3 == 2
    errors = 1e5 + np.cumsum(drift, axis=0) / rate + 20 * galileo + rng.normal(0, 1.5, n)
    pseudorange = distance + errors + rng.normal(0, 0.5 / np.sqrt(sine), distance.shape)
    rates = np.sum(line * closing, axis=2) / distance + drift + rng.normal(0, 0.05, distance.shape)
    ranges = Ranges(
        np.repeat(t, n),
        np.tile(1 + np.arange(n) + PER_SYSTEM * galileo, len(t)),
        pseudorange.ravel(),
        rates.ravel(),
        centred(position).reshape(-1, 3),
        np.tile(centred(velocity) - centred(0 * velocity), (len(t), 1)),
        np.tile(40 + 6 * sine, len(t)),
    )
    return replace(trip, recording=replace(trip.recording, gnss=None, ranges=ranges))


WEEK, TOE = 2300, 345_600  # Thursday, 8 February 2024, at midnight
START = GPS_EPOCH + WEEK * 604_800 + TOE + 600
PLACE = np.array([np.radians(35), np.radians(139), 50.0])
SYSTEMS = {  # the signal, its frequency, its ids in UBX, and the receiver's offset in metres
    "G": ("1C", 1575.42e6, (0, 0), 0.0),
    "E": ("1X", 1575.42e6, (2, 0), 4.0),
    "C": ("2I", 1561.098e6, (3, 0), -9.0),
    "J": ("1C", 1575.42e6, (5, 0), 1.0),
}
_RADIUS, _INCLINATION = 2.66e7, 0.96


def _orbits():
    """Circular, each with its node, its phase, its clock's error and its group delay."""
    rng = np.random.default_rng(3)
    for system in SYSTEMS:
        for prn in range(1, 5) if system == "J" else range(11, 15):
            while True:
                orbit = *rng.uniform(-3, 3, 2), rng.normal(0, 1e-4), rng.normal(0, 1e-8)
                if _seen(system, orbit, 600.0)[2] > 0.3:
                    break
            yield f"{system}{prn:02d}", orbit


def _seen(system, orbit, since):
    """The range, azimuth and elevation, this long after `TOE` in GPS time."""
    (node, phase, _, _), distance = orbit, 0.0
    antenna = np.array(pymap3d.geodetic2ecef(*PLACE, deg=False))
    since -= 14 * (system == "C")  # its ephemeris is on its own time
    gravity = 3.986004418e14 if system in "EC" else 3.986005e14
    spin = 7.292115e-5 if system == "C" else 7.2921151467e-5
    for _ in range(3):
        angle = phase + np.sqrt(gravity / _RADIUS**3) * (since - distance / LIGHT)
        level = np.cos(angle) + 1j * np.sin(angle) * np.cos(_INCLINATION)
        level *= np.exp(1j * (node - spin * (TOE + since)))
        at = _RADIUS * np.array([level.real, level.imag, np.sin(angle) * np.sin(_INCLINATION)])
        distance = np.linalg.norm(at - antenna)
    return distance, *pymap3d.ecef2aer(*at, *PLACE, deg=False)[:2]


def navigation_file(day=8):
    lines = [f"{'3.04':>9}{'':11}{'N: GNSS NAV DATA':20}{'M':20}RINEX VERSION / TYPE"]
    lines.append(f"{'':60}END OF HEADER")
    toe = TOE + 86_400 * (day - 8)
    for name, (node, phase, clock, delay) in _orbits():
        week = WEEK - 1356 * (name[0] == "C")
        numbers = [clock, 0, 0, 1, 0, 0, phase, 0, 0, 0, np.sqrt(_RADIUS), toe, 0, node, 0]
        numbers += [_INCLINATION, 0, 0, 0, 0, 517 * (name[0] == "E"), week, 0, 2, 0, delay]
        numbers += [delay if name[0] in "EC" else 1, toe, 0]
        text = "".join(f"{x:19.12E}" for x in numbers)
        lines.append(f"{name} 2024 02 {day:02d} 00 00 00{text[:57]}")
        lines += ["    " + text[k : k + 76] for k in range(57, len(text), 76)]
    return "\n".join(lines) + "\n"


def observations(seconds=5):
    """At rest, by the second: each satellite's name, pseudorange and Doppler."""
    import pyrtklib5 as rtk

    def array(*values):
        found = rtk.Arr1Ddouble(len(values))
        for j, value in enumerate(values):
            found[j] = value
        return found

    orbits, time = list(_orbits()), rtk.gtime_t()
    for second in range(seconds):
        time.time, rows = START + second, []
        for name, orbit in orbits:
            _, hertz, _, offset = SYSTEMS[name[0]]
            distance, *sky = _seen(name[0], orbit, 600.0 + second)
            rate = np.diff([_seen(name[0], orbit, 600 + second + d)[0] for d in (-0.5, 0.5)])[0]
            air = rtk.tropmodel(time, array(*PLACE), array(*sky), 0.7)
            ions = rtk.ionmodel(time, array(*[0] * 8), array(*PLACE), array(*sky))
            delays = air + ions * (1575.42e6 / hertz) ** 2 + LIGHT * (orbit[3] - orbit[2])
            rows.append((name, distance + delays + offset, -rate * hertz / LIGHT))
        yield second, rows


def rinex(epochs, clock="GPS"):
    lines = [f"{'3.04':>9}{'':11}{'OBSERVATION DATA':20}{'M':20}RINEX VERSION / TYPE"]
    for system, (code, *_) in SYSTEMS.items():
        lines.append(f"{f'{system}    4 C{code} L{code} D{code} S{code}':60}SYS / # / OBS TYPES")
    lines += [f"{'':48}{clock:12}TIME OF FIRST OBS", f"{'':60}END OF HEADER"]
    for second, rows in epochs:
        minute, second = divmod(600 + second - 14 * (clock == "BDT"), 60)
        lines.append(f"> 2024 02 08 00 {minute:02d}{second:11.7f}  0{len(rows) + 1:3d}")
        lines += [f"{name}{p:14.3f}{'':18}{d:14.3f}  {45:14.3f}" for name, p, d in rows]
        lines += [f"R01{2e7:14.3f}", f">{'':30}4  1", f"{'G01 is only a comment':60}COMMENT"]
    return "\n".join(lines) + "\n"


def ubx(epochs):
    content = b"$GNGGA,other output\r\n"
    for second, rows in epochs:
        payload = struct.pack("<dHbB4x", TOE + 600 + second, WEEK, 18, len(rows))
        for name, p, d in rows:
            system, signal = SYSTEMS[name[0]][2]
            payload += struct.pack("<ddfBBB3xB3xBx", p, 0, d, system, int(name[1:]), signal, 45, 1)
        body = struct.pack("<BBH", 2, 0x15, len(payload)) + payload
        sums = np.cumsum(list(body))
        content += b"\xb5\x62" + body + bytes([sums[-1] % 256, sums.sum() % 256])
    return content
