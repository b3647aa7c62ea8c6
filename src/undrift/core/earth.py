"""Gravity and the Earth's rotation, in an east-north-up frame that is fixed to the ground."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from undrift.core.algebra import Vector
from undrift.core.arrays import Floats
from undrift.core.compiled import compiled

STANDARD_GRAVITY = 9.80665
CEP_SIGMAS = 1.1774
"""The radius that holds half of all fixes, in one axis's sigmas."""
USUAL_SPEED_SIGMA = 0.2  # m/s, of a receiver that reports none
UNKNOWN_VARIANCE = 1e4  # m² or (m/s)², on an axis that a fix leaves out
EARTH_RATE = 7.292115e-5  # rad/s

# WGS-84
_RADIUS = 6378137.0
_E2 = 0.00669437999014
_EQUATOR_GRAVITY = 9.7803253359
_SOMIGLIANA = 0.00193185265241
_FREE_AIR, _FREE_AIR_SIN2 = 2.01360, 0.01341  # 2 (1 + f + m) and 4 f

GPS_EPOCH = 315_964_800  # s since 1970
_LEAPS = (1_136_073_600, 1_230_768_000, 1_341_100_800, 1_435_708_800, 1_483_228_800)

Place = tuple[float, float, float, float]
"""Gravity over its normal value, the latitude's sine and cosine, and the height. On a flat Earth,
gravity itself and NaN."""


def leap_seconds(unix_s: float) -> int:
    """By which GPS time is ahead of UTC, on a date since 1999."""
    return 13 + sum(bool(unix_s >= leap) for leap in _LEAPS)


@compiled(inline="always")
def _gravity(sin2: float, height: float) -> float:
    on_ellipsoid = _EQUATOR_GRAVITY * (1 + _SOMIGLIANA * sin2) / math.sqrt(1 - _E2 * sin2)
    up = height / _RADIUS
    return on_ellipsoid * (1 - (_FREE_AIR - _FREE_AIR_SIN2 * sin2) * up + 3 * up * up)


def normal_gravity(latitude: float, height: float = 0.0) -> float:
    """m/s², at a latitude in radians and a height in metres above the WGS-84 ellipsoid."""
    return float(_gravity.py_func(math.sin(latitude) ** 2, height))  # type: ignore[attr-defined]


@compiled
def gravity_at(position: Vector, place: Place) -> Vector:
    """The gravity vector, east-north-up from the place."""
    (east, north, up), (scale, sin, cos, origin_height) = position, place
    if math.isnan(sin):
        return 0.0, 0.0, -scale
    # To Earth-centred axes in which the origin has longitude zero.
    normal = _RADIUS / math.sqrt(1 - _E2 * sin * sin)
    x = (normal + origin_height + up) * cos - north * sin
    z = (normal * (1 - _E2) + origin_height + up) * sin + north * cos
    # Bowring's step to the ellipsoid's normal through the point.
    p, axis_ratio = math.sqrt(x * x + east * east) + 1e-9, math.sqrt(1 - _E2)
    inverse = 1 / math.sqrt(z * z + (p * axis_ratio) ** 2)
    rise = z + _E2 / axis_ratio * _RADIUS * (z * inverse) ** 3
    run = p - _E2 * _RADIUS * (p * axis_ratio * inverse) ** 3
    inverse = 1 / math.sqrt(rise * rise + run * run)
    s, c = rise * inverse, run * inverse
    g = scale * _gravity(s * s, p * c + z * s - _RADIUS * math.sqrt(1 - _E2 * s * s))
    outward = c * x / p
    return -g * c * east / p, -g * (s * cos - outward * sin), -g * (s * sin + outward * cos)


@compiled
def _field(position: Floats, place: Place) -> Floats:
    out = np.empty_like(position)
    for k in range(len(position)):
        out[k] = gravity_at((position[k, 0], position[k, 1], position[k, 2]), place)
    return out


def ellipsoid_height(position: Floats) -> Floats:
    """Of (n, 3) Earth-centred positions, along the radius."""
    x, y, z = position.T
    radius = np.sqrt(x * x + y * y + z * z)
    return np.asarray(radius * (1 - _RADIUS / np.sqrt(x * x + y * y + z * z / (1 - _E2))))


def east_north_up(latitude: ArrayLike, longitude: ArrayLike) -> Floats:
    """(..., 3, 3) takes Earth-centred axes to the local ones."""
    s, c, sin, cos = np.sin(latitude), np.cos(latitude), np.sin(longitude), np.cos(longitude)
    rows = [[-sin, cos, 0 * s], [-s * cos, -s * sin, c], [c * cos, c * sin, s]]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


@dataclass(frozen=True)
class Earth:
    """Flat and still; or, given a latitude, the turning WGS-84 ellipsoid."""

    gravity: float = STANDARD_GRAVITY
    """m/s² at the origin."""
    latitude: float | None = None
    """Radians, of the origin."""
    height: float = 0.0

    @property
    def rate(self) -> Floats:
        """(3,) rad/s."""
        if self.latitude is None:
            return np.zeros(3)
        return EARTH_RATE * np.array([0, math.cos(self.latitude), math.sin(self.latitude)])

    @property
    def place(self) -> Place:
        if self.latitude is None:
            return float(self.gravity), math.nan, math.nan, 0.0
        scale = self.gravity / normal_gravity(self.latitude, self.height)
        return scale, math.sin(self.latitude), math.cos(self.latitude), float(self.height)

    def field(self, position: Floats) -> Floats:
        """(n, 3) gravity at (n, 3) positions."""
        return _field(np.ascontiguousarray(position, dtype=np.float64), self.place)
