"""Gravity."""

import math

STANDARD_GRAVITY = 9.80665


def normal_gravity(latitude: float) -> float:
    """Gravity in m/s² on the WGS-84 ellipsoid at a latitude in radians (Somigliana)."""
    sin2 = math.sin(latitude) ** 2
    return 9.7803253359 * (1 + 0.00193185265241 * sin2) / math.sqrt(1 - 0.00669437999014 * sin2)
