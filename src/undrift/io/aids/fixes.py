"""Fixes from whatever columns a receiver gives, named as in the vocabulary."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats, Mask
from undrift.core.earth import CEP_SIGMAS, UNKNOWN_VARIANCE, USUAL_SPEED_SIGMA
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Fixes
from undrift.core.series import held
from undrift.io.tables.cells import LARGEST_VALUE
from undrift.preprocess.stamps import repair

STANDSTILL = 0.05  # m/s: below it, a receiver may give no course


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
    height = c["height"] if "height" in c else upward(c, "up", "down")
    position = np.column_stack([c[names[0]], c[names[1]], height])
    valid = np.isfinite(position[:, :2]).all(axis=1) & (c.get("fix", 1) > 0)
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
    """None if hardly any are valid. One with no height is horizontal only."""
    stamps = np.asarray(stamps, dtype=np.int64)
    c = {name: np.asarray(x, float) for name, x in given.items()}
    c = {name: np.where(np.abs(x) < LARGEST_VALUE, x, np.nan) for name, x in c.items()}
    position, local, valid = positions(c)
    rows = np.flatnonzero(valid)
    rows = rows[np.diff(stamps[rows], prepend=-1) != 0]
    if len(rows) < 2:
        return None
    order, stamps, _ = repair(stamps[rows])
    rows, c = rows[order], {name: x[rows[order]] for name, x in c.items()}
    if "cep" in c:
        c.setdefault("sdh", c["cep"] / CEP_SIGMAS)
    t, position, covariance = (stamps - stamps[0]) / 1e9, position[rows], _covariance(c, "sd")
    if (flat := np.isnan(position[:, 2])).any():
        position[:, 2] = np.nan_to_num(held(position[:, 2], ~flat))
        covariance = np.zeros((len(t), 3, 3)) if covariance is None else covariance
        covariance[flat, 2, 2] = UNKNOWN_VARIANCE
    return Fixes(t, position, int(stamps[0]), covariance, *_velocity(c), local)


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
