"""Fixes from whatever columns a receiver gives, named as in the vocabulary."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Mask, norms, usual_step
from undrift.core.earth import (
    CEP_SIGMAS,
    GPS_EPOCH,
    UNKNOWN_VARIANCE,
    USUAL_SPEED_SIGMA,
    leap_seconds,
)
from undrift.core.errors import UndriftError
from undrift.core.logs import Fixes
from undrift.core.series import held, nearest
from undrift.io.tables.cells import LARGEST_VALUE
from undrift.preprocess.stamps import repair

STANDSTILL = 0.05  # m/s: below it, a receiver may give no course
CREEPING = 1.0  # m/s: from which a receiver may begin to hold its position
FASTEST = 0.09  # s between rows: quicker ones that never change are taken for copies
_WEEK = 604_800  # s
_SPOILS = {
    "sdh": ("lat", "east"),
    "sdu": ("height", "msl"),
    "sdvh": ("speed",),
    "sdcourse": ("course",),
    "speed": (),
}
"""Phones put -1 in each of these columns where it is not valid, and nor then are those listed."""


def gps_seconds(week: Floats, seconds: Floats) -> Floats:
    """Since 1970, in GPS time."""
    return GPS_EPOCH + _WEEK * week + seconds


def gps_to_utc(seconds: Floats) -> Floats:
    return seconds - leap_seconds(np.fmax.reduce(seconds))


def upward(c: Mapping[str, Floats], up: str, down: str) -> Floats:
    """From whichever of these columns there is; NaN if neither."""
    return c.get(up, -c.get(down, np.nan * next(iter(c.values()))))


def with_local_axes(c: dict[str, Floats], ned: bool = False) -> dict[str, Floats]:
    """With columns that are named x, y and z under the names of their directions too."""
    axes = zip("xyz", ("north", "east", "down") if ned else ("east", "north", "up"), strict=True)
    return {direction: c[axis] for axis, direction in axes if axis in c} | c


def positions(c: Mapping[str, Floats]) -> tuple[Floats, bool, Mask]:
    """As `Fixes` holds them, but with NaN for no height; whether they are local; and which are
    valid."""
    local = "lat" not in c
    names = ("east", "north") if local else ("lat", "lon")
    if missing := [name for name in names if name not in c]:
        raise UndriftError(f"it needs lat and lon, or east and north, and lacks {missing[0]}")
    height = c.get("height", c.get("msl", upward(c, "up", "down")))
    position = np.column_stack([c[names[0]], c[names[1]], height])
    valid = np.isfinite(position[:, :2]).all(axis=1) & (c.get("fix", 1) > 0)
    if (status := c.get("status")) is not None:
        # ROS has -1 for no fix, and 0 to 2 for one. Autopilots and receivers count from 0 for none.
        valid &= ~(status < (np.mean(status > 2) > 0.5))
    if not local:
        valid &= position[:, :2].any(axis=1)
        if valid.any() and (latitude := np.median(np.abs(position[valid, 0]))) > 90:
            cause = (
                "latitude and longitude are swapped" if latitude <= 360 else "they are not degrees"
            )
            raise UndriftError(f"its latitudes are near {latitude:.5g}: {cause}")
        valid &= ~(np.abs(position) > [90, 360, 1e5]).any(axis=1)
        position[:, :2] = np.radians(position[:, :2])
    elif valid.any() and np.median(np.linalg.norm(position[valid, :2], axis=1)) > 1e6:
        raise UndriftError(
            "its positions are Earth-centred or on a map grid. Give lat, lon and height."
        )
    return position, local, valid


def fixes_from(stamps: ArrayLike, given: Mapping[str, ArrayLike]) -> Fixes | None:
    """None if hardly any are valid. One with no height is horizontal only. Beside the vocabulary's
    columns there may be `utc`, in seconds since 1970."""
    stamps, c = np.asarray(stamps, dtype=np.int64), _valid_cells(given)
    position, local, valid = positions(c)
    rows = np.flatnonzero(valid)
    rows = rows[np.diff(stamps[rows], prepend=-1) != 0]
    if len(rows) < 2:
        return None
    order, stamps, _ = repair(stamps[rows])
    c = {name: x[rows[order]] for name, x in c.items()}
    if "cep" in c:
        c.setdefault("sdh", c["cep"] / CEP_SIGMAS)
    t, position, covariance = (
        (stamps - stamps[0]) / 1e9,
        position[rows[order]],
        _covariance(c, "sd"),
    )
    if (flat := np.isnan(position[:, 2])).any():
        position[:, 2] = np.nan_to_num(held(position[:, 2], ~flat))
        covariance = np.zeros((len(t), 3, 3)) if covariance is None else covariance
        covariance[flat, 2, 2] = UNKNOWN_VARIANCE
    sea_level = _median(c.get("height", c["msl"]) - c["msl"]) if "msl" in c else None
    utc = _median(np.where(c["utc"] > GPS_EPOCH, c["utc"] - t, np.nan)) if "utc" in c else None
    utc_ns = None if utc is None else round(utc * 1e6) * 1000
    fixes = Fixes(t, position, int(stamps[0]), covariance, *_velocity(c), local, sea_level, utc_ns)
    return fixes.only(measured) if (measured := _measured(fixes)).sum() > 1 else None


def _median(x: Floats) -> float | None:
    return float(np.nanmedian(x)) if np.isfinite(x).any() else None


def _valid_cells(given: Mapping[str, ArrayLike]) -> dict[str, Floats]:
    """NaN in the others."""
    c = {name: np.asarray(x, float) for name, x in given.items()}
    c = {name: np.where(np.abs(x) < LARGEST_VALUE, x, np.nan) for name, x in c.items()}
    for name in c.keys() & _SPOILS.keys():
        invalid = c[name] < 0  # if all are, the phone only states no accuracy
        for other in (name, *(() if invalid.all() else c.keys() & _SPOILS[name])):
            c[other][invalid] = np.nan
    if "course" in c:
        c["course"][c["course"] == -1] = np.nan
    if "msl" in c and not np.nan_to_num(c["msl"]).any():  # a field that was never filled
        c.setdefault("height", c.pop("msl"))
    elif "msl" in c and not np.nan_to_num(c.get("height", 0)).any():
        c.pop("height", None)
    return c


def _measured(fixes: Fixes) -> Mask:
    """A logger copies the last fix until the next comes, and a receiver that has lost the sky may
    repeat it. Only at a standstill, which ends with a small step, do equal fixes hold true. Those
    are kept, at the receiver's own rate."""
    new = norms(np.diff(fixes.position[:, :2], axis=0, prepend=np.inf)) > 0
    if new.all():
        return new
    first, run, t = np.flatnonzero(new), np.cumsum(new) - 1, fixes.t
    row = period = usual_step(t)
    if row < FASTEST or len(first) > 4:
        period = np.quantile(np.diff(t[first]), 0.25) if len(first) > 4 else 1.0
    # Nothing follows the last run, so that goes by the second before it.
    others = np.append(first[1:], nearest(t, t[first[-1:]] - max(period, 1)))
    steps = np.linalg.norm((fixes.metres[others] - fixes.metres[first])[:, :2], axis=1)
    variance = 0.0 if fixes.covariance is None else fixes.covariance[first, 0, 0]
    still = steps < CREEPING * period + 5 * np.sqrt(np.where(variance > 0, variance, 1))
    if fixes.velocity is not None and len(first) > 1:
        still &= np.linalg.norm(fixes.velocity[first, :2], axis=1) < 2 * CREEPING
    ticks = np.floor((t - t[first][run] + row / 4) / period)
    last = np.append(t[first[1:]], np.inf)[run] - t < 0.75 * period
    return new | (still[run] & (np.diff(ticks, prepend=0) > 0) & ~last)


