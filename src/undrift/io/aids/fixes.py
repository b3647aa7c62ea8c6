"""Fixes from whatever columns a receiver gives, named as in the vocabulary."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.arrays import Floats
from undrift.core.earth import CEP_SIGMAS, USUAL_SPEED_SIGMA
from undrift.core.errors import UndriftError
from undrift.core.recording.logs import Fixes
from undrift.io.tables.clock import repair

UNKNOWN = 1e4  # (m/s)²: the variance of a velocity that was not given


def fixes_from(stamps: ArrayLike, given: Mapping[str, ArrayLike]) -> Fixes | None:
    """None if hardly any are valid."""
    stamps = np.asarray(stamps, dtype=np.int64)
    c = {name: np.asarray(x, float) for name, x in given.items()}
    c = {name: np.where(np.abs(x) < 1e10, x, np.nan) for name, x in c.items()}
    local = "lat" not in c
    names = ("east", "north", "up") if local else ("lat", "lon", "height")
    if missing := [name for name in names if name not in c]:
        raise UndriftError(
            f"it needs lat, lon and height, or east, north and up, and lacks {missing[0]}"
        )
    position = np.column_stack([c[name] for name in names])
    valid = np.isfinite(position).all(axis=1) & (c.get("fix", 1) > 0)
    if not local:
        valid &= position[:, :2].any(axis=1)
        if valid.any() and (latitude := np.median(np.abs(position[valid, 0]))) > 90:
            cause = (
                "latitude and longitude are swapped" if latitude <= 360 else "they are not degrees"
            )
            raise UndriftError(f"its latitudes are near {latitude:.5g}: {cause}")
        valid &= (np.abs(position) <= [90, 360, 1e5]).all(axis=1)
        position[:, :2] = np.radians(position[:, :2])
    elif valid.any() and np.median(np.linalg.norm(position[valid], axis=1)) > 1e6:
        raise UndriftError(
            "its positions are Earth-centred or on a map grid. Give lat, lon and height."
        )
    rows = np.flatnonzero(valid)
    rows = rows[np.diff(stamps[rows], prepend=-1) != 0]
    if len(rows) < 2:
        return None
    order, stamps, _ = repair(stamps[rows])
    rows, c = rows[order], {name: x[rows[order]] for name, x in c.items()}
    if "cep" in c:
        c.setdefault("sdh", c["cep"] / CEP_SIGMAS)
    t = (stamps - stamps[0]) / 1e9
    return Fixes(t, position[rows], int(stamps[0]), _covariance(c, "sd"), *_velocity(c), local)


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
        level = (
            c["speed"] * np.sin(np.radians(c["course"])),
            c["speed"] * np.cos(np.radians(c["course"])),
        )
    else:
        return None, None
    velocity = np.column_stack([*level, c.get("vu", -c.get("vd", np.nan * level[0]))])
    if (covariance := _covariance(c, "sdv")) is None:
        covariance = np.zeros((len(velocity), 3, 3))
    covariance[np.linalg.eigvalsh(covariance)[:, 0] <= 0] = USUAL_SPEED_SIGMA**2 * np.diag(
        [1, 1, 4]
    )
    absent = np.isnan(velocity)[:, :, None] * np.eye(3)
    return np.nan_to_num(velocity), covariance + UNKNOWN * absent