def _covariance(c: dict[str, Floats], prefix: str) -> Floats | None:
    """East, north, up; zero where it is not known. RTKLIB gives a covariance as its signed root."""
    east, north = (c.get(prefix + axis, c.get(prefix + "h")) for axis in "en")
    if east is None or north is None:
        return None
    roots = np.zeros((len(east), 3, 3))
    roots[:, 0, 0], roots[:, 1, 1], roots[:, 2, 2] = east, north, c.get(prefix + "u", 2 * east)
    for name, (i, j) in {"ne": (0, 1), "eu": (0, 2), "un": (1, 2)}.items():
        roots[:, i, j] = roots[:, j, i] = c.get(prefix + name, 0)
    return np.nan_to_num(roots * np.abs(roots))


def _velocity(c: dict[str, Floats]) -> tuple[Floats | None, Floats | None]:
    if "ve" in c and "vn" in c:
        level = c["ve"], c["vn"]
    elif "speed" in c and "course" in c:
        # At a standstill there is no course, and none is needed.
        speed, course = c["speed"], np.radians(c["course"])
        course = np.where(speed < STANDSTILL, np.nan_to_num(course), course)
        level = speed * np.sin(course), speed * np.cos(course)
    else:
        return None, None
    velocity = np.column_stack([*level, upward(c, "vu", "vd")])
    if np.isnan(velocity).all():
        return None, None
    if (covariance := _covariance(c, "sdv")) is None:
        covariance = np.zeros((len(velocity), 3, 3))
    unstated = np.linalg.eigvalsh(covariance)[:, 0] <= 0
    covariance[unstated] = USUAL_SPEED_SIGMA**2 * np.diag([1, 1, 4])
    absent = np.isnan(velocity)[:, :, None] * np.eye(3)
    return np.nan_to_num(velocity), covariance + UNKNOWN_VARIANCE * absent
